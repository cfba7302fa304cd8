"""Simulating a data set in shards, in parallel. An interrupted run loses only the shards in progress."""

import json
import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from invscat import limits
from invscat.errors import InputError, prefix_errors
from invscat.io.filesystem import lock_work_directory, open_atomic
from invscat.learning.datasets.scene_generators import SceneGenerator
from invscat.learning.datasets.storage import DataSet, SceneArrays, describe_dataset, write_dataset
from invscat.linalg.backend import Backend
from invscat.parallel import WorkerPool
from invscat.physics.field_interpolation import compute_node_counts, sample_at_nodes
from invscat.physics.resampling import (
    CELLS_PER_WAVELENGTH,
    compute_cells_per_wavelength,
    resample_image,
    restrict_contrast,
)
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.physics.simulation import check_grid_resolution
from invscat.problem.grid import Grid
from invscat.problem.material import Material
from invscat.problem.setup import Setup
from invscat.progress import Progress, ignore_progress

# The solver's relative residual. Training fields need be no more accurate than their discretization.
_SOLVER_TOLERANCES = {"train": 2e-3, "test": 1e-4}
# The field values that a worker holds at once: 128 MiB in complex64.
_MAX_SHARD_VALUES = 2**24
# Bounds the work that an interruption loses when scenes are small.
_MAX_SHARD_SCENES = 1024


