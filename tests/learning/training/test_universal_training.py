import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector

import invscat
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.training.universal import episodes
from invscat.learning.training.universal.objective import PriorObjective
from invscat.learning.training.universal.problems import generate_problems
from invscat.learning.training.universal.rigs import sample_setup
from invscat.learning.training.universal.samples import ReplayBuffer, StepSamples
from tests.cases import create_small_setup, rasterize_ball

SMALL_NETWORK = {"channels": 4, "blocks": 1}


@pytest.fixture
def short_episodes(monkeypatch):
    monkeypatch.setattr(episodes, "_SCENES_PER_RIG", 1)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_every_random_rig_is_valid_and_resolved_by_its_grid(seed):
    setup = sample_setup(np.random.default_rng(seed))
    setup.validate_field_model()
    assert setup.shortest_wavelength / setup.get_image_grid().spacing >= 13.9


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_true_image_explains_the_data_of_a_random_problem(seed):
    ((problem, truth),) = generate_problems(np.random.default_rng(seed), 1)
    assert torch.equal(problem.parameterization.clamp_parameters(truth), truth)
    assert problem.linearize(truth).misfit < 2 * problem.expected_misfit


def test_replay_buffer_returns_only_the_latest_samples_with_their_own_targets():
    buffer = ReplayBuffer(capacity=5, device=torch.device("cpu"))
    pattern = torch.arange(4.0).view(1, 1, 2, 2)
    for indices in torch.arange(12.0).split(3):
        images = indices.view(-1, 1, 1, 1) + 100 * pattern
        buffer.append_samples(StepSamples(images, indices[:, None], -images, indices))
    batch = buffer.sample_batch(100, np.random.default_rng(1))
    assert set(batch.amplitudes.tolist()) == {7, 8, 9, 10, 11}
    assert torch.equal(batch.images.amin(dim=(1, 2, 3)), batch.amplitudes)
    assert torch.equal(batch.targets, -batch.images)


@pytest.mark.usefixtures("short_episodes")
def test_objective_teaches_the_network_an_episode():
    torch.manual_seed(0)
    objective = PriorObjective(PriorNetwork(channels=8, blocks=1))
    samples = episodes.run_episodes(episodes.EpisodeOptions(objective.network, max_steps=1), seed=4)
    batch = StepSamples(*(torch.cat(values).float() for values in zip(*samples, strict=True)))
    optimizer = torch.optim.Adam(objective.parameters(), lr=3e-3)
    errors = []
    for _ in range(60):
        loss, error = objective(batch, 0.0, None)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        errors.append(float(error))
    assert errors[-1] < 0.6 * errors[0]


@pytest.mark.usefixtures("short_episodes")
def test_trained_model_is_reproducible_and_serves_the_commands(run_command, tmp_path):
    command = "train --method universal --steps 2 --batch 2 --workers 1 --architecture channels=4"
    assert run_command(f"{command} -o model.safetensors")[0] == 0
    assert (tmp_path / "model.png").exists()
    assert not list(tmp_path.glob("*.checkpoint"))
    description = json.loads(run_command("info model.safetensors --json")[1])
    assert (description["network"], description["architecture"]) == ("universal", SMALL_NETWORK)
    repeated = invscat.train(
        None,
        "repeated.safetensors",
        method="universal",
        steps=2,
        batch=2,
        workers=1,
        architecture=SMALL_NETWORK,
    )
    assert (tmp_path / "repeated.safetensors").read_bytes() == (tmp_path / "model.safetensors").read_bytes()
    setup = create_small_setup()
    result = invscat.reconstruct(invscat.simulate(rasterize_ball(setup), setup, noise=0.05), model=repeated)
    assert (result.method, result.uncertainty.shape) == ("repeated", (32, 32))


@pytest.mark.usefixtures("short_episodes")
def test_training_continues_from_an_initial_model_without_mutating_it(run_command, tmp_path):
    initial = invscat.load_model("universal")
    initial_weights = parameters_to_vector(initial.network.parameters()).clone()
    command = "train --method universal --initial-model universal --steps 1 --batch 2 --workers 1"
    assert run_command(f"{command} --rate 0.01 -o model.safetensors")[0] == 0
    model = invscat.load_model("model.safetensors")
    assert model.card.recipe["initial_recipe"] == initial.card.recipe
    change = parameters_to_vector(model.network.parameters()) - initial_weights
    assert 0 < change.norm() < 0.05 * initial_weights.norm()
    assert torch.equal(parameters_to_vector(initial.network.parameters()), initial_weights)
    with pytest.raises(invscat.InputError, match="input"):
        invscat.train(None, "model.safetensors", method="universal", initial_model="model.safetensors")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "universal", "setup": "ring16"}, "`setup=` does not apply"),
        ({"method": "universal", "noise": 0.1}, "`noise=` does not apply"),
        ({"method": "universal", "architecture": {"depth": 2}}, "depth"),
        ({"setup": "ring16", "workers": 2}, "`workers=` does not apply"),
        ({"setup": "ring16", "initial_model": "universal"}, "`initial_model=` does not apply"),
        ({"method": "universal", "initial_model": "digits"}, "serves one setup"),
        ({"method": "universal", "initial_model": "universal", "architecture": {"blocks": 2}}, "own sizes"),
    ],
)
def test_options_of_other_methods_are_rejected(options, message, tmp_path):
    with pytest.raises(invscat.InputError, match=message):
        invscat.train(None, tmp_path / "model.safetensors", **options)
    assert not list(tmp_path.iterdir())
