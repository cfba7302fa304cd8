"""Setups and scenes that no default was tuned on: odd antenna counts, odd grids and a range of sizes."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import invscat
from invscat.problem.phantoms import Ball, rasterize_balls

NOISE_LEVEL = 0.03


@dataclass(frozen=True)
class Case:
    setup: invscat.Setup
    balls: list[Ball]


def create_2d_setup(cell_count, frequencies, transmitter_count=11, receiver_count=23, mode="tm"):
    return invscat.load_setup(
        {
            "mode": mode,
            "frequencies": list(frequencies),
            "domain": {"size": [0.3, 0.3], "cells": [cell_count] * 2},
            "transmitters": {"ring": {"count": transmitter_count, "radius": 0.41, "start": 7}},
            "receivers": {"ring": {"count": receiver_count, "radius": 0.47}},
        }
    )


def create_3d_setup(cell_count, preset_name):
    """Return a preset's antennas around a cube of 0.3 m, at 2 GHz."""
    domain = {"size": [0.3] * 3, "cells": [cell_count] * 3}
    return invscat.load_setup(preset_name).replace(frequencies=[2e9], domain=domain)


def create_ball_pair(permittivity, ndim=2):
    """Return two discs or spheres. The smaller one has half the contrast."""
    return [
        Ball((-0.05, 0.03, 0.02)[:ndim], 0.055, permittivity),
        Ball((0.06, -0.04, -0.03)[:ndim], 0.04, (1 + permittivity) / 2),
    ]


# The cases on which every method is timed.
BASIC_CASES = {
    "small": Case(create_2d_setup(37, [1.7e9]), create_ball_pair(1.8)),
    "tenfold": Case(
        create_2d_setup(203, [5.3e9], transmitter_count=47, receiver_count=101), create_ball_pair(1.3)
    ),
    "TE": Case(create_2d_setup(53, [1.7e9], mode="te"), create_ball_pair(1.8)),
    "3D": Case(create_3d_setup(19, "sphere6"), create_ball_pair(1.8, ndim=3)),
}
CASES = BASIC_CASES | {
    "filled": Case(
        create_2d_setup(71, [0.9e9, 1.3e9, 1.9e9]), [Ball((0, 0), 1, 1.6), *create_ball_pair(2.2)]
    ),
    "high contrast": Case(create_2d_setup(71, [0.4e9, 0.6e9, 0.9e9, 1.3e9]), create_ball_pair(12)),
    "41 frequencies": Case(create_2d_setup(61, np.linspace(1e9, 3e9, 41)), create_ball_pair(2.5)),
}


def rasterize_case(case_name):
    """Return a case's permittivity on 7/4 of the image's cell count, which avoids the inverse crime."""
    case = CASES[case_name]
    domain = case.setup.domain
    grid = domain.create_tiling_grid(7 * max(domain.cells) // 4)
    return rasterize_balls(grid, case.balls, samples=2)


@cache
def simulate_case(case_name):
    return invscat.simulate(rasterize_case(case_name), CASES[case_name].setup, noise=NOISE_LEVEL)
