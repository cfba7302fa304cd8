"""The figure that shows several methods' images beside the truth."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invscat.plotting.color_scales import widen_limits
from invscat.plotting.image_selection import find_slice_intersection
from invscat.problem.array_types import FloatArray

type SceneGroup = tuple[str, Mapping[str, FloatArray]]
"""A title, and the images [scene, (z,) y, x] of "truth" and of each method, which may have fewer scenes."""

# The picture is then some 3,700 pixels wide, which fits a 4K display.
_MAX_COLUMN_COUNT = 24
# In inches. Empirical: the margins fit the methods' names, the titles and the color bars.
_PANEL_WIDTH = 1.5
_PANEL_HEIGHT = 1.4
_HORIZONTAL_MARGIN = 0.6
_VERTICAL_MARGIN = 0.9


def create_comparison_figure(groups: Sequence[SceneGroup]) -> Figure:
    """Draw a column for each scene of each group and a row for each method, on the truth's color scale."""
    columns = []
    for title, images in groups:
        for index in range(len(images["truth"])):
            scene_images = {name: values[index] for name, values in images.items() if index < len(values)}
            columns.append((title, scene_images))
    columns = columns[:_MAX_COLUMN_COUNT]
    row_names = list(dict.fromkeys(name for _, images in groups for name in images))
    width = _HORIZONTAL_MARGIN + _PANEL_WIDTH * len(columns)
    height = _VERTICAL_MARGIN + _PANEL_HEIGHT * len(row_names)
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.set_label("benchmark picture")
    grid = figure.subplots(
        len(row_names), len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for (title, scene_images), column_axes in zip(columns, grid.T, strict=True):
        column_axes[0].set_title(title, fontsize="x-small", parse_math=False)
        _draw_column(figure, dict(zip(row_names, column_axes, strict=True)), scene_images)
    for name, axes in zip(row_names, grid[:, 0], strict=True):
        axes.set_ylabel(name, fontsize="small", parse_math=False)
    return figure


def _draw_column(figure: Figure, axes_by_name: Mapping[str, Axes], images: Mapping[str, FloatArray]) -> None:
    truth = images["truth"]
    slice_index = _choose_slice_index(truth) if truth.ndim == 3 else ()
    low, high = widen_limits("permittivity", float(truth.min()), float(truth.max()))
    for name, axes in axes_by_name.items():
        axes.set_frame_on(name in images)
        if name in images:
            axes.imshow(images[name][slice_index], origin="lower", vmin=low, vmax=high)
    truth_image = axes_by_name["truth"].images[0]
    colorbar = figure.colorbar(
        truth_image, ax=list(axes_by_name.values()), location="bottom", pad=0.02, aspect=12
    )
    colorbar.ax.tick_params(labelsize="x-small")


def _choose_slice_index(volume: FloatArray) -> tuple[int | slice, ...]:
    """Return the index of the slice with the largest variance, of the three through the object."""
    z, y, x = find_slice_intersection(volume)
    whole_axis = slice(None)
    candidates: list[tuple[int | slice, ...]] = [(z,), (whole_axis, y), (whole_axis, whole_axis, x)]
    return max(candidates, key=lambda index: float(volume[index].std()))
