"""`benchmark` on protocols and data sets."""

import json

import numpy as np
import pytest
import torch

import invscat
from invscat.benchmarking.formatting import format_markdown
from invscat.benchmarking.protocols import read_dataset_scenes
from invscat.diagnostics.metrics import compute_relative_rmse


def test_noise_is_added_before_transmitters_are_selected(small_dataset):
    scenes = read_dataset_scenes(small_dataset.path, count=6)
    all_transmitters = scenes.create_measurement(14, 0.3, seed=1)
    two_transmitters = scenes.create_measurement(2, 0.3, seed=1)
    assert np.array_equal(two_transmitters.scattered, all_transmitters.scattered[:, :, [0, 7]])


def test_names_and_functions_are_scored_on_a_dataset(small_dataset, tmp_path):
    methods = {"blank": "blank", "bp": "bp", "<b>|$mine": lambda scene: np.ones((32, 32))}
    rows = invscat.benchmark(small_dataset.path, methods, count=6, workers=1, output=tmp_path / "t.json")
    blank_row, bp_row, function_row = rows
    blank_errors = [
        compute_relative_rmse(np.ones_like(image), image)
        for image in small_dataset.arrays["permittivity"][:6]
    ]
    assert blank_row.error == pytest.approx(np.mean(blank_errors)) == function_row.error
    assert blank_row.error_se == pytest.approx(np.std(blank_errors, ddof=1) / 6**0.5)
    assert bp_row.error < blank_row.error
    assert [row["method"] for row in json.loads((tmp_path / "t.json").read_text())] == list(methods)
    assert (tmp_path / "t.png").stat().st_size
    assert r"| \<b\>\|\$mine |" in format_markdown(rows)


def test_method_instance_uses_its_options_and_gets_verdicts(small_dataset):
    methods = ["gauss-newton", invscat.GaussNewton(), invscat.GaussNewton(weight=2)]
    rows = invscat.benchmark(small_dataset.path, methods, count=1, workers=1)
    named_row, default_row, weighted_row = rows
    assert [row.method for row in rows] == ["gauss-newton", "gauss-newton (2)", "gauss-newton(weight=2.0)"]
    assert default_row.error == named_row.error != weighted_row.error
    assert sum(weighted_row.verdicts.values()) == 1


def test_scalars_stand_for_lists_and_the_seed_may_be_none(small_dataset):
    def run_benchmark(seed):
        (row,) = invscat.benchmark(
            small_dataset.path, "bp", transmitters=2, noise=0.3, count=1, seed=seed, workers=1
        )
        return row

    row = run_benchmark(None)
    assert (row.method, row.transmitters, row.noise) == ("bp", 2, 0.3)
    assert row.error != run_benchmark(None).error


def test_result_is_independent_of_the_hosts_default_dtype_and_autocast(small_dataset):
    def compute_error():
        def multiply_matrices(scene):
            return (torch.full((32, 3), 0.7) @ torch.full((3, 32), 0.7)).numpy()

        rows = invscat.benchmark(small_dataset.path, ["bp", multiply_matrices], count=1, workers=1)
        return [row.error for row in rows]

    expected = compute_error()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert compute_error() == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_back_propagation_matches_its_published_result():
    computed, published, first_version, later_version = invscat.benchmark(
        "cylinders", ["bp"], transmitters=[16], noise=[0.05], count=40, workers=1
    )
    assert (published.method, published.published) == ("BP", True)
    assert (first_version.error, later_version.error) == (0.021, 0.020)
    assert "second-hand" in later_version.method
    assert abs(computed.error - published.error) < 3 * computed.error_se
    assert computed.averaged_error < computed.error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocols": "letters"}, "no such protocol"),
        ({"methods": ["dsm"]}, "indicator"),
        ({"methods": [invscat.DirectSampling()]}, "indicator"),
        ({"methods": [invscat.GaussNewton]}, "Give an instance"),
        ({"methods": ["magic"]}, "no such model"),
        ({"methods": [3]}, "`methods=`"),
        ({"methods": []}, "nothing to run"),
        ({"methods": [lambda scene: np.ones(3)]}, "shape"),
        ({"transmitters": [15]}, "1 to 14"),
        ({"noise": [-1]}, "`noise=`"),
        ({"count": 0}, "`count=`"),
        ({"seed": -1}, "`seed=`"),
        ({"method": "bp"}, "unexpected keyword"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message, small_dataset):
    arguments = {"protocols": small_dataset.path, "count": 1} | options
    with pytest.raises(invscat.InputError, match=message):
        invscat.benchmark(**arguments)
