"""Hypotheses on what is wrong with a measurement. Each gives the data as they would be without that fault."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from invscat.diagnostics.coarse_inversion import (
    compute_csi_cost,
    create_coarse_problem,
    replace_fields,
    replace_setup,
)
from invscat.inversion.balls.model import BallFit
from invscat.inversion.balls.search import MAX_BALL_MISFIT, BallSearch
from invscat.inversion.frequency_data import FrequencyData
from invscat.problem.antennas import format_position
from invscat.problem.array_types import FloatArray
from invscat.problem.domain import Domain
from invscat.problem.findings import FindingCode
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup

# With fewer transmitters or receivers, some object explains the data under any hypothesis.
_MIN_ANTENNA_COUNT = 3
# Gains are the delay of a wrong background if they are within this relative rms error of its factors.
_MAX_DELAY_RESIDUAL = 0.3
# Other backgrounds are tried in this range of the relative refractive index: by their delay at this many
# values, and by inversion this many radians apart. With more inversions than the last, that is too slow.
_RELATIVE_INDEX_RANGE = (0.6, 1.6)
_DELAY_INDEX_COUNT = 2001
_PHASE_STEP = 0.8
_MAX_BACKGROUND_COUNT = 40
# A larger domain reaches this fraction of the way to the nearest antenna, and at most this multiple of the
# domain's side.
_ANTENNA_DISTANCE_FRACTION = 0.9
_MAX_DOMAIN_RATIO = 2.0
# A ball is outside the domain if it reaches beyond it by this fraction of its radius. That of a non-circular
# object at the domain's edge reaches less far.
_MIN_PROTRUSION = 0.25

_CONJUGATED_CAUSE = "conjugated, in the other time convention"
_CONJUGATED_REMEDY = 'If they use exp(+jωt), give `time_convention="+jwt"`; if you gave it, omit it.'
_TRANSPOSED_CAUSE = "transposed, with transmitters and receivers exchanged"
_TRANSPOSED_REMEDY = "Order the axes as [frequency, transmitter, receiver]."


class Hypothesis(NamedTuple):
    """A fault, and the data without it.

    Attributes:
        cause: a clause that states the fault.
        remedy: sentences.
        balls: a fit to `frequency_data`, if the hypothesis comes from one.
    """

    code: FindingCode
    cause: str
    remedy: str
    frequency_data: Sequence[FrequencyData]
    balls: BallFit | None = None

    @property
    def is_convention(self) -> bool:
        """Whether the fault is in how the fields are stored, which has no parameter to fit."""
        return self.code in ("time-convention", "transposed-data")


def has_enough_antennas(setup: Setup) -> bool:
    """Return whether the data of `setup` can tell one hypothesis from another."""
    return min(setup.shape[1:]) >= _MIN_ANTENNA_COUNT


def propose_conjugation(frequency_data: Sequence[FrequencyData]) -> Hypothesis:
    conjugated = replace_fields(frequency_data, (data.fields.conj() for data in frequency_data))
    return Hypothesis(
        "time-convention", f"the fields are {_CONJUGATED_CAUSE}", _CONJUGATED_REMEDY, conjugated
    )


def propose_conventions(frequency_data: Sequence[FrequencyData]) -> list[Hypothesis]:
    """Return the other ways in which one measurement's fields may have been stored."""
    setup = frequency_data[0].setup
    conjugation = propose_conjugation(frequency_data)
    # Reciprocal data equal their transpose.
    is_reciprocal = np.array_equal(find_reciprocal_antennas(setup)[1], range(setup.receivers.count))
    if setup.transmitters.count != setup.receivers.count or is_reciprocal:
        return [conjugation]
    transposition = Hypothesis(
        "transposed-data",
        f"the fields are {_TRANSPOSED_CAUSE}",
        _TRANSPOSED_REMEDY,
        replace_fields(frequency_data, (data.fields.T for data in frequency_data)),
    )
    combination = Hypothesis(
        "transposed-data",
        f"{conjugation.cause}, and {_TRANSPOSED_CAUSE}",
        f"{_CONJUGATED_REMEDY} {_TRANSPOSED_REMEDY}",
        replace_fields(frequency_data, (data.fields.conj().T for data in frequency_data)),
    )
    return [conjugation, transposition, combination]


def propose_gains(fit: BallFit) -> Hypothesis:
    """Return the fault that explains the gains of `fit`: a wrong background, or else a wrong scale."""
    corrected = [
        replace(data, fields_with_outliers=data.fields_with_outliers / gain)
        for data, gain in fit.gains.items()
    ]
    if relative_index := _fit_refractive_index(fit.gains):
        permittivity = corrected[0].medium.permittivity
        return _describe_background(permittivity, relative_index, corrected)._replace(balls=fit)
    data, gain = next(iter(fit.gains.items()))
    cause = (
        f"the fields are not calibrated: at {data.medium.frequency / 1e9:.4g} GHz they are {abs(gain):.2g} "
        f"times those of the setup's sources, with a phase of {math.degrees(cmath.phase(gain)):z.0f}°"
    )
    remedy = "Scale them as docs/setup.md defines the sources."
    return Hypothesis("gain-mismatch", cause, remedy, corrected, fit)


