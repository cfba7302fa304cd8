"""A benchmark's rows as text cells, Markdown and JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from invscat.benchmarking.scoring import Row

PUBLISHED_ROWS_NOTE = (
    "Published rows come from the authors' own scenes; ours are rebuilt from the papers' descriptions."
)

_ERROR_DECIMALS = 4
# Most published errors were printed with this many decimals, and are quoted without padding.
_PUBLISHED_ERROR_DECIMALS = 3
_MARKUP_PATTERN = re.compile(r"([\\`*_\[\]<>|&~$])")


def format_cells(rows: Sequence[Row]) -> list[list[str]]:
    """Return the header and then the cells of each row, without the columns that are empty."""
    if not rows:
        return []
    records = [_format_row(row) for row in rows]
    header = [title for title in records[0] if any(record[title] for record in records)]
    return [header, *([record[title] for title in header] for record in records)]


def format_markdown(rows: Sequence[Row]) -> str:
    header, *body = format_cells(rows)
    lines = [header, ["---"] * len(header), *body]
    text = "".join(_format_markdown_line(line) for line in lines)
    if any(row.published for row in rows):
        text += f"\n{PUBLISHED_ROWS_NOTE}\n"
    return text


def format_json(rows: Sequence[Row]) -> str:
    return json.dumps([asdict(row) for row in rows], indent=1) + "\n"


def _format_row(row: Row) -> dict[str, str]:
    """Return the cells by the titles of their columns."""
    milliseconds = None if row.seconds is None else 1e3 * row.seconds
    verdicts = [f"{count / (row.count or 1):.1%} {verdict}" for verdict, count in row.verdicts.items()]
    return {
        "Scenes": f"{row.scenes} ({row.count})" if row.count else row.scenes,
        "Tx": str(row.transmitters or "all"),
        "Noise": "" if row.noise is None else f"{100 * row.noise:g}%",
        "Method": f"{row.method} (published)" if row.published else row.method,
        "Relative RMSE": _format_error(row),
        "Averaged truth": _format_metric(row.averaged_error, decimals=_ERROR_DECIMALS),
        "SSIM": _format_metric(row.ssim, row.ssim_se, row.ssim_sd, decimals=3),
        "PSNR (dB)": _format_metric(row.psnr, row.psnr_se, row.psnr_sd, decimals=2),
        "IoU": _format_metric(row.iou, row.iou_se, decimals=3),
        "ms a scene": _format_metric(milliseconds, decimals=1),
        "Within 2σ": "" if row.coverage is None else f"{row.coverage:.1%}",
        "Verdicts": ", ".join(verdicts),
        "Budget": row.budget or "",
        **{title: f"{count}/{total}" if total else "" for title, (count, total) in row.rates.items()},
        "Interval width": "" if row.interval_width is None else f"{row.interval_width:.0%}",
    }


def _format_error(row: Row) -> str:
    if row.not_run:
        return f"not run: {row.not_run}"
    decimals = _ERROR_DECIMALS
    if row.published and row.error == round(row.error or 0, _PUBLISHED_ERROR_DECIMALS):
        decimals = _PUBLISHED_ERROR_DECIMALS
    return _format_metric(row.error, row.error_se, row.error_sd, decimals=decimals)


def _format_metric(
    value: float | None,
    standard_error: float | None = None,
    standard_deviation: float | None = None,
    *,
    decimals: int,
) -> str:
    text = " ± ".join(f"{number:.{decimals}f}" for number in (value, standard_error) if number is not None)
    return text if standard_deviation is None else f"{text} (sd {standard_deviation:.1e})"


def _format_markdown_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |\n"


def _escape_markdown(text: str) -> str:
    """Keep the names of users' files and methods from being read as Markdown or HTML."""
    single_line = " ".join(text.split())
    return _MARKUP_PATTERN.sub(r"\\\1", single_line)
