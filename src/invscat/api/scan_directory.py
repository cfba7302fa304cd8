"""The scans in a directory, and the status of their files."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from invscat.errors import InputError
from invscat.io.channel_matrix import SIDE_FILE_NAMES
from invscat.io.formats import is_readable
from invscat.problem.arguments import PathSource


class FileStatus(NamedTuple):
    name: str
    size: int
    change_time_ns: int


type Snapshot = tuple[FileStatus, ...]
"""The status of each file of a scan."""


class ScanDirectory:
    """A directory in which each data file, and each subdirectory of data files, is a scan.

    Args:
        inputs: files that are no scans even if they are in it, such as the reference.

    Raises:
        InputError: if `path` is no directory, or is the `output_directory`.
    """

    def __init__(self, path: Path, output_directory: Path, inputs: Iterable[PathSource]) -> None:
        if not path.is_dir():
            raise InputError(f"{path}: there is no such directory. Check the path.")
        if path.resolve() == output_directory.resolve():
            raise InputError(
                f"{output_directory}: results in the scans' directory would be read as scans. "
                "Give another directory as `output=`."
            )
        self._path = path
        self._ignored_paths = {Path(item).resolve() for item in (output_directory, *inputs)}

    def take_snapshots(self) -> dict[Path, Snapshot]:
        """Return the snapshot of each scan, the oldest first. Hidden files and lock files are no scans."""
        snapshots = {}
        for path in self._path.glob("[!.~]*"):
            is_ignored = path.name in SIDE_FILE_NAMES or path.resolve() in self._ignored_paths
            if not is_ignored and (snapshot := take_snapshot(path)):
                snapshots[path] = snapshot
        return dict(sorted(snapshots.items(), key=lambda item: _get_change_time(item[1])))


def take_snapshot(scan_path: Path) -> Snapshot:
    try:
        paths = sorted(scan_path.iterdir()) if scan_path.is_dir() else [scan_path]
        statuses = {path.name: path.stat() for path in paths if is_readable(path)}
    except OSError:
        # The scan was deleted or renamed after it was listed.
        return ()
    return tuple(
        FileStatus(name, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns))
        for name, status in statuses.items()
    )


def _get_change_time(snapshot: Snapshot) -> int:
    return max(status.change_time_ns for status in snapshot)
