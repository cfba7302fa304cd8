"""Touchstone scans: one file with every port, or a directory of two-port files."""

import re
import warnings
from pathlib import Path, PureWindowsPath

import numpy as np

from invscat import limits
from invscat.errors import InputError, prefix_errors
from invscat.io.array_files import translate_read_errors
from invscat.io.column_roles import PORT_ROLES, classify_column
from invscat.io.delimited_text import DelimitedTable
from invscat.io.sweep_segments import merge_sweep_segments
from invscat.io.text import read_text
from invscat.io.touchstone_syntax import parse_touchstone
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.scan import Scan, allocate_sweep
from invscat.problem.setup import MAX_PORT_NUMBER

type _PortPair = tuple[int, int]
"""The port numbers of a transmitter and a receiver."""

_SUFFIX = re.compile(r"\.(s\d{1,9}p|ts)", re.IGNORECASE)
_TRANSMITTER_LABEL = re.compile(r"(?<![a-z])(?:tx?|transmitter|source|src)[ _=-]?(\d{1,6})")
_RECEIVER_LABEL = re.compile(r"(?<![a-z])(?:rx?|receiver|recv|probe)[ _=-]?(\d{1,6})")
_PORT_MAP_ROLES = ("file", *PORT_ROLES)
# Relative. The files of one sweep may round a frequency differently in its seventh digit.
_FREQUENCY_TOLERANCE = 1e-6


def is_touchstone(path: Path) -> bool:
    """Return whether the suffix is .sNp or .ts."""
    return _SUFFIX.fullmatch(path.suffix) is not None


def read_touchstone(path: Path) -> Scan:
    """Return the scan in the time convention of its file. S_ij has receiver i and transmitter j."""
    frequencies, matrices = _read_s_matrices(path)
    ports = np.arange(1, matrices.shape[1] + 1)
    return Scan("touchstone", matrices.swapaxes(1, 2), frequencies, ports, ports)


def read_touchstone_directory(directory: Path, port_map: Path | None = None) -> Scan:
    """Join two-port files, each with a transmitter on port 1 and a receiver on port 2.

    One-port files are the reflections of a monostatic scan.

    Args:
        port_map: a table of each file's transmitter and receiver. By default the file names give them.
    """
    paths = _list_touchstone_files(directory)
    if all(_get_suffix_port_count(path) == 1 for path in paths):
        return _read_reflection_files(paths)
    pairs = _read_port_map(port_map, paths) if port_map else {path: _parse_file_name(path) for path in paths}
    _validate_unique_pairs(pairs)
    transmitter_column, receiver_column = np.array(list(pairs.values())).T
    transmitters, transmitter_indices = np.unique_inverse(transmitter_column)
    receivers, receiver_indices = np.unique_inverse(receiver_column)
    first_path = next(iter(pairs))
    with prefix_errors(first_path.name):
        frequencies, _ = _read_s_matrices(first_path)
    forward = allocate_sweep(len(frequencies), len(transmitters), len(receivers))
    reverse = forward.copy()
    for path, transmitter, receiver in zip(pairs, transmitter_indices, receiver_indices, strict=True):
        matrices = _read_directory_member(path, 2, frequencies, first_path)
        forward[:, transmitter, receiver] = matrices[:, 1, 0]
        reverse[:, transmitter, receiver] = matrices[:, 0, 1]
    return Scan("directory", forward, frequencies, transmitters, receivers, reverse)


def _read_reflection_files(paths: list[Path]) -> Scan:
    """Join one-port files. The last number in a file's name is the port number of its position."""
    numbers = [re.findall(r"\d{1,6}", path.stem)[-1:] for path in paths]
    ports, indices = np.unique_inverse([int(number[0]) for number in numbers if number])
    if len(ports) < len(paths):
        raise InputError(
            "it holds one-port files of reflections, whose names do not each end in a different number. "
            "Number them by their positions, as in position_01.s1p."
        )
    with prefix_errors(paths[0].name):
        frequencies, _ = _read_s_matrices(paths[0])
    values = allocate_sweep(len(frequencies), len(ports), len(ports))
    for path, index in zip(paths, indices, strict=True):
        values[:, index, index] = _read_directory_member(path, 1, frequencies, paths[0])[:, 0, 0]
    return Scan("touchstone", values, frequencies, ports, ports)


def _list_touchstone_files(directory: Path) -> list[Path]:
    """Return the sorted Touchstone files in `directory` that are not hidden, if they can be one scan."""
    paths = sorted(
        path for path in directory.iterdir() if is_touchstone(path) and not path.name.startswith(".")
    )
    if not paths:
        raise InputError(
            "it holds no Touchstone files. Name a file, or a directory of .s2p files. To image each file "
            "of the directory, give a directory as `output=`."
        )
    limits.check_limit(len(paths), limits.MAX_SCAN_FILES, "files in a scan", "Use one directory for a scan.")
    _check_byte_count(sum(path.stat().st_size for path in paths))
    return paths


