"""Commands that solve nothing do not import PyTorch, which takes seconds."""

import subprocess
import sys

import numpy as np

import invscat
from tests.cases import create_small_setup, rasterize_ball
from tests.rigs import write_touchstone

SCRIPT = """
import sys
from invscat.cli.app import main

for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as exit:
        assert exit.code == 0, command
    assert "torch" not in sys.modules, command
    assert "plotly" not in sys.modules or command.endswith(".html"), command
"""
COMMANDS = [
    "info scan.s4p",
    "info result.h5",
    "init scan.s4p --ring-radius 0.1",
    "export result.h5",
    "plot rig.toml",
    "plot data.h5 -o data.html",
    "plot scan.s4p --reference scan.s4p --pairs 1:2,3:1 -o scan.html",
    "plot result.h5 -o result.html",
]


def test_commands_that_solve_nothing_do_not_import_torch(tmp_path):
    setup = create_small_setup()
    measurement = invscat.simulate(rasterize_ball(setup), setup)
    invscat.write(measurement, tmp_path / "data.h5")
    invscat.write(invscat.reconstruct(measurement, method="dsm"), tmp_path / "result.h5")
    write_touchstone(tmp_path / "scan.s4p", np.array([1e9, 2e9]), np.full((2, 4, 4), 0.1j))
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, *COMMANDS], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
