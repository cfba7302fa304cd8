"""Finding a model by its name or path, and selecting the file that matches a setup."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pydantic import InstanceOf

from invscat.errors import InputError, SetupMismatchError, prefix_errors
from invscat.io.safetensors_files import SUFFIX, read_description
from invscat.io.setup_files import SetupSource, load_setup
from invscat.learning.models.model import Model
from invscat.learning.models.model_card import ModelCard
from invscat.learning.models.setup_adapter import SetupAdapter
from invscat.learning.models.universal.model import UNIVERSAL_NAME, UniversalCard, UniversalModel
from invscat.linalg.backend import isolate_torch_state
from invscat.problem.arguments import validate_arguments
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup
from invscat.problem.setup_mapping import SetupMapping, find_setup_mapping

type AnyModel = Model | UniversalModel
type AnyCard = ModelCard | UniversalCard
type ModelSource = InstanceOf[Model] | InstanceOf[UniversalModel] | str | Path
"""A model, the name of a shipped model, or the path of a model file."""

# Its files are named MODEL.SETUP.safetensors, or MODEL.safetensors if it serves every setup.
_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
# Empirical: up to this count, a single-transmitter network gives the better initial image. The physics
# update still uses all transmitters.
_MAX_TRANSMITTERS_FOR_SINGLE_MODEL = 3
_CPU = torch.device("cpu")


@validate_arguments
@isolate_torch_state()
def load_model(source: ModelSource, setup: SetupSource | None = None) -> AnyModel:
    """Return the model in a file, or a shipped model.

    Args:
        source: the path of a model file, or the name of a shipped model.
        setup: selects among the files of a shipped model; by default the one with the most fields.

    Raises:
        InputError: if there is no such model, its file is damaged, or it was trained for another setup.
    """
    if setup is not None and not is_universal(source):
        return _select_model(source, load_setup(setup))[0]
    if not isinstance(source, str | Path):
        return source
    return _load_model_file(list(read_model_cards(source))[-1])


def preload_model(source: ModelSource) -> ModelSource:
    """Load a model's file once. A shipped name is returned as it is, since the data select its file."""
    return source if isinstance(source, str | Path) and _is_shipped(source) else load_model(source)


def list_shipped_models() -> list[str]:
    return sorted({_get_shipped_name(path) for path in _WEIGHTS_DIRECTORY.glob(f"*{SUFFIX}")})


def is_model(source: str | Path) -> bool:
    return Path(source).suffix.lower() == SUFFIX or _is_shipped(source)


def is_universal(source: ModelSource) -> bool:
    """Return whether `source` is a model for every 2D setup, and not for one."""
    return any(isinstance(card, UniversalCard) for _, card in _list_candidates(source))


def read_model_cards(source: str | Path) -> dict[Path, AnyCard]:
    """Return the card of each file that a name or a path stands for, in ascending order of F x T x R."""
    if _is_shipped(source):
        return _read_shipped_cards(_WEIGHTS_DIRECTORY, str(source).lower())
    path = Path(source)
    if not path.is_file():
        names = ", ".join(list_shipped_models())
        raise InputError(f"{source}: no such model or file. The shipped models are {names}.")
    return {path: _read_card(path)}


def create_setup_adapter(
    source: ModelSource, measurement: Measurement, device: torch.device = _CPU
) -> SetupAdapter:
    """Return the model for the transmitters that have data, with the mapping to its own setup.

    Raises:
        SetupMismatchError: if the model was trained for another setup.
    """
    setup = measurement.setup
    is_measured = np.isfinite(measurement.scattered).reshape(-1, *setup.shape)
    # (scene, transmitter)
    has_data = np.asarray(is_measured.any(axis=(1, 3)))
    transmitter_indices = np.flatnonzero(has_data.any(axis=0))
    model, mapping = _select_model(source, setup.with_transmitters(transmitter_indices))
    if model.card.has_physics_update and 1 < len(transmitter_indices) <= _MAX_TRANSMITTERS_FOR_SINGLE_MODEL:
        for single_index in np.flatnonzero(has_data.all(axis=0))[:, None]:
            single_model, single_mapping = _select_model(source, setup.with_transmitters(single_index))
            if single_model.card.setup.transmitters.count == 1:
                return SetupAdapter(single_model.to_device(device), setup, single_index, single_mapping)
    return SetupAdapter(model.to_device(device), setup, transmitter_indices, mapping)


def _select_model(source: ModelSource, setup: Setup) -> tuple[Model, SetupMapping]:
    """Return the smallest of the source's models whose setup contains `setup`."""
    name = source if isinstance(source, str | Path) else source.name
    candidates = [(item, card) for item, card in _list_candidates(source) if isinstance(card, ModelCard)]
    if not candidates:
        raise InputError(
            f"the model '{name}' alternates with the physics, so its network gives no image alone."
        )
    # The mismatch of a file in the setup's mode tells the user more than that of a file in another mode.
    same_mode = [(candidate, card) for candidate, card in candidates if card.setup.mode == setup.mode]
    for candidate, card in same_mode or candidates:
        try:
            mapping = find_setup_mapping(setup, card.setup)
        except InputError as error:
            mismatch = error
            continue
        model = _load_model_file(candidate) if isinstance(candidate, Path) else candidate
        assert isinstance(model, Model)
        return model, mapping
    raise SetupMismatchError(
        f"the model '{name}' was trained for another setup. Here {mismatch}. Omit `model=`, or train a "
        "model for this setup."
    )


def _list_candidates(source: ModelSource) -> Sequence[tuple[AnyModel | Path, AnyCard]]:
    """Return each model that `source` stands for, or its file, with its card."""
    return [*read_model_cards(source).items()] if isinstance(source, str | Path) else [(source, source.card)]


def _read_card(path: Path) -> AnyCard:
    with prefix_errors(path):
        description = read_description(path, "model")
        return (UniversalCard if description.get("kind") == UNIVERSAL_NAME else ModelCard).parse(description)


def _read_model(path: Path, name: str | None = None) -> AnyModel:
    return (UniversalModel if isinstance(_read_card(path), UniversalCard) else Model).load(path, name)


def _is_shipped(source: str | Path) -> bool:
    return str(source).lower() in list_shipped_models() and not Path(source).is_file()


def _get_shipped_name(path: Path) -> str:
    return path.name.split(".")[0]


def _load_model_file(path: Path) -> AnyModel:
    # A user's file may be replaced at any time, so only the shipped files are cached.
    return _load_shipped_model(path) if path.parent == _WEIGHTS_DIRECTORY else _read_model(path)


@cache
def _read_shipped_cards(directory: Path, name: str) -> dict[Path, AnyCard]:
    paths = (path for path in directory.glob(f"*{SUFFIX}") if _get_shipped_name(path) == name)
    cards = {path: _read_card(path) for path in paths}
    return dict(sorted(cards.items(), key=lambda item: _count_fields(item[1])))


def _count_fields(card: AnyCard) -> float:
    return math.prod(card.setup.shape) if isinstance(card, ModelCard) else math.inf


@cache
def _load_shipped_model(path: Path) -> AnyModel:
    return _read_model(path, _get_shipped_name(path))
