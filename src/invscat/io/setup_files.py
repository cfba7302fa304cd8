"""Loading a setup from a TOML file, a mapping or a preset's name."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import SkipValidation

from invscat.errors import InputError, prefix_errors
from invscat.io.column_roles import split_header_words
from invscat.io.number_matrix import parse_number_matrix
from invscat.io.text import read_text
from invscat.problem.arguments import validate_arguments
from invscat.problem.array_types import FloatArray
from invscat.problem.presets import PRESETS, resolve_setup
from invscat.problem.setup import Setup

type SetupSource = SkipValidation[Setup | Mapping[str, Any] | str | Path]
"""Anything that `load_setup` accepts, which validates it."""


@validate_arguments
def load_setup(source: SetupSource) -> Setup:
    """Return the setup in a TOML file, under a preset's name, or in a mapping with a setup file's keys.

    Raises:
        InputError: if there is no such file or preset, or if the setup is invalid.
    """
    if not isinstance(source, str | os.PathLike):
        return resolve_setup(_load_position_files(source, Path()) if isinstance(source, Mapping) else source)
    if _is_preset_name(source):
        return resolve_setup(str(source))
    with prefix_errors(source):
        return _read_setup_file(Path(source))


def is_setup_source(source: str | Path) -> bool:
    """Return whether `source` is a preset's name or has the suffix of a setup file."""
    return _is_preset_name(source) or Path(source).suffix.lower() == ".toml"


def _is_preset_name(source: str | Path) -> bool:
    """A file takes precedence over a preset of the same name."""
    return str(source).lower() in PRESETS and not Path(source).is_file()


def _read_setup_file(path: Path) -> Setup:
    if not path.is_file():
        raise InputError(f"no such setup file or preset. The presets are {', '.join(PRESETS)}.")
    try:
        return resolve_setup(_load_position_files(tomllib.loads(read_text(path)), path.parent))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}. docs/setup.md has an example.") from error


def _load_position_files(config: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return `config` with each `positions` that names a file in `directory` replaced by its rows."""
    loaded = dict(config)
    for key, value in config.items():
        if isinstance(value, Mapping):
            loaded[key] = _load_position_files(value, directory)
        elif str(key).lower() == "positions" and isinstance(value, str | Path):
            with prefix_errors(value):
                loaded[key] = _read_positions(directory / value)
    return loaded


def _read_positions(path: Path) -> FloatArray:
    matrix = parse_number_matrix(read_text(path))
    if split_header_words(matrix.header) & {"mm", "cm"}:
        raise InputError(f"its header is '{matrix.header:.40}'. Give the positions in metres.")
    return matrix.get_real_values()
