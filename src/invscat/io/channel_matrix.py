"""A matrix of frequencies by channels, whose axes are listed in two side files, as in the MERIT toolbox."""

import re
from pathlib import Path

import numpy as np

from invscat.errors import InputError, prefix_errors
from invscat.io.complex_columns import convert_to_hertz
from invscat.io.number_matrix import parse_number_matrix
from invscat.io.text import read_text
from invscat.problem.array_types import FloatArray, IntArray
from invscat.problem.scan import Scan, allocate_sweep
from invscat.problem.setup import MAX_PORT_NUMBER

_FREQUENCY_FILE_NAME = "frequencies.csv"
_CHANNEL_FILE_NAME = "channel_names.csv"
SIDE_FILE_NAMES = (_FREQUENCY_FILE_NAME, _CHANNEL_FILE_NAME)

_IMAGINARY_PART = re.compile(r"\d *[-+−] *[\d.,]{1,40}(?:e[-+−]?\d{1,3})?[ij]\b", re.IGNORECASE)


def is_channel_matrix(text: str) -> bool:
    """Return whether the middle line, which is neither a title nor truncated, has several complex numbers."""
    lines = [line for line in text.splitlines() if re.search(r"\d", line)]
    return bool(lines) and len(_IMAGINARY_PART.findall(lines[len(lines) // 2])) > 1


def read_channel_matrix(text: str, directory: Path) -> Scan:
    """Return the scan in the time convention of its file. The side files are in `directory`."""
    samples = parse_number_matrix(text).values
    with prefix_errors(_FREQUENCY_FILE_NAME):
        frequencies = _parse_frequencies(_read_side_file(directory / _FREQUENCY_FILE_NAME))
    with prefix_errors(_CHANNEL_FILE_NAME):
        channels = _parse_channels(_read_side_file(directory / _CHANNEL_FILE_NAME))
    if samples.shape != (len(frequencies), len(channels)):
        raise InputError(
            f"it has {samples.shape[0]} rows and {samples.shape[1]} columns, but {_FREQUENCY_FILE_NAME} "
            f"lists {len(frequencies)} frequencies and {_CHANNEL_FILE_NAME} {len(channels)} channels. Give "
            "a row for each frequency, and a column for each channel."
        )
    transmitters, transmitter_indices = np.unique_inverse(channels[:, 0])
    receivers, receiver_indices = np.unique_inverse(channels[:, 1])
    values = allocate_sweep(len(frequencies), len(transmitters), len(receivers))
    values[:, transmitter_indices, receiver_indices] = samples
    return Scan("channels", values, frequencies, transmitters, receivers)


def _read_side_file(path: Path) -> str:
    if not path.is_file():
        raise InputError(
            f"there is no such file beside this matrix of complex numbers. Give each row's frequency in "
            f"{_FREQUENCY_FILE_NAME}, and each column's transmitter and receiver in {_CHANNEL_FILE_NAME}."
        )
    return read_text(path)


def _parse_frequencies(text: str) -> FloatArray:
    """Return the frequencies in hertz, from one column or one row."""
    matrix = parse_number_matrix(text, is_single_column="\n" in text.strip())
    return convert_to_hertz(matrix.get_real_values().ravel(), matrix.header)


def _parse_channels(text: str) -> IntArray:
    """Return the port numbers (channel, 2) of each transmitter and receiver."""
    channels = parse_number_matrix(text).get_real_values()
    if channels.shape[1] != 2 or (channels != channels.round().clip(0, MAX_PORT_NUMBER)).any():
        raise InputError("each line needs two whole numbers: the ports of a transmitter and a receiver.")
    pairs, counts = np.unique(channels.astype(int), axis=0, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"it repeats the channel {pairs[counts.argmax()].tolist()}. List each one once.")
    return channels.astype(int)
