"""The fast current estimator: one backbone evaluation for each scene, shared by all transmitters."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from invscat.learning.models.direct import EncoderDecoderEstimator
from invscat.learning.models.estimator import MaskedFields
from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.layers import scale_initial_weights
from invscat.learning.models.model_card import ModelCard
from invscat.learning.models.pca_encoder import PcaEncoder
from invscat.physics.field_interpolation import interpolate_to_cells
from invscat.problem.grid import Grid

# Empirical: with a larger factor, single optimiser steps change the fields too much.
_ENVELOPE_FACTOR = 0.05


class SharedBackboneEstimator(EncoderDecoderEstimator, CurrentEstimator):
    """Predicts w_t = χ (E_inc,t + carrier_t a_t) for each transmitter t.

    The contrast χ is sharp and common to all transmitters. The complex envelope a_t of the scattered field is
    smooth, so `to_waves` predicts it on a few interpolation nodes.
    """

    def __init__(self, card: ModelCard, encoder: PcaEncoder | None = None) -> None:
        super().__init__(card, encoder)
        setup = card.setup
        node_shape = [card.architecture.nodes] * setup.ndim
        self._envelope_shape = (setup.transmitters.count, len(setup.components), *node_shape, 2)
        self.to_waves = scale_initial_weights(
            nn.Linear(card.architecture.width, math.prod(self._envelope_shape))
        )

    def get_weight_matrices(self, is_large_batch: bool) -> list[Tensor]:
        # The physics layers cost more than orthogonalising the backbone's updates, at any batch size.
        return self.network.get_weight_matrices(include_backbone=True)

    def estimate_currents(
        self, groups: Sequence[MaskedFields], transmitter_indices: Tensor, grid: Grid
    ) -> Tensor:
        parameters, _, features = self.network(self.encoder.encode_groups(groups))
        outputs = self.to_waves(rms_norm(features, features.shape[-1:])).unflatten(1, self._envelope_shape)
        scene_indices = torch.arange(len(transmitter_indices))[:, None]
        node_values = outputs[scene_indices, transmitter_indices].float() * _ENVELOPE_FACTOR
        with torch.autocast(features.device.type, enabled=False):
            physics = self.get_physics(grid)
            parameters = parameters.float()
            if grid != self.grid:
                parameters = interpolate_to_cells(parameters, self.grid, grid)
            envelopes = interpolate_to_cells(torch.view_as_complex(node_values), self.grid, grid)
            scattered = physics.carriers[transmitter_indices] * envelopes
            total_fields = physics.incident[transmitter_indices] + scattered
            return physics.compute_contrast(parameters * physics.region_mask) * total_fields
