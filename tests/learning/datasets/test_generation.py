"""Generating data sets: the stored fields, resuming after an interruption, and invalid arguments."""

import numpy as np
import pytest

import invscat
from invscat.learning.datasets import generation
from tests.cases import MODES, compute_relative_error, create_small_setup


class SimulatedInterrupt(Exception):
    pass


def interrupt_at_half(task, fraction):
    if fraction >= 0.5:
        raise SimulatedInterrupt


def has_equal_arrays(first, second):
    if first.arrays.keys() != second.arrays.keys():
        return False
    return all(np.array_equal(values, second.arrays[key]) for key, values in first.arrays.items())


@pytest.mark.parametrize("mode", MODES)
def test_fields_and_currents_match_the_stored_scenes(mode, tmp_path):
    setup = create_small_setup(mode)
    options = {"permittivity": (1.1, 1.4), "conductivity": (0, 0.004), "currents": True, "workers": 1}
    dataset = invscat.dataset("general", setup, tmp_path / "a.h5", count=2, **options)
    images = dataset.get_material(slice(None)).arrays
    physics = invscat.Physics(setup)
    assert images["conductivity"].max() > 0
    assert compute_relative_error(dataset.arrays["scattered"], physics(*images.values())) < 5e-3
    radiated = physics.waves[0].radiate(physics.backend.to_complex(dataset.arrays["currents"]))
    assert compute_relative_error(radiated, dataset.arrays["scattered"]) < 5e-3


@pytest.mark.parametrize("mode", MODES)
def test_fields_match_the_stored_anisotropic_components(mode, tmp_path):
    setup = create_small_setup(mode)
    options = {"permittivity": (1.1, 1.4), "anisotropy": "Diagonal", "count": 2, "workers": 1}
    dataset = invscat.dataset("general", setup, tmp_path / "a.h5", **options)
    assert dataset.get_material(0).anisotropy == "diagonal"
    expected = invscat.simulate(
        dataset.get_material(slice(2)), setup, cells=max(setup.domain.cells)
    ).scattered
    assert compute_relative_error(dataset.arrays["scattered"], expected) < 5e-3


def test_fields_from_coarser_solver_grid_match_the_stored_scenes(tmp_path):
    setup = create_small_setup()
    options = {"permittivity": (1.1, 1.6), "count": 3, "split": "test", "workers": 1}
    dataset = invscat.dataset("general", setup, tmp_path / "a.h5", cells=16, **options)
    expected = invscat.simulate(dataset.get_material(slice(None)), setup, cells=32).scattered
    assert compute_relative_error(dataset.arrays["scattered"], expected) < 1e-3


def test_result_is_independent_of_worker_count_and_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "_MAX_SHARD_SCENES", 4)

    def create_dataset(name, seed=3, **options):
        return invscat.dataset(
            "general", create_small_setup(), tmp_path / name, count=22, seed=seed, **options
        )

    serial = create_dataset("serial.h5", workers=1)
    assert has_equal_arrays(serial, create_dataset("parallel.h5", workers=2))

    with pytest.raises(SimulatedInterrupt):
        create_dataset("resumed.h5", workers=1, progress=interrupt_at_half)
    assert not (tmp_path / "resumed.h5").exists()
    with pytest.raises(invscat.InputError, match="unfinished data set with other options"):
        create_dataset("resumed.h5", seed=4)
    fractions = []
    resumed = create_dataset(
        "resumed.h5", workers=1, progress=lambda task, fraction: fractions.append(fraction)
    )
    assert has_equal_arrays(serial, resumed)
    assert fractions == pytest.approx([3 / 6, 4 / 6, 5 / 6, 1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parallel.h5", "resumed.h5", "serial.h5"]

    assert not has_equal_arrays(serial, create_dataset("other.h5", seed=4, workers=1))
    assert not has_equal_arrays(serial, create_dataset("test.h5", split="test", workers=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenes": "cubes"}, "no such family"),
        ({"count": 0}, "count"),
        ({"count": 10**8, "currents": True}, "GB"),
        ({"permittivity": (3, 2)}, "lowest,highest"),
        ({"cells": 2}, "too coarse"),
        ({"workers": 0}, "workers"),
        ({"output": "a.npz"}, "suffix"),
        ({"up": "y"}, '`up="y"` applies only to meshes'),
        ({"objects": 3}, "only the objects of `uniaxial`"),
        ({"scenes": "uniaxial", "anisotropy": "biaxial"}, "anisotropy"),
        ({"setup": "uniaxial-te", "total_fields": True}, "Use `currents=True`"),
    ],
)
def test_invalid_arguments_raise_and_write_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = {"scenes": "general", "setup": "ring16", "output": "a.h5"} | options
    with pytest.raises(invscat.InputError, match=message):
        invscat.dataset(**arguments)
    assert not list(tmp_path.iterdir())
