"""Tanks imaged from Touchstone files: without a model, with one trained for ten minutes, and by `watch`.

The optional argument is the model's path. If that file is missing, it is trained and kept.
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import invscat
from benchmarks.common import get_data_directory, measure_command, measure_seconds, print_header, print_row
from tests.rigs import Tank, compute_interior_mean, write_setup

# The protocol of docs/accuracy.md. The target is that of $INVSCAT_DATA/rig.
TARGET = {"x": 0.015, "y": -0.01, "radius": 0.02, "permittivity": 20.0, "conductivity": 0.3}
TRAINING_MINUTES = 10
TIMING_SCAN_COUNT = 9
# Each generated tank, with its target's material.
GENERATED_TANKS = {
    "12 ports, ε 20, a target below it": (Tank(), {"permittivity": 10.0, "conductivity": 0.1}),
    "24 ports in water, a target below it": (
        Tank(ports=24, permittivity=78.0, conductivity=0.3, frequencies=(0.4e9, 0.6e9, 0.9e9)),
        {"permittivity": 55.0, "conductivity": 0.5},
    ),
    "32 ports in oil": (
        Tank(ports=32, permittivity=2.5, conductivity=0.01, frequencies=(1e9, 2e9, 3e9)),
        {"permittivity": 5.0, "conductivity": 0.1},
    ),
}


@dataclass(frozen=True)
class RigFiles:
    scan: Path
    setup: Path
    reference: Path


def write_rig_files(tank, target, directory):
    suffix = f".s{tank.ports}p"
    return RigFiles(
        scan=tank.write_scan(directory / f"scan{suffix}", target, seed=1),
        setup=write_setup(directory / "tank.toml", tank.to_config()),
        reference=tank.write_scan(directory / f"empty{suffix}"),
    )


def print_reconstruction_row(label, files, target, output_path, *extra_arguments):
    input_arguments = [files.scan, "--setup", files.setup, "--reference", files.reference]
    seconds, _ = measure_command("reconstruct", *input_arguments, *extra_arguments, "-o", output_path)
    result = invscat.read(output_path)
    material_cells = [
        f"{compute_interior_mean(result, target, key):#.4g} ({target[key]:g})"
        for key in ("permittivity", "conductivity")
    ]
    print_row(label, *material_cells, result.verdict, f"{seconds:.1f} s")


def measure_watch_latency(pipeline, scan_path, work_directory):
    """Return the median seconds from a scan's arrival in the watched directory to its written result."""
    scan_directory = work_directory / "scans"
    scan_directory.mkdir()
    latencies = []
    with contextlib.closing(invscat.watch(scan_directory, work_directory / "images", pipeline)) as events:
        for index in range(TIMING_SCAN_COUNT):
            shutil.copy(scan_path, scan_directory / f"{index}{scan_path.suffix}")
            start = time.perf_counter()
            event = next(events)
            latencies.append(time.perf_counter() - start)
            if event.error is not None:
                raise event.error
    return statistics.median(latencies)


def print_tables(work_directory, model_path):
    rig_directory = get_data_directory() / "rig"
    files = RigFiles(rig_directory / "target.s16p", rig_directory / "rig.toml", rig_directory / "empty.s16p")
    output_path = work_directory / "image.h5"
    print_header("Tank", "ε (true)", "S/m (true)", "Verdict", "The whole command")
    print_reconstruction_row("`rig/`", files, TARGET, output_path)
    for label, (tank, material) in GENERATED_TANKS.items():
        target = TARGET | material | {"x": -0.018}
        print_reconstruction_row(label, write_rig_files(tank, target, work_directory), target, output_path)
    if not model_path.exists():
        training_arguments = ["--setup", files.setup, "--minutes", TRAINING_MINUTES, "-o", model_path]
        training_seconds, _ = measure_command("train", *training_arguments)
        print_row("Training", "", "", "", f"{training_seconds:.0f} s")
    print_reconstruction_row("`rig/`, with its model", files, TARGET, output_path, "--model", model_path)

    print_header("A scan through `Pipeline`", "From its arrival to its file, through `watch`")
    pipeline = invscat.Pipeline(files.setup, reference=files.reference, model=model_path)
    pipeline_seconds = measure_seconds(lambda: pipeline(files.scan), repeats=TIMING_SCAN_COUNT)
    watch_seconds = measure_watch_latency(pipeline, files.scan, work_directory)
    print_row(f"{pipeline_seconds:.2f} s", f"{watch_seconds:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as work_directory:
        model_path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(work_directory, "rig.safetensors")
        print_tables(Path(work_directory), model_path)


if __name__ == "__main__":
    main()
