import numpy as np
import pytest
import scipy.optimize
import torch

import invscat
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.regularization.admm import AdmmSolver
from invscat.inversion.regularization.total_variation import (
    Penalty,
    apply_differences_adjoint,
    compute_forward_differences,
)
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball


@pytest.fixture(scope="module")
def problem():
    setup = create_small_setup().with_domain(cells=12)
    measurement = invscat.simulate(rasterize_ball(setup, 1.2), setup, noise=0.05)
    frequency_data = split_by_frequency(
        measurement, create_operator_caches(setup, Backend.from_names("double"))
    )
    return invscat.InverseProblem.from_data(frequency_data, setup.get_image_grid())


@pytest.mark.parametrize("shape", [(2, 5, 7), (3, 4, 3, 5)])
def test_finite_differences_pass_dot_test(shape):
    generator = torch.Generator().manual_seed(0)
    parameters = torch.randn(shape, generator=generator, dtype=torch.float64)
    differences = compute_forward_differences(parameters)
    weights = torch.randn(differences.shape, generator=generator, dtype=torch.float64)
    expected = (parameters * apply_differences_adjoint(weights)).sum()
    assert float((differences * weights).sum()) == pytest.approx(float(expected), rel=1e-12)


def test_default_proximal_operator_matches_closed_form():
    class Quadratic(invscat.Regularizer):
        def compute_value(self, parameters):
            return tikhonov.compute_value(parameters)

    tikhonov = invscat.Tikhonov(weights=torch.tensor([[1.0], [4.0]]), reference=0.3)
    parameters = torch.randn((2, 9), generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        actual = Quadratic().apply_proximal(parameters.clone(), 0.7)
    assert compute_relative_error(actual, tikhonov.apply_proximal(parameters, 0.7)) < 1e-3


def test_gradient_of_cost_matches_finite_difference(problem):
    generator = torch.Generator().manual_seed(0)
    parameters, direction = 0.1 * torch.rand((2, 2, 12, 12), generator=generator, dtype=torch.float64)
    forward, backward = (problem.linearize(parameters + step * direction) for step in (0.05, -0.05))
    derivative = -(problem.linearize(parameters).compute_negative_gradient() * direction).sum()
    assert float(derivative) == pytest.approx(
        (forward.compute_cost() - backward.compute_cost()) / 0.1, rel=0.01
    )


def test_admm_matches_dense_bounded_least_squares(problem):
    parameterization = problem.parameterization
    zeros = parameterization.create_zeros()
    linearization = problem.linearize(zeros)
    negative_gradient = linearization.compute_negative_gradient()
    weight = 300.0
    unit_vectors = torch.eye(zeros.numel(), dtype=torch.float64).view(-1, *zeros.shape)
    hessian = torch.stack([linearization.apply_hessian(vector).flatten() for vector in unit_vectors]).numpy()
    factor = np.linalg.cholesky(hessian + weight * np.eye(len(hessian)))
    expected, _ = scipy.optimize.nnls(factor.T, np.linalg.solve(factor, negative_gradient.flatten().numpy()))

    solver = AdmmSolver(
        parameterization, problem.frequency_data[0].get_operators(problem.grid).compute_sensitivity()
    )
    penalty = Penalty.from_regularizer(invscat.Tikhonov(), zeros + 1).scale_weights(weight)
    solution = zeros
    for _ in range(10):
        shifted_gradient = negative_gradient - linearization.apply_hessian(solution)
        solution = solver.minimize(linearization.apply_hessian, shifted_gradient, solution, penalty)
    assert compute_relative_error(solution.flatten(), expected) < 0.01
