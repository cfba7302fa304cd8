"""The conjugate-gradient method against dense solves and its known convergence properties."""

from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat.linalg.conjugate_gradient import solve_conjugate_gradient


def create_random_system(eigenvalues, dtype=torch.float64, seed=0):
    """Return a Hermitian matrix with these eigenvalues, and a right-hand side."""
    generator = torch.Generator().manual_seed(seed)
    size = len(eigenvalues)
    eigenvectors = torch.linalg.qr(torch.randn(size, size, dtype=dtype, generator=generator)).Q
    rhs = torch.randn(size, dtype=dtype, generator=generator)
    return (eigenvectors * eigenvalues) @ eigenvectors.mH, rhs


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@given(size=st.integers(1, 40), scale=st.sampled_from([1e-9, 1, 1e9]), seed=st.integers(0, 99))
def test_solution_meets_tolerance_and_rhs_is_unchanged(dtype, size, scale, seed):
    matrix, rhs = create_random_system(torch.linspace(1, 100, size), dtype, seed)
    rhs *= scale
    original_rhs = rhs.clone()
    solution = solve_conjugate_gradient(matrix.mv, rhs, relative_tolerance=1e-10, max_iterations=200)
    assert torch.equal(rhs, original_rhs)
    assert (matrix @ solution - rhs).norm() <= 1.01e-10 * rhs.norm()


def test_iteration_count_equals_distinct_eigenvalue_count():
    matrix, rhs = create_random_system(torch.tensor([1.0, 4.0, 9.0] * 10))
    apply_matrix = Mock(side_effect=matrix.mv)
    solution = solve_conjugate_gradient(apply_matrix, rhs, relative_tolerance=1e-10, max_iterations=30)
    assert apply_matrix.call_count == 3
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, rhs))


def test_truncated_solve_is_galerkin_solution_in_krylov_space():
    matrix, rhs = create_random_system(torch.linspace(1, 10, 20))
    basis = torch.stack([rhs, matrix @ rhs, matrix @ matrix @ rhs], dim=1)
    expected = basis @ torch.linalg.solve(basis.T @ matrix @ basis, basis.T @ rhs)
    actual = solve_conjugate_gradient(matrix.mv, rhs, relative_tolerance=0, max_iterations=3)
    torch.testing.assert_close(actual, expected)


def test_each_system_of_a_batch_stops_as_it_would_alone():
    systems = [create_random_system(torch.linspace(1, ratio, 20), seed=ratio) for ratio in (2, 10, 1000, 5)]
    matrices, rhs = map(torch.stack, zip(*systems, strict=True))
    rhs[-1] = 0
    limits = {"relative_tolerance": 0.01, "max_iterations": 8}
    actual = solve_conjugate_gradient(
        lambda vectors: (matrices @ vectors[..., None])[..., 0], rhs, **limits, batch_ndim=1
    )
    for matrix, vector, solution in zip(matrices, rhs, actual, strict=True):
        torch.testing.assert_close(solution, solve_conjugate_gradient(matrix.mv, vector, **limits))


def test_zero_rhs_gives_zero_solution():
    rhs = torch.zeros(2, 3)
    solution = solve_conjugate_gradient(
        lambda vector: 2 * vector, rhs, relative_tolerance=0.1, max_iterations=5
    )
    assert torch.equal(solution, rhs)
