"""Times of the commands other than `reconstruct` and of their functions, on a small and a large input."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import invscat
from benchmarks.common import format_duration, measure_command, print_header, print_row
from benchmarks.speed.inputs import CASES, rasterize_case, simulate_case
from benchmarks.speed.timing import format_job_times
from tests.rigs import TARGET, Tank, write_setup


class Workload(NamedTuple):
    tank: Tank
    scene_count: int
    training_steps: int


# The keys are names in `CASES`.
WORKLOADS = {
    "small": Workload(Tank(ports=11), scene_count=100, training_steps=20),
    "tenfold": Workload(
        Tank(ports=37, frequencies=tuple(np.linspace(0.5e9, 1.1e9, 31).tolist())),
        scene_count=1000,
        training_steps=200,
    ),
}


def prepare_jobs(case_name):
    """Write a case's input files, and return the equivalent Python call for each command line."""
    tank, scene_count, training_steps = WORKLOADS[case_name]
    scan_path = tank.write_scan(Path(f"scan.s{tank.ports}p"), TARGET, seed=0)
    reference_path = tank.write_scan(Path(f"empty.s{tank.ports}p"), seed=1)
    write_setup(Path("tank.toml"), tank.to_config())
    write_setup(Path("rig.toml"), CASES[case_name].setup.to_dict())
    np.savez("scene.npz", permittivity=rasterize_case(case_name))
    invscat.write(invscat.reconstruct(simulate_case(case_name), method="bp"), "image.h5")
    scan_arguments = f"{scan_path} --setup tank.toml --reference {reference_path}"
    return {
        "simulate scene.npz --setup rig.toml -o simulated.h5": lambda: invscat.simulate(
            "scene.npz", "rig.toml"
        ),
        f"calibrate {scan_arguments} -o calibrated.h5": lambda: invscat.calibrate(
            scan_path, "tank.toml", reference=reference_path
        ),
        f"info {scan_arguments}": lambda: invscat.info(scan_path, "tank.toml", reference=reference_path),
        "plot image.h5": lambda: invscat.plot("image.h5", "image.png"),
        "export image.h5": lambda: invscat.export("image.h5", "image.vti"),
        f"dataset cylinders --setup ring16 --count {scene_count} -o dataset.h5": lambda: invscat.dataset(
            "cylinders", "ring16", "dataset.h5", count=scene_count
        ),
        f"train dataset.h5 --steps {training_steps} -o model.safetensors": lambda: invscat.train(
            "dataset.h5", "model.safetensors", steps=training_steps
        ),
        "benchmark dataset.h5 --methods bp": lambda: invscat.benchmark("dataset.h5", ["bp"]),
        "design --setup rig.toml -k 3": lambda: invscat.design("rig.toml", most=3),
    }


def main():
    print_header("Command", *WORKLOADS)
    help_seconds = np.median([measure_command("--help", is_cpu_time=True)[0] for _ in range(9)])
    print_row("`--help`", format_duration(help_seconds), "")
    print_row("`demo`", format_job_times("demo", invscat.demo), "")
    cells_by_command = {}
    for case_name in WORKLOADS:
        for command_line, function in prepare_jobs(case_name).items():
            command_name = command_line.split()[0]
            cells_by_command.setdefault(command_name, []).append(format_job_times(command_line, function))
    for command_name, cells in cells_by_command.items():
        print_row(f"`{command_name}`", *cells)
