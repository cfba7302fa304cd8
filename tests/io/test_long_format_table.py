"""Tables in long format give the same fields in every notation, or an error that names the cause."""

import numpy as np
import pytest

import invscat
from tests.io.scan_files import (
    DEFAULT_HEADER,
    SETUP,
    assert_fields_equal,
    format_long_table,
    to_decibels,
    to_polar,
    write_csv,
)


def to_loss(value):
    return -20 * np.log10(abs(value)), np.angle(value, deg=True)


def to_unwrapped_polar(value):
    return abs(value), np.angle(value) - 6 * np.pi


TABLES = {
    "default": format_long_table(),
    "ports-from-zero": format_long_table(first_port=0),
    "tabs-and-empty-lines": format_long_table().replace(",", "\t").replace("\n", "\r\n\r\n"),
    "title-and-decimal-commas": "\ufeffTank, second run\n\n"
    + format_long_table().upper().replace(",", ";").replace(".", ","),
    "gigahertz": format_long_table("Freq (GHz),Tx,Rx,Re(S),Im(S)", hertz_per_unit=1e9),
    "decibels": format_long_table("f,tx,rx,S21 (dB),Phase (deg)", convert=to_decibels),
    "radians": format_long_table(
        "MHz,source,probe,magnitude,angle_rad", hertz_per_unit=1e6, convert=to_polar
    ),
    "unit-between-spaces": format_long_table(
        "freq (GHz),tx,rx,real part,imag [V/m]", hertz_per_unit=1e9
    ).replace(",", " "),
    "unit-as-name": format_long_table("GHz,tx,rx,re,im", hertz_per_unit=1e9).replace(",", " \t"),
    "aligned": format_long_table("Frequency in Hz,Tx port,Rx port,Real S21,Imag S21").replace(",", "   "),
    "camel-case": format_long_table(
        "FreqGHz,TxPort,RxPort,MagdB,PhaseDeg", hertz_per_unit=1e9, convert=to_decibels
    ),
    "upper-case": format_long_table(
        "FMHZ,TXPORT,RXPORT,MAGDB,PHASEDEG", hertz_per_unit=1e6, convert=to_decibels
    ),
    "title-with-roles": "Frequency sweep, tx 1-6, rx 1-6\n" + format_long_table(),
    "insertion-loss": format_long_table("f,tx,rx,insertion loss (dB),phase (deg)", convert=to_loss),
    "negative-insertion-loss": format_long_table("f,tx,rx,IL (dB),phase (deg)", convert=to_decibels),
    "wrapped-degrees": format_long_table("f,tx,rx,dB,phase", convert=to_decibels),
    "carriage-returns": format_long_table().replace("\n", "\r"),
}


@pytest.mark.parametrize("name", TABLES)
def test_notations_give_same_fields(tmp_path, name):
    assert_fields_equal(write_csv(tmp_path, TABLES[name]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_long_table() + format_long_table().splitlines()[5], "repeats an earlier pair"),
        (format_long_table()[:-30].rsplit(",", 1)[0], "truncated"),
        (format_long_table(hertz_per_unit=1e9), "wrong units"),
        (format_long_table().replace("imaginary", "comment"), "amplitude and phase"),
        (format_long_table("f,tx,rx,magnitude,phase", convert=to_polar), "degrees or radians"),
        (f"{DEFAULT_HEADER}\n5e8,1,2,one,0", "line 2 has 'one' under 'real'"),
        (format_long_table("a,b,c,d,e"), "frequency, transmitter, receiver"),
        (format_long_table("f,tx,rx,mag,phase", convert=to_unwrapped_polar), "degrees or radians"),
        ("f,tx,rx,loss (dB),deg\n1e9,1,2,3,0\n1e9,2,1,-3,0\n", "a loss or a gain"),
        ("f\ttx\trx\tre\tim\n1000\t1\t2\t1,234\t5\n1000\t2\t1\t987\t5\n", "decimals or thousands"),
        (format_long_table().replace(",", "\0,"), "NUL characters"),
    ],
    ids=range(11),
)
def test_error_names_cause_of_invalid_table(tmp_path, text, cause):
    with pytest.raises(invscat.InputError, match=cause):
        assert_fields_equal(write_csv(tmp_path, text))


@pytest.mark.parametrize(("first_file_port", "first_setup_port"), [(1, 0), (0, 1)])
def test_offset_port_numbers_are_rejected(tmp_path, first_file_port, first_setup_port):
    (tmp_path / "a.csv").write_text(format_long_table(first_port=first_file_port))
    port_numbers = first_setup_port + np.arange(6)
    setup = SETUP.replace(ports={"transmitters": port_numbers, "receivers": port_numbers})
    with pytest.raises(invscat.InputError, match="count from 0"):
        invscat.read(tmp_path / "a.csv").extract_fields(setup)
