"""Training GenEISP and the U-Net baselines."""

import numpy as np
import pytest

import invscat
from tests.cases import MODES, compute_relative_error

BACKBONE = {"components": 24, "width": 32, "depth": 1, "channels": 0}
UNET = {"channels": 4}
# A coordinate MLP has no prior on images, so it needs more width and steps to generalise.
WIDE_MLP = {"width": 64, "depth": 2, "octaves": 2}
UNET_OPTIONS = {"steps": 60, "batch": 8, "rate": 1e-2, "architecture": UNET}
METHOD_OPTIONS = {
    "geneisp": {"steps": 80, "batch": 6, "architecture": BACKBONE | {"nodes": 4}},
    "geneisp-mlp": {"steps": 400, "batch": 64, "architecture": WIDE_MLP},
    "geneisp-paper": {"steps": 400, "architecture": WIDE_MLP},
}

pytestmark = pytest.mark.usefixtures("fast_validation")


@pytest.mark.parametrize(
    ("method", "mode"),
    [
        *((method, "tm") for method in ("geneisp-mlp", "geneisp-paper", "bps", "pgan")),
        *(("geneisp", mode) for mode in MODES),
        ("geneisp-mlp", "te"),
        ("physics-net", "te"),
        ("bps", "3d"),
    ],
)
def test_method_generalizes_to_held_out_scenes_and_round_trips(method, mode, get_current_dataset, tmp_path):
    is_lossy = mode == "te"
    training_set = get_current_dataset(mode, is_lossy, count=200)
    test_set = get_current_dataset(mode, is_lossy, count=16, split="test")
    path = tmp_path / "model.safetensors"
    model = invscat.train(training_set, path, method=method, **UNET_OPTIONS | METHOD_OPTIONS.get(method, {}))
    fields = test_set.arrays["scattered"]
    truths = test_set.arrays["permittivity"]
    images = invscat.load_model(path).predict(fields)
    assert np.allclose(images, model.predict(fields), atol=1e-4)
    # The mean training image is the best estimate that ignores the fields.
    mean_image = training_set.arrays["permittivity"].mean(axis=0)
    assert np.linalg.norm(images - truths) < 0.85 * np.linalg.norm(mean_image - truths)
    result = invscat.reconstruct(fields[0], training_set.setup, model=path, check=False)
    assert abs(result.permittivity - images[0]).max() < 1e-4
    assert result.uncertainty.min() > 0


def test_transmitter_mlps_are_independent_and_averaged(get_current_dataset, tmp_path):
    dataset = get_current_dataset("tm")
    architecture = {"width": 24, "depth": 2, "octaves": 4}
    path = tmp_path / "model.safetensors"
    model = invscat.train(dataset, path, method="geneisp-mlp", steps=20, architecture=architecture)
    fields = np.array(dataset.arrays["scattered"][3])
    image = model.predict(fields)
    single_images = [
        model.predict(np.where(np.arange(4)[:, None] == index, fields, np.nan)) for index in range(4)
    ]
    assert np.allclose(np.mean(single_images, axis=0), image, atol=1e-5)
    # Sixteen receivers oversample the field of a domain of one wavelength, so the others determine one.
    imputed = model.predict(np.where(np.arange(16) == 5, np.nan, fields))
    zero_filled = model.predict(np.where(np.arange(16) == 5, 0, fields))
    assert np.linalg.norm(imputed - image) < 0.5 * np.linalg.norm(zero_filled - image)
    fine = invscat.reconstruct(fields, dataset.setup, model=model, cells=36, currents=True, check=False)
    coarse = invscat.reconstruct(fields, dataset.setup, model=model, currents=True, check=False)
    assert compute_relative_error(fine.currents[..., 1::3, 1::3], coarse.currents) < 1e-4


@pytest.mark.parametrize("method", ["bp-dsm", "bp-unet", "bps", "direct"])
def test_tm_and_te_models_give_three_components(method, get_anisotropic_dataset, tmp_path):
    architecture = BACKBONE if method == "direct" else UNET
    options = {"method": method, "architecture": architecture, "steps": 50, "batch": 8, "rate": 1e-2}
    tm_set = get_anisotropic_dataset("tm", "diagonal")
    te_set = get_anisotropic_dataset("te", "diagonal")
    paths = [tmp_path / "tm.safetensors", tmp_path / "te.safetensors"]
    tm_model = invscat.train(tm_set, paths[0], **options)
    te_model = invscat.train(te_set, paths[1], **options)
    tm_fields = np.array(tm_set.arrays["scattered"][2:])
    te_fields = np.array(te_set.arrays["scattered"][2:])
    images = np.concatenate([te_model.predict(te_fields), tm_model.predict(tm_fields)[:, None]], axis=1)
    truths = np.stack(list(tm_set.get_material(slice(2, None)).arrays.values()), axis=1)
    assert np.linalg.norm(images - truths) < 0.9 * np.linalg.norm(1 - truths)
    result = invscat.reconstruct(
        [tm_fields[0], te_fields[0]], [tm_set.setup, te_set.setup], model=paths, update=False, check=False
    )
    assert np.allclose([result.images[f"permittivity_{axis}"] for axis in "xyz"], images[0], atol=1e-4)
    assert result.method == "tm + te"
