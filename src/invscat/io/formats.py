"""Selection of a file's reader or writer by its suffix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray
from pydantic import InstanceOf

from invscat.errors import InputError
from invscat.io.analyzer_csv import read_analyzer_csv
from invscat.io.array_files import read_arrays, write_arrays
from invscat.io.channel_matrix import is_channel_matrix, read_channel_matrix
from invscat.io.filesystem import open_atomic
from invscat.io.fresnel import FresnelFields, has_incident_field_columns, read_fresnel
from invscat.io.hdf5 import IMAGE_KEYS, read_native, read_report_arrays, summarize_reports, write_native
from invscat.io.long_format_table import read_long_format_table
from invscat.io.named_axes import read_variable
from invscat.io.outputs import validate_output
from invscat.io.text import read_text
from invscat.io.touchstone import is_touchstone, read_touchstone, read_touchstone_directory
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.measurement import Measurement, requires_conjugation
from invscat.problem.result import Result
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup

HDF5_SUFFIXES = (".h5", ".hdf5")
ARRAY_SUFFIXES = (*HDF5_SUFFIXES, ".npz", ".mat")
_TEXT_SUFFIXES = (".exp", ".txt", ".dat", ".csv", ".tsv")
_ANALYZER_TIME_CONVENTION = "+jwt"
_BARE_ARRAY_KEYS = ("scattered", "currents", *IMAGE_KEYS)


def is_readable(path: Path) -> bool:
    """Return whether the suffix of `path` is that of a format for fields."""
    return is_touchstone(path) or path.suffix.lower() in (*ARRAY_SUFFIXES, *_TEXT_SUFFIXES)


def read_file(
    path: Path,
    setup: Setup | None,
    *,
    time_convention: str | None,
    polarization: str | None,
    variable: str | None,
    axes: str | Sequence[str] | None,
    port_map: Path | None,
) -> Measurement | Result | Scan | FresnelFields | dict[str, NDArray[Any]]:
    """Return a file's contents under exp(-iωt), without calibration. The arguments are those of `read`."""
    analyzer_convention = time_convention or _ANALYZER_TIME_CONVENTION
    if path.is_dir():
        return read_touchstone_directory(path, port_map).convert_time_convention(analyzer_convention)
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if path.stat().st_size == 0:
        raise InputError("the file is empty. Copy or save it again.")
    if is_touchstone(path):
        return read_touchstone(path).convert_time_convention(analyzer_convention)
    if path.suffix.lower() in _TEXT_SUFFIXES:
        return _read_text_file(path, analyzer_convention, setup.mode if setup else polarization)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        contents = _read_array_file(path, setup, variable, axes)
        if isinstance(contents, Measurement | Scan):
            return contents.convert_time_convention(time_convention)
        return contents
    suffixes = ", ".join((*ARRAY_SUFFIXES, ".sNp", *_TEXT_SUFFIXES))
    raise InputError(f"its suffix is unknown. Use {suffixes}.")


def _read_text_file(path: Path, time_convention: str, polarization: str | None) -> Scan | FresnelFields:
    text = read_text(path)
    if is_channel_matrix(text):
        return read_channel_matrix(text, path.parent).convert_time_convention(time_convention)
    if path.suffix.lower() != ".exp" and not has_incident_field_columns(text):
        scan = read_long_format_table(text) or read_analyzer_csv(text)
        if scan is not None:
            return scan.convert_time_convention(time_convention)
    fields = read_fresnel(text, polarization)
    if not requires_conjugation(time_convention):
        raise InputError("Fresnel files always use exp(+iωt). Omit `time_convention=`.")
    return fields


def _read_array_file(
    path: Path, setup: Setup | None, variable: str | None, axes: str | Sequence[str] | None
) -> Measurement | Result | Scan | dict[str, NDArray[Any]]:
    contents = read_native(path) if path.suffix.lower() in HDF5_SUFFIXES else None
    if isinstance(contents, Measurement):
        return replace(contents.with_setup(setup or contents.setup), source=str(path))
    if contents is not None:
        return contents
    if variable or axes:
        return read_variable(path, variable, axes)
    arrays = read_arrays(path, _BARE_ARRAY_KEYS, with_coordinates=True)
    if "scattered" not in arrays:
        return arrays | read_report_arrays(path)
    if setup is None:
        return arrays
    return Measurement(arrays["scattered"], setup, source=str(path))


@validate_arguments
def write(
    item: InstanceOf[Measurement] | InstanceOf[Result], path: PathSource, *, overwrite: bool = False
) -> None:
    """Save a measurement or a result atomically, in the format of the suffix: .h5, .hdf5, .npz or .mat.

    Args:
        overwrite: whether to replace a write-protected file, or a file of another kind.

    Raises:
        InputError: if `path` cannot be written, or is the file that the data were read from.
    """
    path = Path(path)
    kind = "result" if isinstance(item, Result) else "measurement"
    measurements = item.measurements if isinstance(item, Result) else (item,)
    input_paths = [measurement.source for measurement in measurements if measurement.source]
    validate_output(path, kind, ARRAY_SUFFIXES, input_paths, overwrite=overwrite)
    with open_atomic(path) as file:
        write_stream(item, file, path.suffix.lower())


def write_stream(item: Measurement | Result, file: BinaryIO, suffix: str) -> None:
    """Write `item` to an open file, in the format of the lower-case `suffix`."""
    if suffix in HDF5_SUFFIXES:
        write_native(file, item)
    elif isinstance(item, Result):
        write_arrays(file, suffix, item.arrays | summarize_reports(item))
    else:
        write_arrays(file, suffix, {"scattered": item.scattered})
