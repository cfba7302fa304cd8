"""Classifying a table's column by the words in its header. A role is the quantity that a column holds."""

import re

VALUE_ROLE_PAIRS = (("real part", "imaginary part"), ("magnitude", "phase"))
PORT_ROLES = ("transmitter", "receiver")

HERTZ_PER_UNIT = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
DEGREE_WORDS = {"deg", "degree", "degrees", "°"}
RADIAN_WORDS = {"rad", "radian", "radians"}
DECIBEL_WORDS = {"db", "logmag"}
LOSS_WORDS = {"loss", "il", "attenuation", "att", "atten", "isolation"}

_WORDS_BY_ROLE = {
    "transmitter": {"transmitter", "tx", "source", "src"},
    "receiver": {"receiver", "rx", "probe"},
    "frequency": {"frequency", "freq", *HERTZ_PER_UNIT},
    "real part": {"real", "re"},
    "imaginary part": {"imaginary", "imag", "im"},
    "phase": {"phase", "angle", "ang", "arg", *DEGREE_WORDS, *RADIAN_WORDS},
    "magnitude": {"magnitude", "mag", "amplitude", "abs", *DECIBEL_WORDS},
}
_ROLES_BY_LETTER = {"f": "frequency", "t": "transmitter", "r": "receiver"}
# A header such as "tx x" or "source power" describes an antenna, and is not its port number.
_ANTENNA_PROPERTY_WORDS = {"x", "y", "z", "power", "gain", "name", "radius"}
# These change no role, but are needed to split a header such as "TXPORT".
_NEUTRAL_WORDS = {
    "port",
    "antenna",
    "ant",
    "index",
    "idx",
    "id",
    "no",
    "num",
    "number",
    "part",
    "lin",
    "linear",
}

_VOCABULARY = _NEUTRAL_WORDS.union(*_WORDS_BY_ROLE.values(), _ANTENNA_PROPERTY_WORDS, LOSS_WORDS)
_KNOWN_WORD = re.compile("|".join([*sorted(_VOCABULARY, key=len, reverse=True), "f(?=[kmg]?hz)"]))
_S_PARAMETER_PREFIX = re.compile(r"[Ss](?=\d)")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z]{2})(?=[A-Z])")


def split_header_words(header: str) -> frozenset[str]:
    """Return the words in lower case. Known ones may be joined in any case: "TxPort", "FREQGHZ", "ReS21"."""
    words: set[str] = set()
    for letters in re.findall("[A-Za-z]+|°", _S_PARAMETER_PREFIX.sub(" ", header)):
        known_words = _KNOWN_WORD.findall(letters.lower())
        if "".join(known_words) == letters.lower():
            words.update(known_words)
        else:
            words.update(_CAMEL_CASE_BOUNDARY.sub(" ", letters).lower().split())
    return frozenset(words)


def classify_column(header: str) -> str | None:
    """Return the role of a column, such as "frequency" or "real part"; None if it is unknown or ambiguous."""
    words = split_header_words(header)
    roles = [role for role, role_words in _WORDS_BY_ROLE.items() if words & role_words]
    # "tx angle" has the words of two roles, and is neither a port number nor a phase.
    if len(roles) == 1 and not words & _ANTENNA_PROPERTY_WORDS:
        return roles[0]
    return _ROLES_BY_LETTER.get(header.strip().lower())
