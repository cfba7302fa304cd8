"""The loading of the measurements of one object, as a pipeline's options describe their rigs."""

import numpy as np

from invscat.api.loader_selection import ImageKind, Loader, create_loader
from invscat.api.pipeline_options import OneOrEach, PipelineOptions, broadcast_values, to_list
from invscat.errors import prefix_errors
from invscat.preprocessing.echoes import EchoLoader
from invscat.preprocessing.joint_measurements import align_measurements, select_joint_frequencies
from invscat.preprocessing.loading import DataSource, ReadOptions
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup
from invscat.problem.sweep import select_band_frequencies


class RigLoader:
    """Reads, calibrates and aligns measurements for images of `kind`. Each rig is calibrated once."""

    def __init__(self, options: PipelineOptions, kind: ImageKind) -> None:
        self._options = options
        self._loaders = self._create_loaders(kind)

    @property
    def is_radar(self) -> bool:
        """Whether the measurements are echoes for a radar image."""
        return isinstance(self._loaders[0], EchoLoader)

    @property
    def setups(self) -> list[Setup | None]:
        """Each rig's stated setup."""
        return [loader.setup for loader in self._loaders]

    def load_measurements(self, data: OneOrEach[DataSource]) -> list[Measurement]:
        sources = to_list(data)
        loaders = broadcast_values(self._loaders, len(sources), "setups or scans")
        measurements = []
        for source, loader in zip(sources, loaders, strict=True):
            measurement = loader.load_measurement(source)
            if not isinstance(loader, EchoLoader) and loader.setup and loader.setup.has_default_frequencies:
                measurement = _select_band(measurement)
            with prefix_errors(measurement.source):
                if self._options.check:
                    measurement.raise_on_fatal_finding()
                if self._options.size is not None or self._options.cells is not None:
                    setup = measurement.setup
                    cell_count = (
                        None
                        if self._options.cells is None
                        else setup.domain.resolve_cell_count(self._options.cells)
                    )
                    measurement = measurement.with_setup(setup.with_domain(self._options.size, cell_count))
            measurements.append(measurement)
        if self._options.frequencies is not None and not self.is_radar:
            measurements = select_joint_frequencies(measurements, to_list(self._options.frequencies))
        return align_measurements(measurements)

    def _create_loaders(self, kind: ImageKind) -> list[Loader]:
        """Return one loader for all measurements, or one each if their setups or scans differ."""
        sources = {
            "setups": self._options.setup,
            "references": self._options.reference,
            "known scans": self._options.known,
            "subtracted scans": self._options.subtract,
        }
        count = max(len(to_list(source)) for source in sources.values())
        columns = (broadcast_values(to_list(source), count, name) for name, source in sources.items())
        frequencies = None if self._options.frequencies is None else to_list(self._options.frequencies)
        options = ReadOptions(
            reference_object=self._options.reference_object,
            known_object=self._options.known_object,
            fit_antennas=self._options.fit_antennas,
            time_convention=self._options.time_convention,
            polarization=self._options.polarization,
            variable=self._options.variable,
            axes=self._options.axes,
            port_map=self._options.port_map,
        )
        loaders = [
            create_loader(
                setup, {**options, "reference": reference, "known": known}, subtract, frequencies, kind
            )
            for setup, reference, known, subtract in zip(*columns, strict=True)
        ]
        if len({type(loader) for loader in loaders}) == 1:
            return loaders
        # One scan that cannot be calibrated makes the joint image a radar image.
        pairs = zip(loaders, self._create_loaders("radar"), strict=True)
        return [own if isinstance(own, EchoLoader) else radar for own, radar in pairs]


def _select_band(measurement: Measurement) -> Measurement:
    """Return a few frequencies within the setup's `band`, of fields that were stored with their own."""
    setup = measurement.setup
    if setup.band is None:
        return measurement
    with prefix_errors(measurement.source):
        return measurement.select_frequencies(
            select_band_frequencies(np.array(setup.frequencies), setup.band)
        )
