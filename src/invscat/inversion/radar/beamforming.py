"""Delay-and-sum and delay-multiply-and-sum.

The range profile of channel c is p_c(L) = Σ_f S_fc exp(-i k_f L). Its echo from a point x is
e_c(x) = p_c(L_t(x) + L_r(x)). The profiles are tabulated once, so that a point costs one look-up for each
channel, whatever the number of frequencies.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invscat.inversion.radar.channels import Channels
from invscat.physics.travel_paths import compute_antenna_paths
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

type _ProfileTransform = Callable[[ComplexArray], NDArray[Any]]

# Per shortest wavelength. Rounding both paths to the nearest sample then errs by 1.1° rms at most.
_SAMPLES_PER_WAVELENGTH = 128
# The size of the tables of paths and of profiles that are held at once: 32 MiB each.
_MAX_TABLE_VALUES = 2**22
# The profiles are computed in segments of this many samples, which share one matrix of exponentials.
_SEGMENT_LENGTH = 64
# The mean power of clutter converges to a few percent over this many points.
_CLUTTER_POINT_COUNT = 2000
# The probability that clutter alone gives a peak above the detection threshold.
_FALSE_ALARM_PROBABILITY = 1e-3


def compute_das(channels: Channels, setup: Setup, points: FloatArray) -> FloatArray:
    """Return |Σ_c e_c| at `points` (P, ndim)."""
    return np.abs(_sum_at_points(channels, setup, points, np.asarray))


def compute_dmas(channels: Channels, setup: Setup, points: FloatArray) -> FloatArray:
    """Return Σ_{c≠d} u_c conj(u_d) = |Σ_c u_c|² - Σ_c |e_c| with u = e / √|e|, or 0 where it is negative."""
    roots = _sum_at_points(channels, setup, points, lambda profiles: np.sign(profiles) * abs(profiles) ** 0.5)
    magnitudes = _sum_at_points(channels, setup, points, np.abs).real
    return np.maximum(np.abs(roots) ** 2 - magnitudes, 0)


def compute_detection_threshold(channels: Channels, setup: Setup, points: FloatArray, volume: float) -> float:
    """Return the value of `compute_das` that clutter is unlikely to reach at any of `points`.

    Clutter has unrelated phases in the channels, so its sum is Rayleigh-distributed, with the mean power
    σ² = mean_x Σ_c |e_c(x)|². The highest of N independent values exceeds σ √ln(N / p) with probability p.

    Args:
        volume: that the points fill, in m² or m³. N is its ratio to the volume of a point's image.
    """
    sample = np.random.default_rng(0).choice(points, _CLUTTER_POINT_COUNT)
    power = _sum_at_points(channels, setup, sample, lambda profiles: abs(profiles) ** 2).real.mean()
    independent_count = max(volume / channels.estimate_peak_widths(setup).prod(), 1)
    return math.sqrt(power * math.log(independent_count / _FALSE_ALARM_PROBABILITY))


def sum_echoes(
    channels: Channels,
    paths: FloatArray,
    transform: _ProfileTransform = np.asarray,
    samples_per_wavelength: int = _SAMPLES_PER_WAVELENGTH,
) -> ComplexArray:
    """Return Σ_c transform(e_c), (P,), at the points to which the antennas have `paths` (T + R, P)."""
    step = 2 * math.pi / channels.wavenumbers.max() / samples_per_wavelength
    min_paths = paths.min(axis=1)
    indices = ((paths - (min_paths - step / 2)[:, None]) / step).astype(np.intp)
    sample_count = 2 * int(indices.max()) + 1
    block_size = max(_MAX_TABLE_VALUES // sample_count, 1)
    sums = np.zeros(paths.shape[1], np.complex64)
    for start in range(0, channels.count, block_size):
        antennas = channels.antennas[start : start + block_size]
        offsets = np.exp(-1j * np.outer(min_paths[antennas].sum(axis=1), channels.wavenumbers))
        spectra = channels.spectra.T[start : start + block_size] * offsets
        profiles = transform(_compute_range_profiles(spectra, step * channels.wavenumbers, sample_count))
        for profile, (transmitter, receiver) in zip(profiles, antennas.tolist(), strict=True):
            sums += profile.take(indices[transmitter] + indices[receiver])
    return sums.astype(np.complex128)


def _sum_at_points(
    channels: Channels, setup: Setup, points: FloatArray, transform: _ProfileTransform
) -> ComplexArray:
    path_count = len(points) * (setup.transmitters.count + setup.receivers.count)
    blocks = np.array_split(points, math.ceil(path_count / _MAX_TABLE_VALUES))
    return np.concatenate(
        [sum_echoes(channels, compute_antenna_paths(setup, block), transform) for block in blocks]
    )


def _compute_range_profiles(spectra: ComplexArray, phase_steps: FloatArray, count: int) -> ComplexArray:
    """Return Σ_f spectra[c, f] exp(-i n phase_steps[f]) for n from 0 to at least `count`, (C, n).

    Unlike an FFT, a matrix product serves an uneven sweep and a dispersive background too.
    """
    spectra = spectra.astype(np.complex64)
    kernel = np.exp(-1j * np.outer(phase_steps, np.arange(_SEGMENT_LENGTH))).astype(np.complex64)
    segments = [
        (spectra * np.exp(-1j * start * phase_steps).astype(np.complex64)) @ kernel
        for start in range(0, count, _SEGMENT_LENGTH)
    ]
    return np.concatenate(segments, axis=1)
