"""The result of a reconstruction: the images, and for each scene the evidence for its verdict."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.detected_object import DetectedObject
from invscat.problem.findings import Finding, FindingCode
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement

type Verdict = Literal["consistent", "ambiguous", "inconsistent"]

type StopReason = Literal["converged", "stalled", "max-iterations", "callback", "time-limit", "interrupted"]
"""Why an iterative method ended. "stalled" means that it made no more progress with the data unexplained."""

type PerScene[Value] = Value | list[Value]
"""One value, or a list of them for a result with an axis of scenes."""


class IterationRecord(NamedTuple):
    """One iteration: the stage of the method, and the relative misfit of the data that the stage fits."""

    stage: str
    misfit: float


@dataclass(frozen=True, kw_only=True)
class Report:
    """The evaluation of one scene's image.

    Attributes:
        method: the name of the method or model that made the image.
        misfit: ‖simulated - measured‖ / ‖measured‖; None for an indicator, or if that solve failed.
        expected_misfit: the misfit that noise and model error explain, estimated before the inversion.
        misfit_limit: the misfit above which the image is inconsistent, fixed at the same time.
        verdict: None for an indicator.
        resolved: the mean of the resolution matrix's diagonal, from 0 to 1; None if inconsistent.
        resolution: the finest detail that the data decide, in metres; None if inconsistent or unknown.
        objects: the objects of the image or the peaks of the indicator, the strongest first.
        assumptions: what the objects' values rest on, and the data could not check.
        seconds: the wall time of the inversion and its evaluation.
        diagnostics: the findings, each with its code and severity.
        stop_reason: None for a method that does not iterate.
        history: a record of each iteration.
    """

    method: str
    misfit: float | None = None
    expected_misfit: float
    misfit_limit: float
    verdict: Verdict | None = None
    resolved: float | None = None
    resolution: float | None = None
    objects: tuple[DetectedObject, ...] = ()
    assumptions: tuple[str, ...] = ()
    seconds: float = 0.0
    diagnostics: tuple[Finding, ...] = ()
    stop_reason: StopReason | None = None
    history: tuple[IterationRecord, ...] = ()

    @property
    def findings(self) -> tuple[str, ...]:
        """The text of each finding."""
        return tuple(finding.text for finding in self.diagnostics)

    def has_finding(self, code: FindingCode) -> bool:
        return any(finding.code == code for finding in self.diagnostics)

    def to_dict(self) -> dict[str, object]:
        """Return the report as JSON values."""
        history = [record._asdict() for record in self.history]
        objects = [dict(item) for item in self.objects]
        return asdict(self) | {"findings": self.findings, "history": history, "objects": objects}

    def format_summary(self) -> str:
        """Return the verdict and its figures in one line."""
        if self.has_finding("no-image"):
            return "no image"
        if self.verdict is None:
            return "no verdict: an indicator locates objects and does not measure them"
        if self.misfit is None:
            return f"{self.verdict}: the forward solve of the image did not converge"
        summary = f"{self.verdict}: misfit {self.misfit:.1%}, expected {self.expected_misfit:.1%}"
        if self.resolved is None:
            return summary
        return f"{summary}, {self.resolved:.0%} of spatial frequencies resolved"


@dataclass(frozen=True, eq=False)
class Result:
    """Images `[(scene,) (z,) y, x]` with their cell centres, and a `Report` for each scene.

    The images and the fields of the report are attributes. An image that the result lacks raises
    `AttributeError`. With an axis of scenes, each field of the report is a list.

    Attributes:
        images: every image by its name.
        grid: the cells of the images.
        measurements: the data that were used, with NaN for outliers.
        simulated: the scattered fields of the image, one array for each measurement; none for an indicator.
        currents: if requested, χE `[(scene,) frequency, transmitter, component, (z,) y, x]`.
    """

    images: Mapping[str, FloatArray]
    grid: Grid
    reports: tuple[Report, ...]
    measurements: tuple[Measurement, ...]
    simulated: tuple[ComplexArray, ...]
    currents: ComplexArray | None = None

    @property
    def is_batched(self) -> bool:
        """Whether the images have a leading axis of scenes."""
        return next(iter(self.images.values())).ndim > self.grid.ndim

    @property
    def arrays(self) -> dict[str, FloatArray | ComplexArray]:
        """The images, any currents, and the cell centres."""
        currents = {} if self.currents is None else {"currents": self.currents}
        return {**self.images, **currents, **self._cell_centers}

    @property
    def permittivity(self) -> FloatArray:
        """The relative permittivity of an isotropic result."""
        return _get_array(self.images, "permittivity")

    @property
    def permittivity_x(self) -> FloatArray:
        return _get_array(self.images, "permittivity_x")

    @property
    def permittivity_y(self) -> FloatArray:
        return _get_array(self.images, "permittivity_y")

    @property
    def permittivity_z(self) -> FloatArray:
        return _get_array(self.images, "permittivity_z")

    @property
    def conductivity(self) -> FloatArray:
        """The conductivity in S/m."""
        return _get_array(self.images, "conductivity")

    @property
    def permittivity_change(self) -> FloatArray:
        """The permittivity minus that of the reference object."""
        return _get_array(self.images, "permittivity_change")

    @property
    def conductivity_change(self) -> FloatArray:
        return _get_array(self.images, "conductivity_change")

    @property
    def uncertainty(self) -> FloatArray:
        """The standard deviation of the permittivity."""
        return _get_array(self.images, "uncertainty")

    @property
    def indicator(self) -> FloatArray:
        """From 0 to 1, for a method that locates objects and does not measure them."""
        return _get_array(self.images, "indicator")

    @property
    def indicator_x(self) -> FloatArray:
        return _get_array(self.images, "indicator_x")

    @property
    def indicator_y(self) -> FloatArray:
        return _get_array(self.images, "indicator_y")

    @property
    def indicator_z(self) -> FloatArray:
        return _get_array(self.images, "indicator_z")

    @property
    def x(self) -> FloatArray:
        """The cell centres along x, in metres."""
        return _get_array(self._cell_centers, "x")

    @property
    def y(self) -> FloatArray:
        return _get_array(self._cell_centers, "y")

    @property
    def z(self) -> FloatArray:
        return _get_array(self._cell_centers, "z")

    @property
    def method(self) -> PerScene[str]:
        return self._collect_values(lambda report: report.method)

    @property
    def misfit(self) -> PerScene[float | None]:
        return self._collect_values(lambda report: report.misfit)

    @property
    def expected_misfit(self) -> PerScene[float]:
        return self._collect_values(lambda report: report.expected_misfit)

    @property
    def misfit_limit(self) -> PerScene[float]:
        return self._collect_values(lambda report: report.misfit_limit)

    @property
    def verdict(self) -> PerScene[Verdict | None]:
        return self._collect_values(lambda report: report.verdict)

    @property
    def resolved(self) -> PerScene[float | None]:
        return self._collect_values(lambda report: report.resolved)

    @property
    def resolution(self) -> PerScene[float | None]:
        return self._collect_values(lambda report: report.resolution)

    @property
    def objects(self) -> PerScene[tuple[DetectedObject, ...]]:
        return self._collect_values(lambda report: report.objects)

    @property
    def assumptions(self) -> PerScene[tuple[str, ...]]:
        return self._collect_values(lambda report: report.assumptions)

    @property
    def seconds(self) -> PerScene[float]:
        return self._collect_values(lambda report: report.seconds)

    @property
    def findings(self) -> PerScene[tuple[str, ...]]:
        return self._collect_values(lambda report: report.findings)

    @property
    def diagnostics(self) -> PerScene[tuple[Finding, ...]]:
        return self._collect_values(lambda report: report.diagnostics)

    @property
    def stop_reason(self) -> PerScene[StopReason | None]:
        return self._collect_values(lambda report: report.stop_reason)

    @property
    def history(self) -> PerScene[tuple[IterationRecord, ...]]:
        return self._collect_values(lambda report: report.history)

    @property
    def _cell_centers(self) -> dict[str, FloatArray]:
        return dict(zip("xyz", reversed(self.grid.get_cell_centers()), strict=False))

    def _collect_values[Value](self, get_value: Callable[[Report], Value]) -> PerScene[Value]:
        values = [get_value(report) for report in self.reports]
        return values if self.is_batched else values[0]


def _get_array(arrays: Mapping[str, FloatArray], name: str) -> FloatArray:
    if name not in arrays:
        raise AttributeError(f"this result has no `{name}`. It has {', '.join(arrays)}.")
    return arrays[name]
