"""Reading the user's voxel sets, point clouds and meshes, each as solids (N, z, y, x)."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from invscat import limits
from invscat.errors import InputError, prefix_errors, require_extra
from invscat.io.array_files import get_member, read_dataset, translate_read_errors
from invscat.learning.datasets.mesh_topology import close_holes, is_in_cavity
from invscat.learning.datasets.voxelization import choose_subdivisions, voxelize_surface
from invscat.problem.array_types import BoolArray, FloatArray, IntArray
from invscat.problem.array_validation import to_numeric_array

MESH_SUFFIXES = (".off", ".obj", ".stl", ".ply")
VOXEL_KEYS = ("x_train", "x_test")
# `MAX_VALUES` counts values of 8 bytes, and a voxel has one.
_MAX_VOXEL_COUNT = 8 * limits.MAX_VALUES
# Random surface points per face of a subcell. A face receives none with probability exp(-20).
_POINTS_PER_SUBCELL_FACE = 20
# Bounds the coordinates of a mesh's surface points to 100 MB.
_MAX_SURFACE_POINTS = 2**22
# Among random points, a gap is hardly ever as wide as a neighborhood that holds this many.
_NEIGHBOR_COUNT = 16
# The neighborhood's radius is a median, for which this many query points suffice.
_MAX_QUERY_POINTS = 200


def select_voxel_split(arrays: Mapping[str, NDArray], split: str) -> BoolArray:
    """Return the solids of `X_train` or `X_test` (N, x, y, z), shuffled.

    Empty grids are dropped, and so are test grids that the training split has too.
    """
    if f"x_{split}" not in arrays:
        raise InputError(f'it holds no `X_{split}`, which `split="{split}"` needs. Choose the other split.')
    grids = {key: to_numeric_array(arrays[key], key.capitalize()) for key in VOXEL_KEYS if key in arrays}
    solids = grids[f"x_{split}"] > 0
    if solids.ndim != 4:
        raise InputError(
            f"`X_{split}` has shape {solids.shape}. It needs an axis of solids, and then x, y and z."
        )
    excluded_solids = set()
    if split == "test":
        excluded_solids = {np.packbits(grid > 0).tobytes() for grid in grids.get("x_train", ())}
    is_usable = [solid.any() and np.packbits(solid).tobytes() not in excluded_solids for solid in solids]
    if not any(is_usable):
        raise InputError(f"every grid of `X_{split}` is empty or a training grid. Give other grids.")
    return solids[_shuffle_indices(np.flatnonzero(is_usable))].transpose(0, 3, 2, 1)


def is_point_cloud_file(path: Path) -> bool:
    """Return whether `path` is an HDF5 file with a group that holds `points`. Links are not followed."""
    if not h5py.is_hdf5(path):
        return False
    with translate_read_errors(path), h5py.File(path) as file:
        members = (file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink))
        return any(isinstance(member, h5py.Group) and "points" in member for member in members)


def read_point_clouds(path: Path, cell_count: int, max_count: int | None) -> BoolArray:
    """Voxelize the `points` (P, 3) of each HDF5 group, which is the layout of the 3D MNIST set."""
    with translate_read_errors(path), h5py.File(path) as file:
        # Sorting by length first puts decimal names in numeric order.
        names = sorted(file, key=lambda name: (len(name), name))[:max_count]
        solids = _allocate_solids(len(names), cell_count)
        for index, name in enumerate(names):
            with prefix_errors(name):
                points = _parse_points(read_dataset(get_member(file, name), "points"))
                solids[index] = voxelize_surface(points, cell_count, max_gap=_estimate_max_gap(points))
    return solids


def list_mesh_paths(source: Path, split: str) -> list[Path]:
    """Return the meshes at any depth, shuffled, except those under a directory named for the other split."""
    other_split = "test" if split == "train" else "train"
    paths = []
    for path in sorted(source.rglob("[!.]*")) if source.is_dir() else [source]:
        path_parts = [part.lower() for part in path.relative_to(source).parts]
        if path.suffix.lower() in MESH_SUFFIXES and other_split not in path_parts:
            paths.append(path)
    if not paths:
        raise InputError(
            f'the directory holds no meshes for `split="{split}"`. Give {", ".join(MESH_SUFFIXES)} files.'
        )
    return [paths[index] for index in _shuffle_indices(np.arange(len(paths)))]


def read_meshes(paths: Sequence[Path], cell_count: int) -> BoolArray:
    """Voxelize each mesh in a cube of `cell_count` cells per side."""
    solids = _allocate_solids(len(paths), cell_count)
    with require_extra("meshes", "a mesh"):
        import trimesh

    subcell_count = cell_count * choose_subdivisions(cell_count)
    for index, path in enumerate(paths):
        with prefix_errors(path.name), translate_read_errors(path):
            limits.check_limit(path.stat().st_size, limits.MAX_MESH_BYTES, "bytes", "Simplify the mesh.")
            mesh = trimesh.load_mesh(path, skip_materials=True, process=False)
            if not mesh.area > 0:
                raise InputError("it holds no surface. Give a mesh with faces.")
            corners = _parse_points(mesh.triangles.reshape(-1, 3))
            # STL repeats a vertex for each of its faces, so equal corners are merged.
            vertices, vertex_indices = np.unique(corners, axis=0, return_inverse=True)
            triangles, components = close_holes(vertices, vertex_indices.reshape(-1, 3))
            closed_mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles), process=False)
            subcell_faces = closed_mesh.area * (subcell_count / np.ptp(corners, axis=0).max()) ** 2
            point_count = min(int(_POINTS_PER_SUBCELL_FACE * subcell_faces), _MAX_SURFACE_POINTS)
            points = trimesh.sample.sample_surface(closed_mesh, point_count, seed=0)[0]
            solids[index] = voxelize_surface(
                np.r_[points, corners], cell_count, is_in_cavity=partial(is_in_cavity, triangles, components)
            )
    return solids


def _shuffle_indices(indices: IntArray) -> IntArray:
    """Return a fixed permutation. Collections are sorted by class, and validation takes the first scenes."""
    return np.random.default_rng(0).permutation(indices)


def _estimate_max_gap(points: FloatArray) -> float:
    """Return the median diameter of a point's neighborhood."""
    from scipy.spatial import KDTree

    query_points = points[:: math.ceil(len(points) / _MAX_QUERY_POINTS)]
    radii, _ = KDTree(points, balanced_tree=False).query(query_points, [min(_NEIGHBOR_COUNT, len(points))])
    return 2 * float(np.median(radii))


def _allocate_solids(count: int, cell_count: int) -> BoolArray:
    limits.check_limit(count * cell_count**3, _MAX_VOXEL_COUNT, "voxels", "Give a smaller `count=`.")
    return np.zeros((count, cell_count, cell_count, cell_count), bool)


def _parse_points(values: NDArray) -> FloatArray:
    points = to_numeric_array(values, "points").real.astype(float)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"its points have shape {points.shape}. Give a row of x, y and z for each.")
    if not (np.isfinite(points).all() and np.ptp(points, axis=0).any()):
        raise InputError("its points are not finite, or all coincide. Give finite points on a surface.")
    return points
