"""`invscat info`, `plot` and `export`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.keyword_translation import translate_keywords
from invscat.cli.parsing import get_single_path, parse_assignments, parse_numbers, parse_reference_object
from invscat.cli.terminal import print_json, print_line

_FILE_HELP = "A scan, measurement, result, scene, setup, data set or model."
_UNITS = {
    "frequencies": " Hz",
    "sweep": " Hz",
    "domain_size": " m",
    "cell_size": " m",
    "background_conductivity": " S/m",
}
# Keys that the lines of findings cover. The JSON has them in full.
_FINDING_KEYS = ("findings", "diagnostics", "outliers")
# In characters: the longest key, background_conductivity, and a space.
_KEY_WIDTH = 24
# About two lines of a terminal.
_MAX_LIST_LENGTH = 20


def info(
    file: Annotated[str, Argument(help=_FILE_HELP)],
    setup: options.OptionalSetup = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A picture of the pairs and findings: .png, .pdf or .svg.")
    ] = None,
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
    """Describe a file's contents, and report faults in it."""
    with _translate_drawn_findings() if output else nullcontext():
        description = invscat.info(
            file,
            setup,
            output=output,
            overwrite=overwrite,
            reference=get_single_path("--reference", reference),
            known=get_single_path("--known", known),
            reference_object=parse_reference_object(reference_object),
            known_object=parse_assignments(known_object),
            fit_antennas=fit_antennas,
            port_map=port_map,
            variable=variable,
            axes=axes,
            time_convention=time_convention,
            polarization=polarization,
        )
    if as_json:
        print_json(description)
        return
    for key, value in description.items():
        if key not in _FINDING_KEYS:
            _print_entry(key, value)
    for finding in description["findings"] or ["nothing looks wrong"]:
        _print_entry("finding", finding)


def plot(
    file: Annotated[str, Argument(help=_FILE_HELP)],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help=".html for a report, .png, .pdf or .svg; by default FILE as .png."),
    ] = None,
    setup: options.OptionalSetup = None,
    scene: Annotated[int, Option(help="The index of the scene to draw, from 0.")] = 0,
    truth: Annotated[Path | None, Option(help="A scene to draw beside a result.")] = None,
    reference: Annotated[Path | None, Option(help="A scan to draw beside a raw scan.")] = None,
    pairs: Annotated[
        str | None, Option(help="A raw scan's pairs of transmitting and receiving port, as in 1:2,1:8.")
    ] = None,
    port_map: options.PortMap = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    time_convention: options.TimeConvention = None,
    polarization: options.Polarization = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a result, a measurement, a raw scan, a scene or a setup, as a picture or an HTML report."""
    from invscat.io.filesystem import save_figure
    from invscat.io.outputs import validate_output

    with _translate_drawn_findings():
        figure = invscat.plot(
            file,
            output,
            setup=setup,
            scene=scene,
            truth=truth,
            reference=reference,
            pairs=None if pairs is None else _parse_pairs(pairs),
            port_map=port_map,
            variable=variable,
            axes=axes,
            time_convention=time_convention,
            polarization=polarization,
            overwrite=overwrite,
        )
    if output is None:
        # A derived name may replace only a picture of the same kind, which is the figure's label.
        output = _replace_suffix(Path(file), ".png")
        inputs = (file, setup, truth, reference, port_map)
        validate_output(output, str(figure.get_label()), [".png"], inputs, overwrite=overwrite, named=False)
        save_figure(figure, output)
    print_line(f"wrote {output}")


def export(
    file: Annotated[Path, Argument(help="A result, a scene or a data set.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .vti file; by default FILE as .vti.")
    ] = None,
    setup: options.OptionalSetup = None,
    scene: Annotated[int, Option(help="The index of the scene to write, from 0.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write an image or a volume for ParaView."""
    if output is None:
        output = _replace_suffix(file, ".vti")
    invscat.export(file, output, setup=setup, scene=scene, overwrite=overwrite)
    print_line(f"wrote {output}")


def _parse_pairs(text: str) -> list[tuple[int, int]]:
    def parse_pair(token: str) -> tuple[int, int]:
        transmitter_port, receiver_port = token.split(":")
        return int(transmitter_port), int(receiver_port)

    return parse_numbers("--pairs", text, parse_pair, "pairs of port numbers, as in 1:2,1:8")


def _replace_suffix(path: Path, suffix: str) -> Path:
    # `Path.with_suffix` raises for a path without a name, such as ".".
    return path.parent / f"{path.stem}{suffix}"


def _translate_drawn_findings() -> AbstractContextManager[object]:
    from invscat.plotting.pages import finding_formatter

    return finding_formatter.set(translate_keywords)


def _print_entry(key: str, value: object) -> None:
    """Print a key with its value. A list of records takes one line for each."""
    line_values = [value]
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        line_values = value
    for line_value in line_values:
        print_line(f"{key.replace('_', ' '):{_KEY_WIDTH}}{_format_value(line_value)}{_UNITS.get(key, '')}")


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_format_value(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        text = ", ".join(map(_format_value, value[:_MAX_LIST_LENGTH]))
        return f"{text}, ... ({len(value)} in all)" if len(value) > _MAX_LIST_LENGTH else text
    return f"{value:.4g}" if isinstance(value, float) else str(value)
