"""Signed distance functions of primitive shapes, in two or three dimensions.

Parameters are converted to Python floats, so that single-precision coordinates stay in single precision.
"""

from collections.abc import Callable, Sequence

import numpy as np

from invscat.problem.array_types import FloatArray
from invscat.problem.grid import compute_vector_length

type Coordinates = Sequence[FloatArray]
"""Arrays of x, y(, z) that broadcast against each other."""

type SignedDistance = Callable[[Coordinates], FloatArray]
"""The distance of each point from a shape's surface; negative inside."""

# Avoids 0/0 at the center of an ellipsoid.
_EPSILON = 1e-6


def create_ball(center: FloatArray, radius: float) -> SignedDistance:
    """Return d(p) = ‖p - center‖ - radius: a disc or a sphere."""
    return lambda points: compute_vector_length(_subtract_center(points, center)) - radius


def create_shell(center: FloatArray, radius: float, half_thickness: float) -> SignedDistance:
    """Return a ring or a spherical shell whose outer radius is `radius`."""
    mid_surface = create_ball(center, radius - half_thickness)
    return lambda points: np.abs(mid_surface(points)) - half_thickness


def create_ellipsoid(center: FloatArray, axes: FloatArray, semi_axes: Sequence[float]) -> SignedDistance:
    """Return the first-order distance d = (f - 1) / ‖∇f‖, where f = ‖u / semi_axes‖.

    Args:
        axes: (ndim, ndim), the principal directions as rows; u is p - center in that basis.
    """

    def divide_by_semi_axes(components: Coordinates) -> list[FloatArray]:
        return [component / length for component, length in zip(components, semi_axes, strict=True)]

    def compute_distance(points: Coordinates) -> FloatArray:
        scaled = divide_by_semi_axes(_project_points(points, center, axes))
        norm = compute_vector_length(scaled) + _EPSILON
        scaled_gradient_norm = compute_vector_length(divide_by_semi_axes(scaled)) + _EPSILON / min(semi_axes)
        return (norm - 1) * norm / scaled_gradient_norm

    return compute_distance


def create_polytope(center: FloatArray, normals: FloatArray, offsets: FloatArray) -> SignedDistance:
    """Return d(p) = max over faces of n·(p - center) - offset, for unit normals (faces, ndim)."""

    def compute_distance(points: Coordinates) -> FloatArray:
        projections = _project_points(points, center, normals)
        face_distances = [value - offset for value, offset in zip(projections, offsets.tolist(), strict=True)]
        return np.max(face_distances, axis=0)

    return compute_distance


def create_box(center: FloatArray, axes: FloatArray, half_sides: FloatArray) -> SignedDistance:
    """Return a rectangle or a cuboid whose sides are parallel to the rows of `axes` (ndim, ndim)."""
    return create_polytope(center, np.r_[axes, -axes], np.tile(half_sides, 2))


def _subtract_center(points: Coordinates, center: FloatArray) -> list[FloatArray]:
    return [coordinate - origin for coordinate, origin in zip(points, center.tolist(), strict=True)]


def _project_points(points: Coordinates, center: FloatArray, directions: FloatArray) -> list[FloatArray]:
    """Return n·(p - center) for each row n of `directions`."""
    offsets = _subtract_center(points, center)
    projections = []
    for direction in directions.tolist():
        terms = [offset * component for offset, component in zip(offsets, direction, strict=True)]
        projections.append(np.asarray(sum(terms)))
    return projections
