"""Numerical phantoms that consist of discs and spheres."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid


class Ball(NamedTuple):
    """A disc or a sphere: its centre (x, y(, z)) and radius in metres, and the value inside it."""

    center: Sequence[float]
    radius: float
    value: float


def rasterize_balls(
    grid: Grid, balls: Iterable[Ball], background: float = 1.0, samples: int = 4
) -> FloatArray:
    """Return an image [(z,) y, x] of `balls`, in which later ones cover earlier ones.

    Args:
        samples: each cell is the mean over this many points along each axis. 1 samples the cell centres.
    """
    balls = list(balls)
    cell_centers = grid.get_coordinates()
    offsets = grid.spacing * ((np.arange(samples) + 0.5) / samples - 0.5)
    # Summing differences from the background leaves the cells outside every ball exactly at that value.
    difference_sum = np.zeros(grid.shape)
    for offset_indices in np.ndindex(*[samples] * grid.ndim):
        points = [axis + offsets[index] for axis, index in zip(cell_centers, offset_indices, strict=True)]
        difference = np.zeros(grid.shape)
        for ball in balls:
            squared_distance = sum((x - center) ** 2 for x, center in zip(points, ball.center, strict=True))
            difference[squared_distance <= ball.radius**2] = ball.value - background
        difference_sum += difference
    return background + difference_sum / samples**grid.ndim


def create_austria_profile(permittivity: float = 2.0) -> list[Ball]:
    """Return the Austria profile, two discs above an annulus, for a 2 m domain in vacuum."""
    return [
        Ball(center=(-0.3, 0.6), radius=0.2, value=permittivity),
        Ball(center=(0.3, 0.6), radius=0.2, value=permittivity),
        Ball(center=(0.0, -0.2), radius=0.6, value=permittivity),
        Ball(center=(0.0, -0.2), radius=0.3, value=1.0),
    ]
