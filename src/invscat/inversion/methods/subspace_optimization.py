"""Subspace-based optimisation: Gs-SOM (Chen, 2010) and two-fold SOM (Zhong and Chen, 2009)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.inversion.methods.back_propagation import BackPropagation
from invscat.inversion.methods.contrast_source import (
    ContrastSourceMethod,
    ContrastSourceSolver,
    ContrastSourceState,
    broadcast_per_transmitter,
    check_current_memory,
    divide_or_zero,
)
from invscat.inversion.parameterization import MaterialParameterization
from invscat.problem.arguments import IterationCount
from invscat.problem.grid import compute_vector_length
from invscat.problem.schema import Positive

# However small the domain is, its currents need a few Fourier modes: it counts as this many wavelengths.
_MIN_WAVELENGTH_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class SubspaceOptimization(ContrastSourceMethod):
    """Fixes the currents in the signal subspace of G_S from the data, and optimises only the rest.

    Attributes:
        singular_value_threshold: the signal subspace has the singular values above this fraction of the
            largest. Under `ring16` the default gives the published 15.
    """

    name = "som"

    max_iterations: IterationCount = 150
    singular_value_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.7

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        check_current_memory(problem)
        states = [
            SubspaceState(data, problem.parameterization, self.singular_value_threshold)
            for data in problem.frequency_data
        ]
        solver = ContrastSourceSolver(problem, states)
        solver.parameters = BackPropagation()(problem).parameters
        self._run_stages(solver, states, driver)
        return Estimate(solver.parameters)

    def _run_stages(
        self, solver: ContrastSourceSolver, states: list[SubspaceState], driver: IterationDriver
    ) -> None:
        driver.run_stage("Subspace optimisation", solver)


@dataclass(frozen=True, kw_only=True)
class TwofoldSubspaceOptimization(SubspaceOptimization):
    """Also confines the optimised currents to low Fourier modes, in place of G_D's leading singular vectors.

    Attributes:
        bandwidths: the highest spatial frequency in each stage, as a multiple of the wavenumber.
    """

    name = "twofold-som"

    bandwidths: Annotated[tuple[Positive, ...], Field(min_length=1)] = (2.0, 3.0, 6.0)

    def _run_stages(
        self, solver: ContrastSourceSolver, states: list[SubspaceState], driver: IterationDriver
    ) -> None:
        stage_iterations = np.array_split(np.arange(self.max_iterations), len(self.bandwidths))
        for bandwidth, iterations in zip(self.bandwidths, stage_iterations, strict=True):
            for state in states:
                state.limit_bandwidth(bandwidth)
            driver.run_stage(f"Subspace optimisation up to {bandwidth:g} k", solver, len(iterations))


class SubspaceState(ContrastSourceState):
    """Currents whose deterministic part V Σ⁻¹ Uᴴ d is fixed, with G_S = U Σ Vᴴ on the signal subspace.

    Each transmitter has its own weights, search direction and step size.
    """

    def __init__(
        self, data: FrequencyData, parameterization: MaterialParameterization, singular_value_threshold: float
    ) -> None:
        self._singular_value_threshold = singular_value_threshold
        self._low_pass_mask: Tensor | None = None
        super().__init__(data, parameterization)

    def limit_bandwidth(self, bandwidth: float) -> None:
        """Confine further steps to spatial frequencies up to `bandwidth` times the wavenumber."""
        grid = self.operators.grid
        frequencies = compute_vector_length(np.ix_(*(np.fft.fftfreq(n, grid.spacing) for n in grid.shape)))
        cutoff = bandwidth * max(1 / self.data.medium.wavelength, _MIN_WAVELENGTH_COUNT / grid.longest_side)
        self._low_pass_mask = self.operators.backend.to_real(frequencies <= cutoff)
        self._reset_search_direction()

    def get_contrast_fit_terms(self) -> tuple[Tensor, Tensor, float]:
        scales = broadcast_per_transmitter(self._state_weights.sqrt(), self.currents)
        return self.currents * scales, self.total_fields * scales, 1.0

    def _initialize_currents(self) -> Tensor:
        operators = self.operators
        measured = self.data.measured
        identity = torch.eye(measured.shape[1]).to(measured)
        gram = operators.radiate(operators.radiate_adjoint(identity) * self._region_mask).T
        distinct_masks, mask_indices = self.data.mask.unique(dim=0, return_inverse=True)
        factors = self._factorize_pseudoinverse(gram.to(torch.complex128), distinct_masks)
        self._pseudoinverse_factors = factors.to(measured)[mask_indices]
        deterministic_currents = self._apply_pseudoinverse(measured)
        one = self._region_mask.new_ones(1)
        self._data_weights = divide_or_zero(one, self._compute_inner_product(measured, measured))
        self._state_weights = divide_or_zero(
            one, self._compute_inner_product(deterministic_currents, deterministic_currents)
        )
        return deterministic_currents

    def _compute_inner_product(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.linalg.vecdot(torch.view_as_real(left).flatten(1), torch.view_as_real(right).flatten(1))

    def _compute_weights(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        return self._data_weights, self._state_weights

    def _project_gradient(self, gradient: Tensor) -> Tensor:
        gradient = self._project_onto_noise_subspace(gradient)
        if self._low_pass_mask is None:
            return gradient
        axes = tuple(range(2, gradient.ndim))
        filtered = torch.fft.ifftn(torch.fft.fftn(gradient, dim=axes).mul_(self._low_pass_mask), dim=axes)
        return self._project_onto_noise_subspace(filtered.mul_(self._region_mask))

    def _project_onto_noise_subspace(self, currents: Tensor) -> Tensor:
        return currents.sub_(self._apply_pseudoinverse(self.operators.radiate(currents)))

    def _apply_pseudoinverse(self, fields: Tensor) -> Tensor:
        """Return V Σ⁻¹ Uᴴ fields on the signal subspace, computed as G_Sᴴ U Σ⁻² Uᴴ fields."""
        factors = self._pseudoinverse_factors
        filtered = factors @ (factors.mH @ fields[..., None])
        return self.operators.radiate_adjoint(filtered[..., 0]).mul_(self._region_mask)

    def _factorize_pseudoinverse(self, gram: Tensor, masks: Tensor) -> Tensor:
        """Return U Σ⁻¹ (mask, R, rank) for each mask of the receivers, given `gram` = G_S G_Sᴴ."""
        factors = []
        for mask in masks:
            eigenvalues, eigenvectors = torch.linalg.eigh(gram * mask * mask[:, None])
            is_signal = eigenvalues > self._singular_value_threshold**2 * eigenvalues[-1].clamp_min(0)
            factors.append((eigenvectors[:, is_signal] / eigenvalues[is_signal].sqrt() * mask[:, None]).T)
        return torch.nn.utils.rnn.pad_sequence(factors, batch_first=True).mT
