"""Radar images of the MERIT breast phantoms, beside a plain NumPy sum over channels and frequencies."""

import time

import numpy as np

import invscat
from benchmarks.common import get_data_directory, print_header, print_row
from invscat.problem.background import SPEED_OF_LIGHT

# The nominal value of the data set.
PERMITTIVITY = 8.0
# A hemisphere of 70 mm in cells of 2.5 mm.
DOMAIN = {"size": [0.14, 0.14, 0.07], "center": [0, 0, 0.035], "cells": [56, 56, 28], "region": "hemisphere"}
# In metres, by tumour. P0 is no tumour, and the others are near the default.
TUMOUR_POSITIONS = {"P3": (0.015, 0, 0.035), "P5": (0.015, 0, 0.03)}
DEFAULT_POSITION = (0.015, 0, 0.032)
VARIANTS = {
    "das": {"method": "das"},
    "das --no-focus": {"method": "das", "focus": False},
    "dmas": {"method": "dmas"},
}


def locate_by_plain_sum(measurement):
    """Return the cell centre with the largest |Σ_f Σ_c S_fc exp(-i k_f (r_t + r_r))|."""
    setup = measurement.setup
    grid = setup.get_image_grid()
    points = grid.get_points(setup.domain.compute_region_mask(grid))
    transmitters, receivers = np.nonzero(np.isfinite(measurement.scattered[0]))
    distances = np.linalg.norm(setup.receivers.get_positions(3)[:, None] - points, axis=-1)
    delays = (distances[transmitters] + distances[receivers]) * PERMITTIVITY**0.5 / SPEED_OF_LIGHT
    image = np.zeros(len(points), complex)
    for frequency, fields in zip(setup.frequencies, measurement.scattered, strict=True):
        image += fields[transmitters, receivers] @ np.exp(-2j * np.pi * frequency * delays)
    return points[abs(image).argmax()]


def format_outcome(position, expected_position, seconds):
    if position is None:
        return f"no object, {seconds:.2f} s"
    return f"{1000 * np.linalg.norm(np.subtract(position, expected_position)):.1f} mm, {seconds:.2f} s"


def measure_scan(path, setup):
    """Return a table's row: each method's distance from the tumour, and its processor time once loaded."""
    phantom, tumour, _ = path.stem.split("_")
    expected_position = TUMOUR_POSITIONS.get(tumour, DEFAULT_POSITION)
    rotated_path = path.with_stem(f"{phantom}_{tumour}_p036")
    row = [f"{phantom} {tumour}"]
    for options in VARIANTS.values():
        pipeline = invscat.Pipeline(setup, subtract=rotated_path, **options)
        measurements = pipeline.load_measurements(path)
        start_time = time.process_time()
        objects = pipeline.reconstruct_measurements(measurements).objects
        seconds = time.process_time() - start_time
        row.append(format_outcome(objects[0].position if objects else None, expected_position, seconds))
    start_time = time.process_time()
    position = locate_by_plain_sum(measurements[0])
    return [*row, format_outcome(position, expected_position, time.process_time() - start_time)]


def main():
    directory = get_data_directory() / "merit"
    antennas = {"positions": directory / "antenna_locations.csv"}
    setup = {
        "mode": "3d",
        "band": [1.5e9, 4.5e9],
        "background": {"permittivity": PERMITTIVITY},
        "domain": DOMAIN,
        "transmitters": antennas,
        "receivers": antennas,
    }
    print_header("Scan", *VARIANTS, "plain sum")
    for path in sorted(directory.glob("*_p000.csv")):
        print_row(*measure_scan(path, setup))


if __name__ == "__main__":
    main()
