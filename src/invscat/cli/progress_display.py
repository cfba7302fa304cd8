"""The progress of a command on standard error: a bar on a terminal, and otherwise lines."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from invscat.cli.terminal import format_for_terminal, print_message
from invscat.progress import Progress

# Without a terminal, progress is logged in steps of 10%, and after this long without a line.
_LOGGED_STEP_COUNT = 10
_MAX_SILENCE_SECONDS = 5.0
# The rate over a shorter time, or over a smaller part of the work, says little about the rest.
_MIN_ESTIMATE_SECONDS = 2.0
_MIN_ESTIMATE_FRACTION = 1e-3
_FIRST_TASK = "Loading"


class _TimeEstimator:
    """The time left at the mean rate since the first progress, which omits loading and starting workers."""

    def __init__(self) -> None:
        self._start_time = 0.0
        self._start_fraction = 0.0
        self._fraction = 0.0

    def update_fraction(self, fraction: float) -> None:
        # A fraction that falls belongs to the command's next phase.
        if fraction < self._fraction or not self._fraction:
            self._start_time = time.monotonic()
            self._start_fraction = fraction
        self._fraction = fraction

    def format_time_left(self) -> str:
        """Return the estimate as text, which is empty while there is none."""
        elapsed_seconds = time.monotonic() - self._start_time
        gain = self._fraction - self._start_fraction
        if elapsed_seconds < _MIN_ESTIMATE_SECONDS or gain < _MIN_ESTIMATE_FRACTION:
            return ""
        seconds = round(elapsed_seconds * (1 - self._fraction) / gain)
        return f"about {timedelta(seconds=seconds)} left" if seconds else ""


def show_progress() -> AbstractContextManager[Progress]:
    """Return a context whose value is the callback that updates the display."""
    return _show_bar() if sys.stderr.isatty() else _log_lines()


@contextmanager
def _show_bar() -> Iterator[Progress]:
    from rich import console, progress

    estimator = _TimeEstimator()
    columns = (
        # A description can hold a user's file name, which Rich must not parse as markup.
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[time_left]}"),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task(_FIRST_TASK, total=1, time_left="")

        def update_bar(task: str, fraction: float) -> None:
            estimator.update_fraction(fraction)
            time_left = estimator.format_time_left()
            bar.update(
                task_id, description=format_for_terminal(task), completed=fraction, time_left=time_left
            )

        yield update_bar


class _ProgressLogger:
    def __init__(self) -> None:
        self._estimator = _TimeEstimator()
        self._status = (_FIRST_TASK, 0.0)
        self._logged_steps = {0}
        self._line_time = time.monotonic()

    def update_progress(self, task: str, fraction: float) -> None:
        self._estimator.update_fraction(fraction)
        self._status = (task, fraction)
        step = int(_LOGGED_STEP_COUNT * fraction)
        if step not in self._logged_steps:
            self._logged_steps.add(step)
            self._print_status()

    def repeat_status(self, stop_event: threading.Event) -> None:
        """Print the status whenever the last line is too old, until `stop_event` is set."""
        while not stop_event.wait(self._line_time + _MAX_SILENCE_SECONDS - time.monotonic()):
            if time.monotonic() >= self._line_time + _MAX_SILENCE_SECONDS:
                self._print_status()

    def _print_status(self) -> None:
        self._line_time = time.monotonic()
        task, fraction = self._status
        time_left = self._estimator.format_time_left()
        print_message(f"{fraction:4.0%} {task}" + (f", {time_left}" if time_left else ""))


@contextmanager
def _log_lines() -> Iterator[Progress]:
    logger = _ProgressLogger()
    stop_event = threading.Event()
    thread = threading.Thread(target=logger.repeat_status, args=[stop_event], daemon=True)
    thread.start()
    try:
        yield logger.update_progress
    finally:
        stop_event.set()
        thread.join()
