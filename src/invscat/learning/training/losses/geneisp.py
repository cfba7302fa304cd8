"""GenEISP's three losses: on the current, on the permittivity that it implies, and on its scattered field."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.geneisp.mlp import MlpCurrentEstimator
from invscat.learning.training.batch import Batch
from invscat.learning.training.config import SamplingAndLossConfig
from invscat.learning.training.losses.terms import compute_mean_power, compute_relative_rmse_loss

# The paper's weights are 100, 1e-3 and 1e-7, for cell currents in amperes and the fields of 1 A sources.
# These are the same, times 1000, for currents χE and fields relative to the RMS incident field.
# "relative" is the relative RMSE of the permittivity, which the paper lacks. With the weight of the squared
# error that it replaces, it dominates the other terms.
LOSS_WEIGHTS = {"current": 0.81, "permittivity": 1.0, "relative": 1.0, "scattering": 1.61}
# Only the current loss can be evaluated on sampled cells. An MLP that samples cells gets the other losses in
# the final fraction of the run, on one scene in this many. Empirical: whole images are far more costly.
_FINAL_PHASE_FRACTION = 0.05
_FULL_IMAGE_SUBSET_DIVISOR = 64
# Without the permittivity loss, this many scenes of a batch give the loss curve its training error.
_MONITORED_SCENE_COUNT = 2


class CurrentObjective(nn.Module):
    def __init__(self, estimator: CurrentEstimator, config: SamplingAndLossConfig) -> None:
        super().__init__()
        self.estimator = estimator
        self._config = config

    def forward(
        self, batch: Batch, completed_fraction: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor | None]:
        """Return the loss and, if the step computes images, their mean relative RMSE."""
        estimator = self.estimator
        cell_count = self._config.sampled
        if not cell_count or not isinstance(estimator, MlpCurrentEstimator):
            return self._compute_full_image_loss(batch, self._config.losses)
        global_indices = rng.integers(estimator.grid.cell_count, size=(batch.global_size, cell_count))
        cell_indices = torch.from_numpy(batch.select_shard_rows(global_indices))
        gather_indices = cell_indices.to(batch.transmitter_indices)[:, None, None]
        true_currents = batch.currents.flatten(3).take_along_dim(gather_indices, dim=3)
        currents = estimator.estimate_cell_currents(batch.groups, batch.transmitter_indices, cell_indices)
        current_errors = currents - true_currents / estimator.get_physics().field_scale
        loss = LOSS_WEIGHTS["current"] * compute_mean_power(current_errors)
        other_losses = [name for name in self._config.losses if name != "current"]
        if completed_fraction < 1 - _FINAL_PHASE_FRACTION or not other_losses:
            return loss, None
        scene_count, subset_weight = batch.compute_subset_size(_FULL_IMAGE_SUBSET_DIVISOR)
        image_loss, error = self._compute_full_image_loss(
            batch.select_first_scenes(scene_count), other_losses
        )
        return loss + subset_weight * image_loss, error

    def _compute_full_image_loss(self, batch: Batch, loss_names: Sequence[str]) -> tuple[Tensor, Tensor]:
        estimator = self.estimator
        grid = estimator.grid
        currents = estimator.estimate_currents(batch.groups, batch.transmitter_indices, grid)
        has_image_loss = "permittivity" in loss_names or "relative" in loss_names
        scenes = slice(None if has_image_loss else _MONITORED_SCENE_COUNT)
        truth = batch.parameters[scenes]
        field_scale = estimator.get_physics().field_scale
        with torch.autocast(currents.device.type, enabled=False):
            unbounded = estimator.solve_parameters(currents[scenes], batch.transmitter_indices[scenes], grid)
            parameters = estimator.clamp_parameters(unbounded)
            loss_functions = {
                "current": lambda: compute_mean_power(currents - batch.currents / field_scale),
                "permittivity": lambda: self._compute_permittivity_loss(parameters, truth),
                "relative": lambda: self._compute_relative_loss(unbounded, truth),
                "scattering": lambda: self._compute_scattering_loss(currents, batch),
            }
            weighted_terms = [LOSS_WEIGHTS[name] * loss_functions[name]() for name in sorted(set(loss_names))]
        error = compute_relative_rmse_loss(parameters.detach().mean(dim=1), truth, estimator).mean()
        return torch.stack(weighted_terms).sum(), error

    def _compute_permittivity_loss(self, parameters: Tensor, truth: Tensor) -> Tensor:
        """Return the mean of (ε - ε_true)², for each transmitter's parameters (B, S, K, *cells)."""
        return (parameters - truth[:, None]).square().mean() * self.estimator.scaling.permittivity_scale**2

    def _compute_relative_loss(self, parameters: Tensor, truth: Tensor) -> Tensor:
        """Return the mean relative RMSE of each transmitter's parameters (B, S, K, *cells)."""
        repeated_truth = truth.repeat_interleave(parameters.shape[1], dim=0)
        return compute_relative_rmse_loss(parameters.flatten(0, 1), repeated_truth, self.estimator).mean()

    def _compute_scattering_loss(self, currents: Tensor, batch: Batch) -> Tensor:
        """Return the mean of |G_S w - measured|², with 0 for the pairs that the setup excludes."""
        physics = self.estimator.get_physics()
        indices = batch.transmitter_indices
        fields = torch.cat([group.fields[:, 0] for group in batch.groups])
        mask = torch.from_numpy(self.estimator.trained_pair_mask).to(fields.device)[indices]
        measured = fields.take_along_dim(indices[..., None], dim=1) / physics.field_scale
        return compute_mean_power((physics.operators.radiate(currents) - measured) * mask)
