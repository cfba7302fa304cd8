"""Loading the user's own scenes: arrays of materials, pictures or solids."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from invscat.errors import InputError
from invscat.io.array_files import read_arrays
from invscat.io.formats import ARRAY_SUFFIXES
from invscat.learning.datasets import solid_readers
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.picture_readers import (
    PICTURE_SUFFIXES,
    ByteArray,
    is_picture_path,
    read_pictures,
)
from invscat.learning.datasets.solid_readers import MESH_SUFFIXES, VOXEL_KEYS
from invscat.learning.datasets.voxelization import rotate_upright
from invscat.physics.simulation import validate_scene_region
from invscat.problem.array_types import BoolArray
from invscat.problem.material import MATERIAL_KEYS, PERMITTIVITY_KEYS, Material
from invscat.problem.setup import Setup

type SourceSamples = Material | ByteArray | BoolArray
"""Materials (N, *cells), pictures (N, rows, columns) or solids (N, z, y, x)."""


def load_user_scenes(path: Path, config: DatasetConfig, setup: Setup) -> SourceSamples:
    """Return the contents of a file or a directory, raising `InputError` unless they suit `setup`."""
    suffix = path.suffix.lower()
    if suffix in PICTURE_SUFFIXES or (path.is_dir() and setup.ndim == 2):
        if setup.ndim == 3:
            raise InputError("pictures are 2D, but the setup is 3D. Give meshes, voxels or arrays.")
        return read_pictures(path)
    cell_count = max(setup.get_image_grid().shape)
    if path.is_dir() or suffix in MESH_SUFFIXES:
        _require_3d_setup(setup)
        mesh_paths = solid_readers.list_mesh_paths(path, config.split)[: config.count]
        solids = solid_readers.read_meshes(mesh_paths, cell_count)
    elif solid_readers.is_point_cloud_file(path):
        _require_3d_setup(setup)
        solids = solid_readers.read_point_clouds(path, cell_count, config.count)
    else:
        arrays = read_arrays(path, (*MATERIAL_KEYS, *VOXEL_KEYS)) if suffix in ARRAY_SUFFIXES else {}
        if arrays.keys().isdisjoint(VOXEL_KEYS):
            return _parse_materials(arrays, config, setup)
        _require_3d_setup(setup)
        solids = solid_readers.select_voxel_split(arrays, config.split)
    return np.ascontiguousarray(rotate_upright(solids, config.up or "z"))


def contains_scene_files(directory: Path) -> bool:
    """Return whether `directory` holds pictures, or meshes at any depth."""
    if any(is_picture_path(path) for path in directory.glob("*")):
        return True
    return any(path.suffix.lower() in MESH_SUFFIXES for path in directory.rglob("[!.]*"))


def _require_3d_setup(setup: Setup) -> None:
    if setup.ndim != 3:
        raise InputError("it holds 3D solids, but the setup is 2D. Give a 3D setup, such as sphere1.")


def _parse_materials(arrays: Mapping[str, NDArray], config: DatasetConfig, setup: Setup) -> Material:
    if arrays.keys().isdisjoint(PERMITTIVITY_KEYS):
        raise InputError("it holds no scenes. Give a file with `permittivity` and a first axis of scenes.")
    for name in ("permittivity", "conductivity", "anisotropy"):
        if getattr(config, name):
            raise InputError(f"arrays define their own materials, so `{name}=` does not apply. Omit it.")
    materials = Material.parse(arrays)
    if len(materials.shape) == setup.ndim:
        materials = materials[None]
    if len(materials.shape) != setup.ndim + 1 or (config.count or 0) > materials.shape[0]:
        raise InputError(
            f"its shape is {materials.shape}, but it needs an axis of {config.count or 'one or more'} scenes "
            f"and then {setup.ndim} axes of cells."
        )
    validate_scene_region(materials, setup)
    return materials
