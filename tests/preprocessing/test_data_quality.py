"""Duplicated values and fill values are not taken for independent measurements."""

from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.inversion.frequency_data import split_by_frequency
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import compute_relative_error
from tests.rigs import TARGET, Tank

TANK = Tank()


def mirror_triangle(scan):
    return replace(scan, values=np.tril(scan.values) + np.tril(scan.values, -1).mT)


def create_frequency_data(measurement):
    return split_by_frequency(measurement, create_operator_caches(measurement.setup, Backend()))


@pytest.mark.parametrize("noise", [0.003, 0.02])
@pytest.mark.parametrize("is_reference_mirrored", [True, False])
def test_noise_is_estimated_for_mirrored_scans(noise, is_reference_mirrored):
    tank = TANK.with_changes(noise=noise)
    reference = mirror_triangle(tank.create_scan()) if is_reference_mirrored else tank.create_scan()
    scan = mirror_triangle(tank.create_scan(TARGET, 1))
    frequency_data = create_frequency_data(invscat.calibrate(scan, tank.to_config(), reference=reference))
    for data, expected in zip(frequency_data, tank.compute_scattered_fields(**TARGET), strict=True):
        is_measured = np.isfinite(data.fields)
        true_noise = compute_relative_error(data.fields[is_measured], expected[is_measured])
        assert data.noise_model.noise == pytest.approx(true_noise, rel=0.4)
        assert data.noise_model.redundancy == 2


def test_exact_zeros_are_masked():
    is_measured = np.random.default_rng(0).uniform(size=(3, 12, 12)) < 0.8
    measurement = invscat.Measurement(TANK.compute_scattered_fields(**TARGET) * is_measured, TANK.to_config())
    fields = [data.fields for data in create_frequency_data(measurement)]
    np.testing.assert_array_equal(np.isfinite(fields), is_measured)
