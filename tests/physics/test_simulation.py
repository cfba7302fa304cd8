"""`simulate`: noise, grid selection, masks, anisotropy and invalid input."""

import numpy as np
import pytest
import torch

import invscat
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball

SETUP = create_small_setup()
IMAGE = rasterize_ball(SETUP)


def test_noise_is_seeded_and_relative_to_each_scene_and_frequency():
    setup = create_small_setup(frequencies=[100e6, 400e6], receivers={"ring": {"count": 200, "radius": 2}})
    scenes = np.array([IMAGE, rasterize_ball(SETUP, 1.01)])
    noiseless = invscat.simulate(scenes, setup).scattered
    noisy = invscat.simulate(scenes, setup, noise=0.1, seed=1).scattered
    assert np.array_equal(noisy, invscat.simulate(scenes, setup, noise=0.1, seed=1).scattered)
    assert not np.array_equal(noisy, invscat.simulate(scenes, setup, noise=0.1, seed=2).scattered)
    noise_levels = np.linalg.norm(noisy - noiseless, axis=(2, 3)) / np.linalg.norm(noiseless, axis=(2, 3))
    assert noise_levels == pytest.approx(np.full((2, 2), 0.1), rel=0.05)


def test_coarse_scene_is_subdivided_to_ten_cells_per_wavelength():
    coarse_scene = rasterize_ball(SETUP, 4, cells=8)
    expected = invscat.simulate(np.kron(coarse_scene, np.ones((3, 3))), SETUP).scattered
    assert compute_relative_error(invscat.simulate(coarse_scene, SETUP).scattered, expected) < 1e-4
    assert compute_relative_error(invscat.simulate(coarse_scene, SETUP, cells=8).scattered, expected) > 0.01


@pytest.mark.parametrize("seed", range(6))
def test_estimated_error_bounds_error_of_weak_backscatter(seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 0.8, 4)
    antennas = {"positions": 3 * np.c_[np.cos(angles), np.sin(angles)]}
    setup = create_small_setup(
        frequencies=[rng.uniform(100e6, 450e6)], transmitters=antennas, receivers=antennas
    )
    scene = 1 + rng.uniform(0.01, 1) * (rng.random((32, 32)) < rng.uniform(0.1, 1))
    measurement = invscat.simulate(scene, setup)
    error = compute_relative_error(measurement.scattered, invscat.simulate(scene, setup, cells=128).scattered)
    assert error <= measurement.provenance["estimated_error"] <= 0.03


def test_unmeasured_pairs_are_nan():
    setup = create_small_setup(pairs={"min_angle": 30, "exclude": [[0, 7]]})
    nan_mask = np.isnan(invscat.simulate(IMAGE, setup, noise=0.1).scattered[0])
    assert list(np.flatnonzero(nan_mask[0])) == [0, 1, 7, 13]
    assert nan_mask.sum() == 14 * 3 + 1


def test_conductivity_defaults_to_background():
    setup = create_small_setup(background={"permittivity": 2, "conductivity": 0.01})
    actual = invscat.simulate(torch.tensor(IMAGE), setup)
    expected = invscat.simulate({"permittivity": IMAGE, "conductivity": np.full_like(IMAGE, 0.01)}, setup)
    assert np.array_equal(actual.scattered, expected.scattered)


def test_each_polarization_depends_on_matching_tensor_component():
    background = np.ones_like(IMAGE)
    scene = {"permittivity_x": background, "permittivity_y": 1 + 0.01 * (IMAGE - 1), "permittivity_z": IMAGE}
    assert np.array_equal(invscat.simulate(scene, SETUP).scattered, invscat.simulate(IMAGE, SETUP).scattered)
    # The wave from +x has its field along y, and the one from +y along x.
    setup = create_small_setup("te", transmitters={"kind": "plane", "ring": {"count": 4, "radius": 2}})
    y_polarized_norm, x_polarized_norm = np.linalg.norm(
        invscat.simulate(scene, setup).scattered[0, :2], axis=1
    )
    assert x_polarized_norm < 1e-5 * y_polarized_norm


@pytest.mark.parametrize(
    ("scene", "options", "cause"),
    [
        (IMAGE[:20], {}, "does not fit"),
        (IMAGE[0], {}, "needs 2 axes"),
        (IMAGE * np.nan, {}, "finite"),
        (IMAGE - 1, {}, "positive"),
        (IMAGE + 1j, {}, "complex"),
        (IMAGE[:0], {}, "empty"),
        ({"permittivity_x": IMAGE}, {}, "permittivity_z"),
        ({"permittivity": IMAGE, "conductivity": IMAGE[:8]}, {}, "differ in shape"),
        (1 + 1e9 * (IMAGE - 1), {}, "metal"),
        (IMAGE, {"cells": 100000}, "too many cells"),
        (IMAGE, {"cells": 1}, "too coarse"),
        (IMAGE, {"cells": 0}, "cells.*greater than"),
        (IMAGE, {"tolerance": 0}, "`tolerance=0"),
        (IMAGE, {"tolerance": float("nan")}, "tolerance"),
        (IMAGE, {"tolerance": 0.01, "cells": 32}, "only one"),
        (IMAGE, {"noise": -1}, "noise"),
        (IMAGE, {"device": "tpu"}, "not available"),
    ],
)
def test_invalid_input_error_names_cause(scene, options, cause):
    with pytest.raises(invscat.InputError, match=cause):
        invscat.simulate(scene, SETUP, **options)


def test_material_outside_circular_region_is_rejected():
    with pytest.raises(invscat.InputError, match="outside"):
        invscat.simulate(IMAGE + 1, create_small_setup(domain={"size": [1, 1], "region": "circle"}))
