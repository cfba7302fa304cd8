"""Back-propagation and direct sampling by component, against the hybrid-input paper's dense matrices."""

import numpy as np
import pytest
from scipy.special import hankel1, j1

import invscat
from invscat.learning.models.output_scaling import OutputScaling
from invscat.learning.models.physics_layers import PhysicsLayers
from invscat.linalg.backend import Backend
from invscat.physics import lippmann_schwinger
from tests.cases import compute_relative_error, rasterize_ball

SETUP = invscat.load_setup("uniaxial-te").with_domain(cells=20)
GRID = SETUP.get_image_grid()
WAVENUMBER = SETUP.get_media()[0].wavenumber.real
CELL_CENTERS = np.stack(np.broadcast_arrays(*GRID.get_coordinates()), axis=-1).reshape(-1, 2)
# The unit vectors of the plane waves, which come from a ring of radius 0.5 m.
PROPAGATION_DIRECTIONS = -2 * SETUP.transmitters.get_positions(2)
POLARIZATIONS = PROPAGATION_DIRECTIONS @ [[0, 1], [-1, 0]]
# (T, C, 1): each component is reconstructed from the waves that are polarised along it.
EXCITATION_MASK = abs(POLARIZATIONS)[..., None] > 0.9


def build_green_matrix(points):
    """Eq. 7 to 12 under exp(-iωt), from the cells to the points.

    The paper's equal-area discs radiate 1.6% less than the library's cells.
    """
    x, y = (points[:, None] - CELL_CENTERS).T.transpose(0, 2, 1)
    cell_radius = GRID.spacing / np.sqrt(np.pi)
    is_self_term = np.hypot(x, y) < 1e-9
    distance = np.where(is_self_term, 1, np.hypot(x, y))
    far_term = WAVENUMBER * distance * hankel1(0, WAVENUMBER * distance)
    near_term = hankel1(1, WAVENUMBER * distance)
    factor = 0.5j * np.pi * cell_radius * j1(WAVENUMBER * cell_radius) / distance**3
    self_term = 0.25j * np.pi * WAVENUMBER * cell_radius * hankel1(1, WAVENUMBER * cell_radius) - 1
    diagonal = np.where(is_self_term, self_term, 0)
    xx = factor * (far_term * y**2 + near_term * (x**2 - y**2)) + diagonal
    yy = factor * (far_term * x**2 + near_term * (y**2 - x**2)) + diagonal
    xy = factor * x * y * (2 * near_term - far_term)
    return np.block([[xx, xy], [xy, yy]])


@pytest.fixture(scope="module")
def measurement():
    scene = {
        "permittivity_x": rasterize_ball(SETUP, 1.5, radius=0.15),
        "permittivity_y": rasterize_ball(SETUP, 1.2, radius=0.15),
    }
    return invscat.simulate(scene, SETUP, noise=0.05)


@pytest.fixture(scope="module")
def receiver_matrix():
    return build_green_matrix(SETUP.receivers.get_positions(2)[:32])


@pytest.fixture(scope="module")
def expected_contrasts(measurement, receiver_matrix):
    """Eq. 14 to 22."""
    fields = measurement.scattered[0]
    adjoint_currents = fields @ receiver_matrix.conj()
    radiated = adjoint_currents @ receiver_matrix.T
    step_sizes = (fields * radiated.conj()).sum(axis=1) / (abs(radiated) ** 2).sum(axis=1)
    currents = adjoint_currents * step_sizes[:, None]
    phases = np.exp(1j * WAVENUMBER * PROPAGATION_DIRECTIONS @ CELL_CENTERS.T)
    incident = POLARIZATIONS[..., None] * phases[:, None]
    scattered = (currents @ build_green_matrix(CELL_CENTERS).T).reshape(32, 2, -1)
    total = (incident + scattered) * EXCITATION_MASK
    contrasts = (currents.reshape(32, 2, -1) * total.conj()).sum(axis=0) / (abs(total) ** 2).sum(axis=0)
    return contrasts.reshape(2, 20, 20)


@pytest.fixture(scope="module")
def expected_indicators(measurement, receiver_matrix):
    """Eq. 24 and 25."""
    fields = measurement.scattered[0]
    norms = np.outer(np.linalg.norm(fields, axis=1), np.linalg.norm(receiver_matrix, axis=0))
    cosines = abs(fields @ receiver_matrix.conj()) / norms
    indicators = (cosines.reshape(32, 2, -1) * EXCITATION_MASK).sum(axis=0) / 16
    return indicators.reshape(2, 20, 20)


def test_network_inputs_match_dense_matrices(measurement, expected_contrasts, expected_indicators):
    backend = Backend()
    scaling = OutputScaling.from_ranges(SETUP, {"permittivity": (1, 2)}, "diagonal")
    physics = PhysicsLayers(SETUP, GRID, scaling, backend)
    fields = backend.to_complex(measurement.scattered)
    mask = backend.to_real(np.ones((32, 64)))
    assert compute_relative_error(physics.back_propagate(fields, mask)[0], expected_contrasts) < 0.02
    assert compute_relative_error(physics.compute_indicator(fields, mask)[0], expected_indicators) < 1e-4


def test_indicator_is_independent_of_the_receiver_chunk_size(measurement, monkeypatch):
    incomplete = invscat.Measurement(np.where(np.eye(32, 64), np.nan, measurement.scattered), SETUP)
    expected = invscat.reconstruct(incomplete, method="dsm").indicator
    monkeypatch.setattr(lippmann_schwinger, "_CPU_CHUNK_BYTES", 2**15)
    assert compute_relative_error(invscat.reconstruct(incomplete, method="dsm").indicator, expected) < 1e-5


def test_back_propagation_method_matches_dense_matrices(measurement, expected_contrasts):
    images = invscat.reconstruct(measurement, method="bp", anisotropy="diagonal").images
    contrasts = [images[f"permittivity_{axis}"] - 1 for axis in "xy"]
    assert compute_relative_error(contrasts, expected_contrasts.real.clip(0)) < 0.02


def test_direct_sampling_method_matches_dense_matrices(measurement, expected_indicators, tmp_path):
    path = tmp_path / "result.h5"
    invscat.write(invscat.reconstruct(measurement, method="dsm", anisotropy="diagonal"), path)
    result = invscat.read(path)
    assert result.indicator.max() == 1
    for image, expected in zip((result.indicator_x, result.indicator_y), expected_indicators, strict=True):
        assert compute_relative_error(image, expected / expected.max()) < 1e-4
