"""`read`: the contents of a file, with Fresnel files calibrated by their incident field."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from invscat.errors import prefix_errors
from invscat.io.formats import read_file
from invscat.io.fresnel import FresnelFields
from invscat.io.setup_files import SetupSource, load_setup
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.scan import Scan

type Contents = Measurement | Result | Scan | Mapping[str, NDArray[Any]]
"""What a data file holds. Bare arrays, of any element type, are mapped by their names."""


@validate_arguments
def read(
    path: PathSource,
    setup: SetupSource | None = None,
    *,
    time_convention: str | None = None,
    polarization: str | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    port_map: PathSource | None = None,
) -> Contents:
    """Return the measurement, result or scan in a file, or a dict of its arrays if it is none of those.

    Args:
        path: a file, or a directory of two-port Touchstone files.
        setup: required to make a measurement of bare fields. It replaces the setup of a file that has one.
        time_convention: by default "-iwt" for arrays, and "+jwt" for Touchstone files and tables.
        polarization: "tm" or "te", for a Fresnel file without its header.
        variable: the name of an array of fields in a .mat, .npz or .h5 file.
        axes: the order of that array's axes, such as "receiver,transmitter,frequency".
        port_map: a table of each two-port file's transmitter and receiver.

    Raises:
        InputError: for a file or an argument that cannot be used.
    """
    path = Path(path)
    setup = None if setup is None else load_setup(setup)
    with prefix_errors(path):
        contents = read_file(
            path,
            setup,
            time_convention=time_convention,
            polarization=polarization,
            variable=variable,
            axes=axes,
            port_map=Path(port_map) if port_map else None,
        )
        if isinstance(contents, FresnelFields):
            # Only this format needs PyTorch to be read.
            from invscat.preprocessing.calibration.incident_field import calibrate_fresnel_fields

            setup = setup and setup.adopt_frequencies(contents.setup)
            return replace(calibrate_fresnel_fields(contents, setup), source=str(path))
        return contents
