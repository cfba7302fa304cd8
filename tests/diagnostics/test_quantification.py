"""Objects, intervals, resolution and uncertainty, for the exact fields of cylinders."""

import json

import numpy as np
import pytest

import invscat
from invscat.diagnostics.quantification import quantify_estimate
from invscat.problem.material import Material
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import create_small_setup, rasterize_ball
from tests.series import compute_cylinder_fields

TANK = {
    "frequencies": [900e6],
    "background": {"permittivity": 20.0, "conductivity": 0.2},
    "domain": {"size": [0.1, 0.1], "cells": [32, 32]},
    "transmitters": {"ring": {"count": 12, "radius": 0.1}},
    "receivers": {"ring": {"count": 12, "radius": 0.1}},
}


def measure_rod(setup, rod, conductivity=0.0, noise=0.02):
    medium = setup.get_media()[0]
    ratio = 1 + medium.compute_contrast(rod.value, conductivity)
    positions = [group.get_positions(2) for group in (setup.transmitters, setup.receivers)]
    fields = compute_cylinder_fields(medium.wavenumber, ratio, rod.radius, rod.center, *positions)
    samples = np.random.default_rng(0).normal(size=(*fields.shape, 2)) @ [1, 1j]
    return fields + noise * np.sqrt(np.mean(abs(fields) ** 2) / 2) * samples


def contains(interval, value):
    return interval[0] <= value <= interval[1]


def compute_width(item):
    return np.ptp(item.permittivity_interval) / item.permittivity


def test_large_rod_has_its_values_a_narrow_interval_and_an_uncertain_edge():
    setup = create_small_setup(domain={"size": [1.4, 1.4], "cells": [32, 32]})
    rod = Ball((0.1, -0.05), 0.5, 1.8)
    result = invscat.reconstruct(measure_rod(setup, rod, conductivity=0.004), setup)
    (item,) = result.objects
    assert item.position == pytest.approx(rod.center, abs=0.02)
    assert item.size == pytest.approx(1.0, rel=0.05)
    assert item.conductivity == pytest.approx(0.004, rel=0.2)
    assert contains(item.permittivity_interval, 1.8)
    assert compute_width(item) < 0.15
    assert 0.15 < result.resolution < 0.5

    truth = rasterize_balls(result.grid, [rod])
    is_edge = (truth > 1) & (truth < 1.79)
    assert np.mean(abs(result.permittivity - truth) <= 2 * result.uncertainty, where=truth > 1) > 0.9
    assert np.median(result.uncertainty[is_edge]) > 2 * np.median(result.uncertainty[truth > 1.79])
    (record,) = json.loads(json.dumps(result.reports[0].to_dict()))["objects"]
    assert set(record) == {"position", "size", "permittivity", "conductivity", "permittivity_interval"}


@pytest.mark.parametrize("permittivity", [8.0, 45.0])
def test_interval_of_a_small_rod_holds_the_value_that_blur_hides(permittivity):
    setup = create_small_setup(**TANK)
    fields = measure_rod(setup, Ball((0.01, -0.015), 0.005, permittivity), conductivity=0.2)
    (item,) = invscat.reconstruct(fields, setup).objects
    assert contains(item.permittivity_interval, permittivity)
    assert contains(item.permittivity_interval, item.permittivity)
    assert compute_width(item) > 0.3


def test_uncertainty_inside_an_object_agrees_with_its_bounded_interval():
    setup = create_small_setup(**TANK)
    fields = measure_rod(setup, Ball((0.01, -0.015), 0.012, 3.0), conductivity=0.2)
    result = invscat.reconstruct(fields, setup, expected_misfit=0.3)
    (item,) = result.objects
    is_inside = rasterize_balls(result.grid, [Ball(item.position, 0.25 * item.size, 2.0)]) > 1.9
    assert np.median(result.uncertainty[is_inside]) < 0.6 * np.ptp(item.permittivity_interval)


def test_unchecked_background_widens_the_interval_and_is_listed():
    true_setup = create_small_setup(**TANK | {"background": {"permittivity": 19.5, "conductivity": 0.2}})
    fields = measure_rod(true_setup, Ball((-0.01, 0.01), 0.02, 7.0), conductivity=0.2)
    setup = create_small_setup(**TANK)
    unchecked = invscat.reconstruct(fields, setup)
    measurement = invscat.Measurement(fields, true_setup, is_calibrated=True, is_convention_checked=True)
    checked = invscat.reconstruct(measurement)
    assert contains(unchecked.objects[0].permittivity_interval, 7.0)
    assert contains(checked.objects[0].permittivity_interval, 7.0)
    assert compute_width(unchecked.objects[0]) > compute_width(checked.objects[0])
    background, gain = [text for text in unchecked.assumptions if text not in checked.assumptions]
    assert "background" in background
    assert "gain" in gain


