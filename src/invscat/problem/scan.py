"""A frequency sweep as an instrument saved it, and the selection of a setup's pairs and frequencies."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from invscat import limits
from invscat.errors import InputError, ReflectionsOnlyError
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray, IntArray
from invscat.problem.measurement import requires_conjugation
from invscat.problem.ports import REFLECTIONS_ONLY_MESSAGE, compute_reflection_mask, find_reciprocal_antennas
from invscat.problem.setup import Ports, Setup
from invscat.problem.sweep import FREQUENCY_TOLERANCE, match_frequencies, select_band_frequencies

# Empirical: a larger relative shift to the sweep's nearest frequency suggests another sweep.
_MAX_FREQUENCY_SHIFT = 0.02
# Formats in decibels cannot write a zero, so they write -200 dB or less.
_MAX_FILL_VALUE = 1.01e-10
# A fill value is also this far below the largest value, so that data in very small units are kept.
_MAX_RELATIVE_FILL_VALUE = 1e-4
# Instruments write 9.9e37 for an overflow, and no field comes near it.
_MAX_MAGNITUDE = 1e30


@dataclass(frozen=True, eq=False)
class Scan:
    """Complex `values[(scene,) frequency, transmitter, receiver]` under exp(-iωt); NaN if unmeasured.

    Attributes:
        frequencies: in hertz; None if the file does not state them.
        transmitter_ports, receiver_ports: the file's numbers along the last two axes.
        reverse_values: the S12 of two-port files, indexed like their S21 in `values`.
    """

    kind: Literal["touchstone", "directory", "table", "channels", "array"]
    values: ComplexArray
    frequencies: FloatArray | None
    transmitter_ports: IntArray
    receiver_ports: IntArray
    reverse_values: ComplexArray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", mask_unmeasured(self.values))
        if self.reverse_values is not None:
            object.__setattr__(self, "reverse_values", mask_unmeasured(self.reverse_values))
        if np.isnan(self.values).all():
            raise InputError("it is empty of measured values: all are zero or NaN. Save it again.")
        if self.frequencies is not None:
            is_valid = np.isfinite(self.frequencies) & (self.frequencies >= 0)
            if not is_valid.all() or len(np.unique(self.frequencies)) < len(self.frequencies):
                raise InputError(
                    "its frequencies are damaged, or one appears twice. Save one sweep per file."
                )

    @property
    def is_raw(self) -> bool:
        """Whether the format implies S-parameters, which hold the direct wave and the cables."""
        return self.kind in ("touchstone", "directory", "channels")

    @property
    def scene_count(self) -> int:
        return len(self.values) if self.values.ndim == 4 else 1

    @property
    def _is_dense(self) -> bool:
        """Whether the format lists every port. Any other omits those without data."""
        return self.kind in ("touchstone", "array")

    def convert_time_convention(self, time_convention: str | None) -> Self:
        """Return the scan converted to exp(-iωt) from the `time_convention` of its values."""
        if not requires_conjugation(time_convention):
            return self
        reverse_values = None if self.reverse_values is None else self.reverse_values.conj()
        return replace(self, values=self.values.conj(), reverse_values=reverse_values)

    def select_scene(self, index: int) -> Self:
        """Return one scene's scan. A scan without an axis of scenes is its only scene."""
        if self.values.ndim == 3:
            return self
        return replace(self, values=self.values[index])

    def find_imaging_pairs(self) -> BoolArray:
        """Return which pairs (T, R) have a transmission or, if there is none, a reflection."""
        is_measured = np.isfinite(self.values.reshape(-1, *self.values.shape[-2:])).any(axis=0)
        is_transmission = is_measured & np.not_equal.outer(self.transmitter_ports, self.receiver_ports)
        return is_transmission if is_transmission.any() else is_measured

    def get_pair_sweep(self, transmitter_port: int, receiver_port: int) -> ComplexArray:
        """Return the values ((scene,) F) between two of the file's ports."""
        rows = self.values[..., self.transmitter_ports == transmitter_port, :]
        values = rows[..., self.receiver_ports == receiver_port]
        if np.isnan(values).all():
            *_, row, column = np.unravel_index(np.isfinite(self.values).argmax(), self.values.shape)
            raise InputError(
                f"it has no values from port {transmitter_port} to port {receiver_port}. Choose a measured "
                f"pair, such as {self.transmitter_ports[row]} to {self.receiver_ports[column]}."
            )
        return values[..., 0, 0]

    def validate_same_sweep(self, other: Self) -> None:
        """Raise `InputError` unless the ports and the frequencies are those of `other`."""
        if not (
            np.array_equal(self.transmitter_ports, other.transmitter_ports)
            and np.array_equal(self.receiver_ports, other.receiver_ports)
        ):
            raise InputError("its ports are not those of the scan. Give a scan of the same rig.")
        is_same_sweep = self.values.shape[-3] == other.values.shape[-3]
        if is_same_sweep and self.frequencies is not None and other.frequencies is not None:
            is_same_sweep = np.allclose(self.frequencies, other.frequencies, rtol=FREQUENCY_TOLERANCE)
        if not is_same_sweep:
            raise InputError("its frequencies are not those of the scan. Give a scan with the same sweep.")

    def snap_frequencies(self, setup: Setup) -> Setup:
        """Return the setup with each frequency moved to the sweep's nearest.

        The values are not interpolated, since the cables' phase can turn fully between two sweep points.
        """
        if self.frequencies is None:
            return setup
        if setup.band and setup.has_default_frequencies:
            return setup.with_frequencies(select_band_frequencies(self.frequencies, setup.band))
        requested = np.array(setup.frequencies)
        nearest = self.frequencies[self._find_frequency_indices(setup, _MAX_FREQUENCY_SHIFT)]
        is_equal = np.abs(nearest - requested) <= FREQUENCY_TOLERANCE * requested
        if is_equal.all():
            return setup
        return setup.with_frequencies(np.where(is_equal, requested, nearest).tolist())

    def extract_fields(self, setup: Setup) -> ComplexArray:
        """Return the values ((scene,) F, T, R) of the setup's pairs and frequencies, without reflections."""
        if (
            self.kind == "touchstone"
            and not np.triu(np.isfinite(self.values) | np.isfinite(self.values.mT), 1).any()
        ):
            raise ReflectionsOnlyError(REFLECTIONS_ONLY_MESSAGE)
        fields = self.extract_sweep(setup, self._find_frequency_indices(setup, FREQUENCY_TOLERANCE))
        if self.kind == "array":
            return fields
        is_reflection = compute_reflection_mask(setup)
        if self.kind == "touchstone":
            is_reflection |= np.equal.outer(*self._match_ports(setup))
        has_value = np.isfinite(fields)
        if has_value.any() and not (has_value & ~is_reflection).any():
            raise ReflectionsOnlyError(REFLECTIONS_ONLY_MESSAGE)
        return np.where(is_reflection, np.nan, fields)

    def extract_sweep(self, setup: Setup, frequency_indices: IntArray) -> ComplexArray:
        """Return the values ((scene,) F, T, R) of the setup's pairs, with any reflections."""
        transmitter_numbers, receiver_numbers = self._match_ports(setup)
        transmitter_indices = _find_port_indices(self.transmitter_ports, transmitter_numbers)[:, None]
        receiver_indices = _find_port_indices(self.receiver_ports, receiver_numbers)
        is_missing = (transmitter_indices < 0) | (receiver_indices < 0)
        selection = (..., frequency_indices[:, None, None], transmitter_indices, receiver_indices)
        fields = np.where(is_missing, np.nan, self.values[selection])

        is_symmetric = np.array_equal(find_reciprocal_antennas(setup).receivers, range(setup.shape[2]))
        if self.reverse_values is not None and is_symmetric:
            reverse_fields = np.where(is_missing, np.nan, self.reverse_values[selection])
            fields = np.where(np.isnan(fields), reverse_fields.mT, fields)
        return np.where(setup.compute_measured_mask(), fields, np.nan)

    def get_frequencies(self, setup: Setup) -> FloatArray:
        """Return the sweep in hertz. If the file does not state it, it is the setup's."""
        if self.frequencies is not None:
            return self.frequencies
        return np.array(setup.frequencies)[self._find_frequency_indices(setup, FREQUENCY_TOLERANCE)]

    def get_port_numbers(self, setup: Setup) -> Ports | None:
        """Return the file's numbers of the setup's antennas; None for a bare array, which has none."""
        if setup.ports or self.kind == "array":
            return setup.ports
        transmitter_numbers, receiver_numbers = self._match_ports(setup)
        return Ports.parse(
            {"transmitters": transmitter_numbers.tolist(), "receivers": receiver_numbers.tolist()}
        )

    def _find_frequency_indices(self, setup: Setup, tolerance: float) -> IntArray:
        if self.frequencies is not None:
            return match_frequencies(self.frequencies, np.array(setup.frequencies), tolerance)
        frequency_count = self.values.shape[-3]
        if frequency_count != len(setup.frequencies):
            raise InputError(
                f"it has {frequency_count} frequencies and the setup {len(setup.frequencies)}. Check the "
                "order of the axes, or save the sweep in hertz beside the array, as `frequencies`."
            )
        return np.arange(frequency_count)

    def _match_ports(self, setup: Setup) -> tuple[IntArray, IntArray]:
        """Return the file's numbers of the setup's transmitters (T,) and receivers (R,)."""
        _, transmitter_count, receiver_count = setup.shape
        reciprocal_receivers = find_reciprocal_antennas(setup).receivers
        if setup.ports:
            transmitter_numbers = np.array(setup.ports.transmitters)
            receiver_numbers = np.array(setup.ports.receivers)
            self._validate_ports(transmitter_numbers, receiver_numbers, len(reciprocal_receivers) > 0)
            return transmitter_numbers, receiver_numbers
        if not self._is_dense:
            first_number = self._infer_first_number(transmitter_count, receiver_count)
            return first_number + np.arange(transmitter_count), first_number + np.arange(receiver_count)
        shape = (len(self.transmitter_ports), len(self.receiver_ports))
        if shape == (transmitter_count, receiver_count):
            return self.transmitter_ports, self.receiver_ports
        if shape == (receiver_count, receiver_count) and len(reciprocal_receivers) == transmitter_count:
            return self.transmitter_ports[reciprocal_receivers], self.receiver_ports
        raise InputError(
            f"it has {shape[0]} x {shape[1]} ports, and the setup {transmitter_count} transmitters and "
            f"{receiver_count} receivers. Check both and the order of the axes, or list each antenna's port "
            "under [ports] in the setup."
        )

    def _validate_ports(
        self, transmitter_numbers: IntArray, receiver_numbers: IntArray, has_shared_ports: bool
    ) -> None:
        """Refuse numbers under [ports] that are not those of the file."""
        roles = ((self.transmitter_ports, transmitter_numbers), (self.receiver_ports, receiver_numbers))
        for file_numbers, setup_numbers in roles:
            missing = np.setdiff1d(setup_numbers, file_numbers)
            if len(missing) and (self._is_dense or len(missing) == len(setup_numbers)):
                raise InputError(
                    f"it has no port {missing[0]}, which the setup's [ports] lists. Use the file's numbers "
                    f"({file_numbers.min()} to {file_numbers.max()}) under [ports]."
                )
        if has_shared_ports:
            # A port may appear in one role only, as in a file with one triangle of the matrix.
            _require_same_numbering(
                np.union1d(self.transmitter_ports, self.receiver_ports),
                np.union1d(transmitter_numbers, receiver_numbers),
            )
        else:
            for file_numbers, setup_numbers in roles:
                _require_same_numbering(file_numbers, setup_numbers)

    def _infer_first_number(self, transmitter_count: int, receiver_count: int) -> int:
        """Return whether the file numbers its antennas from 0 or from 1."""
        roles = ((self.transmitter_ports, transmitter_count), (self.receiver_ports, receiver_count))
        candidates = [
            first
            for first in (0, 1)
            if all(first <= numbers.min() and numbers.max() < first + count for numbers, count in roles)
        ]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            cause = "which may count from 0 or from 1"
        else:
            cause = f"but the setup has {transmitter_count} and {receiver_count}"
        ranges = [f"{numbers.min()} to {numbers.max()}" for numbers, _ in roles]
        raise InputError(
            f"its transmitters are numbered {ranges[0]} and its receivers {ranges[1]}, {cause}. "
            "List their numbers under [ports] in the setup."
        )


