"""A low-rank basis of the antennas' incident fields in the imaging region."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from invscat.linalg.backend import Backend
from invscat.linalg.norms import compute_squared_norm
from invscat.physics.antenna_fields import AntennaFields
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# The truncation threshold, relative to the largest singular value. Empirical: a smaller value reduces the
# model error, and each added basis field costs a solve.
_MIN_RELATIVE_SINGULAR_VALUE = 2e-3
# Loss lowers that threshold by at most this factor, which bounds the size of the basis. Empirical.
_MIN_ATTENUATION_FACTOR = 0.1
# Far below the square of the lowest threshold, so the retained eigenvalues are unaffected.
_MIN_PIVOT = 1e-10
# Above the Nyquist rate of 2, with a minimum for the near fields in a small domain. Empirical.
_SAMPLES_PER_WAVELENGTH = 3
_MIN_SAMPLES_PER_SIDE = 16


@dataclass(frozen=True)
class IncidentFieldBasis:
    """M orthogonal fields that span all antennas' fields in the region. Each has a mean square of 1 there.

    Attributes:
        excitation_weights: (M, T + R), each basis field as a linear combination of the antennas' fields.
        transmitter_coefficients: (T, M), each transmitter's field as a linear combination of basis fields.
        receiver_coefficients: (R, M), the same for the receivers.
    """

    excitation_weights: Tensor
    transmitter_coefficients: Tensor
    receiver_coefficients: Tensor

    @cached_property
    def effective_degrees_of_freedom(self) -> float:
        """The approximate number of independent values in an object's scattered fields."""
        transmitter_rank = _compute_effective_rank(self.transmitter_coefficients)
        return transmitter_rank * _compute_effective_rank(self.receiver_coefficients)


def compute_field_basis(
    setup: Setup, medium: Medium, backend: Backend, create_antenna_fields: Callable[[Grid], AntennaFields]
) -> IncidentFieldBasis:
    """Return the truncated SVD of the antennas' fields, from the eigenvectors of their Gram matrix."""
    size_in_wavelengths = max(setup.domain.size) / medium.wavelength
    samples_per_side = max(math.ceil(_SAMPLES_PER_WAVELENGTH * size_in_wavelengths), _MIN_SAMPLES_PER_SIDE)
    grid = setup.domain.create_covering_grid(samples_per_side)
    region_mask = setup.domain.compute_signed_distance(grid.get_coordinates()) <= grid.spacing / 2
    fields = create_antenna_fields(grid).on_cells()
    fields = fields[:, :, torch.from_numpy(region_mask)].flatten(1).to(torch.complex128)
    # Plane waves and point sources differ in scale, and every antenna must have the same weight.
    field_norms = fields.norm(dim=1, keepdim=True)
    fields /= field_norms
    eigenvalues, eigenvectors = _decompose_gram_matrix(fields @ fields.mH)
    # In a lossy background, only the attenuated part of each field reaches an object at the center.
    attenuation_factor = max(
        math.exp(-medium.wavenumber.imag * grid.longest_side / 2), _MIN_ATTENUATION_FACTOR
    )
    is_retained = eigenvalues > (attenuation_factor * _MIN_RELATIVE_SINGULAR_VALUE) ** 2 * eigenvalues[-1]
    eigenvectors = eigenvectors[:, is_retained]
    rms_amplitudes = (eigenvalues[is_retained] / int(region_mask.sum())).sqrt()
    coefficients = backend.to_complex(field_norms * eigenvectors * rms_amplitudes)
    return IncidentFieldBasis(
        excitation_weights=backend.to_complex(
            (eigenvectors / rms_amplitudes / field_norms).mH.resolve_conj()
        ),
        transmitter_coefficients=coefficients[: setup.transmitters.count],
        receiver_coefficients=coefficients[setup.transmitters.count :],
    )


def _decompose_gram_matrix(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Return the significant eigenvalues, ascending, and their eigenvectors, for a unit diagonal.

    The rank is far below the antenna count, so a pivoted Cholesky factor and its SVD are faster than `eigh`.
    """
    factor, pivots, rank, _ = scipy.linalg.lapack.zpstrf(gram.cpu().numpy(), tol=_MIN_PIVOT, lower=True)
    columns = np.tril(factor)[np.argsort(pivots), :rank]
    vectors, singular_values, _ = torch.linalg.svd(torch.from_numpy(columns).to(gram), full_matrices=False)
    return singular_values.square().flip(0), vectors.flip(1)


def _compute_effective_rank(matrix: Tensor) -> float:
    """Return the participation ratio (Σσ²)² / Σσ⁴ of the singular values σ of `matrix`."""
    gram = matrix.mH @ matrix
    return 1 / compute_squared_norm(gram / gram.trace())
