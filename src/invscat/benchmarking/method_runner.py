"""Running one method, model or function on every scene of a measurement."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from invscat.api.operations import reconstruct
from invscat.benchmarking.method_specs import (
    BlankSpec,
    FunctionSpec,
    InversionSpec,
    MethodSpec,
    ModelSpec,
    SceneFunction,
)
from invscat.benchmarking.scoring import Reconstructions
from invscat.errors import InputError
from invscat.learning.models.pretrained import create_setup_adapter, is_universal
from invscat.parallel import WorkerPool
from invscat.problem.array_types import FloatArray
from invscat.problem.material import PERMITTIVITY_KEYS, Material
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.setup import Setup
from invscat.progress import Progress, ignore_progress

# The split into batches does not depend on the worker count, so neither do the results. Empirical: more
# batches balance the load, and each one builds the operators again.
_MIN_BATCH_COUNT = 8
_MAX_BATCH_SCENES = 50


def supports_measurement(spec: MethodSpec, measurement: Measurement) -> bool:
    """Return False for a model that was trained for another setup, and otherwise True."""
    if isinstance(spec, ModelSpec):
        if is_universal(spec.source) and not spec.is_network_only:
            return measurement.setup.ndim == 2
        try:
            create_setup_adapter(spec.source, measurement)
        except InputError:
            return False
    return True


def run_method(
    spec: MethodSpec,
    measurement: Measurement,
    device: str,
    progress: Progress = ignore_progress,
    *,
    steps: int | None = None,
    anisotropy: str | None = None,
) -> Reconstructions:
    """Reconstruct a measurement with an axis of scenes. `steps` and `anisotropy` apply to inversions only."""
    setup = measurement.setup
    match spec:
        case BlankSpec():
            shape = (measurement.scene_count, *setup.get_image_grid().shape)
            return Reconstructions(np.full(shape, setup.get_media()[0].permittivity), seconds=0.0)
        case FunctionSpec(function):
            return _run_function(function, measurement, progress)
        case ModelSpec(source, is_network_only=True):
            adapter = create_setup_adapter(source, measurement, torch.device(device))
            return _run_function(
                lambda scene: adapter.predict_permittivity(scene.scattered), measurement, progress
            )
        case ModelSpec(source):
            result = reconstruct(measurement, model=source, check=False, device=device, progress=progress)
        case InversionSpec(method):
            result = reconstruct(
                measurement,
                method=method,
                steps=steps,
                anisotropy=anisotropy,
                check=False,
                device=device,
                progress=progress,
            )
    return Reconstructions(
        permittivity=_get_scored_permittivity(result, setup),
        seconds=float(np.median([report.seconds for report in result.reports])),
        verdicts=[report.verdict for report in result.reports if report.verdict is not None],
        uncertainty=result.images.get("uncertainty"),
    )


def run_method_in_parallel(
    spec: MethodSpec,
    measurement: Measurement,
    workers: WorkerPool,
    progress: Progress,
    anisotropy: str | None,
) -> Reconstructions:
    """Do `run_method` in batches on `workers`. A function runs in this process, which holds its state."""
    if isinstance(spec, FunctionSpec | BlankSpec):
        return run_method(spec, measurement, workers.device, progress)
    if isinstance(spec, ModelSpec) and Path(spec.source).is_file():
        # A worker may have another working directory.
        spec = replace(spec, source=str(Path(spec.source).resolve()))
    batch_size = min(max(measurement.scene_count // _MIN_BATCH_COUNT, 1), _MAX_BATCH_SCENES)
    batches = [
        replace(measurement, scattered=measurement.scattered[start : start + batch_size])
        for start in range(0, measurement.scene_count, batch_size)
    ]
    results: dict[int, Reconstructions] = {}
    for index, reconstructions in workers.map(_run_batch, (spec, workers.device, anisotropy), batches):
        results[index] = reconstructions
        progress("", len(results) / len(batches))
    return Reconstructions.concatenate([results[index] for index in range(len(batches))])


def _run_batch(job: tuple[MethodSpec, str, str | None], batch: Measurement) -> Reconstructions:
    spec, device, anisotropy = job
    return run_method(spec, batch, device, anisotropy=anisotropy)


def _run_function(function: SceneFunction, measurement: Measurement, progress: Progress) -> Reconstructions:
    expected_shape = measurement.setup.get_image_grid().shape
    images = []
    durations = []
    for index in range(measurement.scene_count):
        progress("", index / measurement.scene_count)
        scene = measurement.select_scene(index)
        start_time = time.perf_counter()
        output = function(scene)
        durations.append(time.perf_counter() - start_time)
        image = _get_scored_permittivity(output, measurement.setup)
        if image.shape != expected_shape or not np.isfinite(image).all():
            raise InputError(
                f"a method returned an image of shape {image.shape} for scene {index}. It must return a "
                f"finite permittivity of shape {expected_shape}."
            )
        images.append(image)
    return Reconstructions(np.array(images), float(np.median(durations)))


def _get_scored_permittivity(output: ArrayLike | Result, setup: Setup) -> FloatArray:
    """Return the permittivity along the first of the setup's field components."""
    if isinstance(output, Result):
        if output.images.keys().isdisjoint(PERMITTIVITY_KEYS):
            raise InputError(
                "a method gives an indicator and no permittivity, so it cannot be scored. Omit it."
            )
        return Material(output.images).get_permittivity(setup.components[0])
    image = np.asarray(getattr(output, "permittivity", output), float)
    has_component_axis = image.ndim == setup.ndim + 1 and len(image) == len(setup.components) > 1
    return image[0] if has_component_axis else image
