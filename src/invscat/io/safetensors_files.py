"""Safetensors files with a JSON description, which store models and training checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from invscat.errors import InputError
from invscat.io.array_files import translate_read_errors
from invscat.io.filesystem import open_atomic
from invscat.io.hdf5 import validate_format_version

SUFFIX = ".safetensors"
# Raise it with any change of the stored keys.
FORMAT_VERSION = 1
_METADATA_KEY = "invscat"


def write_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, object]
) -> None:
    """Write `tensors` atomically, with the `kind` of file, such as "model", and JSON values."""
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"version": FORMAT_VERSION, "kind": kind, "description": description})
    with open_atomic(path) as file:
        file.write(safetensors.torch.save(cpu_tensors, {_METADATA_KEY: header}))


def read_description(path: Path, kind: str) -> dict[str, Any]:
    """Return the description without loading a tensor. Raise `InputError` unless the file is of `kind`."""
    with translate_read_errors(path), safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        header = json.loads(metadata.get(_METADATA_KEY, "{}"))
        if header.get("kind") != kind:
            raise InputError(f"it is not an invscat {kind}. Give a file that `invscat train` wrote.")
        validate_format_version(header["version"], FORMAT_VERSION)
        return dict(header["description"])


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Return every tensor of the file by its name, on the CPU."""
    with translate_read_errors(path):
        return safetensors.torch.load(path.read_bytes())
