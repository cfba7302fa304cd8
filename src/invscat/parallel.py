"""Execution of jobs on local processes or on a Dask cluster, with identical results."""

import contextlib
import itertools
import math
import os
import queue
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib

from invscat.allocator import tune_allocator, tune_garbage_collector
from invscat.errors import InputError, InvscatError, require_extra
from invscat.linalg.backend import use_single_thread

if TYPE_CHECKING:
    from distributed import Client, Future

type _IndexedJob[Context, Item, Output] = Callable[[Context, int, Item], tuple[int, Output]]

# Consecutive failures with no job completed between them. Dask allows a task as many by default.
_MAX_WORKER_FAILURES = 3
# A running scheduler answers at once, so a longer wait only delays the error for a wrong address.
_CONNECT_TIMEOUT_SECONDS = 10
# Long enough for a worker to start with its scheduler, or to restart.
_WORKER_TIMEOUT_SECONDS = 30
# How soon a cluster without workers, or a worker without its caller, is noticed.
_POLL_INTERVAL_SECONDS = 1
# Enough pending jobs to keep every thread busy, and few enough to bound the memory of unfetched results.
_PENDING_JOBS_PER_THREAD = 2
_EXTRA_PENDING_JOBS = 8
_WORKER_FAILURE_MESSAGE = (
    "worker processes were killed repeatedly, perhaps for lack of memory. Finished work is kept: "
    "use fewer workers, and repeat the command."
)
# Random seeds and the thread count are global to a process, so it runs one job at a time.
_JOB_LOCK = threading.RLock()
# This process's copy of the latest state of `map_with_state`, by its identifier.
_STATES: dict[uuid.UUID, Any] = {}


@dataclass(frozen=True)
class WorkerPool:
    """Local worker processes, or a Dask cluster.

    Attributes:
        count: of local processes; by default one for each core, or one if `device` is a GPU.
        cluster: the address of a Dask scheduler.
    """

    count: int | None = None
    cluster: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"`workers={self.count}` must be at least 1. Omit it to use every core.")
        if self.count and self.cluster:
            raise InputError("a cluster has its own workers. Give `workers=` or `cluster=`, not both.")

    @property
    def process_count(self) -> int:
        if self.count is not None:
            return self.count
        return joblib.cpu_count() if self.device == "cpu" else 1

    def split_items[Item](self, items: Sequence[Item], max_size: int) -> list[Sequence[Item]]:
        """Return consecutive chunks, which shrink towards the end so that the workers finish together."""
        worker_count = self._count_workers() if min(max_size, len(items)) > 1 else 1
        chunks = []
        start = 0
        while start < len(items):
            size = min(math.ceil((len(items) - start) / worker_count), max_size)
            chunks.append(items[start : start + size])
            start += size
        return chunks

    def map[Context, Item, Output](
        self, job: Callable[[Context, Item], Output], context: Context, items: Sequence[Item]
    ) -> Iterator[tuple[int, Output]]:
        """Yield each item's index and `job(context, item)`, in order of completion.

        The jobs of a worker that is killed are run again.
        """
        if not items:
            return iter(())
        indexed_job = partial(_run_job, os.getpid(), job)
        if self.cluster:
            return _map_on_cluster(self.cluster, indexed_job, context, items)
        return _map_on_processes(self.process_count, indexed_job, context, items)

    def map_with_state[State, Item, Output](
        self, job: Callable[[State, Item], Output], state: State, items: Sequence[Item]
    ) -> Iterator[tuple[int, Output]]:
        """Like `map`, but each worker keeps its first copy of `state`, with whatever that caches.

        Relative paths mean what they do to the caller, if the worker has the caller's directory.
        """
        identifier = uuid.uuid4()
        try:
            yield from self.map(partial(_run_with_state, job, identifier, Path.cwd()), state, items)
        finally:
            _STATES.pop(identifier, None)

    def _count_workers(self) -> int:
        if not self.cluster:
            return self.process_count
        with _connect_to_cluster(self.cluster) as client:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
            return max(len(client.nthreads()), 1)


def _run_with_state[State, Item, Output](
    job: Callable[[State, Item], Output], identifier: uuid.UUID, directory: Path, state: State, item: Item
) -> Output:
    if identifier not in _STATES:
        _STATES.clear()
    with contextlib.chdir(directory) if directory.is_dir() else contextlib.nullcontext():
        return job(_STATES.setdefault(identifier, state), item)


