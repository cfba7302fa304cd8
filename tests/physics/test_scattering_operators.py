"""Physical and algebraic invariants of the discrete operators, in every mode."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import invscat
from invscat.physics import lippmann_schwinger, symmetric_system
from invscat.physics.antenna_fields import compute_antenna_field
from tests.cases import MODES, compute_relative_error, create_small_setup, rasterize_ball

pytestmark = pytest.mark.parametrize("mode", MODES)

BACKGROUND = {"permittivity": 1.5, "conductivity": 0.002}


def create_physics(mode, cells=8, background=BACKGROUND, **changes):
    """Return `Physics` in double precision, on an off-center domain with unequal sides."""
    ndim = 3 if mode == "3d" else 2
    domain = {"size": [0.8, 0.6, 0.4][:ndim], "center": [0.1, -0.05, 0.02][:ndim]}
    setup = create_small_setup(mode, domain=domain, background=background, **changes)
    return invscat.Physics(setup, cells=cells, precision="double", tolerance=1e-12)


def draw_complex_normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(seed))


def draw_material(physics, seed=0, scene_count=1):
    """Return an anisotropic permittivity (B, C, *cells) and a conductivity (B, *cells)."""
    values = draw_complex_normal(
        2, scene_count, len(physics.setup.components), *physics.grid.shape, seed=seed
    ).abs()
    return 1 + values[0], 0.01 * values[1, :, 0]


def compute_mean_far_field_intensity(currents, grid, wavenumber):
    """Return the mean over all directions of the squared transverse moment of currents (C, *cells)."""
    azimuths = np.arange(32) * np.pi / 16
    heights, weights = np.polynomial.legendre.leggauss(16) if grid.ndim == 3 else ([0], [2])
    total = 0
    for (height, weight), azimuth in itertools.product(zip(heights, weights, strict=True), azimuths):
        radius = np.sqrt(1 - height**2)
        direction = np.array([radius * np.cos(azimuth), radius * np.sin(azimuth), height])[: grid.ndim]
        path_lengths = sum(u * x for u, x in zip(direction, grid.get_coordinates(), strict=True))
        moment = (currents * np.exp(-1j * wavenumber * path_lengths)).reshape(len(currents), -1).sum(axis=1)
        longitudinal_moment = 0 if len(moment) == 1 else direction @ moment
        total += weight * (np.linalg.norm(moment) ** 2 - abs(longitudinal_moment) ** 2)
    return total / (sum(weights) * len(azimuths))


@given(seed=st.integers(0, 999))
def test_fields_are_reciprocal(mode, seed):
    physics = create_physics(mode)
    fields = physics(*draw_material(physics, seed))[0, 0]
    assert compute_relative_error(fields.T, fields) < 1e-9


def test_adjoints_pass_dot_product_test(mode):
    operators = create_physics(mode).waves[0]
    shape = (3, operators.green.kernel.component_count, *operators.grid.shape)
    currents = draw_complex_normal(*shape)
    for apply_forward, apply_adjoint, test_vector in (
        (operators.green, operators.green.adjoint, draw_complex_normal(*shape, seed=1)),
        (operators.radiate, operators.radiate_adjoint, draw_complex_normal(3, len(operators.receivers))),
    ):
        forward_product = (apply_forward(currents).conj() * test_vector).sum()
        adjoint_product = (currents.conj() * apply_adjoint(test_vector)).sum()
        assert abs(forward_product - adjoint_product) < 1e-12 * abs(forward_product)


@pytest.mark.parametrize("is_isotropic", [True, False])
def test_gradients_match_finite_differences(mode, is_isotropic):
    physics = create_physics(mode, frequencies=[200e6, 300e6])
    permittivity, conductivity = draw_material(physics, scene_count=2)
    # Background cells lie outside the solver's bounding box, and still have a gradient.
    permittivity[..., :3] = BACKGROUND["permittivity"]
    conductivity[..., :3] = BACKGROUND["conductivity"]
    if is_isotropic:
        permittivity = permittivity[:, 0]
    permittivity_direction = draw_complex_normal(*permittivity.shape, seed=3).real * permittivity
    conductivity_direction = draw_complex_normal(*conductivity.shape, seed=3).real * conductivity
    weights = draw_complex_normal(*physics(permittivity, conductivity).shape)

    def compute_loss(step):
        fields = physics(
            permittivity + step * permittivity_direction, conductivity + step * conductivity_direction
        )
        return (fields * weights).real.sum()

    zero_step = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (actual,) = torch.autograd.grad(compute_loss(zero_step), zero_step)
    expected = (compute_loss(1e-5) - compute_loss(-1e-5)) / 2e-5
    assert float(actual) == pytest.approx(float(expected), rel=1e-6)


def test_total_field_passes_gradcheck(mode):
    operators = create_physics(mode, cells=4).waves[0]
    contrast = 0.3 * draw_complex_normal(2, 1, *operators.grid.shape)
    inputs = (contrast.requires_grad_(), operators.transmitters[:2].on_cells().requires_grad_())
    assert torch.autograd.gradcheck(partial(operators.total_field, tolerance=1e-13), inputs, fast_mode=True)


def test_iterative_solve_matches_dense_solve(mode):
    operators = create_physics(mode, cells=12 if mode == "3d" else 40).waves[0]
    contrast = 2 * draw_complex_normal(1, 1, *operators.grid.shape).abs() + 0j
    contrast[..., :2] = 0
    incident = operators.transmitters.on_cells()
    size = incident[0].numel()
    identity = torch.eye(size, dtype=incident.dtype)
    green_matrix = operators.green(identity.view(size, *incident.shape[1:])).view(size, size)
    system = identity - green_matrix * contrast[0].expand(incident.shape[1:]).flatten()
    expected = torch.linalg.solve(system, incident.flatten(1).T).T
    assert compute_relative_error(operators.total_field(contrast, incident).flatten(2)[0], expected) < 1e-8


def test_lossless_object_satisfies_optical_theorem(mode):
    operators = create_physics(mode, background={}).waves[0]
    contrast = draw_complex_normal(1, 1, *operators.grid.shape).abs() + 0j
    incident = operators.transmitters[:1].on_cells()
    currents = contrast * operators.total_field(contrast, incident, tolerance=1e-12)
    extinction = float((incident.conj() * currents).sum().imag)
    wavenumber = operators.medium.wavenumber.real
    intensity = compute_mean_far_field_intensity(currents[0, 0].numpy(), operators.grid, wavenumber)
    # The imaginary part of the scalar Green's function at zero distance.
    radiation_factor = wavenumber / (4 * np.pi) if mode == "3d" else 0.25
    assert extinction == pytest.approx(intensity * operators.coupling.real * radiation_factor, rel=1e-6)


def test_interpolated_antenna_fields_match_direct_evaluation(mode):
    physics = create_physics(mode, cells=40)
    operators = physics.waves[0]
    expected = compute_antenna_field(
        mode, physics.setup.receivers, operators.medium.wavenumber, operators.grid.get_coordinates()
    )
    assert operators.receivers.values.shape[-1] < 40
    assert compute_relative_error(operators.receivers.on_cells(), expected) < 1e-10


def test_single_precision_matches_double_within_default_tolerance(mode):
    setup = create_small_setup(mode)
    cells = 20 if mode == "3d" else 150
    image = rasterize_ball(setup, 2.5, cells=cells)
    actual = invscat.Physics(setup, cells=cells, precision="single")(image)
    expected = invscat.Physics(setup, cells=cells, precision="double")(image)
    assert actual.dtype == torch.complex64
    assert expected.dtype == torch.complex128
    assert compute_relative_error(actual, expected) < 1e-4


def test_batched_solve_matches_cropped_solve(mode):
    physics = create_physics(mode)
    operators = physics.waves[0]
    permittivity, _ = draw_material(physics, scene_count=3)
    contrast = permittivity - 1 + 0j
    contrast[0] = 0
    contrast[1, ..., 2:] = 0
    total_fields = operators.total_field(contrast, operators.transmitters.on_cells())
    batched_fields = operators.radiate(contrast[:, None] * total_fields)
    assert compute_relative_error(batched_fields, operators.solve_scattered_fields(contrast)) < 1e-8
    assert not batched_fields[0].any()


def test_unconverged_solve_raises(mode, monkeypatch):
    monkeypatch.setattr(lippmann_schwinger, "_MAX_ITERATIONS", 1)
    monkeypatch.setattr(symmetric_system, "_MAX_FACTORIZED_UNKNOWNS", 0)
    physics = create_physics(mode, cells=24)
    with pytest.raises(invscat.ConvergenceError):
        physics(*draw_material(physics))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_cpu(mode):
    setup = create_small_setup(mode)
    scenes = np.array([rasterize_ball(setup)] * 2)
    cpu_measurement = invscat.simulate(scenes, setup, device="cpu")
    cuda_measurement = invscat.simulate(scenes, setup, device="cuda")
    assert compute_relative_error(cuda_measurement.scattered, cpu_measurement.scattered) < 1e-3
    cpu_result = invscat.reconstruct(cpu_measurement.select_scene(0), device="cpu")
    cuda_result = invscat.reconstruct(cpu_measurement.select_scene(0), device="cuda")
    assert compute_relative_error(cpu_result.permittivity, cuda_result.permittivity) < 0.02
