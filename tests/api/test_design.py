import numpy as np
import pytest
import torch

import invscat
from tests.cases import create_small_config


def test_design_selects_distant_transmitters_and_error_falls_with_count(tmp_path):
    angles = np.radians([0, 2, 4, 6, 8, 10, 130])
    setup = create_small_config(transmitters={"positions": 1.7 * np.c_[np.cos(angles), np.sin(angles)]})
    selections = invscat.design(setup, "cylinders", most=3, output=tmp_path / "errors.svg")
    assert [len(selection.transmitters) for selection in selections] == [1, 2, 3]
    assert 6 in selections[1].transmitters
    assert selections[0].error > selections[1].error > selections[2].error > 0
    assert selections[1].error < 0.95 * selections[1].even_error
    assert "evenly spaced" in (tmp_path / "errors.svg").read_text()


def test_design_does_not_depend_on_the_host_dtype_and_autocast():
    def compute_error():
        setup = create_small_config(transmitters={"positions": [[1.7, 0.0]]})
        return invscat.design(setup, "cylinders")[0].error

    expected_error = compute_error()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert compute_error() == expected_error
    finally:
        torch.set_default_dtype(torch.float32)


def test_design_rejects_more_transmitters_than_the_setup_has():
    with pytest.raises(invscat.InputError, match="1 to 16"):
        invscat.design("ring16", most=17)
