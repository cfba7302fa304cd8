"""The options of a training run. A model file stores them under these field names."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from invscat.learning.models.model_card import Architecture, NetworkKind
from invscat.problem.schema import AnyCase, FrozenConfig, Positive

type LossName = Literal["permittivity", "relative", "current", "scattering", "adversarial"]
type _Fraction = Annotated[float, Field(ge=0, le=1)]

SECONDS_PER_MINUTE = 60
# The linear schedule, in fractions of the run and of the peak rate. Empirical: a short warm-up avoids early
# divergence, and a long decay gives the lowest final error.
_WARMUP_FRACTION = 0.02
_INITIAL_RATE_FRACTION = 0.02
_DECAY_FRACTION = 0.8
# GenEISP's schedule (Appendix B.3): a factor of 0.8 after every 10 of 300 epochs.
_STEP_DECAY_COUNT = 30
_STEP_DECAY_FACTOR = 0.8
# The hybrid-input paper's schedule falls from 1e-3 to 1e-5.
_EXPONENTIAL_FINAL_FRACTION = 0.01


class OptimizationConfig(FrozenConfig):
    """The length of the training and the optimiser's settings.

    Attributes:
        minutes, steps, epochs: the length, as exactly one of them. With `minutes` it is not reproducible.
        batch: the number of scenes in a step, over all processes.
        rate: the peak learning rate.
        decay: the learning-rate schedule: "linear" after a warm-up, in "steps", or "exponential".
        clip: the largest gradient norm of each independent network.
    """

    minutes: Positive | None = None
    steps: Annotated[int, Field(ge=1)] | None = None
    epochs: Positive | None = None
    batch: Annotated[int, Field(ge=1, le=2**16)]
    rate: Positive
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    optimizer: Literal["muon", "adam"] = "muon"
    decay: Literal["linear", "steps", "exponential"] = "linear"
    clip: Positive | None = None

    @model_validator(mode="after")
    def _validate_length(self) -> Self:
        lengths = [length for length in (self.minutes, self.steps, self.epochs) if length is not None]
        if len(lengths) != 1:
            raise ValueError("give the length of the training as either `minutes=` or `steps=` or `epochs=`.")
        return self

    def convert_epochs_to_steps(self, scene_count: int) -> Self:
        """Return the configuration with any `epochs` over `scene_count` scenes replaced by `steps`."""
        if self.epochs is None:
            return self
        steps = math.ceil(self.epochs * scene_count / self.batch)
        return self.model_copy(update={"epochs": None, "steps": steps})

    def compute_learning_rate(self, completed_fraction: float) -> float:
        if self.decay == "steps":
            return self.rate * _STEP_DECAY_FACTOR ** int(_STEP_DECAY_COUNT * completed_fraction)
        if self.decay == "exponential":
            return self.rate * _EXPONENTIAL_FINAL_FRACTION**completed_fraction
        warmup = completed_fraction / _WARMUP_FRACTION + _INITIAL_RATE_FRACTION
        decay = (1 - completed_fraction) / _DECAY_FRACTION
        return self.rate * min(warmup, 1, decay)


class SamplingAndLossConfig(FrozenConfig):
    """How batches are sampled and augmented, and which loss terms are evaluated on them.

    Attributes:
        noise: the relative noise level of all scenes; by default each scene's is random.
        model_error: the typical relative size of the systematic errors that are added.
        damaged: the fraction of scenes in which antennas or frequencies are dropped.
        sources: the number of transmitters of a scene in the current loss; by default all.
        sampled: for the coordinate MLP, the number of cells of a scene in that loss; by default all.
        shuffled: whether each epoch is a permutation of the scenes, in place of sampling with replacement.
        validation: the number of scenes behind the loss curve, divided among independent networks.
    """

    losses: Annotated[tuple[Annotated[LossName, AnyCase], ...], Field(min_length=1)] = ("permittivity",)
    noise: _Fraction | None = None
    model_error: _Fraction = 0.0
    damaged: _Fraction = 0.0
    sources: int | None = None
    sampled: int | None = None
    shuffled: bool = False
    validation: int

    @property
    def needs_currents(self) -> bool:
        return "current" in self.losses


@dataclass(frozen=True)
class TrainingConfig:
    """The preset of a training `method`, with the user's overrides."""

    method: str
    kind: NetworkKind
    architecture: Architecture
    optimization: OptimizationConfig
    sampling: SamplingAndLossConfig
