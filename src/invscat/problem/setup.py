"""The description of an experiment without its object: frequencies, background, domain and antennas."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from invscat import limits
from invscat.errors import InputError
from invscat.problem.antennas import Antennas, Transmitters
from invscat.problem.array_types import BoolArray, FloatArray, IntArray
from invscat.problem.background import Background, Medium
from invscat.problem.domain import Domain
from invscat.problem.environment import Environment
from invscat.problem.grid import Grid
from invscat.problem.schema import AnyCase, FrozenConfig, NonNegative, Positive
from invscat.problem.setup_validation import validate_antennas, validate_sections
from invscat.problem.sweep import sample_band

_FIELD_COMPONENTS = {"tm": "z", "te": "xy", "3d": "xyz"}

# Far above the port count of any switch matrix, so a larger number is a misread value.
MAX_PORT_NUMBER = 10**6
# The default image's cells per background wavelength, by dimension. Empirical: detail against run time.
_CELLS_PER_WAVELENGTH = {2: 14, 3: 8}
# Its fewest cells a side, by dimension. Empirical: smooth outlines in a small domain against run time.
_MIN_CELLS_PER_SIDE = {2: 64, 3: 24}
# Its cell count is a multiple of this, so that the grid can be halved twice.
_CELL_COUNT_MULTIPLE = 4
# Relative. It exceeds the rounding of a frequency that is stored in single precision.
_FREQUENCY_TOLERANCE = 1e-6

type _PortNumber = Annotated[int, Field(ge=0, le=MAX_PORT_NUMBER)]


class Pairs(FrozenConfig):
    """The transmitter-receiver pairs that are measured.

    Attributes:
        min_angle: the least angle in degrees between the antennas of a pair, seen from the origin.
        exclude: the [transmitter, receiver] indices of further pairs that are not measured.
    """

    min_angle: Annotated[float, Field(ge=0, le=180)] = 0.0
    exclude: tuple[tuple[int, int], ...] = ()


class Ports(FrozenConfig):
    """The port number of each transmitter and each receiver in an analyser's files."""

    transmitters: tuple[_PortNumber, ...]
    receivers: tuple[_PortNumber, ...]


class Bounds(FrozenConfig):
    """The [lowest, highest] relative permittivity, and conductivity in S/m, of a reconstruction."""

    permittivity: tuple[Positive, float] = (1.0, math.inf)
    conductivity: tuple[NonNegative, float] = (0.0, math.inf)

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        for name, (lower, upper) in self:
            if not lower <= upper:
                raise ValueError(f"`{name}` is [{lower:g}, {upper:g}]. Give it as [lowest, highest].")
        return self


