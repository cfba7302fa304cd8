"""The global search for a few uniform balls, which needs no image.

Each ball is located in what the others leave unexplained. A scan over its radius and material then finds the
minima that a descent from the empty domain misses, as for an opaque or resonant object.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np
import scipy.ndimage

from invscat.inversion.balls.location import BallLocation, locate_ball, project_onto_multipoles
from invscat.inversion.balls.model import BallFit, WhitenedData, refine_balls
from invscat.inversion.frequency_data import compute_misfit_limit, subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import compute_loss_per_conductivity

# Balls with a larger misfit say little of the object. Empirical.
MAX_BALL_MISFIT = 0.45
# The lowest and the highest frequency together leave few false minima. More add only cost.
_FREQUENCY_COUNT = 2
_MAX_BALL_COUNT = 3
# A further ball must be able to explain this fraction of the residual's energy. Empirical.
_MIN_SYMMETRIC_FRACTION = 0.4
# The scanned radii, as multiples of the rough one.
_RADIUS_FACTORS = np.geomspace(0.3, 1.7, 32)
# The scanned refractive indices are this many radians apart over the radius, and reach that of water.
_PHASE_STEP = 0.35
_INDEX_COUNT_RANGE = (16, 48)
_MAX_PERMITTIVITY = 90.0
# A ball of this contrast reflects like a metal. The series takes a time proportional to its square root.
_MAX_CONTRAST = 1e3
# The scanned Im ε / Re ε, from a lossless material to a conductor.
_LOSS_TANGENTS = np.array([0.0, 0.12, 0.3, 0.7, 2.0])
# This many of the scan's local minima are refined, if their cost is within this factor of the lowest.
_MAX_START_COUNT = 3
_MAX_START_COST_RATIO = 2.0


def supports_balls(problem: InverseProblem) -> bool:
    """Return whether the series describes `problem`: isotropic objects alone in an unbounded background."""
    is_unbounded = problem.setup.environment is None
    return is_unbounded and problem.baseline is None and problem.parameterization.anisotropy == "none"


def get_ball_search(problem: InverseProblem) -> BallSearch:
    """Return the search of `problem`, which a method's initial guesses and the verdict share."""
    searched_data = subsample_frequencies(problem.frequency_data, _FREQUENCY_COUNT)
    return problem.with_data(searched_data).get_cached(BallSearch)


