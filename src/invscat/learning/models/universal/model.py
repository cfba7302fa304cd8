"""The universal network with its model card, and the file that stores both."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field

from invscat.errors import prefix_errors
from invscat.io.safetensors_files import read_description, write_tensors
from invscat.learning.models.stored_weights import convert_to_float16, load_weights
from invscat.learning.models.universal.network import PriorNetwork
from invscat.problem.schema import FrozenConfig

UNIVERSAL_NAME = "universal"
"""The name of the shipped model, of the method that trains it, and of its kind in a model card."""


class UniversalArchitecture(FrozenConfig):
    """The arguments of `PriorNetwork`."""

    channels: Annotated[int, Field(ge=4, le=256)] = 32
    blocks: Annotated[int, Field(ge=1, le=8)] = 1


class UniversalCard(FrozenConfig):
    """Everything in the model's file except the weights.

    Attributes:
        recipe: the options of the training, and the numbers of steps and samples that it took. If it
            continued that of another model, `initial_recipe` holds that model's.
        curve: rows of a step, its training error, and the mean and the median error of validation problems.
    """

    kind: Literal["universal"] = "universal"
    architecture: UniversalArchitecture
    recipe: dict[str, Any]
    curve: tuple[list[float | None], ...] = ()


@dataclass(frozen=True, eq=False)
class UniversalModel:
    """A model for every 2D setup, which `invscat.reconstruct` takes as `model=`."""

    name: str
    card: UniversalCard
    network: PriorNetwork

    @classmethod
    def load(cls, path: Path, name: str | None = None) -> Self:
        """Read a model file.

        Raises:
            InputError: if it is not the file of a universal model, or is damaged.
        """
        # The layers draw initial weights, which must not advance the caller's generator.
        with prefix_errors(path), torch.random.fork_rng(devices=[]):
            card = UniversalCard.parse(read_description(path, "model"))
            network = PriorNetwork(card.architecture.channels, card.architecture.blocks)
            load_weights(network, path)
        return cls(name or path.stem, card, network)

    def save(self, path: Path) -> None:
        write_tensors(path, "model", convert_to_float16(self.network), self.card.model_dump())

    def to_device(self, device: torch.device) -> Self:
        """Return the model on `device`. The original stays on the CPU, since it may be shared."""
        return self if device.type == "cpu" else replace(self, network=copy.deepcopy(self.network).to(device))
