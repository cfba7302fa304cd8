"""Tables with a row for each frequency and two columns for each S-parameter, as analysers export them."""

import re

import numpy as np

from invscat.errors import InputError
from invscat.io.column_roles import VALUE_ROLE_PAIRS, classify_column
from invscat.io.complex_columns import parse_samples
from invscat.io.delimited_text import DelimitedTable
from invscat.io.sweep_segments import merge_sweep_segments
from invscat.problem.scan import Scan, allocate_sweep

_PORT_PATTERN = r" *(?:port|p|antenna|ant)?_?(\d{1,6}) *"
# S(2,1), S[2,1] and S(port2,port1); S10_2; S21 and S1002, whose digits divide evenly between the ports.
_S_PARAMETER = re.compile(
    r"(?<![a-z])(?:re|im|db|mag|ang)?s"
    rf"(?:t?[(\[]{_PORT_PATTERN},{_PORT_PATTERN}[)\]]|_?(\d{{1,6}})[_,](\d{{1,6}})|_?(\d{{2,8}}))",
    re.IGNORECASE,
)


def read_analyzer_csv(text: str) -> Scan | None:
    """Return the scan in the time convention of its file; None if no header names S-parameters.

    S_ij has receiver i and transmitter j. Pairs without columns are unmeasured.
    """
    table = DelimitedTable.parse(text, _classify_parameter_column, ["frequency"], min_role_count=2)
    if table is None:
        return None
    # For each (i, j), the table's roles such as "phase of S21" by their value role, "phase".
    roles_by_ports: dict[tuple[int, int], dict[str, str]] = {}
    for role, header in table.headers.items():
        if match := _S_PARAMETER.search(header):
            value_role = role.partition(" of ")[0]
            roles_by_ports.setdefault(_parse_ports(match), {})[value_role] = role
    role_pairs = [_select_role_pair(table, roles) for roles in roles_by_ports.values()]
    frequencies, samples = parse_samples(table, role_pairs)
    receivers, transmitters = np.array(list(roles_by_ports)).T
    port_count = int(max(receivers.max(), transmitters.max()))
    values = allocate_sweep(len(frequencies), port_count, port_count)
    values[:, transmitters - 1, receivers - 1] = samples.T
    frequencies, values = merge_sweep_segments(frequencies, values)
    ports = np.arange(1, port_count + 1)
    return Scan("touchstone", values, frequencies, ports, ports)


def _classify_parameter_column(header: str) -> str | None:
    """Return "frequency", a role such as "phase of S21", or None for any other column."""
    role = classify_column(header)
    match = _S_PARAMETER.search(header)
    if match is None:
        return role if role == "frequency" else None
    is_value = any(role in pair for pair in VALUE_ROLE_PAIRS)
    # HFSS's dB10 is 10 log10 |S|.
    if not is_value or "db10" in header.lower():
        return None
    return f"{role} of S{'_'.join(filter(None, match.groups()))}"


def _parse_ports(match: re.Match[str]) -> tuple[int, int]:
    """Return the port numbers (i, j) of S_ij."""
    numbers = [group for group in match.groups() if group]
    if len(numbers) == 1 and len(numbers[0]) % 2 == 0:
        digits = numbers[0]
        midpoint = len(digits) // 2
        numbers = [digits[:midpoint], digits[midpoint:]]
    if len(numbers) != 2 or min(map(int, numbers)) < 1:
        raise InputError(
            f"the column '{match.string:.40}' does not name two ports counted from 1. "
            "Separate the port numbers, as in S10_2."
        )
    return int(numbers[0]), int(numbers[1])


def _select_role_pair(table: DelimitedTable, roles: dict[str, str]) -> tuple[str, str]:
    """Return the table's roles of the two columns that make one complex S-parameter."""
    for first, second in VALUE_ROLE_PAIRS:
        if first in roles and second in roles:
            return roles[first], roles[second]
    header = table.headers[next(iter(roles.values()))]
    raise InputError(
        f"'{header}' has no matching column, and imaging needs both amplitude and phase. "
        "Export each S-parameter as real and imaginary parts, or as dB and degrees."
    )
