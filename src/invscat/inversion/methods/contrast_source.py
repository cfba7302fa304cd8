"""Contrast source inversion (van den Berg and Kleinman, 1997), which needs no forward solve."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from invscat.inversion.contrast_fit import ContrastFit
from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, IterativeMethod
from invscat.inversion.methods.back_propagation import back_propagate_currents
from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.limits import check_field_memory
from invscat.linalg.norms import compute_squared_norm
from invscat.problem.arguments import IterationCount
from invscat.problem.grid import Grid
from invscat.problem.schema import NonNegative
from invscat.problem.setup import Setup

# The incident and total fields, the currents, their gradient and the search direction.
_STORED_FIELD_COUNT = 5
# The cost falls unevenly, so its decrease is measured over this many iterations.
_CONVERGENCE_WINDOW = 50
# An image with more than this multiple of the default cell count per side is solved on the default count.
_MAX_OVERSAMPLING = 1.5
# A smaller relative decrease of the cost over `_CONVERGENCE_WINDOW` hardly changes the image. Empirical.
DEFAULT_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class ContrastSourceMethod(IterativeMethod):
    """A method that iterates on the currents. Its images are smooth, so finer cells would only add cost."""

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        resolving_count = max(setup.compute_resolving_cell_count() for setup in setups)
        if max(image_grid.shape) > _MAX_OVERSAMPLING * resolving_count:
            return image_grid.create_covering_grid(resolving_count)
        return super().choose_grid(setups, image_grid)


@dataclass(frozen=True, kw_only=True)
class ContrastSourceInversion(ContrastSourceMethod):
    """Minimises ‖d - G_S w‖² / ‖d‖² + ‖χE - w‖² / ‖χE_inc‖² over the currents w and the contrast χ.

    Attributes:
        tolerance: it has converged once the cost falls by less than this fraction in 50 iterations.
    """

    name = "csi"

    max_iterations: IterationCount = 500
    tolerance: NonNegative = DEFAULT_TOLERANCE

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        solver = ContrastSourceSolver.from_back_propagation(problem, self.tolerance)
        driver.run_stage("Contrast source inversion", solver)
        return Estimate(solver.parameters)


class ContrastSourceState:
    """One frequency's currents, with the state of their Polak-Ribière iteration.

    Subclasses change the operator, the weights, the inner product and the search space.

    Attributes:
        currents, total_fields: w and E = E_inc + G_D w, (T, C, *cells).
        data_residual: d - G_S w, (T, R).
    """

    _gradient: Tensor
    _direction: Tensor

    def __init__(self, data: FrequencyData, parameterization: MaterialParameterization) -> None:
        self.data = data
        self.operators = data.get_operators(parameterization.grid)
        self.contrast_matrix = parameterization.build_contrast_matrix(data.operator_cache)
        self._region_mask = parameterization.region_mask
        self._incident = self.operators.transmitters.on_cells()
        self._contrast_fit_weight = 1 / compute_squared_norm(self._incident)
        self._set_currents(self._initialize_currents())

    def get_contrast_fit_terms(self) -> tuple[Tensor, Tensor, float]:
        """Return the currents and total fields that the contrast is fitted to, and their weight."""
        return self.currents, self.total_fields, self._contrast_fit_weight

    def update_currents(self, parameters: Tensor) -> float:
        """Take one conjugate-gradient step on the currents, and return the cost before it."""
        operators = self.operators
        inner_product = self._compute_inner_product
        contrast = compute_contrast(self.contrast_matrix, parameters)
        data_weight, state_weight = self._compute_weights(contrast)

        def compute_cost(data_term: Tensor, state_term: Tensor) -> Tensor:
            data_cost = data_weight * inner_product(data_term, data_term)
            return data_cost + state_weight * inner_product(state_term, state_term)

        state_residual = (contrast * self.total_fields).sub_(self.currents)
        cost = compute_cost(self.data_residual, state_residual).sum()

        gradient = self._apply_green(contrast * state_residual.conj()).conj_physical().sub_(state_residual)
        gradient.mul_(broadcast_per_transmitter(state_weight, gradient))
        weighted_residual = broadcast_per_transmitter(data_weight, self.data_residual) * self.data_residual
        gradient.sub_(operators.radiate_adjoint(weighted_residual))
        gradient = self._project_gradient(gradient.mul_(self._region_mask))

        polak_ribiere = divide_or_zero(
            inner_product(gradient, gradient - self._gradient), inner_product(self._gradient, self._gradient)
        )
        self._gradient = gradient
        direction = self._direction
        direction.mul_(broadcast_per_transmitter(polak_ribiere.clamp_min(0), gradient)).add_(gradient)

        # The cost is quadratic in w, so the line search is exact.
        field_change = self._apply_green(direction)
        data_change = self.data.mask * operators.radiate(direction)
        curvature = compute_cost(data_change, (contrast * field_change).sub_(direction))
        step_size = -divide_or_zero(inner_product(gradient, direction), curvature)
        self.currents.addcmul_(direction, broadcast_per_transmitter(step_size, direction))
        self.total_fields.addcmul_(field_change, broadcast_per_transmitter(step_size, field_change))
        self.data_residual.sub_(data_change * broadcast_per_transmitter(step_size, data_change))
        return float(cost)

    def _initialize_currents(self) -> Tensor:
        return back_propagate_currents(self.operators, self.data.measured, self.data.mask, self._region_mask)

    def _set_currents(self, currents: Tensor) -> None:
        self.currents = currents
        self.total_fields = self._incident + self._apply_green(currents)
        self.data_residual = self.data.compute_residual(self.operators.radiate(currents))
        self._reset_search_direction()

    def _apply_green(self, currents: Tensor) -> Tensor:
        """Return G w, for the complex symmetric operator G of the state equation w = χ(E_inc + G w)."""
        return self.operators.green(currents)

    def _reset_search_direction(self) -> None:
        self._gradient = torch.zeros_like(self.currents)
        self._direction = torch.zeros_like(self.currents)

    def _compute_inner_product(self, left: Tensor, right: Tensor) -> Tensor:
        """Return Re ⟨left, right⟩: (1,) for all transmitters together, or (T,) for each."""
        return torch.vdot(left.reshape(-1), right.reshape(-1)).real[None]

    def _compute_weights(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights of the data term and of the state term."""
        born_currents = contrast * self._incident if contrast.any() else self.currents
        data_weight = 1 / self._compute_inner_product(self.data.measured, self.data.measured)
        return data_weight, 1 / self._compute_inner_product(born_currents, born_currents)

    def _project_gradient(self, gradient: Tensor) -> Tensor:
        """Return the projection of `gradient` onto the search space of the currents."""
        return gradient


