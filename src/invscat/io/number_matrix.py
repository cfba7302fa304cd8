"""Delimited text that holds only numbers, and needs no header."""

import csv
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from invscat.errors import InputError
from invscat.io.delimited_text import COMMENT_CHARACTERS, NUMBER_TRANSLATION
from invscat.problem.array_types import ComplexArray, FloatArray

# In order of precedence, since a comma may be a decimal mark beside either of the others.
_SEPARATORS = ("\t", ";", "|", ",")
# Markdown writes backticks around a table.
_COMMENT_PREFIXES = (*COMMENT_CHARACTERS, "```")


class NumberMatrix(NamedTuple):
    """The `values` (row, column), and the `header`: the last line of text above them, or ""."""

    values: ComplexArray
    header: str

    def get_real_values(self) -> FloatArray:
        """Return `values`, which must be real and finite."""
        is_invalid = ~np.isfinite(self.values) | (self.values.imag != 0)
        if is_invalid.any():
            raise InputError(f"row {np.argwhere(is_invalid)[0, 0] + 1} is not all real numbers. Correct it.")
        return self.values.real


def parse_number_matrix(text: str, *, is_single_column: bool = False) -> NumberMatrix:
    """Return the rows of numbers below any title. A number may be complex, as a+bi or a+bj.

    Args:
        is_single_column: whether a comma is a decimal mark even without another separator.
    """
    rows: list[list[complex | None]] = []
    header = ""
    for line_number, line in enumerate(text.splitlines(), start=1):
        cells = _split_cells(line.rstrip(" ,;|\t").lstrip(), is_single_column)
        row = [_parse_number(cell) for cell in cells]
        if not any(cells):
            continue
        is_title = not rows and 2 * row.count(None) >= len(row)
        if is_title or cells[0].startswith(_COMMENT_PREFIXES):
            header = header if rows else line
        elif None in row:
            raise InputError(f"line {line_number} has '{cells[row.index(None)]:.40}'. Give a plain number.")
        elif rows and len(row) != len(rows[0]):
            raise InputError(
                f"line {line_number} has {len(row)} columns, and the first row {len(rows[0])}: it is "
                "truncated, or holds a stray separator. Correct that line."
            )
        else:
            rows.append(row)
    if not rows:
        raise InputError("it holds no row of numbers. Save it again.")
    return NumberMatrix(np.array(rows, complex), header)


def _split_cells(line: str, is_single_column: bool) -> list[str]:
    separators = _SEPARATORS[:-1] if is_single_column else _SEPARATORS
    separator = next((separator for separator in separators if separator in line), " ")
    # Spaces about a sign are within a number, as in "1 + 2i".
    line = re.sub(r"(?<=\d) +([-+]) +", r"\1", line)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"it is damaged ({error}). Check its quotes.") from error


def _parse_number(cell: str) -> complex | None:
    with suppress(ValueError):
        return complex(re.sub(r"[iI](?=\)?$)", "j", cell.translate(NUMBER_TRANSLATION).replace(",", ".")))
    return None
