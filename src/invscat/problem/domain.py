"""The imaging domain and its grids."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from invscat.errors import InputError
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.grid import Grid, compute_vector_length
from invscat.problem.schema import AnyCase, FrozenConfig, Point, Positive

# In cells. It exceeds the rounding error of lengths in single precision, 1e-7.
_LENGTH_TOLERANCE = 1e-6
# The largest denominator of an aspect ratio: sides of up to 2 m in whole millimetres are tiled exactly.
_MAX_ASPECT_DENOMINATOR = 2000


class Domain(FrozenConfig):
    """A box of `size` about `center`, in metres along x, y(, z).

    Attributes:
        cells: the cell counts of the image along x, y(, z).
        region: "circle" restricts the object to the inscribed disc or ball, and "hemisphere" to the largest
            half ball whose flat face is the bottom of the box.
    """

    size: Annotated[tuple[Positive, ...], Field(min_length=2, max_length=3)]
    cells: tuple[PositiveInt, ...] | None = None
    center: Point | None = None
    region: Annotated[Literal["rectangle", "circle", "hemisphere"], AnyCase] = "rectangle"

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        for name, value in (("cells", self.cells), ("center", self.center)):
            if value is not None and len(value) != len(self.size):
                raise ValueError(f"`{name}` has {len(value)} entries, but `size` has {len(self.size)}.")
        if self.region == "hemisphere" and len(self.size) != 3:
            raise ValueError('`region = "hemisphere"` needs 3 entries in `size`. In 2D, use "circle".')
        if self.cells:
            # Raises unless the cells are square and within the limits.
            self.create_grid(self.cells[::-1])
        return self

    @property
    def center_point(self) -> tuple[float, ...]:
        """`center`, or the origin if it is not set."""
        return self.center or (0.0,) * len(self.size)

    @property
    def radius(self) -> float:
        """Of a circle or a hemisphere, in metres."""
        if self.region == "hemisphere":
            return min(self.size[0] / 2, self.size[1] / 2, self.size[2])
        return min(self.size) / 2

    def create_grid(self, shape: tuple[int, ...]) -> Grid:
        """Return the grid of an image of `shape`, [(z,) y, x], whose square cells must tile the domain."""
        cell_counts = shape[::-1]
        spacings = [length / max(count, 1) for length, count in zip(self.size, cell_counts, strict=True)]
        if min(shape) < 1 or max(spacings) > min(spacings) * (1 + _LENGTH_TOLERANCE):
            cells_text = " x ".join(map(str, cell_counts))
            raise InputError(
                f"a grid of {cells_text} cells (x first) does not fit a domain of {self.format_size()} with "
                "square cells. Give both the same proportions; arrays are indexed [y, x] or [z, y, x]."
            )
        return Grid(tuple(shape), spacings[0], self.center_point)

    def format_size(self) -> str:
        """Return the size as in "2 x 1.5 m"."""
        return " x ".join(f"{length:g}" for length in self.size) + " m"

    def resolve_cell_count(self, cells: int | tuple[int, ...]) -> int:
        """Return the cell count along the longest side, given that or the counts along x, y(, z)."""
        if not isinstance(cells, tuple):
            return cells
        if len(cells) != len(self.size):
            raise InputError(f"`cells={cells}` needs one count, or {len(self.size)} with x first.")
        return max(self.create_grid(cells[::-1]).shape)

    def create_tiling_grid(self, cells: int) -> Grid:
        """Return the coarsest grid that tiles the domain with at least `cells` along the longest side."""
        longest_side = max(self.size)
        aspect_ratios = [
            Fraction(length / longest_side).limit_denominator(_MAX_ASPECT_DENOMINATOR)
            for length in reversed(self.size)
        ]
        common_denominator = math.lcm(*(ratio.denominator for ratio in aspect_ratios))
        cell_count = common_denominator * math.ceil(cells / common_denominator)
        return self.create_grid(tuple(int(ratio * cell_count) for ratio in aspect_ratios))

    def create_covering_grid(self, cells: int) -> Grid:
        """Return a grid with `cells` along the longest side that exceeds the domain by less than a cell."""
        spacing = max(self.size) / cells
        shape = tuple(math.ceil(length / spacing - _LENGTH_TOLERANCE) for length in reversed(self.size))
        return Grid(shape, spacing, self.center_point)

    def compute_signed_distance(self, coordinates: Sequence[FloatArray]) -> FloatArray:
        """Return the distance in metres of points x, y(, z) from the region's boundary, negative inside.

        It is radial for a circle. Otherwise it is the largest of the distances beyond the region's faces.
        """
        offsets = [values - center for values, center in zip(coordinates, self.center_point, strict=True)]
        if self.region == "circle":
            return compute_vector_length(offsets) - self.radius
        if self.region == "hemisphere":
            height = offsets[2] + self.size[2] / 2
            return np.maximum(compute_vector_length([*offsets[:2], height]) - self.radius, -height)
        distances = [abs(offset) - length / 2 for offset, length in zip(offsets, self.size, strict=True)]
        return np.max(np.broadcast_arrays(*distances), axis=0)

    def compute_region_mask(self, grid: Grid) -> BoolArray:
        """Return which cells of `grid` have their centre in the region, [(z,) y, x]."""
        return self.compute_signed_distance(grid.get_coordinates()) <= _LENGTH_TOLERANCE * grid.spacing
