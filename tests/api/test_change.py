"""A small change inside a strong body is imaged against the change's own noise."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import invscat
from invscat.inversion.frequency_data import split_by_frequency
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.rigs import Tank, compute_interior_mean

TANK = Tank(ports=16, conductivity=0.3, frequencies=(0.7e9, 1.1e9))
SETUP = invscat.load_setup(TANK.to_config(domain={"size": [0.1, 0.1], "cells": [32, 32]}))
INCLUSION = {"x": 0.012, "y": -0.01, "radius": 0.009}
BODY = Ball((0, 0), 0.04, 30)
CHANGED_BODY = (BODY, Ball((INCLUSION["x"], INCLUSION["y"]), INCLUSION["radius"], 36))


def rasterize_scene(balls, tank=TANK):
    return rasterize_balls(SETUP.domain.create_tiling_grid(48), balls, tank.permittivity)


@cache
def simulate_fields(has_inclusion, liquid_permittivity):
    tank = TANK.with_changes(permittivity=liquid_permittivity)
    scene = rasterize_scene(CHANGED_BODY if has_inclusion else [BODY], tank)
    return invscat.simulate(scene, tank.to_config()).scattered


def create_scan(has_inclusion, seed, liquid_permittivity=TANK.permittivity):
    tank = TANK.with_changes(permittivity=liquid_permittivity)
    return tank.create_scan(scattered=simulate_fields(has_inclusion, liquid_permittivity), seed=seed)


def create_options(route):
    earlier_scan = create_scan(False, seed=1)
    if route == "subtract":
        return {"reference": TANK.create_scan(), "subtract": earlier_scan}
    body = BODY if route == "exact" else Ball((0.001, 0), 0.039, 29.5)
    return {"reference": earlier_scan, "reference_object": rasterize_scene([body])}


@cache
def create_pipeline(route):
    return invscat.Pipeline(SETUP, **create_options(route))


def list_codes(result):
    return [finding.code for finding in result.reports[0].diagnostics]


@pytest.mark.parametrize(
    ("route", "liquid_permittivity"),
    [("exact", 20), ("approximate", 20), ("subtract", 20), ("subtract", 19.8)],
)
def test_change_is_located_and_measured(route, liquid_permittivity):
    result = create_pipeline(route)(create_scan(True, 2, liquid_permittivity))
    assert result.verdict != "inconsistent"
    assert ("drift" in list_codes(result)) == (liquid_permittivity != 20)
    assert result.objects[0].position == pytest.approx((INCLUSION["x"], INCLUSION["y"]), abs=0.003)
    assert compute_interior_mean(result, INCLUSION, "permittivity_change") == pytest.approx(6, rel=0.35)
    assert compute_interior_mean(result, INCLUSION | {"x": -0.015}) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("route", ["exact", "approximate", "subtract"])
@pytest.mark.parametrize(("seed", "expected_words"), [(1, "identical"), (2, "no more than noise")])
def test_repeated_scan_shows_no_change(route, seed, expected_words):
    result = create_pipeline(route)(create_scan(False, seed))
    assert (result.verdict, len(result.objects)) == ("consistent", 0)
    assert not result.images["permittivity_change"].any()
    assert expected_words in result.findings[list_codes(result).index("no-object")]


def test_drift_of_liquid_around_body_is_no_change():
    result = create_pipeline("exact")(create_scan(False, 2, liquid_permittivity=19.85))
    assert list_codes(result) == ["drift", "no-object"]


@pytest.mark.parametrize("is_triangular", [False, True])
@pytest.mark.parametrize("floor", [0, 1e-4])
def test_pair_weights_equalize_noise(floor, is_triangular):
    scans = []
    for seed in (1, 2):
        scan = create_scan(seed == 2, seed)
        errors = np.random.default_rng(10 + seed).standard_normal((*scan.values.shape, 2)).view(complex)
        values = scan.values + floor * errors[..., 0]
        scans.append(
            replace(scan, values=np.triu(values) + np.triu(values, 1).mT if is_triangular else values)
        )
    measurement = invscat.calibrate(
        scans[1], SETUP, reference=scans[0], reference_object=rasterize_scene([BODY])
    )
    true_changes = simulate_fields(True, 20) - simulate_fields(False, 20)
    frequency_data = split_by_frequency(measurement, create_operator_caches(SETUP, Backend()))
    for data, true_change in zip(frequency_data, true_changes, strict=True):
        true_noise = np.sqrt(data.compute_squared_error(true_change) / data.squared_norm)
        assert data.noise_model.noise == pytest.approx(true_noise, rel=0.35 if is_triangular else 0.15)
        errors = np.abs(data.pair_weights * (data.fields - true_change)) ** 2
        is_near = data.pair_weights < np.median(data.pair_weights[np.isfinite(errors)])
        assert 0.4 < np.nanmean(errors[is_near]) / np.nanmean(errors[~is_near]) < 2.5


def test_outlier_in_change_is_masked():
    scan = create_scan(False, seed=2)
    scan.values[0, 2, 9] *= 1.3
    result = create_pipeline("exact")(scan)
    assert sorted(list_codes(result)) == ["no-object", "outliers"]
    assert "(3, 10)" in " ".join(result.findings)


def test_stored_change_keeps_baseline_fields(tmp_path):
    measurement = invscat.calibrate(create_scan(True, 2), SETUP, **create_options("exact"))
    invscat.write(measurement, tmp_path / "change.h5")
    selected = invscat.read(tmp_path / "change.h5").select_frequencies(1.1e9)
    np.testing.assert_array_equal(selected.baseline_fields, measurement.baseline_fields[1:])


def test_user_method_returns_whole_scene():
    def return_truth(problem):
        return rasterize_balls(problem.grid, CHANGED_BODY, TANK.permittivity)

    options = create_options("exact") | {
        "reference_object": rasterize_balls(SETUP.get_image_grid(), [BODY], 20)
    }
    result = invscat.reconstruct(create_scan(True, 2), SETUP, method=return_truth, **options)
    assert result.misfit == pytest.approx(result.expected_misfit, rel=0.2)
    assert compute_interior_mean(result, INCLUSION, "permittivity_change") == pytest.approx(6, rel=0.01)


def test_subtract_excludes_reference_object():
    with pytest.raises(invscat.InputError, match="`subtract=` and `reference_object=`"):
        invscat.reconstruct(
            create_scan(True, 2), SETUP, subtract=create_scan(False, 3), **create_options("exact")
        )


def test_directive_antennas_give_no_false_drift():
    tank = Tank(
        radius=0.1103,
        frequencies=(0.58e9, 0.66e9, 0.74e9, 0.82e9, 0.9e9, 0.98e9),
        permittivity=52.0,
        conductivity=0.5,
        directivity=0.5 + 0.5j,
    )
    rod = {"x": -0.02, "y": 0.02, "radius": 0.011}
    is_measured = np.add.outer(range(tank.ports), range(tank.ports)) % 2 == 1
    targets = [None, rod | {"permittivity": 3.0}, rod | {"permittivity": 12.0}]
    scans = (tank.create_scan(target, seed) for seed, target in enumerate(targets))
    empty, earlier, later = (
        replace(scan, values=np.where(is_measured, scan.values, np.nan)) for scan in scans
    )
    config = tank.to_config(domain={"size": [0.154, 0.154], "region": "circle"})
    (measurement,) = invscat.Pipeline(config, reference=empty, subtract=earlier).load_measurements(later)
    assert "drift" not in [finding.code for finding in measurement.findings]
