"""The batched Hessian and the reuse of a forward solve, against each frequency's own Jacobian."""

import pytest
import torch

import invscat
from invscat.inversion.forward_solution import solve_forward
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian, solve_jacobians
from invscat.inversion.solver_grid import transfer_contrast
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball


def simulate_frequency_data(setup):
    measurement = invscat.simulate(rasterize_ball(setup), setup, cells=32)
    return split_by_frequency(measurement, create_operator_caches(setup, Backend.from_names("double")))


@pytest.mark.parametrize("anisotropy", ["none", "uniaxial"])
def test_hessian_is_weighted_adjoint_of_jacobian(anisotropy):
    frequencies = [100e6, 300e6, 1300e6]
    antennas = {"ring": {"count": 5, "radius": 2}}
    setups = [
        create_small_setup("tm", frequencies=frequencies, transmitters=antennas),
        create_small_setup("tm", receivers=antennas, pairs={"exclude": [[1, 2]]}),
        create_small_setup("te", frequencies=frequencies[:2]),
    ]
    frequency_data = [data for setup in setups for data in simulate_frequency_data(setup)]
    problem = InverseProblem.from_data(frequency_data, setups[0].get_image_grid(), anisotropy)
    shape = (2, *problem.parameterization.lower.shape)
    generator = torch.Generator().manual_seed(0)
    parameters, perturbation = 0.1 * torch.rand(shape, dtype=torch.float64, generator=generator)
    linearization = problem.linearize(parameters)
    assert len({jacobian.grid for jacobian in linearization.jacobians}) > 1
    changes = zip(linearization.weights, linearization.apply_jacobian(perturbation), strict=True)
    expected = linearization.apply_adjoint([2 * weight * change for weight, change in changes])
    assert compute_relative_error(linearization.apply_hessian(perturbation), expected) < 1e-12


@pytest.mark.parametrize("mode", ["tm", "te"])
def test_jacobian_from_kept_currents_matches_accurate_solve(mode):
    setup = create_small_setup(mode)
    (data,) = simulate_frequency_data(setup)
    grid = setup.get_image_grid()
    contrast = data.operator_cache.backend.to_complex(rasterize_ball(setup, 3.0)[None] - 1)
    solution = solve_forward(data, contrast, grid, grid, 1e-4)
    assert solution.currents is not None
    (jacobian,) = solve_jacobians([data], [contrast], grid, solutions=[solution])
    assert jacobian.grid != grid
    perturbation = transfer_contrast(data.operator_cache, grid, contrast, jacobian.grid)
    expected = Jacobian(data, grid, contrast, 1e-4)(contrast)
    assert compute_relative_error(jacobian(perturbation), expected) < 0.03
