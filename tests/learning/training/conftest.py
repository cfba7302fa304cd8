"""Data sets that the training tests share. Each is simulated once, when a test first requests it."""

from functools import cache

import numpy as np
import pytest

import invscat
from tests.cases import create_small_setup

CUBE_CORNERS = {"positions": np.array(list(np.ndindex(2, 2, 2))) * 2.4 - 1.2}
LOSSY_SETUP_CHANGES = {"background": {"permittivity": 2, "conductivity": 0.002}, "frequencies": [200e6]}


def create_symmetric_setup(mode, transmitter_count, receiver_count, **changes):
    """Return a setup whose antennas have every symmetry of the grid. In 3D they are a cube's corners."""
    transmitters = {"ring": {"count": transmitter_count, "radius": 1.6}}
    receivers = {"ring": {"count": receiver_count, "radius": 1.6}}
    if mode == "3d":
        transmitters = CUBE_CORNERS
        receivers = CUBE_CORNERS
    setup = create_small_setup(mode, transmitters=transmitters, receivers=receivers, **changes)
    return setup.with_domain(cells=12)


@pytest.fixture(scope="session")
def get_current_dataset(tmp_path_factory):
    """Return a function that gives a data set of cylinders with their currents."""

    @cache
    def get_dataset(mode, is_lossy=False, count=24, split="train"):
        return invscat.dataset(
            "cylinders",
            create_symmetric_setup(mode, 4, 16, **(LOSSY_SETUP_CHANGES if is_lossy else {})),
            tmp_path_factory.mktemp("data") / "data.h5",
            count=count,
            split=split,
            cells=12 if mode == "3d" else 24,
            conductivity=(0, 0.01) if is_lossy else None,
            currents=True,
            workers=1,
        )

    return get_dataset


@pytest.fixture(scope="session")
def get_anisotropic_dataset(tmp_path_factory):
    """Return a function that gives a data set of 24 anisotropic scenes."""

    @cache
    def get_dataset(mode, anisotropy):
        return invscat.dataset(
            "general",
            create_symmetric_setup(mode, 8, 8),
            tmp_path_factory.mktemp("data") / "data.h5",
            count=24,
            anisotropy=anisotropy,
            permittivity=(1, 1.4),
            workers=1,
        )

    return get_dataset
