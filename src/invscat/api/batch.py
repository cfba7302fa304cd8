"""`reconstruct_batch`: a result for each scan of a directory or each scene of a file, and their summary."""

import socket
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from pydantic import InstanceOf

from invscat.api.pipeline import Pipeline
from invscat.api.result_store import LoadedScene, ResultStore, ScanJob
from invscat.api.scan_directory import ScanDirectory
from invscat.api.scene_pool import select_scenes
from invscat.api.scene_queue import SceneQueue
from invscat.api.summary import SUMMARY_FILE_NAME, ScanSummary, write_summary
from invscat.errors import InputError, InvscatError
from invscat.io.filesystem import open_atomic
from invscat.io.fingerprints import hash_content
from invscat.io.formats import ARRAY_SUFFIXES
from invscat.io.outputs import validate_output
from invscat.parallel import WorkerPool
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.result import Report, Result
from invscat.progress import Progress, ignore_progress

# Files of these formats hold one pair or one position, so a directory of them is one scan.
_PARTIAL_SCAN_SUFFIXES = (".s1p", ".s2p")
_ONE_SCAN_REMEDY = f"Give a file as `output=`, whose name ends in {', '.join(ARRAY_SUFFIXES)}."


@validate_arguments
def reconstruct_batch(
    source: PathSource,
    output: PathSource,
    pipeline: InstanceOf[Pipeline],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> list[ScanSummary]:
    """Write each scan's result and picture, and summary.csv. Return the summary's rows, in order of name.

    Args:
        source: a directory of scans, as for `watch`, or a file of many scenes.
        output: the directory for the results. As in `watch`, a result that is up to date is kept, so a
            call that was killed resumes when it is repeated.
        workers: the number of processes; by default one for each core.
        cluster: the address of a Dask scheduler, whose workers see the files under the same paths.
        overwrite: whether to replace write-protected files, and files of another kind, in `output`.

    Raises:
        InputError: for arguments that cannot be used, or a worker that does not see the directories. A
            scan's own error is in its row.
    """
    source = Path(source)
    output = Path(output)
    pool = WorkerPool(workers, cluster, str(pipeline.device))
    summary_path = output / SUMMARY_FILE_NAME
    validate_output(summary_path, "summary table", [".csv"], [source, *pipeline.inputs], overwrite=overwrite)
    jobs = _list_scans(source, output, pipeline) if source.is_dir() else _list_scenes(source, pipeline)
    store = ResultStore(output, pipeline, overwrite)
    rows_by_job: dict[ScanJob, list[ScanSummary]] = {}
    for job in jobs:
        progress("Looking for finished results", 0)
        if store.is_complete(job):
            (rows_by_job[job],) = _process_jobs(store, [job])
    pending_jobs = [job for job in jobs if job not in rows_by_job]
    progress("Starting the workers", 0)
    chunks = pool.split_items(pending_jobs, pipeline.batch_size)
    pending_count = len(pending_jobs)
    is_remote = cluster is not None and pending_count > 0
    with ExitStack() as stack:
        shared_paths = stack.enter_context(_create_shared_paths(source, output)) if is_remote else []
        for index, rows in pool.map_with_state(partial(_process_chunk, shared_paths), store, chunks):
            rows_by_job.update(zip(chunks[index], rows, strict=True))
            pending_count -= len(rows)
            progress(f"{len(rows_by_job)} of {len(jobs)} scans", 1 - pending_count / len(pending_jobs))
    summaries = [row for job in jobs for row in rows_by_job[job]]
    write_summary(summaries, summary_path)
    return summaries


def _list_scans(directory: Path, output: Path, pipeline: Pipeline) -> list[ScanJob]:
    paths = sorted(ScanDirectory(directory, output, pipeline.inputs).take_snapshots())
    if not paths:
        raise InputError(f"{directory}: it holds no scans. Name a directory of data files.")
    if 2 * sum(path.suffix.lower() in _PARTIAL_SCAN_SUFFIXES for path in paths) > len(paths):
        raise InputError(f"{directory}: its one-port or two-port files are one scan. {_ONE_SCAN_REMEDY}")
    return [ScanJob(path) for path in paths]


def _list_scenes(path: Path, pipeline: Pipeline) -> list[ScanJob]:
    content = hash_content(path)
    measurements = pipeline.load_measurements(path)
    if not measurements[0].is_batched:
        raise InputError(f"{path}: it holds one scene. {_ONE_SCAN_REMEDY}")
    return [
        ScanJob(path, LoadedScene(index, select_scenes(measurements, [index]), content))
        for index in range(measurements[0].scene_count)
    ]


@contextmanager
def _create_shared_paths(source: Path, output: Path) -> Iterator[list[tuple[Path, Path]]]:
    """Return each directory that workers must share with this process, and a path that shows that they do.

    A worker would otherwise write results to its own disk. A directory's name there proves nothing.
    """
    token_path = output / f".{uuid.uuid4().hex}"
    with open_atomic(token_path):
        pass
    try:
        yield [(output, token_path), *([(source, source.absolute())] if source.is_dir() else [])]
    finally:
        token_path.unlink(missing_ok=True)


def _process_chunk(
    shared_paths: Sequence[tuple[Path, Path]], store: ResultStore, jobs: Sequence[ScanJob]
) -> list[list[ScanSummary]]:
    """Return `_process_jobs`, on a worker that sees the caller's directories."""
    for directory, path in shared_paths:
        if not path.exists():
            raise InputError(
                f"{directory}: the cluster's worker on {socket.gethostname()} does not see this directory. "
                "Mount it under the same path on every worker, or omit `cluster=`. A file of many scenes "
                "needs no shared directory if `output=` is a file."
            )
    return _process_jobs(store, jobs)


def _process_jobs(store: ResultStore, jobs: Sequence[ScanJob]) -> list[list[ScanSummary]]:
    """Bring each job's result and picture up to date, and return a row for each of its scenes."""
    rows: dict[ScanJob, list[ScanSummary]] = {}
    queue = SceneQueue()
    updates: deque[tuple[ScanJob, Callable[[], Result | None]]] = deque()
    for job in jobs:
        with _record_error(job, rows):
            updates.append((job, store.queue_update(job, queue)))
        if queue.is_full or job is jobs[-1]:
            # A finished update is dropped at once, since it holds its rig's operators.
            while updates:
                queued_job, finish_update = updates.popleft()
                with _record_error(queued_job, rows):
                    result = finish_update() or store.read_result(queued_job)
                    while store.has_pending_pictures:
                        store.draw_next_picture()
                    rows[queued_job] = _summarize_result(store, queued_job, result)
    return [rows[job] for job in jobs]


@contextmanager
def _record_error(job: ScanJob, rows: dict[ScanJob, list[ScanSummary]]) -> Iterator[None]:
    """Make an error the job's row. No error of one scan, even a lack of memory, may end the batch."""
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, InvscatError) else f"{type(error).__name__}: {error}"
        rows[job] = [ScanSummary(job.path, job.scene_index, error=message.removeprefix(f"{job.path}: "))]


def _summarize_result(store: ResultStore, job: ScanJob, result: Result) -> list[ScanSummary]:
    output = store.get_result_path(job)
    return [
        ScanSummary(
            job.path, index if result.is_batched else job.scene_index, output, report, _get_error(report)
        )
        for index, report in enumerate(result.reports)
    ]


def _get_error(report: Report) -> str | None:
    return next((finding.text for finding in report.diagnostics if finding.code == "no-image"), None)
