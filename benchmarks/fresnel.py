"""Every Institut Fresnel file through `invscat reconstruct`, with the default options.

The optional arguments are an output directory, which keeps the results and pictures, and then file names.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.ndimage

import invscat
from benchmarks.common import get_data_directory, measure_command, print_header, print_row
from invscat.benchmarking.fresnel_targets import (
    FITTED_GEOMETRIES,
    NOMINAL_GEOMETRIES,
    interpolate_to_scoring_grid,
    rasterize_target,
)
from invscat.diagnostics.metrics import compute_relative_rmse

FILE_NAMES = [*FITTED_GEOMETRIES, "rectTM_cent", "rectTE_8f", "uTM_shaped", "twodielTM_4f"]
SINGLE_ROD_FILE_NAME = "dielTM_dec8f"


def describe_rod(result):
    """Return the centroid and median permittivity of the connected region above half the peak contrast."""
    contrast = result.permittivity - 1
    labels, _ = scipy.ndimage.label(contrast > contrast.max() / 2)
    rod_mask = labels == labels.flat[contrast.argmax()]
    centroid_x, centroid_y = (
        np.average(np.broadcast_to(coordinates, contrast.shape), weights=contrast * rod_mask)
        for coordinates in result.grid.get_coordinates()
    )
    permittivity = np.median(result.permittivity[rod_mask])
    return f"rod at ({1e3 * centroid_x:.1f}, {1e3 * centroid_y:.1f}) mm, ε {permittivity:.2f}"


def format_error(image, file_name, is_fitted):
    """Return the relative RMSE against the fitted or nominal geometry, or "" if the file has none."""
    geometries = FITTED_GEOMETRIES if is_fitted else NOMINAL_GEOMETRIES
    if file_name not in geometries:
        return ""
    return f"{compute_relative_rmse(image, rasterize_target(file_name, is_fitted)):.3f}"


def print_results(output_directory, file_names):
    print_header("File", "fitted", "drawings", "misfit", "expected", "verdict", "command", "memory")
    notes = []
    for file_name in file_names:
        input_path = get_data_directory() / "fresnel" / f"{file_name}.exp"
        output_path = output_directory / f"{file_name}.h5"
        seconds, gigabytes = measure_command("reconstruct", input_path, "-o", output_path)
        result = invscat.read(output_path)
        image = interpolate_to_scoring_grid(result.permittivity, result.grid)
        print_row(
            file_name,
            format_error(image, file_name, is_fitted=True),
            format_error(image, file_name, is_fitted=False),
            f"{result.misfit:.1%}",
            f"{result.expected_misfit:.1%}",
            result.verdict,
            f"{seconds:.1f} s",
            f"{gigabytes:.2f} GB",
        )
        if file_name == SINGLE_ROD_FILE_NAME:
            notes.append(f"{file_name}: {describe_rod(result)}")
        notes.extend(f"{file_name}: {finding}" for finding in result.findings)
    print("", *notes, sep="\n")


def print_single_frequency_results(file_names):
    print_header("File at 5 GHz alone", "fitted", "verdict")
    for file_name in file_names:
        result = invscat.reconstruct(get_data_directory() / "fresnel" / f"{file_name}.exp", frequencies=[5e9])
        image = interpolate_to_scoring_grid(result.permittivity, result.grid)
        print_row(file_name, format_error(image, file_name, is_fitted=True), result.verdict)


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory, *file_names = sys.argv[1:] or [temporary_directory]
        file_names = file_names or FILE_NAMES
        print_results(Path(output_directory), file_names)
    print_single_frequency_results(
        [name for name in file_names if name.startswith("Foam") and name.endswith("TM")]
    )


if __name__ == "__main__":
    main()
