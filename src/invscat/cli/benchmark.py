"""`invscat benchmark`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.parsing import parse_names, parse_numbers
from invscat.cli.progress_display import show_progress
from invscat.cli.terminal import print_json, print_line, print_table

_DEFAULT_PROTOCOLS = ("digits", "cylinders")


def benchmark(
    protocols: Annotated[
        list[str] | None,
        Argument(
            help="digits, cylinders (the default two), rods, general, austria-1.5, austria-2, digits-3d or "
            "data sets; or the tables table2 to table5, fresnel1, volumes, modelnet, "
            "uniaxial, uniaxial-seeds or uniaxial-noise; or verdict, which scores the verdict."
        ),
    ] = None,
    methods: Annotated[
        str | None,
        Option(
            metavar="NAME,...",
            help="Methods, models, model files or blank. MODEL:network skips the physics update.",
        ),
    ] = None,
    also: Annotated[str, Option(metavar="NAME,...", help="Methods or models to add to the defaults.")] = "",
    transmitters: Annotated[
        str | None, Option(metavar="N,...", help="Transmitter counts; by default as published.")
    ] = None,
    noise: Annotated[
        str | None, Option(metavar="LEVEL,...", help="Noise levels; by default as published.")
    ] = None,
    count: Annotated[int | None, Option(help="Use only this many scenes, from the first.")] = None,
    seed: Annotated[int, Option(help="The seed of the noise, and of verdict's cases.")] = 0,
    size: Annotated[str | None, Option(help="Of a table: quick (the default), laptop or full.")] = None,
    work_directory: Annotated[
        Path, Option("--work", help="The cache directory from which a table or verdict resumes.")
    ] = Path("invscat-work"),
    output: Annotated[
        Path | None, Option("--output", "-o", help="The table, .md or .json, with a PNG beside it.")
    ] = None,
    mnist: options.Mnist = None,
    fresnel: Annotated[Path | None, Option(help="The directory of the Fresnel files.")] = None,
    modelnet: Annotated[Path | None, Option(help="ModelNet10 as voxels, a .npz file.")] = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score methods on test scenes, beside the published figures."""
    from invscat.benchmarking import formatting

    transmitter_counts = parse_numbers("--transmitters", transmitters or "", int, "integers, as in 1,4,16")
    noise_levels = parse_numbers("--noise", noise or "", float, "fractions of the rms field, as in 0.05,0.3")
    with show_progress() as progress:
        progress("Preparing the scenes", 0)
        rows = invscat.benchmark(
            protocols or _DEFAULT_PROTOCOLS,
            None if methods is None else parse_names(methods),
            also=parse_names(also),
            transmitters=transmitter_counts,
            noise=noise_levels,
            count=count,
            seed=seed,
            size=size,
            work=work_directory,
            output=output,
            overwrite=overwrite,
            mnist=mnist,
            fresnel=fresnel,
            modelnet=modelnet,
            workers=workers,
            cluster=cluster,
            device=device,
            progress=progress,
        )
    header, *body = formatting.format_cells(rows)
    print_table(header, body, use_stderr=as_json)
    if any(row.published for row in rows):
        print_line(formatting.PUBLISHED_ROWS_NOTE, use_stderr=as_json)
    if output:
        print_line(f"wrote {output} and {output.with_suffix('.png')}", use_stderr=as_json)
    if as_json:
        print_json([asdict(row) for row in rows], indent=1)
