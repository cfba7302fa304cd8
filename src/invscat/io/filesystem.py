"""Atomic writes, validation of output paths, and the directories of external data and resumable jobs."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from invscat.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
# The PNG text chunk that holds the kind of picture, by which the overwrite policy identifies it.
PICTURE_KIND_KEY = "invscat"

# For each of the two tokens in a temporary file's name. 48 bits make a collision negligible.
_TOKEN_BYTES = 6
_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


def find_data_directory(name: str) -> Path | None:
    """Return the subdirectory `name` of $INVSCAT_DATA, or None if there is none."""
    if "INVSCAT_DATA" not in os.environ:
        return None
    directory = Path(os.environ["INVSCAT_DATA"], name)
    return directory if directory.is_dir() else None


def validate_output_path(path: Path, suffixes: Collection[str], inputs: Iterable[str | Path] = ()) -> None:
    """Raise `InputError` unless `path` has one of `suffixes`, can be written, and is none of `inputs`."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the suffix selects the format. End the name in {', '.join(suffixes)}.")
    if path.exists() and any(Path(source).is_file() and path.samefile(source) for source in inputs):
        raise InputError(
            f"{path}: it is also an input, and would be overwritten. Choose another output name."
        )
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: it is a directory or a device. Name a file.")
    existing_parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not existing_parent.is_dir() or not os.access(existing_parent, os.W_OK):
        raise InputError(
            f"{path}: {existing_parent} is not a directory that can be written to. Choose another."
        )


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file, which replaces `path` if the block ends without an exception.

    On Linux it has no name until then, so a killed process leaves nothing. Elsewhere it leaves a hidden
    `.partial` file, which the next write to `path` deletes.
    """
    target_path = path.resolve()
    directory = target_path.parent
    # A digest of the name, since the name itself may already have the maximum length.
    digest = hashlib.sha256(os.fsencode(target_path.name)).digest()[:_TOKEN_BYTES].hex()
    temporary_path = directory / f".{digest}.{secrets.token_hex(_TOKEN_BYTES)}.partial"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for stale_path in directory.glob(f".{digest}.*.partial"):
            stale_path.unlink(missing_ok=True)
        try:
            anonymous_file = _open_anonymous_file(directory)
            file = temporary_path.open("x+b") if anonymous_file is None else anonymous_file
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if anonymous_file is not None:
                    os.link(_DESCRIPTOR_DIRECTORY / str(file.fileno()), temporary_path, follow_symlinks=True)
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: it could not be written ({error.strerror}). Choose another path."
        ) from error


def _open_anonymous_file(directory: Path) -> BinaryIO | None:
    """Return an O_TMPFILE file in `directory`, or None if the system or the file system has none."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None


@contextmanager
def open_atomic_with_picture(path: Path, figure: Figure) -> Iterator[BinaryIO]:
    """Open `path` as `open_atomic` does, and save `figure` as the PNG of the same stem.

    The old picture is deleted before `path` is replaced, so a killed process never leaves it beside the
    new file.
    """
    with open_atomic(path.with_suffix(".png")) as picture_file:
        _write_figure(figure, picture_file, "png")
        with open_atomic(path) as file:
            yield file
            file.flush()
            delete_picture(path)


def delete_picture(path: Path) -> None:
    """Delete the PNG with the stem of `path`, if there is one."""
    path.with_suffix(".png").resolve().unlink(missing_ok=True)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`."""
    with open_atomic(path) as file:
        _write_figure(figure, file, path.suffix.removeprefix(".").lower())


def _write_figure(figure: Figure, file: BinaryIO, image_format: str) -> None:
    """Write `figure`. A PNG records the figure's label, which is its kind."""
    metadata = {PICTURE_KIND_KEY: figure.get_label()} if image_format == "png" else None
    figure.savefig(file, format=image_format, metadata=metadata)


@contextmanager
def lock_work_directory(directory: Path, job_description: str, job_name: str) -> Iterator[None]:
    """Lock `directory` for a resumable job, and delete it if the block ends without an exception.

    Args:
        job_description: the job's options. An existing directory is reused only if they are equal.
        job_name: what the job makes, such as "data set", for messages.
    """
    # Imported here, because it would slow the start of every command.
    import filelock

    description_path = directory / "recipe.json"
    is_occupied = directory.is_file() or any(directory.glob("[!.]*"))
    if is_occupied and not (description_path.is_file() and description_path.read_text() == job_description):
        raise InputError(
            f"{directory}: it holds an unfinished {job_name} with other options, or other files. Repeat that "
            "command to finish it, delete it, or choose another output name."
        )
    with open_atomic(description_path) as file:
        file.write(job_description.encode())
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"{directory}: another command is making this {job_name}. Wait for it to end."
        ) from error
    with lock:
        yield
    shutil.rmtree(directory)
