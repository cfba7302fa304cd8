"""Setups: defaults, derived grids and media, and the errors for invalid keys."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invscat
from invscat.problem.presets import PRESETS
from tests.cases import create_small_config, create_small_setup

RING = {"ring": {"count": 4, "radius": 2}}


@pytest.mark.parametrize("name", PRESETS)
def test_preset_round_trips_through_json(name):
    setup = invscat.load_setup(name)
    assert invscat.load_setup(json.loads(json.dumps(setup.to_dict()))) == setup


def test_ring_is_counter_clockwise_with_tangential_te_polarization():
    antennas = create_small_setup("te", receivers=RING).receivers
    assert np.allclose(antennas.get_positions(2)[:2], [[2, 0], [0, 2]])
    assert np.allclose(antennas.get_polarizations("te")[:2], [[0, 1], [-1, 0]])


def test_sphere_is_ordered_by_polar_angle_with_theta_polarization():
    antennas = invscat.load_setup("sphere40").transmitters
    assert np.allclose(antennas.get_positions(3)[[0, 16]], [[1.5, 0, 3 * 0.75**0.5], [3, 0, 0]])
    assert np.allclose(antennas.get_polarizations("3d")[16], [0, 0, -1])


def test_transmitter_permutation_keeps_pairs_and_ports():
    ring = {"ring": {"count": 3, "radius": 2}}
    ports = {"transmitters": [1, 2, 3], "receivers": [1, 2, 3]}
    setup = create_small_setup(transmitters=ring, receivers=ring, ports=ports, pairs={"exclude": [[0, 1]]})
    indices = [2, 0, 1]
    permuted = setup.with_transmitters(indices)
    np.testing.assert_allclose(
        permuted.transmitters.get_positions(2), setup.transmitters.get_positions(2)[indices]
    )
    np.testing.assert_array_equal(permuted.compute_measured_mask(), setup.compute_measured_mask()[indices])
    assert permuted.ports.transmitters == (3, 1, 2)


@pytest.mark.parametrize("arguments", [(), (None,), (3,), (["ring16"],), ("ring16", "ring1")])
def test_load_setup_rejects_invalid_arguments(arguments):
    with pytest.raises(invscat.InputError, match="setup"):
        invscat.load_setup(*arguments)


def test_background_table_is_interpolated_linearly():
    setup = create_small_setup(background={"table": [[400e6, 4, 0.0], [200e6, 2, 0.0]]})
    assert setup.get_media()[0].wavenumber == pytest.approx(2 * np.pi * 300e6 / 299792458 * 3**0.5)


def test_selecting_frequencies_keeps_reference_frequency():
    setup = create_small_setup(
        frequencies=[200e6, 400e6], background={"table": [[200e6, 4, 0.01], [400e6, 3, 0.02]]}
    )
    assert setup.select_frequencies([1]).get_media() == setup.get_media()[1:]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 60))
def test_square_cells_tile_domain(width, height, cells):
    grid = create_small_setup(domain={"size": [width / 40, height / 40]}).domain.create_tiling_grid(cells)
    assert np.array(grid.shape) * grid.spacing == pytest.approx([height / 40, width / 40])
    assert max(grid.shape) >= cells


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frequncies": [1e9]}, "unknown key 'frequncies'"),
        ({"frequencies": [0.3]}, "units"),
        ({"domain": {"size": [1000, 1000]}}, "units"),
        ({"domain": {"size": [4, 4]}}, "inside the domain"),
        ({"domain": {"size": [1, 1], "cells": [10, 20]}}, "square cells"),
        ({"domain": {"size": [1, 1], "cells": [10**5, 10**5]}}, "too many cells"),
        ({"domain": {"size": [1, 1, 1]}}, "needs 2 entries"),
        ({"transmitters": RING | {"kind": "dipole"}}, "no 'dipole' source"),
        ({"receivers": RING | {"positions": [[2, 0]]}}, "either"),
        ({"background": {"table": [[1e9, 2, 0]]}}, "covers"),
        ({"bounds": {"permittivity": [2, 3]}}, "background"),
        ({"pairs": {"exclude": [[0, 99]]}}, "no pair"),
        ({"mode": "3d", "receivers": {"positions": [[0, 0, 3]]}}, "z axis"),
        ({"mode": "te", "transmitters": RING | {"kind": "plane", "directions": [[1, 0]]}}, "perpendicular"),
    ],
)
def test_error_names_cause_of_invalid_setup(changes, cause):
    with pytest.raises(invscat.InputError, match=cause):
        create_small_setup(**changes)


KEYS = st.sampled_from(
    [*create_small_config(), "size", "cells", "ring", "count", "radius", "positions", "table", "background"]
)
VALUES = st.recursive(
    st.floats(width=32) | st.integers(-3, 40) | st.text(max_size=2),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200)
@given(KEYS, VALUES)
def test_arbitrary_config_gives_setup_or_input_error(key, value):
    with suppress(invscat.InputError):
        assert invscat.load_setup(create_small_config() | {key: value}).compute_measured_mask().any()
