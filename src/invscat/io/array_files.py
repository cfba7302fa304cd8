"""Named arrays in .npz, .mat and HDF5 files. Sizes are checked before loading, and nothing is unpickled."""

import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import scipy
from numpy.typing import NDArray

from invscat.errors import InputError
from invscat.limits import MAX_VALUES, check_limit
from invscat.problem.array_types import FloatArray

type StoredArray = NDArray[Any]
"""An array with the element type of its file: real, complex, text or objects."""

type Variables = Mapping[str, Callable[[], StoredArray | Variables]]
"""By each name in a file, a struct or a group, a function that loads its array or its own members."""

_MATLAB_NUMERIC_CLASS = re.compile(r"double|single|logical|u?int\d+")
# MATLAB 7.3 files are HDF5 after a user block that starts with this text.
_MATLAB_SIGNATURE = b"MATLAB"
# `MAX_VALUES` counts values of this size.
_BYTES_PER_VALUE = np.dtype(np.complex128).itemsize
# Keeps a message about a whole workspace short.
_MAX_LISTED_NAMES = 10


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception that a format's library raises for the file at `path` to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"it is truncated, damaged or not a {path.suffix.lower()} file ({error}). Copy or save it again."
        ) from error


def read_arrays(path: Path, keys: Collection[str], with_coordinates: bool = False) -> dict[str, StoredArray]:
    """Return the arrays that the file has under any of `keys`, in any letter case.

    Args:
        with_coordinates: also return `x`, `y` and `z`, if they can be the cell centres of those arrays.
    """
    with open_variables(path) as variables:
        names = {key: name for key in keys if (name := find_name(variables, key))}
        if not names:
            raise InputError(
                f"it holds {format_names(variables)}. Name fields `scattered` or give `variable=` and "
                "`axes=`, and name a scene `permittivity`."
            )
        values = {key: variables[name]() for key, name in names.items()}
        if not any(isinstance(value, np.ndarray) for value in values.values()):
            first_key = min(names)
            require_array(values[first_key], names[first_key])
        # A struct beside an array may be unrelated. It becomes a non-numeric array, which fails only if used.
        arrays = {
            key: value if isinstance(value, np.ndarray) else np.array(None) for key, value in values.items()
        }
        if with_coordinates:
            arrays |= _find_coordinates(variables, arrays.values())
        return arrays


def write_arrays(file: BinaryIO, suffix: str, arrays: Mapping[str, Any]) -> None:
    """Write a .npz file, or a version 5 .mat file for any other `suffix`."""
    if suffix == ".npz":
        np.savez(file, **arrays)
    else:
        scipy.io.savemat(file, arrays)


@contextmanager
def open_variables(path: Path) -> Iterator[Variables]:
    """Yield the variables of a file without loading them."""
    suffix = path.suffix.lower()
    with translate_read_errors(path):
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                yield {
                    entry.filename.removesuffix(".npy"): partial(_load_npz_entry, archive, entry)
                    for entry in archive.infolist()
                }
        elif suffix == ".mat" and not h5py.is_hdf5(path):
            yield {
                name: partial(_load_matlab_variable, path, name, shape)
                for name, shape, _ in scipy.io.whosmat(path)
            }
        else:
            with path.open("rb") as stream, h5py.File(path) as file:
                has_signature = stream.read(len(_MATLAB_SIGNATURE)) == _MATLAB_SIGNATURE
                is_matlab = has_signature or (file.userblock_size > 0 and suffix == ".mat")
                yield _list_hdf5_group(file, is_matlab)


def find_name(variables: Variables, name: str) -> str | None:
    """Return `name` if it is among `variables`, else the name that differs only in letter case, else None."""
    if name in variables:
        return name
    matches = _list_case_variants(variables, name)
    if len(matches) > 1:
        raise InputError(f"each of {format_names(matches)} may be `{name}`. Give one that exact name.")
    return matches[0] if matches else None


def find_vector(variables: Variables, name: str) -> FloatArray | None:
    """Return the real vector under `name`, preferring its exact letter case; None if there is none."""
    for key in sorted(_list_case_variants(variables, name), key=lambda key: key != name):
        # A variable that cannot be loaded, such as a pickled object, is not a vector.
        with suppress(ValueError):
            values = variables[key]()
            if isinstance(values, np.ndarray) and _is_real_vector(values):
                return values.real
    return None


def require_array(value: StoredArray | Variables, name: str) -> StoredArray:
    """Return the loaded variable `name`, and raise `InputError` if it is a struct or a group."""
    if not isinstance(value, np.ndarray):
        raise InputError(
            f"`{name}` is a struct or a group of {format_names(value)}. Save it as a plain numeric array, "
            f'or select a member with `variable="{name}.NAME"`.'
        )
    return value


