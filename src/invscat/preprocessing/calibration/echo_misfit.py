"""The misfit between calibrated echoes and a model's, beyond their noise. Arrays are (F, T, R)."""

import math

import numpy as np

from invscat.preprocessing.consistency_residuals import compute_reciprocity_residuals
from invscat.problem.array_types import ComplexArray
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup


def estimate_noise_energy(setup: Setup, echoes: ComplexArray) -> float:
    """Return Σ |noise|² over `echoes`, from its reciprocal pairs; 0 without any."""
    antennas = find_reciprocal_antennas(setup)
    energy = 0.0
    for fields in echoes:
        residuals = compute_reciprocity_residuals(fields, antennas)
        if residuals.effective_sample_count > 0:
            energy += residuals.variance * int(np.isfinite(fields).sum())
    return energy


def compute_excess_misfit(echoes: ComplexArray, simulated: ComplexArray, noise_energy: float) -> float:
    """Return √((‖echoes - simulated‖² - noise_energy) / ‖echoes‖²) over the measured pairs, or 0."""
    residual_energy = np.nansum(np.abs(echoes - simulated) ** 2)
    return math.sqrt(max(residual_energy - noise_energy, 0) / np.nansum(np.abs(echoes) ** 2))
