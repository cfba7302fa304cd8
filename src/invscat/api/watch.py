"""`watch`: reconstruction of each scan that appears in a directory."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, InstanceOf

from invscat.api.pipeline import Pipeline
from invscat.api.result_store import ResultStore, ScanJob
from invscat.api.scan_directory import ScanDirectory, Snapshot, take_snapshot
from invscat.errors import InputError, InvscatError
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.result import Result

# A scan is read once it is unchanged over one interval. Empirical: latency against idle load.
_POLL_INTERVAL_SECONDS = 0.05
# An unreadable or incomplete scan may still be being written, until it has been unchanged for this long.
# Empirical: longer than an analyser's pause between files, and short enough for a prompt error.
_INCOMPLETE_SCAN_TIMEOUT_SECONDS = 2.0
# With the picture in progress, this keeps the response to Ctrl-C under two seconds.
_CLOSE_TIMEOUT_SECONDS = 0.5


class WatchEvent(NamedTuple):
    """A scan, and either its result, which has been written to `output`, or the error that it caused."""

    scan: Path
    output: Path
    result: Result | None = None
    error: InvscatError | None = None


@validate_arguments
def watch(
    folder: PathSource,
    output: PathSource,
    pipeline: InstanceOf[Pipeline],
    *,
    idle: Annotated[float, Field(ge=0)] | None = None,
    overwrite: bool = False,
) -> Generator[WatchEvent]:
    """Return a generator that reconstructs each scan once it stops changing, and again after a change.

    Args:
        folder: the directory to watch. A scan is a file in it, or a subdirectory of two-port files.
        output: the directory for the results. A scan is skipped if its result there was made from the same
            content, options, setup, reference and model. With a user's own method, regularizer or callback,
            no result of an earlier run counts as the same.
        idle: stop after this many seconds without a scan; by default never.
        overwrite: whether to replace write-protected files, and files of another kind, in `output`.

    Raises:
        InputError: at the call, for arguments that cannot be used. A scan's own error is in its event.
    """
    watcher = _DirectoryWatcher(
        directory=ScanDirectory(Path(folder), Path(output), pipeline.inputs),
        store=ResultStore(Path(output), pipeline, overwrite),
    )
    return watcher.generate_events(math.inf if idle is None else idle)


@dataclass
class _TrackedScan:
    """A scan's latest snapshot. Times are those of `time.monotonic`."""

    snapshot: Snapshot
    change_time: float
    next_attempt_time: float
    is_finished: bool = False

    def is_due(self, now: float) -> bool:
        return not self.is_finished and self.next_attempt_time <= now


@dataclass(kw_only=True)
class _DirectoryWatcher:
    directory: ScanDirectory
    store: ResultStore
    _scans: dict[Path, _TrackedScan] = field(default_factory=dict)

    def generate_events(self, idle_timeout: float) -> Generator[WatchEvent]:
        """Poll until `idle_timeout` seconds pass without a scan, then draw the pending pictures."""
        deadline = math.inf
        try:
            yield from self._poll_directory(idle_timeout)
        except GeneratorExit:
            # The caller may be handling Ctrl-C. The next run draws the remaining pictures.
            deadline = time.monotonic() + _CLOSE_TIMEOUT_SECONDS
        while self.store.has_pending_pictures and time.monotonic() < deadline:
            self.store.draw_next_picture()

    def _poll_directory(self, idle_timeout: float) -> Iterator[WatchEvent]:
        activity_time = time.monotonic()
        while True:
            snapshots = self.directory.take_snapshots()
            now = time.monotonic()
            self._scans = {path: self._scans[path] for path in snapshots if path in self._scans}
            is_busy = False
            for path, snapshot in snapshots.items():
                scan = self._scans.get(path)
                is_busy = is_busy or scan is None or scan.is_due(now)
                if scan is None or scan.snapshot != snapshot:
                    self._scans[path] = _TrackedScan(snapshot, change_time=now, next_attempt_time=now)
                elif scan.is_due(now):
                    event = self._process_scan(path, scan)
                    if event is not None:
                        yield event
                    activity_time = time.monotonic()
            # A picture takes longer than a model's image, so scans have priority.
            if not is_busy and self.store.has_pending_pictures:
                self.store.draw_next_picture()
            time.sleep(_POLL_INTERVAL_SECONDS)
            is_finished = all(scan.is_finished for scan in self._scans.values())
            if is_finished and time.monotonic() >= activity_time + idle_timeout:
                return

    def _process_scan(self, path: Path, scan: _TrackedScan) -> WatchEvent | None:
        """Return the scan's event, or None if it is up to date or is to be tried again."""
        scan.next_attempt_time = scan.change_time + _INCOMPLETE_SCAN_TIMEOUT_SECONDS
        may_be_incomplete = time.monotonic() < scan.next_attempt_time
        job = ScanJob(path)
        result_path = self.store.get_result_path(job)
        try:
            result = self.store.update_result(job, require_complete_scan=may_be_incomplete)
            event = None if result is None else WatchEvent(path, result_path, result)
        except (InvscatError, OSError) as error:
            if may_be_incomplete or take_snapshot(path) != scan.snapshot:
                return None
            reported_error = error if isinstance(error, InvscatError) else InputError(str(error))
            event = WatchEvent(path, result_path, error=reported_error)
        scan.is_finished = True
        return event
