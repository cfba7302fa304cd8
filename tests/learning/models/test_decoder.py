"""The image decoder's separable terms."""

import pytest
import torch

from invscat.learning.models.decoder import ImageDecoder
from invscat.learning.models.model_card import Architecture
from invscat.learning.models.pca_encoder import EXTRA_FEATURE_COUNT, EncodedFields


def compute_fit_error(target, rank):
    """Return the relative error after fitting a decoder without convolutions to `target` (1, K, *cells)."""
    torch.manual_seed(0)
    architecture = Architecture(components=2, width=8, depth=0, maps=0, channels=0, rank=rank)
    decoder = ImageDecoder(architecture, target.shape[2:], target.shape[1], has_std=False)
    decoder.enlargers.requires_grad_(False)
    encoded = EncodedFields(torch.randn(1, 2 + EXTRA_FEATURE_COUNT), torch.ones(1, 1))
    optimizer = torch.optim.Adam(decoder.parameters(), lr=0.03)
    for _ in range(150):
        error = (decoder(encoded).images - target).norm() / target.norm()
        optimizer.zero_grad()
        error.square().backward()
        optimizer.step()
    return error.item()


@pytest.mark.parametrize("shape", [(7, 10), (7, 10, 5)])
def test_separable_terms_draw_plates_one_cell_thick(shape):
    target = torch.zeros(1, 2, *shape)
    target[0, 0, 3, 2:9] = 1
    target[0, 1, ..., 2] = 1
    assert compute_fit_error(target, rank=0) > 0.5
    assert compute_fit_error(target, rank=3) < 0.1
