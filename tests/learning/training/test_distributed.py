"""Training in two local processes."""

import socket
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import load_file

from invscat.learning.training import trainer

# Accelerate starts torchrun's launcher, so this covers both.
LAUNCHER = "accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1"
# In bfloat16, rounding depends on how the batch is split, so both runs use single precision on any CPU.
COMMAND_SCRIPT = """
from contextlib import nullcontext
from invscat.cli.app import run
from invscat.learning.training import trainer, uncertainty_calibration

uncertainty_calibration._MAX_SCENE_COUNT = 1
trainer.autocast_bfloat16 = nullcontext
run()
"""
# The first process takes longer to simulate than the timeout of the caller's process group.
SLOW_SIMULATION_SCRIPT = """
import datetime, time
import invscat
from invscat.learning.training import train_for_setup, uncertainty_calibration
from tests.cases import create_small_setup
from torch import distributed

def simulate_slowly(*arguments, simulate_dataset=train_for_setup._simulate_dataset):
    time.sleep(delay_seconds)
    simulate_dataset(*arguments)

def train_model(path):
    architecture = {"components": 8, "width": 8, "depth": 0, "channels": 0}
    setup = create_small_setup()
    invscat.train(None, path, setup=setup, scenes="cylinders", minutes=0.002, architecture=architecture)

uncertainty_calibration._MAX_SCENE_COUNT = 1
train_for_setup._simulate_dataset = simulate_slowly
delay_seconds = 0
for path in ("first.safetensors", "second.safetensors"):
    train_model(path)
    assert not distributed.is_initialized()
distributed.init_process_group("gloo")
distributed.barrier()
distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=4))
delay_seconds = 5
train_model("third.safetensors")
assert distributed.is_initialized()
distributed.destroy_process_group()
"""


def launch_processes(arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    command = f"{LAUNCHER} --main_process_port {free_port} {arguments}"
    return subprocess.run([sys.executable, "-m", *command.split()], capture_output=True, text=True)


@pytest.mark.usefixtures("fast_validation")
def test_two_processes_give_the_weights_of_one(small_dataset, run_command, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "autocast_bfloat16", nullcontext)
    (tmp_path / "script.py").write_text(COMMAND_SCRIPT)
    architecture = "width=32,depth=1,channels=8,blocks=1"
    command = f"train {small_dataset.path} --steps 12 --batch 16 --architecture {architecture}"
    process = launch_processes(f"script.py {command} -o distributed.safetensors")
    assert (process.returncode, process.stdout.count("wrote")) == (0, 1), process.stderr
    assert "leaked" not in process.stderr
    assert run_command(f"{command} -o single.safetensors")[0] == 0
    single_weights = load_file(tmp_path / "single.safetensors")
    distributed_weights = load_file(tmp_path / "distributed.safetensors")
    torch.testing.assert_close(single_weights, distributed_weights, rtol=0.01, atol=1e-3)


def test_processes_wait_for_a_long_simulation_and_restore_the_group(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    (tmp_path / "script.py").write_text(SLOW_SIMULATION_SCRIPT)
    process = launch_processes("script.py")
    assert process.returncode == 0, process.stderr
    assert len(list(tmp_path.glob("*.safetensors"))) == 3
    assert not list(tmp_path.glob("*.work"))
