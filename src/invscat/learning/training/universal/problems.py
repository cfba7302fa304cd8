"""Random inverse problems with their true images: simulated on a finer grid, with the errors of real rigs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.inversion.solver_grid import choose_solver_grid, transfer_contrast
from invscat.learning.training.universal.rigs import sample_log_uniform, sample_setup
from invscat.learning.training.universal.scenes import sample_scene
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import FrequencyOperatorCache, create_operator_caches
from invscat.physics.resampling import resample_image
from invscat.physics.simulation import add_noise
from invscat.problem.array_types import ComplexArray
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup

# Scenes are drawn with this many cells along each of the image's, so the fields are those of sharp edges.
_SCENE_SUBDIVISIONS = 2
# The solver grid resolves this misfit, which is about half the solver error that the noise model assumes.
_SIMULATED_MISFIT = {"tm": 0.008, "te": 0.02}
_SOLVE_TOLERANCE = 2e-3
# A scene whose contrast stays below this is at the noise floor of any rig.
_MIN_PEAK_CONTRAST = 0.03
# With fewer measured values, no image can be expected.
_MIN_VALUE_COUNT = 24
# The relative errors, log-uniform. They are design choices that span laboratory rigs.
_NOISE_LEVEL = (0.012, 0.2)
_MODEL_ERROR_PROBABILITY = 0.35
_MODEL_ERROR = (0.02, 0.25)
# The stated model error is off by this factor, log-uniform.
_STATED_ERROR_RATIO = (0.7, 1.6)
# Of the model error's variance, antenna gains cause one half, and the other is smooth over the pairs.
_SMOOTH_ERROR_ORDER_COUNT = 3


class TrainingProblem(NamedTuple):
    """`truth` holds the parameters (2, y, x) that `problem` was simulated from."""

    problem: InverseProblem
    truth: Tensor


def generate_problems(rng: np.random.Generator, scene_count: int) -> Iterator[TrainingProblem]:
    """Yield up to `scene_count` scenes under one random rig, which share its operators."""
    setup = sample_setup(rng)
    if len(setup.frequencies) * setup.compute_measured_mask().sum() < _MIN_VALUE_COUNT:
        return
    caches = create_operator_caches(setup, Backend.from_names())
    grid = setup.get_image_grid()
    fine = MaterialParameterization.from_operators(caches, grid.subdivide_cells(_SCENE_SUBDIVISIONS))
    for _ in range(scene_count):
        scene = sample_scene(rng, setup, fine)
        if scene.abs().max() < _MIN_PEAK_CONTRAST:
            continue
        with suppress(ConvergenceError):
            fields = np.stack([_simulate_fields(cache, fine, scene) for cache in caches])
            frequency_data = split_by_frequency(_add_errors(rng, setup, fields), caches)
            problem = InverseProblem.from_data(frequency_data, grid)
            truth = problem.parameterization.clamp_parameters(resample_image(scene, fine.grid, grid))
            yield TrainingProblem(problem, truth)


def _simulate_fields(
    cache: FrequencyOperatorCache, parameterization: MaterialParameterization, scene: Tensor
) -> ComplexArray:
    contrast = compute_contrast(parameterization.build_contrast_matrix(cache), scene)
    grid = parameterization.grid
    solver_grid = choose_solver_grid(cache, grid, contrast, _SIMULATED_MISFIT[cache.setup.mode])
    contrast = transfer_contrast(cache, grid, contrast, solver_grid)
    fields = cache.get_operators(solver_grid).solve_scattered_fields(contrast[None], _SOLVE_TOLERANCE)
    return np.where(cache.setup.compute_measured_mask(), fields[0].numpy(), np.nan)


def _add_errors(rng: np.random.Generator, setup: Setup, fields: ComplexArray) -> Measurement:
    """Return the measurement of `fields` (F, T, R), with noise and often with correlated errors."""
    stated_error = 0.0
    if rng.random() < _MODEL_ERROR_PROBABILITY:
        model_error = sample_log_uniform(rng, *_MODEL_ERROR)
        fields = fields * (1 + model_error * _sample_relative_errors(rng, fields.shape))
        stated_error = model_error * sample_log_uniform(rng, *_STATED_ERROR_RATIO)
    noise_level = sample_log_uniform(rng, *_NOISE_LEVEL)
    return Measurement(add_noise(fields, noise_level, rng), setup, stated_error, noise_level=noise_level)


def _sample_relative_errors(rng: np.random.Generator, shape: tuple[int, ...]) -> ComplexArray:
    """Return errors (F, T, R) of unit variance: a gain for each antenna, and a smooth pattern."""

    def sample_complex(*size: int) -> ComplexArray:
        return rng.standard_normal((*size, 2)) @ [1, 1j] / math.sqrt(2)

    frequency_count, transmitter_count, receiver_count = shape
    gains = sample_complex(frequency_count, transmitter_count, 1) + sample_complex(
        frequency_count, 1, receiver_count
    )
    separations = (
        np.arange(receiver_count) / receiver_count - np.arange(transmitter_count)[:, None] / transmitter_count
    )
    harmonics = np.cos(2 * math.pi * np.multiply.outer(np.arange(_SMOOTH_ERROR_ORDER_COUNT), separations))
    pattern = np.tensordot(sample_complex(frequency_count, _SMOOTH_ERROR_ORDER_COUNT), harmonics, axes=1)
    return (gains + pattern) / 2
