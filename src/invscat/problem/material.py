"""A material: real arrays of relative permittivity and conductivity, under fixed names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from invscat.errors import InputError
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.array_validation import find_first_index, to_numeric_array
from invscat.problem.background import Medium

type Anisotropy = Literal["none", "uniaxial", "diagonal"]

COMPONENT_KEYS = {axis: f"permittivity_{axis}" for axis in "xyz"}
PERMITTIVITY_KEYS = ("permittivity", *COMPONENT_KEYS.values())
MATERIAL_KEYS = (*PERMITTIVITY_KEYS, "conductivity")

# The components of the diagonal permittivity tensor, in groups that have one value.
_COMPONENT_GROUPS = {"none": ("xyz",), "uniaxial": ("xy", "z"), "diagonal": ("x", "y", "z")}
ANISOTROPIES = tuple(_COMPONENT_GROUPS)

# Relative. It exceeds the machine epsilon of single precision, 1.2e-7, in which scenes are often stored.
_BACKGROUND_TOLERANCE = 2e-7
# A smaller relative permittivity is a zero, or an absolute permittivity in F/m.
_MIN_PERMITTIVITY = 1e-6


def get_component_groups(anisotropy: str, components: Iterable[str] = "xyz") -> list[str]:
    """Return `components` of the permittivity in groups that have one value, such as ["xy", "z"]."""
    if anisotropy not in _COMPONENT_GROUPS:
        raise InputError(f"unknown anisotropy '{anisotropy}'. Use {', '.join(ANISOTROPIES)}.")
    axes = set(components)
    groups = ["".join(sorted(axes.intersection(group))) for group in _COMPONENT_GROUPS[anisotropy]]
    return [group for group in groups if group]


def map_component_images[Image](
    anisotropy: str, groups: Sequence[str], images: Sequence[Image], name: str = "permittivity"
) -> dict[str, Image]:
    """Return the image of each group under `name`_x, `name`_y and `name`_z, or under `name` if isotropic."""
    if anisotropy == "none":
        return {name: images[0]}
    return {f"{name}_{axis}": images[index] for index, group in enumerate(groups) for axis in group}


def get_component_visibility(groups: Sequence[str], components: str) -> BoolArray:
    """Return which group acts on each of the C field `components`, (C, groups); one row if all are equal."""
    rows = np.array([[axis in group for group in groups] for axis in components])
    return rows[:1] if (rows == rows[0]).all() else rows


@dataclass(frozen=True)
class Material:
    """Arrays of one shape: `permittivity` or its components, and optionally `conductivity` in S/m."""

    arrays: Mapping[str, FloatArray]

    @classmethod
    def parse(cls, scene: object) -> Self:
        """Validate a mapping with `MATERIAL_KEYS`, or a bare array of relative permittivity."""
        if isinstance(scene, cls):
            return scene
        variables = scene if isinstance(scene, Mapping) else {"permittivity": scene}
        arrays = {key: _validate_array(variables[key], key) for key in MATERIAL_KEYS if key in variables}
        permittivity_keys = [key for key in arrays if key != "conductivity"]
        if not permittivity_keys:
            names = ", ".join(map(str, variables)) if variables else "nothing"
            raise InputError(f"a scene needs `permittivity`, but this holds {names}.")
        if "permittivity" in arrays and len(permittivity_keys) > 1:
            raise InputError(
                f"the scene holds both `permittivity` and `{permittivity_keys[1]}`. "
                "Keep either the isotropic array or the components."
            )
        if "conductivity" in arrays and arrays["conductivity"].size == 1:
            shape = arrays[permittivity_keys[0]].shape
            arrays["conductivity"] = np.full(shape, arrays["conductivity"].item())
        if len({values.shape for values in arrays.values()}) > 1:
            shapes = ", ".join(f"`{key}` {values.shape}" for key, values in arrays.items())
            raise InputError(f"the scene's arrays differ in shape: {shapes}. Put them on one grid.")
        return cls(arrays)

    @classmethod
    def stack(cls, materials: Sequence[Self]) -> Self:
        """Join materials with equal keys along a new leading axis of scenes."""
        keys = materials[0].arrays
        return cls({key: np.stack([material.arrays[key] for material in materials]) for key in keys})

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape

    def __getitem__(self, index: Any) -> Self:
        """Apply a NumPy index to every array."""
        return type(self)({key: values[index] for key, values in self.arrays.items()})

    @property
    def is_isotropic(self) -> bool:
        return "permittivity" in self.arrays

    @property
    def anisotropy(self) -> Anisotropy:
        if self.is_isotropic:
            return "none"
        permittivity_x = self.arrays.get("permittivity_x")
        permittivity_y = self.arrays.get("permittivity_y")
        if permittivity_x is None or permittivity_y is None or np.array_equal(permittivity_x, permittivity_y):
            return "uniaxial"
        return "diagonal"

    def get_permittivity(self, axis: str) -> FloatArray:
        """Return the relative permittivity for a field along `axis`."""
        key = "permittivity" if self.is_isotropic else COMPONENT_KEYS[axis]
        if key not in self.arrays:
            raise InputError(f"the scene has no `{key}`, but this mode has a field along {axis}. Add it.")
        return self.arrays[key]

    def compute_contrast(self, medium: Medium, components: str) -> ComplexArray:
        """Return χ for each of the C field `components`, (C, *shape), or (1, *shape) if isotropic."""
        axes = components[:1] if self.is_isotropic else components
        permittivity = np.stack([self.get_permittivity(axis) for axis in axes])
        conductivity = self.arrays.get("conductivity", np.array(medium.conductivity))
        return medium.compute_contrast(
            _round_to_background(permittivity, medium.permittivity),
            _round_to_background(conductivity, medium.conductivity),
        )


def _round_to_background(values: FloatArray, background: float) -> FloatArray:
    """Set values within rounding of `background` to it: the solver crops cells of exactly zero contrast."""
    values = values.astype(float, copy=False)
    is_background = abs(values - background) <= _BACKGROUND_TOLERANCE * background
    return np.where(is_background, background, values)


def _validate_array(values: object, key: str) -> FloatArray:
    """Return the array for one of `MATERIAL_KEYS`, which must be real, finite and physical."""
    array = to_numeric_array(values, key)
    if np.iscomplexobj(array) and array.imag.any():
        raise InputError(f"`{key}` is complex. Give real values, with the loss as `conductivity` in S/m.")
    array = array.real
    if key == "conductivity":
        is_too_low = array < 0
        expected = "zero or more"
    else:
        is_too_low = array < _MIN_PERMITTIVITY
        expected = "positive (relative permittivity; air is 1)"
    is_invalid = is_too_low | ~np.isfinite(array)
    if is_invalid.any():
        raise InputError(
            f"`{key}` is {array[is_invalid][0]} at {find_first_index(is_invalid)}. "
            f"It must be finite and {expected}."
        )
    return array
