"""Opening any source that `info`, `plot` and `export` accept.

The modules of models and data sets import PyTorch, so they are imported only for a source that may be one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from invscat.errors import InputError
from invscat.io.formats import is_readable
from invscat.io.outputs import has_kind
from invscat.io.setup_files import is_setup_source, load_setup
from invscat.io.touchstone import is_touchstone
from invscat.preprocessing.loading import ReadOptions, is_path, open_source
from invscat.preprocessing.reading import Contents
from invscat.problem.arguments import PathSource
from invscat.problem.array_validation import to_numeric_array
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup

if TYPE_CHECKING:
    from invscat.learning.datasets.storage import DataSet
    from invscat.learning.models.pretrained import AnyCard, AnyModel

type AnySource = Any
"""A file, the name of a preset or of a shipped model, or an object of any type that a file can hold."""


@dataclass(frozen=True)
class StoredModel:
    """A model file or a shipped model's name, whose weights have not been read."""

    source: PathSource

    def read_cards(self) -> list[AnyCard]:
        """Return the card of each model under this name, ending with the largest."""
        from invscat.learning.models.pretrained import read_model_cards

        return list(read_model_cards(self.source).values())

    def load_model(self, setup: Setup | None = None) -> AnyModel:
        from invscat.learning.models.pretrained import load_model

        return load_model(self.source, setup)


type OpenedSource = Contents | Setup | AnyModel | StoredModel | DataSet


def open_any_source(
    source: AnySource, setup: Setup | None = None, options: ReadOptions | None = None
) -> OpenedSource:
    """Return the object that `source` is, or that its file holds.

    A bare array is `scattered` if it has an imaginary part or the shape of the setup's fields, and otherwise
    `permittivity`. With a `setup`, bare fields become a `Measurement`. Other arrays are returned by name.

    Raises:
        InputError: for a file that cannot be read, or a `source` of another type.
    """
    if isinstance(source, Setup):
        return source
    if is_path(source) and is_setup_source(source):
        return load_setup(source)
    if _may_be_model_or_dataset(source) and (opened := _open_model_or_dataset(source)) is not None:
        return opened
    if not (is_path(source) or isinstance(source, Measurement | Result | Scan | Mapping)):
        source = _name_bare_array(source, setup)
    return open_source(source, setup, options or {})


def _may_be_model_or_dataset(source: AnySource) -> bool:
    if not is_path(source):
        return not isinstance(source, Measurement | Result | Scan | Mapping | np.ndarray)
    path = Path(source)
    if path.is_dir():
        # It may have the name of a shipped model.
        return not any(map(is_touchstone, path.glob("*")))
    return not is_readable(path) or has_kind(path, "dataset")


def _open_model_or_dataset(source: AnySource) -> AnyModel | StoredModel | DataSet | None:
    from invscat.learning.datasets.storage import DataSet, is_dataset_file
    from invscat.learning.models.model import Model
    from invscat.learning.models.pretrained import is_model
    from invscat.learning.models.universal.model import UniversalModel

    if not is_path(source):
        return source if isinstance(source, Model | UniversalModel | DataSet) else None
    if is_model(source):
        return StoredModel(source)
    return DataSet.open(source) if is_dataset_file(Path(source)) else None


def _name_bare_array(values: ArrayLike, setup: Setup | None) -> dict[str, ArrayLike]:
    array = to_numeric_array(values, "item")
    has_field_shape = setup is not None and array.shape[-3:] == setup.shape
    if has_field_shape or np.imag(array).any():
        return {"scattered": array}
    if array.ndim < 2:
        raise InputError(f"`item` has shape {array.shape}, and is neither fields nor an image. Give a file.")
    return {"permittivity": array}
