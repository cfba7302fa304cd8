"""From estimated currents to an image: χ = w / E for each transmitter, then the mean over transmitters."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from invscat.learning.models.estimator import Estimator, MaskedFields
from invscat.problem.grid import Grid

# As in the paper, a transmitter's relative permittivity may exceed the training range by this much.
_PERMITTIVITY_MARGIN = 0.1


class CurrentEstimator(Estimator):
    """The base class of the estimators whose networks predict the induced currents w = χE."""

    @abstractmethod
    def estimate_currents(
        self, groups: Sequence[MaskedFields], transmitter_indices: Tensor, grid: Grid
    ) -> Tensor:
        """Return w (B, S, C, *cells), divided by the physics' `field_scale`.

        Args:
            groups: the B scenes, grouped by their mask.
            transmitter_indices: (B, S).
        """

    def solve_parameters(self, currents: Tensor, transmitter_indices: Tensor, grid: Grid) -> Tensor:
        """Return the parameters (B, S, K, *cells) that each transmitter's current implies, unbounded."""
        physics = self.get_physics(grid)
        total_fields = physics.compute_total_field(currents, transmitter_indices)
        return physics.fit_parameters(currents, total_fields, damping=self.card.architecture.guard)

    def clamp_parameters(self, parameters: Tensor) -> Tensor:
        """Return parameters (..., K, *cells) within the training range, plus the paper's margin above it."""
        return parameters.clamp(
            self.lower, self.upper + _PERMITTIVITY_MARGIN / self.scaling.permittivity_scale
        )

    def fuse_transmitters(self, data: MaskedFields, grid: Grid) -> tuple[Tensor, Tensor]:
        """Return the mean parameters (B, K, *cells) of the transmitters with data, and their currents."""
        has_data = data.mask[0].any(dim=1)
        transmitter_indices = torch.nonzero(has_data).T.expand(len(data.fields), -1)
        currents = self.estimate_currents([data], transmitter_indices, grid)
        parameters = self.solve_parameters(currents, transmitter_indices, grid)
        return self.clamp_parameters(parameters).mean(dim=1), currents

    def estimate_parameters(self, data: MaskedFields, with_std: bool = True) -> tuple[Tensor, Tensor]:
        parameters, _ = self.fuse_transmitters(data, self.grid)
        return parameters, self.estimate_heuristic_std(parameters if with_std else parameters[:0], self.grid)
