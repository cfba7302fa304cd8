"""`init`: a first setup for a ring of antennas, from one of its scans."""

import math
import tomllib
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from invscat.errors import InputError, prefix_errors
from invscat.io.filesystem import open_atomic, validate_output_path
from invscat.io.outputs import create_overwrite_error
from invscat.io.setup_files import load_setup
from invscat.preprocessing.band_selection import MIN_SWEEP_POINTS, Band, select_band
from invscat.preprocessing.loading import DataSource, ReadOptions, is_path, open_scan
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.scan import Scan
from invscat.problem.schema import Finite, NonNegative, Positive
from invscat.problem.setup import Setup
from invscat.problem.sweep import select_band_frequencies

# The default domain's radius, over that of the ring. Nearer to the antennas, their own size matters.
_DOMAIN_FRACTION = 0.7
# Any radius outside the ring serves the example in a comment.
_EXAMPLE_WALL_FRACTION = 1.2


@validate_arguments
def init(
    scan: DataSource,
    output: PathSource | None = None,
    *,
    ring_radius: Positive,
    ring_start: Finite = 0.0,
    clockwise: bool = False,
    permittivity: Positive = 1.0,
    conductivity: NonNegative = 0.0,
    domain_size: Positive | None = None,
    wall: str | float | None = None,
    wall_radius: Positive | None = None,
    wall_thickness: Positive | None = None,
    reference: DataSource | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    port_map: PathSource | None = None,
    overwrite: bool = False,
) -> Setup:
    """Return a setup for a ring with one antenna at each port of `scan`, in the band with a clear signal.

    Args:
        scan: an analyser's file, or a `Scan`.
        output: a .toml file to save the setup as, with comments.
        ring_radius: in metres.
        ring_start: the angle of the lowest port's antenna, in degrees counter-clockwise from +x.
        clockwise: whether the port numbers rise clockwise.
        permittivity, conductivity: of the liquid or the air, relative and in S/m.
        domain_size: the diameter of the imaged disc in metres; by default 70% of the ring's, within any wall.
        wall: "metal", or the permittivity of a wall with air outside.
        wall_radius, wall_thickness: its inner radius and, unless it is metal, its thickness, in metres.
        reference: a scan of the empty rig. The band is then chosen for the object's echo.
        variable, axes, port_map: as for `read`.
        overwrite: whether to replace an existing file.

    Raises:
        InputError: for a scan or values that give no valid setup. Nothing is written.
    """
    if output is not None:
        validate_output_path(Path(output), [".toml"], filter(is_path, (scan, reference, port_map)))
        if Path(output).exists() and not overwrite:
            raise create_overwrite_error(Path(output), "may have been edited")
    wall = _parse_wall(wall, wall_radius, wall_thickness)
    options = ReadOptions(variable=variable, axes=axes, port_map=port_map)
    opened_scan = open_scan(scan, options).select_scene(0)
    reference_scan = None if reference is None else open_scan(reference, options).select_scene(0)
    if reference_scan is not None:
        with prefix_errors(reference if is_path(reference) else "the reference"):
            reference_scan.validate_same_sweep(opened_scan)
    if domain_size is None:
        domain_size = _round_length(2 * min(_DOMAIN_FRACTION * ring_radius, wall_radius or math.inf))
    with prefix_errors(scan if is_path(scan) else ""):
        frequency_values = _choose_frequencies(opened_scan, reference_scan)
    text = _render_setup(
        **frequency_values,
        antenna_counts=_count_antennas(opened_scan),
        ring_radius=ring_radius,
        ring_start=ring_start,
        clockwise=clockwise,
        permittivity=permittivity,
        conductivity=conductivity,
        domain_size=domain_size,
        wall=wall,
        wall_radius=wall_radius,
        wall_thickness=wall_thickness,
        example_wall_radius=_round_length(_EXAMPLE_WALL_FRACTION * ring_radius),
    )
    with prefix_errors("the options give no valid setup"):
        setup = load_setup(tomllib.loads(text))
    with prefix_errors(scan if is_path(scan) else ""):
        # Raises unless each antenna has its port.
        opened_scan.get_port_numbers(setup)
    if output is not None:
        with open_atomic(Path(output)) as file:
            file.write(text.encode())
    return setup


def _parse_wall(
    wall: str | float | None, radius: float | None, thickness: float | None
) -> str | float | None:
    """Return "metal", a permittivity or None, if the `radius` and the `thickness` suit it."""
    if (wall is None) != (radius is None):
        raise InputError("a wall needs both `wall=`, metal or its permittivity, and `wall_radius=`.")
    if wall is None or str(wall).lower() == "metal":
        if thickness is not None:
            raise InputError("`wall_thickness=` needs a permittivity as `wall=`. Give one, or omit it.")
        return None if wall is None else "metal"
    try:
        permittivity = float(wall)
    except ValueError as error:
        raise InputError(f"`wall=` is {wall!r:.60}. Give metal, or the wall's permittivity.") from error
    if thickness is None:
        raise InputError("a wall that is not metal needs `wall_thickness=`, in metres.")
    return permittivity


def _count_antennas(scan: Scan) -> dict[str, int]:
    """Return the count of transmitters and of receivers. A port without data, below the highest, counts."""
    first_port = min(int(scan.transmitter_ports.min()), int(scan.receiver_ports.min()), 1)
    counts = [int(ports.max() - first_port) + 1 for ports in (scan.transmitter_ports, scan.receiver_ports)]
    # In one triangle of the matrix, or in pairs of an odd and an even port, the last port has one role only.
    if scan.kind != "array" and max(counts) - min(counts) == 1:
        counts = [max(counts)] * 2
    return dict(zip(("transmitters", "receivers"), counts, strict=True))


def _choose_frequencies(scan: Scan, reference: Scan | None) -> dict[str, object]:
    """Return the template's ascending `sweep`, the `frequencies` to use, and their `band` or None."""
    if scan.frequencies is None or not scan.frequencies.any():
        raise InputError(
            "it does not state its sweep. Save that in hertz beside the array, as `frequencies`."
        )
    indices = np.argsort(scan.frequencies)
    indices = indices[scan.frequencies[indices] > 0]
    sweep = scan.frequencies[indices]
    band: Band | None = None
    if len(sweep) >= MIN_SWEEP_POINTS:
        pair_mask = scan.find_imaging_pairs()
        reference_values = None if reference is None else reference.values[indices][:, pair_mask]
        band = select_band(sweep, scan.values[indices][:, pair_mask], reference_values)
    frequency_range = (sweep[0], sweep[-1]) if band is None else (band.lowest, band.highest)
    return {"sweep": sweep, "band": band, "frequencies": select_band_frequencies(sweep, frequency_range)}


def _render_setup(**values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("invscat.api"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["hertz"] = lambda frequency: f"{frequency / 1e9:.9g}e9"
    return environment.get_template("setup.toml.jinja").render(values)


def _round_length(length: float) -> float:
    """Return `length` without the round-off of a product, which would clutter the file."""
    return float(f"{length:.9g}")
