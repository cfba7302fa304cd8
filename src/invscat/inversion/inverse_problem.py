"""Everything that a method needs to estimate one scene, in one immutable object."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

from torch import Tensor

from invscat.inversion.forward_solution import ForwardSolution
from invscat.inversion.frequency_data import (
    FrequencyData,
    compute_expected_misfit,
    compute_misfit_limit,
    has_signal,
    list_frequencies,
)
from invscat.inversion.linearization import Linearization
from invscat.inversion.parameterization import MaterialParameterization
from invscat.problem.grid import Grid
from invscat.problem.material import Material
from invscat.problem.setup import Setup

# Along the longest side of a coarse grid, by dimension: fewer cells cannot outline an object.
_MIN_COARSE_CELL_COUNT = {2: 24, 3: 12}
# Rounding up to a multiple gives fast FFT lengths.
_COARSE_CELL_COUNT_MULTIPLE = 4


@dataclass(frozen=True, eq=False)
class InverseProblem:
    """Find the parameters p, within their bounds, for which F_f(p) ≈ d_f at every frequency f.

    If the parameterization has a baseline, p is the change from that scene, and d_f and F_f(p) are the
    changes of the fields.

    Attributes:
        frequency_data: the data d_f, with their masks, noise model and operators; one item for each
            frequency of each measurement.
        parameterization: the grid, scaling and bounds of p, and its conversion to a material.
    """

    frequency_data: tuple[FrequencyData, ...]
    parameterization: MaterialParameterization
    _cache: dict[Hashable, object] = field(default_factory=dict, repr=False)

    @classmethod
    def from_data(
        cls,
        frequency_data: Sequence[FrequencyData],
        grid: Grid,
        anisotropy: str = "none",
        baseline: Material | None = None,
    ) -> Self:
        """Return the problem of estimating a material on `grid` from `frequency_data`."""
        operator_caches = [data.operator_cache for data in frequency_data]
        parameterization = MaterialParameterization.from_operators(operator_caches, grid, anisotropy)
        if baseline is not None:
            parameterization = parameterization.with_baseline(baseline)
        return cls(tuple(frequency_data), parameterization)

    @property
    def baseline(self) -> Tensor | None:
        """The parameters of the known scene whose change is sought, if there is one."""
        return self.parameterization.baseline

    @property
    def grid(self) -> Grid:
        """The cells of the parameters."""
        return self.parameterization.grid

    @property
    def setup(self) -> Setup:
        """The setup of the first measurement. All measurements share its domain and background."""
        return self.frequency_data[0].setup

    @property
    def frequencies(self) -> list[float]:
        """The distinct frequencies in hertz, ascending."""
        return list_frequencies(self.frequency_data)

    @property
    def shortest_wavelength(self) -> float:
        """In the background, in metres."""
        return min(data.medium.wavelength for data in self.frequency_data)

    @property
    def cells_per_wavelength(self) -> float:
        """The parameters' cells in the shortest background wavelength."""
        return self.shortest_wavelength / self.grid.spacing

    @property
    def expected_misfit(self) -> float:
        """The relative misfit of a correct image, from the noise model."""
        return compute_expected_misfit(self.frequency_data)

    @property
    def misfit_limit(self) -> float:
        """The largest relative misfit that the noise model can explain."""
        return compute_misfit_limit(self.frequency_data)

    @property
    def has_signal(self) -> bool:
        """False if noise alone explains the data: they show no object, or no change from the baseline."""
        return has_signal(self.frequency_data)

    def decode_baseline(self, grid: Grid) -> Material | None:
        """Return the baseline on `grid`, resampled in the same way as an estimate; None if there is none."""
        if self.baseline is None:
            return None
        return self.parameterization.decode_material(self.parameterization.create_zeros(), grid)

    def linearize(
        self,
        parameters: Tensor,
        *,
        solver_grid: Grid | None = None,
        solutions: Sequence[ForwardSolution] = (),
    ) -> Linearization:
        """Solve the forward problem for `parameters` (K, *cells), and return the misfit with its derivatives.

        Each frequency is weighted by the inverse variance of its samples, so the cost is the negative
        log-likelihood.

        Args:
            solver_grid: by default, each frequency has the coarsest grid that its errors allow.
            solutions: each frequency's forward solution, if it has been solved in a batch of scenes.

        Raises:
            ConvergenceError: if a forward solve fails.
        """
        weights = [1 / data.compute_variance() for data in self.frequency_data]
        grids = [solver_grid] * len(weights) if solver_grid else []
        return Linearization(
            self.frequency_data,
            self.parameterization,
            parameters,
            grids=grids,
            weights=weights,
            solutions=solutions,
        )

    def get_cached[T](self, create: Callable[[Self], T]) -> T:
        """Return `create(self)`, which runs once for the same data among the problems of `with_data`."""
        key = (create, self.frequency_data, self.parameterization)
        if key not in self._cache:
            self._cache[key] = create(self)
        return cast("T", self._cache[key])

    def with_data(self, frequency_data: Sequence[FrequencyData]) -> Self:
        """Return the problem of the same parameters for other data, such as a subset of the frequencies."""
        return replace(self, frequency_data=tuple(frequency_data))

    def coarsen_grid(self, cells_per_wavelength: float) -> Self:
        """Return the problem on a grid with about this many cells per shortest background wavelength."""
        wavelength_count = max(data.operator_cache.domain_size_in_wavelengths for data in self.frequency_data)
        cell_count = max(cells_per_wavelength * wavelength_count, _MIN_COARSE_CELL_COUNT[self.grid.ndim])
        multiple = _COARSE_CELL_COUNT_MULTIPLE
        grid = self.grid.create_covering_grid(multiple * math.ceil(cell_count / multiple))
        return self.from_data(
            self.frequency_data, grid, self.parameterization.anisotropy, self.decode_baseline(grid)
        )
