"""3D scenes from digits, voxel sets, meshes and point clouds."""

import sys

import h5py
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import invscat
from invscat.learning.datasets import voxelization
from invscat.learning.datasets.config import DatasetConfig
from invscat.learning.datasets.scene_generators import create_scene_generator
from tests.cases import compute_relative_error, create_small_setup

SETUP = invscat.load_setup("sphere1")
# In cells, of the ball that fills the setup's 25³ cells.
BALL_VOLUME = np.pi / 6 * 25**3


def load_solids(source, **options):
    """Return the occupied cells (N, z, y, x) of the scenes in a file or a directory."""
    generator = create_scene_generator(DatasetConfig(scenes=str(source), **options), SETUP)
    materials = [
        generator.render_truth(generator.sample_scene(index)) for index in range(generator.config.count)
    ]
    return np.array([material.arrays["permittivity"] for material in materials]) == 2


def voxelize_mesh(mesh, path, **options):
    mesh.export(path, path.suffix.removeprefix(".").lower())
    return load_solids(path, **options)[0]


def measure_extents(solid):
    """Return the number of cells that a solid spans along x, y and z."""
    return [int(np.ptp(indices)) + 1 for indices in np.nonzero(solid)][::-1]


def test_extruded_digit_is_upright_with_its_columns_along_y():
    seven = np.zeros((28, 28))
    seven[4:8, 6:16] = 0.1
    seven[4:24, 14:16] = 1
    solid = voxelization.fit_to_grid(voxelization.extrude_digit(seven), (25, 25, 25))
    assert measure_extents(solid) == [7, 13, 25]
    assert solid[-1, 6:19, 9:16].all()
    assert np.flatnonzero(solid[0, :, 12]).tolist() == [16, 17, 18]


@given(st.tuples(*[st.integers(1, 40)] * 3), st.tuples(*[st.integers(4, 30)] * 3), st.integers(0, 99))
def test_cuboid_is_centered_and_scaled_to_fill_the_grid(sides, shape, seed):
    cuboid = np.ones(sides, bool)
    solid = voxelization.fit_to_grid(cuboid, shape)
    scale = np.min(np.divide(shape, sides))
    if solid.any():
        assert measure_extents(solid)[::-1] == pytest.approx(scale * np.array(sides), abs=1.01)
        centroid = [np.mean(indices) for indices in np.nonzero(solid)]
        assert centroid == pytest.approx((np.array(shape) - 1) / 2, abs=0.51)
    else:
        assert scale * min(sides) <= 1
    assert voxelization.augment_solid(cuboid, shape, np.random.default_rng(seed)).shape == shape


def test_augmentation_moves_a_shelf_and_keeps_the_solid_symmetric():
    solid = np.zeros((25, 25, 25), bool)
    solid[:, :, [0, 1, 23, 24]] = True
    solid[11:14] = True
    shelf_heights = []
    for seed in range(30):
        augmented = voxelization.augment_solid(solid, solid.shape, np.random.default_rng(seed))
        assert (augmented == augmented[:, ::-1, ::-1]).all()
        shelf_indices = np.flatnonzero(augmented[:, 12, 12])
        assert (np.diff(shelf_indices) == 1).all()
        shelf_heights.append(shelf_indices.mean())
    # Stretching alone would leave it at the center, 12.
    assert min(shelf_heights) < 10.5
    assert max(shelf_heights) > 13.5


@pytest.mark.parametrize("suffix", ["off", "OBJ", "stl"])
def test_meshes_keep_their_volume_and_axes(suffix, tmp_path):
    ball = voxelize_mesh(trimesh.creation.icosphere(3, 7.0), tmp_path / f"ball.{suffix}")
    assert ball.sum() == pytest.approx(BALL_VOLUME, rel=0.02)
    box = voxelize_mesh(
        trimesh.creation.box([1, 2, 5]).apply_translation([9, 0, 0]), tmp_path / f"box.{suffix}"
    )
    assert measure_extents(box) == pytest.approx([5, 10, 25], abs=1)


@pytest.mark.parametrize(("up", "direction"), [("x", [1, 0, 0]), ("Y", [0, 1, 0]), (None, [0, 0, 1])])
def test_up_axis_is_rotated_to_z(up, direction, tmp_path):
    cone = trimesh.creation.cone(1, 3).apply_transform(trimesh.geometry.align_vectors([0, 0, 1], direction))
    slice_areas = voxelize_mesh(cone, tmp_path / "cone.obj", up=up).sum(axis=(1, 2))
    assert slice_areas[1] > 2 * slice_areas[12] > 4 * slice_areas[22]


def test_directories_select_the_split_and_an_open_sheet_is_kept(tmp_path):
    for directory in ("desk/train", "desk/test"):
        (tmp_path / directory).mkdir(parents=True)
    # Some of ModelNet's files have the counts on the first line, with no space.
    (tmp_path / "desk/train/a.off").write_text("OFF4 1 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n")
    trimesh.creation.box().export(tmp_path / "desk/test/b.off")
    (sheet,) = load_solids(tmp_path, split="train")
    (cube,) = load_solids(tmp_path, split="test")
    assert measure_extents(sheet) == [25, 25, 1]
    assert sheet.sum() == 625
    assert cube.all()


