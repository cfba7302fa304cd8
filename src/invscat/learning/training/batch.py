"""A training batch, and the shard of it that each process of a distributed run takes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from invscat.learning.models.estimator import MaskedFields
from invscat.problem.array_types import IntArray

_EMPTY = torch.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """The noisy fields of B scenes, with their ground truth.

    Attributes:
        groups: the fields, in groups of consecutive scenes that share a mask.
        parameters: (B, K, *cells).
        transmitter_indices, currents: S transmitters (B, S) and their χE (B, S, C, *cells), if a loss
            needs them.
        rank, process_count, unsharded_size: a shard is scenes [rank::process_count] of that many.
    """

    groups: list[MaskedFields]
    parameters: Tensor
    transmitter_indices: Tensor = _EMPTY
    currents: Tensor = _EMPTY
    rank: int = 0
    process_count: int = 1
    unsharded_size: int | None = None

    @property
    def global_size(self) -> int:
        """The number of scenes over all processes."""
        return self.unsharded_size or len(self.parameters)

    @property
    def loss_weight(self) -> float:
        """The factor on this shard's mean loss for which the mean over processes is the global mean."""
        return self.process_count * len(self.parameters) / self.global_size

    def select_shard(self, rank: int, process_count: int) -> Self:
        groups = []
        start = 0
        for fields, mask in self.groups:
            shard_fields = fields[(rank - start) % process_count :: process_count]
            start += len(fields)
            if len(shard_fields):
                groups.append(MaskedFields(shard_fields, mask))
        shard = self._select_scenes(groups, slice(rank, None, process_count))
        return replace(shard, rank=rank, process_count=process_count, unsharded_size=self.global_size)

    def select_first_scenes(self, max_count: int) -> Self:
        """Return up to `max_count` scenes of the first group, as an unsharded batch."""
        fields, mask = self.groups[0]
        scenes = slice(min(max_count, len(fields)))
        return self._select_scenes([MaskedFields(fields[scenes], mask)], scenes)

    def select_shard_rows(self, values: IntArray) -> IntArray:
        """Return this shard's rows of an array with a row for each scene of the global batch."""
        return values[self.rank :: self.process_count]

    def compute_subset_size(self, divisor: int) -> tuple[int, float]:
        """Return this shard's part of the first 1 / `divisor` of the global batch.

        Returns:
            The number of its leading scenes to evaluate, and the weight of their mean loss. A shard without
            any evaluates one with a weight of 0, so that every process has the same gradients to reduce.
        """
        global_count = math.ceil(self.global_size / divisor)
        local_count = len(range(self.rank, global_count, self.process_count))
        return max(local_count, 1), self.process_count * local_count / global_count / self.loss_weight

    def _select_scenes(self, groups: list[MaskedFields], scenes: slice) -> Self:
        return type(self)(
            groups=groups,
            parameters=self.parameters[scenes],
            transmitter_indices=self.transmitter_indices[scenes],
            currents=self.currents[scenes],
        )
