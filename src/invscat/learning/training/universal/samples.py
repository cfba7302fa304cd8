"""Training samples, and the replay buffer that keeps the latest."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from invscat.learning.models.universal.network import SYMMETRY_COUNT, apply_symmetry

SAMPLE_CELL_COUNT = 64
# Older samples come from a worse network, whose iterates the present one does not meet. Empirical.
_RECENT_FRACTION = 0.4
_MIN_RECENT_COUNT = 1000


class StepSamples(NamedTuple):
    """B steps: the fields of `StepFeatures`, and `targets` (B, 2, y, x), the truths over the amplitudes."""

    images: Tensor
    scalars: Tensor
    targets: Tensor
    amplitudes: Tensor

    @property
    def loss_weight(self) -> float:
        return 1.0

    def select_shard(self, rank: int, process_count: int) -> Self:
        return type(self)(*(values[rank::process_count] for values in self))


class ReplayBuffer:
    """A ring buffer of `capacity` samples on `device`.

    Attributes:
        total_count: the samples that were ever appended.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.total_count = 0
        self._capacity = capacity
        self._device = device
        self._storage: list[Tensor] = []

    def append_samples(self, samples: StepSamples) -> None:
        if not self._storage:
            self._storage = [
                values.new_empty((self._capacity, *values.shape[1:]), device=self._device)
                for values in samples
            ]
        indices = (self.total_count + torch.arange(len(samples.images))) % self._capacity
        for stored, values in zip(self._storage, samples, strict=True):
            stored[indices] = values.to(self._device)
        self.total_count += len(indices)

    def sample_batch(self, size: int, rng: np.random.Generator) -> StepSamples:
        """Return recent samples in single precision, all under one random symmetry of the square."""
        recent_count = max(int(_RECENT_FRACTION * self.total_count), _MIN_RECENT_COUNT)
        ages = rng.integers(min(recent_count, self.total_count, self._capacity), size=size)
        indices = torch.from_numpy((self.total_count - 1 - ages) % self._capacity).to(self._device)
        images, scalars, targets, amplitudes = (stored[indices].float() for stored in self._storage)
        symmetry = int(rng.integers(SYMMETRY_COUNT))
        return StepSamples(
            apply_symmetry(images, symmetry), scalars, apply_symmetry(targets, symmetry), amplitudes
        )
