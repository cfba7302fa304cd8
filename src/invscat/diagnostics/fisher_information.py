"""The Fisher information of the data about the coefficients of a set of contrast patterns."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from invscat.inversion.jacobian import Jacobian
from invscat.physics.lippmann_schwinger import compute_chunk_size


def compute_whitened_responses(
    jacobian: Jacobian, create_patterns: Callable[[slice], Tensor], pattern_count: int
) -> Tensor:
    """Return √2 J δχ / σ, (P, ..., T, R), for P patterns δχ and samples of variance σ².

    Args:
        create_patterns: returns a slice of the patterns, (P, ..., C or 1, *cells). They are made in chunks.
    """
    data = jacobian.data
    values_per_pattern = min(data.mask.shape) * len(data.setup.components) * jacobian.grid.cell_count
    chunk_size = compute_chunk_size(values_per_pattern * data.measured.element_size(), data.mask.device)
    chunks = (slice(start, start + chunk_size) for start in range(0, pattern_count, chunk_size))
    responses = torch.cat([jacobian(create_patterns(chunk)) for chunk in chunks])
    return responses.div_(math.sqrt(data.compute_variance() / 2))


def compute_fisher_information(whitened_responses: Tensor) -> Tensor:
    """Return Re(A Aᴴ), (..., P, P), for whitened responses A (..., P, samples) and real coefficients."""
    rows = torch.view_as_real(whitened_responses).flatten(-2)
    return rows @ rows.mT
