"""The memory that this process may still allocate, within a container's or a batch job's limit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which is "" in cgroup v2: the limit's file, the usage's file, and memory.stat's key prefix.
_CGROUP_LAYOUTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def get_available_memory() -> int:
    """Return the available bytes: the minimum over the machine and every enclosing cgroup."""
    return max(min([psutil.virtual_memory().available, *_read_cgroup_available_bytes()]), 0)


def _read_cgroup_available_bytes() -> Iterator[int]:
    """Yield limit - usage + page cache, which the kernel can reclaim, for each cgroup that has a limit."""
    membership = _MEMBERSHIP_FILE.read_text() if _MEMBERSHIP_FILE.exists() else ""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)$", membership, re.MULTILINE):
        limit_file, usage_file, prefix = _CGROUP_LAYOUTS[controller]
        for ancestor in (Path(group), *Path(group).parents):
            directory = _CGROUP_ROOT / controller / ancestor
            # A container mounts only part of the hierarchy (OSError), and a limit may be "max" (ValueError).
            with suppress(OSError, ValueError):
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                statistics = (directory / "memory.stat").read_text()
                cache_sizes = re.findall(rf"^{prefix}(?:in)?active_file (\d+)$", statistics, re.MULTILINE)
                yield limit - usage + sum(map(int, cache_sizes))
