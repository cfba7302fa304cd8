"""The built-in families of scenes. A family's whole behavior follows from its row in one table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from invscat.learning.datasets import random_shapes
from invscat.problem.domain import Domain
from invscat.problem.material import Anisotropy
from invscat.problem.setup import Setup

type PartSampler = Callable[[np.random.Generator, Domain], list[random_shapes.Part]]

# Walls and bars are only a few cells thick, so a true image averages this many samples along a cell's side.
_THIN_PART_SUBDIVISIONS = 3


@dataclass(frozen=True, kw_only=True)
class SceneFamily:
    """The properties of one distribution of scenes.

    Attributes:
        permittivity_ratios: the default range of the objects' permittivity, divided by the background's.
        permittivity_ratios_3d: that range in 3D, if it differs.
        sample_parts: draws the objects of a scene; None if scenes are made from digits or the user's files.
        uses_mnist: whether scenes are made from MNIST digits.
        is_point_sampled: whether true images hold the values at the cell centers, in place of cell averages.
        truth_subdivisions: the samples along a cell's side that a true image averages.
        has_movable_objects: whether `objects=` applies.
        has_setup_ranges: whether training from a setup alone takes the material's ranges from that setup.
        default_anisotropy: None for isotropic objects.
    """

    permittivity_ratios: tuple[float, float]
    permittivity_ratios_3d: tuple[float, float] | None = None
    sample_parts: PartSampler | None = None
    uses_mnist: bool = False
    is_point_sampled: bool = False
    truth_subdivisions: int = 1
    has_movable_objects: bool = False
    has_setup_ranges: bool = False
    default_anisotropy: Anisotropy | None = None

    @property
    def has_averaged_shapes(self) -> bool:
        """Whether true images are cell averages of analytic shapes."""
        return self.sample_parts is not None and not self.is_point_sampled

    def compute_permittivity_range(self, setup: Setup) -> tuple[float, float]:
        """Return the default (lowest, highest) relative permittivity of objects in `setup`."""
        low, high = self.permittivity_ratios
        if setup.ndim == 3 and self.permittivity_ratios_3d:
            low, high = self.permittivity_ratios_3d
        background = setup.get_media()[0].permittivity
        return low * background, high * background


SCENE_FAMILIES = {
    # These two follow the GenEISP paper (arXiv 2506.21349).
    "digits": SceneFamily(permittivity_ratios=(2.0, 2.5), permittivity_ratios_3d=(2.0, 2.0), uses_mnist=True),
    "cylinders": SceneFamily(
        permittivity_ratios=(1.001, 1.5), sample_parts=random_shapes.sample_cylinders, is_point_sampled=True
    ),
    # The range spans the foam and the plastic of the Fresnel targets.
    "rods": SceneFamily(permittivity_ratios=(1.0, 3.6), sample_parts=random_shapes.sample_rods),
    "general": SceneFamily(
        permittivity_ratios=(1.0, 3.0), sample_parts=random_shapes.sample_general_scene, has_setup_ranges=True
    ),
    # These two span the three cases of the hybrid-input U-Net paper.
    "uniaxial": SceneFamily(
        permittivity_ratios=(1.0, 2.5),
        sample_parts=random_shapes.sample_composite_object,
        truth_subdivisions=_THIN_PART_SUBDIVISIONS,
        has_movable_objects=True,
        default_anisotropy="uniaxial",
    ),
    "mixed": SceneFamily(
        permittivity_ratios=(1.0, 2.5),
        sample_parts=random_shapes.sample_mixed_scene,
        truth_subdivisions=_THIN_PART_SUBDIVISIONS,
    ),
}

USER_FAMILY = SceneFamily(
    permittivity_ratios=SCENE_FAMILIES["digits"].permittivity_ratios,
    permittivity_ratios_3d=SCENE_FAMILIES["digits"].permittivity_ratios_3d,
)
"""Scenes from the user's files. Pictures and solids get the permittivities of digits."""
