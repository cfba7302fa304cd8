"""The presets against their papers, and the options that they reject."""

import math

import pytest
import scipy.constants

import invscat
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.models.physics_layers import PhysicsLayers
from invscat.learning.training.losses.geneisp import LOSS_WEIGHTS
from invscat.learning.training.presets import resolve_training_config
from invscat.linalg.backend import Backend


def get_optimization_config(method):
    return resolve_training_config(method, {}, {"seed": 0}, {}).optimization


def test_geneisp_loss_weights_are_the_published_weights_in_normalized_units():
    setup = invscat.load_setup("ring16")
    scaling = OutputScaling.from_ranges(setup, {"permittivity": (1, 2)})
    field_scale = PhysicsLayers(setup, setup.get_image_grid(), scaling, Backend()).field_scale
    angular_frequency = 2 * math.pi * 400e6
    field_unit = field_scale * angular_frequency * scipy.constants.mu_0
    current_unit = field_unit * angular_frequency * scipy.constants.epsilon_0 * (2 / 63) ** 2
    published = {"current": 100 * current_unit**2, "permittivity": 1e-3, "scattering": 1e-7 * field_unit**2}
    assert LOSS_WEIGHTS.keys() == {*published, "relative"}
    for name, weight in published.items():
        assert LOSS_WEIGHTS[name] == pytest.approx(1e3 * weight, rel=0.01)


def test_geneisp_paper_preset_has_the_published_schedule():
    config = get_optimization_config("geneisp-paper")
    assert config.clip == pytest.approx(1e3 * 1e-4)
    assert config.convert_epochs_to_steps(60_000).steps == 300 * 1875
    rates = [config.compute_learning_rate(epoch / 300) for epoch in (0, 9.9, 10.1, 299)]
    assert rates == pytest.approx([1e-3, 1e-3, 8e-4, 1e-3 * 0.8**29])


def test_hybrid_preset_has_the_published_schedule():
    config = get_optimization_config("BP-DSM")
    assert config.convert_epochs_to_steps(400).steps == 40 * 400 / config.batch
    assert config.optimizer == "adam"
    assert [config.compute_learning_rate(0), config.compute_learning_rate(1)] == pytest.approx([1e-3, 1e-5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1}, "either `minutes=` or `steps=`"),
        ({"steps": 0}, "steps"),
        ({"architecture": {"wide": 3}}, "unknown key 'wide'"),
        ({"setup": "ring16"}, "does not hold the fields"),
        ({"method": "magic"}, "unknown method"),
        ({"method": "geneisp"}, "Make it with `total_fields=True`"),
        ({"method": "bps", "architecture": {"width": 3}}, "no size 'width'"),
        ({"method": "bps", "architecture": {"depth": 9}}, "1 to 1024 channels"),
        ({"method": "bps", "losses": ["current"]}, "only GenEISP"),
        ({"method": "geneisp", "losses": ["style"]}, "losses"),
        ({"method": "geneisp-mlp", "losses": ["permittivity"]}, "current"),
    ],
)
def test_invalid_options_are_rejected_without_output(options, message, small_dataset, tmp_path):
    with pytest.raises(invscat.InputError, match=message):
        invscat.train(small_dataset, tmp_path / "model.safetensors", **{"steps": 1} | options)
    assert not list(tmp_path.iterdir())
