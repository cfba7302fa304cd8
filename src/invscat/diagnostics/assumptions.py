"""What the values of an image assume about the rig, and how an error in that would change the data."""

from collections.abc import Sequence

import numpy as np

from invscat.diagnostics.hypotheses import compute_path_length
from invscat.inversion.frequency_data import FrequencyData
from invscat.problem.array_types import ComplexArray
from invscat.problem.measurement import Measurement

# Standard deviations. Temperature and mixing move a liquid's permittivity by a few percent, and cables
# move a gain by about 0.4 dB and 3°.
BACKGROUND_STD = 0.02
_GAIN_STD = 0.05


def list_assumptions(measurements: Sequence[Measurement]) -> tuple[str, ...]:
    """Return what the intervals of the objects rest on, and the data could not check."""
    assumptions = ["each object is one material"]
    if any(map(has_unverified_background, measurements)):
        assumptions.append(f"the background's permittivity is within {2 * BACKGROUND_STD:.0%} of the setup's")
    if not all(measurement.is_calibrated for measurement in measurements):
        assumptions.append(f"the fields' gain is within {2 * _GAIN_STD:.0%} of 1")
    setups = [measurement.setup for measurement in measurements]
    if setups[0].ndim == 2:
        assumptions.append("nothing varies along z")
    if any(len(setup.frequencies) > 1 for setup in setups):
        assumptions.append("the objects have no dispersion of their own")
    return tuple(assumptions)


def has_unverified_background(measurement: Measurement) -> bool:
    """Return whether the background is denser than air, and no reference scan confirmed it."""
    setup = measurement.setup
    permittivity = setup.background.compute_complex_permittivity(setup.frequencies[0])
    return permittivity.real > 1 + BACKGROUND_STD and not measurement.is_convention_checked


def compute_rig_errors(data: FrequencyData, measurement: Measurement) -> ComplexArray:
    """Return δd / d, (3,), for one standard deviation of the gain's amplitude, its phase and the background.

    A relative error δ of the background's permittivity changes the wavenumber k by kδ / 2, and so the
    fields by exp(ikδL / 2) over the path L from a transmitter through the domain to a receiver.
    """
    gain_std = 0 if measurement.is_calibrated else _GAIN_STD
    background_std = BACKGROUND_STD if has_unverified_background(measurement) else 0
    path_length = compute_path_length(data.setup)
    return np.array([gain_std, 1j * gain_std, 0.5j * data.medium.wavenumber * path_length * background_std])
