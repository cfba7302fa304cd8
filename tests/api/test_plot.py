"""Figures and VTK exports."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import invscat
from invscat.plotting.fit_charts import create_fields_chart
from invscat.plotting.method_comparison import create_comparison_figure
from invscat.problem.result import IterationRecord
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup(
    "3d", domain={"size": [1.0, 0.75, 0.5], "cells": [12, 9, 6], "center": [0, 0.1, 0.2]}
)
TRUTH = rasterize_ball(SETUP, 1.3, radius=0.18)
EXPORTED_NAMES = ["permittivity", "conductivity", "uncertainty", "verdict_inconsistent"]


@pytest.fixture(scope="module")
def result():
    return invscat.reconstruct(invscat.simulate(np.array([TRUTH, TRUTH[::-1]]), SETUP), method="bp")


def test_slices_of_result_and_truth_intersect_in_the_object(result, tmp_path):
    figure = invscat.plot(result, tmp_path / "a.png", truth=rasterize_ball(SETUP, 1.3, cells=24, radius=0.18))
    titles = [axes.get_title() for axes in figure.axes if axes.get_title()]
    result_titles = titles[:3]
    truth_titles = titles[4:7]
    assert [f"true {title}" for title in result_titles] == truth_titles
    assert [float(title.split()[-2]) for title in result_titles] == pytest.approx(
        [0.12, 0.03, 0.25], abs=0.03
    )
    (surface,) = next(
        axes for axes in figure.axes if axes.get_title().startswith("true isosurface at 1.1")
    ).collections
    assert len(surface.get_facecolor()) > 100


@pytest.mark.parametrize(
    "volume", [np.ones((4, 4, 4)), np.arange(1.0, 5).reshape(1, 1, 4), 2 - (TRUTH > 1.1)]
)
def test_uniform_thin_and_negative_contrast_volumes_are_drawn(volume):
    assert len(invscat.plot(volume).axes) == 4


def test_comparison_omits_scenes_that_a_method_skipped():
    figure = create_comparison_figure([("case", {"truth": np.array([TRUTH, TRUTH]), "slow": TRUTH[None]})])
    assert [len(axes.images) for axes in figure.axes[:4]] == [1, 1, 1, 0]


def read_vtk(path):
    """Decode VTK's appended raw data: each array follows its size in bytes."""
    header, _, appended_data = path.read_bytes().partition(b"<AppendedData")
    root = ElementTree.fromstring(header + b"</VTKFile>")
    raw = appended_data.partition(b"_")[2]
    arrays = {}
    for item in root.iter("DataArray"):
        start = int(item.get("offset"))
        size = int.from_bytes(raw[start : start + 8], "little")
        arrays[item.get("Name")] = np.frombuffer(raw[start + 8 : start + 8 + size], item.get("type").lower())
    return {key: np.array(text.split(), float) for key, text in root[0].attrib.items()}, arrays


def test_export_has_the_grid_the_values_and_the_verdict(result, tmp_path):
    invscat.write(result, tmp_path / "a.h5")
    invscat.export(tmp_path / "a.h5", tmp_path / "a.vti", scene=1)
    grid, arrays = read_vtk(tmp_path / "a.vti")
    assert grid["WholeExtent"].tolist() == [0, 11, 0, 8, 0, 5]
    assert grid["Origin"] == pytest.approx([result.x[0], result.y[0], result.z[0]])
    assert grid["Spacing"] == pytest.approx([1 / 12] * 3)
    assert np.array_equal(arrays["permittivity"], result.permittivity[1].ravel())
    assert list(arrays) == EXPORTED_NAMES
    invscat.export(TRUTH[2], tmp_path / "b.vti")
    assert np.array_equal(read_vtk(tmp_path / "b.vti")[1]["permittivity"], TRUTH[2].ravel())


