"""The interface of an inversion method, and the estimate that it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from torch import Tensor

from invscat.inversion.driver import IterationDriver, ParameterCallback
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.problem.arguments import IterationCount, validate_fields
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.result import IterationRecord, StopReason
from invscat.problem.setup import Setup
from invscat.progress import Progress, ignore_progress

# The usual minimum for the method of moments, per background wavelength.
_MIN_CELLS_PER_WAVELENGTH = 8


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a method makes of an `InverseProblem`.

    Attributes:
        parameters: (K, *cells), as the problem's parameterization defines them. For an indicator, a
            non-negative map for each channel of permittivity.
        is_indicator: whether it only locates objects. It then gets no verdict.
        method: the name to report; by default the method's own.
        uncertainty: (*cells), the standard deviation of the permittivity, in its least certain component.
        findings: reasons to doubt the image even if it explains the data.
        jacobians: at or near `parameters`, if the method has them. The evaluation reuses them.
        currents: χE (F, T, C, *cells), if the method estimates them.
        rival_policy: whether the evaluation searches for other images that fit the data, and whether a
            simpler one may replace this one.
        history, stop_reason: by default those of the iteration driver.
    """

    parameters: Tensor
    _: KW_ONLY
    is_indicator: bool = False
    method: str = ""
    uncertainty: Tensor | None = None
    findings: Sequence[Finding] = ()
    jacobians: Sequence[Jacobian] = ()
    currents: Tensor | None = None
    rival_policy: Literal["skip", "compare", "replace"] = "compare"
    history: Sequence[IterationRecord] = ()
    stop_reason: StopReason | None = None


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """An inversion method. A subclass declares its options as fields, and implements `solve`."""

    def __post_init__(self) -> None:
        validate_fields(self)

    @property
    def name(self) -> str:
        """The name in reports."""
        return type(self).__name__

    @property
    def default_anisotropy(self) -> str:
        return "none"

    @property
    def estimates_currents(self) -> bool:
        return False

    @property
    def misfit_advice(self) -> str | None:
        """What to report if the image does not explain the data; None to search the data for the cause."""
        return 'this method only approximates the physics. `method="gauss-newton"` may explain the data.'

    def __call__(
        self,
        problem: InverseProblem,
        *,
        callback: ParameterCallback | None = None,
        progress: Progress = ignore_progress,
    ) -> Estimate:
        """Return the estimate of `problem`, with its history and stop reason."""
        driver = self._create_driver(callback, progress)
        estimate = self.solve(problem, driver)
        return replace(
            estimate,
            method=estimate.method or self.name,
            history=estimate.history or driver.history,
            stop_reason=estimate.stop_reason or driver.stop_reason,
        )

    @abstractmethod
    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        """Estimate the parameters, running any iterations through `driver`."""

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        """Return the grid of the parameters, from which the result is resampled onto `image_grid`."""
        wavelength = min(setup.shortest_wavelength for setup in setups)
        return image_grid.subdivide_cells(
            math.ceil(_MIN_CELLS_PER_WAVELENGTH * image_grid.spacing / wavelength)
        )

    def _create_driver(self, callback: ParameterCallback | None, progress: Progress) -> IterationDriver:
        return IterationDriver(callback=callback, progress=progress)


@dataclass(frozen=True, kw_only=True)
class IterativeMethod(Method):
    """A method with a limit on its iterations, which `steps=` sets too.

    Attributes:
        max_iterations: over all stages together; None leaves stopping to the method.
    """

    max_iterations: IterationCount | None = None

    def _create_driver(self, callback: ParameterCallback | None, progress: Progress) -> IterationDriver:
        return IterationDriver(max_iterations=self.max_iterations, callback=callback, progress=progress)
