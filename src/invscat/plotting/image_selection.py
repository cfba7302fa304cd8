"""Which images of a scene are shown, on which color scale, and through which point they are cut."""

from typing import NamedTuple

import numpy as np

from invscat.plotting.color_scales import Limits, compute_color_limits, get_quantity
from invscat.problem.array_types import FloatArray, IntArray
from invscat.problem.detected_object import DetectedObject
from invscat.problem.labeled_image import LabeledImage

# These come first, and get the outlines, the profiles and, in 3D, three slices. The others get one slice.
_PRIMARY_QUANTITIES = ("permittivity", "indicator")
# Per squared cell of distance from the center: small enough to decide only between equal scores.
_TIE_BREAK_WEIGHT = 1e-6


class NamedImage(NamedTuple):
    """The image `name` of `scene`."""

    scene: LabeledImage
    name: str
    title_prefix: str = ""

    @property
    def values(self) -> FloatArray:
        return self.scene.images[self.name]

    @property
    def title(self) -> str:
        return self.title_prefix + self.name.replace("_", " ")

    @property
    def quantity(self) -> str:
        return get_quantity(self.name)

    @property
    def is_primary(self) -> bool:
        return self.name.startswith(_PRIMARY_QUANTITIES)

    @property
    def outlined_objects(self) -> tuple[DetectedObject, ...]:
        return self.scene.report.objects if self.is_primary and self.scene.report else ()

    @property
    def slice_normals(self) -> tuple[int | None, ...]:
        """The normal axis (0 for x) of each slice that is shown. None stands for a whole 2D image."""
        if self.values.ndim == 2:
            return (None,)
        return (0, 1, 2) if self.is_primary else (0,)


class ImageSelection(NamedTuple):
    """Ordered `images`, the color `limits` of each quantity, and the `point` x, y(, z) to cut at."""

    images: list[NamedImage]
    limits: dict[str, Limits]
    point: tuple[float, ...]


def select_images(
    scene: LabeledImage, truth: LabeledImage | None = None, frequency: float | None = None
) -> ImageSelection:
    """Return the images of `scene` and any `truth`. `frequency` is as for `compute_color_limits`."""
    images = [NamedImage(scene, name) for name in scene.images]
    if truth is not None:
        images += [NamedImage(truth._replace(report=None), name, "true ") for name in truth.images]
    images.sort(key=lambda image: not image.is_primary)
    limits = compute_color_limits([(image.name, image.values) for image in images], frequency)
    return ImageSelection(images, limits, _choose_point(scene, truth))


def find_slice_intersection(volume: FloatArray) -> tuple[int, ...]:
    """Return the cell ((z,) y, x) through which orthogonal slices show the most of an object.

    A cell's score is its contrast |volume - median|, times the sum of the contrast over its slices.
    The first factor keeps the cell inside the object. Of equal scores, the most central cell wins.
    """
    contrast = np.abs(volume - np.median(volume))
    slice_sums = np.zeros(volume.shape)
    squared_distances = np.zeros(volume.shape)
    axis_indices: tuple[IntArray, ...] = np.indices(volume.shape, sparse=True)
    for axis, indices in enumerate(axis_indices):
        slice_axes = tuple(set(range(volume.ndim)) - {axis})
        slice_sums += contrast.sum(axis=slice_axes, keepdims=True)
        squared_distances += np.square(indices - indices.mean())
    scores = slice_sums * contrast
    scores /= 1 + _TIE_BREAK_WEIGHT * squared_distances
    return tuple(int(index) for index in np.unravel_index(scores.argmax(), volume.shape))


def _choose_point(scene: LabeledImage, truth: LabeledImage | None) -> tuple[float, ...]:
    """Return a cell centre in the true object, or else in the strongest object of `scene`."""
    if truth is None and scene.report is not None and scene.report.objects:
        coordinates = zip(scene.cell_centers, scene.report.objects[0].position, strict=True)
        return tuple(float(centers[abs(centers - value).argmin()]) for centers, value in coordinates)
    source = scene if truth is None else truth
    indices = reversed(find_slice_intersection(next(iter(source.images.values()))))
    return tuple(float(centers[index]) for centers, index in zip(source.cell_centers, indices, strict=True))
