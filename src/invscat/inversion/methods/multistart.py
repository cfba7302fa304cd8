"""The selection of an initial guess, by descents at the lowest frequencies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.balls.search import MAX_BALL_MISFIT, get_ball_search, supports_balls
from invscat.inversion.driver import IterationDriver
from invscat.inversion.methods.conductor_solver import ConductorSolver
from invscat.inversion.methods.eroded_guess import find_eroded_guess
from invscat.inversion.methods.gauss_newton_solver import GaussNewtonSolver, is_default_penalty
from invscat.inversion.methods.initial_guesses import generate_initial_guesses
from invscat.inversion.methods.staged_solver import ScheduledStage, Stage, StagedSolver
from invscat.inversion.regularization.regularizer import Regularizer

# Empirical: the penalty's weight in a restart, at the lowest frequency and then at all those of the start.
# A factor of 100 erases the object.
_FIRST_ANNEALING = Stage("Restart", max_iterations=10, annealing_range=(25, 5))
_SECOND_ANNEALING = Stage("Restart", max_iterations=10, annealing_range=(10, 1))
_CONDUCTOR_START = Stage("Metal outline", max_iterations=10)
# Below this misfit a descent may only have stalled on inexact steps, as in a lossy liquid. Empirical.
_MAX_STALLED_MISFIT = 0.2
_RESUMED_DESCENT = Stage("Accurate steps", max_iterations=5, step_tolerance=0.04)
# Balls are a useful guess up to this multiple of the first descent's misfit. Empirical.
_MAX_BALL_MISFIT_RATIO = 2.0
# A restart's image is less regular and fits more noise, so it must lower the misfit to this ratio. Empirical.
_RESTART_MISFIT_RATIO = 0.7
# Above this misfit a restart has collapsed to the empty domain. Once this many have, the data are taken to
# fit no object at all. Empirical.
_COLLAPSED_MISFIT = 0.98
_MAX_COLLAPSE_COUNT = 2


@dataclass(frozen=True)
class Multistart:
    """Descends from one initial guess after another, until the misfit is acceptable.

    Attributes:
        stages: those of a descent, from the lowest frequency up.
        regularizer, weight: as for `GaussNewtonSolver`.
    """

    stages: Sequence[ScheduledStage]
    driver: IterationDriver
    regularizer: Regularizer | None
    weight: float

    def select_solver(self, initial_guess: Tensor | None, max_restart_count: int | None) -> StagedSolver:
        """Return the best descent: from `initial_guess`, from the empty domain, from shapes or a restart."""
        guided = None
        if initial_guess is not None:
            with suppress(ConvergenceError):
                guided = self._run_first_stage(initial_guess)
                guided.run_stages(self.stages[1:], self.driver)
        if guided is not None and self._ends_search(guided):
            return guided
        descent = self._descend_from_empty_domain()
        if descent.problem.baseline is not None:
            return descent
        max_misfit = _RESTART_MISFIT_RATIO * descent.misfit
        best: StagedSolver = descent
        # Shapes would override a user's penalty, which may be meant to keep the misfit high.
        if max_restart_count is None and is_default_penalty(self.regularizer, self.weight):
            for attempt in (self._descend_from_balls, self._fit_conductor, self._resume_descent):
                candidate = None if self._ends_search(best) else attempt(descent)
                if candidate is not None and candidate.misfit < best.misfit:
                    best = candidate
        best = self._run_restarts(best, max_misfit, max_restart_count)
        if guided is not None and not best.meets_discrepancy_criterion and guided.misfit < best.misfit:
            return guided
        return best

    def _ends_search(self, solver: StagedSolver) -> bool:
        """Return whether no restart is needed, or one could win only by falling below the expected misfit."""
        is_near_expected = _RESTART_MISFIT_RATIO * solver.discrepancy_ratio < 1
        return solver.excludes_restarts or is_near_expected or self.driver.is_stopped

    def _run_first_stage(self, parameters: Tensor, stage: Stage | None = None) -> GaussNewtonSolver:
        problem, default_stage = self.stages[0]
        solver = GaussNewtonSolver(problem, parameters, self.regularizer, self.weight)
        solver.run_stage(stage or default_stage, self.driver)
        return solver

    def _descend_from_empty_domain(self) -> GaussNewtonSolver:
        problem, _ = self.stages[0]
        solver = self._run_first_stage(problem.parameterization.create_zeros())
        if problem.baseline is None and not self.driver.is_stopped:
            wideband_problem, _ = self.stages[-1]
            eroded_guess = find_eroded_guess(problem, solver.linearization, wideband_problem)
            if eroded_guess is not None:
                with suppress(ConvergenceError):
                    candidate = self._run_first_stage(eroded_guess)
                    if candidate.misfit < solver.misfit:
                        solver = candidate
        solver.run_stages(self.stages[1:], self.driver)
        return solver

    def _descend_from_balls(self, descent: GaussNewtonSolver) -> StagedSolver | None:
        """Return the descent from the best few uniform balls, if they fit nearly as well as `descent`."""
        problem, stage = self.stages[-1]
        if not supports_balls(problem):
            return None
        fit = get_ball_search(problem).fits[0]
        if fit.misfit > min(_MAX_BALL_MISFIT_RATIO * descent.misfit, MAX_BALL_MISFIT):
            return None
        with suppress(ConvergenceError):
            solver = GaussNewtonSolver(problem, fit.rasterize(problem), self.regularizer, self.weight)
            solver.run_stage(replace(stage, name="Restart"), self.driver)
            return solver
        return None

    def _fit_conductor(self, descent: GaussNewtonSolver) -> StagedSolver | None:
        """Return the fit of a metal's outline, if `descent` suggests one."""
        problem, _ = self.stages[-1]
        conductor = ConductorSolver.from_image(problem, descent.parameters)
        if conductor is not None:
            conductor.run_stage(_CONDUCTOR_START, self.driver)
        return conductor

    def _resume_descent(self, descent: GaussNewtonSolver) -> StagedSolver | None:
        """Return `descent` continued with accurate steps, unless its misfit marks a local minimum."""
        if descent.misfit > _MAX_STALLED_MISFIT:
            return None
        descent.has_stalled = True
        descent.run_stage(_RESUMED_DESCENT, self.driver)
        return descent

    def _run_restarts(self, best: StagedSolver, max_misfit: float, max_count: int | None) -> StagedSolver:
        """Return the best restart if it is below `max_misfit` and the misfit of `best`; otherwise `best`."""
        problem, _ = self.stages[-1]
        guesses = islice(generate_initial_guesses(problem), max_count)
        max_misfit = min(max_misfit, best.misfit)
        collapse_count = 0
        while not self._ends_search(best) and collapse_count < _MAX_COLLAPSE_COUNT:
            guess = next(guesses, None)
            if guess is None:
                break
            with suppress(ConvergenceError):
                candidate = self._run_first_stage(guess, _FIRST_ANNEALING)
                if candidate.misfit > _COLLAPSED_MISFIT:
                    collapse_count += 1
                # Higher frequencies are harder to fit, so such a restart cannot win.
                if candidate.has_large_misfit or candidate.misfit > max_misfit:
                    continue
                candidate.switch_problem(problem)
                candidate.run_stage(_SECOND_ANNEALING, self.driver)
                if candidate.misfit < max_misfit:
                    best = candidate
                    max_misfit = candidate.misfit
        return best
