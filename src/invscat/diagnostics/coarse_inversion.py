"""Fast inversions on coarse grids, which test whether any object explains the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from invscat.inversion.balls.model import BallFit
from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import FrequencyData, list_frequencies, select_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.contrast_source import ContrastSourceSolver
from invscat.inversion.methods.gauss_newton import GaussNewton
from invscat.inversion.methods.staged_solver import StagedSolver
from invscat.physics.operator_cache import FrequencyOperatorCache, create_operator_caches
from invscat.preprocessing.noise_estimation import estimate_noise
from invscat.problem.array_types import ComplexArray
from invscat.problem.setup import Setup

# Enough to tell a wrong background from a different object, which one frequency cannot.
_FREQUENCY_COUNT = 3
# Per background wavelength. Gauss-Newton must fit to the noise; CSI only ranks hypotheses.
_GAUSS_NEWTON_CELLS_PER_WAVELENGTH = 16
_CSI_CELLS_PER_WAVELENGTH = 6
# After these, the costs of right and wrong hypotheses are clearly apart. Empirical.
CSI_ITERATIONS = 25
# CSI's time is proportional to the transmitters, so of more than twice this many, this many are used.
_TRANSMITTER_COUNT = 9
# Data that no object explains would run every restart. Empirical: one suffices for most strong scatterers.
_MAX_RESTART_COUNT = 1
# Corrected data are explained if they fit to this multiple of the expected misfit, and this many times better
# than the data as given. Empirical.
_MAX_DISCREPANCY_RATIO = 1.5
_MIN_MISFIT_RATIO = 1.5
# A rig with unstated errors never fits to its expected misfit. This misfit counts too, if it is this many
# times better. Empirical.
_MAX_APPROXIMATE_MISFIT = 0.2
_MIN_APPROXIMATE_MISFIT_RATIO = 2.5


def select_lowest_frequencies(frequency_data: Sequence[FrequencyData]) -> list[FrequencyData]:
    """Return the data at the few lowest frequencies, which are the fastest and least nonlinear to fit."""
    return select_frequencies(frequency_data, list_frequencies(frequency_data)[:_FREQUENCY_COUNT])


def replace_fields(
    frequency_data: Sequence[FrequencyData], new_fields: Iterable[ComplexArray]
) -> list[FrequencyData]:
    """Return the data with other fields (T, R), and the outliers and noise that those show."""
    replaced = []
    for data, fields in zip(frequency_data, new_fields, strict=True):
        outlier_mask, noise_model = estimate_noise(
            fields, data.operator_cache, data.noise_model.min_systematic_error
        )
        replaced.append(
            replace(data, fields_with_outliers=fields, outlier_mask=outlier_mask, noise_model=noise_model)
        )
    return replaced


def replace_setup(frequency_data: Sequence[FrequencyData], setup: Setup) -> list[FrequencyData]:
    """Return one measurement's data with the operators of another background or domain."""
    setup = setup.with_frequencies([data.medium.frequency for data in frequency_data])
    caches = create_operator_caches(setup, frequency_data[0].operator_cache.backend)
    return [replace(data, operator_cache=cache) for data, cache in zip(frequency_data, caches, strict=True)]


def subsample_transmitters(frequency_data: Sequence[FrequencyData]) -> Sequence[FrequencyData]:
    """Return one measurement's data for a few evenly spaced transmitters, if it has many."""
    has_data = np.all([np.isfinite(data.fields).any(axis=1) for data in frequency_data], axis=0)
    available = np.flatnonzero(has_data)
    if len(available) <= 2 * _TRANSMITTER_COUNT:
        return frequency_data
    indices = available[np.arange(_TRANSMITTER_COUNT) * len(available) // _TRANSMITTER_COUNT]
    setup = frequency_data[0].setup.with_transmitters(indices)
    return [
        replace(
            data,
            operator_cache=FrequencyOperatorCache(setup, data.medium, data.operator_cache.backend),
            fields_with_outliers=data.fields_with_outliers[indices],
            outlier_mask=data.outlier_mask[indices],
        )
        for data in frequency_data
    ]


def run_coarse_inversion(
    frequency_data: Sequence[FrequencyData], balls: BallFit | None = None
) -> StagedSolver:
    """Return the state of Gauss-Newton after its frequency hopping, which starts from `balls` if given.

    Raises:
        ConvergenceError: if the first forward solve fails.
    """
    problem = create_coarse_problem(frequency_data)
    initial_guess = None if balls is None else balls.rasterize(problem)
    return GaussNewton().run_frequency_hopping(problem, IterationDriver(), initial_guess, _MAX_RESTART_COUNT)


def is_explained_better(fit: StagedSolver, given_misfit: float) -> bool:
    """Return whether the `fit` of corrected data explains them, against `given_misfit` uncorrected."""
    if fit.discrepancy_ratio <= _MAX_DISCREPANCY_RATIO:
        return given_misfit >= _MIN_MISFIT_RATIO * fit.misfit
    return (
        fit.misfit <= _MAX_APPROXIMATE_MISFIT and given_misfit >= _MIN_APPROXIMATE_MISFIT_RATIO * fit.misfit
    )


def compute_csi_cost(frequency_data: Sequence[FrequencyData], iteration_count: int = CSI_ITERATIONS) -> float:
    """Return the cost of contrast source inversion after a few iterations, a squared relative residual."""
    problem = create_coarse_problem(frequency_data, _CSI_CELLS_PER_WAVELENGTH)
    solver = ContrastSourceSolver.from_back_propagation(problem)
    for _ in range(iteration_count):
        solver.step()
    return solver.cost


def create_coarse_problem(
    frequency_data: Sequence[FrequencyData], cells_per_wavelength: float = _GAUSS_NEWTON_CELLS_PER_WAVELENGTH
) -> InverseProblem:
    """Return the isotropic problem of one measurement, with this many cells per background wavelength."""
    setup = frequency_data[0].setup
    grid = setup.domain.create_covering_grid(setup.compute_resolving_cell_count())
    return InverseProblem.from_data(frequency_data, grid).coarsen_grid(cells_per_wavelength)
