"""Slices, transposes, reductions and new arrays, against NumPy's."""

import numpy as np
import pytest
from arrays.comparing import DTYPES, assert_same, edges, numbers, with_numpy_2

pytestmark = with_numpy_2
MOVED = ["u1", "f2", "f4", "i8", "c16", "u1,u2", ">i4"]


def random_array(rng, most_axes):
    shape, dtype = rng.integers(1, 6, rng.integers(1, most_axes + 1)), np.dtype(MOVED[rng.integers(len(MOVED))])
    return np.frombuffer(rng.bytes(shape.prod() * dtype.itemsize), dtype).reshape(shape).copy()


def random_index(rng, shape):
    def bound(size):
        return None if rng.random() < 0.7 else int(rng.integers(-size - 1, size + 2))

    parts = [
        int(rng.integers(size)) if rng.random() < 0.2 else slice(bound(size), bound(size), rng.choice([1, 2, -1, -3]))
        for size in shape
    ]
    parts.insert(rng.integers(len(parts) + 1), None)
    return tuple(parts)


def assert_same_bytes(result, expected):
    assert (result.dtype, result.shape, result.numpy().tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )


def test_slices_are_read_and_written(device):
    rng = np.random.default_rng(1)
    for _ in range(150):
        host = random_array(rng, 6)
        array = device.empty(host.nbytes + 20, "u1").view_at(rng.integers(20), host.shape, host.dtype)
        array[...] = host
        index = random_index(rng, host.shape)
        assert_same_bytes(array[index], host[index])
        host[index] = new = np.frombuffer(rng.bytes(host[index].nbytes), host.dtype).reshape(host[index].shape)
        array[index] = device.array(new) if rng.random() < 0.5 else new
        assert_same_bytes(array, host)


def test_assignments_of_numbers_and_from_the_array_itself(device):
    host = np.arange(24, dtype="i2").reshape(4, 6)
    array = device.array(host)
    for each in (host, array):
        each[:, 1] = -1
        each[::2, 3:] = [7, 8, 9]
        each[::-1] = each
    assert_same(array, host)


def test_what_is_not_contiguous_is_a_copy(one_device):
    array = one_device.zeros((2, 2))
    view, column, transposed = array[1], array[:, 0], array.T
    array += 1
    assert [each.numpy().sum() for each in (view, column, transposed)] == [2, 0, 0]


def test_transposes(device):
    rng = np.random.default_rng(2)
    for host in [*(random_array(rng, 6) for _ in range(60)), np.arange(1024).reshape([2] * 10), np.array(3)]:
        array, order = device.array(host), rng.permutation(host.ndim)
        assert_same_bytes(array.T, host.T)
        assert_same_bytes(array.transpose(order), host.transpose(order))
        assert_same_bytes(array.transpose(*order - host.ndim), host.transpose(order))


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "any", "all"])
def test_reductions(device, name):
    rng = np.random.default_rng(3)
    for dtype in DTYPES * 4:
        shape = tuple(rng.choice([1, 2, 3, 7, 12], rng.integers(5)))
        axis = [None, tuple(np.flatnonzero(rng.random(len(shape)) < 0.5)), -1 if shape else None][rng.integers(3)]
        host, keepdims = numbers(rng, dtype, shape), rng.random() < 0.5
        if name == "mean" or (name == "sum" and dtype.kind == "f"):  # so that the order makes no difference
            host = rng.integers(0, 2, shape).astype(dtype)
        result = getattr(device.array(host), name)(axis, keepdims=keepdims)
        with np.errstate(all="ignore"):
            assert_same(result, getattr(host, name)(axis, keepdims=keepdims), what=f"{dtype} {shape} along {axis}")


@pytest.mark.parametrize("shape", [(1, 20_001, 1), (2, 4100, 3), (3, 150, 37), (5000, 3, 1)])
def test_axes_that_take_several_passes_or_groups(device, shape):
    host = numbers(np.random.default_rng(4), "i4", shape)
    assert_same(device.array(host).sum(1), host.sum(1))
    assert_same(device.array(host).min(1), host.min(1))


@pytest.mark.parametrize("dtype", DTYPES[-3:])
def test_reductions_of_special_floats(device, dtype):
    host = np.stack(np.meshgrid(edges(dtype), edges(dtype)))
    with np.errstate(all="ignore"):
        for name in ("sum", "min", "max", "all"):
            np.testing.assert_array_equal(getattr(device.array(host), name)(0), getattr(host, name)(0), strict=True)


def test_sums_in_another_dtype_and_of_nothing(one_device):
    host = np.array([[100.7, 100.7, 0.5], [0.5, 0, 0]], "f4")
    for source, dtype in [("f4", "f8"), ("f4", "i2"), ("f4", "f2"), ("f4", "?"), ("i4", "i1"), ("u1", "f4")]:
        assert_same(one_device.array(host.astype(source)).sum(1, dtype), host.astype(source).sum(1, dtype))
    assert_same(one_device.ones(5000, "f2").sum(), np.float16(5000))  # a half stops counting at 2,048
    empty = np.zeros((3, 0), "i2")
    for name, axis in [("sum", 1), ("sum", 0), ("max", 0), ("any", None), ("all", 1)]:
        assert_same(getattr(one_device.array(empty), name)(axis), getattr(empty, name)(axis))
    assert np.isnan(one_device.array(empty).mean().numpy())


def test_ones_and_full(device):
    assert_same(device.ones((2, 3)), np.ones((2, 3), "f4"))
    for dtype in [*DTYPES, "c8", ">i2"]:
        assert_same(device.ones(7, dtype), np.ones(7, dtype))
    for value, dtype in [(3, None), (-0.0, None), (True, None), (np.int8(-3), None), (2.0, "u2"), ([1, 2, 3], "f2")]:
        assert_same(device.full((2, 3), value, dtype), np.full((2, 3), value, dtype))
    assert_same(device.full((2, 3), device.arange(3), "f4"), np.full((2, 3), range(3), "f4"))


def test_arange(device):
    for arguments in [(5,), (0,), (3, 1), (10, -10, -3), (2**40, 2**41, 2**37), (0.1, 9, 0.3), (1, 0, -0.125), (2.5,)]:
        assert_same(device.arange(*arguments), np.arange(*arguments))
    for dtype in DTYPES[1:]:
        assert_same(device.arange(100, 3, -7, dtype), np.arange(100, 3, -7).astype(dtype))
        assert_same(device.arange(0.3, 99, 1.7, dtype), np.arange(0.3, 99, 1.7, dtype))
