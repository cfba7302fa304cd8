"""Many scans or scenes in one call: their results, their summary, failures and resumption."""

import csv
import functools
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import invscat
from invscat.inversion import batched_linearization
from invscat.inversion.methods.back_propagation import BackPropagation
from invscat.inversion.methods.direct_sampling import DirectSampling
from invscat.learning.models.inference import LearnedMethod
from invscat.linalg.backend import use_single_thread
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball
from tests.rigs import TARGET, Tank
from tests.test_devices import use_gpu

SETUP = create_small_setup()
SCENES = invscat.simulate(
    np.stack([rasterize_ball(SETUP, value) for value in (1.2, 1.3, 1.4)]), SETUP, noise=0.02
)


@pytest.fixture
def scan_directory(tmp_path):
    for index, name in enumerate("abc"):
        invscat.write(SCENES.select_scene(index), tmp_path / "in" / f"{name}.h5")
    return tmp_path / "in"


def read_summary(directory):
    with Path(directory, "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def get_file_identities(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("*.h5")}


def test_calibrated_scans_on_two_workers_equal_single_runs(tmp_path, monkeypatch):
    tank = Tank()
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    reference = tank.write_scan(Path("in/empty.s12p"))
    scans = [tank.write_scan(Path(f"in/{seed}.s12p"), TARGET, seed) for seed in (1, 2)]
    options = {"reference": reference, "method": "bp"}
    rows = invscat.reconstruct_batch("in", "out", invscat.Pipeline(tank.to_config(), **options), workers=2)
    assert [(row.scan, row.error) for row in rows] == [(scan, None) for scan in scans]
    for row in rows:
        with use_single_thread():
            expected = invscat.reconstruct(row.scan, tank.to_config(), **options)
        np.testing.assert_allclose(invscat.read(row.output).permittivity, expected.permittivity, rtol=1e-6)
        assert row.report.verdict == expected.verdict
        assert row.output.with_suffix(".png").exists()


def record_batch_sizes(monkeypatch, method_type):
    batch_sizes = []
    prepare_solvers = method_type.prepare_solvers

    def record_call(self, problems, progress):
        batch_sizes.append(len(problems))
        return prepare_solvers(self, problems, progress)

    monkeypatch.setattr(method_type, "prepare_solvers", record_call)
    return batch_sizes


@functools.cache
def simulate_ring_scenes():
    """Return discs of different size, contrast and noise. One lacks some pairs, and one is unusable."""
    setup = invscat.load_setup("ring16")
    discs = [(1.3, 0.2), (2.0, 0.45), (1.6, 0.3), (1.5, 0.3), (1.8, 0.25)]
    scenes = [rasterize_ball(setup, value, radius=radius) for value, radius in discs]
    fields = np.stack(
        [
            invscat.simulate(scene, setup, noise=0.02 * (1 + index), seed=index).scattered
            for index, scene in enumerate(scenes)
        ]
    )
    fields[1, :, 2, :5] = np.nan
    fields[3] = 0
    return invscat.Measurement(fields, setup)


@pytest.mark.parametrize(
    ("method_type", "options"),
    [
        (BackPropagation, {"method": "bp"}),
        (DirectSampling, {"method": "dsm"}),
        (LearnedMethod, {"model": "general"}),
        (LearnedMethod, {"model": "geneisp-digits", "currents": True}),
    ],
)
def test_batched_scenes_equal_single_runs(method_type, options, monkeypatch):
    scenes = simulate_ring_scenes()
    pipeline = invscat.Pipeline(check=False, **options)
    batch_sizes = record_batch_sizes(monkeypatch, method_type)
    result = pipeline(scenes)
    assert batch_sizes == [3, 1]
    assert result.reports[3].has_finding("no-image")
    for index in range(3):
        expected = pipeline(scenes.select_scene(index))
        for name, image in expected.images.items():
            np.testing.assert_allclose(result.images[name][index], image, atol=2e-4)
        if expected.currents is not None:
            np.testing.assert_allclose(result.currents[index], expected.currents, atol=1e-5)
        assert result.reports[index].verdict == expected.verdict
        assert len(result.reports[index].history) == len(expected.reports[0].history)


def test_forward_solves_on_a_gpu_are_batched_and_equal_single_runs(monkeypatch):
    scenes = simulate_ring_scenes()
    fields = scenes.scattered[[2, 4]]
    solve = Mock(side_effect=batched_linearization.solve_basis_currents)
    monkeypatch.setattr(batched_linearization, "solve_basis_currents", solve)
    with use_gpu():
        pipeline = invscat.Pipeline(scenes.setup, model="general", check=False, device="cuda")
        batched_images = pipeline(fields).permittivity
        assert [len(call.args[1]) for call in solve.call_args_list] == [2]
        np.testing.assert_allclose(batched_images[1], pipeline(fields[1]).permittivity, atol=1e-3)
    cpu_images = invscat.reconstruct(fields, scenes.setup, model="general", check=False).permittivity
    assert compute_relative_error(batched_images, cpu_images) < 0.002


def test_scans_of_one_rig_in_a_directory_form_a_batch(scan_directory, tmp_path, monkeypatch):
    (scan_directory / "ab.npz").write_text("truncated")
    other_setup = create_small_setup(frequencies=[200e6])
    invscat.write(invscat.simulate(rasterize_ball(other_setup), other_setup), scan_directory / "d.h5")
    batch_sizes = record_batch_sizes(monkeypatch, DirectSampling)
    pipeline = invscat.Pipeline(method="dsm", check=False)
    rows = invscat.reconstruct_batch(scan_directory, tmp_path / "out", pipeline, workers=1)
    assert batch_sizes == [3, 1]
    assert [row.scan.name for row in rows if row.error] == ["ab.npz"]
    for row in (row for row in rows if not row.error):
        expected = pipeline(row.scan).images["indicator"]
        np.testing.assert_allclose(invscat.read(row.output).images["indicator"], expected, atol=1e-5)


def test_scene_that_fails_its_batch_does_not_discard_the_others():
    class FailingBackPropagation(BackPropagation):
        def prepare_solvers(self, problems, progress):
            if any(np.allclose(item.frequency_data[0].fields, SCENES.scattered[1, 0]) for item in problems):
                raise invscat.ConvergenceError("the solve failed.")
            return super().prepare_solvers(problems, progress)

    result = invscat.reconstruct(SCENES, method=FailingBackPropagation(), check=False)
    assert np.isnan(result.permittivity).any(axis=(1, 2)).tolist() == [False, True, False]


def test_conventions_are_tested_after_a_scene_without_an_object():
    scenes = simulate_ring_scenes()
    noise = np.random.default_rng(0).normal(0, 1e-3, (*scenes.setup.shape, 2)).view(complex)[..., 0]
    fields = np.stack([noise, scenes.scattered[4].conj()])
    measurement = invscat.Measurement(fields, scenes.setup, is_calibrated=True)
    with pytest.raises(invscat.InputError, match="check=False"):
        invscat.reconstruct(measurement, method="dsm")


def test_bad_scan_is_reported_and_the_others_are_kept(run_command, scan_directory):
    (scan_directory / "=1+1.npz").write_text("truncated")
    status, output, errors = run_command("reconstruct in --method bp --workers 1 --json -o out")
    records = json.loads(output)
    assert status == 3
    assert ["error" in record for record in records] == [True, False, False, False]
    assert "1 failed" in errors
    rows = read_summary("out")
    assert [row["scan"] for row in rows] == ["./=1+1.npz", "a.h5", "b.h5", "c.h5"]
    assert rows[0]["error"]
    for row, record in zip(rows[1:], records[1:], strict=True):
        assert float(row["misfit"]) == record["misfit"] == invscat.read(Path("out", row["result"])).misfit
        assert float(row["x"]) == pytest.approx(0.12, abs=0.05)


def test_killed_command_resumes(run_command, scan_directory, tmp_path):
    command_line = "reconstruct in --method dsm --workers 1 -o out"
    output = tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "invscat", *command_line.split()]) as process:
        while process.poll() is None and not (output / "a.h5.h5").exists():
            time.sleep(0.01)
        process.kill()
    finished = get_file_identities(output)
    assert 0 < len(finished) < 3
    assert run_command(command_line)[0] == 0
    assert finished.items() < get_file_identities(output).items()
    assert len(read_summary(output)) == len(list(output.glob("*.png"))) == 3


