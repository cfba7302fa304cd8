"""A user's function as a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from invscat.errors import InputError, prefix_errors
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, Method
from invscat.problem.array_validation import to_numeric_array
from invscat.problem.grid import Grid
from invscat.problem.material import Material
from invscat.problem.setup import Setup

type MethodFunction = Callable[[InverseProblem], object]
"""Returns an `Estimate`, the permittivity on `problem.grid`, or a mapping with a material's keys."""


@dataclass(frozen=True, kw_only=True)
class UserFunction(Method):
    """Calls `function` with the problem on the image's own grid, and checks what it returns."""

    function: MethodFunction

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        return image_grid

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        returned = self.function(problem)
        with prefix_errors(f"the method '{self.name}'"):
            if isinstance(returned, Estimate):
                return _validate_estimate(returned, problem)
            material = Material.parse(returned)
            _validate_shape("permittivity", material.shape, problem.grid.shape)
            return Estimate(problem.parameterization.encode_material(material))


def _validate_estimate(estimate: Estimate, problem: InverseProblem) -> Estimate:
    """Return the estimate with its arrays checked, detached and on the problem's backend."""

    def convert_array(name: str, values: object, shape: tuple[int, ...]) -> Tensor:
        array = to_numeric_array(values, name)
        _validate_shape(name, array.shape, shape)
        tensor = problem.parameterization.backend.to_real(array.real)
        if array.dtype.kind == "c" or not tensor.isfinite().all():
            raise InputError(f"`{name}` is complex, NaN or infinite. Return real, finite values.")
        return tensor

    channel_count = len(problem.parameterization.scaling.component_groups)
    if not estimate.is_indicator:
        channel_count += 1
    parameters = convert_array("parameters", estimate.parameters, (channel_count, *problem.grid.shape))
    if estimate.uncertainty is None:
        return replace(estimate, parameters=parameters)
    uncertainty = convert_array("uncertainty", estimate.uncertainty, problem.grid.shape)
    return replace(estimate, parameters=parameters, uncertainty=uncertainty)


def _validate_shape(name: str, shape: tuple[int, ...], expected_shape: tuple[int, ...]) -> None:
    if shape != expected_shape:
        raise InputError(f"`{name}` has shape {shape}; expected {expected_shape}, on `problem.grid`.")
