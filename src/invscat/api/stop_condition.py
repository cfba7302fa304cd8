"""What ends the iterations of one scene early: the time limit, or Ctrl-C."""

import time
from dataclasses import dataclass, field
from typing import Literal

from invscat.interrupts import is_interrupt_pending
from invscat.problem.findings import Finding


@dataclass
class StopCondition:
    """A timer that starts with the scene.

    Attributes:
        time_limit: in seconds.
        preparation_seconds: what the scene has taken before the timer starts.
        reason: why `check_stop` has returned True; None if it has not.
    """

    time_limit: float | None
    preparation_seconds: float = 0.0
    reason: Literal["time-limit", "interrupted"] | None = None
    _start_time: float = field(default_factory=time.perf_counter)

    @property
    def elapsed_seconds(self) -> float:
        return self.preparation_seconds + time.perf_counter() - self._start_time

    @property
    def elapsed_fraction(self) -> float:
        """Of the time limit, up to 1; 0 without one."""
        return 0 if self.time_limit is None else min(self.elapsed_seconds / self.time_limit, 1)

    def check_stop(self) -> bool:
        """Return whether the method must stop, and record the reason."""
        if is_interrupt_pending():
            self.reason = "interrupted"
        elif self.elapsed_fraction == 1:
            self.reason = "time-limit"
        return self.reason is not None

    def create_finding(self) -> Finding:
        """Return the finding on an image whose method was stopped."""
        if self.reason == "interrupted":
            cause = "Ctrl-C stopped the method. Repeat the command to finish it"
        else:
            cause = f"`time_limit={self.time_limit:g}` stopped the method. Raise or omit it"
        return Finding("unfinished", "warning", f"the image is unfinished: {cause}.")
