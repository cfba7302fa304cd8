"""Positions and polarizations of the transmitters and the receivers."""

import cmath
import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from invscat.limits import MAX_ANTENNAS, check_limit
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.schema import AnyCase, Finite, FrozenConfig, Point, Positive

type _Vectors = tuple[tuple[float, ...], ...]

# The largest |E · k̂| of a plane wave. Directions typed with three digits are transverse to about 1e-3.
_MAX_LONGITUDINAL_COMPONENT = 0.01
# A shorter vector is the rounding error of a zero one.
_MIN_VECTOR_LENGTH = 1e-12
# In seconds: 200 m of cable. A longer delay is in other units.
_MAX_DELAY = 1e-6

AXIAL_ANTENNA_CAUSE = "is on the z axis, so it needs `directions`"

type _Delay = Annotated[Finite, Field(ge=-_MAX_DELAY, le=_MAX_DELAY)]


class Ring(FrozenConfig):
    """Antennas on a circle about the origin in the xy plane, numbered counter-clockwise.

    Attributes:
        radius: in metres.
        start: the angle of the first antenna from +x, in degrees.
        step: the angle between neighbours in degrees, by default 360 / `count`.
    """

    count: Annotated[int, Field(ge=1, le=MAX_ANTENNAS)]
    radius: Positive
    start: Finite = 0.0
    step: Finite | None = None

    def get_positions(self, ndim: int) -> FloatArray:
        """Return the positions in metres, (count, ndim)."""
        step = 360 / self.count if self.step is None else self.step
        angles = np.radians(self.start + step * np.arange(self.count))
        unit_vectors = np.stack([np.cos(angles), np.sin(angles), np.zeros(self.count)], axis=1)
        return self.radius * unit_vectors[:, :ndim]


class Antennas(FrozenConfig):
    """Antennas on a `ring` or at `positions`, with one of `directions` each, or one for all.

    Attributes:
        delay: the one-way time in seconds from a port to its antenna's position: one each, or one for all.
    """

    ring: Ring | None = None
    positions: Annotated[tuple[Point, ...], Field(min_length=1)] | None = None
    directions: tuple[Point, ...] | None = None
    # Omitted from every dump if absent, so that it is no part of other setups' fingerprints.
    delay: _Delay | tuple[_Delay, ...] | None = Field(default=None, exclude_if=lambda value: value is None)

    @model_validator(mode="after")
    def _validate_layout(self) -> Self:
        if (self.ring is None) == (self.positions is None):
            raise ValueError("give either `ring` or `positions`.")
        check_limit(self.count, MAX_ANTENNAS, "antennas", "Use a subset of them.")
        if self.directions is not None and len(self.directions) not in (1, self.count):
            raise ValueError(
                f"{len(self.directions)} `directions` for {self.count} antennas. "
                "Give one for each antenna, or one for all."
            )
        if np.size(self.delay or 0) not in (1, self.count):
            raise ValueError(
                f"`delay` has {np.size(self.delay or 0)} entries for {self.count} antennas. "
                "Give one for each antenna, or one for all."
            )
        return self

    @property
    def count(self) -> int:
        return self.ring.count if self.ring else len(self.positions or ())

    def get_positions(self, ndim: int) -> FloatArray:
        """Return the positions in metres, (count, ndim)."""
        if self.ring:
            return self.ring.get_positions(ndim)
        return _stack_vectors(self.positions or (), ndim, "position")

    def get_delays(self) -> FloatArray:
        """Return the delays in seconds, (count,)."""
        return np.broadcast_to(self.delay or 0.0, self.count)

    def find_axial_antennas(self) -> BoolArray:
        """Return which antennas in 3D are on the z axis without `directions`, where θ̂ is not defined."""
        return (np.hypot(*self.get_positions(3).T[:2]) < _MIN_VECTOR_LENGTH) & (self.directions is None)

    def scale_and_rotate(self, scale: float = 1.0, degrees: float = 0.0) -> Self:
        """Return the antennas with positions multiplied by `scale`, and rotated about z by `degrees`."""
        update: dict[str, object] = {}
        if self.ring:
            update["ring"] = self.ring.model_copy(
                update={"radius": scale * self.ring.radius, "start": self.ring.start + degrees}
            )
        if self.positions:
            rotated_positions = [rotate_vector(position, degrees) for position in self.positions]
            update["positions"] = tuple(tuple(scale * x for x in position) for position in rotated_positions)
        if self.directions:
            update["directions"] = tuple(rotate_vector(direction, degrees) for direction in self.directions)
        return self.model_copy(update=update)

    def get_polarizations(self, mode: str) -> FloatArray:
        """Return unit vectors in the C field components of `mode`, (count, C).

        Without `directions` they are ẑ in TM, ẑ × r̂ in TE, and the polar unit vector θ̂ in 3D.
        On the z axis, θ̂ is taken at the azimuth 0.
        """
        if mode == "tm":
            if self.directions is not None:
                raise ValueError("in TM every antenna is polarized along z. Remove `directions`.")
            return np.ones((self.count, 1))
        ndim = 2 if mode == "te" else 3
        positions = self.get_positions(ndim)
        if self.directions is not None:
            directions = np.broadcast_to(_stack_vectors(self.directions, ndim, "direction"), positions.shape)
            return _normalize_vectors(directions, "has a zero direction")
        if mode == "3d":
            positions[self.find_axial_antennas(), 0] = _MIN_VECTOR_LENGTH
        radial = _normalize_vectors(positions[:, :2], AXIAL_ANTENNA_CAUSE)
        cos_azimuth, sin_azimuth = radial.T
        if mode == "te":
            return np.stack([-sin_azimuth, cos_azimuth], axis=1)
        x, y, z = positions.T
        polar_angle = np.arctan2(np.hypot(x, y), z)
        cos_polar = np.cos(polar_angle)
        return np.stack([cos_polar * cos_azimuth, cos_polar * sin_azimuth, -np.sin(polar_angle)], axis=1)


