"""The data sets and models that each row of a table needs."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from invscat.benchmarking import fresnel_targets
from invscat.benchmarking.case import Case
from invscat.benchmarking.job_options import DatasetOptions, TrainingOptions
from invscat.benchmarking.protocols import SOLVER_CELLS_2D, SOLVER_CELLS_3D, select_spaced_indices
from invscat.benchmarking.published_results import (
    DIGITS_3D_SCENES,
    FRESNEL_SCENES,
    FULL_TRANSMITTER_COUNT,
    MODELNET_SCENES,
)
from invscat.benchmarking.suites.definitions import Entry
from invscat.benchmarking.suites.size_presets import ABLATION_METHOD, DatasetKey, MethodKey, SizePreset
from invscat.benchmarking.uniaxial_protocol import TEST_SETS
from invscat.errors import prefix_errors
from invscat.io.array_files import translate_read_errors
from invscat.learning.datasets.solid_readers import MESH_SUFFIXES
from invscat.problem.measurement import Measurement
from invscat.problem.presets import load_preset
from invscat.problem.setup import Setup

# As in the paper, these have a model for each noise level.
_SINGLE_NOISE_LEVEL_METHODS = ("geneisp-mlp", "geneisp-paper")
# The fast estimator's trunk takes all transmitters at once, so it loses accuracy on a small subset of them.
# With this many it gets a model of its own, which the paper's independent networks amount to.
_GENEISP_SUBSET_TRANSMITTER_COUNT = 4
# The 3D test sets, with their largest scene counts, which bound the time to simulate them.
_MAX_VOLUME_TEST_COUNTS = {
    DatasetKey(DIGITS_3D_SCENES, 1): 1000,
    DatasetKey(DIGITS_3D_SCENES, 6): 200,
    DatasetKey(MODELNET_SCENES, 1): 400,
}
# The relative error of the Fresnel rig beyond noise, as its reader states it.
_FRESNEL_MODEL_ERROR = 0.1
# Hexadecimal digits of a SHA-256 in a file name: 48 bits make a collision negligible.
_DIGEST_LENGTH = 12


class DatasetJob(NamedTuple):
    """The stem of a data set's file, and the arguments of `dataset`."""

    name: str
    scenes: str
    setup: Setup | str
    options: DatasetOptions


class TrainingJob(NamedTuple):
    """The stem of a model's file, its data set, and the keywords of `train`."""

    name: str
    dataset: DatasetJob
    options: TrainingOptions


class _TrainingInput(NamedTuple):
    """The data set on which to train for one measurement of a case, and the keywords that this adds."""

    key: DatasetKey
    dataset: DatasetJob
    options: TrainingOptions


def _has_subset_model(entry: Entry, case: Case) -> bool:
    return entry.method == "geneisp" and case.transmitter_count == _GENEISP_SUBSET_TRANSMITTER_COUNT


def _resize_dataset(job: DatasetJob, scene_count: int | None) -> DatasetJob:
    if scene_count is None:
        return job
    return job._replace(name=f"{job.name}.{scene_count}", options=job.options | {"count": scene_count})


