"""The scattering operators as differentiable layers: one frequency, one grid, a batch of B scenes."""

from torch import Tensor

from invscat.inversion.contrast_fit import compute_field_moments, project_field_moments
from invscat.inversion.methods.back_propagation import back_propagate_fields, compute_excitation_mask
from invscat.inversion.methods.direct_sampling import compute_sampling_indicator
from invscat.learning.models.coordinate_mlp import get_dominant_component
from invscat.learning.models.output_scaling import OutputScaling
from invscat.linalg.backend import Backend
from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# Avoids 0 / 0 in the cells that no field reaches.
_MIN_INTENSITY = 1e-30


class PhysicsLayers:
    """Fields and currents are divided by `field_scale`, so that the same loss weights suit every setup.

    Attributes:
        field_scale: the RMS incident field in the region.
        incident: the incident fields, (T, C, *cells).
        carriers: the strongest component of each, (T, 1, *cells).
        max_contrast: |χ| for a parameter of 1.
    """

    def __init__(self, setup: Setup, grid: Grid, scaling: OutputScaling, backend: Backend) -> None:
        medium = setup.get_media()[0]
        self.operators = ScatteringOperators(setup, medium, grid, backend)
        self.region_mask = backend.to_real(setup.domain.compute_region_mask(grid))
        contrast_matrix = scaling.build_contrast_matrix(medium, setup.components)
        self.max_contrast = float(abs(contrast_matrix).max())
        self._contrast_matrix = backend.to_complex(contrast_matrix)
        incident = self.operators.transmitters.on_cells()
        intensity = compute_squared_magnitude(incident).sum(dim=1)
        self.field_scale = float(intensity[:, self.region_mask > 0].mean().sqrt())
        self.incident = incident / self.field_scale
        self.carriers = get_dominant_component(self.incident)
        self._excitation_mask = compute_excitation_mask(incident) if len(contrast_matrix) > 1 else None

    def compute_contrast(self, parameters: Tensor) -> Tensor:
        """Return the contrast χ (B, 1, C or 1, *cells) of parameters (B, K, *cells)."""
        matrix = self._contrast_matrix[..., *[None] * self.region_mask.ndim]
        return (parameters[:, None] * matrix).sum(dim=2)[:, None]

    def compute_total_field(self, currents: Tensor, transmitter_indices: Tensor) -> Tensor:
        """Return E = E_inc + G_D w, for the currents w (B, S, C, *cells) of S transmitters (B, S) a scene."""
        return self.operators.green(currents) + self.incident[transmitter_indices]

    def fit_parameters(self, currents: Tensor, total_fields: Tensor, damping: float) -> Tensor:
        """Return the parameters (..., K, *cells) that minimise ‖χE - w‖² + damping |χ|² in each cell.

        `currents` w and `total_fields` E are (..., C, *cells). With one component and no damping, this is
        χ = w / E, GenEISP's Eq. 5.
        """
        correlation, intensity = compute_field_moments(currents[None], total_fields[None], axis=0)
        return self._solve_normal_equations(correlation, intensity, damping).real

    def back_propagate(self, fields: Tensor, mask: Tensor) -> Tensor:
        """Return back-propagation's complex parameters (B, K, *cells) for scattered fields (B, T, R)."""
        currents, total_fields = back_propagate_fields(self.operators, fields * mask, mask, self.region_mask)
        if self._excitation_mask is not None:
            total_fields = total_fields * self._excitation_mask
        correlation, intensity = compute_field_moments(currents, total_fields, axis=1)
        return self._solve_normal_equations(correlation, intensity, _MIN_INTENSITY)

    def compute_indicator(self, fields: Tensor, mask: Tensor) -> Tensor:
        """Return each channel's direct-sampling indicator (B, K, *cells) for scattered fields (B, T, R)."""
        visibility = self._contrast_matrix != 0
        return compute_sampling_indicator(self.operators, fields * mask, mask, visibility) * self.region_mask

    def _solve_normal_equations(self, correlation: Tensor, intensity: Tensor, damping: float) -> Tensor:
        # All channels have the same |χ|. Divided by it, the diagonal is an intensity, as `damping` is.
        normalized_matrix = self._contrast_matrix / self.max_contrast
        rhs, diagonal = project_field_moments(
            normalized_matrix, correlation, intensity, self.region_mask.ndim
        )
        return rhs / ((diagonal + damping) * self.max_contrast)
