"""The operators of one setup at one frequency, cached for all methods and scenes."""

import math
from functools import cached_property

from cachetools import LRUCache
from torch import Tensor

from invscat.linalg.backend import Backend
from invscat.physics.antenna_fields import (
    AntennaFields,
    ChebyshevInterval,
    find_chebyshev_intervals,
    sample_antenna_fields,
)
from invscat.physics.field_basis import IncidentFieldBasis, compute_field_basis
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# Empirical: a reconstruction alternates between a few solver grids, and each cached one costs memory.
_MAX_CACHED_GRIDS = 6
# By dimension: with more Chebyshev nodes per side, samples for all grids would take too much memory.
_MAX_NODE_COUNT = {2: 512, 3: 64}


class FrequencyOperatorCache:
    """Builds one frequency's operators on first use, and keeps those of the most recently used grids."""

    def __init__(self, setup: Setup, medium: Medium, backend: Backend) -> None:
        setup.validate_field_model()
        self.setup = setup
        self.medium = medium
        self.backend = backend
        self._operators: LRUCache[Grid, ScatteringOperators] = LRUCache(_MAX_CACHED_GRIDS)

    @property
    def domain_size_in_wavelengths(self) -> float:
        """The domain's longest side, in background wavelengths."""
        return max(self.setup.domain.size) / self.medium.wavelength

    @cached_property
    def relative_antenna_distance(self) -> float:
        """The distance from the region to the nearest antenna, divided by the domain's longest side."""
        distances = self.setup.domain.compute_signed_distance(list(self.setup.get_antenna_positions().T))
        return float(distances.min()) / max(self.setup.domain.size)

    @cached_property
    def field_basis(self) -> IncidentFieldBasis:
        return compute_field_basis(self.setup, self.medium, self.backend, self._create_antenna_fields)

    def get_operators(self, grid: Grid) -> ScatteringOperators:
        """Return the incident fields, G_D and G_S on `grid`."""
        operators = self._operators.get(grid)
        if operators is None:
            operators = self.create_operators(grid)
            self._operators[grid] = operators
        return operators

    def create_operators(self, grid: Grid) -> ScatteringOperators:
        """Return the operators of a grid that is used once, without keeping them."""
        return ScatteringOperators(
            self.setup, self.medium, grid, self.backend, self._create_antenna_fields(grid)
        )

    def _create_antenna_fields(self, grid: Grid) -> AntennaFields:
        if self._antenna_samples is None:
            return AntennaFields.from_setup(self.setup, self.medium, grid, self.backend)
        return AntennaFields.from_samples(*self._antenna_samples, grid)

    @cached_property
    def _antenna_samples(self) -> tuple[Tensor, list[ChebyshevInterval]] | None:
        """The fields at Chebyshev nodes, shared by all grids; None if nearby antennas need too many nodes."""
        cell_count = min(self.setup.compute_resolving_cell_count(), _MAX_NODE_COUNT[self.setup.ndim])
        grid = self.setup.domain.create_covering_grid(cell_count)
        intervals = find_chebyshev_intervals(self.setup, self.medium, grid, self.backend)
        if math.prod(interval.node_count for interval in intervals) > grid.cell_count:
            return None
        nodes = [interval.compute_nodes() for interval in intervals]
        return sample_antenna_fields(self.setup, self.medium, nodes, self.backend), intervals


def create_operator_caches(setup: Setup, backend: Backend) -> list[FrequencyOperatorCache]:
    """Return an empty cache for each of the setup's frequencies."""
    return [FrequencyOperatorCache(setup, medium, backend) for medium in setup.get_media()]
