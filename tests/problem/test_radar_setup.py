"""The setup's `band`, `delay` and hemisphere."""

import numpy as np
import pytest

import invscat
from tests.radar_scans import HEMISPHERE, RING


def test_hemisphere_is_a_half_ball_on_the_bottom_of_the_box():
    setup = invscat.load_setup(HEMISPHERE.to_config())
    grid = setup.get_image_grid()
    points = grid.get_points(setup.domain.compute_region_mask(grid))
    assert len(points) * grid.cell_volume == pytest.approx(2 / 3 * np.pi * 0.06**3, rel=0.02)
    np.testing.assert_allclose(points.mean(axis=0), [0, 0, 3 / 8 * 0.06], atol=3e-4)


def test_band_and_delay_survive_a_copy():
    delays = np.arange(12) * 1e-10
    setup = invscat.load_setup(RING.to_config(transmitters={"positions": RING.positions, "delay": delays}))
    assert invscat.load_setup(setup.to_dict()) == setup
    assert setup.frequencies == pytest.approx([1.5e9, 2.1e9, 2.7e9, 3.3e9, 3.9e9, 4.5e9])
    assert setup.with_transmitters([3, 1]).transmitters.delay == pytest.approx([3e-10, 1e-10])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (RING.to_config(band=[2e9, 1e9]), r"`band` is \[2"),
        (RING.to_config(band=1e9), "lowest, highest"),
        (RING.to_config(receivers={"positions": RING.positions, "delay": 0.1}), "receivers.delay"),
        (RING.to_config(receivers={"positions": RING.positions, "delay": [0, 0]}), "2 entries for 12"),
        (RING.to_config(domain={"size": [0.1, 0.1], "region": "hemisphere"}), "needs 3 entries"),
        (HEMISPHERE.to_config(receivers={"positions": [[0.03, 0, 0.02]]}), "inside the domain"),
    ],
    ids=range(6),
)
def test_invalid_key_is_refused(config, message):
    with pytest.raises(invscat.InputError, match=message):
        invscat.load_setup(config)


def test_band_outside_the_sweep_is_refused():
    with pytest.raises(invscat.InputError, match="no frequency in the setup's `band`"):
        RING.create_scan().snap_frequencies(invscat.load_setup(RING.to_config(band=[1.5e6, 4.5e6])))
