"""Calibration of rigs whose direct wave is not ideal, and the faults that it must not hide."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invscat
from invscat.preprocessing.calibration.object_scan import adapt_calibration
from invscat.preprocessing.calibration.reference_scan import fit_calibration
from invscat.preprocessing.calibration.symmetry import fit_symmetric_gains
from tests.cases import compute_relative_error, get_data_path
from tests.rigs import ROD, TARGET, Tank, compute_interior_mean

IDEAL_TANK = Tank(frequencies=(0.5e9, 0.7e9, 0.9e9, 1.1e9))
# Between neighbors, the direct wave is a fifth of the ideal one and 1.7 rad off its phase.
TANK = IDEAL_TANK.with_changes(directivity=0.5 + 0.5j)
SETUP = invscat.load_setup(TANK.to_config())


def calibrate_scan(tank=TANK, setup=SETUP, target=TARGET, **options):
    return invscat.calibrate(tank.create_scan(target, 1), setup, reference=tank.create_scan(), **options)


def compute_field_error(measurement, tank=IDEAL_TANK):
    is_measured = np.isfinite(measurement.scattered)
    assert is_measured.mean() > 0.6
    expected = tank.compute_scattered_fields(**TARGET)
    return compute_relative_error(measurement.scattered[is_measured], expected[is_measured])


def list_severe_codes(measurement):
    return [finding.code for finding in measurement.findings if finding.severity in ("error", "fatal")]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    port_count=st.integers(10, 24),
    pairs=st.sampled_from(["all", "no neighbors", "odd with even", "dead port"]),
    seed=st.integers(0, 2**16),
)
def test_symmetry_recovers_port_gains_under_any_smooth_coupling(port_count, pairs, seed):
    rng = np.random.default_rng(seed)
    port_count += port_count % 2 * (pairs == "odd with even")
    setup = invscat.load_setup(Tank(ports=port_count, frequencies=(1e9,)).to_config())
    transmitters, receivers = np.indices((port_count, port_count))
    separations = np.minimum((transmitters - receivers) % port_count, (receivers - transmitters) % port_count)
    coupling = np.exp(np.cumsum(rng.uniform(-0.3, 0.3, port_count) + 1j * rng.uniform(-1, 1, port_count)))
    gains = np.outer(*np.exp(rng.uniform(-1, 1, (2, port_count)) + 2j * np.pi * rng.random((2, port_count))))
    is_measured = {
        "all": separations > 0,
        "no neighbors": separations > 1,
        "odd with even": separations % 2 == 1,
        "dead port": (separations > 0) & (transmitters != 3) & (receivers != 3),
    }[pairs]
    fit = fit_symmetric_gains(setup, np.where(is_measured, gains * coupling[separations], np.nan)[None])
    ratios = (fit.port_gains[0] / gains)[is_measured]
    assert fit.misfit < 1e-6
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)


def test_symmetry_is_not_fitted_to_irregular_antennas():
    angles = np.sort(np.random.default_rng(0).uniform(0, 2 * np.pi, 8))
    antennas = {"positions": (0.1 * np.c_[np.cos(angles), np.sin(angles)]).tolist()}
    setup = SETUP.replace(transmitters=antennas, receivers=antennas)
    assert (
        fit_symmetric_gains(setup, np.where(np.eye(8), np.nan, np.ones((4, 8, 8), complex))).misfit == np.inf
    )


def test_directive_antennas_give_right_image():
    measurement = calibrate_scan()
    assert "symmetry" in measurement.provenance["calibration"]
    assert not measurement.findings
    assert compute_field_error(measurement) < 0.15
    assert measurement.model_error < 0.15
    result = invscat.reconstruct(measurement)
    assert result.verdict == "consistent"
    assert compute_interior_mean(result, TARGET) == pytest.approx(10, rel=0.1)


def test_ideal_rig_keeps_pair_gains_and_is_not_adapted():
    calibration = fit_calibration(SETUP, IDEAL_TANK.create_scan().values)
    assert not calibration.model.is_symmetric
    assert adapt_calibration(calibration, IDEAL_TANK.create_scan(TARGET, 1).values) is calibration


def test_echoes_correct_common_gain_that_far_pairs_mistake():
    reference = TANK.create_scan().values
    echoes = TANK.create_scan(TARGET, 1).values - reference
    raw_values = reference + echoes * np.array([0.5, 1j, 2, 1])[:, None, None]
    calibration = fit_calibration(SETUP, reference)
    assert compute_field_error(calibration.apply(raw_values)) > 0.8
    assert compute_field_error(adapt_calibration(calibration, raw_values).apply(raw_values)) < 0.15


def test_three_equal_rods_do_not_count_as_model_error():
    angles = np.radians([20, 140, 260])
    scattered = sum(
        TANK.compute_scattered_fields(0.03 * np.cos(angle), 0.03 * np.sin(angle), 0.008, 3.0)
        for angle in angles
    )
    scan = TANK.create_scan(seed=1, scattered=scattered)
    assert invscat.calibrate(scan, SETUP, reference=TANK.create_scan()).model_error < 0.15


def test_intricate_object_cannot_raise_model_error_above_reference_misfit():
    tank = TANK.with_changes(directivity=0.05 + 0.05j)
    positions = np.random.default_rng(0).uniform(-0.04, 0.04, (12, 2))
    scattered = sum(
        tank.compute_scattered_fields(x, y, 0.004, 20 + 15 * (-1) ** index, 0.2)
        for index, (x, y) in enumerate(positions)
    )
    calibration = fit_calibration(SETUP, tank.create_scan().values)
    adapted = adapt_calibration(calibration, tank.create_scan(seed=1, scattered=scattered).values)
    assert adapted.is_refined
    assert not adapted.findings
    assert adapted.model_error == calibration.model_error < 0.1
    np.testing.assert_array_equal(adapted.gains, calibration.gains)


@pytest.mark.parametrize(
    ("tank", "options", "code"),
    [
        (TANK.with_changes(wiring={2: 7, 7: 2}), {}, "swapped-ports"),
        (TANK.with_changes(wiring={2: 3, 3: 2}), {}, "swapped-ports"),
        (TANK.with_changes(wiring={0: 5, 5: 8, 8: 2, 2: 10, 10: 0}), {}, "model-mismatch"),
        (TANK.with_changes(permittivity=60), {}, "background-mismatch"),
        (TANK.with_changes(radius=0.2), {}, "background-mismatch"),
        (TANK, {"time_convention": "+jwt"}, "time-convention"),
    ],
    ids=["swap", "swapped neighbors", "scrambled", "background", "diameter", "conjugated"],
)
def test_symmetry_does_not_hide_fault(tank, options, code):
    calibration_options = {"reference": tank.create_scan(), **options}
    description = invscat.info(tank.create_scan(TARGET, 1), SETUP, **calibration_options)
    severe = [item["code"] for item in description["diagnostics"] if item["severity"] in ("error", "fatal")]
    assert code in severe


def test_wrong_reference_object_is_not_taken_for_symmetric_coupling():
    absent_object = {"radius": 0.025, "permittivity": 10.0, "conductivity": 0.2}
    measurement = calibrate_scan(IDEAL_TANK, reference_object=absent_object)
    assert measurement.model_error <= 0.3
    assert any(finding.severity != "info" for finding in measurement.findings)


def test_swapped_reference_is_rejected():
    with pytest.raises(invscat.InputError, match="the scan and the reference look exchanged"):
        invscat.reconstruct(TANK.create_scan(), SETUP, reference=TANK.create_scan(TARGET, 1))


def test_own_cables_for_each_pair_are_calibrated():
    cables = np.exp(2j * np.pi * np.random.default_rng(0).random(SETUP.shape))
    reference = IDEAL_TANK.create_scan()
    scan = IDEAL_TANK.create_scan(TARGET, 1)
    result = invscat.reconstruct(
        replace(scan, values=scan.values * cables),
        SETUP,
        reference=replace(reference, values=reference.values * cables),
    )
    assert result.verdict == "ambiguous"
    assert compute_interior_mean(result, TARGET) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize("change", [{"permittivity": 26}, {"conductivity": 0.5}, {"radius": 0.11}])
def test_background_or_radius_is_fitted_where_reference_decides_it(change):
    tank = IDEAL_TANK.with_changes(**change)
    measurement = calibrate_scan(tank)
    medium = measurement.setup.get_media()[0]
    fitted = (medium.permittivity, medium.conductivity, measurement.setup.receivers.ring.radius)
    assert fitted == pytest.approx((tank.permittivity, tank.conductivity, tank.radius), rel=0.01)
    assert [finding.severity for finding in measurement.findings] == ["info"]
    assert compute_field_error(measurement, tank) < 0.05


def test_lossless_background_leaves_radius_and_permittivity_undecided():
    tank = IDEAL_TANK.with_changes(conductivity=0.0)
    measurement = calibrate_scan(tank.with_changes(radius=0.11), tank.to_config())
    assert measurement.setup.receivers.ring.radius == tank.radius
    assert list_severe_codes(measurement)


@pytest.mark.parametrize(
    ("tank", "stated_rod"),
    [
        (IDEAL_TANK, ROD | {"x": 0.023, "y": 0.023, "radius": 0.0115}),
        (TANK, ROD | {"x": 0.023, "y": 0.023}),
    ],
    ids=["ideal", "directive"],
)
def test_known_object_is_fitted(tank, stated_rod):
    measurement = calibrate_scan(tank, known=tank.create_scan(ROD, 2), known_object=stated_rod)
    text = measurement.provenance["calibration"]
    fitted = re.search(r"found at \((.*), (.*)\) mm, with a radius of (.*) mm", text).groups()
    assert list(map(float, fitted)) == pytest.approx([20, 25, 10], abs=0.5)
    assert not measurement.findings


def test_wrongly_described_known_object_is_reported():
    options = {"known": IDEAL_TANK.create_scan(ROD, 2), "known_object": ROD | {"radius": 0.025}}
    assert "known object's scan differs" in calibrate_scan(IDEAL_TANK, **options).findings[-1].text


def test_measured_tank_shows_both_objects():
    directory = get_data_path("osmi")
    result = invscat.reconstruct(
        directory / "meas_22_pla_square_pos_1_circle_pos_2.s12p",
        directory / "rig.toml",
        reference=directory / "meas_21_background.s12p",
    )
    positions = sorted(item.position for item in result.objects)
    np.testing.assert_allclose(positions, [(-0.024, 0.025), (0.022, -0.021)], atol=0.003)
    assert all(item.permittivity < 15 for item in result.objects)
    assert result.verdict != "inconsistent"
