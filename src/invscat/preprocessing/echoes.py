"""Loading the echoes of a whole sweep, without calibration, for the radar methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import SkipValidation

from invscat import limits
from invscat.errors import InputError, prefix_errors
from invscat.preprocessing.clutter import subtract_channel_means
from invscat.preprocessing.loading import DataSource, ReadOptions, is_path, open_source, require_measurement
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.findings import Finding
from invscat.problem.measurement import Measurement
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup
from invscat.problem.sweep import find_band_indices, match_frequencies

_MEAN_FINDING = Finding(
    "uncalibrated",
    "info",
    "S-parameters hold the direct wave, so the mean over equivalent channels was subtracted. It also removes "
    "an object at the centre of symmetry. Give an empty, earlier or rotated scan as `subtract=`.",
)


class Sweep(NamedTuple):
    """The `echoes` (B, F, T, R) at `frequencies` in hertz, without the antennas' stated delays.

    Attributes:
        raw_values: (B, F, T, R), likewise, of a scan with the direct wave; None for scattered fields.
    """

    frequencies: FloatArray
    echoes: ComplexArray
    raw_values: ComplexArray | None


@dataclass(frozen=True, eq=False, kw_only=True)
class EchoMeasurement(Measurement):
    """A `sweep`, which may have more frequencies than a setup can list. `scattered` samples it evenly."""

    sweep: SkipValidation[Sweep]

    def select_scene(self, index: int) -> Self:
        frequencies, echoes, raw_values = self.sweep
        sweep = Sweep(frequencies, echoes[[index]], None if raw_values is None else raw_values[[index]])
        return replace(super().select_scene(index), sweep=sweep)


class _SourceValues(NamedTuple):
    """The `values` ((scene,) F, T, R) of one source, and its `Measurement` if it is one."""

    setup: Setup
    frequencies: FloatArray
    values: ComplexArray
    is_raw: bool = False
    measurement: Measurement | None = None


def is_mean(subtract: object) -> bool:
    """Return whether `subtract` asks for the mean over equivalent channels."""
    return isinstance(subtract, str) and subtract.lower() == "mean"


class EchoLoader:
    """Loads the echoes of one rig: a scan less `subtract` or, without that, less the reference scan.

    Attributes:
        frequencies: those to use, in hertz; by default the setup's `band`, or else the whole sweep.
    """

    def __init__(
        self,
        setup: Setup | None,
        options: ReadOptions,
        subtract: DataSource | None = None,
        frequencies: Sequence[float] | None = None,
        findings: Sequence[Finding] = (),
    ) -> None:
        self.setup = setup
        self.options = options
        self.frequencies = frequencies
        self._findings = tuple(findings)
        self._subtracts_mean = is_mean(subtract)
        self._reference = self._load_second_scan(options.get("reference"), "the reference")
        self._subtracted = self._load_second_scan(None if self._subtracts_mean else subtract, "`subtract=`")

    def load_measurement(self, source: DataSource) -> EchoMeasurement:
        """Return the echoes of `source`. Errors are prefixed with the name of its file."""
        file_name = str(source) if is_path(source) else ""
        with prefix_errors(file_name):
            scan = self._load_values(source)
            sweep, findings = self._extract_sweep(scan)
            if not np.nan_to_num(sweep.echoes).any(axis=(1, 2, 3)).all():
                raise InputError(
                    "it has no echo: its values are zero, or equal to those that are subtracted. Check that "
                    "`subtract=` or `reference=` is another scan of the same pairs."
                )
            stride = -(-len(sweep.frequencies) // limits.MAX_FREQUENCIES)
            return EchoMeasurement(
                sweep.echoes.reshape(scan.values.shape)[..., ::stride, :, :],
                scan.setup.with_frequencies(sweep.frequencies[::stride].tolist()),
                source=file_name,
                findings=(*self._findings, *findings),
                sweep=sweep,
            )

    def _extract_sweep(self, scan: _SourceValues) -> tuple[Sweep, Sequence[Finding]]:
        values = scan.values.reshape(-1, *scan.values.shape[-3:])
        second_scan = self._subtracted or self._reference
        measurement = scan.measurement
        is_calibrated = measurement is not None and measurement.is_calibrated
        if is_calibrated and self._reference:
            raise InputError("it holds scattered fields that are calibrated already. Omit `reference=`.")
        findings = measurement.findings if measurement else ()
        needs_mean = scan.is_raw and not second_scan and not self._subtracts_mean
        if self._subtracts_mean or needs_mean:
            echoes = np.array(
                [subtract_channel_means(scene, scan.frequencies, scan.setup) for scene in values]
            )
            findings = (*findings, _MEAN_FINDING) if needs_mean else findings
        else:
            echoes = values - _match_second_scan(second_scan, scan) if second_scan else values
        if is_calibrated:
            return Sweep(scan.frequencies, echoes, None), findings
        delays = np.add.outer(scan.setup.transmitters.get_delays(), scan.setup.receivers.get_delays())
        phasors = np.exp(-2j * np.pi * np.multiply.outer(scan.frequencies, delays))
        if not (scan.is_raw or second_scan or self._subtracts_mean):
            return Sweep(scan.frequencies, echoes * phasors, None), findings
        # The reference's direct wave is not disturbed by the object.
        raw_values = _match_second_scan(self._reference, scan) if self._reference else values
        return Sweep(
            scan.frequencies, echoes * phasors, np.broadcast_to(raw_values * phasors, values.shape)
        ), findings

    def _load_second_scan(self, source: DataSource | None, name: str) -> _SourceValues | None:
        if source is None:
            return None
        with prefix_errors(source if is_path(source) else name):
            return self._load_values(source)

    def _load_values(self, source: DataSource) -> _SourceValues:
        contents = open_source(source, self.setup, self.options)
        if not isinstance(contents, Scan):
            measurement = require_measurement(contents)
            frequencies = np.array(measurement.setup.frequencies)
            indices = self._select_frequency_indices(frequencies, measurement.setup)
            values = measurement.scattered
            if measurement.baseline_fields is not None:
                values = values - measurement.baseline_fields
            values = np.where(values == 0, np.nan, values)[..., indices, :, :]
            return _SourceValues(measurement.setup, frequencies[indices], values, measurement=measurement)
        if self.setup is None:
            raise InputError("a scan does not say where its antennas are. Give `setup=`, a file or a preset.")
        # Raises if the sweep is not the setup's, as wrong units cause.
        setup = contents.snap_frequencies(self.setup)
        frequencies = contents.get_frequencies(setup)
        indices = self._select_frequency_indices(frequencies, setup)
        return _SourceValues(
            setup, frequencies[indices], contents.extract_sweep(setup, indices), contents.is_raw
        )

    def _select_frequency_indices(self, sweep: FloatArray, setup: Setup) -> IntArray:
        if self.frequencies is not None:
            return np.unique(match_frequencies(sweep, np.array(self.frequencies)))
        # A background is not defined at 0 Hz, or beyond its table.
        known = [row[0] for row in setup.background.table or ()] or sweep[sweep > 0]
        return find_band_indices(sweep, setup.band or (min(known), max(known)))


def _match_second_scan(second_scan: _SourceValues, scan: _SourceValues) -> ComplexArray:
    """Return the values (F, T, R) of `second_scan` at the frequencies of `scan`. Repeats are averaged."""
    with prefix_errors("the subtracted or reference scan"):
        if second_scan.setup.shape[1:] != scan.setup.shape[1:]:
            raise InputError("it has other antennas. Give a scan of the same rig.")
        indices = match_frequencies(second_scan.frequencies, scan.frequencies)
    repeats = second_scan.values.reshape(-1, *second_scan.values.shape[-3:])
    return np.asarray(repeats.mean(axis=0)[indices])
