"""Solids as boolean arrays [z, y, x]: made from digits or surface points, and scaled into a domain."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.ndimage

from invscat.problem.array_types import BoolArray, FloatArray

type CavityTest = Callable[[FloatArray], bool]
"""Whether a point (3,) that a surface encloses is empty."""

# The thickness of a 3D digit in MNIST pixels, as the protocol "digits-3d" defines it.
_EXTRUSION_DEPTH = 6
# Augmentation scales each axis by a factor in this range. Empirical: variety against plausible shapes.
_STRETCH_RANGE = (0.75, 1.25)
# The bounds of its warp along z, y and x. They keep it monotonic, and keep a left-right symmetry.
_MAX_WARP_SHIFTS = (0.3, 0.0, 0.0)
_MAX_WARP_SLOPE = 0.4
# A surface is traced on subcells. Empirical: accuracy of the volume against time, which is cubic in these.
_MAX_SUBDIVISIONS = 3
_MAX_SUBCELLS_PER_SIDE = 192
# Closing a sparse cloud's gaps dilates it by at most this fraction of the side, which bounds the padding.
_MAX_CLOSING_FRACTION = 1 / 8
# A sheet is kept in the cells of which it fills this fraction of a layer of subcells. A whole layer of
# surface subcells counts as 0.5.
_MIN_SHEET_FRACTION = 0.3


def extrude_digit(digit: FloatArray) -> BoolArray:
    """Return a digit's nonzero pixels, cropped, upright in the y-z plane and extruded along x."""
    mask = digit > 0
    (bounding_box,) = scipy.ndimage.find_objects(mask.astype(np.uint8))
    return np.repeat(mask[bounding_box][::-1, :, None], _EXTRUSION_DEPTH, axis=2)


def fit_to_grid(voxels: BoolArray, shape: tuple[int, ...]) -> BoolArray:
    """Return `voxels` centered in a grid of `shape` and scaled to fill it, by nearest-neighbor sampling."""
    return _sample_voxels(voxels, _compute_cell_positions(voxels.shape, shape, np.ones(3)))


def augment_solid(voxels: BoolArray, shape: tuple[int, ...], rng: np.random.Generator) -> BoolArray:
    """Return `voxels` in a grid of `shape`, with random proportions and perhaps mirrored in x.

    Each axis is stretched, and warped inside the bounding box, so planes normal to an axis stay planes.
    """
    stretch = rng.uniform(*_STRETCH_RANGE, 3)
    (bounding_box,) = scipy.ndimage.find_objects(voxels.astype(np.uint8))
    extents = np.array([side.stop - side.start for side in bounding_box])
    stretch *= extents.max() / (extents * stretch).max()
    stretch[2] *= rng.choice([-1, 1])
    cell_positions = _compute_cell_positions(voxels.shape, shape, stretch)
    shifts = rng.uniform(-1, 1, 3) * _MAX_WARP_SHIFTS
    slopes = rng.uniform(-_MAX_WARP_SLOPE, _MAX_WARP_SLOPE, 3)
    warped_positions = map(_warp_positions, cell_positions, bounding_box, shifts, slopes, strict=True)
    return _sample_voxels(voxels, list(warped_positions))


def _compute_cell_positions(
    voxel_shape: tuple[int, ...], shape: tuple[int, ...], stretch: FloatArray
) -> list[FloatArray]:
    """Return each axis's cell centers in voxels, for a solid that fills the grid and is then stretched."""
    voxels_per_cell = np.max(np.divide(voxel_shape, shape)) / stretch
    return [
        (np.arange(cell_count) - (cell_count - 1) / 2) * step + voxel_count / 2
        for cell_count, voxel_count, step in zip(shape, voxel_shape, voxels_per_cell, strict=True)
    ]


def _warp_positions(positions: FloatArray, side: slice, shift: float, slope: float) -> FloatArray:
    """Map u to u + (shift + slope u) (1 - u²)², where u runs from -1 to 1 over `side`. The rest is kept."""
    half_extent = (side.stop - side.start) / 2
    offsets = ((positions - side.start) / half_extent - 1).clip(-1, 1)
    return positions + half_extent * (shift + slope * offsets) * (1 - offsets**2) ** 2


