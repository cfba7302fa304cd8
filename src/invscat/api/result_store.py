"""The output directory of `watch` and `reconstruct_batch`."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import h5py

from invscat.api.pipeline import Pipeline
from invscat.api.plot import plot
from invscat.api.result_files import validate_result_paths
from invscat.api.scene_queue import SceneQueue
from invscat.api.scene_stack import combine_outcomes
from invscat.errors import InputError
from invscat.interrupts import retry_discarded_interrupts
from invscat.io.filesystem import delete_picture, open_atomic, save_figure, validate_output_path
from invscat.io.fingerprints import hash_content, hash_value
from invscat.io.formats import write_stream
from invscat.io.hdf5 import read_native
from invscat.learning.models.model import Model
from invscat.learning.models.pretrained import ModelSource
from invscat.learning.models.universal.model import UniversalModel
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.progress import ignore_progress

# Hexadecimal digits in an archived result's name. With 48 bits, a collision takes some 10⁷ results.
_ARCHIVE_DIGEST_LENGTH = 12
# Digits of a scene's index in its result's name, so that the names of a usual file sort in order.
_SCENE_INDEX_WIDTH = 4


class LoadedScene(NamedTuple):
    """One scene of a file, and the digest of the file's content when it was loaded."""

    scene_index: int
    measurements: Sequence[Measurement]
    content: dict[str, str]


@dataclass(frozen=True, eq=False)
class ScanJob:
    """What has one result in the store: a scan, or one `scene` of it."""

    path: Path
    scene: LoadedScene | None = None

    @property
    def scene_index(self) -> int | None:
        return self.scene.scene_index if self.scene else None


