"""Analysers' CSV exports give the same fields, or an error that names the cause."""

import numpy as np
import pytest

import invscat
from tests.io.scan_files import (
    EXPECTED_FIELDS,
    PORT_COUNT,
    S_MATRICES,
    TANK,
    assert_fields_equal,
    to_cartesian,
    to_decibels,
    to_polar,
    write_csv,
)


def format_analyzer_csv(
    frequency_header, column_headers, convert, separator=",", hertz_per_unit=1, frequency_indices=(0, 1, 2)
):
    """Return a row for each frequency. `column_headers` are two patterns that take the ports i and j."""
    header = [frequency_header]
    for i, j in np.ndindex(PORT_COUNT, PORT_COUNT):
        header += [pattern.format(i + 1, j + 1) for pattern in column_headers]
    rows = [header]
    for index in frequency_indices:
        cells = [cell for value in S_MATRICES[index].ravel() for cell in convert(value)]
        rows.append([TANK.frequencies[index] / hertz_per_unit, *cells])
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


KEYSIGHT = format_analyzer_csv("Freq(Hz)", ["S{}{}(DB)", "S{}{}(DEG)"], to_decibels)
ANALYZER_FILES = {
    "keysight": f"!CSV A.01.01\n!Source: Standard\n\nBEGIN CH1_DATA\n{KEYSIGHT}END\n",
    "rohde-schwarz": "# Version 1.00\n#\n"
    + format_analyzer_csv("freq[Hz]", ["re:Trc7_S{}{}", "im:Trc7_S{}{}"], to_cartesian, ";").replace(
        "\n", ";\n"
    ),
    "two-digit-ports": format_analyzer_csv(
        "freq[Hz]", ["db:T_S{:02}{:02}", "ang:T_S{:02}{:02}"], to_decibels
    ),
    "hfss": format_analyzer_csv(
        '"Freq [GHz]"', ['"mag(S({},{})) []"', '"ang_rad(S({},{})) [rad]"'], to_polar, hertz_per_unit=1e9
    ),
    "hfss-spaces": format_analyzer_csv(
        "Freq [GHz]", ["re(S({},{})) []", "im(S({},{})) []"], to_cartesian, " ", 1e9
    ),
    "librevna": format_analyzer_csv("Frequency", ["S{}{}_Real", "S{}{}_Imaginary"], to_cartesian),
    "librevna-polar": format_analyzer_csv("Frequency", ["S{}{}_Magnitude", "S{}{}_Phase"], to_decibels),
    "joined-words": format_analyzer_csv("f", ["ReS{}_{}", "ImS{}_{}"], to_cartesian, "\t"),
    "segments": format_analyzer_csv(
        "f", ["S{}{} re", "S{}{} im"], to_cartesian, frequency_indices=(1, 2, 2, 0)
    ),
}


@pytest.mark.parametrize("name", ANALYZER_FILES)
def test_export_is_read_as_raw_s_parameters(tmp_path, name):
    path = write_csv(tmp_path, ANALYZER_FILES[name])
    assert_fields_equal(path)
    assert invscat.read(path).is_raw


def test_pair_without_columns_is_unmeasured(tmp_path):
    expected = EXPECTED_FIELDS.copy()
    expected[:, 0, 1] = np.nan
    assert_fields_equal(write_csv(tmp_path, KEYSIGHT.replace("S21(", "Memory(")), expected)


INVALID_FILES = {
    "amplitude and phase": KEYSIGHT.replace("S21(DEG)", "Delay"),
    "as in S10_2": KEYSIGHT.replace("S21(", "S111("),
    "more than one sweep": KEYSIGHT + KEYSIGHT,
    "truncated": KEYSIGHT[:-100],
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_error_names_cause_of_invalid_export(tmp_path, cause):
    with pytest.raises(invscat.InputError, match=cause):
        assert_fields_equal(write_csv(tmp_path, INVALID_FILES[cause]))
