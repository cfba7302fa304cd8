"""Scattered fields with their setup and their calibration state."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, InstanceOf, SkipValidation

from invscat.errors import InputError
from invscat.problem.arguments import validate_fields
from invscat.problem.array_types import ComplexArray
from invscat.problem.array_validation import find_first_index, to_numeric_array
from invscat.problem.findings import Finding
from invscat.problem.material import Material
from invscat.problem.presets import resolve_setup
from invscat.problem.schema import Positive
from invscat.problem.setup import Setup

_REQUIRES_CONJUGATION = {"-iwt": False, "-jwt": False, "+jwt": True, "+iwt": True}
# Relative. A frequency that is copied from a message has six significant digits.
_FREQUENCY_TOLERANCE = 1e-5
# Keeps a message about a long sweep to a few lines.
_MAX_LISTED_FREQUENCIES = 20


def _convert_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


type _ErrorLevel = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
"""A finite number, 0 or more. A NumPy or PyTorch scalar is accepted, and a string is not."""

type _Finite = Annotated[float, Field(allow_inf_nan=False)]
type _FileName = Annotated[str, BeforeValidator(_convert_path)]


@dataclass(frozen=True, eq=False)
class Measurement:
    """Complex fields `scattered[(scene,) frequency, transmitter, receiver]` under exp(-iωt).

    Attributes:
        scattered: NaN marks a pair that was not measured. Reconstruction also skips exact zeros.
        setup: may be given as a preset's name, or as a mapping with a setup file's keys.
        model_error: the relative misfit between the rig and the ideal model, without the noise.
        provenance: the origin of the fields, as JSON values. It affects no result.
        source: the file that the fields were read from, for messages.
        findings: the problems that the calibration detected.
        baseline: the material of a reference object. The change from it is imaged.
        baseline_fields: (F, T, R), the part of `scattered` that is due to `baseline`. The rest is the change.
            By default they are simulated.
        noise_level: the noise that a simulation added, relative to the rms field.
        noise_rms: by frequency in hertz, the absolute noise that a calibration measured. It and
            `noise_level` are used where the fields have too little redundancy for a noise estimate.
        is_calibrated: whether the values are known to be scattered fields, and not raw S-parameters.
        is_convention_checked: whether a reference scan confirmed the time convention and the background.
        background_drift: by how much the background's permittivity and conductivity differed from the
            setup's during this scan. The fields are corrected to the setup's.
    """

    scattered: SkipValidation[ComplexArray]
    setup: SkipValidation[Setup]
    model_error: _ErrorLevel = 0.0
    provenance: Mapping[str, Any] = field(default_factory=dict)
    source: _FileName = ""
    findings: tuple[Finding, ...] = ()
    baseline: InstanceOf[Material] | None = None
    noise_level: _ErrorLevel | None = None
    noise_rms: Mapping[Positive, _ErrorLevel] = field(default_factory=dict)
    is_calibrated: bool = False
    is_convention_checked: bool = False
    baseline_fields: SkipValidation[ComplexArray | None] = None
    background_drift: tuple[_Finite, _Finite] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "setup", resolve_setup(self.setup))
        object.__setattr__(self, "scattered", _validate_scattered(self.scattered, self.setup))
        validate_fields(self)
        if self.baseline_fields is not None:
            fields = to_numeric_array(self.baseline_fields, "baseline_fields")
            if self.baseline is None or fields.shape != self.setup.shape:
                raise InputError(f"`baseline_fields` needs `baseline` and the shape {self.setup.shape}.")
            object.__setattr__(self, "baseline_fields", fields)

    @property
    def is_batched(self) -> bool:
        """Whether there is a leading axis of scenes."""
        return self.scattered.ndim == 4

    @property
    def scene_count(self) -> int:
        return len(self.scattered) if self.is_batched else 1

    def raise_on_fatal_finding(self) -> None:
        """Raise `InputError` if the calibration detected other units or conventions than the stated ones."""
        for finding in self.findings:
            if finding.severity == "fatal":
                raise InputError(f"{finding.text} `check=False` takes the data as they are.")

    def select_scene(self, index: int) -> Self:
        """Return the scene at `index`, or the measurement itself if it has no axis of scenes."""
        return replace(self, scattered=self.scattered[index]) if self.is_batched else self

    def convert_time_convention(self, time_convention: str | None) -> Self:
        """Return the measurement under exp(-iωt), given that its values are under `time_convention`."""
        if not requires_conjugation(time_convention):
            return self
        return replace(self._map_fields(np.conj, self.setup), is_convention_checked=False)

    def with_setup(self, setup: Setup) -> Self:
        """Return the same fields under another setup of the same frequencies and antenna counts."""
        setup = resolve_setup(setup).adopt_frequencies(self.setup)
        self.setup.validate_compatible_setup(setup)
        return replace(self, setup=setup)

    def select_frequencies(self, frequencies: float | Sequence[float]) -> Self:
        """Return only the fields at `frequencies` in hertz, in the order of the setup."""
        indices = sorted({self._get_frequency_index(value) for value in _parse_frequencies(frequencies)})
        setup = self.setup.select_frequencies(indices)
        return self._map_fields(lambda fields: fields[..., indices, :, :], setup)

    def find_frequency_index(self, frequency: float) -> int | None:
        """Return the index of `frequency` in hertz among those of the setup, or None if it is absent."""
        differences = abs(np.array(self.setup.frequencies) - frequency)
        return int(differences.argmin()) if differences.min() <= _FREQUENCY_TOLERANCE * frequency else None

    def _map_fields(self, transform: Callable[[ComplexArray], ComplexArray], setup: Setup) -> Self:
        baseline_fields = None if self.baseline_fields is None else transform(self.baseline_fields)
        scattered = transform(self.scattered)
        return replace(self, scattered=scattered, setup=setup, baseline_fields=baseline_fields)

    def _get_frequency_index(self, frequency: float) -> int:
        index = self.find_frequency_index(frequency)
        if index is None:
            choices = ", ".join(f"{value:g}" for value in self.setup.frequencies[:_MAX_LISTED_FREQUENCIES])
            raise InputError(f"there are no data at {frequency:g} Hz. Choose from {choices} (in hertz).")
        return index


def requires_conjugation(time_convention: str | None) -> bool:
    """Return whether fields under `time_convention` must be conjugated to be under exp(-iωt)."""
    if time_convention is None:
        return False
    name = str(time_convention).lower()
    if name not in _REQUIRES_CONJUGATION:
        raise InputError(f"unknown time convention '{time_convention}'. Use -iwt or +jwt.")
    return _REQUIRES_CONJUGATION[name]


def _parse_frequencies(frequencies: Any) -> list[float]:
    """Return a number or an iterable of numbers as a non-empty list."""
    is_scalar = isinstance(frequencies, str) or not np.iterable(frequencies)
    try:
        values = np.fromiter([frequencies] if is_scalar else frequencies, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`frequencies=` is {frequencies!r:.60}. Give numbers, in hertz.") from error
    if not values.size:
        raise InputError("`frequencies=` is empty. Give at least one frequency, in hertz.")
    return values.tolist()


def _validate_scattered(scattered: object, setup: Setup) -> ComplexArray:
    """Return a copy of `scattered`, ((scene,) F, T, R), with NaN for the pairs that `setup` excludes."""
    fields = _reshape_fields(to_numeric_array(scattered, "scattered"), setup.shape)
    is_infinite = np.isinf(fields)
    if is_infinite.any():
        raise InputError(f"`scattered` is infinite at {find_first_index(is_infinite)}. Mark bad pairs NaN.")
    fields = np.where(setup.compute_measured_mask(), fields, np.nan)
    is_scene_empty = np.asarray(np.isnan(fields).all(axis=(-3, -2, -1)))
    if is_scene_empty.any():
        location = f" in scene {is_scene_empty.argmax()}" if is_scene_empty.ndim else ""
        raise InputError(
            f"`scattered` is all NaN{location}: no pair was measured. Check the step that wrote it."
        )
    if not np.iscomplexobj(fields):
        raise InputError("`scattered` is real, but imaging needs amplitude and phase. Give complex fields.")
    return fields


def _reshape_fields(fields: NDArray[Any], expected_shape: tuple[int, int, int]) -> NDArray[Any]:
    """Return `fields` as ((scene,) F, T, R). Axes of length 1 may be missing, or be in excess."""
    if fields.ndim in (3, 4) and fields.shape[-3:] == expected_shape:
        return fields
    lengths = [length for length in fields.shape if length > 1]
    expected_lengths = [length for length in expected_shape if length > 1]
    if lengths == expected_lengths:
        return fields.reshape(expected_shape)
    mismatch = (
        f"`scattered` has shape {fields.shape}, but needs (frequency, transmitter, receiver) = "
        f"{expected_shape}"
    )
    # An axis of scenes may be absent, first or last.
    candidates = (lengths, lengths[1:], lengths[:-1])
    is_permutation = any(sorted(candidate) == sorted(expected_lengths) for candidate in candidates)
    if is_permutation and lengths[1:] != expected_lengths:
        raise InputError(f"{mismatch}: the array is transposed. Put its axes in that order.")
    trailing_axes = zip(fields.shape[::-1], expected_shape[::-1], strict=False)
    is_subarray = all(length <= expected_length for length, expected_length in trailing_axes)
    if is_subarray and math.prod(fields.shape[-3:]) < math.prod(expected_shape):
        raise InputError(f"{mismatch}: it is truncated, or from another setup. Mark missing pairs NaN.")
    raise InputError(f"{mismatch}, after an optional axis of scenes. Check the array and the setup.")
