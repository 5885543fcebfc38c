import numpy as np
import pytest

import vkcompute as vkc
from vkcompute import mesh
from vkcompute.mesh import reference

UTM = np.array([512_345.678, 4_123_456.789, 321.0])


def cloud(count=500):
    return np.random.default_rng(count).random((count, 3)) * [4, 2, 1]


def places(grid):
    return grid.origin + np.moveaxis(np.indices(grid.values.shape), 0, -1) * grid.spacing


@pytest.mark.parametrize("offset", [0, UTM])
def test_voxelize_pads_its_bounds_and_counts_every_point(device, offset):
    points = np.vstack([cloud() + offset, [[np.nan, 0, 0], [0, np.inf, 0]]])
    grid = mesh.voxelize(points, 20, device=device)
    expected = np.zeros((20, 20, 20), "u4")
    np.add.at(expected, tuple(np.rint((points[:-2] - grid.origin) / grid.spacing).astype(int).T), 1)
    assert np.array_equal(grid, expected) and grid.values.dtype == "u4" and grid.dropped_points == 2
    assert grid.values[2:-2, 2:-2, 2:-2].sum() == 500 and grid.spacing == pytest.approx([grid.spacing[0]] * 3)


def test_points_on_the_bounds_count(device):
    points = cloud()
    assert mesh.voxelize(points, (7, 1, 3), bounds=[points.min(0), points.max(0)], device=device).values.sum() == 500


@pytest.mark.parametrize("reach", [0.3, 2.5, None])
@pytest.mark.parametrize("offset", [0, UTM])
def test_distances_are_exact_and_clamped(device, reach, offset):
    points = cloud(3000 if reach == 2.5 else 300) + offset
    grid = mesh.distance_field(np.vstack([points, [np.nan] * 3]), (21, 17, 13), reach, device=device)
    np.testing.assert_allclose(grid.values, reference.distances(points, places(grid), reach or np.inf), atol=3e-6)
    assert grid.dropped_points == 1 and (reach is None or (grid.values[0] == np.float32(reach)).all())


def test_grids_and_clouds_larger_than_a_binding(device, reopened):
    small, points = reopened(device, binding_bytes=16384), cloud(1500)
    assert np.array_equal(mesh.voxelize(points, 21, device=small), mesh.voxelize(points, 21, device=device))
    for reach in (0.2, None):
        assert np.array_equal(*(mesh.distance_field(points, 21, reach, device=each) for each in (small, device)))


def test_a_ball_round_one_point(device):
    surface = mesh.marching_cubes(
        mesh.distance_field([[1, 2, 3]], 32, 5, device=device), 4, inside="below", device=device
    )
    np.testing.assert_allclose(np.linalg.norm(surface.vertices - [1, 2, 3], axis=1), 4, atol=0.01)


def test_bounds_leave_room_for_a_band_wider_than_the_cloud():
    field = mesh.distance_field([[0, 0, 0], [1, 0, 0]], 32, 2)
    assert reference.measures(mesh.marching_cubes(field, 1.5, inside="below")).is_closed


def test_a_recording_needs_bounds(device):
    points = device.array(cloud().astype("f4"))
    with device.record() as steps:
        grid = mesh.voxelize(points, 8, bounds=[[0, 0, 0], [4, 4, 4]])
        with pytest.raises(vkc.StateError, match="give voxelize bounds"):
            mesh.voxelize(points)
    steps.run()
    steps.run()
    assert grid.values.numpy().sum() == 500


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([3, np.nan, -1, 1], "f4"), [1, np.nan, 0, 0.5]),
        (np.array([-3e38, 0, 3e38], "f4"), [0, 0.5, 1]),
        (np.array([-(2**31), 2**31 - 1, 0], "i4"), [0, 1, 0.5]),
        (np.array([[1e12, 1e12 + 1, 1e12 + 4]]), [[0, 0.25, 1]]),
        (np.array([7, 7], "u1"), [0, 0]),
    ],
)
def test_normalize(device, values, expected):
    np.testing.assert_allclose(mesh.normalize(values, device=device), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mesh.voxelize(np.ones((4, 2))), r"shape \(N, 3\)"),
        (lambda: mesh.voxelize(np.full((4, 3), np.nan)), "none of 4 is finite"),
        (lambda: mesh.voxelize(np.ones((0, 3))), "none of 0 is finite"),
        (lambda: mesh.voxelize(cloud(), 16384), "takes 16 TiB"),
        (lambda: mesh.voxelize(cloud(), (8, 8)), "one int or three"),
        (lambda: mesh.voxelize(cloud(), 8.5), "expected an int"),
        (lambda: mesh.voxelize(cloud(), 8, bounds=[[1] * 3, [0] * 3]), "a low corner and then"),
        (lambda: mesh.distance_field(cloud(), 8, 0), "above 0"),
        (lambda: mesh.distance_field(cloud(), 8, np.ones(3)), "max_distance: expected a finite number"),
        (lambda: mesh.normalize([0, np.inf]), "infinite"),
        (lambda: mesh.marching_cubes(mesh.voxelize(cloud(), 8), 0.5, spacing=2), "its own spacing"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(vkc.Error, match=words):
        call()


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e-50), ("f8", 1e50), ("f8", 8e307), ("f4", 2.0**-148)])
def test_normalize_at_any_scale(device, dtype, scale):
    field = (np.array([-2, -1, np.nan, 1, 2]) * scale).astype(dtype)
    np.testing.assert_allclose(mesh.normalize(field, device=device), [0, 0.25, np.nan, 0.75, 1], atol=1e-6)


def test_samples_that_are_equally_far_from_many_points(device):
    """Their searches open every leaf of the tree, which is more turns than lavapipe gives a loop."""
    shell = reference.unit(np.random.default_rng(0).normal(size=(40_000, 3)))
    for points in (shell, np.repeat(shell[:4], 10_000, axis=0)):
        grid = mesh.distance_field(points, 4, bounds=[[-1e-4] * 3, [1e-4] * 3], device=device)
        np.testing.assert_allclose(grid.values, reference.distances(points, places(grid), np.inf), atol=1e-6)


def test_the_widest_band(device):
    points = cloud(3)
    grid = mesh.distance_field(points, 64, 1.99, bounds=[[0] * 3, [4] * 3], device=device)
    np.testing.assert_allclose(grid.values, reference.distances(points, places(grid), 1.99), atol=3e-6)
