"""The solver's relative error against independent references, for the tests and the accuracy benchmark."""

import numpy as np
import scipy.io
from scipy.constants import epsilon_0, speed_of_light

import invscat
from invscat.problem.grid import Grid
from invscat.problem.phantoms import Ball, rasterize_balls
from tests.cases import compute_relative_error, create_small_setup
from tests.series import compute_anisotropic_cylinder_fields, compute_cylinder_fields, compute_sphere_fields

# Of the presets `ring16` and `sphere1`.
_ANGULAR_FREQUENCY = 2 * np.pi * 400e6
_RING_RADIUS = 3
_OBJECT_RADIUS = 0.5
_CYLINDER_CENTER = (0.2, -0.13)
# Of `create_small_setup`.
_BALL_ANGULAR_FREQUENCY = 2 * np.pi * 300e6
_BALL_WAVENUMBER = _BALL_ANGULAR_FREQUENCY / speed_of_light


def compute_series_error(mode, permittivity, cells, background=1.0):
    """Return the error for an off-center cylinder in `ring16`, or a sphere with `sphere1`'s receivers.

    `permittivity` and `background` are complex relative permittivities.
    """
    if mode == "3d":
        setup, expected = _create_sphere_case(permittivity, background)
        ball = Ball((0, 0, 0), _OBJECT_RADIUS, 1)
    else:
        setup, expected = _create_cylinder_case(mode, permittivity, background)
        ball = Ball(_CYLINDER_CENTER, _OBJECT_RADIUS, 1)
    grid = setup.domain.create_tiling_grid(cells)
    fill_fraction = rasterize_balls(grid, [ball], 0, samples=4 if mode == "3d" else 8)
    image = background + fill_fraction * complex(permittivity - background)
    actual = invscat.Physics(setup, cells=cells)(image.real, image.imag * _ANGULAR_FREQUENCY * epsilon_0)
    return compute_relative_error(actual.reshape(expected.shape), expected)


def compute_anisotropic_error(permittivity_ratios, cells):
    """Return the error for an off-center cylinder of 70 mm diameter with (ε_x, ε_y), in `uniaxial-te`."""
    setup = invscat.load_setup("uniaxial-te")
    center = np.array([0.02, -0.013])
    radius = 0.035
    x, y = setup.transmitters.get_positions(2).T
    expected = compute_anisotropic_cylinder_fields(
        2 * np.pi * 3e9 / speed_of_light,
        permittivity_ratios,
        radius,
        center,
        angles=np.arctan2(-y, -x),
        receivers=setup.receivers.get_positions(2),
        directions=np.repeat(np.eye(2), 32, axis=0),
    )
    grid = setup.domain.create_tiling_grid(cells)
    scene = {
        f"permittivity_{axis}": rasterize_balls(grid, [Ball(center, radius, ratio)], samples=8)
        for axis, ratio in zip("xy", permittivity_ratios, strict=True)
    }
    return compute_relative_error(invscat.simulate(scene, setup, cells=cells).scattered[0], expected)


def create_ball_case(mode, permittivity, radius, cell_count, samples=1):
    """Return a setup, a ball that fills its domain, and the series for a smooth ball of equal volume.

    Each cell is the mean of `samples` points along each axis, so 1 gives a ball of whole cells.
    """
    if mode == "3d":
        ndim = 3
        transmitters = {"kind": "plane", "positions": [[0, 0, -3]], "directions": [[1, 0, 0]]}
    else:
        ndim = 2
        transmitters = {"ring": {"count": 2, "radius": 2}}
    setup = create_small_setup(mode, domain={"size": [2 * radius] * ndim}, transmitters=transmitters)
    scene_grid = setup.domain.create_tiling_grid(cell_count)
    fill_fraction = rasterize_balls(scene_grid, [Ball((0,) * ndim, radius, 1)], 0, samples=samples)
    values = 1 + fill_fraction * (permittivity - 1 + 0j)
    scene = {"permittivity": values.real, "conductivity": values.imag * _BALL_ANGULAR_FREQUENCY * epsilon_0}
    volume = fill_fraction.sum() * scene_grid.cell_volume
    antenna_groups = (setup.transmitters, setup.receivers)
    positions = [antennas.get_positions(ndim) for antennas in antenna_groups]
    directions = [antennas.get_polarizations(mode) for antennas in antenna_groups]
    if mode == "3d":
        equivalent_radius = (0.75 * volume / np.pi) ** (1 / 3)
        expected = compute_sphere_fields(
            _BALL_WAVENUMBER, permittivity, equivalent_radius, positions[1], directions[1]
        )
        return setup, scene, expected[None]
    equivalent_radius = (volume / np.pi) ** 0.5
    expected = compute_cylinder_fields(
        _BALL_WAVENUMBER, permittivity, equivalent_radius, (0, 0), *positions, *directions
    )
    return setup, scene, expected


