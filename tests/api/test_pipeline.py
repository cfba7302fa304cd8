"""The arguments of `reconstruct` and `Pipeline`, and their independence of earlier calls and host state."""

import inspect
import weakref

import numpy as np
import pytest
import torch

import invscat
from invscat.problem.material import Material
from tests.cases import create_core_mask, create_small_setup, rasterize_ball

SETUP = create_small_setup()
SCENE = rasterize_ball(SETUP, 1.4)
MEASUREMENT = invscat.simulate(SCENE, SETUP, noise=0.02)


def test_pipeline_and_reconstruct_have_same_keywords():
    def get_defaults(function):
        parameters = inspect.signature(function).parameters
        call_keywords = {"data", "workers", "cluster", "progress"}
        return {name: parameters[name].default for name in parameters.keys() - call_keywords}

    assert get_defaults(invscat.Pipeline) == get_defaults(invscat.reconstruct)


def test_finished_pipeline_is_freed_without_a_garbage_collection():
    pipeline = invscat.Pipeline(method="bp", check=False)
    pipeline(MEASUREMENT)
    reference = weakref.ref(pipeline)
    del pipeline
    assert reference() is None


def test_reused_pipeline_takes_baseline_of_each_measurement():
    def create_measurement(permittivity):
        baseline = rasterize_ball(SETUP, permittivity)
        scene = baseline + rasterize_ball(SETUP, 0.2, background=0, radius=0.12)
        fields = invscat.simulate(scene, SETUP, noise=0.01).scattered
        return invscat.Measurement(fields, SETUP, baseline=Material.parse(baseline))

    pipeline = invscat.Pipeline()
    pipeline(create_measurement(1.2))
    second = create_measurement(1.5)
    assert np.array_equal(pipeline(second).permittivity, invscat.reconstruct(second).permittivity)


def test_reused_pipeline_checks_time_convention_of_each_scan():
    pipeline = invscat.Pipeline(SETUP, method="bp")
    pipeline(MEASUREMENT.scattered)
    with pytest.raises(invscat.InputError, match="conjugated"):
        pipeline(MEASUREMENT.scattered.conj())


def test_batch_equals_single_scenes():
    scenes = np.array([rasterize_ball(SETUP, 1.0001), rasterize_ball(SETUP, 2)])
    measurement = invscat.simulate(scenes, SETUP, noise=0.02)
    result = invscat.reconstruct(measurement)
    single = invscat.reconstruct(measurement.select_scene(1))
    assert result.verdict == ["consistent", "consistent"]
    assert np.median(result.permittivity[0][create_core_mask(SETUP)]) - 1 == pytest.approx(1e-4, rel=0.1)
    assert np.allclose(result.permittivity[1], single.permittivity, atol=1e-3)


def test_measurements_of_different_domains_are_rejected():
    other_setup = create_small_setup(domain={"size": [0.5, 0.5]})
    other = invscat.simulate(rasterize_ball(other_setup), other_setup)
    with pytest.raises(invscat.InputError, match="domain differs"):
        invscat.reconstruct([MEASUREMENT, other])


def test_measurements_in_one_debye_medium_share_lowest_reference_frequency():
    background = {"debye": {"static": 3, "infinite": 2, "relaxation_time": 2e-10}}
    setup = create_small_setup(frequencies=[150e6, 250e6], background=background)
    scene = rasterize_ball(setup, 4, background=setup.get_media()[0].permittivity)
    joint = invscat.simulate(scene, setup, noise=0.01)
    separate = [
        invscat.Measurement(
            joint.scattered[index], create_small_setup(frequencies=[frequency], background=background)
        )
        for index, frequency in enumerate(setup.frequencies)
    ]
    expected = invscat.reconstruct(joint, method="csi", steps=5).permittivity
    assert invscat.reconstruct(separate[::-1], method="csi", steps=5).permittivity == pytest.approx(
        expected, rel=1e-4
    )


def test_scalar_frequency_cell_tuple_and_no_seed_are_accepted():
    measurement = invscat.simulate(SCENE, SETUP, noise=0.02, seed=None, cells=(32, 32))
    repeated = invscat.simulate(
        SCENE, SETUP, noise=0.02, seed=measurement.provenance["seed"], cells=np.int64(32)
    )
    assert np.array_equal(measurement.scattered, repeated.scattered)
    for frequencies in (3e8, [3e8], np.array([3e8])):
        result = invscat.reconstruct(
            measurement, method="bp", frequencies=frequencies, cells=(8, 8), check=False
        )
        assert result.permittivity.shape == (8, 8)


@pytest.mark.parametrize(
    "options",
    [
        {"method": 3},
        {"method": None},
        {"method": invscat.GaussNewton},
        {"method": "bp", "steps": 3},
        {"method": "csi", "steps": 2.5},
        {"model": 3},
        {"anisotropy": True},
        {"frequencies": "low"},
        {"frequencies": []},
        {"cells": (8, 9)},
        {"cells": (8, 8, 8)},
        {"cells": -1},
        {"size": float("nan")},
        {"expected_misfit": 5},
        {"check": "perhaps"},
        {"precision": torch.float64},
        {"device": 3},
        {"time_convention": 1},
        {"known_object": "rod"},
        {"progress": "bar"},
        {"callback": 3},
        {"setup": 3},
        {"setup": []},
        {"metod": "bp"},
    ],
    ids=str,
)
def test_invalid_argument_raises_input_error(options):
    with pytest.raises(invscat.InputError):
        invscat.reconstruct(MEASUREMENT, **options)


@pytest.mark.parametrize(
    "options", [{"method": "gauss-newton", "steps": 2}, {"method": "som", "steps": 2}], ids=str
)
def test_host_default_dtype_and_autocast_do_not_change_result(options):
    expected = invscat.reconstruct(MEASUREMENT, **options).permittivity
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            measurement = invscat.simulate(SCENE, SETUP, noise=0.02)
            actual = invscat.reconstruct(measurement, **options).permittivity
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(actual, expected)
