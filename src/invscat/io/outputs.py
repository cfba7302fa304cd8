"""The overwrite policy: which existing files an output may replace."""

import json
import os
import re
import stat
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import safetensors
import scipy

from invscat.errors import InputError
from invscat.io.array_files import translate_read_errors
from invscat.io.filesystem import PICTURE_KIND_KEY, PICTURE_SUFFIXES, validate_output_path
from invscat.io.hdf5 import REPORT_KEYS, read_kind

# Enough for the XML header of a VTK file, and for the first row of a table.
_HEADER_BYTES = 4096
_HEADER_PATTERNS = {
    "VTK export": rb'(?s)<\?xml .*<PointData Scalars="(permittivity|indicator).*format="appended"',
    "report": rb'<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    rb'<meta name="generator" content="invscat',
    "summary table": rb'\xef\xbb\xbf"scan","scene","verdict",',
    "benchmark table": rb'\| Scenes \| Tx \||\[\s*\{\s*"scenes":',
}
# SciPy writes invscat's .mat files. MATLAB and Octave put a comma after "MAT-file".
_SCIPY_MAT_HEADER = b"MATLAB 5.0 MAT-file Platform"
# Matplotlib truncates a figure's size to whole pixels. The excess covers round-off.
_SIZE_TOLERANCE_PIXELS = 1.01


class _FigureLayout(NamedTuple):
    """A figure's (width, height) in inches is margins + panel_size · (column count, row count)."""

    margins: tuple[float, float]
    panel_size: tuple[float, float]
    column_counts: Collection[int]


# Released pictures without PICTURE_KIND_KEY are identified by their size. These values describe files that
# exist, so they stay fixed when a figure's layout changes.
_PANEL_GRID = _FigureLayout(margins=(0.0, 0.4), panel_size=(4.4, 3.65), column_counts=range(1, 5))
_UNTAGGED_LAYOUTS = {
    "result picture": _PANEL_GRID,
    "scene picture": _PANEL_GRID,
    "measurement picture": _PANEL_GRID._replace(column_counts=[2]),
    "setup picture": _PANEL_GRID._replace(column_counts=[1]),
    "loss curve": _PANEL_GRID._replace(column_counts=[1]),
    "benchmark picture": _FigureLayout(margins=(0.6, 0.9), panel_size=(1.5, 1.4), column_counts=range(1, 25)),
}


def validate_output(
    path: Path,
    kind: str,
    suffixes: Collection[str],
    inputs: Iterable[object] = (),
    *,
    overwrite: bool = False,
    named: bool = True,
) -> None:
    """Raise `InputError` unless a file of `kind` may be written to `path`.

    An input is never replaced. Without `overwrite`, an existing file is replaced only if it is writable
    and invscat wrote it as the same `kind`, or if it is `named` and is a picture or empty.

    Args:
        inputs: the call's arguments, or lists of them. Those that are not paths are ignored.
        named: whether the user gave `path` itself, as opposed to a name that it was derived from.
    """
    validate_output_path(path, suffixes, _collect_paths(inputs))
    if overwrite or not path.exists():
        return
    status = path.stat()
    if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise create_overwrite_error(path, "is write-protected")
    if named and (path.suffix.lower() in PICTURE_SUFFIXES or status.st_size == 0):
        return
    if not has_kind(path, kind):
        raise create_overwrite_error(path, f"is not an invscat {kind}")


def create_overwrite_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path}: it exists and {reason}. Choose another output name, or give `overwrite=True` to replace it."
    )


def has_kind(path: Path, kind: str) -> bool:
    """Return whether `path` is a file of `kind` as invscat writes it. An unreadable file is not."""
    with suppress(InputError), translate_read_errors(path):
        match path.suffix.lower():
            case ".png":
                return _has_picture_kind(path, kind)
            case ".h5" | ".hdf5":
                with h5py.File(path) as file:
                    return read_kind(file) == kind
            case ".npz":
                return _read_npz_kind(path) == kind
            case ".mat":
                return _read_mat_kind(path) == kind
            case ".safetensors":
                with safetensors.safe_open(path, "np") as tensors:
                    return bool(json.loads(tensors.metadata()["invscat"])["kind"] == kind)
            case _ if kind in _HEADER_PATTERNS:
                return re.match(_HEADER_PATTERNS[kind], _read_header(path)) is not None
    return False


def _collect_paths(arguments: Iterable[object]) -> list[Path]:
    paths = []
    for argument in arguments:
        values = argument if isinstance(argument, list | tuple) else [argument]
        paths += [Path(value) for value in values if isinstance(value, str | Path)]
    return paths


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _read_npz_kind(path: Path) -> str | None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    # invscat writes no compressed archive.
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        return None
    return _classify_array_names([member.filename.removesuffix(".npy") for member in members])


def _read_mat_kind(path: Path) -> str | None:
    if not _read_header(path).startswith(_SCIPY_MAT_HEADER):
        return None
    return _classify_array_names([name for name, _, _ in scipy.io.whosmat(path)])


def _classify_array_names(names: list[str]) -> str | None:
    if names == ["scattered"]:
        return "measurement"
    if set(REPORT_KEYS) <= set(names) and "scattered" not in names:
        return "result"
    return None


def _has_picture_kind(path: Path, kind: str) -> bool:
    from PIL import Image

    with Image.open(path) as image:
        metadata = image.info
        pixel_counts = image.size
    if PICTURE_KIND_KEY in metadata:
        return bool(metadata[PICTURE_KIND_KEY] == kind)
    if kind not in _UNTAGGED_LAYOUTS or not metadata.get("Software", "").startswith("Matplotlib"):
        return False
    return _has_layout(pixel_counts, round(metadata["dpi"][0]), _UNTAGGED_LAYOUTS[kind])


def _has_layout(pixel_counts: tuple[int, int], dpi: int, layout: _FigureLayout) -> bool:
    """Return whether (width, height) in pixels fits whole panels, in a column count that `layout` allows."""
    panel_counts = []
    for pixel_count, margin, panel_size in zip(pixel_counts, layout.margins, layout.panel_size, strict=True):
        panel_count = round((pixel_count / dpi - margin) / panel_size)
        if abs(dpi * (margin + panel_size * panel_count) - pixel_count) > _SIZE_TOLERANCE_PIXELS:
            return False
        panel_counts.append(panel_count)
    return panel_counts[0] in layout.column_counts
