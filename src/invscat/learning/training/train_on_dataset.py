"""From a data set to a calibrated model file."""

import math
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from invscat.errors import prefix_errors
from invscat.io.filesystem import delete_picture
from invscat.learning.datasets.scene_generators import AVERAGED_FAMILY_NAMES
from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.direct import DirectEstimator
from invscat.learning.models.estimator import Estimator
from invscat.learning.models.geneisp.current_estimator import CurrentEstimator
from invscat.learning.models.geneisp.mlp import MlpCurrentEstimator
from invscat.learning.models.model import ESTIMATORS, Model
from invscat.learning.models.model_card import CURVE_NOISE, MaterialProperty, ModelCard
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.models.stored_weights import convert_to_float16
from invscat.learning.models.unet import ImageToImageEstimator
from invscat.learning.training.augmentation import MAX_NOISE
from invscat.learning.training.batch import Batch
from invscat.learning.training.batch_sampler import BatchSampler
from invscat.learning.training.checkpoint import get_checkpoint_path
from invscat.learning.training.config import (
    SECONDS_PER_MINUTE,
    OptimizationConfig,
    SamplingAndLossConfig,
    TrainingConfig,
)
from invscat.learning.training.distributed import is_main_process, join_process_group
from invscat.learning.training.losses.direct import DirectObjective
from invscat.learning.training.losses.geneisp import CurrentObjective
from invscat.learning.training.losses.terms import compute_relative_rmse_loss
from invscat.learning.training.losses.unet import ImageToImageObjective
from invscat.learning.training.trainer import Trainer, TrainingTask
from invscat.learning.training.uncertainty_calibration import calibrate_uncertainty
from invscat.linalg.backend import Backend
from invscat.problem.setup import Setup
from invscat.progress import Progress

# Nearly noise-free, typical and the highest. Inference interpolates between them.
_CALIBRATION_NOISE_LEVELS = (0.005, 0.05, MAX_NOISE)
# These bound the time and the memory of the SVD that fits the encoder.
_MAX_ENCODER_SCENES = 4096
_MAX_ENCODER_VALUES = 2**24
# Orthogonalising the backbone's update costs as much as about 200 scenes, so it pays only in larger batches.
_LARGE_BATCH_SIZE = 512
# The part of a budget in minutes that goes to calibration. Empirical: enough scenes for stable quantiles.
_CALIBRATION_FRACTION = 0.06
_MAX_CALIBRATION_SECONDS = 60.0


def train_on_dataset(
    dataset: DataSet, setup: Setup, config: TrainingConfig, output: Path, backend: Backend, progress: Progress
) -> Model:
    """Train a model for `setup`, whose antennas are the data set's or a subset, and save it to `output`."""
    with prefix_errors(dataset.path):
        card = _create_card(dataset, setup, config)
        scaling = OutputScaling.from_ranges(card.setup, card.ranges, card.anisotropy)
        seed = config.optimization.seed
        sampler = BatchSampler(dataset, card.setup, scaling, config.sampling, backend.device, seed)
    progress("Preparing the network", 0)
    estimator, task = _create_task(card, sampler, config, backend.device)
    optimization = config.optimization.convert_epochs_to_steps(sampler.training_count)
    optimization, calibration_seconds = _reserve_calibration_time(optimization)
    trainer = Trainer(task, optimization, get_checkpoint_path(output))
    with join_process_group(backend.device):
        history = trainer.run_training(progress)
    model = Model(output.stem, estimator.card, estimator)
    if not is_main_process():
        return model
    progress("Calibrating", 1)
    # The calibration and the returned model have the weights that the file stores.
    estimator.load_state_dict(convert_to_float16(estimator))
    seconds_per_level = calibration_seconds / len(_CALIBRATION_NOISE_LEVELS)
    calibration = tuple(
        calibrate_uncertainty(model, sampler, noise, backend, seconds_per_level)
        for noise in _CALIBRATION_NOISE_LEVELS
    )
    recipe = card.recipe | {"steps": history.step_count, "writer": f"invscat {version('invscat')}"}
    results = {"calibration": calibration, "recipe": recipe, "curve": tuple(history.curve)}
    model = replace(model, card=model.card.model_copy(update=results))
    delete_picture(output)  # The old loss curve must never stand beside the new model.
    model.save(output)
    get_checkpoint_path(output).unlink(missing_ok=True)
    return model


