"""`das` and `dmas` from every kind of input, `subtract`, and what `auto` does without a calibration."""

import json
from pathlib import Path

import numpy as np
import pytest

import invscat
from tests.cases import MODES, create_small_setup, get_data_path, rasterize_ball
from tests.radar_scans import HEMISPHERE, LINE, RING, SWEEP, compute_position_error
from tests.rigs import ROD, TARGET, Tank, compute_interior_mean, write_setup, write_touchstone

POINT = (0.021, -0.011)
TUMOUR = (0.014, -0.006, 0.026)
ROD_POSITION = (ROD["x"], ROD["y"])
WIDE_BAND_TANK = Tank(frequencies=tuple(np.linspace(0.5e9, 1.5e9, 11)), noise=0.001)


@pytest.mark.parametrize("method", ["das", "dmas"])
@pytest.mark.parametrize("kind", [None, "plane"])
@pytest.mark.parametrize("mode", MODES)
def test_simulated_object_is_located(mode, kind, method):
    setup = create_small_setup(mode, frequencies=[300e6, 400e6])
    setup = setup.replace(transmitters=setup.transmitters.model_dump() | {"kind": kind})
    measurement = invscat.simulate(rasterize_ball(setup, 1.3, radius=0.1), setup, cells=12, noise=0.1)
    result = invscat.reconstruct(measurement, method=method)
    assert compute_position_error(result, (0.12, -0.07, 0.05)[: setup.ndim]) < 0.06
    assert (result.method, result.misfit, result.verdict, result.indicator.max()) == (method, None, None, 1)


@pytest.mark.parametrize("option", ["reference", "subtract"])
def test_exact_series_is_located_through_cables(option):
    tank = WIDE_BAND_TANK
    scan = tank.create_scan(ROD, seed=1)
    result = invscat.reconstruct(scan, tank.to_config(), method="das", **{option: tank.create_scan()})
    assert compute_position_error(result, ROD_POSITION) < 0.002


def test_position_is_finer_than_the_cells():
    echoes = RING.compute_values((0.0205, -0.0105), direct_amplitude=0)
    result = invscat.reconstruct(echoes, RING.to_config(frequencies=SWEEP), method="das", cells=20)
    assert compute_position_error(result, (0.0205, -0.0105)) < 0.0005


def test_two_objects_are_listed():
    points = [POINT, (-0.019, 0.025)]
    result = invscat.reconstruct(
        RING.create_scan(*points, seed=1), RING.to_config(), subtract=RING.create_scan()
    )
    np.testing.assert_allclose(sorted(item.position for item in result.objects), sorted(points), atol=0.002)


@pytest.mark.parametrize(
    ("rig", "target"), [(RING, POINT), (LINE, POINT), (HEMISPHERE, TUMOUR)], ids=range(3)
)
def test_mean_removes_the_direct_wave(rig, target):
    symmetric_rig = rig.with_changes(positions=rig.positions[:-1]) if rig is HEMISPHERE else rig
    scan = symmetric_rig.create_scan(target)
    assert (
        compute_position_error(invscat.reconstruct(scan, symmetric_rig.to_config(), subtract="mean"), target)
        < 0.005
    )


def test_mean_allows_for_port_gains():
    result = invscat.reconstruct(WIDE_BAND_TANK.create_scan(ROD), WIDE_BAND_TANK.to_config(), method="das")
    assert "mean over equivalent channels" in result.findings[0]
    assert compute_position_error(result, ROD_POSITION) < 0.005


@pytest.mark.parametrize(
    ("changes", "frequencies", "expected"),
    [
        ({"band": None, "frequencies": [2e9, 3e9]}, None, SWEEP),
        ({"band": [2e9, 3e9]}, None, SWEEP[5:16]),
        ({}, [2e9, 3e9, 4e9], [2e9, 3e9, 4e9]),
        (
            {"band": None, "frequencies": [2e9], "background": {"table": [[2e9, 8, 0], [4e9, 8, 0]]}},
            None,
            SWEEP[5:26],
        ),
    ],
    ids=["list", "band", "option", "table"],
)
def test_frequencies_of_the_sweep_that_are_used(changes, frequencies, expected):
    scan = RING.create_scan(POINT)
    result = invscat.reconstruct(scan, RING.to_config(**changes), subtract="mean", frequencies=frequencies)
    np.testing.assert_allclose(result.measurements[0].setup.frequencies, expected)


def test_sweep_may_exceed_the_frequencies_of_a_setup():
    sweep = np.linspace(1.5e9, 4.5e9, 801)
    paths = 2 * np.linalg.norm(RING.positions - POINT, axis=1)
    values = np.exp(2j * np.pi * np.outer(sweep, paths) * 8**0.5 / 299_792_458)[..., None] * np.eye(12)
    scan = invscat.Scan("table", values, sweep, np.arange(12), np.arange(12))
    assert compute_position_error(invscat.reconstruct(scan, RING.to_config(), method="das"), POINT) < 0.002


def test_many_scenes_give_many_images():
    points = [POINT, (-0.019, 0.025)]
    echoes = np.array([RING.compute_values(point, direct_amplitude=0) for point in points])
    result = invscat.reconstruct(echoes, RING.to_config(frequencies=SWEEP), method="dmas")
    np.testing.assert_allclose([objects[0].position for objects in result.objects], points, atol=0.002)


