"""Scattered fields with a controlled discretization error, which is estimated from successive grids."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from invscat.errors import InputError
from invscat.linalg.backend import Backend
from invscat.physics.coarsening import estimate_phase_delay
from invscat.physics.lippmann_schwinger import find_bounding_box
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.resampling import compute_permittivity_ratios, resample_image, transfer_scene_contrasts
from invscat.physics.two_grid_preconditioner import compute_contrast_magnitude
from invscat.problem.array_types import FloatArray
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# The error is proportional to spacing^order. The order is 2 for smooth fields, and 4/3 where the field is
# singular at the right-angled corners of a high contrast. The error estimate uses the lower order, and the
# choice of the next grid the higher.
_MIN_ORDER = 4 / 3
_MAX_ORDER = 2
# The smallest ratio of two grids' spacings at which their difference is a usable estimate. Empirical.
_MIN_REFINEMENT_RATIO = 1.5
# In TE and 3D, averaging onto the coarse grid enlarges an object, and unresolved corners shrink it. The two
# can cancel: the error of a cylinder of ε = 33 on 28 cells is 6 times its estimate. So above this
# permittivity ratio, an object narrower than this cell count is compared with a finer grid. Empirical.
_MAX_COARSE_ESTIMATE_PERMITTIVITY_RATIO = 5.0
_MIN_COARSE_ESTIMATE_CELLS = 48
# The a priori bound of TM scenes needs these limits, outside which a resonance amplifies the error or the
# measured fields may all lie in a null. They and its safety factor are empirical, from random scenes.
_MAX_BOUNDED_PHASE_DELAY = 4.0
_MAX_BOUNDED_PERMITTIVITY_RATIO = 2.5
_MIN_BOUNDED_PAIR_COUNT = 16
_BOUND_SAFETY_FACTOR = 1.25
# The relative residual of the coarse solve, as a fraction of the tolerance, which makes it negligible.
_COARSE_RESIDUAL_FRACTION = 0.02


class RefiningSolver:
    """Solves contrasts (B, C or 1, *cells) that are uniform in each cell of `scene_grid`, at one frequency.

    Fields are returned on the CPU, shaped (B, T, R).
    """

    def __init__(self, setup: Setup, medium: Medium, scene_grid: Grid, backend: Backend) -> None:
        self._cache = FrequencyOperatorCache(setup, medium, backend)
        self._scene_grid = scene_grid
        self._is_scalar = len(setup.components) == 1
        self._measured_mask = torch.from_numpy(setup.compute_measured_mask())

    def solve_on_grid(self, contrasts: Tensor, grid: Grid) -> Tensor:
        """Return the fields as computed on `grid`, which may be finer or coarser than the scenes'."""
        solver_contrasts = transfer_scene_contrasts(
            contrasts, self._scene_grid, grid, is_scalar=self._is_scalar
        )
        return self._cache.get_operators(grid).solve_scattered_fields(solver_contrasts).cpu()

    def solve_to_tolerance(
        self, contrasts: Tensor, grid: Grid, tolerance: float
    ) -> tuple[Tensor, FloatArray]:
        """Return the fields and their estimated relative errors (B,), none above `tolerance`.

        The first estimate is an a priori bound if that suffices. Otherwise it compares `grid`, a subdivision
        of the scenes', with cells twice as wide.

        Raises:
            InputError: if `tolerance` needs a grid above the size limits.
        """
        subdivision_count = round(self._scene_grid.spacing / grid.spacing)
        fields = self.solve_on_grid(contrasts, grid)
        errors = np.array([self._compute_error_bound(contrast, grid) for contrast in contrasts])
        indices = np.flatnonzero(errors > tolerance).tolist()
        if indices:
            coarse_fields = self._solve_on_coarse_grid(contrasts[indices], grid, tolerance)
            errors[indices] = self._estimate_errors(fields[indices], coarse_fields, refinement_ratio=2)
        errors[[self._needs_finer_grid(contrast, subdivision_count) for contrast in contrasts]] = math.inf
        for index in np.flatnonzero(errors > tolerance):
            scene = slice(index, index + 1)
            fields[scene], errors[index] = self._refine_scene(
                contrasts[scene], fields[scene], errors[index], subdivision_count, tolerance
            )
        return fields, errors

    def _compute_error_bound(self, contrast: Tensor, grid: Grid) -> float:
        """Return a bound on the relative error of a weak TM scene (1, *cells), and infinity for any other.

        The midpoint rule omits h²∇²/24 of the product of two antennas' fields. Its spatial frequencies reach
        2 √(k²ε + 1/d²) at a distance d from the antennas, which gives h² (k²ε + 1/d²) / 6.
        """
        if not self._is_scalar or self._measured_mask.count_nonzero() < _MIN_BOUNDED_PAIR_COUNT:
            return math.inf
        magnitude = compute_contrast_magnitude(contrast)
        if not magnitude.any():
            return 0.0
        wavenumber = abs(self._cache.medium.wavenumber)
        permittivity_ratio = float(compute_permittivity_ratios(contrast[None]))
        phase_delay = estimate_phase_delay(wavenumber * self._scene_grid.spacing, magnitude)
        antenna_distance = self._cache.relative_antenna_distance * self._scene_grid.longest_side
        is_weak = (
            permittivity_ratio <= _MAX_BOUNDED_PERMITTIVITY_RATIO and phase_delay <= _MAX_BOUNDED_PHASE_DELAY
        )
        if not is_weak or antenna_distance <= 0:
            return math.inf
        squared_frequency = wavenumber**2 * permittivity_ratio + antenna_distance**-2
        return _BOUND_SAFETY_FACTOR * grid.spacing**2 * squared_frequency / 6

    def _solve_on_coarse_grid(self, contrasts: Tensor, grid: Grid, tolerance: float) -> Tensor:
        """Return the fields on cells twice as wide as those of `grid`.

        The contrasts are averaged: their cosine modes would reproduce the fields on `grid`, error included.
        """
        coarse_shape = tuple(math.ceil(length / 2) for length in grid.shape)
        coarse_grid = replace(grid, shape=coarse_shape, spacing=2 * grid.spacing)
        coarse_contrasts = resample_image(contrasts, self._scene_grid, coarse_grid)
        solve_tolerance = max(_COARSE_RESIDUAL_FRACTION * tolerance, self._cache.backend.tolerance)
        operators = self._cache.get_operators(coarse_grid)
        return operators.solve_scattered_fields(coarse_contrasts, solve_tolerance).cpu()

    def _needs_finer_grid(self, contrast: Tensor, subdivision_count: int) -> bool:
        """Return whether a coarser grid may underestimate the error of one scene (C or 1, *cells)."""
        if self._is_scalar:
            return False
        if compute_permittivity_ratios(contrast[None]) <= _MAX_COARSE_ESTIMATE_PERMITTIVITY_RATIO:
            return False
        width_in_cells = max(cells.stop - cells.start for cells in find_bounding_box(contrast[None]))
        return subdivision_count * width_in_cells < _MIN_COARSE_ESTIMATE_CELLS

    def _refine_scene(
        self, contrast: Tensor, fields: Tensor, error: float, subdivision_count: int, tolerance: float
    ) -> tuple[Tensor, float]:
        """Subdivide one scene's bounding box until `error`, the estimate for `fields`, meets `tolerance`."""
        box_grid = self._scene_grid.crop_to_box(find_bounding_box(contrast))
        # The first estimate includes the error of averaging the scene, so it would overstate this ratio.
        refinement_ratio = _MIN_REFINEMENT_RATIO
        while error > tolerance:
            next_count = math.ceil(refinement_ratio * subdivision_count)
            try:
                grid = box_grid.subdivide_cells(next_count)
            except InputError as limit_error:
                raise InputError(
                    f"the fields at {self._cache.medium.frequency:g} Hz have an estimated error of "
                    f"{error:.1%}, and `tolerance={tolerance:g}` takes {limit_error} To accept a larger "
                    "error, raise `tolerance=`, or fix the grid with `cells=`."
                ) from limit_error
            coarse_fields = fields
            fine_contrast = resample_image(contrast, self._scene_grid, grid)
            fields = self._cache.create_operators(grid).solve_scattered_fields(fine_contrast).cpu()
            error = self._estimate_errors(fields, coarse_fields, next_count / subdivision_count).item()
            subdivision_count = next_count
            refinement_ratio = max((error / tolerance) ** (1 / _MAX_ORDER), _MIN_REFINEMENT_RATIO)
        return fields, error

    def _estimate_errors(self, fields: Tensor, coarse_fields: Tensor, refinement_ratio: float) -> FloatArray:
        """Return Richardson's estimate ‖fine - coarse‖ / ((ratio^order - 1) ‖fine‖) of each scene."""
        difference_norms = self._compute_measured_norms(fields - coarse_fields)
        field_norms = self._compute_measured_norms(fields)
        relative_differences = torch.where(field_norms > 0, difference_norms / field_norms, 0)
        return relative_differences.numpy() / (refinement_ratio**_MIN_ORDER - 1)

    def _compute_measured_norms(self, fields: Tensor) -> Tensor:
        return fields[:, self._measured_mask].to(torch.complex128).norm(dim=1)
