"""`write` and `read` preserve measurements and results, and reject damaged or unsafe files."""

import h5py
import numpy as np
import pytest
import scipy.io

import invscat
from invscat.io.filesystem import open_atomic
from tests.cases import create_small_setup, rasterize_ball

SETUP = create_small_setup(
    "te",
    background={"debye": {"static": 2, "infinite": 1.5, "relaxation_time": 1e-10}},
    pairs={"min_angle": 30},
    bounds={"permittivity": [1, np.inf]},
    receivers={"ring": {"count": 9, "radius": 2}},
)
MEASUREMENT = invscat.simulate(np.array([rasterize_ball(SETUP, 2.2, 2)] * 2), SETUP, noise=0.01)
SUFFIXES = [".h5", ".npz", ".MAT"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("measurement", [MEASUREMENT, MEASUREMENT.select_scene(0)])
def test_measurement_round_trip(tmp_path, suffix, measurement):
    path = tmp_path / f"measurement{suffix}"
    invscat.write(measurement, path)
    loaded = invscat.read(path, None if suffix == ".h5" else SETUP)
    assert np.array_equal(loaded.scattered, measurement.scattered, equal_nan=True)
    assert loaded.setup == SETUP
    assert loaded.provenance == (measurement.provenance if suffix == ".h5" else {})


@pytest.mark.parametrize("method", ["bp", "dsm"])
def test_result_round_trip(tmp_path, method):
    result = invscat.reconstruct(MEASUREMENT, method=method)
    for suffix in SUFFIXES:
        path = tmp_path / f"result{suffix}"
        invscat.write(result, path)
        loaded = invscat.read(path)
        arrays = loaded.arrays if suffix == ".h5" else loaded
        assert all(np.array_equal(arrays[key].squeeze(), values) for key, values in result.arrays.items())
    assert invscat.read(tmp_path / "result.h5").reports == result.reports


def test_matlab_variable_names_are_case_insensitive(tmp_path):
    fields = MEASUREMENT.select_scene(0).scattered
    with h5py.File(tmp_path / "version_7_3.mat", "w", userblock_size=512) as file:
        file["Scattered"] = np.rec.fromarrays([fields.T.real, fields.T.imag], names="real,imag")
    scipy.io.savemat(tmp_path / "version_5.mat", {"SCATTERED": fields[0]})
    for name in ("version_7_3.mat", "version_5.mat"):
        assert np.array_equal(invscat.read(tmp_path / name, SETUP).scattered, fields, equal_nan=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.5, 0.97])
def test_truncated_file_is_rejected(tmp_path, suffix, kept_fraction):
    path = tmp_path / f"partial{suffix}"
    invscat.write(MEASUREMENT, path)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(invscat.InputError, match=r"partial\.\w+: .*(truncated|empty)"):
        invscat.read(path, SETUP)


def test_pickled_array_is_rejected(tmp_path):
    np.savez(tmp_path / "fields.npz", scattered=np.array([{}]))
    with pytest.raises(invscat.InputError, match="pickle"):
        invscat.read(tmp_path / "fields.npz", SETUP)


def test_oversized_and_linked_arrays_are_rejected_before_reading(tmp_path):
    with h5py.File(tmp_path / "oversized.h5", "w") as file:
        file.create_dataset("scattered", (10**6, 10**6), complex, chunks=(10, 10))
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["scattered"] = h5py.ExternalLink(tmp_path / "oversized.h5", "scattered")
    for name, cause in (("oversized.h5", "too many values"), ("link.h5", "links to other data")):
        with pytest.raises(invscat.InputError, match=cause):
            invscat.read(tmp_path / name, SETUP)


def test_newer_format_version_is_rejected(tmp_path):
    path = tmp_path / "measurement.h5"
    invscat.write(MEASUREMENT, path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] += 1
    with pytest.raises(invscat.InputError, match="Upgrade"):
        invscat.read(path)


def test_interrupted_write_preserves_existing_file(tmp_path):
    def interrupt_write():
        with open_atomic(tmp_path / "existing.h5") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "existing.h5").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupt_write()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_arguments_of_wrong_type_raise_input_error(tmp_path):
    with pytest.raises(invscat.InputError, match="`path=` is None"):
        invscat.read(None)
    with pytest.raises(invscat.InputError, match="`axes=` is 3"):
        invscat.read(tmp_path / "fields.npz", axes=3)
    with pytest.raises(invscat.InputError, match="`item=`"):
        invscat.write({"scattered": MEASUREMENT.scattered}, tmp_path / "fields.npz")
