"""A line chart as plain data, which the picture and the HTML report both draw."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from numpy.typing import ArrayLike

type SeriesStyle = Literal["line", "dashed", "area", "dots", "circles", "triangles"]

HERTZ_PER_GIGAHERTZ = 1e9
DARK_GRAY = "#666666"
LIGHT_GRAY = "#c8c8c8"
# Matplotlib's default color cycle.
COLORS = (
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#d62728",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#7f7f7f",
    "#bcbd22",
    "#17becf",
)


class Series(NamedTuple):
    """The points (x, y), with NaN for a gap. Only a series with a `label` is in the legend."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    style: SeriesStyle = "line"
    color: str = COLORS[0]


class LineChart(NamedTuple):
    """Series on common axes.

    Attributes:
        expected_value: the y of a dashed horizontal line.
        y_scale: "from-zero" is linear from 0, and "equal" is linear at the scale of x.
        has_integer_x: whether x is an index or a count.
    """

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    expected_value: float | None = None
    y_scale: Literal["linear", "from-zero", "equal", "log"] = "linear"
    has_integer_x: bool = False


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]
