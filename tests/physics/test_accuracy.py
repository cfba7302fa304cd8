"""The solver against exact series and published fields."""

import numpy as np
import pytest
from scipy.constants import epsilon_0, speed_of_light

import invscat
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import compute_relative_error, create_small_setup, get_data_path
from tests.references import compute_anisotropic_error, compute_series_error, compute_wei_chen_errors
from tests.series import compute_cylinder_fields


@pytest.mark.parametrize(
    ("mode", "permittivity", "background", "cell_counts", "max_error"),
    [
        ("tm", 2, 1, (32, 64, 128), 0.005),
        ("tm", 2 + 0.7j, 1, (32, 64, 128), 0.005),
        ("tm", 1, 3 + 0.3j, (32, 64, 128), 0.005),
        ("te", 2, 1, (32, 64, 128), 0.01),
        ("te", 3 + 1j, 2 + 0.2j, (32, 64, 128), 0.01),
        ("3d", 2, 1, (16, 25, 40), 0.035),
    ],
)
def test_fields_converge_to_exact_series(mode, permittivity, background, cell_counts, max_error):
    errors = [compute_series_error(mode, permittivity, cells, background) for cells in cell_counts]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < max_error


@pytest.mark.parametrize("permittivity_ratios", [(2.5, 1.3), (1, 2)])
def test_anisotropic_fields_converge_to_exact_series(permittivity_ratios):
    errors = [compute_anisotropic_error(permittivity_ratios, cells) for cells in (48, 96, 192)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01


def test_air_in_water_has_no_lattice_resonance():
    assert compute_series_error("te", 0.02, 64) < 0.015


def test_debye_background_matches_series_at_each_frequency():
    liquid = {"debye": {"static": 25, "infinite": 4, "relaxation_time": 1.6e-10}, "conductivity": 0.02}
    ring = {"ring": {"count": 8, "radius": 0.1}}
    setup = create_small_setup(
        frequencies=[0.5e9, 1.5e9],
        background=liquid,
        domain={"size": [0.1, 0.1]},
        transmitters=ring,
        receivers=ring,
    )
    air_fraction = rasterize_balls(setup.domain.create_tiling_grid(96), [Ball((0.01, 0), 0.02, 1)], 0)
    medium = setup.get_media()[0]
    scene = {
        "permittivity": air_fraction + (1 - air_fraction) * medium.permittivity,
        "conductivity": (1 - air_fraction) * medium.conductivity,
    }
    positions = setup.receivers.get_positions(2)
    for frequency, actual in zip(setup.frequencies, invscat.simulate(scene, setup).scattered, strict=True):
        angular_frequency = 2 * np.pi * frequency
        background = 4 + 21 / (1 - 1j * angular_frequency * 1.6e-10) + 0.02j / (angular_frequency * epsilon_0)
        wavenumber = angular_frequency / speed_of_light * background**0.5
        expected = compute_cylinder_fields(wavenumber, 1 / background, 0.02, (0.01, 0), positions, positions)
        assert compute_relative_error(actual, expected) < 0.01


def test_antennas_in_corners_of_circular_region_match_series():
    ring = {"ring": {"count": 8, "radius": 0.55}}
    setup = create_small_setup(domain={"size": [1, 1], "region": "circle"}, transmitters=ring, receivers=ring)
    scene = rasterize_balls(setup.domain.create_tiling_grid(64), [Ball((0.1, 0), 0.3, 2)])
    positions = setup.receivers.get_positions(2)
    expected = compute_cylinder_fields(
        setup.get_media()[0].wavenumber, 2, 0.3, (0.1, 0), positions, positions
    )
    assert compute_relative_error(invscat.simulate(scene, setup).scattered[0], expected) < 0.01


@pytest.mark.parametrize("mode", ["tm", "te"])
def test_plane_wave_equals_distant_source_normalized_at_origin(mode):
    setup = create_small_setup(mode, transmitters={"kind": "plane", "ring": {"count": 5, "radius": 0.1}})
    scene = rasterize_balls(setup.domain.create_tiling_grid(64), [Ball((0.1, 0.2), 0.25, 1.5)])
    wavenumber = setup.get_media()[0].wavenumber.real
    source_distance = 1e4
    sources = source_distance / 0.1 * setup.transmitters.get_positions(2)
    receivers = setup.receivers.get_positions(2)
    # The polarizations are ẑ × (propagation direction) for sources, and ẑ × r̂ for receivers.
    rotation = np.array([[0, 1], [-1, 0]])
    directions = [-sources @ rotation / source_distance, receivers @ rotation / 1.6] if mode == "te" else []
    phase = wavenumber * source_distance
    field_at_origin = 0.25j * np.sqrt(2 / (np.pi * phase)) * np.exp(1j * (phase - np.pi / 4))
    expected = compute_cylinder_fields(wavenumber, 1.5, 0.25, (0.1, 0.2), sources, receivers, *directions)
    assert (
        compute_relative_error(invscat.simulate(scene, setup).scattered[0], expected / field_at_origin) < 0.01
    )


def test_fields_match_wei_chen_dataset():
    assert compute_wei_chen_errors(get_data_path("wei-chen/Forward_Circ1.mat"), 20).max() < 0.02
