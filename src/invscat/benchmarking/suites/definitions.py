"""The cases and methods of each table of the papers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from invscat.benchmarking import uniaxial_protocol
from invscat.benchmarking.case import Case
from invscat.benchmarking.method_specs import NETWORK_SUFFIX, MethodSpec, ModelSpec, get_spec_name
from invscat.benchmarking.published_results import (
    DIGITS_3D_SCENES,
    FRESNEL_SCENES,
    FULL_TRANSMITTER_COUNT,
    MODELNET_SCENES,
    NOISE_LEVELS,
    PAPER_METHOD_NAMES,
    PUBLISHED_RESULTS,
    SCORES_BY_LOSSES,
    SCORES_BY_TRANSMITTER_COUNT,
    STANDARD_DEVIATIONS,
    PublishedResult,
    get_later_version_rows,
)
from invscat.benchmarking.scoring import Row

UNET_METHODS = ("bps", "pgan", "physics-net")
HYBRID_INPUT_METHODS = ("bp-unet", "bp-dsm")
_FIELD_INPUT_METHODS = ("geneisp-mlp", "geneisp", "direct")

# The conditions of the papers' protocols.
_UNIAXIAL_TRANSMITTER_COUNT = 32
_VOLUME_NOISE = 0.05
_TABLE5_DRAW_COUNT = 3
# This project's extensions of the hybrid-input paper: its sensitivity to the seed and to the noise.
_TRAINING_SEED_COUNT = 3
_NOISE_SWEEP_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


class Entry(NamedTuple):
    """A method of a table.

    Attributes:
        method: the name of an inversion method, a training method or a shipped model; "blank"; or "mean".
        losses: the loss terms to train with, if they are not the method's own.
        seed: of the training.
        is_network_only: whether a model's physics update is omitted.
    """

    method: str
    losses: tuple[str, ...] = ()
    seed: int = 0
    is_network_only: bool = False

    @property
    def is_trained(self) -> bool:
        return self.method in (*UNET_METHODS, *HYBRID_INPUT_METHODS, *_FIELD_INPUT_METHODS)

    @property
    def has_physics_update(self) -> bool:
        """Whether the model that this method trains has one."""
        return self.method == "direct"

    @property
    def is_training_mean(self) -> bool:
        """Whether this is the baseline that predicts the mean of the training images."""
        return self.method == "mean"

    @property
    def variant_tags(self) -> list[str]:
        """What distinguishes the training from the method's default, for labels and file names."""
        seed_tags = [f"seed{self.seed}"] if self.seed else []
        return [*self.losses, *seed_tags]

    @property
    def name(self) -> str:
        """The name that selects this entry in `methods=`."""
        return self.method + NETWORK_SUFFIX if self.is_network_only else self.method

    @property
    def label(self) -> str:
        return f"{self.name}: {' + '.join(self.variant_tags)}" if self.variant_tags else self.name

    def is_selected_by(self, spec: MethodSpec) -> bool:
        is_network_only = isinstance(spec, ModelSpec) and spec.is_network_only
        return get_spec_name(spec) == self.method and is_network_only == self.is_network_only


@dataclass(frozen=True)
class Table:
    """Every entry runs on every case, under `draw_count` draws of the noise."""

    cases: tuple[Case, ...]
    entries: tuple[Entry, ...]
    get_published_rows: Callable[[Case], list[Row]] = lambda case: []
    draw_count: int = 1


def _create_entries(*methods: str) -> tuple[Entry, ...]:
    return tuple(Entry(method) for method in methods)


def _get_table2_rows(case: Case) -> list[Row]:
    return [result.to_row(case) for result in PUBLISHED_RESULTS[case]] + get_later_version_rows(case)


def _get_table3_rows(case: Case) -> list[Row]:
    scores = SCORES_BY_TRANSMITTER_COUNT[case.transmitter_count][NOISE_LEVELS.index(case.noise)]
    return [
        PublishedResult(PAPER_METHOD_NAMES["geneisp"], *scores).to_row(case),
        *get_later_version_rows(case),
    ]


def _get_table4_rows(case: Case) -> list[Row]:
    if case.scenes == FRESNEL_SCENES:
        return []
    rows = []
    for losses, scores in SCORES_BY_LOSSES.items():
        label = Entry(PAPER_METHOD_NAMES["geneisp"], losses).label
        rows.append(PublishedResult(label, *scores[NOISE_LEVELS.index(case.noise)]).to_row(case))
    return rows


def _get_table5_rows(case: Case) -> list[Row]:
    error_sd, ssim_sd, psnr_sd = STANDARD_DEVIATIONS[case]
    return [
        replace(row, error_sd=error_sd, ssim_sd=ssim_sd, psnr_sd=psnr_sd)
        for row in _get_table2_rows(case)
        if row.method == PAPER_METHOD_NAMES["geneisp"]
    ]


