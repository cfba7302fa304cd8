"""Simulation of a measurement: the choice of solver grids, the forward solves and the noise."""

import logging
import math
from collections import defaultdict

import numpy as np
import torch

from invscat import limits
from invscat.errors import InputError
from invscat.linalg.backend import Backend
from invscat.physics.refinement import RefiningSolver
from invscat.physics.resampling import (
    CELLS_PER_WAVELENGTH,
    compute_cells_per_wavelength,
    compute_subdivision_count,
)
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.array_validation import find_first_index
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.material import Material
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup
from invscat.progress import Progress, ignore_progress

# The Nyquist limit.
_MIN_CELLS_PER_WAVELENGTH = 2
# Bounds the memory of a batch's contrasts to 2 MiB per component in complex64.
_MAX_BATCH_CELLS = 2**18
# Progress is reported once per batch, so this gives steps of 5% or less.
_MIN_BATCH_COUNT = 20
# The relative discretization error of the fields, by the number of dimensions. It is policy: halving it
# takes up to 3 times as many cells in 2D, and 5 times as many in 3D.
_DEFAULT_TOLERANCES = {2: 0.03, 3: 0.05}
# Ten times the relative residual of a solve in single precision, which would dominate a smaller estimate.
_MIN_TOLERANCE = 1e-3

_logger = logging.getLogger("invscat")


def simulate_material(
    material: Material,
    setup: Setup,
    backend: Backend,
    *,
    noise: float = 0.0,
    seed: int = 0,
    cells: int | None = None,
    tolerance: float | None = None,
    progress: Progress = ignore_progress,
) -> Measurement:
    """Return the measurement of one scene that fills the setup's domain, or of many along a leading axis.

    Args:
        noise: the rms of the added noise, relative to that of each scene's fields at each frequency.
        cells: of the solver grid's longest side; by default enough for `CELLS_PER_WAVELENGTH`.
        tolerance: the relative error to which the default grid is refined. None neither estimates the error
            nor refines.
    """
    if not 0 <= noise < math.inf:
        raise InputError(f"`noise={noise}` must be a non-negative fraction of the rms field, such as 0.05.")
    if len(material.shape) not in (setup.ndim, setup.ndim + 1):
        raise InputError(
            f"the scene has shape {material.shape}, but mode '{setup.mode}' needs {setup.ndim} axes, "
            "after an optional axis of scenes."
        )
    is_batched = len(material.shape) > setup.ndim
    scenes = material if is_batched else material[None]
    value_count = scenes.shape[0] * math.prod(setup.shape)
    limits.check_limit(value_count, limits.MAX_VALUES, "field values", "Simulate fewer scenes at a time.")
    validate_scene_region(scenes, setup)
    fields, errors = _solve_scenes(scenes, setup, backend, cells, tolerance, progress)
    fields = np.where(setup.compute_measured_mask(), fields, np.nan)
    if noise > 0:
        fields = add_noise(fields, noise, np.random.default_rng(seed))
    provenance = {"origin": "simulated", "noise": noise, "seed": seed, "cells": cells}
    if tolerance is not None:
        provenance["estimated_error"] = float(errors.max())
    return Measurement(
        fields if is_batched else fields[0],
        setup,
        provenance=provenance,
        noise_level=noise,
        is_calibrated=True,
    )


def resolve_tolerance(tolerance: float | None, cells: int | None, ndim: int) -> float | None:
    """Return the user's `tolerance` or its default, or None if `cells` fixes the grid."""
    if tolerance is None:
        return _DEFAULT_TOLERANCES[ndim] if cells is None else None
    if cells is not None:
        raise InputError(
            f"`cells={cells}` fixes the grid, so `tolerance={tolerance}` cannot refine it. Give only one."
        )
    if not _MIN_TOLERANCE <= tolerance < 1:
        raise InputError(
            f"`tolerance={tolerance}` must be a relative error from {_MIN_TOLERANCE} to below 1."
        )
    return tolerance


def add_noise(fields: ComplexArray, level: float, rng: np.random.Generator) -> ComplexArray:
    """Return fields (..., T, R) plus circular Gaussian noise of `level` times each (T, R) matrix's rms.

    NaN marks an unmeasured pair, and does not count in the rms.
    """
    pair_counts = np.isfinite(fields).sum(axis=(-2, -1), keepdims=True)
    squared_norms = np.nansum(abs(fields) ** 2, axis=(-2, -1), keepdims=True)
    rms = np.sqrt(squared_norms / np.maximum(pair_counts, 1))
    unit_noise = rng.standard_normal((*fields.shape, 2)).view(complex)[..., 0] / math.sqrt(2)
    return (fields + level * rms * unit_noise).astype(fields.dtype)


