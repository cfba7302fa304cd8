"""Problems of the data that show without any inversion."""

import math
from collections.abc import Sequence

import numpy as np

from invscat.inversion.frequency_data import FrequencyData
from invscat.linalg.norms import compute_squared_magnitude
from invscat.preprocessing.noise_estimation import ASSUMED_NOISE
from invscat.preprocessing.port_faults import describe_dead_ports
from invscat.problem.findings import Finding
from invscat.problem.setup import Setup

# The squares of smaller fields underflow in single precision.
_MIN_FIELD = 1e-15
# The plausible range of a field relative to a strong scatterer's: any real object, and any resonance.
_RELATIVE_FIELD_RANGE = (1e-9, 30.0)
# Keeps a message to a few lines. `info` lists all outliers.
_MAX_LISTED_OUTLIERS = 12
# With fewer cells per background wavelength, the cells limit the image more than the data do.
_MIN_CELLS_PER_WAVELENGTH = 6


def check_image_grid(setup: Setup) -> list[Finding]:
    """Return a finding if the image's cells are too large for the shortest wavelength."""
    cells_per_wavelength = setup.shortest_wavelength / setup.get_image_grid().spacing
    if cells_per_wavelength >= _MIN_CELLS_PER_WAVELENGTH:
        return []
    text = (
        f"the grid is too coarse, with {cells_per_wavelength:.2g} cells per wavelength; it needs "
        f"{_MIN_CELLS_PER_WAVELENGTH}. Raise `domain.cells` in the setup, or omit it."
    )
    return [Finding("coarse-grid", "info", text)]


def check_field_amplitude(frequency_data: Sequence[FrequencyData]) -> Finding | None:
    """Return a fatal finding if the fields are all zero, or of a size that no object can scatter."""
    if not frequency_data:
        text = "the scattered fields are empty: all are zero. Check the step that wrote them."
        return Finding("data-unusable", "fatal", text)
    rms_fields = np.sqrt([data.squared_norm / data.sample_count for data in frequency_data])
    if rms_fields.min() < _MIN_FIELD:
        text = (
            f"the rms field is {rms_fields.min():.1e}, below {_MIN_FIELD:g} and too faint to image. Check "
            "the units of the fields and the conductivity of the background."
        )
        return Finding("data-unusable", "fatal", text)
    ratios = rms_fields / [_estimate_max_field(data) for data in frequency_data]
    min_ratio, max_ratio = _RELATIVE_FIELD_RANGE
    if ratios.min() > min_ratio and ratios.max() < max_ratio:
        return None
    ratio = ratios.max() if ratios.max() >= max_ratio else ratios.min()
    text = (
        f"the fields are {ratio:.1e} times those of a strong scatterer, so they are not calibrated to the "
        "setup's sources. Check their units, and scale them as docs/setup.md defines the sources."
    )
    return Finding("data-unusable", "fatal", text)


def _estimate_max_field(data: FrequencyData) -> float:
    """Return the order of the largest field that a passive object in the domain can scatter.

    It is the product of the rms incident fields and of k² times the domain's volume or, for a small
    domain, the scattering amplitude of a resonance.
    """
    wavenumber = abs(data.medium.wavenumber)
    size = data.setup.domain.size
    basis = data.operator_cache.field_basis
    incident_product = math.prod(
        math.sqrt(compute_squared_magnitude(coefficients).sum(dim=1).mean())
        for coefficients in (basis.transmitter_coefficients, basis.receiver_coefficients)
    )
    return incident_product * max(
        wavenumber**2 * math.prod(size), 4 * math.pi * wavenumber ** (2 - len(size))
    )


def describe_noise_estimate(frequency_data: Sequence[FrequencyData]) -> list[Finding]:
    """Return the findings on one measurement's dead ports, its outliers, and noise that was assumed."""
    findings = describe_dead_ports(frequency_data[0].dead_ports, "these fields")
    findings += [_describe_outliers(data) for data in frequency_data if data.outlier_mask.any()]
    if all(data.noise_model.is_noise_assumed for data in frequency_data):
        text = (
            f"the data have too little redundancy to measure their noise, so {ASSUMED_NOISE:.0%} is assumed. "
            "Give `expected_misfit=` if you know it."
        )
        findings.append(Finding("assumed-noise", "info", text))
    return findings


def _describe_outliers(data: FrequencyData) -> Finding:
    pairs = np.argwhere(data.outlier_mask).tolist()
    numbering = "(transmitter, receiver) indices from 0"
    if ports := data.setup.ports:
        numbering = "(transmitting port, receiving port)"
        pairs = [
            [ports.transmitters[transmitter], ports.receivers[receiver]] for transmitter, receiver in pairs
        ]
    listed = ", ".join(
        f"({transmitter}, {receiver})" for transmitter, receiver in pairs[:_MAX_LISTED_OUTLIERS]
    )
    if len(pairs) > _MAX_LISTED_OUTLIERS:
        listed += f" and {len(pairs) - _MAX_LISTED_OUTLIERS} more"
    text = (
        f"{len(pairs)} outliers at {data.medium.frequency / 1e9:g} GHz are masked, at {numbering}: {listed}."
    )
    return Finding("outliers", "info", text)
