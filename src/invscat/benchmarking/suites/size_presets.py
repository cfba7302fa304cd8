"""How much a suite simulates, trains and tests.

The numbers are budgets that trade accuracy against run time; docs/papers.md reports the results. Training
lengths are in steps or epochs, so that a run is reproducible.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from invscat.benchmarking.job_options import DatasetOptions, TrainingOptions
from invscat.benchmarking.published_results import (
    DIGITS_3D_SCENES,
    FRESNEL_SCENES,
    FULL_TRANSMITTER_COUNT,
    MODELNET_SCENES,
)
from invscat.benchmarking.suites.definitions import HYBRID_INPUT_METHODS, UNET_METHODS

ABLATION_METHOD = "ablation"
"""The key of the training options for entries that choose their own loss terms."""


class DatasetKey(NamedTuple):
    """A training set: its scenes and, unless they imply it, its number of transmitters."""

    scenes: str
    transmitter_count: int | None = None

    @property
    def name(self) -> str:
        return self.scenes if self.transmitter_count is None else f"{self.scenes}-{self.transmitter_count}"


class MethodKey(NamedTuple):
    """A method, optionally restricted to some scenes, and further to a number of transmitters."""

    method: str
    scenes: str | None = None
    transmitter_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class SizePreset:
    """The budgets of a suite. The value of a more specific `MethodKey` overrides that of a less specific one.

    Attributes:
        training_sets: the options of each data set to train on.
        training_counts: the number of those scenes for a training that is too short to need them all.
        default_test_count: the number of test scenes.
        test_counts: that number for slow methods; 0 skips a method.
        iteration_limits: for iterative methods, in place of their own stopping rules.
        training_options: a trained method with no matching key is skipped.
        uses_shipped_geneisp: whether the shipped model `geneisp-digits` replaces that training.
    """

    training_sets: Mapping[DatasetKey, DatasetOptions]
    training_counts: Mapping[MethodKey, int] = field(default_factory=dict)
    default_test_count: int
    test_counts: Mapping[MethodKey, int] = field(default_factory=dict)
    iteration_limits: Mapping[MethodKey, int] = field(default_factory=dict)
    training_options: Mapping[MethodKey, TrainingOptions]
    uses_shipped_geneisp: bool = True

    def get_training_count(self, key: MethodKey) -> int | None:
        counts = _find_values(self.training_counts, key)
        return counts[-1] if counts else None

    def get_test_count(self, key: MethodKey) -> int:
        counts = _find_values(self.test_counts, key)
        return counts[-1] if counts else self.default_test_count

    def get_iteration_limit(self, key: MethodKey) -> int | None:
        limits = _find_values(self.iteration_limits, key)
        return limits[-1] if limits else None

    def get_training_options(self, key: MethodKey) -> TrainingOptions | None:
        """Return the merged options of all matching keys; None if there is none."""
        matches = _find_values(self.training_options, key)
        if not matches:
            return None
        merged = TrainingOptions()
        for options in matches:
            merged |= options
        return merged


def _find_values[Value](table: Mapping[MethodKey, Value], key: MethodKey) -> list[Value]:
    """Return the values that apply to `key`, from the least specific to the most."""
    candidates = (MethodKey(key.method), MethodKey(key.method, key.scenes), key)
    return [table[candidate] for candidate in candidates if candidate in table]


def _create_training_sets(
    *,
    digits: int,
    cylinders: int,
    fresnel: int,
    fresnel_one_transmitter: int,
    digits_3d_one_transmitter: int,
    digits_3d_six_transmitters: int,
    modelnet: int,
    uses_coarse_grids: bool,
) -> dict[DatasetKey, DatasetOptions]:
    """Return the training sets with these scene counts."""
    grid_2d = DatasetOptions(cells=_COARSE_CELLS_2D) if uses_coarse_grids else DatasetOptions()
    grid_3d = DatasetOptions(cells=_COARSE_CELLS_3D) if uses_coarse_grids else DatasetOptions()
    return {
        DatasetKey("digits", FULL_TRANSMITTER_COUNT): grid_2d | {"count": digits},
        DatasetKey("cylinders", FULL_TRANSMITTER_COUNT): grid_2d | {"count": cylinders},
        DatasetKey(FRESNEL_SCENES, 8): {"count": fresnel},
        DatasetKey(FRESNEL_SCENES, 18): {"count": fresnel},
        DatasetKey(FRESNEL_SCENES, 1): {"count": fresnel_one_transmitter},
        DatasetKey(DIGITS_3D_SCENES, 1): grid_3d | {"count": digits_3d_one_transmitter, "currents": True},
        DatasetKey(DIGITS_3D_SCENES, 6): grid_3d | {"count": digits_3d_six_transmitters, "currents": True},
        DatasetKey(MODELNET_SCENES, 1): grid_3d | {"count": modelnet},
    }


def _share_options(methods: tuple[str, ...], options: TrainingOptions) -> dict[MethodKey, TrainingOptions]:
    return {MethodKey(method): options for method in methods}


# The solver's cell counts for training sets whose simulation time matters more than their accuracy.
_COARSE_CELLS_2D = 44
_COARSE_CELLS_3D = 25
_SMALL_ARCHITECTURE = {"components": 96, "width": 128, "depth": 2, "channels": 16, "blocks": 1}
_VOLUME_ARCHITECTURE = {"width": 256, "depth": 3, "maps": 0, "channels": 16, "blocks": 1}
# Furniture is mostly plates and bars along the axes, which separable terms draw faster than convolutions.
_SEPARABLE_ARCHITECTURE = {"width": 256, "depth": 3, "maps": 0, "channels": 0, "rank": 24}

_QUICK = SizePreset(
    training_sets=_create_training_sets(
        digits=3000,
        cylinders=1000,
        fresnel=300,
        fresnel_one_transmitter=3000,
        digits_3d_one_transmitter=200,
        digits_3d_six_transmitters=100,
        modelnet=200,
        uses_coarse_grids=True,
    ),
    default_test_count=24,
    test_counts={
        MethodKey("som"): 3,
        MethodKey("twofold-som"): 3,
        MethodKey("gauss-newton"): 3,
        MethodKey("img-interiors"): 0,
        MethodKey("direct", DIGITS_3D_SCENES): 3,
        MethodKey("direct", MODELNET_SCENES): 2,
        MethodKey("gauss-newton", DIGITS_3D_SCENES): 0,
    },
    training_options={
        **_share_options(UNET_METHODS, {"steps": 100, "architecture": {"channels": 8}}),
        **_share_options(HYBRID_INPUT_METHODS, {"epochs": 4, "architecture": {"channels": 8}}),
        **_share_options(
            ("geneisp", ABLATION_METHOD, "direct"), {"steps": 150, "architecture": _SMALL_ARCHITECTURE}
        ),
    },
)

_LAPTOP = SizePreset(
    training_sets=_create_training_sets(
        digits=60_000,
        cylinders=30_000,
        fresnel=10_000,
        fresnel_one_transmitter=150_000,
        digits_3d_one_transmitter=8000,
        digits_3d_six_transmitters=3000,
        modelnet=8000,
        uses_coarse_grids=True,
    ),
    training_counts={
        MethodKey("geneisp", "digits", 4): 20_000,
        MethodKey("geneisp", FRESNEL_SCENES, 1): 30_000,
    },
    default_test_count=1200,
    test_counts={
        MethodKey("som"): 50,
        MethodKey("twofold-som"): 50,
        MethodKey("direct"): 200,
        MethodKey("gauss-newton"): 10,
        MethodKey("img-interiors"): 3,
        MethodKey("direct", DIGITS_3D_SCENES): 60,
        MethodKey("direct", MODELNET_SCENES): 16,
        MethodKey("gauss-newton", DIGITS_3D_SCENES): 1,
        MethodKey("img-interiors", DIGITS_3D_SCENES): 1,
    },
    iteration_limits={MethodKey("img-interiors"): 800, MethodKey("img-interiors", DIGITS_3D_SCENES): 300},
    training_options={
        **_share_options(UNET_METHODS, {"steps": 800, "architecture": {"channels": 32}}),
        **_share_options(HYBRID_INPUT_METHODS, {}),
        MethodKey("geneisp"): {"steps": 1200},
        MethodKey("geneisp", "digits", 4): {"steps": 1500},
        MethodKey("geneisp", FRESNEL_SCENES, 1): {"steps": 5400, "architecture": {"width": 160, "depth": 4}},
        MethodKey("geneisp", DIGITS_3D_SCENES): {"steps": 1000, "batch": 32},
        MethodKey(ABLATION_METHOD): {"steps": 1000},
        MethodKey("geneisp-mlp", "digits", 1): {"steps": 16_000},
        MethodKey("geneisp-mlp", "cylinders", 1): {"steps": 3000},
        MethodKey("geneisp-mlp", FRESNEL_SCENES, 1): {"steps": 3000},
        MethodKey("direct"): {"steps": 2000, "architecture": {"components": 224, "width": 256, "depth": 3}},
        MethodKey("direct", DIGITS_3D_SCENES, 6): {"steps": 1500, "architecture": _VOLUME_ARCHITECTURE},
        MethodKey("direct", MODELNET_SCENES, 1): {"steps": 2200, "architecture": _SEPARABLE_ARCHITECTURE},
        MethodKey("direct", FRESNEL_SCENES, 1): {
            "steps": 5000,
            "batch": 512,
            "architecture": _SMALL_ARCHITECTURE | {"width": 224, "depth": 5},
        },
    },
)

_FULL = SizePreset(
    training_sets=_create_training_sets(
        digits=60_000,
        cylinders=60_000,
        fresnel=10_000,
        fresnel_one_transmitter=150_000,
        digits_3d_one_transmitter=60_000,
        digits_3d_six_transmitters=20_000,
        modelnet=60_000,
        uses_coarse_grids=False,
    ),
    default_test_count=1200,
    training_options={
        **_share_options(UNET_METHODS, {"epochs": 20, "batch": 32, "architecture": {"channels": 64}}),
        **_share_options(HYBRID_INPUT_METHODS, {"architecture": {"channels": 64}}),
        **_share_options(("geneisp", "direct"), {"epochs": 100}),
        **_share_options(("geneisp-mlp", ABLATION_METHOD), {"method": "geneisp-paper"}),
    },
    uses_shipped_geneisp=False,
)

SIZE_PRESETS = {"quick": _QUICK, "laptop": _LAPTOP, "full": _FULL}
