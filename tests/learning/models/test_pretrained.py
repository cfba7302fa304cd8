"""The shipped models for the 2D ring setups."""

import numpy as np
import pytest
import torch

import invscat
from invscat.benchmarking.protocols import load_test_scenes
from invscat.diagnostics.metrics import compute_object_mask, compute_relative_rmse
from invscat.io.safetensors_files import read_description, read_tensors, write_tensors
from invscat.learning.models import pretrained
from invscat.parallel import WorkerPool
from invscat.problem.phantoms import Ball, create_austria_profile, rasterize_balls
from invscat.progress import ignore_progress
from tests.cases import compute_relative_error, get_data_path

RING = invscat.load_setup("ring16")
DISCS = [Ball((0.35, 0.2), 0.3, 1.4), Ball((-0.4, -0.45), 0.22, 1.25)]
TRUTH = rasterize_balls(RING.get_image_grid(), DISCS, samples=1)


def simulate_discs(discs=DISCS, setup=RING, noise=0.05):
    return invscat.simulate(rasterize_balls(RING.domain.create_tiling_grid(128), discs), setup, noise=noise)


def subsample_transmitters(fields, stride):
    """Return the fields with NaN for all but every `stride`th transmitter."""
    return np.where(np.arange(16)[:, None] % stride == 0, fields, np.nan)


def test_weight_files_stay_within_the_size_limits():
    sizes = [path.stat().st_size for path in pretrained._WEIGHTS_DIRECTORY.glob("*.safetensors")]
    assert len(sizes) >= 8
    assert max(sizes) <= 6e6
    assert sum(sizes) <= 45e6


@pytest.mark.parametrize(("noise", "max_error"), [(0, 0.013), (0.05, 0.013), (0.3, 0.02)])
def test_one_model_is_accurate_at_every_noise_level(noise, max_error):
    measurement = simulate_discs(noise=noise)
    result = invscat.reconstruct(measurement, model="Cylinders")
    assert compute_relative_rmse(result.permittivity, TRUTH) < max_error
    assert (result.method, result.verdict) == ("cylinders", "consistent")
    simulated = invscat.simulate(result, RING).scattered
    assert result.misfit == pytest.approx(compute_relative_error(simulated, measurement.scattered), rel=0.01)
    is_covered = abs(result.permittivity - TRUTH) <= 2 * result.uncertainty
    assert is_covered[compute_object_mask(TRUTH, 1)].mean() > 0.85


def test_reconstruction_is_equivariant_under_rotation():
    fields = simulate_discs().scattered
    original = invscat.reconstruct(fields, RING, model="cylinders")
    rotated = invscat.reconstruct(np.roll(fields, (4, 8), axis=(1, 2)), RING, model="cylinders")
    assert abs(np.rot90(original.permittivity, -1) - rotated.permittivity).max() < 2e-3
    assert abs(np.rot90(original.uncertainty, -1) - rotated.uncertainty).max() < 1e-4


def test_error_grows_gradually_with_fewer_antennas():
    def compute_error(fields, setup=RING):
        return compute_relative_rmse(
            invscat.reconstruct(fields, setup, model="cylinders").permittivity, TRUTH
        )

    fields = simulate_discs().scattered
    full_error = compute_error(fields)
    is_receiver_missing = np.random.default_rng(0).random(32) < 0.25
    assert compute_error(np.where(is_receiver_missing, np.nan, fields)) < 1.5 * full_error
    half_ring = RING.replace(transmitters={"ring": {"count": 8, "radius": 3.0}})
    assert compute_error(fields[:, ::2], half_ring) < 1.5 * full_error
    assert compute_error(subsample_transmitters(fields, 4)) < 3 * full_error
    single_transmitter_error = compute_error(subsample_transmitters(fields, 16))
    assert single_transmitter_error == pytest.approx(compute_error(fields[:, :1], "ring1"), rel=0.02)
    assert compute_error(subsample_transmitters(fields, 8)) < 1.1 * single_transmitter_error


@pytest.mark.parametrize("name", ["cylinders", "general"])
def test_single_transmitter_result_is_ambiguous(name):
    result = invscat.reconstruct(simulate_discs(setup="ring1"), model=name)
    assert result.verdict == "ambiguous"
    background_error = compute_relative_rmse(np.ones_like(TRUTH), TRUTH)
    assert compute_relative_rmse(result.permittivity, TRUTH) < 0.6 * background_error


@pytest.mark.parametrize(("name", "verdict"), [("digits", "ambiguous"), ("cylinders", "inconsistent")])
def test_out_of_distribution_object_is_reported(name, verdict):
    result = invscat.reconstruct(simulate_discs(create_austria_profile(2.0)), model=name)
    assert result.verdict == verdict
    assert "is probably unlike" in result.findings[-1]


