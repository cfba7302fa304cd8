"""The `method=` keyword: names, classes with options, users' functions, callbacks and the history."""

import dataclasses
import pkgutil

import numpy as np
import pytest
import torch

import invscat
from invscat.api.method_registry import METHODS
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup()
SCENE = rasterize_ball(SETUP, 1.4)
MEASUREMENT = invscat.simulate(SCENE, SETUP, noise=0.02)


@pytest.mark.parametrize(("name", "path"), METHODS.items())
def test_registered_method_is_public_and_has_keyword_only_options(name, path):
    method_class = pkgutil.resolve_name(path)
    assert method_class().name == name
    assert getattr(invscat, method_class.__name__) is method_class
    assert all(field.kw_only for field in dataclasses.fields(method_class))


def test_name_with_steps_equals_instance():
    by_name = invscat.reconstruct(MEASUREMENT, method="CSI", steps=7)
    by_instance = invscat.reconstruct(MEASUREMENT, method=invscat.ContrastSourceInversion(max_iterations=7))
    assert np.array_equal(by_name.permittivity, by_instance.permittivity)
    assert len(by_name.history) == 7
    assert by_name.stop_reason == "max-iterations"


@pytest.mark.parametrize(
    ("method_class", "options"),
    [
        (invscat.GaussNewton, {"weight": -1}),
        (invscat.GaussNewton, {"regularizer": "tv"}),
        (invscat.ContrastSourceInversion, {"max_iterations": 0}),
        (invscat.TwofoldSubspaceOptimization, {"bandwidths": ()}),
    ],
)
def test_invalid_method_option_is_named(method_class, options):
    with pytest.raises(invscat.InputError, match=next(iter(options))):
        method_class(**options)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, lambda scene: {"permittivity": scene}])
def test_function_returning_permittivity_gets_verdict_file_and_picture(convert, tmp_path):
    def return_truth(problem):
        assert isinstance(problem, invscat.InverseProblem)
        assert problem.grid.shape == SCENE.shape
        return convert(SCENE)

    invscat.write(invscat.reconstruct(MEASUREMENT, method=return_truth), tmp_path / "image.h5")
    result = invscat.read(tmp_path / "image.h5")
    assert result.method == "return_truth"
    assert result.verdict == "consistent"
    assert result.permittivity == pytest.approx(SCENE, rel=1e-6)
    assert invscat.plot(result).axes


def test_function_returning_estimate_keeps_uncertainty():
    def return_estimate(problem):
        parameters = torch.from_numpy(np.stack([SCENE - 1, 0 * SCENE])).requires_grad_()
        return invscat.Estimate(parameters, method="oracle", uncertainty=torch.full(SCENE.shape, 0.25))

    result = invscat.reconstruct(MEASUREMENT, method=return_estimate)
    assert result.method == "oracle"
    assert result.verdict == "consistent"
    assert (result.uncertainty == 0.25).all()


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (None, "not numbers"),
        (np.ones((5, 5)), r"shape \(5, 5\)"),
        (SCENE * np.nan, "finite"),
        (invscat.Estimate(torch.zeros(32, 32)), r"expected \(2, 32, 32\)"),
        (invscat.Estimate(torch.full((2, 32, 32), torch.inf)), "infinite"),
    ],
)
def test_invalid_return_value_of_function_is_rejected(returned, cause):
    with pytest.raises(invscat.InputError, match=cause):
        invscat.reconstruct(MEASUREMENT, method=lambda problem: returned)


def test_problem_is_immutable():
    def assign_data(problem):
        problem.frequency_data = ()

    with pytest.raises(dataclasses.FrozenInstanceError):
        invscat.reconstruct(MEASUREMENT, method=assign_data)


def test_subclass_of_iterative_method_gets_history_and_steps():
    class GradientSolver:
        def __init__(self, problem):
            self.problem = problem
            self.parameters = problem.parameterization.create_zeros()

        def step(self):
            linearization = self.problem.linearize(self.parameters)
            direction = linearization.compute_negative_gradient()
            step_size = direction.square().sum() / (direction * linearization.apply_hessian(direction)).sum()
            self.parameters = self.parameters + step_size * direction
            self.misfit = linearization.predict_misfit(self.parameters)
            return False

    class GradientDescent(invscat.IterativeMethod):
        def solve(self, problem, driver):
            solver = GradientSolver(problem)
            driver.run_stage("Descent", solver)
            return invscat.Estimate(solver.parameters)

    result = invscat.reconstruct(MEASUREMENT, method=GradientDescent(), steps=4)
    misfits = [record.misfit for record in result.history]
    assert result.method == "GradientDescent"
    assert len(misfits) == 4
    assert misfits == sorted(misfits, reverse=True)


@pytest.mark.parametrize("method", ["gauss-newton", "som"])
def test_callback_receives_images_and_stops_method(method):
    images_by_iteration = []

    def stop_after_two(record, images):
        images_by_iteration.append(images)
        return len(images_by_iteration) == 2

    result = invscat.reconstruct(MEASUREMENT, method=method, callback=stop_after_two)
    assert result.stop_reason == "callback"
    assert len(result.history) == 2
    assert result.permittivity == pytest.approx(images_by_iteration[-1]["permittivity"])
