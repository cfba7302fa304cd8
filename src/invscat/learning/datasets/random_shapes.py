"""Distributions of random objects, in two or three dimensions.

The unit of length is half the domain's shortest side, and the origin is the domain's center.

The constants define the distributions, and a range (low, high) is sampled uniformly. Unless a comment names a
source, they are design choices. The shipped models were trained on these distributions, and a seed's scenes
depend on the order of the draws.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from invscat.learning.datasets.signed_distances import (
    SignedDistance,
    create_ball,
    create_box,
    create_ellipsoid,
    create_polytope,
    create_shell,
)
from invscat.problem.array_types import FloatArray
from invscat.problem.domain import Domain

# Keeps the outermost cells of the domain empty.
_EDGE_MARGIN = 0.05
# Bounds the rejection sampling. After that, a scene has fewer rods, or an object is not shifted.
_MAX_ROD_ATTEMPTS = 60
_MAX_SHIFT_ATTEMPTS = 3600

# "cylinders", after the GenEISP paper.
_MAX_CYLINDER_COUNT = 3
_CYLINDER_RADIUS = (0.15, 0.4)

# "rods": the host resembles the foam of the Fresnel targets, and the rods their plastic.
_HOST_PROBABILITY = 0.8
_HOST_RADIUS = (0.3, 0.55)
_HOST_LEVEL = (0.03, 0.35)
_ROD_COUNT_PROBABILITIES = (0.05, 0.35, 0.45, 0.15)  # Of 0 to 3 rods.
_ROD_IN_HOST_PROBABILITY = 0.4
_ROD_RADIUS = (0.1, 0.24)
_ROD_LEVEL = (0.3, 1.0)

# "general": a broad distribution for unknown objects. A ratio is relative to the object's radius.
_OBJECT_COUNT_PROBABILITIES = (0.15, 0.25, 0.3, 0.2, 0.1)  # Of 1 to 5 objects.
_FIRST_OBJECT_RADIUS = (0.12, 0.85)
_OTHER_OBJECT_RADIUS = (0.12, 0.5)
_PEAK_LEVEL_EXPONENT = 0.8  # Below 1, it favors high levels.
_RELATIVE_LEVEL = (0.1, 1.0)
_SINGLE_MATERIAL_PROBABILITY = 0.35
_BLURRED_SCENE_PROBABILITY = 0.15
_BLURRED_OBJECT_PROBABILITY = 0.05
_BLUR_RATIO = (0.3, 1.2)
_MIN_RADIUS_FOR_INCLUSION = 0.3
_INCLUSION_PROBABILITY = 0.3
_INCLUSION_RADIUS_RATIO = (0.25, 0.6)
_INCLUSION_OFFSET_FRACTION = 0.6  # About 1/√3, so that a corner of the offsets' cube lies at the surface.
_RING_HALF_THICKNESS_RATIO = (0.12, 0.32)
_MIN_RING_HALF_THICKNESS = 0.04
_ELLIPSE_AXIS_RATIO = (0.3, 1.0)
_BAR_SIDE_RATIO = (0.2, 1.0)
_ALIGNED_BAR_PROBABILITY = 0.3  # Manufactured objects are often aligned with the rig.
_MAX_CORNER_COUNT = 7
_CORNER_JITTER = 0.2  # As a fraction of the angle between corners.
_PRISM_RADIUS_RATIO = 0.8  # 0.8² + 0.6² = 1, so the corners lie on the bounding sphere.
_PRISM_HALF_HEIGHT_RATIO = 0.6

# "uniaxial", from its benchmark protocol: parts 0.3 to 0.7 across, in the central 80% of the domain.
_MAX_COMPOSITE_PART_COUNT = 3
_COMPOSITE_EDGE_MARGIN = 0.2
_COMPOSITE_RADIUS = (0.15, 0.35)
_COMPOSITE_RING_RADIUS = (0.2, 0.35)
_COMPOSITE_MIN_THICKNESS = 0.15
_COMPOSITE_MAX_BAR_RATIO = 0.7
_COMPOSITE_ALIGNED_BAR_PROBABILITY = 0.4

# "mixed": mostly those objects, with enough general scenes for a model to handle other shapes.
_COMPOSITE_PROBABILITY = 0.8


class Part(NamedTuple):
    """One object of a scene. Later parts cover earlier ones.

    Attributes:
        level: the position of its permittivity in the data set's range, from 0 to 1.
        blur_width: the width of the transition at its surface.
    """

    signed_distance: SignedDistance
    level: float
    blur_width: float = 0.0


class _Disc(NamedTuple):
    center: FloatArray
    radius: float
    level: float


class _UnplacedShape(NamedTuple):
    """A shape as a function of its center, and its largest extent from that center along an axis."""

    create_at: Callable[[FloatArray], SignedDistance]
    extent: float


def sample_cylinders(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return one to three discs or spheres, which may overlap."""
    count = rng.integers(1, _MAX_CYLINDER_COUNT + 1)
    parts = []
    for radius in rng.uniform(*_CYLINDER_RADIUS, count):
        center = _sample_center(rng, domain, radius)
        parts.append(Part(create_ball(center, radius), rng.random()))
    return parts


