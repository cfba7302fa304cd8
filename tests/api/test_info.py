"""`info` describes every kind of item as JSON values, with a code and a severity for each finding."""

import json

import numpy as np
import pytest
import torch

import invscat
from tests.rigs import TARGET, Tank

TANK = Tank(frequencies=(0.8e9,))
COARSE_SETUP = invscat.load_setup(TANK.to_config(domain={"size": [0.1, 0.1], "cells": [4, 4]}))


@pytest.mark.parametrize(
    ("item", "kind", "expected_codes"),
    [
        ("ring16", "setup", []),
        (COARSE_SETUP, "setup", ["coarse-grid"]),
        (TANK.create_scan(), "scan", ["missing-setup"]),
        (np.full((1, 3, 3), 1j), "bare fields", ["missing-setup"]),
        ({"scattered": np.full((1, 3, 3), np.nan)}, "bare fields", ["data-unusable"]),
        (np.ones((4, 4)), "image", []),
    ],
)
def test_diagnostics_match_findings(item, kind, expected_codes):
    description = json.loads(json.dumps(invscat.info(item)))
    diagnostics = description["diagnostics"]
    assert description["kind"] == kind
    assert [diagnostic["code"] for diagnostic in diagnostics] == expected_codes
    assert [diagnostic["text"] for diagnostic in diagnostics] == description["findings"]
    assert all(diagnostic.keys() == {"code", "severity", "text"} for diagnostic in diagnostics)


def test_raw_scan_without_reference_is_examined_as_empty_rig():
    description = invscat.info(TANK.with_changes(wiring={2: 7, 7: 2}).create_scan(), TANK.to_config())
    (diagnostic,) = description["diagnostics"]
    assert description["sweep_points"] == 1
    assert diagnostic["severity"] == "error"
    assert diagnostic["text"].startswith("if this scan is of the empty rig: port 3 and port 8")


@pytest.mark.parametrize(
    "options", [{"output": 3}, {"fit_antennas": "maybe"}, {"known_object": 3}, {"referenec": "empty.s12p"}]
)
def test_wrong_keyword_raises_input_error(options):
    with pytest.raises(invscat.InputError, match=next(iter(options))):
        invscat.info("ring16", **options)


def test_picture_of_setup_is_rejected(tmp_path):
    with pytest.raises(invscat.InputError, match="needs a scan"):
        invscat.info("ring16", output=tmp_path / "setup.png")
    assert not list(tmp_path.iterdir())


def test_description_is_independent_of_host_torch_state():
    def describe_scan():
        return invscat.info(TANK.create_scan(TARGET, 1), TANK.to_config(), reference=TANK.create_scan())

    expected = describe_scan()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert describe_scan() == expected
    finally:
        torch.set_default_dtype(torch.float32)
