"""The fields of point sources on either side of a circular or plane boundary."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from invscat.physics.green_functions import KERNELS
from invscat.physics.layered_medium import LayeredMedium
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.environment import FACE_TOLERANCE

# Nearer to a source than this multiple of `min_distance`, two cells, the midpoint rule has the larger error.
_RESOLUTION_FACTOR = 4


def compute_layered_fields(
    medium: LayeredMedium,
    positions: FloatArray,
    polarizations: FloatArray,
    coordinates: Sequence[FloatArray],
    *,
    is_outside: bool = False,
    min_distance: float = 1e-9,
) -> ComplexArray:
    """Return Γ(r, r_s) p, (S, C, *points), of sources at `positions` (S, 2) with `polarizations` (S, C).

    Args:
        coordinates: x and y in metres, which broadcast to the shape of the points.
        is_outside: the side of all the points. One past that side's face gets the boundary's field on it.
        min_distance: in metres. A point nearer to a source counts as this far, so its field is finite.
    """
    points = medium.locate_points(coordinates, is_outside=is_outside)
    fields = np.empty((*polarizations.shape, len(points.x)), complex)
    for is_source_outside, mask in split_by_side(medium, positions):
        sources = medium.locate_points(list(positions[mask].T), is_outside=is_source_outside)
        distances = cdist(positions[mask], np.column_stack([points.x, points.y]))
        # The field of an antenna at its own position is not used, so it does not set the resolution.
        resolution = distances.min(where=distances > FACE_TOLERANCE, initial=distances.max())
        fields[mask] = medium.compute_boundary_fields(
            sources, polarizations[mask], points, max(resolution, _RESOLUTION_FACTOR * min_distance)
        )
        if is_source_outside == is_outside:
            offsets = [points.x - sources.x[:, None], points.y - sources.y[:, None]]
            direct_fields = KERNELS[medium.mode].compute_field(
                medium.stack.get_wavenumber(is_outside),
                offsets,
                list(polarizations[mask].T[..., None]),
                min_distance,
            )
            fields[mask] += np.stack(direct_fields, axis=1)
    return fields.reshape(*polarizations.shape, *np.broadcast_shapes(*(x.shape for x in coordinates)))


def split_by_side(medium: LayeredMedium, positions: FloatArray) -> list[tuple[bool, BoolArray]]:
    """Return, for each side that has any of `positions` (S, 2), whether it is the outside and their mask."""
    outside_mask = medium.environment.compute_outside_mask(medium.domain, list(positions.T))
    return [(is_outside, outside_mask == is_outside) for is_outside in np.unique(outside_mask).tolist()]
