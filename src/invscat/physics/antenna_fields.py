"""The incident fields of antennas in the empty domain. By reciprocity they also give G_S."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from invscat.limits import check_field_memory
from invscat.linalg.backend import Backend
from invscat.linalg.kronecker import KroneckerOperator, build_chebyshev_matrix, compute_chebyshev_nodes
from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.green_functions import KERNELS
from invscat.physics.layered_antenna_fields import compute_layered_fields
from invscat.physics.layered_medium import LayeredMedium
from invscat.physics.lippmann_schwinger import BoundingBox, compute_chunk_size
from invscat.problem.antennas import Antennas, Transmitters
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import Medium
from invscat.problem.environment import FACE_TOLERANCE
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# Bounds NumPy's temporaries to 2 MiB each in complex128.
_CHUNK_POINT_COUNT = 2**17
# The interpolation error as a fraction of the solver's tolerance, which makes it negligible.
_INTERPOLATION_TOLERANCE_FRACTION = 0.01
# The Bernstein ellipses to try, as fractions of the log-radius of the one through the nearest antenna.
_LOG_RADIUS_FRACTIONS = np.linspace(0.02, 0.95, 32)
# Avoids a division by zero if an antenna lies within the grid.
_MIN_LOG_RADIUS = 1e-9


class ChebyshevInterval(NamedTuple):
    """An interval of one axis, in meters, with its number of Chebyshev nodes."""

    center: float
    half_length: float
    node_count: int

    def compute_nodes(self) -> FloatArray:
        return self.center + self.half_length * compute_chebyshev_nodes(self.node_count)

    def build_interpolation_matrix(self, points: FloatArray) -> FloatArray:
        """Return the (point, node) matrix that interpolates from the nodes to `points`."""
        return build_chebyshev_matrix(self.node_count, (points - self.center) / self.half_length)


@dataclass(frozen=True)
class AntennaFields:
    """The fields of S antennas, sampled at Chebyshev nodes, or at the cell centers if those are fewer.

    Antennas lie outside the domain, so their fields are analytic in it: a few nodes per wavelength
    represent them to rounding, however fine the grid is.

    Attributes:
        values: (S, C, *nodes).
        interpolation_matrices: (cell, node) for each axis.
    """

    values: Tensor
    interpolation_matrices: tuple[Tensor, ...]

    @classmethod
    def from_setup(cls, setup: Setup, medium: Medium, grid: Grid, backend: Backend) -> Self:
        """Return the fields of the setup's transmitters, followed by those of its receivers."""
        intervals = find_chebyshev_intervals(setup, medium, grid, backend)
        nodes = []
        matrices = []
        for interval, cell_centers in zip(intervals, grid.get_cell_centers(), strict=True):
            if interval.node_count < len(cell_centers):
                nodes.append(interval.compute_nodes())
                matrices.append(interval.build_interpolation_matrix(cell_centers))
            else:
                nodes.append(cell_centers)
                matrices.append(np.eye(len(cell_centers)))
        values = sample_antenna_fields(setup, medium, nodes, backend, min_distance=grid.spacing / 2)
        return cls(values, tuple(map(backend.to_real, matrices)))

    @classmethod
    def from_samples(cls, values: Tensor, intervals: Sequence[ChebyshevInterval], grid: Grid) -> Self:
        """Return the fields on `grid`, given their `values` (S, C, *nodes) at the nodes of `intervals`."""
        axes = zip(intervals, grid.get_cell_centers(), strict=True)
        matrices = (interval.build_interpolation_matrix(cell_centers) for interval, cell_centers in axes)
        interpolate = KroneckerOperator(matrices, values)
        if values[0, 0].numel() < grid.cell_count:
            return cls(values, tuple(interpolate.matrices))
        return cls(interpolate(values), tuple(torch.eye(length).to(values.real) for length in grid.shape))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, indices: slice) -> Self:
        return replace(self, values=self.values[indices])

    def superpose(self, weights: Tensor) -> Self:
        """Return Σ_s weights[..., s] field_s: one field for each row of `weights`."""
        return replace(self, values=torch.tensordot(weights, self.values, dims=1))

    def on_cells(self, box: BoundingBox | None = None) -> Tensor:
        """Return the fields at the cell centers, (S, C, *cells), of the whole grid or of `box`."""
        return self._create_interpolator(box)(self.values)

    def sum_intensities(self, weights: Tensor) -> Tensor:
        """Return Σ_s weights[..., s] |field_s|², (..., C, *cells)."""
        cell_count = math.prod(len(matrix) for matrix in self.interpolation_matrices)
        field_bytes = self.values.shape[1] * cell_count * self.values.element_size()
        chunk_size = compute_chunk_size(field_bytes, weights.device)

        def sum_chunk(start: int) -> Tensor:
            indices = slice(start, start + chunk_size)
            intensities = compute_squared_magnitude(self[indices].on_cells())
            return torch.tensordot(weights[..., indices], intensities, dims=1)

        return reduce(Tensor.add_, map(sum_chunk, range(0, len(self), chunk_size)))

    def project_currents(self, currents: Tensor, box: BoundingBox | None = None) -> Tensor:
        """Return Σ_cells field_s · current, (..., S), for currents (..., C, *cells)."""
        node_currents = self._create_interpolator(box).apply_transpose(currents)
        return node_currents.flatten(1 - self.values.ndim) @ self.values.flatten(1).T

    def _create_interpolator(self, box: BoundingBox | None) -> KroneckerOperator:
        if box is None:
            return KroneckerOperator(self.interpolation_matrices, self.values)
        matrices = [matrix[rows] for matrix, rows in zip(self.interpolation_matrices, box, strict=True)]
        return KroneckerOperator(matrices, self.values)


