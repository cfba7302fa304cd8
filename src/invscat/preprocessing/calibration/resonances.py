"""The frequencies at which an empty chamber resonates too sharply for imaging."""

import numpy as np

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding

# Any object detunes a stronger resonance, so the scattered field is little else than minus the direct wave.
# Empirical, from air-filled chambers: an amplification of 70 does no harm, and at 7000 no image is found.
_MAX_AMPLIFICATION = 50.0


def mask_resonances(model: ReferenceModel, reference: ComplexArray) -> tuple[ComplexArray, list[Finding]]:
    """Return `reference` (F, T, R) with NaN at the resonant frequencies, unless no other is left.

    The amplification is the rms direct wave in the chamber, over that in an unbounded medium without loss.
    """
    setup = model.setup
    environment = setup.environment
    if environment is None or environment.boundary != "circle":
        return reference, []
    if environment.compute_outside_mask(setup.domain, list(setup.get_antenna_positions().T)).any():
        return reference, []
    wavenumbers = [complex(medium.wavenumber.real) for medium in setup.get_media()]
    unbounded = compute_direct_coupling(setup.model_copy(update={"environment": None}), wavenumbers)
    bounded_norms, unbounded_norms = (
        np.linalg.norm(np.where(np.isfinite(reference), fields, 0), axis=(1, 2))
        for fields in (model.total_fields, unbounded)
    )
    is_resonant = bounded_norms > _MAX_AMPLIFICATION * unbounded_norms
    masked = np.where(is_resonant[:, None, None], np.nan, reference)
    if not is_resonant.any() or np.isnan(masked).all():
        return reference, []
    frequencies = ", ".join(
        f"{frequency / 1e9:.5g}" for frequency in np.compress(is_resonant, setup.frequencies)
    )
    text = (
        f"the chamber resonates at {frequencies} GHz, where the data are not used. Choose frequencies 1% "
        "away from these, or add loss to the chamber."
    )
    return masked, [Finding("resonance", "info", text)]
