"""`design`: the transmitters of a rig that minimize the expected error for a class of scenes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from invscat.api.train import ValueRange
from invscat.diagnostics.transmitter_selection import (
    PRIOR_SCENE_COUNT,
    SAMPLE_SCENE_COUNT,
    PosteriorErrorModel,
    check_problem_size,
    select_evenly_spaced,
    select_transmitters,
)
from invscat.errors import InputError
from invscat.io.filesystem import PICTURE_SUFFIXES, save_figure
from invscat.io.outputs import validate_output
from invscat.io.setup_files import SetupSource, load_setup
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import choose_solver_grid, simulate_scenes
from invscat.learning.datasets.scene_generators import SceneGenerator
from invscat.learning.datasets.setup_defaults import create_generator_for_setup
from invscat.linalg.backend import Backend, DeviceSource, isolate_torch_state
from invscat.physics.operator_cache import create_operator_caches
from invscat.problem.arguments import PathSource, Seed, resolve_seed, validate_arguments
from invscat.problem.ports import exclude_reflections
from invscat.problem.setup import Setup
from invscat.progress import Progress, create_subtask_progress, ignore_progress

# Half of the common ring of 16 antennas.
_DEFAULT_MAX_COUNT = 8
# The standard error of the random selections' mean is then a quarter of their standard deviation.
_RANDOM_SELECTION_COUNT = 16
# At ten times the rms field (-20 dB) the data hold next to nothing, so a larger level is a mistake.
_MAX_NOISE_LEVEL = 10
# Positions are rounded to nanometres, which removes the round-off of a ring's sines and cosines.
_POSITION_DECIMALS = 9


@dataclass(frozen=True)
class TransmitterSelection:
    """The best transmitters of one count, with expected relative RMS errors of the image.

    Attributes:
        transmitters: their indices, from 0.
        positions: their coordinates in metres.
        error: with these transmitters.
        even_error: with as many evenly spaced transmitters.
        random_error: the mean over random selections of as many.
    """

    transmitters: list[int]
    positions: list[list[float]]
    error: float
    even_error: float
    random_error: float


@isolate_torch_state()
@validate_arguments
def design(
    setup: SetupSource,
    scenes: PathSource = "general",
    *,
    most: int | None = None,
    noise: Annotated[float, Field(ge=0, le=_MAX_NOISE_LEVEL)] = 0.05,
    permittivity: ValueRange | None = None,
    conductivity: ValueRange | None = None,
    seed: Seed = 0,
    output: PathSource | None = None,
    overwrite: bool = False,
    device: DeviceSource = "cpu",
    progress: Progress = ignore_progress,
) -> list[TransmitterSelection]:
    """Select the best 1, 2, ... of a rig's transmitters for a class of scenes.

    Args:
        scenes, permittivity, conductivity: as for `train` without a data set.
        most: the largest count to select; by default 8.
        noise: the noise level, relative to the rms field.
        seed: of the scenes and the random selections. None draws a new one.
        output: a .png, .pdf or .svg file, for the plot of the expected error against the count.
        overwrite: whether to replace a write-protected file.
    """
    if output is not None:
        # The pictures in a directory of scenes are inputs too.
        inputs = (setup, scenes, *Path(scenes).glob("*"))
        validate_output(Path(output), "design picture", PICTURE_SUFFIXES, inputs, overwrite=overwrite)
    setup = exclude_reflections(load_setup(setup))
    candidate_count = setup.transmitters.count
    max_count = min(_DEFAULT_MAX_COUNT, candidate_count) if most is None else most
    if not 1 <= max_count <= candidate_count:
        raise InputError(f"`most={most}` is outside the setup's transmitters. Give 1 to {candidate_count}.")
    config = DatasetConfig.parse(
        {
            "scenes": str(scenes),
            "permittivity": permittivity,
            "conductivity": conductivity,
            "seed": resolve_seed(seed),
        }
    )
    generator = create_generator_for_setup(setup, config)
    backend = Backend.from_names(device=device)
    error_model = _create_error_model(generator, noise, backend, create_subtask_progress(progress, 0, 0.5))
    search_progress = create_subtask_progress(progress, 0.5, 0.5)
    subsets = select_transmitters(error_model.predict_error, candidate_count, max_count, search_progress)
    rng = np.random.default_rng(config.seed)
    selections = [_evaluate_subset(indices, setup, error_model, rng) for indices in subsets]
    if output is not None:
        _save_design_figure(selections, setup, Path(output))
    return selections


def _create_error_model(
    generator: SceneGenerator, noise: float, backend: Backend, progress: Progress
) -> PosteriorErrorModel:
    grid = choose_solver_grid(generator)
    check_problem_size(generator.setup.transmitters.count, grid)
    scene_indices = range(min(PRIOR_SCENE_COUNT, generator.config.count or 0))
    return PosteriorErrorModel(
        create_operator_caches(generator.setup, backend),
        grid,
        [generator.sample_scene(index)(grid, False) for index in scene_indices],
        simulate_scenes(generator, scene_indices[:SAMPLE_SCENE_COUNT], grid, backend)["scattered"],
        noise=noise,
        anisotropy=generator.config.anisotropy or "none",
        progress=progress,
    )


def _evaluate_subset(
    indices: list[int], setup: Setup, error_model: PosteriorErrorModel, rng: np.random.Generator
) -> TransmitterSelection:
    """Return the error with the transmitters `indices`, and with even and random subsets of their size."""
    candidate_count = setup.transmitters.count
    positions = setup.transmitters.get_positions(setup.ndim)[indices]
    random_subsets = [
        rng.permutation(candidate_count)[: len(indices)].tolist() for _ in range(_RANDOM_SELECTION_COUNT)
    ]
    return TransmitterSelection(
        transmitters=indices,
        positions=positions.round(_POSITION_DECIMALS).tolist(),
        error=error_model.predict_error(indices),
        even_error=error_model.predict_error(select_evenly_spaced(candidate_count, len(indices))),
        random_error=float(np.mean([error_model.predict_error(subset) for subset in random_subsets])),
    )


def _save_design_figure(selections: list[TransmitterSelection], setup: Setup, path: Path) -> None:
    from invscat.plotting.figures import create_design_figure

    error_curves = {
        "selected": [selection.error for selection in selections],
        "evenly spaced": [selection.even_error for selection in selections],
        "random, mean": [selection.random_error for selection in selections],
    }
    subsets = [selection.transmitters for selection in selections]
    save_figure(create_design_figure(setup, subsets, error_curves), path)