def format_names(names: Collection[str]) -> str:
    if not names:
        return "nothing: it is empty"
    return ", ".join(f"`{name}`" for name in list(names)[:_MAX_LISTED_NAMES])


def get_member(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset:
    """Return a member of `group`. Links are rejected: they could copy another file's data into a result."""
    if isinstance(group.get(name, getlink=True), h5py.HardLink):
        member = group[name]
        has_external_data = isinstance(member, h5py.Dataset) and (member.external or member.is_virtual)
        if not has_external_data:
            return member
    raise InputError(f"`{name}` is missing or links to other data. Store the array itself in the file.")


def read_dataset(group: h5py.Group, name: str) -> StoredArray:
    """Return an HDF5 dataset. MATLAB's compound type of `real` and `imag` becomes complex."""
    dataset = get_member(group, name)
    if not isinstance(dataset, h5py.Dataset):
        raise InputError(f"`{name}` is a struct or a group. Save it as a plain numeric array.")
    _check_value_count(name, dataset.size * max(dataset.dtype.itemsize / _BYTES_PER_VALUE, 1))
    values = np.asarray(dataset[()])
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    return values


def _list_case_variants(variables: Variables, name: str) -> list[str]:
    return [key for key in variables if key.lower() == name.lower()]


def _is_real_vector(values: StoredArray) -> bool:
    """Return whether `values` are real numbers along at most one axis, such as a MATLAB row or column."""
    if values.dtype.kind not in "iufc" or values.size == 0:
        return False
    return values.size == max(values.shape, default=1) and not values.imag.any()


def _find_coordinates(variables: Variables, arrays: Collection[StoredArray]) -> dict[str, FloatArray]:
    """Return `x`, `y` and any `z`. A scalar, an `x` without a `y`, and a `z` for 2D arrays are unrelated."""
    axis_count = max(array.ndim for array in arrays)
    has_single_cell_axis = any(array.size > 1 and 1 in array.shape for array in arrays)
    min_length = 1 if has_single_cell_axis else 2
    coordinates = {}
    for axis in "xyz"[:axis_count]:
        vector = find_vector(variables, axis)
        if vector is not None and vector.size >= min_length:
            coordinates[axis] = vector
    return coordinates if {"x", "y"} <= coordinates.keys() else {}


def _load_npz_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> StoredArray:
    name = entry.filename.removesuffix(".npy")
    _check_value_count(name, entry.file_size / _BYTES_PER_VALUE)
    with archive.open(entry) as stream:
        values = np.lib.format.read_array(stream, allow_pickle=False)
    _check_value_count(name, values.size)
    return values


def _load_matlab_variable(path: Path, name: str, shape: tuple[int, ...]) -> StoredArray | Variables:
    _check_value_count(name, math.prod(shape))
    return _unpack_struct(scipy.io.loadmat(path, variable_names=[name])[name], name)


def _unpack_struct(value: object, name: str) -> StoredArray | Variables:
    """Return the fields of a scalar MATLAB struct as `Variables`, and any other value as an array."""
    array = np.asarray(value)
    _check_value_count(name, array.size)
    if array.dtype.names and array.size == 1:
        return {field: partial(_unpack_struct, array[field].flat[0], field) for field in array.dtype.names}
    return array


def _list_hdf5_group(group: h5py.Group, is_matlab: bool) -> Variables:
    # MATLAB keeps the elements of cell arrays in groups such as `#refs#`.
    names = [name for name in group if not name.startswith("#")]
    return {name: partial(_load_hdf5_member, group, name, is_matlab) for name in names}


def _load_hdf5_member(group: h5py.Group, name: str, is_matlab: bool) -> StoredArray | Variables:
    member = get_member(group, name)
    if isinstance(member, h5py.Group):
        return _list_hdf5_group(member, is_matlab)
    values = read_dataset(group, name)
    matlab_class = np.asarray(member.attrs.get("MATLAB_class", "")).astype(str).item()
    if not (is_matlab or matlab_class):
        return values
    # MATLAB 7.3 reverses the axes, stores text as UTF-16 code units, and an empty array as its shape.
    if member.attrs.get("MATLAB_empty"):
        return np.empty(0, str if matlab_class == "char" else float)
    if matlab_class == "char":
        rows = np.atleast_2d(values.T).astype("<u2")
        return np.array([row.tobytes().decode("utf-16-le", errors="replace") for row in rows])
    if matlab_class and not _MATLAB_NUMERIC_CLASS.fullmatch(matlab_class):
        # Cells and objects are references into the file. They get the object dtype, as in version 5.
        return np.array(None)
    return values.T


def _check_value_count(name: str, value_count: float) -> None:
    check_limit(value_count, MAX_VALUES, f"values in `{name}`", "Split the file.")
