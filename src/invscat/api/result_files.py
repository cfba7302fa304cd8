"""A result's file together with the picture beside it."""

from collections.abc import Sequence
from pathlib import Path

from invscat.api.plot import plot
from invscat.io.filesystem import open_atomic_with_picture
from invscat.io.formats import ARRAY_SUFFIXES, write_stream
from invscat.io.outputs import validate_output
from invscat.problem.arguments import PathSource
from invscat.problem.result import Result


def validate_result_paths(output: Path, inputs: Sequence[PathSource], overwrite: bool = False) -> None:
    """Raise `InputError` unless a result may be written to `output`, and its picture beside it."""
    validate_output(output, "result", ARRAY_SUFFIXES, inputs, overwrite=overwrite)
    picture_path = output.with_suffix(".png")
    validate_output(picture_path, "result picture", [".png"], inputs, overwrite=overwrite, named=False)


def write_result_with_picture(result: Result, output: Path) -> None:
    """Save a result and its picture, at paths that `validate_result_paths` has accepted."""
    with open_atomic_with_picture(output, plot(result)) as file:
        write_stream(result, file, output.suffix.lower())
