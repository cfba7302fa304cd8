"""Batches from a data set, augmented with the setup's symmetries, new noise and dropout of pairs."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from invscat.errors import InputError
from invscat.learning.datasets.scene_generators import MAX_VALIDATION_SCENES
from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.estimator import MaskedFields
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.training.augmentation import MAX_NOISE, add_measurement_errors, sample_dropout_mask
from invscat.learning.training.batch import Batch
from invscat.learning.training.config import SamplingAndLossConfig
from invscat.learning.training.device_cache import DeviceCache
from invscat.problem.array_types import FloatArray, IntArray
from invscat.problem.setup import Setup
from invscat.problem.setup_mapping import SetupMapping, find_setup_mapping, find_symmetric_mappings

# Empirical: noise relative to all of a ring's fields is about this much higher for its weakest transmitter.
_NOISE_MARGIN = 1.3
# At most one scene in this many is held out for validation.
_VALIDATION_DIVISOR = 10
# Leaves two scenes for validation.
_MIN_SCENE_COUNT = 2 * _VALIDATION_DIVISOR
# Scenes are sampled in blocks of consecutive indices, which a disk reads far faster than single ones.
_MAX_BLOCK_SIZE = 8
# A small batch takes shorter blocks, to keep about this many independent samples.
_MIN_BLOCK_COUNT = 16
# The masks come from a fixed pool, since the encoder computes an eigendecomposition for each.
_DROPOUT_MASK_COUNT = 64


class BatchSampler:
    """Samples the scenes of a data set for `setup`, whose antennas may be a subset of the data set's.

    Attributes:
        validation_count: the number of scenes at the start of the data set that are held out.
        mask: (F, T, R), True for the measured pairs.
    """

    def __init__(
        self,
        dataset: DataSet,
        setup: Setup,
        scaling: OutputScaling,
        config: SamplingAndLossConfig,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        _validate_dataset(dataset, config)
        self.config = config
        self.validation_count = min(MAX_VALIDATION_SCENES, len(dataset) // _VALIDATION_DIVISOR)
        self.training_count = len(dataset) - self.validation_count
        self._dataset = dataset
        self._scaling = scaling
        self._device = device
        self._seed = seed
        try:
            self._identity_mapping = find_setup_mapping(setup, dataset.setup)
        except InputError as error:
            raise InputError(
                f"it does not hold the fields of the given `setup=`, in which {error}."
            ) from error
        symmetries = find_symmetric_mappings(setup, dataset.setup) if dataset.is_symmetric else []
        symmetries = [symmetry for symmetry in symmetries if scaling.find_channel_order(symmetry)]
        self._symmetries = symmetries or [self._identity_mapping]
        first_fields = dataset.arrays["scattered"][0].ravel()[self._identity_mapping.indices]
        mask = np.isfinite(first_fields) & setup.compute_measured_mask()
        self.mask = torch.from_numpy(mask).to(device)
        self._dropout_masks = []
        for mask_seed in range(_DROPOUT_MASK_COUNT):
            dropout_mask = mask & sample_dropout_mask(setup, np.random.default_rng(mask_seed))
            self._dropout_masks.append(
                torch.from_numpy(dropout_mask if dropout_mask.any() else mask).to(device)
            )
        self._cache = DeviceCache(dataset, scaling, device)
        self._indices_and_signs = {
            mapping: (
                torch.tensor(mapping.indices.ravel(), device=device),
                torch.tensor(mapping.signs * np.ones(setup.shape)).float().to(device),
            )
            for mapping in (self._identity_mapping, *self._symmetries)
        }

    def get_noise_free_fields(self, count: int) -> MaskedFields:
        """Return about `count` examples: the first training scenes, under each of the symmetries."""
        scene_count = min(max(count // len(self._symmetries), 1), self.training_count)
        stored_fields, _ = self._cache.get_scenes(self.validation_count + np.arange(scene_count))
        fields = torch.cat([self._map_fields(stored_fields, symmetry) for symmetry in self._symmetries])
        return MaskedFields(fields, self.mask)

    def get_validation_batch(self, noise: float, max_count: int = MAX_VALIDATION_SCENES) -> Batch:
        """Return held-out scenes at a relative `noise` level, with the same noise in every call."""
        scene_count = min(self.validation_count, max_count)
        stored_fields, parameters = self._cache.get_scenes(np.arange(scene_count))
        fields = self._map_fields(stored_fields, self._identity_mapping)
        fields = self._add_errors(fields, np.full(scene_count, noise), np.random.default_rng(0))
        parameters = self._map_parameters(parameters, self._identity_mapping)
        return Batch(groups=[MaskedFields(fields, self.mask)], parameters=parameters)

    def sample_training_batch(self, size: int, rng: np.random.Generator, offset: int = 0) -> Batch:
        """Return a batch of `size` scenes. `offset` is the number of scenes in all earlier batches."""
        indices = self.validation_count + self.sample_indices(size, rng, offset)
        symmetries = [self._symmetries[index] for index in rng.permutation(len(self._symmetries))][:size]
        index_chunks = np.array_split(indices, len(symmetries))
        chunk_sizes = [len(chunk) for chunk in index_chunks]
        # The square favours low noise, where the network has the most detail to learn.
        noise_levels = MAX_NOISE * _NOISE_MARGIN * rng.random(size) ** 2
        if self.config.noise is not None:
            noise_levels = np.full(size, self.config.noise)
        stored_fields, stored_parameters = self._cache.get_scenes(indices)
        field_chunks = map(self._map_fields, stored_fields.split(chunk_sizes), symmetries, strict=True)
        parameter_chunks = map(
            self._map_parameters, stored_parameters.split(chunk_sizes), symmetries, strict=True
        )
        fields = self._add_errors(torch.cat(list(field_chunks)), noise_levels, rng)
        batch = Batch(groups=self._apply_dropout(fields, rng), parameters=torch.cat(list(parameter_chunks)))
        if not self.config.needs_currents:
            return batch
        samples = [
            self._sample_currents(chunk, symmetry, rng)
            for chunk, symmetry in zip(index_chunks, symmetries, strict=True)
        ]
        transmitter_indices, currents = zip(*samples, strict=True)
        return replace(
            batch, transmitter_indices=torch.cat(transmitter_indices), currents=torch.cat(currents)
        )

    def sample_indices(self, size: int, rng: np.random.Generator, offset: int) -> IntArray:
        """Return `size` indices among the training scenes, after `offset` earlier samples."""
        count = self.training_count
        if self.config.shuffled:
            epochs = range(offset // count, (offset + size - 1) // count + 1)
            order = np.concatenate([_get_epoch_permutation(self._seed, epoch, count) for epoch in epochs])
            return order[offset % count :][:size]
        block_size = min(_MAX_BLOCK_SIZE, math.ceil(size / _MIN_BLOCK_COUNT))
        starts = rng.integers(count, size=(math.ceil(size / block_size), 1))
        indices: IntArray = (starts + np.arange(block_size)).ravel()
        return indices[:size] % count

    def _map_fields(self, stored_fields: Tensor, mapping: SetupMapping) -> Tensor:
        """Return the setup's fields (B, F, T, R) from the data set's flattened fields."""
        indices, signs = self._indices_and_signs[mapping]
        fields = stored_fields.gather(1, indices.expand(len(stored_fields), -1)).view(-1, *signs.shape)
        return torch.where(self.mask, fields * signs, 0)

    def _map_parameters(self, parameters: Tensor, mapping: SetupMapping) -> Tensor:
        if self._scaling.channel_count > 1:
            parameters = parameters[:, self._scaling.find_channel_order(mapping)]
        return _transform_cells(parameters, mapping)

    def _add_errors(self, fields: Tensor, noise_levels: FloatArray, rng: np.random.Generator) -> Tensor:
        noise_free = MaskedFields(fields, self.mask)
        return add_measurement_errors(noise_free, noise_levels, self.config.model_error, rng)

    def _apply_dropout(self, fields: Tensor, rng: np.random.Generator) -> list[MaskedFields]:
        """Split the fields into a group with all pairs and, optionally, a group with one dropout mask."""
        complete_count = len(fields) - int(len(fields) * self.config.damaged)
        groups = [MaskedFields(fields[:complete_count], self.mask)]
        if complete_count < len(fields):
            dropout_mask = self._dropout_masks[int(rng.integers(_DROPOUT_MASK_COUNT))]
            groups.append(MaskedFields(fields[complete_count:], dropout_mask))
        return groups

    def _sample_currents(
        self, scene_indices: IntArray, mapping: SetupMapping, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return S transmitters (B, S) for each scene, and their currents (B, S, C, *cells)."""
        transmitter_indices = np.tile(np.arange(self.mask.shape[1]), (len(scene_indices), 1))
        if self.config.sources:
            transmitter_indices = rng.permuted(transmitter_indices, axis=1)[:, : self.config.sources]
        flat_indices = mapping.indices[0, transmitter_indices, 0]
        stored_frequencies, stored_transmitters, _ = np.unravel_index(flat_indices, self._dataset.setup.shape)
        stored = self._cache.get_currents(scene_indices, int(stored_frequencies[0, 0]), stored_transmitters)
        currents = _transform_cells(stored, mapping)
        if currents.shape[2] > 1:
            signs = mapping.transmitter_signs[transmitter_indices, None, None]
            matrices = torch.from_numpy(signs * _build_vector_transform(mapping))
            currents = (matrices.to(currents) @ currents.flatten(3)).view(currents.shape)
        return torch.from_numpy(transmitter_indices).to(self._device), currents


