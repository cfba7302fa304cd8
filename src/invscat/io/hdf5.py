"""The native HDF5 format, which stores the setup and the provenance. docs/formats.md describes it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import scipy

from invscat.errors import InputError
from invscat.io.array_files import StoredArray, get_member, read_dataset, translate_read_errors
from invscat.io.migrations import migrate_measurement_attributes, migrate_report
from invscat.problem.detected_object import DetectedObject
from invscat.problem.findings import Finding
from invscat.problem.labeled_image import parse_reports
from invscat.problem.material import MATERIAL_KEYS, Material
from invscat.problem.measurement import Measurement
from invscat.problem.result import IterationRecord, Report, Result
from invscat.problem.setup import Setup

# Raise it with any change of the stored layout, and convert the earlier one in `migrations`.
FORMAT_VERSION = 3

IMAGE_KEYS = (
    *MATERIAL_KEYS,
    "uncertainty",
    "indicator",
    "indicator_x",
    "indicator_y",
    "indicator_z",
    "permittivity_change",
    "conductivity_change",
)
REPORT_KEYS = ("method", "verdict", "misfit", "expected_misfit")
# The attributes of a measurement's group that are stored as JSON text.
_JSON_ATTRIBUTES = ("setup", "provenance", "findings", "calibration")


def write_native(stream: BinaryIO, contents: Measurement | Result) -> None:
    with h5py.File(stream, "w") as file:
        if isinstance(contents, Measurement):
            write_header(file, "measurement")
            _write_measurement(file, contents)
        else:
            write_header(file, "result")
            _write_result(file, contents)


def read_native(path: Path) -> Measurement | Result | None:
    """Return the contents of a native file of any version, or None for an HDF5 file of bare arrays."""
    with translate_read_errors(path), h5py.File(path) as file:
        kind = read_kind(file)
        if kind is None:
            return None
        return _read_measurement(file) if kind in ("measurement", "dataset") else _read_result(file)


def write_header(file: h5py.File, kind: str) -> None:
    writer = f"invscat {version('invscat')}"
    file.attrs.update(format="invscat", version=FORMAT_VERSION, kind=kind, writer=writer)


def read_kind(file: h5py.File) -> str | None:
    """Return "measurement", "result" or "dataset"; None for an HDF5 file of bare arrays."""
    if file.attrs.get("format") != "invscat":
        return None
    validate_format_version(file.attrs["version"], FORMAT_VERSION)
    return str(file.attrs["kind"])


def validate_format_version(file_version: int, latest_version: int) -> None:
    if file_version > latest_version:
        raise InputError(
            f"it has format version {file_version}, from a later release; this one reads up to version "
            f"{latest_version}. Upgrade invscat."
        )


def summarize_reports(result: Result) -> dict[str, object]:
    """Return `REPORT_KEYS` as strings and floats, which every format stores with the images.

    Each is a list if `result` has an axis of scenes. No verdict is "", and no misfit is NaN.
    """
    summaries = [
        {
            "method": report.method,
            "verdict": report.verdict or "",
            "misfit": math.nan if report.misfit is None else report.misfit,
            "expected_misfit": report.expected_misfit,
        }
        for report in result.reports
    ]
    if not result.is_batched:
        return summaries[0]
    return {key: [summary[key] for summary in summaries] for key in REPORT_KEYS}


def read_report_arrays(path: Path) -> dict[str, StoredArray]:
    """Return a vector for each of `REPORT_KEYS` in a result's .npz or .mat file, and {} for other files."""
    with translate_read_errors(path):
        if h5py.is_hdf5(path):
            return {}
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                if not set(REPORT_KEYS) <= set(archive.files):
                    return {}
                variables = {key: archive[key] for key in REPORT_KEYS}
        else:
            variables = scipy.io.loadmat(path, variable_names=REPORT_KEYS)
    arrays = {key: np.ravel(variables[key]) for key in REPORT_KEYS if key in variables}
    return arrays if parse_reports(arrays) else {}


def write_measurement_attributes(
    group: h5py.Group,
    setup: Setup,
    provenance: Mapping[str, object],
    *,
    model_error: float = 0.0,
    findings: Sequence[Finding] = (),
    noise_level: float | None = 0.0,
    noise_rms: Mapping[float, float] | None = None,
    is_calibrated: bool = True,
    is_convention_checked: bool = False,
    background_drift: tuple[float, float] | None = None,
) -> None:
    """Write the fields of a `Measurement` other than its arrays. The defaults are a noise-free simulation."""
    calibration = {
        "noise_level": noise_level,
        # As [frequency, rms] pairs, because the keys of a JSON object are strings.
        "noise_rms": list(noise_rms.items()) if noise_rms else [],
        "is_calibrated": is_calibrated,
        "is_convention_checked": is_convention_checked,
        "background_drift": background_drift,
    }
    group.attrs.update(
        setup=json.dumps(setup.to_dict()),
        model_error=model_error,
        provenance=json.dumps(dict(provenance)),
        findings=json.dumps([asdict(finding) for finding in findings]),
        calibration=json.dumps(calibration),
    )


