"""The key of a group of rows: which scenes are measured, and how."""

from typing import NamedTuple


class Case(NamedTuple):
    """A set of test scenes under one measurement condition.

    Attributes:
        scenes: the name of the test scenes.
        transmitter_count: None for all transmitters of measured targets, whose counts differ.
        noise: the level of the added noise, relative to the rms field.
    """

    scenes: str
    transmitter_count: int | None
    noise: float

    @property
    def label(self) -> str:
        return f"{self.scenes}, {self.transmitter_count or 'all'} tx, {100 * self.noise:g}%"
