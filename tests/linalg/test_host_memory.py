"""The available memory under mock cgroup hierarchies."""

from types import SimpleNamespace

import pytest
import torch

from invscat.linalg import host_memory
from invscat.linalg.backend import get_free_memory_bytes

MACHINE_BYTES = 10_000


def create_v2_files(directory, limit):
    statistics = "anon 250\nfile 150\ninactive_file 100\nactive_file 50\n"
    return {
        f"{directory}/memory.max": limit,
        f"{directory}/memory.current": 400,
        f"{directory}/memory.stat": statistics,
    }


def create_v1_files(directory, limit):
    statistics = "inactive_file 1\ntotal_inactive_file 100\ntotal_active_file 50\n"
    return {
        f"memory/{directory}/memory.limit_in_bytes": limit,
        f"memory/{directory}/memory.usage_in_bytes": 400,
        f"memory/{directory}/memory.stat": statistics,
    }


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, MACHINE_BYTES),
        ("0::/", create_v2_files(".", "max"), MACHINE_BYTES),
        ("0::/", create_v2_files(".", 1000), 750),
        ("0::/", create_v2_files(".", 100), 0),
        ("0::/job/step", create_v2_files("job", 1000) | create_v2_files("job/step", "max"), 750),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/", create_v1_files(".", 1000), 750),
        ("4:memory:/job", create_v1_files(".", 2**63 - 4096) | create_v1_files("job", 2000), 1750),
    ],
)
def test_free_memory_respects_cgroup_limits(membership, files, expected, tmp_path, monkeypatch):
    if membership is not None:
        (tmp_path / "cgroup").write_text(f"{membership}\n")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(host_memory, "_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(host_memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(
        host_memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE_BYTES)
    )
    assert get_free_memory_bytes(torch.device("cpu")) == expected
