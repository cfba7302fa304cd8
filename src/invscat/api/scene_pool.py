"""The scenes of one measurement, reconstructed on workers and stacked into one result."""

from collections.abc import Sequence
from dataclasses import replace

from invscat.api.pipeline import Pipeline
from invscat.api.scene_queue import SceneQueue
from invscat.api.scene_stack import check_stack_size, stack_results
from invscat.errors import InvscatError
from invscat.parallel import WorkerPool
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.progress import Progress, ignore_progress


def reconstruct_on_workers(
    pipeline: Pipeline,
    measurements: Sequence[Measurement],
    workers: int | None,
    cluster: str | None,
    progress: Progress,
) -> Result:
    """Return the result of all scenes. One scene, or a call without `workers` or `cluster`, needs no pool."""
    pool = WorkerPool(workers, cluster)
    if not (measurements[0].is_batched and (workers or cluster)):
        return pipeline.reconstruct_measurements(measurements, progress)
    check_stack_size(measurements)
    count = measurements[0].scene_count
    progress("Starting the workers", 0)
    index_chunks = pool.split_items(range(count), pipeline.batch_size)
    chunks = [select_scenes(measurements, indices) for indices in index_chunks]
    outcomes: dict[int, Result | InvscatError] = {}
    for index, chunk_outcomes in pool.map_with_state(_reconstruct_chunk, pipeline, chunks):
        outcomes.update(zip(index_chunks[index], chunk_outcomes, strict=True))
        progress(f"{len(outcomes)} of {count} scenes", len(outcomes) / count)
    return stack_results([outcomes[index] for index in range(count)])


def select_scenes(measurements: Sequence[Measurement], indices: Sequence[int]) -> list[Measurement]:
    """Return the measurements of some scenes. Those of one scene have no axis of scenes."""
    if len(indices) == 1:
        return [measurement.select_scene(indices[0]) for measurement in measurements]
    return [replace(item, scattered=item.scattered[list(indices)]) for item in measurements]


def _reconstruct_chunk(
    pipeline: Pipeline, measurements: Sequence[Measurement]
) -> list[Result | InvscatError]:
    try:
        return pipeline.queue_scan(measurements, SceneQueue())(ignore_progress)
    except InvscatError as error:
        return [error] * measurements[0].scene_count
