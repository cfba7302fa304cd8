"""The speed and the antennas' common delay, from the direct wave of a raw scan."""

import math
from typing import NamedTuple

import numpy as np

from invscat.inversion.radar.channels import Channels
from invscat.physics.travel_paths import compute_direct_paths, compute_direct_phasors
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.ports import compute_reflection_mask
from invscat.problem.setup import Setup

# Ratios of the refractive index to the stated one, 1% apart.
_TRIAL_INDEX_RATIOS = np.geomspace(1 / 1.5, 1.5, 81)
# Empirical: a fit beyond this ratio, 1.56 in permittivity, follows a wave along a wall or through the air.
_MAX_INDEX_RATIO = 1.25
# Empirical: ports with cables of different lengths reach half of this coherence by chance.
_MIN_COHERENCE = 0.25
# Two parameters need no more values than these, which bounds the time.
_MAX_CHANNEL_COUNT = 128
_MAX_FREQUENCY_COUNT = 256
# The trial delays are 1 / (this × bandwidth) apart.
_DELAY_OVERSAMPLING = 16


class DirectWaveFit(NamedTuple):
    """The ratio of the refractive index to the stated one, and the two-way delay in seconds."""

    index_ratio: float
    delay: float


def fit_direct_wave(raw_values: ComplexArray, frequencies: FloatArray, setup: Setup) -> DirectWaveFit | None:
    """Return the n and τ that maximize |Σ S exp(-i (n k path + ωτ))|, over `raw_values` S (F, T, R).

    Every pair has the same weight. The result is None unless that sum is coherent, and n is plausible.
    """
    stride = math.ceil(len(frequencies) / _MAX_FREQUENCY_COUNT)
    frequencies = frequencies[::stride]
    values = np.where(compute_reflection_mask(setup), np.nan, raw_values[::stride])
    if len(frequencies) == 1 or np.isnan(values).all():
        return None
    norms = np.linalg.norm(np.nan_to_num(values), axis=0)
    ratios = values * compute_direct_phasors(setup, frequencies).conj() * (1 / np.where(norms > 0, norms, 1))
    channels = Channels.from_fields(ratios, frequencies, setup).subsample(_MAX_CHANNEL_COUNT)
    transmitters, receivers = channels.antennas.T
    paths = compute_direct_paths(setup)[transmitters, receivers - setup.transmitters.count]
    phases = np.outer(channels.wavenumbers, paths)
    spectra = [
        (channels.spectra * np.exp(-1j * (ratio - 1) * phases)).sum(axis=1) for ratio in _TRIAL_INDEX_RATIOS
    ]
    # One period of an even sweep.
    half_count = _DELAY_OVERSAMPLING * (len(frequencies) - 1) // 2
    delays = np.arange(-half_count, half_count) / (_DELAY_OVERSAMPLING * np.ptp(frequencies))
    sums = abs(spectra @ np.exp(-2j * np.pi * np.outer(frequencies, delays)))
    ratio_index, delay_index = np.unravel_index(sums.argmax(), sums.shape)
    fit = DirectWaveFit(float(_TRIAL_INDEX_RATIOS[ratio_index]), float(delays[delay_index]))
    is_coherent = sums.max() >= _MIN_COHERENCE * abs(channels.spectra).sum()
    return fit if is_coherent and 1 / _MAX_INDEX_RATIO <= fit.index_ratio <= _MAX_INDEX_RATIO else None
