"""`info` and `reconstruct` report each injected fault, and call no wrong image consistent."""

import re
from dataclasses import replace

import numpy as np
import pytest

import invscat
from tests.rigs import ROD, TARGET, Tank, compute_interior_mean

TANK = Tank(frequencies=(0.6e9, 1e9))
SWAPPED_TANK = TANK.with_changes(wiring={2: 7, 7: 2})
RING_IN_CENTIMETERS = {"ring": {"count": 12, "radius": 10}}
# The gain of each pair when the antenna at index 4 is attenuated by 60 dB.
PORT_GAINS = np.where(np.arange(12) == 4, 1e-3, 1)
DEAD_PORT_GAINS = np.outer(PORT_GAINS, PORT_GAINS)

FAULTS = {
    "time convention": ({"time_convention": "+jwt"}, "conjugated.*`time_convention="),
    "dead port": ({"pair_gains": DEAD_PORT_GAINS}, "port 5 .*dead.*cable"),
    "swapped ports": ({"tank": SWAPPED_TANK}, "port 3 .* port 8 .*exchanged.*Swap"),
    "swapped neighbors": ({"tank": TANK.with_changes(wiring={2: 3, 3: 2})}, "port 3 .* port 4 .*exchanged"),
    "length unit": (
        {"setup_changes": {"transmitters": RING_IN_CENTIMETERS, "receivers": RING_IN_CENTIMETERS}},
        "metres",
    ),
    "permittivity": ({"tank": TANK.with_changes(permittivity=26)}, "background is wrong.* of 26 and 0.2 S/m"),
    "conductivity": (
        {"tank": TANK.with_changes(conductivity=0.5)},
        "background is wrong.* of 20 and 0.5 S/m",
    ),
    "coarse grid": ({"setup_changes": {"domain": {"size": [0.1, 0.1], "cells": [5, 5]}}}, "too coarse"),
    "mirrored ports": (
        {"tank": TANK.with_changes(wiring={index: -index for index in range(12)}), "known_object": ROD},
        "the other way round",
    ),
}


def create_inputs(tank=TANK, setup_changes=None, pair_gains=1, **options):
    """Return the scan of `TARGET` in `tank`, and the keywords that calibrate it under the nominal setup."""
    scan = tank.create_scan(TARGET, 1)
    reference = tank.create_scan()
    options["setup"] = TANK.to_config(**(setup_changes or {}))
    options["reference"] = replace(reference, values=reference.values * pair_gains)
    if "known_object" in options:
        options["known"] = tank.create_scan(ROD, 2)
    return replace(scan, values=scan.values * pair_gains), options


def create_bare_measurement(tank=TANK, pair_gains=1):
    fields = tank.compute_scattered_fields(**TARGET)
    fields += 0.02 * fields.std() * np.random.default_rng(0).standard_normal(fields.shape)
    return invscat.Measurement(fields * pair_gains, TANK.to_config())


@pytest.mark.parametrize("fault_name", FAULTS)
def test_fault_in_raw_scan_is_reported(fault_name):
    fault, pattern = FAULTS[fault_name]
    scan, options = create_inputs(**fault)
    assert re.search(pattern, " ".join(invscat.info(scan, **options)["findings"]))
    try:
        result = invscat.reconstruct(scan, **options)
    except invscat.InputError as error:
        message = str(error)
    else:
        if result.verdict == "consistent":
            assert compute_interior_mean(result, TARGET) == pytest.approx(10, rel=0.1)
            return
        message = " ".join(result.findings)
    assert re.search(pattern, message)


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ({"pair_gains": DEAD_PORT_GAINS}, r"antenna 4 \(index from 0\) .*dead.*cable"),
        ({"tank": SWAPPED_TANK}, "antenna 2 .* antenna 7 .*exchanged.*Swap"),
    ],
    ids=["dead port", "swapped ports"],
)
def test_port_fault_in_bare_array_is_reported_by_index(fault, pattern):
    assert re.search(pattern, " ".join(invscat.reconstruct(create_bare_measurement(**fault)).findings))


def test_wrong_background_is_reported_without_reference():
    measurement = create_bare_measurement(TANK.with_changes(permittivity=26))
    assert "background is wrong" in " ".join(invscat.info(measurement)["findings"])


@pytest.mark.parametrize("permittivity", [10, 24])
def test_swapped_reference_is_rejected(permittivity):
    tank = Tank()
    target_scan = tank.create_scan(TARGET | {"permittivity": permittivity, "conductivity": 0.2}, 1)
    with pytest.raises(invscat.InputError, match="the scan and the reference look exchanged"):
        invscat.reconstruct(tank.create_scan(), tank.to_config(), reference=target_scan)


def test_wrong_frequency_unit_is_rejected():
    changes = {"frequencies": [0.6e12, 1e12], "domain": {"size": [1e-4, 1e-4]}}
    scan, options = create_inputs(setup_changes=changes)
    with pytest.raises(invscat.InputError, match="wrong units"):
        invscat.info(scan, **options)


def test_correct_rig_has_no_findings_and_confirmed_orientation(tmp_path):
    scan, options = create_inputs(known_object=ROD)
    description = invscat.info(scan, **options, output=tmp_path / "diagnostics.svg")
    assert description["findings"] == []
    assert "orientation confirmed" in description["provenance"]["calibration"]
    assert "nothing looks wrong" in (tmp_path / "diagnostics.svg").read_text()
