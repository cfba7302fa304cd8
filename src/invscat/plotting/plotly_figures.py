"""Charts and images as Plotly's JSON figures. `report.js` fills in the values of images and profiles."""

import base64
import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.colors import get_colorscale

from invscat.plotting.charts import DARK_GRAY, LineChart, Series, SeriesStyle, get_color
from invscat.plotting.color_scales import get_color_label, get_color_map
from invscat.plotting.image_selection import ImageSelection, NamedImage

type JsonObject = dict[str, Any]

_MARKERS: dict[SeriesStyle, JsonObject] = {
    "dots": {"symbol": "circle", "size": 5},
    "circles": {"symbol": "circle-open", "size": 9},
    "triangles": {"symbol": "triangle-up-open", "size": 10},
}
_Y_AXES: dict[str, JsonObject] = {
    "linear": {},
    "from-zero": {"rangemode": "tozero"},
    "equal": {"scaleanchor": "x"},
    "log": {"type": "log", "minorloglabels": "complete"},
}
# Up to this span of an index, Plotly's own ticks would include fractions.
_MAX_SPAN_FOR_UNIT_TICKS = 6


def convert_chart(chart: LineChart) -> JsonObject:
    """Return the figure of `chart`."""
    traces = [_convert_series(series) for series in chart.series]
    layout = _create_layout(chart.title, chart.x_label, chart.y_label)
    layout["yaxis"] |= _Y_AXES[chart.y_scale]
    x = np.concatenate([trace["x"] for trace in traces])
    if chart.has_integer_x and np.ptp(x) <= _MAX_SPAN_FOR_UNIT_TICKS:
        layout["xaxis"]["dtick"] = 1
    if chart.expected_value is not None:
        # A shape would not extend the axis to its value, and a trace does.
        x_range = [x.min(), x.max()]
        traces.append(
            _convert_series(Series(x_range, [chart.expected_value] * 2, "expected", "dashed", DARK_GRAY))
        )
    return {"data": traces, "layout": layout}


def convert_images(selection: ImageSelection) -> JsonObject:
    """Return each image's values, and the figures of their slices and profiles, in the shown length unit.

    A trace's `meta` has the index of its `image`, and the `axes` (0 for x) along which it is sampled.
    """
    images = selection.images
    unit, scale, _ = images[0].scene.length_format
    slices = [
        _create_slice_figure(selection, index, normal, unit)
        for index, image in enumerate(images)
        for normal in image.slice_normals
    ]
    quantities = dict.fromkeys(image.quantity for image in images if image.is_primary)
    profiles = [
        _create_profile_figure(images, quantity, axis, unit)
        for quantity in quantities
        for axis in range(len(selection.point))
    ]
    return {
        "unit": unit,
        "point": np.multiply(scale, selection.point),
        "images": [_encode_image(image, scale) for image in images],
        "slices": slices,
        "profiles": profiles,
    }


def _encode_image(image: NamedImage, scale: float) -> JsonObject:
    """Return the values [(z,) y, x] as little-endian float32 in Base64, with lengths times `scale`."""
    return {
        "values": base64.b64encode(image.values.astype("<f4").tobytes()).decode(),
        "centers": [scale * centers for centers in image.scene.cell_centers],
        "objects": [
            {"position": np.multiply(scale, item.position), "radius": scale * item.size / 2}
            for item in image.outlined_objects
        ],
    }


def _create_slice_figure(selection: ImageSelection, index: int, normal: int | None, unit: str) -> JsonObject:
    image = selection.images[index]
    axes = [axis for axis in range(len(selection.point)) if axis != normal]
    x_name, y_name = ("xyz"[axis] for axis in axes)
    low, high = selection.limits[image.quantity]
    position_template = f"{x_name} = %{{x:.4~g}}, {y_name} = %{{y:.4~g}} {unit}"
    trace = {
        "type": "heatmap",
        "meta": {"image": index, "axes": axes},
        "zmin": low,
        "zmax": high,
        "colorscale": get_colorscale(get_color_map(image.quantity)),
        "colorbar": {
            "title": {"text": _escape_text(get_color_label(image.quantity)), "side": "right"},
            "thickness": 10,
            "outlinewidth": 0,
            "xpad": 2,
            "exponentformat": "none",
        },
        "hovertemplate": f"<b>%{{z:.4~g}}</b><br>{position_template}<extra></extra>",
    }
    layout = _create_layout(image.title, f"{x_name} ({unit})", f"{y_name} ({unit})")
    layout["xaxis"] |= {"constrain": "domain", "showgrid": False}
    layout["yaxis"] |= {"constrain": "domain", "showgrid": False, "scaleanchor": "x"}
    return {"data": [trace], "layout": layout}


def _create_profile_figure(images: Sequence[NamedImage], quantity: str, axis: int, unit: str) -> JsonObject:
    indices = [index for index, image in enumerate(images) if image.quantity == quantity]
    traces = [
        _convert_series(Series([], [], images[index].title, color=get_color(color_index)))
        | {"meta": {"image": index, "axes": [axis]}, "showlegend": len(indices) > 1}
        for color_index, index in enumerate(indices)
    ]
    title = quantity.replace("_", " ")
    return {
        "data": traces,
        "layout": _create_layout(title, f"{'xyz'[axis]} ({unit})", get_color_label(quantity)),
    }


def _convert_series(series: Series) -> JsonObject:
    trace = {
        "type": "scatter",
        "x": np.asarray(series.x, float),
        "y": np.asarray(series.y, float),
        "name": _escape_text(series.label),
        "showlegend": bool(series.label),
    }
    if series.style in _MARKERS:
        return trace | {"mode": "markers", "marker": _MARKERS[series.style] | {"color": series.color}}
    line = {"color": series.color, "width": 1.5, "dash": "dot" if series.style == "dashed" else "solid"}
    return trace | {"mode": "lines", "line": line, "fill": "toself" if series.style == "area" else "none"}


def _create_layout(title: str, x_label: str, y_label: str) -> JsonObject:
    def create_axis(label: str) -> JsonObject:
        return {
            "title": {"text": _escape_text(label), "standoff": 6},
            "showline": True,
            "mirror": True,
            "ticks": "outside",
            "zeroline": False,
            "automargin": True,
            "exponentformat": "e",
        }

    return {
        "title": {
            "text": _escape_text(title),
            "font": {"size": 12},
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 28},
        },
        "font": {"family": "system-ui, sans-serif", "size": 10},
        "margin": {"l": 50, "r": 12, "t": 48, "b": 40},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "font": {"size": 9}},
        "xaxis": create_axis(x_label),
        "yaxis": create_axis(y_label),
    }


def _escape_text(text: str) -> str:
    """Return `text` so that Plotly, which renders some HTML tags, shows it as it is."""
    return html.escape(text, quote=False)
