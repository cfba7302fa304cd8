"""The shortest optical paths through a circular or plane boundary, by Fermat's principle.

A path is in metres of background: the sum of each segment's length times its relative refractive index.
"""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

from invscat.problem.array_types import FloatArray
from invscat.problem.setup import Setup

# Rays cross each face at one of this many nodes. A path is stationary, so its error is about the squared
# node spacing over 8 times the distance to the face: 0.1 mm at 10 mm from a face that is 1 m long.
_NODE_COUNT = 384
# Bounds the distances between the nodes and one block of points to 1.5 MiB.
_BLOCK_POINT_COUNT = 512


def compute_refracted_paths(setup: Setup, positions: FloatArray, points: FloatArray) -> FloatArray:
    """Return the paths (S, P) from `positions` (S, 2) to `points` (P, 2) in the setup's environment.

    Two points on one side are joined by a straight line. Indices are those at the mean frequency.
    """
    environment = setup.environment
    assert environment is not None
    paths: FloatArray = cdist(positions, points)
    if environment.is_metal:
        return paths
    frequency = float(np.mean(setup.frequencies))
    (medium,) = setup.with_frequencies([frequency]).get_media()
    indices = np.real(environment.compute_wavenumbers(frequency)) / medium.wavenumber.real
    is_outside, is_point_outside = (
        environment.compute_outside_mask(setup.domain, list(values.T)) for values in (positions, points)
    )
    paths[np.ix_(is_outside, is_point_outside)] *= indices[-1]
    inward = _trace_inwards(setup, indices, positions[is_outside], points[~is_point_outside])
    paths[np.ix_(is_outside, ~is_point_outside)] = inward
    outward = _trace_inwards(setup, indices, points[is_point_outside], positions[~is_outside])
    paths[np.ix_(~is_outside, is_point_outside)] = outward.T
    return paths


def _trace_inwards(setup: Setup, indices: FloatArray, starts: FloatArray, ends: FloatArray) -> FloatArray:
    """Return the paths (S, P) from `starts` outside the boundary to `ends` inside it.

    Args:
        indices: the relative refractive index of each layer, and then of the outside.
    """
    paths = np.empty((len(starts), len(ends)))
    if paths.size == 0:
        return paths
    faces, normals = _sample_faces(setup, np.concatenate([starts, ends]))
    face_paths = _compute_segments(starts, faces[-1], normals, indices[-1])
    for (outer, inner), index in zip(itertools.pairwise(faces[::-1]), indices[-2::-1], strict=True):
        face_paths = _extend_paths(face_paths, _compute_segments(outer, inner, normals, index))
    for start in range(0, len(ends), _BLOCK_POINT_COUNT):
        block = slice(start, start + _BLOCK_POINT_COUNT)
        paths[:, block] = _extend_paths(face_paths, cdist(faces[0], ends[block]))
    return paths


def _sample_faces(setup: Setup, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nodes (face, N, 2) of the faces from the innermost, and their outward normals (N, 2)."""
    environment = setup.environment
    assert environment is not None
    if environment.boundary == "circle":
        angles = np.linspace(0, 2 * np.pi, _NODE_COUNT, endpoint=False)
        normals = np.column_stack([np.cos(angles), np.sin(angles)])
        inner_face = environment.position * normals
    else:
        x = np.linspace(points[:, 0].min(), points[:, 0].max(), _NODE_COUNT)
        normals = np.tile([0.0, environment.get_outward_sign(setup.domain)], (_NODE_COUNT, 1))
        inner_face = np.column_stack([x, np.full_like(x, environment.position)])
    return inner_face + environment.face_offsets[:, None, None] * normals, normals


def _compute_segments(starts: FloatArray, nodes: FloatArray, normals: FloatArray, index: float) -> FloatArray:
    """Return the paths (S, N) to a face's `nodes`; infinite for those that the face's curvature hides."""
    heights = starts @ normals.T - (nodes * normals).sum(axis=1)
    # An antenna on the face is below every node's tangent, and enters at the nearest node.
    is_visible = heights >= np.minimum(heights.max(axis=1, keepdims=True), 0)
    return np.where(is_visible, index * cdist(starts, nodes), np.inf)


def _extend_paths(paths: FloatArray, segments: FloatArray) -> FloatArray:
    """Return the least of paths (S, N) + segments (N, P) over the N nodes."""
    return np.array([(row[:, None] + segments).min(axis=0) for row in paths])
