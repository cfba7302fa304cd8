"""Objects and lengths as text, for the terminal and the picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from invscat.problem.detected_object import DetectedObject

# In metres. Lengths that are all shorter are shown in millimetres.
_MAX_MILLIMETRE_LENGTH = 0.25
_SIGNIFICANT_DIGITS = 3
# A smaller conductivity, in S/m, has no effect on microwaves.
_MAX_DECIMALS = 4
_VALUE_COLUMNS = {
    "component": "component",
    "permittivity": "permittivity",
    "permittivity_interval": "95% interval",
    "permittivity_change": "change",
    "conductivity": "conductivity (S/m)",
    "conductivity_change": "change (S/m)",
    "indicator": "indicator",
}


class LengthFormat(NamedTuple):
    """The unit in which lengths are shown, how many of it make a metre, and the decimals."""

    unit: str
    scale: float
    decimals: int

    @classmethod
    def from_max_length(cls, max_length: float) -> Self:
        """Return the format of lengths of up to `max_length` > 0 metres."""
        unit, scale = ("mm", 1000) if max_length < _MAX_MILLIMETRE_LENGTH else ("m", 1)
        return cls(unit, scale, max(_SIGNIFICANT_DIGITS - math.ceil(math.log10(max_length * scale)), 0))

    @classmethod
    def from_objects(cls, objects: Sequence[DetectedObject]) -> Self:
        return cls.from_max_length(max(max(item.size, *map(abs, item.position)) for item in objects))

    def format_length(self, length: float) -> str:
        """Return `length` metres as a number in the unit."""
        return f"{length * self.scale:z.{self.decimals}f}"


def format_object_table(objects: Sequence[DetectedObject]) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row of texts for each of `objects`, which are of one image."""
    length_format = LengthFormat.from_objects(objects)
    length_names = [*"xyz"[: len(objects[0].position)], "size"]
    value_names = [name for name in _VALUE_COLUMNS if name in objects[0]]
    header = [
        "object",
        *(f"{name} ({length_format.unit})" for name in length_names),
        *(_VALUE_COLUMNS[name] for name in value_names),
    ]
    rows = [
        [
            str(index),
            *map(length_format.format_length, (*item.position, item.size)),
            *(format_value(item[name]) for name in value_names),
        ]
        for index, item in enumerate(objects)
    ]
    return header, rows


def format_value(value: float | tuple[float, float] | str) -> str:
    """Return a number or an interval with three significant digits, and a text as it is."""
    if isinstance(value, tuple):
        return " to ".join(map(format_value, value))
    if isinstance(value, str):
        return value
    return np.format_float_positional(
        round(value, _MAX_DECIMALS) + 0.0, _SIGNIFICANT_DIGITS, fractional=False, trim="-"
    )
