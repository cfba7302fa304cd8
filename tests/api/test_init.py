"""`init`: the band, the ring and the wall of a first setup."""

from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.cli.app import main
from invscat.io.filesystem import find_data_directory
from invscat.preprocessing.band_selection import select_band
from tests.rigs import write_touchstone

FREQUENCIES = np.linspace(0.5e9, 2.5e9, 101)
PORTS = np.arange(1, 9)


def create_scan(amplitudes=1.0, noise=1e-3, seed=0):
    """Return 8 ports with cables of up to 40 ns, whose phase turns too fast for the sweep to follow."""
    delays = np.random.default_rng(0).uniform(10e-9, 40e-9, 8)
    values = np.exp(2j * np.pi * np.multiply.outer(FREQUENCIES, np.add.outer(delays, delays)))
    values *= np.reshape(amplitudes, (-1, 1, 1))
    unit_noise = np.random.default_rng(seed).normal(size=(*values.shape, 2)) @ [1, 1j] / np.sqrt(2)
    return invscat.Scan(
        "touchstone", values + np.reshape(noise, (-1, 1, 1)) * unit_noise, FREQUENCIES, PORTS, PORTS
    )


@pytest.mark.parametrize("decibels", [15, 30, 60])
def test_signal_to_noise_ratio_is_that_of_the_added_noise(decibels):
    values = create_scan(noise=10 ** (-decibels / 20)).values.reshape(len(FREQUENCIES), -1)
    assert select_band(FREQUENCIES, values, None) == pytest.approx((0.5e9, 2.5e9, decibels), abs=1)


def test_band_ends_at_the_antennas_limit_and_before_a_noisy_range():
    # The level is 10 dB down at 1 GHz.
    amplitudes = 10 ** (-((FREQUENCIES / 1e9 - 1.5) ** 2) * 2)
    scan = create_scan(amplitudes, noise=np.where(FREQUENCIES > 1.8e9, 0.3, 1e-3))
    setup = invscat.init(scan, ring_radius=0.2)
    assert setup.band == pytest.approx((1e9, 1.8e9), abs=0.07e9)
    assert (setup.frequencies[0], setup.frequencies[-1]) == setup.band


def test_reference_selects_the_band_of_the_echo():
    # The echo rises by 20 dB a gigahertz. At 1.5 GHz it is 20 dB above the noise of two scans.
    echo = 0.01 * np.sqrt(2) * 10 ** (FREQUENCIES / 1e9 - 1.5)
    scan = create_scan(1 + echo)
    assert invscat.init(scan, ring_radius=0.2).band == (0.5e9, 2.5e9)
    # One estimate from 56 pairs scatters by over 1 dB, or 50 MHz.
    bands = [
        invscat.init(scan, ring_radius=0.2, reference=create_scan(seed=seed)).band for seed in range(1, 21)
    ]
    assert np.mean(bands, axis=0) == pytest.approx((1.5e9, 2.5e9), abs=0.05e9)


def test_short_descending_sweep_from_zero_is_listed():
    scan = create_scan()
    scan = replace(scan, values=scan.values[:3], frequencies=np.array([2e9, 1e9, 0]))
    setup = invscat.init(scan, ring_radius=0.2)
    assert (setup.band, setup.frequencies) == (None, (1e9, 2e9))


@pytest.mark.parametrize(
    ("transmitter_ports", "receiver_ports", "expected_counts"),
    [(PORTS[:-1], PORTS[1:], (8, 8)), (PORTS[::2], PORTS[1::2], (8, 8)), (PORTS[:4] - 1, PORTS - 1, (4, 8))],
)
def test_ports_of_a_table_give_the_antenna_counts(transmitter_ports, receiver_ports, expected_counts):
    values = create_scan().values[:, : len(transmitter_ports), : len(receiver_ports)]
    scan = invscat.Scan("table", values, FREQUENCIES, transmitter_ports, receiver_ports)
    assert invscat.init(scan, ring_radius=0.2).shape[1:] == expected_counts


def test_file_holds_the_returned_ring_liquid_and_wall(tmp_path):
    ring = {"ring_radius": 0.1, "ring_start": 90, "clockwise": True}
    wall = {"wall": "2.6", "wall_radius": 0.06, "wall_thickness": 0.005}
    setup = invscat.init(
        create_scan(), tmp_path / "a.toml", permittivity=20, conductivity=0.2, **ring, **wall
    )
    assert invscat.load_setup(tmp_path / "a.toml") == setup
    assert setup.receivers.get_positions(2)[[0, 2]] == pytest.approx(np.array([[0, 0.1], [0.1, 0]]))
    assert (setup.background.permittivity, setup.background.conductivity) == (20, 0.2)
    assert setup.domain.radius == setup.environment.position == 0.06
    assert (setup.environment.thickness, setup.environment.layers[0].permittivity) == (0.005, 2.6)
    assert invscat.init(create_scan(), ring_radius=0.1, wall="Metal", wall_radius=0.12).environment.is_metal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ring_radius": -1}, "greater than 0"),
        ({"ring_radius": 110}, "no valid setup.*wavelengths"),
        ({"domain_size": 0.3}, "no valid setup"),
        ({"wall": "metal"}, "wall_radius"),
        ({"wall": "glass", "wall_radius": 0.12}, "Give metal, or"),
        ({"wall": 2.6, "wall_radius": 0.12}, "needs `wall_thickness=`"),
        ({"wall_thickness": 0.01}, "needs a permittivity"),
        ({"reference": np.ones(3)}, "not a raw scan"),
    ],
)
def test_invalid_options_raise_and_write_nothing(tmp_path, options, message):
    with pytest.raises(invscat.InputError, match=message):
        invscat.init(create_scan(), tmp_path / "a.toml", **{"ring_radius": 0.1} | options)
    assert not list(tmp_path.iterdir())


def test_command_replaces_a_file_only_with_overwrite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_touchstone(tmp_path / "scan.s8p", FREQUENCIES, create_scan().values)
    for options, expected_status, expected_radius in (
        ("0.1", 0, 0.1),
        ("0.2", 2, 0.1),
        ("0.2 --overwrite", 0, 0.2),
    ):
        with pytest.raises(SystemExit) as exit_info:
            main(f"init scan.s8p --ring-radius {options}".split())
        assert exit_info.value.code == expected_status
        assert invscat.load_setup("rig.toml").receivers.ring.radius == expected_radius


@pytest.mark.skipif(find_data_directory("osmi") is None, reason="INVSCAT_DATA has no osmi")
def test_measured_tank_is_imaged_with_its_first_setup():
    directory = find_data_directory("osmi")
    scan = directory / "meas_12_pla_circle_pos_1.s12p"
    reference = directory / "meas_11_background.s12p"
    setup = invscat.init(scan, ring_radius=0.1103, ring_start=-90, permittivity=52, conductivity=0.5)
    rod = invscat.reconstruct(scan, setup, reference=reference).objects[0]
    assert rod.position == pytest.approx((0.022, -0.021), abs=0.004)
    assert rod.permittivity < 26
