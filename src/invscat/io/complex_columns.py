"""Frequencies and complex samples from a table's columns, in the units that its header names."""

from collections.abc import Sequence

import numpy as np

from invscat.errors import InputError
from invscat.io.column_roles import (
    DECIBEL_WORDS,
    DEGREE_WORDS,
    HERTZ_PER_UNIT,
    LOSS_WORDS,
    RADIAN_WORDS,
    classify_column,
    split_header_words,
)
from invscat.io.delimited_text import DelimitedTable
from invscat.problem.array_types import ComplexArray, FloatArray


def parse_samples(
    table: DelimitedTable, role_pairs: Sequence[tuple[str, str]]
) -> tuple[FloatArray, ComplexArray]:
    """Return the frequencies (row,) in hertz, and the complex samples (pair, row).

    Args:
        role_pairs: the table's roles of a real and an imaginary part, or of a magnitude and a phase.
    """
    value_roles = [role for pair in role_pairs for role in pair]
    frequencies, *value_columns = table.parse_numbers("frequency", *value_roles)
    table.validate_column("frequency", (frequencies > 0) & np.isfinite(frequencies), "a positive number")
    column_pairs = np.array(value_columns).reshape(len(role_pairs), 2, -1)
    # Columns whose headers have the same words have one unit, which is inferred from all of their values.
    indices_by_words: dict[tuple[frozenset[str], ...], list[int]] = {}
    for index, pair in enumerate(role_pairs):
        words = tuple(split_header_words(table.headers[role]) for role in pair)
        indices_by_words.setdefault(words, []).append(index)
    samples = np.empty((len(role_pairs), len(frequencies)), complex)
    # `Scan` rejects the values that overflow.
    with np.errstate(all="ignore"):
        for indices in indices_by_words.values():
            headers = [table.headers[role] for role in role_pairs[indices[0]]]
            samples[indices] = _convert_to_complex(column_pairs[indices], headers)
        return convert_to_hertz(frequencies, table.headers["frequency"]), samples


def convert_to_hertz(frequencies: FloatArray, header: str) -> FloatArray:
    """Return `frequencies` times the unit that their column's `header` names, if it names one."""
    words = split_header_words(header)
    scale = next((scale for unit, scale in HERTZ_PER_UNIT.items() if unit in words), 1.0)
    return scale * frequencies


def _convert_to_complex(column_pairs: FloatArray, headers: Sequence[str]) -> ComplexArray:
    """Return samples (pair, row) from `column_pairs` (pair, 2, row), which have the two `headers`."""
    first, second = column_pairs.swapaxes(0, 1)
    if classify_column(headers[0]) == "real part":
        return first + 1j * second
    phase = _convert_to_radians(second, headers[1])
    magnitude = _convert_to_linear(first, headers[0])
    return magnitude * np.exp(1j * phase)


def _convert_to_radians(phase: FloatArray, header: str) -> FloatArray:
    words = split_header_words(header)
    has_radian_unit = bool(words & RADIAN_WORDS)
    has_degree_unit = bool(words & DEGREE_WORDS)
    if has_radian_unit and not has_degree_unit:
        return phase
    # Without a unit, only wrapped degrees are certain: unwrapped radians grow large too, but in one sign.
    is_wrapped_degrees = (phase < -90).any() and (phase > 90).any() and not (abs(phase) > 180).any()
    if not has_radian_unit and (has_degree_unit or is_wrapped_degrees):
        return np.radians(phase)
    raise InputError(f"'{header}' may be in degrees or radians. Name one unit in it, '(deg)' or '(rad)'.")


def _convert_to_linear(magnitude: FloatArray, header: str) -> FloatArray:
    words = split_header_words(header)
    has_negative_values = (magnitude < 0).any()
    if words & LOSS_WORDS:
        # A loss is -20 log10 |S|, but the name is also given to 20 log10 |S|. A passive rig has |S| < 1.
        has_mixed_signs = has_negative_values and (magnitude > 0).any()
        if "db" not in words or has_mixed_signs:
            raise InputError(f"'{header}' may be a loss or a gain. Give 20 log10 |S| as 'magnitude (dB)'.")
        return 10 ** (-abs(magnitude) / 20)
    # A linear magnitude is never negative, and a transmission in decibels nearly always is.
    if words & DECIBEL_WORDS or has_negative_values:
        return 10 ** (magnitude / 20)
    return magnitude