def test_batch_reuses_the_results_of_a_watch_until_a_scan_changes(scan_directory, tmp_path):
    output = tmp_path / "out"
    pipeline = invscat.Pipeline(method="dsm")
    list(invscat.watch(scan_directory, output, pipeline, idle=0))
    before = get_file_identities(output)
    shutil.copy(scan_directory / "a.h5", scan_directory / "b.h5")
    assert len(invscat.reconstruct_batch(scan_directory, output, pipeline, workers=1)) == 3
    assert dict(get_file_identities(output).items() - before.items()).keys() == {"b.h5.h5"}


@pytest.mark.parametrize("method", ["bp", "das"])
def test_each_scene_of_a_file_gets_its_own_result(method, tmp_path):
    setup = create_small_setup(frequencies=[200e6, 250e6, 300e6])
    scenes = invscat.simulate(np.stack([rasterize_ball(setup, radius=size) for size in (0.1, 0.2)]), setup)
    invscat.write(scenes, tmp_path / "scenes.h5")
    pipeline = invscat.Pipeline(method=method)
    rows = invscat.reconstruct_batch(tmp_path / "scenes.h5", tmp_path / "out", pipeline, workers=1)
    assert [row.output.name for row in rows] == ["scenes.h5.0000.h5", "scenes.h5.0001.h5"]
    stacked = invscat.reconstruct(scenes, method=method, workers=1)
    for name, images in pipeline(scenes).images.items():
        np.testing.assert_allclose(stacked.images[name], images, atol=1e-4)
        for row in rows:
            np.testing.assert_allclose(invscat.read(row.output).images[name], images[row.scene], atol=1e-4)


