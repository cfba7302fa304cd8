"""Initial guesses for strong scatterers, where a descent from the empty domain ends in a local minimum."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from invscat.inversion.frequency_data import select_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.contraction_integral import ContractionStage, invert_contraction_equation
from invscat.inversion.methods.contrast_source import ContrastSourceInversion
from invscat.physics.resampling import resample_image

# Empirical, from simulated scenes: no single schedule suits every object.
# For objects of ε up to about 3 that delay a wave by more than π.
_DEFAULT_SCHEDULE = (
    ContractionStage(shift=6, bandwidth=2),
    ContractionStage(shift=3, bandwidth=3),
    ContractionStage(shift=1, bandwidth=4.5),
)
# For such objects that fill most of the domain.
_LARGE_OBJECT_SCHEDULE = (
    ContractionStage(shift=6, bandwidth=1.6),
    ContractionStage(shift=3, bandwidth=2.6),
    ContractionStage(shift=1, bandwidth=3.7),
)
# For those that a shift of 6 spreads over too large an area.
_COMPACT_OBJECT_SCHEDULE = (
    ContractionStage(shift=3, bandwidth=2),
    ContractionStage(shift=1.5, bandwidth=3),
    ContractionStage(shift=1, bandwidth=4.5),
)
# For resonant objects of ε up to about 10, whose currents have finer detail and converge slowly.
_RESONANT_OBJECT_SCHEDULE = (
    ContractionStage(shift=2, bandwidth=2.5, state_weight=0.2),
    ContractionStage(shift=1, bandwidth=4, state_weight=0.2),
    ContractionStage(shift=1, bandwidth=8, max_iterations=1000),
)
# Enough for an outline of the object, which Gauss-Newton refines in fewer operations. Empirical.
_CSI_ITERATIONS = 150
# Per background wavelength: the usual density for the method of moments.
_CELLS_PER_WAVELENGTH = 10


def generate_initial_guesses(problem: InverseProblem) -> Iterator[Tensor]:
    """Yield parameters (K, *cells), the likeliest first. Each is computed on request, on a coarse grid."""
    lowest_problem = problem.with_data(select_frequencies(problem.frequency_data, problem.frequencies[:1]))
    # Resonant objects need all frequencies together. For others the lowest is enough, and much faster.
    attempts = (
        (lowest_problem, partial(invert_contraction_equation, stages=_DEFAULT_SCHEDULE)),
        (lowest_problem, partial(invert_contraction_equation, stages=_LARGE_OBJECT_SCHEDULE)),
        (problem, partial(invert_contraction_equation, stages=_RESONANT_OBJECT_SCHEDULE)),
        (lowest_problem, partial(invert_contraction_equation, stages=_COMPACT_OBJECT_SCHEDULE)),
        # The guesses above exclude loss and strongly negative contrasts. This one can have both.
        (lowest_problem, _invert_contrast_sources),
    )
    for selected_problem, invert in attempts:
        coarse_problem = selected_problem.coarsen_grid(_CELLS_PER_WAVELENGTH)
        guess = resample_image(invert(coarse_problem), coarse_problem.grid, problem.grid)
        yield problem.parameterization.clamp_parameters(guess)


def _invert_contrast_sources(problem: InverseProblem) -> Tensor:
    return ContrastSourceInversion(max_iterations=_CSI_ITERATIONS)(problem).parameters
