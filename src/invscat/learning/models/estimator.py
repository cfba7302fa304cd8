"""The base class of the networks that map scattered fields to the parameters of an image."""

from abc import ABC, abstractmethod
from threading import Lock
from typing import NamedTuple, Self

import torch
from cachetools import LRUCache
from torch import Tensor, nn

from invscat.learning.models.model_card import ModelCard
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.models.physics_layers import PhysicsLayers
from invscat.linalg.backend import Backend
from invscat.linalg.kronecker import KroneckerOperator, build_gaussian_matrix
from invscat.problem.grid import Grid

# Empirical: the blur's width in wavelengths sets how far from an object the errors are expected.
_HEURISTIC_BLUR_WAVELENGTHS = 0.1
# Empirical: it keeps the standard deviation of empty cells above 0.
_HEURISTIC_FLOOR = 0.002
# The order of magnitude alone. The model's uncertainty calibration corrects it.
_HEURISTIC_FACTOR = 0.1
# The model's own grid, and one that the user requests.
_CACHED_GRID_COUNT = 2
# Threads share the shipped models. A lock in each instance would prevent copying them.
_CACHE_LOCK = Lock()


class MaskedFields(NamedTuple):
    """Scattered fields (B, F, T, R), with a mask (F, T, R) that is True for the measured pairs."""

    fields: Tensor
    mask: Tensor


class Estimator(nn.Module, ABC):
    """The networks of one setup.

    Attributes:
        lower, upper: (K, 1, ...), the range of the parameters in the training scenes.
        region_mask: (*cells), 1 inside the imaging region.
        trained_pair_mask: (T, R), True for the pairs that the setup measures.
    """

    lower: Tensor
    upper: Tensor
    region_mask: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        setup = card.setup
        self.card = card
        self.grid = setup.get_image_grid()
        self.scaling = OutputScaling.from_ranges(setup, card.ranges, card.anisotropy)
        self.trained_pair_mask = setup.compute_measured_mask()
        channel_shape = (-1, *[1] * setup.ndim)
        buffers = {
            "lower": torch.from_numpy(self.scaling.lower).view(channel_shape),
            "upper": torch.from_numpy(self.scaling.upper).view(channel_shape),
            "region_mask": torch.from_numpy(setup.domain.compute_region_mask(self.grid)),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.float(), persistent=False)
        self._physics_cache: LRUCache[tuple[Grid, torch.device], PhysicsLayers] = LRUCache(_CACHED_GRID_COUNT)

    @classmethod
    def create_for_data(cls, card: ModelCard, noise_free: MaskedFields) -> Self:
        """Return an untrained estimator whose input normalisation is fitted to `noise_free` fields."""
        return cls(card)

    @property
    def device(self) -> torch.device:
        return self.region_mask.device

    @abstractmethod
    def estimate_parameters(self, data: MaskedFields, with_std: bool = True) -> tuple[Tensor, Tensor]:
        """Return the parameters (B, K, *cells) and their standard deviations, empty unless `with_std`."""

    @abstractmethod
    def get_weight_matrices(self, is_large_batch: bool) -> list[Tensor]:
        """Return the weights for which Muon's orthogonalised updates are worth their cost."""

    def get_physics(self, grid: Grid | None = None) -> PhysicsLayers:
        """Return the operators of a single-frequency setup on `grid`, by default the model's."""
        grid = grid or self.grid
        key = (grid, self.device)
        with _CACHE_LOCK:
            if key not in self._physics_cache:
                backend = Backend(device=self.device)
                self._physics_cache[key] = PhysicsLayers(self.card.setup, grid, self.scaling, backend)
            return self._physics_cache[key]

    def estimate_heuristic_std(self, parameters: Tensor, grid: Grid) -> Tensor:
        """Return a standard deviation ∝ √(blurred |parameters|), for a network that predicts none."""
        width = _HEURISTIC_BLUR_WAVELENGTHS * self.card.setup.shortest_wavelength / grid.spacing
        blur = KroneckerOperator((build_gaussian_matrix(size, width) for size in grid.shape), parameters)
        std = _HEURISTIC_FACTOR * (blur(parameters.abs()) + _HEURISTIC_FLOOR).sqrt()
        return std * self.get_physics(grid).region_mask
