"""The configuration of a data set, which its file stores under the key `recipe`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from invscat.learning.datasets.scene_families import SCENE_FAMILIES, USER_FAMILY, SceneFamily
from invscat.limits import MAX_SCENES
from invscat.problem.material import Anisotropy
from invscat.problem.schema import AnyCase, FrozenConfig, NonNegative, Positive


class DatasetConfig(FrozenConfig):
    """The parameters that, together with a setup, determine every value of a data set.

    Attributes:
        scenes: the name of a built-in family, or of the user's file or directory.
        count: the number of scenes.
        permittivity: the range of the objects' relative permittivity; by default the family's.
        conductivity: the range of their conductivity in S/m; by default the background's value.
        anisotropy: which components of the permittivity are sampled independently; by default none.
        objects: the number of distinct objects, each of which recurs at many positions and in both splits.
        up: the vertical axis of the user's solids; by default z.
        split: test scenes share no digit and no random stream with training scenes.
        cells: the solver's cell count along the longest side.
        currents: whether the induced currents are stored.
        total_fields: whether the total fields are stored, at a few interpolation nodes per wavelength.
        digest: the SHA-256 of the user's scenes.
    """

    scenes: str
    count: Annotated[int, Field(ge=1, le=MAX_SCENES)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    permittivity: tuple[Positive, Positive] | None = None
    conductivity: tuple[NonNegative, NonNegative] | None = None
    anisotropy: Annotated[Anisotropy, AnyCase] | None = None
    objects: Annotated[int, Field(ge=1)] | None = None
    up: Annotated[Literal["x", "y", "z"], AnyCase] | None = None
    split: Annotated[Literal["train", "test"], AnyCase] = "train"
    cells: Annotated[int, Field(ge=1)] | None = None
    currents: bool = False
    total_fields: bool = False
    digest: str | None = None

    @property
    def family_name(self) -> str:
        """The built-in family's name; "" for the user's scenes, whose directory may have the same name."""
        return "" if self.digest else self.scenes

    @property
    def family(self) -> SceneFamily:
        return SCENE_FAMILIES.get(self.family_name.lower(), USER_FAMILY)

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        for name, limits in (("permittivity", self.permittivity), ("conductivity", self.conductivity)):
            if limits and limits[0] > limits[1]:
                raise ValueError(
                    f"`{name}=` runs from {limits[0]:g} down to {limits[1]:g}. Give it as lowest,highest."
                )
        return self
