"""Typed specifications of what a benchmark runs, and their parsing from the user's arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from numpy.typing import ArrayLike
from pydantic import InstanceOf

from invscat.api.method_registry import METHODS
from invscat.api.method_selection import create_method
from invscat.errors import InputError
from invscat.inversion.method import Method
from invscat.inversion.methods.direct_sampling import DirectSampling
from invscat.learning.models.pretrained import read_model_cards
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result

type SceneFunction = Callable[[Measurement], ArrayLike | Result]
"""Maps one scene's measurement to its permittivity on the setup's image grid."""

type MethodArgument = str | Path | InstanceOf[Method] | SceneFunction
type MethodArguments = MethodArgument | Sequence[MethodArgument] | Mapping[str, MethodArgument]
"""One method, several, or several by the labels of their rows."""

BLANK_NAME = "blank"
NETWORK_SUFFIX = ":network"


@dataclass(frozen=True)
class InversionSpec:
    """An argument for `reconstruct(method=)`: a name in lower case, or an instance."""

    method: str | Method


@dataclass(frozen=True)
class ModelSpec:
    """A shipped model's name or a model file. With `is_network_only`, it has no physics update or verdict."""

    source: str
    is_network_only: bool = False


@dataclass(frozen=True)
class FunctionSpec:
    function: SceneFunction


@dataclass(frozen=True)
class BlankSpec:
    """The trivial baseline: an image of the background alone."""


type MethodSpec = InversionSpec | ModelSpec | FunctionSpec | BlankSpec


def parse_methods(arguments: MethodArguments) -> dict[str, MethodSpec]:
    """Return the specification of each method by the label of its row. A repeated label gets a number."""
    if isinstance(arguments, Mapping):
        return {label: _parse_method(argument) for label, argument in arguments.items()}
    if isinstance(arguments, str) or not isinstance(arguments, Sequence):
        arguments = [arguments]
    specs: dict[str, MethodSpec] = {}
    for number, argument in enumerate(arguments, start=1):
        label = _format_label(argument)
        if label in specs:
            label = f"{label} ({number})"
        specs[label] = _parse_method(argument)
    return specs


def create_named_spec(name: str, is_network_only: bool = False) -> MethodSpec:
    """Return the specification of a method's name, of "blank", or otherwise of a model."""
    if is_network_only:
        return ModelSpec(name, is_network_only=True)
    if name.lower() == BLANK_NAME:
        return BlankSpec()
    if name.lower() in ("auto", *METHODS):
        return InversionSpec(name.lower())
    return ModelSpec(name)


def get_spec_name(spec: MethodSpec) -> str | None:
    """Return the name that selected `spec`, in lower case; None for a function or a `Method` instance."""
    match spec:
        case InversionSpec(method=str(name)) | ModelSpec(source=name):
            return name.lower()
        case BlankSpec():
            return BLANK_NAME
    return None


def validate_spec(spec: MethodSpec) -> None:
    """Raise `InputError` for a method that would otherwise fail only after the scenes are simulated."""
    if isinstance(spec, ModelSpec):
        read_model_cards(spec.source)
    elif isinstance(spec, InversionSpec) and isinstance(create_method(spec.method), DirectSampling):
        raise InputError("dsm gives an indicator and no permittivity, so it cannot be scored. Omit it.")


def _parse_method(argument: MethodArgument) -> MethodSpec:
    if isinstance(argument, str | Path):
        text = str(argument)
        if text.lower().endswith(NETWORK_SUFFIX):
            return create_named_spec(text[: -len(NETWORK_SUFFIX)], is_network_only=True)
        return create_named_spec(text)
    if isinstance(argument, Method):
        return InversionSpec(argument)
    if isinstance(argument, type):
        raise InputError(
            f"the method {argument.__name__} is a class. Give an instance: {argument.__name__}()."
        )
    return FunctionSpec(argument)


def _format_label(argument: MethodArgument) -> str:
    """Return a default label. That of a `Method` shows the options that differ from their defaults."""
    if isinstance(argument, str | Path):
        return Path(argument).name
    if not isinstance(argument, Method):
        return getattr(argument, "__name__", "function")
    options = []
    for field in fields(argument):
        value = getattr(argument, field.name)
        if isinstance(value, int | float | str):
            if value != field.default:
                options.append(f"{field.name}={value}")
        elif value is not field.default:
            options.append(f"{field.name}={type(value).__name__}")
    return f"{argument.name}({', '.join(options)})" if options else argument.name
