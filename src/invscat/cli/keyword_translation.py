"""From the Python keywords that the library's messages name to the command's options."""

import ast
import re

_KEYWORD_PATTERN = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")


def translate_keywords(message: str) -> str:
    """Return `message` with each keyword in backticks written as an option.

    `cells=64` becomes --cells 64, `reference=` --reference, and `check=False` --no-check.
    """
    return _KEYWORD_PATTERN.sub(lambda match: _format_option(match["name"], match["value"]), message)


def _format_option(keyword: str, value_text: str) -> str:
    name = keyword.replace("_", "-")
    if value_text in ("", "True"):
        return f"--{name}"
    if value_text == "False":
        return f"--no-{name}"
    return f"--{name} {_format_value(value_text)}"


def _format_value(value_text: str) -> str:
    """Return a Python literal as it is typed after an option: without quotes, and a list with commas."""
    try:
        value = ast.literal_eval(value_text)
    except SyntaxError, ValueError:
        return value_text
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else value_text
