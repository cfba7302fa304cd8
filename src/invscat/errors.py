"""The package's exception classes, and context managers that add context to them."""

from collections.abc import Iterator
from contextlib import contextmanager


class InvscatError(Exception):
    """The base class of the package's exceptions."""


class InputError(InvscatError, ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class SetupMismatchError(InputError):
    """A model that was trained for another setup."""


class ReflectionsOnlyError(InputError):
    """A scan without transmission between antennas, which only the radar methods can image."""


class ConvergenceError(InvscatError, RuntimeError):
    """A forward or adjoint solve that did not reach its tolerance."""


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of an `InputError` with `source`, such as a path, unless it has that prefix."""
    try:
        yield
    except InputError as error:
        if not source or str(error).startswith(f"{source}:"):
            raise
        raise type(error)(f"{source}: {error}") from error


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Convert an `ImportError` to an `InputError` that names the optional dependency group `extra`."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs a package that is not installed. Run: pip install 'invscat[{extra}]'"
        ) from error
