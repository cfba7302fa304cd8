"""Digests that tie a result to the content of its inputs and to its options."""

import dataclasses
import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path

import joblib
import numpy as np
import torch
from pydantic import BaseModel

from invscat.io.formats import is_readable


def hash_content(path: Path) -> dict[str, str]:
    """Return the SHA-256 of a file, or of each data file in a directory, by name. A preset gives {}."""
    file_paths = sorted(filter(is_readable, path.iterdir())) if path.is_dir() else [path]
    digests = {}
    for file_path in file_paths:
        if file_path.is_file():
            with file_path.open("rb") as file:
                digests[file_path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def hash_value(value: object) -> str:
    """Return a digest of plain data, arrays, tensors and invscat's own objects, equal in every process.

    A user's function or class instance gives a new digest on each call. Its behaviour depends on globals
    and imported code that no digest covers, so it must never compare equal to an earlier digest.
    """
    return str(joblib.hash(_convert_to_plain_data(value), "sha1"))


def _convert_to_plain_data(value: object) -> object:
    """Return what identifies `value`, with the items of a container as their digests."""
    value_type = type(value)
    if value_type.__module__.startswith("invscat."):
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return [value_type.__qualname__, hash_value(fields)]
        if isinstance(value, BaseModel):
            return [value_type.__qualname__, value.model_dump_json()]
    elif callable(value):
        return secrets.token_hex()
    match value:
        case None | int() | float() | complex() | str() | bytes() | np.generic() | np.ndarray():
            return value
        case Path() | torch.device():
            return str(value)
        case torch.Tensor():
            return value.numpy(force=True)
        case Mapping():
            return {key: hash_value(item) for key, item in value.items()}
        case list() | tuple():
            return [hash_value(item) for item in value]
    return secrets.token_hex()
