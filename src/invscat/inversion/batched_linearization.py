"""The linearizations of many scenes of one rig. On a GPU, their forward problems are solved together."""

from collections.abc import Sequence

import torch
from torch import Tensor

from invscat.inversion.forward_solution import ForwardSolution, can_keep_currents, solve_basis_currents
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.grouping import map_groups
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.linearization import Linearization
from invscat.inversion.parameterization import compute_contrast
from invscat.inversion.solver_grid import choose_solver_grid, transfer_contrast
from invscat.problem.grid import Grid


def linearize_batch(
    problems: Sequence[InverseProblem], parameters: Sequence[Tensor], solver_grid: Grid | None = None
) -> list[Linearization]:
    """Return each `InverseProblem.linearize`, for problems with the same operators and parameterization.

    Raises:
        ConvergenceError: if any forward solve fails.
    """
    first = problems[0]
    columns = []
    # On a CPU a solve is bound by its arithmetic, and a scene's own preconditioner saves most of that.
    if not parameters[0].is_cpu and first.baseline is None:
        items_by_frequency = zip(*(problem.frequency_data for problem in problems), strict=True)
        columns = [_solve_frequency(first, items, parameters, solver_grid) for items in items_by_frequency]
    linearizations = []
    for index, problem in enumerate(problems):
        solutions = [solution for column in columns if (solution := column[index])]
        solutions = solutions if len(solutions) == len(columns) else []
        linearizations.append(
            problem.linearize(parameters[index], solver_grid=solver_grid, solutions=solutions)
        )
    return linearizations


def _solve_frequency(
    problem: InverseProblem,
    items: Sequence[FrequencyData],
    parameters: Sequence[Tensor],
    solver_grid: Grid | None,
) -> list[ForwardSolution | None]:
    """Return each scene's solution for its `items` of one frequency; None where it is too large to keep."""
    cache = items[0].operator_cache
    matrix = problem.parameterization.build_contrast_matrix(cache)
    contrasts = [compute_contrast(matrix, values) for values in parameters]
    grids = [
        solver_grid or choose_solver_grid(cache, problem.grid, contrast, data.noise_model.total_error)
        for data, contrast in zip(items, contrasts, strict=True)
    ]

    def solve_group(indices: list[int]) -> Sequence[ForwardSolution | None]:
        grid = grids[indices[0]]
        if not can_keep_currents(items[0], grid):
            return [None] * len(indices)
        batch = torch.stack([transfer_contrast(cache, problem.grid, contrasts[i], grid) for i in indices])
        # The iterates depend on the batch. At the backend's tolerance, the solutions do not.
        return solve_basis_currents(cache, batch, grid, cache.backend.tolerance)

    return map_groups(solve_group, grids)