def _write_measurement(group: h5py.Group, measurement: Measurement) -> None:
    group["scattered"] = measurement.scattered
    write_measurement_attributes(
        group,
        measurement.setup,
        measurement.provenance,
        model_error=measurement.model_error,
        findings=measurement.findings,
        noise_level=measurement.noise_level,
        noise_rms=measurement.noise_rms,
        is_calibrated=measurement.is_calibrated,
        is_convention_checked=measurement.is_convention_checked,
        background_drift=measurement.background_drift,
    )
    if measurement.baseline is not None:
        group.create_group("baseline").update(measurement.baseline.arrays)
    if measurement.baseline_fields is not None:
        group["baseline_fields"] = measurement.baseline_fields


def _read_measurement(group: h5py.Group) -> Measurement:
    attributes = {name: json.loads(group.attrs[name]) for name in _JSON_ATTRIBUTES if name in group.attrs}
    attributes["model_error"] = float(group.attrs["model_error"])
    attributes = migrate_measurement_attributes(attributes, group.file.attrs["version"])
    calibration = attributes["calibration"]
    baseline = None
    if "baseline" in group:
        baseline = Material.parse(_read_datasets(get_member(group, "baseline"), MATERIAL_KEYS))
    return Measurement(
        scattered=read_dataset(group, "scattered"),
        setup=Setup.parse(attributes["setup"]),
        model_error=attributes["model_error"],
        provenance=attributes["provenance"],
        findings=tuple(Finding(**finding) for finding in attributes["findings"]),
        baseline=baseline,
        baseline_fields=read_dataset(group, "baseline_fields") if "baseline_fields" in group else None,
        noise_level=calibration["noise_level"],
        noise_rms=dict(calibration["noise_rms"]),
        is_calibrated=calibration["is_calibrated"],
        is_convention_checked=calibration["is_convention_checked"],
        background_drift=calibration.get("background_drift"),
    )


def _write_result(file: h5py.File, result: Result) -> None:
    file.update(result.arrays)
    file["reports"] = json.dumps([report.to_dict() for report in result.reports])
    if not result.is_batched:
        file.attrs.update(summarize_reports(result))
    for index, measurement in enumerate(result.measurements):
        group = file.create_group(f"measurements/{index}")
        _write_measurement(group, measurement)
        if result.simulated:
            group["simulated"] = result.simulated[index]


def _read_result(file: h5py.File) -> Result:
    parent_group = get_member(file, "measurements")
    groups = [get_member(parent_group, str(index)) for index in range(len(parent_group))]
    measurements = tuple(map(_read_measurement, groups))
    setup = measurements[0].setup
    images = _read_datasets(file, IMAGE_KEYS)
    image_shape = next(iter(images.values())).shape[-setup.ndim :]
    reports = json.loads(read_dataset(file, "reports").item())
    return Result(
        images=images,
        grid=setup.domain.create_grid(image_shape),
        reports=tuple(_parse_report(migrate_report(report, file.attrs["version"])) for report in reports),
        measurements=measurements,
        simulated=tuple(read_dataset(group, "simulated") for group in groups if "simulated" in group),
        currents=read_dataset(file, "currents") if "currents" in file else None,
    )


def _parse_report(stored_report: Mapping[str, Any]) -> Report:
    """Return the report whose `to_dict` is `stored_report`."""
    # `findings` repeats the texts of `diagnostics`.
    fields = {name: value for name, value in stored_report.items() if name != "findings"}
    fields["diagnostics"] = tuple(Finding(**finding) for finding in fields["diagnostics"])
    fields["history"] = tuple(IterationRecord(**record) for record in fields["history"])
    fields["objects"] = tuple(map(DetectedObject.parse, fields["objects"]))
    fields["assumptions"] = tuple(fields["assumptions"])
    return Report(**fields)


def _read_datasets(group: h5py.Group, names: Sequence[str]) -> dict[str, StoredArray]:
    """Return those of the datasets `names` that `group` has."""
    return {name: read_dataset(group, name) for name in names if name in group}
