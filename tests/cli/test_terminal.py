"""What the commands print."""

import io
import json
import logging
import sys

import pytest

from invscat.cli import terminal
from invscat.cli.app import main
from invscat.problem.detected_object import DetectedObject
from invscat.problem.result import Report


def test_output_in_a_legacy_code_page_is_escaped(tmp_path, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    with pytest.raises(SystemExit, match="0"):
        main(["plot", "ring1", "-o", str(tmp_path / "ε.svg")])
    assert rb"\u03b5.svg" in stream.buffer.getvalue()


def test_table_cells_are_aligned_literal_and_unwrapped(capsys):
    long_text = "word " * 50 + "end"
    terminal.print_table(["name", "note"], [["[red]:smile:[/a]", long_text], ["a\x1b[2J", "`cells=8`"]])
    assert capsys.readouterr().out.splitlines() == [
        "name              note",
        f"[red]:smile:[/a]  {long_text}",
        r"a\x1b[2J          --cells 8",
    ]


def test_json_translates_messages_but_not_paths(capsys):
    terminal.print_json([{"scan": "`a=`", "findings": ("`a=`",), "diagnostics": [{"text": "`a=1`"}]}])
    expected = [{"scan": "`a=`", "findings": ["--a"], "diagnostics": [{"text": "--a 1"}]}]
    assert json.loads(capsys.readouterr().out) == expected


def test_log_messages_name_options(capsys):
    with terminal.print_log_messages():
        logging.getLogger("invscat").warning("Give `cells=64`.")
    assert capsys.readouterr().err == "Give --cells 64.\n"


def test_small_objects_are_printed_in_millimetres(capsys):
    item = DetectedObject(
        position=(-0.01504, -1e-9),
        size=0.02,
        permittivity=10.04,
        conductivity=1e-9,
        permittivity_interval=(9.512, 1234.0),
    )
    report = Report(method="bp", expected_misfit=0.1, misfit_limit=0.2, objects=(item,), resolution=0.0189)
    terminal.print_objects(report)
    header, row, resolution = capsys.readouterr().out.splitlines()
    assert header.startswith("object  x (mm)  y (mm)  size (mm)  permittivity  95% interval")
    assert " ".join(row.split()) == "0 -15.0 0.0 20.0 10 9.51 to 1230 0"
    assert resolution == "resolution: 18.9 mm"
