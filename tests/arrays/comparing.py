"""Seeded operands, and holding results against NumPy's."""

import numpy as np
import pytest

import vkcompute as vkc

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
with_numpy_2 = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="the rules are NumPy 2.1's")


def edges(dtype):
    """The numbers at which something is likely to go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        tiny = limits.smallest_normal
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 100, limits.smallest_subnormal, tiny / 3, tiny, limits.max, np.inf, np.nan]
        return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])
    limits = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, 8, limits.bits - 1, limits.bits, limits.max - 1, limits.max]
    return np.array(near + [-1, -2, -7, limits.min + 1, limits.min] * (dtype.kind == "i"), dtype)


def numbers(rng, dtype, shape):
    """Half are of everyday sizes, and half are any bits at all."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    anything = np.frombuffer(rng.bytes(np.prod(shape, dtype=int) * dtype.itemsize), dtype).reshape(shape)
    everyday = rng.normal(0, 5, shape)
    return np.where(rng.random(shape) < 0.5, anything, (abs(everyday) if dtype.kind == "u" else everyday).astype(dtype))


def pairs(rng, first, second, count):
    """Each two edges, and then so many random pairs."""
    grid = np.meshgrid(edges(first), edges(second))
    return [np.concatenate([each.ravel(), numbers(rng, each.dtype, count)]) for each in grid]


def assert_same(result, expected, places=0, what=""):
    """In dtype, shape and content, but for so many units in the last place of a float. Zeros must have their sign."""
    assert isinstance(result, vkc.Array), what
    got, expected = result.numpy(), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), what
    is_right = got == expected
    if got.dtype.kind == "f":
        with np.errstate(all="ignore"):
            unit = np.spacing(np.minimum(abs(expected), np.nextafter(np.finfo(got.dtype).max, 0, dtype=got.dtype)))
            is_right |= abs(got.astype(float) - expected) <= places * unit.astype(float)
        is_right = is_right & (np.signbit(got) == np.signbit(expected)) | np.isnan(got) & np.isnan(expected)
    wrong = np.flatnonzero(~is_right)[:4]
    assert not wrong.size, f"{what}: at {wrong}, got {got.flat[wrong]!r}, expected {expected.flat[wrong]!r}"
