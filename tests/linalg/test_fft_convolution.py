"""The FFT convolution against a dense matrix product."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat.linalg import fft_convolution
from tests.cases import compute_relative_error


def draw_complex_normal(rng, shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


def build_dense_matrix(kernels, shape, component_count):
    cell_indices = np.indices(shape).reshape(len(shape), -1)
    offsets = tuple(cell_indices[:, :, None] - cell_indices[:, None])
    components = range(component_count)
    return np.block([[kernels[min(i, j), max(i, j)][offsets] for j in components] for i in components])


@pytest.mark.parametrize("chunk_bytes", [1, 3000, 2**30], ids=["rows", "slabs", "whole"])
@given(shape=st.lists(st.integers(1, 7), min_size=2, max_size=3), component_count=st.integers(1, 3))
def test_convolution_matches_dense_product_at_any_chunk_size(chunk_bytes, shape, component_count):
    rng = np.random.default_rng(0)
    padded_shape = fft_convolution.compute_padded_shape(shape)
    pairs = itertools.combinations_with_replacement(range(component_count), 2)
    kernels = {pair: draw_complex_normal(rng, padded_shape) for pair in pairs}
    values = draw_complex_normal(rng, (3, component_count, *shape))
    expected = values.reshape(3, -1) @ build_dense_matrix(kernels, shape, component_count).T
    convolution = fft_convolution.FftConvolution(
        {pair: torch.tensor(kernel) for pair, kernel in kernels.items()}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fft_convolution, "_CPU_CHUNK_BYTES", chunk_bytes)
        actual = convolution(torch.tensor(values))
    assert compute_relative_error(actual.reshape(3, -1), expected) < 1e-12
