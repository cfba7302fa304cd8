"""Variables of MATLAB, NumPy and HDF5 files are found by their path, and unrelated ones are ignored."""

import h5py
import numpy as np
import pytest
import scipy.io

import invscat
from invscat.io.array_files import read_arrays
from tests.io.scan_files import (
    S_MATRICES,
    SETUP,
    TANK,
    assert_fields_equal,
)

FREQUENCIES = np.array([5e8, 8e8, 11e8])
FIELDS = np.arange(1, 25).reshape(3, 2, 4) * (1 + 2j)
SCENE = 1 + np.arange(6.0).reshape(2, 3)


def write_hdf5_group(group, variables, is_matlab):
    for name, value in variables.items():
        if isinstance(value, dict):
            write_hdf5_group(group.create_group(name), value, is_matlab)
        elif not is_matlab:
            group[name] = value
        elif isinstance(value, str):
            group[name] = np.array([[ord(character)] for character in value], np.uint16)
            group[name].attrs["MATLAB_class"] = np.bytes_("char")
        else:
            stored = np.atleast_2d(value).T.copy()
            group[name] = (
                stored.view([("real", float), ("imag", float)]) if stored.dtype == complex else stored
            )
            group[name].attrs["MATLAB_class"] = np.bytes_("double")


@pytest.fixture(params=["5.mat", "7.3.mat", "7.3.h5", "plain.h5", "plain.mat", "arrays.npz"])
def write_variables(request, tmp_path):
    """Return a function that writes variables in the format that the parameter names."""
    path = tmp_path / request.param

    def write_file(**variables):
        if path.suffix == ".npz":
            np.savez(path, **variables)
        elif path.stem == "5":
            scipy.io.savemat(path, variables)
        else:
            is_matlab = path.stem == "7.3"
            with h5py.File(path, "w", userblock_size=512 if is_matlab else 0) as file:
                write_hdf5_group(file, variables, is_matlab)
            if is_matlab:
                with path.open("r+b") as stream:
                    stream.write(b"MATLAB 7.3 MAT-file")
        return path

    return write_file


@pytest.mark.parametrize("unrelated", ["abc", 3.0, np.arange(7.0), np.ones((3, 3)), {"a": 1.0}])
def test_unrelated_variables_are_ignored(write_variables, unrelated):
    path = write_variables(S=FIELDS, s=unrelated, f=unrelated)
    scan = invscat.read(path, variable="S")
    np.testing.assert_array_equal(scan.values, FIELDS)
    assert scan.frequencies is None


def test_frequency_vector_is_selected_by_length(write_variables):
    path = write_variables(S=FIELDS, frequency="GHz", freq=5e8, f=FREQUENCIES)
    np.testing.assert_array_equal(invscat.read(path, variable="s").frequencies, FREQUENCIES)
    with pytest.raises(invscat.InputError, match="Check `axes=`"):
        invscat.read(write_variables(S=FIELDS, freq=FREQUENCIES), variable="S", axes="tx,rx,frequency")


def test_scene_keeps_axis_order_and_coordinates(write_variables):
    x = np.arange(3.0)
    y = np.arange(2.0)
    arrays = invscat.read(write_variables(Permittivity=SCENE, x=x, X=SCENE, y=y, Y=SCENE, z="top"))
    assert arrays.keys() == {"permittivity", "x", "y"}
    np.testing.assert_array_equal(arrays["permittivity"], SCENE)
    np.testing.assert_array_equal(arrays["x"].ravel(), x)


@pytest.mark.parametrize("unrelated", [{"x": np.arange(5.0)}, {"x": 1.0, "Y": 2.0}, {"Z": np.arange(5.0)}])
def test_unrelated_vectors_are_not_coordinates(write_variables, unrelated):
    assert invscat.read(write_variables(permittivity=SCENE, **unrelated)).keys() == {"permittivity"}


def test_text_is_not_read_as_numbers(write_variables):
    arrays = read_arrays(write_variables(permittivity="water"), ["permittivity"])
    assert arrays["permittivity"].astype(str).item() == "water"


def test_two_case_variants_are_ambiguous(write_variables):
    with pytest.raises(invscat.InputError, match="may be `scattered`"):
        invscat.read(write_variables(Scattered=FIELDS, SCATTERED=FIELDS))


@pytest.mark.parametrize("write_variables", ["5.mat", "7.3.mat", "plain.h5"], indirect=True)
def test_nested_variable_is_resolved_by_path(write_variables):
    path = write_variables(data={"scan": {"S": FIELDS, "s": 1.0}, "freq": FREQUENCIES}, freq=2 * FREQUENCIES)
    for variable in ("data.scan.S", "data/scan/S", "/Data/Scan/S"):
        scan = invscat.read(path, variable=variable)
        np.testing.assert_array_equal(scan.values, FIELDS)
        np.testing.assert_array_equal(scan.frequencies, FREQUENCIES)
    causes = {"data": "group of .*`scan`", "data.E": "`scan`.* no `E`", "freq.S": "not a single struct"}
    for variable, cause in causes.items():
        with pytest.raises(invscat.InputError, match=cause):
            invscat.read(path, variable=variable)


def test_nested_external_link_is_rejected(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["scan/S"] = FIELDS
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["scan"] = h5py.ExternalLink(tmp_path / "other.h5", "scan")
    with pytest.raises(invscat.InputError, match="links to other data"):
        invscat.read(tmp_path / "scan.h5", variable="scan/S")


@pytest.mark.parametrize("version", ["5", "7", "7.3"])
def test_matlab_array_is_transposed_by_named_axes(tmp_path, version):
    path = tmp_path / "a.mat"
    values = S_MATRICES.transpose(1, 2, 0)
    if version == "7.3":
        with h5py.File(path, "w", userblock_size=512) as file:
            file["Sp"] = values.T.copy().view([("real", float), ("imag", float)])
    else:
        scipy.io.savemat(path, {"Sp": values, "freq": TANK.frequencies}, do_compression=version == "7")
    read_options = {"variable": "Sp", "axes": "rx,tx,frequency", "time_convention": "+jwt"}
    assert_fields_equal(path, S_MATRICES.swapaxes(1, 2).conj(), **read_options)
    with pytest.raises(invscat.InputError, match="`Sp`"):
        invscat.read(path, variable="other")


def test_matlab_4_matrix_is_one_frequency(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"E": S_MATRICES[0]}, format="4")
    read_options = {"variable": "E", "axes": "receiver,transmitter"}
    assert_fields_equal(
        tmp_path / "a.mat", S_MATRICES[:1].swapaxes(1, 2), SETUP.select_frequencies([0]), **read_options
    )
