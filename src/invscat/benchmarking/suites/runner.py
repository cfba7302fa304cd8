"""Running tables in four stages: simulation, training, reconstruction and scoring."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from invscat.benchmarking import fresnel_targets
from invscat.benchmarking.case import Case
from invscat.benchmarking.method_runner import supports_measurement
from invscat.benchmarking.method_specs import MethodSpec, validate_spec
from invscat.benchmarking.published_results import FRESNEL_SCENES
from invscat.benchmarking.scoring import (
    Gallery,
    Reconstructions,
    Row,
    combine_noise_draws,
    score_reconstructions,
)
from invscat.benchmarking.suites.artifact_cache import ArtifactCache, ReconstructionJob
from invscat.benchmarking.suites.definitions import Entry, Table
from invscat.benchmarking.suites.job_planner import TrainingJob
from invscat.errors import InputError
from invscat.parallel import WorkerPool
from invscat.progress import Progress, create_subtask_progress

# The start and the length of each stage on the progress bar: rough fractions of a run's time.
_SIMULATION_SPAN = (0.0, 0.1)
_TRAINING_SPAN = (0.1, 0.6)
_RECONSTRUCTION_SPAN = (0.7, 0.25)
_SCORING_SPAN = (0.95, 0.05)


class _MethodOutcome(NamedTuple):
    """One method's reconstructions of a case for each draw of the noise, or why there are none."""

    label: str
    draws: Sequence[Reconstructions] = ()
    budget: str | None = None
    skip_reason: str | None = None


