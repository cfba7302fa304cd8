"""A line chart as a Matplotlib panel."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from invscat.plotting.charts import DARK_GRAY, LineChart, SeriesStyle
from invscat.plotting.layout import Panel

_LINE_PROPERTIES: dict[SeriesStyle, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": "dashed"},
    "dots": {"linestyle": "none", "marker": "o", "markersize": 3.5},
    "circles": {"linestyle": "none", "marker": "o", "fillstyle": "none"},
    "triangles": {"linestyle": "none", "marker": "^", "fillstyle": "none"},
}
# An axis from zero ends this factor above its highest value, to leave space for the legend.
_LINEAR_AXIS_MARGIN = 1.15
# A logarithmic axis extends by this factor beyond the values, so that it includes a tick at 1, 2 or 5.
_LOG_AXIS_MARGIN = 1.6
# Over a larger ratio of the limits, only powers of ten have space for a label.
_MAX_RATIO_FOR_FINE_TICKS = 1e3
# Antennas fill the axes up to the corners, so their legend is below.
_LEGEND_BELOW_AXES: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.18),
    "ncols": 4,
    "frameon": False,
    "columnspacing": 0.6,
    "handletextpad": 0.3,
}


def create_chart_panel(chart: LineChart) -> Panel:
    return Panel(partial(_draw_chart, chart=chart))


def _draw_chart(axes: Axes, chart: LineChart) -> None:
    for x, y, label, style, color in chart.series:
        if style == "area":
            axes.fill(x, y, color=color, label=label)
        else:
            axes.plot(x, y, color=color, label=label, linewidth=1, **_LINE_PROPERTIES[style])
    if chart.expected_value is not None:
        axes.axhline(chart.expected_value, color=DARK_GRAY, linestyle="dashed", label="expected")
    # A user's method names its own stages, which are not Matplotlib's math text.
    axes.set_title(chart.title, parse_math=False)
    if axes.get_legend_handles_labels()[0]:
        placement = _LEGEND_BELOW_AXES if chart.y_scale == "equal" else {}
        for text in axes.legend(fontsize="x-small", labelspacing=0.2, **placement).get_texts():
            text.set_parse_math(False)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.ticklabel_format(axis="y", scilimits=(-2, 5))
    if chart.has_integer_x:
        axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
    match chart.y_scale:
        case "equal":
            axes.set_aspect("equal")
        case "from-zero":
            axes.set_ylim(0, _LINEAR_AXIS_MARGIN * axes.get_ylim()[1])
        case "log":
            _set_logarithmic_axis(axes)


def _set_logarithmic_axis(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    axes.set(yscale="log", ylim=(low / _LOG_AXIS_MARGIN, high * _LOG_AXIS_MARGIN))
    tick_multiples = (1, 2, 5) if high / low < _MAX_RATIO_FOR_FINE_TICKS else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=tick_multiples))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
