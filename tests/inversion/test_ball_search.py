"""The search for uniform balls, on fields from an independent solver."""

import numpy as np
import pytest

import invscat
from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.reference_solver import compute_reference_fields
from invscat.inversion.balls.search import BallSearch, get_ball_search
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.physics.simulation import add_noise
from tests.cases import MODES, create_small_setup


def create_problem(setup, bodies, gain=1):
    fields = add_noise(gain * compute_reference_fields(setup, bodies), 0.01, np.random.default_rng(0))
    frequency_data = split_by_frequency(
        invscat.Measurement(fields, setup), create_operator_caches(setup, Backend())
    )
    return InverseProblem.from_data(frequency_data, setup.get_image_grid())


def assert_balls_match(problem, fit, bodies):
    balls = sorted(fit.balls.tolist())
    assert len(balls) == len(bodies)
    for (*center, radius, real, imaginary), body in zip(balls, bodies, strict=True):
        material = problem.parameterization.scaling.decode_parameters(np.array([real, imaginary]))
        assert center == pytest.approx(body.center, abs=0.003)
        assert radius == pytest.approx(body.radius, rel=0.03)
        assert material == pytest.approx([body.permittivity, body.conductivity], rel=0.1)


@pytest.mark.parametrize("mode", MODES)
def test_dense_lossy_ball_is_found(mode):
    setup = create_small_setup(mode)
    bodies = [Body(center=(0.1, -0.07, 0.05)[: setup.ndim], radius=0.3, permittivity=14, conductivity=0.03)]
    problem = create_problem(setup, bodies)
    assert_balls_match(problem, BallSearch(problem).fits[0], bodies)


def test_two_cylinders_are_found_from_many_receivers():
    setup = create_small_setup(frequencies=[600e6], receivers={"ring": {"count": 200, "radius": 1.6}})
    bodies = [
        Body(center=(-0.25, 0.2), radius=0.14, permittivity=3.5, conductivity=0.01),
        Body(center=(0.2, -0.2), radius=0.09, permittivity=1.8, conductivity=0.01),
    ]
    problem = create_problem(setup, bodies)
    fit = BallSearch(problem).fits[0]
    assert_balls_match(problem, fit, bodies)
    assert fit.misfit < 0.011


def test_gain_is_found_with_the_ball():
    bodies = [Body(center=(0.1, -0.07), radius=0.3, permittivity=3, conductivity=0.01)]
    problem = create_problem(create_small_setup(), bodies, gain=0.3j)
    fit = BallSearch(problem).fit_with_gains
    assert_balls_match(problem, fit, bodies)
    assert list(fit.gains.values()) == pytest.approx([0.3j], rel=0.02)


def test_search_is_shared_only_for_the_same_data():
    bodies = [Body(center=(0.1, -0.07), radius=0.2, permittivity=2, conductivity=0.01)]
    problem = create_problem(create_small_setup(frequencies=[200e6, 250e6, 300e6]), bodies)
    search = get_ball_search(problem.with_data(problem.frequency_data[::2]))
    assert get_ball_search(problem) is search
    assert get_ball_search(problem.with_data(problem.frequency_data[:2])) is not search
