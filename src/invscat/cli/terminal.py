"""The output of the commands: lines, tables, JSON and log messages."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from invscat.cli.keyword_translation import translate_keywords

if TYPE_CHECKING:
    from invscat.problem.result import Report

# The JSON keys whose values are messages. Other strings, such as paths, are printed unchanged.
_MESSAGE_KEYS = ("error", "findings", "not_run", "text")
# In characters: wider than any table, so that Rich wraps and truncates no cell.
_TABLE_WIDTH_LIMIT = 10_000


def format_for_terminal(text: str) -> str:
    """Return `text` with keywords as options, and with control characters from users' files escaped."""
    characters = translate_keywords(text)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in characters)


def print_line(text: str, *, use_stderr: bool = False) -> None:
    """Print a line of a command's result. With --json, standard output is reserved for the JSON."""
    typer.echo(format_for_terminal(text), err=use_stderr)


def print_message(text: str) -> None:
    """Print an error, a finding or a status on standard error."""
    print_line(text, use_stderr=True)


def print_json(value: object, *, indent: int | None = None) -> None:
    typer.echo(json.dumps(_translate_messages(value), indent=indent))


def _translate_messages(value: object, key: str = "") -> object:
    if isinstance(value, Mapping):
        return {name: _translate_messages(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_translate_messages(item, key) for item in value]
    if isinstance(value, str) and key in _MESSAGE_KEYS:
        return translate_keywords(value)
    return value


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, use_stderr: bool = False) -> None:
    """Print aligned columns, one line for each row."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(format_for_terminal, row))
    # A cell can hold a user's file name, which Rich must not interpret.
    console = Console(width=_TABLE_WIDTH_LIMIT, markup=False, emoji=False, color_system=None)
    for segments in console.render_lines(table, pad=False):
        typer.echo("".join(segment.text for segment in segments).rstrip(), err=use_stderr)


def print_objects(report: Report, *, use_stderr: bool = False) -> None:
    """Print a row for each object of `report`, the resolution, and what the values assume."""
    # Deferred, so that NumPy loads after the entry point has configured its threads.
    from invscat.problem.object_text import LengthFormat, format_object_table

    if not report.objects:
        return
    header, rows = format_object_table(report.objects)
    print_table(header, rows, use_stderr=use_stderr)
    if report.resolution is not None:
        length_format = LengthFormat.from_objects(report.objects)
        resolution = length_format.format_length(report.resolution)
        print_line(f"resolution: {resolution} {length_format.unit}", use_stderr=use_stderr)
    if report.assumptions:
        print_line(f"assumed, not checked: {'; '.join(report.assumptions)}", use_stderr=use_stderr)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record))


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the library's logged warnings as messages."""
    logger = logging.getLogger("invscat")
    handler = _MessageHandler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
