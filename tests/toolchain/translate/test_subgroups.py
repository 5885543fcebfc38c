"""The corpus: subgroup operations. Each shader reports its subgroup and lane, since devices cut groups as they like."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

N = 128


def subgroups(y):
    """The invocations of each subgroup, in the order of their lanes."""
    keys = np.arange(N) // 64 * 64 + y[:, 0]
    found = [np.flatnonzero(keys == key) for key in np.unique(keys)]
    found = [members[np.argsort(y[members, 1])] for members in found]
    for members in found:
        assert_array_equal(y[members, 1], np.arange(len(found[0])))
    return found


def columns(*values):
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def test_votes(run, rng):
    x = rng.integers(0, 2 ** rng.integers(1, 20, N)).astype("u4")
    x[64:96] = 4
    y = run("subgroup_votes", N, x=x, y=np.zeros((N, 16), "u4")).y
    while (x > 9).any():
        x = np.where(x > 9, x // 2, x)
    for members in subgroups(y):
        value, lane = x[members].astype("i8"), np.arange(len(members))
        odd, is_positive = value & 1, value > 0
        votes = [lane == 0, odd.any(), is_positive.all(), len(set(is_positive)) == 1]
        counts = [(odd << lane)[:32].sum(), odd.sum(), odd.cumsum(), odd.cumsum() - odd]
        ends = np.flatnonzero(odd)[[0, -1]] if odd.any() else (99, 99)
        rest = [odd + 2 * odd[0], 11 * value[0], odd.sum() - odd.cumsum(), 64 // len(members)]
        assert_array_equal(y[members, 2:], columns(*votes, *counts, *ends, *rest))


def test_shuffles(run, rng):
    x = rng.normal(size=N).astype("f4")
    y = run("subgroup_shuffles", N, x=x, y=np.zeros((N, 8), "f4")).y
    for members in subgroups(y):
        value, lane = x[members], np.arange(len(members))
        expected = [
            value[::-1],
            -value[::-1],
            value[lane ^ len(lane) // 2],
            [0, *value[:-1]],
            [*value[1:], 0],
            value[-1],
        ]
        assert_array_equal(y[members, 2:], columns(*expected))


@pytest.mark.parametrize("limit", [100, 10], ids=["all lanes", "some lanes"])
def test_arithmetic(run, rng, limit):
    x = rng.integers(-50, 50, N, "i4")
    y = run("subgroup_arithmetic", N, x=x, y=np.zeros((N, 13), "i4"), limit=limit).y
    for members in subgroups(y):
        assert_array_equal(y[members, 12], len(members))
        active = members[x[members] < limit]
        if len(value := x[active]):
            sums = [value.sum(), value.cumsum(), value.cumsum() - value, (value | 1).prod(dtype="i4")]
            least = np.minimum.accumulate([2**31 - 1, *value[:-1]])
            extremes = [least, value[value.view("u4").argmax()], np.maximum.accumulate(value)]
            logic = [np.bitwise_and.accumulate([-1, *value[:-1]]), np.bitwise_or.reduce(value), (value > 0).sum() & 1]
            assert_array_equal(y[active, 2:12], columns(*sums, *extremes, *logic))


def test_clusters(run, rng):
    x = rng.integers(-50, 50, N, "i4")
    y = run("subgroup_clusters", N, x=x, y=np.zeros((N, 7), "i4")).y
    for members in subgroups(y):
        value, lane = x[members], np.arange(len(members))
        sums = value.reshape(-1, 4).sum(axis=1).repeat(4)
        assert_array_equal(y[members, 2:], columns(sums, value[lane & ~3 | 2], *(value[lane ^ by] for by in (1, 2, 3))))
