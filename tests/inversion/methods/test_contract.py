"""The contract of every method in every mode."""

from functools import cache

import numpy as np
import pytest
import torch

import invscat
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.methods.contrast_source import ContrastSourceSolver
from invscat.inversion.methods.subspace_optimization import SubspaceState
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import MODES, compute_relative_error, create_core_mask, create_small_setup, rasterize_ball

pytestmark = pytest.mark.parametrize("mode", MODES)

PERMITTIVITY = 1.4


@cache
def simulate_measurement(mode):
    """Return fields from a finer grid than the image's, with noise, missing pairs and a dead transmitter."""
    setup = create_small_setup(mode, pairs={"min_angle": 10})
    if mode == "3d":
        setup = setup.with_transmitters(np.arange(1, 24, 3))
    scene = rasterize_ball(setup, PERMITTIVITY, cells=2 * setup.domain.cells[0])
    fields = invscat.simulate(scene, setup, noise=0.03).scattered
    fields[:, 3] = np.nan
    return invscat.Measurement(fields, setup)


def compute_error_ratio(result, setup):
    """Return the image's relative RMSE over that of an empty image."""
    truth = rasterize_ball(setup, PERMITTIVITY)
    return compute_relative_rmse(result.permittivity, truth) / compute_relative_rmse(
        np.ones_like(truth), truth
    )


@pytest.mark.parametrize(
    ("method", "max_error_ratio"),
    [("bp", 0.9), ("csi", 0.45), ("som", 0.5), ("twofold-som", 0.5), ("gauss-newton", 0.25)],
)
def test_method_reduces_error_within_bounds_and_reports_true_misfit(mode, method, max_error_ratio):
    measurement = simulate_measurement(mode)
    result = invscat.reconstruct(measurement, method=method)
    assert compute_error_ratio(result, measurement.setup) < max_error_ratio
    assert result.permittivity.min() >= 1
    assert result.conductivity.min() >= 0
    assert result.method == method
    assert result.verdict == ("inconsistent" if method == "bp" else "consistent")
    assert bool(result.history) == (result.stop_reason is not None) == (method != "bp")
    simulated = invscat.simulate(result, measurement.setup).scattered
    is_measured = np.isfinite(measurement.scattered)
    misfit = compute_relative_error(simulated[is_measured], measurement.scattered[is_measured])
    assert result.misfit == pytest.approx(misfit, rel=0.01)


def test_img_interiors_reduces_error(mode):
    measurement = simulate_measurement(mode)
    method = invscat.ImgInteriors(width=32, depth=3, learning_rate=1e-2, max_iterations=150)
    assert compute_error_ratio(invscat.reconstruct(measurement, method=method), measurement.setup) < 0.8


def test_som_keeps_deterministic_currents_of_dense_svd(mode):
    measurement = simulate_measurement(mode)
    caches = create_operator_caches(measurement.setup, Backend.from_names("double"))
    (data,) = split_by_frequency(measurement, caches)
    problem = invscat.InverseProblem.from_data([data], measurement.setup.get_image_grid())
    state = SubspaceState(data, problem.parameterization, singular_value_threshold=0.7)
    solver = ContrastSourceSolver(problem, [state])
    costs = []
    for iteration in range(6):
        if iteration == 3:
            state.limit_bandwidth(2.0)
        solver.step()
        costs.append(solver.cost)
    assert costs[-1] < costs[2] < costs[0]

    is_measured = data.mask[1] > 0
    matrix = state.operators.coupling * state.operators.receivers.on_cells().flatten(1)[is_measured]
    left_vectors, singular_values, right_vectors = torch.linalg.svd(matrix, full_matrices=False)
    is_signal = singular_values > 0.7 * singular_values[0]
    expected = (left_vectors.mH @ data.measured[1, is_measured] / singular_values)[is_signal]
    assert compute_relative_error(right_vectors[is_signal] @ state.currents[1].flatten(), expected) < 1e-8


def test_direct_sampling_peaks_in_object_and_has_no_verdict(mode):
    measurement = simulate_measurement(mode)
    result = invscat.reconstruct(measurement, method="dsm")
    assert create_core_mask(measurement.setup).flat[result.indicator.argmax()]
    assert list(result.images) == ["indicator"]
    assert result.misfit is None
    assert result.verdict is None
    assert not hasattr(result, "permittivity")
