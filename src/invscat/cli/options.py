"""Options that several commands share.

The aliases are plain assignments, since Typer does not resolve a `type` statement.
"""

from pathlib import Path
from typing import Annotated

from typer import Option

SETUP_HELP = "A TOML file or a preset: ring16, ring1, uniaxial-tm, uniaxial-te, sphere40, sphere6, sphere1."

OptionalSetup = Annotated[str | None, Option("--setup", metavar="SETUP", help=SETUP_HELP)]
Check = Annotated[
    bool, Option(help="Refuse data with a fatal fault, and let other faults lower the verdict.")
]
Json = Annotated[bool, Option("--json", help="Print JSON on standard output.")]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Replace a write-protected file, or one that this command did not write."),
]

# Computation.
Precision = Annotated[str, Option(help="single or double.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
SolverCells = Annotated[int | None, Option(help="The solver's cell count along the longest side.")]
Workers = Annotated[int | None, Option(help="The number of processes; by default one for each core.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, instead of local processes.")
]

# Simulated scenes.
Mnist = Annotated[str | None, Option(help="MNIST's directory or a mirror; by default it is downloaded.")]
Permittivity = Annotated[
    str | None, Option(metavar="LOW,HIGH", help="The range of the objects' relative permittivity.")
]
Conductivity = Annotated[
    str | None, Option(metavar="LOW,HIGH", help="The range of the objects' conductivity, in S/m.")
]

# Calibration.
Reference = Annotated[
    list[Path] | None,
    Option(metavar="SCAN", help="A scan of the empty rig. With it, the data are raw S-parameters."),
]
ReferenceObject = Annotated[
    str | None,
    Option(help="The object in the reference scan: a scene's file, or a cylinder. The change is imaged."),
]
Known = Annotated[
    list[Path] | None,
    Option(metavar="SCAN", help="A scan of a known cylinder, for the gains and the orientation."),
]
KnownObject = Annotated[
    str | None,
    Option(
        help="That cylinder, as x=0.02,y=0.01,radius=0.01,permittivity=3[,conductivity=0], "
        "or permittivity=metal."
    ),
]
FitAntennas = Annotated[
    bool, Option("--fit-antennas", help="Fit the antennas' radius, and with --known their angle.")
]

# Reading files.
PortMap = Annotated[
    Path | None, Option(help="For a directory of two-port files: a table of file, transmitter, receiver.")
]
Variable = Annotated[
    str | None,
    Option(
        help="The array of fields in a .mat, .npz or .h5 file: a name, a struct's field (data.S) "
        "or an HDF5 path (scan/S)."
    ),
]
Axes = Annotated[str | None, Option(help="Its axes in order, as in receiver,transmitter,frequency.")]
TimeConvention = Annotated[
    str | None, Option(help="-iwt or +jwt. Arrays are -iwt by default, Touchstone files and tables +jwt.")
]
Polarization = Annotated[
    str | None,
    Option("--polarization", "--polarisation", help="tm or te, for a Fresnel file without its header."),
]
