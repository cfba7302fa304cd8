"""A trained network with its model card, and the file that stores both."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import SkipValidation
from torch import Tensor

from invscat.errors import InputError, prefix_errors
from invscat.io.safetensors_files import read_description, write_tensors
from invscat.learning.models.direct import DirectEstimator
from invscat.learning.models.estimator import Estimator, MaskedFields
from invscat.learning.models.geneisp.mlp import MlpCurrentEstimator
from invscat.learning.models.geneisp.shared_backbone import SharedBackboneEstimator
from invscat.learning.models.model_card import ModelCard, NetworkKind
from invscat.learning.models.stored_weights import convert_to_float16, load_weights
from invscat.learning.models.unet import HybridUNetEstimator, ResidualUNetEstimator
from invscat.linalg.backend import isolate_torch_state
from invscat.problem.arguments import validate_arguments
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.material import get_component_visibility
from invscat.problem.measurement import Measurement
from invscat.problem.setup_mapping import SetupMapping, find_symmetric_mappings

ESTIMATORS: dict[NetworkKind, type[Estimator]] = {
    "direct": DirectEstimator,
    "geneisp": SharedBackboneEstimator,
    "geneisp-mlp": MlpCurrentEstimator,
    "unet": ResidualUNetEstimator,
    "hybrid": HybridUNetEstimator,
}
# Empirical: larger batches take more memory, and smaller ones more time for each scene.
_MAX_CELLS_PER_BATCH = 2**18


@dataclass(frozen=True, eq=False)
class Model:
    """The network of one setup. `invscat.reconstruct` adds any physics update, and the verdict."""

    name: str
    card: ModelCard
    estimator: Estimator

    @classmethod
    def load(cls, path: Path, name: str | None = None) -> Self:
        """Read a model file.

        Raises:
            InputError: if it is not a model file, or is damaged.
        """
        # The layers draw initial weights, which must not advance the caller's generator.
        with prefix_errors(path), torch.random.fork_rng(devices=[]):
            card = ModelCard.parse(read_description(path, "model"))
            estimator = ESTIMATORS[card.kind](card)
            load_weights(estimator, path)
        return cls(name or path.stem, card, estimator)

    def save(self, path: Path) -> None:
        description = self.card.model_dump(exclude_none=True)
        write_tensors(path, "model", convert_to_float16(self.estimator), description)

    def to_device(self, device: torch.device) -> Self:
        """Return the model on `device`. The original is not moved, since it may be shared."""
        # A tensor's device has the index that "cuda" leaves out.
        if self.estimator.device == torch.empty(0, device=device).device:
            return self
        return replace(self, estimator=copy.deepcopy(self.estimator).to(device))

    @validate_arguments
    @isolate_torch_state()
    def predict(self, fields: SkipValidation[ComplexArray]) -> FloatArray:
        """Return the network's relative permittivity, without the physics update and without a verdict.

        Args:
            fields: scattered fields ((B,) F, T, R) of the model's setup, with NaN for missing pairs.

        Returns:
            ((B,) *cells), or ((B,) C, *cells) if the field's components see different permittivities.
        """
        setup = self.card.setup
        scaling = self.estimator.scaling
        measurement = Measurement(fields, setup)
        batches = self._split_into_batches(measurement.scattered.reshape(-1, *setup.shape))
        parameters = torch.cat([self.predict_parameters(batch, with_std=False)[0] for batch in batches])
        visibility = get_component_visibility(scaling.component_groups, setup.components)
        channel_indices = visibility.argmax(axis=1) if len(visibility) > 1 else 0
        permittivity = scaling.decode_permittivity(parameters)[:, channel_indices]
        return permittivity if measurement.is_batched else permittivity[0]

    def predict_parameters(self, fields: ComplexArray, with_std: bool = True) -> tuple[Tensor, Tensor]:
        """Return the mean and standard deviation (B, K, *cells) for fields (B, F, T, R) with one mask."""
        with torch.no_grad():
            return self.estimator.estimate_parameters(self.mask_fields(fields), with_std)

    def predict_symmetrized_parameters(self, fields: ComplexArray) -> tuple[Tensor, Tensor]:
        """Return `predict_parameters` averaged over the symmetries of the scenes' mask.

        The network's errors differ between the rotations and reflections, so the mean's is about 5% lower.
        """
        mask = np.isfinite(fields[0]) & self.estimator.trained_pair_mask
        symmetries = [
            symmetry for symmetry in self._symmetries if (mask.flat[symmetry.indices] == mask).all()
        ]
        if len(symmetries) < 2:
            return self.predict_parameters(fields)
        rows = fields.reshape(len(fields), -1)
        transformed = np.concatenate([rows[:, symmetry.indices] * symmetry.signs for symmetry in symmetries])
        outputs = torch.stack(self.predict_parameters(transformed)).chunk(len(symmetries), dim=1)
        restored = list(map(self._invert_symmetry, outputs, symmetries, strict=True))
        mean, std = torch.stack(restored).mean(dim=0)
        return mean, std

    def mask_fields(self, fields: ComplexArray) -> MaskedFields:
        """Return fields (B, F, T, R) on the model's device, with 0 for missing and untrained pairs."""
        mask = np.isfinite(fields[0]) & self.estimator.trained_pair_mask
        if not mask.any():
            raise InputError(
                f"the model '{self.name}' was trained on none of the pairs that were measured. "
                "Omit `model=`, or train a model for these pairs."
            )
        values = torch.from_numpy(np.where(mask, fields, 0).astype(np.complex64, copy=False))
        device = self.estimator.device
        return MaskedFields(values.to(device), torch.from_numpy(mask).to(device))

    @cached_property
    def _symmetries(self) -> list[SetupMapping]:
        if not self.card.symmetric:
            return []
        symmetries = find_symmetric_mappings(self.card.setup, self.card.setup)
        return [symmetry for symmetry in symmetries if self.estimator.scaling.find_channel_order(symmetry)]

    def _invert_symmetry(self, images: Tensor, symmetry: SetupMapping) -> Tensor:
        """Undo a rotation or reflection of images (2, B, K, *cells)."""
        channel_order = self.estimator.scaling.find_channel_order(symmetry)
        assert channel_order is not None
        images = images[:, :, np.argsort(channel_order).tolist()].flip([3 + axis for axis in symmetry.flips])
        return images.permute(0, 1, 2, *(3 + np.argsort(symmetry.axes)))

    def _split_into_batches(self, fields: ComplexArray) -> list[ComplexArray]:
        """Split fields (B, F, T, R) into batches of bounded memory whose scenes lack the same pairs."""
        cells_per_scene = self.estimator.grid.cell_count
        if not self.card.has_physics_update:
            # The published methods compute a field for each transmitter.
            cells_per_scene *= self.card.setup.transmitters.count
        batch_size = max(_MAX_CELLS_PER_BATCH // cells_per_scene, 1)
        is_missing = np.isnan(fields)
        has_new_mask = (is_missing[1:] != is_missing[:-1]).any(axis=(1, 2, 3))
        mask_starts = np.flatnonzero(has_new_mask) + 1
        return np.split(fields, sorted({*mask_starts.tolist(), *range(batch_size, len(fields), batch_size)}))
