"""A calibration object of known position and material, and its simulated fields."""

from typing import Annotated, Literal, Self

import numpy as np

from invscat.errors import InputError
from invscat.linalg.backend import Backend
from invscat.physics.simulation import simulate_material
from invscat.problem.antennas import rotate_vector
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import compute_loss_per_conductivity
from invscat.problem.material import Material
from invscat.problem.phantoms import Ball, rasterize_balls
from invscat.problem.schema import AnyCase, Finite, FrozenConfig, NonNegative, Positive
from invscat.problem.setup import Setup

# Empirical: cells across the target, by dimension. Gains need the first, and its position only the second.
_CELL_COUNTS = {2: 64, 3: 24}
_COARSE_CELL_COUNTS = {2: 24, 3: 10}
# Empirical: a metal is modeled as a conductor with this skin depth in cells, which the grid still resolves.
_SKIN_DEPTH_CELLS = 1.5
# In metres. A target may touch the domain's boundary, up to rounding.
_BOUNDARY_TOLERANCE = 1e-9
# As a scene, the target is rasterized this many times finer than an image, by dimension.
_OVERSAMPLING = {2: 2, 3: 1}


class CalibrationTarget(FrozenConfig):
    """A homogeneous cylinder along z or, in 3D, a sphere. Lengths are in metres, and conductivity in S/m."""

    x: Finite = 0.0
    y: Finite = 0.0
    z: Finite = 0.0
    radius: Positive
    permittivity: Positive | Annotated[Literal["metal"], AnyCase]
    conductivity: NonNegative = 0.0

    def rotate_about_origin(self, degrees: float) -> Self:
        x, y = rotate_vector((self.x, self.y), degrees)
        return self.model_copy(update={"x": x, "y": y})

    def rasterize_material(self, setup: Setup) -> Material:
        """Return the target as a scene that fills the setup's domain."""
        if self.permittivity == "metal":
            raise InputError("a metal cannot be the scene of a reference. Give it as `known_object=`.")
        center = self.get_center(setup.ndim)
        center_distance = setup.domain.compute_signed_distance([np.array(value) for value in center])
        if center_distance + self.radius > _BOUNDARY_TOLERANCE:
            raise InputError(
                f"the reference's object, of radius {self.radius:g}, extends outside the domain. Lengths are "
                "in metres."
            )
        cell_count = _OVERSAMPLING[setup.ndim] * setup.compute_resolving_cell_count()
        grid = setup.domain.create_tiling_grid(cell_count)
        fill_fractions = rasterize_balls(grid, [Ball(center, self.radius, 1)], 0)
        return _mix_with_background(setup, fill_fractions, self.permittivity, self.conductivity)

    def simulate_fields(self, setup: Setup, *, is_coarse: bool = False) -> ComplexArray:
        """Return the target's scattered fields (F, T, R), solved on a grid that just encloses it."""
        cell_count = (_COARSE_CELL_COUNTS if is_coarse else _CELL_COUNTS)[setup.ndim]
        if self.permittivity == "metal":
            return self._simulate_metal(setup, cell_count)
        local_setup, fill_fractions = self._create_local_grid(setup, self.radius, cell_count)
        scene = _mix_with_background(setup, fill_fractions, self.permittivity, self.conductivity)
        return simulate_material(scene, local_setup, Backend()).scattered

    def _simulate_metal(self, setup: Setup, cell_count: int) -> ComplexArray:
        if setup.mode != "tm":
            raise InputError("a metal is simulated accurately enough only in TM. Use a dielectric.")
        # A conductor reflects from half a skin depth below its surface, so its radius is enlarged by that.
        radius = self.radius / (1 - _SKIN_DEPTH_CELLS / cell_count)
        skin_depth = _SKIN_DEPTH_CELLS * 2 * radius / cell_count
        local_setup, fill_fractions = self._create_local_grid(setup, radius, cell_count)
        fields = []
        for index, medium in enumerate(setup.get_media()):
            # The skin depth is √(2 / (k₀² Im ε)), where k₀² = |k|² / |ε_background|.
            background_permittivity = abs(setup.background.compute_complex_permittivity(medium.frequency))
            loss = 2 * background_permittivity / (abs(medium.wavenumber) * skin_depth) ** 2
            conductivity = loss / compute_loss_per_conductivity(medium.frequency)
            scene = _mix_with_background(setup, fill_fractions, medium.permittivity, conductivity)
            fields.append(
                simulate_material(scene, local_setup.select_frequencies([index]), Backend()).scattered[0]
            )
        return np.array(fields)

    def _create_local_grid(self, setup: Setup, radius: float, cell_count: int) -> tuple[Setup, FloatArray]:
        """Return the setup whose domain is the target, and the fraction of each cell that it fills."""
        domain = {
            "size": [2 * radius] * setup.ndim,
            "center": self.get_center(setup.ndim),
            "region": "circle",
        }
        try:
            local_setup = setup.replace(domain=domain, bounds={})
        except InputError as error:
            raise InputError(
                f"the known object, of radius {self.radius:g}, does not fit among the antennas. Lengths are "
                "in metres."
            ) from error
        grid = local_setup.domain.create_tiling_grid(cell_count)
        return local_setup, rasterize_balls(grid, [Ball(local_setup.domain.center_point, radius, 1)], 0)

    def get_center(self, ndim: int) -> tuple[float, ...]:
        return (self.x, self.y, self.z)[:ndim]


def _mix_with_background(
    setup: Setup, fill_fractions: FloatArray, permittivity: float, conductivity: float
) -> Material:
    background = setup.get_media()[0]
    return Material(
        {
            "permittivity": background.permittivity * (1 - fill_fractions) + permittivity * fill_fractions,
            "conductivity": background.conductivity * (1 - fill_fractions) + conductivity * fill_fractions,
        }
    )
