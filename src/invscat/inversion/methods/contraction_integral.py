"""Inversion of the contraction integral equation (Zhong, Lambert, Lesselier and Chen, 2016).

For any shift β, the state equation w = χ(E_inc + G w) is equivalent to w = R(E_inc + (G + β) w), with the
modified contrast R = χ / (1 + βχ). This is contrast source inversion on that form. R saturates at 1 / β, so
the cost depends only weakly on the permittivity inside a strong scatterer, and has fewer local minima.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.contrast_source import (
    DEFAULT_TOLERANCE,
    ContrastSourceSolver,
    ContrastSourceState,
    check_current_memory,
)
from invscat.inversion.parameterization import MaterialParameterization
from invscat.linalg.kronecker import KroneckerOperator, build_sine_matrix
from invscat.linalg.norms import compute_squared_norm
from invscat.problem.grid import compute_vector_length

# R has a pole at βχ = -1, so the lower bound stays halfway to it.
_MIN_SHIFTED_CONTRAST = -0.5

# A narrow domain's lowest mode lies above the band limit, so those up to this multiple of it are always kept.
_MIN_CUTOFF_RATIO = 1.1


class ContractionStage(NamedTuple):
    """The settings of a run of conjugate-gradient iterations.

    Attributes:
        shift: β > 0. A larger value favours extended objects, and a smaller one compact objects.
        bandwidth: the highest spatial frequency of the currents, as a multiple of the wavenumber.
        state_weight: the weight of the state term, times the squared norm of the back-propagated currents.
        max_iterations: the limit for a stage whose cost keeps falling. The default is empirical.
    """

    shift: float
    bandwidth: float
    state_weight: float = 1.0
    max_iterations: int = 70


def invert_contraction_equation(problem: InverseProblem, stages: Sequence[ContractionStage]) -> Tensor:
    """Return the parameters (K, *cells) after all `stages`.

    They keep the background's conductivity, because loss lets a wrong permittivity fit the data.
    """
    check_current_memory(problem)
    parameterization = problem.parameterization
    states = [_BandLimitedState(data, parameterization) for data in problem.frequency_data]
    for stage in stages:
        for state in states:
            state.start_stage(stage)
        modified_problem = replace(problem, parameterization=_transform_bounds(parameterization, stage.shift))
        solver = ContrastSourceSolver(modified_problem, states, DEFAULT_TOLERANCE)
        IterationDriver().run_stage("Contraction integral equation", solver, stage.max_iterations)
    return parameterization.clamp_parameters(solver.parameters / (1 - stage.shift * solver.parameters))


def _transform_bounds(parameterization: MaterialParameterization, shift: float) -> MaterialParameterization:
    """Return the parameterization of R = χ / (1 + βχ), with the conductivity fixed."""
    bounds = torch.stack([parameterization.lower, parameterization.upper])
    bounds = bounds.clamp_min(_MIN_SHIFTED_CONTRAST / shift)
    bounds[:, -1] = 0
    lower, upper = bounds / (1 + shift * bounds)
    return replace(parameterization, lower=lower, upper=upper)


class _BandLimitedState(ContrastSourceState):
    """Currents that are sums of the domain's lowest sine modes, under the operator G + β."""

    _shift: complex = 0

    def __init__(self, data: FrequencyData, parameterization: MaterialParameterization) -> None:
        super().__init__(data, parameterization)
        self._initial_squared_norm = compute_squared_norm(self.currents)
        shape = parameterization.grid.shape
        self._sine_transform = KroneckerOperator(map(build_sine_matrix, shape), self.currents)
        # Complex in a lossy background.
        self._contrast_per_parameter = complex(self.contrast_matrix[0, :-1].sum())

    def start_stage(self, stage: ContractionStage) -> None:
        """Project the currents onto `stage.bandwidth`, and restart the iteration with its settings."""
        grid = self.operators.grid
        axes = (np.arange(1, count + 1) / (2 * (count + 1) * grid.spacing) for count in grid.shape)
        # A domain smaller than a wavelength keeps the modes of one that is a wavelength across.
        cutoff = stage.bandwidth / min(self.data.medium.wavelength, grid.longest_side)
        frequencies = compute_vector_length(np.ix_(*axes))
        cutoff = max(cutoff, _MIN_CUTOFF_RATIO * frequencies.min())
        self._low_pass_mask = self.operators.backend.to_real(frequencies <= cutoff)
        # With βχ real, R is the same real function of the parameters at every frequency.
        self._shift = stage.shift / self._contrast_per_parameter
        self._contrast_fit_weight = stage.state_weight / self._initial_squared_norm
        self._set_currents(self._project_gradient(self.currents))

    def _apply_green(self, currents: Tensor) -> Tensor:
        return self.operators.green(currents).add_(currents, alpha=self._shift)

    def _compute_weights(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        data_weight = self._region_mask.new_tensor([1 / self.data.squared_norm])
        return data_weight, self._region_mask.new_tensor([self._contrast_fit_weight])

    def _project_gradient(self, gradient: Tensor) -> Tensor:
        coefficients = self._sine_transform(gradient).mul_(self._low_pass_mask)
        return self._sine_transform(coefficients).mul_(self._region_mask)
