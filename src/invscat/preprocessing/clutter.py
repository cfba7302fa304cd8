"""Removal of what equivalent channels share: the direct wave, and the echoes of a symmetric rig or skin."""

import numpy as np
from scipy.spatial import KDTree

from invscat.errors import InputError
from invscat.physics.travel_paths import compute_direct_phasors
from invscat.preprocessing.calibration.port_gains import fit_port_gains
from invscat.preprocessing.calibration.symmetry import fit_symmetric_gains
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.ports import compute_reflection_mask
from invscat.problem.setup import Setup

# Lengths are equal within this fraction of the antennas' spacing, which allows for rounded positions.
_RELATIVE_LENGTH_TOLERANCE = 0.1
# Products of polarizations are equal within this.
_POLARIZATION_TOLERANCE = 0.1
# Gains absorb part of an object's echo, so they are used only if they leave under this fraction of the rms.
_MAX_RESIDUAL_RATIO = 0.25


def fit_port_phases(raw_values: ComplexArray, frequencies: FloatArray, setup: Setup) -> ComplexArray:
    """Return the phasors (F, T, R) of the two ports of each pair, from the direct wave in `raw_values`.

    A scan without transmissions gives them from its reflections, as if all antennas were alike.
    """
    is_used = np.isfinite(raw_values) & ~compute_reflection_mask(setup)
    ratios = np.sign(np.nan_to_num(raw_values)) * compute_direct_phasors(setup, frequencies).conj()
    gains = fit_port_gains(ratios, is_used if is_used.any() else np.isfinite(raw_values))
    return np.exp(1j * np.angle(gains))


def subtract_channel_means(raw_values: ComplexArray, frequencies: FloatArray, setup: Setup) -> ComplexArray:
    """Return `raw_values` (F, T, R) less the mean of their equivalent channels; NaN for a unique channel.

    If the ports' gains differ, the mean is scaled by each pair's gain.

    Raises:
        InputError: if no two channels are equivalent.
    """
    is_measured = np.isfinite(raw_values).any(axis=0)
    classes = _classify_channels(setup, np.argwhere(is_measured))
    has_equivalent = np.zeros_like(is_measured)
    has_equivalent[is_measured] = np.bincount(classes)[classes] > 1
    if not has_equivalent.any():
        raise InputError(
            'no two of its channels are equivalent by a rotation or a shift, so `subtract="mean"` leaves '
            "nothing. Give a second scan as `subtract=`."
        )

    def fit_means(gains: ComplexArray) -> ComplexArray:
        """Return the m (F, T, R), equal within each class, that minimizes Σ |raw_values - gains m|²."""
        sums = np.zeros((2, classes.max() + 1, len(frequencies)), complex)
        terms = np.stack(
            [np.nan_to_num(raw_values) * gains.conj(), np.isfinite(raw_values) * abs(gains) ** 2]
        )
        np.add.at(sums, (slice(None), classes), terms[..., is_measured].mT)
        means = np.zeros_like(gains)
        means[:, is_measured] = (sums[0] / np.where(sums[1] == 0, 1, sums[1]))[classes].T
        return means

    residuals = raw_values - fit_means(np.ones_like(raw_values))
    is_transmission = has_equivalent & ~compute_reflection_mask(setup)
    ratios = np.where(is_transmission, raw_values * compute_direct_phasors(setup, frequencies).conj(), np.nan)
    symmetric_fit = fit_symmetric_gains(setup, ratios)
    if np.isfinite(symmetric_fit.misfit):
        gains = np.nan_to_num(symmetric_fit.port_gains)
        scaled = np.where(is_transmission, raw_values - gains * fit_means(gains), np.nan)
        power = np.nansum(abs(residuals[:, is_transmission]) ** 2)
        if np.nansum(abs(scaled) ** 2) < _MAX_RESIDUAL_RATIO**2 * power:
            return scaled
    return np.where(has_equivalent, residuals, np.nan)


def _classify_channels(setup: Setup, pairs: IntArray) -> IntArray:
    """Return a class number for each of `pairs` (C, 2), equal for equivalent channels.

    They are equivalent by rotation about z, or by a shift normal to the last axis, and by mirroring.
    The symmetry that gives fewer classes is that of the array.
    """
    groups = (setup.transmitters, setup.receivers)
    ends = np.stack(
        [group.get_positions(setup.ndim)[indices] for group, indices in zip(groups, pairs.T, strict=True)]
    )
    transmitted, received = (group.get_polarizations(setup.mode) for group in groups)
    polarization_levels = _quantize_values((transmitted @ received.T)[*pairs.T], _POLARIZATION_TOLERANCE)
    points = ends[..., 0] + 1j * ends[..., 1]
    arcs = abs(np.angle(points[0] * points[1].conj())) * abs(points).mean(axis=0)
    heights = np.sort(ends[..., 2:], axis=0).swapaxes(1, 2).reshape(-1, len(pairs))
    rotation_lengths = [arcs, *np.sort(abs(points), axis=0), *heights]
    shift_lengths = [*abs(ends[0] - ends[1]).T, ends[..., -1].mean(axis=0)]
    tolerance = _RELATIVE_LENGTH_TOLERANCE * _compute_antenna_spacing(setup)
    candidates = []
    for lengths in (rotation_lengths, shift_lengths):
        levels = [polarization_levels, *(_quantize_values(values, tolerance) for values in lengths)]
        candidates.append(np.unique(levels, axis=1, return_inverse=True)[1])
    classes: IntArray = min(candidates, key=np.max)
    return classes


def _compute_antenna_spacing(setup: Setup) -> float:
    """Return the median distance from a receiver to its nearest neighbour, but at most a wavelength."""
    positions = np.unique(setup.receivers.get_positions(setup.ndim), axis=0)
    distances, _ = KDTree(positions).query(positions, k=2)
    return min(float(np.median(distances[:, 1])), setup.shortest_wavelength)


def _quantize_values(values: FloatArray, tolerance: float) -> IntArray:
    """Return each value's level. The next level starts at the first value `tolerance` above this one's."""
    starts = [values.min()]
    for value in np.unique(values):
        if value > starts[-1] + tolerance:
            starts.append(value)
    return np.searchsorted(starts, values, side="right")
