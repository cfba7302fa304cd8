"""The iterative solution of the Lippmann-Schwinger equation for the induced currents."""

from functools import cached_property
from types import EllipsisType

import torch
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.linalg.gmres import solve_gmres
from invscat.physics.coarsening import (
    choose_coarse_grid,
    exceeds_two_grid_contrast,
    is_unpreconditioned_cheaper,
)
from invscat.physics.green_operator import DomainGreenOperator
from invscat.physics.symmetric_system import SymmetricSystem
from invscat.physics.two_grid_preconditioner import TwoGridPreconditioner

type BoundingBox = tuple[slice, ...]
"""A range of cells along each axis, in array order."""

# Twenty cycles of GMRES at its longest restart length. GMRES stops earlier if a cycle stagnates.
_MAX_ITERATIONS = 3000
# Empirical: larger chunks of fields save calls, and smaller ones save memory and fit a CPU's cache.
_CPU_CHUNK_BYTES = 2**23
_GPU_CHUNK_BYTES = 2**28


def compute_chunk_size(item_bytes: int, device: torch.device) -> int:
    """Return how many fields of `item_bytes` each to process at once."""
    chunk_bytes = _CPU_CHUNK_BYTES if device.type == "cpu" else _GPU_CHUNK_BYTES
    return max(chunk_bytes // item_bytes, 1)


def find_bounding_box(contrast: Tensor) -> BoundingBox:
    """Return the smallest box outside which contrasts (B, C, *cells) are zero; one cell if all are zero."""
    support = (contrast != 0).flatten(0, 1).any(dim=0)
    box = []
    for axis in range(support.ndim):
        projection = support.movedim(axis, 0).flatten(1).any(dim=1)
        indices = projection.nonzero()[:, 0].tolist()
        box.append(slice(indices[0], indices[-1] + 1) if indices else slice(0, 1))
    return tuple(box)


def crop_to_box(values: Tensor, box: BoundingBox) -> Tensor:
    """Return the view of `values`, (..., *cells), on `box`."""
    index: tuple[EllipsisType | slice, ...] = (..., *box)
    return values[index]


class LippmannSchwingerSystem:
    """The equation w = χ(E_inc + G w) for a batch of contrasts (B, C or 1, *cells).

    It is solved on the contrasts' bounding box, as (I - αG') w = α E_inc with the polarizability
    α = χ / (1 + Lχ). Removing the depolarization L from G = G' - L I centers the spectrum in TE and 3D.
    The method is GMRES with a two-grid preconditioner. `SymmetricSystem` replaces both if any scene's
    contrast is too high for that preconditioner or, in TE and 3D, once GMRES has failed to converge.

    Args:
        source_count: how many incident fields each scene will be solved for, which sizes the preconditioner.
        tolerance: the relative residual of each solve.
    """

    @torch.inference_mode()
    def __init__(
        self, green: DomainGreenOperator, contrast: Tensor, source_count: int, tolerance: float
    ) -> None:
        self.box = find_bounding_box(contrast)
        self.green = green.crop(self.box)
        self._tolerance = tolerance
        self._source_count = source_count
        contrast = crop_to_box(contrast.detach(), self.box)
        self._polarizability = contrast / (1 + green.kernel.depolarization * contrast)
        self._uses_symmetric_form = any(exceeds_two_grid_contrast(green, scene) for scene in contrast)
        self._preconditioners = self._create_preconditioners(contrast, source_count)

    @torch.inference_mode()
    def solve_cropped_currents(self, incident: Tensor) -> Tensor:
        """Return w, (B, S, C, *box), for incident fields (B or 1, S, C, *box).

        Raises:
            ConvergenceError: if any solve does not reach the tolerance.
        """
        source_bytes = len(self._polarizability) * incident[0, 0].nbytes
        chunks = incident.split(compute_chunk_size(source_bytes, incident.device), dim=1)
        solutions = [self._solve_chunk(chunk) for chunk in chunks]
        return solutions[0] if len(solutions) == 1 else torch.cat(solutions, dim=1)

    def solve_currents(self, incident: Tensor) -> Tensor:
        """Return w, (B, S, C, *cells), for incident fields (B or 1, S, C, *cells) on the whole grid."""
        currents = incident.new_zeros((len(self._polarizability), *incident.shape[1:]))
        crop_to_box(currents, self.box).copy_(self.solve_cropped_currents(crop_to_box(incident, self.box)))
        return currents

    def _solve_chunk(self, incident: Tensor) -> Tensor:
        if not self._uses_symmetric_form:
            try:
                return self._solve_with_gmres(incident)
            except ConvergenceError:
                if self.green.kernel.component_count == 1:
                    raise
                # In a resonant object, the preconditioner can fail below its usual contrast limit.
                self._uses_symmetric_form = True
        return self._symmetric_system.solve_currents(
            incident, relative_tolerance=self._tolerance, max_iterations=_MAX_ITERATIONS
        )

    def _solve_with_gmres(self, incident: Tensor) -> Tensor:
        return solve_gmres(
            self._apply_matrix,
            self._polarizability[:, None] * incident,
            self._apply_preconditioner,
            relative_tolerance=self._tolerance,
            max_iterations=_MAX_ITERATIONS,
            is_flexible=not all(
                preconditioner.is_linear for preconditioner in self._preconditioners if preconditioner
            ),
        )

    @cached_property
    def _symmetric_system(self) -> SymmetricSystem:
        return SymmetricSystem(self.green, self._polarizability, self._source_count)

    def _create_preconditioners(
        self, contrast: Tensor, source_count: int
    ) -> list[TwoGridPreconditioner | None]:
        """Return each scene's preconditioner, or None where it would cost more time than it saves."""
        if self._uses_symmetric_form:
            return [None] * len(contrast)
        if len(contrast) > 1 and is_unpreconditioned_cheaper(self.green, contrast, source_count):
            return [None] * len(contrast)
        coarse_grids = [choose_coarse_grid(self.green, scene, source_count) for scene in contrast]
        return [
            None if coarse_grid is None else TwoGridPreconditioner(self.green, polarizability, coarse_grid)
            for polarizability, coarse_grid in zip(self._polarizability, coarse_grids, strict=True)
        ]

    def _apply_matrix(self, currents: Tensor) -> Tensor:
        """Return (I - αG') w."""
        return self.green.apply_nonlocal(currents).mul_(-self._polarizability[:, None]).add_(currents)

    def _apply_preconditioner(self, residual: Tensor) -> Tensor:
        if all(preconditioner is None for preconditioner in self._preconditioners):
            return residual
        scenes = [
            scene if preconditioner is None else preconditioner(scene)
            for preconditioner, scene in zip(self._preconditioners, residual, strict=True)
        ]
        return scenes[0][None] if len(scenes) == 1 else torch.stack(scenes)
