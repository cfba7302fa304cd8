"""The recycled subspace, on a matrix with outlying eigenvalues."""

import pytest
import torch

from invscat.linalg.recycled_subspace import RecycledSubspace


def test_outlying_eigenvalues_are_resolved_across_right_hand_sides():
    generator = torch.Generator().manual_seed(0)
    factor = 100 * torch.randn(200, 6, generator=generator, dtype=torch.float64)
    matrix = torch.eye(200) + factor @ factor.T
    first_rhs, change = torch.randn(2, 200, generator=generator, dtype=torch.float64)
    subspace = RecycledSubspace(matrix.mv, torch.clone, first_rhs, capacity=20)
    for index in range(20):
        rhs = first_rhs + 0.1**index * change
        solution, product = subspace.solve(rhs)
        torch.testing.assert_close(product, matrix @ solution)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, rhs), atol=1e-4, rtol=0)
    assert subspace.gains[-1] == pytest.approx(0, abs=1e-8)


def test_subspace_may_outgrow_the_matrix():
    matrix = torch.diag(torch.logspace(0, 4, 5))
    subspace = RecycledSubspace(matrix.mv, torch.clone, torch.zeros(5), capacity=40)
    for rhs in torch.randn(40, 5, generator=torch.Generator().manual_seed(0)):
        solution, _ = subspace.solve(rhs)
    torch.testing.assert_close(solution, rhs / matrix.diag(), atol=1e-3, rtol=0)


def test_zero_right_hand_side_has_the_solution_zero():
    solution, _ = RecycledSubspace(torch.clone, torch.clone, torch.zeros(3), capacity=1).solve(torch.zeros(3))
    assert not solution.any()
