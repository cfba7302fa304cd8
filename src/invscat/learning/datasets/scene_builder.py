"""Assigning random materials to shapes, pictures and voxels, and rendering them on any grid.

An image is built from offsets: the permittivity of each group of components and, for lossy objects, the
conductivity, each minus the background's value. Empty cells thus hold the background exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.random_shapes import Part
from invscat.linalg.kronecker import build_lagrange_matrix
from invscat.physics.resampling import resample_image
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.grid import Grid
from invscat.problem.material import Material, get_component_groups, map_component_images
from invscat.problem.setup import Setup

type Scene = Callable[[Grid, bool], Material]
"""Renders a scene on a grid: with True at the cell centers, and with False averaged over the cells."""

# Point sampling is averaging over a cell of this negligible width, in the units of `random_shapes`.
_POINT_WIDTH = 1e-6


class SceneBuilder:
    """Creates scenes whose materials are drawn from the ranges of a data set."""

    def __init__(self, config: DatasetConfig, setup: Setup) -> None:
        self._config = config
        self._setup = setup
        self._background = setup.get_media()[0]
        self._anisotropy = config.anisotropy or "none"
        self._component_groups = get_component_groups(self._anisotropy)

    def create_shape_scene(self, parts: Sequence[Part], rng: np.random.Generator) -> Scene:
        """Return the scene of `parts`. A cell's coverage is linear in the signed distance of its center."""
        domain = self._setup.domain
        part_offsets = [self._sample_offsets(part.level, rng) for part in parts]
        length_unit = min(domain.size) / 2

        def render_scene(grid: Grid, is_point_sampled: bool) -> Material:
            points: list[NDArray] = [
                ((coordinate - origin) / length_unit).astype(np.float32)
                for coordinate, origin in zip(grid.get_coordinates(), domain.center_point, strict=True)
            ]
            cell_width = _POINT_WIDTH if is_point_sampled else grid.spacing / length_unit
            image = np.zeros((len(part_offsets[0]), *grid.shape), np.float32)
            for part, offsets in zip(parts, part_offsets, strict=True):
                depth = cell_width / 2 - part.signed_distance(points)
                coverage = np.clip(depth / float(cell_width + part.blur_width), 0, 1)
                if part.blur_width:
                    coverage = coverage * coverage * (3 - 2 * coverage)  # The smoothstep function.
                image += coverage * (offsets - image)
            return self._create_material(image, grid)

        return render_scene

    def create_picture_scene(self, picture: FloatArray, rng: np.random.Generator) -> Scene:
        """Return the scene of a picture (rows, columns), top row first. Gray levels scale the offsets."""
        offsets = self._sample_offsets(rng.random(), rng)

        def render_scene(grid: Grid, is_point_sampled: bool) -> Material:
            row_matrix, column_matrix = map(_build_resize_matrix, picture.shape, grid.shape, strict=True)
            gray_levels = row_matrix @ picture[::-1] @ column_matrix.T
            return self._create_material(offsets * gray_levels.astype(np.float32), grid)

        return render_scene

    def create_voxel_scene(self, voxels: BoolArray, rng: np.random.Generator) -> Scene:
        """Return the scene of a homogeneous solid (z, y, x) on the setup's image grid."""
        offsets = torch.from_numpy(self._sample_offsets(rng.random(), rng) * voxels)
        voxel_grid = self._setup.get_image_grid()

        def render_scene(grid: Grid, is_point_sampled: bool) -> Material:
            return self._create_material(resample_image(offsets, voxel_grid, grid).numpy(), grid)

        return render_scene

    def create_array_scene(self, material: Material) -> Scene:
        """Return the scene of the user's arrays, which fill the domain."""
        source_grid = self._setup.domain.create_grid(material.shape)
        source = Material({key: values.astype(float) for key, values in material.arrays.items()})
        return lambda grid, is_point_sampled: resample_material(source, source_grid, grid)

    def _sample_offsets(self, level: float, rng: np.random.Generator) -> NDArray[np.float32]:
        """Return an object's offsets (channels, 1, 1(, 1)). `level` sets the first; the rest are drawn."""
        permittivity = self._background.permittivity
        low, high = self._config.permittivity or (permittivity, permittivity)
        levels = [level, *rng.random(len(self._component_groups) - 1)]
        offsets = [low + fraction * (high - low) - permittivity for fraction in levels]
        if self._config.conductivity:
            offsets.append(rng.uniform(*self._config.conductivity) - self._background.conductivity)
        return np.array(offsets, np.float32).reshape(-1, *[1] * self._setup.ndim)

    def _create_material(self, offsets: NDArray[np.floating], grid: Grid) -> Material:
        domain = self._setup.domain
        if domain.region != "rectangle":
            offsets = offsets * domain.compute_region_mask(grid)
        permittivities = list(self._background.permittivity + offsets)
        arrays = map_component_images(self._anisotropy, self._component_groups, permittivities)
        if self._config.conductivity:
            arrays["conductivity"] = self._background.conductivity + offsets[-1]
        return Material(arrays)


def resample_material(material: Material, source_grid: Grid, target_grid: Grid) -> Material:
    """Return the averages over the cells of `target_grid`."""
    if source_grid == target_grid:
        return material
    arrays = {}
    for key, values in material.arrays.items():
        # Averaging the difference from a corner cell keeps the background free of rounding errors.
        background = values.flat[0]
        offsets = resample_image(torch.from_numpy(values - background), source_grid, target_grid)
        arrays[key] = offsets.numpy() + background
    return Material(arrays)


@lru_cache(maxsize=8)
def _build_resize_matrix(pixel_count: int, cell_count: int) -> FloatArray:
    """Return the matrix (cells, pixels) of linear interpolation, averaged over cells wider than a pixel."""
    subdivisions = math.ceil(pixel_count / cell_count)
    sample_count = cell_count * subdivisions
    positions = (np.arange(sample_count) + 0.5) * pixel_count / sample_count - 0.5
    matrix = build_lagrange_matrix(pixel_count, np.clip(positions, 0, pixel_count - 1), order=2)
    return matrix.reshape(cell_count, subdivisions, pixel_count).mean(axis=1)
