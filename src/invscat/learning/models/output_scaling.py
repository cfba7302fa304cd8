"""The scaling of a network's output channels, derived from the range of its training scenes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from invscat.learning.models.model_card import MaterialProperty
from invscat.problem.array_types import FloatArray
from invscat.problem.material import Material, get_component_groups
from invscat.problem.parameter_scaling import ParameterScaling
from invscat.problem.setup import Setup
from invscat.problem.setup_mapping import SetupMapping


@dataclass(frozen=True, eq=False)
class OutputScaling(ParameterScaling):
    """A `ParameterScaling` in which the training scenes' parameters reach a magnitude of 1.

    Attributes:
        lower, upper: (K,), the range of each parameter in the training scenes.
    """

    lower: FloatArray
    upper: FloatArray

    @classmethod
    def from_ranges(
        cls, setup: Setup, ranges: Mapping[MaterialProperty, tuple[float, float]], anisotropy: str = "none"
    ) -> Self:
        """Return the scaling in which 1 in any channel is the same |χ|, at the middle frequency.

        Args:
            ranges: the minimum and maximum of the relative permittivity and, for lossy scenes, of the
                conductivity in S/m. They include the background's values.
        """
        medium = setup.get_media()[len(setup.frequencies) // 2]
        groups = tuple(get_component_groups(anisotropy, setup.components))
        channels = [(medium.permittivity, abs(medium.contrast_per_permittivity), *ranges["permittivity"])]
        channels *= len(groups)
        if "conductivity" in ranges:
            conductivity_range = ranges["conductivity"]
            channels.append((medium.conductivity, abs(medium.contrast_per_conductivity), *conductivity_range))
        background, contrast_per_unit, minimum, maximum = np.array(channels, dtype=float).T.copy()
        max_deviation = np.maximum(maximum - background, background - minimum)
        scale = (max_deviation * contrast_per_unit).max() / contrast_per_unit
        return cls(groups, background, scale, (minimum - background) / scale, (maximum - background) / scale)

    @property
    def channel_count(self) -> int:
        return len(self.scale)

    @property
    def permittivity_scale(self) -> float:
        """The change of relative permittivity for a parameter of 1, which all component groups share."""
        return float(self.scale[0])

    @property
    def background_permittivity(self) -> float:
        return float(self.background[0])

    def encode_material(self, material: Material) -> Tensor:
        """Return the parameters (B, K, *cells) of B scenes."""
        values = torch.stack([torch.from_numpy(array) for array in self.list_channels(material)], dim=1)
        shape = (-1, *[1] * (values.ndim - 2))
        # In the single precision of a data set, so that its background cells become exactly 0.
        background = torch.from_numpy(self.background).float().view(shape)
        return values.sub_(background).div_(torch.from_numpy(self.scale).float().view(shape))

    def decode_permittivity(self, parameters: Tensor) -> FloatArray:
        """Return the relative permittivity (B, component groups, *cells) of parameters (B, K, *cells)."""
        channels: FloatArray = parameters[:, : len(self.component_groups)].cpu().numpy()
        return channels * self.permittivity_scale + self.background_permittivity

    def find_channel_order(self, symmetry: SetupMapping) -> list[int] | None:
        """Return the source channel of each channel of a rotated or reflected scene.

        Returns None if the symmetry mixes components of different groups.
        """
        # Images are indexed [(z,) y, x].
        axis_names = "xyz"[: len(symmetry.axes)][::-1]
        source_names = {name: axis_names[axis] for name, axis in zip(axis_names, symmetry.axes, strict=True)}
        source_groups = [
            "".join(sorted(source_names.get(name, name) for name in group)) for group in self.component_groups
        ]
        if set(source_groups) != set(self.component_groups):
            return None
        order = [self.component_groups.index(group) for group in source_groups]
        return [*order, *range(len(order), self.channel_count)]
