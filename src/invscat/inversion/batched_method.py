"""Methods that process many scenes of one rig in the same tensor operations."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from invscat.inversion.driver import IterationDriver
from invscat.inversion.grouping import map_groups
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, Method
from invscat.progress import Progress, ignore_progress

type SceneSolver = Callable[[IterationDriver], Estimate]
"""The part of a method that remains for one scene after the batched part."""


@dataclass(frozen=True, kw_only=True)
class BatchedMethod(Method):
    """A subclass implements `prepare_solvers`. A problem that was not prepared is a batch of one."""

    # Not a field, so that it is no option, and a copy with other options starts without it.
    _prepared_solvers: ClassVar[Mapping[InverseProblem, SceneSolver]] = {}

    @abstractmethod
    def prepare_solvers(self, problems: Sequence[InverseProblem], progress: Progress) -> list[SceneSolver]:
        """Run the batched part, for problems with the same operators and an equal parameterization."""

    def prepare_batch(self, problems: Sequence[InverseProblem], progress: Progress = ignore_progress) -> Self:
        """Return a copy of the method that has run the batched part for `problems`."""
        solvers = map_groups(
            lambda indices: self.prepare_solvers([problems[index] for index in indices], progress),
            map(_get_batch_key, problems),
        )
        method = copy.copy(self)
        object.__setattr__(method, "_prepared_solvers", dict(zip(problems, solvers, strict=True)))
        return method

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        solver = self._prepared_solvers.get(problem) or self.prepare_solvers([problem], driver.progress)[0]
        return solver(driver)


def stack_data(problems: Sequence[InverseProblem], frequency_index: int) -> tuple[Tensor, Tensor]:
    """Return the measured fields and the masks, (B, T, R), of one item of the problems' `frequency_data`."""
    items = [problem.frequency_data[frequency_index] for problem in problems]
    return torch.stack([data.measured for data in items]), torch.stack([data.mask for data in items])


def create_finished_solver(estimate: Estimate) -> SceneSolver:
    """Return the solver of a scene for which the batched part was the whole method."""
    return lambda _: estimate


def _get_batch_key(problem: InverseProblem) -> Hashable:
    operators = tuple((data.operator_cache, data.measurement_index) for data in problem.frequency_data)
    # A baseline shifts the bounds. The identity of its tensor stands for its values.
    return operators, problem.grid, problem.parameterization.anisotropy, id(problem.baseline)
