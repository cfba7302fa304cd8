"""The charts of fields and their fit. Fields are (frequency, transmitter, receiver), with NaN gaps."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from invscat.plotting.charts import COLORS, HERTZ_PER_GIGAHERTZ, LIGHT_GRAY, LineChart, Series, get_color
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.measurement import Measurement
from invscat.problem.result import Report
from invscat.problem.setup import Setup

# The round-off of single precision, in percent. A logarithmic axis cannot show a misfit of zero.
_MIN_MISFIT_PERCENT = 1e-5


def create_fields_chart(
    setup: Setup, measured: ComplexArray, simulated: ComplexArray | None = None
) -> LineChart:
    """Show the fields along the receivers, for the middle frequency and its first transmitter with data."""
    indices_with_data = np.argwhere(np.isfinite(measured).any(axis=2))
    frequency_index = indices_with_data[len(indices_with_data) // 2, 0]
    transmitter_index = np.isfinite(measured[frequency_index]).any(axis=1).argmax()
    measured_row = measured[frequency_index, transmitter_index]
    receivers = np.arange(len(measured_row))
    is_measured = np.isfinite(measured_row)
    # A line has no segment at a receiver with no measured neighbor, so that receiver gets a marker.
    padded_mask = np.pad(is_measured, 1)
    is_isolated = is_measured & ~padded_mask[:-2] & ~padded_mask[2:]
    series = []
    for get_part, part_name, color in ((np.real, "real", COLORS[0]), (np.imag, "imaginary", COLORS[1])):
        values = np.where(is_measured, get_part(measured_row), np.nan)
        series.append(Series(receivers, values, f"measured, {part_name}", "dots", color))
        if simulated is None:
            continue
        values = np.where(is_measured, get_part(simulated[frequency_index, transmitter_index]), np.nan)
        label = f"simulated, {part_name}"
        if (is_measured & ~is_isolated).any():
            series.append(Series(receivers, values, label, "line", color))
            label = ""
        if is_isolated.any():
            series.append(Series(receivers[is_isolated], values[is_isolated], label, "circles", color))
    frequency = setup.frequencies[frequency_index] / HERTZ_PER_GIGAHERTZ
    title = f"{setup.mode.upper()}, transmitter {transmitter_index}, {frequency:g} GHz"
    return LineChart(title, "receiver", "scattered field", series, has_integer_x=True)


def create_misfit_chart(
    measurements: Sequence[Measurement], simulated: Sequence[ComplexArray], expected_misfit: float
) -> LineChart:
    """Show ‖simulated - measured‖ / ‖measured‖ of one scene for each frequency, or else each transmitter."""
    is_by_frequency = any(len(measurement.setup.frequencies) > 1 for measurement in measurements)
    summed_axes = (1, 2) if is_by_frequency else (0, 2)
    series = []
    for index, (measurement, simulated_fields) in enumerate(zip(measurements, simulated, strict=True)):
        residual_norms = _compute_norms(measurement.scattered - simulated_fields, summed_axes)
        data_norms = _compute_norms(measurement.scattered, summed_axes)
        if is_by_frequency:
            coordinates = np.divide(measurement.setup.frequencies, HERTZ_PER_GIGAHERTZ)
        else:
            coordinates = np.arange(len(data_norms), dtype=np.float64)
        has_data = data_norms > 0
        misfits = residual_norms[has_data] / data_norms[has_data]
        label = measurement.setup.mode.upper()
        series.append(Series(coordinates[has_data], 100 * misfits, label, "dots", get_color(index)))
    x_label = "frequency (GHz)" if is_by_frequency else "transmitter"
    # For a change, the expected misfit is relative to the weighted difference, and not to these fields.
    expected_value = 100 * expected_misfit if measurements[0].baseline is None else None
    return LineChart(
        "misfit", x_label, "%", series, expected_value, "from-zero", has_integer_x=not is_by_frequency
    )


def create_convergence_chart(report: Report) -> LineChart:
    """Show the misfit against the iteration, with a color for each stage.

    Each stage has its own data and forward model, so the misfit can rise where one begins.
    """
    misfits = np.maximum([100 * record.misfit for record in report.history], _MIN_MISFIT_PERCENT)
    expected_misfit = max(100 * report.expected_misfit, _MIN_MISFIT_PERCENT)
    iterations = np.arange(1, len(misfits) + 1)
    indices_by_stage = defaultdict(list)
    for index, record in enumerate(report.history):
        indices_by_stage[record.stage].append(index)
    series = [Series(iterations, misfits, color=LIGHT_GRAY)]
    for stage_index, (stage, indices) in enumerate(indices_by_stage.items()):
        # The legend ends where the colors repeat.
        label = stage if stage_index < len(COLORS) else ""
        series.append(Series(iterations[indices], misfits[indices], label, "dots", get_color(stage_index)))
    title = "convergence history"
    if report.stop_reason is not None:
        title += f": {report.stop_reason}"
    return LineChart(
        title, "iteration", "misfit of the stage (%)", series, expected_misfit, "log", has_integer_x=True
    )


def _compute_norms(fields: ComplexArray, axes: tuple[int, int]) -> FloatArray:
    """Return the Euclidean norm of the measured values over `axes`."""
    powers = np.square(np.abs(fields))
    return np.sqrt(np.nansum(powers, axis=axes))
