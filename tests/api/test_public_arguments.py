"""Arguments of `dataset`, `train`, `design`, `plot`, `export`, `demo` and `watch`."""

import numpy as np
import pytest
import torch

import invscat
from tests.cases import create_small_setup

ARCHITECTURE = {"width": 16, "blocks": 0}


@pytest.mark.parametrize(
    ("function_name", "arguments", "keywords", "message"),
    [
        ("dataset", ("rods", "ring16", 3), {}, "`output=` is 3"),
        ("dataset", ("rods", "ring16", "a.h5"), {"permittivity": (1, 2, 3)}, "`permittivity=`"),
        ("dataset", ("rods", "ring16", "a.h5"), {"workers": "many"}, "`workers=`"),
        ("train", (3, "a.safetensors"), {}, "`data=` is 3"),
        ("train", (None, "a.safetensors"), {}, "nothing to train on"),
        ("train", (None, "a.safetensors"), {"setup": "ring16", "architecture": 3}, "`architecture=`"),
        ("design", ("ring16",), {"noise": -1}, "`noise=` is -1"),
        ("design", ("ring16",), {"most": 1.5}, "`most=` is 1.5"),
        ("plot", ("ring16",), {"scene": "first"}, "`scene=`"),
        ("plot", (None,), {}, "`item`"),
        ("export", (np.ones((2, 2)), None), {}, "`output=` is None"),
        ("demo", (), {"directory": "a"}, "unexpected keyword"),
        ("watch", (".", "out", "ring16"), {}, "`pipeline=`"),
        ("watch", (".", "out", invscat.Pipeline()), {"idle": -1}, "`idle=` is -1"),
        ("watch", ("missing", "out", invscat.Pipeline()), {}, "no such directory"),
    ],
)
def test_invalid_argument_raises_at_the_call(
    function_name, arguments, keywords, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(invscat.InputError, match=message):
        getattr(invscat, function_name)(*arguments, **keywords)
    assert not list(tmp_path.iterdir())


def test_dataset_accepts_no_seed_a_scalar_range_and_cells_per_axis(tmp_path):
    data = invscat.dataset(
        "rods",
        create_small_setup(),
        tmp_path / "a.h5",
        count=1,
        seed=None,
        permittivity=2,
        cells=(32, 32),
        workers=1,
    )
    assert data.config.permittivity == (2, 2)
    assert data.config.cells == 32
    assert isinstance(data.config.seed, int)


@pytest.mark.usefixtures("fast_validation")
def test_host_dtype_and_autocast_change_no_dataset_or_model(tmp_path):
    def train_model(name):
        data = invscat.dataset(
            "cylinders", create_small_setup(), tmp_path / f"{name}.h5", count=20, workers=1
        )
        model = invscat.train(
            data, tmp_path / f"{name}.safetensors", steps=2, batch=8, architecture=ARCHITECTURE
        )
        return model.estimator.state_dict()

    expected_weights = train_model("plain")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            weights = train_model("hosted")
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
