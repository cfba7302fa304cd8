"""Calibration in an environment, by empty scans from the exact series."""

import numpy as np
import pytest
from scipy.special import jn_zeros

import invscat
from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.calibration.reference_scan import fit_calibration
from tests.cases import compute_relative_error
from tests.environments import create_bounded_setup, create_series, get_antennas, rasterize_rod

RADIUS = 0.38
METAL = {"outside": "metal"}
AIR = {"outside": {"permittivity": 1.0, "conductivity": 0.002}}


def create_chamber(frequencies=(300e6, 450e6), conductivity=0.001):
    angles = np.arange(12) * np.pi / 6
    return create_bounded_setup(
        "tm",
        "circle",
        METAL,
        0.3 * np.c_[np.cos(angles), np.sin(angles)],
        frequencies=frequencies,
        background={"permittivity": 3.0, "conductivity": conductivity},
        domain={"size": [0.32, 0.32], "cells": [24, 24]},
    )


def create_survey():
    """Return a line of antennas above a soil whose surface, at y = `RADIUS`, bounds the domain."""
    positions = np.c_[np.linspace(-0.5, 0.5, 10), np.full(10, RADIUS + 0.1)]
    domain = {"size": [0.4, 0.2], "center": [0, RADIUS - 0.1]}
    return create_bounded_setup("tm", "plane", AIR, positions, frequencies=[300e6, 500e6], domain=domain)


def record_scan(setup, rod=None):
    """Return raw values with port gains and 0.1% of noise."""
    antennas = get_antennas(setup)
    all_series = [create_series(setup, frequency) for frequency in setup.frequencies]
    fields = np.array([series.compute_coupling(*antennas) for series in all_series])
    if rod is not None:
        fields += [series.compute_rod_fields(*rod, *antennas) for series in all_series]
    gains = np.exp(np.random.default_rng(0).normal(0, 0.3, (*setup.shape[:2], 2)).view(complex))
    noise = np.random.default_rng(int(rod is None)).normal(0, 0.001, (*setup.shape, 2)).view(complex)[..., 0]
    return gains * gains.mT * fields * (1 + noise)


def move_boundary(setup, offset):
    return setup.replace(environment=setup.environment.model_dump() | {"position": RADIUS + offset})


def list_codes(calibration):
    return [(finding.code, finding.severity) for finding in calibration.findings]


def test_correct_environment_is_kept():
    setup = create_chamber()
    calibration = fit_calibration(setup, record_scan(setup))
    assert calibration.setup == setup
    assert not calibration.findings


def test_rod_is_imaged_in_a_chamber_whose_radius_is_misstated():
    setup = create_chamber()
    rod = (1.5, 0.07, np.array([0.04, -0.05]))
    calibration = fit_calibration(move_boundary(setup, 0.02), record_scan(setup))
    assert calibration.setup.environment.position == pytest.approx(RADIUS, abs=2e-5)
    assert list_codes(calibration) == [("environment-mismatch", "info")]
    result = invscat.reconstruct(calibration.apply(record_scan(setup, rod)))
    expected, _ = rasterize_rod(setup, setup.get_image_grid(), *rod)
    assert compute_relative_error(result.permittivity - 3, expected - 3) < 0.25


def test_radius_and_liquid_are_fitted_together():
    setup = create_chamber()
    stated = move_boundary(setup, -0.005).replace(background={"permittivity": 3.3, "conductivity": 0.002})
    fitted = fit_calibration(stated, record_scan(setup)).setup
    assert fitted.environment.position == pytest.approx(RADIUS, abs=1e-4)
    assert fitted.background.permittivity == pytest.approx(3.0, rel=1e-3)
    assert fitted.background.conductivity == pytest.approx(0.001, rel=0.02)


def test_soil_is_fitted():
    setup = create_survey()
    stated = setup.replace(background={"permittivity": 4.5, "conductivity": 0.0})
    fitted = fit_calibration(stated, record_scan(setup)).setup
    assert fitted.environment == setup.environment
    assert fitted.background.permittivity == pytest.approx(3.0, rel=0.02)


def test_domain_follows_a_surface_that_is_lower_than_stated():
    setup = create_survey()
    stated = move_boundary(setup, 0.02).replace(domain={"size": [0.4, 0.2], "center": [0, RADIUS - 0.08]})
    fitted = fit_calibration(stated, record_scan(setup)).setup
    assert fitted.environment.position == pytest.approx(RADIUS, abs=5e-4)
    assert fitted.domain.center[1] == pytest.approx(fitted.environment.position - 0.1)


def test_undescribed_wall_is_reported_and_used():
    setup = create_chamber()
    calibration = fit_calibration(setup.replace(environment=None), record_scan(setup))
    assert list_codes(calibration) == [("environment-mismatch", "info")]
    assert "a metal wall of radius 0.38 m" in calibration.findings[0].text
    assert calibration.setup.environment.position == pytest.approx(RADIUS, abs=2e-5)


def test_undescribed_surface_is_reported():
    setup = create_survey()
    # The search assumes air without loss, which the series cannot integrate.
    setup = setup.replace(environment=setup.environment.model_dump() | {"outside": {}})
    domain = {"size": [0.4, 0.2], "center": [0, RADIUS - 0.13]}
    calibration = fit_calibration(
        setup.replace(environment=None, domain=domain), compute_direct_coupling(setup)
    )
    assert list_codes(calibration) == [("environment-mismatch", "info")]
    assert calibration.setup.environment.position == pytest.approx(RADIUS, abs=1e-4)


def test_resonant_frequency_is_left_out():
    resonance = jn_zeros(2, 1)[0] / RADIUS * 299_792_458 / 3**0.5 / (2 * np.pi)
    setup = create_chamber([1.00001 * resonance, 300e6], conductivity=0.0)
    calibration = fit_calibration(setup, record_scan(setup))
    assert list_codes(calibration) == [("resonance", "info")]
    fields = calibration.apply(record_scan(setup, (1.2, 0.05, np.zeros(2)))).scattered
    assert np.isfinite(fields).any(axis=(1, 2)).tolist() == [False, True]
