"""Small setups with an environment, and their exact series."""

import numpy as np

import invscat
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.layered_series import LayeredSeries

FREQUENCY = 500e6
POSITION = 0.38
BACKGROUND = {"permittivity": 3.0, "conductivity": 0.005}
_LAYERS = [
    {"thickness": 0.03, "permittivity": 5.0, "conductivity": 0.01},
    {"thickness": 0.02, "permittivity": 2.0, "conductivity": 0.01},
]
MATERIALS = {
    "metal": {"outside": "metal"},
    "coated metal": {"layers": _LAYERS, "outside": "metal"},
    "interface": {"outside": {"permittivity": 1.0, "conductivity": 0.004}},
    "wall": {"layers": _LAYERS, "outside": {"permittivity": 9.0, "conductivity": 0.01}},
}
_INSIDE_POSITIONS = [[0.3, 0.05], [-0.1, 0.28], [-0.2, -0.25]]
_OUTSIDE_POSITIONS = [[0.2, 0.55], [-0.4, 0.52]]


def create_bounded_setup(mode, boundary, material, positions=None, **changes):
    """Return a setup whose antennas all transmit and receive, by default on both sides if possible."""
    if positions is None:
        positions = _INSIDE_POSITIONS + ([] if material["outside"] == "metal" else _OUTSIDE_POSITIONS)
    antennas = {"positions": positions}
    if mode == "te":
        angles = 0.3 + np.arange(len(positions))
        antennas["directions"] = np.c_[np.cos(angles), np.sin(angles)]
    config = {
        "mode": mode,
        "frequencies": [FREQUENCY],
        "background": BACKGROUND,
        "domain": {"size": [0.32, 0.24], "center": [0.02, 0.06]},
        "transmitters": antennas,
        "receivers": antennas,
        "environment": {"boundary": boundary, "position": POSITION} | material,
    }
    return invscat.load_setup(config | changes)


def create_series(setup, frequency=FREQUENCY):
    """Return the series of a setup whose media are not dispersive."""
    environment = setup.environment
    media = [setup.background, *environment.layers] + ([] if environment.is_metal else [environment.outside])
    angular_frequency = 2 * np.pi * frequency
    permittivities = [
        (medium.permittivity or 1) + 1j * (medium.conductivity or 0) / angular_frequency / 8.8541878188e-12
        for medium in media
    ]
    faces = environment.position + np.cumsum([0, *(layer.thickness for layer in environment.layers)])
    wavenumbers = angular_frequency / 299_792_458 * np.sqrt(permittivities)
    return LayeredSeries(setup.mode, environment.boundary, faces, wavenumbers)


def get_antennas(setup):
    """Return the receivers' positions and directions, as `LayeredSeries` takes them."""
    return setup.receivers.get_positions(2), setup.receivers.get_polarizations(setup.mode)


def rasterize_rod(setup, grid, permittivity_ratio, radius, center):
    """Return the permittivity and the conductivity of a rod whose complex permittivity has that ratio."""
    ratios = rasterize_balls(grid, [Ball(center, radius, permittivity_ratio)], 1.0, samples=6)
    return setup.background.permittivity * ratios, setup.background.conductivity * ratios
