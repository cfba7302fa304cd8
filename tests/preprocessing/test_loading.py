"""Loading rejects wrong arguments, and keeps the port numbers of the user's files for messages."""

from dataclasses import replace

import numpy as np
import pytest

import invscat
from tests.rigs import ROD, TARGET, Tank

TANK = Tank(frequencies=(0.8e9,))
SETUP = invscat.load_setup(TANK.to_config())


def create_numbered_scan(kind, first_number, values):
    port_numbers = first_number + np.arange(12)
    return invscat.Scan(kind, values, np.array(TANK.frequencies), port_numbers, port_numbers)


@pytest.mark.parametrize("function", [invscat.info, invscat.calibrate, invscat.reconstruct, invscat.simulate])
@pytest.mark.parametrize("source", [None, 3, object(), [[1, 2], [3]], {1: 2}, b"bytes", {"scattered": None}])
def test_source_of_wrong_type_raises_input_error(function, source):
    with pytest.raises(invscat.InputError):
        function(source, SETUP)


def test_s_parameters_require_reference():
    with pytest.raises(invscat.InputError, match="`reference=`"):
        invscat.reconstruct(TANK.create_scan(TARGET), SETUP)


def test_known_object_requires_known_scan():
    with pytest.raises(invscat.InputError, match="`known_object=` needs `known=`"):
        invscat.calibrate(TANK.create_scan(TARGET), SETUP, reference=TANK.create_scan(), known_object=ROD)


@pytest.mark.parametrize(
    ("kind", "first_number", "has_port_list"),
    [("touchstone", 1, False), ("table", 0, False), ("table", 1, False), ("table", 21, True)],
)
def test_dead_port_is_named_by_file_number(kind, first_number, has_port_list):
    port_numbers = list(range(first_number, first_number + 12))
    ports = {"transmitters": port_numbers, "receivers": port_numbers} if has_port_list else None
    values = TANK.create_scan(TARGET, 1).values
    values[:, 4] *= 1e-3
    values[:, :, 4] *= 1e-3
    scan = create_numbered_scan(kind, first_number, values)
    reference = replace(scan, values=TANK.create_scan().values)
    measurement = invscat.calibrate(scan, SETUP.replace(ports=ports), reference=reference)
    assert measurement.findings[0].text.startswith(f"port {first_number + 4} is dead")


@pytest.mark.parametrize(("kind", "expected_pair"), [("table", "port): (3, 8)"), ("array", "from 0: (2, 7)")])
def test_outlier_is_named_by_file_number_after_round_trip(tmp_path, kind, expected_pair):
    fields = TANK.compute_scattered_fields(**TARGET)
    fields *= 1 + 0.01 * np.random.default_rng(0).standard_normal(fields.shape)
    fields[0, 2, 7] *= 100
    invscat.write(invscat.calibrate(create_numbered_scan(kind, 1, fields), SETUP), tmp_path / "fields.h5")
    result = invscat.reconstruct(tmp_path / "fields.h5", method="bp")
    assert expected_pair in " ".join(result.findings)
