"""The charts of a raw scan: magnitude, phase and time domain of some pairs, beside a reference scan."""

from collections.abc import Callable, Sequence

import numpy as np

from invscat.errors import InputError, prefix_errors
from invscat.plotting.charts import COLORS, HERTZ_PER_GIGAHERTZ, LineChart, Series, get_color
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.scan import Scan

type PortPair = tuple[int, int]
"""The file's port numbers of a transmitter and a receiver."""

type _Transform = Callable[[ComplexArray], tuple[FloatArray, FloatArray]]

# More curves, each with its reference, cannot be told apart.
_DEFAULT_PAIR_COUNT = 3
_NANOSECONDS_PER_SECOND = 1e9
# Time samples for each 1 / bandwidth, with which a peak is smooth.
_TIME_OVERSAMPLING = 4
# Half the window's main lobe, so that a pulse near t = 0 is whole.
_NEGATIVE_TIME_COUNT = 2 * _TIME_OVERSAMPLING
# FFT bins for each step of the sweep. An uneven sweep is rounded to them, with a phase error under π / 8.
_BINS_PER_STEP = 8


def create_scan_charts(
    scan: Scan, reference: Scan | None, pairs: Sequence[PortPair] | None
) -> list[LineChart]:
    """Return the charts of one scene's `scan`, with `reference` dashed, and then those of the difference.

    Raises:
        InputError: for too many `pairs`, one that was not measured, or a reference with another sweep.
    """
    pairs = pairs or _choose_pairs(scan)
    if len(pairs) > len(COLORS):
        raise InputError(f"`pairs=` has {len(pairs)} pairs. Give at most {len(COLORS)}.")
    sweeps = [scan.get_pair_sweep(*pair) for pair in pairs]
    labels = [f"port {transmitter} to {receiver}" for transmitter, receiver in pairs]
    if reference is None:
        return _create_sweep_charts("", scan.frequencies, labels, sweeps)
    with prefix_errors("the reference"):
        reference.validate_same_sweep(scan)
        reference_sweeps = [reference.get_pair_sweep(*pair) for pair in pairs]
    differences = [sweep - other for sweep, other in zip(sweeps, reference_sweeps, strict=True)]
    return [
        *_create_sweep_charts(" (reference dashed)", scan.frequencies, labels, sweeps, reference_sweeps),
        *_create_sweep_charts(" of scan − reference", scan.frequencies, labels, differences),
    ]


def compute_time_response(frequencies: FloatArray, sweep: ComplexArray) -> tuple[FloatArray, FloatArray]:
    """Return times in seconds over one period, 1 / step, and |Σ w S exp(-iωt)| / Σ w, with a Hann window w.

    Args:
        frequencies: (F,) in hertz, at least two.
        sweep: S, (F,), under exp(-iωt). A path of delay τ and gain g gives a peak of |g| at τ.
    """
    fractions = (frequencies - frequencies.min()) / np.ptp(frequencies)
    step_count = len(frequencies) - 1
    # The window's zeros are one step outside the sweep, so that every point counts.
    weights = np.sin(np.pi * (step_count * fractions + 1) / (step_count + 2)) ** 2 * np.isfinite(sweep)
    time_count = _TIME_OVERSAMPLING * step_count
    spectrum = np.zeros(_BINS_PER_STEP * time_count, complex)
    bins = np.rint(_BINS_PER_STEP * step_count * fractions).astype(int)
    np.add.at(spectrum, bins, weights * np.nan_to_num(sweep))
    indices = np.arange(time_count) - min(_NEGATIVE_TIME_COUNT, time_count // 2)
    times = indices / (_TIME_OVERSAMPLING * np.ptp(frequencies))
    return times, np.abs(np.fft.fft(spectrum)[indices]) / weights.sum()


def _choose_pairs(scan: Scan) -> list[PortPair]:
    """Return pairs of the first port with data. On a ring they run from its neighbor to the opposite one."""
    indices = np.argwhere(scan.find_imaging_pairs())
    indices = indices[indices[:, 0] == indices[0, 0]]
    positions = np.unique(np.linspace(0, len(indices) // 2, _DEFAULT_PAIR_COUNT).astype(int))
    return [
        (int(scan.transmitter_ports[row]), int(scan.receiver_ports[column]))
        for row, column in indices[positions]
    ]


def _create_sweep_charts(
    title_suffix: str,
    frequencies: FloatArray | None,
    labels: Sequence[str],
    sweeps: Sequence[ComplexArray],
    reference_sweeps: Sequence[ComplexArray] = (),
) -> list[LineChart]:
    point_count = len(sweeps[0])
    x = np.arange(point_count, dtype=float) if frequencies is None else frequencies / HERTZ_PER_GIGAHERTZ
    x_label = "sweep point" if frequencies is None else "frequency (GHz)"
    order = np.argsort(x)

    def create_chart(title: str, x_label: str, y_label: str, transform: _Transform) -> LineChart:
        is_sweep = point_count > 1
        series = [
            Series(*transform(sweep), label, "line" if is_sweep else "dots", get_color(index))
            for index, (label, sweep) in enumerate(zip(labels, sweeps, strict=True))
        ]
        series += [
            Series(*transform(sweep), "", "dashed" if is_sweep else "circles", get_color(index))
            for index, sweep in enumerate(reference_sweeps)
        ]
        return LineChart(title + title_suffix, x_label, y_label, series)

    def transform_to_time(sweep: ComplexArray) -> tuple[FloatArray, FloatArray]:
        times, magnitudes = compute_time_response(x * HERTZ_PER_GIGAHERTZ, sweep)
        return _NANOSECONDS_PER_SECOND * times, _convert_to_decibels(magnitudes)

    charts = [
        create_chart(
            "magnitude", x_label, "dB", lambda sweep: (x[order], _convert_to_decibels(sweep[order]))
        ),
        create_chart(
            "phase",
            x_label,
            "unwrapped, exp(+jωt) (°)",
            lambda sweep: (x[order], _unwrap_phase(sweep[order])),
        ),
    ]
    if frequencies is not None and point_count > 1:
        charts.append(create_chart("time domain", "time (ns)", "dB", transform_to_time))
    return charts


def _convert_to_decibels(values: ComplexArray | FloatArray) -> FloatArray:
    """Return 20 log₁₀|values|, with NaN for zero."""
    return 20 * np.log10(np.where(values == 0, np.nan, np.abs(values)))


def _unwrap_phase(sweep: ComplexArray) -> FloatArray:
    """Return the phase in degrees with an analyser's sign, which falls with the frequency for a delay."""
    is_measured = np.isfinite(sweep)
    phases = np.full(len(sweep), np.nan)
    phases[is_measured] = -np.degrees(np.unwrap(np.angle(sweep[is_measured])))
    return phases
