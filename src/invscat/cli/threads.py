"""The command's thread pools, which must not slow it when other programs use some of the cores.

Threads wait for each other after every parallel operation, so one without a core delays them all.
"""

import os
import sys
import time

_WAIT_SETTINGS = {
    # PyTorch's OpenMP threads spin 300,000 times by default, on the core that the awaited thread needs.
    # Empirical: this still spans the gap between the operations of a solve.
    "GOMP_SPINCOUNT": "3000",
    # NumPy's and SciPy's threads spin for 2ⁿ cycles after a call, by default 2²⁸, while PyTorch's work.
    "OPENBLAS_THREAD_TIMEOUT": "18",
}
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


def limit_thread_spinning() -> None:
    """Let waiting threads sleep soon. The libraries read these settings once, when they are imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in _WAIT_SETTINGS.items():
            os.environ.setdefault(name, value)


def limit_threads_to_free_cores() -> None:
    """Import PyTorch, and give it no more threads than the cores that other programs left free meanwhile.

    It does nothing if the user has set a thread count, or the process has imported PyTorch already.
    """
    if "torch" in sys.modules or any(name in os.environ for name in _THREAD_COUNT_VARIABLES):
        return
    import psutil

    psutil.cpu_percent(percpu=True)
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    import torch

    own_load = (time.process_time() - start_cpu_time) / (time.perf_counter() - start_time)
    loads = {core: percent / 100 for core, percent in enumerate(psutil.cpu_percent(percpu=True))}
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(loads)
    other_load = sum(loads.get(core, 0) for core in cores) - own_load
    free_count = max(round(len(cores) - other_load), 1)
    if free_count < torch.get_num_threads():
        torch.set_num_threads(free_count)
