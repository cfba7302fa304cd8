import numpy as np
import pytest
import torch
from scipy.constants import speed_of_light

import invscat
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.inversion.methods import eroded_guess
from invscat.inversion.regularization.admm import AdmmSolver
from invscat.problem.phantoms import Ball, create_austria_profile, rasterize_balls
from tests.cases import create_core_mask, create_small_setup, rasterize_ball
from tests.series import compute_cylinder_fields

RING16 = invscat.load_setup("ring16")


def reconstruct_scene(scene, setup, noise=0.02, **options):
    return invscat.reconstruct(invscat.simulate(scene, setup, noise=noise), **options)


def compute_core_median(image, setup):
    return np.median(image[create_core_mask(setup)])


@pytest.mark.parametrize(
    ("balls", "max_rmse"),
    [
        (create_austria_profile(2), 0.04),
        ([Ball((0.1, -0.15), 0.6, 2)], 0.04),
        (create_austria_profile(3), 0.2),
    ],
)
def test_multistart_recovers_strong_scatterer_at_one_frequency(balls, max_rmse):
    scene = rasterize_balls(RING16.domain.create_tiling_grid(128), balls)
    result = reconstruct_scene(scene, RING16, noise=0.05, method="gauss-newton")
    assert result.verdict == "consistent"
    assert result.stop_reason == "converged"
    truth = rasterize_balls(RING16.get_image_grid(), balls)
    assert compute_relative_rmse(result.permittivity, truth) < max_rmse


def test_te_rod_of_high_permittivity_is_imaged_within_ten_percent():
    ring = {"ring": {"count": 12, "radius": 1.6}}
    setup = create_small_setup(
        "te", domain={"size": [0.5, 0.5]}, frequencies=[300e6, 600e6], transmitters=ring
    )
    antenna_groups = (setup.transmitters, setup.receivers)
    positions = [antennas.get_positions(2) for antennas in antenna_groups]
    directions = [antennas.get_polarizations("te") for antennas in antenna_groups]
    wavenumbers = 2 * np.pi * np.array(setup.frequencies) / speed_of_light
    fields = [compute_cylinder_fields(k, 6, 0.09, (0.03, 0), *positions, *directions) for k in wavenumbers]
    result = invscat.reconstruct(np.array(fields), setup)
    core_mask = np.hypot(result.x - 0.03, result.y[:, None]) < 0.07
    assert result.permittivity[core_mask].mean() == pytest.approx(6, rel=0.1)


def test_eroded_guess_is_not_searched_at_low_contrast_in_3d(monkeypatch):
    monkeypatch.setattr(eroded_guess, "_compute_misfit", lambda *_: pytest.fail("a candidate was solved"))
    setup = create_small_setup("3d")
    result = reconstruct_scene(rasterize_ball(setup, 2), setup, method="gauss-newton", check=False)
    assert result.stop_reason == "converged"


def test_frequency_hopping_recovers_scatterer_too_strong_for_highest_frequency():
    frequencies = [600e6, 100e6, 150e6, 220e6, 300e6, 420e6]
    setup = create_small_setup(frequencies=frequencies, domain={"size": [1, 1]})
    result = reconstruct_scene(rasterize_ball(setup, 5, cells=128), setup)
    assert result.verdict == "consistent"
    assert compute_core_median(result.permittivity, setup) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize(("permittivity", "conductivity"), [(18, 0.4), (7, 0.05)])
def test_positive_and_negative_contrast_in_lossy_background(permittivity, conductivity):
    ring = {"ring": {"count": 12, "radius": 0.07}}
    setup = create_small_setup(
        frequencies=[0.6e9, 1.3e9],
        background={"permittivity": 11, "conductivity": 0.2},
        domain={"size": [0.12, 0.12], "region": "circle", "cells": [48, 48]},
        transmitters=ring,
        receivers=ring,
    )
    scene = {
        "permittivity": rasterize_ball(setup, permittivity, 11, 96),
        "conductivity": rasterize_ball(setup, conductivity, 0.2, 96),
    }
    result = reconstruct_scene(scene, setup, noise=0.01)
    assert result.verdict == "consistent"
    assert compute_core_median(result.permittivity, setup) == pytest.approx(permittivity, rel=0.05)
    assert compute_core_median(result.conductivity, setup) == pytest.approx(conductivity, abs=0.04)
    assert result.permittivity[0, 0] == 11
    assert result.conductivity[0, 0] == 0.2


def test_result_respects_setup_bounds():
    setup = create_small_setup(bounds={"permittivity": [1, 1.5], "conductivity": [0, 0]})
    result = reconstruct_scene(rasterize_ball(setup, 1.6), setup, check=False)
    assert result.permittivity.max() == pytest.approx(1.5)
    assert not result.conductivity.any()


