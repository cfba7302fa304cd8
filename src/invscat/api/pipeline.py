"""Reconstruction of scan after scan, with the calibration, the models and the operators kept."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from invscat.api.auto_method import select_auto_method
from invscat.api.change import subtract_earlier_scan
from invscat.api.loader_selection import validate_radar_options
from invscat.api.method_registry import RADAR_METHODS
from invscat.api.method_selection import create_learned_method, create_method
from invscat.api.pipeline_options import OneOrEach, PipelineOptions, broadcast_values, to_list
from invscat.api.radar import reconstruct_radar
from invscat.api.reconstructor import Reconstructor, get_max_batch_size
from invscat.api.rig_loader import RigLoader
from invscat.api.scene_queue import SceneQueue
from invscat.api.scene_stack import check_stack_size, combine_outcomes
from invscat.errors import InputError, InvscatError
from invscat.inversion.batched_method import BatchedMethod
from invscat.inversion.method import Method
from invscat.io.fingerprints import hash_content, hash_value
from invscat.learning.models.pretrained import is_universal, preload_model
from invscat.linalg.backend import Backend, isolate_torch_state
from invscat.physics.operator_cache import FrequencyOperatorCache, create_operator_caches
from invscat.preprocessing.drift.background import adopt_drifted_background
from invscat.preprocessing.echoes import EchoMeasurement
from invscat.preprocessing.loading import DataSource
from invscat.problem.arguments import validate_arguments, validate_fields
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.setup import Setup
from invscat.progress import Progress, ignore_progress

type QueuedScan = Callable[[Progress], list[Result | InvscatError]]
"""Reconstructs a scan, and returns the result or the error of each scene; for a radar image, one result."""


@dataclass(eq=False)
class Pipeline(PipelineOptions):
    """`reconstruct` for one scan after another: it takes the same arguments, and is called with the data.

    It keeps only what its arguments determine, so a result does not depend on earlier calls.

    Attributes:
        input_digests: the content of its `inputs` when they were loaded.
    """

    @isolate_torch_state()
    def __post_init__(self) -> None:
        validate_fields(self)
        self.anisotropy = self.anisotropy and self.anisotropy.lower()
        self._backend = Backend.from_names(self.precision, self.device)
        is_radar = isinstance(self.method, str) and self.method.lower() in RADAR_METHODS
        if is_radar:
            validate_radar_options(self.options)
        self._radar_method = str(self.method).lower() if is_radar else RADAR_METHODS[0]
        self._method = None if is_radar else create_method(self.method, self.steps)
        models = [] if self.model is None else to_list(self.model)
        if models and self._method is not None:
            raise InputError("a model takes the place of a method. Give `model=` or `method=`, not both.")
        if not models and not self.update:
            raise InputError("`update=False` skips a model's physics update. Give `model=` too.")
        self._models = [preload_model(model) for model in models]
        needs_material = self._method or models or self.anisotropy not in (None, "none")
        if needs_material and self.focus:
            raise InputError('`focus=True` is for radar images. Omit it, or give `method="das"`.')
        # A reference to the pipeline itself would be a cycle, and keep its operators in memory.
        options = PipelineOptions(**cast("dict[str, Any]", self.options))
        self._loader = RigLoader(options, "radar" if is_radar else "material" if needs_material else "auto")
        self._earlier_image: tuple[list[Measurement], Result] | None = None
        self._operator_caches: dict[Setup, list[FrequencyOperatorCache]] = {}
        self._learned_methods: dict[Hashable, Method] = {}
        self.input_digests = [hash_content(Path(path)) for path in self.inputs]
        # A setup file may name files of positions.
        self.input_digests.append({"setups": hash_value(self._loader.setups)})

    @property
    def batch_size(self) -> int:
        """How many scans of one rig may form a batch."""
        has_network = any(not is_universal(model) for model in self._models)
        is_batched = has_network or isinstance(self._method, BatchedMethod)
        return get_max_batch_size(self._backend.device) if is_batched else 1

    @validate_arguments
    def __call__(self, data: OneOrEach[DataSource], progress: Progress = ignore_progress) -> Result:
        """Return the image of `data`, with its verdict."""
        return self.reconstruct_measurements(self.load_measurements(data), progress)

    @isolate_torch_state()
    def load_measurements(self, data: OneOrEach[DataSource]) -> list[Measurement]:
        """Read and calibrate one source, or a list of them that are of one object."""
        return self._loader.load_measurements(data)

    def reconstruct_measurements(
        self, measurements: Sequence[Measurement], progress: Progress = ignore_progress
    ) -> Result:
        """Return the image of what `load_measurements` returned."""
        return combine_outcomes(self.queue_scan(measurements, SceneQueue(), progress)(progress), measurements)

    @isolate_torch_state()
    def queue_scan(
        self, measurements: Sequence[Measurement], queue: SceneQueue, progress: Progress = ignore_progress
    ) -> QueuedScan:
        """Add what `load_measurements` returned to `queue`, whose scans are to be called in their order.

        Args:
            progress: that of the image of `subtract`, which the first call makes.
        """
        check_stack_size(measurements)
        if self._loader.is_radar:
            echoes = cast("Sequence[EchoMeasurement]", measurements)
            return lambda progress: [reconstruct_radar(echoes, self._radar_method, self.focus, progress)]
        if self.subtract is not None:
            measurements = self._subtract_earlier_scans(measurements, progress)
        return self._queue_inversion(measurements, queue)

    def _subtract_earlier_scans(
        self, measurements: Sequence[Measurement], progress: Progress
    ) -> list[Measurement]:
        """Return the measurements of the change since `subtract`, which is imaged once."""
        if self._earlier_image is None:
            earlier = self.load_measurements(to_list(self.subtract))
            reconstruct_scan = self._queue_inversion(earlier, SceneQueue(), is_earlier_scan=True)
            outcomes = reconstruct_scan(lambda task, fraction: progress(f"Earlier scan: {task}", fraction))
            self._earlier_image = (earlier, combine_outcomes(outcomes, earlier))
        earlier, result = self._earlier_image
        pairs = zip(
            measurements, broadcast_values(earlier, len(measurements), "subtracted scans"), strict=True
        )
        return [subtract_earlier_scan(*pair, result) for pair in pairs]

    def _queue_inversion(
        self, measurements: Sequence[Measurement], queue: SceneQueue, is_earlier_scan: bool = False
    ) -> QueuedScan:
        """Queue the image of a material. That of an earlier scan is by "auto", without the other options."""
        # Other measurements and trained models share the stated background.
        if len(measurements) == 1 and not self._models:
            measurements = [adopt_drifted_background(measurements[0])]
        if is_earlier_scan:
            method = select_auto_method(measurements, None, self._backend.device)
        else:
            method = self._select_method(measurements)
        # Only the operators of the latest setups are kept, which bounds the memory.
        self._operator_caches = {
            setup: self._operator_caches.get(setup) or create_operator_caches(setup, self._backend)
            for setup in (measurement.setup for measurement in measurements)
        }
        reconstructor = Reconstructor(
            measurements=measurements,
            operator_caches=[self._operator_caches[measurement.setup] for measurement in measurements],
            method=method,
            anisotropy=self.anisotropy or method.default_anisotropy,
            check=self.check,
        )
        if not is_earlier_scan:
            reconstructor = replace(
                reconstructor,
                expected_misfit=self.expected_misfit,
                keep_currents=self.currents,
                callback=self.callback,
                time_limit=self.time_limit,
            )
        queue.add_scan(reconstructor)
        return partial(queue.reconstruct_scan, reconstructor)

    def _select_method(self, measurements: Sequence[Measurement]) -> Method:
        if not self._models:
            return self._method or select_auto_method(measurements, self.anisotropy, self._backend.device)
        # Only scans that share the method can share a batch.
        key = tuple(map(_get_model_selection_key, measurements))
        if key not in self._learned_methods:
            models = broadcast_values(self._models, len(measurements), "models")
            method = create_learned_method(
                measurements, models, self._backend.device, self.update, self.anisotropy
            )
            self._learned_methods = {key: method}
        return self._learned_methods[key]


def _get_model_selection_key(measurement: Measurement) -> Hashable:
    """Return all that `create_learned_method` reads of a measurement."""
    transmitter_mask = np.isfinite(measurement.scattered).any(axis=(-3, -1))
    return measurement.setup, transmitter_mask.tobytes(), measurement.baseline is None
