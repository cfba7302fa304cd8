"""The rows of the verdict's protocol: how often it is right, for each family of cases and for all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from invscat.benchmarking.scoring import Gallery, Row
from invscat.benchmarking.verdict.cases import CASE_COUNT, FAMILIES, get_family_name
from invscat.benchmarking.verdict.outcomes import Outcome, load_outcome
from invscat.parallel import WorkerPool
from invscat.progress import Progress

VERDICT_PROTOCOL = "verdict"

_PARTIAL_VIEW_FAMILY = "arcs and few antennas"
_FAULT_CODES = {family.cause for family in FAMILIES.values()} | {"transposed-data", "antenna-radius"}

type _NamedOutcome = tuple[str, Outcome]
"""A case's family, and its outcome."""


def score_verdicts(
    count: int | None,
    seed: int,
    work_directory: Path,
    workers: WorkerPool,
    gallery: Gallery,
    progress: Progress,
) -> list[Row]:
    """Return the rows of the first `count` cases, and add their images to `gallery`, the worst first."""
    directory = work_directory.resolve() / f"{VERDICT_PROTOCOL}-{version('invscat')}"
    indices = range(count or CASE_COUNT)
    outcomes: dict[int, Outcome] = {}
    progress("Reconstructing the cases", 0)
    for index, outcome in workers.map(load_outcome, (directory, seed, workers.device), indices):
        outcomes[index] = outcome
        progress("Reconstructing the cases", len(outcomes) / len(indices))
    for index in sorted(
        indices, key=lambda index: (not outcomes[index].is_wrong, outcomes[index].verdict != "consistent")
    ):
        outcome = outcomes[index]
        if outcome.image:
            title = f"case {index}: {outcome.verdict}"
            gallery.images[title] = {"truth": np.array([outcome.truth]), "auto": np.array([outcome.image])}
    named = [(get_family_name(index), outcomes[index]) for index in indices]
    sound_families = {name for name, family in FAMILIES.items() if family.is_sound}
    groups = {name: {name} for name in FAMILIES} | {
        "sound data, full rings": sound_families - {_PARTIAL_VIEW_FAMILY},
        "all": set(FAMILIES),
    }
    selections = {title: [item for item in named if item[0] in names] for title, names in groups.items()}
    return [_summarize_outcomes(title, selection) for title, selection in selections.items() if selection]


def _summarize_outcomes(title: str, named: Sequence[_NamedOutcome]) -> Row:
    outcomes = [outcome for _, outcome in named]
    consistent = [outcome for outcome in outcomes if outcome.verdict == "consistent"]
    right = [outcome for outcome in outcomes if not outcome.is_wrong]
    intervals = [interval for outcome in outcomes for interval in outcome.intervals]
    widths = [(item.upper - item.lower) / item.permittivity for item in intervals if item.size >= 1]
    causes = [(FAMILIES[name].cause, outcome.codes) for name, outcome in named]
    return Row(
        scenes=title,
        transmitters=None,
        noise=None,
        method="auto",
        count=len(outcomes),
        seconds=float(np.median([outcome.seconds for outcome in outcomes])),
        verdicts=dict(Counter(outcome.verdict for outcome in outcomes).most_common()),
        wrong=len(outcomes) - len(right),
        wrong_consistent=sum(outcome.is_wrong for outcome in consistent),
        rates={
            "Right": _count_true(not outcome.is_wrong for outcome in outcomes),
            "Consistent: wrong": _count_true(outcome.is_wrong for outcome in consistent),
            "Right: consistent": _count_true(outcome.verdict == "consistent" for outcome in right),
            "Right: inconsistent": _count_true(outcome.verdict == "inconsistent" for outcome in right),
            "Fault named": _count_true(cause in codes for cause, codes in causes if cause),
            "Other fault named": _count_true(
                bool(_FAULT_CODES & {*codes} - {cause}) for cause, codes in causes
            ),
            "In interval": _count_true(item.lower <= item.permittivity <= item.upper for item in intervals),
        },
        interval_width=float(np.median(widths)) if widths else None,
    )


def _count_true(conditions: Iterable[bool]) -> tuple[int, int]:
    """Return how many of `conditions` hold, and how many there are."""
    values = list(conditions)
    return sum(values), len(values)
