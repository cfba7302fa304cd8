"""`invscat calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import invscat
from invscat.cli import options
from invscat.cli.parsing import get_single_path, parse_assignments, parse_reference_object
from invscat.cli.terminal import print_line, print_message
from invscat.errors import prefix_errors


def calibrate(
    data: Annotated[
        Path, Argument(help="A scan: a Touchstone file or a directory of them, a table or an array.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The measurement, a .h5 file.")],
    setup: options.OptionalSetup = None,
    check: options.Check = True,
    overwrite: options.Overwrite = False,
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
    """Convert an analyser's scan to scattered fields, and report the calibration."""
    from invscat.io.formats import HDF5_SUFFIXES
    from invscat.io.outputs import validate_output

    inputs = (data, setup, reference, reference_object, known, port_map)
    # Only this format stores the findings and any fitted antennas with the fields.
    validate_output(output, "measurement", HDF5_SUFFIXES, inputs, overwrite=overwrite)
    measurement = invscat.calibrate(
        data,
        setup,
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
    if check:
        with prefix_errors(data):
            measurement.raise_on_fatal_finding()
    invscat.write(measurement, output, overwrite=overwrite)
    for finding in measurement.findings:
        print_message(f"note: {finding.text}")
    print_line(f"calibrated {measurement.provenance.get('calibration', 'already')}")
    print_line(f"wrote {output}: scattered {measurement.scattered.shape}")