class Setup(FrozenConfig):
    """The contents of a setup file, in SI units. Create one with `invscat.load_setup`.

    Attributes:
        band: the [lowest, highest] frequency to use of a sweep. `frequencies` defaults to a few within it.
    """

    mode: Annotated[Literal["tm", "te", "3d"], AnyCase]
    frequencies: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=limits.MAX_FREQUENCIES)]
    band: tuple[Positive, Positive] | None = Field(default=None, exclude_if=lambda value: value is None)
    background: Background = Background()
    domain: Domain
    transmitters: Transmitters
    receivers: Antennas
    pairs: Pairs = Pairs()
    bounds: Bounds = Bounds()
    ports: Ports | None = None
    # Omitted from every dump if absent, so that it is no part of the fingerprint of a setup in free space.
    environment: Environment | None = Field(default=None, exclude_if=lambda value: value is None)

    @property
    def ndim(self) -> int:
        return 3 if self.mode == "3d" else 2

    @property
    def components(self) -> str:
        """The axes of the electric field's components: "z", "xy" or "xyz"."""
        return _FIELD_COMPONENTS[self.mode]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one scene's fields: (frequency, transmitter, receiver)."""
        return len(self.frequencies), self.transmitters.count, self.receivers.count

    @property
    def reference_frequency(self) -> float:
        """The frequency in hertz to which a material's arrays refer, if the background is dispersive."""
        return self.background.reference_frequency or min(self.frequencies)

    @property
    def shortest_wavelength(self) -> float:
        """In the background, in metres."""
        return min(medium.wavelength for medium in self.get_media())

    @property
    def size_in_wavelengths(self) -> float:
        """The longest side of the domain, in shortest wavelengths."""
        return max(self.domain.size) / self.shortest_wavelength

    @property
    def has_default_frequencies(self) -> bool:
        """Whether `frequencies` follows from `band`, so that a sweep may give others."""
        return self.band is not None and self.frequencies == sample_band(self.band)

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping that `parse` takes, without the keys that have their default."""
        return self.model_dump(exclude_defaults=True)

    def get_media(self) -> list[Medium]:
        """Return the background at each frequency."""
        reference_frequency = self.reference_frequency
        return [
            Medium.from_background(self.background, frequency, reference_frequency)
            for frequency in self.frequencies
        ]

    def compute_resolving_cell_count(self) -> int:
        """Return the default cell count along the longest side, which resolves the shortest wavelength."""
        cell_count = self.size_in_wavelengths * _CELLS_PER_WAVELENGTH[self.ndim]
        rounded_count = _CELL_COUNT_MULTIPLE * math.ceil(cell_count / _CELL_COUNT_MULTIPLE)
        return max(_MIN_CELLS_PER_SIDE[self.ndim], rounded_count)

    def get_image_grid(self) -> Grid:
        """Return the grid of `domain.cells`, or by default one that resolves the shortest wavelength."""
        if self.domain.cells:
            return self.domain.create_grid(self.domain.cells[::-1])
        return self.domain.create_tiling_grid(self.compute_resolving_cell_count())

    def get_antenna_positions(self) -> FloatArray:
        """Return the positions in metres of all antennas, (count, ndim). Plane waves have none."""
        receiver_positions = self.receivers.get_positions(self.ndim)
        if self.transmitters.kind == "plane":
            return receiver_positions
        return np.concatenate([self.transmitters.get_positions(self.ndim), receiver_positions])

    def compute_pair_angles(self) -> FloatArray:
        """Return the angle in degrees between each transmitter and receiver at the origin, (T, R)."""
        transmitters = self.transmitters.get_positions(self.ndim)
        receivers = self.receivers.get_positions(self.ndim)
        norm_products = np.outer(np.linalg.norm(transmitters, axis=1), np.linalg.norm(receivers, axis=1))
        dot_products = np.einsum("td,rd->tr", transmitters, receivers)
        cosines = dot_products / np.maximum(norm_products, np.finfo(float).tiny)
        # Rounded, so that a pair at exactly `pairs.min_angle` is measured whatever the error of arccos.
        return np.degrees(np.arccos(cosines.clip(-1, 1))).round(4)

    def compute_measured_mask(self) -> BoolArray:
        """Return which pairs are measured, (T, R)."""
        mask = self.compute_pair_angles() >= self.pairs.min_angle
        transmitter_count, receiver_count = mask.shape
        for transmitter, receiver in self.pairs.exclude:
            if not (0 <= transmitter < transmitter_count and 0 <= receiver < receiver_count):
                raise ValueError(
                    f"`pairs.exclude` names [{transmitter}, {receiver}], which is no pair of "
                    f"{transmitter_count} transmitters and {receiver_count} receivers. Indices start at 0."
                )
            mask[transmitter, receiver] = False
        return mask

    def replace(self, **sections: object) -> Self:
        """Return a validated copy with top-level keys replaced."""
        updated = self.parse(self.to_dict() | sections)
        if len(set(self.frequencies)) == len(self.frequencies):
            updated.validate_unique_frequencies()
        return updated

    def with_domain(self, size: float | None = None, cells: int | None = None) -> Self:
        """Return the setup with another length in metres, or cell count, of the domain's longest side."""
        domain = self.domain.model_dump(exclude_defaults=True)
        if size is not None:
            if not 0 < size < math.inf:
                raise InputError(f"`size={size}` must be a positive length in metres.")
            domain["size"] = [length * size / max(self.domain.size) for length in self.domain.size]
        if cells is not None:
            if cells < 1:
                raise InputError(f"`cells={cells}` must be a positive count.")
            domain["cells"] = self.domain.create_tiling_grid(cells).shape[::-1]
        return self.replace(domain=domain)

    def with_transmitters(self, indices: Sequence[int] | IntArray) -> Self:
        """Return the setup with the transmitters at `indices`, in that order.

        A permutation keeps `pairs` and `ports`. A subset has no `ports`, and every pair is measured.
        """
        indices = np.asarray(indices)
        identity = np.arange(self.transmitters.count)
        if np.array_equal(indices, identity):
            return self
        transmitters = {
            "kind": self.transmitters.kind,
            "positions": self.transmitters.get_positions(self.ndim)[indices],
        }
        if self.transmitters.delay is not None:
            transmitters["delay"] = self.transmitters.get_delays()[indices]
        if self.mode != "tm":
            transmitters["directions"] = self.transmitters.get_polarizations(self.mode)[indices]
        is_permutation = np.array_equal(np.sort(indices), identity)
        if not is_permutation:
            return self.replace(transmitters=transmitters, pairs={}, ports=None)
        new_indices = np.argsort(indices).tolist()
        excluded = [(new_indices[transmitter], receiver) for transmitter, receiver in self.pairs.exclude]
        pairs = dict(self.pairs) | {"exclude": excluded}
        ports = None
        if self.ports:
            ports = dict(self.ports) | {"transmitters": np.take(self.ports.transmitters, indices)}
        return self.replace(transmitters=transmitters, pairs=pairs, ports=ports)

    def select_frequencies(self, indices: Sequence[int]) -> Self:
        """Return the setup with only the frequencies at `indices`."""
        return self.with_frequencies([self.frequencies[index] for index in indices])

    def with_frequencies(self, frequencies: Sequence[float]) -> Self:
        """Return the setup at other `frequencies` in hertz, with the same `reference_frequency`."""
        background = self.background.model_dump(exclude_defaults=True)
        if self.background.is_dispersive:
            background["reference_frequency"] = self.reference_frequency
        return self.replace(frequencies=frequencies, background=background)

    def adopt_frequencies(self, stored: Self) -> Self:
        """Return the setup at the frequencies of data's `stored` setup, if it gives only a `band`."""
        return self.with_frequencies(stored.frequencies) if self.has_default_frequencies else self

    def validate_unique_frequencies(self) -> None:
        """Raise `InputError` for a repeated frequency. `parse` accepts one, as stored files may have one."""
        frequency, count = Counter(self.frequencies).most_common(1)[0]
        if count > 1:
            raise InputError(f"`frequencies` repeats {frequency:g} Hz. List each frequency once.")

    def validate_compatible_setup(self, setup: Self) -> None:
        """Raise `InputError` unless `setup` has this setup's data shape and frequencies."""
        remedy = "Correct it, or omit `setup=` to use the setup that is stored with the data."
        if setup.shape != self.shape:
            raise InputError(
                f"it holds (frequency, transmitter, receiver) = {self.shape}, but the given setup has "
                f"{setup.shape}. {remedy}"
            )
        is_equal = np.isclose(self.frequencies, setup.frequencies, rtol=_FREQUENCY_TOLERANCE)
        if not is_equal.all():
            index = int(is_equal.argmin())
            raise InputError(
                f"its frequencies differ from those of the given setup: {self.frequencies[index]:.9g} Hz "
                f"against {setup.frequencies[index]:.9g} Hz at index {index}. {remedy}"
            )

    def validate_field_model(self) -> None:
        """Raise `InputError` unless the antennas' fields can be computed, which radar does not need."""
        try:
            validate_antennas(self)
        except ValueError as error:
            raise InputError(f'{error} `method="das"` takes the setup as it is.') from error

    @model_validator(mode="before")
    @classmethod
    def _add_default_frequencies(cls, config: Any) -> Any:
        if not isinstance(config, dict) or config.get("band") is None:
            return config
        return {"frequencies": sample_band(config["band"])} | config

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        validate_sections(self)
        return self
