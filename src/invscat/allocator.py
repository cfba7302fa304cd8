"""Tuning of the garbage collector, and of glibc's allocator, which would unmap freed temporaries."""

import atexit
import ctypes
import gc
import platform
import sys
from functools import cache

# Parameters of mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# The largest mmap threshold that glibc accepts on 64-bit systems.
_MMAP_THRESHOLD_BYTES = 2**25
# Enough to keep the tensors of a whole training step.
_TRIM_THRESHOLD_BYTES = 2**30
# glibc raises its threshold only for blocks below the largest one, with their header included.
_WARM_UP_BYTES = _MMAP_THRESHOLD_BYTES - 2**20
# Net allocations between garbage collections. Empirical: importing PyTorch creates hundreds of thousands
# of permanent objects, which the default threshold scans again and again.
_GC_THRESHOLD = 10**6


def tune_allocator() -> None:
    """Keep freed memory for reuse. This cannot be undone, so call it only in a process that invscat owns."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)


def tune_garbage_collector() -> None:
    """Collect seldom, and not at exit. Call it only in a process that invscat owns, before its imports."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # Triton, which PyTorch's optimizers import, would report every uncollected object as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


@cache
def warm_allocator() -> None:
    """Allocate and free one untouched block, once. It sets no option, so it is safe in a user's process.

    glibc then keeps freed blocks up to that size, as it does once a program has freed any such array.
    Without it, page faults make a solve a quarter slower.
    """
    import numpy as np  # Deferred, so that `invscat --help` starts quickly.

    np.empty(_WARM_UP_BYTES, dtype=np.uint8)