def mask_unmeasured(values: ComplexArray) -> ComplexArray:
    """Return `values` with NaN for the zeros and fill values that instruments write for unmeasured pairs."""
    magnitudes = np.nan_to_num(np.abs(values), posinf=np.inf)
    max_magnitude = magnitudes.max()
    if max_magnitude >= _MAX_MAGNITUDE:
        raise InputError(
            f"it holds infinite or implausibly large values, up to {max_magnitude:g}. Check its units and "
            "columns."
        )
    threshold = min(_MAX_FILL_VALUE, _MAX_RELATIVE_FILL_VALUE * max_magnitude)
    return np.where(magnitudes > threshold, values, np.nan)


def allocate_sweep(frequency_count: int, transmitter_count: int, receiver_count: int) -> ComplexArray:
    """Return an array (F, T, R) of NaN, after checking its size against the limits."""
    remedy = "Check that it is the right file, or save fewer ports or frequencies."
    value_count = frequency_count * transmitter_count * receiver_count
    limits.check_limit(max(transmitter_count, receiver_count), limits.MAX_ANTENNAS, "antennas", remedy)
    limits.check_limit(value_count, limits.MAX_SWEEP_VALUES, "values in a sweep", remedy)
    return np.full((frequency_count, transmitter_count, receiver_count), np.nan, complex)


def _require_same_numbering(file_numbers: IntArray, setup_numbers: IntArray) -> None:
    """Refuse port numbers of which each side has some that the other lacks, as an offset causes."""
    missing = np.setdiff1d(setup_numbers, file_numbers)
    unlisted = np.setdiff1d(file_numbers, setup_numbers)
    if len(missing) and len(unlisted):
        raise InputError(
            f"it has no port {missing[0]}, which the setup's [ports] lists, and has a port {unlisted[0]}, "
            "which that does not list. One may count from 0 and the other from 1: use the file's numbers "
            f"({file_numbers.min()} to {file_numbers.max()}) under [ports]."
        )


def _find_port_indices(file_numbers: IntArray, requested_numbers: IntArray) -> IntArray:
    """Return the index of each requested number in `file_numbers`, or -1 if it is absent."""
    index_by_number = {number: index for index, number in enumerate(file_numbers.tolist())}
    return np.array([index_by_number.get(number, -1) for number in requested_numbers.tolist()])
