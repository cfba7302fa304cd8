"""The echoes of a sweep as a list of channels. A channel is a pair of antennas, in either direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from invscat.physics.travel_paths import compute_ray_directions, compute_wavenumbers
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup

# A channel is scaled down to this many times the median rms. A loose cable, or the drift of a strong
# coupling, would otherwise outweigh all echoes.
_MAX_RELATIVE_RMS = 2.0
# The full width at half maximum of a Gaussian, in standard deviations.
_GAUSSIAN_WIDTH = 2.355


@dataclass(frozen=True, eq=False)
class Channels:
    """The `spectra` (F, C) of C channels, which are 0 where unmeasured.

    Attributes:
        frequencies: (F,), in hertz.
        wavenumbers: (F,), real, in rad/m.
        antennas: (C, 2), the indices of each channel's ends among the transmitters and then the receivers.
    """

    spectra: ComplexArray
    frequencies: FloatArray
    wavenumbers: FloatArray
    antennas: IntArray

    @classmethod
    def from_fields(cls, fields: ComplexArray, frequencies: FloatArray, setup: Setup) -> Self:
        """Return the channels of `fields` (F, T, R) that are not all 0 or NaN.

        The two directions of a pair are averaged, since reciprocity gives them the same echo and clutter.
        """
        fields = fields.copy()
        transmitters, receivers, _ = find_reciprocal_antennas(setup)
        shared = (slice(None), transmitters[:, None], receivers)
        directions = np.stack([fields[shared], fields[shared].mT])
        counts = np.isfinite(directions).sum(axis=0)
        fields[shared] = np.triu(np.nansum(directions, axis=0) / np.maximum(counts, 1))
        fields = np.nan_to_num(fields)
        is_used = fields.any(axis=0)
        spectra = fields[:, is_used].astype(complex)
        norms = np.linalg.norm(spectra, axis=0)
        spectra /= np.maximum(norms, _MAX_RELATIVE_RMS * np.median(norms))
        antennas = np.argwhere(is_used) + np.array([0, setup.transmitters.count])
        return cls(spectra, frequencies, compute_wavenumbers(setup, frequencies), antennas)

    @property
    def count(self) -> int:
        return len(self.antennas)

    def refocus(self, index_ratio: float, delay: float) -> Self:
        """Return the channels in `index_ratio` times the refractive index, less a two-way `delay` in s."""
        phasors = np.exp(-2j * np.pi * self.frequencies * delay)
        return replace(
            self, spectra=self.spectra * phasors[:, None], wavenumbers=index_ratio * self.wavenumbers
        )

    def subsample(self, max_count: int) -> Self:
        """Return at most `max_count` channels, drawn with a fixed seed so that they form no pattern."""
        indices = np.random.default_rng(0).permutation(self.count)[:max_count]
        return replace(self, spectra=self.spectra[:, indices], antennas=self.antennas[indices])

    def estimate_peak_widths(self, setup: Setup) -> FloatArray:
        """Return the widths in metres (ndim,) of a point's image along its principal axes, largest first.

        The image is the Fourier transform of the wave vectors k (u_t + u_r), weighted by |spectra|. It is
        taken as a Gaussian with their covariance. No width exceeds the domain's longest side.
        """
        directions = compute_ray_directions(setup)[self.antennas].sum(axis=1)
        weights = np.abs(self.spectra) / np.abs(self.spectra).sum()
        mean = self.wavenumbers @ weights @ directions
        second_moment = directions.T * (self.wavenumbers**2 @ weights) @ directions
        variances = np.linalg.eigvalsh(second_moment - np.outer(mean, mean))
        min_variance = (_GAUSSIAN_WIDTH / max(setup.domain.size)) ** 2
        return np.asarray(_GAUSSIAN_WIDTH / np.sqrt(np.maximum(variances, min_variance)))
