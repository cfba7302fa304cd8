"""A few uniform balls, with a gain at each frequency, as a model of a scan's echoes.

A ball is a cylinder in 2D and a sphere in 3D. The model has far fewer parameters than a scan has values,
so it cannot follow the rig's errors as an image can.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from invscat.physics.antenna_fields import compute_antenna_field
from invscat.physics.ball_series import BallSeries
from invscat.preprocessing.calibration.port_gains import fit_common_gains
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

_MAX_BALL_COUNT = 3
# Empirical: each ball must reduce the cost to this fraction on average, which balls that only follow the
# rig's errors do not. The search ends with a ball that leaves the second fraction, or this misfit.
_USEFUL_COST_FRACTION = 0.8
_STALLED_COST_FRACTION = 0.93
_FAILED_MISFIT = 0.95
# With fewer complex values than this for each ball, besides one for each gain, a good fit proves nothing.
_MIN_VALUES_PER_BALL = 25
# These bound the time: the frequencies that are fitted, the trials that are refined, and their iterations.
_MAX_FREQUENCY_COUNT = 3
_REFINED_TRIAL_COUNT = 2
_MAX_ITERATIONS = 12
_COST_TOLERANCE = 0.01
# The search grid's cells per shortest wavelength, and at most in all.
_SEARCH_CELLS_PER_WAVELENGTH = 6
_MAX_SEARCH_CELL_COUNT = 1600
# Trial radii in shortest wavelengths, and trial ratios of the permittivity to the background's.
_TRIAL_RADII = (0.1, 0.2, 0.35, 0.6, 1.0)
_TRIAL_RATIOS = (0.15, 0.5, 0.8, 1.25, 2.0, 4.0)
# In shortest wavelengths. A smaller ball scatters like a point, and a larger one needs a long series.
_RADIUS_RANGE = (0.02, 1.5)
# Above the permittivity of water and the conductivity of brine in S/m.
_MAX_MATERIAL = (100.0, 10.0)
# Of the finite differences, as a fraction of each parameter's range.
_DIFFERENCE_STEP = 1e-6
# Keeps the prior's factor finite for a ball of the background's own material.
_MAX_LOG_PRIOR = 50.0


class EchoFit(NamedTuple):
    """Echoes ≈ gains · fields.

    Attributes:
        gains: (F, 1, 1).
        fields: (F, T, R), the sum of the balls' fields.
    """

    gains: ComplexArray
    fields: ComplexArray


@np.errstate(all="ignore")
def fit_echoes(setup: Setup, echoes: ComplexArray, gain_uncertainty: float) -> EchoFit | None:
    """Fit `echoes` (F, T, R). Return None if they have too few values, or the rig has a wall or a ground.

    Args:
        gain_uncertainty: the expected |log gain|. It decides where a ball's size and the gain trade off.
    """
    usable = [index for index in np.argsort(setup.frequencies) if np.nan_to_num(echoes[index]).any()]
    selected = [int(index) for index in usable[:: max(math.ceil(len(usable) / _MAX_FREQUENCY_COUNT), 1)]]
    max_count = (int(np.isfinite(echoes[selected]).sum()) - len(selected)) // _MIN_VALUES_PER_BALL
    if max_count < 1 or setup.environment is not None:
        return None
    problem = _EchoProblem(setup.select_frequencies(selected), echoes[selected], gain_uncertainty)
    balls = np.zeros((0, setup.ndim + 3))
    cost = math.inf
    fits = []
    for _ in range(min(max_count, _MAX_BALL_COUNT)):
        max_cost = _STALLED_COST_FRACTION * cost
        cost, balls = problem.add_ball(balls)
        fits.append((cost / _USEFUL_COST_FRACTION ** len(balls), balls))
        if cost > max_cost or np.nansum(np.abs(problem.subtract_balls(balls)) ** 2) > _FAILED_MISFIT**2:
            break
    _, balls = min(fits, key=lambda fit: fit[0])
    fields = _simulate_balls(setup, balls).sum(axis=0)
    return EchoFit(fit_common_gains(echoes, fields), fields)


def _simulate_balls(setup: Setup, balls: FloatArray) -> ComplexArray:
    """Return the fields (N, F, T, R) of each of N `balls` alone.

    Args:
        balls: rows of the centre and the radius in metres, the permittivity, and the conductivity in S/m.
    """
    radii, permittivities, conductivities = balls[:, -3:].T[..., None]
    fields = [
        BallSeries.from_radius(setup, medium.wavenumber, radii.max()).compute_fields(
            balls[:, None, :-3], radii, medium.compute_contrast(permittivities, conductivities)
        )
        for medium in setup.get_media()
    ]
    return np.stack(fields, axis=1)


class _EchoProblem:
    """The least-squares problem for the balls, with the gains eliminated."""

    def __init__(self, setup: Setup, echoes: ComplexArray, gain_uncertainty: float) -> None:
        self._setup = setup
        self._echoes = echoes
        self._gain_uncertainty = gain_uncertainty
        # Every frequency gets the same weight.
        self._norms = np.sqrt(len(echoes) * np.nansum(np.abs(echoes) ** 2, axis=(1, 2), keepdims=True))
        center = np.array(setup.domain.center_point)
        half_size = np.array(setup.domain.size) / 2
        radii = np.multiply(_RADIUS_RANGE, min(setup.shortest_wavelength, 2 * half_size.min()))
        materials = np.transpose([setup.bounds.permittivity, setup.bounds.conductivity]).clip(
            max=_MAX_MATERIAL
        )
        self._lower, self._upper = np.column_stack(
            [[center - half_size, center + half_size], radii, materials]
        )

    def add_ball(self, balls: FloatArray) -> tuple[float, FloatArray]:
        """Return the cost and the joint fit of `balls` and one more, where they leave most unexplained."""
        fields = self._sum_fields(balls)
        positions = self._locate_scatterer(self.subtract_balls(balls))
        medium = self._setup.get_media()[0]
        radii = np.multiply(_TRIAL_RADII, self._setup.shortest_wavelength)
        trials = np.array(
            [
                [*position, radius, ratio * medium.permittivity, min(ratio, 1) * medium.conductivity]
                for position, radius, ratio in itertools.product(positions, radii, _TRIAL_RATIOS)
            ]
        ).clip(self._lower, self._upper)
        costs = np.linalg.norm(self._compute_residuals(fields + _simulate_balls(self._setup, trials)), axis=1)
        best_trials = trials[np.argsort(costs)[:_REFINED_TRIAL_COUNT]]
        return min(
            (self._refine_balls(np.vstack([balls, trial])) for trial in best_trials), key=lambda fit: fit[0]
        )

    def subtract_balls(self, balls: FloatArray) -> ComplexArray:
        """Return the residuals (F, T, R) of `balls`, scaled so that their norm is the relative misfit."""
        fields = self._sum_fields(balls)
        residuals: ComplexArray = (
            self._echoes - fit_common_gains(self._echoes, fields) * fields
        ) / self._norms
        return residuals

    def _sum_fields(self, balls: FloatArray) -> ComplexArray:
        return _simulate_balls(self._setup, balls).sum(axis=0) if len(balls) else np.zeros_like(self._echoes)

    def _compute_residuals(self, fields: ComplexArray) -> FloatArray:
        """Return a real row for each of `fields` (N, F, T, R), whose norm is the cost.

        The squared cost is misfit² exp(mean |log gains|² / gain_uncertainty²). Its logarithm is the negative
        log-posterior for errors of unknown size and log-normal gains.
        """
        gains = fit_common_gains(self._echoes, fields)
        log_priors = np.mean(np.abs(np.log(gains) / self._gain_uncertainty) ** 2, axis=1, keepdims=True)
        residuals = np.nan_to_num(self._echoes - np.nan_to_num(gains * fields)) / self._norms
        weighted: ComplexArray = residuals * np.exp(np.fmin(log_priors, _MAX_LOG_PRIOR) / 2)
        return weighted.reshape(len(fields), -1).view(float)

    def _locate_scatterer(self, residuals: ComplexArray) -> list[FloatArray]:
        """Return the peak of a point's matched filter, and its centroid, which suits a large object."""
        setup = self._setup
        cell_count = min(
            _SEARCH_CELLS_PER_WAVELENGTH * max(setup.domain.size) / setup.shortest_wavelength,
            _MAX_SEARCH_CELL_COUNT ** (1 / setup.ndim),
        )
        axes = setup.domain.create_covering_grid(math.ceil(cell_count) + 2).get_cell_centers()
        points = np.array(list(itertools.product(*axes)))[:, ::-1]
        points = points[setup.domain.compute_signed_distance(list(points.T)) <= 0]
        powers = np.zeros(len(points))
        for medium, values in zip(setup.get_media(), residuals, strict=True):
            transmitted, received = (
                compute_antenna_field(setup.mode, antennas, medium.wavenumber, list(points.T))
                for antennas in (setup.transmitters, setup.receivers)
            )
            correlations = np.tensordot(np.nan_to_num(values).conj(), received, 1) * transmitted
            energies = np.tensordot(np.isfinite(values), np.abs(received) ** 2, 1) * np.abs(transmitted) ** 2
            powers += np.abs(correlations.sum(axis=(0, 1))) ** 2 / energies.sum(axis=(0, 1))
        return [points[powers.argmax()], np.average(points, axis=0, weights=powers**2)]

    def _refine_balls(self, balls: FloatArray) -> tuple[float, FloatArray]:
        """Return the cost and the balls at the local minimum near `balls`."""
        from scipy.optimize import least_squares

        # The unknowns run from 1 to 2 between the bounds, which may be equal.
        span = self._upper - self._lower
        steps = _DIFFERENCE_STEP * np.diag(span)

        def decode_balls(unknowns: FloatArray) -> FloatArray:
            return self._lower + span * (unknowns.reshape(balls.shape) - 1)

        def compute_residuals(unknowns: FloatArray) -> FloatArray:
            return self._compute_residuals(self._sum_fields(decode_balls(unknowns))[None]).ravel()

        def compute_jacobian(unknowns: FloatArray) -> FloatArray:
            perturbed = decode_balls(unknowns)[:, None] + np.vstack([0 * span, steps])
            fields = _simulate_balls(self._setup, perturbed.reshape(-1, len(span)))
            fields = fields.reshape(len(balls), -1, *self._echoes.shape)
            total = fields[:, 0].sum(axis=0, keepdims=True)
            changes = np.concatenate(fields[:, 1:] - fields[:, :1])
            return (
                self._compute_residuals(total + changes) - self._compute_residuals(total)
            ).T / _DIFFERENCE_STEP

        solution = least_squares(
            compute_residuals,
            1 + np.nan_to_num((balls - self._lower) / span).ravel().clip(0, 1),
            compute_jacobian,
            bounds=(1, 2),
            x_scale="jac",
            ftol=_COST_TOLERANCE,
            max_nfev=_MAX_ITERATIONS,
        )
        return math.sqrt(2 * solution.cost), decode_balls(solution.x)
