"""Decimal marks, thousands separators and encodings of text files."""

import numpy as np
import pytest

import invscat
from tests.io.scan_files import assert_fields_equal, format_long_table, to_decibels, write_csv


@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_comma_before_three_digits_is_inferred(tmp_path, separator):
    text = "freq (GHz);tx;rx;dB;degrees\n1,200;1;2;-34,853;111,723\n".replace(";", separator)
    scan = invscat.read(write_csv(tmp_path, text))
    np.testing.assert_allclose(scan.frequencies, [1.2e9])
    np.testing.assert_allclose(scan.values.item(), 10 ** (-34.853 / 20) * np.exp(-1j * np.radians(111.723)))


@pytest.mark.parametrize(
    "row",
    [
        '"1,200,000",1,2,"1,500",-2',
        "1.200.000;1;2;1.500;-2,0",
        "1200000;1;2;1,500;-2.0",
        "1\u00a0200\u00a0000;1;2;1500;-2",
    ],
)
def test_thousands_separators_are_removed(tmp_path, row):
    header = "f;tx;rx;re;im" if ";" in row else "f,tx,rx,re,im"
    scan = invscat.read(write_csv(tmp_path, f"{header}\n{row}\n"))
    assert (scan.frequencies.item(), scan.values.item()) == (1.2e6, 1500 + 2j)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_give_same_fields(tmp_path, encoding):
    text = "Probe of 5 µm at 20 °C\r\n" + format_long_table("f,tx,rx,dB,°", convert=to_decibels)
    if encoding != "cp1252":
        text = text.replace(",-", ",−")
    assert_fields_equal(write_csv(tmp_path, text, encoding))


def test_setup_file_in_utf_16_is_read(tmp_path):
    text = 'mode = "tm"\rfrequencies = [1e9]\r[domain]\rsize = [0.1, 0.1]\r' + "".join(
        f"[{name}]\rring = {{ count = 4, radius = 0.2 }}\r" for name in ("transmitters", "receivers")
    )
    (tmp_path / "rig.toml").write_text(text, encoding="utf-16", newline="")
    assert invscat.load_setup(tmp_path / "rig.toml").shape == (1, 4, 4)
