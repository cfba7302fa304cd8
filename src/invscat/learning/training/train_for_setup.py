"""From a setup alone to a model: simulating a data set and training on it, within one budget."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from invscat.errors import InputError
from invscat.io.filesystem import lock_work_directory, open_atomic
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import generate_dataset
from invscat.learning.datasets.scene_generators import SceneGenerator
from invscat.learning.datasets.setup_defaults import create_generator_for_setup, estimate_scene_count
from invscat.learning.datasets.storage import DataSet, describe_dataset
from invscat.learning.models.model import Model
from invscat.learning.training.config import SECONDS_PER_MINUTE, TrainingConfig
from invscat.learning.training.distributed import is_main_process, join_process_group, synchronize_on_exit
from invscat.learning.training.train_on_dataset import train_on_dataset
from invscat.linalg.backend import Backend
from invscat.parallel import WorkerPool
from invscat.problem.ports import exclude_reflections
from invscat.problem.setup import Setup
from invscat.progress import Progress, create_subtask_progress

# Fractions of the minutes. Empirical: more scenes reduce overfitting, and leave fewer steps. The remainder
# is for loading, and for joining the shards.
_SIMULATION_FRACTION = 0.36
_TRAINING_FRACTION = 0.58


def train_for_setup(
    setup: Setup,
    dataset_config: DatasetConfig,
    config: TrainingConfig,
    output: Path,
    backend: Backend,
    progress: Progress,
) -> Model:
    """Train on simulated scenes, which are kept in a directory beside `output` until the model is saved."""
    if config.method != "direct":
        raise InputError(f'`method="{config.method}"` trains on a data set. Make one with `invscat dataset`.')
    generator = create_generator_for_setup(exclude_reflections(setup), dataset_config)
    minutes = config.optimization.minutes
    work_directory = output.with_name(f"{output.name}.work")
    dataset_path = work_directory / "scenes.h5"
    with join_process_group(backend.device), ExitStack() as stack:
        with synchronize_on_exit():
            if is_main_process():
                identity = json.dumps(
                    describe_dataset(generator) | {"plan": config.optimization.model_dump()}
                )
                stack.enter_context(lock_work_directory(work_directory, identity, "training"))
                simulation_progress = create_subtask_progress(progress, 0, _SIMULATION_FRACTION)
                _simulate_dataset(generator, dataset_path, minutes, backend, simulation_progress)
        if minutes is not None:
            optimization = config.optimization.model_copy(update={"minutes": _TRAINING_FRACTION * minutes})
            config = replace(config, optimization=optimization)
        # Windows cannot remove the directory while any process maps the data set.
        with synchronize_on_exit(), closing(DataSet.open(dataset_path)) as dataset:
            training_progress = create_subtask_progress(
                progress, _SIMULATION_FRACTION, 1 - _SIMULATION_FRACTION
            )
            return train_on_dataset(dataset, generator.setup, config, output, backend, training_progress)


def _simulate_dataset(
    generator: SceneGenerator, path: Path, total_minutes: float | None, backend: Backend, progress: Progress
) -> None:
    """Write the data set to `path`, unless an interrupted run has done so."""
    workers = WorkerPool(device=str(backend.device))
    # A count that is estimated by timing differs between runs, so a resumed run must read the first one.
    count_path = path.with_name("count.json")
    if not count_path.exists():
        scene_count = generator.config.count
        if total_minutes is not None:
            seconds = SECONDS_PER_MINUTE * _SIMULATION_FRACTION * total_minutes
            scene_count = estimate_scene_count(generator, backend, seconds * workers.process_count)
        with open_atomic(count_path) as file:
            file.write(str(scene_count).encode())
    if not path.exists():
        dataset_config = generator.config.model_copy(update={"count": json.loads(count_path.read_text())})
        generate_dataset(replace(generator, config=dataset_config), path, backend, workers, progress)
