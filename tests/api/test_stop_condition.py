"""The time limit and Ctrl-C keep the best image, marked as unfinished."""

import signal

import numpy as np
import pytest

import invscat
from invscat.api.stop_condition import StopCondition
from invscat.inversion.methods.gauss_newton_solver import GaussNewtonSolver
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup()
MEASUREMENT = invscat.simulate(rasterize_ball(SETUP), SETUP, noise=0.05)


@pytest.fixture
def interrupt_steps(monkeypatch):
    """Return a function that makes the Gauss-Newton steps of the given indices raise SIGINT."""
    run_step = GaussNewtonSolver.step
    solvers = []

    def install(*indices):
        def run_interrupted_step(solver):
            if len(solvers) in indices:
                signal.raise_signal(signal.SIGINT)
            solvers.append(solver)
            return run_step(solver)

        monkeypatch.setattr(GaussNewtonSolver, "step", run_interrupted_step)

    # A background job starts with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield install
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.parametrize("method", ["auto", "gauss-newton", "csi"])
def test_time_limit_keeps_the_first_iteration(method):
    result = invscat.reconstruct(MEASUREMENT, method=method, time_limit=1e-6)
    assert (result.stop_reason, len(result.history)) == ("time-limit", 1)
    assert result.reports[0].has_finding("unfinished")
    assert result.verdict != "consistent"
    assert result.misfit < 1


def test_unfinished_image_that_fits_is_ambiguous(monkeypatch):
    finished = invscat.reconstruct(MEASUREMENT, method="gauss-newton", time_limit=1000)
    assert (finished.verdict, finished.stop_reason) == ("consistent", "converged")
    records = []
    elapsed_seconds = property(lambda _: len(records))
    monkeypatch.setattr(StopCondition, "elapsed_seconds", elapsed_seconds)
    result = invscat.reconstruct(
        MEASUREMENT,
        method="gauss-newton",
        time_limit=len(finished.history) - 1,
        callback=lambda record, _: records.append(record),
    )
    assert result.misfit < result.misfit_limit
    assert (result.verdict, result.stop_reason) == ("ambiguous", "time-limit")


def test_stop_in_a_restart_keeps_the_earlier_descent(monkeypatch):
    hole = rasterize_ball(SETUP, 20, radius=0.15).T
    measurement = invscat.simulate(np.maximum(rasterize_ball(SETUP, 20, radius=0.3) - hole, 0) + 1, SETUP)
    records = []
    monkeypatch.setattr(
        StopCondition,
        "elapsed_seconds",
        property(lambda _: sum(record.stage == "Restart" for record in records)),
    )
    result = invscat.reconstruct(
        measurement, method="gauss-newton", time_limit=1, callback=lambda record, _: records.append(record)
    )
    assert (result.stop_reason, result.history[-1].stage) == ("time-limit", "Restart")
    assert result.misfit < 1.1 * min(record.misfit for record in result.history) < result.history[-1].misfit


def test_ctrl_c_writes_the_unfinished_image(run_command, interrupt_steps):
    invscat.write(MEASUREMENT, "d.h5")
    interrupt_steps(1)
    status, _, errors = run_command("reconstruct d.h5 --method gauss-newton -o r.h5")
    result = invscat.read("r.h5")
    assert (status, result.stop_reason, len(result.history)) == (130, "interrupted", 2)
    assert "the image is unfinished" in errors
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_keeps_an_earlier_result(run_command, interrupt_steps):
    invscat.write(MEASUREMENT, "d.h5")
    invscat.write(invscat.reconstruct(MEASUREMENT, method="dsm"), "r.h5")
    interrupt_steps(0)
    assert run_command("reconstruct d.h5 --method gauss-newton -o r.h5")[0] == 130
    assert invscat.read("r.h5").method == "dsm"
    assert invscat.read("r.interrupted.h5").stop_reason == "interrupted"


def test_ctrl_c_skips_the_later_scenes(run_command, interrupt_steps):
    invscat.write(invscat.Measurement(np.stack([MEASUREMENT.scattered] * 2), SETUP), "d.h5")
    interrupt_steps(0)
    assert run_command("reconstruct d.h5 --method gauss-newton -o r.h5")[0] == 130
    assert np.isnan(invscat.read("r.h5").permittivity).any(axis=(1, 2)).tolist() == [False, True]


def test_ctrl_c_in_a_library_call_is_raised(interrupt_steps):
    interrupt_steps(0)
    with pytest.raises(KeyboardInterrupt):
        invscat.reconstruct(MEASUREMENT, method="gauss-newton")
