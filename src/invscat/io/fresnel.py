"""Reader of the Institut Fresnel's text files of 2001 and 2005."""

import re
from dataclasses import dataclass

import numpy as np

from invscat.errors import InputError
from invscat.io.long_format_table import COLUMNS_DESCRIPTION
from invscat.limits import MAX_FREQUENCIES, check_limit
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.setup import Setup

# In both campaigns, no receiver is closer than this many degrees to the source.
_MIN_PAIR_ANGLE = 60
# In metres. Every published target fits in it.
_DOMAIN_SIDE = 0.2
_COLUMN_COUNT = 7
_COLUMN_NAMES = "source, receiver, GHz, then the real and imaginary parts of the total and the incident field"
# A larger value in the frequency column is in another unit, or is another quantity.
_MAX_GIGAHERTZ = 1000
# The column titles of both campaigns' headers lie within this many characters.
_MAX_HEADER_LENGTH = 2000
_FIELD_VALUE_PATTERN = re.compile(r"\d[.,]\d+e[+-]\d", re.IGNORECASE)
# The real and imaginary parts of two fields.
_FIELD_VALUES_PER_ROW = 4


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """The geometry of one measurement campaign, with lengths in metres.

    Attributes:
        model_error: the relative misfit that its horns and stages leave against ideal sources. Empirical.
    """

    year: int
    source_radius: float
    receiver_radius: float
    receiver_count: int
    model_error: float

    @property
    def receivers_per_source(self) -> int:
        return self.receiver_count * (360 - 2 * _MIN_PAIR_ANGLE) // 360 + 1


_CAMPAIGN_2001 = Campaign(
    year=2001, source_radius=0.72, receiver_radius=0.76, receiver_count=72, model_error=0.15
)
_CAMPAIGN_2005 = Campaign(
    year=2005, source_radius=1.67, receiver_radius=1.67, receiver_count=360, model_error=0.10
)


@dataclass(frozen=True, eq=False)
class FresnelFields:
    """Uncalibrated fields (F, T, R) under exp(-iωt), with NaN for unmeasured pairs.

    Attributes:
        total: with the object.
        incident: without it.
        setup: the campaign's nominal geometry, with the file's source and receiver numbers as `ports`.
    """

    total: ComplexArray
    incident: ComplexArray
    setup: Setup
    campaign: Campaign


def has_incident_field_columns(text: str) -> bool:
    """Return whether the header names columns of total and incident fields, as no other format does."""
    return bool(re.search("tot.*inc.*inc", text[:_MAX_HEADER_LENGTH], re.IGNORECASE))


def read_fresnel(text: str, polarization: str | None = None) -> FresnelFields:
    """Return the fields in a file's `text`. `polarization`, "tm" or "te", is required without a header."""
    header, rows = _parse_text(text)
    mode = _resolve_mode(header, polarization)
    source_indices, receiver_indices = rows[:, :2].astype(int).T - 1
    gigahertz, frequency_indices = np.unique(rows[:, 2], return_inverse=True)
    check_limit(len(gigahertz), MAX_FREQUENCIES, "frequencies", f"The columns are {_COLUMN_NAMES}.")
    campaign = _CAMPAIGN_2001 if receiver_indices.max() < _CAMPAIGN_2001.receiver_count else _CAMPAIGN_2005
    setup = _create_setup(campaign, mode, gigahertz * 1e9, int(source_indices.max()) + 1)
    indices = (frequency_indices, source_indices, receiver_indices)
    _validate_completeness(header, setup, campaign, indices)
    total = np.full(setup.shape, np.nan, complex)
    incident = np.full(setup.shape, np.nan, complex)
    # The files hold exp(+iωt), so the values are conjugated.
    total[indices] = rows[:, 3] - 1j * rows[:, 4]
    incident[indices] = rows[:, 5] - 1j * rows[:, 6]
    return FresnelFields(total, incident, setup, campaign)


def _create_setup(campaign: Campaign, mode: str, frequencies: FloatArray, source_count: int) -> Setup:
    return Setup.parse(
        {
            "mode": mode,
            "frequencies": frequencies,
            "domain": {"size": [_DOMAIN_SIDE] * 2},
            "transmitters": {"ring": {"count": source_count, "radius": campaign.source_radius}},
            "receivers": {"ring": {"count": campaign.receiver_count, "radius": campaign.receiver_radius}},
            "pairs": {"min_angle": _MIN_PAIR_ANGLE},
            "ports": {
                "transmitters": list(range(1, source_count + 1)),
                "receivers": list(range(1, campaign.receiver_count + 1)),
            },
        }
    )


