"""A Gaussian model of one frequency's fields: the echo of an unknown object in the domain, plus noise.

It separates an object from noise and from drift without an inversion.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg

from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.preprocessing.consistency_residuals import find_duplicates, gather_reciprocal_fields
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray, IntArray
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup

# Bounds the cost, which is cubic in the pair count. A ring of 32 ports keeps all its pairs.
_MAX_PAIR_COUNT = 1024
# The product of two fields has up to 2 periods per wavelength, and near fields in a small domain have more.
_SAMPLES_PER_WAVELENGTH = 5
# By dimension: the fewest and the most samples along the longest side.
_SAMPLE_COUNT_RANGE = {2: (16, 64), 3: (8, 16)}
# The power of multiple scattering relative to single scattering. Empirical: with less, a head or a limb that
# fills the domain is partly taken for a drift.
_MULTIPLE_SCATTERING_POWER = 0.1
# Far below any analyzer's noise relative to an echo, in power.
_MIN_PIVOT = 1e-10
# Relative to the largest. The eigenvectors of smaller eigenvalues are lost to round-off.
_MIN_EIGENVALUE = 1e-12
# The ratios of the strongest component's variance to the noise's that a fit compares, in steps of 2 dB.
_SIGNAL_RATIOS = np.r_[0, np.geomspace(0.1, 1e10, 56)]
# Noise is measured from at least this many components. One that holds under this fraction of an echo's mean
# power is free of it.
_MIN_NOISE_COMPONENT_COUNT = 10
_MAX_NOISE_COMPONENT_POWER = 0.01


def select_pairs(setup: Setup, fields: ComplexArray) -> BoolArray:
    """Return the mask (T, R) of the pairs to model: the independent values of `fields`, up to a limit."""
    antennas = find_reciprocal_antennas(setup)
    indices = np.arange(fields.size).reshape(fields.shape)
    follows_reciprocal = np.abs(gather_reciprocal_fields(indices.astype(complex), antennas)) < indices
    candidates = np.flatnonzero(
        np.isfinite(fields) & ~(follows_reciprocal & find_duplicates(fields, antennas))
    )
    pair_mask = np.zeros(fields.shape, bool)
    pair_mask.flat[np.random.default_rng(0).permutation(candidates)[:_MAX_PAIR_COUNT]] = True
    return pair_mask


def compute_object_responses(operator_cache: FrequencyOperatorCache, pair_mask: BoolArray) -> ComplexArray:
    """Return A, (N, rank), such that A Aᴴ is the covariance of a random object's fields at N pairs."""
    setup = operator_cache.setup
    sample_count = math.ceil(_SAMPLES_PER_WAVELENGTH * operator_cache.domain_size_in_wavelengths)
    grid = setup.domain.create_covering_grid(int(np.clip(sample_count, *_SAMPLE_COUNT_RANGE[setup.ndim])))
    fields = operator_cache.create_operators(grid).antennas.on_cells().cpu().numpy().astype(complex)
    fields *= setup.domain.compute_region_mask(grid)
    transmitters, receivers = np.nonzero(pair_mask)
    receivers += setup.transmitters.count
    single = _compute_single_scattering_covariance(fields[transmitters], fields[receivers])
    multiple = _compute_multiple_scattering_covariance(fields, transmitters, receivers)
    covariance = single / single.trace() + _MULTIPLE_SCATTERING_POWER * multiple / multiple.trace()
    # A unit diagonal keeps the weak pairs of a lossy rig in the truncated factor.
    scales = np.sqrt(covariance.diagonal().real)
    factor, pivots, rank, _ = scipy.linalg.lapack.zpstrf(
        covariance / np.outer(scales, scales), tol=_MIN_PIVOT, lower=True
    )
    responses: ComplexArray = scales[:, None] * np.tril(factor)[np.argsort(pivots), :rank]
    return responses


def _compute_single_scattering_covariance(
    transmitter_fields: ComplexArray, receiver_fields: ComplexArray
) -> ComplexArray:
    """Return the covariance (N, N) of ∫ E_t · χ E_r, for the fields (N, C, *cells) of N pairs.

    The power spectrum of χ falls as q^-(ndim + 1), like that of any object with sharp edges, so large and
    smooth objects are the likeliest.
    """
    pair_count, _, *shape = transmitter_fields.shape
    products = (transmitter_fields * receiver_fields).sum(axis=1)
    modes = scipy.fft.dctn(products, axes=range(1, products.ndim), norm="ortho").reshape(pair_count, -1)
    orders = np.indices(shape).reshape(len(shape), -1).T * max(shape) / shape
    powers = (1 + np.square(orders).sum(axis=1)) ** (-(len(shape) + 1) / 2)
    covariance: ComplexArray = (modes * powers) @ modes.conj().T
    return covariance


