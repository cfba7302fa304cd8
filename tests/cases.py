"""Small setups and scenes that the tests share."""

import os
from pathlib import Path

import numpy as np
import pytest

import invscat
from invscat.problem.phantoms import Ball, rasterize_balls

MODES = ("tm", "te", "3d")

# As fractions of the domain's side. The components differ, so that exchanged or flipped axes are detected.
_BALL_OFFSET = np.array([0.12, -0.07, 0.05])


def create_small_config(mode="tm", **changes):
    """Return a setup's keys for a domain of one wavelength, in which every antenna transmits and receives."""
    if mode == "3d":
        antennas = {"positions": 2 * _compute_fibonacci_sphere(point_count=24)}
        domain = {"size": [1.0] * 3, "cells": [12] * 3}
    else:
        antennas = {"ring": {"count": 14, "radius": 1.6}}
        domain = {"size": [1.0] * 2, "cells": [32] * 2}
    return {
        "mode": mode,
        "frequencies": [300e6],
        "domain": domain,
        "transmitters": antennas,
        "receivers": antennas,
    } | changes


def create_small_setup(mode="tm", **changes):
    return invscat.load_setup(create_small_config(mode, **changes))


def rasterize_ball(setup, value=1.6, background=1.0, cells=None, radius=0.25):
    """Return an image of an off-centre disc or sphere. `radius` is a fraction of the domain's side."""
    side_length = max(setup.domain.size)
    grid = setup.domain.create_tiling_grid(cells) if cells else setup.get_image_grid()
    center = np.array(setup.domain.center_point) + side_length * _BALL_OFFSET[: setup.ndim]
    return rasterize_balls(grid, [Ball(center, radius * side_length, value)], background, samples=3)


def create_core_mask(setup):
    """Return the cells in the interior of `rasterize_ball`'s default ball, away from its boundary."""
    return rasterize_ball(setup, value=1, background=0, radius=0.17) > 0.99


def compute_relative_error(values, reference):
    """Return ‖values - reference‖ / ‖reference‖."""
    return np.linalg.norm(np.asarray(values) - np.asarray(reference)) / np.linalg.norm(reference)


def get_data_path(name):
    """Return the path of `name` in the directory of external data, or skip the test if there is none."""
    if "INVSCAT_DATA" not in os.environ:
        pytest.skip("INVSCAT_DATA does not name the directory of external data")
    return Path(os.environ["INVSCAT_DATA"]) / name


def _compute_fibonacci_sphere(point_count):
    """Return nearly uniform points on the unit sphere without its poles, (point_count, 3)."""
    azimuths = np.arange(point_count) * np.pi * (3 - 5**0.5)
    z = np.linspace(-0.95, 0.95, point_count)
    radii = np.sqrt(1 - z**2)
    return np.c_[radii * np.cos(azimuths), radii * np.sin(azimuths), z]
