"""Time and peak memory as one dimension of a job grows by factors of 10 and 100."""

from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import format_duration, measure_command, print_header, print_row
from benchmarks.speed.inputs import NOISE_LEVEL, create_2d_setup, create_3d_setup, create_ball_pair
from benchmarks.speed.timing import measure_cpu_seconds
from invscat.problem.phantoms import rasterize_balls
from tests.rigs import write_setup

SCALE_FACTORS = (1, 10, 100)
# Those of the case "small".
FREQUENCIES = [1.7e9]
PERMITTIVITY = 1.8
# It differs from every image grid here, which avoids the inverse crime.
SCENE_CELL_COUNT = 151


def measure_simulation(setup, scene_count=1):
    """Return the seconds of `simulate` in Python, and the peak memory of the command in GB."""
    grid = setup.domain.create_tiling_grid(max(setup.domain.cells))
    image = rasterize_balls(grid, create_ball_pair(PERMITTIVITY, setup.ndim), samples=1)
    np.savez("scene.npz", permittivity=np.repeat(image[None], scene_count, axis=0))
    write_setup(Path("rig.toml"), setup.to_dict())
    _, gigabytes = measure_command("simulate", "scene.npz", "--setup", "rig.toml", "-o", "fields.h5")
    seconds = measure_cpu_seconds(lambda: invscat.simulate("scene.npz", setup), repeats=3)
    return seconds, gigabytes


def measure_reconstruction(setup):
    """Return the seconds of `reconstruct` in Python, and the peak memory of the command in GB."""
    scene = rasterize_balls(setup.domain.create_tiling_grid(SCENE_CELL_COUNT), create_ball_pair(PERMITTIVITY))
    invscat.write(invscat.simulate(scene, setup, noise=NOISE_LEVEL), "measurement.h5")
    seconds = measure_cpu_seconds(lambda: invscat.reconstruct("measurement.h5"), repeats=1)
    _, gigabytes = measure_command("reconstruct", "measurement.h5", "-o", "image.h5")
    return seconds, gigabytes


def scale_side(side_count, factor, ndim=2):
    """Return the count along each of `ndim` axes that multiplies their product by `factor`."""
    return round(side_count * factor ** (1 / ndim))


JOBS = {
    "`simulate`, from 101² cells": lambda factor: measure_simulation(
        create_2d_setup(scale_side(101, factor), FREQUENCIES)
    ),
    "`simulate`, from 23³ cells": lambda factor: measure_simulation(
        create_3d_setup(scale_side(23, factor, ndim=3), "sphere1")
    ),
    "`simulate`, from 5 scenes": lambda factor: measure_simulation(
        create_2d_setup(61, FREQUENCIES), scene_count=5 * factor
    ),
    "`reconstruct`, from 61² cells": lambda factor: measure_reconstruction(
        create_2d_setup(scale_side(61, factor), FREQUENCIES)
    ),
    "`reconstruct`, from 3 frequencies": lambda factor: measure_reconstruction(
        create_2d_setup(61, np.linspace(1e9, 2e9, 3 * factor))
    ),
    "`reconstruct`, from 11 × 23 pairs": lambda factor: measure_reconstruction(
        create_2d_setup(61, FREQUENCIES, scale_side(11, factor), scale_side(23, factor))
    ),
}


def main():
    print_header("Job", *(f"× {factor}" for factor in SCALE_FACTORS))
    for label, job in JOBS.items():
        cells = []
        for factor in SCALE_FACTORS:
            seconds, gigabytes = job(factor)
            cells.append(f"{format_duration(seconds)}, {gigabytes:.2f} GB")
        print_row(label, *cells)
