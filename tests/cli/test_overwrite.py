"""Which existing files a command replaces."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy.io import savemat

import invscat
from invscat.io import filesystem

RECONSTRUCT = "reconstruct data.h5 --method bp"
SIMULATE = "simulate scene.npz --setup rig.toml"


def read_directory():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def record_replacements(monkeypatch, picture_path):
    """Return a list that gets each replaced file's name, and whether `picture_path` existed at that time."""
    replace_path = Path.replace
    replacements = []

    def record_replacement(source, target):
        replacements.append((target.name, picture_path.exists()))
        return replace_path(source, target)

    monkeypatch.setattr(Path, "replace", record_replacement)
    return replacements


def assert_refused(run_command, command_line, message="--overwrite"):
    expected = read_directory()
    status, _, errors = run_command(command_line)
    assert (status, message in errors) == (2, True), errors
    assert read_directory() == expected


@pytest.mark.parametrize(
    ("command_line", "name"),
    [
        (f"{RECONSTRUCT} -o foam.h5", "foam.png"),
        ("plot rig.toml", "rig.png"),
        ("export scene.npz", "scene.vti"),
        ("train --setup rig.toml --steps 1", "rig.png"),
        ("benchmark cylinders --count 1 --methods blank -o table.md", "table.png"),
        ("benchmark cylinders --count 1 --methods blank -o table.md", "table.md"),
        ("dataset rods --setup rig.toml --count 1 -o set.h5", "set.h5"),
        ("calibrate data.h5 -o fields.h5", "fields.h5"),
        ("demo -o .", "demo-measurement.h5"),
    ],
)
def test_foreign_file_is_kept(run_command, command_line, name):
    Figure().savefig(name, format="png")
    assert_refused(run_command, command_line)


def test_demo_keeps_a_measurement_of_another_scene(run_command):
    Path("data.h5").rename("demo-measurement.h5")
    assert_refused(run_command, "demo -o .")


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".mat"])
def test_file_of_another_kind_needs_overwrite(run_command, suffix):
    for _ in range(2):
        assert run_command(f"{SIMULATE} -o raw{suffix}")[0] == 0
    assert_refused(run_command, f"{RECONSTRUCT} -o raw{suffix}")
    assert run_command(f"{RECONSTRUCT} -o raw{suffix} --overwrite")[0] == 0
    assert run_command(f"{RECONSTRUCT} -o raw{suffix}")[0] == 0
    with pytest.raises(invscat.InputError, match="overwrite=True"):
        invscat.write(invscat.read("data.h5"), f"raw{suffix}")


@pytest.mark.parametrize(
    ("command_line", "name"),
    [("plot rig.toml", "rig.png"), ("export scene.npz", "scene.vti"), (f"{SIMULATE} -o a.npz", "a.npz")],
)
def test_own_output_is_replaced_unless_write_protected(run_command, command_line, name):
    assert [run_command(command_line)[0] for _ in range(2)] == [0, 0]
    Path(name).chmod(0o444)
    assert_refused(run_command, command_line, "write-protected")
    assert run_command(f"{command_line} --overwrite")[0] == 0


def test_simulate_keeps_measured_fields_that_differ_from_its_own_output(run_command):
    simulated = invscat.read("data.h5")
    invscat.write(invscat.Measurement(simulated.scattered, simulated.setup), "measured.h5")
    np.savez_compressed("compressed.npz", scattered=simulated.scattered)
    np.savez("annotated.npz", scattered=simulated.scattered, temperature=20)
    savemat("matlab.mat", {"scattered": simulated.scattered})
    with Path("matlab.mat").open("r+b") as file:
        file.write(b"MATLAB 5.0 MAT-file, Platform: GLNXA64")
    for name in ("measured.h5", "compressed.npz", "annotated.npz", "matlab.mat"):
        assert_refused(run_command, f"{SIMULATE} -o {name}")
        assert run_command(f"{SIMULATE} -o {name} --overwrite")[0] == 0


def test_input_is_kept_with_overwrite(run_command):
    assert_refused(run_command, f"{RECONSTRUCT} -o data.h5 --overwrite", "also an input")


def test_untagged_picture_is_identified_by_its_layout(run_command):
    assert run_command(f"{RECONSTRUCT} -o rig.h5")[0] == 0
    metadata = PngInfo()
    with Image.open("rig.png") as image:
        metadata.add_text("Software", image.info["Software"])
        image.copy().save("rig.png", pnginfo=metadata, dpi=image.info["dpi"])
    assert_refused(run_command, "plot rig.toml")
    assert run_command(f"{RECONSTRUCT} -o rig.h5")[0] == 0


def test_old_picture_is_deleted_before_the_result_is_replaced(run_command, monkeypatch):
    assert run_command(f"{RECONSTRUCT} -o a.h5")[0] == 0
    replacements = record_replacements(monkeypatch, Path("a.png"))
    assert run_command(f"{RECONSTRUCT} -o a.h5")[0] == 0
    assert replacements == [("a.h5", False), ("a.png", False)]


@pytest.mark.usefixtures("fast_validation")
def test_old_loss_curve_is_deleted_before_the_model_is_replaced(run_command, small_dataset, monkeypatch):
    command_line = f"train '{small_dataset.path}' --steps 2 --architecture width=16,blocks=0 -o a.safetensors"
    assert run_command(command_line)[0] == 0
    replacements = record_replacements(monkeypatch, Path("a.png"))
    assert run_command(command_line)[0] == 0
    assert replacements[-2:] == [("a.safetensors", False), ("a.png", False)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE and SIGKILL")
@pytest.mark.parametrize(("preamble", "expected_count"), [("pass", 0), ("del os.O_TMPFILE", 1)])
def test_kill_leaves_no_partial_file_past_the_next_write(tmp_path, preamble, expected_count):
    code = (
        f"import os, pathlib, sys; from invscat.io.filesystem import open_atomic; {preamble}\n"
        "with open_atomic(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.h5"]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == expected_count
    with filesystem.open_atomic(tmp_path / "a.h5"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