def compute_default_simulation_error(mode, permittivity, size_parameter, cell_count):
    """Return the error of `simulate` for an area-averaged ball, with `size_parameter` = |√ε| k radius."""
    radius = size_parameter / (_BALL_WAVENUMBER * abs(permittivity) ** 0.5)
    setup, scene, expected = create_ball_case(mode, permittivity, radius, cell_count, samples=4)
    return compute_relative_error(invscat.simulate(scene, setup).scattered[0], expected)


def compute_wei_chen_errors(path, scene_count):
    """Return the errors for the first scenes of Wei and Chen (IEEE TGRS 57(4), 2019), on their grid."""
    variables = scipy.io.loadmat(path)
    grid = Grid((64, 64), 2 / 63, (0, 0))
    wavelength = 0.75
    setup = invscat.load_setup("ring16").replace(
        frequencies=[speed_of_light / wavelength], domain={"size": [grid.longest_side] * 2}
    )
    scenes = []
    for rows in variables["Pro_Para"][0, :scene_count]:
        disks = [Ball((x, y), radius, permittivity) for _, radius, x, y, permittivity in rows]
        scenes.append(rasterize_balls(grid, disks, samples=1))
    # Their fields are scaled by i k η, with the wave impedance η = 120π Ω.
    source_amplitude = 1j * (2 * np.pi / wavelength) * 120 * np.pi
    fields = source_amplitude * invscat.simulate(np.array(scenes), setup).scattered[:, 0]
    errors = [
        compute_relative_error(actual.T, variables["E_s"][:, :, index]) for index, actual in enumerate(fields)
    ]
    return np.array(errors)


def _compute_wavenumber(background):
    return _ANGULAR_FREQUENCY / speed_of_light * np.sqrt(complex(background))


def _compute_ring_positions(count):
    angles = np.arange(count) * 2 * np.pi / count
    return _RING_RADIUS * np.c_[np.cos(angles), np.sin(angles)]


def _create_cylinder_case(mode, permittivity, background):
    """Return a setup and its exact scattered fields."""
    setup = invscat.load_setup("ring16").replace(
        mode=mode,
        transmitters={"ring": {"count": 16, "radius": _RING_RADIUS}},
        background={
            "permittivity": background.real,
            "conductivity": background.imag * _ANGULAR_FREQUENCY * epsilon_0,
        },
    )
    positions = [_compute_ring_positions(16), _compute_ring_positions(32)]
    tangents = [points @ [[0, 1], [-1, 0]] / _RING_RADIUS for points in positions] if mode == "te" else []
    fields = compute_cylinder_fields(
        _compute_wavenumber(background),
        permittivity / background,
        _OBJECT_RADIUS,
        _CYLINDER_CENTER,
        *positions,
        *tangents,
    )
    return setup, fields


def _create_sphere_case(permittivity, background):
    """Return a setup and its exact scattered fields."""
    plane_wave = {"kind": "plane", "positions": [[0, 0, -3]], "directions": [[1, 0, 0]]}
    setup = invscat.load_setup("sphere1").replace(transmitters=plane_wave)
    fields = compute_sphere_fields(
        _compute_wavenumber(background).real,
        permittivity / background,
        _OBJECT_RADIUS,
        setup.receivers.get_positions(3),
        setup.receivers.get_polarizations("3d"),
    )
    return setup, fields
