"""The callback through which long computations report their progress."""

from collections.abc import Callable

type Progress = Callable[[str, float], None]
"""Called with the current task's description and its completed fraction, from 0 to 1."""


def ignore_progress(task: str, fraction: float) -> None:
    """The default callback, which does nothing."""


def create_subtask_progress(progress: Progress, start: float, length: float) -> Progress:
    """Return a callback that maps a subtask's fractions 0 to 1 onto `start` to `start + length`."""
    return lambda task, fraction: progress(task, start + length * fraction)
