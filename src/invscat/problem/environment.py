"""A circular or plane boundary of the background medium: a chamber's wall, a tank's wall or the ground."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from invscat import limits
from invscat.problem.antennas import Antennas, format_position
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.background import SPEED_OF_LIGHT, Background
from invscat.problem.domain import Domain
from invscat.problem.grid import compute_vector_length
from invscat.problem.schema import AnyCase, Finite, FrozenConfig, Positive, normalize_case

if TYPE_CHECKING:
    from invscat.problem.setup import Setup

# In metres. A point this near to a face is on it: it exceeds the rounding of positions in single precision.
FACE_TOLERANCE = 1e-6
# Far above the layer count of a real wall.
_MAX_LAYER_COUNT = 32


class Layer(Background):
    """A medium of `thickness` in metres."""

    thickness: Positive


class Environment(FrozenConfig):
    """The media beyond the background, which holds the domain.

    Attributes:
        boundary: a circle about the origin, or a plane normal to y.
        position: the circle's inner radius, or the y of the plane's face towards the domain, in metres.
        layers: in order, going away from the domain.
        outside: the medium beyond the layers, or "metal" for a perfect conductor.
    """

    boundary: Annotated[Literal["circle", "plane"], AnyCase]
    position: Finite
    layers: Annotated[tuple[Layer, ...], Field(max_length=_MAX_LAYER_COUNT)] = ()
    outside: Background | Literal["metal"]

    @field_validator("outside", mode="before")
    @classmethod
    def _parse_outside(cls, value: object) -> object:
        """Select the union's member here, so that an error describes that member alone."""
        if not isinstance(value, str):
            return Background.model_validate(value)
        if normalize_case(value) != "metal":
            raise ValueError(
                f'it is {value!r:.60}. Give "metal" or a medium, as in {{ permittivity = 1.0 }}.'
            )
        return "metal"

    @model_validator(mode="after")
    def _validate_radius(self) -> Self:
        if self.boundary == "circle" and self.position <= 0:
            raise ValueError(f"`position` is {self.position:g}, but a circle needs a positive radius.")
        return self

    @property
    def is_metal(self) -> bool:
        return self.outside == "metal"

    @property
    def face_offsets(self) -> FloatArray:
        """The distance in metres of each face from the inner one, starting with that face's 0."""
        return np.cumsum([0.0, *(layer.thickness for layer in self.layers)])

    @property
    def thickness(self) -> float:
        """Of all layers together, in metres."""
        return float(self.face_offsets[-1])

    def compute_wavenumbers(self, frequency: float) -> list[complex]:
        """Return k in rad/m of each layer and then, unless it is metal, of the outside."""
        media = [*self.layers] if isinstance(self.outside, str) else [*self.layers, self.outside]
        vacuum_wavenumber = 2 * math.pi * frequency / SPEED_OF_LIGHT
        return [vacuum_wavenumber * medium.compute_complex_permittivity(frequency) ** 0.5 for medium in media]

    def get_outward_sign(self, domain: Domain) -> int:
        """Return -1 for a plane below `domain`, and otherwise 1."""
        return -1 if self.boundary == "plane" and self.position < domain.center_point[-1] else 1

    def compute_depth(self, domain: Domain, coordinates: Sequence[FloatArray]) -> FloatArray:
        """Return the distance in metres of points x, y from the inner face, positive on the domain's side."""
        if self.boundary == "circle":
            return self.position - compute_vector_length(coordinates)
        _, y = np.broadcast_arrays(*coordinates)
        return np.asarray(self.get_outward_sign(domain) * (self.position - y))

    def compute_outside_mask(self, domain: Domain, coordinates: Sequence[FloatArray]) -> BoolArray:
        """Return which points x, y lie on or beyond the outer face."""
        return self.compute_depth(domain, coordinates) < FACE_TOLERANCE - self.thickness

    def compute_clearance(self, domain: Domain) -> float:
        """Return the least depth of the domain's region in metres, negative if it crosses the boundary."""
        center = np.array(domain.center_point)
        if domain.region == "circle":
            return float(self.compute_depth(domain, list(center))) - min(domain.size) / 2
        corners = center + np.array(domain.size) / 2 * [(-1, -1), (-1, 1), (1, -1), (1, 1)]
        return float(self.compute_depth(domain, list(corners.T)).min())

    def describe(self) -> str:
        """Return a phrase such as "a metal wall of radius 0.12 m", rounded to 0.1 mm."""
        material = "metal " if self.is_metal else ""
        shape = "wall of radius" if self.boundary == "circle" else "plane at y ="
        return f"a {material}{shape} {round(self.position, 4):zg} m"

    def validate_setup(self, setup: Setup) -> None:
        """Raise `ValueError` or `InputError` unless the physics can model `setup` in this environment."""
        domain = setup.domain
        if setup.ndim == 3:
            raise ValueError("`environment` is supported in modes 'tm' and 'te', but not in 3D. Remove it.")
        if setup.transmitters.kind == "plane":
            raise ValueError(
                '`environment` needs point sources, but `transmitters.kind` is "plane". Remove `kind`, and '
                "give the antennas' true positions."
            )
        clearance = self.compute_clearance(domain)
        if clearance < -FACE_TOLERANCE:
            raise ValueError(
                f"the domain extends {-clearance:.3g} m beyond the `environment`, {self.describe()}. Shrink "
                'or move the domain, or set `region = "circle"` if only its corners do.'
            )
        for frequency in (min(setup.frequencies), max(setup.frequencies)):
            try:
                self.compute_wavenumbers(frequency)
            except ValueError as error:
                raise ValueError(f"environment: {str(error).replace('background.', '')}") from error
        self._validate_antennas("transmitter", setup.transmitters, domain)
        self._validate_antennas("receiver", setup.receivers, domain)
        self._validate_electrical_size(domain, setup.get_antenna_positions(), setup.shortest_wavelength)

    def _validate_electrical_size(self, domain: Domain, positions: FloatArray, wavelength: float) -> None:
        """Raise `InputError` if the boundary, the domain and antennas at `positions` span too many waves."""
        if self.boundary == "circle":
            extent = 2 * (self.position + self.thickness)
        else:
            points = np.vstack([positions, domain.center_point])
            distance = abs(self.compute_depth(domain, list(points.T))).max()
            extent = max(np.ptp(points[:, 0]), distance + self.thickness)
        remedy = "`environment.position` and `thickness` are in metres: check the units."
        limits.check_limit(
            extent / wavelength, limits.MAX_WAVELENGTHS, "wavelengths across the environment", remedy
        )

    def _validate_antennas(self, name: str, antennas: Antennas, domain: Domain) -> None:
        positions = antennas.get_positions(2)
        depths = self.compute_depth(domain, list(positions.T))
        if self.is_metal:
            is_invalid = depths < (-FACE_TOLERANCE if self.layers else FACE_TOLERANCE)
            cause = "on or behind"
        else:
            is_invalid = (depths < -FACE_TOLERANCE) & ~self.compute_outside_mask(domain, list(positions.T))
            cause = "within the layers of"
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise ValueError(
                f"{name} {index} at {format_position(positions[index])} is {cause} the `environment`, "
                f"{self.describe()}. Correct its position or `environment.position`."
            )
