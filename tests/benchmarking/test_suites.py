"""`benchmark` on the papers' tables, at a size that takes seconds."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import invscat
from examples.own_method import born
from invscat.benchmarking import uniaxial_protocol
from invscat.benchmarking.case import Case
from invscat.benchmarking.formatting import format_markdown
from invscat.benchmarking.suites import artifact_cache
from invscat.benchmarking.suites.artifact_cache import ArtifactCache
from invscat.benchmarking.suites.definitions import TABLES, Entry
from invscat.benchmarking.suites.job_planner import JobPlanner
from invscat.benchmarking.suites.size_presets import (
    ABLATION_METHOD,
    SIZE_PRESETS,
    DatasetKey,
    MethodKey,
    SizePreset,
)
from tests.cases import get_data_path

TINY_TRAINING = {
    "steps": 2,
    "batch": 4,
    "architecture": {"components": 8, "width": 8, "depth": 0, "channels": 0, "nodes": 3},
}


@pytest.fixture
def run_benchmark(monkeypatch, tmp_path, fast_validation):
    """`benchmark` with a tiny size preset, and without the cases of 2D digits or of 30% noise and more."""
    training_sets = {key: {"count": 20} for key in SIZE_PRESETS["quick"].training_sets}
    training_sets[DatasetKey("modelnet", 1)] = {"cells": 25}
    tiny_preset = SizePreset(
        training_sets=training_sets,
        default_test_count=2,
        iteration_limits={MethodKey("som"): 5},
        training_options={
            MethodKey("geneisp"): TINY_TRAINING,
            MethodKey(ABLATION_METHOD): TINY_TRAINING,
            MethodKey("bp-dsm"): {"steps": 2, "architecture": {"channels": 2}},
        },
    )
    monkeypatch.setitem(SIZE_PRESETS, "quick", tiny_preset)
    for name, table in TABLES.items():
        cases = tuple(case for case in table.cases if case.scenes != "digits" and case.noise < 0.3)
        monkeypatch.setitem(TABLES, name, replace(table, cases=cases))
    return partial(invscat.benchmark, work=tmp_path, workers=1)


def test_table_has_every_row_and_resumes_after_an_interruption(run_benchmark, monkeypatch, tmp_path):
    monkeypatch.delenv("INVSCAT_DATA", raising=False)
    started_jobs = []
    store_reconstructions = ArtifactCache.store_reconstructions

    def interrupt_third_job(cache, job):
        started_jobs.append(job)
        if len(started_jobs) == 3:
            raise KeyboardInterrupt
        store_reconstructions(cache, job)

    monkeypatch.setattr(ArtifactCache, "store_reconstructions", interrupt_third_job)
    methods = ["blank", "som", "geneisp", "pgan"]
    with pytest.raises(KeyboardInterrupt):
        run_benchmark("table2", methods)
    # The second run fails if it trains again.
    monkeypatch.setattr(artifact_cache, "train", None)
    rows = run_benchmark("Table2", methods, also=[born], output=tmp_path / "t.md")
    assert len(started_jobs) == len(set(started_jobs)) + 1 == 7
    rows_by_method = {row.method: row for row in rows if (row.scenes, row.transmitters) == ("cylinders", 16)}
    assert rows_by_method["born"].error < 0.8 * rows_by_method["blank"].error
    assert rows_by_method["geneisp"].budget == "2 steps of 4, on 20 scenes"
    assert rows_by_method["som"].budget == "5 steps"
    assert rows_by_method["Gs-SOM"].error == 0.023
    assert rows_by_method["Gs-SOM"].published
    assert rows_by_method["GenEISP, later version, second-hand"].error == 0.020
    text = (tmp_path / "t.md").read_text()
    assert "| pgan | not run: it is beyond this size |" in text
    assert "| born | not run: it needs the Fresnel files |" in text


def test_only_geneisp_has_its_own_model_for_four_transmitters():
    planner = JobPlanner(SIZE_PRESETS["full"], None, None)
    case = Case("digits", 4, 0.05)
    ring = invscat.load_setup("ring16")
    (mlp_job,) = planner.plan_trainings(Entry("geneisp-mlp"), case)
    assert mlp_job.options["setup"] == ring
    planner = replace(planner, size=SIZE_PRESETS["laptop"])
    (job,) = planner.plan_trainings(Entry("geneisp"), case)
    assert job.options["setup"] == ring.with_transmitters(np.array([0, 4, 8, 12]))
    assert (job.dataset.name, job.dataset.options["count"]) == ("digits-16.20000", 20_000)
    assert planner.get_shipped_model(Entry("geneisp"), Case("digits", 8, 0.05)) == "geneisp-digits"


def test_noise_draws_give_standard_deviations(run_benchmark):
    rows = run_benchmark("table5", ["geneisp"], also={"bp": invscat.BackPropagation()})
    _, bp_row, published_row = [row for row in rows if row.transmitters == 16]
    assert 0 < bp_row.error_sd < 0.05 * bp_row.error
    assert sum(bp_row.verdicts.values()) == 2
    assert "0.021 (sd 9.0e-06)" in format_markdown([published_row])


def test_uniaxial_table_trains_a_model_for_each_seed(run_benchmark, monkeypatch):
    table = TABLES["uniaxial-seeds"]
    monkeypatch.setitem(TABLES, "uniaxial-seeds", replace(table, cases=table.cases[::2]))
    monkeypatch.setattr(uniaxial_protocol, "_TRAINING_SCENE_COUNT", 20)
    rows = run_benchmark("uniaxial-seeds", ["bp-dsm", "blank"])
    assert [row.scenes for row in rows] == ["tm-1.5-2-seen"] * 6 + ["tm-1.5-2-unseen"] * 6
    assert len({row.error for row in rows[:3]}) == 3
    assert rows[3].method == "blank"
    assert rows[3].ssim == pytest.approx(0.02, abs=0.02)
    assert "| BP-DSM U-Net (published) | 0.0477 | 0.940 |" in format_markdown(rows)


def test_modelnet_table_scores_the_current_content_of_its_file(run_benchmark, monkeypatch, tmp_path):
    monkeypatch.delenv("INVSCAT_DATA", raising=False)
    assert {row.not_run for row in run_benchmark("modelnet")} == {"it needs ModelNet10"}
    path = tmp_path / "cubes.npz"
    cubes = np.zeros((3, 25, 25, 25), bool)
    for index, start in enumerate((4, 6, 8)):
        cubes[index, 4:8, 4:8, start : start + 4] = True
    np.savez(path, X_train=cubes[:2], X_test=cubes[2:])
    blank_row, mean_row, later_row = run_benchmark("modelnet", ["blank", "mean"], modelnet=path)
    assert "second-hand, scalar 3D, on ShapeNet (published) | 0.064 | 0.762 |" in format_markdown([later_row])
    assert blank_row.iou == 0
    assert (mean_row.iou, mean_row.count) == (2 / 8, 1)
    np.savez(path, X_train=cubes[:2], X_test=cubes[2:, ::-1])
    assert run_benchmark("modelnet", ["mean"], modelnet=path)[0].iou == 0


def test_network_suffix_selects_its_own_entry(run_benchmark, monkeypatch):
    monkeypatch.delenv("INVSCAT_DATA", raising=False)
    assert [row.method for row in run_benchmark("modelnet", "Direct:network")] == ["direct:network"]
    assert [row.method for row in run_benchmark("modelnet", "direct")] == ["direct"]


def test_fresnel_case_is_scored_against_both_ground_truths(run_benchmark):
    rows = run_benchmark("table4", also=["blank", "digits"], fresnel=get_data_path("fresnel"))
    assert [row.scenes for row in rows] == ["fresnel, drawings"] * 6 + ["fresnel, fitted"] * 5
    assert rows[5].not_run == "it was trained for another setup"
    assert len({row.error for row in rows[:4]}) == 4
    assert rows[4].error == pytest.approx(0.19, abs=0.01)


def test_changed_fresnel_files_invalidate_the_cache(run_benchmark, tmp_path):
    directory = shutil.copytree(get_data_path("fresnel"), tmp_path / "fresnel", copy_function=shutil.copyfile)

    def compute_error():
        rows = run_benchmark("table2", ["bp"], fresnel=directory)
        return next(row.error for row in rows if row.scenes.startswith("fresnel") and not row.published)

    original_error = compute_error()
    shutil.copyfile(directory / "FoamDielIntTM.exp", directory / "FoamDielExtTM.exp")
    assert compute_error() > original_error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocols": ["table2", "digits"]}, "tables alone"),
        ({"count": 3}, "tables alone"),
        ({"size": "huge"}, "quick, laptop, full"),
        ({"also": ["bp"]}, "another name"),
        ({"methods": ["magic"]}, "no such model"),
        ({"protocols": "cylinders", "size": "quick"}, "have a size"),
        ({"fresnel": "nowhere"}, "no such file"),
    ],
)
def test_invalid_arguments_raise_and_write_nothing(options, message, tmp_path):
    arguments = {"protocols": "table2", "work": tmp_path} | options
    with pytest.raises(invscat.InputError, match=message):
        invscat.benchmark(**arguments)
    assert not list(tmp_path.iterdir())
