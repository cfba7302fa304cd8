"""The metadata in a model file: the setup, the architecture, the training data and the calibration."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from invscat.problem.material import Anisotropy
from invscat.problem.schema import Finite, FrozenConfig, NonNegative, Positive
from invscat.problem.setup import Setup

# The noise levels of the validation errors in a loss curve: the two that GenEISP's paper reports.
CURVE_NOISE = (0.05, 0.3)
# At the lowest level, as in the original U-Net (Ronneberger et al., 2015). It bounds the memory.
_MAX_UNET_CHANNELS = 1024

type NetworkKind = Literal["direct", "geneisp", "geneisp-mlp", "unet", "hybrid"]
type MaterialProperty = Literal["permittivity", "conductivity"]

_BACKBONE_KEYS = ("components", "width", "depth", "maps", "channels", "blocks", "rank")
ARCHITECTURE_KEYS: dict[NetworkKind, tuple[str, ...]] = {
    "direct": _BACKBONE_KEYS,
    "geneisp": (*_BACKBONE_KEYS, "nodes", "guard"),
    "geneisp-mlp": ("width", "depth", "octaves", "whitened", "guard"),
    "unet": ("channels", "depth"),
    "hybrid": ("channels", "depth", "indicator"),
}


class Architecture(FrozenConfig):
    """A network's hyperparameters. `ARCHITECTURE_KEYS` lists those that each kind uses.

    Attributes:
        components: the number of principal components of the fields.
        width: the feature count of the dense backbone, or of an MLP.
        depth: the backbone's residual blocks, an MLP's layers, or a U-Net's downsampling steps.
        maps: the feature maps that the backbone passes to the decoder, besides its coarse image.
        channels, blocks: of the convolutional decoder. A U-Net's first level has `channels`.
        rank: the number of separable terms that the decoder adds to the image.
        nodes: the interpolation nodes along each side, on which a transmitter's field is predicted.
        octaves: of the positional encoding.
        whitened: whether an MLP's input fields are whitened.
        guard: the damping added to |E|² in χ = w Ē / |E|², relative to the incident intensity.
        indicator: whether a hybrid U-Net's input is multiplied by the direct-sampling indicator.
    """

    components: Annotated[int, Field(ge=1, le=2048)] = 320
    width: Annotated[int, Field(ge=1, le=2048)] = 320
    depth: Annotated[int, Field(ge=0, le=32)] = 4
    maps: Annotated[int, Field(ge=0, le=64)] = 2
    channels: Annotated[int, Field(ge=0, le=512)] = 24
    blocks: Annotated[int, Field(ge=0, le=32)] = 3
    rank: Annotated[int, Field(ge=0, le=256)] = 0
    nodes: Annotated[int, Field(ge=2, le=32)] = 12
    octaves: Annotated[int, Field(ge=1, le=16)] = 10
    whitened: bool = True
    guard: Positive = 0.04
    indicator: bool = True


class UncertaintyCalibration(FrozenConfig):
    """Factors fitted on validation scenes at one relative `noise` level.

    Attributes:
        prior: the prior variance of the physics update, divided by the network's predicted variance.
        spread, updated_spread: the factors from the network's standard deviation to the reported
            uncertainty, without and with the update.
        surprise: the squared Mahalanobis distance of the update above which a scene is out of distribution.
        error, updated_error: the mean relative RMSE, without and with the update.
    """

    noise: Positive
    prior: Positive = 1.0
    spread: Positive = 1.0
    updated_spread: Positive = 1.0
    surprise: Positive = 1e9
    error: NonNegative | None = None
    updated_error: NonNegative | None = None


class ModelCard(FrozenConfig):
    """Everything in a model file except the weights.

    Attributes:
        ranges: the minimum and maximum values in the training scenes, including the background.
        anisotropy: which components of the permittivity the model distinguishes.
        averaged: whether the training images are sharp shapes, averaged over each cell.
        symmetric: whether training was augmented with the rotations and reflections of the scenes.
        recipe: the options of the data set and of the training, and the number of steps taken.
        calibration: in ascending order of noise.
        curve: rows of a step, its training error or None, and the validation error at each of `CURVE_NOISE`.
    """

    setup: Setup
    kind: NetworkKind = "direct"
    architecture: Architecture
    ranges: dict[MaterialProperty, tuple[Finite, Finite]]
    anisotropy: Anisotropy = "none"
    averaged: bool = False
    symmetric: bool = False
    recipe: dict[str, Any]
    calibration: Annotated[tuple[UncertaintyCalibration, ...], Field(min_length=1)] = (
        UncertaintyCalibration(noise=0.05),
    )
    curve: tuple[list[float | None], ...] = ()

    @property
    def has_physics_update(self) -> bool:
        """Whether a physics update follows the network. The published methods have none."""
        return self.kind == "direct"

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        has_contrast = any(minimum < maximum for minimum, maximum in self.ranges.values())
        if "permittivity" not in self.ranges or not has_contrast:
            raise ValueError("the scenes do not differ from the background, so there is nothing to learn.")
        frequency_count = len(self.setup.frequencies)
        if not self.has_physics_update and frequency_count > 1:
            raise ValueError(
                f"the published methods take one frequency, and the setup has {frequency_count}. "
                "Give a `setup=` with one of them."
            )
        channels = self.architecture.channels
        depth = self.architecture.depth
        if self.kind in ("unet", "hybrid") and not 1 <= channels * 2**depth <= _MAX_UNET_CHANNELS:
            raise ValueError(
                f"a U-Net has 1 to {_MAX_UNET_CHANNELS} channels at every level, but {channels} channels at "
                f"a depth of {depth} give {channels * 2**depth}. Change `channels` or `depth`."
            )
        return self

    @field_serializer("architecture")
    def _serialize_architecture(self, architecture: Architecture) -> dict[str, Any]:
        return architecture.model_dump(include=set(ARCHITECTURE_KEYS[self.kind]))

    @field_serializer("setup")
    def _serialize_setup(self, setup: Setup) -> dict[str, Any]:
        return setup.to_dict()