def test_digits_model_has_lower_errors_than_published():
    mnist = get_data_path("mnist")
    rows = invscat.benchmark("digits", ["digits"], count=8, noise=[0.05], workers=1, mnist=mnist)
    errors = {(row.method, row.transmitters): row.error for row in rows}
    assert errors["digits", 16] < errors["GenEISP", 16] / 2
    assert errors["digits", 1] < errors["GenEISP", 1]


def test_geneisp_matches_its_paper_on_any_grid_and_subset(tmp_path):
    def reconstruct_fields(fields, setup=RING, **options):
        return invscat.reconstruct(fields, setup, model="geneisp-digits", **options)

    scenes = load_test_scenes("digits", 12, get_data_path("mnist"), WorkerPool(1), ignore_progress)
    fields = scenes.create_measurement(16, 0.05, seed=0).scattered
    subsampled = subsample_transmitters(fields, 4)
    full_images = reconstruct_fields(fields).permittivity
    subset_images = reconstruct_fields(subsampled).permittivity
    single_images = reconstruct_fields(fields[:, :, :1], "ring1").permittivity
    errors = [
        np.mean(list(map(compute_relative_rmse, images, scenes.true_images, strict=True)))
        for images in (full_images, subset_images, single_images)
    ]
    assert errors == sorted(errors)
    assert errors[0] < 0.055
    assert errors[2] < 0.085

    fine_image = reconstruct_fields(fields[0], cells=128, currents=True).permittivity
    assert compute_relative_error(fine_image.reshape(64, 2, 64, 2).mean(axis=(1, 3)), full_images[0]) < 0.02
    assert not np.array_equal(fine_image[::2], fine_image[1::2])

    contrast = torch.tensor(scenes.true_images[:1, None] - 1, dtype=torch.complex64)
    true_currents = invscat.Physics(RING).waves[0].solve_currents(contrast)
    reversed_setup = RING.with_transmitters(np.arange(16)[::-2])
    currents = reconstruct_fields(fields[0, :, ::-2], reversed_setup, currents=True).currents
    assert compute_relative_error(currents, true_currents.flip(1)[:, ::2]) < 0.45

    invscat.write(reconstruct_fields(subsampled[0], currents=True), tmp_path / "result.h5")
    assert np.isnan(invscat.read(tmp_path / "result.h5").currents).all(axis=(0, 2, 3, 4)).sum() == 12


def test_auto_uses_the_general_model_only_for_its_single_transmitter():
    assert invscat.reconstruct(simulate_discs()).method == "universal"
    single = invscat.reconstruct(simulate_discs(setup="ring1"))
    assert (single.method, single.uncertainty.shape) == ("general", TRUTH.shape)
    other_frequency = simulate_discs(setup=invscat.load_setup("ring1").replace(frequencies=[350e6]))
    assert invscat.reconstruct(other_frequency).method == "universal"


@pytest.mark.parametrize("cause", ["damaged", "truncated"])
def test_auto_reports_damaged_weights(cause, tmp_path, monkeypatch):
    original_path = pretrained._WEIGHTS_DIRECTORY / "universal.safetensors"
    damaged_path = tmp_path / original_path.name
    if cause == "truncated":
        damaged_path.write_bytes(original_path.read_bytes()[:-1000])
    else:
        weights = read_tensors(original_path)
        weights["stem.bias"][0] = torch.nan
        write_tensors(damaged_path, "model", weights, read_description(original_path, "model"))
    monkeypatch.setattr(pretrained, "_WEIGHTS_DIRECTORY", tmp_path)
    with pytest.raises(invscat.InputError, match=rf"universal\.safetensors.*{cause}"):
        invscat.reconstruct(simulate_discs())


def test_uncertainty_is_saved_on_the_requested_grid(tmp_path):
    result = invscat.reconstruct(simulate_discs(), model="general", update=False, cells=32)
    for name in ("result.h5", "result.npz"):
        invscat.write(result, tmp_path / name)
        contents = invscat.read(tmp_path / name)
        assert getattr(contents, "images", contents)["uncertainty"].shape == (32, 32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1.8}, "another setup.*domain is a rectangle of 1.8"),
        ({"model": "letters"}, "no such model.*cylinders, digits"),
        ({"method": "bp"}, "not both"),
        ({"currents": True}, "needs a GenEISP model"),
        ({"model": ["digits"] * 2}, "2 models for 1"),
        ({"steps": 5}, "one of the methods .*csi"),
        ({"model": None, "update": False}, "Give `model=` too"),
    ],
)
def test_options_incompatible_with_a_model_are_rejected(options, message):
    with pytest.raises(invscat.InputError, match=message):
        invscat.reconstruct(simulate_discs(), **{"model": "digits"} | options)
