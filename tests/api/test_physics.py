"""The arguments of `Physics`, and its independence of the caller's PyTorch state."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

import invscat
from invscat.linalg.backend import isolate_torch_state
from tests.cases import create_small_config, create_small_setup, rasterize_ball


def test_physics_accepts_preset_name_and_per_axis_cell_counts():
    scene = np.full((8, 8), 1.1)
    expected = invscat.Physics(invscat.load_setup("ring16"), cells=8)(scene)
    physics = invscat.Physics("ring16", cells=(8, 8))
    for values in (scene, scene.tolist(), scene.astype(">f8")):
        assert torch.equal(physics(values), expected)


def test_cell_counts_are_ordered_x_first():
    physics = invscat.Physics(create_small_config(domain={"size": [0.8, 0.4]}), cells=np.array([8, 4]))
    assert physics.grid.shape == (4, 8)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("setup", value) for value in (None, 3, "ring17", ["ring16"])),
        *(("cells", value) for value in (0, -4, 8.5, "8", True, (8,), (8, 8, 8), (8, 4), (8, None), 10**400)),
        *(("precision", value) for value in ("half", None, ["single"], torch.float64)),
        *(("device", value) for value in ("tpu", None, 1.5)),
        *(("tolerance", value) for value in (0, -1e-3, 1, float("nan"), "1e-4", 1j)),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_option_raises_input_error(name, value):
    with pytest.raises(invscat.InputError, match=name):
        invscat.Physics(**{"setup": "ring1", "cells": 8} | {name: value})


@pytest.mark.parametrize(
    "arguments",
    [
        (None,),
        (1.5,),
        ("scene.npz",),
        ({"permittivity": np.ones((8, 8))},),
        ([[1.0, 2.0], [1.0]],),
        (np.ones((8, 7)),),
        (np.ones((8, 8), dtype=complex),),
        (torch.ones(0, 8, 8),),
        (torch.ones(8, 8).to_sparse(),),
        (torch.full((8, 8), torch.nan),),
        (torch.ones(2, 8, 8), torch.zeros(3, 8, 8)),
        (torch.ones(8, 8), "none"),
    ],
)
def test_invalid_material_raises_input_error(arguments):
    with pytest.raises(invscat.InputError, match=r"permittivity|conductivity"):
        invscat.Physics("ring1", cells=8)(*arguments)


@contextmanager
def use_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def use_meta_default():
    torch.set_default_device("meta")
    try:
        yield
    finally:
        torch.set_default_device(None)


def get_torch_state():
    return torch.empty(0).dtype, torch.empty(0).device.type, torch.is_autocast_enabled("cpu")


HOST_STATES = {
    "float64": use_float64_default,
    "default-device": use_meta_default,
    "device-context": lambda: torch.device("meta"),
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
}


@pytest.mark.parametrize("state", HOST_STATES)
def test_fields_and_gradients_are_independent_of_host_state(state):
    setup = create_small_setup()
    permittivity = torch.tensor(rasterize_ball(setup, 3), dtype=torch.float32, requires_grad=True)

    def compute_outputs():
        physics = invscat.Physics(setup)
        fields = physics(permittivity)
        (gradient,) = torch.autograd.grad(fields, permittivity, fields.detach())
        return fields, gradient, physics(permittivity.detach())

    expected = compute_outputs()
    with HOST_STATES[state]():
        actual = compute_outputs()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("state", HOST_STATES)
def test_host_state_is_restored_after_error(state):
    @isolate_torch_state()
    def raise_state():
        raise KeyError(get_torch_state())

    with HOST_STATES[state]():
        expected = get_torch_state()
        with pytest.raises(KeyError) as error_info:
            raise_state()
        assert get_torch_state() == expected
    assert error_info.value.args[0] == (torch.float32, "cpu", False)
