"""The findings of a calibration, each with its cause and its remedy. Misfits are relative rms values."""

from invscat.problem.background import Medium
from invscat.problem.findings import Finding, Severity

MIRRORED_PORTS = Finding(
    "mirrored-ports",
    "error",
    "the ports are numbered the other way round: the known object appears at its mirror image, as every "
    "object would. Number them counter-clockwise seen from above, or give the ring a negative `step`.",
)
UNTESTABLE_ORIENTATION = Finding(
    "known-object-position",
    "info",
    "the known object is too near the centre, or the first antenna's axis, to show a mirror image. Move it.",
)
UNCONFIRMED_DELAYS = Finding(
    "model-mismatch",
    "warning",
    "the direct wave's delays do not confirm the setup's background and radius, on which the image's scale "
    "depends. Check both. A wall causes this too: describe it under [environment], or give `known=`.",
)
POINT_SOURCES = Finding(
    "model-mismatch",
    "warning",
    "the direct wave spreads as that of point sources, and the setup has line sources. The image is right "
    'only for an object that is long along z: give `known=` for one, or use `mode = "3d"`.',
)


def describe_known_object_offset(rotation: float) -> Finding:
    text = (
        f"the known object appears {rotation:.0f}° about the centre from its stated position. Check that "
        "position, the first antenna's angle and the direction of numbering, or give `fit_antennas=True`."
    )
    return Finding("known-object-position", "error", text)


def describe_known_object_misfit(misfit: float) -> Finding:
    text = (
        f"the known object's scan differs from its simulation by {misfit:.0%}. Check `known_object=`, the "
        "background and the antennas' positions, and describe any wall under [environment]."
    )
    return Finding("model-mismatch", "warning", text)


def describe_model_mismatch(misfit: float, severity: Severity) -> Finding:
    text = (
        f"the reference differs from the setup's antennas by {misfit:.0%}, and no gains and no single fault "
        "explain that. Check the ports' order, the positions, the background and any `reference_object=`, "
        "and describe any wall under [environment]. `known=` calibrates by a cylinder instead."
    )
    return Finding("model-mismatch", severity, text)


def describe_unexplained_echoes(misfit: float) -> Finding:
    text = (
        f"the rig is not ideal, and a few simple shapes leave {misfit:.0%} of the scan's echoes "
        "unexplained. The scan may hold no object, an intricate one, or echoes off a wall. `known=` measures "
        "the rig's error by a cylinder, and [environment] describes a wall."
    )
    return Finding("model-mismatch", "warning", text)


def describe_asymmetry(misfit: float) -> Finding:
    text = (
        f"in the reference, pairs of antennas at equal distances differ by {misfit:.0%}, and no single fault "
        "explains that. Check the ports' order, the antennas' positions, and that the rig was empty."
    )
    return Finding("model-mismatch", "warning", text)


def describe_delay_mismatch(factor: float) -> Finding:
    text = (
        f"the direct wave's delays are {factor:.2g} times those of the setup. Either the antennas are that "
        f"many times as far from the centre, or the background's permittivity is {factor**2:.2g} times the "
        "stated one. Correct the radius or [background]."
    )
    return Finding("background-mismatch", "error", text)


def describe_correction(fault: Finding) -> Finding:
    """Return the finding on a `fault` of the setup that the calibration has corrected."""
    return Finding(fault.code, "info", f"{fault.text} The image uses the fitted values.")


def describe_conjugated_scan(misfit: float, conjugated_misfit: float) -> Finding:
    text = (
        f"the scan is conjugated, in the other time convention: its misfit is "
        f'{misfit:.0%} as read, and {conjugated_misfit:.0%} in the other. Give `time_convention="-iwt"` or '
        '`time_convention="+jwt"`, whichever was not used. Touchstone files and tables are +jwt by default, '
        "and arrays -iwt."
    )
    return Finding("time-convention", "fatal", text)


def describe_swapped_scans(scan_misfit: float, reference_misfit: float, severity: Severity) -> Finding:
    text = (
        "the scan and the reference look exchanged: the misfit to the expected reference is "
        f"{scan_misfit:.1%} for the scan, and {reference_misfit:.1%} for the reference. Give the scan "
        "without the object as `reference=`."
    )
    return Finding("swapped-reference", severity, text)


def describe_incomplete_scan(missing_count: int) -> Finding:
    text = (
        f"the scan lacks {missing_count} values that the reference has. Check that it was saved completely."
    )
    return Finding("incomplete-scan", "info", text)


def format_background_mismatch(permittivity: float, conductivity: float, stated_medium: Medium) -> str:
    return (
        f"the background is wrong: the empty scan shows a permittivity of {permittivity:.3g} and "
        f"{conductivity:.2g} S/m, and the setup has {stated_medium.permittivity:.3g} and "
        f"{stated_medium.conductivity:.2g} S/m. Correct [background], in these units."
    )


def format_radius_mismatch(factor: float, *, has_wrong_units: bool) -> str:
    if has_wrong_units:
        remedy = "Lengths are in metres: check the units."
    else:
        remedy = "Correct their radius, or give `fit_antennas=True`."
    return f"the antennas are {factor:.3g} times as far from the centre as the setup states. {remedy}"