class ResultStore:
    """Results by scan. Each records the fingerprint of its scan's content and the pipeline's options."""

    def __init__(self, directory: Path, pipeline: Pipeline, overwrite: bool) -> None:
        validate_output_path(directory / "scan.h5", [".h5"])
        self._directory = directory
        self._pipeline = pipeline
        self._options_digest = _hash_options(pipeline)
        self._overwrite = overwrite
        # An ordered set of the results that have no picture yet, the newest last.
        self._pending_pictures: dict[Path, None] = {}

    @property
    def has_pending_pictures(self) -> bool:
        return bool(self._pending_pictures)

    def get_result_path(self, job: ScanJob) -> Path:
        infix = f".{job.scene.scene_index:0{_SCENE_INDEX_WIDTH}}" if job.scene else ""
        return self._directory / f"{job.path.name}{infix}.h5"

    def is_complete(self, job: ScanJob) -> bool:
        """Return whether the result is up to date, and has its picture."""
        with suppress(OSError):
            has_picture = self.get_result_path(job).with_suffix(".png").exists()
            return has_picture and self._has_result(job, self._compute_fingerprint(job))
        return False

    def read_result(self, job: ScanJob) -> Result:
        result = read_native(self.get_result_path(job))
        assert isinstance(result, Result)
        return result

    def update_result(self, job: ScanJob, *, require_complete_scan: bool = False) -> Result | None:
        """Reconstruct, store and return the result, or return None if it is up to date. Queue its picture.

        Raises:
            InvscatError: if the scan cannot be used or changes meanwhile, or its result cannot be written.
        """
        return self.queue_update(job, SceneQueue(), require_complete_scan=require_complete_scan)()

    def queue_update(
        self, job: ScanJob, queue: SceneQueue, *, require_complete_scan: bool = False
    ) -> Callable[[], Result | None]:
        """Load the scan into `queue`, and return the function that does the rest of `update_result`."""
        fingerprint = self._compute_fingerprint(job)
        if self._has_result(job, fingerprint):
            return partial(self._queue_picture, job)
        measurements = job.scene.measurements if job.scene else self._pipeline.load_measurements(job.path)
        for finding in measurements[0].findings:
            if require_complete_scan and finding.code == "incomplete-scan":
                raise InputError(f"{job.path}: {finding.text}")
        self._validate_paths(job)
        reconstruct_scan = self._pipeline.queue_scan(measurements, queue)

        def finish_update() -> Result:
            result = combine_outcomes(reconstruct_scan(ignore_progress), measurements)
            if self._compute_fingerprint(job) != fingerprint:
                raise InputError(f"{job.path}: it changed while it was being imaged. Repeat the command.")
            self._write_result(job, result, fingerprint)
            self._queue_picture(job)
            return result

        return finish_update

    @retry_discarded_interrupts()
    def draw_next_picture(self) -> None:
        """Draw the newest pending picture."""
        result_path, _ = self._pending_pictures.popitem()
        picture_path = result_path.with_suffix(".png")
        # The program that consumes the results may have moved this one already.
        with suppress(InputError):
            if not picture_path.exists():
                save_figure(plot(result_path), picture_path)
        # A figure is a reference cycle of tens of megabytes, which only the collector frees. The
        # young generations suffice, and omit PyTorch's objects.
        gc.collect(1)

    def _queue_picture(self, job: ScanJob) -> None:
        result_path = self.get_result_path(job)
        if not result_path.with_suffix(".png").exists():
            self._pending_pictures[result_path] = None

    def _compute_fingerprint(self, job: ScanJob) -> str:
        return hash_value([self._options_digest, job.scene.content if job.scene else hash_content(job.path)])

    def _has_result(self, job: ScanJob, fingerprint: str) -> bool:
        return _read_attribute(self.get_result_path(job), "fingerprint") == fingerprint

    def _validate_paths(self, job: ScanJob) -> None:
        """Raise `InputError` unless the result and its picture may be written."""
        inputs = [job.path, *self._pipeline.inputs]
        validate_result_paths(self.get_result_path(job), inputs, self._overwrite)

    def _write_result(self, job: ScanJob, result: Result, fingerprint: str) -> None:
        """Store `result`. The result of another directory's scan is archived."""
        self._validate_paths(job)
        result_path = self.get_result_path(job)
        # A digest, so that a result does not disclose the user's directory names.
        directory_digest = hash_value(job.path.parent.resolve())
        previous_digest = _read_attribute(result_path, "directory_digest")
        with open_atomic(result_path) as stream:
            write_stream(result, stream, result_path.suffix)
            with h5py.File(stream, "r+") as file:
                file.attrs.update(fingerprint=fingerprint, directory_digest=directory_digest)
            if previous_digest not in (None, directory_digest) and not self._overwrite:
                _archive_result(result_path)
            delete_picture(result_path)


def _hash_options(pipeline: Pipeline) -> str:
    """Return a digest of all that decides a result besides its scan."""
    models = pipeline.model if isinstance(pipeline.model, list | tuple) else [pipeline.model]
    options = pipeline.options | {"model": list(map(_get_model_content, models))}
    return hash_value([version("invscat"), options, pipeline.input_digests])


def _get_model_content(model: ModelSource | None) -> object:
    """Return the card and the weights of a loaded model, and any other source as it is."""
    match model:
        case Model():
            return model.card, model.estimator.state_dict()
        case UniversalModel():
            return model.card, model.network.state_dict()
    return model


def _read_attribute(result_path: Path, name: str) -> str | None:
    """Return an HDF5 attribute of a result, or None if either is missing."""
    with suppress(OSError), h5py.File(result_path) as file:
        if name in file.attrs:
            return str(file.attrs[name])
    return None


def _archive_result(result_path: Path) -> None:
    """Rename a result and its picture to NAME.DIGEST.h5 and NAME.DIGEST.png."""
    digest = hash_value(_read_attribute(result_path, "fingerprint"))[:_ARCHIVE_DIGEST_LENGTH]
    for suffix in (".png", ".h5"):
        with suppress(FileNotFoundError):
            result_path.with_suffix(suffix).replace(result_path.with_suffix(f".{digest}{suffix}"))
