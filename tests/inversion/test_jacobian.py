import numpy as np
import pytest
import torch

import invscat
from invscat.inversion.forward_solution import solve_forward
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian, solve_jacobians
from invscat.inversion.partial_volume import estimate_partial_volume_error
from invscat.linalg.backend import Backend
from invscat.linalg.kronecker import KroneckerOperator
from invscat.linalg.norms import compute_squared_norm
from invscat.physics.field_basis import IncidentFieldBasis
from invscat.physics.operator_cache import create_operator_caches
from invscat.physics.resampling import resample_image
from tests.cases import MODES, compute_relative_error, create_small_setup, rasterize_ball

pytestmark = pytest.mark.parametrize("mode", MODES)
each_smaller_group = pytest.mark.parametrize("smaller_group", ["transmitters", "receivers"])


def create_frequency_data(measurement, precision="double"):
    caches = create_operator_caches(measurement.setup, Backend.from_names(precision))
    (data,) = split_by_frequency(measurement, caches)
    return data


def create_random_case(mode, smaller_group):
    """Return data in double precision, a grid, a random contrast on it and a perturbation of that."""
    antennas = {smaller_group: {"ring": {"count": 3, "radius": 2}}}
    setup = create_small_setup(mode, pairs={"exclude": [[1, 2]]}, **antennas)
    data = create_frequency_data(invscat.simulate(rasterize_ball(setup), setup))
    grid = setup.domain.create_tiling_grid(8)
    shape = (2, len(setup.components), *grid.shape)
    generator = torch.Generator().manual_seed(0)
    contrast, perturbation = 0.2 * torch.randn(shape, dtype=torch.complex128, generator=generator)
    return data, grid, contrast, perturbation


def disable_basis_truncation(operator_cache):
    """Make each antenna's field a basis vector of its own."""
    counts = list(operator_cache.setup.shape[1:])
    identity = torch.eye(sum(counts), dtype=torch.complex128)
    operator_cache.field_basis = IncidentFieldBasis(identity, *identity.split(counts))


def test_exact_and_approximate_jacobians_match_finite_difference_of_simulate(mode):
    setup = create_small_setup(mode)
    backend = Backend()
    fine_grid = setup.get_image_grid()
    scene = rasterize_ball(setup, 1.4)

    def create_gaussian(grid):
        return np.exp(-sum((x - 0.1) ** 2 for x in grid.get_coordinates()) / 0.1)

    def simulate_perturbed(step):
        return invscat.simulate(scene + step * create_gaussian(fine_grid), setup, cells=max(fine_grid.shape))

    expected = (simulate_perturbed(0.02).scattered - simulate_perturbed(-0.02).scattered)[0] / 0.04
    data = create_frequency_data(simulate_perturbed(0), "single")
    contrast = backend.to_complex(scene[None] - 1)
    jacobian = Jacobian(data, fine_grid, contrast, tolerance=1e-4)
    fine_derivative = jacobian(backend.to_complex(create_gaussian(fine_grid)[None]))
    (coarse_jacobian,) = solve_jacobians([data], [contrast], fine_grid)
    coarse_derivative = coarse_jacobian(backend.to_complex(create_gaussian(coarse_jacobian.grid)[None]))
    assert compute_relative_error(fine_derivative, expected) < 0.01
    assert compute_relative_error(coarse_derivative, expected) < 0.1


@each_smaller_group
def test_untruncated_jacobian_equals_derivative(mode, smaller_group):
    data, grid, contrast, perturbation = create_random_case(mode, smaller_group)
    disable_basis_truncation(data.operator_cache)
    operators = data.get_operators(grid)
    forward, backward = (
        operators.solve_scattered_fields((contrast + step * perturbation)[None], 1e-13)[0]
        for step in (1e-4, -1e-4)
    )
    jacobian = Jacobian(data, grid, contrast, 1e-10)
    assert compute_relative_error(jacobian(perturbation), data.mask * (forward - backward) / 2e-4) < 1e-6


