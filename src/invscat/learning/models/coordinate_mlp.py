"""Networks whose input is a position, as Img-Interiors and GenEISP use them."""

import numpy as np
import torch
from torch import Tensor, nn

from invscat.learning.models.layers import get_weight_matrices, scale_initial_weights
from invscat.linalg.norms import compute_squared_magnitude
from invscat.problem.grid import Grid

# Empirical: small initial outputs start training near an empty scene, yet pass a gradient to every layer.
_OUTPUT_WEIGHT_FACTOR = 0.1


def encode_positions(points: Tensor, octave_count: int) -> Tensor:
    """Return sin(2ˡ x) and cos(2ˡ x) for each coordinate x of points (..., ndim), and l < `octave_count`."""
    frequencies = 2.0 ** torch.arange(octave_count, device=points.device)
    angles = (points[..., None] * frequencies).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def stack_cell_centers(grid: Grid) -> Tensor:
    """Return x, y(, z) of each cell in metres, (cell count, ndim)."""
    coordinates = np.broadcast_arrays(*grid.get_coordinates())
    return torch.from_numpy(np.stack(coordinates, axis=-1).reshape(grid.cell_count, -1))


def get_dominant_component(incident: Tensor) -> Tensor:
    """Return the strongest component (T, 1, *cells) of each incident field (T, C, *cells)."""
    component_powers = compute_squared_magnitude(incident).flatten(2).sum(dim=2)
    return incident[range(len(incident)), component_powers.argmax(dim=1)][:, None]


class CoordinateMlp(nn.Module):
    """An MLP of a condition and a position.

    The first layer is split, so that it costs B + P products for B conditions and P positions, not B x P.
    """

    def __init__(
        self, condition_size: int, position_size: int, output_size: int, width: int, depth: int
    ) -> None:
        super().__init__()
        self.of_condition = nn.Linear(condition_size, width)
        self.of_position = nn.Linear(position_size, width, bias=False)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.out = scale_initial_weights(nn.Linear(width, output_size), _OUTPUT_WEIGHT_FACTOR)
        for weights in get_weight_matrices(self.hidden):
            nn.init.kaiming_uniform_(weights, nonlinearity="relu")

    def forward(self, conditions: Tensor, positions: Tensor) -> Tensor:
        """Return (B, P, output_size) for conditions (B, features) and positions ((B,) P, features)."""
        features = (self.of_condition(conditions)[:, None] + self.of_position(positions)).relu_()
        for layer in self.hidden:
            features = layer(features).relu_()
        return self.out(features).float()
