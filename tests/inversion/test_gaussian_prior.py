import pytest
import torch

from invscat.inversion.gaussian_prior import GaussianMixtureFilter, solve_map_step


def build_matrix(apply_operator, shape):
    basis = torch.eye(shape.numel(), dtype=torch.float64).view(-1, *shape)
    return torch.stack([apply_operator(vector).flatten() for vector in basis], dim=1)


def test_filter_is_a_mixture_of_gaussian_correlations_with_unit_mean_variance():
    like = torch.zeros(1, 23, 19, dtype=torch.float64)

    def compute_covariance(components):
        correlation_filter = GaussianMixtureFilter(components, like)
        matrix = build_matrix(correlation_filter, like.shape)
        assert torch.allclose(build_matrix(correlation_filter.apply_transpose, like.shape), matrix.T)
        return matrix @ matrix.T

    narrow = compute_covariance([(1.0, 1.0)])
    assert narrow.diagonal().mean() == pytest.approx(1)
    covariances = narrow.view(23, 19, 23, 19)[11, 9]
    squared_distances = (torch.arange(23)[:, None] - 11) ** 2 + (torch.arange(19) - 9) ** 2
    # Blurring white noise by a Gaussian of width w gives the correlation exp(-r² / 4w²).
    assert (covariances / covariances.max() - torch.exp(-squared_distances / 4)).abs().max() < 1e-3
    mixture = compute_covariance([(1.0, 0.75), (2.0, 0.25)])
    assert torch.allclose(mixture, 0.75 * narrow + 0.25 * compute_covariance([(2.0, 1.0)]))


def test_step_is_the_posterior_mean_of_the_dense_formula():
    generator = torch.Generator().manual_seed(0)
    prior_std = torch.rand(2, 5, 6, generator=generator, dtype=torch.float64)
    jacobian = torch.randn(9, prior_std.numel(), generator=generator, dtype=torch.float64)
    residual = torch.randn(9, generator=generator, dtype=torch.float64)
    correlation_filter = GaussianMixtureFilter([(0.8, 1.0)], prior_std)
    step = solve_map_step(
        lambda change: (jacobian.T @ jacobian @ change.flatten()).view_as(change),
        (jacobian.T @ residual).view_as(prior_std),
        prior_std,
        correlation_filter,
        relative_tolerance=1e-12,
        max_iterations=30,
    )
    factor = prior_std.view(-1, 1) * build_matrix(correlation_filter, prior_std.shape)
    covariance = factor @ factor.T
    data_covariance = jacobian @ covariance @ jacobian.T + torch.eye(9)
    expected = covariance @ jacobian.T @ torch.linalg.solve(data_covariance, residual)
    assert step.change.flatten() == pytest.approx(expected, abs=1e-9)
