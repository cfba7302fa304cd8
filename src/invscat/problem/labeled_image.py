"""The images of one scene with their coordinates: the input of plots and exports."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from invscat.errors import InputError
from invscat.problem.array_types import FloatArray
from invscat.problem.array_validation import to_numeric_array
from invscat.problem.material import Material
from invscat.problem.object_text import LengthFormat
from invscat.problem.result import Report, Result
from invscat.problem.setup import Setup

type _StoredArrays = Mapping[str, NDArray[Any]]
"""The variables of a .npz or .mat file, which may be numbers or text."""

_IMAGE_PREFIXES = ("permittivity", "conductivity", "indicator", "uncertainty")
# Relative. Cell sizes that are derived from stored coordinates carry the rounding of those.
_SPACING_TOLERANCE = 1e-4


class LabeledImage(NamedTuple):
    """Images [(z,) y, x] by name, and the ascending cell centres along x, y(, z).

    Attributes:
        unit: of `cell_centers`: "m", or "cell" if the positions are unknown.
        report: the evaluation of the image, if it is a reconstruction.
    """

    images: dict[str, FloatArray]
    cell_centers: list[FloatArray]
    unit: str = "m"
    report: Report | None = None

    @classmethod
    def from_result(cls, result: Result, scene: int) -> Self:
        """Return the images of `result` at the scene index `scene`."""
        validate_scene_index(scene, len(result.reports))
        images = dict(result.images)
        if result.is_batched:
            images = {name: values[scene] for name, values in images.items()}
        return cls(images, result.grid.get_cell_centers()[::-1], report=result.reports[scene])

    @classmethod
    def from_arrays(
        cls, arrays: _StoredArrays, setup: Setup | None, scene: int = 0, ndim: int | None = None
    ) -> Self:
        """Return the images of a scene, or of a result that is stored as bare arrays.

        Args:
            setup: gives the cell centres, in preference to `x`, `y` and `z` in `arrays`.
            scene: the index along a leading axis of scenes.
            ndim: the number of spatial axes, if there is no `setup`.
        """
        images = parse_images(arrays)
        shape = next(iter(images.values())).shape
        cell_centers = [np.ravel(arrays[axis]) for axis in "xyz" if axis in arrays]
        if setup:
            ndim = setup.ndim
        elif not ndim:
            ndim = len(cell_centers) if cell_centers else min(len(shape), 3)
        images = _select_scene(images, scene, ndim)
        image_shape = shape[-ndim:]
        if tuple(map(len, reversed(cell_centers))) == image_shape:
            images, cell_centers = _sort_by_coordinates(images, cell_centers)
        elif cell_centers and not setup:
            raise InputError(f"`x` and `y` do not match an image of shape {shape}, which is indexed [y, x].")
        if setup:
            cell_centers = setup.domain.create_grid(image_shape).get_cell_centers()[::-1]
        reports = parse_reports(arrays)
        report = reports[scene] if scene < len(reports) else None
        if cell_centers:
            return cls(images, cell_centers, "m", report)
        cell_indices = [np.arange(count, dtype=float) for count in reversed(image_shape)]
        return cls(images, cell_indices, "cell", report)

    @property
    def is_missing(self) -> bool:
        """Whether the values are NaN, as for a scene that could not be imaged."""
        return all(np.isnan(values).all() for values in self.images.values())

    @property
    def spacings(self) -> list[float]:
        """The mean cell size along x, y(, z). An axis of one cell takes the largest of the others."""
        spacings = [float(np.ptp(centers)) / max(len(centers) - 1, 1) for centers in self.cell_centers]
        default_spacing = max(spacings) if any(spacings) else 1.0
        return [spacing if spacing > 0 else default_spacing for spacing in spacings]

    @property
    def length_format(self) -> LengthFormat:
        """How the coordinates are shown."""
        if self.unit == "cell":
            return LengthFormat(self.unit, scale=1, decimals=0)
        return LengthFormat.from_max_length(
            max(*self.spacings, *(abs(centers).max() for centers in self.cell_centers))
        )

    def fit_to_domain(self, other: Self) -> Self:
        """Return these images with square cells that tile the domain of `other`."""
        cell_counts = [len(centers) for centers in self.cell_centers]
        side_lengths = np.multiply(other.spacings, [len(centers) for centers in other.cell_centers])
        spacings = side_lengths / cell_counts
        if not np.allclose(spacings, spacings[0], rtol=_SPACING_TOLERANCE, atol=0):
            raise InputError(
                f"a grid of {cell_counts} cells (x first) does not fit the result's domain with "
                "square cells. Give both the same proportions."
            )
        cell_centers = [
            centers.mean() + spacing * (np.arange(count) - (count - 1) / 2)
            for centers, spacing, count in zip(other.cell_centers, spacings, cell_counts, strict=True)
        ]
        return self._replace(cell_centers=cell_centers, unit=other.unit)


def parse_images(arrays: _StoredArrays) -> dict[str, FloatArray]:
    """Return every image of a result that is stored as bare arrays, or the validated material of a scene."""
    if "indicator" in arrays or parse_reports(arrays):
        names = [name for name in arrays if name.startswith(_IMAGE_PREFIXES)]
        images = {name: to_numeric_array(arrays[name], name) for name in names}
        if len({values.shape for values in images.values()}) == 1:
            return images
    return dict(Material.parse(arrays).arrays)


def parse_reports(arrays: _StoredArrays) -> list[Report]:
    """Return the report of each scene of a result that is stored as bare arrays, or [] for other arrays.

    Such a file has only the method, the verdict and two misfits. `misfit_limit` and `seconds` are NaN.
    """
    columns = [np.ravel(arrays.get(key, ())) for key in ("method", "verdict", "misfit", "expected_misfit")]
    if [column.dtype.kind for column in columns] != ["U", "U", "f", "f"]:
        return []
    methods, verdicts, misfits, expected_misfits = (column.tolist() for column in columns)
    # A .mat file stores empty strings as an empty array, and pads other strings to one length.
    if not verdicts:
        verdicts = [""] * len(methods)
    rows = zip(methods, verdicts, misfits, expected_misfits, strict=False)
    return [
        Report(
            method=method.strip(),
            misfit=None if math.isnan(misfit) else misfit,
            expected_misfit=expected_misfit,
            misfit_limit=math.nan,
            verdict=verdict.strip() or None,
            seconds=math.nan,
        )
        for method, verdict, misfit, expected_misfit in rows
    ]


def validate_scene_index(scene: int, scene_count: int) -> None:
    if not 0 <= scene < scene_count:
        raise InputError(f"there is no scene {scene}. Choose from 0 to {scene_count - 1}.")


def _select_scene(images: dict[str, FloatArray], scene: int, ndim: int) -> dict[str, FloatArray]:
    """Return one scene of `images`, which have `ndim` spatial axes after an optional axis of scenes."""
    shape = next(iter(images.values())).shape
    if ndim < 2 or len(shape) not in (ndim, ndim + 1):
        raise InputError(
            f"an array of shape {shape} is not an image or a volume of this domain. Check it and `setup=`."
        )
    is_batched = len(shape) > ndim
    validate_scene_index(scene, shape[0] if is_batched else 1)
    return {name: (values[scene] if is_batched else values).astype(float) for name, values in images.items()}


def _sort_by_coordinates(
    images: dict[str, FloatArray], cell_centers: list[FloatArray]
) -> tuple[dict[str, FloatArray], list[FloatArray]]:
    """Return `images` [(z,) y, x] and `cell_centers` x, y(, z), permuted so that every coordinate ascends."""
    for name, centers in zip("xyz", cell_centers, strict=False):
        is_finite = centers.dtype.kind in "iuf" and np.isfinite(centers).all()
        if not is_finite or len(np.unique(centers)) < len(centers):
            raise InputError(f"`{name}` must hold distinct, finite cell centres. Correct it or omit it.")
    indices = np.ix_(*(np.argsort(centers) for centers in reversed(cell_centers)))
    sorted_images = {name: values[indices] for name, values in images.items()}
    return sorted_images, [np.sort(centers).astype(float) for centers in cell_centers]
