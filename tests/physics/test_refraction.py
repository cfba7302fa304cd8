"""Refracted paths, against Snell's law and the position of an echo."""

import numpy as np
import pytest

import invscat
from invscat.physics.refraction import compute_refracted_paths
from tests.environments import MATERIALS, POSITION, create_bounded_setup, rasterize_rod

LOSSLESS_WALL = {"layers": [{"thickness": 0.05, "permittivity": 5.0}], "outside": {"permittivity": 1.0}}
INDICES = np.sqrt(np.array([3, 5, 1]) / 3)


@pytest.mark.parametrize("sine", [0.0, 0.2, 0.5])
def test_path_through_a_plane_wall_obeys_snells_law(sine):
    setup = create_bounded_setup("tm", "plane", LOSSLESS_WALL, background={"permittivity": 3.0})
    heights = np.array([0.2, 0.05, 0.1])
    angles = np.arcsin(sine / INDICES)
    inner = np.array([[0, POSITION - heights[0]]])
    outer = inner + np.array([heights @ np.tan(angles), heights.sum()])
    expected = INDICES @ (heights / np.cos(angles))
    assert compute_refracted_paths(setup, outer, inner).item() == pytest.approx(expected, abs=1e-5)
    assert compute_refracted_paths(setup, inner, outer).item() == pytest.approx(expected, abs=1e-5)
    assert compute_refracted_paths(setup, outer, outer + 0.3).item() == pytest.approx(INDICES[2] * 0.18**0.5)


@pytest.mark.parametrize("gap", [0.0, 0.1])
def test_radial_path_crosses_a_tank_at_the_speed_of_its_liquid(gap):
    setup = create_bounded_setup("tm", "circle", LOSSLESS_WALL, background={"permittivity": 3.0})
    direction = np.array([[np.cos(1), np.sin(1)]])
    paths = compute_refracted_paths(setup, (POSITION + 0.05 + gap) * direction, -0.05 * direction)
    assert paths.item() == pytest.approx(INDICES @ [POSITION + 0.05, 0.05, gap], abs=3e-3)


def test_delay_and_sum_finds_a_rod_under_a_surface():
    positions = np.c_[np.linspace(-0.5, 0.5, 9), np.full(9, POSITION + 0.15)]
    frequencies = np.linspace(400e6, 1000e6, 7)
    setup = create_bounded_setup("tm", "plane", MATERIALS["interface"], positions, frequencies=frequencies)
    center = np.array([0.08, 0.1])
    permittivity, _ = rasterize_rod(setup, setup.domain.create_tiling_grid(32), 1.2, 0.012, center)
    result = invscat.reconstruct(invscat.simulate(permittivity, setup, cells=32), method="das")
    assert np.linalg.norm(result.objects[0].position - center) < 0.015
