"""One simulated six-port scan, and writers of its files, which the tests of the readers share."""

import numpy as np

import invscat
from tests.rigs import TARGET, Tank, write_touchstone

PORT_COUNT = 6
TANK = Tank(ports=PORT_COUNT)
SETUP = invscat.load_setup(TANK.to_config())
# Noise makes S_ij differ from S_ji, so that a transposed reading is detected.
S_MATRICES = TANK.compute_s_matrices(TARGET)
EXPECTED_FIELDS = np.where(np.eye(PORT_COUNT), np.nan, S_MATRICES.swapaxes(1, 2).conj())
DEFAULT_HEADER = "frequency,transmitter,receiver,real,imaginary"


def assert_fields_equal(path, expected=EXPECTED_FIELDS, setup=SETUP, **read_options):
    np.testing.assert_allclose(invscat.read(path, **read_options).extract_fields(setup), expected, rtol=1e-6)


def to_cartesian(value):
    return value.real, value.imag


def to_polar(value):
    return abs(value), np.angle(value)


def to_decibels(value):
    return 20 * np.log10(abs(value)), np.angle(value, deg=True)


def format_long_table(header=DEFAULT_HEADER, first_port=1, hertz_per_unit=1, convert=to_cartesian):
    """Return the scan as CSV in long format. `convert` turns a complex value into its two cells."""
    lines = [header]
    for (frequency_index, receiver, transmitter), value in np.ndenumerate(S_MATRICES):
        frequency = TANK.frequencies[frequency_index] / hertz_per_unit
        cells = (frequency, transmitter + first_port, receiver + first_port, *convert(value))
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines) + "\n"


def write_two_port_files(directory, pairs_by_name):
    """Write a Touchstone file under each name, for its (transmitter, receiver) indices."""
    directory.mkdir(exist_ok=True)
    for name, pair in pairs_by_name.items():
        write_touchstone(directory / name, TANK.frequencies, S_MATRICES[:, pair][:, :, pair])
    return directory


def write_csv(directory, text, encoding="utf-8"):
    path = directory / "scan.csv"
    path.write_text(text, encoding=encoding, newline="")
    return path
