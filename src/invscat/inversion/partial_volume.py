"""The partial-volume error: how averaging a sharp object over the cells changes its scattered fields."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from invscat.inversion.jacobian import Jacobian
from invscat.physics.resampling import restrict_contrast
from invscat.problem.grid import Grid

# A cell average of a smooth function adds 1/24 of its discrete Laplacian. These weights for sharp edges are
# empirical, from fits to simulated scenes: the first for TM, and the others for TE and 3D.
_SCALAR_LAPLACIAN_WEIGHT = 0.05
_VECTOR_LAPLACIAN_WEIGHT = 0.033
_NORMAL_FIELD_WEIGHT = 0.14


def estimate_partial_volume_error(jacobian: Jacobian, contrast: Tensor, grid: Grid) -> Tensor:
    """Return an object's fields minus those of its cell averages, (T, R), to first order.

    Averaging adds a multiple of ∇²χ to the contrast. For vector fields, it also overstates the permittivity
    along an edge's normal, by a multiple of the tensor ∂ᵢχ ∂ⱼχ / (1 + χ).

    Args:
        contrast: (C or 1, *cells), the cell averages on `grid`.
    """
    padded = pad(contrast, (1, 1) * grid.ndim)
    interior = [slice(1, -1)] * grid.ndim
    following = torch.stack([padded.roll(-1, -1 - axis)[:, *interior] for axis in range(grid.ndim)])
    preceding = torch.stack([padded.roll(1, -1 - axis)[:, *interior] for axis in range(grid.ndim)])
    laplacian = (following + preceding - 2 * contrast).sum(dim=0)
    if len(jacobian.data.setup.components) == 1:
        return jacobian(restrict_contrast(-_SCALAR_LAPLACIAN_WEIGHT * laplacian, grid, jacobian.grid))
    error = jacobian(restrict_contrast(-_VECTOR_LAPLACIAN_WEIGHT * laplacian, grid, jacobian.grid))
    gradient = (following - preceding).mean(dim=1) / 2
    coupling = -_NORMAL_FIELD_WEIGHT * gradient[:, None] * gradient / (1 + contrast.mean(dim=0))
    return error + jacobian.apply_to_tensor(restrict_contrast(coupling, grid, jacobian.grid))