class ContrastSourceSolver:
    """Alternates a step on each frequency's currents with a least-squares update of the contrast.

    Attributes:
        cost: the mean cost of the frequencies before the last step.
    """

    def __init__(
        self, problem: InverseProblem, states: Sequence[ContrastSourceState], tolerance: float | None = None
    ) -> None:
        self._problem = problem
        self._states = states
        self._tolerance = tolerance
        self._recent_costs = deque[float](maxlen=_CONVERGENCE_WINDOW)
        self.cost = math.inf
        self.parameters = self._fit_contrast(problem.parameterization.create_zeros())

    @classmethod
    def from_back_propagation(
        cls, problem: InverseProblem, tolerance: float | None = None
    ) -> ContrastSourceSolver:
        """Return the solver of standard CSI. Without a `tolerance` it never reports convergence."""
        check_current_memory(problem)
        states = [ContrastSourceState(data, problem.parameterization) for data in problem.frequency_data]
        return cls(problem, states, tolerance)

    @property
    def misfit(self) -> float:
        """‖d - G_S w‖ / ‖d‖, which leaves out the state equation."""
        squared_residual_norm = sum(compute_squared_norm(state.data_residual) for state in self._states)
        return math.sqrt(squared_residual_norm / sum(state.data.squared_norm for state in self._states))

    def step(self) -> bool:
        self.cost = sum(state.update_currents(self.parameters) for state in self._states) / len(self._states)
        self.parameters = self._fit_contrast(self.parameters)
        is_window_full = len(self._recent_costs) == _CONVERGENCE_WINDOW
        self._recent_costs.append(self.cost)
        if self._tolerance is None or not is_window_full:
            return False
        return self.cost > (1 - self._tolerance) * self._recent_costs[0]

    def _fit_contrast(self, initial_parameters: Tensor) -> Tensor:
        fit = ContrastFit(self._problem.parameterization, initial_parameters)
        for state in self._states:
            fit.add_fields(state.contrast_matrix, *state.get_contrast_fit_terms())
        return fit.solve_parameters()


def check_current_memory(problem: InverseProblem) -> None:
    """Raise `InputError` if the fields that a contrast-source method stores would exceed the limit."""
    field_count = sum(len(data.mask) * len(data.setup.components) for data in problem.frequency_data)
    check_field_memory(_STORED_FIELD_COUNT * field_count * problem.grid.cell_count)


def broadcast_per_transmitter(factors: Tensor, values: Tensor) -> Tensor:
    """Reshape `factors`, (T,) or (1,), to multiply `values` (T, ...)."""
    return factors.to(values.dtype).view(-1, *[1] * (values.ndim - 1))


def divide_or_zero(numerator: Tensor, denominator: Tensor) -> Tensor:
    return torch.where(denominator > 0, numerator / denominator, 0)
