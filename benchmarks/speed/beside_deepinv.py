"""Times of invscat and deepinv on the same jobs, in one process, under `ring16`."""

import inspect
import time
from functools import partial
from importlib import import_module

import numpy as np
import torch
from deepinv.physics import Scattering
from torch.nn.functional import softplus

import invscat
from benchmarks.common import compute_relative_error, print_comparison_row, print_header
from benchmarks.speed.timing import measure_cpu_seconds
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.problem.phantoms import create_austria_profile, rasterize_balls

SETUP = invscat.load_setup("ring16")
# The protocol of docs/speed.md.
MAX_FIELD_ERROR = 1e-4
LBFGS_TIMEOUT_SECONDS = 90
SOLVER_CELL_COUNT = 224
# softplus(−3) is a contrast of 0.05: near the background, with a gradient that does not vanish.
LBFGS_INITIAL_PARAMETER = -3.0
# Keeps the loss above the absolute tolerances at which `torch.optim.LBFGS` stops.
LBFGS_LOSS_SCALE = 1e3


class CellCenteredScattering(Scattering):
    """Samples at the scene's cell centers. The base class puts its outer pixels on the domain's edge."""

    def get_img_grid(self, device, dtype):
        return tuple(axis * (1 - 1 / self.img_width) for axis in super().get_img_grid(device, dtype))


def patch_bicgstab():
    """Drop the keywords that deepinv 0.5.0 passes to its BiCGStab, its fastest solver, which rejects them."""
    module = import_module("deepinv.optim.linear.least_squares")
    solve_bicgstab = module.bicgstab
    accepted_names = inspect.signature(solve_bicgstab).parameters

    def solve_with_accepted_options(**options):
        return solve_bicgstab(**{name: value for name, value in options.items() if name in accepted_names})

    module.bicgstab = solve_with_accepted_options


def create_peer_operator(cell_count, solver="lsqr", tolerance=1e-5):
    """Return deepinv's map from a contrast image [y, x] to fields (T, R), in single precision."""
    transmitter_positions = torch.tensor(SETUP.transmitters.get_positions(2).T)
    receiver_positions = torch.tensor(SETUP.receivers.get_positions(2).T)
    wavenumber = SETUP.get_media()[0].wavenumber.real
    config = Scattering.SolverConfig(solver=solver, tol=tolerance)
    side_length = SETUP.domain.size[0]
    physics = CellCenteredScattering(
        cell_count,
        receiver_positions,
        transmitter_positions,
        wavenumber,
        config,
        side_length,
        dtype=torch.complex64,
    )
    # deepinv's y axis descends.
    return lambda contrast: physics.A(contrast.flip(0).to(torch.complex64)[None, None])[0]


def select_peer_settings(contrast, reference_fields):
    """Return deepinv's fastest solver and tolerance whose relative error is within `MAX_FIELD_ERROR`."""
    candidates = []
    for solver in ("BiCGStab", "lsqr"):
        for tolerance in (1e-3, 1e-4, 1e-5):
            operator = create_peer_operator(len(contrast), solver, tolerance)
            start = time.process_time()
            if compute_relative_error(operator(contrast), reference_fields) <= MAX_FIELD_ERROR:
                candidates.append((time.process_time() - start, solver, tolerance))
                break
    _, solver, tolerance = min(candidates)
    return solver, tolerance


def compute_gradient(operator, contrast):
    """Return the gradient of Σ |operator(contrast)|² with respect to the contrast."""
    variable = contrast.float().requires_grad_()
    return torch.autograd.grad(operator(variable).abs().square().sum(), variable)[0]


def print_forward_rows(label, permittivity):
    cell_count = len(permittivity)
    contrast = torch.tensor(permittivity - 1)
    physics = invscat.Physics(SETUP, cells=cell_count)
    peer_fields = create_peer_operator(cell_count, "BiCGStab", 1e-6)(contrast)
    solver, tolerance = select_peer_settings(contrast, peer_fields)
    peer_operator = create_peer_operator(cell_count, solver, tolerance)
    peer_seconds = measure_cpu_seconds(lambda: peer_operator(contrast), repeats=3)
    difference = compute_relative_error(physics(permittivity)[0], peer_fields)
    invscat_seconds = measure_cpu_seconds(lambda: physics(permittivity), repeats=9)
    remark = f"{solver} to {tolerance:g}; fields differ by {difference:.2%}"
    print_comparison_row(f"Fields: {label}", invscat_seconds, peer_seconds, remark)

    compute_invscat_gradient = partial(compute_gradient, lambda variable: physics(1 + variable), contrast)
    # deepinv's adjoint solve is slower with BiCGStab, so its gradient uses the default solver.
    compute_peer_gradient = partial(compute_gradient, create_peer_operator(cell_count), contrast)
    difference = compute_relative_error(compute_invscat_gradient(), compute_peer_gradient())
    print_comparison_row(
        f"With their gradient: {label}",
        measure_cpu_seconds(compute_invscat_gradient, repeats=3),
        measure_cpu_seconds(compute_peer_gradient, repeats=3),
        f"they differ by {difference:.2%}",
    )


def run_peer_lbfgs(fields, true_image):
    """Return the lowest relative RMSE of any iterate, and the seconds to reach it.

    The permittivity is 1 + softplus(parameters), which keeps it above 1.
    """
    operator = create_peer_operator(len(true_image))
    measured_fields = torch.tensor(fields)
    parameters = torch.full(true_image.shape, LBFGS_INITIAL_PARAMETER, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [parameters], max_iter=5, max_eval=25, line_search_fn="strong_wolfe", history_size=30
    )

    def compute_loss():
        optimizer.zero_grad()
        residual = operator(softplus(parameters)) - measured_fields
        loss = LBFGS_LOSS_SCALE * residual.abs().square().sum() / measured_fields.abs().square().sum()
        loss.backward()
        return loss

    history = []
    start = time.process_time()
    while time.process_time() - start < LBFGS_TIMEOUT_SECONDS:
        optimizer.step(compute_loss)
        image = 1 + softplus(parameters).detach().numpy()
        history.append((compute_relative_rmse(image, true_image), time.process_time() - start))
    return min(history)


def print_inverse_row(permittivity):
    balls = create_austria_profile(permittivity)
    scene = rasterize_balls(SETUP.domain.create_tiling_grid(SOLVER_CELL_COUNT), balls)
    measurement = invscat.simulate(scene, SETUP, noise=0.05)
    true_image = rasterize_balls(SETUP.get_image_grid(), balls, samples=1)
    invscat_seconds = measure_cpu_seconds(lambda: invscat.reconstruct(measurement), repeats=3)
    invscat_error = compute_relative_rmse(invscat.reconstruct(measurement).permittivity, true_image)
    peer_error, peer_seconds = run_peer_lbfgs(measurement.scattered[0].astype(np.complex64), true_image)
    remark = f"errors {invscat_error:.3f} and {peer_error:.3f}"
    print_comparison_row(f"Image: Austria ε {permittivity:g}", invscat_seconds, peer_seconds, remark)


def main():
    patch_bicgstab()
    print_header("Job", "invscat", "deepinv", "Ratio", "Accuracy")
    for cell_count in (64, SOLVER_CELL_COUNT):
        scene = rasterize_balls(SETUP.domain.create_tiling_grid(cell_count), create_austria_profile(2))
        print_forward_rows(f"Austria ε 2, {cell_count}²", scene)
    print_forward_rows("ε 1.3 filling the domain, 100²", np.full((100, 100), 1.3))
    print_inverse_row(1.5)
    print_inverse_row(2.0)
