"""A drift of the liquid or of the gains is fitted, named and removed. Scans without one lose nothing."""

import re
from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.preprocessing.drift.background import adopt_drifted_background
from tests.rigs import Tank, compute_interior_mean

WATER = Tank(ports=16, radius=0.08, permittivity=78.0, conductivity=0.5)
OIL = Tank(permittivity=2.5, conductivity=0.01, frequencies=(1e9, 2e9, 3e9))
ROD = {"x": 0.012, "y": -0.016, "radius": 0.01, "permittivity": 62.0, "conductivity": 0.7}


def warm_liquid(tank, kelvins):
    """Return the tank with water's temperature coefficients applied to its liquid."""
    return tank.with_changes(
        permittivity=tank.permittivity * (1 - 0.0046 * kelvins),
        conductivity=tank.conductivity * (1 + 0.02 * kelvins),
    )


def calibrate_scan(tank, scan, **changes):
    return invscat.calibrate(scan, tank.to_config(**changes), reference=tank.create_scan(seed=0))


def get_drift_texts(measurement):
    return [finding.text for finding in measurement.findings if finding.code == "drift"]


def compute_excess_error(measurement, tank, target):
    """Return the error of the fields against the series, over that of a scan without drift."""
    expected = tank.compute_scattered_fields(**target)
    stable = calibrate_scan(tank, tank.create_scan(target, seed=1))
    errors = np.abs([adopt_drifted_background(measurement).scattered - expected, stable.scattered - expected])
    drifted_error, stable_error = np.linalg.norm(errors[:, np.isfinite(errors).all(axis=0)], axis=1)
    return drifted_error / stable_error


@pytest.mark.parametrize(("tank", "kelvins"), [(WATER, 0.5), (WATER, -6), (Tank(), 3), (OIL, 4)])
def test_change_of_liquid_is_measured_and_removed(tank, kelvins):
    warm_tank = warm_liquid(tank, kelvins)
    target = ROD | {"permittivity": 0.8 * tank.permittivity, "conductivity": tank.conductivity}
    measurement = calibrate_scan(tank, warm_tank.create_scan(target, seed=1))

    permittivity_drift, conductivity_drift = measurement.background_drift
    assert permittivity_drift == pytest.approx(warm_tank.permittivity - tank.permittivity, rel=0.1)
    assert conductivity_drift == pytest.approx(warm_tank.conductivity - tank.conductivity, rel=0.25)
    (text,) = get_drift_texts(measurement)
    assert f"permittivity by {permittivity_drift:+.2g}" in text
    assert compute_excess_error(measurement, warm_tank, target) < 1.2


@pytest.mark.parametrize(("port_std", "expected_words"), [(0, "the common gain"), (0.01, "single ports")])
def test_change_of_gains_is_named_and_removed(port_std, expected_words):
    amplitudes, delays = 0.006 + port_std * np.random.default_rng(2).standard_normal((2, WATER.ports))
    gains = np.exp(amplitudes + 1j * np.outer(WATER.frequencies, delays) / 1e9)
    scan = WATER.create_scan(ROD, seed=1)
    measurement = calibrate_scan(WATER, replace(scan, values=scan.values * gains[:, None] * gains[..., None]))
    assert expected_words in get_drift_texts(measurement)[0]
    assert measurement.background_drift is None
    assert compute_excess_error(measurement, WATER, ROD) < 2


@pytest.mark.parametrize("tank", [WATER, Tank(), OIL])
@pytest.mark.parametrize("permittivity_ratio", [0.99, 1.5])
def test_large_centered_object_is_not_taken_for_drift(tank, permittivity_ratio):
    target = {"x": 0, "y": 0, "radius": 0.047, "conductivity": 1.04 * tank.conductivity}
    scan = tank.create_scan(target | {"permittivity": permittivity_ratio * tank.permittivity}, seed=1)
    assert not get_drift_texts(calibrate_scan(tank, scan))


def test_image_has_warmed_liquid_and_object():
    warm_tank = warm_liquid(WATER, 3)
    scan = warm_tank.create_scan(ROD, seed=1)
    result = invscat.reconstruct(scan, WATER.to_config(), reference=WATER.create_scan())
    assert result.verdict == "consistent"
    assert len(result.objects) == 1
    assert compute_interior_mean(result, ROD) == pytest.approx(ROD["permittivity"], abs=2)
    assert np.median(result.permittivity) == pytest.approx(warm_tank.permittivity, abs=0.1)


@pytest.mark.parametrize("kelvins", [0, 2])
@pytest.mark.parametrize("is_triangular", [False, True])
def test_empty_tank_shows_no_object(kelvins, is_triangular):
    scans = [WATER.create_scan(seed=0), warm_liquid(WATER, kelvins).create_scan(seed=1)]
    if is_triangular:
        scans = [replace(scan, values=np.triu(scan.values) + np.triu(scan.values, 1).mT) for scan in scans]
    result = invscat.reconstruct(scans[1], WATER.to_config(), reference=scans[0])
    codes = [finding.code for finding in result.reports[0].diagnostics]
    assert codes == (["drift", "no-object"] if kelvins else ["no-object"])
    assert (result.verdict, len(result.objects)) == ("consistent", 0)
    assert np.ptp(result.permittivity) == 0


def test_object_weaker_than_noise_is_detected():
    target = ROD | {"permittivity": 76.5, "conductivity": 0.5}
    scan = WATER.create_scan(target, seed=1)
    result = invscat.reconstruct(scan, WATER.to_config(), reference=WATER.create_scan(), method="dsm")
    assert result.expected_misfit > 0.6
    assert result.objects[0].position == pytest.approx((ROD["x"], ROD["y"]), abs=0.008)


def test_each_scene_has_its_own_drift():
    scans = [warm_liquid(WATER, kelvins).create_scan(ROD, seed=1).values for kelvins in (2, 0, -2)]
    measurement = calibrate_scan(WATER, np.where(np.eye(WATER.ports), np.nan, scans))
    pattern = r"in scene (\d).* permittivity by ([+-])"
    drifts = [re.match(pattern, text).groups() for text in get_drift_texts(measurement)]
    assert drifts == [("0", "-"), ("2", "+")]


def test_dead_port_is_masked_beside_drift():
    scan = warm_liquid(WATER, 2).create_scan(ROD, seed=1)
    scan.values[:, 4] *= 1e-3
    scan.values[:, :, 4] *= 1e-3
    measurement = calibrate_scan(WATER, scan)
    assert [finding.code for finding in measurement.findings] == ["dead-port", "drift"]
    assert measurement.background_drift[0] == pytest.approx(-0.72, rel=0.1)


@pytest.mark.parametrize(
    "background",
    [
        {"permittivity": 78.0, "conductivity": 0.5},
        {"debye": {"static": 78.0, "infinite": 5.0, "relaxation_time": 8e-12}, "conductivity": 0.5},
        {"table": [(0.4e9, 79.0, 0.4), (1.2e9, 77.0, 0.7)]},
    ],
)
def test_adopted_background_has_drift_added(background):
    setup = invscat.load_setup(WATER.to_config(background=background))
    measurement = invscat.Measurement(np.ones(setup.shape, complex), setup, background_drift=(-0.5, 0.02))
    stated, adopted = (
        item.setup.get_media()[0] for item in (measurement, adopt_drifted_background(measurement))
    )
    assert adopted.permittivity - stated.permittivity == pytest.approx(-0.5)
    assert adopted.conductivity - stated.conductivity == pytest.approx(0.02)
