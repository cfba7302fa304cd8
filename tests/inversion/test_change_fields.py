"""The change of the fields by reciprocity is accurate however small it is against the baseline's fields."""

import numpy as np
import pytest

import invscat
from invscat.inversion.change_fields import simulate_change
from invscat.inversion.frequency_data import split_by_frequency
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import MODES, compute_relative_error, create_small_setup, rasterize_ball


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("change", [1e-4, 0.5])
def test_single_precision_change_matches_difference_of_double_precision_solves(mode, change):
    setup = create_small_setup(mode)
    grid = setup.get_image_grid()
    baseline = rasterize_ball(setup, 0.8, background=0)
    changed = baseline + rasterize_ball(setup, change, background=0, radius=0.12)
    exact_backend = Backend.from_names("double", "cpu")
    (exact_cache,) = create_operator_caches(setup, exact_backend)
    contrasts = exact_backend.to_complex(np.array([changed, baseline])[:, None])
    changed_fields, baseline_fields = exact_cache.get_operators(grid).solve_scattered_fields(contrasts, 1e-10)

    backend = Backend()
    measurement = invscat.Measurement(changed_fields.numpy()[None], setup)
    (data,) = split_by_frequency(measurement, create_operator_caches(setup, backend))
    fields = simulate_change(data, *backend.to_complex(contrasts.numpy()), grid, grid, tolerance=1e-2)
    assert compute_relative_error(fields, changed_fields - baseline_fields) < 0.01
