"""From the echoes of a sweep to a result: the radar image, its peaks and what was focused."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from invscat.diagnostics.objects import find_peaks
from invscat.inversion.radar.beamforming import compute_das, compute_detection_threshold, compute_dmas
from invscat.inversion.radar.focusing import Focus, create_stated_focus, find_focus
from invscat.linalg.backend import isolate_torch_state
from invscat.preprocessing.echoes import EchoMeasurement
from invscat.preprocessing.joint_measurements import select_image_grid
from invscat.problem.array_types import FloatArray
from invscat.problem.detected_object import DetectedObject
from invscat.problem.domain import Domain
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.result import Report, Result
from invscat.problem.setup import Setup
from invscat.progress import Progress

# Lower peaks may be side lobes of the highest: those of a ring's J₀² reach 0.16, and a sparse array's more.
_MIN_RELATIVE_PEAK = 0.5
# A peak is located in steps of 1 / this of a cell, up to one cell from its own.
_SUBCELL_COUNT = 8
# A radar image predicts no fields, so it leaves all of the data unexplained.
_EXPECTED_MISFIT = 1.0


class _RadarImage:
    """The image of one scene of one measurement, in units of its detection threshold.

    Attributes:
        values: (P,), at the `points` of the region.
    """

    def __init__(
        self, focus: Focus, setup: Setup, method: str, points: FloatArray, cell_volume: float
    ) -> None:
        self._channels = focus.channels.refocus(focus.index_ratio, focus.delay)
        self._setup = setup
        self._beamformer = compute_dmas if method == "dmas" else compute_das
        volume = focus.trial_count * len(points) * cell_volume
        threshold = compute_detection_threshold(self._channels, setup, points, volume)
        sums = compute_das(self._channels, setup, points)
        values = compute_dmas(self._channels, setup, points) if method == "dmas" else sums
        # The clutter of dmas has no simple distribution, so its peak is as significant as that of das.
        self._scale = float(sums.max() / (values.max() or 1) / threshold)
        self.values = self._scale * values
        self.resolution = float(self._channels.estimate_peak_widths(setup).max())
        self.findings = _describe_focus(focus, setup)

    def evaluate(self, points: FloatArray) -> FloatArray:
        """Return the values at other `points` (P, ndim)."""
        return self._scale * self._beamformer(self._channels, self._setup, points)


@isolate_torch_state()
def reconstruct_radar(
    measurements: Sequence[EchoMeasurement], method: str, focus: bool | None, progress: Progress
) -> Result:
    """Return the indicator of each scene. Several measurements add in power: their phases are unrelated.

    Args:
        method: "das" or "dmas".
        focus: whether to focus automatically; None does so for raw scans alone.
    """
    first = measurements[0]
    grid = select_image_grid(measurements)
    mask = first.setup.domain.compute_region_mask(grid)
    points = grid.get_points(mask)
    indicators = np.zeros((first.scene_count, *grid.shape))
    reports = []
    for index, indicator in enumerate(indicators):
        start_time = time.perf_counter()
        progress("Summing the echoes", index / first.scene_count)
        images = [
            _RadarImage(_select_focus(item, index, focus), item.setup, method, points, grid.cell_volume)
            for item in measurements
        ]
        values = np.sqrt(np.mean([image.values**2 for image in images], axis=0))
        # Clutter alone stays below 1, so that its picture is not mistaken for an object.
        scale = max(values.max(), 1)
        indicator[mask] = values / scale
        peaks = find_peaks(indicator, grid, max(1 / scale, _MIN_RELATIVE_PEAK))
        findings = [finding for item in measurements for finding in item.findings]
        findings += [finding for image in images for finding in image.findings]
        if not peaks:
            findings.append(_describe_no_object(values.max()))
        reports.append(
            Report(
                method=method,
                expected_misfit=_EXPECTED_MISFIT,
                misfit_limit=_EXPECTED_MISFIT,
                resolution=min(image.resolution for image in images),
                objects=tuple(_refine_peak(peak, images, first.setup.domain, grid) for peak in peaks),
                diagnostics=tuple(dict.fromkeys(findings)),
                seconds=time.perf_counter() - start_time,
            )
        )
    return Result(
        images={"indicator": indicators if first.is_batched else indicators[0]},
        grid=grid,
        reports=tuple(reports),
        measurements=tuple(measurements),
        simulated=(),
    )


def _select_focus(measurement: EchoMeasurement, scene_index: int, focus: bool | None) -> Focus:
    frequencies, echoes, raw_values = measurement.sweep
    if focus or (focus is None and raw_values is not None):
        raw_scene = None if raw_values is None else raw_values[scene_index]
        return find_focus(echoes[scene_index], raw_scene, frequencies, measurement.setup)
    return create_stated_focus(echoes[scene_index], frequencies, measurement.setup)


def _refine_peak(
    peak: DetectedObject, images: Sequence[_RadarImage], domain: Domain, grid: Grid
) -> DetectedObject:
    """Return `peak` at the maximum between the cells, so that its position does not depend on the grid."""
    patch = Grid((2 * _SUBCELL_COUNT + 1,) * grid.ndim, grid.spacing / _SUBCELL_COUNT, peak.position)
    points = patch.get_points(domain.compute_region_mask(patch))
    powers = np.sum([image.evaluate(points) ** 2 for image in images], axis=0)
    return replace(peak, position=tuple(points[powers.argmax()].tolist()))


def _describe_focus(focus: Focus, setup: Setup) -> list[Finding]:
    corrections = []
    if focus.has_port_phases:
        corrections.append("each port's phase removed, as the raw values give it")
    if not np.isclose(focus.index_ratio, 1):
        stated = setup.get_media()[0].permittivity
        corrections.append(f"a permittivity of {stated * focus.index_ratio**2:.3g} in place of {stated:.3g}")
    if focus.delay:
        corrections.append(f"a further delay of {focus.delay / 2:.3g} s at each antenna")
    text = f"the image is focused with {', and '.join(corrections)}. `focus=False` takes the setup as it is."
    return [Finding("focused", "info", text)] if corrections else []


def _describe_no_object(relative_peak: float) -> Finding:
    return Finding(
        "no-signal",
        "info",
        f"no object is detected: the highest peak is {relative_peak:.0%} of what clutter can reach. "
        "If there is one, check the antennas' positions and delays, the background and the subtracted scan.",
    )
