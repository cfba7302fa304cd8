"""The rig's orientation, from the angle at which a scan shows a known object."""

import math
from typing import NamedTuple

import numpy as np

from invscat.preprocessing.calibration.known_target import CalibrationTarget
from invscat.problem.array_types import ComplexArray
from invscat.problem.setup import Setup

# In radians. An object whose distance from the origin is a smaller phase has no measurable angle.
_MIN_OFFSET_PHASE = 0.1
# In radians along the object's circle. The correlation peak is wider, so the search cannot miss it.
_TRIAL_PHASE_STEP = 0.9
_MIN_TRIAL_COUNT = 12
# Each halves the step, from at most 30° to below 0.5°.
_BISECTION_COUNT = 6
# Empirical: an object is placed by hand to this phase in radians, or to this many degrees.
_PHASE_TOLERANCE = 0.4
_MIN_ANGLE_TOLERANCE = 5.0


class AngularOffset(NamedTuple):
    """The angle about the origin from an object's stated position to its measured one. All are in degrees.

    Attributes:
        tolerance: the rotation up to which the object is misplaced, and not the rig.
        mirror_rotations: the rotations that antennas numbered in the opposite direction would give.
    """

    rotation: float
    tolerance: float
    mirror_rotations: tuple[float, ...]

    @property
    def is_aligned(self) -> bool:
        return abs(self.rotation) <= self.tolerance

    @property
    def is_mirrored(self) -> bool:
        errors = [abs(_wrap_angle(self.rotation - mirror)) for mirror in self.mirror_rotations]
        return not self.is_aligned and min(errors) <= self.tolerance

    @property
    def is_mirroring_detectable(self) -> bool:
        """Whether each mirror image is distinguishable from the stated position."""
        return all(abs(mirror) > 2 * self.tolerance for mirror in self.mirror_rotations)


def estimate_angular_offset(
    setup: Setup, target: CalibrationTarget, scattered: ComplexArray
) -> AngularOffset:
    """Return the rotation of `target` that best matches `scattered` (F, T, R) at the median frequency."""
    frequency_index = int(np.argsort(setup.frequencies)[len(setup.frequencies) // 2])
    setup = setup.select_frequencies([frequency_index])
    measured = np.nan_to_num(scattered[frequency_index])
    offset_phase = abs(setup.get_media()[0].wavenumber) * math.hypot(target.x, target.y)
    if offset_phase < _MIN_OFFSET_PHASE:
        return AngularOffset(0.0, 180.0, (0.0,))

    def compute_correlation(rotation: float) -> float:
        simulated = target.rotate_about_origin(rotation).simulate_fields(setup, is_coarse=True)[0]
        simulated = np.where(measured != 0, simulated, 0)
        return float(abs(np.vdot(simulated, measured)) / np.linalg.norm(simulated))

    trial_count = max(math.ceil(2 * math.pi * offset_phase / _TRIAL_PHASE_STEP), _MIN_TRIAL_COUNT)
    step = 360 / trial_count
    correlations = {index * step: compute_correlation(index * step) for index in range(trial_count)}
    best_rotation = max(correlations, key=correlations.__getitem__)
    for _ in range(_BISECTION_COUNT):
        step /= 2
        for rotation in (best_rotation - step, best_rotation + step):
            correlations[rotation] = compute_correlation(rotation)
        best_rotation = max(correlations, key=correlations.__getitem__)
    tolerance = max(math.degrees(_PHASE_TOLERANCE / offset_phase), _MIN_ANGLE_TOLERANCE)
    return AngularOffset(_wrap_angle(best_rotation), tolerance, _compute_mirror_rotations(setup, target))


def _compute_mirror_rotations(setup: Setup, target: CalibrationTarget) -> tuple[float, ...]:
    """Return the target's apparent rotation under numbering reversed from the first or the last antenna."""
    positions = setup.receivers.get_positions(setup.ndim)
    antenna_angles = np.degrees(np.arctan2(positions[:, 1], positions[:, 0]))
    target_angle = math.degrees(math.atan2(target.y, target.x))
    mirror_axes = (antenna_angles[0], (antenna_angles[0] + antenna_angles[-1]) / 2)
    return tuple(_wrap_angle(2 * (axis - target_angle)) for axis in mirror_axes)


def _wrap_angle(degrees: float) -> float:
    """Return the equivalent angle in [-180, 180)."""
    return float((degrees + 180) % 360 - 180)
