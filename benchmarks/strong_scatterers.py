"""Contrast errors on the Austria and bowtie profiles at ε 6 to 9, from three frequencies with 10% noise."""

import argparse

import numpy as np

import invscat
from benchmarks.common import get_data_directory, print_header, print_row
from benchmarks.scene_scores import score_reconstruction

PUBLISHED_SCENES = ("austria-6", "austria-8", "bowtie-6.5")
SIMULATED_SCENES = ("austria-7", "austria-9", "bowtie-7", "bowtie-9")
# That of the published fields.
NOISE_LEVEL = 0.1
# Three times the image's cells per side: 38 cells per wavelength at ε 9 and 500 MHz.
SOLVER_CELL_COUNT = 192
# Per side of a cell, to average the boundaries.
SAMPLES_PER_CELL = 4


def rasterize_scene(scene_name, cell_count):
    """Return the permittivity of a scene named SHAPE-ε, on `cell_count`² cells of a square of side 1 m."""
    shape_name, permittivity = scene_name.split("-")
    sample_count = cell_count * SAMPLES_PER_CELL
    x = (np.arange(sample_count) + 0.5) / sample_count - 0.5
    y = x[:, None]
    if shape_name == "austria":
        ring_distance = np.hypot(x, y + 0.1)
        ring_mask = (ring_distance > 0.15) & (ring_distance < 0.3)
        mask = ring_mask | (np.hypot(abs(x) - 0.15, y - 0.3) < 0.1)
    else:
        bar_mask = (abs(x) < 0.36) & (abs(y) < 0.1)
        mask = bar_mask | ((abs(y) < 0.36) & (abs(x) < abs(y) * 0.2 / 0.36))
    coverage = mask.reshape(cell_count, SAMPLES_PER_CELL, cell_count, SAMPLES_PER_CELL).mean(axis=(1, 3))
    return 1 + (float(permittivity) - 1) * coverage


def load_measurement(scene_name):
    """Return the published fields of the scene if there are any, and otherwise simulate them."""
    directory = get_data_directory() / "strong"
    setup = invscat.load_setup(directory / "rig.toml")
    if scene_name in PUBLISHED_SCENES:
        return invscat.Measurement(np.load(directory / f"{scene_name}.npz")["scattered"], setup)
    scene = rasterize_scene(scene_name, SOLVER_CELL_COUNT)
    return invscat.simulate(scene, setup, noise=NOISE_LEVEL, cells=SOLVER_CELL_COUNT)


def main():
    all_scenes = PUBLISHED_SCENES + SIMULATED_SCENES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", choices=all_scenes, help="by default all")
    parser.add_argument("--method", default="gauss-newton")
    arguments = parser.parse_args()
    print_header("Scene", "fields", "contrast error", "verdict", "CPU time")
    for scene_name in arguments.scenes or all_scenes:
        measurement = load_measurement(scene_name)
        truth = rasterize_scene(scene_name, measurement.setup.domain.cells[0])
        scores = score_reconstruction(measurement, truth, arguments.method)
        origin = "published" if scene_name in PUBLISHED_SCENES else "simulated"
        print_row(
            scene_name, origin, f"{scores.contrast_error:.2f}", scores.verdict, f"{scores.cpu_seconds:.1f} s"
        )


if __name__ == "__main__":
    main()
