"""What is shown of a result, a scene, a measurement, a scan, a setup or a model, in any output format."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from invscat.plotting.antenna_chart import create_antenna_chart
from invscat.plotting.charts import LineChart, Series, get_color
from invscat.plotting.fit_charts import create_convergence_chart, create_fields_chart, create_misfit_chart
from invscat.plotting.image_selection import ImageSelection, select_images
from invscat.plotting.scan_charts import PortPair, create_scan_charts
from invscat.problem.findings import Finding
from invscat.problem.labeled_image import LabeledImage, validate_scene_index
from invscat.problem.measurement import Measurement
from invscat.problem.result import Report, Result
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup

finding_formatter = ContextVar[Callable[[str], str]]("finding_formatter", default=str)
"""Applied to each finding before it is shown. The command sets it, to name options, not keywords."""

_VERDICT_COLORS = {"consistent": "darkgreen", "ambiguous": "darkorange", "inconsistent": "firebrick"}
# Enough for a joint TM and TE measurement. The chart of misfits covers any further ones.
_MAX_FIELD_CHARTS = 2


@dataclass(frozen=True)
class Page:
    """The contents of one picture, or of one section of an HTML report.

    Attributes:
        kind: what a PNG records for the overwrite policy.
        measurements: the data of this scene, whose rig and calibration the HTML report lists.
    """

    kind: str
    title: str
    charts: Sequence[LineChart] = ()
    images: ImageSelection | None = None
    report: Report | None = None
    measurements: Sequence[Measurement] = ()

    @property
    def title_color(self) -> str:
        return "black" if self.report is None else get_verdict_color(self.report)

    @property
    def findings(self) -> Sequence[Finding]:
        if self.report is not None:
            return self.report.diagnostics
        return [finding for measurement in self.measurements for finding in measurement.findings]


def get_verdict_color(report: Report) -> str:
    return _VERDICT_COLORS.get(str(report.verdict), "black")


def create_result_page(result: Result, scene: int = 0, truth: LabeledImage | None = None) -> Page:
    """Show a scene's images and any truth, its objects, the antennas, the data's fit and the convergence."""
    images = LabeledImage.from_result(result, scene)
    report = result.reports[scene]
    measurements = [measurement.select_scene(scene) for measurement in result.measurements]
    setups = [measurement.setup for measurement in measurements]
    simulated = []
    if report.misfit is not None:
        simulated = [fields[scene] if result.is_batched else fields for fields in result.simulated]

    title = _format_title(report, f"scene {scene} of {len(result.reports)}, " if result.is_batched else "")
    charts = [create_antenna_chart(setups)]
    if images.is_missing:
        return Page("result picture", title, charts, None, report, measurements)
    for index, measurement in enumerate(measurements[:_MAX_FIELD_CHARTS]):
        simulated_fields = simulated[index] if simulated else None
        charts.append(create_fields_chart(measurement.setup, measurement.scattered, simulated_fields))
    if simulated:
        charts.append(create_misfit_chart(measurements, simulated, report.expected_misfit))
    if report.history:
        charts.append(create_convergence_chart(report))
    selection = select_images(images, truth, float(np.median(setups[0].frequencies)))
    return Page("result picture", title, charts, selection, report, measurements)


def create_scene_page(scene: LabeledImage, truth: LabeledImage | None = None) -> Page:
    """Show a scene, or a result stored as bare arrays with its verdict and any `truth`."""
    selection = None if scene.is_missing else select_images(scene, truth)
    if scene.report is None:
        return Page("scene picture", "", images=selection)
    return Page("result picture", _format_title(scene.report), images=selection, report=scene.report)


def create_measurement_page(measurement: Measurement, scene: int = 0) -> Page:
    validate_scene_index(scene, measurement.scene_count)
    measurement = measurement.select_scene(scene)
    charts = [
        create_antenna_chart([measurement.setup]),
        create_fields_chart(measurement.setup, measurement.scattered),
    ]
    return Page("measurement picture", "measurement", charts, measurements=[measurement])


def create_scan_page(scan: Scan, reference: Scan | None, pairs: Sequence[PortPair] | None) -> Page:
    return Page("scan picture", "raw scan", create_scan_charts(scan, reference, pairs))


def create_setup_page(setup: Setup) -> Page:
    return Page("setup picture", "setup", [create_antenna_chart([setup])])


def create_loss_curve_page(
    curve: Sequence[Sequence[float | None]], labels: Sequence[str], error_label: str
) -> Page:
    """Show `curve`, whose rows are a step and an error for each of `labels`."""
    steps, *error_curves = np.array(curve, float).reshape(-1, 1 + len(labels)).T
    series = []
    for index, (errors, label) in enumerate(zip(error_curves, labels, strict=True)):
        series.append(Series(steps, errors, label, "line", get_color(index)))
        series.append(Series(steps, errors, "", "dots", get_color(index)))
    chart = LineChart("", "step", error_label, series, y_scale="from-zero")
    return Page("loss curve", "loss curve", [chart])


def _format_title(report: Report, scene_label: str = "") -> str:
    return f"{report.format_summary()} ({scene_label}{report.method})"
