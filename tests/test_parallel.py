"""Local processes and a Dask cluster give the same results, also if a worker is killed."""

import contextlib
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster

import invscat
from invscat import parallel
from invscat.parallel import WorkerPool
from tests.cases import create_small_setup, rasterize_ball

# Without an address, every scheduler's HTTP server binds to port 8787.
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "silence_logs": 100,
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


KILLED_CALLER_SCRIPT = """
import os, signal, time
from invscat.parallel import WorkerPool

def wait_for_both_workers(directory, index):
    open(f"{directory}/{index}", "w").close()
    while len(os.listdir(directory)) < 2:
        time.sleep(0.01)

list(WorkerPool(2).map(wait_for_both_workers, os.getcwd(), range(2)))
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def scheduler_address():
    with LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster:
        yield cluster.scheduler_address


def compute_square(marker_path, number):
    """Return number², but kill this worker at its first attempt at 3."""
    if number == 3 and not marker_path.exists():
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def test_cluster_reproduces_local_dataset_and_benchmark(scheduler_address, tmp_path):
    setup = create_small_setup()
    local_dataset = invscat.dataset("cylinders", setup, tmp_path / "local.h5", count=300, workers=1)
    cluster_dataset = invscat.dataset(
        "cylinders", setup, tmp_path / "cluster.h5", count=300, cluster=scheduler_address
    )
    for key in ("scattered", "permittivity"):
        np.testing.assert_array_equal(cluster_dataset.arrays[key], local_dataset.arrays[key])
    local_rows = invscat.benchmark([local_dataset.path], ["bp"], count=8, noise=[0.05], workers=1)
    cluster_rows = invscat.benchmark(
        [local_dataset.path], ["bp"], count=8, noise=[0.05], cluster=scheduler_address
    )
    assert [row.error for row in cluster_rows] == [row.error for row in local_rows]


def test_cluster_reproduces_local_batch_of_relative_paths(scheduler_address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    setup = create_small_setup()
    for seed in range(2):
        invscat.write(invscat.simulate(rasterize_ball(setup), setup, noise=0.05, seed=seed), f"in/{seed}.h5")
    pipeline = invscat.Pipeline(method="bp")
    local_rows = invscat.reconstruct_batch("in", "local", pipeline, workers=1)
    cluster_rows = invscat.reconstruct_batch("in", "cluster", pipeline, cluster=scheduler_address)
    for local_row, cluster_row in zip(local_rows, cluster_rows, strict=True):
        expected = invscat.read(local_row.output).permittivity
        # One worker images both scans in one batch, whose sums round differently.
        np.testing.assert_allclose(invscat.read(cluster_row.output).permittivity, expected, atol=1e-6, rtol=0)


def test_worker_with_its_own_disk_is_refused(scheduler_address, tmp_path, monkeypatch):
    def redirect_directory(target):
        """Make the workers' relative paths lead to `target`, as on a machine with another disk."""
        parallel.contextlib = (
            SimpleNamespace(chdir=lambda _: contextlib.chdir(target)) if target else contextlib
        )

    (tmp_path / "worker" / "out").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    setup = create_small_setup()
    invscat.write(invscat.simulate(np.stack([rasterize_ball(setup)] * 2), setup), "scenes.h5")
    with Client(scheduler_address, set_as_default=False) as client:
        client.run(redirect_directory, tmp_path / "worker")
        try:
            with pytest.raises(invscat.InputError, match=r"out: the cluster's worker on .* does not see"):
                invscat.reconstruct_batch(
                    "scenes.h5", "out", invscat.Pipeline(method="bp"), cluster=scheduler_address
                )
        finally:
            client.run(redirect_directory, None)
    assert not list(tmp_path.glob("**/out/*"))


@pytest.mark.parametrize("is_cluster", [False, True])
def test_jobs_of_killed_worker_are_retried(scheduler_address, tmp_path, is_cluster):
    workers = WorkerPool(cluster=scheduler_address) if is_cluster else WorkerPool(2)
    results = sorted(workers.map(compute_square, tmp_path / "killed", range(8)))
    assert (tmp_path / "killed").exists()
    assert results == [(number, number**2) for number in range(8)]


def test_workers_end_with_a_killed_caller(tmp_path):
    # The pipes stay open while a worker lives, which without its watchdog is five minutes.
    command = [sys.executable, "-c", KILLED_CALLER_SCRIPT]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert process.returncode == -signal.SIGKILL


def test_scheduler_without_workers_times_out(monkeypatch):
    monkeypatch.setattr(parallel, "_WORKER_TIMEOUT_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, **CLUSTER_OPTIONS) as cluster,
        pytest.raises(invscat.InputError, match="has had no workers"),
    ):
        list(WorkerPool(cluster=cluster.scheduler_address).map(pow, 2, range(3)))


def test_lost_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_TIMEOUT_SECONDS", 2)
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster:
        results = WorkerPool(cluster=cluster.scheduler_address).map(pow, 2, range(100))
        next(results)
    with pytest.raises(invscat.InputError, match="connection to the Dask scheduler was lost"):
        list(results)
