"""The training loop of every learned method: a budget of steps or minutes, validation and checkpoints."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor, distributed, nn

from invscat.errors import ConvergenceError, InputError
from invscat.learning.training.checkpoint import Checkpoint, TrainingHistory
from invscat.learning.training.config import SECONDS_PER_MINUTE, OptimizationConfig
from invscat.learning.training.distributed import get_process_count, get_rank, is_main_process
from invscat.learning.training.optimizers import RATE_FACTOR_KEY, create_optimizers
from invscat.linalg.backend import autocast_bfloat16
from invscat.progress import Progress, ignore_progress

# The rows of the loss curve. More would take time from the training.
_VALIDATION_COUNT = 25
# Bounds the work that an interruption loses.
_CHECKPOINT_INTERVAL_SECONDS = 60.0


class ShardableBatch(Protocol):
    """A batch that the processes of a distributed run divide among them."""

    @property
    def loss_weight(self) -> float:
        """The factor on a shard's mean loss for which the mean over processes is the global mean."""

    def select_shard(self, rank: int, process_count: int) -> Self: ...


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """What a learned method gives the trainer.

    Attributes:
        objective: maps a batch, the completed fraction of the run and a random generator to the loss and
            the images' mean relative RMSE, which is None if it computed no image.
        independent_networks: the parts of `objective` whose gradients are clipped separately.
        muon_matrices: the weights that Muon updates.
        sample_batch: returns a batch, given its size, a generator and the number of earlier samples.
        compute_validation_errors: returns errors on held-out scenes.
        identity: a description of the network and the data, which a checkpoint must match.
    """

    objective: nn.Module
    independent_networks: Sequence[nn.Module]
    muon_matrices: Sequence[Tensor]
    sample_batch: Callable[[int, np.random.Generator, int], ShardableBatch]
    compute_validation_errors: Callable[[], list[float]]
    identity: str


class Trainer:
    """Trains a task's objective in place, resuming from `checkpoint_path` if that file exists."""

    def __init__(self, task: TrainingTask, config: OptimizationConfig, checkpoint_path: Path) -> None:
        self._task = task
        self._config = config
        self._device = next(task.objective.parameters()).device
        self._optimizers = create_optimizers(config.optimizer, task.objective, task.muon_matrices)
        self._process_count = get_process_count()
        if config.batch < self._process_count:
            raise InputError(
                f"`batch={config.batch}` leaves some of the {self._process_count} processes without a "
                "scene. Raise it."
            )
        identity = json.dumps([task.identity, config.model_dump(exclude_none=True)], sort_keys=True)
        self._checkpoint = Checkpoint(checkpoint_path, identity)
        self._history = self._checkpoint.restore_state(task.objective, self._optimizers)

    def run_training(self, progress: Progress = ignore_progress) -> TrainingHistory:
        """Take steps until the budget is spent, and leave the objective in evaluation mode.

        Raises:
            ConvergenceError: if the loss is not finite.
        """
        history = self._history
        objective = self._task.objective
        if self._process_count > 1:
            objective = nn.parallel.DistributedDataParallel(objective)
        start_time = time.perf_counter() - history.elapsed_seconds
        checkpoint_seconds = history.elapsed_seconds
        while (fraction_before := self._synchronize_completed_fraction()) < 1:
            error = self._take_step(objective, fraction_before)
            if error is not None:
                history.pending_errors.append(error)
            history.step_count += 1
            history.elapsed_seconds = time.perf_counter() - start_time
            fraction = self._compute_completed_fraction()
            is_validation_due = int(_VALIDATION_COUNT * fraction) > int(_VALIDATION_COUNT * fraction_before)
            if is_validation_due:
                self._record_validation_errors()
            is_checkpoint_due = history.elapsed_seconds > checkpoint_seconds + _CHECKPOINT_INTERVAL_SECONDS
            if (is_validation_due or is_checkpoint_due) and is_main_process():
                checkpoint_seconds = history.elapsed_seconds
                self._checkpoint.save_state(self._task.objective, self._optimizers, history)
            label = f"Training, validation error {history.curve[-1][2]:.4f}" if history.curve else "Training"
            progress(label, min(fraction, 1))
        self._task.objective.eval()
        return history

    def _compute_completed_fraction(self) -> float:
        if self._config.minutes is not None:
            return self._history.elapsed_seconds / (SECONDS_PER_MINUTE * self._config.minutes)
        assert self._config.steps is not None, "epochs must be converted to steps"
        return self._history.step_count / self._config.steps

    def _synchronize_completed_fraction(self) -> float:
        """Return the mean over the processes, whose clocks differ, so that all stop at the same step."""
        fraction = self._compute_completed_fraction()
        if self._process_count == 1:
            return fraction
        total = torch.tensor(fraction, dtype=torch.float64, device=self._device)
        distributed.all_reduce(total)
        return float(total) / self._process_count

    def _take_step(self, objective: nn.Module, completed_fraction: float) -> float | None:
        """Update the weights, and return the batch's image error if the objective computed one."""
        config = self._config
        step = self._history.step_count
        rng = np.random.default_rng([config.seed, step, 0])
        # Every process samples the same batch and takes a shard, so their number does not change the model.
        global_batch = self._task.sample_batch(config.batch, rng, config.batch * step)
        batch = global_batch.select_shard(get_rank(), self._process_count)
        with autocast_bfloat16(self._device):
            loss, error = objective(batch, completed_fraction, rng)
        if not loss.isfinite():
            raise ConvergenceError(f"training diverged at step {step} with `rate={config.rate:g}`. Lower it.")
        (loss * batch.loss_weight).backward()
        if config.clip is not None:
            networks = self._task.independent_networks
            for network in networks:
                # The loss is the mean over the networks, which divides each one's gradient by their number.
                nn.utils.clip_grad_norm_(network.parameters(), config.clip / len(networks))
        learning_rate = config.compute_learning_rate(completed_fraction)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group[RATE_FACTOR_KEY]
            optimizer.step()
            optimizer.zero_grad()
        return None if error is None else float(error)

    def _record_validation_errors(self) -> None:
        history = self._history
        training_error = float(np.mean(history.pending_errors)) if history.pending_errors else None
        self._task.objective.eval()
        with torch.no_grad():
            validation_errors = self._task.compute_validation_errors()
        self._task.objective.train()
        history.curve.append([history.step_count, training_error, *validation_errors])
        history.pending_errors = []
