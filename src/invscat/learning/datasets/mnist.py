"""MNIST digits (LeCun, Cortes and Burges), from a directory or a download, and their augmentation."""

import gzip
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from invscat.errors import InputError, prefix_errors
from invscat.io.array_files import translate_read_errors
from invscat.io.filesystem import find_data_directory
from invscat.learning.datasets.picture_readers import ByteArray
from invscat.linalg.kronecker import build_lagrange_matrix
from invscat.problem.array_types import FloatArray


class ImageFile(NamedTuple):
    """An IDX file. `md5` is that of the decompressed content, so it is independent of the compression."""

    name: str
    md5: str


MIRROR_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
IMAGE_FILES = {
    "train": ImageFile("train-images-idx3-ubyte", "6bbc9ace898e44ae57da46a324031adb"),
    "test": ImageFile("t10k-images-idx3-ubyte", "2646ac647ad5339dbf082846283269ea"),
}
# The IDX format: four 32-bit integers, and then images of 28 x 28 bytes.
_HEADER_BYTES = 16
_IMAGE_SIDE = 28
# Bounds the decompression. The training file has 47 MB.
_MAX_FILE_BYTES = 2**26

# Standard deviations of the distortions. Empirical: they trade variety against likeness to MNIST.
_VERTICAL_SHEAR_SD = 0.1
_HORIZONTAL_SHEAR_SD = 0.11
_HORIZONTAL_STRETCH_SD = 0.08
_ROW_DISPLACEMENT_SD = 0.7  # In pixels.
_COLUMN_DISPLACEMENT_SD = 0.6
_LOG_GAMMA_SD = 0.12
# The elastic displacement is a cubic interpolant of this many random values along each side.
_CONTROL_POINT_COUNT = 5
# Interpolation softens strokes and leaves faint ripples. Empirical: this gray range is scaled to 0 to 1.
_BLACK_LEVEL = 0.03
_GRAY_RANGE = 0.95

_CONTROL_TO_PIXELS = build_lagrange_matrix(
    _CONTROL_POINT_COUNT, np.linspace(0, _CONTROL_POINT_COUNT - 1, _IMAGE_SIDE), order=4
)
_ROWS, _COLUMNS = np.indices((_IMAGE_SIDE, _IMAGE_SIDE), dtype=float)


def load_digits(split: str, source: str | Path | None = None) -> ByteArray:
    """Return the images (N, 28, 28) of the split "train" or "test", top row first.

    Args:
        source: a directory or a mirror's URL; by default $INVSCAT_DATA/mnist, or else `MIRROR_URL`.
    """
    image_file = IMAGE_FILES[split]
    source = source or find_data_directory("mnist") or MIRROR_URL
    if not str(source).startswith(("http://", "https://")):
        path = _find_file(Path(source), image_file.name)
        with prefix_errors(path):
            return _read_images(path, image_file)
    path = _download_file(f"{str(source).rstrip('/')}/{image_file.name}.gz")
    try:
        with prefix_errors(source):
            return _read_images(path, image_file)
    except InputError:
        # A corrupt download must not stay in the cache.
        path.unlink()
        raise


def augment_digit(digit: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return a random affine and elastic distortion of a digit (28, 28) with gray levels from 0 to 1.

    It keeps MNIST's normalization: the same height, and the center of mass within half a pixel of the center.
    """
    center = _IMAGE_SIDE / 2
    control_values = rng.standard_normal((2, _CONTROL_POINT_COUNT, _CONTROL_POINT_COUNT))
    row_field, column_field = _CONTROL_TO_PIXELS @ control_values @ _CONTROL_TO_PIXELS.T
    vertical_shear, horizontal_shear, stretch = rng.normal(
        0, [_VERTICAL_SHEAR_SD, _HORIZONTAL_SHEAR_SD, _HORIZONTAL_STRETCH_SD]
    )
    column_offsets = _COLUMNS - center
    row_displacements = _ROW_DISPLACEMENT_SD * row_field + vertical_shear * column_offsets
    rows = _ROWS + row_displacements * _compute_height_window(digit)
    columns = _COLUMNS + _COLUMN_DISPLACEMENT_SD * column_field
    columns += stretch * column_offsets
    columns += horizontal_shear * (_ROWS - center)

    preview = scipy.ndimage.map_coordinates(digit, [rows, columns], order=1)
    mass_row, mass_column = scipy.ndimage.center_of_mass(preview)
    columns += mass_column - center + rng.uniform(-0.5, 0.5)
    distorted = scipy.ndimage.map_coordinates(digit, [rows, columns], order=3)
    centered = scipy.ndimage.shift(distorted, [round(center - mass_row), 0], order=0)
    gray_levels = np.clip((centered - _BLACK_LEVEL) / _GRAY_RANGE, 0, digit.max())
    return gray_levels ** np.exp(rng.normal(0, _LOG_GAMMA_SD))


def _compute_height_window(digit: FloatArray) -> FloatArray:
    """Return max(1 - h⁴, 0), where h runs from -1 just above the digit to 1 just below it."""
    occupied_rows = np.flatnonzero(digit.any(axis=1))
    middle_row = (occupied_rows[0] + occupied_rows[-1]) / 2
    half_height = (occupied_rows[-1] - occupied_rows[0]) / 2 + 1
    heights = (_ROWS - middle_row) / half_height
    return np.maximum(1 - heights**4, 0)


def _read_images(path: Path, image_file: ImageFile) -> ByteArray:
    is_compressed = path.suffix.lower() == ".gz"
    with translate_read_errors(path), gzip.open(path) if is_compressed else path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES)
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != image_file.md5:
        raise InputError(
            f"{image_file.name} has the wrong hash, so it is not MNIST's file. Get it from another source."
        )
    return np.frombuffer(content, np.uint8, offset=_HEADER_BYTES).reshape(-1, _IMAGE_SIDE, _IMAGE_SIDE)


def _find_file(directory: Path, name: str) -> Path:
    for path in sorted(directory.glob("*")):
        # Some archives have a dot in place of the hyphen before "idx3".
        normalized_name = path.name.lower().removesuffix(".gz").replace(".", "-")
        if path.is_file() and normalized_name == name:
            return path
    raise InputError(f"{directory}: it holds no {name} or {name}.gz. Give MNIST's directory as `mnist=`.")


def _download_file(url: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, known_hash=None, path=pooch.os_cache("invscat")))
    except OSError as error:
        raise InputError(
            f"{url} could not be downloaded ({type(error).__name__}). Give MNIST's directory as `mnist=`."
        ) from error
