import numpy as np
import pytest
from scipy.spatial import KDTree

import vkcompute as vkc
from vkcompute import primitives
from vkcompute.primitives.tree import curve_order


def assert_as_scipy(device, points, targets, k):
    distance, index = primitives.knn(points, targets, k, device=device)
    expected = KDTree(points).query(targets, range(1, k + 1))[0]
    np.testing.assert_allclose(distance, expected, rtol=1e-6)
    np.testing.assert_allclose(
        np.linalg.norm(points[index].astype("f8") - targets[:, None], axis=2), expected, rtol=1e-6
    )
    assert (np.diff(np.sort(index), axis=1) > 0).all()


@pytest.mark.parametrize(("count", "axes", "k"), [(1, 2, 1), (12, 3, 12), (65, 1, 12), (40000, 2, 12), (5000, 3, 70)])
def test_uniform_points(device, count, axes, k):
    rng = np.random.default_rng(count)
    assert_as_scipy(device, rng.random((count, axes), "f4"), rng.normal(0.5, 0.5, (700, axes)).astype("f4"), k)


def test_float64_keeps_its_precision(device):
    rng = np.random.default_rng(0)
    sites = rng.random((30, 3)) * 1e5 + [5e5, 4e6, 0]
    points = np.repeat(sites, 100, axis=0) + rng.normal(0, 0.01, (3000, 3))
    assert_as_scipy(device, points, points[::3] + 0.001, 12)


def test_ties_go_to_the_first_point(device):
    lattice = np.random.default_rng(0).integers(0, 12, (3000, 2)).astype("f4")
    squares = ((lattice[:200, None] + 0.5 - lattice) ** 2).sum(axis=2)
    for k in (12, 70):
        index = primitives.knn(lattice, lattice[:200] + 0.5, k, device=device).index
        assert np.array_equal(index, np.argsort(squares, kind="stable")[:, :k])


def test_a_target_that_is_as_far_from_all_points(device):
    points = np.random.default_rng(0).normal(size=(300_000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[np.argsort(points[:, 0])[::30_000]] *= 0.9999
    assert_as_scipy(device, points.astype("f4"), np.zeros((1, 3), "f4"), 12)


@pytest.mark.parametrize("k", [12, 32, 256])
def test_targets_near_the_centre_of_a_ring(device, k):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 16384)
    targets = rng.normal(size=(192, 2)) * np.repeat([1e-6, 1e-4, 1e-2], 64)[:, None]
    assert_as_scipy(device, np.c_[np.cos(angles), np.sin(angles)].astype("f4"), targets.astype("f4"), k)


def test_missing_neighbours(device):
    points = np.array([[0, 0], [3, 4], [9, 9]], "f4")
    distance, index = primitives.knn(points, points, 12, max_distance=5, device=device)
    assert index[0].tolist() == [0, 1] + [-1] * 10 and distance[0].tolist() == [0, 5] + [np.inf] * 10
    assert primitives.knn(points, points[:0], 12, device=device).index.shape == (0, 12)


def test_on_the_device_nan_is_nobodys_neighbour(device):
    points = np.random.default_rng(0).random((100, 2), "f4")
    points[::2] = [np.nan, np.inf]
    with device.record() as steps:
        found = primitives.knn(on_device := device.array(points), on_device, 12)
    steps.run()
    assert (found.index.numpy()[::2] == -1).all()
    assert np.array_equal(found.index.numpy()[1::2], 2 * KDTree(points[1::2]).query(points[1::2], 12)[1] + 1)


def test_targets_go_in_pieces(device, reopened):
    points = np.random.default_rng(0).random((3000, 2), "f4")
    assert_as_scipy(reopened(device, binding_bytes=1 << 16), points, points, 12)


@pytest.mark.parametrize("axes", [2, 3])
def test_the_curve_steps_from_cell_to_neighbouring_cell(device, axes):
    cells = np.random.default_rng(0).permutation(np.indices((16,) * axes).reshape(axes, -1).T).astype("f4")
    order = curve_order(device.array(cells), axes, 1).numpy()
    assert (np.abs(np.diff(cells[order], axis=0)).sum(axis=1) == 1).all()


def test_clusters_beside_a_far_outlier_are_still_put_in_order(device):
    rng = np.random.default_rng(0)
    points = np.repeat(rng.random((4, 3)), 5000, axis=0) + rng.random((20000, 3)) * 1e-4
    points = np.vstack([rng.permutation(points), [1e15] * 3]).astype("f4")
    steps = np.linalg.norm(np.diff(points[curve_order(device.array(points), 3, 3).numpy()], axis=0), axis=1)
    assert np.median(steps) < 1e-5  # a random order within a cluster gives 7e-5


@pytest.mark.parametrize(
    ("points", "targets", "k", "words"),
    [
        (np.ones((4, 4)), np.ones((4, 4)), 1, r"expected shape \(N, 2\)"),
        (np.ones((4, 2)), np.ones((4, 3)), 1, "expected 2 columns"),
        (np.ones((0, 2)), np.ones((4, 2)), 1, "at least one"),
        (np.ones((4, 2)), [[0, 0], [1, np.nan]], 1, "targets: expected finite numbers .* in row 1"),
        (np.ones((4, 2)), np.ones((4, 2)), 0, "k: expected 1 to 256"),
    ],
)
def test_bad_calls(points, targets, k, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        primitives.knn(points, targets, k)
