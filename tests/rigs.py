"""Simulated tanks as a network analyzer would save them, with fields from the exact series."""

import json
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.special import hankel1

import invscat
from tests.series import compute_cylinder_fields

TARGET = {"x": -0.015, "y": 0.012, "radius": 0.02, "permittivity": 10.0, "conductivity": 0.1}
ROD = {"x": 0.02, "y": 0.025, "radius": 0.01, "permittivity": 3.0}
TUTORIAL_TARGET = {"x": -0.024, "y": 0.025, "radius": 0.011, "permittivity": 3.0}

# Every scan of a tank has the same cables, whatever the seed of its noise.
_CABLE_SEED = 7
_MAX_CABLE_DELAY = 5e-9
_REFLECTION_COEFFICIENT = 0.3 - 0.2j
# The fraction of a cylinder's radius that its blurred edge does not reach.
_INTERIOR_FRACTION = 0.7


@dataclass(frozen=True)
class Tank:
    """A ring of antennas in a lossy liquid, each with its own gain and cable delay. Units are SI.

    Attributes:
        ports: the antenna count.
        side: of the square domain.
        noise: the rms error relative to each raw value.
        start: the first antenna's angle in degrees.
        wiring: the antenna index of each miswired port index.
        directivity: q in each antenna's pattern exp(-q θ²), with θ in radians from the tank's centre.
    """

    ports: int = 12
    radius: float = 0.1
    side: float = 0.1
    frequencies: tuple = (0.5e9, 0.8e9, 1.1e9)
    permittivity: float = 20.0
    conductivity: float = 0.2
    noise: float = 0.003
    start: float = 0.0
    wiring: dict = field(default_factory=dict)
    directivity: complex = 0

    def to_config(self, **changes):
        """Return the nominal setup's keys, which omit `start`, `wiring` and `directivity`."""
        antennas = {"ring": {"count": self.ports, "radius": self.radius}}
        return {
            "mode": "tm",
            "frequencies": list(self.frequencies),
            "background": {"permittivity": self.permittivity, "conductivity": self.conductivity},
            "domain": {"size": [self.side] * 2},
            "transmitters": antennas,
            "receivers": antennas,
        } | changes

    def with_changes(self, **changes):
        return replace(self, **changes)

    def compute_scattered_fields(self, x, y, radius, permittivity, conductivity=0.0):
        """Return a cylinder's scattered fields (F, T, R) under exp(-iωt)."""
        positions = self._compute_antenna_positions()
        center = np.array([x, y])
        fields = []
        for medium in self._get_media():
            ratio = 1 + medium.compute_contrast(permittivity, conductivity)
            fields.append(
                compute_cylinder_fields(medium.wavenumber, ratio, radius, center, positions, positions)
            )
        pattern = self._compute_pattern(center[None])[:, 0]
        return np.array(fields) * np.outer(pattern, pattern)

    def compute_s_matrices(self, target=None, seed=0, scattered=0):
        """Return S[frequency, receiver, transmitter] under exp(+jωt), of a `target` or `scattered` fields."""
        positions = self._compute_antenna_positions()
        # The diagonal is replaced by reflections, and only has to be finite.
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1) + np.eye(self.ports)
        fields = np.array([0.25j * hankel1(0, medium.wavenumber * distances) for medium in self._get_media()])
        pattern = self._compute_pattern(positions)
        fields *= pattern * pattern.T
        fields += self.compute_scattered_fields(**target) if target else scattered
        gains = self._compute_port_gains()
        errors = np.random.default_rng(seed).standard_normal((*fields.shape, 2)).view(complex)[..., 0]
        values = fields * gains[:, None] * gains[..., None] * (1 + self.noise / 2**0.5 * errors)
        return np.where(np.eye(self.ports), _REFLECTION_COEFFICIENT, values.conj().mT)

    def write_scan(self, path, target=None, seed=0):
        return write_touchstone(path, self.frequencies, self.compute_s_matrices(target, seed))

    def create_scan(self, target=None, seed=0, scattered=0):
        """Return the `Scan` that reading the file of `write_scan` gives."""
        port_numbers = 1 + np.arange(self.ports)
        values = self.compute_s_matrices(target, seed, scattered).mT.conj()
        return invscat.Scan("touchstone", values, np.array(self.frequencies), port_numbers, port_numbers)

    def _get_media(self):
        return invscat.load_setup(self.to_config()).get_media()

    def _compute_antenna_positions(self):
        antenna_indices = np.array([self.wiring.get(port, port) for port in range(self.ports)])
        angles = 2 * np.pi * (antenna_indices / self.ports) + np.radians(self.start)
        return self.radius * np.c_[np.cos(angles), np.sin(angles)]

    def _compute_pattern(self, points):
        """Return each antenna's pattern (port, point) towards `points`."""
        antennas = self._compute_antenna_positions() @ [1, 1j]
        angles = np.angle(1 - (points @ [1, 1j]) / antennas[:, None])
        return np.exp(-self.directivity * angles**2)

    def _compute_port_gains(self):
        """Return gains (F, port) with amplitudes from 0.7 to 1.3."""
        amplitude_draws, delay_draws = np.random.default_rng(_CABLE_SEED).uniform(size=(2, self.ports))
        phases = 2 * np.pi * np.outer(self.frequencies, _MAX_CABLE_DELAY * delay_draws)
        return (0.7 + 0.6 * amplitude_draws) * np.exp(1j * phases)


def write_touchstone(path, frequencies, matrices):
    lines = ["! generated", "# Hz S RI R 50"]
    for frequency, matrix in zip(frequencies, matrices, strict=True):
        # Only a two-port file is in column-major order.
        rows = [matrix.T.ravel()] if len(matrix) == 2 else matrix
        row_texts = [" ".join(f"{value.real:.8e} {value.imag:.8e}" for value in row) for row in rows]
        lines += [f"{frequency:.0f} {row_texts[0]}", *row_texts[1:]]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_setup(path, config):
    path.write_text("".join(f"{key} = {_format_toml_value(value)}\n" for key, value in config.items()))
    return path


def _format_toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_format_toml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def compute_interior_mean(result, target, key="permittivity"):
    """Return the mean of the image `key` over the interior of a cylinder."""
    distances = np.hypot(result.x - target["x"], result.y[:, None] - target["y"])
    return result.images[key][distances < _INTERIOR_FRACTION * target["radius"]].mean()


def write_tutorial(directory):
    """Write simulated scans in place of the measured ones that docs/tutorial.md starts from."""
    (directory / "scans").mkdir(parents=True, exist_ok=True)
    tank = Tank(
        radius=0.1103,
        frequencies=(0.58e9, 0.66e9, 0.74e9, 0.82e9, 0.9e9, 0.98e9),
        permittivity=52.0,
        conductivity=0.5,
        start=-90.0,
        directivity=0.5 + 0.5j,
    )
    is_measured = np.add.outer(range(tank.ports), range(tank.ports)) % 2
    rod = TUTORIAL_TARGET | {"x": 0.022, "y": -0.021}
    targets = {"empty": None, "rod": rod, "target": TUTORIAL_TARGET, "scans/1": TUTORIAL_TARGET}
    for seed, (name, target) in enumerate(targets.items()):
        matrices = tank.compute_s_matrices(target, seed) * is_measured
        write_touchstone(directory / f"{name}.s12p", tank.frequencies, matrices)


if __name__ == "__main__":
    write_tutorial(Path(sys.argv[1]))
