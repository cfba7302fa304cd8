"""Reconstruction errors of simulated scenes under `ring16`'s antennas, from fields solved on 224² cells."""

from collections import Counter

import numpy as np
import scipy.ndimage

import invscat
from benchmarks.common import print_header, print_row
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.problem.phantoms import create_austria_profile, rasterize_balls

TM_SETUP = invscat.load_setup("ring16")
TE_SETUP = TM_SETUP.replace(mode="te", transmitters={"ring": {"count": 16, "radius": 3.0}})
# The protocol of docs/accuracy.md.
SCENE_COUNT = 12
NOISE_DRAW_COUNT = 5
SOLVER_CELL_COUNT = 224
IMAGE_CELL_COUNT = 64
# The least common multiple of those two, so that both grids are block averages of the scene.
SCENE_CELL_COUNT = 448


def create_random_scene(seed, max_permittivity, blur_cells=0):
    """Return two to four ellipses, bars and rings, each with 40% to 100% of the maximum contrast.

    `blur_cells` is the standard deviation of a Gaussian filter.
    """
    rng = np.random.default_rng([1, seed])
    x, y = TM_SETUP.domain.create_tiling_grid(SCENE_CELL_COUNT).get_coordinates()
    image = np.ones((SCENE_CELL_COUNT, SCENE_CELL_COUNT))
    for _ in range(rng.integers(2, 5)):
        center = complex(*rng.uniform(-0.45, 0.45, 2))
        rotation = np.exp(1j * rng.uniform(0, np.pi))
        offsets = (x + 1j * y - center) * rotation
        # Coordinates in units of the shape's semi-axes.
        u = offsets.real / rng.uniform(0.15, 0.45)
        v = offsets.imag / rng.uniform(0.15, 0.45)
        ellipse_mask = u**2 + v**2 < 1
        bar_mask = np.maximum(abs(u), abs(v)) < 0.85
        ring_mask = abs(u**2 + v**2 - 0.87) < 0.52
        permittivity = 1 + (max_permittivity - 1) * rng.uniform(0.4, 1)
        shape_mask = (ellipse_mask, bar_mask, ring_mask)[rng.integers(3)]
        image[shape_mask] = permittivity
    return scipy.ndimage.gaussian_filter(image, blur_cells)


def downsample_image(image, cell_count):
    """Return the block averages (cell_count, cell_count) of a square image."""
    block_size = len(image) // cell_count
    return image.reshape(cell_count, block_size, cell_count, block_size).mean(axis=(1, 3))


def print_austria_row(permittivity, method):
    balls = create_austria_profile(permittivity)
    scene = rasterize_balls(TM_SETUP.domain.create_tiling_grid(SOLVER_CELL_COUNT), balls)
    measurement = invscat.simulate(np.array([scene] * NOISE_DRAW_COUNT), TM_SETUP, noise=0.05)
    result = invscat.reconstruct(measurement, method=method)
    error_cells = []
    # One sample gives the truth at the cell centers, and 8 × 8 its area average.
    for sample_count in (1, 8):
        true_image = rasterize_balls(TM_SETUP.get_image_grid(), balls, samples=sample_count)
        errors = [compute_relative_rmse(image, true_image) for image in result.permittivity]
        error_cells.append(f"{np.mean(errors):.3f} (worst {max(errors):.3f})")
    verdicts = ", ".join(sorted(set(result.verdict)))
    print_row(permittivity, f"`{method}`", *error_cells, verdicts, f"{np.median(result.seconds):.2f} s")


def print_random_scenes_row(label, setup, max_permittivity, noise, blur_cells=0):
    scenes = [create_random_scene(seed, max_permittivity, blur_cells) for seed in range(SCENE_COUNT)]
    solver_scenes = np.array([downsample_image(scene, SOLVER_CELL_COUNT) for scene in scenes])
    true_images = [downsample_image(scene, IMAGE_CELL_COUNT) for scene in scenes]
    result = invscat.reconstruct(invscat.simulate(solver_scenes, setup, noise=noise))
    errors = np.array(list(map(compute_relative_rmse, result.permittivity, true_images, strict=True)))
    blank_errors = [compute_relative_rmse(np.ones_like(image), image) for image in true_images]
    consistent_errors = errors[np.array(result.verdict) == "consistent"]
    print_row(
        label,
        f"{np.median(blank_errors):.3f}",
        f"{np.median(errors):.3f}",
        ", ".join(f"{count} {verdict}" for verdict, count in Counter(result.verdict).most_common()),
        f"{consistent_errors.max():.3f}" if consistent_errors.size else "",
        f"{np.median(result.seconds):.1f} s",
    )


def main():
    print_header("Austria, ε", "Method", "truth at cell centres", "area-averaged truth", "verdict", "time")
    for method in ("auto", "gauss-newton", "csi", "bp"):
        print_austria_row(1.5, method)
        print_austria_row(2.0, method)
    print_header("Scenes", "blank", "median error", "verdicts", "worst `consistent`", "time")
    print_random_scenes_row("ε to 2, 5% noise", TM_SETUP, 2, noise=0.05)
    print_random_scenes_row("ε to 2, 30% noise", TM_SETUP, 2, noise=0.3)
    print_random_scenes_row("ε to 2, graded", TM_SETUP, 2, noise=0.05, blur_cells=28)
    print_random_scenes_row("ε to 2, TE", TE_SETUP, 2, noise=0.05)
    print_random_scenes_row("ε to 2, one transmitter", invscat.load_setup("ring1"), 2, noise=0.05)
    print_random_scenes_row("ε to 3", TM_SETUP, 3, noise=0.05)
    print_random_scenes_row("ε to 4", TM_SETUP, 4, noise=0.05)


if __name__ == "__main__":
    main()
