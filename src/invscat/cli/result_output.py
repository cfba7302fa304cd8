"""What `reconstruct` prints of a result, of the events of a watch, and of a batch."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from invscat.cli.terminal import print_json, print_line, print_message, print_objects, print_table

if TYPE_CHECKING:
    from invscat.api.summary import ScanSummary
    from invscat.api.watch import WatchEvent
    from invscat.problem.result import Report, Result

_SUMMARY_HEADER = ("scan", "verdict", "misfit", "expected", "objects", "seconds", "notes")


def print_summary(summaries: Sequence[ScanSummary], path: Path, as_json: bool) -> None:
    """Print the table of a batch, whose CSV file is `path`, with its errors and its totals."""
    print_table(_SUMMARY_HEADER, [_format_summary_row(summary) for summary in summaries], use_stderr=as_json)
    for summary in summaries:
        if summary.error:
            print_message(f"error: {_format_scan_name(summary)}: {summary.error}")
    counts = Counter(map(_get_status, summaries))
    totals = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print_line(f"{totals}; wrote {path}, and the results beside it", use_stderr=as_json)
    if as_json:
        print_json([_create_summary_record(summary) for summary in summaries])


def _format_scan_name(summary: ScanSummary) -> str:
    return summary.scan.name + ("" if summary.scene is None else f", scene {summary.scene}")


def _get_status(summary: ScanSummary) -> str:
    if summary.error or summary.report is None:
        return "failed"
    return summary.report.verdict or "indicator"


def _format_summary_row(summary: ScanSummary) -> list[str]:
    cells = [_format_scan_name(summary), _get_status(summary)]
    report = summary.report
    if summary.error or report is None:
        return cells
    misfits = ["", ""] if report.misfit is None else [f"{report.misfit:.1%}", f"{report.expected_misfit:.1%}"]
    codes = dict.fromkeys(finding.code for finding in report.diagnostics)
    return [*cells, *misfits, str(len(report.objects)), f"{report.seconds:.2f}", ", ".join(codes)]


def _create_summary_record(summary: ScanSummary) -> dict[str, object]:
    record = summary.report.to_dict() if summary.report else {}
    values = {
        "scan": str(summary.scan),
        "scene": summary.scene,
        "output": summary.output and str(summary.output),
        "error": summary.error,
    }
    return record | {key: value for key, value in values.items() if value is not None}


def print_watch_events(events: Generator[WatchEvent], as_json: bool) -> None:
    with suppress(KeyboardInterrupt), closing(events):
        for event in events:
            if event.result is not None:
                paths = {"scan": str(event.scan), "output": str(event.output)}
                _print_reports(event.result, event.output, as_json, paths)
                continue
            print_message(f"skipped until it changes: {event.error}")
            if as_json:
                print_json({"scan": str(event.scan), "error": str(event.error)})


def print_result(result: Result, output: Path, as_json: bool) -> None:
    calibrations = [measurement.provenance.get("calibration") for measurement in result.measurements]
    for calibration in dict.fromkeys(calibrations):
        if calibration is not None:
            print_message(f"calibrated {calibration}")
    _print_reports(result, output, as_json, {})


def _print_reports(result: Result, output: Path, as_json: bool, extra_json: dict[str, str]) -> None:
    for index, report in enumerate(result.reports):
        prefix = f"scene {index}: " if result.is_batched else ""
        for finding in report.findings:
            print_message(f"note: {prefix}{finding}")
        print_line(prefix + _format_report(report), use_stderr=as_json)
        if not result.is_batched:
            print_objects(report, use_stderr=as_json)
    print_line(f"wrote {output} and {output.with_suffix('.png')}", use_stderr=as_json)
    if as_json:
        records = [report.to_dict() | extra_json for report in result.reports]
        print_json(records if result.is_batched else records[0])


def _format_report(report: Report) -> str:
    details = [report.method, f"{report.seconds:.2f} s"]
    if report.history and report.stop_reason:
        details.append(f"iteration {len(report.history)}: {report.stop_reason}")
    return f"{report.format_summary()} ({', '.join(details)})"
