import numpy as np
import pytest
from scipy.constants import speed_of_light

import invscat
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import compute_relative_error, create_small_setup
from tests.series import compute_cylinder_fields

COPPER_CONDUCTIVITY = 5.8e7


def test_copper_rod_in_tm_matches_exact_series():
    setup = create_small_setup()
    coverage = rasterize_balls(setup.domain.create_tiling_grid(128), [Ball((0.1, 0), 0.2, 1)], 0)
    scene = {"permittivity": np.ones(coverage.shape), "conductivity": COPPER_CONDUCTIVITY * (coverage > 0.5)}
    positions = setup.transmitters.get_positions(2)
    wavenumber = 2 * np.pi * setup.frequencies[0] / speed_of_light
    # With this loss the skin depth is 2% of the radius, and the series still has finite terms.
    expected = compute_cylinder_fields(wavenumber, 3000j, 0.2, (0.1, 0), positions, positions)
    assert compute_relative_error(invscat.simulate(scene, setup).scattered[0], expected) < 0.05


@pytest.mark.parametrize("mode", ["tm", "te"])
def test_metal_bar_is_imaged_as_its_outline(mode):
    domain = {"size": [1.0, 1.0], "cells": [48, 48]}
    setup = create_small_setup(mode, frequencies=[300e6, 500e6], domain=domain)
    x, y = setup.get_image_grid().get_coordinates()
    is_metal = (abs(x - 0.06) < 0.3) & (abs(y + 0.04) < 0.1)
    scene = {"permittivity": np.ones(is_metal.shape), "conductivity": 1e4 * is_metal}
    measurement = invscat.simulate(scene, setup, noise=0.05, cells=96)
    result = invscat.reconstruct(measurement, method="gauss-newton")
    assert "Metal outline" in {record.stage for record in result.history}
    assert result.verdict != "inconsistent"
    assert (result.permittivity == 1).all()
    is_imaged = result.conductivity > 0.1 * result.conductivity.max()
    assert (is_imaged & is_metal).sum() / (is_imaged | is_metal).sum() > 0.8
