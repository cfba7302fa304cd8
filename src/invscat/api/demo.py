"""`demo`: a simulated scene from its fields to its picture."""

from pathlib import Path

import numpy as np

from invscat.api.operations import reconstruct, simulate
from invscat.api.result_files import validate_result_paths, write_result_with_picture
from invscat.io.formats import write
from invscat.io.outputs import create_overwrite_error, validate_output
from invscat.preprocessing.reading import read
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.array_types import ComplexArray
from invscat.problem.measurement import Measurement
from invscat.problem.phantoms import create_austria_profile, rasterize_balls
from invscat.problem.presets import load_preset
from invscat.problem.result import Result
from invscat.progress import Progress, ignore_progress

MEASUREMENT_FILE_NAME = "demo-measurement.h5"
RESULT_FILE_NAME = "demo-result.h5"

# The usual values of the Austria benchmark.
_PERMITTIVITY = 2.0
_NOISE_LEVEL = 0.05
# 3.5 times the image's 64 cells, so that the simulation and the inversion share no grid.
_SCENE_CELL_COUNT = 224
# Subsamples per cell and axis, which give the cells on a boundary their partial volume.
_SUBSAMPLE_COUNT = 2
# Relative to the norm of the fields. Two draws of the noise differ by √2 times its level.
_SAME_SCENE_TOLERANCE = 2 * _NOISE_LEVEL


@validate_arguments
def demo(
    folder: PathSource | None = None, *, overwrite: bool = False, progress: Progress = ignore_progress
) -> Result:
    """Simulate the Austria profile with 5% noise and reconstruct it.

    Args:
        folder: the directory for demo-measurement.h5, demo-result.h5 and demo-result.png. By default
            nothing is written.
        overwrite: whether to replace files of those names that are write-protected or not the demo's.
        progress: called with the current task and the finished fraction.
    """
    measurement = _simulate_measurement()
    if folder is None:
        return reconstruct(measurement, progress=progress)
    measurement_path = Path(folder, MEASUREMENT_FILE_NAME)
    result_path = Path(folder, RESULT_FILE_NAME)
    validate_output(measurement_path, "measurement", [".h5"], overwrite=overwrite, named=False)
    validate_result_paths(result_path, [], overwrite)
    for path in (measurement_path, result_path):
        if path.exists() and not overwrite and not _has_fields(path, measurement.scattered):
            raise create_overwrite_error(path, "holds other data than the demo's")
    result = reconstruct(measurement, progress=progress)
    write(measurement, measurement_path, overwrite=overwrite)
    write_result_with_picture(result, result_path)
    return result


def _simulate_measurement() -> Measurement:
    setup = load_preset("ring16")
    grid = setup.domain.create_tiling_grid(_SCENE_CELL_COUNT)
    scene = rasterize_balls(grid, create_austria_profile(_PERMITTIVITY), samples=_SUBSAMPLE_COUNT)
    return simulate(scene, setup, noise=_NOISE_LEVEL)


def _has_fields(path: Path, expected_fields: ComplexArray) -> bool:
    """Return whether the measurement or result in `path` has these scattered fields, to within noise."""
    stored = read(path)
    measurement = stored.measurements[0] if isinstance(stored, Result) else stored
    if not isinstance(measurement, Measurement) or measurement.scattered.shape != expected_fields.shape:
        return False
    # A result masks its outliers with NaN.
    difference = np.nan_to_num(measurement.scattered - expected_fields)
    return bool(np.linalg.norm(difference) <= _SAME_SCENE_TOLERANCE * np.linalg.norm(expected_fields))
