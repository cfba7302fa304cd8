"""Delimited text with a header line, as instruments, spreadsheets and people write it."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from invscat.errors import InputError
from invscat.problem.array_types import BoolArray, FloatArray, IntArray
from invscat.problem.setup import MAX_PORT_NUMBER

_SEPARATORS = ("\t", ";", ",", "|")
COMMENT_CHARACTERS = "#!%"
# Empirical: longer than instruments' preambles, and short enough to reject a file without a header quickly.
_MAX_TITLE_LINES = 200
# Enough for the header of 128 ports, with two columns for each S-parameter.
_MAX_HEADER_CHARACTERS = 2**20
# A row of numbers has no letter but an exponent's.
_NON_EXPONENT_LETTER = re.compile("[a-df-z]", re.IGNORECASE)
# A name between spaces, with any unit that follows it: "freq (GHz)", "Frequency / GHz", "freq GHz".
_NAME_WITH_UNIT = re.compile(
    r'"[^"]*"|\S+(?: +(?:[(\[][^)\]]{0,20}[)\]]|/ *\S+|part\b|[kmg]?hz\b))?', re.IGNORECASE
)
# Keysight's analysers write BEGIN and END around the rows of a channel, and Markdown writes backticks.
_BLOCK_MARKER = re.compile(r"END|BEGIN\b.*|```", re.IGNORECASE)
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
# By decimal mark, a number with thousands separators.
_GROUPED_NUMBERS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# Spreadsheets in French and Nordic locales write U+2212 for minus, and group thousands with no-break spaces.
NUMBER_TRANSLATION = str.maketrans("−", "-", "\u00a0\u202f")
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "null", "none", "-"}


class _Header(NamedTuple):
    """One way to split a line into column names, with the role of each name or None."""

    names: list[str]
    roles: list[str | None]
    line_number: int
    separator: str

    @property
    def role_count(self) -> int:
        return len(set(self.roles) - {None})


@dataclass(frozen=True)
class DelimitedTable:
    """The columns that have a role, which is the quantity that they hold.

    Attributes:
        headers: by role, the name of the column in the file.
        columns: by role, the text of the cell in each row.
        line_numbers: the line of each row in the file, counted from 1.
    """

    headers: dict[str, str]
    columns: dict[str, list[str]]
    line_numbers: list[int]
    separator: str

    @classmethod
    def parse(
        cls,
        text: str,
        get_role: Callable[[str], str | None],
        required_roles: Collection[str],
        min_role_count: int = 0,
    ) -> Self | None:
        """Return the table below a line with the `required_roles` and `min_role_count` roles, or None.

        A title may name such roles too, so the header is the first such line with the most roles.
        """
        candidates = []
        for names, line_number, separator in _iterate_header_candidates(text):
            header = _Header(names, [get_role(name) for name in names], line_number, separator)
            if set(required_roles) <= set(header.roles) and header.role_count >= min_role_count:
                candidates.append(header)
        if not candidates:
            return None
        header = max(candidates, key=lambda candidate: candidate.role_count)
        column_indices = _index_columns(header)
        try:
            rows = _read_rows(text.splitlines(), header, min_cell_count=max(column_indices.values()) + 1)
        except csv.Error as error:
            raise InputError(f"it is damaged ({error}). Check its quotes.") from error
        return cls(
            headers={role: header.names[index].strip() for role, index in column_indices.items()},
            columns={
                role: [row[index].strip() for row in rows.values()] for role, index in column_indices.items()
            },
            line_numbers=list(rows),
            separator=header.separator,
        )

    def parse_numbers(self, *roles: str) -> list[FloatArray]:
        """Return the columns of `roles`, with NaN for empty cells. They must have one decimal mark."""
        decimal_mark = self._infer_decimal_mark(roles)
        return [self._parse_column(role, decimal_mark) for role in roles]

    def parse_port_numbers(self, role: str) -> IntArray:
        (values,) = self.parse_numbers(role)
        is_in_range = (values >= 0) & (values <= MAX_PORT_NUMBER)
        self.validate_column(role, is_in_range & (values == values.round()), "a whole number")
        return values.astype(int)

    def validate_column(self, role: str, is_valid: BoolArray, expected: str) -> None:
        """Raise `InputError` for the first row that is not valid. `expected` describes a valid cell."""
        if not is_valid.all():
            raise self._create_cell_error(role, int(is_valid.argmin()), expected)

    def _infer_decimal_mark(self, roles: Collection[str]) -> str:
        """Return "." or ",". A cell such as "-34,853" is valid with both, so the other cells decide."""
        cells = [cell for role in roles for cell in self.columns[role]]
        if not any("," in cell for cell in cells):
            return "."
        for decimal_mark in (",", "."):
            if any(_implies_decimal_mark(cell, decimal_mark) for cell in cells):
                return decimal_mark
        if not any("." in cell for cell in cells):
            # Semicolons go with decimal commas, and so does a comma in every cell of a column.
            is_uniform = all(len({"," in cell for cell in self.columns[role]}) == 1 for role in roles)
            if self.separator == ";" or is_uniform:
                return ","
        elif self.separator == ",":
            return "."
        role, row_index = next(
            (role, index) for role in roles for index, cell in enumerate(self.columns[role]) if "," in cell
        )
        expected = "a decimal point: this comma may mark decimals or thousands"
        raise self._create_cell_error(role, row_index, expected)

    def _parse_column(self, role: str, decimal_mark: str) -> FloatArray:
        thousands_separator = _THOUSANDS_SEPARATORS[decimal_mark]
        values = []
        for row_index, cell in enumerate(self.columns[role]):
            number = cell
            if thousands_separator in cell and _GROUPED_NUMBERS[decimal_mark].fullmatch(cell):
                number = cell.replace(thousands_separator, "")
            try:
                values.append(float(number.replace(decimal_mark, ".").translate(NUMBER_TRANSLATION)))
            except ValueError:
                if cell.lower() not in _MISSING_VALUES:
                    raise self._create_cell_error(role, row_index, "a plain number") from None
                values.append(math.nan)
        return np.array(values)

    def _create_cell_error(self, role: str, row_index: int, expected: str) -> InputError:
        return InputError(
            f"line {self.line_numbers[row_index]} has '{self.columns[role][row_index]:.40}' under "
            f"'{self.headers[role]}'. Give {expected}."
        )


def _implies_decimal_mark(cell: str, decimal_mark: str) -> bool:
    """Return whether `cell` can be a number only with this `decimal_mark`."""
    other_mark = _THOUSANDS_SEPARATORS[decimal_mark]
    if cell.count(other_mark) > 1:
        return _GROUPED_NUMBERS[decimal_mark].fullmatch(cell) is not None
    return decimal_mark in cell and _GROUPED_NUMBERS[other_mark].fullmatch(cell) is None


def _iterate_header_candidates(text: str) -> Iterator[tuple[list[str], int, str]]:
    """Yield each way to split a leading line into names, with the line number and the separator."""
    lines = text[:_MAX_HEADER_CHARACTERS].splitlines()[:_MAX_TITLE_LINES]
    for line_number, line in enumerate(lines, start=1):
        if not _NON_EXPONENT_LETTER.search(line):
            continue
        uncommented_line = line.lstrip(COMMENT_CHARACTERS)
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names = next(csv.reader([uncommented_line], delimiter=separator, skipinitialspace=True))
                if len(names) > 1:
                    yield names, line_number, separator
        content = line.lstrip(COMMENT_CHARACTERS + " ").rstrip()
        # Aligned columns have wide gaps, and their names may contain single spaces.
        for names in (re.split(r"\s{2,}", content), _NAME_WITH_UNIT.findall(content), content.split()):
            yield [name.strip('"') for name in names], line_number, " "


def _index_columns(header: _Header) -> dict[str, int]:
    """Return the index of the column of each role."""
    indices: dict[str, int] = {}
    for index, role in enumerate(header.roles):
        if role is None:
            continue
        if role in indices:
            raise InputError(
                f"both '{header.names[indices[role]]}' and '{header.names[index]}' look like its {role}. "
                "Remove or rename one of them."
            )
        indices[role] = index
    return indices


def _read_rows(lines: list[str], header: _Header, min_cell_count: int) -> dict[int, list[str]]:
    """Return the cells of each data row below `header`, by its line number."""
    header_text = lines[header.line_number - 1].strip()
    # A repeated header becomes an empty line, which keeps the line numbers.
    body = ("" if line.strip() == header_text else line for line in lines[header.line_number :])
    if header.separator == " ":
        body = (line.replace("\t", " ") for line in body)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True)
    column_count = len(header.names)
    rows = {}
    for row in filter(_is_data_row, reader):
        line_number = header.line_number + reader.line_num
        has_excess_cells = any(map(str.strip, row[column_count:]))
        if len(row) < min_cell_count or has_excess_cells:
            raise InputError(
                f"line {line_number} has {len(row)} of {column_count} columns: it is truncated, or holds a "
                "stray separator or a note. Correct or remove that line."
            )
        rows[line_number] = row
    if not rows:
        raise InputError("it is empty below its header. Save it again.")
    return rows


def _is_data_row(row: list[str]) -> bool:
    """Return False for an empty row, a comment, and a block marker such as "BEGIN CH1_DATA"."""
    cells = [cell for cell in map(str.strip, row) if cell]
    if not cells or row[0].startswith(tuple(COMMENT_CHARACTERS)):
        return False
    return len(cells) > 2 or not _BLOCK_MARKER.fullmatch(" ".join(cells))
