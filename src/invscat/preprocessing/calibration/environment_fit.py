"""Fitting the position of a stated boundary, and the material within it, to a scan of the empty rig."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from invscat.errors import InputError
from invscat.preprocessing.calibration.boundary_search import BoundarySearch, list_trial_values
from invscat.preprocessing.calibration.fault_hypothesis import MAX_MISFIT_FRACTION
from invscat.preprocessing.calibration.reference_model import ReferenceModel, simulate_reference
from invscat.preprocessing.calibration.wavenumber_fit import MODEL_COMPLEXITY_PENALTY
from invscat.problem.array_types import ComplexArray
from invscat.problem.background import Background, compute_loss_per_conductivity
from invscat.problem.findings import Finding
from invscat.problem.setup import Setup

# Below this misfit, the stated values are as good as a network analyser can show.
_NEGLIGIBLE_MISFIT = 0.005
# The boundary is sought within this many wavelengths of its stated position.
_POSITION_RANGE = 0.3
# The refractive index is sought within this fraction of the stated one, as a soil's varies with moisture.
_INDEX_RANGE = 0.25
# Keeps a trial's radius and permittivity positive, as a fraction of the stated ones.
_MIN_FACTOR = 0.1


def fit_environment(model: ReferenceModel, empty_scan: ComplexArray) -> tuple[ReferenceModel, list[Finding]]:
    """Return the model with the boundary and the background that `empty_scan` (F, T, R) shows.

    The stated values are kept unless fitted ones explain most of the misfit.
    """
    if model.setup.environment is None or model.baseline is not None:
        return model, []
    stated_misfit = model.compute_misfit(empty_scan)
    if stated_misfit <= _NEGLIGIBLE_MISFIT:
        return model, []
    setup = _search_corrections(model.setup, BoundarySearch(model, empty_scan))
    # The fitted setup may break the stated bounds, or put an antenna beyond the boundary.
    with suppress(InputError):
        fitted_model = simulate_reference(Setup.parse(setup.to_dict()))
        misfit = fitted_model.compute_misfit(empty_scan)
        if misfit < MAX_MISFIT_FRACTION * stated_misfit:
            return fitted_model, [_describe_fit(model.setup, setup, stated_misfit, misfit)]
    return model, []


def _search_corrections(setup: Setup, search: BoundarySearch) -> Setup:
    """Return the setup with a fitted position, a fitted background, or both if neither alone suffices."""
    shifts = list_trial_values(1 - _POSITION_RANGE, 1 + _POSITION_RANGE, wavelengths_per_unit=2)
    position = search.fit(_move_boundary, [(shift,) for shift in (1.0, *shifts)])
    if position.misfit <= _NEGLIGIBLE_MISFIT or setup.background.is_dispersive:
        return _move_boundary(setup, position.parameters.tolist())

    rig_width = float(np.ptp(setup.get_antenna_positions(), axis=0).max())
    factors = list_trial_values(1 - _INDEX_RANGE, 1 + _INDEX_RANGE, rig_width / setup.shortest_wavelength)
    material = search.fit(_change_background, [(factor, 1.0) for factor in (1.0, *factors)])
    trials = [(1.0, *material.parameters), (*position.parameters, 1.0, 1.0)]
    both = search.fit(_change_both, trials)
    if MODEL_COMPLEXITY_PENALTY * both.misfit < min(position.misfit, material.misfit):
        return _change_both(setup, both.parameters.tolist())
    if material.misfit < position.misfit:
        return _change_background(setup, material.parameters.tolist())
    return _move_boundary(setup, position.parameters.tolist())


def _change_both(setup: Setup, parameters: Sequence[float]) -> Setup:
    return _change_background(_move_boundary(setup, parameters[:1]), parameters[1:])


def _move_boundary(setup: Setup, parameters: Sequence[float]) -> Setup:
    """Return a copy whose boundary has moved by (parameter - 1) wavelengths, with the domain within it."""
    assert setup.environment is not None
    stated = setup.environment
    domain = setup.domain
    position = stated.position + (parameters[0] - 1) * setup.shortest_wavelength
    if stated.boundary == "circle":
        position = max(position, _MIN_FACTOR * stated.position)
    outward_sign = stated.get_outward_sign(domain)
    overlap = outward_sign * (stated.position - position) - stated.compute_clearance(domain)
    if overlap > 0 and stated.boundary == "circle":
        scale = position / (position + overlap)
        size, center = (tuple(scale * x for x in values) for values in (domain.size, domain.center_point))
        domain = domain.model_copy(update={"size": size, "center": center})
    elif overlap > 0:
        x, y = domain.center_point
        domain = domain.model_copy(update={"center": (x, y - outward_sign * overlap)})
    environment = stated.model_copy(update={"position": position})
    return setup.model_copy(update={"environment": environment, "domain": domain})


def _change_background(setup: Setup, parameters: Sequence[float]) -> Setup:
    """Return a copy with a factor on the refractive index, and (parameter - 1) added to the loss tangent."""
    index_factor, offset_loss_tangent = parameters
    medium = setup.get_media()[0]
    conductivity_per_tangent = medium.permittivity / compute_loss_per_conductivity(min(setup.frequencies))
    background = Background(
        permittivity=medium.permittivity * max(index_factor**2, _MIN_FACTOR),
        conductivity=max(medium.conductivity + (offset_loss_tangent - 1) * conductivity_per_tangent, 0.0),
    )
    return setup.model_copy(update={"background": background})


def _describe_fit(stated: Setup, fitted: Setup, stated_misfit: float, misfit: float) -> Finding:
    assert stated.environment is not None
    assert fitted.environment is not None
    changes = []
    if fitted.environment != stated.environment:
        changes.append(f"{fitted.environment.describe()} (stated: {stated.environment.position:g} m)")
    if fitted.background != stated.background:
        medium, stated_medium = (setup.get_media()[0] for setup in (fitted, stated))
        changes.append(
            f"a background of permittivity {medium.permittivity:.4g} and {medium.conductivity:.3g} S/m "
            f"(stated: {stated_medium.permittivity:g} and {stated_medium.conductivity:g} S/m)"
        )
    text = (
        f"the empty scan shows {' and '.join(changes)}, which lowers its misfit from {stated_misfit:.1%} to "
        f"{misfit:.1%}. The image uses the fitted values."
    )
    return Finding("environment-mismatch", "info", text)