def compute_antenna_field(
    mode: str,
    antennas: Antennas,
    wavenumber: complex,
    coordinates: Sequence[FloatArray],
    antenna_indices: slice = slice(None),
    min_distance: float = 1e-9,
) -> ComplexArray:
    """Return the fields (S, C, *points): p exp(ik u·r) of a plane wave, or Γ(r - r_s) p of a point source.

    The medium is unbounded.

    Args:
        coordinates: x, y(, z) in meters, which broadcast to the shape of the points.
        min_distance: in meters. A point nearer to a source counts as this far, so its field is finite.
    """
    ndim = len(coordinates)

    def split_components(vectors: FloatArray) -> list[FloatArray]:
        """Return each column of (S, n) vectors, shaped to broadcast against the points."""
        return [column.reshape(-1, *[1] * coordinates[0].ndim) for column in vectors[antenna_indices].T]

    polarization = split_components(antennas.get_polarizations(mode))
    if isinstance(antennas, Transmitters) and antennas.kind == "plane":
        direction = split_components(antennas.get_propagation_directions(ndim))
        axis_factors = [np.exp(1j * wavenumber * u * x) for u, x in zip(direction, coordinates, strict=True)]
        phase_factor = reduce(np.multiply, axis_factors)
        return np.stack([phase_factor * component for component in polarization], axis=1)
    position = split_components(antennas.get_positions(ndim))
    offsets = [x - origin for x, origin in zip(coordinates, position, strict=True)]
    return np.stack(KERNELS[mode].compute_field(wavenumber, offsets, polarization, min_distance), axis=1)


def find_chebyshev_intervals(
    setup: Setup, medium: Medium, grid: Grid, backend: Backend
) -> list[ChebyshevInterval]:
    """Return the extent of `grid` along each array axis, with the node count that the fields need."""
    half_lengths = grid.spacing * np.array(grid.shape) / 2
    center_distances = np.abs(setup.get_antenna_positions() - np.array(grid.center))[:, ::-1]
    edge_distances = np.maximum(center_distances - half_lengths, 0)
    antenna_distance = float(np.linalg.norm(edge_distances, axis=1).min())
    wavenumber = medium.wavenumber
    if environment := setup.environment:
        # Waves that a layer or the outside guides vary faster along the boundary; a conductor guides none.
        guided_wavenumbers = [k.real - k.imag for k in environment.compute_wavenumbers(medium.frequency)]
        wavenumber = complex(max([wavenumber.real, *guided_wavenumbers]), wavenumber.imag)
        corners = np.ix_(*(edges[[0, -1]] for edges in grid.get_cell_edges()))[::-1]
        if environment.compute_depth(setup.domain, corners).min() < -FACE_TOLERANCE:
            # A boundary within the grid ends the fields' analyticity, as an antenna does.
            antenna_distance = 0.0
    tolerance = _INTERPOLATION_TOLERANCE_FRACTION * backend.tolerance
    return [
        ChebyshevInterval(
            center, half_length, _estimate_node_count(half_length, antenna_distance, wavenumber, tolerance)
        )
        for center, half_length in zip(reversed(grid.center), half_lengths.tolist(), strict=True)
    ]


def sample_antenna_fields(
    setup: Setup,
    medium: Medium,
    nodes: Sequence[FloatArray],
    backend: Backend,
    min_distance: float = 1e-9,
) -> Tensor:
    """Return the transmitters' and then the receivers' fields, (T + R, C, *nodes), at each axis's nodes."""
    antenna_groups = (setup.transmitters, setup.receivers)
    antenna_counts = [antennas.count for antennas in antenna_groups]
    shape = (sum(antenna_counts), len(setup.components), *map(len, nodes))
    check_field_memory(math.prod(shape))
    values = torch.empty(shape, dtype=backend.dtype, device=backend.device)
    coordinates = list(np.ix_(*nodes))[::-1]
    chunk_size = max(_CHUNK_POINT_COUNT // values[0, 0].numel(), 1)
    for antennas, output in zip(antenna_groups, values.split(antenna_counts), strict=True):
        for start in range(0, antennas.count, chunk_size):
            indices = slice(start, start + chunk_size)
            if setup.environment:
                fields = compute_layered_fields(
                    LayeredMedium(setup, medium.frequency, medium.wavenumber),
                    antennas.get_positions(setup.ndim)[indices],
                    antennas.get_polarizations(setup.mode)[indices],
                    coordinates,
                    min_distance=min_distance,
                )
            else:
                fields = compute_antenna_field(
                    setup.mode, antennas, medium.wavenumber, coordinates, indices, min_distance
                )
            output[indices] = backend.to_complex(fields)
    return values


def _estimate_node_count(
    half_length: float, antenna_distance: float, wavenumber: complex, tolerance: float
) -> int:
    """Return the Chebyshev node count for a relative error of `tolerance`, by Bernstein's bound.

    On the ellipse of radius exp(t), which must exclude every antenna, the field grows by
    exp(|k| half_length sinh t), and the error falls by exp(-t) for each node. Loss adds the field's
    attenuation across the interval.
    """
    log_radii = math.asinh(antenna_distance / half_length) * _LOG_RADIUS_FRACTIONS + _MIN_LOG_RADIUS
    log_attenuation = 2 * wavenumber.imag * half_length
    log_growth = abs(wavenumber) * half_length * np.sinh(log_radii)
    node_counts = (log_attenuation - math.log(tolerance) + log_growth) / log_radii
    return math.ceil(node_counts.min())
