"""The loop of every iterative method: stopping, history, callbacks and progress."""

import math
from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.problem.result import IterationRecord, StopReason
from invscat.progress import Progress, ignore_progress

type ParameterCallback = Callable[[IterationRecord, Tensor], bool | None]
"""Called after each iteration with its record and parameters. Returning True stops the method."""

# Without an iteration limit, the progress approaches 1 with this half-life: half a typical Gauss-Newton run.
_PROGRESS_HALF_LIFE_ITERATIONS = 14


class IterativeSolver(Protocol):
    """The state of an iteration, which `step` advances in place."""

    @property
    def parameters(self) -> Tensor:
        """The current estimate, (K, *cells)."""

    @property
    def misfit(self) -> float:
        """The relative misfit of the data under the method's own forward model."""

    def step(self) -> bool:
        """Run one iteration, and return whether the method's convergence criterion is met."""


class IterationDriver:
    """Runs the stages of one reconstruction.

    Args:
        max_iterations: the limit over all stages together.

    Attributes:
        history: a record of every iteration so far.
        stop_reason: why the last stage ended.
    """

    def __init__(
        self,
        *,
        max_iterations: int | None = None,
        callback: ParameterCallback | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.progress = progress
        self.history: list[IterationRecord] = []
        self.stop_reason: StopReason | None = None
        self._max_iterations = max_iterations
        self._callback = callback

    @property
    def is_stopped(self) -> bool:
        """Whether the callback or the overall limit has ended the reconstruction. Stages then do nothing."""
        return self.stop_reason == "callback" or len(self.history) == self._max_iterations

    def run_stage(self, stage: str, solver: IterativeSolver, max_iterations: int | None = None) -> None:
        """Step `solver` until it converges, the stage's `max_iterations` pass, or the driver is stopped.

        Raises:
            ConvergenceError: if the misfit becomes NaN or infinite.
        """
        first_iteration = len(self.history)
        while not self.is_stopped and len(self.history) - first_iteration != max_iterations:
            self.progress(stage, self._estimate_progress())
            has_converged = solver.step()
            record = IterationRecord(stage, solver.misfit)
            if not math.isfinite(record.misfit):
                raise ConvergenceError(
                    f"the misfit became {record.misfit} at iteration {len(self.history) + 1} ({stage}). "
                    'Try `precision="double"`, or another method.'
                )
            self.history.append(record)
            if self._callback is not None and self._callback(record, solver.parameters):
                self.stop_reason = "callback"
            elif has_converged:
                self.stop_reason = "converged"
                return
        if self.stop_reason != "callback":
            self.stop_reason = "max-iterations"

    def _estimate_progress(self) -> float:
        if self._max_iterations is None:
            return 1 - math.exp2(-len(self.history) / _PROGRESS_HALF_LIFE_ITERATIONS)
        return len(self.history) / self._max_iterations
