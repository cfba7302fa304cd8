"""The `environment` section: its validation, its storage and the symmetries that it leaves."""

import pytest

import invscat
from invscat.problem.setup_mapping import find_setup_mapping, find_symmetric_mappings
from tests.cases import create_small_config, create_small_setup

CHAMBER = {"boundary": "circle", "position": 2.0, "outside": "metal"}
PLANE = CHAMBER | {"boundary": "plane"}
TANK = {
    "boundary": "circle",
    "position": 1.0,
    "layers": [{"thickness": 0.2, "permittivity": 2.6}],
    "outside": {},
}


def test_keys_and_words_are_read_in_any_case():
    typed = {"Boundary": "Circle", "position": 2, "layers": [{"Thickness": 0.1}], "outside": " Metal"}
    setup = create_small_setup(environment=typed)
    assert setup == create_small_setup(environment=CHAMBER | {"layers": [{"thickness": 0.1}]})


@pytest.mark.parametrize("environment", [CHAMBER, TANK])
def test_environment_is_stored_with_the_data(environment, tmp_path):
    setup = create_small_setup(environment=environment)
    invscat.write(invscat.simulate([[1.0, 1.1], [1.0, 1.0]], setup), tmp_path / "fields.h5")
    assert invscat.read(tmp_path / "fields.h5").setup.environment == setup.environment


def test_absent_environment_is_in_no_dump():
    assert "environment" not in create_small_setup().model_dump_json()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outside": "air"}, 'Give "metal" or a medium'),
        ({"outside": {"permitivity": 1}}, "unknown key 'environment.outside.permitivity'"),
        ({"outside": {"table": [[1e9, 4, 0]]}}, "environment: `table` covers"),
        ({"position": -2.0}, "positive radius"),
        ({"position": 0.6}, "domain extends 0.107 m beyond"),
        ({"position": 1.6}, "transmitter 0 at .* is on or behind"),
        ({"position": 2000}, "check the units"),
        ({"boundary": "plane", "position": 0.4}, "domain extends 0.1 m beyond"),
        ({"boundary": "plane", "position": -1.0}, "is on or behind"),
        (TANK | {"position": 1.5}, "is within the layers"),
    ],
)
def test_invalid_environment_is_refused(changes, message):
    with pytest.raises(invscat.InputError, match=message):
        create_small_setup(environment=CHAMBER | changes)


def test_3d_and_plane_waves_are_refused():
    with pytest.raises(invscat.InputError, match="not in 3D"):
        create_small_setup("3d", environment=PLANE | {"position": 3.0})
    plane_waves = create_small_config()["transmitters"] | {"kind": "plane"}
    with pytest.raises(invscat.InputError, match="needs point sources"):
        create_small_setup(environment=TANK, transmitters=plane_waves)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (CHAMBER, None),
        (None, CHAMBER),
        (CHAMBER, PLANE),
        (CHAMBER, CHAMBER | {"position": 2.01}),
        (CHAMBER, CHAMBER | {"outside": {}}),
    ],
)
def test_setups_in_other_environments_do_not_match(actual, expected):
    with pytest.raises(invscat.InputError, match="the environment"):
        find_setup_mapping(create_small_setup(environment=actual), create_small_setup(environment=expected))


@pytest.mark.parametrize(("environment", "symmetry_count"), [(CHAMBER, 8), (PLANE, 2)])
def test_plane_keeps_only_the_mirror_along_it(environment, symmetry_count):
    ring = {"ring": {"count": 8, "radius": 1.6}}
    setup = create_small_setup(environment=environment, transmitters=ring, receivers=ring)
    assert len(find_symmetric_mappings(setup, setup)) == symmetry_count
