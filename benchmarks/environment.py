"""Walls and ground: the images of $INVSCAT_DATA/rigs, and a solve's time against an unbounded background.

The optional arguments name the parts to run.
"""

import time
import timeit
import tomllib

import numpy as np

import invscat
from benchmarks.change import compute_contrast_error
from benchmarks.common import get_data_directory, print_header, print_row, print_selected_tables

CHAMBER = {"boundary": "circle", "position": 0.12, "outside": "metal"}
AIR = {"permittivity": 1.0}
ENVIRONMENTS = {
    "chamber-low-loss": CHAMBER,
    "chamber-lossy": CHAMBER,
    "tank-wall": {
        "boundary": "circle",
        "position": 0.125,
        "layers": [{"thickness": 0.005, "permittivity": 2.6}],
        "outside": AIR,
    },
    "ground": {"boundary": "plane", "position": 0.0, "outside": AIR},
}
# In metres. None leaves the environment out of the setup.
POSITION_ERRORS = {"exact": 0.0, "2 mm too far out": 0.002, "not described": None}
TIMING_REPEATS = 3


def read_config(rig_name):
    return tomllib.loads((get_data_directory() / "rigs" / rig_name / "rig.toml").read_text())


def print_images():
    print_header("Rig", "The boundary", "Contrast error", "Objects: ε at (x, y) mm", "Verdict", "CPU time")
    for rig_name, environment in ENVIRONMENTS.items():
        directory = get_data_directory() / "rigs" / rig_name
        (scan,) = directory.glob("target.*")
        (reference,) = directory.glob("empty.*")
        for label, error in POSITION_ERRORS.items():
            stated = None if error is None else environment | {"position": environment["position"] + error}
            start = time.process_time()
            result = invscat.reconstruct(
                scan, read_config(rig_name) | {"environment": stated}, reference=reference
            )
            seconds = time.process_time() - start
            objects = "; ".join(
                "{:.3g} at ({:.0f}, {:.0f})".format(item.permittivity, *1e3 * np.array(item.position))
                for item in result.objects
            )
            contrast_error = compute_contrast_error(result, directory / "truth.npz")
            print_row(
                f"`{rig_name}`", label, f"{contrast_error:.2f}", objects, result.verdict, f"{seconds:.0f} s"
            )


def measure_solve_seconds(setup):
    """Return the CPU seconds of a solve with every cell occupied: with built operators, and building them."""
    physics = invscat.Physics(setup)
    x, y = physics.grid.get_coordinates()
    center_x, center_y = setup.domain.center_point
    is_inside = np.hypot(x - center_x, y - center_y) < 0.3 * min(setup.domain.size)
    permittivity = setup.background.permittivity * np.where(is_inside, 1.6, 1.01)
    physics(permittivity)
    solves = (lambda: physics(permittivity), lambda: invscat.Physics(setup)(permittivity))
    return np.array(
        [
            min(timeit.repeat(solve, timer=time.process_time, number=1, repeat=TIMING_REPEATS))
            for solve in solves
        ]
    )


def print_solve_times():
    print_header("Rig", "Mode", "A solve, over unbounded", "With building its operators")
    for rig_name, environment in ENVIRONMENTS.items():
        for mode in ("tm", "te"):
            unbounded = invscat.load_setup(read_config(rig_name) | {"mode": mode})
            ratios = measure_solve_seconds(
                unbounded.replace(environment=environment)
            ) / measure_solve_seconds(unbounded)
            print_row(f"`{rig_name}`", mode, *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    print_selected_tables({"images": print_images, "speed": print_solve_times})
