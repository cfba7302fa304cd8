"""The iteration of a trained network, for a problem on any grid, until it converges or diverges."""

from torch import Tensor

from invscat.inversion.inverse_problem import InverseProblem
from invscat.learning.models.universal.features import GaussianPrior
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.models.universal.solver import OVERSHOOT_STEP_COUNT, LearnedPriorSolver
from invscat.physics.resampling import transfer_image
from invscat.problem.grid import Grid

# Empirical: more damping ends the iteration before the edges have sharpened, which takes longest in TE.
_DAMPING_BY_MODE = {"tm": 0.5, "te": 0.15}
_STEP_TOLERANCE = 0.02
# The highest parameters of permittivity and conductivity, with a margin over those of the training scenes.
# Beyond them, as in a metal, the network's images diverge and each solve takes longer than the last.
_MAX_PARAMETERS = (12.0, 3.5)
# An image that fits this much worse than the empty domain has diverged too.
_MAX_MISFIT = 1.3


class ResampledSolver:
    """A `LearnedPriorSolver` on `network_grid`, whose images are given on the grid of `problem`."""

    def __init__(self, network: PriorNetwork, problem: InverseProblem, network_grid: Grid) -> None:
        self._problem = problem
        self._network_grid = network_grid
        network_problem = InverseProblem.from_data(problem.frequency_data, network_grid)
        damping = _DAMPING_BY_MODE[problem.setup.mode]
        self.network_solver = LearnedPriorSolver(network, network_problem, _STEP_TOLERANCE, damping)

    @property
    def parameters(self) -> Tensor:
        return self._problem.parameterization.clamp_parameters(
            self._transfer_images(self.network_solver.parameters)
        )

    @property
    def prior(self) -> GaussianPrior:
        std = self._transfer_images(self.network_solver.prior.std)
        return GaussianPrior(self.parameters, std * self._problem.parameterization.region_mask)

    @property
    def misfit(self) -> float:
        return self.network_solver.misfit

    @property
    def has_diverged(self) -> bool:
        peaks = self.network_solver.parameters.amax(dim=(1, 2))
        is_misfit_high = self.network_solver.step_count > OVERSHOOT_STEP_COUNT and self.misfit > _MAX_MISFIT
        return is_misfit_high or bool((peaks > peaks.new_tensor(_MAX_PARAMETERS)).any())

    def step(self) -> bool:
        return self.network_solver.step() or self.has_diverged

    def _transfer_images(self, images: Tensor) -> Tensor:
        return transfer_image(images, self._network_grid, self._problem.grid)