class Transmitters(Antennas):
    """Antennas with a `kind` of source: by default `line` in TM and `dipole` otherwise."""

    kind: Annotated[Literal["line", "plane", "dipole"], AnyCase] | None = None

    def get_propagation_directions(self, ndim: int) -> FloatArray:
        """Return the unit wave vector k̂ = -r̂ of each plane wave, (count, ndim)."""
        positions = self.get_positions(ndim)
        return -_normalize_vectors(positions, "is at the origin, so its plane wave has no direction")

    def get_polarizations(self, mode: str) -> FloatArray:
        """Return unit vectors (count, C). Those of plane waves are transverse, by default ẑ × k̂ in TE."""
        point_source_kind = "line" if mode == "tm" else "dipole"
        if self.kind not in (None, "plane", point_source_kind):
            raise ValueError(
                f"mode '{mode}' has no '{self.kind}' source. Set `kind` to '{point_source_kind}' or 'plane'."
            )
        polarizations = super().get_polarizations(mode)
        if self.kind != "plane" or mode == "tm":
            return polarizations
        if mode == "te" and self.directions is None:
            return -polarizations
        wave_vectors = self.get_propagation_directions(polarizations.shape[1])
        longitudinal = (polarizations * wave_vectors).sum(axis=1, keepdims=True)
        if abs(longitudinal).max() > _MAX_LONGITUDINAL_COMPONENT:
            raise ValueError(
                f"antenna {abs(longitudinal).argmax()} has a direction that is not perpendicular to its "
                "plane wave, which travels towards the origin."
            )
        return _normalize_vectors(polarizations - longitudinal * wave_vectors, "has a zero direction")


def rotate_vector(vector: Sequence[float], degrees: float) -> tuple[float, ...]:
    """Return (x, y(, z)) rotated counter-clockwise about z."""
    rotated = complex(*vector[:2]) * cmath.rect(1, math.radians(degrees))
    return (rotated.real, rotated.imag, *vector[2:])


def format_position(position: FloatArray) -> str:
    """Return a position as in "(0.1, -0.25) m", rounded to nanometres so that cos 90° prints as 0."""
    coordinates = ", ".join(f"{value:z.4g}" for value in position.round(9))
    return f"({coordinates}) m"


def _normalize_vectors(vectors: FloatArray, zero_length_cause: str) -> FloatArray:
    """Return the rows of `vectors`, one for each antenna, scaled to unit length."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if lengths.min() < _MIN_VECTOR_LENGTH:
        raise ValueError(f"antenna {lengths.argmin()} {zero_length_cause}.")
    return vectors / lengths


def _stack_vectors(vectors: _Vectors, ndim: int, name: str) -> FloatArray:
    for index, vector in enumerate(vectors):
        if len(vector) != ndim:
            raise ValueError(f"{name} {index} has {len(vector)} coordinates, but this mode needs {ndim}.")
    return np.array(vectors)
