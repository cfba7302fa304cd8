"""From the text of options to the library's arguments. An omitted option, None, stays None."""

from collections.abc import Callable, Sequence
from pathlib import Path

from invscat.errors import InputError


def parse_numbers[Number](
    option: str, text: str, convert: Callable[[str], Number], expected_format: str
) -> list[Number]:
    """Return the numbers in `text`, which commas or spaces separate."""
    try:
        return [convert(token) for token in text.replace(",", " ").split()]
    except ValueError as error:
        raise _create_format_error(option, text, expected_format) from error


def parse_range(option: str, text: str | None) -> tuple[float, float] | None:
    """Return the two numbers of LOW,HIGH."""
    if text is None:
        return None
    expected_format = "the lowest and highest value, as in 1.5,3"
    match parse_numbers(option, text, float, expected_format):
        case [low, high]:
            return low, high
    raise _create_format_error(option, text, expected_format)


def parse_names(text: str) -> list[str]:
    """Return the names in `text`, which commas separate."""
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_assignments(text: str | None) -> dict[str, str] | None:
    """Return the names and values in text such as width=256,depth=3."""
    if not text:
        return None
    assignments = {}
    for assignment in parse_names(text.replace(" ", "")):
        name, _, value = assignment.partition("=")
        assignments[name] = value
    return assignments


def parse_reference_object(text: str | None) -> str | dict[str, str] | None:
    """Return a cylinder's keys and values, or the path of a scene."""
    if text and "=" in text and not Path(text).exists():
        return parse_assignments(text)
    return text


def get_single_path(option: str, paths: Sequence[Path] | None) -> Path | None:
    """Return the value of a repeatable option, for a command that reads one scan."""
    if not paths:
        return None
    if len(paths) > 1:
        raise InputError(f"{option} is given {len(paths)} times for one scan. Give it once.")
    return paths[0]


def _create_format_error(option: str, text: str, expected_format: str) -> InputError:
    return InputError(f"{option} is '{text}'. Give {expected_format}.")
