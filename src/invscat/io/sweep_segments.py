"""Merging the segments of a frequency sweep, which may be unordered and may overlap."""

import numpy as np

from invscat.errors import InputError
from invscat.problem.array_types import ComplexArray, FloatArray

# The largest ‖S - mean‖ / ‖S‖ of segments at one frequency. Empirical: above noise and drift, and below the
# difference between unrelated sweeps.
_MAX_RELATIVE_DEVIATION = 0.1


def merge_sweep_segments(frequencies: FloatArray, matrices: ComplexArray) -> tuple[FloatArray, ComplexArray]:
    """Return the distinct frequencies in ascending order, and the mean of the matrices at each.

    Args:
        frequencies: (F,), in hertz.
        matrices: (F, N, N), with NaN for unmeasured pairs.

    Raises:
        InputError: if the repeated frequencies belong to a second sweep.
    """
    unique_frequencies, first_indices, unique_indices, counts = np.unique_all(frequencies)
    if len(unique_frequencies) == len(frequencies):
        return unique_frequencies, matrices[first_indices]
    means = np.zeros_like(matrices[first_indices])
    np.add.at(means, unique_indices, matrices / counts[unique_indices, None, None])
    deviations = _compute_frobenius_norms(matrices - means[unique_indices])
    is_conflict = deviations > _MAX_RELATIVE_DEVIATION * _compute_frobenius_norms(matrices)
    # Only a second sweep repeats the lowest frequency, and its values may be close to the first's.
    if counts[0] > 1:
        is_conflict |= unique_indices == 0
    if is_conflict.any():
        raise InputError(
            f"it holds more than one sweep: the frequency {frequencies[is_conflict.argmax()]:g} Hz is "
            "repeated, and not as the overlap of two segments. Save one sweep to a file."
        )
    return unique_frequencies, means


def _compute_frobenius_norms(matrices: ComplexArray) -> FloatArray:
    return np.linalg.norm(np.nan_to_num(matrices), axis=(1, 2))
