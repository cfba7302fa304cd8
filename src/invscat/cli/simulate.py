"""`invscat simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.progress_display import show_progress
from invscat.cli.terminal import print_line


def simulate(
    scene: Annotated[
        Path, Argument(help="A .npz, .mat or .h5 file with `permittivity`, filling the domain.")
    ],
    setup: Annotated[str, Option(help=options.SETUP_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="The measurement: .h5, .npz or .mat.")],
    noise: Annotated[
        float, Option(help="The noise level, relative to the rms field at each frequency.")
    ] = 0.0,
    seed: Annotated[int, Option(help="The seed of the noise.")] = 0,
    cells: options.SolverCells = None,
    tolerance: Annotated[
        float | None, Option(help="The relative error to refine to; by default 0.03 in 2D and 0.05 in 3D.")
    ] = None,
    precision: options.Precision = "single",
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Compute the fields that a setup would measure of a scene."""
    from invscat.io.formats import ARRAY_SUFFIXES
    from invscat.io.outputs import create_overwrite_error, validate_output

    validate_output(output, "measurement", ARRAY_SUFFIXES, (scene, setup), overwrite=overwrite)
    if not overwrite and _has_measured_fields(output):
        raise create_overwrite_error(output, "holds measured fields, not simulated ones")
    with show_progress() as progress:
        measurement = invscat.simulate(
            scene,
            setup,
            noise=noise,
            seed=seed,
            cells=cells,
            tolerance=tolerance,
            precision=precision,
            device=device,
            progress=progress,
        )
    invscat.write(measurement, output, overwrite=overwrite)
    print_line(f"wrote {output}: scattered {measurement.scattered.shape}")
    if cells is None:
        print_line(f"estimated error of the fields: {measurement.provenance['estimated_error']:.1%}")


def _has_measured_fields(path: Path) -> bool:
    """Return whether `path` records an origin other than a simulation. Only the native format has one."""
    from invscat.io.formats import HDF5_SUFFIXES
    from invscat.io.outputs import has_kind

    if path.suffix.lower() not in HDF5_SUFFIXES or not has_kind(path, "measurement"):
        return False
    stored = invscat.read(path)
    return isinstance(stored, invscat.Measurement) and stored.provenance.get("origin") != "simulated"
