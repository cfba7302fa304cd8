"""Times of invscat and eispy2d on the same fields, from plane waves, the only source that eispy2d supports.

eispy2d stores fields as (receiver, transmitter) under exp(+iωt), so they are transposed and conjugated.
"""

from functools import partial

from eispy2d.core.configuration import Configuration
from eispy2d.core.inputdata import InputData
from eispy2d.discretization.richmond import Richmond
from eispy2d.solvers.forward.mom_cg_fft import MoM_CG_FFT
from eispy2d.solvers.inverse.backprop import BackPropagation
from eispy2d.solvers.inverse.csi import ContrastSourceInversion
from eispy2d.solvers.inverse.som import SubspaceBasedOptimizationMethod
from eispy2d.utils.stopcriteria import StopCriteria

import invscat
from benchmarks.common import (
    compute_relative_error,
    measure_seconds,
    print_comparison_row,
    print_header,
    time_call,
)
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.problem.phantoms import create_austria_profile, rasterize_balls

# eispy2d's first wave travels along +x.
SETUP = invscat.load_setup("ring16").replace(
    transmitters={"kind": "plane", "ring": {"count": 16, "radius": 3.0, "start": 180}}
)
PEER_CONFIGURATION = Configuration(
    "ring",
    32,
    16,
    frequency=400e6,
    perfect_dielectric=True,
    image_size=[2.0, 2.0],
    observation_radius=3.0,
    wavelength_unit=False,
)
# The protocol of docs/speed.md.
PEER_ITERATION_COUNT = 50
CANDIDATE_ITERATION_COUNTS = range(10, 500, 10)
SOLVER_CELL_COUNT = 224
# The constructor of eispy2d's solver for each method, from the iteration count.
PEER_SOLVER_FACTORIES = {
    "bp": lambda iteration_count: BackPropagation(),
    "csi": lambda iteration_count: ContrastSourceInversion(StopCriteria(max_iterations=iteration_count)),
    "som": lambda iteration_count: SubspaceBasedOptimizationMethod(
        StopCriteria(max_iterations=iteration_count), cutoff_index=15
    ),
}


def print_forward_row(permittivity):
    peer_data = InputData(
        "scene", PEER_CONFIGURATION, permittivity.shape, rel_permittivity=permittivity, indicators=[]
    )
    peer_seconds = measure_seconds(lambda: MoM_CG_FFT().solve(peer_data, noise=0.0), repeats=1)
    invscat_seconds = measure_seconds(lambda: invscat.simulate(permittivity, SETUP))
    fields = invscat.simulate(permittivity, SETUP).scattered[0]
    difference = compute_relative_error(peer_data.scattered_field.T.conj(), fields)
    print_comparison_row("Fields", invscat_seconds, peer_seconds, f"they differ by {difference:.1%}")


def reconstruct_image(measurement, method, iteration_count):
    return invscat.reconstruct(measurement, method=method, steps=iteration_count).permittivity


def find_iteration_count(measurement, method, true_image, max_error):
    """Return the first candidate count at which invscat reaches `max_error`, or None for its default."""
    if method == "bp":
        return None
    for iteration_count in CANDIDATE_ITERATION_COUNTS:
        image = reconstruct_image(measurement, method, iteration_count)
        if compute_relative_rmse(image, true_image) <= max_error:
            return iteration_count
    return None


def print_inverse_rows(method, measurement, true_image, discretization, discretization_seconds):
    """Compare a first image, for which each library builds its operators, and a subsequent one."""
    peer_fields = measurement.scattered[0].T.conj().astype(complex)

    def reconstruct_with_peer(iteration_count):
        peer_data = InputData("scene", PEER_CONFIGURATION, true_image.shape, peer_fields, indicators=[])
        solver = PEER_SOLVER_FACTORIES[method](iteration_count)
        return solver.solve(peer_data, discretization, print_info=False).rel_permittivity.real.clip(1)

    # Numba compiles on the first call.
    reconstruct_with_peer(2)
    peer_seconds, peer_image = time_call(partial(reconstruct_with_peer, PEER_ITERATION_COUNT))
    peer_error = compute_relative_rmse(peer_image, true_image)
    iteration_count = find_iteration_count(measurement, method, true_image, peer_error)
    reconstruct_with_invscat = partial(reconstruct_image, measurement, method, iteration_count)
    invscat_error = compute_relative_rmse(reconstruct_with_invscat(), true_image)
    print_comparison_row(
        f"`{method}`, a first image",
        measure_seconds(reconstruct_with_invscat),
        discretization_seconds + peer_seconds,
        f"errors {invscat_error:.3f} and {peer_error:.3f}",
    )
    pipeline = invscat.Pipeline(method=method, steps=iteration_count)
    pipeline_seconds = measure_seconds(partial(pipeline, measurement))
    print_comparison_row(f"`{method}`, a further one", pipeline_seconds, peer_seconds, "")


def main():
    balls = create_austria_profile(1.5)
    true_image = rasterize_balls(SETUP.get_image_grid(), balls)
    scene = rasterize_balls(SETUP.domain.create_tiling_grid(SOLVER_CELL_COUNT), balls)
    measurement = invscat.simulate(scene, SETUP, noise=0.05)
    print_header("Job", "invscat", "eispy2d", "Ratio", "Accuracy")
    print_forward_row(true_image)
    discretization_seconds, discretization = time_call(lambda: Richmond(PEER_CONFIGURATION, true_image.shape))
    for method in PEER_SOLVER_FACTORIES:
        print_inverse_rows(method, measurement, true_image, discretization, discretization_seconds)
