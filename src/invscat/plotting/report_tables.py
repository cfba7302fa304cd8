"""The tables of the HTML report, as plain text."""

from collections.abc import Sequence
from pathlib import Path

from invscat.plotting.charts import HERTZ_PER_GIGAHERTZ
from invscat.problem.measurement import Measurement
from invscat.problem.object_text import LengthFormat, format_object_table, format_value
from invscat.problem.result import Report

type _Properties = dict[str, str]

# More are given by their count and range.
_MAX_LISTED_FREQUENCIES = 12


def describe_evaluation(report: Report) -> _Properties:
    """Return the method and the figures of the verdict, without those that `report` lacks."""
    properties = {"method": report.method}
    if report.misfit is not None:
        properties["misfit"] = _format_percentage(report.misfit)
        properties["expected misfit"] = _format_percentage(report.expected_misfit)
        # A result that is stored as bare arrays has NaN for its limit and its time.
        if report.misfit_limit > 0:
            properties["inconsistent above"] = _format_percentage(report.misfit_limit)
    if report.resolution:
        properties["resolution"] = _format_lengths([report.resolution])
    if report.stop_reason is not None:
        properties["stop reason"] = report.stop_reason
    if report.seconds > 0:
        properties["time"] = f"{report.seconds:.2f} s"
    return properties


def describe_rig(measurement: Measurement) -> _Properties:
    setup = measurement.setup
    medium = setup.get_media()[0]
    frequencies = [f"{frequency / HERTZ_PER_GIGAHERTZ:g}" for frequency in sorted(setup.frequencies)]
    frequency_text = ", ".join(frequencies)
    if len(frequencies) > _MAX_LISTED_FREQUENCIES:
        frequency_text = f"{len(frequencies)} from {frequencies[0]} to {frequencies[-1]}"
    properties = {"file": Path(measurement.source).name} if measurement.source else {}
    return properties | {
        "mode": setup.mode.upper(),
        "antennas": f"{setup.transmitters.count} transmitting, {setup.receivers.count} receiving",
        "frequencies": f"{frequency_text} GHz",
        "background": f"ε {format_value(medium.permittivity)}, {format_value(medium.conductivity)} S/m",
        "domain": f"{setup.domain.region}, {_format_lengths(setup.domain.size)}",
    }


def describe_calibration(measurement: Measurement) -> _Properties:
    """Return the provenance, which has the calibration's steps, and the error that those left."""
    properties = {"calibration": "none recorded"}
    properties |= {str(key).replace("_", " "): str(value) for key, value in measurement.provenance.items()}
    if measurement.model_error:
        properties["model error"] = _format_percentage(measurement.model_error)
    if measurement.background_drift is not None:
        permittivity, conductivity = measurement.background_drift
        properties["background drift"] = f"ε {permittivity:+.3g}, {conductivity:+.3g} S/m"
    return properties


def list_scenes(reports: Sequence[Report]) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row for each scene with its verdict and its strongest object."""
    header = ["scene", "verdict", "misfit", "expected", "findings", "objects"]
    rows = [
        [
            str(scene),
            report.verdict or "none",
            "" if report.misfit is None else _format_percentage(report.misfit),
            "" if report.misfit is None else _format_percentage(report.expected_misfit),
            str(len(report.diagnostics)),
            str(len(report.objects)),
        ]
        for scene, report in enumerate(reports)
    ]
    strongest_objects = {scene: report.objects[0] for scene, report in enumerate(reports) if report.objects}
    if not strongest_objects:
        return header, rows
    object_header, object_rows = format_object_table(list(strongest_objects.values()))
    # The first column is the object's index.
    for scene, object_row in zip(strongest_objects, object_rows, strict=True):
        rows[scene] += object_row[1:]
    return header + object_header[1:], rows


def _format_percentage(fraction: float) -> str:
    return f"{fraction:.1%}"


def _format_lengths(lengths: Sequence[float]) -> str:
    length_format = LengthFormat.from_max_length(max(lengths))
    return f"{' × '.join(map(length_format.format_length, lengths))} {length_format.unit}"
