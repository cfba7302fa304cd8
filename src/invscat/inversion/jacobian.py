"""The derivative of one frequency's scattered fields with respect to the contrast, matrix-free."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from invscat.inversion.forward_solution import SOLVE_TOLERANCE_FRACTION, ForwardSolution
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.jacobian_factors import JacobianFactors
from invscat.inversion.solver_grid import choose_solver_grid, transfer_contrast
from invscat.limits import check_field_memory
from invscat.linalg.kronecker import KroneckerOperator
from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.antenna_fields import AntennaFields
from invscat.physics.green_operator import DomainGreenOperator
from invscat.physics.lippmann_schwinger import LippmannSchwingerSystem, compute_chunk_size
from invscat.problem.grid import Grid

# An inexact Jacobian suffices, since the data residual is computed separately. Its grid is chosen for this
# relative misfit, and its fields are solved to this relative residual. Both are empirical.
_GRID_MISFIT = 0.5
_COARSE_TOLERANCE = 0.05
# At that tolerance, the weakest basis fields count as unscattered, up to this empirical share of the energy.
_WEAK_FIELD_ENERGY = 0.03


class Jacobian:
    """Maps a contrast perturbation δχ (C or 1, *cells) to that of the scattered fields (T, R).

    By reciprocity, δd[t, r] = k² ∫ E_t · δχ E_r, with E_t and E_r the total fields of transmitter t and of
    receiver r when it transmits. Only those two factors are stored, each in the basis of the incident
    fields. A product with them costs what one with the dense matrix would, in a fraction of its memory.

    Args:
        contrast: (C or 1, *cells) on `grid`.
        skips_weak_fields: whether the weakest basis fields may count as unscattered.
        currents: those that the basis fields induce, (M, C, *cells), if they are solved already.

    Raises:
        ConvergenceError: if the forward solve misses the relative residual `tolerance`.
    """

    def __init__(
        self,
        data: FrequencyData,
        grid: Grid,
        contrast: Tensor,
        tolerance: float,
        *,
        skips_weak_fields: bool = False,
        currents: Tensor | None = None,
    ) -> None:
        self.data = data
        self.grid = grid
        self._contrast_shape = contrast.shape
        operators = data.get_operators(grid)
        basis = data.operator_cache.field_basis
        basis_fields = operators.antennas.superpose(basis.excitation_weights)
        if currents is None:
            weak_count = _count_weak_fields(data) if skips_weak_fields else 0
            total_fields = _solve_total_fields(operators.green, contrast, basis_fields, tolerance, weak_count)
        else:
            total_fields = operators.green(currents).add_(basis_fields.on_cells())
        transmitters = basis.transmitter_coefficients
        receivers = basis.receiver_coefficients
        # The left factor is multiplied by δχ cell by cell, so it is the smaller group of antennas.
        self._is_transposed = len(transmitters) > len(receivers)
        left, right = sorted((transmitters, receivers), key=len)
        left_coefficients, left_fields = _reduce_rank(operators.coupling * left, total_fields)
        right_coefficients, right_fields = _reduce_rank(right, total_fields)
        self.factors = JacobianFactors(
            left_coefficients,
            left_fields.flatten(2),
            right_coefficients,
            right_fields.flatten(1),
            self._orient_pairs(data.weights),
        )

    def __call__(self, perturbation: Tensor) -> Tensor:
        """Return J δχ, (..., T, R), for perturbations (..., C or 1, *cells)."""
        return self._orient_pairs(self.factors.apply(perturbation.flatten(-self.grid.ndim)))

    def apply_to_modes(self, window: Tensor, transform: KroneckerOperator, mode_indices: Tensor) -> Tensor:
        """Return J δχ, (P, C or 1, T, R), for P separable modes times `window`, in each component of δχ.

        The products of the two factors' fields are transformed, which costs far less than a product with
        each mode.

        Args:
            window: (*cells), real.
            transform: takes an image to its inner products with the modes.
            mode_indices: (P,), into the flattened result of `transform`.
        """
        left_fields = window * self.factors.left_fields.unflatten(2, self.grid.shape)
        right_fields = self.factors.right_fields.view(-1, *left_fields.shape[1:])
        chunk_size = compute_chunk_size(right_fields.nbytes, right_fields.device)
        projections = []
        for chunk in left_fields[:, None].split(chunk_size):
            products = (chunk * right_fields).sum_to_size(
                len(chunk), len(right_fields), *self._contrast_shape
            )
            projections.append(transform(products).flatten(3).index_select(3, mode_indices))
        return self._orient_pairs(self.factors.expand_projections(torch.cat(projections).permute(3, 2, 0, 1)))

    def apply_to_tensor(self, perturbation: Tensor) -> Tensor:
        """Return J δχ, (T, R), for a symmetric tensor perturbation (C, C, *cells)."""
        currents = torch.zeros_like(self.factors.left_fields)
        for component, column in enumerate(perturbation.flatten(2)):
            currents.addcmul_(column, self.factors.left_fields[:, component, None])
        return self._orient_pairs(self.factors.radiate_currents(currents))

    def adjoint(self, fields: Tensor) -> Tensor:
        """Return Jᴴ fields, (C or 1, *cells), for fields (T, R)."""
        product = self.factors.apply_transpose(self._orient_pairs(fields).conj())
        return product.view(-1, *self.grid.shape).sum_to_size(self._contrast_shape).conj_physical()

    def _orient_pairs(self, values: Tensor) -> Tensor:
        """Convert between (..., T, R) and the factors' order of the antenna groups, in either direction."""
        return values.mT if self._is_transposed else values


