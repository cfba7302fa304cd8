"""The protocol that scores the verdict: its solver, its definition of a wrong image, and its cache."""

from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.benchmarking.verdict import outcomes
from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.cases import CASE_COUNT, FAMILIES, create_case, get_family_name
from invscat.benchmarking.verdict.image_errors import is_image_wrong, rasterize_bodies
from invscat.benchmarking.verdict.reference_solver import compute_reference_fields
from tests.cases import compute_relative_error, create_small_setup

SETUP = create_small_setup()
TRIANGLE = Body(
    center=(0.05, -0.1), radius=0.3, permittivity=2, conductivity=0, lobe_count=3, amplitude=0.15, angle=1
)
CORE = Body(center=(0.08, -0.1), radius=0.12, permittivity=3, conductivity=0, parent=0)


@pytest.mark.parametrize("mode", ["tm", "te"])
def test_nested_shapes_match_volume_solver(mode):
    setup = create_small_setup(mode)
    scene = rasterize_bodies([TRIANGLE, CORE], setup, setup.domain.create_tiling_grid(96))
    expected = invscat.simulate(scene, setup, cells=96).scattered
    assert compute_relative_error(compute_reference_fields(setup, [TRIANGLE, CORE]), expected) < 0.01


def test_protocol_has_over_300_cases_of_every_family():
    assert CASE_COUNT >= 300
    assert {get_family_name(index) for index in range(CASE_COUNT)} == set(FAMILIES)


def test_case_depends_only_on_seed_and_index():
    first, repeated, other = (create_case(seed, 3).measurement.scattered for seed in (5, 5, 6))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("shown", "is_wrong"),
    [
        ([TRIANGLE], False),
        ([replace(TRIANGLE, permittivity=2.4)], False),
        ([replace(TRIANGLE, permittivity=2.6)], True),
        ([], True),
        ([TRIANGLE, Body(center=(-0.42, 0.42), radius=0.07, permittivity=1.2, conductivity=0)], False),
        ([TRIANGLE, Body(center=(-0.42, 0.42), radius=0.07, permittivity=1.5, conductivity=0)], True),
    ],
    ids=["exact", "20% off", "30% off", "missed", "faint false object", "false object"],
)
def test_wrong_image_is_recognized(shown, is_wrong):
    assert (
        is_image_wrong(rasterize_bodies(shown, SETUP, SETUP.get_image_grid()), [TRIANGLE], SETUP) == is_wrong
    )


def test_run_resumes_from_its_cache(tmp_path, monkeypatch):
    options = {"count": 1, "seed": 1, "work": tmp_path, "workers": 1}
    rows = invscat.benchmark("verdict", **options, output=tmp_path / "rates.md")
    assert rows[-1].rates["Right: consistent"] == (1, 1)
    assert rows[-1].rates["In interval"] == (1, 1)
    assert "Consistent: wrong" in (tmp_path / "rates.md").read_text()
    monkeypatch.delattr(outcomes, "reconstruct")
    assert invscat.benchmark("verdict", **options) == rows


def test_options_of_other_protocols_are_rejected():
    with pytest.raises(invscat.InputError, match="Give it alone"):
        invscat.benchmark("verdict", methods="bp")
