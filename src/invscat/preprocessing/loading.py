"""Loading measurements and scenes from files, objects or arrays, with calibration of raw scans.

The calibration's modules import PyTorch, so they are imported only where there is a reference scan.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeIs

from numpy.typing import ArrayLike
from pydantic import SkipValidation

from invscat.errors import InputError, prefix_errors
from invscat.io.setup_files import SetupSource, load_setup
from invscat.preprocessing.reading import Contents, read
from invscat.problem.arguments import PathSource
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding
from invscat.problem.material import Material
from invscat.problem.measurement import Measurement
from invscat.problem.ports import assign_port_numbers
from invscat.problem.result import Result
from invscat.problem.scan import Scan, mask_unmeasured
from invscat.problem.setup import Ports, Setup

if TYPE_CHECKING:
    from invscat.preprocessing.calibration.calibration import Calibration
    from invscat.preprocessing.drift.compensation import DriftCompensatedCalibration

type DataSource = SkipValidation[PathSource | Measurement | Scan | Mapping[str, ArrayLike] | ArrayLike]
"""Fields: a file, a `Measurement`, a `Scan`, a mapping with `scattered`, an array or a tensor."""
type SceneSource = SkipValidation[PathSource | Result | Mapping[str, object] | ArrayLike]
"""A material: a file, a result, a mapping with the material's keys, or an array of relative permittivity."""

# Each option, with another that it requires.
_OPTION_DEPENDENCIES = (
    ("reference_object", "reference"),
    ("known", "reference"),
    ("fit_antennas", "reference"),
    ("known_object", "known"),
    ("known", "known_object"),
)
# Keeps a message to a few lines.
_MAX_LISTED_FREQUENCIES = 12
_MISSING_SETUP_MESSAGE = "bare fields do not say how they were measured. Give `setup=`, a file or a preset."


class ReadOptions(TypedDict, total=False):
    """The keywords of `read` and `calibrate` that say how data are read and calibrated."""

    time_convention: str | None
    polarization: str | None
    variable: str | None
    axes: str | Sequence[str] | None
    port_map: PathSource | None
    reference: DataSource | None
    reference_object: SceneSource | None
    known: DataSource | None
    known_object: Mapping[str, object] | None
    fit_antennas: bool


def is_path(value: object) -> TypeIs[str | Path]:
    return isinstance(value, str | Path)


def open_source(source: DataSource | Result, setup: Setup | None, options: ReadOptions) -> Contents:
    """Return the contents of a file, or the equivalent of an object or an array, under exp(-iωt)."""
    time_convention = options.get("time_convention")
    if is_path(source):
        return read(
            source,
            setup,
            time_convention=time_convention,
            polarization=options.get("polarization"),
            variable=options.get("variable"),
            axes=options.get("axes"),
            port_map=options.get("port_map"),
        )
    if isinstance(source, Result):
        return source
    if isinstance(source, Scan):
        return source.convert_time_convention(time_convention)
    if isinstance(source, Measurement):
        return source.with_setup(setup or source.setup).convert_time_convention(time_convention)
    arrays = _validate_keys(source if isinstance(source, Mapping) else {"scattered": source})
    if setup is None or "scattered" not in arrays:
        return arrays
    return Measurement(arrays["scattered"], setup).convert_time_convention(time_convention)


def open_scan(source: DataSource, options: ReadOptions) -> Scan:
    """Return the sweep in a file, or a `Scan` itself, under exp(-iωt) and without a setup."""
    with prefix_errors(_get_source_name(source, "")):
        contents = open_source(source, None, options)
        if not isinstance(contents, Scan):
            raise InputError(
                "it is not a raw scan. Give an analyser's file, or name its array with `variable=`."
            )
        return contents


def load_scene(source: SceneSource) -> Material:
    """Return the material of a file, a result, a mapping or an array."""
    contents = read(source) if is_path(source) else source
    if isinstance(contents, Measurement | Scan):
        raise InputError("this is a measurement, and not a scene. Give a file with `permittivity`.")
    if isinstance(contents, Result):
        return Material.parse(contents.images)
    return Material.parse(_validate_keys(contents) if isinstance(contents, Mapping) else contents)


