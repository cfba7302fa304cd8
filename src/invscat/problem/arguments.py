"""Run-time validation of the public functions' arguments against their type annotations."""

import annotationlib
import dataclasses
import inspect
import os
import reprlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from invscat.errors import InputError
from invscat.limits import MAX_STEPS

type IterationCount = Annotated[int, Field(ge=1, le=MAX_STEPS)]
type Seed = Annotated[int, Field(ge=0, lt=2**63)] | None
"""The seed of a random generator. None draws a new one."""


def _reject_non_number(value: object) -> object:
    """Refuse a flag or a string, which pydantic would convert to an integer."""
    if isinstance(value, bool | str):
        raise ValueError("it should be a whole number")
    return value


type _CellCount = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_reject_non_number)]
type CellCounts = _CellCount | tuple[_CellCount, ...]
"""The cell count along a domain's longest side, or along each of x, y(, z)."""

type PathSource = str | Path


def resolve_seed(seed: int | None) -> int:
    """Return `seed`, or a new one from the system's entropy, which the caller can record."""
    return int.from_bytes(os.urandom(4)) if seed is None else seed


def validate_arguments[**Parameters, Returned](
    function: Callable[Parameters, Returned],
) -> Callable[Parameters, Returned]:
    """Make `function` check and convert its arguments by their annotations, raising `InputError`."""

    @wraps(function)
    def call_validated(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        try:
            bound = _get_signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"{function.__qualname__}() {error}.") from error
        for name, value in bound.arguments.items():
            bound.arguments[name] = _validate_value(name, value, bound.signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call_validated


def validate_fields(instance: Any) -> None:
    """Check and convert the fields of a frozen dataclass by their annotations, raising `InputError`."""
    for field in dataclasses.fields(instance):
        if field.init and (value := getattr(instance, field.name)) is not field.default:
            object.__setattr__(instance, field.name, _validate_value(field.name, value, field.type))


def _validate_value(name: str, value: object, annotation: object) -> object:
    if annotation is inspect.Parameter.empty:
        return value
    try:
        return _get_adapter(annotation).validate_python((value,))[0]
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"`{name}=` is {reprlib.repr(value)}: {reason[0].lower()}{reason[1:]}.") from error


@cache
def _get_signature(function: Callable[..., object]) -> inspect.Signature:
    # Return annotations may name types that are imported for the type checker alone.
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


@cache
def _get_adapter(annotation: object) -> TypeAdapter[tuple[object]]:
    # Wrapped in a tuple, a dataclass or a model accepts the configuration like any other type.
    wrapped: Any = GenericAlias(tuple, (annotation,))
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True))
