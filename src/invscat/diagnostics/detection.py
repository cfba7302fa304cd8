"""The finding on data that noise alone explains."""

from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.findings import Finding


def describe_no_signal(problem: InverseProblem) -> Finding:
    """Return the finding that goes with the blank image of a problem without `has_signal`."""
    subject = "object" if problem.baseline is None else "change"
    if any(data.squared_norm for data in problem.frequency_data):
        cause = "the two scans differ by no more than noise. Average more sweeps to detect a weaker one."
    else:
        cause = "the two scans are identical. Check that they are not copies of one file."
    return Finding("no-object", "info", f"no {subject} is detected: {cause}")
