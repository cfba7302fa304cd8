"""From calibrated measurements to a result: the inverse problem, its estimate and the evaluation."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from invscat import limits
from invscat.api.stop_condition import StopCondition
from invscat.diagnostics.data_checks import check_field_amplitude
from invscat.diagnostics.evaluation import Evaluation, evaluate_estimate
from invscat.diagnostics.fault_diagnosis import detect_convention_error
from invscat.diagnostics.objects import find_peaks
from invscat.diagnostics.quantification import quantify_estimate
from invscat.errors import InputError, prefix_errors
from invscat.inversion.batched_method import BatchedMethod
from invscat.inversion.frequency_data import FrequencyData, has_signal, split_by_frequency, stack_fields
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, Method
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.resampling import resample_image
from invscat.preprocessing.joint_measurements import select_image_grid
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.grid import Grid
from invscat.problem.material import map_component_images
from invscat.problem.measurement import Measurement
from invscat.problem.result import IterationRecord, Result
from invscat.problem.setup import Setup
from invscat.progress import Progress

type Callback = Callable[[IterationRecord, Mapping[str, FloatArray]], bool | None]
"""Called after each iteration with its record and the material's images. Returning True stops the method."""

# The rest of a scene's progress stands for its evaluation.
_MAX_METHOD_PROGRESS = 0.99
# The scenes of a batch. Empirical on a CPU, where larger batches save no more time.
_CPU_BATCH_SIZE = 16
_GPU_BATCH_SIZE = 128
# A bound on the antennas' fields in all scenes of a batch. Its temporaries take a few times as much.
_CPU_BATCH_BYTES = 2**25
_GPU_BATCH_BYTES = 2**29


