"""`benchmark`: validates its arguments, runs protocols or tables, and writes the rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import PositiveInt

from invscat.benchmarking.formatting import format_json, format_markdown
from invscat.benchmarking.method_specs import MethodArguments, MethodSpec, parse_methods, validate_spec
from invscat.benchmarking.protocol_runner import get_default_methods, list_cases, score_case
from invscat.benchmarking.protocols import load_test_scenes
from invscat.benchmarking.scoring import Gallery, Row
from invscat.benchmarking.suites.artifact_cache import ArtifactCache
from invscat.benchmarking.suites.definitions import TABLES, Table
from invscat.benchmarking.suites.job_planner import JobPlanner
from invscat.benchmarking.suites.runner import create_suite
from invscat.benchmarking.suites.size_presets import SIZE_PRESETS
from invscat.benchmarking.verdict.rates import VERDICT_PROTOCOL, score_verdicts
from invscat.errors import InputError
from invscat.io.filesystem import find_data_directory, open_atomic_with_picture
from invscat.io.outputs import validate_output
from invscat.linalg.backend import Backend, DeviceSource, isolate_torch_state
from invscat.parallel import WorkerPool
from invscat.problem.arguments import PathSource, Seed, resolve_seed, validate_arguments
from invscat.problem.schema import NonNegative
from invscat.progress import Progress, ignore_progress

_FORMATTERS = {".md": format_markdown, ".json": format_json}


@isolate_torch_state()
@validate_arguments
def benchmark(
    protocols: PathSource | Sequence[PathSource] = ("digits", "cylinders"),
    methods: MethodArguments | None = None,
    *,
    also: MethodArguments = (),
    transmitters: Sequence[int] | int | None = None,
    noise: Sequence[NonNegative] | NonNegative | None = None,
    count: PositiveInt | None = None,
    seed: Seed = 0,
    size: str | None = None,
    work: PathSource = "invscat-work",
    output: PathSource | None = None,
    overwrite: bool = False,
    mnist: PathSource | None = None,
    fresnel: PathSource | None = None,
    modelnet: PathSource | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    device: DeviceSource = "cpu",
    progress: Progress = ignore_progress,
) -> list[Row]:
    """Score methods on test scenes. Return a row for each method and case, and for each published result.

    Args:
        protocols: "digits", "cylinders", "rods", "general", "austria-1.5", "austria-2", "digits-3d", or data
            sets. Or tables, which train the models that they need: GenEISP's "table2" to "table5",
            "fresnel1" (its Fresnel case with one transmitter), "volumes" and "modelnet", and the
            hybrid-input paper's "uniaxial", "uniaxial-seeds" and "uniaxial-noise".
            Or "verdict", which counts how often the verdict of "auto" is right (docs/accuracy.md).
        methods: names of methods or models, model files, "blank", `Method` instances such as
            `GaussNewton(weight=2)`, or functions from one scene's `Measurement` to its permittivity. A
            mapping labels the rows. "MODEL:network" is a model without its physics update. By default
            back-propagation and the protocol's model or "auto"; for a table, all its rows.
        also: further methods, in addition to those.
        transmitters, noise: each pair of a count and a level is a case; by default the published ones, or
            all transmitters and 0.05.
        count: the number of leading scenes to use; by default all.
        seed: of the noise, and of the cases of "verdict". None draws a new one.
        size: of a table: "quick" (the default), "laptop" or "full".
        work: the directory in which a table caches its data sets, models and images, and "verdict" its
            outcomes. After an interruption, the same call resumes.
        output: a .md or .json file for the rows. A comparison picture is written beside it.
        overwrite: whether to replace a write-protected file, or a file of another kind.
        mnist: MNIST's directory or a mirror's URL, as for `dataset`.
        fresnel: the directory of the Fresnel files; by default $INVSCAT_DATA/fresnel.
        modelnet: ModelNet10 as voxels; by default $INVSCAT_DATA/modelnet10/modelnet10.npz.
        workers: the number of processes; by default one for each core. The metrics do not depend on it.
        cluster: the address of a Dask scheduler, in place of local processes.
        device, progress: as for `simulate`.

    Raises:
        InputError: for input that cannot be used.
    """
    sources = [protocols] if isinstance(protocols, str | Path) else list(protocols)
    selected_methods = None if methods is None else parse_methods(methods)
    extra_methods = parse_methods(also)
    transmitter_counts = _convert_to_list(transmitters)
    noise_levels = _convert_to_list(noise)
    seed = resolve_seed(seed)
    if not sources or selected_methods == {}:
        raise InputError("there is nothing to run. Name at least one protocol and one method.")
    if output is not None:
        _validate_outputs(Path(output), sources, overwrite)
    pool = WorkerPool(workers, cluster, str(Backend.from_names(device=device).device))
    tables = _find_tables(sources, has_case_options=bool(transmitter_counts or noise_levels or count))
    gallery = Gallery()
    if VERDICT_PROTOCOL in (str(source).lower() for source in sources):
        if (
            len(sources) > 1
            or selected_methods
            or extra_methods
            or transmitter_counts
            or noise_levels
            or size
        ):
            raise InputError(
                f'"{VERDICT_PROTOCOL}" defines its own cases, and scores `auto`. Give it alone, without '
                "`methods=`, `also=`, `transmitters=`, `noise=` or `size=`."
            )
        rows = score_verdicts(count, seed, Path(work), pool, gallery, progress)
    elif tables:
        cache = _create_cache(size or "quick", Path(work), mnist, fresnel, modelnet, pool.device)
        suite = create_suite(tables, selected_methods, extra_methods, cache, seed)
        rows = suite.run_tables(pool, gallery, progress)
    else:
        _validate_protocol_options(size, selected_methods or {}, extra_methods)
        rows = []
        for source in sources:
            scenes = load_test_scenes(source, count, mnist, pool, progress)
            specs = (selected_methods or get_default_methods(scenes)) | extra_methods
            for case in list_cases(scenes, transmitter_counts, noise_levels):
                rows += score_case(
                    scenes, case, specs, seed=seed, workers=pool, gallery=gallery, progress=progress
                )
    if output is not None:
        _write_outputs(rows, gallery, Path(output))
    return rows


def _convert_to_list[Value: float](values: Sequence[Value] | Value | None) -> list[Value]:
    if values is None:
        return []
    return list(values) if isinstance(values, Sequence) else [values]


def _validate_outputs(output: Path, inputs: Sequence[PathSource], overwrite: bool) -> None:
    validate_output(output, "benchmark table", _FORMATTERS, inputs, overwrite=overwrite)
    picture_path = output.with_suffix(".png")
    validate_output(picture_path, "benchmark picture", [".png"], inputs, overwrite=overwrite, named=False)


def _find_tables(sources: Sequence[PathSource], has_case_options: bool) -> list[Table]:
    """Return the tables that `sources` name, which are either all of them or none."""
    names = [str(source).lower() for source in sources]
    tables = [TABLES[name] for name in names if name in TABLES]
    if tables and (len(tables) < len(sources) or has_case_options):
        raise InputError(
            "a table defines its own scenes and cases. Give tables alone, without protocols, "
            "`transmitters=`, `noise=` or `count=`."
        )
    return tables


def _validate_protocol_options(size: str | None, *method_groups: Mapping[str, MethodSpec]) -> None:
    if size:
        raise InputError(
            f'`size="{size}"` does not apply: only {", ".join(TABLES)} have a size. '
            "For a protocol, give `count=`."
        )
    for methods in method_groups:
        for spec in methods.values():
            validate_spec(spec)


def _create_cache(
    size: str,
    work_directory: Path,
    mnist: PathSource | None,
    fresnel: PathSource | None,
    modelnet: PathSource | None,
    device: str,
) -> ArtifactCache:
    size_name = size.lower()
    if size_name not in SIZE_PRESETS:
        raise InputError(f'`size="{size}"` is unknown. Use one of {", ".join(SIZE_PRESETS)}.')
    fresnel_directory = find_data_directory("fresnel") if fresnel is None else Path(fresnel)
    modelnet_directory = find_data_directory("modelnet10")
    modelnet_path = None if modelnet_directory is None else modelnet_directory / "modelnet10.npz"
    if modelnet:
        modelnet_path = Path(modelnet)
    planner = JobPlanner(SIZE_PRESETS[size_name], fresnel_directory, modelnet_path)
    return ArtifactCache(work_directory.resolve() / size_name, planner, mnist, device)


def _write_outputs(rows: Sequence[Row], gallery: Gallery, output: Path) -> None:
    from invscat.plotting.method_comparison import create_comparison_figure

    format_rows = _FORMATTERS[output.suffix.lower()]
    figure = create_comparison_figure(list(gallery.images.items()))
    with open_atomic_with_picture(output, figure) as file:
        file.write(format_rows(rows).encode())
