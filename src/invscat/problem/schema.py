"""The base class and the field types of setups and other configurations, with their error messages."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from invscat.errors import InputError


def normalize_case(value: object) -> object:
    """Return a string stripped and in lower case, and any other value unchanged."""
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(normalize_case)

type Finite = Annotated[float, Field(allow_inf_nan=False)]
type Positive = Annotated[Finite, Field(gt=0)]
type NonNegative = Annotated[Finite, Field(ge=0)]
type Point = Annotated[tuple[Finite, ...], Field(min_length=2, max_length=3)]


class FrozenConfig(BaseModel):
    """A frozen, hashable section of a configuration, in which unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    @classmethod
    def parse(cls, config: Mapping[str, object]) -> Self:
        """Validate a mapping whose keys are in any letter case, and raise `InputError` if it is invalid."""
        try:
            return cls.model_validate(_normalize_config(config))
        except ValidationError as error:
            raise InputError(_format_validation_error(error)) from error


def _normalize_config(value: object) -> object:
    """Return `value` with the keys of nested mappings in lower case, and with arrays as lists."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
        return [_normalize_config(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    normalized = {str(key).lower(): _normalize_config(item) for key, item in value.items()}
    if len(normalized) < len(value):
        keys = ", ".join(map(str, value))
        raise InputError(f"two of the keys {keys} differ only in letter case. Remove one.")
    return normalized


def _format_validation_error(error: ValidationError) -> str:
    """Return a message for one of the errors, which names its key."""
    # A misspelt key also causes a "missing" error, so an unknown key is reported first.
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    key = ".".join(map(str, details["loc"]))
    match details["type"]:
        case "extra_forbidden":
            return f"unknown key '{key}'. Check its spelling and its section against docs/setup.md."
        case "missing":
            return f"'{key}' is missing. Add it; docs/setup.md has an example."
        case "value_error":
            cause = str(details["ctx"]["error"])
            return f"{key}: {cause}" if key else cause
    return f"'{key}': {details['msg'].lower()}, but it is {details['input']!r:.60}."
