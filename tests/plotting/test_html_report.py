"""The HTML report, in a real browser without a network. Those tests are skipped without Chromium."""

import json
import shutil
from dataclasses import replace

import numpy as np
import plotly.graph_objects
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

import invscat
from invscat.cli.app import main
from invscat.problem.result import IterationRecord
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup()
SCENE = rasterize_ball(SETUP)
MARKUP = '</script><b>"bold"</b> &amp; <img src=x onerror="document.title=1"> {{ 1 + 1 }}'
# x, y and z can each be read from a value's digits.
Z_INDICES, Y_INDICES, X_INDICES = np.indices((4, 5, 6))
VOLUME = 1000.0 + 100 * Z_INDICES + 10 * Y_INDICES + X_INDICES


@pytest.fixture(scope="module")
def result():
    return invscat.reconstruct(invscat.simulate(SCENE, SETUP), method=lambda problem: SCENE)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens the report of an item. A script error or a request fails the test."""
    page = browser.new_page(offline=True)
    errors = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and errors.append(request.url))

    def open_item(item, **options):
        invscat.plot(item, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        page.locator(".hm image").first.wait_for()
        return page

    yield open_item
    page.close()
    assert errors == []


def get_traces(page, group, key):
    selector = f"details[open] .{group} > div"
    return page.locator(selector).evaluate_all(f"figures => figures.map(figure => figure.data[0].{key})")


def read_report(path):
    document = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    return document, json.loads(document.find(id="figures").string)


def test_result_shows_its_values_under_the_pointer_and_prints_within_the_page(open_report, result):
    page = open_report(result)
    assert get_traces(page, "slices", "z")[0] == pytest.approx(result.permittivity)
    assert max(get_traces(page, "profiles", "y")[0]) == pytest.approx(SCENE.max())
    expect(page.locator("summary")).to_contain_text(result.verdict)
    expect(page.locator(".records")).to_contain_text(f"{result.objects[0].permittivity:.3g}")
    expect(page.locator("body")).to_contain_text(result.assumptions[0])
    page.locator(".slices .nsewdrag").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(f"{SCENE.max():.4g}x = ")
    buttons = page.locator(".modebar-btn").evaluate_all(
        "buttons => buttons.map(button => button.dataset.title)"
    )
    assert "Zoom" in buttons
    assert not [title for title in buttons if "share" in title.lower() or "cloud" in title.lower()]

    # A4 is 703 pixels wide within its margins.
    page.set_viewport_size({"width": 703, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 703
    first_box, second_box = (page.locator(".slices > div").nth(index).bounding_box() for index in (0, 1))
    assert first_box["y"] == second_box["y"]


def test_sliders_and_clicks_move_the_slices_and_profiles_of_a_volume(open_report):
    page = open_report(VOLUME)
    for axis, index in enumerate((4, 1, 2)):
        page.locator("input").nth(axis).fill(str(index))
    expected_slices = [VOLUME[:, :, 4], VOLUME[:, 1], VOLUME[2]]
    assert get_traces(page, "slices", "z") == [values.tolist() for values in expected_slices]
    expected_profiles = [VOLUME[2, 1], VOLUME[2, :, 4], VOLUME[:, 1, 4]]
    assert get_traces(page, "profiles", "y") == [values.tolist() for values in expected_profiles]

    top_left_corner = {"x": 12, "y": 12}
    page.locator(".slices .nsewdrag").last.hover(position=top_left_corner, force=True)
    expect(page.locator(".hovertext")).to_contain_text("1240")
    page.locator(".slices .nsewdrag").last.click(position=top_left_corner, force=True)
    expect(page.locator(".profiles .gtitle").last).to_contain_text("x = 0, y = 4")
    assert get_traces(page, "profiles", "y")[2] == VOLUME[:, 4, 0].tolist()


def test_users_text_stays_text(open_report, result):
    (report,) = result.reports
    report = replace(
        report,
        method=MARKUP,
        diagnostics=(invscat.Finding("unclassified", "info", MARKUP),),
        history=(IterationRecord(MARKUP, 0.5),),
    )
    measurement = replace(result.measurements[0], provenance={"operator": MARKUP})
    page = open_report(replace(result, reports=(report,), measurements=(measurement,)))
    for selector in ("summary", "li", "tr:has-text('operator')", ".legend >> nth=-1"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.title() == "invscat"


def test_many_scenes_are_listed_and_drawn_when_expanded(open_report):
    scenes = np.array([SCENE, SCENE[::-1], SCENE[:, ::-1]])
    result = invscat.reconstruct(invscat.simulate(scenes, SETUP), method="dsm")
    page = open_report(result, scene=1, truth=scenes)
    assert page.locator(".scenes td:first-child").all_text_contents() == ["0", "1", "2"]
    assert get_traces(page, "slices", "z") == pytest.approx(np.array([result.indicator[1], scenes[1]]))
    page.locator("summary").first.click()
    page.locator("summary", has_text="scene 0 of 3").click()
    page.locator("details[open] .hm image").first.wait_for()
    assert get_traces(page, "slices", "z") == pytest.approx(np.array([result.indicator[0], scenes[0]]))


def test_figures_of_a_change_are_valid_for_plotly_and_centred_on_zero(result, tmp_path):
    images = {**result.images, "permittivity_change": result.permittivity - 1}
    invscat.plot(replace(result, images=images), tmp_path / "a.html")
    _, (section,) = read_report(tmp_path / "a.html")
    figures = [*section["charts"], *section["selection"]["slices"], *section["selection"]["profiles"]]
    # The constructor refuses any property that Plotly lacks.
    traces = {
        figure.layout.title.text: figure.data[0] for figure in map(plotly.graph_objects.Figure, figures[::-1])
    }
    change = traces["permittivity change"]
    assert (change.zmin, change.zmax) == pytest.approx((1 - SCENE.max(), SCENE.max() - 1))


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_scene_without_an_image_has_its_section(result, tmp_path, suffix):
    images = {name: np.full_like(values, np.nan) for name, values in result.images.items()}
    invscat.write(replace(result, images=images), tmp_path / f"a{suffix}")
    invscat.plot(tmp_path / f"a{suffix}", tmp_path / "a.html").savefig(tmp_path / "a.png")
    document, (section,) = read_report(tmp_path / "a.html")
    assert section["selection"] is None
    assert result.verdict in document.summary.text


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_command_replaces_a_report_but_no_other_page(result, tmp_path, suffix, capsys):
    path = tmp_path / f"a&lt;b{suffix}"
    invscat.write(result, path)
    (tmp_path / "notes.html").write_text("<p>notes</p>")
    for name, expected_status in (("a.html", 0), ("a.html", 0), ("notes.html", 2)):
        with pytest.raises(SystemExit) as exit_info:
            main(["plot", str(path), "-o", str(tmp_path / name)])
        assert exit_info.value.code == expected_status
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "notes.html").read_text() == "<p>notes</p>"
    document, _ = read_report(tmp_path / "a.html")
    assert document.h1.text == path.name
    assert str(tmp_path) not in str(document)
