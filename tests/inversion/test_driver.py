import math

import pytest
import torch

import invscat


class ScriptedSolver:
    """Reports the given misfits in turn, and converges at the last."""

    def __init__(self, *misfits):
        self.parameters = torch.zeros(1)
        self._misfits = list(misfits)

    def step(self):
        self.misfit = self._misfits.pop(0)
        return not self._misfits


def test_history_spans_stages_and_stop_reason_is_that_of_last():
    driver = invscat.IterationDriver()
    driver.run_stage("first", ScriptedSolver(0.9, 0.8, 0.7), max_iterations=2)
    assert driver.stop_reason == "max-iterations"
    driver.run_stage("second", ScriptedSolver(0.5))
    assert driver.stop_reason == "converged"
    assert driver.history == [("first", 0.9), ("first", 0.8), ("second", 0.5)]


def test_overall_limit_ends_later_stages():
    fractions = []
    driver = invscat.IterationDriver(
        max_iterations=2, progress=lambda task, fraction: fractions.append(fraction)
    )
    driver.run_stage("first", ScriptedSolver(0.9))
    driver.run_stage("second", ScriptedSolver(0.5, 0.4, 0.3))
    driver.run_stage("third", ScriptedSolver(0.1))
    assert [record.misfit for record in driver.history] == [0.9, 0.5]
    assert driver.stop_reason == "max-iterations"
    assert fractions == [0, 0.5]


def test_callback_ends_all_stages():
    driver = invscat.IterationDriver(callback=lambda record, parameters: record.misfit < 0.85)
    driver.run_stage("first", ScriptedSolver(0.9, 0.8, 0.7))
    driver.run_stage("second", ScriptedSolver(0.5))
    assert len(driver.history) == 2
    assert driver.stop_reason == "callback"


def test_non_finite_misfit_raises():
    with pytest.raises(invscat.ConvergenceError, match="nan at iteration 2"):
        invscat.IterationDriver().run_stage("first", ScriptedSolver(0.9, math.nan))
