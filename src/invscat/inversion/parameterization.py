"""The unknowns of an inversion: their grid, scaling and bounds, and their map to a contrast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.resampling import resample_image, transfer_image
from invscat.problem.array_types import FloatArray
from invscat.problem.background import compute_loss_per_conductivity
from invscat.problem.domain import Domain
from invscat.problem.grid import Grid
from invscat.problem.material import Material, get_component_groups, map_component_images
from invscat.problem.parameter_scaling import ParameterScaling

# The Nyquist limit: a grid cannot tell apart materials with fewer cells per wavelength than this.
_MIN_CELLS_PER_WAVELENGTH = 2
# On a coarse grid that limit would exclude ordinary dielectrics, so this contrast is always allowed.
_MIN_CONTRAST_LIMIT = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class MaterialParameterization:
    """Describes parameters (K, *cells): K - 1 channels of permittivity, then one of conductivity.

    Each channel is the difference from the background, or from the baseline if there is one, scaled so that
    a value of 1 gives a contrast of |χ| = 1 at the middle frequency.

    Attributes:
        grid: the cells of the parameters.
        value_bounds: (2, K), the setups' lowest and highest material values.
        region_mask: (*cells), 1 in the imaging region and 0 outside it.
        lower, upper: (K, *cells), the bounds of the parameters, which are 0 outside the region.
        baseline: the parameters of a known scene, if the unknowns are the change from it.
    """

    grid: Grid
    domain: Domain
    anisotropy: str
    backend: Backend
    scaling: ParameterScaling
    value_bounds: FloatArray
    region_mask: Tensor
    lower: Tensor
    upper: Tensor
    baseline: Tensor | None = None

    @classmethod
    def from_operators(
        cls, operator_caches: Sequence[FrequencyOperatorCache], grid: Grid, anisotropy: str = "none"
    ) -> Self:
        """Return the parameterization of the components that fields at these frequencies can see."""
        backend = operator_caches[0].backend
        setups = [cache.setup for cache in operator_caches]
        groups = get_component_groups(anisotropy, "".join(setup.components for setup in setups))

        def stack_channels(permittivity: object, conductivity: object) -> FloatArray:
            return np.array([permittivity] * len(groups) + [conductivity], dtype=np.float64)

        media = sorted((cache.medium for cache in operator_caches), key=lambda medium: medium.frequency)
        middle = media[len(media) // 2]
        scaling = ParameterScaling(
            tuple(groups),
            stack_channels(middle.permittivity, middle.conductivity),
            1 / stack_channels(abs(middle.contrast_per_permittivity), abs(middle.contrast_per_conductivity)),
        )
        setup_bounds = np.array(
            [stack_channels(setup.bounds.permittivity, setup.bounds.conductivity) for setup in setups]
        )
        value_bounds = np.array([setup_bounds[..., 0].max(axis=0), setup_bounds[..., 1].min(axis=0)])

        cells_per_wavelength = min(medium.wavelength for medium in media) / grid.spacing
        max_contrast = max((cells_per_wavelength / _MIN_CELLS_PER_WAVELENGTH) ** 2, _MIN_CONTRAST_LIMIT)
        middle_loss = compute_loss_per_conductivity(middle.frequency)
        max_loss_contrast = max_contrast * middle_loss / compute_loss_per_conductivity(media[-1].frequency)
        lower = scaling.encode_values(value_bounds[0])
        upper = np.minimum(
            scaling.encode_values(value_bounds[1]), stack_channels(max_contrast, max_loss_contrast)
        )
        region_mask = setups[0].domain.compute_region_mask(grid)
        return cls(
            grid=grid,
            domain=setups[0].domain,
            anisotropy=anisotropy,
            backend=backend,
            scaling=scaling,
            value_bounds=value_bounds,
            region_mask=backend.to_real(region_mask),
            lower=backend.to_real(np.multiply.outer(lower, region_mask)),
            upper=backend.to_real(np.multiply.outer(upper, region_mask)),
        )

    def create_zeros(self) -> Tensor:
        """Return the parameters of the empty domain, or of no change from the baseline."""
        return torch.zeros_like(self.lower)

    def clamp_parameters(self, parameters: Tensor) -> Tensor:
        """Return the projection of `parameters` onto the bounds."""
        return parameters.clamp(self.lower, self.upper)

    def with_baseline(self, scene: Material) -> Self:
        """Return the parameterization of the change from `scene`."""
        baseline = self.clamp_parameters(self.encode_material(scene))
        return replace(self, baseline=baseline, lower=self.lower - baseline, upper=self.upper - baseline)

    def add_baseline(self, parameters: Tensor) -> Tensor:
        """Return the parameters of the whole scene, from which its contrast follows."""
        return parameters if self.baseline is None else self.baseline + parameters

    def build_contrast_matrix(self, operator_cache: FrequencyOperatorCache) -> Tensor:
        """Return the matrix (C or 1, K) from a cell's parameters to the contrast at that frequency."""
        matrix = self.scaling.build_contrast_matrix(operator_cache.medium, operator_cache.setup.components)
        return self.backend.to_complex(matrix)

    def compute_baseline_contrast(self, operator_cache: FrequencyOperatorCache) -> Tensor | None:
        """Return the baseline's contrast (C or 1, *cells) at that frequency, or None if there is none."""
        if self.baseline is None:
            return None
        return compute_contrast(self.build_contrast_matrix(operator_cache), self.baseline)

    def encode_material(self, material: Material) -> Tensor:
        """Return the parameters of a material on any grid that tiles the domain, without clamping them."""
        values = self.scaling.encode_values(np.array(self.scaling.list_channels(material)))
        material_grid = self.domain.create_grid(material.shape)
        parameters = resample_image(self.backend.to_real(values), material_grid, self.grid)
        return parameters if self.baseline is None else parameters - self.baseline

    def decode_permittivity_std(self, parameter_std: Tensor) -> Tensor:
        """Return the permittivity's standard deviation (*cells), in its least certain component."""
        return float(self.scaling.scale[0]) * parameter_std[:-1].amax(dim=0)

    def decode_material(self, parameters: Tensor, grid: Grid) -> Material:
        """Return the material of `parameters`, averaged or interpolated onto `grid`, within the bounds."""
        resampled = transfer_image(self.add_baseline(parameters).double(), self.grid, grid).cpu().numpy()
        values = self.scaling.decode_parameters(resampled * self.domain.compute_region_mask(grid))
        values = np.clip(values.T, self.value_bounds[0], self.value_bounds[1]).T
        permittivities = map_component_images(self.anisotropy, self.scaling.component_groups, list(values))
        return Material(permittivities | {"conductivity": values[-1]})


def compute_contrast(contrast_matrix: Tensor, parameters: Tensor) -> Tensor:
    """Return the contrast χ (C or 1, *cells) of parameters (K, *cells)."""
    contrast = contrast_matrix @ parameters.flatten(1).to(contrast_matrix.dtype)
    return contrast.unflatten(1, parameters.shape[1:])


def apply_contrast_adjoint(contrast_matrix: Tensor, contrast: Tensor) -> Tensor:
    """Apply the adjoint of `compute_contrast` under the real inner product."""
    return (contrast_matrix.mH @ contrast.flatten(1)).real.unflatten(1, contrast.shape[1:])


def estimate_contrast_scale(parameters: Tensor) -> float:
    """Return the typical magnitude within the objects, √(Σ|p|⁴ / Σ|p|²), which empty cells do not dilute."""
    squared_magnitude = parameters.double().square().sum(dim=0)
    if not squared_magnitude.any():
        return 0.0
    return math.sqrt(float(squared_magnitude.square().sum() / squared_magnitude.sum()))
