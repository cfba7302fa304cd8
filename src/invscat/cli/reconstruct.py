"""`invscat reconstruct` and `invscat demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import invscat
from invscat.api.method_registry import METHODS, RADAR_METHODS
from invscat.cli import options
from invscat.cli.file_reconstruction import Invocation, reconstruct_files
from invscat.cli.parsing import parse_assignments, parse_numbers, parse_reference_object
from invscat.cli.progress_display import show_progress
from invscat.cli.result_output import print_result, print_watch_events
from invscat.cli.terminal import print_message
from invscat.cli.threads import limit_threads_to_free_cores

# The exit status for a failed solve, a failed scan of a batch, or an inconsistent result of "auto".
EXIT_UNTRUSTED_RESULT = 3


def reconstruct(
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            help="The result: .h5, .npz or .mat, with a PNG beside it. For many scans, a directory.",
        ),
    ],
    data: Annotated[
        list[Path] | None,
        Argument(
            help="Measurements of one object: Touchstone, CSV, Fresnel, .h5, .npz or .mat files. "
            "Or a directory of scans."
        ),
    ] = None,
    setup: Annotated[
        list[str] | None, Option(metavar="SETUP", help=f"{options.SETUP_HELP} Once, or once for each file.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help=f"One of auto, {', '.join((*METHODS, *RADAR_METHODS))}.")
    ] = "auto",
    model: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="Instead of a method: general, digits, cylinders, geneisp-digits, uniaxial, digits-3d "
            "or a model file. Once, or once for each file.",
        ),
    ] = None,
    update: Annotated[bool, Option(help="Follow the model's network with its physics update.")] = True,
    steps: Annotated[
        int | None,
        Option(help="The iteration limit of gauss-newton, csi, som, twofold-som or img-interiors."),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop iterating on a scene after this long, and keep its image."),
    ] = None,
    currents: Annotated[bool, Option("--currents", help="Keep a GenEISP model's induced currents.")] = False,
    anisotropy: Annotated[
        str | None, Option(help="none, uniaxial or diagonal; by default the model's, or none.")
    ] = None,
    frequencies: Annotated[str | None, Option(metavar="HZ,HZ", help="Use only these frequencies.")] = None,
    size: Annotated[float | None, Option(help="The domain's longest side in metres.")] = None,
    cells: Annotated[int | None, Option(help="The image's cell count along that side.")] = None,
    expected_misfit: Annotated[
        float | None,
        Option(help="The relative misfit of a correct image; by default estimated from the data."),
    ] = None,
    check: options.Check = True,
    subtract: Annotated[
        list[str] | None,
        Option(
            metavar="SCAN",
            help="Subtract this raw scan (a rotated or earlier one), or 'mean' for the mean over equivalent "
            "channels.",
        ),
    ] = None,
    focus: Annotated[
        bool | None, Option(help="Let das and dmas fit the speed and the delays; by default for a raw scan.")
    ] = None,
    watch: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Reconstruct each scan that appears in this directory.")
    ] = None,
    idle: Annotated[
        float | None, Option(help="Stop watching after this many seconds without a scan.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            help="The number of processes for many scans; by default one for each core, "
            "or one if the output is a file."
        ),
    ] = None,
    cluster: options.Cluster = None,
    precision: options.Precision = "single",
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    reference: options.Reference = None,
    reference_object: options.ReferenceObject = None,
    known: options.Known = None,
    known_object: options.KnownObject = None,
    fit_antennas: options.FitAntennas = False,
    port_map: options.PortMap = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    time_convention: options.TimeConvention = None,
    polarization: options.Polarization = None,
) -> None:
    """Turn measured fields into an image of permittivity, with its picture and a verdict."""
    if bool(data) == bool(watch):
        raise invscat.InputError("give either files to reconstruct, or --watch DIRECTORY.")
    if idle is not None and not watch:
        raise invscat.InputError(f"--idle {idle:g} applies only to --watch. Omit it.")
    if watch and (workers is not None or cluster):
        raise invscat.InputError("--watch images one scan at a time. Omit --workers and --cluster.")
    # A watch outlasts the load at its start.
    if not watch:
        limit_threads_to_free_cores()
    create_pipeline = partial(
        invscat.Pipeline,
        setup or None,
        method=method,
        model=model or None,
        update=update,
        steps=steps,
        time_limit=time_limit,
        currents=currents,
        anisotropy=anisotropy,
        frequencies=_parse_frequencies(frequencies),
        size=size,
        cells=cells,
        expected_misfit=expected_misfit,
        check=check,
        subtract=subtract or None,
        focus=focus,
        precision=precision,
        device=device,
        reference=reference or None,
        known=known or None,
        reference_object=parse_reference_object(reference_object),
        known_object=parse_assignments(known_object),
        fit_antennas=fit_antennas,
        port_map=port_map,
        variable=variable,
        axes=axes,
        time_convention=time_convention,
        polarization=polarization,
    )
    if watch:
        with show_progress():
            events = invscat.watch(watch, output, create_pipeline(), idle=idle, overwrite=overwrite)
        print_message(f"watching {watch}; Ctrl-C stops")
        print_watch_events(events, as_json)
        return
    invocation = Invocation(data or [], output, create_pipeline, workers, cluster, overwrite, as_json)
    if not reconstruct_files(invocation):
        raise typer.Exit(EXIT_UNTRUSTED_RESULT)


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The output directory.")] = Path("demo"),
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a scene, reconstruct it and write the picture. Needs no data and no network."""
    from invscat.api.demo import RESULT_FILE_NAME

    with show_progress() as progress:
        result = invscat.demo(output, overwrite=overwrite, progress=progress)
    print_result(result, output / RESULT_FILE_NAME, as_json=False)


def _parse_frequencies(text: str | None) -> list[float] | None:
    if text is None:
        return None
    return parse_numbers("--frequencies", text, float, "hertz with commas between, as in 2e9,4e9")