def _compute_multiple_scattering_covariance(
    fields: ComplexArray, transmitters: IntArray, receivers: IntArray
) -> ComplexArray:
    """Return the covariance (N, N) of ∬ E_t(x) M(x, y) E_r(y), for a random symmetric M.

    It spans the fields of every reciprocal object in the domain, however strong.

    Args:
        fields: (antenna, C, *cells), which `transmitters` and `receivers` (N) index.
    """
    rows = fields.reshape(len(fields), -1)
    gram = rows @ rows.conj().T
    parallel = gram[np.ix_(transmitters, transmitters)] * gram[np.ix_(receivers, receivers)]
    crossed = gram[np.ix_(transmitters, receivers)] * gram[np.ix_(receivers, transmitters)]
    covariance: ComplexArray = parallel + crossed
    return covariance


@dataclass(frozen=True)
class VarianceFit:
    """The maximum-likelihood variances of a `SignalModel`.

    Attributes:
        noise_variance: σ².
        signal_ratios: for each component, the object's variance over the noise's.
        log_likelihood: of the fields, up to a constant that depends on their count alone.
        signal_evidence: its excess over that of noise alone.
        is_noise_measured: whether noise dominates enough components to determine σ².
    """

    noise_variance: float
    signal_ratios: FloatArray
    log_likelihood: float
    signal_evidence: float
    is_noise_measured: bool


class SignalModel:
    """Fields d (N) with the covariance σ² (diag(noise_shape²) + α A Aᴴ), where σ² and α are unknown.

    Args:
        responses: A, from `compute_object_responses`.
        noise_shape: (N), proportional to the rms noise of each pair.
    """

    def __init__(self, responses: ComplexArray, noise_shape: FloatArray) -> None:
        self._noise_shape = noise_shape
        weighted = responses / noise_shape[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(weighted.conj().T @ weighted)
        is_retained = eigenvalues > _MIN_EIGENVALUE * eigenvalues[-1]
        self._components = weighted @ (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained]))
        self._powers = eigenvalues[is_retained] / eigenvalues[-1]

    @property
    def is_redundant(self) -> bool:
        """Whether enough combinations of the pairs are free of any echo to tell every object from noise."""
        pair_count = len(self._noise_shape)
        is_signal = self._powers > _MAX_NOISE_COMPONENT_POWER * self._powers.sum() / pair_count
        return bool(pair_count - is_signal.sum() >= _MIN_NOISE_COMPONENT_COUNT)

    def fit_variances(self, fields: ComplexArray) -> VarianceFit:
        """Return the variances that make `fields` (N), which are not all 0, likeliest."""
        weighted = fields / self._noise_shape
        coefficients = self._components.conj().T @ weighted
        remainder = np.sum(np.abs(weighted - self._components @ coefficients) ** 2)
        ratios = np.outer(_SIGNAL_RATIOS, self._powers)
        variances = (remainder + (np.abs(coefficients) ** 2 / (1 + ratios)).sum(axis=1)) / len(fields)
        log_determinants = np.log1p(ratios).sum(axis=1) + 2 * np.log(self._noise_shape).sum()
        log_likelihoods = -len(fields) * np.log(variances) - log_determinants
        best = log_likelihoods.argmax()
        signal_count = np.sum(1 - (1 + ratios[best]) ** -2)
        return VarianceFit(
            is_noise_measured=bool(len(fields) - signal_count >= _MIN_NOISE_COMPONENT_COUNT),
            noise_variance=float(variances[best]),
            signal_ratios=ratios[best],
            log_likelihood=float(log_likelihoods[best]),
            signal_evidence=float(log_likelihoods[best] - log_likelihoods[0]),
        )

    def whiten_fields(self, fields: ComplexArray, fit: VarianceFit) -> ComplexArray:
        """Return `fields` (..., N) transformed so that, under `fit`, they are independent with variance 1."""
        weighted = fields / self._noise_shape
        attenuations = 1 - (1 + fit.signal_ratios) ** -0.5
        signal = (attenuations * (weighted @ self._components.conj())) @ self._components.T
        whitened: ComplexArray = (weighted - signal) / math.sqrt(fit.noise_variance)
        return whitened