def _sample_voxels(voxels: BoolArray, positions: Sequence[FloatArray]) -> BoolArray:
    """Return the voxels at the product of each axis's `positions`, and False outside."""
    indices = [
        np.floor(axis_positions).astype(int).clip(-1, voxel_count)
        for axis_positions, voxel_count in zip(positions, voxels.shape, strict=True)
    ]
    # The indices -1 and `voxel_count` both select the empty padding.
    return np.pad(voxels, (0, 1))[np.ix_(*indices)]


def rotate_upright(solids: BoolArray, up_axis: str) -> BoolArray:
    """Rotate solids (N, z, y, x) so that the direction `up_axis` becomes z."""
    if up_axis == "z":
        return solids
    return np.rot90(solids, axes=(2 if up_axis == "y" else 3, 1))


def choose_subdivisions(cell_count: int) -> int:
    """Return the number of subcells along a cell's side on which a surface is traced."""
    return min(max(_MAX_SUBCELLS_PER_SIDE // cell_count, 1), _MAX_SUBDIVISIONS)


def voxelize_surface(
    points: FloatArray, cell_count: int, max_gap: float = 0.0, is_in_cavity: CavityTest | None = None
) -> BoolArray:
    """Return the solid that surface points (P, 3) enclose, in their bounding cube of `cell_count`³ cells.

    Args:
        max_gap: the widest gap between points that is closed, in the units of `points`.
        is_in_cavity: by default, everything that the surface encloses is filled.
    """
    subdivisions = choose_subdivisions(cell_count)
    subcell_count = cell_count * subdivisions
    lower_corner = points.min(axis=0)
    upper_corner = points.max(axis=0)
    center = (lower_corner + upper_corner) / 2
    side = float((upper_corner - lower_corner).max())
    unit_positions = (points - center) / side + 0.5
    indices = (unit_positions * subcell_count).astype(int).clip(0, subcell_count - 1)

    # Morphological closing: dilate the surface, fill what the exterior does not reach, and erode.
    closing_radius = min(
        round(max_gap / side * subcell_count / 2), int(_MAX_CLOSING_FRACTION * subcell_count)
    )
    filter_size = 2 * closing_radius + 1
    padding = closing_radius + 1
    surface = np.zeros([subcell_count + 2 * padding] * 3, bool)
    surface[tuple(indices.T[::-1] + padding)] = True
    regions, _ = scipy.ndimage.label(~scipy.ndimage.maximum_filter(surface, filter_size))
    exterior_label = regions.flat[0]
    empty_labels = [exterior_label]
    if is_in_cavity is not None:
        labels, first_indices, volumes = np.unique(regions, return_index=True, return_counts=True)
        region_indices = np.column_stack(np.unravel_index(first_indices, regions.shape)[::-1]) - padding
        region_offsets = (region_indices + 0.5) / subcell_count - 0.5
        region_points = region_offsets * side + center
        # Label 0 is the surface, and a cavity smaller than a cell is not resolved.
        is_candidate = ~np.isin(labels, [0, exterior_label]) & (volumes >= subdivisions**3)
        empty_labels += [
            labels[index] for index in np.flatnonzero(is_candidate) if is_in_cavity(region_points[index])
        ]
    filled = scipy.ndimage.minimum_filter(~np.isin(regions, empty_labels), filter_size)
    return _downsample_solid(filled, padding, cell_count, subdivisions)


def _downsample_solid(filled: BoolArray, padding: int, cell_count: int, subdivisions: int) -> BoolArray:
    """Return the cells that are more than half full, and sheets thinner than a cell, one cell thick."""
    # On average, the surface passes through the middle of a boundary subcell.
    occupancy = (filled.astype(np.float32) + scipy.ndimage.binary_erosion(filled)) / 2
    interior = slice(padding, -padding)
    subcells = occupancy[interior, interior, interior].reshape([cell_count, subdivisions] * 3)
    volume_fractions = subcells.mean(axis=(1, 3, 5))
    solid = volume_fractions > 0.5
    is_near_solid = scipy.ndimage.maximum_filter(solid, 3)
    is_sheet = (volume_fractions > _MIN_SHEET_FRACTION / subdivisions) & ~is_near_solid
    return solid | is_sheet
