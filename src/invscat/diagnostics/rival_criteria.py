"""When another image counts as a rival: it fits the data as well, and is about as simple or simpler.

At one frequency, ripples around an object can imitate almost any other, so a fit alone makes no rival. The
thresholds come from seeds 0 and 1 of the benchmark protocol `verdict`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from invscat.diagnostics.image_comparison import compute_complexity
from invscat.diagnostics.image_fit import ImageFit, compute_misfit
from invscat.errors import ConvergenceError
from invscat.inversion.balls.model import BallFit
from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData, compute_misfit_limit, subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.gauss_newton_solver import GaussNewtonSolver
from invscat.inversion.methods.staged_solver import Stage
from invscat.problem.findings import Finding

# An image fits the noise in about this fraction of the data's degrees of freedom, which a rival need not.
_FITTED_FRACTION = 0.6
# Balls are exact if they leave at most this much more unexplained than the image, beyond the noise. The
# rig's error is no allowance here, since it could hide the shape of an object.
_MAX_SHAPE_ERROR = 0.01
# An image is simpler than another below the first ratio of their complexities, and much simpler below the
# second.
_SIMPLER_RATIO = 0.75
_MUCH_SIMPLER_RATIO = 0.6
# Gauss-Newton shapes the outline of a ball in a few steps. Where those end within this multiple of the
# misfit limit with a much simpler image, more steps would reach the limit.
_REFINEMENT = Stage("Rival", max_iterations=6, step_tolerance=0.04)
_REFINEMENT_FREQUENCY_COUNT = 3
_MAX_UNCONVERGED_MISFIT_RATIO = 1.4


class Rival(NamedTuple):
    """An image that fits the data, and the reason to doubt the result if it differs from it materially."""

    parameters: Tensor
    finding: Finding | None


@dataclass(frozen=True, eq=False)
class RivalCriteria:
    """The tests that other images must pass beside `image`.

    Attributes:
        simpler_ratio: the ratio of their complexities below which another image is simpler.
    """

    problem: InverseProblem
    image: ImageFit
    simpler_ratio: float = _SIMPLER_RATIO

    @property
    def max_complexity(self) -> float:
        return self.simpler_ratio * self._complexity

    @cached_property
    def _complexity(self) -> float:
        return compute_complexity(self.problem, self.image.parameters)

    def fits_as_well(
        self, misfit: float, frequency_data: Sequence[FrequencyData], systematic_error: float | None = None
    ) -> bool:
        """Return whether `frequency_data` cannot prefer the image to another with this `misfit`.

        Args:
            systematic_error: relative; by default that of the noise model.
        """
        relative_variance = None if systematic_error is None else systematic_error**2
        allowance = sum(
            data.degrees_of_freedom * data.compute_variance(relative_variance) for data in frequency_data
        )
        relative_allowance = _FITTED_FRACTION * allowance / sum(data.squared_norm for data in frequency_data)
        image_misfit = compute_misfit(self.image.simulated, frequency_data)
        is_within_limit = misfit <= compute_misfit_limit(frequency_data)
        return is_within_limit and misfit**2 <= image_misfit**2 + relative_allowance

    def is_exact(self, misfit: float, balls: BallFit) -> bool:
        """Return whether a `misfit` at the frequencies of `balls` is as low as the noise allows."""
        return self.fits_as_well(misfit, list(balls.fields), _MAX_SHAPE_ERROR)

    def is_simpler_fit(
        self, parameters: Tensor, misfit: float, frequency_data: Sequence[FrequencyData]
    ) -> bool:
        """Return whether a refined image, whose descent may not have ended, is a rival."""
        complexity = compute_complexity(self.problem, parameters)
        if complexity < _MUCH_SIMPLER_RATIO * self._complexity:
            return misfit <= _MAX_UNCONVERGED_MISFIT_RATIO * compute_misfit_limit(frequency_data)
        return complexity < self.max_complexity and self.fits_as_well(misfit, frequency_data)


def refine_image(problem: InverseProblem, start: Tensor, max_complexity: float) -> GaussNewtonSolver | None:
    """Return a short descent from `start`; None if it exceeds `max_complexity`, or a solve fails."""

    def is_too_complex(parameters: Tensor) -> bool:
        return compute_complexity(problem, parameters) > max_complexity

    if not is_too_complex(start):
        with suppress(ConvergenceError):
            frequency_data = subsample_frequencies(problem.frequency_data, _REFINEMENT_FREQUENCY_COUNT)
            solver = GaussNewtonSolver(problem.with_data(frequency_data), start)
            driver = IterationDriver(callback=lambda _, parameters: is_too_complex(parameters))
            solver.run_stage(_REFINEMENT, driver)
            return None if driver.is_stopped else solver
    return None
