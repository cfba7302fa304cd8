"""The manual's code blocks run as written, in the order of their page. `make docs` checks its links."""

import re
import shlex
import shutil
import subprocess
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import typer
from distributed.cli import dask_scheduler, dask_worker
from torch.distributed.run import parse_args as parse_torchrun_arguments

import invscat
from invscat.cli.app import app
from tests.manual import LATER_ROD, PAGES, ROOT, TUMOR_POSITION, read_code_blocks, write_input_files
from tests.radar_scans import compute_position_error
from tests.rigs import TUTORIAL_TARGET, compute_interior_mean

# These create the environment in which the tests run.
INSTALLATION_PROGRAMS = ("python3.14", "source", "pip")
# Each page with a block that can run has a test of its own below, which checks the outcome.
RUN_PAGES = {"tutorial", "batch", "change", "radar", "design", "formats", "setup"}
RUN_PAGES |= {"python", "learning", "uniaxial", "volumes"}


def read_commands(page):
    blocks = [block for block in read_code_blocks(page) if block.language == "sh" and not block.is_parse_only]
    return [command for block in blocks for command in block.split_commands()]


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    write_input_files(directory)
    return directory


@pytest.fixture
def run_page(input_directory, tmp_path, run_command, capsys):
    """Return a function that runs a page among the input files, and returns what each step printed."""

    def run_invscat(command):
        assert command[0] == "invscat"
        status, output, errors = run_command(shlex.join(command[1:]))
        assert status == 0, f"{shlex.join(command)}\n{errors}"
        return output

    def run_blocks(page):
        namespace = {}
        outputs = []
        for block in read_code_blocks(page):
            if block.language == "sh" and not block.is_parse_only:
                outputs += map(run_invscat, block.split_commands())
            elif block.language == "python":
                exec(block.text, namespace)
                outputs.append(capsys.readouterr().out)
            elif block.language == "toml" and block.text.startswith("# "):
                Path(block.text.split()[1]).write_text(block.text, encoding="utf-8")
        return outputs

    def run_blocks_after_init(page):
        if page != "tutorial.md":
            run_invscat(next(command for command in read_commands("tutorial.md") if command[1] == "init"))
        return run_blocks(page)

    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    return run_blocks_after_init


def parse_command(words):
    """Pass a command to its program's own parser, which raises for an unknown option or a bad value."""
    match words:
        case ["invscat", name, *arguments]:
            typer.main.get_command(app).commands[name].make_context(name, arguments)
        case ["torchrun", *arguments]:
            options = parse_torchrun_arguments(arguments)
            parse_command([options.training_script, *options.training_script_args])
        case ["dask", name, *arguments]:
            {"scheduler": dask_scheduler, "worker": dask_worker}[name].main.make_context(name, arguments)
        case ["make", *arguments]:
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        case ["python", "-m", module, *_]:
            assert find_spec(module)
        case _:
            assert words[0] in INSTALLATION_PROGRAMS


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_blocks_and_sentences_parse(page):
    blocks = [block for block in read_code_blocks(page) if block.language == "sh"]
    text = PAGES[page].read_text(encoding="utf-8")
    inline_commands = re.findall(r"`((?:invscat [a-z]|python -m |make )[^`]*)`", text)
    for block in blocks:
        for words in block.split_commands():
            parse_command(words)
    for command in inline_commands:
        parse_command(shlex.split(command))


def test_every_page_with_runnable_blocks_has_a_test():
    runnable_pages = {
        Path(page).stem
        for page in PAGES
        for block in read_code_blocks(page)
        if block.language in ("sh", "python", "toml") and not block.is_parse_only
    }
    assert runnable_pages == RUN_PAGES | {"README"}


def test_readme_commands_are_those_of_the_tutorial():
    commands = read_commands("README.md")
    assert len(commands) == 3
    assert commands == [command for command in read_commands("tutorial.md") if command in commands]


def test_tutorial_finds_the_target_and_writes_a_report(run_page):
    output = "".join(run_page("tutorial.md"))
    assert "nothing looks wrong" in output
    assert "orientation confirmed" in output
    result = invscat.read("image.h5")
    assert len(result.objects) == 1
    assert compute_interior_mean(result, TUTORIAL_TARGET) < 10
    assert all(Path(name).is_file() for name in ("scan.png", "check.png", "image.png", "report.html"))


def test_batch_page_images_a_directory(run_page):
    run_page("batch.md")
    assert len(invscat.read("images/1.s12p.h5").objects) == 1
    assert "1.s12p" in Path("images/summary.csv").read_text(encoding="utf-8")


def test_change_page_finds_the_rise_in_permittivity(run_page):
    run_page("change.md")
    for name in ("change.h5", "change-from-rod.h5"):
        result = invscat.read(name)
        assert compute_position_error(result, (LATER_ROD["x"], LATER_ROD["y"])) < LATER_ROD["radius"]
        assert result.objects[0].permittivity_change > 0


def test_radar_page_locates_the_tumor(run_page):
    run_page("radar.md")
    assert compute_position_error(invscat.read("tumour.h5"), TUMOR_POSITION) < 0.005


def test_design_page_ranks_transmitters(run_page):
    [output] = run_page("design.md")
    one_error, two_error = map(float, re.findall(r"^\W*[12]\s+([\d.]+)", output, re.M))
    assert two_error < one_error


def test_formats_page_images_a_fresnel_file(run_page):
    run_page("formats.md")
    assert invscat.read("foam.h5").objects[0].permittivity == pytest.approx(2, rel=0.25)


def test_setup_page_has_ring16_a_tank_and_a_ground_survey():
    ring, tank, ground = (
        invscat.load_setup(tomllib.loads(block.text)) for block in read_code_blocks("setup.md")
    )
    assert ring.replace(background={}) == invscat.load_setup("ring16")
    assert (tank.environment.boundary, ground.environment.boundary) == ("circle", "plane")


def test_python_page_runs(run_page):
    verdict_line, _, history_line, table, gradient_line = run_page("python.md")
    assert verdict_line.startswith("consistent")
    assert history_line.startswith("converged")
    assert "blank" in table
    assert gradient_line == "torch.Size([3, 48, 48])\n"


@pytest.mark.usefixtures("fast_validation")
def test_learning_page_uses_and_trains_a_model(run_page):
    run_page("learning.md")
    assert "general" in invscat.read("image.h5").method
    assert invscat.load_model("mine.safetensors").card.setup.transmitters.count == 1


def test_uniaxial_page_separates_the_components(run_page):
    run_page("uniaxial.md")
    result = invscat.read("image.h5")
    assert result.permittivity_x[12:20, 14:16].mean() == pytest.approx(1.5, rel=0.1)
    assert result.permittivity_z[12:20, 14:16].mean() == pytest.approx(2, rel=0.1)


def test_volumes_page_locates_the_cube(run_page):
    run_page("volumes.md")
    volume = invscat.read("volume.h5").permittivity
    assert np.load("cube.npz")["permittivity"].flat[volume.argmax()] > 1
    assert Path("beside.png").is_file()
    assert Path("volume.vti").is_file()
