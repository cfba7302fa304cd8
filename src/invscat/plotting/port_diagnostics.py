"""The figure that shows the signal of each antenna pair and antenna, with the findings."""

import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invscat.plotting.pages import finding_formatter
from invscat.problem.array_types import ComplexArray, FloatArray

# More would leave little of the figure to the panels.
_MAX_FINDING_COUNT = 5
# In inches. At Matplotlib's default font size, a line of the title holds the characters below.
_FIGURE_WIDTH = 13
_PANEL_HEIGHT = 4
_LINE_HEIGHT = 0.2
_CHARACTERS_PER_LINE = 150


def create_port_diagnostics_figure(
    fields: ComplexArray, log_residuals: ComplexArray | None, findings: Sequence[str]
) -> Figure:
    """Show the power by pair and by antenna, and either the reference scan's residuals or the phase.

    Args:
        fields: (frequency, transmitter, receiver), with NaN for pairs that were not measured.
        log_residuals: log(reference scan / ideal antennas' direct wave) after the gains, in the same shape.
    """
    lines = []
    for finding in findings[:_MAX_FINDING_COUNT]:
        lines += textwrap.wrap(f"• {finding_formatter.get()(finding)}", _CHARACTERS_PER_LINE)
    figure = Figure(figsize=(_FIGURE_WIDTH, _PANEL_HEIGHT + _LINE_HEIGHT * len(lines)), layout="constrained")
    figure.set_label("examination picture")
    title = "\n".join(lines) if findings else "nothing looks wrong"
    title_color = "firebrick" if findings else "darkgreen"
    figure.suptitle(title, x=0.01, ha="left", fontsize="medium", color=title_color, parse_math=False)
    pair_axes, antenna_axes, detail_axes = figure.subplots(1, 3)
    # Pairs that were not measured have no mean, and are drawn gray.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        _draw_pair_values(pair_axes, _compute_level(fields, (0,)), "level of each pair", "dB")
        _draw_antenna_levels(antenna_axes, fields)
        if log_residuals is None:
            phases = np.angle(fields[len(fields) // 2], deg=True)
            _draw_pair_values(detail_axes, phases, "phase at the middle frequency", "°", "twilight")
        else:
            percentages = 100 * _compute_rms(log_residuals, (0,))
            _draw_pair_values(detail_axes, percentages, "reference, beyond its gains", "rms residual (%)")
    return figure


def _compute_rms(values: ComplexArray, axes: tuple[int, ...]) -> FloatArray:
    # Squares of weak signals underflow in single precision.
    powers = np.square(np.abs(values), dtype=np.float64)
    return np.sqrt(np.nanmean(powers, axis=axes))


def _compute_level(fields: ComplexArray, axes: tuple[int, ...]) -> FloatArray:
    """Return the mean power over `axes` in dB."""
    return 20 * np.log10(_compute_rms(fields, axes))


def _draw_antenna_levels(axes: Axes, fields: ComplexArray) -> None:
    axes.plot(_compute_level(fields, (0, 2)), "^", label="transmitting")
    axes.plot(_compute_level(fields, (0, 1)), ".", label="receiving")
    axes.set(title="level of each antenna", xlabel="antenna, from 0", ylabel="dB")
    axes.locator_params(axis="x", integer=True)
    axes.legend(fontsize="small")


def _draw_pair_values(
    axes: Axes, values: FloatArray, title: str, unit: str, color_map: str = "viridis"
) -> None:
    image = axes.imshow(values, origin="lower", aspect="auto", cmap=color_map)
    axes.figure.colorbar(image, ax=axes, label=unit)
    axes.set(title=title, xlabel="receiver, from 0", ylabel="transmitter, from 0", facecolor="0.85")
    axes.locator_params(integer=True)
