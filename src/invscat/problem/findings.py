"""Problems found in a measurement or an image: a code for programs, a severity, and a text for people."""

from dataclasses import dataclass
from typing import Literal

type Severity = Literal["info", "warning", "error", "fatal"]

type FindingCode = Literal[
    "antenna-radius",
    "assumed-noise",
    "background-mismatch",
    "coarse-grid",
    "data-unusable",
    "dead-port",
    "drift",
    "environment-mismatch",
    "focused",
    "frequency-shifted",
    "gain-mismatch",
    "hidden-core",
    "incomplete-scan",
    "known-object-position",
    "limited-aperture",
    "metal-surface",
    "method-misfit",
    "mirrored-ports",
    "missing-setup",
    "model-mismatch",
    "no-image",
    "no-object",
    "no-signal",
    "out-of-distribution",
    "outliers",
    "outside-domain",
    "phase-wrapping",
    "resonance",
    "ripples",
    "rival-image",
    "stationary-clutter",
    "swapped-ports",
    "swapped-reference",
    "time-convention",
    "transposed-data",
    "uncalibrated",
    "unclassified",
    "unexplained-misfit",
    "unfinished",
]


@dataclass(frozen=True)
class Finding:
    """One problem, with its cause and its remedy.

    Attributes:
        code: a stable identifier. Programs branch on it, and never on `text`.
        severity: "info" leaves the verdict unchanged, "warning" limits it to ambiguous, and "error" makes
            it inconsistent. Data with a "fatal" finding are refused.
        text: the cause and the remedy.
    """

    code: FindingCode
    severity: Severity
    text: str

    def __str__(self) -> str:
        return self.text
