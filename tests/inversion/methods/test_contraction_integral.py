import numpy as np
import pytest
import torch

import invscat
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.methods.contraction_integral import ContractionStage, invert_contraction_equation
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from tests.cases import MODES, create_core_mask, create_small_setup, rasterize_ball

STAGES = (
    ContractionStage(shift=3, bandwidth=3, max_iterations=30),
    ContractionStage(shift=1, bandwidth=5, max_iterations=60),
)


def invert_ball(setup, permittivity, background=1.0):
    """Return the median permittivity inside the ball, and the image of the conductivity."""
    measurement = invscat.simulate(rasterize_ball(setup, permittivity, background), setup, noise=0.01)
    frequency_data = split_by_frequency(measurement, create_operator_caches(setup, Backend()))
    problem = InverseProblem.from_data(frequency_data, setup.get_image_grid())
    parameters = invert_contraction_equation(problem, STAGES)
    assert torch.equal(parameters, problem.parameterization.clamp_parameters(parameters))
    images = problem.parameterization.decode_material(parameters, problem.grid).arrays
    return np.median(images["permittivity"][create_core_mask(setup)]), images["conductivity"]


@pytest.mark.parametrize("mode", MODES)
def test_permittivity_is_recovered_in_every_mode(mode):
    permittivity, conductivity = invert_ball(create_small_setup(mode), 2)
    assert permittivity == pytest.approx(2, rel=0.15)
    assert not conductivity.any()


@pytest.mark.parametrize("expected", [3.2, 8])
def test_both_signs_of_contrast_are_recovered_in_lossy_background(expected):
    setup = create_small_setup(frequencies=[150e6], background={"permittivity": 4, "conductivity": 0.01})
    permittivity, conductivity = invert_ball(setup, expected, background=4)
    assert permittivity == pytest.approx(expected, rel=0.1)
    assert conductivity == pytest.approx(0.01)
