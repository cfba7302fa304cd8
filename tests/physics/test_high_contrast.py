"""TE and 3D at the permittivity of water and of metals, and the error control of `simulate`."""

import numpy as np
import pytest

import invscat
from invscat.physics import symmetric_system
from invscat.physics.two_grid_preconditioner import TwoGridPreconditioner
from invscat.problem import grid
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball
from tests.references import create_ball_case


@pytest.mark.parametrize(
    ("mode", "permittivity", "radius", "cell_count", "max_error"),
    [
        ("te", 78 + 4j, 0.055, 64, 0.05),
        ("te", 55 + 18j, 0.1, 48, 0.05),
        ("te", 1 + 2000j, 0.09, 48, 0.05),
        ("3d", 70 + 6j, 0.07, 20, 0.1),
    ],
)
def test_high_contrast_matches_series(mode, permittivity, radius, cell_count, max_error):
    setup, scene, expected = create_ball_case(mode, permittivity, radius, cell_count)
    assert compute_relative_error(invscat.simulate(scene, setup).scattered[0], expected) < max_error


@pytest.mark.parametrize("tolerance", [0.03, 0.01])
def test_error_meets_tolerance_near_resonance(tolerance):
    setup, scene, _ = create_ball_case("te", 33 + 0.3j, 0.105, 26)
    measurement = invscat.simulate(scene, setup, tolerance=tolerance)
    expected = invscat.simulate(scene, setup, cells=26 * 8).scattered
    assert measurement.provenance["estimated_error"] <= tolerance
    assert compute_relative_error(measurement.scattered, expected) < tolerance


def test_tolerance_above_cell_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 80**2)
    setup, scene, _ = create_ball_case("te", 33 + 0.3j, 0.105, 26)
    with pytest.raises(invscat.InputError, match=r"estimated error.*`tolerance=0\.001`"):
        invscat.simulate(scene, setup, tolerance=0.001)


def test_stagnating_preconditioner_falls_back_to_symmetric_form(monkeypatch):
    setup, scene, _ = create_ball_case("te", 25, 0.05, 16)
    expected = invscat.simulate(scene, setup, cells=16).scattered
    monkeypatch.setattr(TwoGridPreconditioner, "__call__", lambda _, residual: 0 * residual)
    assert compute_relative_error(invscat.simulate(scene, setup, cells=16).scattered, expected) < 1e-3


def test_empty_scene_batched_with_high_contrast_has_zero_fields():
    setup, scene, _ = create_ball_case("te", 78, 0.03, 12)
    physics = invscat.Physics(setup, cells=12)
    images = np.stack([scene["permittivity"], np.ones((12, 12))])
    fields = physics(images)
    assert compute_relative_error(fields[0], physics(images[0])) < 1e-3
    assert not fields[1].any()


@pytest.mark.parametrize(("mode", "cell_count"), [("tm", 20), ("te", 14), ("3d", 6)])
def test_factorized_metal_matches_cocr(mode, cell_count, monkeypatch):
    setup = create_small_setup(mode, transmitters={"ring": {"count": 2, "radius": 2}})
    conductivity = rasterize_ball(setup, 30.0, background=0.0, cells=cell_count)
    permittivity = np.ones_like(conductivity)
    physics = invscat.Physics(setup, cells=cell_count, precision="double")
    with monkeypatch.context() as patch:
        patch.setattr(symmetric_system, "_MAX_FACTORIZED_UNKNOWNS", 0)
        expected = physics(permittivity, conductivity)
    monkeypatch.setattr(symmetric_system, "_FACTORIZATION_SPEED_RATIO", np.inf)
    monkeypatch.delattr(symmetric_system, "solve_cocr")
    assert compute_relative_error(physics(permittivity, conductivity), expected) < 1e-7
