"""The charts of a raw scan, against sweeps of a known gain and delay."""

from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.plotting.scan_charts import compute_time_response, create_scan_charts

FREQUENCIES = np.linspace(1e9, 3e9, 101)
PORTS = np.arange(1, 5)


def create_scan(*paths):
    """Return a scan in which only port 2 reaches port 3, by paths of (gain, delay in seconds)."""
    values = np.full((len(FREQUENCIES), 4, 4), np.nan, complex)
    values[:, 1, 2] = sum(gain * np.exp(2j * np.pi * FREQUENCIES * delay) for gain, delay in paths)
    return invscat.Scan("touchstone", values, FREQUENCIES, PORTS, PORTS)


def get_peak(series):
    return series.x[np.nanargmax(series.y)], np.nanmax(series.y)


def test_direct_wave_and_echo_have_their_gain_phase_and_delay():
    direct_path = (0.1, 4e-9)
    charts = create_scan_charts(create_scan(direct_path, (0.01, 9e-9)), create_scan(direct_path), None)
    magnitude, phase, time_domain, echo_magnitude, _, echo_time_domain = charts
    assert [series.label for series in magnitude.series] == ["port 2 to 3", ""]
    assert magnitude.series[1].y == pytest.approx(-20)
    assert np.diff(phase.series[1].y) == pytest.approx(-360 * 20e6 * 4e-9)
    assert get_peak(time_domain.series[0]) == pytest.approx((4, -20), abs=0.01)
    assert echo_magnitude.series[0].y == pytest.approx(-40)
    assert get_peak(echo_time_domain.series[0]) == pytest.approx((9, -40), abs=0.01)


def test_time_response_of_a_descending_logarithmic_sweep_with_a_gap():
    frequencies = np.geomspace(3e9, 1e9, 101)
    sweep = 0.5 * np.exp(2j * np.pi * frequencies * 6e-9)
    sweep[40] = np.nan
    times, magnitudes = compute_time_response(frequencies, sweep)
    assert (1e9 * times[magnitudes.argmax()], magnitudes.max()) == pytest.approx((6, 0.5), rel=0.01)


def test_scan_equal_to_its_reference_and_single_frequency_are_drawn(tmp_path):
    scan = create_scan((0.1, 4e-9))
    assert len(invscat.plot(scan, tmp_path / "a.html", reference=scan).axes) == 6
    assert len(invscat.plot(replace(scan, values=scan.values[:1], frequencies=FREQUENCIES[:1])).axes) == 2


def test_invalid_pairs_or_reference_raise_and_write_nothing(tmp_path):
    scan = create_scan((0.1, 4e-9))
    for item, options, message in [
        (scan, {"pairs": [(3, 2)]}, "no values from port 3 to port 2. .* such as 2 to 3"),
        (scan, {"pairs": [(2, 9)]}, "no values from port 2 to port 9"),
        (scan, {"pairs": [(2, 3)] * 11}, "at most 10"),
        (scan, {"reference": replace(scan, frequencies=2 * FREQUENCIES)}, "the reference: its frequencies"),
        (scan, {"reference": replace(scan, receiver_ports=PORTS + 1)}, "the reference: its ports"),
        (scan, {"scene": 1}, "no scene 1"),
        ("ring16", {"pairs": [(2, 3)]}, "not a raw scan"),
    ]:
        with pytest.raises(invscat.InputError, match=message):
            invscat.plot(item, tmp_path / "a.html", **options)
    assert not list(tmp_path.iterdir())
