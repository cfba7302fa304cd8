"""Data sets from the user's arrays of materials."""

import numpy as np
import pytest

import invscat
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball


@pytest.fixture
def anisotropic_path(tmp_path):
    """A file with one scene that has the components x and y."""
    setup = create_small_setup("te")
    path = tmp_path / "scenes.npz"
    np.savez(
        path, permittivity_x=rasterize_ball(setup, 1.3)[None], permittivity_y=rasterize_ball(setup, 1.8)[None]
    )
    return path


def test_fields_of_arrays_match_simulate(tmp_path):
    setup = create_small_setup()
    scenes = np.array([rasterize_ball(setup, permittivity, cells=64) for permittivity in (1.3, 2.0)])
    np.savez(tmp_path / "scenes.npz", Permittivity=scenes)
    dataset = invscat.dataset(tmp_path / "scenes.npz", setup, tmp_path / "a.h5")
    assert (
        compute_relative_error(dataset.arrays["scattered"], invscat.simulate(scenes, setup).scattered) < 5e-3
    )
    assert np.allclose(dataset.arrays["permittivity"], scenes.reshape(2, 32, 2, 32, 2).mean(axis=(2, 4)))
    assert invscat.info(dataset.path)["recipe"]["permittivity"] == [1, 2]
    assert invscat.read(dataset.path).scene_count == 2


def test_arrays_determine_the_anisotropy_and_the_range(anisotropic_path, tmp_path):
    config = invscat.dataset(anisotropic_path, create_small_setup("te"), tmp_path / "a.h5", workers=1).config
    assert config.anisotropy == "diagonal"
    assert config.permittivity == pytest.approx((1, 1.8))
    assert {path.name for path in tmp_path.iterdir()} == {"scenes.npz", "a.h5"}


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [("tm", {}, "no `permittivity_z`"), ("te", {"anisotropy": "uniaxial"}, "their own materials")],
)
def test_incompatible_arrays_raise_and_write_nothing(mode, options, message, anisotropic_path, tmp_path):
    with pytest.raises(invscat.InputError, match=message):
        invscat.dataset(anisotropic_path, create_small_setup(mode), tmp_path / "a.h5", **options)
    assert list(tmp_path.iterdir()) == [anisotropic_path]
