"""`plot` and `export`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from invscat.api.sources import AnySource, OpenedSource, StoredModel, open_any_source
from invscat.errors import InputError, prefix_errors
from invscat.io.filesystem import PICTURE_SUFFIXES, open_atomic, save_figure
from invscat.io.outputs import validate_output
from invscat.io.setup_files import SetupSource, load_setup
from invscat.io.vtk import VTK_SUFFIX, validate_uniform_grid, write_vtk
from invscat.learning.models.model_card import CURVE_NOISE
from invscat.plotting import pages
from invscat.plotting.scan_charts import PortPair
from invscat.preprocessing.loading import DataSource, MeasurementLoader, ReadOptions, is_path, open_scan
from invscat.problem.arguments import PathSource, validate_arguments
from invscat.problem.labeled_image import LabeledImage, parse_reports, validate_scene_index
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPORT_SUFFIX = ".html"
# A report draws this many of a result's scenes, or as many as have this many values. Either keeps the file
# under about 30 MB, which a browser opens in seconds.
_MAX_REPORT_SCENES = 100
_MAX_REPORT_VALUES = 2**22


@validate_arguments
def plot(
    item: AnySource,
    output: PathSource | None = None,
    *,
    setup: SetupSource | None = None,
    scene: int = 0,
    truth: AnySource | None = None,
    reference: DataSource | None = None,
    pairs: Sequence[PortPair] | None = None,
    time_convention: str | None = None,
    polarization: str | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    port_map: PathSource | None = None,
    overwrite: bool = False,
) -> "Figure":  # noqa: UP037 - `inspect.signature` would evaluate the bare name
    """Return the figure of a result, measurement, scan, scene, setup or model, or of a file of one.

    Args:
        output: a .png, .pdf or .svg file for the figure, or a .html file for an interactive report.
        setup: for a file that holds none. It gives a scene its coordinates in metres.
        scene: the index of the scene to draw, from 0. A report begins with it.
        truth: a scene, or a file of one, to draw beside a result.
        reference: a scan to draw beside a raw scan, and to subtract from it.
        pairs: of a raw scan, each as the file's (transmitter, receiver) port numbers.
        time_convention, polarization, variable, axes, port_map: as for `read`.
        overwrite: whether to replace a write-protected file, or a .html file that is not a report.
    """
    # Matplotlib is slow to import, and `export` does not need it.
    from invscat.plotting.figures import create_page_figure

    if output is not None:
        suffixes = (*PICTURE_SUFFIXES, _REPORT_SUFFIX)
        validate_output(
            Path(output), "report", suffixes, (item, setup, truth, reference, port_map), overwrite=overwrite
        )
    options = ReadOptions(
        time_convention=time_convention,
        polarization=polarization,
        variable=variable,
        axes=axes,
        port_map=port_map,
    )
    setup = None if setup is None else load_setup(setup)
    is_report = output is not None and Path(output).suffix.lower() == _REPORT_SUFFIX
    reference_scan = None if reference is None else open_scan(reference, options).select_scene(0)
    with prefix_errors(item if is_path(item) else ""):
        source = open_any_source(item, setup, options)
        is_result = isinstance(source, Result) or (
            isinstance(source, Mapping) and bool(parse_reports(source))
        )
        if truth is not None and not is_result:
            raise InputError("only a result is drawn beside a truth. Omit `truth=`.")
        has_scan_options = reference is not None or pairs is not None
        if isinstance(source, Scan) and (source.is_raw or setup is None or has_scan_options):
            validate_scene_index(scene, source.scene_count)
            scene_pages = [pages.create_scan_page(source.select_scene(scene), reference_scan, pairs)]
        elif has_scan_options:
            raise InputError("it is not a raw scan. Omit `reference=` and `pairs=`.")
        elif isinstance(source, Result):
            scenes = _choose_report_scenes(source, scene) if is_report else [scene]
            scene_pages = _create_result_pages(source, scenes, truth)
        else:
            scene_pages = [_create_page(source, setup, scene, truth)]
    figure = create_page_figure(scene_pages[0])
    if output is not None and is_report:
        names = [Path(path).name for path in (item, reference) if is_path(path)]
        _write_report(
            Path(output), ", beside ".join(names) if is_path(item) else "invscat", source, scene_pages
        )
    elif output is not None:
        save_figure(figure, Path(output))
    return figure


@validate_arguments
def export(
    item: AnySource,
    output: PathSource,
    *,
    setup: SetupSource | None = None,
    scene: int = 0,
    overwrite: bool = False,
) -> None:
    """Save a result or a scene, or a file of one, as VTK image data (.vti), which ParaView opens.

    Args:
        setup, scene: as for `plot`.
        overwrite: whether to replace a write-protected file, or one that is not an export.
    """
    validate_output(Path(output), "VTK export", [VTK_SUFFIX], (item, setup), overwrite=overwrite)
    setup = None if setup is None else load_setup(setup)
    with prefix_errors(item if is_path(item) else ""):
        image = _extract_image(open_any_source(item, setup), setup, scene)
        validate_uniform_grid(image)
    with open_atomic(Path(output)) as file:
        write_vtk(file, image)


def _write_report(output: Path, name: str, source: OpenedSource, scene_pages: Sequence[pages.Page]) -> None:
    # Only a report needs Plotly and Jinja.
    from invscat.plotting.html_report import render_report

    scene_reports = source.reports if isinstance(source, Result) and source.is_batched else ()
    with open_atomic(output) as file:
        # A file name that is not valid UTF-8 has surrogates.
        file.write(render_report(name, scene_pages, scene_reports).encode(errors="replace"))


def _choose_report_scenes(result: Result, first_scene: int) -> list[int]:
    """Return `first_scene` and those after it, continuing from 0, up to the limits of a report."""
    scene_count = len(result.reports)
    validate_scene_index(first_scene, scene_count)
    values_per_scene = sum(values.size for values in result.images.values()) // scene_count
    drawn_count = min(scene_count, _MAX_REPORT_SCENES, max(_MAX_REPORT_VALUES // values_per_scene, 1))
    return [(first_scene + offset) % scene_count for offset in range(drawn_count)]


def _create_result_pages(result: Result, scenes: Sequence[int], truth: AnySource | None) -> list[pages.Page]:
    setup = result.measurements[0].setup
    first_image = LabeledImage.from_result(result, scenes[0])
    true_images = _load_truths(truth, first_image, setup, scenes)
    return [
        pages.create_result_page(result, scene, true_image)
        for scene, true_image in zip(scenes, true_images, strict=True)
    ]


def _create_page(
    source: OpenedSource, setup: Setup | None, scene: int, truth: AnySource | None
) -> pages.Page:
    if isinstance(source, Setup):
        return pages.create_setup_page(source)
    if isinstance(source, Measurement | Scan) or (isinstance(source, Mapping) and "scattered" in source):
        return pages.create_measurement_page(MeasurementLoader(setup, {}).load_measurement(source), scene)
    if not isinstance(source, Mapping):
        # Only a model and a data set need PyTorch.
        from invscat.learning.models.model import Model
        from invscat.learning.models.universal.model import UniversalModel

        source = source.load_model(setup) if isinstance(source, StoredModel) else source
        if isinstance(source, Model):
            labels = ["training, mixed noise", *(f"validation, {level:.0%} noise" for level in CURVE_NOISE)]
            return pages.create_loss_curve_page(source.card.curve, labels, "relative RMSE of the network")
        if isinstance(source, UniversalModel):
            labels = ["training", "validation, mean", "validation, median"]
            return pages.create_loss_curve_page(source.card.curve, labels, "relative error of the contrast")
    image = _extract_image(source, setup, scene)
    return pages.create_scene_page(image, *_load_truths(truth, image, setup, [scene]))


def _extract_image(
    source: OpenedSource, setup: Setup | None, scene: int, ndim: int | None = None
) -> LabeledImage:
    if isinstance(source, Result):
        return LabeledImage.from_result(source, scene)
    if isinstance(source, Mapping):
        return LabeledImage.from_arrays(source, setup, scene, ndim)
    # Only a data set needs PyTorch.
    from invscat.learning.datasets.storage import DataSet

    if isinstance(source, DataSet):
        validate_scene_index(scene, len(source))
        return LabeledImage.from_arrays(source.get_material(scene).arrays, source.setup)
    raise InputError("it holds no image. Give a result or a scene.")


def _load_truths(
    truth: AnySource | None, result_image: LabeledImage, setup: Setup | None, scenes: Sequence[int]
) -> list[LabeledImage | None]:
    """Return each true scene, or None. Without coordinates it fills the domain of `result_image`."""
    if truth is None:
        return [None] * len(scenes)
    with prefix_errors(truth if is_path(truth) else "the truth"):
        source = open_any_source(truth, setup)
        images = [_extract_image(source, setup, scene, len(result_image.cell_centers)) for scene in scenes]
        return [image.fit_to_domain(result_image) if image.unit == "cell" else image for image in images]
