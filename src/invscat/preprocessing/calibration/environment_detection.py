"""A wall or a surface that the setup does not describe, from a scan of the empty rig."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from invscat.errors import InputError
from invscat.preprocessing.calibration.boundary_search import BoundarySearch, list_trial_values
from invscat.preprocessing.calibration.fault_hypothesis import FaultHypothesis
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.calibration.wavenumber_fit import MODEL_COMPLEXITY_PENALTY
from invscat.problem.array_types import ComplexArray
from invscat.problem.background import Background
from invscat.problem.environment import Environment
from invscat.problem.findings import Finding
from invscat.problem.setup import Setup

# A wall is sought up to this multiple of the antennas' radius.
_MAX_RADIUS_FACTOR = 1.6
# Below this permittivity, the background reflects too little at a boundary with air to be found.
_MIN_PERMITTIVITY = 1.5
# Empirical: reflectors behind the antennas, and their patterns, imitate a wall less closely than this.
_MAX_MISFIT = 0.05
# In wavelengths. Radii this close are equal: positions are typed with three or four digits.
_RADIUS_TOLERANCE = 0.01


class _Candidate(NamedTuple):
    """A boundary without layers, whose position is sought from that of `environment` up to `limit`."""

    environment: Environment
    limit: float

    def create_setup(self, setup: Setup, parameters: Sequence[float]) -> Setup:
        """Return a copy with the boundary, which crosses its range as the parameter goes from 1 to 2."""
        position = float(np.interp(parameters[0], (1, 2), (self.environment.position, self.limit)))
        environment = self.environment.model_copy(update={"position": position})
        return setup.model_copy(update={"environment": environment})


def diagnose_surface(model: ReferenceModel, empty_scan: ComplexArray) -> FaultHypothesis | None:
    """Return the plane between the domain and antennas in air that explains `empty_scan` (F, T, R)."""
    setup = model.setup
    gap = _find_gap_to_antennas(setup)
    if not _accepts_environment(setup) or gap is None or not _is_denser_than_air(setup):
        return None
    edge, antenna_height = gap
    surface = Environment(boundary="plane", position=edge, outside=Background())
    return _fit_candidate(model, empty_scan, _Candidate(surface, antenna_height))


def diagnose_wall(model: ReferenceModel, empty_scan: ComplexArray) -> FaultHypothesis | None:
    """Return the circle around the antennas, with metal or air beyond it, that explains `empty_scan`."""
    setup = model.setup
    if not _accepts_environment(setup) or _find_gap_to_antennas(setup) is not None:
        return None
    # A concentric wall keeps a ring's symmetry, so it cannot fit better than that symmetry does.
    radii = np.linalg.norm(setup.get_antenna_positions(), axis=1)
    is_ring = np.ptp(radii) < _RADIUS_TOLERANCE * setup.shortest_wavelength
    if is_ring and _MAX_MISFIT < replace(model, is_symmetric=True).compute_misfit(empty_scan) < math.inf:
        return None
    min_radius = float(radii.max()) + _RADIUS_TOLERANCE * setup.shortest_wavelength
    walls = [Environment(boundary="circle", position=min_radius, outside="metal")]
    if _is_denser_than_air(setup):
        walls.append(Environment(boundary="circle", position=min_radius, outside=Background()))
    candidates = (_Candidate(wall, _MAX_RADIUS_FACTOR * min_radius) for wall in walls)
    return next(filter(None, (_fit_candidate(model, empty_scan, each) for each in candidates)), None)


def _accepts_environment(setup: Setup) -> bool:
    return setup.environment is None and setup.ndim == 2 and setup.transmitters.kind != "plane"


def _is_denser_than_air(setup: Setup) -> bool:
    return setup.get_media()[0].permittivity >= _MIN_PERMITTIVITY


def _find_gap_to_antennas(setup: Setup) -> tuple[float, float] | None:
    """Return the y of the domain's edge and of the nearest antenna, if all antennas lie beyond that edge."""
    heights = setup.get_antenna_positions()[:, 1]
    for sign in (1, -1):
        edge = setup.domain.center_point[1] + sign * setup.domain.size[1] / 2
        distance = float((sign * (heights - edge)).min())
        if distance > 0:
            return edge, edge + sign * distance
    return None


def _fit_candidate(
    model: ReferenceModel, empty_scan: ComplexArray, candidate: _Candidate
) -> FaultHypothesis | None:
    """Return the hypothesis of the `candidate` at its best position, if that fits closely."""
    path_range = 2 * abs(candidate.limit - candidate.environment.position)
    trials = list_trial_values(1, 2, path_range / model.setup.shortest_wavelength)
    parameters, misfit = BoundarySearch(model, empty_scan).fit(
        candidate.create_setup, trials[:, None].tolist()
    )
    # A misfit of 0 means that the scan has too few pairs to determine anything.
    if 0 < misfit <= _MAX_MISFIT:
        # A wall may cut off part of the domain.
        with suppress(InputError):
            setup = Setup.parse(candidate.create_setup(model.setup, parameters.tolist()).to_dict())
            finding = _describe_boundary(setup, misfit)
            return FaultHypothesis(MODEL_COMPLEXITY_PENALTY * misfit, finding, corrected_setup=setup)
    return None


def _describe_boundary(setup: Setup, misfit: float) -> Finding:
    environment = setup.environment
    assert environment is not None
    cause = environment.describe() if environment.is_metal else f"{environment.describe()} with air beyond it"
    outside = '"metal"' if environment.is_metal else "{ permittivity = 1.0 }"
    text = (
        f"the setup lacks a boundary: {cause} explains the empty scan to {misfit:.1%}. Add [environment] "
        f'with boundary = "{environment.boundary}", position = {environment.position:z.4f}, '
        f"outside = {outside} and any `layers`."
    )
    return Finding("environment-mismatch", "error", text)
