"""Components of the data that no object can produce. Each is a sample of the measurement error."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invscat.physics.field_basis import IncidentFieldBasis
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.ports import ReciprocalAntennas

# Empirical: the ridge parameter relative to an antenna's mean power. Weaker basis vectors count as error.
_RELATIVE_RIDGE = 1e-3
# Reciprocal values this close are one value stored twice: above round-off, below any instrument's noise.
_DUPLICATE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Residuals:
    """The residuals of one consistency test.

    Attributes:
        power: (T, R), the squared residuals.
        gain: (T, R), the expectation of `power` under independent errors of variance 1.
    """

    power: FloatArray
    gain: FloatArray

    @property
    def effective_sample_count(self) -> float:
        """The effective number of independent errors in the residuals."""
        return float(self.gain.sum())

    @property
    def variance(self) -> float:
        """The unbiased estimate of one error's variance, Σ power / Σ gain."""
        return float(self.power.sum()) / self.effective_sample_count


class _RidgeProjection(NamedTuple):
    """The hat matrix H = dual_basis · basisᴴ of a ridge regression, and the diagonal of (I - H)²."""

    basis: Tensor
    dual_basis: Tensor
    residual_gain: FloatArray


def compute_subspace_residuals(fields: ComplexArray, basis: IncidentFieldBasis) -> Residuals:
    """Return the part of each transmitter's `fields` (T, R) that no current in the domain can radiate.

    By reciprocity the roles can be exchanged, so the fit runs along the larger group of antennas.
    """
    if len(basis.transmitter_coefficients) > len(basis.receiver_coefficients):
        transposed = _compute_row_residuals(fields.T, basis.transmitter_coefficients)
        return Residuals(transposed.power.T, transposed.gain.T)
    return _compute_row_residuals(fields, basis.receiver_coefficients)


def _compute_row_residuals(fields: ComplexArray, coefficients: Tensor) -> Residuals:
    """Regress each row of `fields` on the columns of `coefficients`. Rows with one mask share a solve."""
    power = np.zeros(fields.shape)
    gain = np.zeros(fields.shape)
    is_measured = np.isfinite(fields)
    for mask_bytes in {row.tobytes() for row in is_measured}:
        column_mask = np.frombuffer(mask_bytes, bool)
        row_mask = (is_measured == column_mask).all(axis=1)
        block = np.ix_(row_mask, column_mask)
        projection = _create_ridge_projection(coefficients, mask_bytes)
        values = torch.from_numpy(fields[block].astype(complex)).T
        residuals = values - projection.dual_basis @ (projection.basis.mH @ values)
        power[block] = residuals.abs().square().T.numpy()
        gain[block] = projection.residual_gain
    return Residuals(power, gain)


@lru_cache(maxsize=16)
def _create_ridge_projection(coefficients: Tensor, mask_bytes: bytes) -> _RidgeProjection:
    """Return the projection onto the rows of `coefficients` that a boolean mask, as bytes, selects."""
    full_basis = coefficients.cpu().to(torch.complex128)
    mean_power = full_basis.abs().square().sum(dim=1).mean()
    ridge = _RELATIVE_RIDGE * mean_power * torch.eye(full_basis.shape[1])
    basis = full_basis[torch.tensor(list(mask_bytes), dtype=torch.bool)]
    gram_matrix = basis.mH @ basis
    dual_basis = torch.linalg.solve(gram_matrix + ridge, basis.mH).mH
    # diag (I - H)² = 1 + diag(H² - 2H), without forming H.
    correction = ((dual_basis @ gram_matrix - 2 * basis) * dual_basis.conj()).sum(dim=1)
    return _RidgeProjection(basis, dual_basis, 1 + correction.real.numpy())


def gather_reciprocal_fields(fields: ComplexArray, antennas: ReciprocalAntennas) -> ComplexArray:
    """Return for each pair of `fields` (..., T, R) the value of its reciprocal pair; NaN if it has none."""
    block = (..., antennas.transmitters[:, None], antennas.receivers)
    is_off_diagonal = antennas.receivers[:, None] != antennas.receivers
    transposed = (fields[block] * antennas.signs).mT * antennas.signs
    reciprocal_fields = np.full(fields.shape, np.nan, complex)
    reciprocal_fields[block] = np.where(is_off_diagonal, transposed, np.nan)
    return reciprocal_fields


def find_duplicates(fields: ComplexArray, antennas: ReciprocalAntennas) -> BoolArray:
    """Return the mask of `fields` (..., T, R) that equal their reciprocal, as in a mirrored triangle."""
    differences = fields - gather_reciprocal_fields(fields, antennas)
    is_duplicate: BoolArray = np.abs(differences) <= _DUPLICATE_TOLERANCE * np.abs(fields)
    return is_duplicate


def compute_reciprocity_residuals(fields: ComplexArray, antennas: ReciprocalAntennas) -> Residuals:
    """Return the residuals (S_ij - S_ji) / 2 of `fields` (T, R).

    A duplicated value is no second measurement, so it gives no sample.
    """
    residuals = (fields - gather_reciprocal_fields(fields, antennas)) / 2
    is_usable = np.isfinite(residuals) & ~find_duplicates(fields, antennas)
    return Residuals(np.where(is_usable, np.abs(residuals) ** 2, 0), np.where(is_usable, 0.5, 0.0))
