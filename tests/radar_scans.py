"""Raw sweeps of point scatterers under a scalar ray model, which shares no code with the radar methods."""

from dataclasses import dataclass, replace

import numpy as np

import invscat

SPEED_OF_LIGHT = 299_792_458.0
SWEEP = np.linspace(1.5e9, 4.5e9, 31)
# Relative to a direct wave over the same path.
_ECHO_AMPLITUDE = 0.02


def compute_ring_positions(count, radius, height=None, start=0.0):
    angles = start + 2 * np.pi * np.arange(count) / count
    points = radius * np.c_[np.cos(angles), np.sin(angles)]
    return points if height is None else np.c_[points, np.full(count, height)]


@dataclass(frozen=True)
class RadarRig:
    """Antennas that transmit and receive. The setup states a permittivity of 8 and no delay. Units are SI.

    Attributes:
        delay: one-way, one for all antennas or one each.
        noise: the rms of each value's error, relative to an echo.
    """

    positions: np.ndarray
    domain: dict
    permittivity: float = 8.0
    delay: float | np.ndarray = 0.0
    noise: float = 0.3
    is_monostatic: bool = False

    def with_changes(self, **changes):
        return replace(self, **changes)

    def to_config(self, **changes):
        antennas = {"positions": self.positions.tolist()}
        return {
            "mode": "3d" if self.positions.shape[1] == 3 else "tm",
            "band": [SWEEP[0], SWEEP[-1]],
            "background": {"permittivity": 8.0},
            "domain": self.domain,
            "transmitters": antennas,
            "receivers": antennas,
        } | changes

    def compute_values(self, *targets, seed=0, direct_amplitude=1.0):
        """Return values (F, T, R) under exp(-iωt), with unit direct waves and mismatch."""
        wavenumbers = 2 * np.pi * SWEEP[:, None, None] * self.permittivity**0.5 / SPEED_OF_LIGHT
        separations = np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)
        errors = (
            np.random.default_rng(seed).standard_normal((len(SWEEP), *separations.shape, 2)).view(complex)
        )
        values = direct_amplitude * np.exp(1j * wavenumbers * separations)
        values += _ECHO_AMPLITUDE * self.noise / 2**0.5 * errors[..., 0]
        for target in targets:
            distances = np.linalg.norm(self.positions - target, axis=1)
            values += _ECHO_AMPLITUDE * np.exp(1j * wavenumbers * np.add.outer(distances, distances))
        delays = np.broadcast_to(self.delay, len(self.positions))
        values *= np.exp(2j * np.pi * np.multiply.outer(SWEEP, np.add.outer(delays, delays)))
        return np.where(np.eye(len(delays)) if self.is_monostatic else True, values, np.nan)

    def create_scan(self, *targets, seed=0):
        ports = 1 + np.arange(len(self.positions))
        return invscat.Scan("touchstone", self.compute_values(*targets, seed=seed), SWEEP, ports, ports)

    def write_channel_matrix(self, path, *targets, seed=0):
        """Write each transmission once under exp(+jωt), and the two side files."""
        transmitters, receivers = np.triu_indices(len(self.positions), 1)
        rows = self.compute_values(*targets, seed=seed)[:, transmitters, receivers].conj()
        path.write_text("".join(",".join(f"{z.real:.8g}{z.imag:+.8g}i" for z in row) + "\n" for row in rows))
        np.savetxt(path.parent / "frequencies.csv", SWEEP, "%g")
        np.savetxt(path.parent / "channel_names.csv", 1 + np.c_[transmitters, receivers], "%d", ",")
        return path


RING = RadarRig(compute_ring_positions(12, 0.09), {"size": [0.1, 0.1], "cells": [50, 50]})
LINE = RadarRig(
    np.c_[np.linspace(-0.1, 0.1, 21), np.full(21, 0.06)],
    {"size": [0.1, 0.1], "cells": [50, 50]},
    is_monostatic=True,
)
# The positions are rounded to millimetres, so some are inside the region. The last is on the axis.
HEMISPHERE = RadarRig(
    np.vstack(
        [
            compute_ring_positions(8, 0.059, 0.01),
            compute_ring_positions(8, 0.045, 0.04, start=0.4),
            [0, 0, 0.06],
        ]
    ).round(3),
    {"size": [0.12, 0.12, 0.06], "center": [0, 0, 0.03], "cells": [30, 30, 15], "region": "hemisphere"},
)


def compute_position_error(result, target):
    """Return the distance in metres from `target` to the result's strongest object."""
    return np.linalg.norm(np.subtract(result.objects[0].position, target))
