"""Conversion of the metadata in earlier versions of the native format to that of the current version.

Version 2 added codes to findings; `diagnostics`, `stop_reason` and `history` to reports; and the
`calibration` attribute to measurements, whose values version 1 kept in `provenance`.
Version 3 added `resolution`, `objects` and `assumptions` to reports, and the optional
`baseline_fields` and `background_drift` to measurements.
"""

import math
from typing import Any

type _JsonObject = dict[str, Any]

_VERSION_1_SEVERITIES = {"note": "info", "doubt": "warning", "fault": "error", "misread": "fatal"}


def migrate_measurement_attributes(attributes: _JsonObject, format_version: int) -> _JsonObject:
    """Return the decoded attributes of a measurement of `format_version` in the current layout."""
    if format_version > 1:
        return attributes
    provenance = attributes["provenance"]
    findings = [
        _create_finding(_VERSION_1_SEVERITIES[severity], text)
        for severity, text in attributes.get("findings", [])
    ]
    calibration: _JsonObject = {
        "noise_level": _convert_error_level(provenance.get("noise"), default=None),
        "noise_rms": [],
        # Only a simulation and a calibration wrote a provenance.
        "is_calibrated": bool(provenance),
        "is_convention_checked": bool(provenance.get("convention_checked")),
    }
    model_error = _convert_error_level(attributes["model_error"], default=0.0)
    return attributes | {"model_error": model_error, "findings": findings, "calibration": calibration}


def migrate_report(report: _JsonObject, format_version: int) -> _JsonObject:
    """Return a decoded report of `format_version` in the current layout."""
    if format_version < 2:
        # Version 1 stored only the texts. The stored verdict already accounts for their severities.
        diagnostics = [_create_finding("info", text) for text in report["findings"]]
        report = report | {"diagnostics": diagnostics, "stop_reason": None, "history": []}
    if format_version < 3:
        report = report | {"resolution": None, "objects": [], "assumptions": []}
    return report


def _convert_error_level(value: object, default: float | None) -> float | None:
    """Return |value|, or `default` unless it is a finite number. Version 1 stored any value unvalidated."""
    if isinstance(value, int | float) and math.isfinite(value):
        return abs(float(value))
    return default


def _create_finding(severity: str, text: str) -> dict[str, str]:
    return {"code": "unclassified", "severity": severity, "text": text}
