"""Reading a text file of bounded size."""

import re
from pathlib import Path

from bs4.dammit import UnicodeDammit

from invscat.errors import InputError
from invscat.limits import MAX_TEXT_BYTES, check_limit


def read_text(path: Path) -> str:
    """Return the text with LF line ends: decoded by its byte-order mark, else UTF-8 or code page 1252."""
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    byte_count = path.stat().st_size
    check_limit(byte_count, MAX_TEXT_BYTES, "bytes for a text file", "Check that it is the right file.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"it could not be read ({error.strerror}). Check its permissions.") from error
    # The library decodes no bytes as the text "b''".
    if not content:
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("it holds NUL characters, so it is damaged or not a text file. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text)
