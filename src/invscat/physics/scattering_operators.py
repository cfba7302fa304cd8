"""The operators of one setup at one frequency on one grid."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from invscat.allocator import warm_allocator
from invscat.linalg.backend import Backend
from invscat.physics.antenna_fields import AntennaFields
from invscat.physics.boundary_reflection import create_reflection
from invscat.physics.derivatives import LinearMap, is_tracked
from invscat.physics.differentiable_solve import solve_induced_currents
from invscat.physics.green_functions import KERNELS
from invscat.physics.green_operator import DomainGreenOperator
from invscat.physics.lippmann_schwinger import (
    BoundingBox,
    LippmannSchwingerSystem,
    compute_chunk_size,
    crop_to_box,
)
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# Scenes in a batch share one bounding box. On a CPU, that costs more than batching saves unless a scene
# has at most this many field values. Empirical, like the batch size for such scenes.
_MAX_CPU_BATCHED_VALUES = 2**12
_CPU_BATCH_SIZE = 32


class ScatteringOperators:
    """The incident fields and the Green operators. No state is kept between solves.

    A `tolerance` argument is the relative residual of each solve, by default the backend's.

    Attributes:
        green: G_D, from currents to their field in the cells.
        antennas: the fields of `transmitters`, followed by those of `receivers`.
        coupling: k² times the cell volume. By reciprocity, G_S is this times the receivers' fields.
    """

    def __init__(
        self,
        setup: Setup,
        medium: Medium,
        grid: Grid,
        backend: Backend,
        antennas: AntennaFields | None = None,
    ) -> None:
        warm_allocator()
        self.medium = medium
        self.grid = grid
        self.backend = backend
        reflection = create_reflection(setup, medium, grid, backend)
        self.green = DomainGreenOperator(
            KERNELS[setup.mode], medium.wavenumber, grid.spacing, grid.shape, backend, reflection
        )
        if antennas is None:
            antennas = AntennaFields.from_setup(setup, medium, grid, backend)
        self.antennas = antennas
        self.transmitters = self.antennas[: setup.transmitters.count]
        self.receivers = self.antennas[setup.transmitters.count :]
        self.coupling = medium.wavenumber**2 * grid.cell_volume

    def radiate(self, currents: Tensor, box: BoundingBox | None = None) -> Tensor:
        """Return G_S w, (..., R), for currents (..., C, *cells) on the whole grid or on `box`."""
        return self.coupling * self.receivers.project_currents(currents, box)

    def radiate_adjoint(self, data: Tensor) -> Tensor:
        """Return G_Sᴴ d, (..., C, *cells), for data (..., R)."""
        return self.receivers.superpose(self.coupling * data.conj()).on_cells().conj_physical()

    def compute_sensitivity(self) -> Tensor:
        """Return Σ_t |E_t|² Σ_r |E_r|², (*cells), with each sum scaled to a maximum of 1."""
        transmitter_intensity = self._compute_relative_intensity(self.transmitters)
        return transmitter_intensity * self._compute_relative_intensity(self.receivers)

    def solve_currents(self, contrast: Tensor, tolerance: float | None = None) -> Tensor:
        """Return the transmitters' χE, (B, T, C, *cells), for contrasts (B, C or 1, *cells)."""
        incident = self.transmitters.on_cells()
        return self._solve_in_batches(lambda batch: self._solve_system(batch, incident, tolerance), contrast)

    def total_field(self, contrast: Tensor, incident: Tensor, tolerance: float | None = None) -> Tensor:
        """Return E, (B, S, C, *cells), for contrasts (B, C or 1, *cells) and fields (S, C, *cells)."""
        return self.green(self._solve_system(contrast, incident, tolerance)).add_(incident)

    def solve_scattered_fields(self, contrast: Tensor, tolerance: float | None = None) -> Tensor:
        """Return the scattered fields (B, T, R) of contrasts (B, C or 1, *cells), differentiably."""
        if is_tracked(contrast):
            currents = self._solve_system(contrast, self.transmitters.on_cells(), tolerance)
            return LinearMap.apply(currents, self.radiate, self.radiate_adjoint)
        return self._solve_in_batches(
            partial(self.solve_source_fields, sources=self.transmitters, tolerance=tolerance), contrast
        )

    def solve_source_fields(
        self, contrast: Tensor, sources: AntennaFields, tolerance: float | None
    ) -> Tensor:
        """Return the scattered fields (B, S, R) of S `sources`, solved in the contrasts' bounding box."""
        system = LippmannSchwingerSystem(
            self.green, contrast, len(sources), self._resolve_tolerance(tolerance)
        )
        source_bytes = self.green.kernel.component_count * crop_to_box(contrast[:, 0], system.box).nbytes
        chunk_size = compute_chunk_size(source_bytes, contrast.device)
        fields = []
        for start in range(0, len(sources), chunk_size):
            incident = sources[start : start + chunk_size].on_cells(system.box)
            fields.append(self.radiate(system.solve_cropped_currents(incident[None]), system.box))
        return torch.cat(fields, dim=1)

    def _resolve_tolerance(self, tolerance: float | None) -> float:
        return tolerance if tolerance else self.backend.tolerance

    def _compute_relative_intensity(self, antennas: AntennaFields) -> Tensor:
        intensity = antennas.sum_intensities(self.backend.to_real(torch.ones(len(antennas)))).sum(dim=0)
        return intensity / intensity.max()

    def _solve_system(self, contrast: Tensor, incident: Tensor, tolerance: float | None) -> Tensor:
        return solve_induced_currents(
            self.green, contrast, incident[None], self._resolve_tolerance(tolerance)
        )

    def _solve_in_batches(self, solve_batch: Callable[[Tensor], Tensor], contrast: Tensor) -> Tensor:
        """Return `solve_batch` of batches of scenes, concatenated in the order of `contrast`."""
        values_per_scene = len(self.transmitters) * self.green.kernel.component_count * self.grid.cell_count
        if contrast.is_cpu:
            batch_size = _CPU_BATCH_SIZE if values_per_scene <= _MAX_CPU_BATCHED_VALUES else 1
        else:
            batch_size = compute_chunk_size(values_per_scene * contrast.element_size(), contrast.device)
        order = _sort_by_extent(contrast) if 1 < batch_size < len(contrast) else torch.arange(len(contrast))
        outputs = torch.cat([solve_batch(contrast[indices]) for indices in order.split(batch_size)])
        return outputs[order.argsort()]


def _sort_by_extent(contrast: Tensor) -> Tensor:
    """Return the scene indices by ascending extent along x, so that a batch has a small bounding box."""
    column_mask = (contrast != 0).flatten(1, -2).any(dim=1)
    column_count = column_mask.shape[1]
    center_distances = (torch.arange(column_count, device=contrast.device) - column_count / 2).abs()
    return (column_mask * center_distances).amax(dim=1).argsort(stable=True).cpu()
