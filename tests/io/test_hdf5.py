"""The current version of the native format stores every field of a measurement and of a report."""

import json
from dataclasses import MISSING, fields, replace

import h5py
import numpy as np
import pytest

import invscat
from invscat.problem.detected_object import DetectedObject
from invscat.problem.material import Material
from invscat.problem.result import IterationRecord, Report
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup()
SCENE = rasterize_ball(SETUP)
FINDINGS = (
    invscat.Finding("dead-port", "info", "port 5 is dead"),
    invscat.Finding("phase-wrapping", "warning", "the phase may exceed 360°"),
)
METADATA = {
    "setup": SETUP,
    "model_error": 0.03,
    "provenance": {"operator": "µ-lab", "run": 7},
    "findings": FINDINGS,
    "noise_level": 0.02,
    "noise_rms": {300e6: 1.5e-4},
    "is_calibrated": True,
    "is_convention_checked": True,
    "background_drift": (-0.5, 0.01),
}
REPORT = Report(
    method="csi",
    misfit=0.04,
    expected_misfit=0.03,
    misfit_limit=0.05,
    verdict="ambiguous",
    resolved=0.5,
    resolution=0.25,
    objects=(
        DetectedObject(position=(0.1, -0.2), size=0.3, permittivity=2.0, permittivity_interval=(1.9, 2.2)),
        DetectedObject(position=(0.0, 0.1), size=0.2, indicator=1.0),
    ),
    assumptions=("each object is uniform",),
    seconds=1.25,
    diagnostics=FINDINGS,
    stop_reason="max-iterations",
    history=(IterationRecord("first stage", 0.5), IterationRecord("second stage", 0.04)),
)


def create_measurement(scene_shape=()):
    scattered = np.full((*scene_shape, *SETUP.shape), 1 + 2j)
    baseline = Material({"permittivity": SCENE})
    return invscat.Measurement(
        scattered, baseline=baseline, baseline_fields=np.full(SETUP.shape, 1j), **METADATA
    )


def assert_measurement_equal(actual, expected):
    assert {name: getattr(actual, name) for name in METADATA} == METADATA
    np.testing.assert_array_equal(actual.scattered, expected.scattered)
    np.testing.assert_array_equal(actual.baseline_fields, expected.baseline_fields)
    np.testing.assert_array_equal(actual.baseline.arrays["permittivity"], SCENE)


def test_measurement_round_trips(tmp_path):
    field_names = {field.name for field in fields(invscat.Measurement)}
    assert field_names == {*METADATA, "scattered", "baseline", "baseline_fields", "source"}
    measurement = create_measurement()
    invscat.write(measurement, tmp_path / "measurement.h5")
    assert_measurement_equal(invscat.read(tmp_path / "measurement.h5"), measurement)


@pytest.mark.parametrize("is_batched", [False, True])
def test_result_round_trips_history_stop_reason_and_diagnostics(tmp_path, is_batched):
    optional_fields = [field for field in fields(Report) if field.default is not MISSING]
    assert all(getattr(REPORT, field.name) != field.default for field in optional_fields)
    default_report = Report(method="bp", expected_misfit=0.1, misfit_limit=0.2)
    reports = (REPORT, default_report) if is_batched else (REPORT,)
    measurement = create_measurement((2,) if is_batched else ())
    images = {"permittivity": np.stack([SCENE, SCENE]) if is_batched else SCENE}
    result = invscat.Result(images, SETUP.get_image_grid(), reports, (measurement,), (measurement.scattered,))
    invscat.write(result, tmp_path / "result.h5")
    restored = invscat.read(tmp_path / "result.h5")
    assert restored.reports == reports
    assert restored.reports[0].history[1].stage == "second stage"
    assert_measurement_equal(restored.measurements[0], measurement)


def test_result_of_version_2_opens_without_objects(tmp_path):
    path = tmp_path / "result.h5"
    measurement = create_measurement()
    invscat.write(
        invscat.Result({"permittivity": SCENE}, SETUP.get_image_grid(), (REPORT,), (measurement,), ()), path
    )
    defaults = {"resolution": None, "objects": (), "assumptions": ()}
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
        del file["reports"]
        stored_report = {name: value for name, value in REPORT.to_dict().items() if name not in defaults}
        file["reports"] = json.dumps([stored_report])
    assert invscat.read(path).reports == (replace(REPORT, **defaults),)
