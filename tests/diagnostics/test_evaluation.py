"""The verdict, and the findings on the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import invscat
from invscat.inversion.frequency_data import split_by_frequency
from invscat.inversion.methods import multistart
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.physics.simulation import add_noise
from invscat.problem.phantoms import Ball, create_austria_profile, rasterize_balls
from tests.cases import create_small_setup, rasterize_ball

RING16 = invscat.load_setup("ring16")
CLEAN_FIELDS = invscat.simulate(rasterize_ball(RING16, 1.5), RING16).scattered
NOISY_FIELDS = add_noise(CLEAN_FIELDS, 0.05, np.random.default_rng(0))
OPERATOR_CACHES = create_operator_caches(RING16, Backend())


def list_codes(result):
    return [finding.code for finding in result.diagnostics]


@given(st.floats(0.005, 0.3), st.integers(0, 999))
def test_noise_is_estimated_without_false_outliers(level, seed):
    measurement = invscat.Measurement(add_noise(CLEAN_FIELDS, level, np.random.default_rng(seed)), RING16)
    (data,) = split_by_frequency(measurement, OPERATOR_CACHES)
    assert data.noise_model.noise == pytest.approx(level, rel=0.2)
    assert not data.outlier_mask.any()


def test_noise_is_estimated_without_reciprocal_pairs():
    setup = invscat.load_setup("uniaxial-te")
    measurement = invscat.simulate(rasterize_ball(setup), setup, noise=0.1)
    assert invscat.info(measurement)["noise"] == pytest.approx([0.1], rel=0.1)


def test_noise_without_redundancy_is_recorded_assumed_or_stated():
    setup = create_small_setup(
        transmitters={"ring": {"count": 4, "radius": 2}}, receivers={"ring": {"count": 5, "radius": 3}}
    )
    simulated = invscat.simulate(rasterize_ball(setup), setup, noise=0.1)
    assert invscat.info(simulated)["noise"] == pytest.approx([0.1], rel=0.01)
    # Provenance is free text, and affects no result.
    measurement = invscat.Measurement(simulated.scattered, setup, provenance={"noise": 0.1})
    assert "assumed" in invscat.reconstruct(measurement, method="bp").findings[0]
    stated = invscat.reconstruct(measurement, method="bp", expected_misfit=0.2)
    assert stated.expected_misfit == pytest.approx(0.2)


def test_expected_misfit_is_independent_of_method():
    results = [invscat.reconstruct(NOISY_FIELDS, RING16, method=name) for name in ("bp", "dsm", "auto")]
    assert len({result.expected_misfit for result in results}) == 1


def test_single_transmitter_is_ambiguous():
    assert invscat.reconstruct(NOISY_FIELDS[:, :1], "ring1").verdict == "ambiguous"


def test_limited_aperture_is_ambiguous():
    arc = {"ring": {"count": 24, "radius": 3, "step": 3}}
    setup = RING16.replace(transmitters=arc, receivers=arc)
    measurement = invscat.simulate(rasterize_ball(setup, 1.1), setup, noise=0.05)
    assert invscat.reconstruct(measurement).verdict == "ambiguous"


def test_pure_noise_is_inconsistent():
    result = invscat.reconstruct(add_noise(CLEAN_FIELDS / 100, 100, np.random.default_rng(0)), RING16)
    assert result.verdict == "inconsistent"
    assert list_codes(result)[-1] == "no-signal"


def test_empty_image_is_inconsistent_under_any_expected_misfit():
    result = invscat.reconstruct(NOISY_FIELDS, RING16, method=lambda _: np.ones((64, 64)), expected_misfit=1)
    assert result.misfit == pytest.approx(1)
    assert result.verdict == "inconsistent"


def test_local_minimum_is_inconsistent(monkeypatch):
    monkeypatch.setattr(multistart, "generate_initial_guesses", lambda *_, **__: iter(()))
    scene = rasterize_balls(RING16.get_image_grid(), create_austria_profile(3))
    result = invscat.reconstruct(invscat.simulate(scene, RING16, noise=0.05), method="gauss-newton")
    assert result.verdict == "inconsistent"
    assert result.stop_reason == "stalled"
    assert "local minimum" in result.findings[-1]


def test_outliers_are_reported_and_masked():
    setup = create_small_setup(receivers={"ring": {"count": 60, "radius": 2}})
    fields = invscat.simulate(rasterize_ball(setup), setup, noise=0.02).scattered
    fields[0, 2, 11] += 2 * abs(fields).max()
    fields[0, 9, 40] *= 1e5
    result = invscat.reconstruct(fields, setup)
    assert list_codes(result) == ["outliers"]
    assert "2 outliers" in result.findings[0]
    assert "(2, 11), (9, 40)" in result.findings[0]
    assert result.verdict == "consistent"
    assert result.misfit < 0.03


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (NOISY_FIELDS.conj(), "conjugated"),
        (NOISY_FIELDS.transpose(0, 2, 1), "transposed"),
        (NOISY_FIELDS[:, :, :20], "truncated"),
        (NOISY_FIELDS[:0], "empty"),
        (0 * NOISY_FIELDS, "empty"),
        (NOISY_FIELDS * np.nan, "all NaN"),
        (abs(NOISY_FIELDS), "phase"),
        (1e6 * NOISY_FIELDS, "not calibrated"),
        (np.where(abs(NOISY_FIELDS) == abs(NOISY_FIELDS).max(), np.inf, NOISY_FIELDS), "infinite"),
    ],
)
def test_invalid_fields_are_rejected_with_cause(fields, cause):
    with pytest.raises(invscat.InputError, match=cause):
        invscat.reconstruct(fields, RING16)


def test_transposed_square_array_is_rejected():
    setup = create_small_setup(receivers={"ring": {"count": 14, "radius": 2.3, "start": 100}})
    fields = invscat.simulate(rasterize_ball(setup), setup, noise=0.02).scattered
    with pytest.raises(invscat.InputError, match="transposed"):
        invscat.reconstruct(fields.transpose(0, 2, 1), setup)


def test_declared_time_convention_is_converted():
    converted = invscat.reconstruct(NOISY_FIELDS.conj(), RING16, time_convention="+jwt", method="bp")
    expected = invscat.reconstruct(NOISY_FIELDS, RING16, method="bp")
    assert np.array_equal(converted.permittivity, expected.permittivity)


def test_unchecked_conjugated_data_are_inconsistent():
    setup = create_small_setup()
    fields = invscat.simulate(rasterize_ball(setup, 1.5), setup, noise=0.05).scattered
    assert invscat.reconstruct(fields.conj(), setup, check=False).verdict == "inconsistent"


@pytest.mark.parametrize(("cells", "cause"), [(2, "too coarse"), (10**5, "too many cells")])
def test_extreme_grids_are_rejected(cells, cause):
    with pytest.raises(invscat.InputError, match=cause):
        invscat.reconstruct(NOISY_FIELDS, RING16, cells=cells)


def test_conjugation_is_diagnosed_despite_gain_errors():
    gains = 1 + 0.1 * np.random.default_rng(0).standard_normal((16, 1))
    setup = RING16.replace(receivers={"ring": {"count": 64, "radius": 2.5}})
    fields = gains * invscat.simulate(rasterize_ball(setup, 1.5), setup, noise=0.01).scattered
    with pytest.raises(invscat.InputError, match="the fields are conjugated"):
        invscat.reconstruct(fields.conj(), setup)


def test_misfit_from_coarse_image_grid_is_diagnosed():
    result = invscat.reconstruct(NOISY_FIELDS, RING16, cells=8)
    assert result.verdict == "inconsistent"
    assert result.permittivity.shape == (8, 8)
    assert "too coarse" in result.findings[-1]


def test_misfit_limit_is_tighter_for_more_noise_samples():
    full_ring = invscat.reconstruct(NOISY_FIELDS, "ring16", method="dsm")
    single_transmitter = invscat.reconstruct(NOISY_FIELDS[:, :1], "ring1", method="dsm")
    assert 1.1 < full_ring.misfit_limit / full_ring.expected_misfit < 1.15
    assert 1.3 < single_transmitter.misfit_limit / single_transmitter.expected_misfit < 1.5


@pytest.mark.parametrize(
    ("frequencies", "radius", "hole_radius", "may_wrap"),
    [
        ([4e8], 0.85, 0.2, True),
        ([4e8], 0.85, 0, False),
        ([4e8], 0.4, 0.2, False),
        ([2e8, 4e8], 0.85, 0.2, False),
    ],
    ids=["lens", "uniform cylinder", "short delay", "wide band"],
)
def test_possible_phase_wrapping_is_ambiguous(frequencies, radius, hole_radius, may_wrap):
    setup = RING16.replace(frequencies=frequencies)
    balls = [Ball((0, 0), radius, 3.2), Ball((0.1, 0), hole_radius, 1)]
    scene = rasterize_balls(setup.get_image_grid(), balls)
    result = invscat.reconstruct(
        invscat.simulate(scene, setup, noise=0.05), method=lambda _: scene, check=False
    )
    assert result.verdict == ("ambiguous" if may_wrap else "consistent")
    assert ("phase-wrapping" in list_codes(result)) == may_wrap