def test_graded_medium_is_not_quantized():
    x, y = RING16.get_image_grid().get_coordinates()
    truth = 1 + 0.6 * np.exp(-((x - 0.1) ** 2 + 2 * y**2) / 0.2)
    assert compute_relative_rmse(reconstruct_scene(truth, RING16).permittivity, truth) < 0.012


@pytest.mark.parametrize(
    ("anisotropy", "modes", "components"),
    [
        ("diagonal", ("tm", "te"), {"x": 1.8, "y": 1.4, "z": 2.1}),
        ("uniaxial", ("te",), {"x": 1.6, "y": 1.6}),
        ("uniaxial", ("tm",), {"z": 1.6}),
    ],
)
def test_joint_reconstruction_returns_visible_components(anisotropy, modes, components):
    setups = [create_small_setup(mode) for mode in modes]
    expected = {f"permittivity_{axis}": value for axis, value in components.items()}
    scene = {name: rasterize_ball(setups[0], value, cells=64) for name, value in expected.items()}
    measurements = [invscat.simulate(scene, setup, noise=0.02) for setup in setups]
    result = invscat.reconstruct(measurements, anisotropy=anisotropy)
    assert set(result.images) == {*scene, "conductivity", "uncertainty"}
    for name, value in expected.items():
        assert compute_core_median(result.images[name], setups[0]) == pytest.approx(value, rel=0.04)


def test_rectangular_offset_domain_keeps_its_axes():
    setup = create_small_setup(domain={"size": [1.2, 0.8], "center": [0.2, -0.1], "cells": [36, 24]})
    scene = rasterize_balls(setup.domain.create_tiling_grid(72), [Ball((0.5, -0.2), 0.2, 1.5)])
    result = reconstruct_scene(scene, setup)
    contrast = result.permittivity - 1
    assert contrast.shape == (24, 36)
    assert np.average(result.x, weights=contrast.sum(axis=0)) == pytest.approx(0.5, abs=0.02)
    assert np.average(result.y, weights=contrast.sum(axis=1)) == pytest.approx(-0.2, abs=0.02)


def test_dipoles_close_to_lossy_region():
    ring = {"ring": {"count": 16, "radius": 0.56}}
    setup = create_small_setup(
        "te",
        background={"permittivity": 4, "conductivity": 0.02},
        domain={"size": [1, 1], "region": "circle"},
        transmitters=ring,
        receivers=ring,
    )
    result = reconstruct_scene(rasterize_ball(setup, 5.6, 4, 128), setup)
    assert result.verdict == "consistent"
    assert compute_core_median(result.permittivity, setup) == pytest.approx(5.6, rel=0.06)


def test_noise_free_data_give_smooth_interior():
    setup = create_small_setup(frequencies=[150e6, 300e6], domain={"size": [1, 1]})
    result = reconstruct_scene(rasterize_ball(setup, 2, cells=128), setup, noise=0)
    assert abs(result.permittivity[create_core_mask(setup)] - 2).max() < 0.15


def test_image_that_shrinks_towards_zero_becomes_zero(monkeypatch):
    """The default penalty grows as the image shrinks, so a change below the noise can collapse."""
    minimize = AdmmSolver.minimize
    monkeypatch.setattr(AdmmSolver, "minimize", lambda *arguments, **_options: 1e-22 * minimize(*arguments))
    setup = create_small_setup()
    # With its own weight, the method's image is not replaced by a fit of balls.
    method = invscat.GaussNewton(weight=2)
    result = reconstruct_scene(
        rasterize_ball(setup, 1.1), setup, method=method, expected_misfit=0.6, check=False
    )
    assert (result.permittivity == 1).all()


class Smoothness(invscat.Regularizer):
    def compute_value(self, parameters):
        return parameters.diff(dim=1).square().sum() + parameters.diff(dim=2).square().sum()


def test_larger_regularizer_weight_lowers_its_value_and_raises_misfit():
    setup = create_small_setup()
    measurement = invscat.simulate(rasterize_ball(setup, 1.3), setup, noise=0.02)
    weak, strong = (
        invscat.reconstruct(
            measurement,
            method=invscat.GaussNewton(regularizer=Smoothness(), weight=weight, max_iterations=4),
            check=False,
        )
        for weight in (10, 10000)
    )
    weak_value, strong_value = (
        Smoothness().compute_value(torch.from_numpy(result.permittivity)[None]) for result in (weak, strong)
    )
    assert weak.verdict == "consistent"
    assert strong_value < 0.7 * weak_value
    assert strong.misfit > 2 * weak.misfit


def test_disabling_edge_refinement_skips_its_stages():
    setup = create_small_setup()
    measurement = invscat.simulate(rasterize_ball(setup), setup, noise=0.02)
    default_stages, plain_stages = (
        {record.stage for record in invscat.reconstruct(measurement, method=method).history}
        for method in (invscat.GaussNewton(), invscat.GaussNewton(sharpen_edges=False))
    )
    assert default_stages - plain_stages == {"Boundary smoothing", "Material levels"}
