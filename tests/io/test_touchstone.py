"""Each valid form of a Touchstone file gives the same matrices, and each invalid one names its cause."""

import numpy as np
import pytest

import invscat
from tests.cases import get_data_path
from tests.io.scan_files import EXPECTED_FIELDS, PORT_COUNT, S_MATRICES, SETUP, TANK, assert_fields_equal
from tests.rigs import write_touchstone

FREQUENCIES = [1.0, 2.0, 3.0]
OPTION_LINE = "# GHz S RI R 50\n"


def create_matrices(port_count, frequency_count=3):
    shape = (frequency_count, port_count, port_count, 2)
    return 0.2 * np.random.default_rng(0).standard_normal(shape).view(complex)[..., 0]


def format_records(records, frequencies=FREQUENCIES):
    return "".join(
        f"{frequency} " + " ".join(f"{value.real} {value.imag}" for value in record.ravel()) + "\n"
        for frequency, record in zip(frequencies, records, strict=True)
    )


def format_header(port_count, keywords="", option_line=OPTION_LINE):
    return f"[Version] 2.0\n{option_line}[Number of Ports] {port_count}\n{keywords}[Network Data]\n"


def read_matrices(path, text):
    path.write_text(text, newline="")
    return invscat.read(path).values.mT.conj()


FOUR_PORT = create_matrices(4)
FOUR_PORT_RECORDS = format_records(FOUR_PORT)
TWO_PORT = create_matrices(2)
TWO_PORT_RECORDS = format_records(TWO_PORT.mT)


@pytest.mark.parametrize(
    "header",
    [
        "! Port impedance 50 ohm\n! Gamma measured at the connector\n" + OPTION_LINE,
        "# S RI GHz R 50\n",
        "#ri\r\n\r\n",
        "  # R 75 ri GHZ ! options\n# MHz DB\n",
        format_header(4, "[Begin Information]\n[Number of Ports] 9\nfree text\n[End Information]\n"),
        format_header(4, "[Reference] 50 75 ! ohms\n50\n50\n[NUMBER OF FREQUENCIES]3! points\n"),
    ],
)
def test_valid_headers_give_the_same_matrices(tmp_path, header):
    np.testing.assert_array_equal(read_matrices(tmp_path / "a.s4p", header + FOUR_PORT_RECORDS), FOUR_PORT)


@pytest.mark.parametrize("port_count", [2, 4])
@pytest.mark.parametrize(("name", "get_indices"), [("Lower", np.tril_indices), ("Upper", np.triu_indices)])
def test_triangular_matrix_is_mirrored(tmp_path, port_count, name, get_indices):
    expected = create_matrices(port_count) + create_matrices(port_count).mT
    header = format_header(port_count, f"[Two-Port Data Order] 21_12\n[Matrix Format] {name}! triangle\n")
    records = format_records(expected[:, *get_indices(port_count)])
    np.testing.assert_array_equal(read_matrices(tmp_path / "a.ts", header + records), expected)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("parameter", ["Y", "Z"])
def test_admittances_and_impedances_are_converted(tmp_path, version, parameter):
    # Z = R (I - S)⁻¹ (I + S). Version 1 stores Z / R, and version 2 stores ohms.
    impedances = np.linalg.solve(np.eye(4) - FOUR_PORT, np.eye(4) + FOUR_PORT) * (75 if version == 2 else 1)
    records = format_records(impedances if parameter == "Z" else np.linalg.inv(impedances))
    option_line = f"# GHz {parameter} RI R 75\n"
    header = option_line if version == 1 else format_header(4, option_line=option_line)
    np.testing.assert_allclose(read_matrices(tmp_path / "a.s4p", header + records), FOUR_PORT, atol=1e-10)


