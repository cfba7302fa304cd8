"""`invscat dataset` and `invscat train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.parsing import parse_assignments, parse_range
from invscat.cli.progress_display import show_progress
from invscat.cli.terminal import print_line
from invscat.progress import ignore_progress


def dataset(
    scenes: Annotated[
        str,
        Argument(
            help="digits, cylinders, rods, general, uniaxial or mixed; or your arrays, pictures, "
            "meshes, voxels or point clouds."
        ),
    ],
    setup: Annotated[str, Option(help=options.SETUP_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="The data set, a .h5 file.")],
    count: Annotated[
        int | None, Option(help="The number of scenes; by default each source sample once, or 20,000.")
    ] = None,
    seed: Annotated[int, Option(help="The seed of the scenes.")] = 0,
    permittivity: options.Permittivity = None,
    conductivity: options.Conductivity = None,
    anisotropy: Annotated[str | None, Option(help="none, uniaxial or diagonal objects.")] = None,
    objects: Annotated[
        int | None, Option(help="For uniaxial: the number of distinct objects, each at many positions.")
    ] = None,
    up: Annotated[str | None, Option(help="The vertical axis of your solids, if not z.")] = None,
    split: Annotated[str, Option(help="train, or test for scenes that are in no training set.")] = "train",
    cells: options.SolverCells = None,
    currents: Annotated[bool, Option("--currents", help="Store the induced currents too.")] = False,
    total_fields: Annotated[
        bool,
        Option(
            "--total-fields", help="Store the TM total fields, which give the currents in 10% of the size."
        ),
    ] = False,
    mnist: options.Mnist = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate scenes to train on. The same command resumes an interrupted run."""
    with show_progress() as progress:
        data = invscat.dataset(
            scenes,
            setup,
            output,
            count=count,
            seed=seed,
            permittivity=parse_range("--permittivity", permittivity),
            conductivity=parse_range("--conductivity", conductivity),
            anisotropy=anisotropy,
            objects=objects,
            up=up,
            split=split,
            cells=cells,
            currents=currents,
            total_fields=total_fields,
            mnist=mnist,
            workers=workers,
            cluster=cluster,
            overwrite=overwrite,
            device=device,
            progress=progress,
        )
    print_line(f"wrote {output}: {len(data)} scenes")


def train(
    data: Annotated[
        Path | None, Argument(help="A data set. Without one, scenes are simulated for --setup.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .safetensors file, by default named after the data or the setup."),
    ] = None,
    method: Annotated[
        str,
        Option(
            help="direct (invscat's own), geneisp, geneisp-mlp, geneisp-paper, bps, pgan, physics-net, "
            "bp-dsm or bp-unet; or universal, for every 2D rig."
        ),
    ] = "direct",
    setup: Annotated[str | None, Option(help="Your rig, or a subset of the data set's antennas.")] = None,
    minutes: Annotated[float | None, Option(help="The training time; by default 10.")] = None,
    steps: Annotated[int | None, Option(help="Instead of --minutes; exactly reproducible.")] = None,
    epochs: Annotated[float | None, Option(help="Instead of --minutes; exactly reproducible.")] = None,
    batch: Annotated[int | None, Option(help="The batch size in scenes; by default the method's.")] = None,
    rate: Annotated[float | None, Option(help="The peak learning rate; by default the method's.")] = None,
    seed: Annotated[int, Option(help="The seed of the weights, the batches and the noise.")] = 0,
    noise: Annotated[
        float | None, Option(help="Train for this noise level only, instead of all up to 0.3.")
    ] = None,
    model_error: Annotated[
        float | None, Option(help="A real rig's relative error beyond noise, as in 0.1.")
    ] = None,
    losses: Annotated[
        str | None, Option(metavar="NAME,...", help="For GenEISP: current, permittivity, scattering.")
    ] = None,
    architecture: Annotated[
        str, Option(metavar="NAME=N,...", help="Sizes of the network, as in width=256,depth=3.")
    ] = "",
    scenes: Annotated[
        str | None, Option(help="The scenes to simulate, as for `dataset`; by default general.")
    ] = None,
    permittivity: options.Permittivity = None,
    conductivity: options.Conductivity = None,
    workers: Annotated[
        int | None, Option(help="For universal, the processes that solve its problems; by default all cores.")
    ] = None,
    initial_model: Annotated[
        str | None, Option(help="For universal, a model's file or name, whose training to continue.")
    ] = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on a data set, or for a setup. The same command resumes an interrupted run."""
    from invscat.learning.training.distributed import is_main_process

    if output is None:
        output = _derive_model_path(data or setup or "model", overwrite)
    with show_progress() as progress:
        model = invscat.train(
            data,
            output,
            method=method,
            setup=setup,
            minutes=minutes,
            steps=steps,
            epochs=epochs,
            batch=batch,
            rate=rate,
            seed=seed,
            noise=noise,
            model_error=model_error,
            losses=None if losses is None else losses.replace(",", " ").split(),
            architecture=parse_assignments(architecture),
            scenes=scenes,
            permittivity=parse_range("--permittivity", permittivity),
            conductivity=parse_range("--conductivity", conductivity),
            workers=workers,
            initial_model=initial_model,
            overwrite=overwrite,
            device=device,
            progress=progress if is_main_process() else ignore_progress,
        )
    if not is_main_process():
        return
    if isinstance(model, invscat.Model):
        if data is None:
            _print_simulated_scenes(model)
        _print_validation_errors(model)
    print_line(f"wrote {output} and {output.with_suffix('.png')}")


def _derive_model_path(source: str | Path, overwrite: bool) -> Path:
    """Return the default output. A model costs minutes to train, so a derived name replaces none."""
    path = Path(f"{Path(source).stem}.safetensors")
    if path.exists() and not overwrite:
        raise invscat.InputError(f"{path}: it exists already. Give --overwrite, or another name with -o.")
    return path


def _print_simulated_scenes(model: invscat.Model) -> None:
    ranges = [f"{name} {low:.3g} to {high:.3g}" for name, (low, high) in model.card.ranges.items()]
    print_line(f"trained on {model.card.recipe['data']['count']:,} scenes of {' and '.join(ranges)}")


def _print_validation_errors(model: invscat.Model) -> None:
    for row in model.card.calibration:
        if row.error is None:
            continue
        error_text = f"{row.error:.4f}"
        if row.updated_error is not None:
            error_text = f"{row.updated_error:.4f}, and {error_text} without the physics update"
        print_line(f"expected error at {100 * row.noise:g}% noise, from validation scenes: {error_text}")
