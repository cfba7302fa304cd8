"""Parsing the text of a Touchstone 1.x or 2.x file.

scikit-rf interprets some comments, needs the option line in one order, and takes a two-port's
descending frequency for noise data. It is therefore given a canonical version 2.0 text.
"""

import io
import re
from collections.abc import Iterable

from invscat import limits
from invscat.errors import InputError
from invscat.problem.array_types import ComplexArray, FloatArray

_KEYWORD_LINE = re.compile(r"\[([^]]*)](.*)")
_FORWARDED_KEYWORDS = ("two-port data order", "reference", "matrix format", "mixed-mode order")
# The option line's frequency unit, parameter type and number format. Each default comes first.
_OPTION_CHOICES = (("ghz", "mhz", "khz", "hz"), ("s", "y", "z", "g", "h"), ("ma", "db", "ri"))
# The values of each keyword that has a fixed set of them.
_KEYWORD_CHOICES = {"matrix format": ("full", "lower", "upper"), "two-port data order": ("12_21", "21_12")}
# In ohms; the specification's default.
_DEFAULT_RESISTANCE = "50"
# A frequency and four complex values.
_TWO_PORT_RECORD_LENGTH = 9
# A frequency, the minimum noise figure, a complex reflection coefficient and the noise resistance.
_NOISE_RECORD_LENGTH = 5


def parse_touchstone(lines: Iterable[str], default_port_count: int) -> tuple[FloatArray, ComplexArray]:
    """Return the frequencies (F,) in hertz and the S-matrices (F, N, N), in the order of the file.

    Args:
        default_port_count: N as the file's suffix gives it, or 0. [Number of Ports] overrides it.
    """
    # `skrf.Network` would first try to unpickle the file.
    from skrf.io.touchstone import Touchstone

    keywords, data_lines = _split_sections(lines)
    port_count = int(keywords.get("number of ports", default_port_count))
    if not data_lines:
        raise InputError("it is empty of S-parameters. Save it again.")
    if port_count < 1:
        raise InputError("it states no [Number of Ports]. Add that keyword, or use a suffix such as .s4p.")
    # The library allocates the stated ports before it reads the data.
    limits.check_limit(port_count, limits.MAX_ANTENNAS, "ports", "Check the file's suffix and header.")
    _validate_keywords(keywords)
    stream = io.StringIO(_format_canonical_text(keywords, data_lines, port_count))
    stream.name = "canonical.ts"
    touchstone = Touchstone(stream)
    frequencies, matrices = touchstone.get_sparameter_arrays()
    # The library would repeat a single value for every pair.
    if 2 * touchstone.s_flat.size < matrices.size:
        raise InputError("it is truncated after its first value. Save it again.")
    stated_count = int(keywords.get("number of frequencies", len(frequencies)))
    if stated_count != len(frequencies):
        raise InputError(
            f"its [Number of Frequencies] is {stated_count}, but it holds {len(frequencies)}: it is "
            "truncated or was edited. Save it again, or correct that number."
        )
    return frequencies, matrices


def _format_canonical_text(keywords: dict[str, str], data_lines: list[str], port_count: int) -> str:
    """Return a version 2.0 file with the same network data, and without comments or noise data."""
    is_version_1 = keywords.get("version", "1").startswith("1")
    if is_version_1 and port_count == 2:
        data_lines = _remove_noise_data(data_lines)
    header_lines = [
        "[version] 2.0",
        _normalize_option_line(keywords.get("#", ""), is_version_1),
        f"[number of ports] {port_count}",
        *(f"[{name}] {keywords[name]}" for name in _FORWARDED_KEYWORDS if name in keywords),
    ]
    return "\n".join([*header_lines, *data_lines])


def _split_sections(lines: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Return each keyword's argument, with the option line under "#", and the lines of network data."""
    keywords: dict[str, str] = {}
    data_lines = []
    section = ""
    for raw_line in lines:
        line = raw_line.partition("!")[0].strip().lower()
        match = _KEYWORD_LINE.match(line)
        name = " ".join(match[1].replace("_", " ").split()) if match else ""
        if not line or (section == "begin information" and name != "end information"):
            continue
        if match:
            if name == "version" and name in keywords:
                raise InputError(
                    "it has a second [Version], so two files were joined. Save one sweep to a file."
                )
            section = name
            keywords[name] = match[2].strip()
        elif line.startswith("#"):
            # The specification ignores all option lines but the first.
            keywords.setdefault("#", line[1:])
        elif section == "mixed-mode order" or _is_incomplete_reference(section, keywords):
            keywords[section] += f" {line}"
        elif section not in ("noise data", "end"):
            data_lines.append(line)
    return keywords, data_lines


def _is_incomplete_reference(section: str, keywords: dict[str, str]) -> bool:
    """Return whether [Reference], which has one resistance per port, continues on the next line."""
    return section == "reference" and len(keywords[section].split()) < int(keywords["number of ports"])


def _validate_keywords(keywords: dict[str, str]) -> None:
    if re.search("[dc]", keywords.get("mixed-mode order", "")):
        raise InputError(
            "it holds mixed-mode parameters ([Mixed-Mode Order]), which belong to pairs of ports and not to "
            "antennas. Export single-ended S-parameters."
        )
    for name, choices in _KEYWORD_CHOICES.items():
        if name in keywords and keywords[name] not in choices:
            raise InputError(f"its [{name}] is '{keywords[name]:.40}'. Use one of {', '.join(choices)}.")


def _normalize_option_line(options: str, is_version_1: bool) -> str:
    """Return `# unit parameter format r resistance`, from options in any order and with any omitted."""
    resistance = _DEFAULT_RESISTANCE
    if match := re.search(r"\br((?:\s*[-+.\d]\S*)+)", options):
        resistance = match[1]
        options = options.replace(match[0], " ")
    tokens = options.split()
    selected = [
        next((token for token in tokens if token in choices), choices[0]) for choices in _OPTION_CHOICES
    ]
    unexpected = [token for token in tokens if token not in (*selected, "r")]
    if unexpected:
        raise InputError(
            f"its option line has the unknown or conflicting option '{unexpected[0]:.40}'. "
            "Write it like '# GHz S RI R 50'."
        )
    # Version 1 stores Y, Z, G and H divided by the resistance: those are version 2's values at 1 ohm.
    if is_version_1:
        resistance = "1"
    return f"# {' '.join(selected)} r {resistance}"


def _remove_noise_data(data_lines: list[str]) -> list[str]:
    """Return a version 1 two-port's lines without the noise records at their end.

    Noise data start at or below the highest network frequency, unlike a truncated network record.
    """
    end = len(data_lines)
    while end and len(data_lines[end - 1].split()) == _NOISE_RECORD_LENGTH:
        end -= 1
    if end in (0, len(data_lines)):
        return data_lines
    frequencies = map(float, " ".join(data_lines[:end]).split()[::_TWO_PORT_RECORD_LENGTH])
    first_noise_frequency = float(data_lines[end].split()[0])
    return data_lines[:end] if first_noise_frequency <= max(frequencies) else data_lines
