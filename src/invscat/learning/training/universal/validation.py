"""The errors of whole runs on held-out problems."""

import copy
from contextlib import suppress

import numpy as np

from invscat.errors import ConvergenceError
from invscat.inversion.driver import IterationDriver
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.models.universal.solver import LearnedPriorSolver
from invscat.learning.training.universal.problems import TrainingProblem, generate_problems

_MAX_STEPS = 8


def create_validation_problems(count: int) -> list[TrainingProblem]:
    """Return the same problems for every training. Their small seeds are practically never drawn for it."""
    return [problem for seed in range(count) for problem in generate_problems(np.random.default_rng(seed), 1)]


def compute_validation_errors(network: PriorNetwork, problems: list[TrainingProblem]) -> list[float]:
    """Return the mean and the median of ‖p - truth‖ / ‖truth‖."""
    network = copy.deepcopy(network).cpu()
    errors = []
    for problem, truth in problems:
        solver = LearnedPriorSolver(network, problem)
        with suppress(ConvergenceError):
            IterationDriver().run_stage("Validation", solver, _MAX_STEPS)
        errors.append(float((solver.parameters - truth).norm() / truth.norm()))
    return [float(np.mean(errors)), float(np.median(errors))]
