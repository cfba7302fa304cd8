"""Every timing table, or the parts that the arguments name. A peer library is timed if it is installed."""

import contextlib
import tempfile
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch

from benchmarks.common import print_selected_tables

PART_NAMES = ("solver", "networks", "methods", "commands", "lab", "growth", "gpu")
PEER_NAMES = ("deepinv", "eispy2d", "torchgdm", "macromax")


def run_part(name):
    """Run a part's `main` in a temporary working directory, unless its library or device is missing."""
    if name in PEER_NAMES and find_spec(name) is None:
        print(f"\n{name} is not installed, so it is not timed.")
        return
    if name == "gpu" and not torch.cuda.is_available():
        print("\nThere is no GPU, so none is timed.")
        return
    module_name = f"beside_{name}" if name in PEER_NAMES else name
    module = import_module(f"benchmarks.speed.{module_name}")
    with tempfile.TemporaryDirectory() as work_directory, contextlib.chdir(work_directory):
        module.main()


if __name__ == "__main__":
    print_selected_tables({name: partial(run_part, name) for name in (*PART_NAMES, *PEER_NAMES)})