def test_inversion_takes_a_few_frequencies_of_a_band():
    tank = WIDE_BAND_TANK
    config = tank.to_config(band=[0.5e9, 1.1e9])
    del config["frequencies"]
    scans = {"data": tank.create_scan(TARGET, seed=1), "reference": tank.create_scan()}
    result = invscat.reconstruct(setup=config, method="gauss-newton", cells=24, **scans)
    assert result.measurements[0].setup.frequencies == pytest.approx([5e8, 6e8, 7e8, 9e8, 10e8, 11e8])
    assert compute_interior_mean(result, TARGET) == pytest.approx(10, rel=0.1)
    stored = invscat.reconstruct(invscat.calibrate(setup=tank.to_config(), **scans), config, method="bp")
    assert stored.measurements[0].setup.frequencies == result.measurements[0].setup.frequencies


def test_auto_images_reflections(tmp_path):
    rig = RING.with_changes(is_monostatic=True)
    for name, targets in {"empty": (), "target": (POINT,)}.items():
        (tmp_path / name).mkdir()
        values = rig.compute_values(*targets, seed=len(name)).conj()
        for port in range(12):
            write_touchstone(
                tmp_path / name / f"angle{30 * port}.s1p", SWEEP, values[:, port, port, None, None]
            )
    result = invscat.reconstruct(tmp_path / "target", rig.to_config(), reference=tmp_path / "empty")
    assert result.method == "das"
    assert "only reflections" in result.findings[0]
    assert "only reflections" in invscat.info(tmp_path / "target", rig.to_config())["findings"][0]
    assert compute_position_error(result, POINT) < 0.002


def test_auto_images_a_reference_that_no_calibration_explains():
    clutter = 5 * np.random.default_rng(0).standard_normal((len(SWEEP), 12, 12, 2)).view(complex)[..., 0]
    ports = 1 + np.arange(12)
    scan, reference = (
        invscat.Scan("touchstone", values + clutter + clutter.mT, SWEEP, ports, ports)
        for values in (RING.compute_values(POINT, seed=1), RING.compute_values())
    )
    result = invscat.reconstruct(scan, RING.to_config(), reference=reference)
    assert "no calibration explains" in result.findings[0]
    assert compute_position_error(result, POINT) < 0.002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "csi", "subtract": "mean"}, "calibrates nothing"),
        ({"method": "csi", "focus": True}, "is for radar images"),
        ({"method": "das", "steps": 3}, "`steps=` is for images of a material"),
        ({"subtract": RING.create_scan(POINT)}, "no echo"),
        ({"subtract": LINE.create_scan()}, "21 x 21 ports"),
        ({"subtract": "mean", "frequencies": 9e9}, "but not 9e"),
        ({"subtract": "mean", "cells": 5}, "too coarse"),
    ],
)
def test_unusable_option_is_refused(options, message):
    with pytest.raises(invscat.InputError, match=message):
        invscat.reconstruct(RING.create_scan(POINT), RING.to_config(), **options)


def test_antennas_on_a_hemisphere_serve_no_field_solve():
    with pytest.raises(invscat.InputError, match=r"z axis.*das"):
        invscat.simulate(np.full((5, 10, 10), 8.0), HEMISPHERE.to_config())


def test_command_images_a_channel_matrix(run_command):
    np.savetxt("antennas.csv", HEMISPHERE.positions, delimiter=",")
    antennas = {"positions": "antennas.csv"}
    write_setup(Path("rig.toml"), HEMISPHERE.to_config(transmitters=antennas, receivers=antennas))
    HEMISPHERE.write_channel_matrix(Path("scan.csv"), TUMOUR, seed=1)
    HEMISPHERE.write_channel_matrix(Path("earlier.csv"))
    status, output, _ = run_command(
        "reconstruct scan.csv --setup rig.toml --subtract earlier.csv --json -o a.h5"
    )
    report = json.loads(output)
    assert (status, report["method"], report["misfit"], report["verdict"]) == (0, "das", None, None)
    assert report["objects"][0]["position"] == pytest.approx(TUMOUR, abs=0.003)
    assert Path("a.png").is_file()
    result = invscat.read("a.h5")
    assert compute_position_error(result, TUMOUR) < 0.003
    for name in ("b.npz", "b.mat"):
        invscat.write(result, name)
        np.testing.assert_array_equal(invscat.read(name)["indicator"], result.indicator)


def test_subtracted_scan_is_never_replaced(run_command):
    write_setup(Path("rig.toml"), RING.to_config(frequencies=SWEEP.tolist()))
    np.savez("scan.npz", scattered=RING.compute_values(POINT))
    np.savez("earlier.npz", scattered=RING.compute_values(seed=1))
    content = Path("earlier.npz").read_bytes()
    command = "reconstruct scan.npz --setup rig.toml --subtract earlier.npz --overwrite -o earlier.npz"
    assert run_command(command)[0] == 2
    assert Path("earlier.npz").read_bytes() == content


@pytest.mark.parametrize(
    ("name", "target"), [("P0", None), ("P3", (0.015, 0, 0.035)), ("P5", (0.015, 0, 0.03))]
)
def test_merit_phantom(name, target):
    directory = get_data_path("merit")
    antennas = {"positions": directory / "antenna_locations.csv"}
    domain = {
        "size": [0.14, 0.14, 0.07],
        "center": [0, 0, 0.035],
        "cells": [56, 56, 28],
        "region": "hemisphere",
    }
    config = HEMISPHERE.to_config(domain=domain, transmitters=antennas, receivers=antennas)
    scan, rotated = (directory / f"B0_{name}_{angle}.csv" for angle in ("p000", "p036"))
    result = invscat.reconstruct(scan, config, subtract=rotated)
    assert len(result.objects) == (target is not None)
    assert target is None or compute_position_error(result, target) < 0.008
