"""`load_model` and `Model.predict`."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import invscat
from invscat.io.safetensors_files import read_description, read_tensors, write_tensors
from invscat.learning.models.estimator import Estimator
from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.unet import ImageToImageEstimator
from tests.cases import rasterize_ball

WEIGHTS_DIRECTORY = Path(invscat.__file__).parent / "learning" / "models" / "weights"
MODEL_PATH = WEIGHTS_DIRECTORY / "cylinders.ring1.safetensors"


@pytest.fixture(scope="module")
def fields():
    setup = invscat.load_setup("ring1")
    return invscat.simulate(rasterize_ball(setup, 1.3, radius=0.15), setup, noise=0.05).scattered


def test_foreign_and_damaged_files_are_rejected(tmp_path):
    path = tmp_path / "model.safetensors"
    weights = read_tensors(MODEL_PATH)
    card = read_description(MODEL_PATH, "model")

    def assert_rejected(message):
        with pytest.raises(invscat.InputError, match=message):
            invscat.load_model(path)

    path.write_bytes(MODEL_PATH.read_bytes()[:9000])
    assert_rejected("truncated")
    safetensors.torch.save_file(weights, path)
    assert_rejected("not an invscat model")
    write_tensors(path, "model", {name: tensor / 0 for name, tensor in weights.items()}, card)
    assert_rejected("damaged")
    write_tensors(path, "model", weights, card | {"architecture": {"width": 7}})
    assert_rejected("do not fit")
    safetensors.torch.save_file({}, path, {"invscat": '{"kind": "model", "version": 9}'})
    assert_rejected("later")


@pytest.mark.parametrize("arguments", [(), (None,), (3,), ("cylinders", 3)])
def test_load_model_rejects_invalid_arguments(arguments):
    with pytest.raises(invscat.InputError):
        invscat.load_model(*arguments)


@pytest.mark.parametrize("invalid_fields", [None, "fields.npy", np.ones((2, 3)), [[1], [1, 2]]])
def test_predict_rejects_invalid_fields(invalid_fields):
    with pytest.raises(invscat.InputError):
        invscat.load_model("cylinders", "ring1").predict(invalid_fields)


@pytest.mark.parametrize("name", ["cylinders", "geneisp-digits"])
def test_prediction_ignores_the_callers_default_dtype_and_autocast(name, fields):
    expected = invscat.load_model(name, "ring1").predict(fields)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            # This spelling of the path bypasses the cache of shipped models, so a network is built.
            path = WEIGHTS_DIRECTORY / ".." / "weights" / f"{name}.ring1.safetensors"
            actual = invscat.load_model(path).predict(fields)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("base_class", [Estimator, CurrentEstimator, ImageToImageEstimator])
def test_estimator_base_classes_are_abstract(base_class):
    with pytest.raises(TypeError, match="abstract"):
        base_class(invscat.load_model("cylinders", "ring1").card)