def _parse_text(text: str) -> tuple[str, FloatArray]:
    """Return the lines that are not data, and the data rows (row, 7)."""
    header_lines = []
    line_numbers = []
    rows: list[list[float]] = []
    for line_number, line in enumerate(text.splitlines(), start=1):
        cells = _split_cells(line)
        try:
            values = [float(cell) for cell in cells]
        except ValueError:
            continues_data = bool(rows) and cells[0][0].isdigit()
            if continues_data or len(_FIELD_VALUE_PATTERN.findall(line)) >= _FIELD_VALUES_PER_ROW:
                raise InputError(
                    f"line {line_number} is damaged or truncated: '{line:.80}'. Correct it, or copy the "
                    "file again."
                ) from None
            header_lines.append(line)
            continue
        if len(values) == _COLUMN_COUNT:
            rows.append(values)
            line_numbers.append(line_number)
        elif values and rows:
            raise InputError(
                f"line {line_number} has {len(values)} of {_COLUMN_COUNT} columns: it is truncated or "
                "damaged. Correct it, or copy the file again."
            )
    if not rows:
        raise InputError(
            f"it is empty of data that can be read. A table needs a header that names {COLUMNS_DESCRIPTION}; "
            "or frequency, and two such columns for each S-parameter, as in S21(dB) and S21(deg). "
            f"Fresnel's rows hold {_COLUMN_COUNT} numbers: {_COLUMN_NAMES}."
        )
    table = np.array(rows)
    _validate_rows(table, line_numbers)
    return "\n".join(header_lines), table


def _split_cells(line: str) -> list[str]:
    """Split a line at its separators. A comma is a decimal mark if other separators give all the columns."""
    unquoted = re.sub(r'",?|,"|;', " ", line)
    is_comma_separated = "." in line or len(unquoted.split()) < _COLUMN_COUNT
    return unquoted.replace(",", " " if is_comma_separated else ".").split()


def _validate_rows(rows: FloatArray, line_numbers: list[int]) -> None:
    numbers = rows[:, :2]
    gigahertz = rows[:, 2]
    has_valid_numbers = np.isin(numbers, np.arange(1, _CAMPAIGN_2005.receiver_count + 1)).all(axis=1)
    is_valid = has_valid_numbers & (gigahertz > 0) & (gigahertz < _MAX_GIGAHERTZ)
    if not is_valid.all():
        raise InputError(
            f"line {line_numbers[is_valid.argmin()]} has no valid indices or frequency. The columns are "
            f"{_COLUMN_NAMES}."
        )


def _resolve_mode(header: str, polarization: str | None) -> str:
    match = re.search(r"polari[sz]ation\W*(TM|TE)\b", header, re.IGNORECASE)
    requested_mode = (polarization or "").lower()
    if match is None:
        if requested_mode not in ("tm", "te"):
            raise InputError('it has no header that names its polarization. Give `polarization="tm"` or te.')
        return requested_mode
    header_mode = match[1].lower()
    if requested_mode and requested_mode != header_mode:
        raise InputError(
            f"its header says {header_mode.upper()}, but {requested_mode.upper()} was requested. Omit "
            "`polarization=`, or correct the setup's `mode`."
        )
    return header_mode


def _validate_completeness(
    header: str, setup: Setup, campaign: Campaign, indices: tuple[IntArray, IntArray, IntArray]
) -> None:
    """Refuse repeated or missing rows. The sources' angles follow from their count, so none may be lost."""
    row_counts = np.zeros(setup.shape, int)
    np.add.at(row_counts, indices, 1)
    if row_counts.max() > 1:
        raise InputError(
            f"{_describe_row(setup, np.argwhere(row_counts > 1)[0])} appears twice. Remove one row."
        )
    frequency_count, source_count, _ = setup.shape
    counts = {
        "frequencies": frequency_count,
        "views": source_count,
        "receivers": campaign.receivers_per_source,
    }
    for name, count in counts.items():
        match = re.search(rf"number of {name}\W*(\d+)", header, re.IGNORECASE)
        if match and int(match[1]) > count:
            raise InputError(
                f"it is truncated, with {count} {name} of its header's {match[1]}. Copy it again."
            )
    mismatches = np.argwhere(row_counts != setup.compute_measured_mask())
    if len(mismatches):
        raise InputError(
            f"it is truncated or incomplete: its rows are not those of {source_count} evenly spaced sources "
            f"with {campaign.receivers_per_source} receivers each. See "
            f"{_describe_row(setup, mismatches[0])}. Copy it again, or give missing fields as NaN."
        )


def _describe_row(setup: Setup, index: IntArray) -> str:
    """Name the row of a (frequency, source, receiver) `index` by the file's numbers, which start at 1."""
    frequency_index, source_index, receiver_index = index
    gigahertz = setup.frequencies[frequency_index] / 1e9
    return f"source {source_index + 1}, receiver {receiver_index + 1} at {gigahertz:g} GHz"