def _create_card(dataset: DataSet, setup: Setup, config: TrainingConfig) -> ModelCard:
    recipe = {
        "method": config.method,
        "data": dataset.config.model_dump(mode="json", exclude_none=True),
        "data_transmitters": dataset.setup.transmitters.count,
        "training": config.optimization.model_dump(exclude_none=True),
        "lesson": config.sampling.model_dump(mode="json", exclude_none=True),
    }
    anisotropy = dataset.config.anisotropy or "none"
    if config.kind == "hybrid" and anisotropy != "none":
        # The paper has a network for ε_x and one for ε_y, even where they are equal.
        anisotropy = "diagonal"
    return ModelCard.parse(
        {
            "setup": setup.with_domain(cells=max(dataset.setup.get_image_grid().shape)),
            "kind": config.kind,
            "architecture": config.architecture,
            "ranges": _compute_material_ranges(dataset),
            "anisotropy": anisotropy,
            "averaged": dataset.config.family_name in AVERAGED_FAMILY_NAMES,
            "symmetric": dataset.is_symmetric,
            "recipe": recipe,
        }
    )


def _compute_material_ranges(dataset: DataSet) -> dict[MaterialProperty, tuple[float, float]]:
    """Return the ranges of the data set's objects, extended to include the background."""
    medium = dataset.setup.get_media()[0]
    names: tuple[MaterialProperty, ...] = ("permittivity", "conductivity")
    ranges = {}
    for name in names:
        object_range = getattr(dataset.config, name)
        if object_range:
            values = (*object_range, getattr(medium, name))
            ranges[name] = (min(values), max(values))
    return ranges


def _create_task(
    card: ModelCard, sampler: BatchSampler, config: TrainingConfig, device: torch.device
) -> tuple[Estimator, TrainingTask]:
    """Return an untrained estimator, and the task that trains it."""
    affordable_count = _MAX_ENCODER_VALUES // math.prod(card.setup.shape)
    encoder_scene_count = min(_MAX_ENCODER_SCENES, max(affordable_count, config.architecture.components))
    with torch.random.fork_rng(devices=[]):
        # Weights are drawn on the CPU. `torch.manual_seed` would reseed every GPU's generator too.
        torch.default_generator.manual_seed(config.optimization.seed)
        noise_free = sampler.get_noise_free_fields(encoder_scene_count)
        estimator = ESTIMATORS[card.kind].create_for_data(card, noise_free)
        objective = _create_objective(estimator, config.sampling).to(device)
    networks = list(estimator.networks) if isinstance(estimator, MlpCurrentEstimator) else [objective]
    validation_count = math.ceil(config.sampling.validation / len(networks))
    validation_batches = [sampler.get_validation_batch(noise, validation_count) for noise in CURVE_NOISE]
    task = TrainingTask(
        objective=objective,
        independent_networks=networks,
        muon_matrices=estimator.get_weight_matrices(config.optimization.batch >= _LARGE_BATCH_SIZE),
        sample_batch=sampler.sample_training_batch,
        compute_validation_errors=lambda: [_compute_error(estimator, batch) for batch in validation_batches],
        identity=estimator.card.model_dump_json(),
    )
    return estimator, task


def _create_objective(estimator: Estimator, config: SamplingAndLossConfig) -> nn.Module:
    if isinstance(estimator, CurrentEstimator):
        return CurrentObjective(estimator, config)
    if isinstance(estimator, ImageToImageEstimator):
        return ImageToImageObjective(estimator, config)
    assert isinstance(estimator, DirectEstimator)
    return DirectObjective(estimator)


def _compute_error(estimator: Estimator, batch: Batch) -> float:
    parameters, _ = estimator.estimate_parameters(batch.groups[0], with_std=False)
    return float(compute_relative_rmse_loss(parameters, batch.parameters, estimator).mean())


def _reserve_calibration_time(config: OptimizationConfig) -> tuple[OptimizationConfig, float]:
    """Return the configuration with its `minutes` reduced by the calibration's seconds, and those seconds."""
    if config.minutes is None:
        return config, math.inf
    seconds = min(SECONDS_PER_MINUTE * _CALIBRATION_FRACTION * config.minutes, _MAX_CALIBRATION_SECONDS)
    return config.model_copy(update={"minutes": config.minutes - seconds / SECONDS_PER_MINUTE}), seconds
