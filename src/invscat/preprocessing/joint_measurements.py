"""Preparing several measurements of one object for a joint reconstruction."""

import math
from collections.abc import Sequence

from invscat.errors import InputError, prefix_errors
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement

# The Nyquist limit of an image, and the fewest cells across that can show an object in its background.
_MIN_CELLS_PER_WAVELENGTH = 2
_MIN_CELL_COUNT = 4
# The grid that an error message recommends has this many times the minimum.
_RECOMMENDED_CELL_FACTOR = 4


def select_joint_frequencies(
    measurements: Sequence[Measurement], frequencies: Sequence[float]
) -> list[Measurement]:
    """Keep each of the `frequencies`, in hertz, in the measurements that have it.

    Raises:
        InputError: if no measurement has one of them, or one measurement has none of them.
    """
    available = [
        [frequency for frequency in frequencies if measurement.find_frequency_index(frequency) is not None]
        for measurement in measurements
    ]
    missing = [frequency for frequency in frequencies if not any(frequency in own for own in available)]
    selected = []
    for measurement, own_frequencies in zip(measurements, available, strict=True):
        with prefix_errors(measurement.source):
            selected.append(measurement.select_frequencies(missing or own_frequencies or frequencies))
    return selected


def align_measurements(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Return the measurements with one reference frequency, at which a dispersive image's values hold.

    Raises:
        InputError: if they differ in their domain, their background or their number of scenes.
    """
    if not measurements:
        raise InputError("there is no measurement to reconstruct. Give at least one.")
    first, *others = measurements
    if not others:
        return [first]
    reference_frequency = min(measurement.setup.reference_frequency for measurement in measurements)
    aligned = [_set_reference_frequency(measurement, reference_frequency) for measurement in measurements]
    expected = _describe_shared_properties(aligned[0])
    for measurement in aligned[1:]:
        for name, value in _describe_shared_properties(measurement).items():
            if value != expected[name]:
                with prefix_errors(measurement.source):
                    raise InputError(
                        f"its {name} differs from that of {first.source or 'the first measurement'}: {value} "
                        f"against {expected[name]}. Several measurements must be of one object; reconstruct "
                        "others one by one."
                    )
    return aligned


def select_image_grid(measurements: Sequence[Measurement]) -> Grid:
    """Return the finest grid that a setup states or, if none does, the finest default one."""
    stated = [measurement for measurement in measurements if measurement.setup.domain.cells]
    candidates = stated or measurements
    grid = max((item.setup.get_image_grid() for item in candidates), key=lambda grid: grid.cell_count)
    wavelength = min(measurement.setup.shortest_wavelength for measurement in measurements)
    min_count = max(math.ceil(_MIN_CELLS_PER_WAVELENGTH * grid.longest_side / wavelength), _MIN_CELL_COUNT)
    if max(grid.shape) < min_count:
        with prefix_errors(candidates[0].source):
            raise InputError(
                f"a grid of {max(grid.shape)} cells across is too coarse for a wavelength of "
                f"{wavelength:.3g} m. Give `cells={_RECOMMENDED_CELL_FACTOR * min_count}` or more."
            )
    return grid


def _set_reference_frequency(measurement: Measurement, frequency: float) -> Measurement:
    setup = measurement.setup
    if not setup.background.is_dispersive or setup.reference_frequency == frequency:
        return measurement
    background = setup.background.model_dump(exclude_defaults=True) | {"reference_frequency": frequency}
    with prefix_errors(measurement.source):
        return measurement.with_setup(setup.replace(background=background))


def _describe_shared_properties(measurement: Measurement) -> dict[str, str]:
    domain = measurement.setup.domain
    medium = measurement.setup.get_media()[0]
    return {
        "domain": f"a {domain.region} of size {domain.size} m about {domain.center_point}",
        "background": f"permittivity {medium.permittivity:.9g} with {medium.conductivity:.9g} S/m",
        "number of scenes": str(measurement.scene_count) if measurement.is_batched else "a single scene",
    }
