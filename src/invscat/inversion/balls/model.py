"""The fields of uniform balls at a few frequencies, and their least-squares fit to the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.constants
import scipy.optimize
from torch import Tensor

from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.physics.ball_series import BallSeries
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray, IntArray
from invscat.problem.grid import Grid
from invscat.problem.phantoms import Ball, rasterize_balls
from invscat.problem.setup import Setup

# Enough transmitters, and receivers, for the multipoles of a ball of seven wavelengths across.
_MAX_ANTENNA_COUNT = 48
# Least squares ends at this relative change of the cost, or after this many evaluations. Empirical.
_COST_TOLERANCE = 1e-2
_MAX_EVALUATION_COUNT = 20
# Of the finite differences, relative to the size of an unknown. It suits double precision.
_DIFFERENCE_STEP = 1e-6
# A fit changes a radius by a factor in this range, within which the series has enough orders.
_RADIUS_FACTOR_RANGE = (0.1, 1.5)
# In radii, and in units of contrast: far wider than any fit that the data constrain.
_PRIOR_STD = 100.0
# By dimension. They give the volume of a ball of three cells across to about 1%.
_SAMPLES_PER_CELL_SIDE = {2: 6, 3: 3}


@dataclass(frozen=True)
class WhitenedData:
    """One frequency's fields (T, R) times `weights`, which give each sample a variance of 1.

    Attributes:
        setup: the antennas of those fields, which are a subset if `data` has many.
        contrast_matrix: (2,), from the parameters of permittivity and conductivity to the contrast.
    """

    data: FrequencyData
    setup: Setup
    weights: FloatArray
    fields: ComplexArray
    contrast_matrix: ComplexArray

    @classmethod
    def from_data(cls, problem: InverseProblem, data: FrequencyData) -> Self:
        weights = data.weights.double().cpu().numpy() / math.sqrt(data.compute_variance())
        matrix = problem.parameterization.scaling.build_contrast_matrix(data.medium, data.setup.components)
        transmitters = _select_antennas(weights.any(axis=1))
        receivers = _select_antennas(weights[transmitters].any(axis=0))
        pairs = np.ix_(transmitters, receivers)
        setup = _keep_antennas(data.setup, transmitters, receivers)
        return cls(data, setup, weights[pairs], (weights * np.nan_to_num(data.fields))[pairs], matrix[0])

    def create_series(self, max_radius: float) -> BallSeries:
        return BallSeries.from_radius(self.setup, self.data.medium.wavenumber, max_radius)

    def compute_fields(self, balls: FloatArray) -> ComplexArray:
        """Return the fields (..., T, R) of `balls` (..., N, ndim + 3)."""
        radii = balls[..., -3]
        contrasts = balls[..., -2:] @ self.contrast_matrix
        return self.create_series(float(radii.max())).compute_fields(balls[..., :-3], radii, contrasts)

    def simulate_balls(self, balls: FloatArray, *, fits_gain: bool) -> tuple[ComplexArray, ComplexArray]:
        """Return the whitened fields (..., T, R) of `balls` (..., N, ndim + 3), and their gains (...)."""
        fields = self.weights * self.compute_fields(balls)
        gains = np.ones(fields.shape[:-2], complex)
        if fits_gain:
            energies = (abs(fields) ** 2).sum(axis=(-2, -1)) + np.finfo(float).tiny
            gains = (fields.conj() * self.fields).sum(axis=(-2, -1)) / energies
        return gains[..., None, None] * fields, gains


def _select_antennas(is_used: BoolArray) -> IntArray:
    """Return the indices of the used antennas, or of a subset that avoids the period of any regular array."""
    indices = np.flatnonzero(is_used)
    if len(indices) <= _MAX_ANTENNA_COUNT:
        return indices
    fractions = np.arange(_MAX_ANTENNA_COUNT) * scipy.constants.golden % 1
    return np.unique(indices[(fractions * len(indices)).astype(int)])


def _keep_antennas(setup: Setup, transmitters: IntArray, receivers: IntArray) -> Setup:
    """Return `setup` with only these antennas, for the series. Its pairs and ports are not valid."""
    groups = {}
    for name, indices in (("transmitters", transmitters), ("receivers", receivers)):
        antennas = getattr(setup, name)
        update = {"ring": None, "positions": antennas.get_positions(setup.ndim)[indices].tolist()}
        if setup.mode != "tm":
            update["directions"] = antennas.get_polarizations(setup.mode)[indices].tolist()
        groups[name] = antennas.model_copy(update=update)
    return setup.model_copy(update=groups)


class BallFit(NamedTuple):
    """N balls at a local minimum of the misfit.

    Attributes:
        balls: (N, ndim + 3): the centre and radius in metres, and the parameters of ε and of conductivity.
        cost: the sum of the squared whitened residuals.
        fields: (T, R) at each frequency of the fit, including its gain.
        gains: the factor on the balls' fields at each of those frequencies; empty unless they were fitted.
        covariance: of the flattened `balls`.
    """

    balls: FloatArray
    cost: float
    fields: dict[FrequencyData, ComplexArray]
    gains: dict[FrequencyData, complex]
    covariance: FloatArray

    @property
    def squared_error(self) -> float:
        """Σ |weights · residual|² over the frequencies of the fit."""
        return sum(data.compute_squared_error(fields) for data, fields in self.fields.items())

    @property
    def misfit(self) -> float:
        return math.sqrt(self.squared_error / sum(data.squared_norm for data in self.fields))

    def shift_permittivity(self, index: int, std_count: float) -> Self:
        """Return the likeliest balls in which the ε of ball `index` is off by `std_count` deviations."""
        position = np.ravel_multi_index((index, self.balls.shape[1] - 2), self.balls.shape)
        column = self.covariance[position]
        return self._replace(
            balls=self.balls + (std_count * column / column[position] ** 0.5).reshape(self.balls.shape)
        )

    def compute_fill_fractions(self, grid: Grid) -> FloatArray:
        """Return the fraction of each cell that each ball fills, (N, *cells)."""
        sample_count = _SAMPLES_PER_CELL_SIDE[grid.ndim]
        return np.array(
            [rasterize_balls(grid, [Ball(ball[:-3], ball[-3], 1)], 0, sample_count) for ball in self.balls]
        )

    def rasterize(self, problem: InverseProblem) -> Tensor:
        """Return the parameters (2, *cells) of the balls, averaged over each cell."""
        channels = np.tensordot(self.balls[:, -2:].T, self.compute_fill_fractions(problem.grid), 1)
        parameterization = problem.parameterization
        return parameterization.clamp_parameters(parameterization.backend.to_real(channels))


def refine_balls(
    whitened: Sequence[WhitenedData], start: FloatArray, material_bounds: FloatArray, *, fits_gains: bool
) -> BallFit:
    """Return the least-squares fit from the balls `start`, with materials within `material_bounds` (2, 2)."""
    bounds = np.multiply.outer([-math.inf, math.inf], np.ones(start.shape))
    bounds[..., -3] = np.outer(_RADIUS_FACTOR_RANGE, start[:, -3])
    # The upper bound must exceed the lower one, even where the setup fixes a value.
    bounds[..., -2:] = material_bounds[:, None] + [[[0]], [[_DIFFERENCE_STEP]]]
    scales = np.ones(start.shape)
    scales[:, :-2] = start[:, [-3]]
    steps = _DIFFERENCE_STEP * scales.ravel()

    def compute_residuals(vectors: FloatArray) -> FloatArray:
        balls = vectors.reshape(-1, *start.shape)
        residuals = [
            (item.fields - item.simulate_balls(balls, fits_gain=fits_gains)[0]).reshape(len(balls), -1)
            for item in whitened
        ]
        return np.concatenate(residuals, axis=1).view(float)

    def compute_jacobian(vector: FloatArray) -> FloatArray:
        residuals = compute_residuals(np.vstack([vector, vector + np.diag(steps)]))
        return (residuals[1:] - residuals[0]).T / steps

    solution = scipy.optimize.least_squares(
        lambda vector: compute_residuals(vector)[0],
        start.ravel(),
        compute_jacobian,
        bounds=bounds.reshape(2, -1),
        method="dogbox",
        x_scale="jac",
        ftol=_COST_TOLERANCE,
        max_nfev=_MAX_EVALUATION_COUNT,
    )
    balls = solution.x.reshape(start.shape)
    # Each real residual has a variance of ½. The prior keeps an unknown finite that the data ignore.
    information = 2 * solution.jac.T @ solution.jac + np.diag((_PRIOR_STD * scales.ravel()) ** -2)
    fit = BallFit(balls, 2 * solution.cost, {}, {}, np.linalg.inv(information))
    for item in whitened:
        _, gain = item.simulate_balls(balls, fits_gain=fits_gains)
        fit.fields[item.data] = gain * replace(item, setup=item.data.setup).compute_fields(balls)
        if fits_gains:
            fit.gains[item.data] = complex(gain)
    return fit
