"""The search for rivals: other images that explain the data, and that no Jacobian at the image reveals."""

import math
from collections.abc import Iterator

from torch import Tensor

from invscat.diagnostics.ball_image import render_balls
from invscat.diagnostics.fault_rivals import find_fault_rival
from invscat.diagnostics.hidden_core import find_core_rival
from invscat.diagnostics.hypotheses import has_enough_antennas
from invscat.diagnostics.image_comparison import find_difference
from invscat.diagnostics.image_fit import ImageFit, simulate_image
from invscat.diagnostics.rival_criteria import Rival, RivalCriteria, refine_image
from invscat.inversion.balls.model import BallFit
from invscat.inversion.balls.search import MAX_BALL_MISFIT, get_ball_search, supports_balls
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid

# A ball's permittivity is varied by this many standard deviations.
_STD_COUNT = 2.0
# A smaller ball makes no material difference, in wavelengths.
_MIN_RADIUS_WAVELENGTHS = 0.2


class RivalSearch:
    """Holds the best image so far, as a result holds it on `grid`, and finds its rivals."""

    def __init__(self, problem: InverseProblem, image: ImageFit, grid: Grid) -> None:
        self._problem = problem
        self._grid = grid
        self._criteria = RivalCriteria(problem, image)
        self._search = get_ball_search(problem) if supports_balls(problem) else None
        self._fits = (
            self._search.fits if self._search and self._search.fits[0].misfit <= MAX_BALL_MISFIT else []
        )
        self._refined: ImageFit | None = None

    @property
    def image(self) -> ImageFit:
        return self._criteria.image

    @property
    def has_exact_balls(self) -> bool:
        """Whether a few balls explain the data as well as the noise allows."""
        return any(self._criteria.is_exact(fit.misfit, fit) for fit in self._fits[:1])

    def simplify_image(self, *, may_replace: bool) -> None:
        """Look for a simpler image from a few balls, and with `may_replace` take it if it fits as well."""
        problem = self._problem
        has_fit = self.image.misfit <= problem.misfit_limit
        if self.has_exact_balls:
            if may_replace:
                candidate = render_balls(problem, self._fits[0], self._grid)
                if candidate.misfit <= max(problem.misfit_limit, self.image.misfit):
                    self._criteria = RivalCriteria(problem, candidate)
        elif self._fits:
            max_complexity = self._criteria.max_complexity if has_fit else math.inf
            if solver := refine_image(problem, self._fits[0].rasterize(problem), max_complexity):
                refined = simulate_image(problem, solver.parameters, self._grid)
                if may_replace and self._criteria.fits_as_well(refined.misfit, problem.frequency_data):
                    self._criteria = RivalCriteria(problem, refined)
                else:
                    self._refined = refined

    def find_rivals(self, *, tests_faults: bool) -> list[Rival]:
        """Return the images that fit beside the best one.

        Args:
            tests_faults: whether the gain, the background and the time convention may be wrong.
        """
        rivals = [self._compare_image(parameters, subject) for parameters, subject in self._generate_images()]
        if core_rival := find_core_rival(self._criteria, self._grid):
            rivals.append(core_rival)
        may_have_fault = tests_faults and has_enough_antennas(self._problem.setup)
        if (
            may_have_fault
            and self._search
            and (fault_rival := find_fault_rival(self._criteria, self._search))
        ):
            rivals.append(fault_rival)
        return rivals

    def _generate_images(self) -> Iterator[tuple[Tensor, str]]:
        """Yield the images that fit the data as they are given, each with its description."""
        problem = self._problem
        refined = self._refined
        if refined and self._criteria.is_simpler_fit(
            refined.parameters, refined.misfit, problem.frequency_data
        ):
            yield refined.parameters, "a simpler object"
        for fit in self._fits:
            if self._criteria.fits_as_well(fit.misfit, list(fit.fields)):
                yield (
                    fit.rasterize(problem),
                    f"a uniform {'sphere' if problem.grid.ndim == 3 else 'cylinder'}",
                )
        if self._fits:
            for parameters in self._vary_materials(self._fits[0]):
                yield parameters, "another material in nearly the same outline"

    def _vary_materials(self, fit: BallFit) -> Iterator[Tensor]:
        """Yield the image at both ends of the trade between each ball's size and material.

        That trade holds for any image that resembles the balls.
        """
        problem = self._problem
        raster = fit.rasterize(problem)
        if find_difference(problem, self.image.parameters, raster):
            return
        for index, radius in enumerate(fit.balls[:, -3]):
            if radius > _MIN_RADIUS_WAVELENGTHS * problem.shortest_wavelength:
                for std_count in (-_STD_COUNT, _STD_COUNT):
                    change = fit.shift_permittivity(index, std_count).rasterize(problem) - raster
                    yield problem.parameterization.clamp_parameters(self.image.parameters + change)

    def _compare_image(self, parameters: Tensor, subject: str) -> Rival:
        difference = find_difference(self._problem, self.image.parameters, parameters)
        text = f"{subject} fits the data as well, with {difference}. Add frequencies, or average more sweeps."
        return Rival(parameters, difference and Finding("rival-image", "warning", text))
