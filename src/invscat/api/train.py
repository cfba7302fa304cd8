"""`dataset` and `train`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, InstanceOf

from invscat.errors import InputError
from invscat.io.filesystem import save_figure
from invscat.io.formats import HDF5_SUFFIXES
from invscat.io.outputs import validate_output
from invscat.io.safetensors_files import SUFFIX
from invscat.io.setup_files import SetupSource, load_setup
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.generation import generate_dataset
from invscat.learning.datasets.scene_generators import create_scene_generator, resolve_scene_source
from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.pretrained import AnyModel, load_model
from invscat.learning.models.universal.model import UNIVERSAL_NAME, UniversalModel
from invscat.linalg.backend import Backend, DeviceSource, isolate_torch_state
from invscat.parallel import WorkerPool
from invscat.problem.arguments import CellCounts, PathSource, Seed, resolve_seed, validate_arguments
from invscat.progress import Progress, ignore_progress


def _expand_scalar(value: object) -> object:
    return (value, value) if isinstance(value, Real) else value


type ValueRange = Annotated[tuple[float, float] | float, BeforeValidator(_expand_scalar)]
"""The (lowest, highest) value of the objects, or one value for all of them."""


@isolate_torch_state()
@validate_arguments
def dataset(
    scenes: PathSource,
    setup: SetupSource,
    output: PathSource,
    *,
    count: int | None = None,
    seed: Seed = 0,
    permittivity: ValueRange | None = None,
    conductivity: ValueRange | None = None,
    anisotropy: str | None = None,
    objects: int | None = None,
    up: str | None = None,
    split: str = "train",
    cells: CellCounts | None = None,
    currents: bool = False,
    total_fields: bool = False,
    mnist: PathSource | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    device: DeviceSource = "cpu",
    progress: Progress = ignore_progress,
) -> DataSet:
    """Simulate scenes and save them with their noise-free fields. The same call resumes an interrupted run.

    Args:
        scenes: "digits", "cylinders", "rods", "general", "uniaxial" or "mixed"; a file of arrays,
            voxels or point clouds; a picture or a mesh, or a directory of them.
        count: by default each digit or user's scene once, and otherwise 20,000 (1200 for "test").
        seed: of the scenes. None draws a new one, which the data set records; such a run cannot resume.
        permittivity, conductivity: the (lowest, highest) value of the objects, the latter in S/m.
        anisotropy: "uniaxial" or "diagonal" to draw those components of the permittivity independently.
        objects: for "uniaxial", the number of distinct objects, each at many positions and in both splits.
        up: the vertical axis of the user's solids, if it is not "z".
        split: "train", or "test" for scenes that are in no training set.
        cells: the solver's cell count along the longest side, or along each of x, y(, z); by default ten
            or more per wavelength.
        currents: whether to store the induced currents χE too.
        total_fields: whether to store the TM total fields, which give those currents in 10% of the size.
        mnist: MNIST's directory or a mirror's address; by default it is downloaded once.
        workers: the number of processes; by default one for each core. The result does not depend on it.
        cluster: the address of a Dask scheduler, instead of local processes.
        overwrite: whether to replace a write-protected file, or a file of another kind.
    """
    validate_output(Path(output), "dataset", HDF5_SUFFIXES, (scenes, setup), overwrite=overwrite)
    setup = load_setup(setup)
    config = DatasetConfig.parse(
        {
            "scenes": resolve_scene_source(scenes),
            "count": count,
            "seed": resolve_seed(seed),
            "permittivity": permittivity,
            "conductivity": conductivity,
            "anisotropy": anisotropy,
            "objects": objects,
            "up": up,
            "split": split,
            "cells": None if cells is None else setup.domain.resolve_cell_count(cells),
            "currents": currents,
            "total_fields": total_fields,
        }
    )
    generator = create_scene_generator(config, setup, mnist)
    backend = Backend.from_names(device=device)
    worker_pool = WorkerPool(workers, cluster, str(device))
    return generate_dataset(generator, Path(output), backend, worker_pool, progress)


@isolate_torch_state()
@validate_arguments
def train(
    data: PathSource | InstanceOf[DataSet] | None,
    output: PathSource,
    *,
    method: str = "direct",
    setup: SetupSource | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch: int | None = None,
    rate: float | None = None,
    seed: Seed = 0,
    noise: float | None = None,
    model_error: float | None = None,
    losses: str | Sequence[str] | None = None,
    architecture: Mapping[str, object] | None = None,
    scenes: PathSource | None = None,
    permittivity: ValueRange | None = None,
    conductivity: ValueRange | None = None,
    workers: int | None = None,
    initial_model: PathSource | None = None,
    overwrite: bool = False,
    device: DeviceSource = "cpu",
    progress: Progress = ignore_progress,
) -> AnyModel:
    """Train a model, and save it with its loss curve beside it. The same call resumes an interrupted run.

    Args:
        data: a data set. With None, scenes are simulated for `setup`, within the same `minutes`.
        method: "direct", which is invscat's own; "geneisp", "geneisp-mlp" or "geneisp-paper"; "bps", "pgan"
            or "physics-net"; "bp-dsm" or "bp-unet". Each has its own defaults for the arguments below.
            "universal" trains for every 2D setup, on random rigs and scenes of its own.
        setup: by default the data set's. It may have a subset of its antennas and frequencies.
        minutes, steps, epochs: the length of the training, as one of them; by default 10 minutes.
        batch, rate: the batch size in scenes, and the peak learning rate.
        seed: of the weights, the batches and the noise. None draws a new one, which the model records; such
            a run cannot resume.
        noise: the single level to train for, instead of every level up to 30%.
        model_error: the relative size of a real rig's errors beyond noise, such as 0.1.
        losses: for GenEISP, some of "current", "permittivity" and "scattering".
        architecture: sizes of the network that replace the defaults; docs/learning.md lists them.
        scenes, permittivity, conductivity: without a data set, as for `dataset`. By default "general"
            shapes within the setup's bounds, or on both sides of its background.
        workers: for "universal", the processes that solve its problems; by default one for each core.
        initial_model: for "universal", a model's file or name, whose training to continue.
        overwrite: whether to replace a write-protected file, or a file of another kind.
    """
    # `dataset` and `design` import this module, and need no training code.
    from invscat.learning.training.distributed import create_process_backend, is_main_process
    from invscat.learning.training.presets import resolve_training_config
    from invscat.learning.training.train_for_setup import train_for_setup
    from invscat.learning.training.train_on_dataset import train_on_dataset
    from invscat.learning.training.universal.train_universal import train_universal_model

    scene_options = _collect_scene_options(scenes, permittivity, conductivity)
    if data is not None and scene_options:
        raise InputError(f"a data set has its own scenes. Omit `{min(scene_options)}=`.")
    if isinstance(data, str | Path):
        data = DataSet.open(data)
    model_path = Path(output)
    inputs = (None if data is None else data.path, setup, scenes, initial_model)
    _validate_model_paths(model_path, inputs, overwrite)
    seed = _resolve_shared_seed(seed)
    optimization = {"minutes": minutes, "steps": steps, "batch": batch, "rate": rate, "seed": seed}
    sampling = {
        "noise": noise,
        "model_error": model_error,
        "losses": [losses] if isinstance(losses, str) else losses,
    }
    backend = create_process_backend(str(device))
    model: AnyModel
    if method.lower() == UNIVERSAL_NAME:
        _refuse_options(method, {"data": data, "setup": setup, "epochs": epochs} | sampling | scene_options)
        model = train_universal_model(
            architecture or {},
            optimization,
            None if initial_model is None else _load_initial_model(initial_model, architecture),
            model_path,
            backend.device,
            WorkerPool(workers),
            progress,
        )
        _save_loss_curve(model, model_path.with_suffix(".png"))
        return model
    _refuse_options(method, {"workers": workers, "initial_model": initial_model})
    config = resolve_training_config(method, architecture or {}, optimization | {"epochs": epochs}, sampling)
    if data is not None:
        setup = data.setup if setup is None else load_setup(setup)
        model = train_on_dataset(data, setup, config, model_path, backend, progress)
    elif setup is not None:
        dataset_config = DatasetConfig.parse({"scenes": "general", "seed": seed} | scene_options)
        model = train_for_setup(load_setup(setup), dataset_config, config, model_path, backend, progress)
    else:
        raise InputError("there is nothing to train on. Give a data set, or `setup=` to simulate one.")
    if is_main_process():
        _save_loss_curve(model, model_path.with_suffix(".png"))
    return model


def _collect_scene_options(
    scenes: PathSource | None, permittivity: ValueRange | None, conductivity: ValueRange | None
) -> dict[str, object]:
    """Return the arguments that are not None, as keys of a `DatasetConfig`."""
    options = {
        "scenes": None if scenes is None else resolve_scene_source(scenes),
        "permittivity": permittivity,
        "conductivity": conductivity,
    }
    return {name: value for name, value in options.items() if value is not None}


def _load_initial_model(source: str | Path, architecture: Mapping[str, object] | None) -> UniversalModel:
    if architecture:
        raise InputError("`initial_model=` has its own sizes. Omit `architecture=`.")
    model = load_model(source)
    if not isinstance(model, UniversalModel):
        raise InputError(f"`initial_model=` is {source}, which serves one setup. Give a universal model.")
    return model


def _refuse_options(method: str, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"`{name}=` does not apply to the method '{method}'. Omit it.")


def _validate_model_paths(model_path: Path, inputs: Sequence[object], overwrite: bool) -> None:
    validate_output(model_path, "model", [SUFFIX], inputs, overwrite=overwrite)
    picture_path = model_path.with_suffix(".png")
    validate_output(picture_path, "loss curve", [".png"], inputs, overwrite=overwrite, named=False)


def _resolve_shared_seed(seed: int | None) -> int:
    from invscat.learning.training.distributed import get_process_count

    if seed is None and get_process_count() > 1:
        raise InputError("`seed=None` would give each training process another seed. Give an integer.")
    return resolve_seed(seed)


def _save_loss_curve(model: AnyModel, path: Path) -> None:
    from invscat.api.plot import plot

    if model.card.curve:
        save_figure(plot(model), path)
