"""Batches from a replay buffer, which episodes of the network in training keep filling."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import numpy as np
import torch

from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.training.universal.episodes import EpisodeOptions, run_episodes
from invscat.learning.training.universal.samples import ReplayBuffer, StepSamples
from invscat.parallel import WorkerPool

# How often a sample is used. On a CPU, training then takes about twice as long as the episodes.
_USES_PER_SAMPLE = {"cpu": 8, "cuda": 32}
# A sample takes 130 kB.
_BUFFER_CAPACITY = {"cpu": 20_000, "cuda": 150_000}
# Several rigs for each of many workers, since their times differ and a round waits for the slowest.
_RIGS_PER_WORKER = 3
# An untrained network gains nothing from more steps, so episodes grow by one step at each doubling of the
# samples.
_INITIAL_EPISODE_STEPS = 3
_MAX_EPISODE_STEPS = 9
_SAMPLES_AT_INITIAL_STEPS = 2000


class EpisodeSampler:
    """Runs rounds of episodes with a recent copy of `network`, whenever the buffer is used up.

    Args:
        executor: runs the next round during the training; None runs it in turn.
        is_pretrained: whether the network gains from episodes of full length from the start.
    """

    def __init__(
        self,
        network: PriorNetwork,
        worker_pool: WorkerPool,
        executor: Executor | None,
        *,
        is_pretrained: bool,
    ) -> None:
        device = next(network.parameters()).device
        self._network = network
        self._worker_pool = worker_pool
        self._executor = executor
        self._initial_episode_steps = _MAX_EPISODE_STEPS if is_pretrained else _INITIAL_EPISODE_STEPS
        self._uses_per_sample = _USES_PER_SAMPLE.get(device.type, _USES_PER_SAMPLE["cpu"])
        self.buffer = ReplayBuffer(_BUFFER_CAPACITY.get(device.type, _BUFFER_CAPACITY["cpu"]), device)
        self._use_count = 0
        self._finish_round: Callable[[], list[StepSamples]] | None = None

    def sample_batch(self, size: int, rng: np.random.Generator, earlier_count: int) -> StepSamples:
        """Return `size` samples, after `earlier_count` in the whole training."""
        self._use_count += size
        while self._use_count > self._uses_per_sample * self.buffer.total_count:
            finish_round = self._finish_round or self._start_round(rng, earlier_count)
            samples = finish_round()
            self._finish_round = self._start_round(rng, earlier_count)
            if samples:
                self.buffer.append_samples(StepSamples(*map(torch.cat, zip(*samples, strict=True))))
        return self.buffer.sample_batch(size, rng)

    def _start_round(self, rng: np.random.Generator, earlier_count: int) -> Callable[[], list[StepSamples]]:
        """Return the function that waits for a round's samples."""
        doubling_count = (earlier_count // _SAMPLES_AT_INITIAL_STEPS).bit_length()
        max_steps = min(self._initial_episode_steps + doubling_count, _MAX_EPISODE_STEPS)
        options = EpisodeOptions(copy.deepcopy(self._network).cpu(), max_steps)
        seeds = rng.integers(2**63, size=_RIGS_PER_WORKER * self._worker_pool.process_count).tolist()
        run_round = partial(self._run_round, options, seeds)
        return run_round if self._executor is None else self._executor.submit(run_round).result

    def _run_round(self, options: EpisodeOptions, seeds: list[int]) -> list[StepSamples]:
        samples_by_index = dict(self._worker_pool.map(run_episodes, options, seeds))
        return [sample for index in range(len(seeds)) for sample in samples_by_index[index]]
