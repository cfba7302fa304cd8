"""The shipped universal model, on exact series and on rigs that no preset has."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import invscat
from invscat.diagnostics.metrics import compute_object_mask
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.inverse_problem import InverseProblem
from invscat.learning.models.universal.features import IMAGE_COUNT, MEAN, SCALAR_COUNT, UPDATE
from invscat.learning.models.universal.method import UniversalMethod
from invscat.learning.models.universal.network import (
    SYMMETRY_COUNT,
    PriorNetwork,
    apply_symmetry,
    invert_symmetry,
)
from invscat.learning.models.universal.solver import LearnedPriorSolver
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.physics.simulation import add_noise
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball
from tests.series import compute_cylinder_fields

DOMAIN = {"size": [1.0, 1.0], "cells": [64, 64]}
CYLINDER = Ball((0.12, -0.07), 0.22, 1.8)


class OffsetNetwork(torch.nn.Module):
    """Predicts the present image plus the next of `offsets`, times the amplitude."""

    def __init__(self, offsets):
        super().__init__()
        self.offsets = iter(offsets)

    def forward(self, images, scalars):
        mean = images[:, MEAN] + next(self.offsets)
        return mean, torch.ones_like(mean)


def measure_cylinder(setup, cylinder=CYLINDER):
    """Return the exact series of `cylinder` in air, with 3% noise."""
    antennas = (setup.transmitters, setup.receivers)
    positions = [group.get_positions(2) for group in antennas]
    directions = [group.get_polarizations("te") for group in antennas] if setup.mode == "te" else []
    fields = [
        compute_cylinder_fields(
            medium.wavenumber.real, cylinder.value, cylinder.radius, cylinder.center, *positions, *directions
        )
        for medium in setup.get_media()
    ]
    return invscat.Measurement(add_noise(np.array(fields), 0.03, np.random.default_rng(0)), setup)


def create_cylinder_problem():
    setup = create_small_setup()
    frequency_data = split_by_frequency(measure_cylinder(setup), create_operator_caches(setup, Backend()))
    return InverseProblem.from_data(frequency_data, setup.get_image_grid())


def test_symmetries_are_distinct_and_inverted():
    images = torch.arange(12).view(2, 2, 3)
    transformed = [apply_symmetry(images, index) for index in range(SYMMETRY_COUNT)]
    assert len({str(item.tolist()) for item in transformed}) == SYMMETRY_COUNT
    for index in range(2 * SYMMETRY_COUNT):
        assert torch.equal(invert_symmetry(apply_symmetry(images, index), index), images)


@pytest.mark.parametrize("shape", [(8, 8), (13, 30)])
def test_untrained_network_takes_the_gauss_newton_step_on_any_grid(shape):
    images = torch.randn(2, IMAGE_COUNT, *shape, generator=torch.Generator().manual_seed(0))
    mean, std = PriorNetwork(channels=4, blocks=1)(images, torch.zeros(2, SCALAR_COUNT))
    assert torch.equal(mean, images[:, MEAN] + images[:, UPDATE])
    assert std.shape == mean.shape


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mode": "te"},
        {"frequencies": [250e6, 450e6, 800e6], "transmitters": {"ring": {"count": 3, "radius": 1.1}}},
        {"domain": {"size": [1.0, 0.75], "cells": [128, 96]}},
        {"domain": {"size": [1.0, 1.0], "cells": [36, 36], "region": "circle"}},
    ],
)
def test_cylinder_is_imaged_with_a_calibrated_uncertainty(changes):
    setup = create_small_setup(**{"frequencies": [600e6], "domain": DOMAIN} | changes)
    result = invscat.reconstruct(measure_cylinder(setup), model="Universal")
    truth = rasterize_balls(setup.get_image_grid(), [CYLINDER], samples=6)
    assert compute_relative_error(result.permittivity - 1, truth - 1) < {"tm": 0.15, "te": 0.25}[setup.mode]
    assert (result.method, result.verdict) == ("universal", "consistent")
    is_covered = abs(result.permittivity - truth) <= 2 * result.uncertainty
    assert is_covered[compute_object_mask(truth, 1)].mean() > 0.85
    assert np.median(result.uncertainty[np.isclose(truth, CYLINDER.value)]) < 0.1


def test_auto_refines_the_model_under_systematic_errors_and_omits_it_beyond_its_training():
    setup = create_small_setup(frequencies=[400e6])
    fields = measure_cylinder(setup).scattered
    measurements = [invscat.Measurement(fields, setup, error) for error in (0, 0.2, 0.3)]
    methods = [invscat.reconstruct(measurement).method for measurement in measurements]
    assert methods == ["universal", "universal + gauss-newton", "gauss-newton"]


def test_auto_omits_the_model_in_a_domain_of_one_wavelength():
    assert invscat.reconstruct(measure_cylinder(create_small_setup())).method == "gauss-newton"


@pytest.mark.parametrize("permittivity", [7, 9])
def test_auto_returns_no_resonant_cells_for_a_strong_scatterer_under_one_transmitter(permittivity):
    transmitters = {"ring": {"count": 1, "radius": 1.1}}
    setup = create_small_setup(frequencies=[400e6], domain=DOMAIN, transmitters=transmitters)
    result = invscat.reconstruct(measure_cylinder(setup, Ball((0.1, 0), 0.15, permittivity)))
    assert result.permittivity.max() < 1.5 * permittivity
    assert result.verdict != "consistent"


@pytest.mark.parametrize(
    ("max_damped_misfit", "expected"), [(math.inf, [1, 1, 1, 1, 1, 1 / 2, 1 / 3, 1 / 3]), (0, [1] * 8)]
)
def test_only_reversals_near_a_fit_shorten_the_steps(max_damped_misfit, expected, monkeypatch):
    monkeypatch.setattr("invscat.learning.models.universal.solver._MAX_DAMPED_MISFIT", max_damped_misfit)
    offsets = [0.1, -0.01, 0.01, 0.01, 0.01, -0.01, 0.01, 0.01]
    solver = LearnedPriorSolver(
        OffsetNetwork(offsets), create_cylinder_problem(), step_tolerance=0, damping=1
    )
    fractions = []
    for offset in offsets:
        previous = solver.parameters
        solver.step()
        fractions.append(float((solver.parameters - previous).mean()) / (offset * solver.features.amplitude))
    assert fractions == pytest.approx(expected, rel=1e-3)


def test_metal_is_inconsistent():
    setup = create_small_setup(frequencies=[400e6, 800e6], domain=DOMAIN)
    result = invscat.reconstruct(measure_cylinder(setup, Ball((0.1, 0), 0.1, 3000j)), model="universal")
    assert (result.verdict, result.stop_reason) == ("inconsistent", "stalled")


@pytest.mark.parametrize(
    ("offsets", "step_count"), [([1000], 1), ([2, -0.1, 0.1, -0.1], 4)], ids=["contrast", "misfit"]
)
def test_divergence_ends_the_iteration_at_once(offsets, step_count):
    model = replace(invscat.load_model("universal"), network=OffsetNetwork(offsets))
    estimate = UniversalMethod(model=model)(create_cylinder_problem())
    assert (len(estimate.history), estimate.stop_reason) == (step_count, "stalled")
    assert [finding.code for finding in estimate.findings] == ["out-of-distribution"]


def test_image_depends_on_neither_the_unit_of_length_nor_the_order_of_the_antennas():
    setup = create_small_setup(frequencies=[600e6], domain=DOMAIN)
    fields = measure_cylinder(setup).scattered
    order = np.random.default_rng(0).permutation(setup.receivers.count)
    antennas = {"positions": setup.receivers.get_positions(2)[order] / 20}
    scaled_setup = setup.replace(
        frequencies=[20 * 600e6],
        domain=DOMAIN | {"size": [0.05, 0.05]},
        transmitters=antennas,
        receivers=antennas,
    )
    image = invscat.reconstruct(fields, setup, model="universal").permittivity
    scaled_image = invscat.reconstruct(
        fields[:, order][:, :, order], scaled_setup, model="universal"
    ).permittivity
    assert compute_relative_error(scaled_image - 1, image - 1) < 0.01


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("3d", {}, "the setup is 3D"),
        ("te", {"anisotropy": "diagonal"}, "`anisotropy=` is 'diagonal'"),
        ("tm", {"update": False}, "without `update=False`"),
    ],
)
def test_unsupported_problem_is_refused_with_its_cause(mode, options, message):
    setup = create_small_setup(mode)
    with pytest.raises(invscat.InputError, match=message):
        invscat.reconstruct(np.ones(setup.shape, complex), setup, model="universal", **options)


def test_callback_sees_the_images_on_the_requested_grid_and_stops_the_iteration():
    setup = create_small_setup(frequencies=[400e6])
    shapes = []

    def record_shape(record, images):
        shapes.append(images["permittivity"].shape)
        return len(shapes) == 2

    result = invscat.reconstruct(
        invscat.simulate(rasterize_ball(setup), setup), cells=100, callback=record_shape
    )
    assert shapes == [(100, 100)] * 2
    assert (result.method, result.stop_reason) == ("universal", "callback")
