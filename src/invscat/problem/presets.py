"""The named setups of the benchmarks and the shipped models. docs/setup.md lists them."""

from collections.abc import Mapping

import numpy as np

from invscat.errors import InputError
from invscat.problem.antennas import Ring
from invscat.problem.array_types import FloatArray
from invscat.problem.setup import Setup

type _SetupConfig = dict[str, object]


def _create_ring_config(transmitter_count: int) -> _SetupConfig:
    return {
        "mode": "tm",
        "frequencies": [400e6],
        "domain": {"size": [2.0, 2.0], "cells": [64, 64]},
        "transmitters": {"kind": "line", "ring": {"count": transmitter_count, "radius": 3.0}},
        "receivers": {"ring": {"count": 32, "radius": 3.0}},
    }


def _create_uniaxial_config(mode: str) -> _SetupConfig:
    ring = Ring(count=32, radius=0.5)
    transmitters: dict[str, object]
    receivers: dict[str, object]
    if mode == "tm":
        transmitters = receivers = {"ring": ring}
    else:
        # Eight plane waves near each half-axis, so that each wave excites mostly E_x or mostly E_y.
        degrees = 90 * np.arange(4)[:, None] + np.linspace(-7.5, 10, 8)
        angles = np.radians(np.sort(degrees.ravel() % 360))
        transmitters = {"positions": ring.radius * np.c_[np.cos(angles), np.sin(angles)]}
        # Each position records E_x, and then E_y.
        receivers = {
            "positions": np.tile(ring.get_positions(2), (2, 1)),
            "directions": np.repeat(np.eye(2), ring.count, axis=0),
        }
    return {
        "mode": mode,
        "frequencies": [3e9],
        "domain": {"size": [0.2, 0.2], "cells": [32, 32]},
        "transmitters": {"kind": "plane", **transmitters},
        "receivers": receivers,
    }


def _create_sphere_config(transmitter_positions: FloatArray) -> _SetupConfig:
    return {
        "mode": "3d",
        "frequencies": [400e6],
        "domain": {"size": [2.0, 2.0, 2.0], "cells": [25, 25, 25]},
        "transmitters": {"kind": "plane", "positions": transmitter_positions},
        "receivers": {"positions": _compute_sphere_positions(azimuth_count=32)},
    }


def _compute_sphere_positions(azimuth_count: int, radius: float = 3.0) -> FloatArray:
    """Return points in metres at polar angles 30°, 60°, ... 150°, ordered by polar angle and then azimuth."""
    polar_angles = np.radians(np.arange(30, 151, 30))
    rings = [Ring(count=azimuth_count, radius=radius * np.sin(angle)) for angle in polar_angles]
    xy = np.concatenate([ring.get_positions(2) for ring in rings])
    z = np.repeat(radius * np.cos(polar_angles), azimuth_count)
    # Rounding turns the floating-point residue of cos 90° into 0.
    return np.column_stack([xy, z]).round(12)


_SPHERE40_POSITIONS = _compute_sphere_positions(azimuth_count=8)

PRESETS: dict[str, _SetupConfig] = {
    "ring16": _create_ring_config(transmitter_count=16),
    "ring1": _create_ring_config(transmitter_count=1),
    "uniaxial-tm": _create_uniaxial_config("tm"),
    "uniaxial-te": _create_uniaxial_config("te"),
    "sphere40": _create_sphere_config(_SPHERE40_POSITIONS),
    # Polar angles of 60° and 120°, at azimuths of 0°, 135° and 270°.
    "sphere6": _create_sphere_config(_SPHERE40_POSITIONS[[8, 11, 14, 24, 27, 30]]),
    "sphere1": _create_sphere_config(np.array([[3.0, 0.0, 0.0]])),
}


def load_preset(name: str) -> Setup:
    return Setup.parse(PRESETS[name])


def resolve_setup(source: object) -> Setup:
    """Return the setup given as a `Setup`, a preset's name or a mapping with a setup file's keys."""
    if isinstance(source, Setup):
        return source
    if isinstance(source, Mapping):
        setup = Setup.parse(source)
        setup.validate_unique_frequencies()
        return setup
    if isinstance(source, str) and source.lower() in PRESETS:
        return load_preset(source.lower())
    raise InputError(
        f"`setup=` is {source!r:.60}. Give a Setup, a mapping with a setup file's keys, or one of the "
        f"presets {', '.join(PRESETS)}. invscat.load_setup(path) reads a setup file."
    )
