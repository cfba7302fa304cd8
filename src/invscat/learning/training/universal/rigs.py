"""The distribution of rigs. A range (low, high) is sampled uniformly, or log-uniformly where it says so.

The constants define the distribution: they are design choices that span laboratory rigs.
"""

import math
from typing import Any

import numpy as np

from invscat.problem.background import SPEED_OF_LIGHT, compute_loss_per_conductivity
from invscat.problem.setup import Setup

# The domain's longest side is 1 m, and the frequencies follow from its size in wavelengths.
_TE_PROBABILITY = 0.16
_PLANE_WAVE_PROBABILITY = 0.12
_CIRCULAR_REGION_PROBABILITY = 0.2
_OBLONG_DOMAIN_PROBABILITY = 0.08
_OBLONG_HEIGHTS = (0.5, 0.625, 0.75)
_LIQUID_PROBABILITY = 0.35
_LIQUID_PERMITTIVITY = (2.5, 80.0)  # Log-uniform.
_LOSS_TANGENT = (0.0, 0.45)  # At the middle frequency.
_FREQUENCY_COUNT_PROBABILITIES = (0.62, 0.15, 0.19, 0.04)  # Of 1 to 4 frequencies.
_BANDWIDTH_RATIO = (1.2, 3.4)
_WAVELENGTH_COUNT = (1.3, 4.2)  # Log-uniform, across the domain at the highest frequency.
_LARGE_DOMAIN_PROBABILITY = 0.15  # With several frequencies.
_LARGE_WAVELENGTH_COUNT = (4.2, 6.8)

# A ring, an arc, two opposite linear arrays and one linear array.
_LAYOUT_PROBABILITIES = {"ring": 0.72, "arc": 0.17, "crosshole": 0.06, "surface": 0.05}
_RECEIVER_COUNTS = (8, 12, 16, 16, 20, 24, 32, 32, 32)
_TRANSMITTER_STRIDES = (1, 1, 1, 1, 2, 2, 2, 3, 4, 4, 8, 8, 16, 32)
_ARC_ANGLE = (0.8 * math.pi, 1.6 * math.pi)
_RING_RADIUS = (0.75, 4.0)  # Log-uniform.
_CLOSE_RING_RADIUS = (0.56, 1.0)  # Around a circular region, and in a liquid.
_ARRAY_LENGTH = (1.0, 2.0)
_ARRAY_CLEARANCE = (0.08, 0.4)
_MIN_PAIR_ANGLE = (-50.0, 65.0)  # In degrees. A negative value stands for 0, which keeps every pair.

_WALL_PROBABILITY = 0.25  # Of rings in a liquid.
_WALL_RADIUS_RATIO = (1.05, 1.4)
# A metal wall needs this loss tangent, which damps the chamber's resonances.
_MIN_METAL_WALL_LOSS_TANGENT = 0.15


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_setup(rng: np.random.Generator) -> Setup:
    """Return a 2D rig in air or in a lossy liquid, with its default image grid."""
    is_liquid = rng.random() < _LIQUID_PROBABILITY
    permittivity = sample_log_uniform(rng, *_LIQUID_PERMITTIVITY) if is_liquid else 1.0
    loss_tangent = rng.uniform(*_LOSS_TANGENT) if is_liquid else 0.0
    frequencies = _sample_frequencies(rng, permittivity)
    conductivity = (
        loss_tangent * permittivity / compute_loss_per_conductivity(frequencies[len(frequencies) // 2])
    )
    is_circular = rng.random() < _CIRCULAR_REGION_PROBABILITY
    is_oblong = not is_circular and rng.random() < _OBLONG_DOMAIN_PROBABILITY
    height = float(rng.choice(_OBLONG_HEIGHTS)) if is_oblong else 1.0
    config: dict[str, Any] = {
        "mode": "te" if rng.random() < _TE_PROBABILITY else "tm",
        "frequencies": frequencies,
        "background": {"permittivity": permittivity, "conductivity": conductivity},
        "domain": {"size": [1.0, height], "region": "circle" if is_circular else "rectangle"},
    }
    count = int(rng.choice(_RECEIVER_COUNTS))
    layout = rng.choice(list(_LAYOUT_PROBABILITIES), p=list(_LAYOUT_PROBABILITIES.values()))
    if layout in ("ring", "arc"):
        radius = sample_log_uniform(rng, *_RING_RADIUS)
        if is_circular or is_liquid:
            radius = rng.uniform(
                _CLOSE_RING_RADIUS[0] if is_circular else _RING_RADIUS[0], _CLOSE_RING_RADIUS[1]
            )
        span = 2 * math.pi if layout == "ring" else rng.uniform(*_ARC_ANGLE)
        angles = rng.uniform(0, 2 * math.pi) + span * np.arange(count) / count
        positions = radius * np.c_[np.cos(angles), np.sin(angles)]
        config["pairs"] = {"min_angle": max(rng.uniform(*_MIN_PAIR_ANGLE) * span / (2 * math.pi), 0)}
        if is_liquid and rng.random() < _WALL_PROBABILITY:
            config["environment"] = {
                "boundary": "circle",
                "position": radius * rng.uniform(*_WALL_RADIUS_RATIO),
                "outside": "metal" if loss_tangent > _MIN_METAL_WALL_LOSS_TANGENT else {"permittivity": 1.0},
            }
    else:
        sides = np.ones(count) if layout == "surface" else (-1.0) ** np.arange(count)
        along = np.linspace(-0.5, 0.5, count) * rng.uniform(*_ARRAY_LENGTH)
        positions = np.c_[along, sides * (height / 2 + rng.uniform(*_ARRAY_CLEARANCE))]
    stride = min(int(rng.choice(_TRANSMITTER_STRIDES)), count)
    config["receivers"] = {"positions": positions.tolist()}
    config["transmitters"] = {"positions": positions[rng.integers(stride) :: stride].tolist()}
    if not is_liquid and rng.random() < _PLANE_WAVE_PROBABILITY:
        config["transmitters"]["kind"] = "plane"
    elif config["mode"] == "te":
        config["transmitters"]["kind"] = "dipole"
    return Setup.parse(config)


def _sample_frequencies(rng: np.random.Generator, permittivity: float) -> list[float]:
    """Return ascending frequencies in hertz."""
    count = 1 + rng.choice(len(_FREQUENCY_COUNT_PROBABILITIES), p=_FREQUENCY_COUNT_PROBABILITIES)
    is_large = count > 1 and rng.random() < _LARGE_DOMAIN_PROBABILITY
    wavelength_count = sample_log_uniform(rng, *(_LARGE_WAVELENGTH_COUNT if is_large else _WAVELENGTH_COUNT))
    highest = wavelength_count * SPEED_OF_LIGHT / math.sqrt(permittivity)
    return np.linspace(highest, highest / rng.uniform(*_BANDWIDTH_RATIO), count)[::-1].tolist()