@pytest.mark.parametrize(
    "text",
    [
        OPTION_LINE + TWO_PORT_RECORDS + "1.0 0.7 0.6 69 0.4\n4.0 2.7 0.4 -33 0.4\n",
        OPTION_LINE + format_records(TWO_PORT.mT[[1, 2, 0]], [2, 3, 1]),
        OPTION_LINE
        + format_records(TWO_PORT.mT[[0, 1, 1, 2]] * np.c_[[1, 0.99, 1.01, 1]][..., None], [1, 2, 2, 3]),
        format_header(2, "[Two-Port Data Order] 12_21 ! not 21_12\n")
        + format_records(TWO_PORT)
        + "[Noise Data]\n1.0 0.7 0.6 69 19\n[End]\n",
    ],
    ids=["noise data", "unordered", "shared boundary", "version 2"],
)
def test_two_port_sweep_is_sorted_and_merged_without_noise_data(tmp_path, text):
    np.testing.assert_allclose(read_matrices(tmp_path / "a.s2p", text), TWO_PORT)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OPTION_LINE + TWO_PORT_RECORDS + format_records(1.01 * TWO_PORT.mT), "more than one sweep"),
        (OPTION_LINE + TWO_PORT_RECORDS + format_records(TWO_PORT[:1], [2]), "more than one sweep"),
        (OPTION_LINE + TWO_PORT_RECORDS + "4.0 0.1 0.1 0.1 0.1\n", "truncated"),
        (format_header(2, "[Number of Frequencies] 201\n") + TWO_PORT_RECORDS, "is 201, but it holds 3"),
        (format_header(2, "[Mixed-Mode Order] D1,2 C1,2\n") + TWO_PORT_RECORDS, "mixed-mode"),
        (format_header(2, "[Matrix Format] Diagonal\n") + TWO_PORT_RECORDS, "'diagonal'"),
        ("# GHz S RI DB\n" + TWO_PORT_RECORDS, "option 'db'"),
    ],
    ids=range(7),
)
def test_error_names_cause_of_invalid_file(tmp_path, text, cause):
    with pytest.raises(invscat.InputError, match=cause):
        read_matrices(tmp_path / "a.s2p", text)


def test_scan_of_only_reflections_is_rejected(tmp_path):
    rows = [f"5e8,{port},{port},1,1\n" for port in range(1, PORT_COUNT + 1)]
    (tmp_path / "a.csv").write_text("f,tx,rx,re,im\n" + "".join(rows))
    (tmp_path / "a.s1p").write_text(OPTION_LINE + "0.5 1 1\n")
    for path in (tmp_path / "a.csv", tmp_path / "a.s1p", tmp_path):
        with pytest.raises(invscat.InputError, match="reflections"):
            invscat.read(path).extract_fields(SETUP.select_frequencies([0]))


def test_fields_exclude_reflections_zeros_and_unlisted_frequencies(tmp_path):
    matrices = S_MATRICES.copy()
    matrices[:, 1, 4] = 0
    expected = EXPECTED_FIELDS[[2, 0]]
    expected[:, 4, 1] = np.nan
    path = write_touchstone(tmp_path / "a.S6P", TANK.frequencies, matrices)
    assert_fields_equal(path, expected, SETUP.replace(frequencies=[1.1e9, 0.5e9]))


def test_setup_ports_select_matrix_entries(tmp_path):
    setup = SETUP.replace(
        transmitters={"ring": {"count": 2, "radius": 0.1, "start": 2}},
        receivers={"ring": {"count": 3, "radius": 0.1, "start": 3}},
        ports={"transmitters": [6, 1], "receivers": [2, 4, 3]},
    )
    path = write_touchstone(tmp_path / "a.s6p", TANK.frequencies, S_MATRICES)
    assert_fields_equal(path, EXPECTED_FIELDS[:, [5, 0]][:, :, [1, 3, 2]], setup)


@pytest.mark.parametrize(
    ("name", "port_count"),
    [("190ghz_tx_measured.S2P", 2), ("Agilent_E5071B.s4p", 4), ("test_multiport.s16p", 16)],
)
def test_files_from_instruments_are_read(name, port_count):
    assert invscat.info(get_data_path("touchstone") / name)["ports"] == [port_count, port_count]
