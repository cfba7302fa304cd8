"""The affine map between a material and the real parameter channels that methods and networks estimate."""

from dataclasses import dataclass

import numpy as np

from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import Medium
from invscat.problem.material import Material, get_component_visibility


@dataclass(frozen=True, eq=False)
class ParameterScaling:
    """parameter = (material value - background) / scale, in each of K channels.

    There is a channel of relative permittivity for each component group, and then optionally one of
    conductivity in S/m.

    Attributes:
        component_groups: the components of the permittivity that each channel stands for, such as "xy".
        background, scale: (K,), in the channel's unit.
    """

    component_groups: tuple[str, ...]
    background: FloatArray
    scale: FloatArray

    @property
    def has_conductivity(self) -> bool:
        return len(self.scale) > len(self.component_groups)

    def list_channels(self, material: Material) -> list[FloatArray]:
        """Return the material's array for each channel, unscaled."""
        arrays = [material.get_permittivity(group[0]) for group in self.component_groups]
        if not self.has_conductivity:
            return arrays
        if "conductivity" in material.arrays:
            return [*arrays, material.arrays["conductivity"]]
        return [*arrays, np.full(material.shape, self.background[-1])]

    def encode_values(self, values: FloatArray) -> FloatArray:
        """Return the parameters of material values (K, ...)."""
        return ((values.T - self.background) / self.scale).T

    def decode_parameters(self, parameters: FloatArray) -> FloatArray:
        """Return the material values of parameters (K, ...)."""
        return (parameters.T * self.scale + self.background).T

    def build_contrast_matrix(self, medium: Medium, components: str) -> ComplexArray:
        """Return the matrix (C or 1, K) from a cell's parameters to the contrast χ in `medium`.

        It has one row if all the field's `components` see the same permittivity.
        """
        visibility = get_component_visibility(self.component_groups, components)
        matrix = np.full((len(visibility), len(self.scale)), medium.contrast_per_conductivity)
        matrix[:, : len(self.component_groups)] = medium.contrast_per_permittivity * visibility
        return matrix * self.scale
