"""The multipole series of balls, against series and a solver that share no code with it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.reference_solver import compute_reference_fields
from invscat.physics.ball_series import BallSeries
from tests.cases import MODES, compute_relative_error, create_small_setup
from tests.series import compute_cylinder_fields, compute_sphere_fields

LIQUID = {"permittivity": 2, "conductivity": 0.005}
SETUPS = {mode: create_small_setup(mode, background=LIQUID) for mode in MODES}
MEDIUM = SETUPS["tm"].get_media()[0]


def compute_series_fields(setup, centers, radii, contrasts):
    series = BallSeries.from_radius(setup, MEDIUM.wavenumber, max(radii))
    return series.compute_fields(np.array(centers), np.array(radii), np.array(contrasts, complex))


@given(st.sampled_from(["tm", "te"]), st.floats(0.01, 0.4), st.floats(1.1, 60), st.floats(0, 100))
def test_cylinder_matches_independent_series(mode, radius, real_ratio, imaginary_ratio):
    setup = SETUPS[mode]
    ratio = complex(real_ratio, imaginary_ratio)
    positions = setup.receivers.get_positions(2)
    directions = [setup.receivers.get_polarizations(mode)] * 2 if mode == "te" else []
    center = (0.1, -0.05)
    expected = compute_cylinder_fields(
        MEDIUM.wavenumber, ratio, radius, center, positions, positions, *directions
    )
    assert (
        compute_relative_error(compute_series_fields(setup, [center], [radius], [ratio - 1]), expected) < 0.01
    )


def test_sphere_under_axial_plane_wave_matches_mie_series():
    source = {"kind": "plane", "positions": [[0, 0, -2]], "directions": [[1, 0, 0]]}
    setup = SETUPS["3d"].replace(transmitters=source)
    receivers = setup.receivers
    expected = compute_sphere_fields(
        MEDIUM.wavenumber, 9 + 2j, 0.3, receivers.get_positions(3), receivers.get_polarizations("3d")
    )
    assert (
        compute_relative_error(compute_series_fields(setup, [(0, 0, 0)], [0.3], [8 + 2j])[0], expected) < 1e-3
    )


@pytest.mark.parametrize("mode", ["tm", "te"])
def test_plane_wave_is_limit_of_distant_source(mode):
    vacuum = create_small_setup(mode)
    wavenumber = vacuum.get_media()[0].wavenumber
    ring = {"count": 3, "radius": 1e5}
    plane, distant = (
        BallSeries.from_radius(
            vacuum.replace(transmitters={"kind": kind, "ring": ring}), wavenumber, 0.3
        ).compute_fields(np.array([[0.1, -0.05]]), np.array([0.3]), np.array([2 + 1j]))
        for kind in ("plane", None)
    )
    phase = wavenumber * ring["radius"]
    # In TE a plane wave is polarized along ẑ × k̂, and a dipole along ẑ × r̂ = -ẑ × k̂.
    incident = (1 if mode == "tm" else -1) * np.exp(1j * (phase + np.pi / 4)) / np.sqrt(8 * np.pi * phase)
    assert compute_relative_error(incident * plane, distant) < 1e-3


@pytest.mark.parametrize("mode", MODES)
def test_balls_match_reference_solver(mode):
    setup = SETUPS[mode]
    bodies = [Body(center=(0.1, -0.05, 0.07)[: setup.ndim], radius=0.25, permittivity=10, conductivity=0.05)]
    if setup.ndim == 2:
        bodies.append(Body(center=(-0.3, 0.25), radius=0.15, permittivity=6, conductivity=0))
    fields = compute_series_fields(
        setup,
        [body.center for body in bodies],
        [body.radius for body in bodies],
        [MEDIUM.compute_contrast(body.permittivity, body.conductivity) for body in bodies],
    )
    assert compute_relative_error(fields, compute_reference_fields(setup, bodies)[0]) < 1e-3
