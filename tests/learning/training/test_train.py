"""`invscat.train` with the default method."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from accelerate import PartialState

import invscat
from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.io.safetensors_files import read_description
from invscat.learning.training import uncertainty_calibration
from tests.cases import create_small_setup, rasterize_ball

SMALL_ARCHITECTURE = {"components": 48, "width": 48, "depth": 1, "channels": 8, "blocks": 1}
TANK_SETUP_CHANGES = {
    "frequencies": [50e6, 70e6],
    "background": {"permittivity": 20, "conductivity": 0.01},
    "domain": {"size": [1.0, 0.75], "cells": [28, 21], "region": "circle"},
    "pairs": {"min_angle": 30},
}
TANK_RANGES = {"permittivity": (12, 25), "conductivity": (0, 0.02)}


class InterruptionError(Exception):
    pass


@pytest.fixture(autouse=True)
def single_scene_calibration(monkeypatch):
    monkeypatch.setattr(uncertainty_calibration, "_MAX_SCENE_COUNT", 1)


def train_small_model(dataset, path, **options):
    defaults = {"steps": 30, "batch": 32, "architecture": SMALL_ARCHITECTURE}
    return invscat.train(dataset, path, **defaults | options)


def test_trained_model_images_a_new_scene_and_round_trips(small_dataset, tmp_path):
    path = tmp_path / "model.safetensors"
    model = train_small_model(small_dataset, path, steps=250, rate=8e-3)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.png", "model.safetensors"]
    assert {tensor.dtype for tensor in safetensors.torch.load_file(path).values()} == {torch.float16}
    loaded = invscat.load_model(path)
    assert loaded.card == model.card
    truth = rasterize_ball(small_dataset.setup, 1.4, radius=0.18)
    measurement = invscat.simulate(truth, small_dataset.setup, noise=0.05)
    image = loaded.predict(measurement.scattered)
    assert np.array_equal(image, model.predict(measurement.scattered))
    assert compute_relative_rmse(image, truth) < 0.6 * compute_relative_rmse(np.ones_like(truth), truth)
    updated = invscat.reconstruct(measurement, model=path).permittivity
    assert compute_relative_rmse(updated, truth) < compute_relative_rmse(image, truth)
    summary = invscat.info(path)
    assert (summary["kind"], summary["network"]) == ("model", "direct")
    assert summary["recipe"]["steps"] == 250
    assert summary["ranges"] == {"permittivity": [1, 1.5]}


def test_interrupted_training_resumes_exactly(small_dataset, tmp_path):
    def interrupt_halfway(label, fraction):
        if fraction > 0.5:
            raise InterruptionError

    expected_path = tmp_path / "model.safetensors"
    resumed_path = tmp_path / "resumed" / "model.safetensors"
    resumed_path.parent.mkdir()
    train_small_model(small_dataset, expected_path)
    with pytest.raises(InterruptionError):
        train_small_model(small_dataset, resumed_path, progress=interrupt_halfway)
    # The identity is plain data, so that renaming a class does not invalidate a checkpoint.
    identity = read_description(Path(f"{resumed_path}.checkpoint"), "checkpoint")["identity"]
    assert json.loads(identity)[1]["steps"] == 30
    with pytest.raises(invscat.InputError, match="unfinished training with other data or options"):
        train_small_model(small_dataset, resumed_path, seed=1)
    fractions = []
    train_small_model(
        small_dataset, resumed_path, progress=lambda label, fraction: fractions.append(fraction)
    )
    assert min(fraction for fraction in fractions if fraction) > 0.4
    assert resumed_path.read_bytes() == expected_path.read_bytes()


@pytest.mark.parametrize(
    ("mode", "setup_changes", "ranges"),
    [("te", {}, {}), ("3d", {}, {}), ("tm", TANK_SETUP_CHANGES, TANK_RANGES)],
)
def test_training_and_physics_update_work_for_any_setup(mode, setup_changes, ranges, tmp_path):
    setup = create_small_setup(mode, **setup_changes)
    dataset = invscat.dataset("cylinders", setup, tmp_path / "data.h5", count=20, workers=1, **ranges)
    model = train_small_model(dataset, tmp_path / "model.safetensors", steps=40, batch=16, rate=8e-3)
    training_errors = np.array(model.card.curve)[:, 1]
    assert training_errors[-5:].mean() < training_errors[:5].mean()
    measurement = invscat.read(dataset.path)
    misfit_ratios = []
    for scene in map(measurement.select_scene, range(6)):
        network_result = invscat.reconstruct(scene, model=model, update=False, check=False)
        updated = invscat.reconstruct(scene, model=model, update=True, check=False)
        assert updated.uncertainty.shape == updated.permittivity.shape == setup.get_image_grid().shape
        misfit_ratios.append(updated.misfit / network_result.misfit)
    assert np.mean(misfit_ratios) < 0.7
    assert max(misfit_ratios) < 1


def test_training_leaves_the_global_state_unchanged(small_dataset, tmp_path, monkeypatch):
    train_small_model(small_dataset, tmp_path / "expected.safetensors", steps=3)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    cuda_seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", cuda_seeds.append)
    rng_state = torch.get_rng_state()
    train_small_model(small_dataset, tmp_path / "actual.safetensors", steps=3)
    assert (tmp_path / "actual.safetensors").read_bytes() == (tmp_path / "expected.safetensors").read_bytes()
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert not cuda_seeds
    assert not PartialState._shared_state


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_dataset_is_unmapped_before_its_directory_is_removed(tmp_path, monkeypatch):
    is_mapped = {}
    remove_tree = shutil.rmtree

    def record_and_remove_tree(path, **options):
        is_mapped[Path(path).name] = str(path) in Path("/proc/self/maps").read_text()
        remove_tree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", record_and_remove_tree)
    train_small_model(
        None, tmp_path / "model.safetensors", setup=create_small_setup(), steps=None, minutes=0.002
    )
    assert is_mapped["model.safetensors.work"] is False


def test_time_limited_training_on_a_subset_of_the_antennas(small_dataset, tmp_path):
    setup = small_dataset.setup.with_transmitters(np.array([0]))
    path = tmp_path / "model.safetensors"
    model = train_small_model(small_dataset, path, steps=None, minutes=0.005, setup=setup)
    assert model.card.setup.shape == (1, 1, 14)
    assert model.card.recipe["steps"] > 0