def sample_rods(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return a laboratory phantom: up to three rods, inside and beside a wide host of low contrast.

    The parts are rigid, so no two surfaces intersect.
    """
    host_radius = rng.uniform(*_HOST_RADIUS)
    discs = []
    has_host = rng.random() < _HOST_PROBABILITY
    if has_host:
        discs.append(_Disc(_sample_center(rng, domain, host_radius), host_radius, rng.uniform(*_HOST_LEVEL)))
    rod_count = int(rng.choice(len(_ROD_COUNT_PROBABILITIES), p=_ROD_COUNT_PROBABILITIES))
    disc_count = max(len(discs) + rod_count, 1)
    is_in_host = rng.random(len(_ROD_COUNT_PROBABILITIES)) < _ROD_IN_HOST_PROBABILITY
    for _ in range(_MAX_ROD_ATTEMPTS):
        if len(discs) >= disc_count:
            break
        radius = rng.uniform(*_ROD_RADIUS)
        center = _sample_center(rng, domain, radius)
        obstacles = discs
        if has_host and is_in_host[len(discs)]:
            host, *obstacles = discs
            max_offset = host.radius - radius
            center = host.center + max_offset * rng.uniform(-1, 1, len(center))
            if math.dist(center, host.center) > max_offset:
                continue
        if all(math.dist(center, disc.center) >= radius + disc.radius for disc in obstacles):
            discs.append(_Disc(center, radius, rng.uniform(*_ROD_LEVEL)))
    return [Part(create_ball(disc.center, disc.radius), disc.level) for disc in discs]


def sample_general_scene(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return one to five discs, rings, ellipses, bars and polygons; some have inclusions or blurred edges."""
    object_count = 1 + rng.choice(len(_OBJECT_COUNT_PROBABILITIES), p=_OBJECT_COUNT_PROBABILITIES)
    peak_level = rng.random() ** _PEAK_LEVEL_EXPONENT
    has_single_material = rng.random() < _SINGLE_MATERIAL_PROBABILITY
    is_scene_blurred = rng.random() < _BLURRED_SCENE_PROBABILITY
    parts: list[Part] = []

    def append_part(center: FloatArray, radius: float) -> None:
        sample_shape = _SHAPE_SAMPLERS[rng.integers(len(_SHAPE_SAMPLERS))]
        shape = sample_shape(rng, center, radius)
        level = peak_level
        if parts and not has_single_material:
            level *= rng.uniform(*_RELATIVE_LEVEL)
        blur_width = radius * rng.uniform(*_BLUR_RATIO)
        is_blurred = is_scene_blurred or rng.random() < _BLURRED_OBJECT_PROBABILITY
        parts.append(Part(shape, level, blur_width if is_blurred else 0.0))

    for index in range(object_count):
        radius_range = _FIRST_OBJECT_RADIUS if index == 0 else _OTHER_OBJECT_RADIUS
        radius = rng.uniform(*radius_range)
        center = _sample_center(rng, domain, radius)
        append_part(center, radius)
        if radius > _MIN_RADIUS_FOR_INCLUSION and rng.random() < _INCLUSION_PROBABILITY:
            inclusion_radius = radius * rng.uniform(*_INCLUSION_RADIUS_RATIO)
            max_offset = _INCLUSION_OFFSET_FRACTION * (radius - inclusion_radius)
            append_part(center + max_offset * rng.uniform(-1, 1, len(center)), inclusion_radius)
    return parts


def sample_composite_object(
    rng: np.random.Generator, domain: Domain, shift_rng: np.random.Generator | None = None
) -> list[Part]:
    """Return one to three discs, rings and bars. With `shift_rng`, they are translated as a rigid body."""
    part_count = rng.integers(1, _MAX_COMPOSITE_PART_COUNT + 1)
    shapes = [_sample_composite_shape(rng, len(domain.size)) for _ in range(part_count)]
    radii = [shape.extent + _COMPOSITE_EDGE_MARGIN - _EDGE_MARGIN for shape in shapes]
    centers = np.array([_sample_center(rng, domain, radius) for radius in radii])
    levels = rng.random(len(shapes))
    if shift_rng is not None:
        centers = _shift_centers(shift_rng, domain, centers, radii)
    return [
        Part(shape.create_at(center), level)
        for shape, center, level in zip(shapes, centers, levels, strict=True)
    ]


def sample_mixed_scene(rng: np.random.Generator, domain: Domain) -> list[Part]:
    """Return either a composite object or a general scene."""
    if rng.random() < _COMPOSITE_PROBABILITY:
        return sample_composite_object(rng, domain)
    return sample_general_scene(rng, domain)


def _sample_composite_shape(rng: np.random.Generator, ndim: int) -> _UnplacedShape:
    shape_names = ("disc", "ring", "bar")
    shape_name = shape_names[rng.integers(len(shape_names))]
    radius = rng.uniform(*_COMPOSITE_RADIUS)
    if shape_name == "disc":
        return _UnplacedShape(partial(create_ball, radius=radius), radius)
    if shape_name == "ring":
        radius = rng.uniform(*_COMPOSITE_RING_RADIUS)
        # Squaring favors thin walls.
        thickness = _COMPOSITE_MIN_THICKNESS + (radius - _COMPOSITE_RING_RADIUS[0]) * rng.random() ** 2
        return _UnplacedShape(partial(create_shell, radius=radius, half_thickness=thickness / 2), radius)
    half_widths = rng.uniform(_COMPOSITE_MIN_THICKNESS / 2, _COMPOSITE_MAX_BAR_RATIO * radius, ndim - 1)
    half_sides = np.array([radius, *half_widths])
    is_aligned = rng.random() < _COMPOSITE_ALIGNED_BAR_PROBABILITY
    axes = rng.permutation(np.eye(ndim)) if is_aligned else _sample_orthogonal_matrix(rng, ndim)
    extents = half_sides @ np.abs(axes)
    return _UnplacedShape(partial(create_box, axes=axes, half_sides=half_sides), float(extents.max()))


def _shift_centers(
    rng: np.random.Generator, domain: Domain, centers: FloatArray, radii: list[float]
) -> FloatArray:
    """Return `centers` (parts, ndim) after a uniform random shift that keeps all parts in the domain."""
    for _ in range(_MAX_SHIFT_ATTEMPTS):
        shift = _sample_center(rng, domain, radii[0]) - centers[0]
        shifted = centers + shift
        if all(_is_in_domain(domain, center, radius) for center, radius in zip(shifted, radii, strict=True)):
            return shifted
    return centers


def _compute_center_limits(domain: Domain, radius: float) -> FloatArray:
    """Return the largest |coordinate| (ndim,) of the center of a ball that lies in the domain."""
    half_sides = np.array(domain.size) / min(domain.size)
    limits = half_sides - _EDGE_MARGIN - radius
    return limits if domain.region == "rectangle" else np.full(len(limits), limits.min())


def _is_in_domain(domain: Domain, center: FloatArray, radius: float) -> bool:
    norm_order = math.inf if domain.region == "rectangle" else 2
    return bool(np.linalg.norm(center / _compute_center_limits(domain, radius), norm_order) <= 1)


def _sample_center(rng: np.random.Generator, domain: Domain, radius: float) -> FloatArray:
    while True:
        center = rng.uniform(-1, 1, len(domain.size)) * _compute_center_limits(domain, radius)
        if _is_in_domain(domain, center, radius):
            return center


def _sample_orthogonal_matrix(rng: np.random.Generator, ndim: int) -> FloatArray:
    """Return a Haar-distributed matrix: the Q of a Gaussian matrix, with R's diagonal made positive."""
    orthogonal, triangular = np.linalg.qr(rng.standard_normal((ndim, ndim)))
    return orthogonal * np.sign(triangular.diagonal())


def _sample_disc(rng: np.random.Generator, center: FloatArray, radius: float) -> SignedDistance:
    return create_ball(center, radius)


def _sample_ring(rng: np.random.Generator, center: FloatArray, radius: float) -> SignedDistance:
    half_thickness = max(radius * rng.uniform(*_RING_HALF_THICKNESS_RATIO), _MIN_RING_HALF_THICKNESS)
    return create_shell(center, radius, half_thickness)


def _sample_ellipse(rng: np.random.Generator, center: FloatArray, radius: float) -> SignedDistance:
    axes = _sample_orthogonal_matrix(rng, len(center))
    minor_axes = radius * rng.uniform(*_ELLIPSE_AXIS_RATIO, len(center) - 1)
    return create_ellipsoid(center, axes, [radius, *minor_axes.tolist()])


def _sample_bar(rng: np.random.Generator, center: FloatArray, radius: float) -> SignedDistance:
    ndim = len(center)
    is_aligned = rng.random() < _ALIGNED_BAR_PROBABILITY
    axes = np.eye(ndim) if is_aligned else _sample_orthogonal_matrix(rng, ndim)
    sides = rng.permutation(np.r_[1.0, rng.uniform(*_BAR_SIDE_RATIO, ndim - 1)])
    return create_box(center, axes, radius * sides / np.linalg.norm(sides))


def _sample_polygon(rng: np.random.Generator, center: FloatArray, radius: float) -> SignedDistance:
    """Return a convex polygon inscribed in a circle; in 3D, a prism inscribed in a sphere."""
    ndim = len(center)
    corner_count = int(rng.integers(3, _MAX_CORNER_COUNT + 1))
    positions = np.arange(corner_count) + rng.uniform(-_CORNER_JITTER, _CORNER_JITTER, corner_count)
    corner_angles = 2 * math.pi * positions / corner_count
    half_arcs = np.diff(corner_angles, append=corner_angles[0] + 2 * math.pi) / 2
    normal_angles = corner_angles + half_arcs
    normals = np.c_[np.cos(normal_angles), np.sin(normal_angles), np.zeros(corner_count)][:, :ndim]
    offsets = np.cos(half_arcs)
    if ndim == 3:
        normals = np.r_[normals, [[0, 0, 1], [0, 0, -1]]]
        offsets = np.r_[_PRISM_RADIUS_RATIO * offsets, _PRISM_HALF_HEIGHT_RATIO, _PRISM_HALF_HEIGHT_RATIO]
    return create_polytope(center, normals @ _sample_orthogonal_matrix(rng, ndim), radius * offsets)


_SHAPE_SAMPLERS = (_sample_disc, _sample_ring, _sample_ellipse, _sample_bar, _sample_polygon)
