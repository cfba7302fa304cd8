from types import SimpleNamespace

import numpy as np
import torch

from invscat.diagnostics.metrics import compute_relative_rmse
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.training.losses.terms import compute_relative_rmse_loss
from tests.cases import create_small_setup


def test_relative_rmse_loss_equals_the_metric_and_passes_gradcheck():
    scaling = OutputScaling.from_ranges(create_small_setup("te"), {"permittivity": (1, 1.5)}, "diagonal")
    estimator = SimpleNamespace(lower=torch.from_numpy(scaling.lower).view(-1, 1, 1), scaling=scaling)
    generator = torch.Generator().manual_seed(0)
    truth, images = torch.randn(2, 3, 2, 4, 5, generator=generator, dtype=torch.float64)
    truth = truth.clamp_min(0)
    permittivities = scaling.decode_permittivity(images.abs())
    expected = list(
        map(compute_relative_rmse, permittivities, scaling.decode_permittivity(truth), strict=True)
    )
    assert np.allclose(compute_relative_rmse_loss(images.abs(), truth, estimator), expected)
    assert torch.autograd.gradcheck(
        lambda parameters: compute_relative_rmse_loss(parameters, truth, estimator), images.requires_grad_()
    )