def generate_dataset(
    generator: SceneGenerator,
    output: Path,
    backend: Backend,
    workers: WorkerPool,
    progress: Progress = ignore_progress,
) -> DataSet:
    """Write the data set to `output`, resuming from the shards in the directory `output`.parts, if any."""
    setup = generator.setup
    if generator.config.total_fields and setup.mode != "tm":
        raise InputError(
            f"`total_fields=True` needs the smooth fields of mode tm, but the setup's mode is {setup.mode}. "
            "Use `currents=True`."
        )
    grid = choose_solver_grid(generator)
    resolved_output = output.resolve()
    work_directory = resolved_output.with_name(f"{resolved_output.name}.parts")
    with prefix_errors(output):
        _check_disk_space(generator, work_directory)
    values_per_scene = grid.cell_count * _count_fields(setup)
    limits.check_field_memory(values_per_scene)
    shard_size = min(max(_MAX_SHARD_VALUES // values_per_scene, 1), _MAX_SHARD_SCENES)
    indices = range(generator.config.count or 0)
    shards = {
        work_directory / f"{start}.npz": indices[start : start + shard_size]
        for start in indices[::shard_size]
    }
    job_description = json.dumps(describe_dataset(generator) | {"shard": shard_size})
    with lock_work_directory(work_directory, job_description, "data set"):
        missing_paths = [path for path in shards if not path.exists()]
        finished_count = len(shards) - len(missing_paths)
        missing_shards = [shards[path] for path in missing_paths]
        progress("Simulating scenes", finished_count / len(shards))
        for index, arrays in workers.map(_simulate_shard, (generator, grid, backend), missing_shards):
            with open_atomic(missing_paths[index]) as file:
                np.savez(file, allow_pickle=False, **arrays)
            finished_count += 1
            progress("Simulating scenes", finished_count / len(shards))
        # Merged inside the work directory, so that an interruption leaves no large file elsewhere.
        merged_path = work_directory / "whole.h5"
        write_dataset(merged_path, generator, _read_shards(shards))
        merged_path.replace(resolved_output)
    return DataSet.open(output)


def choose_solver_grid(generator: SceneGenerator) -> Grid:
    """Return the grid on which all scenes are solved. It resolves the shortest wavelength in any of them."""
    setup = generator.setup
    cell_count = generator.config.cells
    if cell_count:
        grid = setup.domain.create_tiling_grid(cell_count)
        check_grid_resolution(compute_min_cells_per_wavelength(generator, grid), cell_count)
        return grid
    if isinstance(generator.source_samples, Material):
        grid = setup.domain.create_grid(generator.source_samples.shape[1:])
    else:
        grid = setup.get_image_grid()
    return grid.subdivide_cells(
        math.ceil(CELLS_PER_WAVELENGTH / compute_min_cells_per_wavelength(generator, grid))
    )


def compute_min_cells_per_wavelength(generator: SceneGenerator, grid: Grid) -> float:
    """Return the minimum of wavelength / cell size over the frequencies and the generator's materials."""
    setup = generator.setup
    config = generator.config
    if isinstance(generator.source_samples, Material):
        extremes = {key: values.max(keepdims=True) for key, values in generator.source_samples.arrays.items()}
    else:
        extremes = {"permittivity": np.array(config.permittivity)}
        if config.conductivity:
            extremes["conductivity"] = np.array(config.conductivity)
    material = Material(extremes)
    return min(
        compute_cells_per_wavelength(grid, medium, material.compute_contrast(medium, setup.components))
        for medium in setup.get_media()
    )


def simulate_scenes(generator: SceneGenerator, indices: range, grid: Grid, backend: Backend) -> SceneArrays:
    """Return the arrays of `DataSet` for the scenes at `indices`, solved on `grid`."""
    setup = generator.setup
    scenes = [generator.sample_scene(index) for index in indices]
    true_images = Material.stack([generator.render_truth(scene) for scene in scenes])
    scene_grid = _choose_scene_grid(generator, grid)
    if scene_grid == setup.get_image_grid() and not generator.config.family.is_point_sampled:
        materials = true_images
    else:
        materials = Material.stack([scene(scene_grid, False) for scene in scenes])
    solutions = [
        _solve_frequency(generator, materials, scene_grid, ScatteringOperators(setup, medium, grid, backend))
        for medium in setup.get_media()
    ]
    arrays: SceneArrays = {}
    for key in solutions[0]:
        arrays[key] = torch.stack([solution[key] for solution in solutions], dim=1).cpu().numpy()
    arrays["scattered"] = np.where(setup.compute_measured_mask(), arrays["scattered"], np.nan)
    for key, values in true_images.arrays.items():
        arrays[key] = values.astype(np.float32, copy=False)
    return arrays


def _choose_scene_grid(generator: SceneGenerator, solver_grid: Grid) -> Grid:
    """Return the grid to render scenes on: the image's if it is finer, for TM without stored currents."""
    image_grid = generator.setup.get_image_grid()
    # Restricting a finer scene to cosine modes makes TM fields 3 to 4 times more accurate, in 25% more time.
    # TE and 3D gain less at a higher cost. Stored currents must vanish outside the object, and those of a
    # restricted contrast do not.
    can_restrict = generator.setup.mode == "tm" and not generator.config.currents
    return image_grid if can_restrict and image_grid.spacing < solver_grid.spacing else solver_grid


def _solve_frequency(
    generator: SceneGenerator, materials: Material, scene_grid: Grid, operators: ScatteringOperators
) -> dict[str, Tensor]:
    """Return `scattered` (B, T, R) and, if configured, `currents` and `total_fields` (B, T, C, ...)."""
    setup = generator.setup
    config = generator.config
    tolerance = _SOLVER_TOLERANCES[config.split]
    component_contrasts = materials.compute_contrast(operators.medium, setup.components)
    contrasts = operators.backend.to_complex(component_contrasts).transpose(0, 1)
    contrasts = restrict_contrast(contrasts, scene_grid, operators.grid)
    if not (config.currents or config.total_fields):
        return {"scattered": operators.solve_scattered_fields(contrasts, tolerance)}
    image_grid = setup.get_image_grid()
    currents = operators.solve_currents(contrasts, tolerance)
    solution = {"scattered": operators.radiate(currents)}
    if config.currents:
        solution["currents"] = resample_image(currents, operators.grid, image_grid)
    if config.total_fields:
        total_fields = operators.green(currents).add_(operators.transmitters.on_cells())
        cells_per_wavelength = compute_min_cells_per_wavelength(generator, image_grid)
        solution["total_fields"] = sample_at_nodes(
            total_fields, operators.grid, image_grid, cells_per_wavelength
        )
    return solution


def _simulate_shard(job: tuple[SceneGenerator, Grid, Backend], indices: range) -> SceneArrays:
    generator, grid, backend = job
    return simulate_scenes(generator, indices, grid, backend)


def _read_shards(paths: Iterable[Path]) -> Iterator[SceneArrays]:
    for path in paths:
        with np.load(path) as shard:
            yield dict(shard)


def _count_fields(setup: Setup) -> int:
    """Return F·T·C, the number of complex field values in a cell."""
    frequency_count, transmitter_count, _ = setup.shape
    return frequency_count * transmitter_count * len(setup.components)


def _estimate_scene_bytes(generator: SceneGenerator) -> int:
    setup = generator.setup
    config = generator.config
    grid = setup.get_image_grid()
    image_count = 1 if config.anisotropy in (None, "none") else 3
    if config.conductivity:
        image_count += 1
    complex_count = math.prod(setup.shape)
    if config.currents:
        complex_count += _count_fields(setup) * grid.cell_count
    if config.total_fields:
        node_counts = compute_node_counts(grid, compute_min_cells_per_wavelength(generator, grid))
        complex_count += _count_fields(setup) * math.prod(node_counts)
    return image_count * grid.cell_count * torch.float32.itemsize + complex_count * torch.complex64.itemsize


def _check_disk_space(generator: SceneGenerator, work_directory: Path) -> None:
    scene_count = generator.config.count or 0
    # Each scene is stored twice: the shards remain until the merged file is complete.
    required_bytes = 2 * scene_count * _estimate_scene_bytes(generator)
    required_bytes -= sum(path.stat().st_size for path in work_directory.glob("*.npz"))
    existing_parent = next(parent for parent in work_directory.parents if parent.exists())
    free_bytes = shutil.disk_usage(existing_parent).free
    if required_bytes > free_bytes:
        raise InputError(
            f"generating {scene_count:,} scenes needs {required_bytes / 1e9:.1f} GB of disk space, and "
            f"{free_bytes / 1e9:.1f} GB are free. Use fewer scenes or another disk."
        )
