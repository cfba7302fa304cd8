"""Reading the user's pictures as 8-bit gray levels, in which black is the background."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from invscat import limits
from invscat.errors import InputError, prefix_errors
from invscat.io.array_files import translate_read_errors

if TYPE_CHECKING:
    from PIL.Image import Image

type ByteArray = NDArray[np.uint8]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
WHITE_BYTE = 2**8 - 1
# `MAX_VALUES` counts values of 8 bytes, and a pixel has one.
_MAX_PIXEL_COUNT = 8 * limits.MAX_VALUES
# Larger pictures are reduced, because solver grids are rarely finer.
_MAX_PICTURE_SIDE = 256
# The usual white levels: 1 for floats and masks, and the bit depths of sensors and of integer types.
_WHITE_LEVELS = tuple(2**bits - 1 for bits in (1, 8, 10, 12, 14, 16, 24, 31, 32))
# Pictures whose peak is below this fraction of a white level were not scaled to that level.
_MIN_PEAK_FRACTION = 1 / 8
# An 8-bit peak below this is a mask of labels, or 12-bit color, of which Pillow keeps the high byte.
_MIN_BYTE_PEAK = 16
# The value of TIFF's SampleFormat tag for signed integers.
_TIFF_SIGNED_INTEGER = 2


def read_pictures(source: Path) -> ByteArray:
    """Return the gray levels (N, rows, columns) of a file or a directory, resized to the first picture's."""
    from PIL.Image import Resampling

    candidates = sorted(source.iterdir()) if source.is_dir() else [source]
    paths = [path for path in candidates if is_picture_path(path)]
    if not paths:
        raise InputError(f"the directory holds no pictures. Give {', '.join(PICTURE_SUFFIXES)} files.")
    white_levels = _infer_white_levels(paths)
    first_width, first_height = _read_gray_image(paths[0], white_levels).size
    width = min(first_width, _MAX_PICTURE_SIDE)
    height = min(first_height, _MAX_PICTURE_SIDE)
    limits.check_limit(len(paths) * width * height, _MAX_PIXEL_COUNT, "pixels", "Use fewer pictures.")
    pictures = np.empty((len(paths), height, width), np.uint8)
    for index, path in enumerate(paths):
        image = _read_gray_image(path, white_levels)
        pictures[index] = np.asarray(image.resize((width, height), Resampling.BILINEAR))
    peak = int(pictures.max())
    if 0 < peak < _MIN_BYTE_PEAK:
        raise InputError(
            f"the brightest pixel is {peak} of {WHITE_BYTE}, so the scenes would be almost empty. "
            "Save greyscale pictures in which the objects are white."
        )
    return pictures


def is_picture_path(path: Path) -> bool:
    """Return whether `path` has a picture's suffix and is not hidden."""
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")


@contextmanager
def _open_image(path: Path) -> Iterator[Image]:
    import PIL.Image

    with prefix_errors(path.name), translate_read_errors(path), PIL.Image.open(path) as image:
        yield image


def _read_gray_image(path: Path, white_levels: Mapping[str, float]) -> Image:
    import PIL.Image
    import PIL.ImageOps

    with _open_image(path) as stored_image:
        image = PIL.ImageOps.exif_transpose(stored_image)
        if _has_wide_samples(stored_image):
            sample_type = _get_sample_type(stored_image)
            samples = np.asarray(image).astype(sample_type)
            gray_levels = WHITE_BYTE * np.clip(samples / white_levels[sample_type], 0, 1)
            image = PIL.Image.fromarray(gray_levels.round().astype(np.uint8))
        # Transparent pixels count as background.
        background = PIL.Image.new("RGBA", image.size, "black")
        return PIL.Image.alpha_composite(background, image.convert("RGBA")).convert("L")


def _has_wide_samples(image: Image) -> bool:
    """Return whether `image` is grayscale with more than 8 bits per pixel."""
    return image.mode.startswith(("I", "F"))


def _get_sample_type(image: Image) -> str:
    """Return the NumPy type of wide samples. Pillow reads a TIFF's unsigned 32-bit integers as signed."""
    from PIL.TiffImagePlugin import SAMPLEFORMAT

    if image.mode != "I":
        return "float32" if image.mode == "F" else "uint16"
    sample_formats = getattr(image, "tag_v2", {}).get(SAMPLEFORMAT, ())
    return "int32" if _TIFF_SIGNED_INTEGER in sample_formats else "uint32"


def _infer_white_levels(paths: Sequence[Path]) -> dict[str, float]:
    """Return the value of white for each wide sample type, which a file does not state.

    All pictures of a type share one level, so that they keep their relative brightness.
    """
    peaks: dict[str, float] = {}
    for path in paths:
        with _open_image(path) as image:
            if not _has_wide_samples(image):
                continue
            sample_type = _get_sample_type(image)
            samples = np.asarray(image).astype(sample_type)
            if not np.isfinite(samples).all():
                raise InputError("it has NaN or infinite pixels. Set them to 0, which is the background.")
            peaks[sample_type] = max(peaks.get(sample_type, 0), float(samples.max()))
    return {sample_type: _choose_white_level(peak) for sample_type, peak in peaks.items()}


def _choose_white_level(peak: float) -> float:
    """Return the lowest usual level that is near `peak` and not below it; if there is none, `peak`."""
    for level in _WHITE_LEVELS:
        if _MIN_PEAK_FRACTION * level <= peak <= level:
            return level
    return peak if peak > 0 else 1.0
