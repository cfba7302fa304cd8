"""The scenes of the built-in families, and the choice between a family and a directory of the same name."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import invscat
from invscat.learning.datasets import mnist
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.scene_families import SCENE_FAMILIES
from invscat.learning.datasets.scene_generators import create_scene_generator
from tests.cases import create_small_setup, get_data_path

UNIAXIAL_SETUP = invscat.load_setup("uniaxial-te")


def render_uniaxial_scene(index, **options):
    config = DatasetConfig(scenes="uniaxial", permittivity=(1.5, 2), **options)
    generator = create_scene_generator(config, UNIAXIAL_SETUP)
    return generator.render_truth(generator.sample_scene(index))


@given(
    st.sampled_from(["cylinders", "general"]), st.integers(0, 10**6), st.sampled_from(["circle", "rectangle"])
)
def test_shapes_stay_within_the_range_and_the_region(family_name, index, region):
    domain = {"size": [0.2, 0.3], "cells": [32, 48], "center": [0.02, 0], "region": region}
    setup = create_small_setup(domain=domain, background={"permittivity": 30, "conductivity": 0.2})
    grid = setup.get_image_grid()
    generator = create_scene_generator(DatasetConfig(scenes=family_name, permittivity=(10, 20)), setup)
    permittivity = generator.sample_scene(index)(grid, False).arrays["permittivity"]
    assert 9.999 < permittivity.min() < 30 == permittivity.max()
    assert (permittivity[~setup.domain.compute_region_mask(grid)] == 30).all()


@given(st.integers(0, 10**6), st.sampled_from([None, 10]))
def test_uniaxial_objects_follow_the_protocol(index, object_count):
    image_x, image_y, image_z = render_uniaxial_scene(index, objects=object_count).arrays.values()
    assert np.array_equal(image_x, image_y)
    assert not np.allclose(image_x, image_z)
    assert all(1.5 <= image.max() <= 2.0001 for image in (image_x, image_z))
    # The central 0.16 m ends within the fourth cell from each edge.
    assert (image_x > 1).sum() == (image_x[3:-3, 3:-3] > 1).sum() >= 12


def test_fixed_objects_recur_at_other_positions_in_both_splits():
    original = render_uniaxial_scene(3, objects=10).get_permittivity("z")
    expected_contrast_sum = pytest.approx((original - 1).sum(), rel=0.01)
    for index, split in ((13, "train"), (3, "test")):
        shifted = render_uniaxial_scene(index, objects=10, split=split).get_permittivity("z")
        assert (shifted - 1).sum() == expected_contrast_sum
        assert not np.allclose(original, shifted, atol=0.05)
    unseen = render_uniaxial_scene(3, split="test").get_permittivity("z")
    assert (unseen - 1).sum() != expected_contrast_sum


def test_2d_test_digits_follow_the_protocol():
    directory = get_data_path("mnist")
    setup = invscat.load_setup("ring16")
    generator = create_scene_generator(DatasetConfig(scenes="digits", split="test"), setup, directory)
    assert generator.config.count == 1200
    digit = torch.tensor(mnist.load_digits("test", directory)[9592] / 255)[None, None]
    gray_levels = torch.nn.functional.interpolate(digit, size=64, mode="bilinear")[0, 0].numpy()[::-1]
    contrast = generator.sample_scene(1199)(setup.get_image_grid(), True).arrays["permittivity"] - 1
    scale = contrast.max() / gray_levels.max()
    assert 1 <= scale <= 1.5
    assert np.allclose(contrast, scale * gray_levels, atol=1e-6)


def test_3d_test_digits_are_the_first_thousand():
    setup = invscat.load_setup("sphere1")
    generator = create_scene_generator(
        DatasetConfig(scenes="digits", split="test"), setup, get_data_path("mnist")
    )
    assert generator.config.count == 1000
    scene = generator.sample_scene(2)
    image = generator.render_truth(scene).arrays["permittivity"]
    assert set(np.unique(image)) == {1, 2}
    # MNIST's third test digit is a narrow 1.
    _, y_indices, _ = np.nonzero(image == 2)
    assert np.ptp(y_indices) + 1 < 12
    fine_image = scene(setup.domain.create_tiling_grid(50), False).arrays["permittivity"]
    assert np.array_equal(fine_image[::2, 1::2, ::2], image)


@pytest.mark.parametrize("name", SCENE_FAMILIES)
def test_directory_named_like_a_family_gives_the_users_scenes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.kron([[0, 63], [127, 255]], np.ones((6, 6))).astype(np.uint8)
    for directory in (Path(name), Path("pictures")):
        directory.mkdir()
        Image.fromarray(pixels).save(directory / "a.png")
    options = {"count": 2, "workers": 1}
    expected = invscat.dataset("pictures", create_small_setup(), "expected.h5", **options)
    for index, source in enumerate([f"./{name}", Path(name)]):
        dataset = invscat.dataset(source, create_small_setup(), f"{index}.h5", **options)
        assert np.array_equal(dataset.arrays["permittivity"], expected.arrays["permittivity"])
        assert dataset.config.scenes == name
        assert dataset.config.family_name == ""
    with pytest.raises(invscat.InputError, match=f"Give ./{name} for the directory"):
        invscat.dataset(name, create_small_setup(), "ambiguous.h5", **options)


def test_output_directory_does_not_shadow_a_family(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rods").mkdir()
    assert invscat.dataset("rods", create_small_setup(), "rods/a.h5", count=1).config.family_name == "rods"
