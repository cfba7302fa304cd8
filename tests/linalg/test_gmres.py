"""The batched GMRES on random dense systems."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat import ConvergenceError
from invscat.linalg.gmres import solve_gmres


def create_random_system(size, spectral_radius, seed):
    """Return I + N, where N has about that spectral radius, and 2 x 3 right-hand sides."""
    generator = torch.Generator().manual_seed(seed)
    perturbation = torch.randn(size, size, dtype=torch.complex128, generator=generator) / size**0.5
    rhs = torch.randn(2, 3, size, dtype=torch.complex128, generator=generator)
    return torch.eye(size) + spectral_radius * perturbation, rhs


def solve_unpreconditioned(matrix, rhs, **options):
    return solve_gmres(lambda vector: vector @ matrix.T, rhs, lambda vector: vector, **options)


@given(
    size=st.integers(1, 60), spectral_radius=st.sampled_from([0, 1e-3, 0.03, 0.5, 2]), seed=st.integers(0, 99)
)
def test_each_system_meets_tolerance_at_any_scale(size, spectral_radius, seed):
    matrix, rhs = create_random_system(size, spectral_radius, seed)
    rhs[0, 0] = 0
    rhs[1, 1] *= 1e-9
    solution = solve_unpreconditioned(matrix, rhs, relative_tolerance=1e-8, max_iterations=500)
    assert ((solution @ matrix.T - rhs).norm(dim=-1) <= 2e-8 * rhs.norm(dim=-1)).all()


def test_restarted_solve_meets_tolerance():
    matrix, rhs = create_random_system(600, 0.93, seed=0)
    solution = solve_unpreconditioned(matrix, rhs, relative_tolerance=1e-9, max_iterations=900)
    assert torch.allclose(solution @ matrix.T, rhs, atol=1e-7)


def test_exact_preconditioner_converges_in_one_iteration():
    matrix, rhs = create_random_system(50, 2, seed=0)
    inverse = torch.linalg.inv(matrix)
    solution = solve_gmres(
        lambda vector: vector @ matrix.T,
        rhs,
        lambda vector: vector @ inverse.T,
        relative_tolerance=1e-9,
        max_iterations=1,
    )
    assert torch.allclose(solution @ matrix.T, rhs, atol=1e-9)


def test_flexible_solve_accepts_varying_preconditioner():
    matrix, rhs = create_random_system(50, 2, seed=0)
    inverse = torch.linalg.inv(matrix)
    generator = torch.Generator().manual_seed(1)

    def apply_perturbed_inverse(vector):
        return (vector * (1 + 0.3 * torch.rand(vector.shape, generator=generator))) @ inverse.T

    solution = solve_gmres(
        lambda vector: vector @ matrix.T,
        rhs,
        apply_perturbed_inverse,
        relative_tolerance=1e-9,
        max_iterations=11,
        is_flexible=True,
    )
    assert torch.allclose(solution @ matrix.T, rhs, atol=1e-8)


@pytest.mark.parametrize("factor", [1, torch.nan])
def test_unconverged_solve_raises(factor):
    matrix, rhs = create_random_system(50, 2, seed=0)
    with pytest.raises(ConvergenceError, match="residual"):
        solve_unpreconditioned(factor * matrix, rhs, relative_tolerance=1e-8, max_iterations=5)
