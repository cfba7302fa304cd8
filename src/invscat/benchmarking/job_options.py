"""The keywords that benchmarks pass to `dataset` and `train`."""

from collections.abc import Mapping
from typing import TypedDict

from invscat.problem.setup import Setup


class DatasetOptions(TypedDict, total=False):
    """Keywords of `invscat.dataset`."""

    count: int
    cells: int
    split: str
    permittivity: tuple[float, float]
    objects: int | None
    currents: bool
    total_fields: bool


class TrainingOptions(TypedDict, total=False):
    """Keywords of `invscat.train`."""

    method: str
    setup: Setup
    steps: int
    epochs: float
    batch: int
    seed: int
    noise: float
    model_error: float
    losses: tuple[str, ...] | None
    architecture: Mapping[str, int]
