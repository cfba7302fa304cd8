"""The static Green operator of TE and 3D as a projection onto curl-free currents."""

import pytest
import torch

from invscat.linalg.backend import Backend
from invscat.physics.green_functions import KERNELS
from invscat.physics.green_operator import DomainGreenOperator

pytestmark = pytest.mark.parametrize("mode", ["te", "3d"])

# Ewald's filter is truncated at 4e-7.
MAX_FIELD_ERROR = 1e-6


def create_static_operator(mode):
    kernel = KERNELS[mode]
    shape = (6,) * kernel.component_count
    return DomainGreenOperator(kernel, 1e-5 + 0j, 1.0, shape, Backend.from_names("double"))


def create_radial_current(shape):
    """Return a current that points away from one corner in the cells around it: a discrete gradient."""
    ndim = len(shape)
    signs = torch.meshgrid([torch.tensor([-1.0, 1.0])] * ndim, indexing="ij")
    current = torch.zeros(ndim, *shape, dtype=torch.complex128)
    current[:, *[slice(2, 4)] * ndim] = torch.stack(signs[::-1])
    return current


def test_divergence_free_current_has_no_static_field(mode):
    green = create_static_operator(mode)
    radial_current = create_radial_current(green.shape)
    loop_current = torch.zeros_like(radial_current)
    loop_current[0] = -radial_current[1]
    loop_current[1] = radial_current[0]
    assert green(loop_current).abs().max() < MAX_FIELD_ERROR


def test_static_field_of_curl_free_current_is_its_negative(mode):
    green = create_static_operator(mode)
    current = create_radial_current(green.shape)
    assert (green(current) + current).abs().max() < MAX_FIELD_ERROR
