"""What `info` says of scans, results and arrays as they are stored. It needs no PyTorch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.array_validation import to_numeric_array
from invscat.problem.findings import Finding
from invscat.problem.labeled_image import parse_images, parse_reports
from invscat.problem.result import Report, Result
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup


@dataclass(frozen=True)
class Description:
    """The JSON `properties` and the `findings` of an item.

    Attributes:
        fields: (F, T, R), of a scan's or a measurement's first scene, for the picture.
        log_residuals: (F, T, R), of any reference scan, for the picture.
    """

    properties: dict[str, object]
    findings: Sequence[Finding] = ()
    fields: ComplexArray | None = None
    log_residuals: ComplexArray | None = None


def describe_scan(scan: Scan) -> Description:
    values = scan.values.reshape(-1, *scan.values.shape[-3:])[0]
    sweep = scan.frequencies
    properties: dict[str, object] = {
        "kind": "scan",
        "ports": [len(scan.transmitter_ports), len(scan.receiver_ports)],
        "sweep_points": len(values),
        "sweep": None if sweep is None else [float(sweep.min()), float(sweep.max())],
        "measured_pairs": int(np.isfinite(values).any(axis=0).sum()),
    }
    text = "to check it against your rig, give `setup=`, and a scan of the empty rig as `reference=`."
    return Description(properties, [Finding("missing-setup", "info", text)], values)


def describe_result(result: Result) -> Description:
    properties = {
        **_summarize_reports(result.reports, result.is_batched),
        **_summarize_images(result.images),
        "cell_size": result.grid.spacing,
        "measurements": [measurement.setup.mode for measurement in result.measurements],
    }
    return Description(properties, _collect_findings(result.reports, result.is_batched))


def describe_arrays(arrays: Mapping[str, NDArray[Any]]) -> Description:
    if "scattered" in arrays:
        return _describe_bare_fields(to_numeric_array(arrays["scattered"], "scattered"))
    image_summary = _summarize_images(parse_images(arrays))
    reports = parse_reports(arrays)
    if not reports:
        return Description({"kind": "image", **image_summary})
    is_batched = len(reports) > 1
    properties = _summarize_reports(reports, is_batched) | image_summary
    return Description(properties, _collect_findings(reports, is_batched))


def _describe_bare_fields(fields: ComplexArray) -> Description:
    measured_count = int(np.isfinite(fields).sum())
    if measured_count:
        finding = Finding(
            "missing-setup", "info", "bare fields can be checked only against a setup. Give `setup=`."
        )
    else:
        finding = Finding("data-unusable", "fatal", "`scattered` is all NaN. Check the step that wrote it.")
    return Description(
        {"kind": "bare fields", "shape": list(fields.shape), "measured_values": measured_count}, [finding]
    )


def _collect_findings(reports: Sequence[Report], is_batched: bool) -> list[Finding]:
    """Return the distinct findings of `reports`. A .npz or .mat file stores only their verdicts."""
    findings = list(dict.fromkeys(finding for report in reports for finding in report.diagnostics))
    inconsistent_count = sum(report.verdict == "inconsistent" for report in reports)
    if findings or inconsistent_count == 0:
        return findings
    subject = f"{inconsistent_count} of {len(reports)} images are" if is_batched else "the image is"
    text = f"{subject} inconsistent with the data. Check the setup and the method."
    return [Finding("unexplained-misfit", "error", text)]


def summarize_setup(setup: Setup) -> dict[str, object]:
    medium = setup.get_media()[0]
    grid = setup.get_image_grid()
    return {
        "mode": setup.mode,
        "frequencies": list(setup.frequencies),
        "transmitters": setup.transmitters.count,
        "receivers": setup.receivers.count,
        "background_permittivity": medium.permittivity,
        "background_conductivity": medium.conductivity,
        "domain_size": list(setup.domain.size),
        "domain_region": setup.domain.region,
        "cells": list(reversed(grid.shape)),
        "cells_per_wavelength": setup.shortest_wavelength / grid.spacing,
    }


def _summarize_reports(reports: Sequence[Report], is_batched: bool) -> dict[str, object]:
    verdict_counts = Counter(str(report.verdict) for report in reports)
    return {
        "kind": "result",
        "method": reports[0].method,
        "verdict": dict(verdict_counts) if is_batched else reports[0].format_summary(),
    }


def _summarize_images(images: Mapping[str, FloatArray]) -> dict[str, object]:
    ranges = {
        f"{name}_range": [float(np.nanmin(values)), float(np.nanmax(values))]
        for name, values in images.items()
    }
    return {"shape": list(next(iter(images.values())).shape), **ranges}
