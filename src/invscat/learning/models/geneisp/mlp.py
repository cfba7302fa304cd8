"""The published current estimator: for each transmitter, an MLP of its scattered fields and a position."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from invscat.learning.models.coordinate_mlp import CoordinateMlp, encode_positions, stack_cell_centers
from invscat.learning.models.estimator import MaskedFields
from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.layers import get_weight_matrices
from invscat.learning.models.model_card import ModelCard
from invscat.problem.grid import Grid

# The output tanh saturates at this multiple of max |χ| E_inc. Empirical: it allows for focusing.
_MAX_RELATIVE_CURRENT = 3.0
# Whitening amplifies no component that is weaker than this relative noise. Empirical: a typical level.
_WHITENING_NOISE = 0.07
# Every position of every scene has a row of activations, so positions are evaluated in chunks.
# On a CPU they fit the cache. On a GPU, chunks only bound the memory, to about 2 GB.
_CPU_CHUNK_POINTS = 2**12
_GPU_CHUNK_POINTS = 2**18
# Below this, the overhead of each call dominates.
_MIN_POSITIONS_PER_CHUNK = 64


class _TransmitterMlp(CoordinateMlp):
    """Maps one transmitter's fields and a position to the real and imaginary parts of its current."""

    whitening: Tensor

    def __init__(self, card: ModelCard) -> None:
        setup = card.setup
        architecture = card.architecture
        input_size = 2 * setup.receivers.count
        super().__init__(
            condition_size=input_size,
            position_size=2 * setup.ndim * architecture.octaves,
            output_size=2 * len(setup.components),
            width=architecture.width,
            depth=architecture.depth,
        )
        self.register_buffer("whitening", torch.eye(input_size))

    def fit_whitening(self, fields: Tensor) -> None:
        """Set the whitening matrix from the second moments of noise-free fields (B, R)."""
        rows = torch.view_as_real(fields).flatten(1).double()
        variances, eigenvectors = torch.linalg.eigh(rows.T @ rows / len(rows))
        stds = (variances + _WHITENING_NOISE**2 * variances.mean()).sqrt()
        # The model file's half precision rounds the matrix, and bounds its entries.
        min_std = 1 / torch.finfo(torch.half).max
        self.whitening.copy_((eigenvectors / stds.clamp_min(min_std)).half())

    def whiten_fields(self, fields: Tensor, mask: Tensor, trained_mask: Tensor) -> Tensor:
        """Return the input (B, 2 R) for fields (B, R). A missing receiver gets its conditional mean."""
        whitened = torch.view_as_real(fields * mask).flatten(1) @ self.whitening
        is_missing = (trained_mask & ~mask).repeat_interleave(2)
        if not is_missing.any():
            return whitened
        # The most likely missing values minimise the norm of the whitened vector.
        missing_basis = torch.linalg.qr(self.whitening[is_missing].T).Q
        return whitened - whitened @ missing_basis @ missing_basis.T


class MlpCurrentEstimator(CurrentEstimator):
    """One independent coordinate MLP for each transmitter."""

    position_codes: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        self.networks = nn.ModuleList(_TransmitterMlp(card) for _ in range(card.setup.transmitters.count))
        self.register_buffer("position_codes", self._encode_cells(self.grid), persistent=False)

    @classmethod
    def create_for_data(cls, card: ModelCard, noise_free: MaskedFields) -> Self:
        estimator = cls(card).to(noise_free.fields.device)
        if card.architecture.whitened:
            transmitter_fields = noise_free.fields[:, 0].unbind(1)
            for network, fields in zip(estimator._list_networks(), transmitter_fields, strict=True):
                network.fit_whitening(fields / estimator.get_physics().field_scale)
        return estimator

    def estimate_currents(
        self, groups: Sequence[MaskedFields], transmitter_indices: Tensor, grid: Grid
    ) -> Tensor:
        position_codes = self.position_codes if grid == self.grid else self._encode_cells(grid)
        chunk_points = _CPU_CHUNK_POINTS if self.device.type == "cpu" else _GPU_CHUNK_POINTS
        chunk_size = max(chunk_points // len(transmitter_indices), _MIN_POSITIONS_PER_CHUNK)
        currents = self._evaluate_networks(groups, transmitter_indices, position_codes.split(chunk_size))
        return currents.unflatten(-1, grid.shape) * self.get_physics(grid).region_mask

    def estimate_cell_currents(
        self, groups: Sequence[MaskedFields], transmitter_indices: Tensor, cell_indices: Tensor
    ) -> Tensor:
        """Return the currents (B, S, C, P) in P cells (B, P) of the flattened image."""
        return self._evaluate_networks(groups, transmitter_indices, [self.position_codes[cell_indices]])

    def get_weight_matrices(self, is_large_batch: bool) -> list[Tensor]:
        return get_weight_matrices(*(network.hidden for network in self._list_networks()))

    def _list_networks(self) -> list[_TransmitterMlp]:
        """Return `networks` with their type, which a `ModuleList` does not keep."""
        return [network for network in self.networks if isinstance(network, _TransmitterMlp)]

    def _evaluate_networks(
        self, groups: Sequence[MaskedFields], transmitter_indices: Tensor, position_chunks: Sequence[Tensor]
    ) -> Tensor:
        """Return the currents (B, S, C, P). The rows of `transmitter_indices` (B, S) must be equal."""
        physics = self.get_physics()
        networks = self._list_networks()
        device = transmitter_indices.device
        trained_mask = torch.from_numpy(self.trained_pair_mask).to(device)
        # The activations of whole images for many transmitters would fill the memory, so they are recomputed.
        is_whole_image = position_chunks[0].ndim == 2
        is_large = is_whole_image and transmitter_indices.shape[1] > 1
        use_checkpoints = is_large and torch.is_grad_enabled()
        outputs = []
        for index in transmitter_indices[0].tolist():
            network = networks[index]
            with torch.autocast(device.type, enabled=False):
                group_inputs = [
                    network.whiten_fields(
                        fields[:, 0, index] / physics.field_scale, mask[0, index], trained_mask[index]
                    )
                    for fields, mask in groups
                ]
                inputs = torch.cat(group_inputs)
            evaluate = partial(checkpoint, network, use_reentrant=False) if use_checkpoints else network
            outputs.append(torch.cat([evaluate(inputs, chunk) for chunk in position_chunks], dim=1))
        bounded = torch.stack(outputs, dim=1).tanh()
        currents = torch.view_as_complex(bounded.unflatten(-1, (-1, 2))).mT
        return currents * (_MAX_RELATIVE_CURRENT * physics.max_contrast)

    def _encode_cells(self, grid: Grid) -> Tensor:
        return encode_positions(stack_cell_centers(grid), self.card.architecture.octaves).to(self.region_mask)