def _get_uniaxial_rows(case: Case) -> list[Row]:
    test_set = uniaxial_protocol.TEST_SETS[case.scenes]
    if case.noise != test_set.noise:
        return []
    return [result.to_row(case) for result in test_set.published_results]


_SIMULATED_CASES = tuple(
    Case(scenes, transmitter_count, noise)
    for scenes, transmitter_count, noise in product(
        ("digits", "cylinders"), (FULL_TRANSMITTER_COUNT, 1), NOISE_LEVELS
    )
)
_FULL_FRESNEL_CASE = Case(FRESNEL_SCENES, None, 0.0)
_ONE_TRANSMITTER_FRESNEL_CASE = Case(FRESNEL_SCENES, 1, 0.0)
_UNIAXIAL_CASES = tuple(
    Case(name, _UNIAXIAL_TRANSMITTER_COUNT, test_set.noise)
    for name, test_set in uniaxial_protocol.TEST_SETS.items()
)
_MIDDLE_RANGE_CASES = tuple(
    case
    for case in _UNIAXIAL_CASES
    if uniaxial_protocol.TEST_SETS[case.scenes].permittivity == uniaxial_protocol.MIDDLE_PERMITTIVITY_RANGE
)
_TABLE2_ENTRIES = _create_entries(
    "blank", "bp", "twofold-som", "som", *UNET_METHODS, "img-interiors", *_FIELD_INPUT_METHODS, "gauss-newton"
)
_GENEISP_ENTRIES = _create_entries("geneisp-mlp", "geneisp")
_VOLUME_ENTRIES = (Entry("blank"), Entry("mean"), Entry("direct", is_network_only=True), Entry("direct"))

TABLES = {
    "table2": Table(
        cases=(*_SIMULATED_CASES, _FULL_FRESNEL_CASE, _ONE_TRANSMITTER_FRESNEL_CASE),
        entries=_TABLE2_ENTRIES,
        get_published_rows=_get_table2_rows,
    ),
    "fresnel1": Table(
        cases=(_ONE_TRANSMITTER_FRESNEL_CASE,), entries=_TABLE2_ENTRIES, get_published_rows=_get_table2_rows
    ),
    "table3": Table(
        cases=tuple(
            Case("digits", count, noise)
            for noise, count in product(NOISE_LEVELS, SCORES_BY_TRANSMITTER_COUNT)
        ),
        entries=_GENEISP_ENTRIES,
        get_published_rows=_get_table3_rows,
    ),
    "table4": Table(
        cases=(*(Case("digits", 1, noise) for noise in NOISE_LEVELS), _ONE_TRANSMITTER_FRESNEL_CASE),
        entries=tuple(Entry("geneisp", losses) for losses in SCORES_BY_LOSSES),
        get_published_rows=_get_table4_rows,
    ),
    "table5": Table(
        cases=_SIMULATED_CASES,
        entries=_GENEISP_ENTRIES,
        get_published_rows=_get_table5_rows,
        draw_count=_TABLE5_DRAW_COUNT,
    ),
    "volumes": Table(
        cases=(Case(DIGITS_3D_SCENES, 1, _VOLUME_NOISE), Case(DIGITS_3D_SCENES, 6, _VOLUME_NOISE)),
        entries=_VOLUME_ENTRIES + _create_entries("geneisp", "bp", "img-interiors", "gauss-newton"),
        get_published_rows=get_later_version_rows,
    ),
    "modelnet": Table(
        cases=(Case(MODELNET_SCENES, 1, _VOLUME_NOISE),),
        entries=_VOLUME_ENTRIES,
        get_published_rows=get_later_version_rows,
    ),
    "uniaxial": Table(
        cases=_UNIAXIAL_CASES,
        entries=(
            *_create_entries("blank", "bp", *HYBRID_INPUT_METHODS),
            Entry("uniaxial", is_network_only=True),
            *_create_entries("uniaxial", "gauss-newton"),
        ),
        get_published_rows=_get_uniaxial_rows,
    ),
    "uniaxial-seeds": Table(
        cases=_MIDDLE_RANGE_CASES,
        entries=tuple(
            Entry(method, seed=seed)
            for method, seed in product(HYBRID_INPUT_METHODS, range(_TRAINING_SEED_COUNT))
        ),
        get_published_rows=_get_uniaxial_rows,
    ),
    "uniaxial-noise": Table(
        cases=tuple(
            case._replace(noise=noise) for case, noise in product(_MIDDLE_RANGE_CASES, _NOISE_SWEEP_LEVELS)
        ),
        entries=_create_entries(*HYBRID_INPUT_METHODS, "uniaxial"),
        get_published_rows=_get_uniaxial_rows,
    ),
}
