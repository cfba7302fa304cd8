import json
import threading

import numpy as np
import pytest

import invscat
from invscat.api import watch
from tests.rigs import TARGET, Tank, write_setup

TANK = Tank()


def test_partial_scan_is_reconstructed_once_it_is_complete(tmp_path):
    scan_bytes = TANK.write_scan(tmp_path / "complete.s12p", TARGET, 1).read_bytes()
    (tmp_path / "in").mkdir()
    scan = tmp_path / "in" / "a.s12p"
    scan.write_bytes(scan_bytes[:5000])
    pipeline = invscat.Pipeline(TANK.to_config(), reference=TANK.create_scan(), method="bp")
    threading.Timer(0.4, scan.write_bytes, [scan_bytes]).start()
    (event,) = invscat.watch(scan.parent, tmp_path / "out", pipeline, idle=0.2)
    assert (invscat.read(event.output).permittivity == pipeline(scan).permittivity).all()
    assert event.output.with_suffix(".png").exists()


def test_invalid_scans_are_reported_and_finished_scans_are_skipped(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_INCOMPLETE_SCAN_TIMEOUT_SECONDS", 0.1)
    (tmp_path / "in").mkdir()
    write_setup(tmp_path / "rig.toml", TANK.to_config())
    TANK.write_scan(tmp_path / "in" / "empty.s12p")
    (tmp_path / "in" / "bad.s12p").write_text("no numbers")
    (tmp_path / "in" / "notes.docx").write_text("not a scan")
    TANK.write_scan(tmp_path / "in" / "good.s12p", TARGET, 1)
    command_line = "reconstruct --watch in --setup rig.toml --reference in/empty.s12p --method bp -o out"
    for expected_errors in ({"in/bad.s12p": True, "in/good.s12p": False}, {"in/bad.s12p": True}):
        status, output, _ = run_command(f"{command_line} --idle 0.2 --json")
        records = map(json.loads, output.splitlines())
        assert status == 0
        assert {record["scan"]: "error" in record for record in records} == expected_errors


@pytest.fixture
def scan_directory(tmp_path):
    (tmp_path / "in").mkdir()
    TANK.write_scan(tmp_path / "in" / "a.s12p", TARGET, 1)
    TANK.write_scan(tmp_path / "empty.s12p")
    return tmp_path / "in"


def run_watch(directory, method="bp", **options):
    pipeline = invscat.Pipeline(TANK.to_config(), reference=directory.parent / "empty.s12p", method=method)
    return list(invscat.watch(directory, directory.parent / "out", pipeline, idle=0.05, **options))


def test_result_is_reused_only_for_equal_content_and_options(scan_directory, tmp_path):
    (event,) = run_watch(scan_directory)
    event.scan.touch()
    event.output.with_suffix(".png").unlink()
    assert run_watch(scan_directory) == []
    assert event.output.with_suffix(".png").exists()
    assert [event.result.method for event in run_watch(scan_directory, "dsm")] == ["dsm"]
    with (tmp_path / "empty.s12p").open("a") as file:
        file.write("! another reference\n")
    assert [event.result.method for event in run_watch(scan_directory, "dsm")] == ["dsm"]


def test_result_of_another_directory_is_archived(scan_directory, tmp_path):
    (tmp_path / "other").mkdir()
    TANK.write_scan(tmp_path / "other" / "a.s12p", TARGET, 2)
    (first,) = run_watch(scan_directory)
    (second,) = run_watch(tmp_path / "other")
    (archived_path,) = (tmp_path / "out").glob("a.s12p.*.h5")
    assert (invscat.read(archived_path).permittivity == first.result.permittivity).all()
    assert (invscat.read(second.output).permittivity == second.result.permittivity).all()


def test_foreign_file_in_the_output_directory_needs_overwrite(scan_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_INCOMPLETE_SCAN_TIMEOUT_SECONDS", 0)
    picture_path = tmp_path / "out" / "a.s12p.png"
    picture_path.parent.mkdir()
    picture_path.write_bytes(b"photograph")
    (event,) = run_watch(scan_directory)
    assert "`overwrite=True`" in str(event.error)
    assert picture_path.read_bytes() == b"photograph"
    assert run_watch(scan_directory, overwrite=True)[0].error is None
    assert picture_path.read_bytes().startswith(b"\x89PNG")


def test_method_instance_is_identified_by_its_options(scan_directory):
    methods = [invscat.ContrastSourceInversion(max_iterations=count) for count in (1, 1, 2)]
    assert [len(run_watch(scan_directory, method)) for method in methods] == [1, 0, 1]


def test_result_of_a_user_function_is_never_reused(scan_directory):
    state = {}

    def estimate_uniform(problem):
        return np.full(problem.grid.shape, state["permittivity"])

    for permittivity in (20.0, 21.0):
        state["permittivity"] = permittivity
        (event,) = run_watch(scan_directory, estimate_uniform)
        assert np.median(invscat.read(event.output).permittivity) == pytest.approx(permittivity)
