"""Selecting from a frequency sweep: the points nearest to listed frequencies, or those within a band."""

from typing import Any

import numpy as np

from invscat.errors import InputError
from invscat.problem.array_types import BoolArray, FloatArray, IntArray

# An inversion's time grows with the count. Over a band of 3:1, no step of this many exceeds a factor of 1.4,
# which frequency hopping bridges.
_FREQUENCY_COUNT = 6
# Frequencies that agree to this relative tolerance are equal, up to the six digits that files often keep.
FREQUENCY_TOLERANCE = 1e-5
_UNIT_BY_FACTOR = {1e3: "kHz", 1e6: "MHz", 1e9: "GHz"}


def sample_band(band: Any) -> tuple[float, ...]:
    """Return evenly spaced frequencies from the lowest of `band` to its highest, in hertz."""
    match band:
        case [int() | float() as lowest, int() | float() as highest] if 0 < lowest < highest < np.inf:
            return tuple(np.linspace(lowest, highest, _FREQUENCY_COUNT).tolist())
    raise ValueError(f"`band` is {band!r:.60}. Give [lowest, highest] in hertz, as in [1.5e9, 4.5e9].")


def find_band_indices(sweep: FloatArray, band: tuple[float, float]) -> IntArray:
    """Return the indices of the frequencies of `sweep` within `band`.

    Raises:
        InputError: if there is none.
    """
    lowest, highest = band
    is_inside = (sweep >= lowest * (1 - FREQUENCY_TOLERANCE)) & (sweep <= highest * (1 + FREQUENCY_TOLERANCE))
    if not is_inside.any():
        raise InputError(
            f"its sweep runs from {sweep.min():g} to {sweep.max():g} Hz, and has no frequency in the "
            f"setup's `band` of {lowest:g} to {highest:g} Hz. Check the units of both, which are hertz."
        )
    return np.flatnonzero(is_inside)


def select_band_frequencies(sweep: FloatArray, band: tuple[float, float]) -> list[float]:
    """Return a few evenly spread frequencies of `sweep` within `band`, in ascending order."""
    candidates = np.sort(sweep[find_band_indices(sweep, band)])
    if len(candidates) > _FREQUENCY_COUNT:
        targets = np.linspace(candidates[0], candidates[-1], _FREQUENCY_COUNT)
        candidates = np.unique(candidates[np.abs(candidates - targets[:, None]).argmin(axis=1)])
    return list(candidates.tolist())


def match_frequencies(
    sweep: FloatArray, requested: FloatArray, tolerance: float = FREQUENCY_TOLERANCE
) -> IntArray:
    """Return a distinct index into `sweep` for each `requested` frequency, within a relative `tolerance`."""
    indices, is_matched = _find_nearest_frequencies(sweep, requested, tolerance)
    if is_matched.all() and len(set(indices)) == len(set(requested)):
        return indices
    summary = f"its sweep has {len(sweep)} frequencies from {sweep.min():g} to {sweep.max():g} Hz"
    for factor, unit in _UNIT_BY_FACTOR.items():
        for scale in (factor, 1 / factor):
            _, is_matched_when_scaled = _find_nearest_frequencies(sweep * scale, requested, tolerance)
            if is_matched_when_scaled.all():
                raise InputError(
                    f"{summary}, a factor of {factor:g} from the setup's: one of the two has the wrong "
                    f"units, such as {unit} for Hz. Give the setup's in hertz, and name the unit in the "
                    "header."
                )
    if not is_matched.all():
        raise InputError(
            f"{summary}, but not {requested[is_matched.argmin()]:g} Hz. It is truncated or from another "
            "sweep; otherwise choose the setup's frequencies from it."
        )
    raise InputError(f"{summary}, and two of the setup's fall on one of them. Space those further apart.")


def _find_nearest_frequencies(
    sweep: FloatArray, requested: FloatArray, tolerance: float
) -> tuple[IntArray, BoolArray]:
    """Return the index of the nearest sweep point for each frequency, and whether it is within tolerance."""
    indices = np.array([np.abs(sweep - frequency).argmin() for frequency in requested])
    return indices, np.abs(sweep[indices] - requested) <= tolerance * requested
