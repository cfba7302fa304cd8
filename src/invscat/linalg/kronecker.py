"""Separable linear maps on grids: averaging, interpolation, Gaussian blur and the sine transform."""

from collections.abc import Iterable

import numpy as np
import scipy.fft
import torch
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray
from torch import Tensor

# A smaller overlap comes from rounding of coincident edges, and must not leak material into the next cell.
_MIN_OVERLAP_FRACTION = 1e-9
# Limits a Gaussian weight to exp(-25), since products with subnormal numbers are slow.
_MAX_SQUARED_GAUSSIAN_DISTANCE = 50


class KroneckerOperator:
    """The Kronecker product of real matrices: each acts along one of a tensor's last axes.

    Args:
        like: a real or complex tensor with the device and precision of the operands.
    """

    def __init__(self, matrices: Iterable[NDArray[np.float64] | Tensor], like: Tensor) -> None:
        self.matrices = [torch.as_tensor(matrix).to(like.device, like.dtype.to_real()) for matrix in matrices]

    def __call__(self, values: Tensor) -> Tensor:
        return _apply_matrices(self.matrices, values)

    def apply_transpose(self, values: Tensor) -> Tensor:
        return _apply_matrices([matrix.T for matrix in self.matrices], values)


def _apply_matrices(matrices: list[Tensor], values: Tensor) -> Tensor:
    # Only the last axis needs complex arithmetic, so its product is taken while the tensor is smallest.
    last_transposed = matrices[-1].T.to(values.dtype)
    input_length, output_length = last_transposed.shape
    if output_length > input_length:
        return _apply_leading_matrices(matrices[:-1], values @ last_transposed)
    return _apply_leading_matrices(matrices[:-1], values) @ last_transposed


def _apply_leading_matrices(matrices: list[Tensor], values: Tensor) -> Tensor:
    """Apply `matrices` along the axes just before the last, in real arithmetic."""
    is_complex = values.is_complex()
    first_axis = values.ndim - 1 - len(matrices)
    if is_complex:
        values = torch.view_as_real(values.resolve_conj())
    for axis, matrix in enumerate(matrices, start=first_axis):
        values = (matrix @ values.flatten(axis + 1)).unflatten(-1, values.shape[axis + 1 :])
    return torch.view_as_complex(values) if is_complex else values


def build_averaging_matrix(
    source_edges: NDArray[np.float64], target_edges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the fraction of each target cell (row) that each source cell (column) covers."""
    overlap_ends = np.minimum.outer(target_edges[1:], source_edges[1:])
    overlap_starts = np.maximum.outer(target_edges[:-1], source_edges[:-1])
    fractions = (overlap_ends - overlap_starts) / np.diff(target_edges)[:, None]
    return np.where(fractions > _MIN_OVERLAP_FRACTION, fractions, 0.0)


def build_lagrange_matrix(node_count: int, points: NDArray[np.float64], order: int) -> NDArray[np.float64]:
    """Return the (point, node) matrix that interpolates from the nodes 0, 1, ... to `points`.

    Each point uses the polynomial of degree `order` - 1 through its `order` nearest nodes.
    """
    order = min(order, node_count)
    first_nodes = np.clip(np.ceil(points - order / 2).astype(int), 0, node_count - order)
    offsets = points - first_nodes
    matrix = np.zeros((len(points), node_count))
    for i in range(order):
        factors = [(offsets - j) / (i - j) for j in range(order) if j != i]
        matrix[np.arange(len(points)), first_nodes + i] = np.prod(factors, axis=0)
    return matrix


def build_cosine_matrix(cell_count: int, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (point, cell) matrix that evaluates the cells' DCT-II series at `points` in [0, 1]."""
    orders = np.arange(cell_count)
    weights = np.where(orders == 0, 1, 2) / cell_count
    at_points = np.cos(np.pi * np.outer(points, orders))
    at_cells = np.cos(np.pi * np.outer((orders + 0.5) / cell_count, orders))
    return np.einsum("pm,nm->pn", at_points * weights, at_cells, optimize=True)


def compute_chebyshev_nodes(node_count: int) -> NDArray[np.float64]:
    """Return the Chebyshev nodes of the first kind in [-1, 1], descending."""
    return np.cos(np.pi * (np.arange(node_count) + 0.5) / node_count)


def build_chebyshev_matrix(node_count: int, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (point, node) matrix that interpolates from the Chebyshev nodes to `points` in [-1, 1]."""
    # The polynomials are orthogonal over the nodes, so these weights invert their Vandermonde matrix.
    weights = np.where(np.arange(node_count) == 0, 1, 2) / node_count
    at_points = chebvander(points, node_count - 1)
    at_nodes = chebvander(compute_chebyshev_nodes(node_count), node_count - 1)
    return np.einsum("pm,nm->pn", at_points * weights, at_nodes)


def build_sine_matrix(size: int) -> NDArray[np.float64]:
    """Return the orthonormal DST-I: its own inverse, with the Dirichlet Laplacian's eigenvectors as rows."""
    return scipy.fft.dst(np.eye(size), type=1, axis=0, norm="ortho")


def build_gaussian_matrix(size: int, standard_deviation: float) -> NDArray[np.float64]:
    """Return the Gaussian blur of `standard_deviation` cells, with rows that sum to 1."""
    indices = np.arange(size)
    distances = (indices[:, None] - indices) / standard_deviation
    weights = np.exp(-0.5 * np.minimum(distances**2, _MAX_SQUARED_GAUSSIAN_DISTANCE))
    return weights / weights.sum(axis=1, keepdims=True)
