"""`Measurement` converts valid arguments, and names an invalid one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import invscat

FIELDS = np.ones((1, 16, 32), complex)
SETUP = invscat.load_setup("ring16")


@pytest.mark.parametrize("source", ["ring16", "RING16", SETUP.to_dict()])
def test_setup_is_resolved_from_preset_name_or_mapping(source):
    assert invscat.Measurement(FIELDS, source).setup == SETUP


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("setup", None),
        ("setup", "ring17"),
        ("scattered", "fields.npz"),
        *(("model_error", value) for value in (-0.1, np.nan, np.inf, "0.1", None)),
        ("provenance", "tank"),
        ("source", 3),
        ("findings", "none"),
        ("findings", ["a text"]),
        ("baseline", np.ones((8, 8))),
        *(("noise_level", value) for value in (-0.1, np.nan, "0.1")),
        *(("noise_rms", value) for value in (0.1, {4e8: -1.0}, {"high": 1.0}, None)),
        ("is_calibrated", "perhaps"),
        ("is_convention_checked", None),
    ],
)
def test_error_names_invalid_argument(name, value):
    with pytest.raises(invscat.InputError, match=f"`{name}=?`"):
        invscat.Measurement(**{"scattered": FIELDS, "setup": SETUP, name: value})


@pytest.mark.parametrize("value", [np.float32(0.25), np.array(0.25), torch.tensor(0.25)])
def test_array_scalars_are_converted_to_float(value):
    measurement = invscat.Measurement(FIELDS, SETUP, model_error=value, noise_level=value)
    for converted in (measurement.model_error, measurement.noise_level):
        assert type(converted) is float
        assert converted == 0.25


def test_path_list_and_numpy_bool_are_converted():
    finding = invscat.Finding("dead-port", "info", "port 5 is dead")
    measurement = invscat.Measurement(
        FIELDS, SETUP, source=Path("scan.npz"), findings=[finding], is_calibrated=np.True_
    )
    assert measurement.source == "scan.npz"
    assert measurement.findings == (finding,)
    assert measurement.is_calibrated is True


def test_replace_does_not_validate_setup_again(monkeypatch):
    measurement = invscat.Measurement(FIELDS, SETUP)
    monkeypatch.setattr(invscat.Setup, "get_media", lambda self: pytest.fail("the setup was validated"))
    assert replace(measurement, model_error=0.1).setup is SETUP


def test_repeated_frequency_is_accepted_only_from_stored_measurement(tmp_path):
    config = SETUP.to_dict() | {"frequencies": [4e8, 4e8]}
    with pytest.raises(invscat.InputError, match="repeats 4e"):
        invscat.load_setup(config)
    with pytest.raises(invscat.InputError, match="repeats 4e"):
        SETUP.with_frequencies([4e8, 4e8])
    fields = np.concatenate([FIELDS, 2 * FIELDS])
    invscat.write(invscat.Measurement(fields, invscat.Setup.parse(config)), tmp_path / "stored.h5")
    np.testing.assert_array_equal(invscat.read(tmp_path / "stored.h5").scattered, fields)
