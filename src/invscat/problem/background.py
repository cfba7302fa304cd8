"""The background medium, and the contrast of a material against it."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from invscat.problem.schema import FrozenConfig, NonNegative, Positive

# In m/s; exact in the SI.
SPEED_OF_LIGHT = 299_792_458.0
# In F/m; CODATA 2022.
VACUUM_PERMITTIVITY = 8.8541878188e-12
# Relative. A frequency that differs from a table's first or last one by rounding is inside the table.
_TABLE_RANGE_TOLERANCE = 1e-9

type _TableRow = tuple[Positive, Positive, NonNegative]


def compute_loss_per_conductivity(frequency: float) -> float:
    """Return 1 / (ωε₀), the imaginary relative permittivity of 1 S/m at `frequency` in hertz."""
    return 1 / (2 * math.pi * frequency * VACUUM_PERMITTIVITY)


class Debye(FrozenConfig):
    """The single-pole model ε = infinite + (static - infinite) / (1 - iω relaxation_time), in seconds."""

    static: Positive
    infinite: Positive
    relaxation_time: Positive


class Background(FrozenConfig):
    """A constant medium, a `debye` medium with an ionic `conductivity` in S/m, or a `table`.

    Attributes:
        table: rows of (frequency, permittivity, conductivity), interpolated linearly.
        reference_frequency: the frequency in hertz to which the arrays of a material refer.
    """

    permittivity: Positive | None = None
    conductivity: NonNegative | None = None
    debye: Debye | None = None
    table: Annotated[tuple[_TableRow, ...], Field(min_length=1)] | None = None
    reference_frequency: Positive | None = None

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        models = [model for model in (self.permittivity, self.debye, self.table) if model is not None]
        if len(models) > 1:
            raise ValueError("give only one of `permittivity`, `debye` and `table`.")
        if self.table and self.conductivity is not None:
            raise ValueError("`table` includes the conductivity. Remove `conductivity`.")
        if self.debye and self.debye.static < self.debye.infinite:
            raise ValueError(
                f"`debye.static` ({self.debye.static:g}) is below `debye.infinite` "
                f"({self.debye.infinite:g}). Exchange them."
            )
        return self

    @property
    def is_dispersive(self) -> bool:
        return self.debye is not None or self.table is not None

    def compute_complex_permittivity(self, frequency: float) -> complex:
        """Return the relative permittivity ε + iσ / (ωε₀) at `frequency` in hertz."""
        permittivity: complex = self.permittivity or 1.0
        conductivity = self.conductivity or 0.0
        if self.debye:
            denominator = 1 - 2j * math.pi * frequency * self.debye.relaxation_time
            permittivity = self.debye.infinite + (self.debye.static - self.debye.infinite) / denominator
        if self.table:
            permittivity, conductivity = _interpolate_table(self.table, frequency)
        return permittivity + 1j * conductivity * compute_loss_per_conductivity(frequency)


def _interpolate_table(table: tuple[_TableRow, ...], frequency: float) -> tuple[float, float]:
    """Return the relative permittivity and the conductivity at `frequency`."""
    frequencies, permittivities, conductivities = np.array(sorted(table)).T
    min_frequency = frequencies[0] * (1 - _TABLE_RANGE_TOLERANCE)
    max_frequency = frequencies[-1] * (1 + _TABLE_RANGE_TOLERANCE)
    if not min_frequency <= frequency <= max_frequency:
        raise ValueError(
            f"`background.table` covers {frequencies[0]:g} to {frequencies[-1]:g} Hz, but not "
            f"{frequency:g} Hz. Extend it."
        )
    permittivity = float(np.interp(frequency, frequencies, permittivities))
    conductivity = float(np.interp(frequency, frequencies, conductivities))
    return permittivity, conductivity


@dataclass(frozen=True)
class Medium:
    """The background at one frequency.

    Attributes:
        frequency: in hertz.
        wavenumber: k = (ω / c) √ε, in rad/m.
        permittivity, conductivity: the values ε_b and σ_b of a material's arrays in a background cell.
        contrast_per_permittivity, contrast_per_conductivity: ∂χ/∂ε and ∂χ/∂σ, which are constant.
    """

    frequency: float
    wavenumber: complex
    permittivity: float
    conductivity: float
    contrast_per_permittivity: complex
    contrast_per_conductivity: complex

    @classmethod
    def from_background(cls, background: Background, frequency: float, reference_frequency: float) -> Self:
        """Evaluate `background` at `frequency`, for materials that are stated at `reference_frequency`."""
        permittivity = background.compute_complex_permittivity(frequency)
        reference_permittivity = background.compute_complex_permittivity(reference_frequency)
        loss_per_conductivity = compute_loss_per_conductivity(frequency)
        if background.is_dispersive:
            conductivity = reference_permittivity.imag / compute_loss_per_conductivity(reference_frequency)
        else:
            conductivity = background.conductivity or 0.0
        # A cell disperses in proportion to its susceptibility ε - 1, as a mixture of background and air does.
        dispersion = permittivity - complex(reference_permittivity.real, conductivity * loss_per_conductivity)
        susceptibility = reference_permittivity.real - 1
        dispersion_per_permittivity = dispersion / susceptibility if susceptibility > 0 else 0
        return cls(
            frequency=frequency,
            wavenumber=2 * math.pi * frequency / SPEED_OF_LIGHT * complex(permittivity) ** 0.5,
            permittivity=reference_permittivity.real,
            conductivity=conductivity,
            contrast_per_permittivity=(1 + dispersion_per_permittivity) / permittivity,
            contrast_per_conductivity=1j * loss_per_conductivity / permittivity,
        )

    @property
    def wavelength(self) -> float:
        """2π / |k|, in metres."""
        return 2 * math.pi / abs(self.wavenumber)

    def compute_contrast(self, permittivity: Any, conductivity: Any) -> Any:
        """Return χ = (ε - ε_b) ∂χ/∂ε + (σ - σ_b) ∂χ/∂σ, the ratio of the complex permittivities minus 1.

        The arguments are numbers, arrays or tensors that broadcast together, and set the result's type.
        """
        dielectric_contrast = (permittivity - self.permittivity) * self.contrast_per_permittivity
        return dielectric_contrast + (conductivity - self.conductivity) * self.contrast_per_conductivity
