"""The isosurface of a volume [z, y, x]."""

import math

import numpy as np
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from skimage.measure import marching_cubes

from invscat.plotting.color_scales import get_quantity, widen_limits
from invscat.problem.array_types import FloatArray
from invscat.problem.labeled_image import LabeledImage

# A larger volume is subsampled. Empirical: Matplotlib draws every face, so time grows with the square.
_MAX_CELLS_PER_SIDE = 48
# Half the full scale of an indicator, which is above its clutter.
_INDICATOR_LEVEL = 0.5


def draw_isosurface(axes: Axes3D, scene: LabeledImage, name: str, title_prefix: str = "") -> None:
    """Draw the surface halfway between the background and the object of the image `name`."""
    volume = scene.images[name].T
    level = _INDICATOR_LEVEL if get_quantity(name) == "indicator" else _compute_isosurface_level(volume)
    # One more cell of background at each end closes the surface at the domain's sides.
    padded_volume = np.pad(volume, 1, constant_values=np.median(volume))
    unit, scale, _ = scene.length_format
    padded_centers = [
        scale * np.r_[centers[0] - spacing, centers, centers[-1] + spacing]
        for centers, spacing in zip(scene.cell_centers, scene.spacings, strict=True)
    ]
    stride = math.ceil(max(volume.shape) / _MAX_CELLS_PER_SIDE)
    samples = padded_volume[::stride, ::stride, ::stride]
    has_surface = min(samples.shape) > 1 and samples.min() < level < samples.max()
    if has_surface and not _is_uniform(volume, get_quantity(name)):
        vertices, faces, _, _ = marching_cubes(samples, level)
        for axis, centers in enumerate(padded_centers):
            vertices[:, axis] = np.interp(stride * vertices[:, axis], np.arange(len(centers)), centers)
        surface = Poly3DCollection(vertices[faces], facecolors="goldenrod", shade=True, antialiased=False)
        axes.add_collection3d(surface)
    for axis_name, centers in zip("xyz", padded_centers, strict=True):
        domain_limits = (centers[:2].mean(), centers[-2:].mean())
        axes.set(**{f"{axis_name}lim": domain_limits, f"{axis_name}label": f"{axis_name} ({unit})"})
    axes.set_title(f"{title_prefix}isosurface at {level:.3g}")
    axes.set_box_aspect(np.multiply(volume.shape, scene.spacings), zoom=0.9)
    axes.view_init(elev=20, azim=-25)
    axes.locator_params(nbins=2)


def _compute_isosurface_level(volume: FloatArray) -> float:
    """Return median + ½ Σc³ / Σc², with c = volume - median. Unlike max c, it is robust to one outlier."""
    background = float(np.median(volume))
    contrast = volume - background
    weights = np.square(contrast)
    if not weights.any():
        return background
    return background + float(np.average(contrast, weights=weights)) / 2


def _is_uniform(volume: FloatArray, quantity: str) -> bool:
    """Return whether the values differ by no more than round-off."""
    max_value = float(volume.max())
    _, upper_limit = widen_limits(quantity, float(volume.min()), max_value)
    return upper_limit > max_value
