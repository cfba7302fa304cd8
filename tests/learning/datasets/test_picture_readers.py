"""The user's pictures: orientation, color modes, sample types and white levels."""

import numpy as np
import pytest
from PIL import Image

import invscat
from invscat.learning.datasets.picture_readers import read_pictures
from tests.cases import create_small_setup

GRAY_LEVELS = np.kron([[0, 0.25], [0.5, 1]], np.ones((16, 16)))


def read_gray_levels(directory):
    return read_pictures(directory) / 255


@pytest.mark.parametrize("color_mode", ["L", "RGB", "I;16", "RGBA"])
def test_top_row_is_largest_y_and_white_is_the_object(color_mode, tmp_path):
    gray = np.zeros((32, 32), np.uint8)
    gray[2:10, 4:8] = 128
    white = np.full_like(gray, 255)
    pixels = {
        "L": gray,
        "RGB": np.dstack([gray, gray, gray]),
        "I;16": gray.astype(np.uint16) * 257,
        "RGBA": np.dstack([white, white, white, gray]),
    }
    Image.fromarray(pixels[color_mode]).save(tmp_path / "A.PNG")
    dataset = invscat.dataset(tmp_path, create_small_setup(), tmp_path / "a.h5", permittivity=(3, 3))
    assert np.allclose(dataset.arrays["permittivity"][0], 1 + gray[::-1] / 127.5, atol=0.01)


@pytest.mark.parametrize(
    ("suffix", "dtype", "white_level"),
    [
        *(("tif", "float32", level) for level in (1e-3, 1, 1.02, 255, 65535)),
        *(("tif", "int32", level) for level in (255, 65535, 2**31 - 1)),
        *((suffix, "uint16", level) for suffix in ("tif", "png") for level in (255, 1023, 4095, 65535)),
        ("tif", ">u2", 4095),
    ],
)
def test_wide_samples_are_scaled_by_their_white_level(suffix, dtype, white_level, tmp_path):
    Image.fromarray((GRAY_LEVELS * white_level).astype(dtype)).save(tmp_path / f"a.{suffix}")
    assert np.allclose(read_gray_levels(tmp_path)[0], GRAY_LEVELS, atol=0.005)


def test_unsigned_32_bit_samples_do_not_overflow(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    tifffile.imwrite(tmp_path / "a.tif", (GRAY_LEVELS * (2**32 - 1)).astype(np.uint32))
    assert np.allclose(read_gray_levels(tmp_path)[0], GRAY_LEVELS, atol=0.005)


def test_pictures_keep_their_relative_brightness(tmp_path):
    for name, peak in {"a": 200, "b": 4095}.items():
        Image.fromarray((GRAY_LEVELS * peak).astype(np.uint16)).save(tmp_path / f"{name}.tif")
    assert read_gray_levels(tmp_path).max(axis=(1, 2)) == pytest.approx([200 / 4095, 1], abs=0.005)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(np.full((4, 4), np.nan, np.float32), "NaN"), (np.eye(4, dtype=np.uint8), "brightest pixel is 1 of")],
)
def test_reader_rejects_unusable_gray_levels(pixels, message, tmp_path):
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    with pytest.raises(invscat.InputError, match=message):
        read_pictures(tmp_path)
