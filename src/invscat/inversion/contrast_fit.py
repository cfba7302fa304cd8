"""The least-squares contrast for given currents w and total fields E: minimise ‖χE - w‖² in each cell."""

from torch import Tensor

from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.linalg.norms import compute_squared_magnitude

# Relative to the largest curvature. It keeps cells that no field reaches at their initial value.
_RELATIVE_DAMPING = 1e-9


def compute_field_moments(currents: Tensor, total_fields: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Return the correlation Σ w Ē and the intensity Σ |E|² along `axis`. Their ratio is the best χ."""
    correlation = (currents * total_fields.conj()).sum(dim=axis)
    return correlation, compute_squared_magnitude(total_fields).sum(dim=axis)


def project_field_moments(
    contrast_matrix: Tensor, correlation: Tensor, intensity: Tensor, ndim: int
) -> tuple[Tensor, Tensor]:
    """Return the right-hand side Mᴴ Σ w Ē and the diagonal |M|²ᵀ Σ |E|² of the normal equations.

    Args:
        contrast_matrix: M, (C or 1, K). With one row, the moments are summed over the components.
        correlation, intensity: (..., C, *cells), with `ndim` axes of cells.

    Returns:
        A complex and a real tensor (..., K, *cells).
    """

    def apply_matrix(matrix: Tensor, moment: Tensor) -> Tensor:
        if len(contrast_matrix) == 1:
            moment = moment.sum(dim=-1 - ndim, keepdim=True)
        return (matrix @ moment.flatten(-ndim)).unflatten(-1, moment.shape[-ndim:])

    diagonal = apply_matrix(compute_squared_magnitude(contrast_matrix).T, intensity)
    return apply_matrix(contrast_matrix.mH, correlation), diagonal


class ContrastFit:
    """Accumulates Σ weight ‖χE - w‖² over frequencies, and minimises it over the parameters.

    Permittivity and conductivity are orthogonal unless the background is dispersive, so one diagonal
    Newton step from `initial_parameters` reaches the minimum or comes close to it.
    """

    def __init__(self, parameterization: MaterialParameterization, initial_parameters: Tensor) -> None:
        self._parameterization = parameterization
        self._initial_parameters = initial_parameters
        self._negative_gradient = parameterization.create_zeros()
        self._curvature = parameterization.create_zeros()

    def add_fields(
        self, contrast_matrix: Tensor, currents: Tensor, total_fields: Tensor, weight: float
    ) -> None:
        """Add one frequency's currents and total fields, (T, C, *cells)."""
        contrast = compute_contrast(contrast_matrix, self._initial_parameters)
        correlation, intensity = compute_field_moments(currents, total_fields, axis=0)
        rhs, diagonal = project_field_moments(
            contrast_matrix, correlation - contrast * intensity, intensity, self._parameterization.grid.ndim
        )
        self._negative_gradient += weight * rhs.real
        self._curvature += weight * diagonal

    def solve_parameters(self) -> Tensor:
        """Return the minimiser (K, *cells), projected onto the bounds."""
        step = self._negative_gradient / (self._curvature + _RELATIVE_DAMPING * self._curvature.max())
        return self._parameterization.clamp_parameters(self._initial_parameters + step)
