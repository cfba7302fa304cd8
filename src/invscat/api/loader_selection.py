"""Whether a rig's scans are calibrated for an inversion, or loaded as echoes for a radar image."""

from collections.abc import Sequence
from typing import Literal

from invscat.errors import InputError, ReflectionsOnlyError
from invscat.io.setup_files import SetupSource, load_setup
from invscat.preprocessing.echoes import EchoLoader, is_mean
from invscat.preprocessing.loading import DataSource, MeasurementLoader, ReadOptions
from invscat.problem.findings import Finding
from invscat.problem.setup import Setup

type Loader = MeasurementLoader | EchoLoader
type ImageKind = Literal["radar", "material", "auto"]
"""What the method needs. "auto" is a material if the scans can be calibrated."""

_CALIBRATION_OPTIONS = ("reference_object", "known", "known_object", "fit_antennas")


def create_loader(
    setup_source: SetupSource | None,
    options: ReadOptions,
    subtract: DataSource | None,
    frequencies: Sequence[float] | None,
    kind: ImageKind,
) -> Loader:
    """Return the loader for images of `kind`.

    Raises:
        InputError: for an option that such images cannot use.
    """
    setup = None if setup_source is None else load_setup(setup_source)
    if setup is not None and setup.has_default_frequencies and frequencies:
        setup = setup.with_frequencies(frequencies)
    if kind == "radar":
        return EchoLoader(setup, options, subtract, frequencies)
    lacks_calibration = subtract is not None and (is_mean(subtract) or options.get("reference") is None)
    if kind == "material":
        if lacks_calibration:
            raise InputError(
                '`subtract=` calibrates nothing, so it suits `method="das"` or "dmas". Other methods need a '
                "scan of the empty rig as `reference=`, and can then subtract an earlier scan."
            )
        return MeasurementLoader(setup, options, subtract)
    if lacks_calibration:
        cause = "`subtract=` calibrates nothing. For permittivity, give an empty scan as `reference=`"
    elif not _has_field_model(setup):
        cause = "an antenna is inside the region, or on the z axis without `directions`"
    else:
        try:
            loader = MeasurementLoader(setup, options, subtract)
        except ReflectionsOnlyError:
            cause = "the scan holds only reflections. For permittivity, measure transmissions too"
        else:
            if loader.calibration is None or not loader.calibration.has_excessive_misfit:
                return loader
            cause = (
                "no calibration explains the reference scan. Check the setup, and that the rig was "
                'empty; `method="gauss-newton"` inverts the scan as it is'
            )
    text = f"this is a radar image (das), which locates objects and does not measure them: {cause}."
    return EchoLoader(setup, options, subtract, frequencies, [Finding("uncalibrated", "warning", text)])


def validate_radar_options(options: dict[str, object]) -> None:
    """Raise `InputError` if the `options` of a pipeline include one that "das" and "dmas" cannot use."""
    for name in ("model", "steps", "currents", "anisotropy", "expected_misfit", *_CALIBRATION_OPTIONS):
        value = options[name]
        if not (value is None or value is False or (name == "anisotropy" and value == "none")):
            raise InputError(
                f'`{name}=` is for images of a material, but `method="{options["method"]}"` gives a radar '
                "image. Omit one of them."
            )


def _has_field_model(setup: Setup | None) -> bool:
    try:
        if setup is not None:
            setup.validate_field_model()
    except InputError:
        return False
    return True