class ConventionError(InputError):
    """Data under other conventions than the stated ones, which all scenes of a measurement share."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedScene:
    """One scene, whose data have been checked.

    Attributes:
        searches_causes: whether hypotheses are tested if no image fits the data.
        seconds: what it has taken so far, with its share of a batch.
    """

    measurements: Sequence[Measurement]
    problem: InverseProblem
    method: Method
    searches_causes: bool
    seconds: float


def get_max_batch_size(device: torch.device) -> int:
    """Return how many small scenes a `BatchedMethod` takes at once."""
    return _CPU_BATCH_SIZE if device.type == "cpu" else _GPU_BATCH_SIZE


@dataclass(eq=False, kw_only=True)
class Reconstructor:
    """One reconstruction, of one scene or of many. `Pipeline` describes the options.

    Attributes:
        measurements: of one object, or of the same many objects.
        operator_caches: for each measurement, those of its frequencies.
    """

    measurements: Sequence[Measurement]
    operator_caches: Sequence[Sequence[FrequencyOperatorCache]]
    method: Method
    anisotropy: str
    expected_misfit: float | None = None
    check: bool = True
    keep_currents: bool = False
    callback: Callback | None = None
    time_limit: float | None = None
    _is_convention_checked: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._validate_options()

    @property
    def scene_count(self) -> int:
        return self.measurements[0].scene_count

    @cached_property
    def batch_size(self) -> int:
        """How many scenes of this rig the method takes at once."""
        if not isinstance(self.method, BatchedMethod):
            return 1
        backend = self.operator_caches[0][0].backend
        field_count = sum(
            _count_antenna_fields(measurement.setup) * len(measurement.setup.frequencies)
            for measurement in self.measurements
        )
        scene_bytes = field_count * self._parameter_grid.cell_count * backend.dtype.itemsize
        batch_bytes = _CPU_BATCH_BYTES if backend.device.type == "cpu" else _GPU_BATCH_BYTES
        return min(max(batch_bytes // scene_bytes, 1), get_max_batch_size(backend.device))

    def can_share_batch(self, other: Reconstructor) -> bool:
        return self.method is other.method and self.operator_caches == other.operator_caches

    @cached_property
    def _image_grid(self) -> Grid:
        return select_image_grid(self.measurements)

    @cached_property
    def _parameter_grid(self) -> Grid:
        return self.method.choose_grid(
            [measurement.setup for measurement in self.measurements], self._image_grid
        )

    def _validate_options(self) -> None:
        first = self.measurements[0]
        if self.keep_currents and not self.method.estimates_currents:
            raise InputError(
                f"`currents=True` needs a GenEISP model and one measurement; '{self.method.name}' estimates "
                "no currents here."
            )
        if first.baseline is not None and self.anisotropy != "none":
            raise InputError("a change from `reference_object=` is imaged as isotropic. Omit `anisotropy=`.")
        for setup in (measurement.setup for measurement in self.measurements):
            limits.check_field_memory(_count_antenna_fields(setup) * self._parameter_grid.cell_count)
        if self.keep_currents:
            cell_count = first.scene_count * self._image_grid.cell_count
            value_count = cell_count * first.setup.transmitters.count * len(first.setup.components)
            limits.check_limit(value_count, limits.MAX_VALUES, "values of currents", "Use fewer scenes.")

    def prepare_scene(self, scene_index: int) -> PreparedScene:
        """Estimate the noise of one scene, and check its data.

        Raises:
            InputError: for data that cannot be used.
        """
        start_time = time.perf_counter()
        # The scenes of one measurement share their conventions, so the first object is tested for all.
        check_conventions = self.check and not self._is_convention_checked
        measurements = [measurement.select_scene(scene_index) for measurement in self.measurements]
        frequency_data = []
        for index, measurement in enumerate(measurements):
            group = split_by_frequency(
                measurement,
                self.operator_caches[index],
                expected_misfit=self.expected_misfit,
                measurement_index=index,
            )
            with prefix_errors(measurement.source):
                self._validate_data(measurement, group, check_conventions)
            frequency_data += group
        problem = InverseProblem.from_data(
            frequency_data, self._parameter_grid, self.anisotropy, measurements[0].baseline
        )
        self._is_convention_checked |= problem.has_signal
        return PreparedScene(
            measurements=measurements,
            problem=problem,
            method=self.method,
            searches_causes=check_conventions,
            seconds=time.perf_counter() - start_time,
        )

    def reconstruct_scene(self, scene: PreparedScene, progress: Progress) -> Result:
        """Run the method, and evaluate its estimate.

        Raises:
            InputError: for data that the method cannot use.
            ConvergenceError: if a solve fails before there is an image.
        """
        stop_condition = StopCondition(self.time_limit, scene.seconds)
        problem = scene.problem
        measurements = scene.measurements
        estimate = self._run_method(scene, progress, stop_condition)
        progress("Evaluating the image", _MAX_METHOD_PROGRESS)
        report, simulated, estimate, rivals = self._evaluate_estimate(scene, estimate, stop_condition)
        if estimate.is_indicator:
            images = self._create_indicators(problem, estimate)
            report = replace(report, objects=find_peaks(images["indicator"], self._image_grid))
        else:
            report, uncertainty = quantify_estimate(
                problem, estimate, report, simulated, measurements, rivals
            )
            images = self._create_material_images(problem, estimate, uncertainty)
        currents = estimate.currents if self.keep_currents else None
        used_fields = self._stack_frequencies({data: data.fields for data in problem.frequency_data})
        return Result(
            images=images,
            grid=self._image_grid,
            reports=(replace(report, seconds=stop_condition.elapsed_seconds),),
            measurements=tuple(
                replace(measurement, scattered=fields)
                for measurement, fields in zip(measurements, used_fields, strict=True)
            ),
            simulated=() if estimate.is_indicator else tuple(self._stack_frequencies(simulated)),
            currents=None if currents is None else self._resample_to_image(currents),
        )

    def _validate_data(
        self, measurement: Measurement, frequency_data: Sequence[FrequencyData], check_conventions: bool
    ) -> None:
        if frequency_data and not has_signal(frequency_data):
            return
        if finding := check_field_amplitude(frequency_data):
            causes = [cause.text for cause in measurement.findings if cause.severity == "error"]
            raise InputError(causes[0] if causes else finding.text)
        needs_check = check_conventions and not measurement.is_convention_checked
        if needs_check and (finding := detect_convention_error(frequency_data)):
            raise ConventionError(f"{finding.text} `check=False` takes them as they are.")

    def _run_method(
        self, scene: PreparedScene, progress: Progress, stop_condition: StopCondition
    ) -> Estimate:
        problem = scene.problem
        if not problem.has_signal:
            return Estimate(problem.parameterization.create_zeros(), method=self.method.name)

        def report_progress(task: str, fraction: float) -> None:
            progress(task, _MAX_METHOD_PROGRESS * max(fraction, stop_condition.elapsed_fraction))

        def report_iteration(record: IterationRecord, parameters: Tensor) -> bool:
            if self.callback is not None:
                material = problem.parameterization.decode_material(parameters, self._image_grid)
                if self.callback(record, material.arrays):
                    return True
            return stop_condition.check_stop()

        return scene.method(problem, callback=report_iteration, progress=report_progress)

    def _evaluate_estimate(
        self, scene: PreparedScene, estimate: Estimate, stop_condition: StopCondition
    ) -> Evaluation:
        misfit_advice = self.method.misfit_advice
        findings = []
        if stop_condition.reason is not None:
            # No search for rivals or for the cause of a misfit is worth its time.
            estimate = replace(estimate, stop_reason=stop_condition.reason, rival_policy="skip")
            misfit_advice = "the unfinished image does not explain the data."
            findings.append(stop_condition.create_finding())
        evaluation = evaluate_estimate(
            scene.problem,
            estimate,
            scene.measurements,
            self._image_grid,
            misfit_advice=misfit_advice,
            check=self.check,
            search_causes=scene.searches_causes,
        )
        return evaluation.add_findings(findings).lower_verdict(findings)

    def _create_indicators(self, problem: InverseProblem, estimate: Estimate) -> dict[str, FloatArray]:
        """Return the sum of the channels' indicators and each component's own, with a maximum of 1."""
        channels: FloatArray = self._resample_to_image(estimate.parameters)
        groups = problem.parameterization.scaling.component_groups
        components = map_component_images(self.anisotropy, groups, list(channels), "indicator")
        indicators = {"indicator": channels.sum(axis=0)} | components
        return {name: values / (values.max() or 1) for name, values in indicators.items()}

    def _create_material_images(
        self, problem: InverseProblem, estimate: Estimate, uncertainty: Tensor
    ) -> dict[str, FloatArray]:
        parameterization = problem.parameterization
        images = dict(parameterization.decode_material(estimate.parameters, self._image_grid).arrays)
        images["uncertainty"] = self._resample_to_image(uncertainty.double())
        if (baseline := problem.decode_baseline(self._image_grid)) is not None:
            images |= {f"{name}_change": images[name] - values for name, values in baseline.arrays.items()}
        return images

    def _resample_to_image[Scalar: np.inexact](self, values: Tensor) -> NDArray[Scalar]:
        return resample_image(values, self._parameter_grid, self._image_grid).cpu().numpy()

    def _stack_frequencies(self, fields: Mapping[FrequencyData, ComplexArray]) -> list[ComplexArray]:
        """Return each measurement's fields (F, T, R), with those of the baseline added back."""
        fields = {data: values + data.baseline_fields for data, values in fields.items()}
        return [
            stack_fields(
                measurement.setup,
                {data.medium.frequency: fields[data] for data in fields if data.measurement_index == index},
            )
            for index, measurement in enumerate(self.measurements)
        ]


def _count_antenna_fields(setup: Setup) -> int:
    """Return the field components of all antennas together, at one frequency in one cell."""
    return (setup.transmitters.count + setup.receivers.count) * len(setup.components)
