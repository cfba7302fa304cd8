"""What frequency hopping needs of a solver, and its run through a schedule of stages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.linearization import Linearization

# The discrepancy criterion leaves this margin below the misfit limit, for the later stages to use.
_MISFIT_LIMIT_FRACTION = 0.93
# A misfit is large above both this multiple of the expected one and this absolute value. Empirical.
_LARGE_DISCREPANCY_RATIO = 2.0
_LARGE_MISFIT = 0.3


@dataclass(frozen=True)
class Stage:
    """The settings of a run of iterations.

    Attributes:
        step_tolerance: it has converged once ‖δp‖ / ‖p‖ is below this, or the misfit stops falling.
        reweighting_count: how often an iteration rebuilds the penalty and solves its subproblem again,
            which needs no forward solve.
        annealing_range: the default penalty's factors in the first and last iterations. A strong one
            removes a rough guess's artifacts, which the data hardly constrain. Such a stage ends early
            only if it stalls at a large misfit.
    """

    name: str
    max_iterations: int
    step_tolerance: float = 0.0
    reweighting_count: int = 1
    annealing_range: tuple[float, float] | None = None


type ScheduledStage = tuple[InverseProblem, Stage]
"""The frequencies of a stage, and its settings."""


class StagedSolver(ABC):
    """An iteration that can continue with other frequencies.

    Attributes:
        problem: the frequencies that are being fitted.
        linearization: at the current image.
    """

    problem: InverseProblem
    linearization: Linearization

    @property
    @abstractmethod
    def parameters(self) -> Tensor:
        """The current image, (K, *cells) on the grid of `problem`."""

    @property
    def jacobians(self) -> Sequence[Jacobian]:
        """Jacobians near `parameters`, if they can stand for those of the result."""
        return ()

    @property
    def misfit(self) -> float:
        return self.linearization.misfit

    @property
    def discrepancy_ratio(self) -> float:
        """The misfit over the expected misfit."""
        return self.misfit / self.problem.expected_misfit

    @property
    def meets_discrepancy_criterion(self) -> bool:
        return self.misfit <= _MISFIT_LIMIT_FRACTION * self.problem.misfit_limit

    @property
    def excludes_restarts(self) -> bool:
        """Whether the image fits so well that no other initial guess is worth a descent."""
        return self.meets_discrepancy_criterion

    @property
    def has_large_misfit(self) -> bool:
        return self.discrepancy_ratio > _LARGE_DISCREPANCY_RATIO and self.misfit > _LARGE_MISFIT

    @property
    def is_failing(self) -> bool:
        """Whether higher frequencies are unlikely to improve the image."""
        return self.has_large_misfit

    @abstractmethod
    def switch_problem(self, problem: InverseProblem) -> None:
        """Continue from the same image with other frequencies.

        Raises:
            ConvergenceError: if the forward solve fails. The solver is then unchanged.
        """

    @abstractmethod
    def run_stage(self, stage: Stage, driver: IterationDriver) -> None:
        """Iterate until `stage` ends."""

    def run_stages(self, stages: Sequence[ScheduledStage], driver: IterationDriver) -> None:
        """Continue through `stages`, until the fields cannot be solved or the fit has failed."""
        for problem, stage in stages:
            if driver.is_stopped:
                return
            was_failing = self.is_failing
            try:
                self.switch_problem(problem)
            except ConvergenceError:
                return
            self.run_stage(stage, driver)
            # One stage may suffer from bad data. Two in a row mean a wrong model or a local minimum.
            if was_failing and self.is_failing:
                return
