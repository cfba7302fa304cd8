"""Utilities of the benchmark scripts: the external data directory, timing and Markdown tables."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from invscat.cli.reconstruct import EXIT_UNTRUSTED_RESULT

# Empirical: above this duration, warm-up and timer noise are too small to justify repetitions.
_SINGLE_RUN_THRESHOLD_SECONDS = 4
# The smallest duration that three significant digits round to 1000 ms.
_MILLISECOND_FORMAT_LIMIT_SECONDS = 0.9995
# Linux reports `ru_maxrss` in kilobytes.
KILOBYTES_PER_GIGABYTE = 1e6
# A process inherits its parent's peak memory, so the command is started from a small intermediate process.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def get_data_directory():
    if "INVSCAT_DATA" not in os.environ:
        sys.exit("Set INVSCAT_DATA to the directory that docs/accuracy.md describes.")
    return Path(os.environ["INVSCAT_DATA"])


def time_call(function, timer=time.perf_counter):
    """Call `function` once, and return the elapsed seconds and its return value."""
    start = timer()
    value = function()
    return timer() - start, value


def measure_seconds(function, repeats=5, timer=time.perf_counter):
    """Return the median seconds of `repeats` calls after a warm-up call, or those of a slow warm-up call."""
    warm_up_seconds, _ = time_call(function, timer)
    if warm_up_seconds > _SINGLE_RUN_THRESHOLD_SECONDS:
        return warm_up_seconds
    return statistics.median(time_call(function, timer)[0] for _ in range(repeats))


def measure_command(*arguments, is_cpu_time=False):
    """Run `invscat`, and return the elapsed or CPU seconds and its largest process's peak GB."""
    command = [sys.executable, "-m", "invscat", *map(str, arguments)]
    process = subprocess.run(
        [sys.executable, "-c", _MEASUREMENT_SCRIPT, *command], capture_output=True, text=True, check=True
    )
    exit_status, elapsed_seconds, cpu_seconds, peak_kilobytes = map(float, process.stdout.split())
    if exit_status not in (0, EXIT_UNTRUSTED_RESULT):
        sys.exit(process.stderr)
    return cpu_seconds if is_cpu_time else elapsed_seconds, peak_kilobytes / KILOBYTES_PER_GIGABYTE


def compute_relative_error(values, reference):
    """Return ‖values − reference‖ / ‖reference‖ over all elements."""
    difference = np.asarray(values) - np.asarray(reference)
    return np.linalg.norm(difference) / np.linalg.norm(np.asarray(reference))


def format_duration(seconds):
    if seconds < _MILLISECOND_FORMAT_LIMIT_SECONDS:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s"


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_comparison_row(label, invscat_seconds, peer_seconds, remark):
    speedup = peer_seconds / invscat_seconds
    print_row(
        label, format_duration(invscat_seconds), format_duration(peer_seconds), f"{speedup:.3g}", remark
    )


def print_selected_tables(printers_by_name):
    """Call the printers that the command line names, or all of them if it names none."""
    unknown_names = set(sys.argv[1:]) - set(printers_by_name)
    if unknown_names:
        sys.exit(f"There is no part '{min(unknown_names)}'. The parts are {', '.join(printers_by_name)}.")
    for name in sys.argv[1:] or printers_by_name:
        printers_by_name[name]()