class MeasurementLoader:
    """Loads the measurements of one rig. Its reference scan is read and fitted once.

    Args:
        earlier_scan: one that will be subtracted from the others. All then share the gains that suit it.

    Attributes:
        setup: as the caller stated it; None if each source must hold its own.
        calibration: None without a reference scan.
    """

    def __init__(
        self, setup: SetupSource | None, options: ReadOptions, earlier_scan: DataSource | None = None
    ) -> None:
        _validate_dependencies(options)
        self.setup = None if setup is None else load_setup(setup)
        self.options = options
        reference = options.get("reference")
        self.calibration = None if reference is None else self._fit_calibration(reference)
        if self.calibration is not None and earlier_scan is not None:
            from invscat.preprocessing.calibration.object_scan import adapt_calibration

            with prefix_errors(_get_source_name(earlier_scan, "`subtract=`")):
                raw_values, _ = self._extract_scan(
                    open_source(earlier_scan, self.setup, options), self.calibration
                )
                self.calibration = replace(adapt_calibration(self.calibration, raw_values), is_refined=True)

    def load_measurement(self, source: DataSource) -> Measurement:
        """Return the scattered fields of `source`. Errors are prefixed with the name of its file."""
        file_name = _get_source_name(source, "")
        with prefix_errors(file_name):
            return self.calibrate_contents(open_source(source, self.setup, self.options), file_name)

    def calibrate_contents(self, contents: Contents, file_name: str = "") -> Measurement:
        """Return the scattered fields of what `open_source` returned."""
        if self.calibration is not None:
            measurement = self._compensated_calibration.apply(*self._extract_scan(contents, self.calibration))
        elif isinstance(contents, Scan):
            measurement = self._extract_scattered_fields(contents)
        else:
            return require_measurement(contents)
        shifts = _describe_frequency_shift(self._require_setup(), measurement.setup)
        return replace(measurement, source=file_name, findings=(*shifts, *measurement.findings))

    @cached_property
    def _compensated_calibration(self) -> DriftCompensatedCalibration:
        from invscat.preprocessing.drift.compensation import DriftCompensatedCalibration

        assert self.calibration is not None
        return DriftCompensatedCalibration(self.calibration)

    def _extract_scan(
        self, contents: Contents, calibration: Calibration
    ) -> tuple[ComplexArray, Ports | None]:
        """Return the raw values at the calibration's frequencies, and the file's port numbers."""
        # The stated antennas and ports identify the file's pairs, whatever the calibration has fitted.
        setup = self._require_setup().with_frequencies(calibration.setup.frequencies)
        return _extract_raw_values(contents, setup), _get_port_numbers(contents, setup)

    def _require_setup(self) -> Setup:
        if self.setup is None:
            raise InputError(_MISSING_SETUP_MESSAGE)
        return self.setup

    def _extract_scattered_fields(self, scan: Scan) -> Measurement:
        if scan.is_raw:
            raise InputError(
                "S-parameters hold the direct wave and the cables. Give `setup=`, and a scan of the empty "
                "rig as `reference=`."
            )
        setup = scan.snap_frequencies(self._require_setup())
        fields = scan.extract_fields(setup)
        return Measurement(fields, assign_port_numbers(setup, scan.get_port_numbers(setup)))

    def _fit_calibration(self, reference: DataSource) -> Calibration:
        from invscat.preprocessing.calibration.known_scan import refine_calibration
        from invscat.preprocessing.calibration.known_target import CalibrationTarget
        from invscat.preprocessing.calibration.reference_scan import fit_calibration

        known = self.options.get("known")
        with prefix_errors("`known_object=`"):
            target = None if known is None else CalibrationTarget.parse(self.options["known_object"] or {})
        baseline = self._load_baseline()
        with prefix_errors(_get_source_name(reference, "the reference")):
            contents = open_source(reference, self.setup, self.options)
            setup = self._require_setup()
            if isinstance(contents, Scan):
                setup = contents.snap_frequencies(setup)
            raw_values = _average_raw_values(contents, setup)
            calibration = fit_calibration(
                assign_port_numbers(setup, _get_port_numbers(contents, setup)),
                raw_values,
                baseline=baseline,
                fit_antennas=self.options.get("fit_antennas", False),
            )
        if known is None or target is None:
            return calibration
        with prefix_errors(_get_source_name(known, "the known scan")):
            return refine_calibration(
                calibration,
                _average_raw_values(open_source(known, self.setup, self.options), setup),
                target,
                fit_antennas=self.options.get("fit_antennas", False),
            )

    def _load_baseline(self) -> Material | None:
        """Return the scene that was in the rig during the reference scan."""
        from invscat.preprocessing.calibration.known_target import CalibrationTarget

        source = self.options.get("reference_object")
        if source is None:
            return None
        with prefix_errors(_get_source_name(source, "`reference_object=`")):
            setup = self._require_setup()
            if isinstance(source, Mapping) and "radius" in map(str.lower, _validate_keys(source)):
                return CalibrationTarget.parse(source).rasterize_material(setup)
            scene = load_scene(source)
            if scene.anisotropy != "none" or len(scene.shape) != setup.ndim:
                raise InputError("a reference holds one isotropic scene. Give its `permittivity` alone.")
            # Raises unless the scene's cells tile the domain.
            setup.domain.create_grid(scene.shape)
            return scene


