"""`invscat init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.terminal import print_line


def init(
    scan: Annotated[Path, Argument(help="A scan from the analyser.")],
    ring_radius: Annotated[float, Option(help="The radius of the ring of antennas, in metres.")],
    output: Annotated[Path, Option("--output", "-o", help="A .toml file.")] = Path("rig.toml"),
    ring_start: Annotated[
        float, Option(help="The angle of the lowest port, in degrees counter-clockwise from +x.")
    ] = 0.0,
    clockwise: Annotated[bool, Option("--clockwise", help="The port numbers rise clockwise.")] = False,
    permittivity: Annotated[float, Option(help="The liquid's relative permittivity.")] = 1.0,
    conductivity: Annotated[float, Option(help="The liquid's conductivity, in S/m.")] = 0.0,
    domain_size: Annotated[
        float | None, Option(help="The imaged disc's diameter in metres; by default 70% of the ring's.")
    ] = None,
    wall: Annotated[str | None, Option(help="metal, or the permittivity of a wall with air outside.")] = None,
    wall_radius: Annotated[float | None, Option(help="The wall's inner radius, in metres.")] = None,
    wall_thickness: Annotated[float | None, Option(help="In metres, unless the wall is metal.")] = None,
    reference: Annotated[
        Path | None, Option(help="A scan of the empty rig. The band is then chosen for the object's echo.")
    ] = None,
    port_map: options.PortMap = None,
    variable: options.Variable = None,
    axes: options.Axes = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write a commented setup for a ring of antennas, from a scan's ports and sweep."""
    setup = invscat.init(
        scan,
        output,
        ring_radius=ring_radius,
        ring_start=ring_start,
        clockwise=clockwise,
        permittivity=permittivity,
        conductivity=conductivity,
        domain_size=domain_size,
        wall=wall,
        wall_radius=wall_radius,
        wall_thickness=wall_thickness,
        reference=reference,
        port_map=port_map,
        variable=variable,
        axes=axes,
        overwrite=overwrite,
    )
    print_line(
        f"wrote {output}: {setup.transmitters.count} transmitters and {setup.receivers.count} receivers, "
        f"{min(setup.frequencies) / 1e9:g} to {max(setup.frequencies) / 1e9:g} GHz, "
        f"in a background of permittivity {permittivity:g} and {conductivity:g} S/m"
    )