@dataclass(frozen=True)
class Suite:
    """Tables, and the user's methods, which are added to every case and are never cached."""

    tables: Sequence[Table]
    user_methods: Mapping[str, MethodSpec]
    cache: ArtifactCache
    seed: int

    def run_tables(self, workers: WorkerPool, gallery: Gallery, progress: Progress) -> list[Row]:
        """Compute what the cache lacks, return the rows of all tables, and add the images to `gallery`."""
        self._fill_cache(workers, progress)
        scoring_progress = create_subtask_progress(progress, *_SCORING_SPAN)
        table_cases = [(table, case) for table in self.tables for case in table.cases]
        rows = []
        for index, (table, case) in enumerate(table_cases):
            scoring_progress("Scoring", index / len(table_cases))
            rows += self._score_case(table, case, gallery)
        return rows

    def _fill_cache(self, workers: WorkerPool, progress: Progress) -> None:
        planner = self.cache.planner
        reconstructions = self._list_missing_reconstructions()
        trainings = self._list_missing_trainings(reconstructions)
        self._prepare_test_sets(workers)

        datasets = [training.dataset for training in trainings]
        datasets += [
            planner.plan_training_set(job.case) for job in reconstructions if job.entry.is_training_mean
        ]
        simulation_progress = create_subtask_progress(progress, *_SIMULATION_SPAN)
        for index, dataset in enumerate(datasets):
            dataset_progress = create_subtask_progress(
                simulation_progress, index / len(datasets), 1 / len(datasets)
            )
            self.cache.ensure_dataset(dataset, workers, dataset_progress)

        training_progress = create_subtask_progress(progress, *_TRAINING_SPAN)
        self._run_jobs("Training", ArtifactCache.train_model, trainings, workers, training_progress)
        imaging_progress = create_subtask_progress(progress, *_RECONSTRUCTION_SPAN)
        self._run_jobs(
            "Imaging", ArtifactCache.store_reconstructions, reconstructions, workers, imaging_progress
        )

    def _run_jobs[Job](
        self,
        task: str,
        run_job: Callable[[ArtifactCache, Job], None],
        jobs: Sequence[Job],
        workers: WorkerPool,
        progress: Progress,
    ) -> None:
        if jobs:
            progress(f"{task}: 0 of {len(jobs)}", 0)
        for finished_count, _ in enumerate(workers.map(run_job, self.cache, jobs), start=1):
            progress(f"{task}: {finished_count} of {len(jobs)}", finished_count / len(jobs))

    def _get_seeds(self, table: Table) -> range:
        return range(self.seed, self.seed + table.draw_count)

    def _list_missing_reconstructions(self) -> list[ReconstructionJob]:
        jobs_by_path = {}
        for table in self.tables:
            for entry, case, seed in product(table.entries, table.cases, self._get_seeds(table)):
                if self.cache.planner.get_skip_reason(entry, case) is None:
                    job = ReconstructionJob(entry, case, seed)
                    jobs_by_path[self.cache.get_reconstructions_path(job)] = job
        return [job for path, job in jobs_by_path.items() if not path.exists()]

    def _list_missing_trainings(self, reconstructions: Sequence[ReconstructionJob]) -> list[TrainingJob]:
        jobs_by_path = {}
        for entry, case, _ in reconstructions:
            for job in self.cache.planner.plan_trainings(entry, case):
                jobs_by_path[self.cache.get_model_path(job)] = job
        return [job for path, job in jobs_by_path.items() if not path.exists()]

    def _prepare_test_sets(self, workers: WorkerPool) -> None:
        planner = self.cache.planner
        all_cases = [case for table in self.tables for case in table.cases]
        cases = [case for case in all_cases if planner.get_missing_data_reason(case) is None]
        # The Fresnel files are read first, so that an error in them is raised before any simulation.
        for case in sorted(cases, key=lambda case: case.scenes != FRESNEL_SCENES):
            if case.scenes != FRESNEL_SCENES:
                self.cache.ensure_dataset(planner.plan_test_set(case), workers)
            self.cache.load_measurements(case, self.seed)

    def _score_case(self, table: Table, case: Case, gallery: Gallery) -> list[Row]:
        """Return the rows of each ground truth in turn. The first also has the skipped and published rows."""
        is_measured = case.scenes == FRESNEL_SCENES
        outcomes = self._collect_outcomes(table, case)
        # The Fresnel targets have a ground truth even without their files.
        if not is_measured and self.cache.planner.get_missing_data_reason(case):
            return [Row(*case, outcome.label, not_run=outcome.skip_reason) for outcome in outcomes]
        ground_truths = self.cache.load_ground_truths(case)
        rows_by_truth: dict[str, list[Row]] = {ground_truth.name: [] for ground_truth in ground_truths}
        first_case = case._replace(scenes=ground_truths[0].name)
        for label, draws, budget, skip_reason in outcomes:
            if skip_reason is not None:
                rows_by_truth[first_case.scenes].append(Row(*first_case, label, not_run=skip_reason))
                continue
            if is_measured:
                draws = [fresnel_targets.interpolate_reconstructions(draw) for draw in draws]
            gallery.add_images(case, label, ground_truths[-1], draws[0])
            for ground_truth in ground_truths:
                draw_rows = [score_reconstructions(case, label, ground_truth, draw) for draw in draws]
                rows_by_truth[ground_truth.name].append(
                    replace(combine_noise_draws(draw_rows), budget=budget)
                )
        for row in table.get_published_rows(case):
            rows_by_truth[first_case.scenes].append(replace(row, scenes=first_case.scenes))
        return [row for rows in rows_by_truth.values() for row in rows]

    def _collect_outcomes(self, table: Table, case: Case) -> Iterator[_MethodOutcome]:
        seeds = self._get_seeds(table)
        for entry in table.entries:
            yield self._load_entry_outcome(entry, case, seeds)
        for label, spec in self.user_methods.items():
            yield self._run_user_method(label, spec, case, seeds)

    def _load_entry_outcome(self, entry: Entry, case: Case, seeds: range) -> _MethodOutcome:
        if reason := self.cache.planner.get_skip_reason(entry, case):
            return _MethodOutcome(entry.label, skip_reason=reason)
        stored = [self.cache.load_reconstructions(ReconstructionJob(entry, case, seed)) for seed in seeds]
        draws, budgets = zip(*stored, strict=True)
        return _MethodOutcome(entry.label, draws, budget=budgets[0] or None)

    def _run_user_method(self, label: str, spec: MethodSpec, case: Case, seeds: range) -> _MethodOutcome:
        if reason := self.cache.planner.get_missing_data_reason(case):
            return _MethodOutcome(label, skip_reason=reason)
        scene_count = self.cache.planner.size.default_test_count
        draws = []
        for seed in seeds:
            measurements = self.cache.load_measurements(case, seed)
            if not all(supports_measurement(spec, measurement) for measurement in measurements):
                return _MethodOutcome(label, skip_reason="it was trained for another setup")
            draws.append(self.cache.run_methods([spec] * len(measurements), measurements, scene_count))
        return _MethodOutcome(label, draws)


def create_suite(
    tables: Sequence[Table],
    selected_methods: Mapping[str, MethodSpec] | None,
    extra_methods: Mapping[str, MethodSpec],
    cache: ArtifactCache,
    seed: int,
) -> Suite:
    """Return the suite of `tables`, reduced to `selected_methods` unless that is None.

    Raises:
        InputError: if one of the user's methods is unusable, or its label is the name of a table's entry.
    """
    entries = [entry for table in tables for entry in table.entries]
    user_methods = dict(extra_methods)
    if selected_methods is not None:
        selected_entries: set[Entry] = set()
        for label, spec in selected_methods.items():
            matching_entries = [entry for entry in entries if entry.is_selected_by(spec)]
            selected_entries.update(matching_entries)
            if not matching_entries:
                user_methods[label] = spec
        tables = [
            replace(table, entries=tuple(entry for entry in table.entries if entry in selected_entries))
            for table in tables
        ]
    entry_names = {entry.name for entry in entries}
    for label, spec in user_methods.items():
        validate_spec(spec)
        if label in entry_names:
            raise InputError(f"the table already has a row '{label}'. Give your method another name.")
    return Suite(tables, user_methods, cache, seed)
