"""The time in which invscat and a peer reach a given accuracy against the Mie series of a sphere."""

import time
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

import invscat
from benchmarks.common import compute_relative_error, print_header, print_row
from invscat.linalg.backend import use_single_thread
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.series import compute_sphere_fields

# Every wave travels in the x-z plane and is polarized along y.
POLARIZATION = np.array([0.0, 1.0, 0.0])
# Both iterative solvers stop here, which is about a tenth of the smallest error allowed.
RESIDUAL_TOLERANCE = 3e-3
# A solver's finer settings are not tried once a run takes longer, in CPU seconds.
_MAX_SECONDS = 8
# A run below this duration in seconds is repeated, and the shortest counts.
_REPEAT_SECONDS = 3
_CELL_COUNTS = (4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48)


@dataclass(frozen=True)
class SphereCase:
    """A sphere at the origin under plane waves of 400 MHz, with every fifth receiver of `sphere1`."""

    permittivity: float
    radius: float
    source_count: int
    max_error: float

    @cached_property
    def angles(self):
        """Of each wave's direction of propagation, from +z toward -x."""
        return 2 * np.pi * np.arange(self.source_count) / self.source_count

    @cached_property
    def directions(self):
        return np.c_[-np.sin(self.angles), np.zeros(self.source_count), np.cos(self.angles)]

    @cached_property
    def setup(self):
        preset = invscat.load_setup("sphere1")
        polarizations = np.tile(POLARIZATION, (self.source_count, 1))
        return preset.replace(
            domain={"size": [2 * self.radius] * 3},
            transmitters={"kind": "plane", "positions": -3 * self.directions, "directions": polarizations},
            receivers={"positions": preset.receivers.get_positions(3)[::5]},
        )

    @cached_property
    def wavenumber(self):
        return self.setup.get_media()[0].wavenumber.real

    @cached_property
    def exact_fields(self):
        """The series (source, receiver), evaluated in each wave's own coordinates."""
        positions = self.setup.receivers.get_positions(3)
        polarizations = self.setup.receivers.get_polarizations("3d")
        fields = []
        for direction in self.directions:
            basis = np.c_[POLARIZATION, np.cross(direction, POLARIZATION), direction]
            fields.append(
                compute_sphere_fields(
                    self.wavenumber, self.permittivity, self.radius, positions @ basis, polarizations @ basis
                )
            )
        return np.array(fields)


CASES = (
    SphereCase(permittivity=2, radius=0.25, source_count=1, max_error=0.05),
    SphereCase(permittivity=2, radius=0.5, source_count=1, max_error=0.05),
    SphereCase(permittivity=2, radius=0.5, source_count=12, max_error=0.05),
    SphereCase(permittivity=2, radius=0.5, source_count=1, max_error=0.025),
    SphereCase(permittivity=4, radius=0.2, source_count=6, max_error=0.1),
)


# Importing macromax can change the thread count, so it is fixed here for both sides.
@use_single_thread()
def print_comparison(peer_name, list_peer_solvers):
    """Print a table row for each case. `list_peer_solvers(case)` gives (label, solve) by ascending cost."""
    print_header("Sphere", "Sources", "Error at most", "invscat", peer_name, "Ratio")
    for case in CASES:
        invscat_seconds, _, invscat_text = _find_cheapest_run(case, _list_invscat_solvers(case))
        peer_seconds, is_accurate, peer_text = _find_cheapest_run(case, list_peer_solvers(case))
        prefix = "" if is_accurate else "over "
        sphere = f"ε {case.permittivity}, radius {case.radius} m"
        ratio = f"{prefix}{peer_seconds / invscat_seconds:.0f}"
        print_row(sphere, case.source_count, f"{case.max_error:.1%}", invscat_text, peer_text, ratio)


def _list_invscat_solvers(case):
    return [(f"{count} cells", partial(_solve_with_invscat, case, count)) for count in _CELL_COUNTS]


def _solve_with_invscat(case, cell_count):
    grid = case.setup.domain.create_tiling_grid(cell_count)
    scene = rasterize_balls(grid, [Ball((0, 0, 0), case.radius, case.permittivity)], samples=4)
    # Unlike `simulate`, `Physics` accepts any grid without a warning.
    return (
        invscat.Physics(case.setup, cells=cell_count, tolerance=RESIDUAL_TOLERANCE)(scene)
        .numpy()
        .reshape(case.exact_fields.shape)
    )


def _find_cheapest_run(case, solvers):
    """Return the CPU seconds, the success and a description of the first accurate run, or of the last one."""
    for label, solve in solvers:
        seconds, fields = _measure_cpu_time(solve)
        error = compute_relative_error(fields, case.exact_fields)
        description = f"{label}, {error:.1%}"
        if error <= case.max_error or seconds > _MAX_SECONDS:
            break
    if seconds < _REPEAT_SECONDS:
        seconds = min(_measure_cpu_time(solve)[0] for _ in range(3))
    return seconds, error <= case.max_error, f"{seconds:.2g} s ({description})"


def _measure_cpu_time(solve):
    start = time.process_time()
    fields = solve()
    return time.process_time() - start, fields
