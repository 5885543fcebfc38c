"""Numbers whose squares, or which themselves, lie past the range of float32."""

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute import primitives

RNG = np.random.default_rng(0)
CLOUD, AIMS = RNG.normal(size=(2000, 3)), RNG.normal(size=(50, 3))


def assert_nearest(found, points, targets, k, reach=np.inf):
    distance, index = map(np.asarray, found)
    distances = np.hypot.reduce(targets[:, None].astype("f8") - points, axis=2)
    expected = np.sort(distances)[:, :k]
    expected[expected > reach] = np.inf
    step = 1.5e-45 if distance.dtype == "f4" else 5e-324  # between two denormals
    np.testing.assert_allclose(distance, expected, rtol=1e-6, atol=step)
    np.testing.assert_allclose(
        np.where(index < 0, np.inf, np.take_along_axis(distances, index, 1)), expected, rtol=1e-6
    )


@pytest.mark.parametrize("reach", [None, 0.25])
@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        *(("f4", size) for size in (1e-42, 1e-24, 1e19, 1e37)),
        *(("f8", size) for size in (1e-310, 1e-200, 1e-24, 1e300)),
    ],
)
def test_knn_on_the_host(device, dtype, size, reach):
    points, targets = (CLOUD * size).astype(dtype), (AIMS * size).astype(dtype)
    found = primitives.knn(points, targets, 12, max_distance=reach and reach * size, device=device)
    assert_nearest(found, points, targets, 12, (reach or np.inf) * size)
    assert found.distance.dtype == ("f4" if 1e-30 < size < 1e38 else "f8")


@pytest.mark.parametrize(("k", "reach"), [(12, None), (12, 0.25), (70, None)])
@pytest.mark.parametrize("exponent", [-140, -126, -80, -50, 62, 120])
def test_knn_on_the_device(device, exponent, k, reach):
    points, targets = (np.ldexp(each, exponent).astype("f4") for each in (CLOUD, AIMS))
    reach = reach and reach * 2.0**exponent
    with device.record() as steps:
        found = primitives.knn(device.array(points), device.array(targets), k, max_distance=reach)
    steps.run()
    assert_nearest(found, points, targets, k, reach or np.inf)


@pytest.mark.parametrize("is_on_device", [False, True])
def test_knn_at_every_scale_at_once(device, is_on_device):
    """Clusters of 8 within each other, so that one target's neighbours are of two scales."""
    points = (CLOUD[:72, :2] * np.repeat(np.logspace(-43, 37, 9), 8)[:, None]).astype("f4")
    given = device.array(points) if is_on_device else points
    assert_nearest(primitives.knn(given, given, 12, device=device), points, points, 12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("others", [1, 1900])
def test_a_tiny_cluster_beside_other_points(device, dtype, others):
    points = np.vstack([CLOUD[others:] * 1e-24, CLOUD[:others] + 9]).astype(dtype)
    targets = np.vstack([points[::40], AIMS * 1e-24, AIMS * 1e6]).astype(dtype)
    assert_nearest(primitives.knn(points, targets, 12, device=device), points, targets, 12)


@pytest.mark.parametrize(("dtype", "size", "far"), [("f4", 1e-24, 1), ("f4", 1, 1e30), ("f8", 1e-200, 1e200)])
def test_targets_far_from_the_points(device, dtype, size, far):
    points, targets = (CLOUD * size).astype(dtype), (AIMS * far).astype(dtype)
    assert_nearest(primitives.knn(points, targets, 12, device=device), points, targets, 12)


def test_what_knn_refuses(one_device):
    points = np.vstack([CLOUD * 1e-200, [1, 1, 1]])
    with pytest.raises(vkc.ArgumentError, match="too near to measure beside a coordinate of 1;"):
        primitives.knn(points, points, 12)
    assert primitives.knn(points[-2:], points[-2:], 12).index[:, 0].tolist() == [0, 1]  # one tiny point does no harm
    with pytest.raises(vkc.ArgumentError, match="past the range of the points' float32"):
        primitives.knn(one_device.zeros((4, 3)), AIMS * 1e50, 12)
    with pytest.raises(vkc.ArgumentError, match=r"within ±8.5e\+37"):
        primitives.knn(np.full((4, 3), 3e38, "f4"), AIMS, 12)


def test_sums_keep_denormals(device):
    """Whole multiples of the least float32 add up exactly, in any order."""
    steps = np.random.default_rng(0).integers(-3000, 5000, 9000)
    values = np.ldexp(steps, -149).astype("f4")
    assert primitives.reduce(values, device=device) == np.ldexp(steps.sum(), -149)
    assert np.array_equal(primitives.scan(values, device=device), np.ldexp(steps.cumsum(), -149))
    assert primitives.reduce(values, "max", device=device) == values.max()
    assert np.array_equal(primitives.sort(values, device=device), np.sort(values))


@pytest.mark.parametrize(
    ("dtype", "size", "result"),
    [
        ("f4", 1e-42, "c16"),
        ("c8", 1e-35, "c8"),
        ("f4", 1e30, "c8"),
        ("f8", 1e-200, "c16"),
        ("c16", 1e200, "c16"),
    ],
)
@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_transforms_on_the_host(device, name, dtype, size, result):
    grid = (np.random.default_rng(0).normal(size=(48, 32)) * size).astype(dtype).T
    found, expected = getattr(primitives, name)(grid, device=device), getattr(np.fft, f"{name}n")(grid.astype("c16"))
    assert found.dtype == result and np.abs(found - expected).max() < 1e-6 * np.abs(expected).max()


def test_transforms_on_the_device(device):
    grid = np.random.default_rng(0).random((48, 32))
    for name, size in (("fft", 1e-40), ("ifft", 1e37)):
        narrow = (grid * size).astype("f4")
        found, expected = (
            getattr(primitives, name)(device.array(narrow)),
            getattr(np.fft, f"{name}n")(narrow.astype("f8")),
        )
        assert np.abs(found.numpy() - expected).max() < 1e-6 * np.abs(expected).max()
    with pytest.raises(vkc.ArgumentError, match="too large for its floats"):
        primitives.fft(device.array(narrow))
