"""invscat beside macromax, a convergent Born series within absorbing layers, in single precision."""

import gc
import itertools
import logging
from functools import partial

import macromax
import numpy as np
import scipy.fft
from macromax.bound import LinearBound

from benchmarks.speed.mie_comparison import POLARIZATION, RESIDUAL_TOLERANCE, print_comparison
from invscat.physics.antenna_fields import compute_antenna_field
from invscat.problem.grid import Grid
from invscat.problem.phantoms import Ball, rasterize_balls

_CELL_COUNTS = (6, 8, 10, 12, 16, 20, 24, 32)
# The thicknesses of the absorbing layers, in wavelengths.
_LAYER_WAVELENGTHS = (1, 1.5, 2)
# Empirical: the best of 0.25 to 1 for the layers' extinction coefficient.
_MAX_EXTINCTION = 0.35


def solve_fields(case, cell_count, layer_wavelengths):
    """Return the fields (source, receiver).

    macromax solves for the scattered field, with k² χ E_inc as its source. The currents are radiated to the
    receivers by the Green tensor, so its grid needs to hold only the sphere and the absorbing layers.
    """
    spacing = 2 * case.radius / cell_count
    thickness = layer_wavelengths * 2 * np.pi / case.wavenumber
    side_count = scipy.fft.next_fast_len(cell_count + 2 * round(thickness / spacing), real=True)
    grid = Grid((side_count,) * 3, spacing, (0, 0, 0))
    # macromax's axes are in the order x, y, z.
    contrast = rasterize_balls(grid, [Ball((0, 0, 0), case.radius, case.permittivity - 1)], 0, samples=4).T
    coordinates = np.array(np.meshgrid(*grid.get_cell_centers(), indexing="ij"))
    support = contrast != 0
    receiver_fields = compute_antenna_field(
        "3d", case.setup.receivers, case.wavenumber, coordinates[:, support]
    )
    peer_grid = macromax.Grid(grid.shape, spacing)
    bound = LinearBound(peer_grid, (side_count - cell_count) * spacing / 2, _MAX_EXTINCTION)
    fields = []
    for direction in case.directions:
        phase_factor = np.exp(1j * case.wavenumber * np.tensordot(direction, coordinates, axes=1))
        incident = np.multiply.outer(POLARIZATION, phase_factor)
        solution = macromax.solve(
            peer_grid,
            wavenumber=case.wavenumber,
            source_distribution=case.wavenumber**2 * contrast * incident,
            epsilon=1 + contrast,
            bound=bound,
            dtype=np.complex64,
            callback=lambda state: state.residue > RESIDUAL_TOLERANCE,
        )
        currents = (contrast * (incident + solution.E))[:, support]
        fields.append(case.wavenumber**2 * grid.cell_volume * np.tensordot(receiver_fields, currents))
    return np.array(fields)


def list_solvers(case):
    """Return the settings by ascending size of the whole grid."""
    diameter = case.radius * case.wavenumber / np.pi  # In wavelengths.
    settings = sorted(
        itertools.product(_CELL_COUNTS, _LAYER_WAVELENGTHS),
        key=lambda setting: setting[0] * (diameter + 2 * setting[1]),
    )
    return [
        (f"{count} cells, {thickness} λ", partial(solve_fields, case, count, thickness))
        for count, thickness in settings
    ]


def main():
    macromax.log.setLevel(logging.ERROR)
    # macromax collects garbage in each solve, and must not be charged for scanning the imported modules.
    gc.freeze()
    print_comparison("macromax", list_solvers)
