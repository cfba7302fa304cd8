"""The scripts in examples/ run as written."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Run a script of examples/. Return the last number of each line that it prints, by the line's label."""

    def run(name):
        runpy.run_path(ROOT / "examples" / name, run_name="__main__")
        lines = re.findall(r"(.*): .*?([\d.]+)\n", capsys.readouterr().out)
        return {label: float(number) for label, number in lines}

    monkeypatch.chdir(tmp_path)
    return run


def test_network_trains_through_solver(run_example):
    errors = run_example("own_training.py")
    assert errors["step 150"] < 0.25 * errors["step 0"]


def test_user_method_joins_benchmark(run_example):
    errors = run_example("own_method.py")
    assert errors["cylinders"] < errors["som"] < errors["bp"]
    assert 0 < errors["born"] < 0.1
    assert "born" in Path("table.md").read_text(encoding="utf-8")


def test_landweber_example_recovers_permittivity(run_example):
    assert run_example("landweber.py") == {"consistent": pytest.approx(1.3, rel=0.03)}
    assert Path("landweber.png").is_file()


def test_l1_example_is_sparse(run_example):
    occupied_counts = run_example("sparse_regularizer.py")
    assert len(occupied_counts) == 2
    assert all(32 <= count < 0.1 * 64**2 for count in occupied_counts.values())
