"""The directory in which a suite caches its data sets, models and reconstructions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from invscat.api.train import train
from invscat.benchmarking import fresnel_targets
from invscat.benchmarking.case import Case
from invscat.benchmarking.method_runner import run_method
from invscat.benchmarking.method_specs import FunctionSpec, MethodSpec, ModelSpec, create_named_spec
from invscat.benchmarking.protocols import BenchmarkScenes, read_dataset_scenes
from invscat.benchmarking.published_results import FRESNEL_SCENES
from invscat.benchmarking.scoring import GroundTruth, Reconstructions
from invscat.benchmarking.suites.definitions import Entry
from invscat.benchmarking.suites.job_planner import DatasetJob, JobPlanner, TrainingJob
from invscat.benchmarking.uniaxial_protocol import TEST_SETS
from invscat.diagnostics.metrics import compute_global_ssim, compute_norm_error
from invscat.io.array_files import translate_read_errors
from invscat.io.filesystem import open_atomic
from invscat.io.safetensors_files import SUFFIX
from invscat.io.setup_files import load_setup
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import generate_dataset
from invscat.learning.datasets.scene_generators import create_scene_generator
from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.pretrained import create_setup_adapter
from invscat.linalg.backend import Backend
from invscat.parallel import WorkerPool
from invscat.problem.measurement import Measurement
from invscat.progress import Progress, ignore_progress


class ReconstructionJob(NamedTuple):
    """An entry on a case, with the seed of the noise."""

    entry: Entry
    case: Case
    seed: int


@dataclass(frozen=True)
class ArtifactCache:
    """Files are written atomically, so a file that exists is complete and an interrupted run can resume."""

    directory: Path
    planner: JobPlanner
    mnist_source: str | Path | None
    device: str
    _loaded_scenes: dict[str, BenchmarkScenes] = field(default_factory=dict, init=False)

    def ensure_dataset(
        self, job: DatasetJob, workers: WorkerPool | None = None, progress: Progress = ignore_progress
    ) -> Path:
        """Return the path of the data set, generating it first if it is missing."""
        path = self.directory / f"{job.name}.h5"
        if not path.exists():
            config = DatasetConfig.parse({"scenes": job.scenes, **job.options})
            generator = create_scene_generator(config, load_setup(job.setup), self.mnist_source)
            backend = Backend.from_names(device=self.device)
            generate_dataset(generator, path, backend, workers or WorkerPool(device=self.device), progress)
        return path

    def get_model_path(self, job: TrainingJob) -> Path:
        return self.directory / f"{job.name}{SUFFIX}"

    def train_model(self, job: TrainingJob) -> None:
        train(self.ensure_dataset(job.dataset), self.get_model_path(job), device=self.device, **job.options)

    def load_ground_truths(self, case: Case) -> list[GroundTruth]:
        """Return each truth against which the case is scored. Published results refer to the first."""
        if case.scenes == FRESNEL_SCENES:
            return fresnel_targets.create_ground_truths()
        ground_truth = self._load_scenes(case).ground_truth
        if case.scenes in TEST_SETS:
            # The hybrid-input paper defines its own metrics.
            return [ground_truth._replace(compute_error=compute_norm_error, compute_ssim=compute_global_ssim)]
        return [ground_truth]

    def load_measurements(self, case: Case, seed: int) -> list[Measurement]:
        """Return a batch of scenes for each of the case's setups."""
        if case.scenes == FRESNEL_SCENES:
            return self.planner.get_fresnel_measurements(case)
        assert case.transmitter_count is not None
        return [self._load_scenes(case).create_measurement(case.transmitter_count, case.noise, seed)]

    def get_reconstructions_path(self, job: ReconstructionJob) -> Path:
        entry, case, seed = job
        method = f"{entry.method}.network" if entry.is_network_only else entry.method
        # Without noise, all seeds share one file.
        name_parts = [method, *entry.variant_tags, *case, seed if case.noise else 0]
        stem = ".".join(map(str, name_parts)) + self.planner.get_cache_suffix(case)
        return self.directory / f"images-{version('invscat')}" / f"{stem}.npz"

    def store_reconstructions(self, job: ReconstructionJob) -> None:
        """Reconstruct the case's scenes, and store the images with the method's budget."""
        entry, case, seed = job
        measurements = self.load_measurements(case, seed)
        specs = self._create_specs(entry, case, len(measurements))
        steps = self.planner.get_iteration_limit(entry, case)
        budget = f"{steps} steps" if steps else ""
        if entry.is_trained and isinstance(specs[0], ModelSpec):
            budget = _format_training_budget(specs[0], measurements[0])
        reconstructions = self.run_methods(
            specs, measurements, self.planner.get_test_count(entry, case), steps
        )
        metadata = {
            "seconds": reconstructions.seconds,
            "verdicts": reconstructions.verdicts,
            "budget": budget,
        }
        with open_atomic(self.get_reconstructions_path(job)) as file:
            permittivity = reconstructions.permittivity.astype(np.float32)
            np.savez_compressed(file, permittivity=permittivity, facts=json.dumps(metadata))

    def load_reconstructions(self, job: ReconstructionJob) -> tuple[Reconstructions, str]:
        """Return the stored images and the budget."""
        path = self.get_reconstructions_path(job)
        with translate_read_errors(path), np.load(path) as file:
            metadata = json.loads(file["facts"].item())
            reconstructions = Reconstructions(
                file["permittivity"], metadata["seconds"], metadata["verdicts"] or ()
            )
        return reconstructions, metadata["budget"]

    def run_methods(
        self,
        specs: Sequence[MethodSpec],
        measurements: Sequence[Measurement],
        scene_count: int,
        steps: int | None = None,
    ) -> Reconstructions:
        """Reconstruct the first `scene_count` scenes of each measurement with its own method, uncached."""
        batches = []
        for spec, measurement in zip(specs, measurements, strict=True):
            first_scenes = replace(measurement, scattered=measurement.scattered[:scene_count])
            batches.append(run_method(spec, first_scenes, self.device, steps=steps))
        return Reconstructions.concatenate(batches)._replace(uncertainty=None)

    def _load_scenes(self, case: Case) -> BenchmarkScenes:
        job = self.planner.plan_test_set(case)
        if job.name not in self._loaded_scenes:
            scenes = read_dataset_scenes(self.ensure_dataset(job))
            self._loaded_scenes[job.name] = replace(scenes, name=case.scenes)
        return self._loaded_scenes[job.name]

    def _create_specs(self, entry: Entry, case: Case, measurement_count: int) -> list[MethodSpec]:
        """Return the entry's method for each measurement of the case."""
        if entry.is_training_mean:
            training_set = DataSet.open(self.ensure_dataset(self.planner.plan_training_set(case)))
            mean_image = training_set.arrays["permittivity"].mean(axis=0)
            return [FunctionSpec(lambda measurement: mean_image)] * measurement_count
        if not entry.is_trained:
            return [create_named_spec(entry.method, entry.is_network_only)] * measurement_count
        # A model without an update gets no verdict, which would take longer than its network.
        is_network_only = entry.is_network_only or not entry.has_physics_update
        if shipped_model := self.planner.get_shipped_model(entry, case):
            return [ModelSpec(shipped_model, is_network_only)] * measurement_count
        trainings = self.planner.plan_trainings(entry, case)
        return [ModelSpec(str(self.get_model_path(training)), is_network_only) for training in trainings]


def _format_training_budget(spec: ModelSpec, measurement: Measurement) -> str:
    recipe = create_setup_adapter(spec.source, measurement).model.card.recipe
    batch_size = recipe["training"]["batch"]
    scene_count = recipe["data"]["count"]
    return f"{recipe['steps']:,} steps of {batch_size}, on {scene_count:,} scenes"
