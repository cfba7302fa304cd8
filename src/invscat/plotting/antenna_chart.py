"""The chart of a rig: its antennas, its domain and any boundary."""

from collections.abc import Sequence

import numpy as np

from invscat.plotting.charts import COLORS, DARK_GRAY, LIGHT_GRAY, LineChart, Series
from invscat.problem.array_types import FloatArray
from invscat.problem.domain import Domain
from invscat.problem.environment import Environment
from invscat.problem.object_text import LengthFormat
from invscat.problem.setup import Setup

# Closed outlines (point, xy). In steps of 3°, a polygon is within a pixel of its circle.
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 121)
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])
_UNIT_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2


def create_antenna_chart(setups: Sequence[Setup]) -> LineChart:
    """Show the antennas of all `setups`, and the first one's domain and boundary, in the x-y plane."""
    domain = setups[0].domain
    receivers = np.concatenate([setup.receivers.get_positions(setup.ndim) for setup in setups])
    transmitters = np.concatenate([setup.transmitters.get_positions(setup.ndim) for setup in setups])
    unit, scale, _ = LengthFormat.from_max_length(
        max(abs(receivers).max(), abs(transmitters).max(), *domain.size)
    )
    outline = _UNIT_SQUARE * domain.size[:2] if domain.region == "rectangle" else _UNIT_CIRCLE * domain.radius
    outline += domain.center_point[:2]
    series = [Series(scale * outline[:, 0], scale * outline[:, 1], "domain", "area", LIGHT_GRAY)]
    if (environment := setups[0].environment) is not None:
        x_coordinates = np.concatenate([points[:, 0] for points in (outline, receivers, transmitters)])
        x, y = scale * _trace_boundary(environment, domain, x_coordinates).T
        series.append(Series(x, y, "metal" if environment.is_metal else "boundary", color=DARK_GRAY))
    series += [
        Series(scale * receivers[:, 0], scale * receivers[:, 1], "receivers", "dots", COLORS[0]),
        Series(
            scale * transmitters[:, 0], scale * transmitters[:, 1], "transmitters", "triangles", COLORS[1]
        ),
    ]
    return LineChart("antennas", f"x ({unit})", f"y ({unit})", series, y_scale="equal")


def _trace_boundary(environment: Environment, domain: Domain, x_coordinates: FloatArray) -> FloatArray:
    """Return the points (x, y) of each face of the boundary, with NaN after each.

    A plane spans `x_coordinates`.
    """
    points: list[FloatArray] = []
    for position in environment.position + environment.get_outward_sign(domain) * environment.face_offsets:
        plane = np.array([[x_coordinates.min(), position], [x_coordinates.max(), position]])
        face = position * _UNIT_CIRCLE if environment.boundary == "circle" else plane
        points += [face, np.full((1, 2), np.nan)]
    return np.concatenate(points)
