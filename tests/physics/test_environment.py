"""The forward problem at a circular or plane boundary, against exact series, images and invariants."""

import numpy as np
import pytest
import torch

import invscat
from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.physics.lippmann_schwinger import crop_to_box
from tests.cases import compute_relative_error
from tests.environments import (
    BACKGROUND,
    MATERIALS,
    POSITION,
    create_bounded_setup,
    create_series,
    get_antennas,
    rasterize_rod,
)

pytestmark = pytest.mark.parametrize("mode", ["tm", "te"])
each_boundary = pytest.mark.parametrize("boundary", ["circle", "plane"])

TOLERANCES = {"tm": 0.01, "te": 0.03}
ROD = (2.0, 0.07, np.array([0.06, 0.09]))
# Two antennas on each face of a boundary whose layers are 0.05 m thick.
FACE_ANGLES = np.array([1.2, 1.5, 1.3, 1.9])
FACE_OFFSETS = POSITION + np.array([0, 0, 0.05, 0.05])
FACE_POSITIONS = {
    "circle": FACE_OFFSETS[:, None] * np.c_[np.cos(FACE_ANGLES), np.sin(FACE_ANGLES)],
    "plane": np.c_[FACE_OFFSETS * np.cos(FACE_ANGLES), FACE_OFFSETS],
}


def select_transmissions(fields):
    return fields[..., ~np.eye(fields.shape[-1], dtype=bool)]


def solve_rod(setup, rod=ROD, cells=48):
    physics = invscat.Physics(setup, cells=cells)
    return physics(*rasterize_rod(setup, physics.grid, *rod)).numpy()


def draw_complex_normal(*shape):
    return torch.randn(*shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(len(shape)))


@each_boundary
@pytest.mark.parametrize("material", MATERIALS)
def test_direct_wave_and_rod_match_the_series(mode, boundary, material):
    setup = create_bounded_setup(mode, boundary, MATERIALS[material])
    series = create_series(setup)
    expected_coupling = select_transmissions(series.compute_coupling(*get_antennas(setup)))
    np.testing.assert_allclose(
        select_transmissions(compute_direct_coupling(setup)[0]), expected_coupling, rtol=1e-4
    )
    expected = series.compute_rod_fields(*ROD, *get_antennas(setup))
    assert compute_relative_error(solve_rod(setup), expected) < TOLERANCES[mode]


def test_rod_near_a_wall_that_cuts_off_the_corners_of_the_grid(mode):
    domain = {"size": [2 * POSITION] * 2, "region": "circle"}
    positions = [[0.2, 0.55], [-0.4, 0.52], [0.5, -0.1]]
    setup = create_bounded_setup(mode, "circle", MATERIALS["wall"], positions, domain=domain)
    rod = (2.0, 0.07, np.array([0.18, 0.23]))
    expected = create_series(setup).compute_rod_fields(*rod, *get_antennas(setup))
    assert compute_relative_error(solve_rod(setup, rod, cells=80), expected) < TOLERANCES[mode]


@pytest.mark.parametrize("side", [1, -1])
def test_block_on_a_metal_plane_matches_its_image(mode, side):
    """The block touches the plane y = 0, from above or below, in a medium without loss."""
    positions = np.array([[0.3, 0.05], [-0.1, 0.35], [-0.3, 0.2]]) * [1, side]
    changes = {
        "background": {"permittivity": 3.0},
        "domain": {"size": [0.32, 0.16], "center": [0.0, 0.08 * side]},
        "environment": {"boundary": "plane", "position": 0.0, "outside": "metal"},
    }
    setup = create_bounded_setup(mode, "plane", MATERIALS["metal"], positions, **changes)
    receivers = setup.receivers.model_dump()
    transmitters = {"positions": np.r_[positions, positions * [1, -1]]}
    if mode == "te":
        directions = setup.receivers.get_polarizations(mode)
        transmitters["directions"] = np.r_[directions, directions * [1, -1]]
    unbounded = setup.replace(
        environment=None, domain={"size": [0.32, 0.32]}, transmitters=transmitters, receivers=receivers
    )
    permittivity = np.full((64, 64), 3.0)
    permittivity[16:48, 20:40] = 6.0
    direct, mirrored = np.split(invscat.Physics(unbounded, cells=64)(permittivity)[0].numpy(), 2)
    fields = invscat.Physics(setup, cells=64)(permittivity[32:][::side].copy())
    assert compute_relative_error(fields, direct - mirrored) < 0.002


