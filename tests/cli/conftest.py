from pathlib import Path

import numpy as np
import pytest

from invscat.cli import progress_display
from tests.cases import create_small_setup, rasterize_ball

SETUP_TEXT = """
mode = "TM"
frequencies = [200e6, 300e6]
[domain]
size = [1.0, 1.0]
cells = [32, 32]
[transmitters]
ring = { count = 10, radius = 1.5 }
[receivers]
ring = { count = 20, radius = 1.5 }
"""


@pytest.fixture
def run_command(run_command, monkeypatch):
    """Run a command line in a directory with rig.toml, scene.npz and its simulated fields, data.h5."""
    # A periodic status line would make the standard error depend on the machine's speed.
    monkeypatch.setattr(progress_display, "_MAX_SILENCE_SECONDS", 3600)
    Path("rig.toml").write_text(SETUP_TEXT)
    np.savez("scene.npz", permittivity=rasterize_ball(create_small_setup()))
    assert run_command("simulate scene.npz --setup rig.toml --noise 0.02 --seed 1 -o data.h5")[0] == 0
    return run_command
