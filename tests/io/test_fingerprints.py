from dataclasses import dataclass

import numpy as np
import pytest
import torch

import invscat
from invscat.io.fingerprints import hash_value
from tests.cases import create_small_setup


@dataclass(frozen=True, kw_only=True)
class UserMethod(invscat.GaussNewton):
    pass


def create_options(weight=1.0, value=1j):
    fields = np.full(create_small_setup().shape, value)
    return {
        "method": invscat.GaussNewton(weight=weight, regularizer=invscat.Tikhonov()),
        "reference": invscat.Measurement(fields, create_small_setup()),
        "known": torch.ones(2),
        "device": torch.device("cpu"),
    }


def test_digest_follows_the_content_of_options():
    digest = hash_value(create_options())
    assert hash_value(create_options()) == digest
    assert hash_value(create_options(weight=2.0)) != digest
    assert hash_value(create_options(value=2j)) != digest
    assert hash_value(invscat.BackPropagation()) != hash_value(invscat.DirectSampling())


@pytest.mark.parametrize("user_code", [lambda problem: 1, create_options, UserMethod(), object()])
def test_user_code_never_has_the_same_digest(user_code):
    assert hash_value({"method": user_code}) != hash_value({"method": user_code})
