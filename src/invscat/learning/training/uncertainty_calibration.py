"""Fitting the physics update's prior variance and the scale of the uncertainty, on validation scenes."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.diagnostics.metrics import compute_object_mask, compute_relative_rmse
from invscat.errors import ConvergenceError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.map_refinement import MAX_ITERATIONS, MapRefinement
from invscat.learning.models.model import Model
from invscat.learning.models.model_card import UncertaintyCalibration
from invscat.learning.models.pretrained import create_setup_adapter
from invscat.learning.models.setup_adapter import SetupAdapter
from invscat.learning.training.batch_sampler import BatchSampler
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.problem.array_types import FloatArray
from invscat.problem.measurement import Measurement

# The candidates for the prior variance divided by the network's, about a factor of 3.5 apart.
_PRIOR_VARIANCE_FACTORS = (0.03, 0.1, 0.4, 1.5, 5.0, 15.0)
# The fraction of object cells whose error is within this many standard deviations; 95.4% for a Gaussian.
_COVERAGE = 0.945
_COVERAGE_STD_COUNT = 2
# Keeps a few lucky scenes from making the uncertainty vanish.
_MIN_STD_FACTOR = 0.1
# A scene is out of distribution above margin x quantile + offset of the validation scenes' squared
# Mahalanobis distances. Empirical: it trades false warnings against missed ones.
_DISTANCE_QUANTILE = 0.95
_DISTANCE_MARGIN = 1.25
_DISTANCE_OFFSET = 1
# The minimum applies even after the time limit. More than the maximum hardly change the quantiles.
_MIN_SCENE_COUNT = 3
_MAX_SCENE_COUNT = 100
# An iteration of the update takes seconds in 3D, so fewer scenes take one iteration each.
_MAX_SCENE_COUNT_3D = 12


class _ImageErrors(NamedTuple):
    """An image's relative RMSE, and |error| / predicted standard deviation in each object cell."""

    relative_rmse: float
    standardized_errors: FloatArray


class _SceneErrors(NamedTuple):
    """The errors of one scene. The dictionaries are by prior factor, and empty without a physics update."""

    network: _ImageErrors
    updated: dict[float, _ImageErrors]
    squared_distances: dict[float, float]


def calibrate_uncertainty(
    model: Model, sampler: BatchSampler, noise: float, backend: Backend, timeout_seconds: float
) -> UncertaintyCalibration:
    """Fit the calibration at one relative `noise` level, on the validation scenes that the time allows."""
    deadline = time.perf_counter() + timeout_seconds
    setup = model.card.setup
    batch = sampler.get_validation_batch(noise)
    data = batch.groups[0]
    fields = np.where(data.mask.cpu().numpy(), data.fields.cpu().numpy(), np.nan)
    measurement = Measurement(fields, setup, sampler.config.model_error, noise_level=noise)
    scene_count = _MAX_SCENE_COUNT
    if not model.card.has_physics_update:
        # The published networks are slow, as their presets' small validation counts reflect.
        scene_count = min(scene_count, 2 * sampler.config.validation)
    if setup.ndim == 3:
        scene_count = min(scene_count, _MAX_SCENE_COUNT_3D)
    adapter = create_setup_adapter(model, measurement, backend.device)
    operator_caches = create_operator_caches(setup, backend)
    scenes = []
    for index, truth in enumerate(
        model.estimator.scaling.decode_permittivity(batch.parameters[:scene_count])
    ):
        if index >= _MIN_SCENE_COUNT and time.perf_counter() > deadline:
            break
        frequency_data = split_by_frequency(measurement.select_scene(index), operator_caches)
        if not frequency_data:
            continue
        problem = InverseProblem.from_data(frequency_data, adapter.grid, model.card.anisotropy)
        try:
            scenes.append(_evaluate_scene(adapter, problem, truth))
        except ConvergenceError:
            continue
    return _fit_calibration(scenes, noise)


def _evaluate_scene(adapter: SetupAdapter, problem: InverseProblem, truth: FloatArray) -> _SceneErrors:
    """Compare the network, and the update with each prior, to the permittivity `truth` (groups, *cells)."""
    card = adapter.model.card
    background = adapter.model.estimator.scaling.background_permittivity
    scale = float(problem.parameterization.scaling.scale[0])
    prediction = adapter.predict_parameters(problem, symmetrize=False)
    # The problem's last channel is the conductivity. The standard deviation is 0 outside the region.
    object_mask = np.array([compute_object_mask(component, background) for component in truth])
    object_mask &= (prediction.std[:-1] > 0).cpu().numpy()

    def compute_errors(parameters: Tensor, std: Tensor) -> _ImageErrors:
        permittivity = background + scale * parameters[:-1].double().cpu().numpy()
        permittivity_std = scale * std[:-1].double().cpu().numpy()
        standardized_errors = abs(permittivity - truth)[object_mask] / permittivity_std[object_mask]
        return _ImageErrors(compute_relative_rmse(permittivity, truth), standardized_errors)

    errors = _SceneErrors(compute_errors(prediction.mean, prediction.std), {}, {})
    if not card.has_physics_update:
        return errors
    symmetrized = adapter.predict_parameters(problem, symmetrize=True)
    refinement = MapRefinement(problem, symmetrized.mean, is_cell_averaged=card.averaged)
    max_iterations = 1 if card.setup.ndim == 3 else MAX_ITERATIONS
    for factor in _PRIOR_VARIANCE_FACTORS:
        refined = refinement.refine_parameters(
            symmetrized.std * factor**0.5, IterationDriver(), max_iterations
        )
        errors.updated[factor] = compute_errors(refined.parameters, symmetrized.std)
        errors.squared_distances[factor] = refined.squared_mahalanobis_distance
    return errors


def _fit_calibration(scenes: Sequence[_SceneErrors], noise: float) -> UncertaintyCalibration:
    if not scenes:
        return UncertaintyCalibration(noise=noise)
    network_errors = [scene.network for scene in scenes]
    std_factor = _fit_std_factor(network_errors)
    mean_error = _compute_mean_rmse(network_errors)
    if not scenes[0].updated:
        return UncertaintyCalibration(noise=noise, spread=std_factor, error=mean_error)
    updated_errors = {
        factor: [scene.updated[factor] for scene in scenes] for factor in _PRIOR_VARIANCE_FACTORS
    }
    best_factor = min(updated_errors, key=lambda factor: _compute_mean_rmse(updated_errors[factor]))
    squared_distances = [scene.squared_distances[best_factor] for scene in scenes]
    distance_quantile = float(np.quantile(squared_distances, _DISTANCE_QUANTILE))
    return UncertaintyCalibration(
        noise=noise,
        prior=best_factor,
        spread=std_factor,
        updated_spread=_fit_std_factor(updated_errors[best_factor]),
        surprise=_DISTANCE_MARGIN * distance_quantile + _DISTANCE_OFFSET,
        error=mean_error,
        updated_error=_compute_mean_rmse(updated_errors[best_factor]),
    )


def _compute_mean_rmse(errors: Sequence[_ImageErrors]) -> float:
    return float(np.mean([image.relative_rmse for image in errors]))


def _fit_std_factor(errors: Sequence[_ImageErrors]) -> float:
    """Return the factor on the standard deviations that gives the nominal coverage."""
    # The extra sample makes the factor 1 if there is no object cell.
    samples = np.concatenate([*(image.standardized_errors for image in errors), [_COVERAGE_STD_COUNT]])
    return max(float(np.quantile(samples, _COVERAGE)) / _COVERAGE_STD_COUNT, _MIN_STD_FACTOR)