def test_blob_that_the_data_do_not_need_is_not_listed():
    setup = create_small_setup()
    rod = Ball((0.15, 0.1), 0.25, 1.6)
    image = rasterize_balls(setup.get_image_grid(), [rod, Ball((-0.35, -0.35), 0.06, 1.25)])
    result = invscat.reconstruct(measure_rod(setup, rod, noise=0.2), setup, method=lambda problem: image)
    assert result.verdict != "inconsistent"
    (item,) = result.objects
    assert item.position == pytest.approx(rod.center, abs=0.02)


def test_fewer_transmitters_give_a_coarser_resolution_and_a_wider_interval():
    rod = Ball((0.1, -0.05), 0.3, 1.5)
    results = []
    for count in (14, 1):
        setup = create_small_setup(transmitters={"ring": {"count": count, "radius": 1.6}})
        image = rasterize_balls(setup.get_image_grid(), [rod])
        results.append(
            invscat.reconstruct(measure_rod(setup, rod), setup, method=lambda _, image=image: image)
        )
    full, single = results
    assert single.resolution > 1.3 * full.resolution
    assert compute_width(single.objects[0]) > 2 * compute_width(full.objects[0])
    assert single.uncertainty.min() > full.uncertainty.min()


def test_image_that_does_not_explain_the_data_has_the_bounds_as_its_interval():
    setup = create_small_setup(bounds={"permittivity": [1.0, 6.0]})
    fields = measure_rod(setup, Ball((0.1, -0.05), 0.3, 2.0))
    result = invscat.reconstruct(fields, setup, method=lambda problem: rasterize_ball(setup, 1.2))
    assert result.verdict == "inconsistent"
    assert result.resolution is None
    assert result.objects[0].permittivity_interval == pytest.approx((1.0, 6.0))


def test_object_that_fills_the_domain_is_listed():
    setup = create_small_setup()
    scene = np.full((32, 32), 1.3)
    result = invscat.reconstruct(invscat.simulate(scene, setup, noise=0.02), method=lambda problem: scene)
    (item,) = result.objects
    assert contains(item.permittivity_interval, 1.3)


def test_anisotropic_ball_names_its_strongest_component():
    setup = create_small_setup("3d")
    in_plane = rasterize_ball(setup, 1.2)
    scene = {
        "permittivity_x": in_plane,
        "permittivity_y": in_plane,
        "permittivity_z": rasterize_ball(setup, 1.6),
    }

    def return_scene(problem):
        return invscat.Estimate(problem.parameterization.encode_material(Material(scene)))

    measurement = invscat.simulate(scene, setup, noise=0.02)
    (item,) = invscat.reconstruct(measurement, method=return_scene, anisotropy="uniaxial").objects
    assert item.component == "z"
    assert item.position == pytest.approx((0.12, -0.07, 0.05), abs=0.03)
    assert item.size == pytest.approx(0.5, rel=0.15)
    assert contains(item.permittivity_interval, 1.6)


def test_objects_of_a_change_are_those_that_changed():
    setup = create_small_setup()
    host = Ball((0.0, 0.0), 0.45, 1.4)
    before = rasterize_balls(setup.get_image_grid(), [host])
    after = rasterize_balls(setup.get_image_grid(), [host, Ball((0.15, 0.1), 0.2, 1.9)])
    fields = invscat.simulate(after, setup, noise=0.005).scattered
    measurement = invscat.Measurement(fields, setup, baseline=Material({"permittivity": before}))
    (item,) = invscat.reconstruct(measurement).objects
    assert item.position == pytest.approx((0.15, 0.1), abs=0.03)
    assert item.permittivity - item.permittivity_change == pytest.approx(1.4, abs=0.01)
    assert contains(item.permittivity_interval, 1.9)


@pytest.mark.parametrize("seed", range(6))
def test_any_image_gives_finite_objects_within_their_intervals(seed):
    rng = np.random.default_rng(seed)
    setup = create_small_setup()
    block_size = rng.choice([1, 2, 4, 8])
    scene = np.kron(rng.choice([1.0, 1.0, 1.2, 1.5], [32 // block_size] * 2), np.ones([block_size] * 2))
    result = invscat.reconstruct(invscat.simulate(scene, setup, noise=0.05), method=lambda problem: scene)
    assert result.objects
    assert np.isfinite(result.uncertainty).all()
    for item in result.objects:
        assert np.isfinite([*item.position, item.size, *item.permittivity_interval]).all()
        assert contains(item.permittivity_interval, item.permittivity)


def test_rival_is_inside_the_interval_and_the_uncertainty():
    setup = create_small_setup()
    scene = rasterize_ball(setup, 1.5)
    measurement = invscat.simulate(scene, setup, noise=0.02)
    problems = []
    result = invscat.reconstruct(measurement, method=lambda problem: problems.append(problem) or scene)
    (problem,) = problems
    parameters = problem.parameterization.encode_material(Material({"permittivity": scene}))
    simulated = dict(zip(problem.frequency_data, result.simulated[0], strict=True))
    report, uncertainty = quantify_estimate(
        problem, invscat.Estimate(parameters), result.reports[0], simulated, [measurement], [5 * parameters]
    )
    assert not contains(result.objects[0].permittivity_interval, 3.5)
    assert contains(report.objects[0].permittivity_interval, 3.5)
    assert uncertainty.max() >= 1
