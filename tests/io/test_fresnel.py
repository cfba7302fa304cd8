"""The Fresnel reader, on files generated from the exact series and on the published ones."""

from functools import cache

import numpy as np
import pytest
from scipy.special import hankel1

import invscat
from invscat.benchmarking.fresnel_targets import interpolate_to_scoring_grid, rasterize_target
from invscat.diagnostics.metrics import compute_relative_rmse
from tests.cases import compute_relative_error, get_data_path
from tests.series import compute_cylinder_fields

HEADER = "# Polarization : {} (E //)\n# Number of frequencies : 2\n# Number of views : 4\n"
SOURCE_COUNT = 4
# By year: the source radius and the receiver radius in metres, and the receiver count.
GEOMETRIES = {2001: (0.72, 0.76, 72), 2005: (1.67, 1.67, 360)}


def compute_incident_field(mode, wavenumber, source, receiver):
    """Return the direct wave between two antennas, whose positions are complex numbers x + iy."""
    offset = receiver - source
    field = 0.25j * hankel1(0, wavenumber * abs(offset))
    if mode == "tm":
        return field
    # In the far field, each tangential dipole counts by its component transverse to the path.
    return field * np.cos(np.angle(source / offset)) * np.cos(np.angle(receiver / offset))


@cache
def generate_rows(mode="tm", year=2001, rotation=0):
    """Return a file's data rows, with a random gain for each source, and the true scattered fields."""
    source_radius, receiver_radius, receiver_count = GEOMETRIES[year]
    source_directions = np.exp(1j * np.radians(360 / SOURCE_COUNT * np.arange(SOURCE_COUNT) + rotation))
    receiver_directions = np.exp(2j * np.pi * np.arange(receiver_count) / receiver_count)
    sources = source_radius * source_directions
    receivers = receiver_radius * receiver_directions
    polarizations = [1j * source_directions, 1j * receiver_directions] if mode == "te" else []
    antennas = [np.c_[vectors.real, vectors.imag] for vectors in (sources, receivers, *polarizations)]
    # Each source has the receivers from 60° to 300° away.
    receiver_offsets = np.arange(receiver_count // 6, 5 * receiver_count // 6 + 1)
    generator = np.random.default_rng(0)
    rows = []
    expected = np.full((2, SOURCE_COUNT, receiver_count), np.nan, complex)
    for frequency_index, gigahertz in enumerate((2, 3)):
        wavenumber = 2 * np.pi * gigahertz / 0.299792458
        scattered = compute_cylinder_fields(wavenumber, 2, 0.015, (0.01, 0.02), *antennas)
        for source_index, source in enumerate(sources):
            gain = complex(*generator.normal(size=2))
            first_index = source_index * receiver_count // SOURCE_COUNT
            for receiver_index in (first_index + receiver_offsets) % receiver_count:
                incident = compute_incident_field(mode, wavenumber, source, receivers[receiver_index])
                field = scattered[source_index, receiver_index]
                expected[frequency_index, source_index, receiver_index] = field
                values = np.conj(gain * np.array([incident + field, incident])).view(float)
                columns = " ".join(f"{value:.6e}" for value in values)
                rows.append(f"{source_index + 1:3} {receiver_index + 1:4} {gigahertz:4.1f} {columns}")
    return "\n".join(rows) + "\n", expected


def read_as_file(directory, text, **options):
    path = directory / "scan.exp"
    path.write_text(text, encoding="utf-8")
    return invscat.read(path, **options)


@pytest.mark.parametrize(
    ("mode", "year", "rotation"), [("tm", 2001, 0), ("tm", 2001, -2), ("te", 2001, 0), ("te", 2005, 0)]
)
def test_calibration_recovers_fields_and_source_rotation(tmp_path, mode, year, rotation):
    rows, expected = generate_rows(mode, year, rotation)
    measurement = read_as_file(tmp_path, HEADER.format(mode.upper()) + rows)
    is_measured = np.isfinite(expected)
    tolerance = 0.02 if mode == "te" else 1e-4
    assert measurement.setup.mode == mode
    assert measurement.setup.transmitters.ring.start == rotation
    assert measurement.setup.ports.transmitters == (1, 2, 3, 4)
    assert np.array_equal(np.isfinite(measurement.scattered), is_measured)
    assert compute_relative_error(measurement.scattered[is_measured], expected[is_measured]) < tolerance


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\ufeffMy scan\n\n" + text.upper().replace("\n", "\r\n\r\n"),
        lambda text: "\n".join(",".join(line.split()) for line in text.splitlines()),
        lambda text: "\n".join(";".join(line.split()) for line in text.replace(".", ",").splitlines()),
        lambda text: "\n".join("\t".join(line.split()) for line in reversed(text.splitlines())),
    ],
    ids=["title and CRLF", "commas", "decimal commas", "tabs and reversed rows"],
)
def test_reformatted_file_gives_same_fields(tmp_path, reformat):
    rows, _ = generate_rows()
    text = HEADER.format("TM") + rows
    expected = read_as_file(tmp_path, text).scattered
    assert np.array_equal(read_as_file(tmp_path, reformat(text)).scattered, expected, equal_nan=True)


def test_polarization_is_required_without_header_and_must_match_it(tmp_path):
    rows, _ = generate_rows()
    with pytest.raises(invscat.InputError, match="`polarization="):
        read_as_file(tmp_path, rows)
    assert read_as_file(tmp_path, rows, polarization="TE").setup.mode == "te"
    with pytest.raises(invscat.InputError, match="header says TM"):
        read_as_file(tmp_path, HEADER.format("TM") + rows, polarization="te")


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda rows: rows[:-40], "truncated"),
        (lambda rows: "\n".join(rows.splitlines()[:-3]), "truncated"),
        (lambda rows: "\n".join(row for row in rows.splitlines() if int(row[:3]) < 3), "truncated"),
        (lambda rows: rows + rows.splitlines()[0], "twice"),
        (lambda rows: "# nothing\n", "empty"),
        (lambda rows: "\n".join(row[:13] + " nan" * 4 for row in rows.splitlines()), "NaN"),
    ],
    ids=["partial row", "missing rows", "missing sources", "repeated row", "no rows", "all NaN"],
)
def test_corrupt_file_is_rejected_with_cause(tmp_path, corrupt, cause):
    rows, _ = generate_rows()
    with pytest.raises(invscat.InputError, match=cause):
        read_as_file(tmp_path, corrupt(rows), polarization="tm")


def test_published_foam_target_is_reconstructed():
    result = invscat.reconstruct(get_data_path("fresnel/FoamDielExtTM.exp"))
    image = interpolate_to_scoring_grid(result.permittivity, result.grid)
    assert result.verdict == "consistent"
    assert compute_relative_rmse(image, rasterize_target("FoamDielExtTM", is_fitted=True)) < 0.04


def test_published_file_without_header_gives_same_fields():
    without_header = invscat.read(get_data_path("fresnel/FoamDielExtTM-no-header.txt"), polarization="tm")
    with_header = invscat.read(get_data_path("fresnel/FoamDielExtTM.exp"))
    assert np.array_equal(without_header.scattered, with_header.scattered, equal_nan=True)


def test_outliers_of_published_file_are_listed():
    outliers = invscat.info(get_data_path("fresnel/twodielTM_4f.exp"))["outliers"]
    assert {frequency for frequency, _, _ in outliers} == {4e9, 16e9}
    assert 30 <= len(outliers) < 100
