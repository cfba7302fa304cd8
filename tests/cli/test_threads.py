import os
import subprocess
import sys

import pytest

from invscat.cli.threads import limit_thread_spinning

BUSY_MACHINE_SCRIPT = """
import os, sys, psutil
import invscat.cli.app
from invscat.cli.threads import limit_threads_to_free_cores
print(sorted({"numpy", "torch"} & set(sys.modules)))
psutil.cpu_percent = lambda percpu: [100] * os.cpu_count()
limit_threads_to_free_cores()
print(sys.modules["torch"].get_num_threads())
"""


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, None)],
)
def test_users_wait_settings_are_kept(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    limit_thread_spinning()
    assert environment.get("GOMP_SPINCOUNT") == expected


def test_command_starts_before_the_thread_pools_and_takes_one_thread_if_all_cores_are_busy():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    output = subprocess.check_output([sys.executable, "-c", BUSY_MACHINE_SCRIPT], env=environment, text=True)
    assert output.split() == ["[]", "1"]