def _run_job[Context, Item, Output](
    caller_pid: int, job: Callable[[Context, Item], Output], context: Context, index: int, item: Item
) -> tuple[int, Output]:
    """Run `job` on one thread, with the allocator tuned unless this process is the caller's own."""
    if os.getpid() != caller_pid:
        tune_allocator()
    if os.getppid() == caller_pid:
        _start_parent_monitor(caller_pid)
    with _JOB_LOCK, use_single_thread():
        return index, job(context, item)


@cache
def _start_parent_monitor(parent_pid: int) -> None:
    """End this worker once its parent is killed. It would otherwise work on beside the repeated command."""

    def monitor_parent_process() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=monitor_parent_process, daemon=True).start()


def _map_on_processes[Context, Item, Output](
    process_count: int, job: _IndexedJob[Context, Item, Output], context: Context, items: Sequence[Item]
) -> Iterator[tuple[int, Output]]:
    pending_items = dict(enumerate(items))
    failure_count = 0
    while pending_items:
        run_calls = joblib.Parallel(
            min(process_count, len(pending_items)),
            return_as="generator_unordered",
            batch_size=1,
            initializer=tune_garbage_collector,
        )
        calls = [joblib.delayed(job)(context, index, item) for index, item in pending_items.items()]
        try:
            for index, output in run_calls(calls):
                del pending_items[index]
                failure_count = 0
                yield index, output
        except BrokenProcessPool as error:
            failure_count += 1
            if failure_count == _MAX_WORKER_FAILURES:
                raise InvscatError(_WORKER_FAILURE_MESSAGE) from error


def _map_on_cluster[Context, Item, Output](
    address: str, job: _IndexedJob[Context, Item, Output], context: Context, items: Sequence[Item]
) -> Iterator[tuple[int, Output]]:
    with _connect_to_cluster(address) as client:
        yield from _map_on_client(client, job, context, items)


@contextlib.contextmanager
def _connect_to_cluster(address: str) -> Iterator[Client]:
    """Return a context with the scheduler's client, which converts Dask's errors to messages for a user."""
    with require_extra("cluster", "a Dask cluster"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there. Check `cluster=`.") from error
    try:
        with client:
            yield client
    except distributed.KilledWorker as error:
        raise InvscatError(_WORKER_FAILURE_MESSAGE) from error
    except distributed.exceptions.WorkerStartTimeoutError as error:
        raise InputError(
            f"{address}: the Dask scheduler has had no workers for {_WORKER_TIMEOUT_SECONDS} s. "
            f"Start one with `dask worker {address}`, and repeat the command."
        ) from error
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError) as error:
        raise InputError(
            f"{address}: the connection to the Dask scheduler was lost. Finished work is kept: "
            "restart the scheduler, and repeat the command."
        ) from error


def _map_on_client[Context, Item, Output](
    client: Client, job: _IndexedJob[Context, Item, Output], context: Context, items: Sequence[Item]
) -> Iterator[tuple[int, Output]]:
    # Dask warns of a large task, but unlike scattered data a task is recomputed if its worker is killed.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        context_future = client.submit(_OpaqueValue.get_value, _OpaqueValue(context), pure=False)
    indexed_items = enumerate(items)
    completed_futures: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def submit_jobs(max_count: int) -> None:
        for index, item in itertools.islice(indexed_items, max_count):
            future = client.submit(job, context_future, index, item, pure=False)
            future.add_done_callback(completed_futures.put)

    submit_jobs(_PENDING_JOBS_PER_THREAD * sum(client.nthreads().values()) + _EXTRA_PENDING_JOBS)
    for _ in items:
        yield _wait_for_future(client, completed_futures).result()
        submit_jobs(1)


def _wait_for_future(client: Client, completed_futures: queue.SimpleQueue[Future]) -> Future:
    """Return the next completed future. A job may take any time, provided that a worker exists."""
    while True:
        try:
            return completed_futures.get(timeout=_POLL_INTERVAL_SECONDS)
        except queue.Empty:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)


class _OpaqueValue[Value]:
    """Hides a value from Dask, which would traverse a dataclass and construct it again."""

    def __init__(self, value: Value) -> None:
        self._value = value

    def get_value(self) -> Value:
        return self._value
