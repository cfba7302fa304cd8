"""A matrix of frequencies by channels, its side files, and a file of antenna positions."""

import numpy as np
import pytest

import invscat
from tests.radar_scans import RING, SWEEP


@pytest.fixture
def matrix_path(tmp_path):
    return RING.write_channel_matrix(tmp_path / "scan.csv")


def edit_file(path, edit):
    path.write_text(edit(path.read_text()), newline="")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: "Phantom 3, scan 2\n\n" + text.replace("\n", ",\r\n\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace("i", "j"),
        lambda text: text.replace(",", "  "),
    ],
    ids=["plain", "title", "decimal comma", "tabs", "spaces"],
)
def test_values_are_read_and_conjugated(matrix_path, edit):
    for path in matrix_path.parent.iterdir():
        edit_file(path, edit)
    scan = invscat.read(matrix_path)
    expected = np.where(np.triu(np.ones((12, 12)), 1), RING.compute_values(), np.nan)
    np.testing.assert_allclose(scan.frequencies, SWEEP)
    values = scan.extract_sweep(invscat.load_setup(RING.to_config()), np.arange(len(SWEEP)))
    np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_header_gives_the_unit_of_frequencies(matrix_path):
    np.savetxt(matrix_path.parent / "frequencies.csv", SWEEP / 1e9, header="frequency (GHz)", comments="")
    np.testing.assert_allclose(invscat.read(matrix_path).frequencies, SWEEP)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("scan.csv", lambda text: text[:-100], "line 31 has"),
        ("scan.csv", lambda text: text.replace("i,", "x,", 1), "line 1 has"),
        (
            "frequencies.csv",
            lambda text: text + "5e9\n",
            "31 rows and 66 columns, but frequencies.csv lists 32",
        ),
        ("frequencies.csv", lambda text: "", "frequencies.csv: it holds no row"),
        (
            "channel_names.csv",
            lambda text: text.replace("1,3\n", "1,2\n", 1),
            r"repeats the channel \[1, 2\]",
        ),
        ("channel_names.csv", lambda text: text.replace("1,3\n", "1,3.5\n", 1), "two whole numbers"),
    ],
    ids=range(6),
)
def test_damaged_file_is_refused(matrix_path, name, edit, message):
    edit_file(matrix_path.parent / name, edit)
    with pytest.raises(invscat.InputError, match=message):
        invscat.read(matrix_path)


def test_missing_side_file_is_named(matrix_path):
    (matrix_path.parent / "channel_names.csv").unlink()
    with pytest.raises(invscat.InputError, match=r"channel_names\.csv: there is no such file"):
        invscat.read(matrix_path)


def test_positions_are_read_beside_the_setup(tmp_path):
    (tmp_path / "rig.toml").write_text(
        'mode = "tm"\nband = [1e9, 2e9]\ndomain.size = [0.1, 0.1]\n'
        'transmitters.positions = "antennas.csv"\nreceivers.positions = "antennas.csv"\n'
    )
    np.savetxt(tmp_path / "antennas.csv", RING.positions, delimiter=",", header="x,y", comments="")
    np.testing.assert_allclose(invscat.load_setup(tmp_path / "rig.toml").receivers.positions, RING.positions)
    edit_file(tmp_path / "antennas.csv", lambda text: text.replace("x,y", "x (mm),y (mm)"))
    with pytest.raises(invscat.InputError, match="in metres"):
        invscat.load_setup(tmp_path / "rig.toml")
