"""Uniform bodies with smooth boundaries: the objects of the verdict's protocol."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.grid import compute_vector_length

# Enough to interpolate a boundary's radius to 0.1%.
_POLAR_SAMPLE_COUNT = 128
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True, kw_only=True)
class Body:
    """A sphere, or a cylinder with the boundary radius (w + amplitude w^(1 - lobe_count)) for |w| = 1.

    Attributes:
        center, radius: in metres.
        conductivity: in S/m.
        lobe_count: 2 gives an ellipse, 3 a rounded triangle and 4 a rounded square.
        angle: the rotation about z, in radians.
        parent: the index of the body that contains this one, which precedes it; None in the background.
    """

    center: tuple[float, ...]
    radius: float
    permittivity: float
    conductivity: float
    lobe_count: int = 2
    amplitude: float = 0.0
    angle: float = 0.0
    parent: int | None = None

    @property
    def outer_radius(self) -> float:
        return self.radius * (1 + self.amplitude)

    def sample_surface(self, count: int, scale: float = 1.0) -> tuple[FloatArray, FloatArray]:
        """Return points (count, 3) and unit normals of the boundary, or its continuation to |w| = `scale`."""
        if len(self.center) == 3:
            heights = (2 * np.arange(count) + 1) / count - 1
            horizontal = np.sqrt(1 - heights**2) * np.exp(1j * _GOLDEN_ANGLE * np.arange(count))
            normals = np.c_[horizontal.real, horizontal.imag, heights]
            return self.center + scale * self.radius * normals, normals
        offsets, outward = self._map_circle(count, scale)
        points = complex(*self.center) + offsets
        zeros = np.zeros(count)
        return np.c_[points.real, points.imag, zeros], np.c_[outward.real, outward.imag, zeros]

    def compute_mask(
        self, coordinates: Sequence[FloatArray], scale: float = 1.0, margin: float = 0.0
    ) -> BoolArray:
        """Return which points x, y(, z) are in the body, scaled about its centre and grown by `margin`."""
        offsets = [values - center for values, center in zip(coordinates, self.center, strict=True)]
        boundary, _ = self._map_circle(_POLAR_SAMPLE_COUNT, 1.0)
        azimuths = np.arctan2(offsets[1], offsets[0])
        radii = np.interp(azimuths, np.angle(boundary), abs(boundary), period=math.tau)
        return compute_vector_length(offsets) <= scale * radii + margin

    def _map_circle(self, count: int, scale: float) -> tuple[ComplexArray, ComplexArray]:
        """Return the offsets x + iy from the centre of the image of |w| = `scale`, and its unit normals."""
        circle = scale * np.exp(1j * math.tau * np.arange(count) / count)
        lobes = self.amplitude * circle ** (1 - self.lobe_count)
        outward = circle + (1 - self.lobe_count) * lobes
        rotation = cmath.rect(1, self.angle)
        return self.radius * rotation * (circle + lobes), rotation * outward / abs(outward)
