"""The summary of a batch: what became of each scan, and its table."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from invscat.io.filesystem import open_atomic
from invscat.problem.result import Report

SUMMARY_FILE_NAME = "summary.csv"

_REPORT_COLUMNS = ("verdict", "misfit", "expected_misfit", "resolution", "method", "stop_reason", "seconds")
_OBJECT_COLUMNS = ("x", "y", "z", "size", "permittivity", "conductivity")
_COLUMNS = (
    "scan",
    "scene",
    *_REPORT_COLUMNS,
    "object_count",
    *_OBJECT_COLUMNS,
    "result",
    "findings",
    "error",
)


class ScanSummary(NamedTuple):
    """One row of the summary: a scene's `report`, whose result is in `output`, or the scan's `error`.

    Attributes:
        scene: its index in a file of many scenes, and otherwise None.
    """

    scan: Path
    scene: int | None
    output: Path | None = None
    report: Report | None = None
    error: str | None = None


def write_summary(summaries: Sequence[ScanSummary], path: Path) -> None:
    """Write a CSV table in SI units, with the strongest object of each image."""
    text = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet whose separator is a semicolon.
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_STRINGS, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(dict(_generate_cells(summary)) for summary in summaries)
    with open_atomic(path) as file:
        # Without a byte order mark, Excel assumes a legacy code page.
        file.write(text.getvalue().encode("utf-8-sig", errors="backslashreplace"))


def _generate_cells(summary: ScanSummary) -> Iterator[tuple[str, object]]:
    # "./" keeps a name valid as a path, and "'" is the spreadsheets' own mark of text.
    yield "scan", _mark_as_text(summary.scan.name, "./")
    yield "scene", summary.scene
    if summary.error:
        yield "error", _mark_as_text(summary.error, "'")
    if summary.output:
        yield "result", _mark_as_text(summary.output.name, "./")
    if report := summary.report:
        cells = {name: getattr(report, name) for name in _REPORT_COLUMNS}
        yield from (cells | {"method": _mark_as_text(report.method, "'")}).items()
        yield "findings", _mark_as_text(" ".join(report.findings), "'")
        yield "object_count", len(report.objects)
        for strongest in report.objects[:1]:
            yield from strongest.items()
            yield from zip("xyz", strongest.position, strict=False)


def _mark_as_text(text: str, prefix: str) -> str:
    """Return `text`, after `prefix` if a spreadsheet could read it as a formula, a number or a date."""
    return text if not text or text[0].isalpha() else prefix + text
