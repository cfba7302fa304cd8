"""Time and memory in 3D. A job whose peak memory is reported runs in a process of its own.

The arguments `solver`, `untrained` and `learned` select tables; by default all are printed.
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import (
    KILOBYTES_PER_GIGABYTE,
    measure_seconds,
    print_header,
    print_row,
    print_selected_tables,
    time_call,
)
from invscat.diagnostics.metrics import compute_iou
from invscat.problem.phantoms import Ball, rasterize_balls

# The protocol of docs/papers.md.
PERMITTIVITY = 2.0
TWO_SPHERES = [Ball((0.4, 0.3, 0.2), 0.4, PERMITTIVITY), Ball((-0.45, -0.35, -0.3), 0.32, PERMITTIVITY)]
INSCRIBED_SPHERE = [Ball((0, 0, 0), 1.0, PERMITTIVITY)]
SOLVER_CELL_COUNT = 50
DATASET_SCENE_COUNT = 5000
NOISE_LEVEL = 0.05


def measure_simulation(cell_count, spheres):
    """Return the table cell with the time of one `simulate`."""
    setup = invscat.load_setup("sphere1")
    scene = rasterize_balls(setup.domain.create_tiling_grid(cell_count), spheres, samples=1)
    # `partial` triggers the lazy import of `simulate` before the timer starts.
    seconds, _ = time_call(partial(invscat.simulate, scene, setup, cells=cell_count))
    return [f"{seconds:.2f} s"]


def measure_reconstruction(method, measurement_path):
    """Return the table cells with the IoU, the mean ε inside the spheres, the verdict and the time."""
    result = invscat.reconstruct(measurement_path, method=method)
    time_cell = f"{result.seconds:.1f} s"
    sampled_truth = rasterize_balls(result.grid, TWO_SPHERES, samples=1)
    if method == "dsm":
        is_peak_inside = sampled_truth.flat[result.indicator.argmax()] > 1
        return ["", "", f"peak in a sphere: {is_peak_inside}", time_cell]
    averaged_truth = rasterize_balls(result.grid, TWO_SPHERES, samples=4)
    sampled_iou = compute_iou(result.permittivity, sampled_truth)
    averaged_iou = compute_iou(result.permittivity, averaged_truth)
    interior_mean = result.permittivity[averaged_truth == PERMITTIVITY].mean()
    return [f"{sampled_iou:.3f} ({averaged_iou:.3f})", f"{interior_mean:.3f}", result.verdict, time_cell]


def run_with_peak_memory(job, *arguments):
    """Return the table cells of `job`, followed by the peak memory of this process."""
    cells = job(*arguments)
    peak_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [*cells, f"{peak_kilobytes / KILOBYTES_PER_GIGABYTE:.2f} GB"]


def run_in_subprocess(job, *arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        return executor.submit(run_with_peak_memory, job, *arguments).result()


def print_solver_table():
    print_header("Cells", "Two spheres", "Memory", "A sphere that fills the cube", "Memory")
    for cell_count in (48, 64, 96, 128):
        print_row(
            f"{cell_count}³",
            *run_in_subprocess(measure_simulation, cell_count, TWO_SPHERES),
            *run_in_subprocess(measure_simulation, cell_count, INSCRIBED_SPHERE),
        )


def print_untrained_table(work_directory):
    setup = invscat.load_setup("sphere40")
    scene = rasterize_balls(setup.domain.create_tiling_grid(SOLVER_CELL_COUNT), TWO_SPHERES)
    measurement_path = work_directory / "spheres.h5"
    invscat.write(invscat.simulate(scene, setup, noise=NOISE_LEVEL), measurement_path)
    print_header("Method", "IoU (averaged truth)", "ε", "Verdict", "Time", "Memory")
    for method in ("auto", "csi", "bp", "dsm"):
        print_row(method, *run_in_subprocess(measure_reconstruction, method, measurement_path))


def print_learned_table(work_directory):
    print_header("Job", "Time")
    generate_digits = partial(invscat.dataset, "digits", "sphere1", count=DATASET_SCENE_COUNT)
    seconds, _ = time_call(partial(generate_digits, work_directory / "default.h5"))
    print_row(f"{DATASET_SCENE_COUNT} scenes on {SOLVER_CELL_COUNT}³", f"{seconds:.0f} s")
    seconds, dataset = time_call(partial(generate_digits, work_directory / "coarse.h5", cells=25))
    print_row(f"{DATASET_SCENE_COUNT} scenes on 25³", f"{seconds:.0f} s")

    model = invscat.load_model("digits-3d")
    measurement = invscat.simulate(dataset.get_material(slice(10)).arrays, "sphere1", noise=NOISE_LEVEL)
    network_seconds = measure_seconds(lambda: model.predict(measurement.scattered[0]), repeats=200)
    print_row("The network", f"{1e3 * network_seconds:.1f} ms")
    result = invscat.reconstruct(measurement, model=model)
    print_row("With update and verdict", f"{np.median(result.seconds):.2f} s")


def main():
    with tempfile.TemporaryDirectory() as work_directory:
        print_selected_tables(
            {
                "solver": print_solver_table,
                "untrained": partial(print_untrained_table, Path(work_directory)),
                "learned": partial(print_learned_table, Path(work_directory)),
            }
        )


if __name__ == "__main__":
    main()
