"""Default training scenes for a rig of which only the setup is known."""

import math
import time
from dataclasses import replace

from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import (
    choose_solver_grid,
    compute_min_cells_per_wavelength,
    simulate_scenes,
)
from invscat.learning.datasets.scene_generators import SceneGenerator, create_scene_generator
from invscat.linalg.backend import Backend, use_single_thread
from invscat.physics.resampling import CELLS_PER_WAVELENGTH
from invscat.problem.setup import Setup

# The objects' range as multiples of the background's values. Empirical: a wider range covers more objects,
# and a network learns it less accurately.
_MIN_PERMITTIVITY_RATIO = 1 / 3
_MAX_PERMITTIVITY_RATIO = 2.2
_MAX_CONDUCTIVITY_RATIO = 3.0
# Few materials exceed water, but the range always extends somewhat above the background.
_WATER_PERMITTIVITY = 85.0
_MIN_UPPER_PERMITTIVITY_RATIO = 1.15
# In air, the range reaches common plastics.
_MIN_UPPER_PERMITTIVITY = 3.0
# Removes rounding errors from the stored configuration.
_RANGE_DECIMALS = 6

# By the number of dimensions. Empirical: coarser grids do not represent the shapes.
_MIN_SOLVER_CELLS = {2: 32, 3: 16}
# Cell counts with small factors have fast FFTs.
_CELL_COUNT_MULTIPLE = 4

# The pilot simulation grows until it lasts this long, or this fraction of the available time. Empirical:
# long enough to amortize building the operators.
_PILOT_SECONDS = 1.5
_PILOT_TIME_FRACTION = 0.05
_PILOT_GROWTH_FACTOR = 3
# Training needs a few validation scenes, and the upper limit bounds the disk space.
_MIN_SCENE_COUNT = 40
_MAX_SCENE_COUNT = 10**6


def create_generator_for_setup(setup: Setup, config: DatasetConfig) -> SceneGenerator:
    """Return the generator of `config`, with the solver's grid and any unset ranges chosen for `setup`."""
    if config.family.has_setup_ranges:
        ranges = {
            "permittivity": config.permittivity or _choose_permittivity_range(setup),
            "conductivity": config.conductivity or _choose_conductivity_range(setup),
        }
        config = config.model_copy(update=ranges)
    generator = create_scene_generator(config, setup)
    image_grid = setup.get_image_grid()
    cells_per_wavelength = compute_min_cells_per_wavelength(generator, image_grid)
    required_cells = max(image_grid.shape) * CELLS_PER_WAVELENGTH / cells_per_wavelength
    required_cells = max(required_cells, _MIN_SOLVER_CELLS[setup.ndim])
    cell_count = _CELL_COUNT_MULTIPLE * math.ceil(required_cells / _CELL_COUNT_MULTIPLE)
    return replace(generator, config=generator.config.model_copy(update={"cells": cell_count}))


def estimate_scene_count(generator: SceneGenerator, backend: Backend, seconds: float) -> int:
    """Return how many scenes one thread simulates in about `seconds`, by timing a pilot simulation."""
    grid = choose_solver_grid(generator)
    min_pilot_seconds = min(_PILOT_SECONDS, _PILOT_TIME_FRACTION * seconds)
    pilot_count = 1
    with use_single_thread():
        while True:
            start_time = time.perf_counter()
            simulate_scenes(generator, range(pilot_count), grid, backend)
            elapsed_seconds = time.perf_counter() - start_time
            if elapsed_seconds > min_pilot_seconds:
                break
            pilot_count *= _PILOT_GROWTH_FACTOR
    scene_count = int(seconds * pilot_count / elapsed_seconds)
    return min(max(scene_count, _MIN_SCENE_COUNT), _MAX_SCENE_COUNT)


def _choose_permittivity_range(setup: Setup) -> tuple[float, float] | None:
    background = setup.get_media()[0].permittivity
    high = min(_MAX_PERMITTIVITY_RATIO * background, _WATER_PERMITTIVITY)
    high = max(high, _MIN_UPPER_PERMITTIVITY_RATIO * background, _MIN_UPPER_PERMITTIVITY)
    return _apply_bounds(_MIN_PERMITTIVITY_RATIO * background, high, setup.bounds.permittivity)


def _choose_conductivity_range(setup: Setup) -> tuple[float, float] | None:
    background = setup.get_media()[0].conductivity
    return _apply_bounds(0.0, _MAX_CONDUCTIVITY_RATIO * background, setup.bounds.conductivity)


def _apply_bounds(low: float, high: float, bounds: tuple[float, float]) -> tuple[float, float] | None:
    """Return the setup's `bounds` if finite, or else the part of the range within them; None if empty."""
    lowest, highest = bounds
    if not math.isfinite(highest):
        lowest = round(max(low, lowest), _RANGE_DECIMALS)
        highest = round(high, _RANGE_DECIMALS)
    return (lowest, highest) if lowest < highest else None
