"""Rival images and the causes of a misfit, on fields from a solver that shares no code with the library's."""

import re
from dataclasses import replace

import numpy as np
import pytest

import invscat
from invscat.benchmarking.verdict.bodies import Body
from invscat.benchmarking.verdict.reference_solver import compute_reference_fields
from invscat.inversion.driver import IterationDriver
from invscat.inversion.methods.gauss_newton import GaussNewton
from invscat.physics.simulation import add_noise
from tests.cases import create_small_setup

RING = {"ring": {"count": 14, "radius": 0.11}}
TANK = create_small_setup(
    frequencies=[1e9],
    background={"permittivity": 18, "conductivity": 0.2},
    domain={"size": [0.1, 0.1], "cells": [48, 48]},
    transmitters=RING,
    receivers=RING,
)
OIL = TANK.replace(frequencies=[1.8e9], background={"permittivity": 3.5, "conductivity": 0.03})
ROD = Body(center=(0.012, -0.008), radius=0.02, permittivity=11, conductivity=0.15)
MUSCLE = Body(center=(0.004, 0.002), radius=0.033, permittivity=50, conductivity=1.4)


def simulate_bodies(setup, *bodies, noise=0.02):
    return add_noise(compute_reference_fields(setup, bodies), noise, np.random.default_rng(0))


def list_codes(result):
    return [finding.code for finding in result.diagnostics]


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        (OIL, MUSCLE),
        (
            TANK.replace(mode="te", frequencies=[1.2e9], background={}),
            replace(ROD, radius=0.03, permittivity=5.5, conductivity=0),
        ),
        (create_small_setup(), Body(center=(0.2, 0.1), radius=0.05, permittivity=9, conductivity=0)),
    ],
    ids=["opaque", "dense in TE", "three cells across"],
)
def test_uniform_cylinder_is_returned(setup, body):
    result = invscat.reconstruct(simulate_bodies(setup, body), setup)
    assert result.verdict == "consistent"
    assert result.objects[0].permittivity == pytest.approx(body.permittivity, rel=0.2)
    assert result.misfit <= result.misfit_limit


def test_named_method_keeps_its_image_and_rival_is_reported():
    body = replace(MUSCLE, permittivity=44, conductivity=2)
    fields = simulate_bodies(OIL, body, noise=0.05)
    images = []

    def descend_from_empty_domain(problem):
        solver = GaussNewton().run_frequency_hopping(problem, IterationDriver(), max_restart_count=0)
        images.append(problem.parameterization.decode_material(solver.parameters, problem.grid).arrays)
        return invscat.Estimate(solver.parameters)

    result = invscat.reconstruct(
        fields, OIL, method=descend_from_empty_domain, check=False, expected_misfit=0.07
    )
    assert np.array_equal(result.permittivity, images[0]["permittivity"])
    assert result.permittivity.max() < 30
    assert result.verdict == "ambiguous"
    assert "a uniform cylinder fits the data as well, with ε 4" in result.findings[0]


def test_core_of_opaque_object_is_ambiguous():
    shell = replace(MUSCLE, radius=0.038, permittivity=65, conductivity=4.5)
    core = replace(shell, radius=0.015, permittivity=30, conductivity=2, parent=0)
    result = invscat.reconstruct(simulate_bodies(TANK, shell, core, noise=0.05), TANK)
    assert result.verdict == "ambiguous"
    assert "hidden-core" in list_codes(result)


@pytest.mark.parametrize(("amplitude", "gain"), [(0, 0.4), (0, 2), (0.2, 0.4)])
def test_wrong_gain_is_named(amplitude, gain):
    result = invscat.reconstruct(gain * simulate_bodies(TANK, replace(ROD, amplitude=amplitude)), TANK)
    assert result.verdict != "consistent"
    assert list_codes(result) == ["gain-mismatch"]
    assert float(re.search(r"they are ([\d.]+) times", result.findings[0])[1]) == pytest.approx(
        gain, rel=0.25
    )


def test_conjugation_near_center_is_named():
    fields = simulate_bodies(TANK, replace(ROD, center=(0.003, 0), permittivity=14)).conj()
    try:
        text = " ".join(invscat.reconstruct(fields, TANK).findings)
    except invscat.InputError as error:
        text = str(error)
    assert "conjugated" in text


def test_interval_allows_for_slightly_wrong_background():
    true_setup = TANK.replace(background={"permittivity": 17.4, "conductivity": 0.2})
    result = invscat.reconstruct(simulate_bodies(true_setup, replace(ROD, permittivity=5)), TANK)
    lower, upper = result.objects[0].permittivity_interval
    assert lower < 5 < upper
    assert "permittivity is near 17." in result.findings[0]


def test_object_outside_domain_is_named():
    result = invscat.reconstruct(simulate_bodies(TANK, replace(ROD, center=(0, 0.066), radius=0.012)), TANK)
    assert result.verdict == "inconsistent"
    assert list_codes(result) == ["outside-domain"]
    assert "0.066) m" in result.findings[0]


@pytest.mark.parametrize("lobe_count", [2, 4])
def test_sound_shape_keeps_its_outline(lobe_count):
    body = replace(ROD, radius=0.025, lobe_count=lobe_count, amplitude=0.1)
    result = invscat.reconstruct(simulate_bodies(TANK, body, noise=0.01), TANK)
    assert result.verdict == "consistent"
    assert result.findings == ()
    assert result.misfit < 0.02