def solve_jacobians(
    frequency_data: Sequence[FrequencyData],
    contrasts: Sequence[Tensor],
    grid: Grid,
    exact_grids: Sequence[Grid] = (),
    solutions: Sequence[ForwardSolution] = (),
) -> list[Jacobian]:
    """Return the Jacobians at each frequency's contrast (C or 1, *cells) on `grid`, from coarse solves.

    Args:
        exact_grids: the grids of the residuals, for Jacobians that are as accurate as those.
        solutions: those of the same contrasts. Their currents, where they have any, replace the solves.
    """
    solver_grids = exact_grids or [
        choose_solver_grid(
            data.operator_cache, grid, contrast, max(data.noise_model.total_error, _GRID_MISFIT)
        )
        for data, contrast in zip(frequency_data, contrasts, strict=True)
    ]
    check_field_memory(
        sum(
            len(data.operator_cache.field_basis.excitation_weights)
            * len(data.setup.components)
            * solver_grid.cell_count
            for data, solver_grid in zip(frequency_data, solver_grids, strict=True)
        )
    )
    return [
        Jacobian(
            data,
            solver_grid,
            transfer_contrast(data.operator_cache, grid, contrast, solver_grid),
            SOLVE_TOLERANCE_FRACTION * data.noise_model.total_error if exact_grids else _COARSE_TOLERANCE,
            skips_weak_fields=not exact_grids,
            currents=solutions[index].restrict_currents(solver_grid) if solutions else None,
        )
        for index, (data, contrast, solver_grid) in enumerate(
            zip(frequency_data, contrasts, solver_grids, strict=True)
        )
    ]


def _solve_total_fields(
    green: DomainGreenOperator, contrast: Tensor, sources: AntennaFields, tolerance: float, weak_count: int
) -> Tensor:
    """Return the total fields (M, C, *cells) of `sources`. The first `weak_count` are unscattered."""
    system = LippmannSchwingerSystem(green, contrast[None], len(sources), tolerance)
    total_fields = contrast.new_empty((len(sources), green.kernel.component_count, *contrast.shape[1:]))
    chunk_size = compute_chunk_size(total_fields[0].nbytes, total_fields.device)
    if weak_count:
        total_fields[:weak_count] = sources[:weak_count].on_cells()
    for start in range(weak_count, len(sources), chunk_size):
        chunk = slice(start, start + chunk_size)
        incident = sources[chunk].on_cells()
        torch.add(incident, green(system.solve_currents(incident[None])[0]), out=total_fields[chunk])
    return total_fields


def _count_weak_fields(data: FrequencyData) -> int:
    """Return how many of the first basis fields need no solve. In 2D they are too few to save time."""
    if data.setup.ndim == 2:
        return 0
    basis = data.operator_cache.field_basis
    groups = (basis.transmitter_coefficients, basis.receiver_coefficients)
    energies = torch.stack([compute_squared_magnitude(group).sum(dim=0).cumsum(dim=0) for group in groups])
    # In a lossy background, only this part of the energy reaches the center.
    attenuation = math.exp(-data.medium.wavenumber.imag * max(data.setup.domain.size))
    return int((energies <= _WEAK_FIELD_ENERGY * attenuation * energies[:, -1:]).all(dim=0).sum())


def _reduce_rank(coefficients: Tensor, fields: Tensor) -> tuple[Tensor, Tensor]:
    """Refactor the antennas' fields, coefficients @ fields, to at most one stored field per antenna."""
    if len(coefficients) >= len(fields):
        return coefficients, fields
    return torch.eye(len(coefficients)).to(coefficients), torch.tensordot(coefficients, fields, dims=1)
