"""One object of an image, or one peak of an indicator, as numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class DetectedObject(Mapping[str, Any]):
    """The fields are attributes, and those that are not None are also the keys of a mapping.

    Attributes:
        position: (x, y(, z)) in metres: the centroid of an object, or the maximum of a peak.
        size: the diameter in metres of the disc or ball with the area or volume that the outline encloses.
            The outline of a peak is at half its height.
        permittivity, conductivity: the image's values away from the outline; relative, and in S/m.
        permittivity_interval: the lowest and highest permittivity that the data allow, at about 95%.
        permittivity_change, conductivity_change: the differences from a reference object, if there is one.
        component: for an anisotropic image, the axes of `permittivity`: those with the largest contrast.
        indicator: the height of a peak.
    """

    position: tuple[float, ...]
    size: float
    permittivity: float | None = None
    conductivity: float | None = None
    permittivity_interval: tuple[float, float] | None = None
    permittivity_change: float | None = None
    conductivity_change: float | None = None
    component: str | None = None
    indicator: float | None = None

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        """Return the object of decoded JSON, which has lists in place of tuples."""
        tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        return cls(**{**fields, **tuples})

    def __getitem__(self, name: str) -> Any:
        if (value := vars(self).get(name)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name, value in vars(self).items() if value is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)
