"""Data sets in HDF5 files. Their arrays are memory-mapped, so they may be larger than memory."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy.typing import NDArray

from invscat.errors import InputError, prefix_errors
from invscat.io.array_files import get_member, translate_read_errors
from invscat.io.filesystem import open_atomic
from invscat.io.hdf5 import read_kind, write_header, write_measurement_attributes
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.scene_generators import SceneGenerator
from invscat.problem.array_types import IntArray
from invscat.problem.material import MATERIAL_KEYS, Material
from invscat.problem.setup import Setup

type SceneArrays = dict[str, NDArray]
"""Real images and complex fields by name, each with a leading axis of scenes."""

_ARRAY_KEYS = ("scattered", *MATERIAL_KEYS, "currents", "total_fields")


@dataclass(frozen=True, eq=False)
class DataSet:
    """Scenes and their noise-free fields.

    Attributes:
        is_symmetric: whether the distribution of scenes is invariant under rotations and reflections.
        arrays: `scattered` (B, F, T, R), the material's arrays (B, *cells) on the setup's image grid, and
            optionally `currents` (B, F, T, C, *cells) and `total_fields` (B, F, T, C, *nodes).
    """

    path: Path
    setup: Setup
    config: DatasetConfig
    is_symmetric: bool
    arrays: SceneArrays

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Map the file at `path` into memory, raising `InputError` unless it is a data set."""
        path = Path(path)
        with prefix_errors(path):
            if not path.is_file():
                raise InputError("there is no such file. Check the path.")
            if not is_dataset_file(path):
                raise InputError("it is not a data set. Make one with `invscat dataset`.")
            with translate_read_errors(path), h5py.File(path) as file:
                provenance = json.loads(file.attrs["provenance"])
                return cls(
                    path=path,
                    setup=Setup.parse(json.loads(file.attrs["setup"])),
                    config=DatasetConfig.parse(provenance["recipe"]),
                    is_symmetric=bool(provenance["symmetric"]),
                    arrays={
                        key: _map_array(path, get_member(file, key)) for key in _ARRAY_KEYS if key in file
                    },
                )

    def close(self) -> None:
        """Drop `arrays`, which unmaps the file once no view of them remains."""
        self.arrays.clear()

    def __len__(self) -> int:
        return len(self.arrays["scattered"])

    @property
    def has_currents(self) -> bool:
        """Whether it stores the currents χE, or the total fields that give them."""
        return "currents" in self.arrays or "total_fields" in self.arrays

    def get_material(self, indices: int | slice | Sequence[int] | IntArray) -> Material:
        """Return the true images of the scenes at `indices`."""
        keys = [key for key in MATERIAL_KEYS if key in self.arrays]
        return Material({key: np.asarray(self.arrays[key][indices]) for key in keys})


def is_dataset_file(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with translate_read_errors(path), h5py.File(path) as file:
        return read_kind(file) == "dataset"


def describe_dataset(generator: SceneGenerator) -> dict[str, object]:
    """Return the JSON values that identify the generator's data set."""
    return {"setup": generator.setup.to_dict(), **_create_provenance(generator)}


def write_dataset(path: Path, generator: SceneGenerator, shards: Iterable[SceneArrays]) -> None:
    """Concatenate `shards` into contiguous, uncompressed arrays, which can be memory-mapped."""
    provenance = {"origin": "simulated", "noise": 0.0, **_create_provenance(generator)}
    with open_atomic(path) as stream, h5py.File(stream, "w") as file:
        write_header(file, "dataset")
        write_measurement_attributes(file, generator.setup, provenance)
        start = 0
        for shard in shards:
            stop = start + len(shard["scattered"])
            for key, values in shard.items():
                array = file.require_dataset(key, (generator.config.count, *values.shape[1:]), values.dtype)
                array[start:stop] = values
            start = stop


def _create_provenance(generator: SceneGenerator) -> dict[str, object]:
    return {"recipe": generator.config.model_dump(exclude_none=True), "symmetric": generator.is_symmetric}


def _map_array(path: Path, array: h5py.Dataset) -> NDArray:
    offset = array.id.get_offset()
    if offset is None or array.dtype.kind not in "fc":
        raise InputError(
            f"`{array.name.removeprefix('/')}` was compressed or changed, so it cannot be memory-mapped. "
            "Generate the data set again."
        )
    return np.memmap(path, array.dtype, "r", offset, array.shape)