@dataclass(frozen=True)
class JobPlanner:
    """Maps entries and cases to jobs. A path is None if those external data are unavailable."""

    size: SizePreset
    fresnel_directory: Path | None
    modelnet_path: Path | None

    def get_missing_data_reason(self, case: Case) -> str | None:
        """Return why no method can run on `case`; None if its external data are available."""
        if case.scenes == FRESNEL_SCENES and self.fresnel_directory is None:
            return "it needs the Fresnel files"
        if case.scenes == MODELNET_SCENES and self.modelnet_path is None:
            return "it needs ModelNet10"
        return None

    def get_skip_reason(self, entry: Entry, case: Case) -> str | None:
        """Return why `entry` does not run on `case`; None if it does."""
        if reason := self.get_missing_data_reason(case):
            return reason
        has_model = self.get_shipped_model(entry, case) or self.plan_trainings(entry, case)
        if (entry.is_trained and not has_model) or self.get_test_count(entry, case) == 0:
            return "it is beyond this size"
        return None

    def get_test_count(self, entry: Entry, case: Case) -> int:
        # A network without its update is fast enough for all scenes.
        if entry.is_network_only:
            return self.size.default_test_count
        return self.size.get_test_count(MethodKey(entry.method, case.scenes, case.transmitter_count))

    def get_iteration_limit(self, entry: Entry, case: Case) -> int | None:
        return self.size.get_iteration_limit(MethodKey(entry.method, case.scenes, case.transmitter_count))

    def get_cache_suffix(self, case: Case) -> str:
        """Return the suffix that ties the name of a cached file to the content of the case's input files.

        MNIST needs none, because its reader accepts one content only.
        """
        if case.scenes == FRESNEL_SCENES:
            return f"-{self._fresnel_digest[:_DIGEST_LENGTH]}"
        if case.scenes == MODELNET_SCENES:
            return f"-{self._modelnet_digest[:_DIGEST_LENGTH]}"
        return ""

    def get_fresnel_measurements(self, case: Case) -> list[Measurement]:
        if case.transmitter_count is None:
            return self._fresnel_measurements
        return [fresnel_targets.select_first_transmitter(target) for target in self._fresnel_measurements]

    def get_shipped_model(self, entry: Entry, case: Case) -> str | None:
        """Return the name of the shipped model that replaces the entry's training, if there is one."""
        if entry.method == "direct":
            is_shipped_volume = case.scenes == DIGITS_3D_SCENES and case.transmitter_count == 1
            if case.scenes in ("digits", "cylinders") or is_shipped_volume:
                return case.scenes
        is_geneisp_on_digits = entry == Entry("geneisp") and case.scenes == "digits"
        if self.size.uses_shipped_geneisp and is_geneisp_on_digits and not _has_subset_model(entry, case):
            return "geneisp-digits"
        return None

    def plan_test_set(self, case: Case) -> DatasetJob:
        """Return the test set of a simulated case."""
        count = self.size.default_test_count
        if case.scenes in TEST_SETS:
            test_set = TEST_SETS[case.scenes]
            return DatasetJob(
                f"{case.scenes}-test", "uniaxial", test_set.setup, test_set.get_test_options(count)
            )
        key = DatasetKey(case.scenes, case.transmitter_count)
        if key in _MAX_VOLUME_TEST_COUNTS:
            training_set = self.plan_training_set(case)
            count = min(count, _MAX_VOLUME_TEST_COUNTS[key])
            options = DatasetOptions(count=count, cells=SOLVER_CELLS_3D, split="test")
            return training_set._replace(name=f"{training_set.name}-test", options=options)
        options = DatasetOptions(count=count, cells=SOLVER_CELLS_2D, split="test")
        return DatasetJob(f"{case.scenes}-test", case.scenes, "ring16", options)

    def plan_training_set(self, case: Case) -> DatasetJob:
        """Return the training set for the case's first measurement."""
        return self._list_training_inputs(case)[0].dataset

    def plan_trainings(self, entry: Entry, case: Case) -> list[TrainingJob]:
        """Return a training for each of the case's measurements; none if the entry needs or gets none."""
        if not entry.is_trained or self.get_shipped_model(entry, case):
            return []
        preset_method = ABLATION_METHOD if entry.losses else entry.method
        jobs = []
        for key, dataset, input_options in self._list_training_inputs(case, _has_subset_model(entry, case)):
            method_key = MethodKey(preset_method, *key)
            preset_options = self.size.get_training_options(method_key)
            if preset_options is None:
                return []
            options = TrainingOptions(method=entry.method, losses=entry.losses or None, seed=entry.seed)
            options |= input_options | preset_options
            name_parts = [entry.method, key.name, *entry.variant_tags]
            if options["method"] in _SINGLE_NOISE_LEVEL_METHODS and case.noise:
                options["noise"] = case.noise
                name_parts.append(str(case.noise))
            name = ".".join(name_parts) + self.get_cache_suffix(case)
            scene_count = self.size.get_training_count(method_key)
            jobs.append(TrainingJob(name, _resize_dataset(dataset, scene_count), options))
        return jobs

    def _list_training_inputs(self, case: Case, is_subset: bool = False) -> list[_TrainingInput]:
        if case.scenes in TEST_SETS:
            test_set = TEST_SETS[case.scenes]
            key = DatasetKey(test_set.training_set_name)
            dataset = DatasetJob(key.name, "uniaxial", test_set.setup, test_set.get_training_set_options())
            return [_TrainingInput(key, dataset, {"noise": test_set.noise})]
        suffix = self.get_cache_suffix(case)
        key = DatasetKey(case.scenes, case.transmitter_count)
        if key in _MAX_VOLUME_TEST_COUNTS:
            scenes = "digits"
            if case.scenes == MODELNET_SCENES:
                assert self.modelnet_path is not None
                scenes = str(self.modelnet_path.absolute())
            preset_name = f"sphere{case.transmitter_count}"
            dataset = DatasetJob(key.name + suffix, scenes, preset_name, self.size.training_sets[key])
            return [_TrainingInput(key, dataset, {})]
        if case.scenes == FRESNEL_SCENES:
            inputs = []
            for measurement in self.get_fresnel_measurements(case):
                setup = measurement.setup
                key = DatasetKey(case.scenes, setup.transmitters.count)
                dataset = self._plan_2d_training_set(key, "rods", setup, suffix)
                inputs.append(
                    _TrainingInput(key, dataset, {"setup": setup, "model_error": _FRESNEL_MODEL_ERROR})
                )
            return inputs
        # A model for fewer transmitters trains on the data set of the full ring too.
        setup = load_preset("ring1" if case.transmitter_count == 1 else "ring16")
        if is_subset:
            indices = select_spaced_indices(_GENEISP_SUBSET_TRANSMITTER_COUNT, FULL_TRANSMITTER_COUNT)
            setup = setup.with_transmitters(indices)
        dataset = self._plan_2d_training_set(
            DatasetKey(case.scenes, FULL_TRANSMITTER_COUNT), case.scenes, "ring16"
        )
        return [_TrainingInput(DatasetKey(case.scenes, setup.transmitters.count), dataset, {"setup": setup})]

    def _plan_2d_training_set(
        self, key: DatasetKey, scenes: str, setup: Setup | str, suffix: str = ""
    ) -> DatasetJob:
        options = DatasetOptions(total_fields=True) | self.size.training_sets[key]
        return DatasetJob(key.name + suffix, scenes, setup, options)

    @cached_property
    def _fresnel_measurements(self) -> list[Measurement]:
        assert self.fresnel_directory is not None
        return fresnel_targets.load_measurements(self.fresnel_directory)

    @cached_property
    def _fresnel_digest(self) -> str:
        digest = hashlib.sha256()
        for measurement in self._fresnel_measurements:
            digest.update(json.dumps(measurement.setup.to_dict()).encode())
            digest.update(measurement.scattered.tobytes())
        return digest.hexdigest()

    @cached_property
    def _modelnet_digest(self) -> str:
        root = self.modelnet_path
        assert root is not None
        mesh_paths = sorted(path for path in root.rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
        digest = hashlib.sha256()
        for path in filter(Path.is_file, [root, *mesh_paths]):
            # A mesh's directory determines its split.
            digest.update(bytes(path.relative_to(root)))
            with prefix_errors(path), translate_read_errors(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()
