"""The shipped `uniaxial` model."""

import numpy as np
import pytest

import invscat
from invscat.diagnostics.metrics import compute_norm_error, compute_object_mask
from invscat.problem.phantoms import Ball, rasterize_balls

SETUPS = [invscat.load_setup(f"uniaxial-{mode}") for mode in ("tm", "te")]
# The relative permittivities of two discs.
TRANSVERSE_VALUES = (1.6, 2.2)
AXIAL_VALUES = (2.1, 1.4)


def create_scene(cell_count, axial_values=AXIAL_VALUES):
    def rasterize_discs(values):
        discs = [Ball((0.03, 0.02), 0.03, values[0]), Ball((-0.04, -0.03), 0.02, values[1])]
        return rasterize_balls(SETUPS[0].domain.create_tiling_grid(cell_count), discs, samples=8)

    transverse = rasterize_discs(TRANSVERSE_VALUES)
    axial = rasterize_discs(axial_values)
    return {"permittivity_x": transverse, "permittivity_y": transverse, "permittivity_z": axial}


def simulate_polarizations(axial_values=AXIAL_VALUES):
    return [invscat.simulate(create_scene(96, axial_values), setup, noise=0.05) for setup in SETUPS]


@pytest.fixture(scope="module")
def measurements():
    return simulate_polarizations()


def test_both_polarizations_give_three_components(measurements):
    result = invscat.reconstruct(measurements, model="uniaxial")
    assert (result.method, result.verdict) == ("uniaxial", "consistent")
    assert np.array_equal(result.permittivity_x, result.permittivity_y)
    for name, truth in create_scene(32).items():
        assert compute_norm_error(result.images[name], truth) < 0.02
        is_covered = abs(result.images[name] - truth) <= 2 * result.uncertainty
        assert is_covered[compute_object_mask(truth, 1)].mean() > 0.85
    panels = [axes for axes in invscat.plot(result).axes if "permittivity " in axes.get_title()]
    assert len(panels) == 3
    assert len({axes.collections[0].get_clim() for axes in panels}) == 1


def test_one_polarization_gives_only_its_components(measurements):
    for measurement, components in zip(measurements, ("z", "xy"), strict=True):
        images = invscat.reconstruct(measurement, model="uniaxial").images
        names = [name for name in images if "permittivity" in name]
        assert names == [f"permittivity_{component}" for component in components]


def test_isotropic_image_is_consistent_only_for_an_isotropic_object(measurements):
    result = invscat.reconstruct(
        simulate_polarizations(TRANSVERSE_VALUES), model="uniaxial", anisotropy="none"
    )
    assert result.verdict == "consistent"
    assert compute_norm_error(result.permittivity, create_scene(32)["permittivity_x"]) < 0.02
    assert invscat.reconstruct(measurements, model="uniaxial", anisotropy="none").verdict == "inconsistent"


def test_setup_mismatch_names_the_frequency(measurements):
    mismatched_tm, mismatched_te = (
        invscat.Measurement(measurement.scattered, measurement.setup.replace(frequencies=[2e9]))
        for measurement in measurements
    )
    with pytest.raises(invscat.InputError, match="Here the frequency 2e"):
        invscat.reconstruct([measurements[0], mismatched_te], model="uniaxial")
    with pytest.raises(invscat.InputError, match="Here the frequency 2e"):
        invscat.reconstruct(mismatched_tm, model="uniaxial")