def validate_scene_region(scenes: Material, setup: Setup) -> None:
    """Raise `InputError` if scenes (B, *cells) do not match the domain's aspect ratio or region."""
    grid = setup.domain.create_grid(scenes.shape[1:])
    half_cell_diagonal = grid.spacing * math.sqrt(grid.ndim) / 2
    exterior_mask = setup.domain.compute_signed_distance(grid.get_coordinates()) > half_cell_diagonal
    if not exterior_mask.any():
        return
    medium = setup.get_media()[0]
    for scene_index in range(scenes.shape[0]):
        support = scenes[scene_index].compute_contrast(medium, setup.components).any(axis=0)
        invalid_mask = support & exterior_mask
        if invalid_mask.any():
            raise InputError(
                f"the scene has material at {find_first_index(invalid_mask)}, outside the setup's circular "
                "region. Fill the corners with the background."
            )


def check_grid_resolution(cells_per_wavelength: float, cells: int | None) -> None:
    """Warn if the user's `cells` give too few cells per wavelength, and raise below the Nyquist limit."""
    if cells is None or cells_per_wavelength >= CELLS_PER_WAVELENGTH:
        return
    required_cells = math.ceil(cells * CELLS_PER_WAVELENGTH / cells_per_wavelength)
    message = (
        f"the grid of `cells={cells}` is too coarse: it has {cells_per_wavelength:.2g} cells per wavelength "
        f"in the material. Use {required_cells} or more, or omit `cells=`."
    )
    if cells_per_wavelength < _MIN_CELLS_PER_WAVELENGTH:
        raise InputError(message)
    _logger.warning(message)


def _solve_scenes(
    scenes: Material,
    setup: Setup,
    backend: Backend,
    cells: int | None,
    tolerance: float | None,
    progress: Progress,
) -> tuple[ComplexArray, FloatArray]:
    """Return the scattered fields (B, F, T, R) and their estimated errors (B, F), 0 without `tolerance`."""
    scene_count = scenes.shape[0]
    scene_grid = setup.domain.create_grid(scenes.shape[1:])
    # Every initial grid is chosen before the first solve, so that an unusable one is rejected at once.
    scene_groups = _group_scenes_by_grid(scenes, setup, scene_grid, cells)
    media = setup.get_media()
    fields = torch.empty((scene_count, *setup.shape), dtype=backend.dtype)
    errors = np.zeros((scene_count, len(media)))
    completed_count = 0
    for (frequency_index, solver_grid), scene_indices in scene_groups.items():
        medium = media[frequency_index]
        solver = RefiningSolver(setup, medium, scene_grid, backend)
        batch_size = max(min(_MAX_BATCH_CELLS // solver_grid.cell_count, scene_count // _MIN_BATCH_COUNT), 1)
        for start in range(0, len(scene_indices), batch_size):
            progress("Simulating", completed_count / (scene_count * len(media)))
            batch_indices = scene_indices[start : start + batch_size]
            contrasts = backend.to_complex(scenes[batch_indices].compute_contrast(medium, setup.components))
            contrasts = contrasts.transpose(0, 1)
            index = (batch_indices, frequency_index)
            if tolerance is None:
                fields[index] = solver.solve_on_grid(contrasts, solver_grid)
            else:
                fields[index], errors[index] = solver.solve_to_tolerance(contrasts, solver_grid, tolerance)
            completed_count += len(batch_indices)
    return fields.numpy(), errors


def _group_scenes_by_grid(
    scenes: Material, setup: Setup, scene_grid: Grid, cells: int | None
) -> dict[tuple[int, Grid], list[int]]:
    """Return the scene indices for each frequency index and solver grid."""
    groups = defaultdict(list)
    min_cells_per_wavelength = math.inf
    for frequency_index, medium in enumerate(setup.get_media()):
        for scene_index in range(scenes.shape[0]):
            contrast = scenes[scene_index].compute_contrast(medium, setup.components)
            solver_grid = _choose_solver_grid(scene_grid, medium, contrast, cells)
            cells_per_wavelength = compute_cells_per_wavelength(solver_grid, medium, contrast)
            min_cells_per_wavelength = min(min_cells_per_wavelength, cells_per_wavelength)
            groups[frequency_index, solver_grid].append(scene_index)
    check_grid_resolution(min_cells_per_wavelength, cells)
    return groups


def _choose_solver_grid(scene_grid: Grid, medium: Medium, contrast: ComplexArray, cells: int | None) -> Grid:
    if cells is not None:
        return scene_grid.create_covering_grid(cells)
    try:
        return scene_grid.subdivide_cells(compute_subdivision_count(scene_grid, medium, contrast))
    except InputError as error:
        raise InputError(
            f"the scene's permittivity reaches {abs(1 + contrast).max():.3g} times the background's at "
            f"{medium.frequency:g} Hz, and resolving it takes {error} Give a metal as a high `conductivity`."
        ) from error
