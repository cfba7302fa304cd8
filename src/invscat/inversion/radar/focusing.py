"""Automatic focusing: the speed, the common delay and the ports' phases that give the highest peak.

On a ring or a hemisphere, a lower speed and a longer delay focus the echoes alike, but move an object. The
direct wave tells the two apart, since its paths differ in length, so it takes precedence over a search.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from invscat.inversion.radar.beamforming import sum_echoes
from invscat.inversion.radar.channels import Channels
from invscat.inversion.radar.direct_wave import fit_direct_wave
from invscat.physics.travel_paths import compute_antenna_paths, compute_echo_signs
from invscat.preprocessing.clutter import fit_port_phases
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# The factor by which a correction must raise the peak. The direct wave's is independent of the echoes, so it
# need only exceed the error of the peak's height.
_MIN_DIRECT_WAVE_GAIN = 1.05
# Empirical: the best of many trials raises a peak of clutter, or of a wide object, by up to 1.35.
_MIN_TRIAL_GAIN = 1.5
# Ratios of the refractive index to the stated one, 3% apart: about half to twice the permittivity.
_TRIAL_INDEX_RATIOS = np.geomspace(1 / 1.45, 1.45, 25)
# The trial delays are 1 / (this × bandwidth) apart.
_DELAY_OVERSAMPLING = 6
# Antennas and cables only add delay. The few negative steps allow for a stated delay that is too long.
_DELAY_STEPS = np.arange(-6, 43)
# Comparing peaks needs no more channels than these, which bounds the time.
_MAX_CHANNEL_COUNT = 128
# Per shortest wavelength, for locating a peak: the phase error is 6° rms at most.
_COARSE_SAMPLES_PER_WAVELENGTH = 24
# The coarse grid samples a peak's width twice, within these counts of cells along the domain's longest side.
_COARSE_CELL_RANGE = {2: (8, 256), 3: (8, 48)}
# A peak's height is sought at this many points along each side of its coarse cell.
_SUBCELL_COUNT = 5


@dataclass(frozen=True, eq=False)
class Focus:
    """The `channels` of a scan, and the corrections that focus them.

    Attributes:
        index_ratio: of the refractive index to the stated one.
        delay: the two-way delay in seconds, beyond the stated one.
        has_port_phases: whether each port's phase was removed from `channels`.
        trial_count: the number of images of which this one was chosen.
    """

    channels: Channels
    index_ratio: float = 1.0
    delay: float = 0.0
    has_port_phases: bool = False
    trial_count: int = 1


class _FocusSelector:
    """Compares foci by the height of their peak, which it locates on a coarse grid."""

    def __init__(self, channels: Channels, setup: Setup) -> None:
        self._setup = setup
        cell_count = math.ceil(2 * max(setup.domain.size) / channels.estimate_peak_widths(setup).min())
        grid = setup.domain.create_covering_grid(int(np.clip(cell_count, *_COARSE_CELL_RANGE[setup.ndim])))
        self._points = grid.get_points(setup.domain.compute_region_mask(grid))
        self._paths = compute_antenna_paths(setup, self._points)
        patch = Grid((_SUBCELL_COUNT,) * setup.ndim, grid.spacing / _SUBCELL_COUNT, (0.0,) * setup.ndim)
        self._offsets = patch.get_points(np.ones(patch.shape, bool))

    def select_focus(
        self, current: Focus, trials: Sequence[Focus], min_gain: float = _MIN_TRIAL_GAIN
    ) -> Focus:
        """Return the best of `trials` if its peak is `min_gain` times that of `current`, else that."""
        heights = [self._compute_height(trial) for trial in trials]
        if max(heights) < min_gain * self._compute_height(current):
            return current
        return replace(trials[int(np.argmax(heights))], trial_count=current.trial_count + len(trials))

    def _compute_height(self, focus: Focus) -> float:
        channels = focus.channels.subsample(_MAX_CHANNEL_COUNT).refocus(focus.index_ratio, focus.delay)
        coarse = sum_echoes(channels, self._paths, samples_per_wavelength=_COARSE_SAMPLES_PER_WAVELENGTH)
        points = self._points[abs(coarse).argmax()] + self._offsets
        return float(abs(sum_echoes(channels, compute_antenna_paths(self._setup, points))).max())


def create_stated_focus(echoes: ComplexArray, frequencies: FloatArray, setup: Setup) -> Focus:
    """Return the channels of `echoes` (F, T, R) under the setup as it is."""
    return Focus(Channels.from_fields(echoes * compute_echo_signs(setup), frequencies, setup))


def find_focus(
    echoes: ComplexArray, raw_values: ComplexArray | None, frequencies: FloatArray, setup: Setup
) -> Focus:
    """Return the stated focus of `echoes` (F, T, R), unless a correction raises the peak clearly.

    Args:
        raw_values: (F, T, R), of a scan of the same rig with its direct wave, if there is one.
    """
    focus = create_stated_focus(echoes, frequencies, setup)
    selector = _FocusSelector(focus.channels, setup)
    if (compute_echo_signs(setup) < 0).any():
        # Real antennas may be polarized otherwise than the setup's default.
        focus = selector.select_focus(focus, [Focus(Channels.from_fields(echoes, frequencies, setup))])
    if raw_values is None:
        return _search_echoes(focus, selector)
    fit = fit_direct_wave(raw_values, frequencies, setup)
    if fit is not None:
        fitted = replace(focus, index_ratio=fit.index_ratio, delay=fit.delay)
        focus = selector.select_focus(focus, [fitted], _MIN_DIRECT_WAVE_GAIN)
    port_phasors = fit_port_phases(raw_values, frequencies, setup)
    equalized = create_stated_focus(echoes * port_phasors.conj(), frequencies, setup)
    focus = selector.select_focus(focus, [replace(equalized, has_port_phases=True)])
    return _search_echoes(focus, selector) if fit is None else focus


def _search_echoes(focus: Focus, selector: _FocusSelector) -> Focus:
    """Vary the delay or the speed, but not both: echoes alone hardly tell the two apart."""
    frequencies = focus.channels.frequencies
    if len(frequencies) == 1:
        return focus
    # Further steps would repeat the images of an even sweep.
    steps = _DELAY_STEPS[: _DELAY_OVERSAMPLING * (len(frequencies) - 1)]
    delays = steps / (_DELAY_OVERSAMPLING * np.ptp(frequencies))
    trials = [replace(focus, delay=delay) for delay in delays]
    trials += [replace(focus, index_ratio=ratio) for ratio in _TRIAL_INDEX_RATIOS]
    return selector.select_focus(focus, trials)
