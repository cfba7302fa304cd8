"""The convolution by transforms along x against a direct sum."""

import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from invscat.linalg.cosine_convolution import CosineConvolution
from invscat.linalg.fft_convolution import compute_padded_shape


@given(
    shape=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    component_count=st.integers(1, 2),
    has_mirror=st.booleans(),
)
def test_convolution_matches_direct_sum(shape, component_count, has_mirror):
    generator = torch.Generator().manual_seed(0)
    table_shape = (2, component_count, component_count, *compute_padded_shape(shape))
    tables = torch.randn(table_shape, dtype=torch.complex128, generator=generator)
    values = torch.randn(3, component_count, *shape, dtype=torch.complex128, generator=generator)
    components = range(component_count)
    kernels = {pair: tables[0, *pair] for pair in itertools.combinations_with_replacement(components, 2)}
    rows, columns = np.indices(shape).reshape(2, -1, 1)
    column_offsets = columns - columns.T
    expected = torch.zeros_like(values).flatten(2)
    for i, j in itertools.product(components, repeat=2):
        matrix = kernels[min(i, j), max(i, j)][rows - rows.T, abs(column_offsets)]
        if has_mirror:
            matrix += tables[1, i, j][rows + rows.T, abs(column_offsets)]
        if i != j:
            matrix *= torch.from_numpy(np.sign(column_offsets))
        expected[:, i] += values[:, j].flatten(1) @ matrix.T
    actual = CosineConvolution(kernels, tables[1] if has_mirror else None)(values)
    assert torch.allclose(actual.flatten(2), expected)
