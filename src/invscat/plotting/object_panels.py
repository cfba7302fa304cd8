"""The objects of a report: their outlines on an image, and the panel of their values."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke

from invscat.problem.detected_object import DetectedObject
from invscat.problem.object_text import LengthFormat, format_value
from invscat.problem.result import Report

# As many as fit a panel, at two lines each.
_MAX_LISTED_COUNT = 6
# White with a black border is legible on every color of a color map.
_BORDER = (withStroke(linewidth=2, foreground="black"),)
# In points from the axes' top left corner. The list has no axis labels, and uses their margin.
_LIST_OFFSET = (-45, -4)


def draw_object_outlines(
    axes: Axes, objects: Sequence[DetectedObject], scale: float, plane: Mapping[int, float]
) -> None:
    """Draw each object's index on the circle of its size, or on that ball's section with a slice.

    Args:
        scale: the axes' units per metre.
        plane: the coordinate in metres of a slice, by its normal axis (0 for x); empty in 2D.
    """
    for index, item in enumerate(objects):
        squared_offset = sum((item.position[axis] - coordinate) ** 2 for axis, coordinate in plane.items())
        squared_radius = (item.size / 2) ** 2 - squared_offset
        if squared_radius <= 0:
            continue
        radius = scale * math.sqrt(squared_radius)
        x, y = (scale * value for axis, value in enumerate(item.position) if axis not in plane)
        # Unlike `add_patch`, `add_artist` leaves the axes' limits as they are.
        axes.add_artist(Circle((x, y), radius, fill=False, color="white", linestyle="dotted", linewidth=1))
        # The label is on the side that faces the middle of the image, so that it stays inside.
        is_above = y < sum(axes.get_ylim()) / 2
        label_y = y + radius if is_above else y - radius
        alignment = "bottom" if is_above else "top"
        axes.text(x, label_y, str(index), color="white", ha="center", va=alignment, path_effects=_BORDER)


def draw_object_list(axes: Axes, report: Report, length_format: LengthFormat) -> None:
    """Write the position, size and values of the strongest objects."""
    lines = []
    for index, item in enumerate(report.objects[:_MAX_LISTED_COUNT]):
        position = ", ".join(map(length_format.format_length, item.position))
        size = length_format.format_length(item.size)
        lines += [
            f"{index}:  at ({position}) {length_format.unit}, {size} {length_format.unit} across",
            f"     {_describe_values(item)}",
        ]
    if len(report.objects) > _MAX_LISTED_COUNT:
        lines.append(f"and {len(report.objects) - _MAX_LISTED_COUNT} more")
    axes.annotate(
        "\n".join(lines), (0, 1), _LIST_OFFSET, "axes fraction", "offset points", va="top", linespacing=1.4
    )
    title = "objects"
    if report.resolution is not None:
        title += f" (resolution {length_format.format_length(report.resolution)} {length_format.unit})"
    axes.set_title(title)
    axes.set_axis_off()


def _describe_values(item: DetectedObject) -> str:
    texts = {name: format_value(value) for name, value in item.items()}
    if item.permittivity is None:
        return f"indicator {texts['indicator']}"
    symbol = "ε" if item.component is None else f"ε ({item.component})"
    material = f"{symbol} {texts['permittivity']} ({texts['permittivity_interval']})"
    if item.permittivity_change is None:
        return f"{material}, {texts['conductivity']} S/m"
    return f"{material}, change {texts['permittivity_change']}"
