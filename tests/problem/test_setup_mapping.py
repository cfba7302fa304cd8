"""A setup mapping reproduces the simulated fields of a rotated or reflected scene."""

import numpy as np
import pytest

import invscat
from invscat.problem.setup_mapping import find_setup_mapping, find_symmetric_mappings
from tests.cases import compute_relative_error, create_small_setup, rasterize_ball

RING = {"ring": {"count": 8, "radius": 1.6}}
CUBE_CORNERS = {"positions": 1.5 * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)}


@pytest.mark.parametrize(
    ("mode", "antennas", "symmetry_count"), [("tm", RING, 8), ("te", RING, 8), ("3d", CUBE_CORNERS, 16)]
)
@pytest.mark.parametrize("transmitter_indices", [[1], list(range(8))])
def test_mapped_fields_equal_fields_of_transformed_scene(mode, antennas, symmetry_count, transmitter_indices):
    full_setup = create_small_setup(mode, transmitters=antennas, receivers=antennas)
    subset_setup = full_setup.with_transmitters(transmitter_indices)
    scene = rasterize_ball(full_setup, 1.3)
    full_fields = invscat.Physics(full_setup)(scene).numpy()
    mappings = find_symmetric_mappings(subset_setup, full_setup)
    assert len(mappings) == symmetry_count
    scenes = np.array([np.flip(scene.transpose(mapping.axes), mapping.flips) for mapping in mappings])
    mapped_fields = [full_fields.ravel()[mapping.indices] * mapping.signs for mapping in mappings]
    assert compute_relative_error(mapped_fields, invscat.Physics(subset_setup)(scenes)) < 1e-3


def test_excluded_pair_reduces_symmetry_count():
    setup = create_small_setup(transmitters=RING, receivers=RING, pairs={"exclude": [[0, 0]]})
    assert len(find_symmetric_mappings(setup, setup)) == 2


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"mode": "te"}, "mode is te"),
        ({"frequencies": [310e6]}, r"frequency 3.1e\+08"),
        ({"background": {"conductivity": 0.001}}, "background"),
        ({"domain": {"size": [1.1, 1.1]}}, "domain"),
        ({"transmitters": {"kind": "plane", "ring": {"count": 14, "radius": 1.6}}}, "plane waves"),
        ({"receivers": {"ring": {"count": 14, "radius": 1.7}}}, "receivers differ"),
    ],
)
def test_error_names_difference_between_setups(changes, difference):
    with pytest.raises(invscat.InputError, match=difference):
        find_setup_mapping(create_small_setup(**changes), create_small_setup())