def test_basis_truncation_error_is_below_its_threshold(mode):
    # Distant antennas around a small domain are redundant, so that the basis does drop vectors.
    setup = create_small_setup(
        mode,
        transmitters={"ring": {"count": 24, "radius": 3}},
        receivers={"ring": {"count": 20, "radius": 4}},
    )
    data = create_frequency_data(invscat.simulate(rasterize_ball(setup), setup))
    grid = setup.get_image_grid()
    contrast = data.operator_cache.backend.to_complex(rasterize_ball(setup)[None] - 1)
    perturbation = torch.rand(contrast.shape, generator=torch.Generator().manual_seed(0)).to(contrast)
    assert len(data.operator_cache.field_basis.excitation_weights) < 24 + 20
    truncated = Jacobian(data, grid, contrast, 1e-10)
    truncated_fields = solve_forward(data, contrast, grid, grid, 1e-10).fields
    disable_basis_truncation(data.operator_cache)
    untruncated = Jacobian(data, grid, contrast, 1e-10)
    # Singular values below 2e-3 of the largest are dropped.
    assert compute_relative_error(truncated(perturbation), untruncated(perturbation)) < 2e-3
    assert (
        compute_relative_error(truncated_fields, solve_forward(data, contrast, grid, grid, 1e-10).fields)
        < 2e-3
    )


@each_smaller_group
def test_adjoint_passes_dot_test(mode, smaller_group):
    data, grid, contrast, perturbation = create_random_case(mode, smaller_group)
    jacobian = Jacobian(data, grid, contrast, 1e-10)
    data_product = (jacobian(perturbation).conj() * data.measured).sum()
    contrast_product = (perturbation.conj() * jacobian.adjoint(data.measured)).sum()
    assert abs(data_product - contrast_product) < 1e-10 * abs(data_product)


def test_partial_volume_correction_reduces_error_of_coarse_cells(mode):
    setup = create_small_setup(mode, transmitters={"ring": {"count": 3, "radius": 2}}).with_domain(cells=12)
    grid = setup.get_image_grid()
    scene = rasterize_ball(setup, 2.2, cells=36)
    data = create_frequency_data(invscat.simulate(scene, setup), "single")
    contrast = resample_image(Backend().to_complex(scene - 1), setup.domain.create_tiling_grid(36), grid)[
        None
    ]
    jacobian = Jacobian(data, grid, contrast, 1e-4)
    residual = data.compute_residual(solve_forward(data, contrast, grid, grid, 1e-4).fields)
    corrected_residual = residual - estimate_partial_volume_error(jacobian, contrast, grid)
    assert (compute_squared_norm(corrected_residual) / compute_squared_norm(residual)) ** 0.5 < 0.7


def test_high_contrast_jacobian_is_derivative_of_residual(mode):
    setup = create_small_setup(mode, frequencies=[150e6], transmitters={"ring": {"count": 3, "radius": 2}})
    grid = setup.get_image_grid()
    data = create_frequency_data(invscat.simulate(rasterize_ball(setup), setup))
    problem = InverseProblem.from_data([data], grid)
    parameters = problem.parameterization.create_zeros()
    parameters[0] = torch.from_numpy(rasterize_ball(setup, 9.0) - 1)
    linearization = problem.linearize(parameters)
    assert linearization.is_high_contrast
    assert [jacobian.grid for jacobian in linearization.jacobians] == linearization.grids
    contrast = parameters[:1].to(torch.complex128)
    forward, backward = (
        solve_forward(data, (1 + step) * contrast, grid, linearization.grids[0], 1e-9).fields
        for step in (1e-4, -1e-4)
    )
    (derivative,) = linearization.apply_jacobian(parameters)
    assert compute_relative_error(derivative, data.mask * (forward - backward) / 2e-4) < 0.02


@each_smaller_group
@pytest.mark.parametrize("is_isotropic", [True, False])
def test_product_with_separable_modes_equals_product_with_each(mode, smaller_group, is_isotropic):
    data, grid, contrast, perturbation = create_random_case(mode, smaller_group)
    contrast = contrast[:1] if is_isotropic else contrast
    jacobian = Jacobian(data, grid, contrast, 1e-3)
    window = perturbation[0].real
    transform = KroneckerOperator(np.random.default_rng(0).normal(size=(grid.ndim, 3, 8)), window)
    mode_indices = torch.tensor([7, 0, 5])
    unit_images = torch.eye(3**grid.ndim).to(window)[mode_indices].view(-1, *[3] * grid.ndim)
    patterns = window * transform.apply_transpose(unit_images)
    components = torch.eye(len(contrast)).view(len(contrast), -1, *[1] * grid.ndim)
    expected = jacobian(components * patterns[:, None, None])
    assert compute_relative_error(jacobian.apply_to_modes(window, transform, mode_indices), expected) < 1e-12
