"""The batched COCR on random complex symmetric systems."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat import ConvergenceError
from invscat.linalg.cocr import solve_cocr


def create_symmetric_system(size, perturbation_scale, seed):
    """Return I + N + Nᵀ for a random N, and 2 x 3 right-hand sides."""
    generator = torch.Generator().manual_seed(seed)
    perturbation = torch.randn(size, size, dtype=torch.complex128, generator=generator) / size**0.5
    rhs = torch.randn(2, 3, size, dtype=torch.complex128, generator=generator)
    return torch.eye(size) + perturbation_scale * (perturbation + perturbation.T), rhs


@given(size=st.integers(1, 60), perturbation_scale=st.sampled_from([0, 0.02, 0.4]), seed=st.integers(0, 99))
def test_each_system_meets_tolerance_at_any_scale(size, perturbation_scale, seed):
    matrix, rhs = create_symmetric_system(size, perturbation_scale, seed)
    rhs[0, 0] = 0
    rhs[1, 1] *= 1e-9
    solution = solve_cocr(lambda vector: vector @ matrix, rhs, relative_tolerance=1e-8, max_iterations=500)
    assert ((solution @ matrix - rhs).norm(dim=-1) <= 2e-8 * rhs.norm(dim=-1)).all()


@pytest.mark.parametrize("factor", [1, torch.nan])
def test_unconverged_solve_raises(factor):
    matrix, rhs = create_symmetric_system(50, 2, seed=0)
    with pytest.raises(ConvergenceError, match="residual"):
        solve_cocr(lambda vector: factor * vector @ matrix, rhs, relative_tolerance=1e-8, max_iterations=5)


def test_right_hand_side_with_vanishing_bilinear_form_is_solved():
    # Each eigenvalue is double, and (1, i) has a bilinear form of 0 in each eigenspace.
    eigenvalues = torch.linspace(1, 3, 10, dtype=torch.float64)[:, None] * (1 + 0.5j)
    rhs = torch.tensor([1, 1j], dtype=torch.complex128).expand(1, 1, 10, 2)
    solution = solve_cocr(
        lambda vector: eigenvalues * vector, rhs, relative_tolerance=1e-9, max_iterations=50
    )
    assert torch.allclose(solution, rhs / eigenvalues)
