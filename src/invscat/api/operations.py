"""`simulate`, `calibrate` and `reconstruct`, on paths, NumPy arrays or tensors."""

from collections.abc import Mapping, Sequence

from invscat.api.method_selection import MethodSource
from invscat.api.pipeline import Pipeline
from invscat.api.pipeline_options import Frequencies, OneOrEach, RelativeMisfit
from invscat.api.reconstructor import Callback
from invscat.api.scene_pool import reconstruct_on_workers
from invscat.errors import prefix_errors
from invscat.io.setup_files import SetupSource, load_setup
from invscat.learning.models.pretrained import ModelSource
from invscat.linalg.backend import Backend, DeviceSource, isolate_torch_state
from invscat.physics.simulation import resolve_tolerance, simulate_material
from invscat.preprocessing.loading import (
    DataSource,
    MeasurementLoader,
    ReadOptions,
    SceneSource,
    is_path,
    load_scene,
)
from invscat.problem.arguments import (
    CellCounts,
    IterationCount,
    PathSource,
    Seed,
    resolve_seed,
    validate_arguments,
)
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.schema import Positive
from invscat.progress import Progress, ignore_progress


@isolate_torch_state()
@validate_arguments
def simulate(
    scene: SceneSource,
    setup: SetupSource,
    *,
    noise: float = 0.0,
    seed: Seed = 0,
    cells: CellCounts | None = None,
    tolerance: float | None = None,
    precision: str = "single",
    device: DeviceSource = "cpu",
    progress: Progress = ignore_progress,
) -> Measurement:
    """Return the fields that a setup would measure of a scene that fills its domain.

    Args:
        scene: an array of relative permittivity, a mapping with the material's keys, a result, or a file of
            one of those. One extra leading axis means many scenes.
        setup: a TOML file, a preset's name, a mapping or a `Setup`.
        noise: the level of complex Gaussian noise, relative to the rms field at each frequency.
        seed: of the noise. None draws a new one, which `provenance` records.
        cells: the solver's cell count along the longest side, or along each of x, y(, z). By default the
            scene's cells are subdivided until the estimated error meets `tolerance`.
        tolerance: the relative error allowed in each scene's fields at each frequency; by default 0.03 in 2D
            and 0.05 in 3D. The largest estimate is stored as `provenance["estimated_error"]`.
        precision: "single" or "double".
        device: "cpu", "cuda" or "cuda:N".
        progress: called with the current task and the finished fraction.

    Raises:
        InputError: for input that cannot be used, or if `tolerance` needs more cells than the limit.
        ConvergenceError: if a solve fails.
    """
    setup = load_setup(setup)
    backend = Backend.from_names(precision, device)
    cell_count = None if cells is None else setup.domain.resolve_cell_count(cells)
    tolerance = resolve_tolerance(tolerance, cell_count, setup.ndim)
    with prefix_errors(scene if is_path(scene) else ""):
        return simulate_material(
            load_scene(scene),
            setup,
            backend,
            noise=noise,
            seed=resolve_seed(seed),
            cells=cell_count,
            tolerance=tolerance,
            progress=progress,
        )


@validate_arguments
def reconstruct(
    data: OneOrEach[DataSource],
    setup: OneOrEach[SetupSource] | None = None,
    *,
    method: MethodSource = "auto",
    model: OneOrEach[ModelSource] | None = None,
    update: bool = True,
    steps: IterationCount | None = None,
    time_limit: Positive | None = None,
    callback: Callback | None = None,
    currents: bool = False,
    anisotropy: str | None = None,
    frequencies: Frequencies | None = None,
    size: Positive | None = None,
    cells: CellCounts | None = None,
    expected_misfit: RelativeMisfit | None = None,
    check: bool = True,
    subtract: OneOrEach[DataSource] | None = None,
    focus: bool | None = None,
    reference: OneOrEach[DataSource] | None = None,
    reference_object: SceneSource | None = None,
    known: OneOrEach[DataSource] | None = None,
    known_object: Mapping[str, object] | None = None,
    fit_antennas: bool = False,
    time_convention: str | None = None,
    polarization: str | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    port_map: PathSource | None = None,
    precision: str = "single",
    device: DeviceSource = "cpu",
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = ignore_progress,
) -> Result:
    """Return the image of an object, with its verdict.

    Args:
        data: a file, a `Measurement`, a `Scan` or an array of fields; or a list of them, all of one object.
        setup: for data that hold none. Like `model`, `reference` and `known`, one for all or one for each.
        method: a method's name, a `Method` such as `GaussNewton(weight=2)`, or a function that takes an
            `InverseProblem` and returns an `Estimate` or the permittivity on `problem.grid`.
        model: a shipped model's name, a model file or a `Model`, in place of a method.
        update: whether the model's physics update follows its network.
        steps: the iteration limit of an iterative method.
        time_limit: the seconds for each scene, after which an iterative method ends its iteration and stops.
            Its best image is then evaluated, and marked as unfinished.
        callback: called after each iteration with its record and the images. Returning True stops the method.
        currents: whether the result holds the induced currents that a GenEISP model estimates.
        anisotropy: "none", "uniaxial" or "diagonal"; by default the model's, and otherwise "none".
        frequencies: those to use, in hertz; by default all.
        size: the domain's longest side in metres, in place of the setup's.
        cells: the image's cell count along that side, or along each of x, y(, z), in place of the setup's.
        expected_misfit: the relative misfit of a correct image, in place of the estimate from the data.
        check: whether faults of the data refuse them, and lower the verdict.
        subtract: a raw scan to subtract, such as a rotated or an earlier one, or "mean" for the mean over
            equivalent channels. It gives a radar image or, with `reference`, the change since that scan.
        focus: whether "das" and "dmas" fit the speed and the delays; by default they do for a raw scan.
        reference, reference_object, known, known_object, fit_antennas: as for `calibrate`.
        time_convention, polarization, variable, axes, port_map: as for `read`.
        workers, cluster: the number of processes, or a Dask scheduler's address, for data of many scenes; by
            default this process. `reconstruct_batch` takes a directory of scans, and can resume.
        precision, device, progress: as for `simulate`.

    Raises:
        InputError: for input that cannot be used.
        ConvergenceError: if a solve fails before there is an image.
    """
    pipeline = Pipeline(
        setup,
        method=method,
        model=model,
        update=update,
        steps=steps,
        time_limit=time_limit,
        callback=callback,
        currents=currents,
        anisotropy=anisotropy,
        frequencies=frequencies,
        size=size,
        cells=cells,
        expected_misfit=expected_misfit,
        check=check,
        subtract=subtract,
        focus=focus,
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
        precision=precision,
        device=device,
    )
    return reconstruct_on_workers(pipeline, pipeline.load_measurements(data), workers, cluster, progress)


@isolate_torch_state()
@validate_arguments
def calibrate(
    data: DataSource,
    setup: SetupSource | None = None,
    *,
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
) -> Measurement:
    """Return the scattered fields in an analyser's scan. Its `provenance` and `findings` say how that went.

    Args:
        reference: a scan of the empty rig. With it, the data are raw values that hold the direct wave.
        reference_object: what stood in the rig during that scan, if anything did: a scene, its file, or a
            cylinder's keys. A result then holds what changed.
        known: a scan of a cylinder, which gives the gains and checks the orientation.
        known_object: that cylinder's `x`, `y`, `radius`, `permittivity` (or "metal") and `conductivity`.
        fit_antennas: whether to fit the antennas' radius and angle to those scans.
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
    return MeasurementLoader(setup, options).load_measurement(data)
