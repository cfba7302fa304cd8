"""Every method and network runs with `device="cuda"`: on a GPU if there is one, otherwise on a mock."""

import pkgutil
from contextlib import contextmanager

import pytest
import torch

import invscat
from invscat.api.method_registry import METHODS
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball
from tests.mock_gpu import CpuGenerator, MockGpu


@contextmanager
def use_gpu():
    if torch.cuda.is_available():
        yield
        return
    with pytest.MonkeyPatch.context() as patch, MockGpu() as mock:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        patch.setattr(torch.cuda, "mem_get_info", lambda _: (2**32, 2**32))
        # The optimizers of PyTorch 2.11 query the CUDA driver for this at every step.
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        patch.setattr(torch, "Generator", CpuGenerator)
        yield
    assert mock.call_count > 0


def test_mixing_devices_raises():
    with use_gpu(), pytest.raises((AssertionError, RuntimeError), match="two devices"):
        torch.ones(2, device="cuda") + torch.ones(2)


def assert_gpu_matches_cpu(measurement, **options):
    cpu_result = invscat.reconstruct(measurement, check=False, **options)
    with use_gpu():
        gpu_result = invscat.reconstruct(measurement, check=False, device="cuda", **options)
    image_name = next(iter(cpu_result.images))
    assert compute_relative_error(gpu_result.images[image_name], cpu_result.images[image_name]) < 0.02


@pytest.mark.parametrize("method", METHODS)
def test_method_on_cuda_matches_cpu(method):
    setup = create_small_setup("te")
    measurement = invscat.simulate(rasterize_ball(setup, 1.3), setup, noise=0.1)
    is_iterative = issubclass(pkgutil.resolve_name(METHODS[method]), invscat.IterativeMethod)
    assert_gpu_matches_cpu(measurement, method=method, steps=3 if is_iterative else None)


@pytest.mark.parametrize(("model", "preset"), [("geneisp-digits", "ring16"), ("uniaxial", "uniaxial-te")])
def test_model_on_cuda_matches_cpu(model, preset):
    setup = invscat.load_setup(preset)
    assert_gpu_matches_cpu(invscat.simulate(rasterize_ball(setup, 1.5), setup, noise=0.05), model=model)


@pytest.mark.usefixtures("fast_validation")
@pytest.mark.parametrize("method", ["direct", "geneisp", "pgan", "bp-dsm"])
def test_training_runs_on_cuda(method, tmp_path):
    with use_gpu():
        dataset = invscat.dataset(
            "cylinders", create_small_setup(), tmp_path / "a.h5", count=24, total_fields=True, device="cuda"
        )
        model = invscat.train(
            dataset, tmp_path / "a.safetensors", method=method, steps=2, batch=4, device="cuda"
        )
    assert model.card.recipe["steps"] == 2


def test_design_on_cuda_matches_cpu():
    # Irregular positions, since rounding would decide between the symmetric layouts of a ring.
    setup = create_small_setup(
        transmitters={"positions": [[1.6, 0], [0.9, 1.1], [-0.4, 2], [-1.2, -0.5], [2, -2]]}
    )
    expected_layouts = invscat.design(setup, "cylinders", most=2)
    with use_gpu():
        layouts = invscat.design(setup, "cylinders", most=2, device="cuda")
    assert [len(layout.transmitters) for layout in layouts] == [1, 2]
    for layout, expected in zip(layouts, expected_layouts, strict=True):
        assert layout.transmitters == expected.transmitters
        assert layout.error == pytest.approx(expected.error, rel=1e-3)
