"""The result of many scenes, from the result or the error of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from invscat import limits
from invscat.errors import InvscatError
from invscat.preprocessing.joint_measurements import select_image_grid
from invscat.problem.findings import Finding
from invscat.problem.measurement import Measurement
from invscat.problem.result import Report, Result


def check_stack_size(measurements: Sequence[Measurement]) -> None:
    """Raise `InputError` if the images of all scenes together exceed the limit."""
    cell_count = measurements[0].scene_count * select_image_grid(measurements).cell_count
    limits.check_limit(cell_count, limits.MAX_VALUES, "cells in all", "Use fewer scenes.")


def combine_outcomes(
    outcomes: Sequence[Result | InvscatError], measurements: Sequence[Measurement]
) -> Result:
    """Return one result, which has an axis of scenes if `measurements` have, or raise the first error."""
    first = outcomes[0]
    if isinstance(first, Result) and first.is_batched == measurements[0].is_batched:
        return first
    return stack_results(outcomes)


def stack_results(outcomes: Sequence[Result | InvscatError]) -> Result:
    """Return the scenes along a leading axis. One that failed has NaN images, and its error as a finding.

    Raises:
        InvscatError: the first scene's, if all have failed.
    """
    first = next((outcome for outcome in outcomes if isinstance(outcome, Result)), outcomes[0])
    if isinstance(first, InvscatError):
        raise first
    results = [item if isinstance(item, Result) else _create_failed_result(first, item) for item in outcomes]
    measurements = zip(*(result.measurements for result in results), strict=True)
    simulated = zip(*(result.simulated for result in results), strict=True)
    currents = [result.currents for result in results if result.currents is not None]
    return Result(
        images={name: np.stack([result.images[name] for result in results]) for name in first.images},
        grid=first.grid,
        reports=tuple(result.reports[0] for result in results),
        measurements=tuple(
            replace(scenes[0], scattered=np.stack([scene.scattered for scene in scenes]))
            for scenes in measurements
        ),
        simulated=tuple(map(np.stack, simulated)),
        currents=np.stack(currents) if currents else None,
    )


def _create_failed_result(template: Result, error: InvscatError) -> Result:
    """Return a result with the shapes of `template`, which used no pair: zeros are skipped as unmeasured."""
    text = str(error)
    # A result does not disclose the user's directory names.
    for measurement in template.measurements:
        text = text.removeprefix(f"{measurement.source}: ")
    report = Report(
        method=template.reports[0].method,
        expected_misfit=0,
        misfit_limit=0,
        verdict="inconsistent",
        diagnostics=(Finding("no-image", "error", text),),
    )
    return Result(
        images={name: np.full_like(image, np.nan) for name, image in template.images.items()},
        grid=template.grid,
        reports=(report,),
        measurements=tuple(
            replace(measurement, scattered=np.zeros_like(measurement.scattered))
            for measurement in template.measurements
        ),
        simulated=tuple(np.full_like(fields, np.nan) for fields in template.simulated),
        currents=None if template.currents is None else np.full_like(template.currents, np.nan),
    )