class BallSearch:
    """Fits balls that are located in the problem's domain. Least squares may move them out of it."""

    def __init__(self, problem: InverseProblem) -> None:
        self._parameterization = problem.parameterization
        self._domain = problem.setup.domain
        self._whitened = [
            WhitenedData.from_data(problem, data)
            for data in subsample_frequencies(problem.frequency_data, _FREQUENCY_COUNT)
        ]
        parameterization = problem.parameterization
        bounds = parameterization.scaling.encode_values(parameterization.value_bounds.T).T
        self._material_bounds = bounds.clip(max=_MAX_CONTRAST)

    @cached_property
    def fits(self) -> list[BallFit]:
        """Local minima of the misfit, the lowest first."""
        fits = self._refine_starts(self._first_scan.list_starts(fits_gains=False), fits_gains=False)
        extended = self._add_balls(fits[0])
        return fits if extended is fits[0] else [extended]

    @cached_property
    def fit_with_gains(self) -> BallFit:
        """The best fit if each frequency's fields have an unknown complex factor."""
        (fit,) = self._refine_starts([self.fits[0].balls], fits_gains=True)
        (single,) = self._refine_starts(self._first_scan.list_starts(fits_gains=True)[:1], fits_gains=True)
        return self._add_balls(min(fit, single, key=attrgetter("cost")))

    @cached_property
    def _first_scan(self) -> _MaterialScan:
        targets = [item.fields for item in self._whitened]
        return self._scan_materials(locate_ball(self._whitened[-1], targets[-1], self._domain), targets)

    def _add_balls(self, fit: BallFit) -> BallFit:
        max_misfit = compute_misfit_limit(list(fit.fields))
        while (
            len(fit.balls) < _MAX_BALL_COUNT and fit.misfit > max_misfit and (extended := self._add_ball(fit))
        ):
            fit = extended
        return fit

    def _add_ball(self, fit: BallFit) -> BallFit | None:
        """Return the fit with one more ball, if one beside the others explains much of their residual."""
        targets = [
            item.fields / fit.gains.get(item.data, 1) - item.weights * item.compute_fields(fit.balls)
            for item in self._whitened
        ]
        location = locate_ball(self._whitened[-1], targets[-1], self._domain)
        distances = np.linalg.norm(fit.balls[:, :-3] - location.center, axis=1)
        if location.symmetric_fraction < _MIN_SYMMETRIC_FRACTION or (distances < fit.balls[:, -3]).any():
            return None
        start = self._scan_materials(location, targets).list_starts(fits_gains=False)[0]
        (extended,) = self._refine_starts([np.vstack([fit.balls, start])], fits_gains=bool(fit.gains))
        return extended if extended.cost < (1 - _MIN_SYMMETRIC_FRACTION) * fit.cost else None

    def _refine_starts(self, starts: Sequence[FloatArray], *, fits_gains: bool) -> list[BallFit]:
        fits = (
            refine_balls(self._whitened, start, self._material_bounds, fits_gains=fits_gains)
            for start in starts
        )
        return sorted(fits, key=attrgetter("cost"))

    def _scan_materials(self, location: BallLocation, targets: Sequence[ComplexArray]) -> _MaterialScan:
        radii = location.radius * _RADIUS_FACTORS
        max_radius = min(self._domain.size) / 2
        radii *= min(max_radius / radii[-1], 1)
        materials = self._list_materials(location.radius)
        return _MaterialScan(self._whitened, targets, location.center, radii, materials)

    def _list_materials(self, radius: float) -> FloatArray:
        """Return the parameters (refractive indices, losses, 2) to scan, within the bounds."""
        parameterization = self._parameterization
        medium = self._whitened[-1].data.medium
        max_permittivity = max(_MAX_PERMITTIVITY, medium.permittivity)
        lowest, highest = np.sqrt(parameterization.value_bounds[:, 0].clip(max=max_permittivity))
        phase_range = abs(medium.wavenumber) * radius * (highest - lowest) / math.sqrt(medium.permittivity)
        count = int(np.clip(phase_range / _PHASE_STEP, *_INDEX_COUNT_RANGE))
        # The midpoints of the intervals: a ball of the background's own material would have no field.
        permittivities = (lowest + (highest - lowest) * (np.arange(count)[:, None] + 0.5) / count) ** 2
        conductivities = permittivities * _LOSS_TANGENTS / compute_loss_per_conductivity(medium.frequency)
        values = np.array(np.broadcast_arrays(permittivities, conductivities))
        return np.moveaxis(parameterization.scaling.encode_values(values), 0, -1).clip(*self._material_bounds)


class _MaterialScan:
    """The cost of one ball about `center`, for each of `radii` and `materials` (indices, losses, 2).

    It is ‖target‖² - 2 Re(Tᴴ Kᴴ target) + Tᴴ KᴴK T, so no candidate needs its fields.
    """

    def __init__(
        self,
        whitened: Sequence[WhitenedData],
        targets: Sequence[ComplexArray],
        center: FloatArray,
        radii: FloatArray,
        materials: FloatArray,
    ) -> None:
        self._center = center
        self._radii = radii
        self._materials = materials
        self._costs = np.zeros((len(radii), *materials.shape[:-1]))
        self._costs_with_gains = self._costs.copy()
        for item, target in zip(whitened, targets, strict=True):
            series = item.create_series(radii[-1])
            gram, projections = project_onto_multipoles(series, item.weights, target, center)
            transition = series.compute_transition(radii[:, None, None], materials @ item.contrast_matrix)
            correlation = np.vecdot(transition, projections)
            energy = np.vecdot(transition, np.tensordot(transition, gram.T, 1)).real + np.finfo(float).tiny
            target_energy = np.vdot(target, target).real
            self._costs += target_energy - 2 * correlation.real + energy
            self._costs_with_gains += target_energy - abs(correlation) ** 2 / energy

    def list_starts(self, *, fits_gains: bool) -> list[FloatArray]:
        """Return the ball (1, ndim + 3) at each of the best local minima along the refractive index."""
        costs = self._costs_with_gains if fits_gains else self._costs
        profile = costs.min(axis=(0, 2))
        is_minimum = profile == scipy.ndimage.minimum_filter(profile, 3)
        minima = np.flatnonzero(is_minimum & (profile <= _MAX_START_COST_RATIO * abs(profile.min())))
        starts = []
        for row in minima[np.argsort(profile[minima])][:_MAX_START_COUNT]:
            radius_index, column = np.unravel_index(costs[:, row].argmin(), costs[:, row].shape)
            starts.append(
                np.array([[*self._center, self._radii[radius_index], *self._materials[row, column]]])
            )
        return starts