def _read_s_matrices(path: Path) -> tuple[FloatArray, ComplexArray]:
    """Return the ascending frequencies (F,) in hertz, and the S-matrices (F, N, N)."""
    _check_byte_count(path.stat().st_size)
    # Instruments write comments in any encoding, and only the numbers matter.
    with (
        translate_read_errors(path),
        warnings.catch_warnings(action="ignore"),
        path.open(encoding="utf-8-sig", errors="replace") as file,
    ):
        frequencies, matrices = parse_touchstone(file, _get_suffix_port_count(path))
        return merge_sweep_segments(frequencies, matrices)


def _read_directory_member(path: Path, port_count: int, sweep: FloatArray, first_path: Path) -> ComplexArray:
    """Return the S-matrices (F, port_count, port_count) of a file that must have the first file's `sweep`."""
    with prefix_errors(path.name):
        frequencies, matrices = _read_s_matrices(path)
        if matrices.shape[1] != port_count:
            raise InputError(
                f"it has {matrices.shape[1]} ports, but a directory must hold two-port files. Name this file "
                "by itself or, to image each file of the directory, give a directory as `output=`."
            )
        if not _is_same_sweep(frequencies, sweep):
            raise InputError(
                f"its sweep differs from that of {first_path.name}, or one is truncated. Save it again."
            )
    return matrices


def _is_same_sweep(frequencies: FloatArray, expected: FloatArray) -> bool:
    return len(frequencies) == len(expected) and np.allclose(frequencies, expected, rtol=_FREQUENCY_TOLERANCE)


def _get_suffix_port_count(path: Path) -> int:
    """Return the N of .sNp, and 0 for .ts."""
    digits = re.sub(r"\D", "", path.suffix)
    return int(digits) if digits else 0


def _check_byte_count(byte_count: int) -> None:
    limits.check_limit(byte_count, limits.MAX_TOUCHSTONE_BYTES, "bytes in a scan", "Save fewer frequencies.")


def _parse_file_name(path: Path) -> _PortPair:
    """Return the pair of a name with labels, such as "rx12_tx3", or with two numbers, such as "03-12"."""
    name = re.sub(r"(?<=\d)(?=[a-z])", " ", path.stem.lower())
    transmitters = _TRANSMITTER_LABEL.findall(name)
    receivers = _RECEIVER_LABEL.findall(name)
    has_labels = len(transmitters) == len(receivers) == 1
    numbers = [
        int(digits) for digits in (transmitters + receivers if has_labels else re.findall(r"\d+", name))
    ]
    if len(numbers) != 2 or max(numbers) > MAX_PORT_NUMBER:
        raise InputError(
            f"the name {path.name} does not identify a transmitter and a receiver. Name files like "
            "tx3_rx12.s2p, or give `port_map=`. To image each file by itself, give a directory as `output=`."
        )
    return numbers[0], numbers[1]


def _read_port_map(port_map: Path, paths: list[Path]) -> dict[Path, _PortPair]:
    """Return the pair of each of `paths` that the table lists, by its name or its stem in any letter case."""
    with prefix_errors(port_map):
        table = DelimitedTable.parse(read_text(port_map), _classify_port_map_column, _PORT_MAP_ROLES)
        if table is None:
            columns = ", ".join(_PORT_MAP_ROLES)
            raise InputError(f"a port map is a table with the columns {columns}. Add that header.")
        paths_by_name = {name.lower(): path for path in paths for name in (path.stem, path.name)}
        # A Windows path splits at both kinds of slash.
        names = [PureWindowsPath(cell).name.lower() for cell in table.columns["file"]]
        is_known = np.array([name in paths_by_name for name in names])
        table.validate_column("file", is_known, f"a file in {paths[0].parent}")
        transmitters = table.parse_port_numbers("transmitter").tolist()
        receivers = table.parse_port_numbers("receiver").tolist()
        pairs = {}
        for name, transmitter, receiver in zip(names, transmitters, receivers, strict=True):
            path = paths_by_name[name]
            if path in pairs:
                raise InputError(f"it lists {path.name} twice. Give each file one row.")
            pairs[path] = (transmitter, receiver)
        return pairs


def _classify_port_map_column(header: str) -> str | None:
    return "file" if "file" in header.lower() else classify_column(header)


def _validate_unique_pairs(pairs: dict[Path, _PortPair]) -> None:
    paths_by_pair: dict[_PortPair, Path] = {}
    for path, pair in pairs.items():
        if pair in paths_by_pair:
            raise InputError(
                f"{paths_by_pair[pair].name} and {path.name} are the same pair (transmitter, receiver) = "
                f"{pair}. Use one directory for a scan."
            )
        paths_by_pair[pair] = path
