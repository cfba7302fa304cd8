"""The training of the universal model, from its options to its file."""

import copy
import json
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from invscat.errors import InputError
from invscat.learning.models.universal.model import UniversalArchitecture, UniversalCard, UniversalModel
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.training.checkpoint import get_checkpoint_path
from invscat.learning.training.config import OptimizationConfig
from invscat.learning.training.distributed import get_process_count
from invscat.learning.training.trainer import Trainer, TrainingTask
from invscat.learning.training.universal.objective import PriorObjective
from invscat.learning.training.universal.sampler import EpisodeSampler
from invscat.learning.training.universal.validation import (
    compute_validation_errors,
    create_validation_problems,
)
from invscat.parallel import WorkerPool
from invscat.progress import Progress

_DEFAULT_MINUTES = 100
_DEFAULT_OPTIMIZATION: dict[str, object] = {"batch": 16, "rate": 6e-4, "clip": 1.0}
# One validation problem for this much training keeps validation at about 2% of the time.
_MINUTES_PER_VALIDATION_PROBLEM = 10
_STEPS_PER_VALIDATION_PROBLEM = 2000
_MAX_VALIDATION_PROBLEM_COUNT = 32


def train_universal_model(
    sizes: Mapping[str, object],
    options: Mapping[str, object],
    initial_model: UniversalModel | None,
    output: Path,
    device: torch.device,
    worker_pool: WorkerPool,
    progress: Progress,
) -> UniversalModel:
    """Train on `device` while `worker_pool` runs the episodes, and save the model.

    Args:
        sizes, options: fields of `UniversalArchitecture` and `OptimizationConfig`. None means the default.
        initial_model: whose training to continue, in place of random weights.
    """
    if get_process_count() > 1:
        raise InputError(
            "a universal model trains in one process. Start it without a launcher, with `workers=`."
        )
    given_options = {name: value for name, value in options.items() if value is not None}
    default_length = {} if "steps" in given_options else {"minutes": _DEFAULT_MINUTES}
    optimization = OptimizationConfig.parse(_DEFAULT_OPTIMIZATION | default_length | given_options)
    if initial_model is None:
        architecture = UniversalArchitecture.parse({name.lower(): value for name, value in sizes.items()})
        network = _create_network(architecture, optimization.seed).to(device)
        provenance = {}
    else:
        architecture = initial_model.card.architecture
        network = copy.deepcopy(initial_model.network).requires_grad_().to(device)
        provenance = {"initial_recipe": initial_model.card.recipe}
    validation_problems = create_validation_problems(_count_validation_problems(optimization))
    checkpoint_path = get_checkpoint_path(output)
    with ThreadPoolExecutor(1) as executor:
        sampler = EpisodeSampler(
            network,
            worker_pool,
            executor if worker_pool.process_count > 1 else None,
            is_pretrained=initial_model is not None,
        )
        task = TrainingTask(
            objective=PriorObjective(network),
            independent_networks=[network],
            muon_matrices=network.get_muon_matrices(),
            sample_batch=sampler.sample_batch,
            compute_validation_errors=partial(compute_validation_errors, network, validation_problems),
            identity=json.dumps([architecture.model_dump(), provenance]),
        )
        history = Trainer(task, optimization, checkpoint_path).run_training(progress)
    recipe = optimization.model_dump(exclude_none=True) | {
        "steps_taken": history.step_count,
        "samples": sampler.buffer.total_count,
    }
    card = UniversalCard(architecture=architecture, recipe=recipe | provenance, curve=tuple(history.curve))
    model = UniversalModel(output.stem, card, network.cpu().requires_grad_(False))
    model.save(output)
    checkpoint_path.unlink(missing_ok=True)
    return model


def _create_network(architecture: UniversalArchitecture, seed: int) -> PriorNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return PriorNetwork(architecture.channels, architecture.blocks)


def _count_validation_problems(optimization: OptimizationConfig) -> int:
    count = (optimization.minutes or 0) / _MINUTES_PER_VALIDATION_PROBLEM
    count += (optimization.steps or 0) / _STEPS_PER_VALIDATION_PROBLEM
    return min(math.ceil(count), _MAX_VALIDATION_PROBLEM_COUNT)
