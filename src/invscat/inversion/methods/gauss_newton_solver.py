"""Regularized Gauss-Newton iterations, with a backtracking line search on full forward solves.

The thresholds are empirical, from varied simulated scenes.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.linearization import Linearization
from invscat.inversion.methods.staged_solver import Stage, StagedSolver
from invscat.inversion.regularization.admm import AdmmSolver
from invscat.inversion.regularization.edge_preserving import EdgePreservingRegularizer
from invscat.inversion.regularization.regularizer import Regularizer
from invscat.inversion.regularization.total_variation import Penalty
from invscat.linalg.norms import compute_real_inner_product
from invscat.physics.resampling import restrict_contrast

# The line search. It backtracks only while the step is at least this fraction of the parameters' norm.
_STEP_SIZES = (1.0, 0.4, 0.15)
_MIN_BACKTRACKING_STEP = 0.03
# Solver grids are chosen for the first fraction of the misfit, and kept until they are too coarse for the
# second. The gap avoids a new grid at every iteration.
_NEW_GRID_MISFIT_FRACTION = 0.25
_KEPT_GRID_MISFIT_FRACTION = 0.5
# The default penalty is limited to these fractions of the expected data cost and of the cost beyond it.
_MAX_PENALTY_OF_EXPECTED_COST = 0.7
_MAX_PENALTY_OF_EXCESS_COST = 0.2
# An iteration has stalled if its relative step is below this and it keeps this fraction of the misfit.
_STALLED_STEP = 0.2
_STALLED_MISFIT_RATIO = 0.92
# After a stall the default penalty is multiplied by this factor, down to the minimum, provided that the
# last reduction brought the misfit below this ratio.
_REGULARIZATION_REDUCTION = 0.3
_MIN_REGULARIZATION_SCALE = _REGULARIZATION_REDUCTION**3
_USEFUL_REDUCTION_MISFIT_RATIO = 0.93
# Below this multiple of the expected misfit the noise is being fitted, and a reduction is undone.
_OVERFITTING_DISCREPANCY_RATIO = 0.8
# A misfit that keeps this fraction of its value has converged.
_CONVERGED_MISFIT_RATIO = 0.985
# The default penalty's weights are inverse powers of the contrast, and would overflow as an image shrinks
# towards 0. Below this, which is far under what any accepted data show, the image is exactly 0.
_MIN_CONTRAST = 1e-8
# Jacobians are reused until the smoothed parameters have changed by this fraction.
_MAX_JACOBIAN_DRIFT = 0.15


class GaussNewtonSolver(StagedSolver):
    """Minimises the weighted data misfit plus a penalty, within the bounds.

    Args:
        regularizer: a user's R, for the penalty `weight` R(p). With None, the penalty is `weight` times
            that of each stage's `EdgePreservingRegularizer`, and adapts to the misfit.

    Attributes:
        has_stalled: set it to solve the subproblems more accurately, at three times the cost.

    Raises:
        ConvergenceError: if the forward solve of `initial_parameters` fails.
    """

    def __init__(
        self,
        problem: InverseProblem,
        initial_parameters: Tensor,
        regularizer: Regularizer | None = None,
        weight: float = 1.0,
    ) -> None:
        self.problem = problem
        self.linearization = _linearize_for_misfit(problem, initial_parameters, misfit=1.0)
        self._user_regularizer = regularizer
        self._weight = weight
        sensitivity = problem.frequency_data[0].get_operators(problem.grid).compute_sensitivity()
        self._admm = AdmmSolver(problem.parameterization, sensitivity)
        self.has_stalled = False
        self._regularization_scale = 1.0
        self._jacobian_linearization: Linearization | None = None

    @property
    def parameters(self) -> Tensor:
        return self.linearization.parameters

    def switch_problem(self, problem: InverseProblem) -> None:
        if problem.frequency_data != self.problem.frequency_data:
            self.linearization = _linearize_for_misfit(problem, self.parameters, self.misfit)
            self.problem = problem
            self._regularization_scale = math.sqrt(self._regularization_scale)

    def run_stage(
        self, stage: Stage, driver: IterationDriver, edge_regularizer: EdgePreservingRegularizer | None = None
    ) -> None:
        """Iterate under `edge_regularizer`, by default plain total variation, until `stage` ends."""
        self._stage = stage
        self._edge_regularizer = edge_regularizer or EdgePreservingRegularizer.from_problem(self.problem)
        self._stalled_misfit = math.inf
        # A user's penalty has no known scale, and a multiple of it may erase the object.
        annealing_range = stage.annealing_range if self._user_regularizer is None else None
        first_factor, last_factor = annealing_range or (1, 1)
        factors = np.geomspace(first_factor, last_factor, stage.max_iterations)
        self._annealing_factors = iter(factors.tolist())
        driver.run_stage(stage.name, self, stage.max_iterations)

    def step(self) -> bool:
        previous_parameters = self.parameters
        previous_misfit = self.misfit
        self._refine_solver_grids()
        self._reuse_jacobians()
        self._update_parameters(next(self._annealing_factors))
        relative_step = math.inf
        if previous_parameters.any():
            relative_step = float((self.parameters - previous_parameters).norm() / previous_parameters.norm())
        misfit_ratio = self.misfit / previous_misfit if previous_misfit else 1.0
        if self._stage.annealing_range is not None:
            return self.has_large_misfit and abs(1 - misfit_ratio) < 1 - _CONVERGED_MISFIT_RATIO
        if self._adapt_regularization(relative_step, misfit_ratio):
            return False
        # A small step that lowers the misfit this much is progress along a narrow valley.
        if misfit_ratio <= self._stalled_misfit_ratio and not self.meets_discrepancy_criterion:
            return False
        # Edge normals reshape the image at a constant misfit, so only the step size can end that stage.
        is_misfit_constant = _CONVERGED_MISFIT_RATIO < misfit_ratio <= 1
        return relative_step <= self._stage.step_tolerance or (
            is_misfit_constant and not self._edge_regularizer.use_edge_normals
        )

    @property
    def _stalled_misfit_ratio(self) -> float:
        """The pair weights of a change slow the subproblems down, so slow progress is no stall there."""
        return _STALLED_MISFIT_RATIO if self.problem.baseline is None else _CONVERGED_MISFIT_RATIO

    def _adapt_regularization(self, relative_step: float, misfit_ratio: float) -> bool:
        """Reduce the default penalty after a stall, or undo that on overfitting. Return whether it did."""
        if self._user_regularizer is not None:
            return False
        has_stalled = (
            relative_step <= _STALLED_STEP
            and misfit_ratio > self._stalled_misfit_ratio
            and not self.meets_discrepancy_criterion
        )
        scale = self._regularization_scale
        if has_stalled and self.misfit < _USEFUL_REDUCTION_MISFIT_RATIO * self._stalled_misfit:
            self._stalled_misfit = self.misfit
            self._regularization_scale = max(_REGULARIZATION_REDUCTION * scale, _MIN_REGULARIZATION_SCALE)
            return True
        if scale < 1 and self.discrepancy_ratio < _OVERFITTING_DISCREPANCY_RATIO:
            self._regularization_scale = min(scale / _REGULARIZATION_REDUCTION, 1)
            return True
        return False

    def _refine_solver_grids(self) -> None:
        """Move to finer grids once the contrast has grown, or the misfit fallen, beyond what they allow."""
        required_grids = self.linearization.choose_grids(_KEPT_GRID_MISFIT_FRACTION * self.misfit)
        grid_pairs = zip(required_grids, self.linearization.grids, strict=True)
        if any(required.cell_count > current.cell_count for required, current in grid_pairs):
            with suppress(ConvergenceError):
                self.linearization = _linearize_for_misfit(self.problem, self.parameters, self.misfit)

    @property
    def jacobians(self) -> Sequence[Jacobian]:
        """Those of the last iteration."""
        return () if self._jacobian_linearization is None else self._jacobian_linearization.jacobians

    def _reuse_jacobians(self) -> None:
        """Keep the last Jacobians while the parameters stay close to those that they were solved for."""
        current = self.linearization
        previous = self._jacobian_linearization
        if previous and previous.frequency_data is current.frequency_data and not current.is_high_contrast:
            grid = max((jacobian.grid for jacobian in previous.jacobians), key=lambda grid: grid.cell_count)
            change, size = (
                restrict_contrast(values, self.problem.grid, grid).norm()
                for values in (current.parameters - previous.parameters, current.parameters)
            )
            if change <= _MAX_JACOBIAN_DRIFT * size:
                current.jacobians = previous.jacobians
                return
        self._jacobian_linearization = current

    def _update_parameters(self, penalty_factor: float) -> None:
        current = self.linearization
        negative_gradient = current.compute_negative_gradient()
        if not negative_gradient.any():
            return
        is_fast = (
            self._user_regularizer is None and not current.is_high_contrast and self.problem.baseline is None
        )
        # Edges are reshaped at a constant misfit, which a stall does not concern.
        is_ill_conditioned = self.problem.setup.environment is not None or (
            self.has_stalled and not self._edge_regularizer.use_edge_normals
        )
        target = current.parameters
        for _ in range(self._stage.reweighting_count):
            penalty = self._build_penalty(target, negative_gradient).scale_weights(penalty_factor)
            shifted_gradient = negative_gradient - current.apply_hessian(target - current.parameters)
            target = self._admm.minimize(
                current.apply_hessian,
                shifted_gradient,
                target,
                penalty,
                is_fast=is_fast,
                is_ill_conditioned=is_ill_conditioned,
            )
            if target.abs().max() < _MIN_CONTRAST:
                target = torch.zeros_like(target)
        self._search_line(target, penalty)

    def _search_line(self, target: Tensor, penalty: Penalty) -> None:
        """Move towards `target` by the longest of `_STEP_SIZES` that lowers the objective, if one does."""
        current = self.linearization
        objective = current.compute_cost() + penalty.compute_value(current.parameters)
        step_norm = float((target - current.parameters).norm())
        min_step_norm = _MIN_BACKTRACKING_STEP * float(current.parameters.norm())
        for step_size in _STEP_SIZES:
            if step_size < 1 and step_size * step_norm < min_step_norm:
                return
            parameters = current.parameters.lerp(target, step_size)
            try:
                trial = Linearization(
                    self.problem.frequency_data,
                    self.problem.parameterization,
                    parameters,
                    grids=current.grids,
                )
            except ConvergenceError:
                continue
            if trial.compute_cost(current.weights) + penalty.compute_value(parameters) < objective:
                self.linearization = trial
                return

    def _build_penalty(self, parameters: Tensor, negative_gradient: Tensor) -> Penalty:
        """Return the penalty about `parameters`. The default one is limited, so that it cannot erase them."""
        current = self.linearization
        if not parameters.any():
            parameters = _compute_cauchy_step(current, negative_gradient)
        if self._user_regularizer is not None:
            return Penalty.from_regularizer(self._user_regularizer, parameters).scale_weights(self._weight)
        expected_cost = sum(
            weight * data.squared_norm * data.noise_model.total_error**2
            for weight, data in zip(current.weights, current.frequency_data, strict=True)
        )
        excess_cost = max(current.compute_cost() - expected_cost, 0)
        max_penalty = (
            _MAX_PENALTY_OF_EXPECTED_COST * expected_cost + _MAX_PENALTY_OF_EXCESS_COST * excess_cost
        )
        total_variation = EdgePreservingRegularizer(self._edge_regularizer.cells_per_wavelength)
        limit_factor = min(
            max_penalty / total_variation.build_penalty(parameters).compute_value(parameters), 1
        )
        penalty = self._edge_regularizer.build_penalty(parameters)
        return penalty.scale_weights(self._weight * self._regularization_scale * limit_factor)


def is_default_penalty(regularizer: Regularizer | None, weight: float) -> bool:
    """Return whether the user left the penalty as it is. Otherwise a high misfit may be intended."""
    return regularizer is None and weight == 1


def _linearize_for_misfit(problem: InverseProblem, parameters: Tensor, misfit: float) -> Linearization:
    return Linearization(
        problem.frequency_data,
        problem.parameterization,
        parameters,
        misfit=_NEW_GRID_MISFIT_FRACTION * misfit,
    )


def _compute_cauchy_step(linearization: Linearization, negative_gradient: Tensor) -> Tensor:
    """Return the minimiser of the linearized cost along the gradient, which gives an empty image a scale."""
    direction = negative_gradient / negative_gradient.abs().max()
    curvature = compute_real_inner_product(direction, linearization.apply_hessian(direction))
    return direction * (compute_real_inner_product(negative_gradient, direction) / curvature)
