"""Geometric invariants of the random objects."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from invscat.learning.datasets.random_shapes import sample_rods
from tests.cases import create_small_setup


@given(st.integers(0, 10**6), st.sampled_from(["tm", "3d"]))
def test_rods_do_not_intersect_and_lie_inside_the_domain(seed, mode):
    domain = create_small_setup(mode).domain
    points = [2 * coordinate for coordinate in domain.create_tiling_grid(24).get_coordinates()]
    parts = sample_rods(np.random.default_rng(seed), domain)
    masks = [np.broadcast_to(part.signed_distance(points) < 0, [24] * len(points)) for part in parts]
    assert 1 <= len(parts) <= 4
    for first, second in itertools.combinations(masks, 2):
        is_disjoint = not (first & second).any()
        is_inside_host = first is masks[0] and first[second].all()
        assert is_disjoint or is_inside_host
    assert not any(mask[0].any() or mask[..., -1].any() for mask in masks)