def test_invalid_item_raises_and_writes_nothing(result, tmp_path):
    for call, message in [
        (lambda: invscat.export(result.measurements[0], tmp_path / "a.vti"), "no image"),
        (lambda: invscat.export(result, tmp_path / "a.vtk"), "End the name in .vti"),
        (lambda: invscat.export(result, tmp_path / "a.vti", scene=2), "no scene 2"),
        (lambda: invscat.plot(result, tmp_path / "a.png", truth=TRUTH[0]), "the truth: an array of shape"),
        (lambda: invscat.plot(TRUTH, tmp_path / "a.png", truth=TRUTH), "only a result"),
    ]:
        with pytest.raises(invscat.InputError, match=message):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_result_in_bare_arrays_keeps_its_verdict(result, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    invscat.write(result, path)
    invscat.export(path, tmp_path / "a.vti", scene=1)
    assert list(read_vtk(tmp_path / "a.vti")[1]) == EXPORTED_NAMES
    description = invscat.info(path)
    assert (description["kind"], description["verdict"]) == ("result", {"inconsistent": 2})
    assert "inconsistent" in description["findings"][0]
    figure = invscat.plot(path, truth=rasterize_ball(SETUP, 1.3, cells=24, radius=0.18))
    assert figure.get_suptitle().startswith("inconsistent")
    assert figure.axes[4].get_title().startswith("true")
    assert figure.axes[4].get_xlim() == pytest.approx(figure.axes[0].get_xlim())


def test_export_handles_descending_and_unequal_coordinates(tmp_path):
    x = np.array([0.1, 0.2, 0.3])
    y = np.array([1.0, 0.5, 0.0, -0.5])
    invscat.export({"permittivity": 2 + x + y[:, None], "x": x, "y": y}, tmp_path / "a.vti")
    grid, arrays = read_vtk(tmp_path / "a.vti")
    coordinates = grid["Origin"][:2] + grid["Spacing"][:2] * np.argwhere(np.ones((4, 3)))[:, ::-1]
    assert arrays["permittivity"] == pytest.approx(2 + coordinates.sum(axis=1))
    with pytest.raises(invscat.InputError, match="steps of `x`"):
        invscat.export({"permittivity": np.ones((4, 3)), "x": x**2, "y": y}, tmp_path / "a.vti")


@pytest.mark.parametrize("round_off", [1e-15, 1e-7])
def test_round_off_is_invisible(round_off):
    noise = round_off * np.random.default_rng(0).random((8, 8))
    for axes in invscat.plot({"permittivity": 1 + noise, "conductivity": 0.01 * noise}).axes:
        mesh = axes.collections[0]
        assert np.ptp(mesh.norm(mesh.get_array())) < 1 / 256


def test_simulated_fields_have_markers_at_isolated_receivers():
    measured = np.array([[[1, np.nan, 2, 3, np.nan, 4]]], complex)
    _, line, markers, *_ = create_fields_chart(SETUP, measured, np.ones_like(measured)).series
    assert (line.style, markers.style) == ("line", "circles")
    assert markers.x.tolist() == [0, 5]


def get_convergence_axes(figure):
    return [axes for axes in figure.axes if axes.get_title().startswith("convergence")]


def test_result_without_iterations_has_no_convergence_panel(result):
    assert get_convergence_axes(invscat.plot(result)) == []


def test_convergence_panel_shows_stages_expected_misfit_and_stop_reason(result, tmp_path):
    # The second stage's name is invalid as Matplotlib's math text.
    history = (IterationRecord("coarse", 0.5), IterationRecord("coarse", 0.2), IterationRecord(r"$\x$", 0.0))
    report = replace(result.reports[1], history=history, stop_reason="stalled", expected_misfit=0.05)
    figure = invscat.plot(replace(result, reports=(result.reports[0], report)), tmp_path / "a.svg", scene=1)
    (axes,) = get_convergence_axes(figure)
    lines = {line.get_label(): line for line in axes.lines}
    assert axes.get_yscale() == "log"
    assert "stalled" in axes.get_title()
    assert lines["coarse"].get_xydata().tolist() == [[1, 50], [2, 20]]
    assert lines[r"$\x$"].get_xdata().tolist() == [3]
    assert lines["coarse"].get_color() != lines[r"$\x$"].get_color()
    assert lines["expected"].get_ydata()[0] == pytest.approx(5)


def test_small_rig_is_drawn_in_millimetres_with_its_objects():
    ring = {"ring": {"count": 14, "radius": 0.16}}
    domain = {"size": [0.1, 0.1], "cells": [32, 32]}
    setup = create_small_setup(frequencies=[3e9], domain=domain, transmitters=ring, receivers=ring)
    scene = rasterize_ball(setup)
    figure = invscat.plot(invscat.reconstruct(invscat.simulate(scene, setup), method=lambda problem: scene))
    image_axes = figure.axes[0]
    assert image_axes.get_xlabel() == "x (mm)"
    assert image_axes.get_xlim() == pytest.approx((-50, 50))
    (outline,) = image_axes.patches
    assert (*outline.center, outline.radius) == pytest.approx((12, -7, 25), abs=1)
    (list_axes,) = [axes for axes in figure.axes if axes.get_title().startswith("objects")]
    assert "ε 1.6 (" in list_axes.texts[0].get_text()


def test_setup_shows_both_faces_of_a_wall():
    layers = [{"thickness": 0.1, "permittivity": 2.6}]
    environment = {"boundary": "circle", "position": 1.8, "layers": layers, "outside": "metal"}
    lines = invscat.plot(create_small_setup(environment=environment)).axes[0].lines
    (faces,) = [line for line in lines if line.get_label() == "metal"]
    radii = np.hypot(*faces.get_xydata().T)
    assert set(radii[np.isfinite(radii)].round(9)) == {1.8, 1.9}
