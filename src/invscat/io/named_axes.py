"""A scan from one array of a MATLAB, NumPy or HDF5 file, given the array's name and the order of its axes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from invscat.errors import InputError
from invscat.io.array_files import (
    StoredArray,
    Variables,
    find_name,
    find_vector,
    format_names,
    open_variables,
    require_array,
)
from invscat.io.column_roles import PORT_ROLES, classify_column
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.array_validation import to_numeric_array
from invscat.problem.scan import Scan

_DEFAULT_AXES = ("frequency", *PORT_ROLES)
_SCAN_AXES = ("scene", *_DEFAULT_AXES)
# In order of preference.
_FREQUENCY_VARIABLE_NAMES = ("frequencies", "frequency", "freqs", "freq", "f")


def read_variable(path: Path, variable: str | None, axes: str | Sequence[str] | None) -> Scan:
    """Return the scan in the time convention of its file. A vector such as `freq` gives its frequencies.

    Args:
        variable: the array's name or path, such as "data.S"; by default "scattered".
        axes: the array's axes in their order; by default frequency, transmitter, receiver.
    """
    name = variable or "scattered"
    axis_roles = _parse_axes(axes or _DEFAULT_AXES)
    with open_variables(path) as variables:
        array, scopes = _resolve_variable(variables, name)
        frequency_vectors = _list_frequency_vectors(scopes)
    values = to_numeric_array(array, name)
    if not np.iscomplexobj(values):
        raise InputError(f"`{name}` is real, but imaging needs amplitude and phase. Name a complex array.")
    # MATLAB drops a last axis of length 1.
    if len(axis_roles) not in (values.ndim, values.ndim + 1):
        raise InputError(
            f"`{name}` has shape {values.shape}, but `axes=` names {len(axis_roles)} axes. Name each axis."
        )
    values = _transpose_to_scan_axes(values, axis_roles)
    frequency_count, transmitter_count, receiver_count = values.shape[-3:]
    frequencies = _select_frequency_vector(frequency_vectors, frequency_count)
    transmitter_ports = np.arange(1, transmitter_count + 1)
    receiver_ports = np.arange(1, receiver_count + 1)
    return Scan("array", values, frequencies, transmitter_ports, receiver_ports)


def _parse_axes(axes: str | Sequence[str]) -> list[str]:
    """Return the member of `_SCAN_AXES` for each of the user's names, such as "tx" or "Receivers"."""
    names = re.findall(r"[^,\s]+", axes) if isinstance(axes, str) else list(axes)
    roles = [_classify_axis(name) for name in names]
    if len(set(roles)) < len(roles) or not set(PORT_ROLES) <= set(roles) <= set(_SCAN_AXES):
        raise InputError(
            f"`axes=` is '{','.join(names)}'. Give transmitter, receiver, and optionally frequency and "
            "scene, once each and in the array's order."
        )
    return roles


def _classify_axis(name: str) -> str:
    for spelling in (name, name.lower().removesuffix("s")):
        if role := classify_column(spelling):
            return role
    return name.lower()


def _transpose_to_scan_axes(values: ComplexArray, axis_roles: list[str]) -> ComplexArray:
    """Return `values` as ((scene,) F, T, R). Missing last axes, and a missing frequency, have length 1."""
    if "frequency" not in axis_roles:
        axis_roles = [*axis_roles, "frequency"]
    values = values.reshape(values.shape + (1,) * (len(axis_roles) - values.ndim))
    return values.transpose([axis_roles.index(role) for role in _SCAN_AXES if role in axis_roles])


def _resolve_variable(variables: Variables, name: str) -> tuple[StoredArray, list[Variables]]:
    """Return the array at a path such as "data.S" or "/scan/S", and its enclosing scopes, outermost first."""
    remedy = f'Check `variable="{name}"`.'
    scopes = [variables]
    remainder = name.lstrip("/")
    while True:
        scope = scopes[-1]
        # A name may itself contain a dot, so the whole remainder is tried first.
        if key := find_name(scope, remainder):
            return require_array(scope[key](), name), scopes
        separator = "/" if "/" in remainder else "."
        head, _, remainder = remainder.partition(separator)
        key = find_name(scope, head)
        if key is None:
            container = "it" if len(scopes) == 1 else "its struct or group"
            raise InputError(f"{container} holds {format_names(scope)}, and no `{head}`. {remedy}")
        member = scope[key]()
        if isinstance(member, np.ndarray):
            raise InputError(f"`{key}` is not a single struct or a group. {remedy}")
        scopes.append(member)


def _list_frequency_vectors(scopes: list[Variables]) -> list[tuple[str, FloatArray]]:
    """Return the name and the values of each vector that may hold the frequencies, innermost scope first."""
    vectors = []
    for scope in reversed(scopes):
        for name in _FREQUENCY_VARIABLE_NAMES:
            vector = find_vector(scope, name)
            if vector is not None:
                vectors.append((name, vector.ravel().astype(float)))
    return vectors


def _select_frequency_vector(
    vectors: Sequence[tuple[str, FloatArray]], frequency_count: int
) -> FloatArray | None:
    """Return the first of `vectors` with `frequency_count` elements, or None if all are unrelated."""
    for _, vector in vectors:
        if len(vector) == frequency_count:
            return vector
    for name, vector in vectors:
        # A scalar, or an `f` of another length, is an unrelated variable.
        if len(vector) > 1 and name != "f":
            raise InputError(
                f"`{name}` lists {len(vector)} frequencies, but the frequency axis has {frequency_count}. "
                "Check `axes=`."
            )
    return None
