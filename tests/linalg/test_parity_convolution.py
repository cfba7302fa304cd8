"""The convolution by cosine and sine transforms against a direct sum."""

import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat.linalg import parity_convolution
from invscat.linalg.parity_convolution import ParityConvolution


def convolve_directly(kernels, values):
    """Return the convolution of `values`, (S, 3, *cells), as a product with the dense matrix."""
    indices = np.indices(values.shape[2:]).reshape(3, -1)
    offsets = indices[:, :, None] - indices[:, None]
    signs = torch.from_numpy(np.sign(offsets))
    result = torch.zeros_like(values).flatten(2)
    for i, j in itertools.product(range(3), repeat=2):
        matrix = kernels[min(i, j), max(i, j)][*abs(offsets)]
        if i != j:
            matrix = matrix * signs[2 - i] * signs[2 - j]
        result[:, i] += values[:, j].flatten(1) @ matrix.T
    return result.view(values.shape)


def create_random_case(cells, source_count):
    generator = torch.Generator().manual_seed(0)
    kernel_shape = [length + length % 2 for length in cells]
    kernels = {
        pair: torch.randn(kernel_shape, dtype=torch.complex128, generator=generator)
        for pair in itertools.combinations_with_replacement(range(3), 2)
    }
    return kernels, torch.randn(source_count, 3, *cells, dtype=torch.complex128, generator=generator)


@given(cells=st.tuples(*[st.integers(1, 6)] * 3), source_count=st.integers(1, 3))
def test_convolution_matches_direct_sum(cells, source_count):
    kernels, values = create_random_case(cells, source_count)
    assert torch.allclose(ParityConvolution(kernels)(values), convolve_directly(kernels, values))


def test_result_is_independent_of_chunk_size(monkeypatch):
    monkeypatch.setattr(parity_convolution, "_CHUNK_BYTES", 2**14)
    kernels, values = create_random_case((4, 5, 4), source_count=2)
    assert torch.allclose(ParityConvolution(kernels)(values), convolve_directly(kernels, values))
