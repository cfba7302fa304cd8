"""Episodes: runs of the iteration on random problems, whose steps become the training samples."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from invscat.errors import ConvergenceError
from invscat.learning.models.universal.features import StepFeatures
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.models.universal.solver import LearnedPriorSolver
from invscat.learning.training.universal.problems import generate_problems
from invscat.learning.training.universal.samples import SAMPLE_CELL_COUNT, StepSamples
from invscat.linalg.norms import compute_squared_norm

# Building a rig's operators takes about as long as one episode.
_SCENES_PER_RIG = 5
# A small part of a good image's relative error, which is about 0.15.
_STEP_TOLERANCE = 0.03
# A window of a larger image is used if it holds this fraction of the scene's energy.
_MIN_WINDOW_ENERGY = 0.3
# Keeps half precision finite where the amplitude is far too small.
_MAX_TARGET = 50.0


class EpisodeOptions(NamedTuple):
    """An episode has at most `max_steps` steps of `network`, which is on the CPU."""

    network: PriorNetwork
    max_steps: int


def run_episodes(options: EpisodeOptions, seed: int) -> list[StepSamples]:
    """Return a sample for each step of a few scenes under one rig."""
    rng = np.random.default_rng(seed)
    samples = []
    for problem, truth in generate_problems(rng, _SCENES_PER_RIG):
        solver = LearnedPriorSolver(options.network, problem, _STEP_TOLERANCE)
        has_converged = False
        with suppress(ConvergenceError):
            while not has_converged and solver.step_count < options.max_steps:
                has_converged = solver.step()
                samples.append(_create_sample(solver.features, truth, rng))
    return [sample for sample in samples if sample is not None]


def _create_sample(features: StepFeatures, truth: Tensor, rng: np.random.Generator) -> StepSamples | None:
    """Return a random window of the step, padded with zeros; None if it misses the scene."""
    starts = [rng.integers(max(count - SAMPLE_CELL_COUNT, 0) + 1) for count in truth.shape[1:]]

    def select_window(images: Tensor) -> Tensor:
        row, column = starts
        padded = pad(images, (0, SAMPLE_CELL_COUNT, 0, SAMPLE_CELL_COUNT))
        return padded[None, :, row : row + SAMPLE_CELL_COUNT, column : column + SAMPLE_CELL_COUNT]

    window_truth = select_window(truth)
    if compute_squared_norm(window_truth) < _MIN_WINDOW_ENERGY * compute_squared_norm(truth):
        return None
    return StepSamples(
        images=select_window(features.images).half(),
        scalars=features.scalars[None],
        targets=(window_truth / features.amplitude).clamp(-_MAX_TARGET, _MAX_TARGET).half(),
        amplitudes=torch.tensor([features.amplitude]),
    )