@each_boundary
def test_boundary_between_equal_media_changes_nothing(mode, boundary):
    """The media have no loss and the antennas lie on the faces, where the modes do not decay."""
    medium = {"permittivity": 3.0, "conductivity": 0.0}
    material = {"layers": [medium | {"thickness": 0.05}], "outside": medium}
    setup = create_bounded_setup(mode, boundary, material, FACE_POSITIONS[boundary], background=medium)
    unbounded = setup.replace(environment=None)
    couplings = [select_transmissions(compute_direct_coupling(each)) for each in (setup, unbounded)]
    np.testing.assert_allclose(*couplings, rtol=1e-4)
    assert compute_relative_error(solve_rod(setup), solve_rod(unbounded)) < 3e-4


@each_boundary
def test_antennas_on_a_face_couple_as_those_beside_it_do(mode, boundary):
    positions = FACE_POSITIONS[boundary]
    normals = positions / FACE_OFFSETS[:, None] if boundary == "circle" else np.array([0, 1])
    displaced = positions + 2e-5 * np.array([[-1], [-1], [1], [1]]) * normals
    # The last antenna, far closer to one than any other is, sets a window that is five times as wide.
    neighbor = displaced[:1] - 0.01 * np.array([0, 1])
    on_face, beside = (
        compute_direct_coupling(create_bounded_setup(mode, boundary, MATERIALS["wall"], points))[0, :4, :4]
        for points in (positions, np.r_[displaced, neighbor])
    )
    np.testing.assert_allclose(select_transmissions(on_face), select_transmissions(beside), rtol=5e-3)


@each_boundary
def test_copper_sheet_reflects_as_metal_does(mode, boundary):
    copper = {"layers": [{"thickness": 0.001, "conductivity": 5.8e7}], "outside": {"permittivity": 1.0}}
    metal = create_bounded_setup(mode, boundary, MATERIALS["metal"])
    sheet = create_bounded_setup(mode, boundary, copper, metal.receivers.positions)
    assert compute_relative_error(solve_rod(sheet), solve_rod(metal)) < 2e-3


@each_boundary
def test_refined_simulation_keeps_the_position_of_its_box(mode, boundary):
    setup = create_bounded_setup(mode, boundary, MATERIALS["coated metal"])
    permittivity, conductivity = rasterize_rod(setup, setup.domain.create_tiling_grid(16), *ROD)
    scene = {"permittivity": permittivity, "conductivity": conductivity}
    refined = invscat.simulate(scene, setup, tolerance=0.005).scattered[0]
    expected = invscat.Physics(setup, cells=96)(
        *(np.kron(image, np.ones((6, 6))) for image in scene.values())
    )
    assert compute_relative_error(refined, expected) < 0.01


@each_boundary
def test_green_operator_has_its_adjoint_its_matrix_and_its_crops(mode, boundary):
    setup = create_bounded_setup(mode, boundary, MATERIALS["wall"])
    green = invscat.Physics(setup, cells=12, precision="double").waves[0].green
    shape = (len(setup.components), 9, 12)
    currents, fields = draw_complex_normal(2, *shape)
    forward = torch.vdot(fields.flatten(), green(currents).flatten())
    assert complex(torch.vdot(green.adjoint(fields).flatten(), currents.flatten())) == pytest.approx(forward)

    box = (slice(3, 8), slice(1, 5))
    cropped = green.crop(box)
    box_currents = crop_to_box(currents, box)
    padded = torch.zeros_like(currents)
    crop_to_box(padded, box).copy_(box_currents)
    expected = crop_to_box(green.apply_nonlocal(padded), box)
    assert compute_relative_error(cropped.apply_nonlocal(box_currents), expected) < 1e-8
    matrix = cropped.build_nonlocal_matrix(torch.ones(5, 4).nonzero())
    assert compute_relative_error(matrix @ box_currents.flatten(), expected.flatten()) < 1e-8
    assert compute_relative_error(matrix.T, matrix) < 1e-8
    with pytest.raises(ValueError, match="no position"):
        green(box_currents)


@each_boundary
@pytest.mark.parametrize("permittivity_ratio", [2, 60])
def test_fields_are_reciprocal(mode, boundary, permittivity_ratio):
    """In TE, the higher ratio selects COCR, which needs a symmetric operator."""
    setup = create_bounded_setup(mode, boundary, MATERIALS["wall"])
    physics = invscat.Physics(setup, cells=16, precision="double")
    fields = physics(*rasterize_rod(setup, physics.grid, permittivity_ratio, 0.04, ROD[2]))
    assert compute_relative_error(fields.mT, fields) < 1e-6


@each_boundary
def test_gradient_matches_finite_differences(mode, boundary):
    setup = create_bounded_setup(mode, boundary, MATERIALS["wall"])
    physics = invscat.Physics(setup, cells=8, precision="double", tolerance=1e-12)
    permittivity = torch.full((6, 8), BACKGROUND["permittivity"], dtype=torch.float64)
    permittivity[3:5, 1:4] = 5.0
    assert torch.autograd.gradcheck(
        physics, permittivity.requires_grad_(), eps=1e-4, rtol=1e-5, fast_mode=True
    )
