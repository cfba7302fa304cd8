"""Scoring methods on the scenes of one protocol or data set, beside any published results."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from invscat.benchmarking.case import Case
from invscat.benchmarking.method_runner import run_method_in_parallel
from invscat.benchmarking.method_specs import InversionSpec, MethodSpec, ModelSpec, get_spec_name
from invscat.benchmarking.protocols import BenchmarkScenes
from invscat.benchmarking.published_results import (
    PAPER_METHOD_NAMES,
    PUBLISHED_RESULTS,
    get_later_version_rows,
)
from invscat.benchmarking.scoring import Gallery, Row, score_reconstructions
from invscat.learning.models.pretrained import list_shipped_models
from invscat.parallel import WorkerPool
from invscat.progress import Progress

# The lower of the published levels.
_DEFAULT_NOISE = 0.05
# The paper's simplest and best methods, which bracket the rest.
_ALWAYS_QUOTED_METHODS = ("bp", "geneisp")


def get_default_methods(scenes: BenchmarkScenes) -> dict[str, MethodSpec]:
    """Return back-propagation, and the shipped model of the scenes' protocol or otherwise "auto"."""
    if scenes.protocol in list_shipped_models():
        return {"bp": InversionSpec("bp"), scenes.name: ModelSpec(scenes.name)}
    return {"bp": InversionSpec("bp"), "auto": InversionSpec("auto")}


def list_cases(
    scenes: BenchmarkScenes, transmitter_counts: Sequence[int], noise_levels: Sequence[float]
) -> list[Case]:
    """Return each pair of a count and a level. An empty sequence stands for the published values, if any."""
    default_cases = [case for case in PUBLISHED_RESULTS if case.scenes == scenes.protocol]
    if not default_cases:
        default_cases = [Case(scenes.name, scenes.setup.transmitters.count, _DEFAULT_NOISE)]
    default_counts = list(dict.fromkeys(case.transmitter_count for case in default_cases))
    default_levels = list(dict.fromkeys(case.noise for case in default_cases))
    conditions = product(transmitter_counts or default_counts, noise_levels or default_levels)
    return [Case(scenes.name, transmitter_count, noise) for transmitter_count, noise in conditions]


def score_case(
    scenes: BenchmarkScenes,
    case: Case,
    methods: Mapping[str, MethodSpec],
    *,
    seed: int,
    workers: WorkerPool,
    gallery: Gallery,
    progress: Progress,
) -> list[Row]:
    """Return a row for each method and then the published rows, and add the images to `gallery`."""
    assert case.transmitter_count is not None
    measurement = scenes.create_measurement(case.transmitter_count, case.noise, seed)
    rows = []
    for label, spec in methods.items():
        method_progress = _rename_task(progress, f"{case.label}: {label}")
        reconstructions = run_method_in_parallel(
            spec, measurement, workers, method_progress, scenes.anisotropy
        )
        rows.append(score_reconstructions(case, label, scenes.ground_truth, reconstructions))
        gallery.add_images(case, label, scenes.ground_truth, reconstructions)
    if scenes.protocol is not None:
        rows += _select_published_rows(case, methods.values())
    return rows


def _select_published_rows(case: Case, specs: Iterable[MethodSpec]) -> list[Row]:
    """Return the case's only published row, or those of the methods that ran and of the reference methods."""
    results = PUBLISHED_RESULTS.get(case, [])
    if len(results) > 1:
        method_names = {*_ALWAYS_QUOTED_METHODS, *map(get_spec_name, specs)}
        paper_names = {paper_name for name, paper_name in PAPER_METHOD_NAMES.items() if name in method_names}
        results = [result for result in results if result.method in paper_names]
    rows = [result.to_row(case) for result in results]
    return rows + get_later_version_rows(case) if rows else []


def _rename_task(progress: Progress, task: str) -> Progress:
    return lambda _, fraction: progress(task, fraction)
