"""The Institut Fresnel targets: their geometry, the grid on which they are scored, and their 5 GHz fields."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from invscat.benchmarking.scoring import GroundTruth, Reconstructions
from invscat.errors import InputError, prefix_errors
from invscat.preprocessing.reading import read
from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement
from invscat.problem.phantoms import Ball, rasterize_balls

# The targets, the grid and the frequency in hertz of the GenEISP paper.
TARGET_NAMES = ("FoamDielExtTM", "FoamDielIntTM", "FoamTwinDielTM")
SCORING_GRID = Grid((64, 64), 0.15 / 64, (0.0, 0.0))
_FREQUENCY = 5e9
# The targets reach almost to the edge of the scoring grid, so they are imaged with a margin.
_IMAGING_GRID = Grid((64, 64), 0.18 / 64, (0.0, 0.0))
# The radii in metres that the database states.
_FOAM_RADIUS = 0.040
_ROD_RADIUS = 0.0155
# The samples along a cell's side, which give a cell's average to about 1/64 of the contrast.
_AVERAGING_SAMPLES = 8


def _create_foam(x_mm: float, y_mm: float, permittivity: float) -> Ball:
    return Ball((x_mm / 1000, y_mm / 1000), _FOAM_RADIUS, permittivity)


def _create_rod(x_mm: float, y_mm: float, permittivity: float, radius: float = _ROD_RADIUS) -> Ball:
    return Ball((x_mm / 1000, y_mm / 1000), radius, permittivity)


# From fitting an exact series solution to the same data, so these are estimates.
FITTED_GEOMETRIES = {
    "FoamDielExtTM": [_create_foam(2.3, 1.7, 1.42), _create_rod(-53.5, 1.4, 3.21)],
    "FoamDielIntTM": [_create_foam(-2.2, -0.6, 1.43), _create_rod(-7.2, -0.5, 3.21)],
    "FoamTwinDielTM": [
        _create_foam(-2.9, -0.6, 1.42),
        _create_rod(-7.7, -0.4, 3.18),
        _create_rod(-58.8, 3.6, 3.17),
    ],
    "FoamDielExtTE": [_create_foam(1.9, 1.7, 1.43), _create_rod(-53.4, -1.8, 3.22)],
    "dielTM_dec8f": [_create_rod(1.4, 26.2, 3.19, radius=0.015)],
}

# From the drawings of the database.
_NOMINAL_FOAM = _create_foam(0, 0, 1.45)
_NOMINAL_OUTER_ROD = _create_rod(-55.5, 0, 3.0)
_NOMINAL_INNER_ROD = _create_rod(-5, 0, 3.0)
NOMINAL_GEOMETRIES = {
    "FoamDielExtTM": [_NOMINAL_FOAM, _NOMINAL_OUTER_ROD],
    "FoamDielIntTM": [_NOMINAL_FOAM, _NOMINAL_INNER_ROD],
    "FoamTwinDielTM": [_NOMINAL_FOAM, _NOMINAL_OUTER_ROD, _NOMINAL_INNER_ROD],
    "FoamDielExtTE": [_NOMINAL_FOAM, _NOMINAL_OUTER_ROD],
}


def rasterize_target(name: str, is_fitted: bool) -> FloatArray:
    """Return a target on the scoring grid: as fitted and cell-averaged, or as drawn and point-sampled."""
    if is_fitted:
        return rasterize_balls(SCORING_GRID, FITTED_GEOMETRIES[name], samples=_AVERAGING_SAMPLES)
    return rasterize_balls(SCORING_GRID, NOMINAL_GEOMETRIES[name], samples=1)


def create_ground_truths() -> list[GroundTruth]:
    """Return the targets as drawn, which published results refer to, and then as fitted."""
    return [
        GroundTruth(
            "fresnel, drawings", np.array([rasterize_target(name, is_fitted=False) for name in TARGET_NAMES])
        ),
        GroundTruth(
            "fresnel, fitted", np.array([rasterize_target(name, is_fitted=True) for name in TARGET_NAMES])
        ),
    ]


def interpolate_to_scoring_grid(image: FloatArray, grid: Grid) -> FloatArray:
    """Interpolate an image on `grid` bilinearly to the cell centers of the scoring grid."""
    points = np.stack(np.meshgrid(*SCORING_GRID.get_cell_centers(), indexing="ij"), axis=-1)
    interpolator = RegularGridInterpolator(grid.get_cell_centers(), image.astype(float))
    return np.asarray(interpolator(points))


def interpolate_reconstructions(reconstructions: Reconstructions) -> Reconstructions:
    """Return reconstructions of `load_measurements` on the scoring grid."""
    images = [interpolate_to_scoring_grid(image, _IMAGING_GRID) for image in reconstructions.permittivity]
    return reconstructions._replace(permittivity=np.array(images))


def load_measurements(directory: Path) -> list[Measurement]:
    """Return each target as a batch of one scene, whose setup excludes the pairs that were not measured."""
    return [_load_measurement(directory / f"{name}.exp") for name in TARGET_NAMES]


def select_first_transmitter(measurement: Measurement) -> Measurement:
    setup = measurement.setup.with_transmitters(np.arange(1)).replace(pairs=measurement.setup.pairs)
    return replace(measurement, scattered=measurement.scattered[:, :, :1], setup=setup)


def _load_measurement(path: Path) -> Measurement:
    measurement = read(path)
    assert isinstance(measurement, Measurement)
    with prefix_errors(path):
        if measurement.setup.mode != "tm":
            raise InputError(
                "it holds TE fields, but this target is TM. Give the publisher's file of this name."
            )
        measurement = measurement.select_frequencies([_FREQUENCY])
    setup = measurement.setup.with_domain(_IMAGING_GRID.longest_side, max(_IMAGING_GRID.shape))
    is_measured = np.isfinite(measurement.scattered[0])
    min_angle = setup.compute_pair_angles()[is_measured].min()
    setup = setup.replace(pairs={"min_angle": min_angle})
    return replace(measurement, scattered=measurement.scattered[None], setup=setup)
