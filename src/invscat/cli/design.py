"""`invscat design`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import invscat
from invscat.cli import options
from invscat.cli.parsing import parse_range
from invscat.cli.progress_display import show_progress
from invscat.cli.terminal import print_json, print_line, print_table

_HEADER = ("k", "expected error", "evenly spaced", "random", "transmitters, from 0")


def design(
    setup: Annotated[str, Option(help=f"{options.SETUP_HELP} Its transmitters are the candidates.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The plot of the error against k: .png, .pdf or .svg.")
    ] = None,
    scenes: Annotated[str, Option(help="The class of scenes, as for `dataset`.")] = "general",
    max_count: Annotated[int | None, Option("--most", "-k", help="The largest k; by default 8.")] = None,
    noise: Annotated[float, Option(help="The noise level, relative to the rms field.")] = 0.05,
    permittivity: options.Permittivity = None,
    conductivity: options.Conductivity = None,
    seed: Annotated[int, Option(help="The seed of the scenes.")] = 0,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Select the best k transmitters of a rig for a class of scenes."""
    with show_progress() as progress:
        selections = invscat.design(
            setup,
            scenes,
            most=max_count,
            noise=noise,
            permittivity=parse_range("--permittivity", permittivity),
            conductivity=parse_range("--conductivity", conductivity),
            seed=seed,
            output=output,
            overwrite=overwrite,
            device=device,
            progress=progress,
        )
    rows = [
        [
            str(len(selection.transmitters)),
            f"{selection.error:.4f}",
            f"{selection.even_error:.4f}",
            f"{selection.random_error:.4f}",
            ", ".join(map(str, selection.transmitters)),
        ]
        for selection in selections
    ]
    print_table(_HEADER, rows, use_stderr=as_json)
    if output:
        print_line(f"wrote {output}", use_stderr=as_json)
    if as_json:
        print_json([asdict(selection) for selection in selections])
