"""The universal model as an inversion method."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import SkipValidation

from invscat.errors import ConvergenceError, SetupMismatchError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.method import Estimate, Method
from invscat.inversion.methods.map_refinement import MapRefinement
from invscat.learning.models.universal.model import UniversalModel
from invscat.learning.models.universal.resampled_solver import ResampledSolver
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement
from invscat.problem.result import StopReason
from invscat.problem.setup import Setup

# Empirical: most scenes converge in 6 to 10 steps, and strong scatterers still gain at 16.
_MAX_STEPS = 16
# Further above the misfit limit the image is in a local minimum, which the physics update does not leave.
_MAX_REFINED_MISFIT_RATIO = 3.0
_OUT_OF_DISTRIBUTION = Finding(
    "out-of-distribution",
    "warning",
    "the model's images left the range of its training scenes, as they do for a metal. Omit `model=`.",
)
# Bounds the time of the physics update. The evaluation uses every frequency.
_MAX_FREQUENCY_COUNT = 12
# The network's prior is wider than the final error: twice its standard deviation covered 90 to 99% of the
# object cells of validation scenes, by rig.
_UNCERTAINTY_FACTOR = 0.9
# The network was trained on the setups' default grids. It serves these multiples of their cell count.
_CELL_COUNT_RATIOS = (0.85, 1.3)


@dataclass(frozen=True, kw_only=True)
class UniversalMethod(Method):
    """Alternates Gauss-Newton steps with a network that predicts their prior, until the image settles.

    A physics update under the last prior then fits the data closely.
    """

    misfit_advice = (
        "the model's image does not explain the data. Omit `model=`, which lets other methods try."
    )

    model: SkipValidation[UniversalModel]

    @property
    def name(self) -> str:
        return self.model.name

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        cell_count = max(setup.compute_resolving_cell_count() for setup in setups)
        lowest, highest = _CELL_COUNT_RATIOS
        is_served = lowest <= max(image_grid.shape) / cell_count <= highest
        return image_grid if is_served else image_grid.create_covering_grid(cell_count)

    def solve(self, problem: InverseProblem, driver: IterationDriver) -> Estimate:
        """Return the estimate, which has "converged" if it explains the data.

        Raises:
            ConvergenceError: if not even the fields of the empty domain can be solved.
        """
        solver = ResampledSolver(self.model.network, problem, self._choose_network_grid(problem))
        try:
            driver.run_stage("Learned prior", solver, _MAX_STEPS)
        except ConvergenceError:
            if not solver.network_solver.step_count:
                raise
        parameters, std = solver.prior
        jacobians: Sequence[Jacobian] = ()
        is_near_fit = solver.misfit <= _MAX_REFINED_MISFIT_RATIO * problem.misfit_limit
        if is_near_fit and not (driver.is_stopped or solver.has_diverged):
            fitted = problem.with_data(subsample_frequencies(problem.frequency_data, _MAX_FREQUENCY_COUNT))
            with suppress(ConvergenceError):
                refinement = MapRefinement(fitted, parameters, is_cell_averaged=True)
                refined = refinement.refine_parameters(std, driver)
                parameters = refined.parameters
                jacobians = refined.jacobians
        stop_reason: StopReason = "converged" if jacobians else "stalled"
        return Estimate(
            parameters,
            method=self.name,
            uncertainty=_UNCERTAINTY_FACTOR * problem.parameterization.decode_permittivity_std(std),
            findings=[_OUT_OF_DISTRIBUTION] if solver.has_diverged else [],
            jacobians=jacobians,
            stop_reason=driver.stop_reason if driver.is_stopped else stop_reason,
        )

    def _choose_network_grid(self, problem: InverseProblem) -> Grid:
        """Return the problem's grid, unless another method chose one that the network does not serve."""
        return self.choose_grid(list({data.setup for data in problem.frequency_data}), problem.grid)


def validate_measurements(measurements: Sequence[Measurement], anisotropy: str | None) -> None:
    """Raise `SetupMismatchError` unless the universal model can image `measurements`."""
    causes = {
        "the setup is 3D": any(measurement.setup.ndim == 3 for measurement in measurements),
        f"`anisotropy=` is '{anisotropy}'": anisotropy not in (None, "none"),
        "a change from a known scene is sought": any(item.baseline is not None for item in measurements),
    }
    for cause, applies in causes.items():
        if applies:
            raise SetupMismatchError(
                f"a universal model images whole isotropic scenes in 2D, but {cause}. Omit `model=`."
            )
