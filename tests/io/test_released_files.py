"""Files that release 0.1.0 wrote are read completely. A new format version adds samples beside these."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import invscat
from invscat.learning.datasets.storage import DataSet
from tests.cases import compute_relative_error, rasterize_ball

SAMPLES = Path(__file__).parents[1] / "samples"
SETUP = invscat.load_setup(SAMPLES / "setup.toml")
SCENE = rasterize_ball(SETUP, 1.4)


def copy_sample(name, directory, **attributes):
    """Return the path of a copy of a version 1 file, with some of its root attributes replaced."""
    path = shutil.copyfile(SAMPLES / name, directory / name)
    with h5py.File(path, "r+") as file:
        assert file.attrs["version"] == 1
        file.attrs.update(attributes)
    return path


def get_metadata(measurement):
    return {
        name: value
        for name, value in vars(measurement).items()
        if name not in ("scattered", "baseline", "source")
    }


@pytest.mark.parametrize("name", ["measurement.h5", "measurement.npz", "measurement.mat"])
def test_measurement_has_fields_of_its_scene(name):
    measurement = invscat.read(SAMPLES / name, None if name.endswith(".h5") else SETUP)
    assert measurement.setup == SETUP
    assert compute_relative_error(measurement.scattered, invscat.simulate(SCENE, SETUP).scattered) < 0.03


@pytest.mark.parametrize(
    ("name", "noise_level"), [("measurement.h5", 0.02), ("result.h5", 0.02), ("dataset.h5", 0)]
)
def test_simulated_measurement_keeps_noise_level(name, noise_level):
    contents = invscat.read(SAMPLES / name)
    measurement = contents.measurements[0] if isinstance(contents, invscat.Result) else contents
    assert measurement.noise_level == noise_level
    assert measurement.is_calibrated
    assert not measurement.is_convention_checked
    assert measurement.findings == ()
    assert measurement.provenance["origin"] == "simulated"


def test_calibrated_measurement_keeps_findings_baseline_and_convention_check():
    measurement = invscat.read(SAMPLES / "calibrated.h5")
    (finding,) = measurement.findings
    assert "port 5" in finding.text
    assert finding.severity == "info"
    assert measurement.baseline.arrays["permittivity"].min() == pytest.approx(3)
    assert "known scene" in measurement.provenance["calibration"]
    assert measurement.model_error == pytest.approx(0.0031064, rel=1e-4)
    assert measurement.noise_level is None
    assert measurement.is_calibrated
    assert measurement.is_convention_checked


def test_result_has_image_report_and_fields():
    result = invscat.read(SAMPLES / "result.h5")
    assert compute_relative_error(result.permittivity, SCENE) < 0.03
    assert result.verdict == "consistent"
    misfit = compute_relative_error(result.simulated[0], result.measurements[0].scattered)
    assert misfit == pytest.approx(result.misfit)
    assert result.history == ()
    assert result.stop_reason is None


def test_result_keeps_texts_of_findings(tmp_path):
    path = copy_sample("result.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        (report,) = json.loads(file["reports"][()])
        file["reports"][()] = json.dumps([report | {"findings": ["first", "second"]}])
    assert invscat.read(path).findings == ("first", "second")


def test_severities_are_converted(tmp_path):
    findings = json.dumps([[severity, "text"] for severity in ("note", "doubt", "fault", "misread")])
    measurement = invscat.read(copy_sample("measurement.h5", tmp_path, findings=findings))
    assert [finding.severity for finding in measurement.findings] == ["info", "warning", "error", "fatal"]


@pytest.mark.parametrize(("stored", "expected"), [(-0.05, 0.05), (np.nan, 0.0), (np.inf, 0.0)])
def test_invalid_model_error_is_converted(tmp_path, stored, expected):
    assert invscat.read(copy_sample("measurement.h5", tmp_path, model_error=stored)).model_error == expected


@pytest.mark.parametrize(("stored", "expected"), [(-0.05, 0.05), (np.nan, None), ("low", None)])
def test_invalid_noise_in_provenance_is_converted(tmp_path, stored, expected):
    path = copy_sample("measurement.h5", tmp_path, provenance=json.dumps({"noise": stored}))
    assert invscat.read(path).noise_level == expected


def test_measurement_without_provenance_is_not_calibrated(tmp_path):
    assert not invscat.read(copy_sample("measurement.h5", tmp_path, provenance="{}")).is_calibrated


@pytest.mark.parametrize("name", ["measurement.h5", "calibrated.h5"])
def test_metadata_survive_rewriting_in_current_version(tmp_path, name):
    measurement = invscat.read(SAMPLES / name)
    invscat.write(measurement, tmp_path / name)
    assert get_metadata(invscat.read(tmp_path / name)) == get_metadata(measurement)


def test_dataset_has_scenes_and_their_fields():
    dataset = DataSet.open(SAMPLES / "dataset.h5")
    fields = invscat.simulate(dataset.get_material(slice(None)).arrays, dataset.setup).scattered
    assert len(dataset) == 3
    # The stored images are point samples of the scenes on a coarse grid.
    assert compute_relative_error(dataset.arrays["scattered"], fields) < 0.15


def test_model_reconstructs_sample_scene():
    result = invscat.reconstruct(
        SAMPLES / "measurement.h5", model=SAMPLES / "model.safetensors", update=False
    )
    background_error = compute_relative_error(np.ones_like(SCENE), SCENE)
    assert compute_relative_error(result.permittivity, SCENE) < 0.6 * background_error
