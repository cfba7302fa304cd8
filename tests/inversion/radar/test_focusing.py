"""Focusing finds a wrong speed and unknown delays, and leaves a correct setup alone."""

import numpy as np
import pytest

import invscat
from invscat.inversion.radar.direct_wave import fit_direct_wave
from tests.radar_scans import LINE, RING, SWEEP, compute_position_error

TARGET = (0.029, -0.021)
CABLE_DELAYS = np.random.default_rng(0).uniform(0, 5e-9, 12)


def reconstruct_difference(rig, config=None, **options):
    scan = rig.create_scan(TARGET, seed=1)
    return invscat.reconstruct(
        scan, config or rig.to_config(), method="das", subtract=rig.create_scan(), **options
    )


@pytest.mark.parametrize(("permittivity", "delay"), [(8.0, 0.0), (6.0, 0.1e-9), (11.0, 2e-9)])
def test_direct_wave_gives_speed_and_delay(permittivity, delay):
    rig = RING.with_changes(permittivity=permittivity, delay=delay)
    fit = fit_direct_wave(rig.compute_values(TARGET), SWEEP, invscat.load_setup(rig.to_config()))
    assert 8 * fit.index_ratio**2 == pytest.approx(permittivity, rel=0.03)
    assert fit.delay == pytest.approx(2 * delay, abs=0.03e-9)


@pytest.mark.parametrize(
    "rig",
    [
        RING.with_changes(permittivity=6.0, delay=0.3e-9),
        RING.with_changes(delay=CABLE_DELAYS),
        RING.with_changes(delay=CABLE_DELAYS, is_monostatic=True),
        LINE.with_changes(permittivity=12.0),
    ],
    ids=["speed and delay", "cables", "monostatic cables", "monostatic speed"],
)
def test_raw_scan_is_focused_by_default(rig):
    result = reconstruct_difference(rig)
    assert compute_position_error(result, TARGET) < 0.003
    assert [finding.code for finding in result.diagnostics] == ["focused"]
    unfocused = reconstruct_difference(rig, focus=False)
    assert not unfocused.objects or compute_position_error(unfocused, TARGET) > 0.005


def test_correct_setup_is_kept():
    assert reconstruct_difference(RING).findings == ()


@pytest.mark.parametrize("delay", [0.7e-9, CABLE_DELAYS.tolist()], ids=["one for all", "one each"])
def test_stated_delay_is_removed(delay):
    antennas = {"positions": RING.positions, "delay": delay}
    config = RING.to_config(transmitters=antennas, receivers=antennas)
    result = reconstruct_difference(RING.with_changes(delay=np.array(delay)), config, focus=False)
    assert compute_position_error(result, TARGET) < 0.002


@pytest.mark.parametrize(
    "rig",
    [RING.with_changes(delay=0.4e-9), LINE.with_changes(permittivity=5.0)],
    ids=["delay", "speed"],
)
def test_echoes_alone_are_focused_on_request(rig):
    echoes = rig.compute_values(TARGET, direct_amplitude=0)
    config = rig.to_config(frequencies=SWEEP)
    assert (
        compute_position_error(invscat.reconstruct(echoes, config, method="das", focus=True), TARGET) < 0.005
    )
    assert "focused" not in [
        item.code for item in invscat.reconstruct(echoes, config, method="das").diagnostics
    ]
