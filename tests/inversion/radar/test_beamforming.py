"""The tabulated sums equal their definitions, and clutter stays below the detection threshold."""

import numpy as np
import pytest

import invscat
from invscat.inversion.radar import beamforming
from invscat.inversion.radar.channels import Channels
from tests.cases import compute_relative_error
from tests.radar_scans import HEMISPHERE, LINE, RING, SWEEP, compute_position_error

DEBYE = {"debye": {"static": 12.0, "infinite": 4.0, "relaxation_time": 5e-11}}


@pytest.mark.parametrize("max_table_values", [2**22, 2**12], ids=["one block", "many blocks"])
@pytest.mark.parametrize("rig", [RING, HEMISPHERE], ids=["2d", "3d"])
def test_sums_equal_their_definitions_for_an_uneven_sweep(rig, max_table_values, monkeypatch):
    monkeypatch.setattr(beamforming, "_MAX_TABLE_VALUES", max_table_values)
    rng = np.random.default_rng(0)
    setup = invscat.load_setup(rig.to_config(background=DEBYE))
    frequencies = rng.uniform(1e9, 5e9, 9)
    fields = rng.standard_normal((9, *setup.shape[1:], 2)).view(complex)[..., 0]
    channels = Channels.from_fields(fields, frequencies, setup).subsample(12)
    points = rng.uniform(-0.04, 0.04, (300, setup.ndim))

    permittivities = 4 + 8 / (1 - 2j * np.pi * frequencies * 5e-11)
    wavenumbers = 2 * np.pi * frequencies / 299_792_458 * np.sqrt(permittivities).real
    ends = np.tile(rig.positions, (2, 1))[channels.antennas]
    paths = np.linalg.norm(ends[:, :, None] - points, axis=-1).sum(axis=1)
    echoes = np.einsum("fc,fcp->cp", channels.spectra, np.exp(-1j * np.multiply.outer(wavenumbers, paths)))
    roots = echoes / abs(echoes) ** 0.5
    products = np.einsum("cp,dp,cd->p", roots, roots.conj(), 1 - np.eye(12)).real
    assert compute_relative_error(beamforming.compute_das(channels, setup, points), abs(echoes.sum(0))) < 0.02
    assert compute_relative_error(beamforming.compute_dmas(channels, setup, points), products.clip(0)) < 0.04


@pytest.mark.parametrize("rig", [RING, LINE], ids=["ring", "monostatic line"])
def test_noise_alone_shows_no_object(rig):
    pipeline = invscat.Pipeline(rig.to_config(), method="das", subtract=rig.create_scan())
    for seed in range(1, 6):
        result = pipeline(rig.create_scan(seed=seed))
        assert result.objects == ()
        assert 0.4 < result.indicator.max() < 1
        assert "no object is detected" in result.findings[-1]


def test_echo_below_the_noise_of_each_value_is_detected():
    rig = RING.with_changes(noise=5.0)
    target = (0.021, -0.011)
    result = invscat.reconstruct(rig.create_scan(target, seed=1), rig.to_config(), subtract=rig.create_scan())
    assert len(result.objects) == 1
    assert compute_position_error(result, target) < 0.003


def test_one_noisy_channel_does_not_hide_the_object():
    target = (0.021, -0.011)
    echoes = RING.compute_values(target, direct_amplitude=0)
    echoes[:, 2, 5] += 10 * np.exp(2j * np.pi * np.random.default_rng(0).random(len(SWEEP)))
    result = invscat.reconstruct(echoes, RING.to_config(frequencies=SWEEP), method="das")
    assert compute_position_error(result, target) < 0.002


def test_resolution_is_the_width_of_a_point():
    echoes = RING.with_changes(noise=0).compute_values((0.001, 0.001), direct_amplitude=0)
    result = invscat.reconstruct(echoes, RING.to_config(frequencies=SWEEP), method="das")
    assert result.resolution == pytest.approx(result.objects[0].size, rel=0.2)
