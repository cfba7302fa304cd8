"""`info`: a description of any file or object, with the faults found in it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from invscat.api.descriptions import Description, describe_arrays, describe_result, describe_scan
from invscat.api.sources import AnySource, OpenedSource, open_any_source
from invscat.errors import InputError, ReflectionsOnlyError, prefix_errors
from invscat.io.filesystem import PICTURE_SUFFIXES, save_figure
from invscat.io.outputs import validate_output
from invscat.io.setup_files import SetupSource
from invscat.preprocessing.loading import DataSource, MeasurementLoader, ReadOptions, SceneSource, is_path
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.findings import Finding
from invscat.problem.ports import REFLECTIONS_ONLY_MESSAGE
from invscat.problem.result import Result
from invscat.problem.scan import Scan


@validate_arguments
def info(
    item: AnySource,
    setup: SetupSource | None = None,
    *,
    output: PathSource | None = None,
    overwrite: bool = False,
    reference: DataSource | None = None,
    reference_object: SceneSource | None = None,
    known: DataSource | None = None,
    known_object: Mapping[str, object] | None = None,
    fit_antennas: bool = False,
    time_convention: str | None = None,
    polarization: str | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    port_map: PathSource | None = None,
) -> dict[str, Any]:
    """Describe a scan, measurement, result, scene, setup, data set or model, as JSON values.

    `findings` lists the text of each fault, and `diagnostics` its `code`, `severity` and `text`.

    Args:
        output: a .png, .pdf or .svg file, for a picture of a scan's or a measurement's pairs and findings.
        overwrite: whether to replace a write-protected file.
        reference, reference_object, known, known_object, fit_antennas: as for `calibrate`.
        time_convention, polarization, variable, axes, port_map: as for `read`.

    Raises:
        InputError: for input that cannot be used.
    """
    options = ReadOptions(
        reference=reference,
        reference_object=reference_object,
        known=known,
        known_object=known_object,
        fit_antennas=fit_antennas,
        time_convention=time_convention,
        polarization=polarization,
        variable=variable,
        axes=axes,
        port_map=port_map,
    )
    if output is not None:
        inputs = (item, setup, *options.values())
        validate_output(Path(output), "examination picture", PICTURE_SUFFIXES, inputs, overwrite=overwrite)
    description = _describe_source(item, setup, options)
    with prefix_errors(item if is_path(item) else ""):
        if output is not None and description.fields is None:
            raise InputError("`output=` needs a scan, or a measurement with its setup. Use `plot` instead.")
    texts = [finding.text for finding in description.findings]
    if output is not None and description.fields is not None:
        from invscat.plotting.port_diagnostics import create_port_diagnostics_figure

        figure = create_port_diagnostics_figure(description.fields, description.log_residuals, texts)
        save_figure(figure, Path(output))
    diagnostics = [asdict(finding) for finding in description.findings]
    return description.properties | {"findings": texts, "diagnostics": diagnostics}


def _describe_source(item: AnySource, setup: SetupSource | None, options: ReadOptions) -> Description:
    name = item if is_path(item) else ""
    try:
        loader = _create_loader(setup, options)
        with prefix_errors(name):
            return _describe_contents(open_any_source(item, loader.setup, options), loader)
    except ReflectionsOnlyError:
        with prefix_errors(name):
            scan = open_any_source(item, None, options)
        if not isinstance(scan, Scan):
            raise
        return replace(
            describe_scan(scan), findings=[Finding("uncalibrated", "info", REFLECTIONS_ONLY_MESSAGE)]
        )


def _create_loader(setup: SetupSource | None, options: ReadOptions) -> MeasurementLoader:
    if options.get("reference") is None:
        return MeasurementLoader(setup, options)
    from invscat.linalg.backend import isolate_torch_state

    with isolate_torch_state():
        return MeasurementLoader(setup, options)


def _describe_contents(contents: OpenedSource, loader: MeasurementLoader) -> Description:
    match contents:
        case Scan() if loader.setup is None:
            return describe_scan(contents)
        case Result():
            return describe_result(contents)
        case Mapping():
            return describe_arrays(contents)
    # Importing PyTorch takes seconds, and none of the above needs it.
    from invscat.api.examination import examine_contents

    return examine_contents(contents, loader)
