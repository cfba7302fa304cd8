"""`reconstruct` of files that exist: one result, or a directory of them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import invscat
from invscat.cli.progress_display import show_progress
from invscat.cli.result_output import print_result, print_summary
from invscat.cli.terminal import print_message
from invscat.interrupts import defer_interrupt, is_interrupt_pending

if TYPE_CHECKING:
    from invscat.api.pipeline import Pipeline
    from invscat.problem.result import Result

_INTERRUPT_MESSAGE = "stopping after this iteration, to write the image; a second Ctrl-C discards it"


@dataclass(frozen=True)
class Invocation:
    """The arguments of `reconstruct` on files that exist."""

    paths: list[Path]
    output: Path
    create_pipeline: Callable[[], Pipeline]
    workers: int | None
    cluster: str | None
    overwrite: bool
    as_json: bool


def reconstruct_files(invocation: Invocation) -> bool:
    """Write and print the results, and return whether the command has succeeded."""
    return (
        _run_batch(invocation) if _is_batch(invocation.paths, invocation.output) else _run_single(invocation)
    )


def _is_batch(paths: list[Path], output: Path) -> bool:
    """Return whether one directory or file is to be imaged into a directory."""
    from invscat.io.formats import ARRAY_SUFFIXES

    if len(paths) > 1 or output.suffix.lower() in ARRAY_SUFFIXES:
        return False
    return paths[0].is_dir() or output.is_dir() or not output.suffix


def _run_batch(invocation: Invocation) -> bool:
    """Write and print a result for each scan, and return whether each has one."""
    from invscat.api.summary import SUMMARY_FILE_NAME

    with show_progress() as progress:
        summaries = invscat.reconstruct_batch(
            invocation.paths[0],
            invocation.output,
            invocation.create_pipeline(),
            workers=invocation.workers,
            cluster=invocation.cluster,
            overwrite=invocation.overwrite,
            progress=progress,
        )
    print_summary(summaries, invocation.output / SUMMARY_FILE_NAME, invocation.as_json)
    return not any(summary.error for summary in summaries)


def _run_single(invocation: Invocation) -> bool:
    """Write and print one result, and return whether it may be trusted. Ctrl-C keeps an unfinished one."""
    from invscat.api.result_files import validate_result_paths, write_result_with_picture
    from invscat.api.scene_pool import reconstruct_on_workers

    output = invocation.output
    with ExitStack() as stack:
        with show_progress() as progress:
            pipeline = invocation.create_pipeline()
            inputs = [*invocation.paths, *pipeline.inputs]
            validate_result_paths(output, inputs, invocation.overwrite)
            measurements = pipeline.load_measurements(invocation.paths)
            # Workers receive Ctrl-C themselves, and end at once.
            if not (invocation.workers or invocation.cluster) or not measurements[0].is_batched:
                stack.enter_context(defer_interrupt(partial(print_message, _INTERRUPT_MESSAGE)))
            result = reconstruct_on_workers(
                pipeline, measurements, invocation.workers, invocation.cluster, progress
            )
            # Ctrl-C may mean that the user does not want the earlier result replaced.
            if is_interrupt_pending() and output.exists():
                output = output.with_stem(f"{output.stem}.interrupted")
                validate_result_paths(output, inputs, invocation.overwrite)
            write_result_with_picture(result, output)
        print_result(result, output, invocation.as_json)
    return not _is_failure(result, is_auto=str(pipeline.method).lower() == "auto" and not pipeline.model)


def _is_failure(result: Result, is_auto: bool) -> bool:
    """Return whether a scene has no image, or the only one has a failed solve or no fit by "auto"."""
    if any(report.has_finding("no-image") for report in result.reports):
        return True
    report = result.reports[0]
    if result.is_batched or report.verdict != "inconsistent":
        return False
    return is_auto or report.misfit is None
