"""The outcome of one case: its verdict, whether its image is wrong, and how its intervals hold the truth."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from invscat.api.operations import reconstruct
from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.cases import VerdictCase, create_case
from invscat.benchmarking.verdict.image_errors import is_image_wrong, rasterize_bodies
from invscat.errors import InputError, prefix_errors
from invscat.io.array_files import translate_read_errors
from invscat.io.filesystem import open_atomic
from invscat.problem.result import Result

# A refusal has no code, so these words of its message stand for one.
_REFUSAL_CODES = {"conjugated": "time-convention", "transposed": "transposed-data"}
# A body is matched with the nearest object within its radius plus this many wavelengths.
_MATCH_DISTANCE_WAVELENGTHS = 0.1


class Interval(NamedTuple):
    """An object's `permittivity_interval`, beside the body that it shows, whose size is in wavelengths."""

    lower: float
    upper: float
    permittivity: float
    size: float


class Outcome(BaseModel, ser_json_inf_nan="constants"):
    """What `auto` made of a case.

    Attributes:
        verdict: "refused" if the data were, which counts as a wrong image.
        seconds: of CPU time.
        codes: those of the findings that lower the verdict, in their order.
        truth, image: the permittivity, through the middle of a volume; empty after a refusal.
    """

    verdict: str
    is_wrong: bool
    codes: list[str]
    seconds: float
    intervals: list[Interval] = []
    truth: list[list[float]] = []
    image: list[list[float]] = []


def load_outcome(job: tuple[Path, int, str], index: int) -> Outcome:
    """Return the outcome of a case from the job's directory, after computing it if it is not there.

    Args:
        job: the directory, the seed and the device.
    """
    directory, seed, device = job
    path = directory / f"{seed}-{index}.json"
    if not path.exists():
        outcome = _reconstruct_case(create_case(seed, index), device)
        with open_atomic(path) as file:
            file.write(outcome.model_dump_json().encode())
    with prefix_errors(str(path)), translate_read_errors(path):
        return Outcome.model_validate_json(path.read_bytes())


def _reconstruct_case(case: VerdictCase, device: str) -> Outcome:
    start_time = time.process_time()
    try:
        result = reconstruct(case.measurement, device=device)
    except InputError as error:
        codes = [code for word, code in _REFUSAL_CODES.items() if word in str(error)]
        return Outcome(
            verdict="refused", is_wrong=True, codes=codes, seconds=time.process_time() - start_time
        )
    (report,) = result.reports
    setup = case.measurement.setup
    permittivity = result.images["permittivity"]
    seconds = time.process_time() - start_time
    middle = (len(permittivity) // 2,) if setup.ndim == 3 else ()
    has_intervals = report.verdict != "inconsistent"
    return Outcome(
        verdict=str(report.verdict),
        is_wrong=is_image_wrong(permittivity, case.bodies, setup),
        codes=[finding.code for finding in report.diagnostics if finding.severity != "info"],
        seconds=seconds,
        intervals=_match_intervals(result, case.bodies, setup.shortest_wavelength) if has_intervals else [],
        truth=rasterize_bodies(case.bodies, setup, result.grid)[middle].round(2).tolist(),
        image=permittivity[middle].round(2).tolist(),
    )


def _match_intervals(result: Result, bodies: Sequence[Body], wavelength: float) -> list[Interval]:
    """Return an interval for each uniform body in the background that the result lists as an object."""
    intervals = []
    for index, body in enumerate(bodies):
        if body.parent is not None or any(other.parent == index for other in bodies):
            continue
        max_distance = body.radius + _MATCH_DISTANCE_WAVELENGTHS * wavelength
        distances = {math.dist(item.position, body.center): item for item in result.reports[0].objects}
        if min(distances, default=math.inf) <= max_distance:
            bounds = distances[min(distances)].permittivity_interval
            assert bounds is not None
            intervals.append(Interval(*bounds, body.permittivity, 2 * body.radius / wavelength))
    return intervals
