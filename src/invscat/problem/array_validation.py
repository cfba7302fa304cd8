"""Conversion of users' arrays and tensors to validated NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from invscat.errors import InputError
from invscat.problem.array_types import BoolArray


def to_numeric_array(values: Any, name: str) -> NDArray[Any]:
    """Return an array, a tensor or nested lists as a non-empty numeric array, with NaN for masked entries.

    Args:
        name: the name of the array, for messages.
    """
    is_tensor = hasattr(values, "detach")
    if is_tensor:
        values = values.numpy(force=True)
    if np.ma.isMaskedArray(values):
        values = np.where(values.mask, np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"`{name}` is ragged. Give a rectangular array of numbers.") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"`{name}` holds {array.dtype} and not numbers. Save it as a plain numeric array.")
    if array.size == 0:
        raise InputError(f"`{name}` is empty (shape {array.shape}). Check the step that wrote it.")
    return array


def find_first_index(mask: BoolArray) -> list[int]:
    """Return the index along each axis of the first True element."""
    return [int(index) for index in np.unravel_index(mask.argmax(), mask.shape)]
