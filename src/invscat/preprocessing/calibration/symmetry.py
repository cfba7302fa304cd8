"""Port gains from a rig's symmetry: in the empty rig, pairs of antennas at one distance couple alike.

This holds whatever the antennas' pattern and a concentric wall add to the direct wave.
"""

import math
from typing import NamedTuple

import numpy as np

from invscat.preprocessing.calibration.port_gains import factorize_ratios
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.ports import compute_pair_distances
from invscat.problem.setup import Setup

# In wavelengths. Distances this close are equal: positions are typed with three or four digits.
_DISTANCE_TOLERANCE = 0.01
# With more parameters than this fraction of the values, the fit would follow any scan.
_MAX_PARAMETER_FRACTION = 0.7
# Empirical: the fit is linear but for the phases that wrap, which these many passes settle.
_PASS_COUNT = 3
# Empirical: how many initial guesses are refined, in how many rounds.
_REFINED_GUESS_COUNT = 6
_ROUND_COUNT = 2
# In an even ring, alternating signs on the ports fit equally well. Initial guesses within this fraction of
# the best coherence count as such a tie.
_TIE_FRACTION = 0.97


class SymmetricFit(NamedTuple):
    """The factors of ratios ≈ a_t b_r c(distance).

    Attributes:
        port_gains: (F, T, R), a_t b_r; NaN for a port without data.
        coupling_factors: (F, D), c at each of the `distances`; NaN where no pair was measured.
        distances: (D,), ascending, in metres.
        log_residuals: (F, T, R), log(ratios / fit); NaN where unmeasured.
        misfit: their rms per degree of freedom; infinite if the pairs have too little redundancy.
    """

    port_gains: ComplexArray
    coupling_factors: ComplexArray
    distances: FloatArray
    log_residuals: ComplexArray
    misfit: float


def group_pairs_by_distance(setup: Setup) -> tuple[IntArray, FloatArray]:
    """Return each pair's index (T, R) among the distinct distances, and those distances (D,) in metres."""
    pair_distances = compute_pair_distances(setup)
    ascending = np.unique(pair_distances)
    distances = ascending[
        np.diff(ascending, prepend=-np.inf) > _DISTANCE_TOLERANCE * setup.shortest_wavelength
    ]
    return np.searchsorted(distances, pair_distances, side="right") - 1, distances


@np.errstate(all="ignore")
def fit_symmetric_gains(setup: Setup, ratios: ComplexArray) -> SymmetricFit:
    """Fit `ratios` (F, T, R) of raw to ideal values, by least squares on their logarithms."""
    groups, distances = group_pairs_by_distance(setup)
    transmitter_count, receiver_count = groups.shape
    # The parameters are log a, log b and log c, in that order. Each pair has one index into each.
    group_offset = transmitter_count + receiver_count
    transmitters, receivers = np.indices(groups.shape)
    indices = np.stack([transmitters, transmitter_count + receivers, group_offset + groups])
    parameters = np.full((len(ratios), group_offset + len(distances)), np.nan, complex)
    is_measured = np.isfinite(ratios) & (ratios != 0)
    value_count = is_measured.sum()
    # At each frequency, two common factors can move among a, b and c.
    parameter_count = sum(len(np.unique(indices[:, mask])) - 2 for mask in is_measured if mask.any())
    is_redundant = 0 < parameter_count <= _MAX_PARAMETER_FRACTION * value_count
    for values, mask, output in zip(ratios, is_measured, parameters, strict=True):
        if is_redundant and mask.any():
            phasors = np.where(mask, np.sign(values), np.nan)
            initial_guess = _guess_phasors(phasors, groups, len(distances))
            used = np.unique(indices[:, mask])
            output[used] = _fit_logarithms(values[mask], indices[:, mask], initial_guess)[used]
    factors = np.exp(parameters)
    port_gains = factors[:, indices[0]] * factors[:, indices[1]]
    log_residuals = np.where(is_measured, np.log(ratios / port_gains / factors[:, indices[2]]), np.nan)
    misfit = math.inf
    if is_redundant:
        misfit = math.sqrt(np.nansum(np.abs(log_residuals) ** 2) / (value_count - parameter_count))
    return SymmetricFit(port_gains, factors[:, group_offset:], distances, log_residuals, misfit)


def _guess_phasors(phasors: ComplexArray, groups: IntArray, group_count: int) -> ComplexArray:
    """Return the phasors of a, b and c that make the measured `phasors` (T, R) most alike in each group.

    A ring's matrix is diag(a) C diag(b) with a circulant C, so its singular vectors are the gains times
    Fourier modes. The constant mode is one of them.
    """
    measured = np.nan_to_num(phasors)

    def sum_groups(left: ComplexArray, right: ComplexArray) -> ComplexArray:
        sums = np.zeros(group_count, complex)
        np.add.at(sums, groups, measured * np.outer(left, right).conj())
        return sums

    left_vectors, _, right_vectors = np.linalg.svd(measured, full_matrices=False)
    sums = np.array(list(map(sum_groups, np.sign(left_vectors.T), np.sign(right_vectors), strict=True)))
    sums = sums[np.argsort(-np.abs(sums).sum(axis=1))[:_REFINED_GUESS_COUNT]]
    for _ in range(_ROUND_COUNT):
        left, right = map(np.sign, factorize_ratios(phasors * np.sign(sums).conj()[:, groups], np.ones(1)))
        sums = np.array(list(map(sum_groups, left, right, strict=True)))
    coherences = np.abs(sums).sum(axis=1)
    # Of tied guesses, the right one varies least from one distance to the next.
    smoothness = np.vecdot(sums[:, :-1], sums[:, 1:]).real
    index = np.where(coherences >= _TIE_FRACTION * coherences.max(), smoothness, -np.inf).argmax()
    return np.concatenate([left[index].ravel(), right[index].ravel(), sums[index]])


def _fit_logarithms(values: ComplexArray, indices: IntArray, initial_guess: ComplexArray) -> ComplexArray:
    """Return the x that minimizes Σ_n |log values[n] - Σ_k x[indices[k, n]]|², with phases modulo 2π.

    Args:
        initial_guess: exp(x), of which the phases are used.
    """
    normal_matrix = np.zeros((len(initial_guess),) * 2)
    np.add.at(normal_matrix, (indices[:, None], indices), 1)
    inverse = np.linalg.pinv(normal_matrix, rtol=1e-9, hermitian=True)
    parameters = 1j * np.angle(initial_guess)
    for _ in range(_PASS_COUNT):
        gradient = np.zeros_like(parameters)
        log_residuals = np.log(values * np.exp(-parameters[indices].sum(axis=0)))
        np.add.at(gradient, indices, np.broadcast_to(log_residuals, indices.shape))
        parameters = parameters + inverse @ gradient
    return parameters