@pytest.mark.parametrize(("suffix", "missing_count"), [("stl", 1), ("obj", 60)])
def test_mesh_with_missing_faces_is_filled(suffix, missing_count, tmp_path):
    mesh = trimesh.creation.icosphere(3)
    mesh.update_faces(np.random.default_rng(0).permutation(len(mesh.faces))[missing_count:])
    assert voxelize_mesh(mesh, tmp_path / f"a.{suffix}").sum() == pytest.approx(BALL_VOLUME, rel=0.02)


def test_open_hemisphere_is_not_filled(tmp_path):
    mesh = trimesh.creation.icosphere(3)
    mesh.update_faces(mesh.triangles_center[:, 2] < 0)
    assert not voxelize_mesh(mesh, tmp_path / "a.stl")[10:, 10:15, 10:15].any()


@pytest.mark.parametrize(("is_inverted", "missing_count"), [(False, 0), (True, 0), (False, 1)])
def test_cavity_stays_empty(is_inverted, missing_count, tmp_path):
    inner_surface = trimesh.creation.icosphere(3, 0.6).apply_translation([0.2, 0, 0])
    inner_surface.invert()
    mesh = (trimesh.creation.icosphere(3) + inner_surface).apply_translation([5, -3, 1])
    mesh.update_faces(np.arange(missing_count, len(mesh.faces)))
    if is_inverted:
        mesh.invert()
    solid = voxelize_mesh(mesh, tmp_path / "a.stl")
    assert solid.sum() == pytest.approx(BALL_VOLUME * (1 - 0.6**3), rel=0.02)
    assert not solid[12, 12, 9:21].any()


def test_overlapping_parts_and_double_sided_faces_are_filled(tmp_path):
    ball = trimesh.creation.icosphere(3)
    double_sided = trimesh.Trimesh(ball.vertices, np.r_[ball.faces, ball.faces[:, ::-1]], process=False)
    for mesh in (ball, double_sided):
        solid = voxelize_mesh(mesh + trimesh.creation.box(), tmp_path / "a.obj")
        assert solid.sum() == pytest.approx(BALL_VOLUME, rel=0.02)


@pytest.mark.parametrize(("point_count", "volume_tolerance"), [(2048, 0.1), (25_000, 0.03)])
def test_point_clouds_are_filled(point_count, volume_tolerance, tmp_path):
    directions = np.random.default_rng(0).standard_normal((point_count, 3))
    normals = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    with h5py.File(tmp_path / "clouds.h5", "w") as file:
        for name, semi_axes in {"10": [1, 1, 1], "2": [1, 0.6, 0.3]}.items():
            file[f"{name}/points"] = 3 + normals * semi_axes
            file[f"{name}/normals"] = normals
    ellipsoid, ball = load_solids(tmp_path / "clouds.h5")
    assert measure_extents(ellipsoid) == pytest.approx([25, 15, 8], abs=1)
    assert ball.sum() == pytest.approx(BALL_VOLUME, rel=volume_tolerance)


def test_voxel_sets_have_z_last_and_disjoint_splits(tmp_path):
    path = tmp_path / "set.npz"
    grids = np.zeros((4, 8, 8, 8), np.int32)
    grids[0, :, :2, :4] = 1
    grids[2, :2] = 1
    grids[3, :, :, 4:] = 1
    np.savez(path, X_train=grids[:3], X_test=grids[1:])
    assert sorted(map(measure_extents, load_solids(path))) == [[6, 25, 25], [25, 6, 12]]
    (test_solid,) = load_solids(path, split="test")
    assert test_solid[13:].all()
    assert not test_solid[:12].any()

    setup = create_small_setup("3d", transmitters={"kind": "plane", "positions": [[2, 0, 0]]})
    dataset = invscat.dataset(path, setup, tmp_path / "a.h5", count=3, workers=1)
    expected = invscat.simulate(dataset.get_material(slice(3)), setup).scattered
    assert compute_relative_error(dataset.arrays["scattered"], expected) < 5e-3


@pytest.mark.parametrize(
    ("file_name", "options", "message"),
    [
        ("flat.npz", {}, "an axis of solids"),
        ("flat.npz", {"split": "test"}, "no `X_test`"),
        ("points.obj", {}, "no surface"),
        ("cut.off", {}, "cut.off: it is truncated"),
        ("clouds.h5", {}, "0: its points have shape"),
    ],
)
def test_readers_reject_malformed_files(file_name, options, message, tmp_path):
    np.savez(tmp_path / "flat.npz", X_train=np.ones((3, 4096)))
    (tmp_path / "points.obj").write_text("v 0 0 0\nv 1 0 0\n")
    (tmp_path / "cut.off").write_text("OFF\n8 6 0\n0 0")
    with h5py.File(tmp_path / "clouds.h5", "w") as file:
        file["0/points"] = np.ones((5, 2))
    with pytest.raises(invscat.InputError, match=message):
        load_solids(tmp_path / file_name, **options)


def test_meshes_require_a_3d_setup_and_trimesh(tmp_path, monkeypatch):
    path = tmp_path / "box.off"
    trimesh.creation.box().export(path)
    with pytest.raises(invscat.InputError, match="the setup is 2D"):
        invscat.dataset(path, "ring16", tmp_path / "a.h5")
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(invscat.InputError, match="pip install"):
        load_solids(path)
