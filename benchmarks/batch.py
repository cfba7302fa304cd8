"""A directory of scans on one and two workers, and after a kill: `python -m benchmarks.batch [COUNT]`.

The scans are discs of random size, position and permittivity under `ring16`, imaged by the model `general`.
They are not tested for their time convention, like scans that are calibrated with a reference.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import invscat
from benchmarks.common import format_duration, measure_command, print_header, print_row
from invscat.problem.phantoms import Ball, rasterize_balls

DEFAULT_SCAN_COUNT = 200
# Enough for a kill between the first result and the last.
KILLED_SCAN_COUNT = 6
POLL_INTERVAL_SECONDS = 0.01
MODEL_NAME = "general"


def write_scans(directory, count):
    setup = invscat.load_setup("ring16")
    rng = np.random.default_rng(0)
    balls = [
        Ball(rng.uniform(-0.4, 0.4, 2), rng.uniform(0.2, 0.5), rng.uniform(1.2, 2)) for _ in range(count)
    ]
    scenes = np.stack([rasterize_balls(setup.get_image_grid(), [ball], 1.0) for ball in balls])
    measurement = invscat.simulate(scenes, setup, noise=0.05, cells=max(setup.get_image_grid().shape))
    paths = [directory / f"scan{index:03}.h5" for index in range(count)]
    for index, path in enumerate(paths):
        invscat.write(measurement.select_scene(index), path)
    return paths


def create_arguments(scan_directory, output_directory, worker_count):
    options = ["--model", MODEL_NAME, "--no-check", "--workers", str(worker_count)]
    return ["reconstruct", str(scan_directory), *options, "-o", str(output_directory)]


def compare_results(output_directory, single_results):
    """Return the cells with the largest difference of the permittivity, and the count of equal verdicts."""
    results = map(invscat.read, sorted(output_directory.glob("*.h5")))
    pairs = list(zip(results, single_results, strict=True))
    difference = max(abs(result.permittivity - single.permittivity).max() for result, single in pairs)
    equal_count = sum(result.verdict == single.verdict for result, single in pairs)
    return f"{difference:.1g}", f"{equal_count} of {len(pairs)}"


def get_modification_times(output_directory):
    return {path.name: path.stat().st_mtime_ns for path in output_directory.glob("*.h5")}


def kill_and_resume(scan_directory, output_directory):
    """Kill a run at its first result and repeat it. Return the counts of finished and of kept results."""
    arguments = create_arguments(scan_directory, output_directory, worker_count=1)
    command = [sys.executable, "-m", "invscat", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not get_modification_times(output_directory):
            time.sleep(POLL_INTERVAL_SECONDS)
        process.kill()
    finished = get_modification_times(output_directory)
    measure_command(*arguments)
    return len(finished), len(finished.items() & get_modification_times(output_directory).items())


def print_batch_table(directory, count):
    scan_paths = write_scans(directory / "scans", count)
    single_results = list(map(invscat.Pipeline(model=MODEL_NAME, check=False), scan_paths))
    print_header(
        f"{count} scans", "Time", "Speed-up", "Largest difference from single runs", "Equal verdicts"
    )
    times = []
    for worker_count in (1, 2):
        output_directory = directory / f"workers{worker_count}"
        times.append(
            measure_command(*create_arguments(directory / "scans", output_directory, worker_count))[0]
        )
        comparison = compare_results(output_directory, single_results)
        speedup = f"{times[0] / times[-1]:.2f}"
        print_row(f"`--workers {worker_count}`", format_duration(times[-1]), speedup, *comparison)

    (directory / "subset").mkdir()
    for path in scan_paths[:KILLED_SCAN_COUNT]:
        shutil.copy(path, directory / "subset")
    finished_count, kept_count = kill_and_resume(directory / "subset", directory / "resumed")
    comparison = compare_results(directory / "resumed", single_results[:KILLED_SCAN_COUNT])
    print_row(f"killed with {finished_count} finished, resumed with {kept_count} kept", "", "", *comparison)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_batch_table(Path(temporary_directory), int(sys.argv[1]) if sys.argv[1:] else DEFAULT_SCAN_COUNT)
