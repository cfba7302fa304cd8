"""The arguments of a `Pipeline`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Annotated, Any

from pydantic import Field, SkipValidation

from invscat.api.method_selection import MethodSource
from invscat.api.reconstructor import Callback
from invscat.errors import InputError
from invscat.io.setup_files import SetupSource
from invscat.learning.models.pretrained import ModelSource
from invscat.linalg.backend import DeviceSource
from invscat.preprocessing.echoes import is_mean
from invscat.preprocessing.loading import DataSource, SceneSource, is_path
from invscat.problem.arguments import CellCounts, IterationCount, PathSource
from invscat.problem.schema import Positive

type OneOrEach[Value] = SkipValidation[Value | Sequence[Value]]
"""One value for all measurements, or a list with one for each. Whatever loads it checks it."""

type Frequencies = float | tuple[float, ...] | list[float]
type RelativeMisfit = Annotated[float, Field(gt=0, le=1)]


@dataclass(eq=False)
class PipelineOptions:
    """The keywords of `reconstruct` that decide the result of a scan. It describes them."""

    setup: OneOrEach[SetupSource] | None = None
    _: KW_ONLY
    method: MethodSource = "auto"
    model: OneOrEach[ModelSource] | None = None
    update: bool = True
    steps: IterationCount | None = None
    time_limit: Positive | None = None
    callback: Callback | None = None
    currents: bool = False
    anisotropy: str | None = None
    frequencies: Frequencies | None = None
    size: Positive | None = None
    cells: CellCounts | None = None
    expected_misfit: RelativeMisfit | None = None
    check: bool = True
    subtract: OneOrEach[DataSource] | None = None
    focus: bool | None = None
    reference: OneOrEach[DataSource] | None = None
    reference_object: SceneSource | None = None
    known: OneOrEach[DataSource] | None = None
    known_object: Mapping[str, object] | None = None
    fit_antennas: bool = False
    time_convention: str | None = None
    polarization: str | None = None
    variable: str | None = None
    axes: str | Sequence[str] | None = None
    port_map: PathSource | None = None
    precision: str = "single"
    device: DeviceSource = "cpu"

    @property
    def options(self) -> dict[str, object]:
        """The arguments, by keyword."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def inputs(self) -> list[PathSource]:
        """The files among the arguments, which no output may replace."""
        sources = (self.setup, self.model, self.reference, self.reference_object, self.known, self.port_map)
        paths = [item for source in sources for item in to_list(source) if is_path(item)]
        return paths + [item for item in to_list(self.subtract) if is_path(item) and not is_mean(item)]


def to_list(source: object) -> list[Any]:
    """Return the items of a `OneOrEach` value."""
    return list(source) if isinstance(source, list | tuple) else [source]


def broadcast_values[Value](values: list[Value], count: int, name: str) -> list[Value]:
    """Return one of `values` for each of `count` measurements. `name` is their plural, for the error."""
    if len(values) not in (1, count):
        raise InputError(f"{len(values)} {name} for {count} measurements. Give one for all, or one each.")
    return (values * count)[:count]
