"""The effect of another background on echoes, and the move of a measurement into its drifted background."""

from dataclasses import replace

import numpy as np

from invscat.errors import InputError
from invscat.linalg.backend import Backend
from invscat.physics.simulation import simulate_material
from invscat.problem.array_types import ComplexArray
from invscat.problem.material import Material
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup

# The relative change of the permittivity between two simulations: its effect is far above their tolerance.
_SIMULATION_STEP = 0.01
# A cell with a contrast well below this is liquid, and drifts with it. Empirical, from images' ripple.
_MAX_LIQUID_CONTRAST = 0.05


def get_wavenumbers(setup: Setup) -> ComplexArray:
    """Return the background's wavenumbers (F), in rad/m."""
    return np.array([medium.wavenumber for medium in setup.get_media()])


def compute_echo_delays(setup: Setup, wavenumbers: ComplexArray) -> ComplexArray:
    """Return Φ, (F, T, R): the factor on an echo if the background has `wavenumbers` in place of the setup's.

    It is that of the path from the transmitter to the domain's centre and on to the receiver. The rest of
    the effect only scales the object, in the ratio of the wavelengths.
    """
    distances = np.linalg.norm(setup.get_antenna_positions() - setup.domain.center_point, axis=1)
    transmitter_distances, receiver_distances = np.split(distances, [setup.transmitters.count])
    if setup.transmitters.kind == "plane":
        # Its phase refers to the origin, and not to the antenna's position.
        transmitter_distances[:] = 0
    path_lengths = np.add.outer(transmitter_distances, receiver_distances)
    delays: ComplexArray = np.exp(1j * np.multiply.outer(wavenumbers - get_wavenumbers(setup), path_lengths))
    return delays


def differentiate_scene_fields(scene: Material, setup: Setup) -> ComplexArray:
    """Return ∂(S / Φ) / ∂ε, (F, T, R), for the fields S of a body that stays as it is in a changing liquid.

    The fields are analytic in the liquid's complex permittivity ε, so a real step gives the derivative.
    """
    medium = setup.get_media()[0]
    step = _SIMULATION_STEP * medium.permittivity
    stepped_setup = _shift_background(setup.replace(bounds={}), step, 0.0)
    contrast = np.abs(scene.compute_contrast(medium, setup.components)).max(axis=0)
    body_fraction = -np.expm1(-((contrast / _MAX_LIQUID_CONTRAST) ** 2))
    excess = scene.arrays["permittivity"] - medium.permittivity - step * body_fraction
    stepped_scene = Material(
        {**scene.arrays, "permittivity": stepped_setup.get_media()[0].permittivity + excess}
    )
    fields = simulate_material(scene, setup, Backend()).scattered
    stepped_fields = simulate_material(stepped_scene, stepped_setup, Backend()).scattered
    return (stepped_fields / compute_echo_delays(setup, get_wavenumbers(stepped_setup)) - fields) / step


def adopt_drifted_background(measurement: Measurement) -> Measurement:
    """Return the measurement with its `background_drift` added to the setup's background.

    Calibration refers the fields to the stated background, which trained models and other scans share. An
    image of those has the right contrast, but every permittivity is off in the ratio of the two backgrounds.
    """
    if measurement.background_drift is None:
        return measurement
    try:
        setup = _shift_background(measurement.setup, *measurement.background_drift)
    except InputError:
        # The drifted background is outside the setup's bounds.
        return measurement
    scattered = measurement.scattered * compute_echo_delays(measurement.setup, get_wavenumbers(setup))
    return replace(measurement, scattered=scattered, setup=setup, background_drift=None)


def _shift_background(setup: Setup, permittivity_change: float, conductivity_change: float) -> Setup:
    """Return the setup with these changes at every frequency. The conductivity stays at 0 or more."""
    stated = setup.background
    background = stated.model_dump(exclude_none=True)
    if stated.table:
        background["table"] = [
            (frequency, permittivity + permittivity_change, max(conductivity + conductivity_change, 0))
            for frequency, permittivity, conductivity in stated.table
        ]
        return setup.replace(background=background)
    background["conductivity"] = max((stated.conductivity or 0) + conductivity_change, 0)
    if stated.debye:
        background["debye"]["static"] += permittivity_change
        background["debye"]["infinite"] += permittivity_change
    else:
        background["permittivity"] = (stated.permittivity or 1) + permittivity_change
    return setup.replace(background=background)
