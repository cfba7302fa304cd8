"""The topology of a triangle mesh: holes in its surface, and cavities in its solid."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from invscat.problem.array_types import FloatArray, IntArray

# A component whose holes exceed this fraction of its area is an open sheet. A cube with no lid has 0.2.
_MAX_HOLE_FRACTION = 0.15
# Only a closed, consistently oriented surface has an integer winding number.
_WINDING_TOLERANCE = 0.01


def close_holes(vertices: FloatArray, faces: IntArray) -> tuple[FloatArray, IntArray]:
    """Return the triangles (N, 3, 3) with caps on small holes, and each triangle's component index (N,).

    A hole is a connected set of edges that belong to one face each. Its cap is a fan about its centroid.
    """
    vertex_count = len(vertices)
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    vertex_components = _label_vertices(edges, vertex_count)
    boundary_edges = _find_boundary_edges(edges, vertex_count)
    hole_labels = _label_vertices(boundary_edges, vertex_count)[boundary_edges[:, 0]]
    hole_edge_counts = np.bincount(hole_labels)[hole_labels]
    midpoint_sums = np.zeros_like(vertices)
    np.add.at(midpoint_sums, hole_labels, vertices[boundary_edges].mean(axis=1))
    centroids = midpoint_sums[hole_labels] / hole_edge_counts[:, None]
    caps = np.concatenate([vertices[boundary_edges[:, ::-1]], centroids[:, None]], axis=1)

    triangles = vertices[faces]
    face_components = vertex_components[faces[:, 0]]
    cap_components = vertex_components[boundary_edges[:, 0]]
    component_areas = np.bincount(face_components, _compute_areas(triangles), vertex_count)
    # One missing triangle is a defect at any size, so its area does not count.
    cap_areas = np.where(hole_edge_counts > 3, _compute_areas(caps), 0.0)
    hole_areas = np.bincount(cap_components, cap_areas, vertex_count)
    is_capped = (hole_areas <= _MAX_HOLE_FRACTION * component_areas)[cap_components]
    return np.r_[triangles, caps[is_capped]], np.r_[face_components, cap_components[is_capped]]


def is_in_cavity(triangles: FloatArray, components: IntArray, point: FloatArray) -> bool:
    """Return whether closed components surround `point` (3,) and their winding numbers cancel.

    A winding number is the sum of the triangles' signed solid angles Ω over 4π. For the unit vectors a, b, c
    towards a triangle's corners, tan(Ω/2) = a·(b x c) / (1 + a·b + b·c + c·a).
    """
    if components.min() == components.max():
        return False
    offsets = triangles - point
    directions = offsets / np.linalg.norm(offsets, axis=2, keepdims=True)
    first, second, third = directions.transpose(1, 0, 2)
    numerators = np.vecdot(first, np.cross(second, third))
    denominators = 1 + np.vecdot(first, second) + np.vecdot(second, third) + np.vecdot(third, first)
    winding_numbers = np.bincount(components, np.arctan2(numerators, denominators)) / (2 * np.pi)
    nearest_integers = winding_numbers.round()
    is_closed = np.abs(winding_numbers - nearest_integers) < _WINDING_TOLERANCE
    closed_windings = nearest_integers[is_closed]
    return bool(closed_windings.any() and closed_windings.sum() == 0)


def _find_boundary_edges(edges: IntArray, vertex_count: int) -> IntArray:
    """Return the edges (E, 2) that occur once, in either direction."""
    edge_keys = edges.min(axis=1) * vertex_count + edges.max(axis=1)
    _, first_indices, face_counts = np.unique(edge_keys, return_index=True, return_counts=True)
    return edges[first_indices[face_counts == 1]]


def _label_vertices(edges: IntArray, vertex_count: int) -> IntArray:
    """Return each vertex's connected component in the graph of `edges` (E, 2)."""
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(vertex_count, vertex_count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _compute_areas(triangles: FloatArray) -> FloatArray:
    sides = triangles[:, 1:] - triangles[:, :1]
    normals = np.cross(sides[:, 0], sides[:, 1])
    return np.asarray(np.linalg.norm(normals, axis=1) / 2)
