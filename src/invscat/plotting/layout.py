"""A figure as a grid of panels. Fixed margins draw in under half the time of Matplotlib's layout engines."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# In inches. Empirical: the margins fit the labels at Matplotlib's default font size.
_PANEL_WIDTH = 4.4
_PANEL_HEIGHT = 3.65
_TITLE_HEIGHT = 0.4
_TITLE_TOP_MARGIN = 0.1
_LEFT_MARGIN = 0.85
_RIGHT_MARGIN = 0.25
_COLORBAR_MARGIN = 1.0
_BOTTOM_MARGIN = 0.8
_TOP_MARGIN = 0.3


class Panel(NamedTuple):
    """A function that draws on empty axes, and what those axes need."""

    draw: Callable[[Axes], None]
    has_colorbar: bool = False
    projection: str | None = None


def create_panel_figure(kind: str, title: str, panels: Sequence[Panel], title_color: str = "black") -> Figure:
    """Return a figure of `panels` in rows. Those of an incomplete last row are widened to fill it.

    Args:
        kind: the figure's label, which a PNG records for the overwrite policy.
    """
    column_count = _choose_column_count(panels)
    row_count = math.ceil(len(panels) / column_count)
    figure_width = _PANEL_WIDTH * column_count
    figure_height = _TITLE_HEIGHT + _PANEL_HEIGHT * row_count
    figure = Figure(figsize=(figure_width, figure_height))
    figure.set_label(kind)
    title_y = 1 - _TITLE_TOP_MARGIN / figure_height
    figure.suptitle(title, y=title_y, color=title_color, fontweight="bold", parse_math=False)
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        panel_width = figure_width / min(len(panels) - row * column_count, column_count)
        right_margin = _COLORBAR_MARGIN if panel.has_colorbar else _RIGHT_MARGIN
        left = column * panel_width + _LEFT_MARGIN
        bottom = (row_count - 1 - row) * _PANEL_HEIGHT + _BOTTOM_MARGIN
        width = panel_width - _LEFT_MARGIN - right_margin
        height = _PANEL_HEIGHT - _BOTTOM_MARGIN - _TOP_MARGIN
        bounds = (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height)
        panel.draw(figure.add_axes(bounds, projection=panel.projection))
    return figure


def _choose_column_count(panels: Sequence[Panel]) -> int:
    """Return up to 3; or 4 if that saves a third row, or for a volume's three slices and isosurface."""
    if len(panels) in (7, 8) or any(panel.projection == "3d" for panel in panels):
        return 4
    return min(max(len(panels), 1), 3)