def _validate_dataset(dataset: DataSet, config: SamplingAndLossConfig) -> None:
    if len(dataset) < _MIN_SCENE_COUNT:
        raise InputError(f"it holds {len(dataset)} scenes, and training needs {_MIN_SCENE_COUNT} or more.")
    if config.needs_currents and not dataset.has_currents:
        keyword = "total_fields" if dataset.setup.mode == "tm" else "currents"
        raise InputError(
            f"this method learns from currents, which the data set lacks. Make it with `{keyword}=True`."
        )


# A batch can span two epochs.
@lru_cache(maxsize=2)
def _get_epoch_permutation(seed: int, epoch: int, count: int) -> IntArray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _transform_cells(values: Tensor, mapping: SetupMapping) -> Tensor:
    """Rotate and reflect the cells, which are the last axes."""
    first_axis = values.ndim - len(mapping.axes)
    values = values.permute(*range(first_axis), *(first_axis + axis for axis in mapping.axes))
    return values.flip([first_axis + axis for axis in mapping.flips]) if mapping.flips else values


def _build_vector_transform(mapping: SetupMapping) -> FloatArray:
    """Return the signed permutation that the mapping applies to a vector's components x, y(, z)."""
    matrix = np.eye(len(mapping.axes))[list(mapping.axes)]
    matrix[list(mapping.flips)] *= -1
    # The axes of an image are (z,) y, x.
    return matrix[::-1, ::-1]
