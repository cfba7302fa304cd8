"""What `auto` does: a learned model where one serves the measurements, and Gauss-Newton where needed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from pydantic import SkipValidation

from invscat.api.method_selection import create_universal_method
from invscat.diagnostics.evaluation import MAX_EXPECTED_MISFIT, MIN_RESOLUTION
from invscat.diagnostics.resolution_analysis import compute_mean_resolution
from invscat.errors import ConvergenceError, SetupMismatchError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, Method
from invscat.inversion.methods.gauss_newton import GaussNewton
from invscat.learning.models.inference import LearnedMethod
from invscat.learning.models.pretrained import create_setup_adapter
from invscat.learning.models.universal.model import UNIVERSAL_NAME
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup

# Where it serves, its error from one transmitter is lower than the universal model's.
_SINGLE_TRANSMITTER_MODEL = "general"
# The largest in the models' training. They would draw objects to fit a larger one.
_MAX_SYSTEMATIC_ERROR = 0.25
# About the smallest in the models' training. In a smaller domain, Gauss-Newton's images are better.
_MIN_DOMAIN_WAVELENGTHS = 1.25
# A few resonant cells fit almost any underdetermined data. Their permittivity exceeds this multiple of the
# model's highest. Empirical.
_MAX_PEAK_RATIO = 3.0


@dataclass(frozen=True, kw_only=True)
class LearnedInitialization(Method):
    """A model's image, which Gauss-Newton refines under systematic errors and replaces if it does not fit."""

    misfit_advice = None

    learned_method: SkipValidation[Method]

    @property
    def name(self) -> str:
        return f"{self.learned_method.name} + {GaussNewton.name}"

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        return GaussNewton().choose_grid(setups, image_grid)

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        learned = None
        if _is_within_training_range(problem):
            with suppress(ConvergenceError):
                learned = self.learned_method.solve(problem, driver)
        if learned is None:
            return replace(GaussNewton().solve(problem, driver), method=GaussNewton.name)
        if driver.is_stopped:
            return learned
        # The empty domain has a misfit of 1.
        initial_guess = learned.parameters if driver.history and driver.history[-1].misfit < 1 else None
        if learned.stop_reason == "converged" and (finished := _finish_estimate(problem, driver, learned)):
            return finished
        estimate = GaussNewton().solve(problem, driver, initial_guess)
        is_resonant = _compute_peak(estimate) > _MAX_PEAK_RATIO * _compute_peak(learned)
        return learned if is_resonant and _is_underdetermined(problem, estimate) else estimate


def _is_within_training_range(problem: InverseProblem) -> bool:
    domain_size = max(data.operator_cache.domain_size_in_wavelengths for data in problem.frequency_data)
    systematic_error = fmean(data.noise_model.systematic_error for data in problem.frequency_data)
    return (
        domain_size >= _MIN_DOMAIN_WAVELENGTHS
        and systematic_error <= _MAX_SYSTEMATIC_ERROR
        and problem.expected_misfit <= MAX_EXPECTED_MISFIT
    )


def _finish_estimate(problem: InverseProblem, driver: IterationDriver, learned: Estimate) -> Estimate | None:
    """Return the result for a model's image that explains the data; None if its refinement fails."""
    if _is_underdetermined(problem, learned):
        return learned
    noise_models = [data.noise_model for data in problem.frequency_data]
    if all(model.systematic_error <= model.noise for model in noise_models):
        return replace(learned, rival_policy="replace")
    # A rig's systematic errors blur the network's edges more than Gauss-Newton's.
    with suppress(ConvergenceError):
        refined = GaussNewton().refine_image(problem, driver, learned.parameters)
        if refined.stop_reason != "stalled":
            return refined
    return None


def _is_underdetermined(problem: InverseProblem, estimate: Estimate) -> bool:
    """Return whether the prior decides the image. A network is then a better one than total variation."""
    with suppress(ConvergenceError):
        return compute_mean_resolution(problem, estimate) < MIN_RESOLUTION
    return False


def _compute_peak(estimate: Estimate) -> float:
    """Return the largest magnitude of the permittivity's contrast."""
    return float(estimate.parameters[0].abs().max())


def select_auto_method(
    measurements: Sequence[Measurement], anisotropy: str | None, device: torch.device
) -> Method:
    """Return Gauss-Newton, initialised by a model unless none serves the measurements."""
    try:
        learned_method: Method = create_universal_method(UNIVERSAL_NAME, measurements, anisotropy, device)
    except SetupMismatchError:
        return GaussNewton()
    if len(measurements) == 1:
        with suppress(SetupMismatchError):
            adapter = create_setup_adapter(_SINGLE_TRANSMITTER_MODEL, measurements[0], device)
            if adapter.model.card.setup.transmitters.count == 1:
                learned_method = LearnedMethod(adapters=[adapter])
    return LearnedInitialization(learned_method=learned_method)
