"""The accuracy of fields on coarse grids: the order of the TM quadrature and the cosine restriction."""

import numpy as np
import pytest
import torch

import invscat
from invscat.linalg.backend import Backend
from invscat.physics.resampling import interpolate_image, resample_image, restrict_contrast
from invscat.physics.scattering_operators import ScatteringOperators
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball

SETUP = create_small_setup()
BACKEND = Backend.from_names("double")


def solve_fields(contrast, grid):
    operators = ScatteringOperators(SETUP, SETUP.get_media()[0], grid, BACKEND)
    return operators.solve_scattered_fields(BACKEND.to_complex(contrast)[None, None], 1e-12).numpy()


def solve_gaussian_fields(cell_count):
    grid = SETUP.domain.create_tiling_grid(cell_count)
    x, y = grid.get_coordinates()
    return solve_fields(3 * np.exp(-(x**2 + y**2) / 0.11**2), grid)


def test_tm_error_is_of_sixth_order_for_smooth_contrast():
    expected = solve_gaussian_fields(96)
    coarse_error = compute_relative_error(solve_gaussian_fields(20), expected)
    fine_error = compute_relative_error(solve_gaussian_fields(40), expected)
    assert np.log2(coarse_error / fine_error) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize(("permittivity", "cell_count"), [(1.5, 12), (3, 20), (6, 32)])
def test_restriction_is_five_times_more_accurate_than_averaging(permittivity, cell_count):
    fine_grid = SETUP.domain.create_tiling_grid(64)
    coarse_grid = SETUP.domain.create_tiling_grid(cell_count)
    contrast = BACKEND.to_complex(rasterize_ball(SETUP, permittivity, cells=64) - 1)
    expected = solve_fields(contrast, fine_grid)
    restricted_fields = solve_fields(restrict_contrast(contrast, fine_grid, coarse_grid), coarse_grid)
    averaged_fields = solve_fields(resample_image(contrast, fine_grid, coarse_grid), coarse_grid)
    averaging_error = compute_relative_error(averaged_fields, expected)
    assert compute_relative_error(restricted_fields, expected) < averaging_error / 5


@pytest.mark.parametrize(
    ("mode", "permittivity", "max_error"), [("tm", 2, 3e-4), ("te", 2, 0.005), ("te", 60, 0.1)]
)
def test_simulation_on_coarser_grid_is_accurate(mode, permittivity, max_error):
    setup = create_small_setup(mode, frequencies=[300e6 / permittivity**0.5])
    scene = rasterize_ball(setup, permittivity, cells=64)
    expected = invscat.simulate(scene, setup, cells=64).scattered
    assert compute_relative_error(invscat.simulate(scene, setup, cells=32).scattered, expected) < max_error


def test_interpolation_keeps_a_cosine_mode_and_does_not_overshoot_an_edge():
    fine_grid = SETUP.domain.create_tiling_grid(47)
    coarse_grid = SETUP.domain.create_tiling_grid(20)

    def create_mode(grid):
        x, y = np.broadcast_arrays(*grid.get_coordinates())
        return torch.tensor(np.sin(np.pi * x / grid.longest_side) + np.sin(np.pi * y / grid.longest_side))[
            None
        ]

    interpolated = interpolate_image(create_mode(coarse_grid), coarse_grid, fine_grid)
    # Only the corners, beyond the outermost coarse centers, are limited.
    assert torch.allclose(interpolated[:, 1:-1, 1:-1], create_mode(fine_grid)[:, 1:-1, 1:-1], atol=1e-9)
    edge = interpolate_image((create_mode(coarse_grid) > 0.3).double(), coarse_grid, fine_grid)
    assert (float(edge.min()), float(edge.max())) == pytest.approx((0, 1))
