"""Calibration by a reference scan and by a known object, against the exact series."""

import numpy as np
import pytest

import invscat
from invscat.preprocessing.calibration.known_scan import refine_calibration
from invscat.preprocessing.calibration.known_target import CalibrationTarget
from invscat.preprocessing.calibration.port_gains import fit_port_gains
from invscat.preprocessing.calibration.reference_scan import fit_calibration
from invscat.preprocessing.calibration.wavenumber_fit import WavenumberFit
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import compute_relative_error, get_data_path
from tests.rigs import ROD, TARGET, Tank, compute_interior_mean

TANK = Tank()
SETUP = invscat.load_setup(TANK.to_config())


def compute_field_error(measurement, tank=TANK):
    is_measured = np.isfinite(measurement.scattered)
    assert is_measured.mean() > 0.7
    expected = tank.compute_scattered_fields(**TARGET)
    return compute_relative_error(measurement.scattered[is_measured], expected[is_measured])


def test_reference_removes_port_gains_and_reciprocity_estimates_noise():
    measurement = invscat.calibrate(TANK.create_scan(TARGET, 1), SETUP, reference=TANK.create_scan())
    field_error = compute_field_error(measurement)
    assert not measurement.findings
    assert field_error < 0.05
    assert np.mean(invscat.info(measurement)["noise"]) == pytest.approx(field_error, rel=0.6)


def test_calibration_is_exact_without_noise():
    tank = TANK.with_changes(noise=0)
    measurement = invscat.calibrate(tank.create_scan(TARGET), SETUP, reference=tank.create_scan())
    assert compute_field_error(measurement) < 1e-9


def test_refining_and_applying_leave_calibration_unchanged():
    calibration = fit_calibration(SETUP, TANK.create_scan().values)
    raw_values = TANK.create_scan(TARGET, 1).values
    before = calibration.apply(raw_values)
    refined = refine_calibration(calibration, TANK.create_scan(ROD, 2).values, CalibrationTarget.parse(ROD))
    assert calibration.apply(np.where(np.arange(12) == 4, np.nan, raw_values)).findings
    after = calibration.apply(raw_values)
    assert len(refined.steps) > len(calibration.steps)
    assert after.findings == before.findings
    assert after.provenance == before.provenance
    np.testing.assert_array_equal(after.scattered, before.scattered)


@pytest.mark.parametrize("pairs", ["sparse", "odd with even"])
def test_port_gains_fit_incomplete_pairs(pairs):
    rng = np.random.default_rng(0)
    gains = np.exp(2j * np.pi * (rng.random((50, 12, 1)) + rng.random((50, 1, 12))))
    is_measured = rng.random(gains.shape) < 0.4 if pairs == "sparse" else np.indices((12, 12)).sum(0) % 2 == 1
    ratios = np.where(is_measured, gains, np.nan)
    assert np.nanmax(np.abs(fit_port_gains(ratios, np.ones(1)) - ratios)) < 0.05


def test_target_with_negative_contrast_is_reconstructed():
    result = invscat.reconstruct(TANK.create_scan(TARGET, 1), SETUP, reference=TANK.create_scan())
    assert result.verdict == "consistent"
    assert compute_interior_mean(result, TARGET) == pytest.approx(10, rel=0.05)
    assert compute_interior_mean(result, TARGET, "conductivity") == pytest.approx(0.1, rel=0.25)


def test_external_touchstone_scan_is_reconstructed():
    directory = get_data_path("rig")
    target = {"x": 0.015, "y": -0.01, "radius": 0.02}
    result = invscat.reconstruct(
        directory / "target.s16p", directory / "rig.toml", reference=directory / "empty.s16p"
    )
    assert compute_interior_mean(result, target) == pytest.approx(20, rel=0.05)
    assert compute_interior_mean(result, target, "conductivity") == pytest.approx(0.3, rel=0.25)


def test_fit_antennas_recovers_radius_and_angle():
    actual_tank = TANK.with_changes(radius=0.106, start=20)
    measurement = invscat.calibrate(
        actual_tank.create_scan(TARGET, 1),
        SETUP,
        reference=actual_tank.create_scan(),
        known=actual_tank.create_scan(ROD, 2),
        known_object=ROD,
        fit_antennas=True,
    )
    x, y = measurement.setup.receivers.get_positions(2)[0]
    assert np.hypot(x, y) == pytest.approx(0.106, rel=0.003)
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(20, abs=1.5)
    assert compute_field_error(measurement, actual_tank) < 0.04


def test_known_object_corrects_gains_under_mutual_coupling():
    coupling = 0.002 * np.exp(2j * np.pi * np.random.default_rng(0).uniform(size=(3, 12, 12)))
    empty_scan = TANK.create_scan(scattered=coupling, seed=0)
    rod_scan = TANK.create_scan(scattered=coupling + TANK.compute_scattered_fields(**ROD), seed=1)
    target_scan = TANK.create_scan(scattered=coupling + TANK.compute_scattered_fields(**TARGET), seed=2)
    unrefined = invscat.calibrate(target_scan, SETUP, reference=empty_scan)
    refined = invscat.calibrate(target_scan, SETUP, reference=empty_scan, known=rod_scan, known_object=ROD)
    assert compute_field_error(refined) < 0.06 < compute_field_error(unrefined) / 2


def test_reference_object_gives_image_of_change(tmp_path):
    inclusion = {"x": 0.012, "y": 0.0, "radius": 0.011}
    grid = SETUP.domain.create_tiling_grid(96)
    body = Ball((0, 0), 0.035, 14)
    baseline = rasterize_balls(grid, [body], 20)
    changed_scene = rasterize_balls(grid, [body, Ball((0.012, 0), 0.011, 19)], 20)
    # At the default noise of 0.3% the data determine the inclusion's integral, but its peak only to 36%.
    tank = TANK.with_changes(noise=0.001)
    reference = tank.create_scan(scattered=invscat.simulate(baseline, SETUP).scattered, seed=0)
    scan = tank.create_scan(scattered=invscat.simulate(changed_scene, SETUP).scattered, seed=1)

    measurement = invscat.calibrate(scan, SETUP, reference=reference, reference_object=baseline)
    invscat.write(measurement, tmp_path / "calibrated.h5")
    invscat.write(invscat.reconstruct(tmp_path / "calibrated.h5"), tmp_path / "image.h5")
    result = invscat.read(tmp_path / "image.h5")

    assert result.verdict == "consistent"
    assert compute_interior_mean(result, inclusion, "permittivity_change") == pytest.approx(5, rel=0.25)
    integral = result.images["permittivity_change"].sum() * (result.x[1] - result.x[0]) ** 2
    assert integral == pytest.approx(5 * np.pi * inclusion["radius"] ** 2, rel=0.05)
    assert abs(compute_interior_mean(result, inclusion | {"x": -0.018}, "permittivity_change")) < 0.3
    assert "permittivity change" in [axes.get_title() for axes in invscat.plot(result).axes]


def test_wavenumber_fit_is_finite_at_zero_wavenumber():
    setup = invscat.load_setup(TANK.to_config(mode="te"))
    values = np.where(np.eye(12), np.nan, TANK.create_scan().values)
    fit = WavenumberFit(setup, values, has_spherical_spreading=False)
    with np.errstate(all="ignore"):
        assert np.isfinite(fit.compute_misfit(np.zeros(3)))
