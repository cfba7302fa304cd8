"""Export as VTK image data (.vti), which ParaView opens."""

import shutil
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from invscat.errors import InputError
from invscat.problem.labeled_image import LabeledImage

VTK_SUFFIX = ".vti"
# In cells: how far a centre may be from a uniform grid. Empirical: it accepts rounded coordinates.
_POSITION_TOLERANCE = 0.02


def validate_uniform_grid(image: LabeledImage) -> None:
    """Raise `InputError` unless an origin and one spacing for each axis represent the cell centres."""
    for axis, centers, spacing in zip("xyz", image.cell_centers, image.spacings, strict=False):
        errors_in_cells = (centers - centers[0]) / spacing - np.arange(len(centers))
        if abs(errors_in_cells).max() > _POSITION_TOLERANCE:
            steps = np.diff(centers)
            raise InputError(
                f"the steps of `{axis}` range from {steps.min():g} to {steps.max():g}, but a .vti file has "
                "one step for each axis. Resample the scene on a uniform grid."
            )


def write_vtk(file: BinaryIO, image: LabeledImage) -> None:
    """Write the images as point data at the cell centres, which contours and volume rendering require."""
    from pyevtk.hl import imageToVTK

    # VTK indexes [x, y, z], and an image is a volume of one layer at z = 0.
    point_data: dict[str, NDArray[Any]] = {
        name: np.asfortranarray(np.atleast_3d(values.T), float) for name, values in image.images.items()
    }
    origin = [float(centers[0]) for centers in image.cell_centers]
    spacings = image.spacings
    if len(origin) == 2:
        origin.append(0.0)
        spacings.append(max(spacings))
    if image.report and image.report.verdict:
        # VTK's reader skips the field data that this library writes, so an array's name states the verdict.
        first_image = next(iter(point_data.values()))
        point_data[f"verdict_{image.report.verdict}"] = np.ones_like(first_image, np.uint8)
    # The library writes only to a path.
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = imageToVTK(str(Path(directory, "image")), origin, spacings, pointData=point_data)
        with Path(temporary_path).open("rb") as temporary_file:
            shutil.copyfileobj(temporary_file, file)
