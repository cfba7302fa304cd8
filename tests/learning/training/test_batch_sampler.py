"""Augmented batches stay consistent with the physics."""

import numpy as np
import pytest
import torch

import invscat
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.models.physics_layers import PhysicsLayers
from invscat.learning.training import device_cache
from invscat.learning.training.batch_sampler import BatchSampler
from invscat.learning.training.config import SamplingAndLossConfig
from invscat.linalg.backend import Backend
from tests.cases import MODES, compute_relative_error, create_small_setup

CURRENT_OPTIONS = {"losses": ["current"], "noise": 0, "sources": 2}


def create_scaling(dataset):
    ranges = {"permittivity": (0, 1)}
    if "conductivity" in dataset.arrays:
        ranges["conductivity"] = (0, 1)
    return OutputScaling.from_ranges(dataset.setup, ranges, dataset.config.anisotropy or "none")


def create_sampler(dataset, **options):
    config = SamplingAndLossConfig(validation=1, **options)
    return BatchSampler(dataset, dataset.setup, create_scaling(dataset), config, torch.device("cpu"))


def sample_batch(dataset, size, **options):
    return create_sampler(dataset, **options).sample_training_batch(size, np.random.default_rng(0))


def create_physics(dataset):
    return PhysicsLayers(dataset.setup, dataset.setup.get_image_grid(), create_scaling(dataset), Backend())


@pytest.mark.parametrize(("mode", "anisotropy"), [("te", "diagonal"), ("te", "uniaxial"), ("3d", "uniaxial")])
def test_permittivity_components_rotate_with_the_scene(mode, anisotropy, get_anisotropic_dataset):
    dataset = get_anisotropic_dataset(mode, anisotropy)
    batch = sample_batch(dataset, 16, noise=0)
    physics = create_physics(dataset)
    fields = physics.operators.solve_scattered_fields(physics.compute_contrast(batch.parameters)[:, 0])
    assert compute_relative_error(fields, batch.groups[0].fields[:, 0]) < 0.01


@pytest.mark.parametrize("mode", MODES)
def test_rotated_currents_radiate_the_rotated_fields(mode, get_current_dataset):
    dataset = get_current_dataset(mode)
    batch = sample_batch(dataset, 48, **CURRENT_OPTIONS)
    expected = batch.groups[0].fields[:, 0].take_along_dim(batch.transmitter_indices[..., None], dim=1)
    assert compute_relative_error(create_physics(dataset).operators.radiate(batch.currents), expected) < 0.03


@pytest.mark.parametrize(("mode", "is_lossy"), [*((mode, False) for mode in MODES), ("tm", True)])
def test_exact_currents_give_the_parameters_of_the_batch(mode, is_lossy, get_current_dataset):
    dataset = get_current_dataset(mode, is_lossy=True) if is_lossy else get_current_dataset(mode)
    physics = create_physics(dataset)
    truth = sample_batch(dataset, 48, **CURRENT_OPTIONS).parameters[:3]
    all_currents = physics.operators.solve_currents(physics.compute_contrast(truth)[:, 0])
    currents = all_currents[:, [0, 3]] / physics.field_scale
    total_fields = physics.compute_total_field(currents, torch.tensor([[0, 3]] * 3))
    parameters = physics.fit_parameters(currents, total_fields, damping=0)
    assert compute_relative_error(parameters, truth[:, None].expand_as(parameters)) < 1e-3


def test_stored_total_fields_reproduce_the_currents(tmp_path):
    options = {"count": 4, "currents": True, "total_fields": True, "workers": 1}
    dataset = invscat.dataset("general", create_small_setup(), tmp_path / "tm.h5", **options)
    selection = (np.arange(4), 0, np.array([[2, 5]] * 4))
    cache = device_cache.DeviceCache(dataset, create_scaling(dataset), torch.device("cpu"))
    expected = cache.get_currents(*selection)
    del dataset.arrays["currents"]
    assert dataset.arrays["total_fields"].shape[-1] < 16
    assert compute_relative_error(cache.get_currents(*selection), expected) < 0.015
    with pytest.raises(invscat.InputError, match="needs the smooth fields of mode tm"):
        invscat.dataset("general", create_small_setup("te"), tmp_path / "te.h5", **options)


def test_each_shuffled_epoch_is_a_new_permutation(get_anisotropic_dataset):
    sampler = create_sampler(get_anisotropic_dataset("tm", "diagonal"), shuffled=True)
    rng = np.random.default_rng(0)
    batches = [sampler.sample_indices(4, rng, offset) for offset in range(0, 44, 4)]
    epochs = np.concatenate(batches).reshape(2, 22)
    assert (np.sort(epochs) == np.arange(22)).all()
    assert (epochs[0] != epochs[1]).any()


def test_batches_from_the_disk_equal_cached_batches(small_dataset, monkeypatch):
    cached = sample_batch(small_dataset, 32)
    monkeypatch.setattr(device_cache, "get_free_memory_bytes", lambda device: 0)
    uncached = sample_batch(small_dataset, 32)
    assert torch.equal(cached.groups[0].fields, uncached.groups[0].fields)
    assert torch.equal(cached.parameters, uncached.parameters)
