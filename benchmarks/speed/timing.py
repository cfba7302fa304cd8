"""CPU times, which other programs on the machine hardly change. Run with OMP_NUM_THREADS=1."""

import contextlib
import io
import time

from benchmarks.common import measure_command, measure_seconds
from invscat.cli.app import main


def measure_cpu_seconds(function, repeats=3):
    """Return `measure_seconds` of this process's CPU time."""
    return measure_seconds(function, repeats, time.process_time)


def run_in_process(command_line):
    """Run a command without its output."""
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        contextlib.suppress(SystemExit),
    ):
        main(command_line.split())


def format_job_times(command_line, function=None):
    """Return a table cell: the CPU seconds within Python, those of the whole command, and its peak GB.

    Args:
        function: the Python call to time; by default the command, in this process.
    """
    command_seconds, gigabytes = measure_command(*command_line.split(), is_cpu_time=True)
    seconds = measure_cpu_seconds(function or (lambda: run_in_process(command_line)), repeats=1)
    return f"{seconds:.2g}, {command_seconds:.2g}, {gigabytes:.2f}"
