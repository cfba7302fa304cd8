"""Tables in long format: a row for each frequency, transmitter and receiver."""

import numpy as np

from invscat.errors import InputError
from invscat.io.column_roles import PORT_ROLES, VALUE_ROLE_PAIRS, classify_column
from invscat.io.complex_columns import parse_samples
from invscat.io.delimited_text import DelimitedTable
from invscat.problem.array_types import IntArray
from invscat.problem.scan import Scan, allocate_sweep

COLUMNS_DESCRIPTION = "frequency, transmitter, receiver, and then real and imaginary, or dB and degrees"


def read_long_format_table(text: str) -> Scan | None:
    """Return the scan in the time convention of its file; None if no header names `COLUMNS_DESCRIPTION`."""
    table = DelimitedTable.parse(text, classify_column, ["frequency", *PORT_ROLES])
    if table is None:
        return None
    row_frequencies, samples = parse_samples(table, [_select_value_roles(table)])
    frequencies, frequency_indices = np.unique_inverse(row_frequencies)
    transmitters, transmitter_indices = np.unique_inverse(table.parse_port_numbers("transmitter"))
    receivers, receiver_indices = np.unique_inverse(table.parse_port_numbers("receiver"))
    values = allocate_sweep(len(frequencies), len(transmitters), len(receivers))
    indices = (frequency_indices, transmitter_indices, receiver_indices)
    _validate_unique_rows(table, np.ravel_multi_index(indices, values.shape))
    values[indices] = samples[0]
    return Scan("table", values, frequencies, transmitters, receivers)


def _select_value_roles(table: DelimitedTable) -> tuple[str, str]:
    for roles in VALUE_ROLE_PAIRS:
        if all(role in table.columns for role in roles):
            return roles
    raise InputError(
        f"it has no columns for both amplitude and phase. Name its columns {COLUMNS_DESCRIPTION}."
    )


def _validate_unique_rows(table: DelimitedTable, flat_indices: IntArray) -> None:
    """Raise `InputError` if two rows have the same index into the flattened sweep."""
    _, first_rows = np.unique(flat_indices, return_index=True)
    is_repeated = np.ones(len(flat_indices), bool)
    is_repeated[first_rows] = False
    if is_repeated.any():
        line_number = table.line_numbers[is_repeated.argmax()]
        raise InputError(f"line {line_number} repeats an earlier pair and frequency. Remove one of them.")