def _validate_dependencies(options: ReadOptions) -> None:
    names = {name for name, value in options.items() if value is not None and value is not False}
    for name, required_name in _OPTION_DEPENDENCIES:
        if name in names and required_name not in names:
            raise InputError(f"`{name}=` needs `{required_name}=` too. Give both.")


def _validate_keys(arrays: Mapping[Any, Any]) -> Mapping[str, Any]:
    for key in arrays:
        if not isinstance(key, str):
            raise InputError(f"the mapping has the key {key!r:.60}. Use array names, such as `permittivity`.")
    return arrays


def _get_source_name(source: object, default: str) -> str:
    return str(source) if is_path(source) else default


def _get_port_numbers(contents: Contents, setup: Setup) -> Ports | None:
    return contents.get_port_numbers(setup) if isinstance(contents, Scan) else setup.ports


def require_measurement(contents: Contents) -> Measurement:
    if isinstance(contents, Measurement):
        return contents
    if isinstance(contents, Mapping) and "scattered" in contents:
        raise InputError(_MISSING_SETUP_MESSAGE)
    raise InputError("this is an image, and not a measurement. Give a file with `scattered` fields.")


def _extract_raw_values(contents: Contents, setup: Setup) -> ComplexArray:
    """Return uncalibrated values ((scene,) F, T, R), with NaN for unmeasured pairs."""
    if isinstance(contents, Scan):
        return contents.extract_fields(setup)
    measurement = require_measurement(contents)
    if measurement.is_calibrated:
        raise InputError("it holds scattered fields that are calibrated already. Omit `reference=`.")
    return mask_unmeasured(measurement.scattered.astype(complex))


def _average_raw_values(contents: Contents, setup: Setup) -> ComplexArray:
    """Return the mean (F, T, R) of repeated scans of one scene, which has less noise than each."""
    scans = _extract_raw_values(contents, setup).reshape(-1, *setup.shape)
    mean: ComplexArray = scans.mean(axis=0)
    return mean


def _describe_frequency_shift(stated_setup: Setup, snapped_setup: Setup) -> list[Finding]:
    if snapped_setup.frequencies == stated_setup.frequencies:
        return []
    frequencies = snapped_setup.frequencies[:_MAX_LISTED_FREQUENCIES]
    listed = ", ".join(f"{frequency:.9g}" for frequency in frequencies)
    text = f"the sweep's nearest frequencies are used: {listed} Hz. To train, list those in the setup."
    return [Finding("frequency-shifted", "info", text)]
