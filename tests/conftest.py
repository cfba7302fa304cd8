import os
import shlex

import pytest
import torch
from hypothesis import settings

import invscat
from invscat.cli.app import main
from invscat.learning.training import trainer, uncertainty_calibration
from tests.cases import create_small_setup

# Parallel test workers occupy every core, so more threads would only contend.
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in an empty directory: (exit status, stdout, stderr)."""

    def run_command_line(command_line):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(command_line))
        return exit_info.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run_command_line


@pytest.fixture
def fast_validation(monkeypatch):
    """Limit training to four validations, and its uncertainty calibration to one scene."""
    monkeypatch.setattr(uncertainty_calibration, "_MAX_SCENE_COUNT", 1)
    monkeypatch.setattr(trainer, "_VALIDATION_COUNT", 4)


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """A data set of cylinders under a small ring."""
    path = tmp_path_factory.mktemp("data") / "small.h5"
    return invscat.dataset("cylinders", create_small_setup(), path, count=300, workers=1)
