"""A possible fault of a rig or its setup, and the choice among several."""

from collections.abc import Sequence
from typing import NamedTuple

from invscat.problem.findings import Finding
from invscat.problem.ports import Port
from invscat.problem.setup import Setup

# Empirical: noise alone reaches this misfit, so a smaller one needs no explanation.
NEGLIGIBLE_MISFIT = 0.02
# Empirical: a hypothesis must reduce the misfit below this fraction, which a wrong one seldom does.
MAX_MISFIT_FRACTION = 0.4


class FaultHypothesis(NamedTuple):
    """A possible fault.

    Attributes:
        misfit: what remains once the fault is allowed for, including any complexity penalty.
        port: a port to mask.
        corrected_setup: the setup without the fault, if the data decide what is wrong with it.
    """

    misfit: float
    finding: Finding
    port: Port | None = None
    corrected_setup: Setup | None = None


def select_hypothesis(hypotheses: Sequence[FaultHypothesis], misfit: float) -> FaultHypothesis | None:
    """Return the best of the `hypotheses` that explain most of `misfit`."""
    sufficient = [hypothesis for hypothesis in hypotheses if hypothesis.misfit < MAX_MISFIT_FRACTION * misfit]
    return min(sufficient, key=lambda hypothesis: hypothesis.misfit, default=None)
