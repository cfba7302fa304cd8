"""The panels that show a scene's images: whole in 2D, and as slices and an isosurface in 3D."""

from functools import partial

from matplotlib.axes import Axes

from invscat.plotting.color_scales import get_color_label, get_color_map
from invscat.plotting.image_selection import ImageSelection, NamedImage
from invscat.plotting.layout import Panel
from invscat.plotting.object_panels import draw_object_outlines

# Left, bottom, width and height, as fractions of the image's axes.
_COLORBAR_BOUNDS = (1.04, 0, 0.05, 1)
# A slice's coordinate is rounded to nanometres, so that round-off at zero is not printed.
_COORDINATE_DECIMALS = 9


def create_image_panels(selection: ImageSelection) -> list[Panel]:
    panels = []
    for image in selection.images:
        for normal in image.slice_normals:
            draw = partial(_draw_image, selection=selection, image=image, normal=normal)
            panels.append(Panel(draw, has_colorbar=True))
        if image.is_primary and image.values.ndim == 3:
            panels.append(_create_isosurface_panel(image))
    return panels


def _create_isosurface_panel(image: NamedImage) -> Panel:
    # Marching cubes take a tenth of a second to import.
    from invscat.plotting.volumes import draw_isosurface

    draw = partial(draw_isosurface, scene=image.scene, name=image.name, title_prefix=image.title_prefix)
    # The margin of a color bar holds the labels of the z axis.
    return Panel(draw, has_colorbar=True, projection="3d")


def _draw_image(axes: Axes, selection: ImageSelection, image: NamedImage, normal: int | None) -> None:
    """Draw an image [y, x], or the slice of a volume [z, y, x] that is nearest to the selection's point."""
    values = image.values
    unit, scale, _ = image.scene.length_format
    title = image.title
    cell_centers = dict(zip("xyz", image.scene.cell_centers, strict=False))
    plane = {} if normal is None else {normal: selection.point[normal]}
    for axis, coordinate in plane.items():
        distances = abs(cell_centers.pop("xyz"[axis]) - coordinate)
        values = values.take([distances.argmin()], axis=2 - axis).squeeze(2 - axis)
        title += f" at {'xyz'[axis]} = {scale * round(coordinate, _COORDINATE_DECIMALS):.3g} {unit}"
    horizontal_name, vertical_name = cell_centers
    coordinates = [scale * centers for centers in cell_centers.values()]
    mesh = axes.pcolormesh(*coordinates, values, cmap=get_color_map(image.quantity))
    mesh.set_clim(*selection.limits[image.quantity])
    axes.figure.colorbar(mesh, axes.inset_axes(_COLORBAR_BOUNDS), label=get_color_label(image.quantity))
    axes.set(title=title, xlabel=f"{horizontal_name} ({unit})", ylabel=f"{vertical_name} ({unit})")
    axes.set_aspect("equal")
    axes.locator_params(nbins=5)
    draw_object_outlines(axes, image.outlined_objects, scale, plane)