def _fit_refractive_index(gains: Mapping[FrequencyData, complex]) -> float | None:
    """Return the relative index n of the background whose delay and attenuation give `gains`, if one does.

    At a fixed conductivity, Re k is proportional to n and Im k to 1 / n. Of the indices whose delays differ
    by whole periods, the nearest to 1 is returned.
    """
    indices = np.linspace(*_RELATIVE_INDEX_RANGE, _DELAY_INDEX_COUNT)
    paths = np.array([data.medium.wavenumber * compute_path_length(data.setup) for data in gains])
    factors = np.exp(1j * np.outer(indices - 1, paths.real) - np.outer(1 / indices - 1, paths.imag))
    values = np.array(list(gains.values()))
    residuals = np.sqrt(np.mean(abs(values / factors - 1) ** 2, axis=1))
    is_minimum = (residuals == scipy.ndimage.minimum_filter(residuals, 3)) & (residuals < _MAX_DELAY_RESIDUAL)
    # A delay of whole periods can imitate any constant gain, which is the simpler explanation.
    if abs(values / values[0] - 1).max() < _MAX_DELAY_RESIDUAL:
        is_minimum &= abs(indices - 1) * paths.real.max() <= math.pi
    return min(indices[is_minimum].tolist(), key=lambda index: abs(index - 1), default=None)


def propose_background(frequency_data: Sequence[FrequencyData]) -> Hypothesis | None:
    """Return the background in which contrast source inversion fits an object of any shape best.

    At one frequency a wrong background is equivalent to another object, so it cannot be found this way.
    """
    setup = frequency_data[0].setup
    medium = frequency_data[0].medium
    index_step = _PHASE_STEP / (abs(frequency_data[-1].medium.wavenumber) * compute_path_length(setup))
    min_index = max(_RELATIVE_INDEX_RANGE[0], medium.permittivity**-0.5)
    relative_indices = np.arange(min_index, _RELATIVE_INDEX_RANGE[1], index_step).tolist()
    is_too_slow = len(relative_indices) > _MAX_BACKGROUND_COUNT or setup.ndim == 3
    if len(frequency_data) < 2 or setup.background.is_dispersive or is_too_slow:
        return None

    def change_background(relative_index: float) -> list[FrequencyData]:
        permittivity = max(relative_index**2 * medium.permittivity, 1)
        background = {"permittivity": permittivity, "conductivity": medium.conductivity}
        return replace_setup(frequency_data, setup.replace(background=background, bounds={}))

    costs = {index: compute_csi_cost(change_background(index)) for index in relative_indices}
    for shift in (index_step / 2, index_step / 4):
        best_index = min(costs, key=costs.__getitem__)
        for index in (best_index - shift, best_index + shift):
            costs[index] = compute_csi_cost(change_background(index))
    best_index = min(costs, key=costs.__getitem__)
    return _describe_background(medium.permittivity, best_index, change_background(best_index))


def _describe_background(
    permittivity: float, relative_index: float, frequency_data: Sequence[FrequencyData]
) -> Hypothesis:
    distance = f"{relative_index:.3f} times as far from the domain as stated"
    if permittivity * relative_index**2 < 1:
        remedy = "Correct their positions."
        return Hypothesis("antenna-radius", f"the antennas are {distance}", remedy, frequency_data)
    cause = (
        f"the background is wrong: its permittivity is near {permittivity * relative_index**2:.3g}, and not "
        f"the setup's {permittivity:.3g}"
    )
    remedy = f"Correct `background.permittivity`. If that is right, the antennas are {distance}."
    return Hypothesis("background-mismatch", cause, remedy, frequency_data)


def propose_larger_domain(frequency_data: Sequence[FrequencyData]) -> Hypothesis | None:
    """Return a domain that reaches nearly to the antennas, if balls that fit there leave the setup's."""
    setup = frequency_data[0].setup
    domain = setup.domain
    antenna_distance = np.linalg.norm(setup.get_antenna_positions() - domain.center_point, axis=1).min()
    diameter = min(2 * _ANTENNA_DISTANCE_FRACTION * antenna_distance, _MAX_DOMAIN_RATIO * max(domain.size))
    if diameter <= min(domain.size):
        return None
    larger_domain = Domain(size=(diameter,) * setup.ndim, center=domain.center_point, region="circle")
    enlarged = replace_setup(frequency_data, setup.replace(domain=larger_domain.model_dump()))
    enlarged = replace_fields(enlarged, (data.fields_with_outliers for data in enlarged))
    fit = BallSearch(create_coarse_problem(enlarged)).fits[0]
    ball = max(fit.balls, key=lambda ball: compute_protrusion(domain, ball))
    if fit.misfit > MAX_BALL_MISFIT or compute_protrusion(domain, ball) < _MIN_PROTRUSION:
        return None
    cause = (
        f"the object is not inside the domain of {domain.format_size()}: it is about {2 * ball[-3]:.2g} m "
        f"across, near {format_position(ball[:-3].round(3))}"
    )
    return Hypothesis(
        "outside-domain", cause, "Enlarge `domain.size`, or move `domain.center`.", enlarged, fit
    )


def compute_path_length(setup: Setup) -> float:
    """Return the mean distance in metres from a transmitter through the domain's centre to a receiver."""
    # The phase of a plane wave is fixed at the origin.
    groups = (
        [setup.receivers] if setup.transmitters.kind == "plane" else [setup.transmitters, setup.receivers]
    )
    offsets = [group.get_positions(setup.ndim) - setup.domain.center_point for group in groups]
    return sum(float(np.linalg.norm(offset, axis=1).mean()) for offset in offsets)


def compute_protrusion(domain: Domain, ball: FloatArray) -> float:
    """Return how far a row of `BallFit.balls` reaches beyond the imaging region, in radii."""
    return float(domain.compute_signed_distance(list(ball[:-3])) / ball[-3]) + 1
