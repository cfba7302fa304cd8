"""Derivatives of `Physics` in both modes of autograd, against finite differences."""

from functools import cache

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional

import invscat
from tests.cases import MODES, compute_relative_error, create_small_config

# PyTorch's forward mode compiles its decompositions with TorchScript, which it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is")

BACKGROUND = {"permittivity": 1.5, "conductivity": 0.002}
# How many of the four columns of cells have zero contrast.
BACKGROUND_COLUMN_COUNTS = {"full": 0, "partial": 2, "empty": 4}
SUPPORTS = tuple(BACKGROUND_COLUMN_COUNTS)


@cache
def create_physics(mode):
    setup = create_small_config(
        mode,
        frequencies=[200e6, 300e6] if mode == "tm" else [300e6],
        background=BACKGROUND,
        domain={"size": [0.4, 0.3, 0.2][: 3 if mode == "3d" else 2]},
        transmitters={"ring": {"count": 2, "radius": 1.0}},
        receivers={"ring": {"count": 3, "radius": 1.2, "start": 20}},
    )
    return invscat.Physics(setup, cells=4, precision="double", tolerance=1e-13)


def draw_uniform(shape, seed):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def create_problem(mode, support):
    """Return the fields as a function of (Δε, Δσ in 0.01 S/m) from the background, and a point to test."""
    physics = create_physics(mode)

    def compute_fields(parameters):
        fields = physics(
            BACKGROUND["permittivity"] + parameters[0], BACKGROUND["conductivity"] + 0.01 * parameters[1]
        )
        return 1e3 * torch.view_as_real(fields)

    point = draw_uniform((2, *physics.grid.shape), seed=0)
    point[..., : BACKGROUND_COLUMN_COUNTS[support]] = 0
    return compute_fields, point


def compute_central_difference(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("mode", MODES)
def test_gradcheck_and_gradgradcheck_pass(mode, support):
    compute_fields, point = create_problem(mode, support)
    inputs = (point.requires_grad_(),)
    options = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5, "eps": 1e-5}
    assert torch.autograd.gradcheck(compute_fields, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(compute_fields, inputs, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("mode", MODES)
def test_first_derivative_matches_finite_difference_in_every_api(mode, support):
    compute_fields, point = create_problem(mode, support)
    direction = draw_uniform(point.shape, seed=1)
    expected = compute_central_difference(compute_fields, point, direction)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(compute_fields(forward_ad.make_dual(point, direction))).tangent
    derivatives = {
        "forward_ad": tangent,
        "functional.jvp": functional.jvp(compute_fields, point, direction)[1],
        "jvp": func.jvp(compute_fields, (point,), (direction,))[1],
        "jacfwd": torch.tensordot(func.jacfwd(compute_fields)(point), direction, point.ndim),
        "jacrev": torch.tensordot(func.jacrev(compute_fields)(point), direction, point.ndim),
    }
    for name, actual in derivatives.items():
        assert compute_relative_error(actual, expected) < 1e-7, name


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("mode", MODES)
def test_second_derivative_matches_finite_difference_in_every_api(mode, support):
    compute_fields, point = create_problem(mode, support)
    direction = draw_uniform(point.shape, seed=1)
    weights = draw_uniform(compute_fields(point).shape, seed=2)

    # Linear in the fields, so that the whole second derivative comes from the solver.
    def compute_loss(parameters):
        return (weights * compute_fields(parameters)).sum()

    def compute_directional_derivative(parameters):
        return func.jvp(compute_loss, (parameters,), (direction,))[1]

    expected = compute_central_difference(func.grad(compute_loss), point, direction)
    products = {
        "functional.hvp": functional.hvp(compute_loss, point, direction)[1],
        "functional.vhp": functional.vhp(compute_loss, point, direction)[1],
        "hessian": torch.tensordot(func.hessian(compute_loss)(point), direction, point.ndim),
        "reverse over reverse": func.vjp(func.grad(compute_loss), point)[1](direction)[0],
        "reverse over forward": func.grad(compute_directional_derivative)(point),
        "forward over forward": func.jacfwd(compute_directional_derivative)(point),
    }
    for name, actual in products.items():
        assert compute_relative_error(actual, expected) < 1e-7, name


@pytest.mark.parametrize("mode", MODES)
def test_vmap_matches_loop_over_anisotropic_batches(mode):
    physics = create_physics(mode)
    batches = 1.5 + draw_uniform((2, 3, len(physics.setup.components), *physics.grid.shape), seed=0)
    batches[0, 1] = 1.5

    def compute_squared_norm(permittivity):
        return torch.view_as_real(physics(permittivity)).square().sum()

    for function in (physics, func.grad(compute_squared_norm)):
        expected = torch.stack([function(batch) for batch in batches.unbind(dim=1)])
        assert compute_relative_error(func.vmap(function, in_dims=1)(batches), expected) < 1e-10


def test_total_field_has_derivatives_in_contrast_and_incident_field():
    operators = create_physics("te").waves[0]
    contrast = torch.view_as_complex(draw_uniform((2, 2, *operators.grid.shape, 2), seed=0))
    inputs = (contrast.requires_grad_(), operators.transmitters.on_cells().requires_grad_())

    def compute_field(*arguments):
        return operators.total_field(*arguments, tolerance=1e-13)

    assert torch.autograd.gradcheck(compute_field, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(compute_field, inputs, check_fwd_over_rev=True, fast_mode=True)
