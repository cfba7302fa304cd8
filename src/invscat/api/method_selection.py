"""From the keywords `method` and `model` to a `Method`."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace

import torch

from invscat.api.method_registry import METHODS, RADAR_METHODS
from invscat.errors import InputError, prefix_errors
from invscat.inversion.method import IterativeMethod, Method
from invscat.inversion.methods.user_function import MethodFunction, UserFunction
from invscat.learning.models.inference import LearnedMethod
from invscat.learning.models.pretrained import ModelSource, create_setup_adapter, is_universal, load_model
from invscat.learning.models.universal.method import UniversalMethod, validate_measurements
from invscat.learning.models.universal.model import UniversalModel
from invscat.problem.measurement import Measurement

type MethodSource = str | MethodFunction
"""A method's name, a `Method`, or a function of an `InverseProblem`."""


def create_method(source: MethodSource, steps: int | None = None) -> Method | None:
    """Return the method that `source` stands for, limited to `steps`; None for "auto".

    Raises:
        InputError: for an unknown name, or `steps` for a method that takes none.
    """
    method: Method | None
    if isinstance(source, type):
        raise InputError(f"`method=` is the class {source.__name__}. Give an instance: {source.__name__}().")
    if isinstance(source, Method):
        method = source
    elif not isinstance(source, str):
        method = UserFunction(function=source)
    elif source.lower() == "auto":
        method = None
    elif source.lower() in METHODS:
        method = pkgutil.resolve_name(METHODS[source.lower()])()
    else:
        choices = ", ".join(("auto", *METHODS, *RADAR_METHODS))
        raise InputError(f"unknown method '{source}'. Use one of {choices}, or give `model=`.")
    if steps is None:
        return method
    if not isinstance(method, IterativeMethod):
        names = (
            name for name, path in METHODS.items() if issubclass(pkgutil.resolve_name(path), IterativeMethod)
        )
        raise InputError(f"`steps={steps}` needs one of the methods {', '.join(names)}.")
    return replace(method, max_iterations=steps)


def create_learned_method(
    measurements: Sequence[Measurement],
    models: Sequence[ModelSource],
    device: torch.device,
    update: bool = True,
    anisotropy: str | None = None,
) -> Method:
    """Return the method of one model for each measurement.

    Raises:
        SetupMismatchError: if a model was trained for another setup.
    """
    if any(map(is_universal, models)):
        if len(set(models)) > 1 or not update:
            raise InputError(
                "a universal model fits all measurements together, with the physics in every step. Give it "
                "as the only `model=`, without `update=False`."
            )
        return create_universal_method(models[0], measurements, anisotropy, device)
    adapters = []
    for measurement, model in zip(measurements, models, strict=True):
        with prefix_errors(measurement.source):
            adapters.append(create_setup_adapter(model, measurement, device))
    return LearnedMethod(adapters=adapters, update=update)


def create_universal_method(
    source: ModelSource, measurements: Sequence[Measurement], anisotropy: str | None, device: torch.device
) -> UniversalMethod:
    """Return the method of a universal model.

    Raises:
        SetupMismatchError: if such a model cannot image `measurements`.
    """
    validate_measurements(measurements, anisotropy)
    model = load_model(source)
    assert isinstance(model, UniversalModel)
    return UniversalMethod(model=model.to_device(device))
