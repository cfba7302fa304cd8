"""The commands from their arguments to their files and exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import matplotlib.image
import numpy as np
import pytest

import invscat
from invscat.physics import lippmann_schwinger
from tests.cases import create_core_mask, create_small_setup, rasterize_ball
from tests.rigs import Tank


def test_reconstruct_writes_the_image_and_its_picture(run_command):
    status, output, _ = run_command("reconstruct data.h5 -o image.h5 --json")
    report = json.loads(output)
    assert (status, report["method"], report["verdict"]) == (0, "gauss-newton", "consistent")
    assert report["misfit"] < report["expected_misfit"] < 0.04
    with h5py.File("image.h5") as file:
        core_values = file["permittivity"][()][create_core_mask(create_small_setup())]
        assert np.median(core_values) == pytest.approx(1.6, rel=0.03)
        assert file["x"][0] == pytest.approx(-0.5 + 1 / 64)
    assert matplotlib.image.imread("image.png").std() > 0.1
    assert "consistent" in run_command("info image.h5")[1]


def test_batched_data_give_a_json_list_and_status_zero(run_command):
    np.savez("many.npz", scattered=np.array([invscat.read("data.h5").scattered] * 2))
    status, output, _ = run_command(
        "reconstruct many.npz --setup rig.toml --method bp --frequencies 3e8 --json -o r.npz"
    )
    assert (status, [report["verdict"] for report in json.loads(output)]) == (0, ["inconsistent"] * 2)
    with np.load("r.npz") as stored:
        assert stored["permittivity"].shape == (2, 32, 32)


def test_inconsistent_result_is_written_and_fails_only_with_auto(run_command):
    Path("tight.toml").write_text(
        Path("rig.toml").read_text() + "[bounds]\npermittivity = [1, 1.05]\nconductivity = [0, 0]"
    )
    assert run_command("reconstruct data.h5 --setup tight.toml --no-check -o r.h5")[0] == 3
    assert invscat.read("r.h5").verdict == "inconsistent"
    assert run_command("reconstruct data.h5 --setup tight.toml --method bp -o r.h5")[0] == 0
    assert invscat.read("r.h5").verdict == "inconsistent"


def test_failed_solve_has_status_three(run_command, monkeypatch):
    monkeypatch.setattr(lippmann_schwinger, "_MAX_ITERATIONS", 1)
    status, _, errors = run_command(
        "simulate scene.npz --setup rig.toml --precision double --cells 200 -o d.h5"
    )
    assert (status, "residual" in errors, Path("d.h5").exists()) == (3, True, False)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("reconstruct gone.h5 -o r.h5", "gone.h5: there is no such file"),
        ("reconstruct data.h5 -o ./data.h5", "also an input"),
        ("reconstruct data.h5 -o r.txt", "suffix"),
        ("reconstruct data.h5 -o data.h5/r.h5", "not a directory that can be written to"),
        ("reconstruct scene.npz --setup rig.toml -o r.h5", "scene.npz: this is an image"),
        ("reconstruct data.h5 --setup ring16 -o r.h5", "data.h5: it holds"),
        ("reconstruct data.h5 --method magic -o r.h5", "unknown method"),
        ("reconstruct data.h5 --anisotropy some -o r.h5", "unknown anisotropy"),
        ("reconstruct data.h5 --frequencies 0.3 -o r.h5", "no data at 0.3 Hz"),
        ("reconstruct data.h5 --frequencies low -o r.h5", "hertz"),
        ("reconstruct data.h5 --size 4 -o r.h5", "inside the domain"),
        ("reconstruct data.h5 --time-convention +jwt -o r.h5", "data.h5: the fields are conjugated"),
        ("simulate scene.npz --setup ring99 -o d.h5", "ring99: no such setup"),
        ("simulate scene.npz --setup scene.npz -o d.h5", "not a text file"),
        ("simulate scene.npz --setup rig.toml -o scene.npz", "also an input"),
        ("simulate data.h5 --setup rig.toml -o d.h5", "not a scene"),
        ("reconstruct data.h5 --steps 0 -o r.h5", "--steps is 0"),
        ("reconstruct data.h5 --idle 1 -o r.h5", "--watch"),
        ("reconstruct --watch . -o .", "as --output"),
        ("calibrate data.h5 --reference a.s2p --reference b.s2p -o r.h5", "Give it once"),
        ("design --setup rig.toml --permittivity 2", "lowest and highest"),
        ("design --setup rig.toml -k 11", "--most 11"),
        ("plot data.h5 --scene 4", "no scene 4"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(run_command, command_line, message):
    expected_files = {path: path.read_bytes() for path in Path().iterdir()}
    status, output, errors = run_command(command_line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected_files


@pytest.mark.parametrize(
    ("name", "kind"),
    [("data.h5", "measurement"), ("scene.npz", "image"), ("rig.toml", "setup"), ("sphere1", "setup")],
)
def test_info_and_plot_accept_every_kind_of_file(run_command, name, kind):
    assert json.loads(run_command(f"info {name} --json")[1])["kind"] == kind
    assert run_command(f"plot {name} -o picture.svg")[0] == 0
    assert "<svg" in Path("picture.svg").read_text()


def test_volume_is_drawn_as_slices_in_meters():
    setup = create_small_setup("3d")
    figure = invscat.plot(
        invscat.reconstruct(invscat.simulate(rasterize_ball(setup, 1.1), setup), method="bp")
    )
    assert [axes.get_title() for axes in figure.axes[:3]] == [
        f"permittivity at {plane} m" for plane in ("x = 0.125", "y = -0.0417", "z = 0.0417")
    ]
    assert figure.axes[0].get_xlim() == pytest.approx((-0.5, 0.5))
    assert "misfit" in figure.get_suptitle()


def test_demo_is_consistent_and_writes_its_picture(run_command):
    status, output, _ = run_command("demo -o out")
    assert (status, output.split(":")[0]) == (0, "consistent")
    assert Path("out/demo-result.png").exists()


def test_summary_names_the_iteration_count_and_stop_reason(run_command):
    assert (
        "iteration 3: max-iterations" in run_command("reconstruct data.h5 --method csi --steps 3 -o r.h5")[1]
    )


def test_findings_name_options_in_text_json_and_picture(run_command, monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "svg.fonttype", "none")
    Tank().write_scan(Path("scan.s12p"))
    command_line = "info scan.s12p"
    outputs = [run_command(f"{command_line} {option}")[1] for option in ("--json", "-o picture.svg")]
    for text in (*outputs, Path("picture.svg").read_text()):
        assert "--reference" in text
        assert "reference=" not in text


@pytest.mark.parametrize(
    ("arguments", "expected_word"), [([], "reconstruct"), (["reconstruct"], "twofold-som")]
)
def test_help_loads_no_numerical_library(arguments, expected_word):
    command = [sys.executable, "-X", "importtime", "-m", "invscat", *arguments, "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert expected_word in process.stdout
    assert "torch" not in process.stderr
    assert "numpy" not in process.stderr


def test_dataset_train_reconstruct_and_benchmark_in_sequence(run_command):
    assert run_command("dataset general --setup rig.toml --count 20 --permittivity 1.2,1.8 -o set.h5")[0] == 0
    assert (
        run_command("train set.h5 --steps 3 --batch 8 --architecture width=16,blocks=0 -o m.safetensors")[0]
        == 0
    )
    assert json.loads(run_command("info m.safetensors --json")[1])["recipe"]["data"]["permittivity"] == [
        1.2,
        1.8,
    ]
    assert run_command("plot set.h5 --scene 19")[0] == 0
    run_command("simulate scene.npz --setup rig.toml --noise 0.05 -o own.h5")
    status, output, _ = run_command(
        "reconstruct own.h5 --model m.safetensors --no-update --json -o image.npz"
    )
    assert (status, json.loads(output)["verdict"]) == (0, "inconsistent")
    assert "uncertainty" in np.load("image.npz")
    status, output, _ = run_command(
        "benchmark set.h5 --methods bp,m.safetensors:network --count 2 --workers 1 --json -o t.md"
    )
    assert (status, len(json.loads(output))) == (0, 2)
    assert "| bp |" in Path("t.md").read_text()
    status, _, errors = run_command("reconstruct own.h5 --model digits -o refused.npz")
    assert (status, "frequency 2e+08 Hz" in errors, Path("refused.npz").exists()) == (2, True, False)
