"""A data set's fields, parameters and currents as tensors, cached on the training device if they fit."""

import math
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.output_scaling import OutputScaling
from invscat.linalg.backend import get_free_memory_bytes
from invscat.physics.field_interpolation import interpolate_to_cells
from invscat.problem.array_types import IntArray

# The rest of the free memory is left for the activations.
_MAX_MEMORY_FRACTION = 0.5
# Bounds the temporary copies while the cache is filled.
_CHUNK_BYTES = 2**24


class DeviceCache:
    """Serves scenes from the device's memory or, if the data set is too large for it, from the disk."""

    def __init__(self, dataset: DataSet, scaling: OutputScaling, device: torch.device) -> None:
        self._dataset = dataset
        self._scaling = scaling
        self._device = device
        self._tensors = self._load_all_scenes()

    def get_scenes(self, indices: IntArray) -> tuple[Tensor, Tensor]:
        """Return the flattened fields (B, F T R) and the parameters (B, K, *cells) of scenes (B,)."""
        if self._tensors is None:
            return self._read_scenes(indices)
        fields, parameters = self._tensors
        rows = torch.from_numpy(indices).to(self._device)
        return fields.index_select(0, rows), parameters.index_select(0, rows)

    def get_currents(self, indices: IntArray, frequency_index: int, transmitter_indices: IntArray) -> Tensor:
        """Return χE (B, S, C, *cells) of scenes (B,), each for its own transmitters (B, S)."""
        selection = (indices[:, None], frequency_index, transmitter_indices)
        if self._cached_domain_fields is None:
            stored = torch.from_numpy(self._domain_fields[selection]).to(self._device)
        else:
            stored = self._cached_domain_fields[selection]
        if "currents" in self._dataset.arrays:
            return stored
        setup = self._dataset.setup
        _, parameters = self.get_scenes(indices)
        matrix = self._scaling.build_contrast_matrix(setup.get_media()[frequency_index], setup.components)
        # Total fields are stored for TM alone, which has one component.
        factors = torch.from_numpy(matrix[0]).to(stored)
        contrast = (parameters.movedim(1, -1) * factors).sum(dim=-1)
        return interpolate_to_cells(stored, setup.get_image_grid()).mul_(contrast[:, None, None])

    @property
    def _domain_fields(self) -> NDArray:
        """The stored currents or else total fields, (scenes, F, T, C, ...)."""
        arrays = self._dataset.arrays
        return np.asarray(arrays["currents" if "currents" in arrays else "total_fields"])

    @cached_property
    def _cached_domain_fields(self) -> Tensor | None:
        """`_domain_fields` on a GPU on which they fit. A CPU reads them through the file's page cache."""
        stored = self._domain_fields
        if self._device.type == "cpu" or not self._fits_in_memory(stored.nbytes):
            return None
        cached = torch.empty(stored.shape, dtype=torch.complex64, device=self._device)
        chunk_size = math.ceil(_CHUNK_BYTES / stored[0].nbytes)
        for start in range(0, len(stored), chunk_size):
            chunk = slice(start, start + chunk_size)
            cached[chunk] = torch.tensor(stored[chunk], device=self._device)
        return cached

    def _fits_in_memory(self, byte_count: int) -> bool:
        return byte_count <= _MAX_MEMORY_FRACTION * get_free_memory_bytes(self._device)

    def _load_all_scenes(self) -> tuple[Tensor, Tensor] | None:
        scene_count = len(self._dataset)
        first_fields, first_parameters = self._read_scenes(np.arange(1))
        scene_bytes = first_fields.nbytes + first_parameters.nbytes
        if not self._fits_in_memory(scene_count * scene_bytes):
            return None
        fields = first_fields.new_empty(scene_count, *first_fields.shape[1:])
        parameters = first_parameters.new_empty(scene_count, *first_parameters.shape[1:])
        chunk_size = math.ceil(_CHUNK_BYTES / scene_bytes)
        for start in range(0, scene_count, chunk_size):
            stop = min(start + chunk_size, scene_count)
            fields[start:stop], parameters[start:stop] = self._read_scenes(np.arange(start, stop))
        return fields, parameters

    def _read_scenes(self, indices: IntArray) -> tuple[Tensor, Tensor]:
        fields = torch.from_numpy(np.asarray(self._dataset.arrays["scattered"])[indices]).flatten(1)
        parameters = self._scaling.encode_material(self._dataset.get_material(indices))
        return fields.to(self._device, torch.complex64), parameters.to(self._device)