@pytest.mark.parametrize("options", ["", "--workers 1"])
def test_bad_scene_has_no_image_in_a_stacked_result(run_command, options):
    invscat.write(invscat.Measurement(SCENES.scattered * np.c_[[0, 1, 1]][..., None, None], SETUP), "d.h5")
    status, output, _ = run_command(f"reconstruct d.h5 --method bp {options} -o r.h5")
    result = invscat.read("r.h5")
    assert status == 3
    assert "scene 0: no image" in output
    assert np.isnan(result.permittivity).any(axis=(1, 2)).tolist() == [True, False, False]
    assert result.findings[0][0].startswith("the scattered fields are empty")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in -o image.h5", "give a directory as --output"),
        ("in/a.h5 -o out", "one scene"),
        ("in -o in", "would be read as scans"),
        ("in -o notes", "not an invscat summary table"),
        ("pairs -o out", "are one scan"),
        ("in --workers 0 -o out", "--workers 0"),
        ("--watch in --workers 2 -o out", "one scan at a time"),
    ],
)
def test_unusable_arguments_write_nothing(run_command, scan_directory, tmp_path, arguments, message):
    for path in (tmp_path / "notes" / "summary.csv", tmp_path / "pairs" / "tx1_rx2.s2p"):
        path.parent.mkdir()
        path.write_text("the user's own")
    expected_paths = set(tmp_path.rglob("*"))
    status, _, errors = run_command(f"reconstruct {arguments}")
    assert (status, message in errors) == (2, True)
    assert set(tmp_path.rglob("*")) == expected_paths
