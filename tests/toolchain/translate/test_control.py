"""The corpus: functions, loops, switches and names."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

N = 64


def test_functions(run):
    def row(i, value):
        width = 0 if i & 1 else max(4, value) - min(-4, value)
        factor = next((prime for prime in (2, 3, 5, 7, 11, 13) if value % prime == 0), -1)
        calls = 1 + (value > 0) + 10 * (value > 5)
        return [
            width,
            i & 1 or abs(value) > 4,
            2 + 3 * (1 + 3 * value) - value,
            factor,
            value + 10,
            calls + 2 + i % 2 * 2,
        ]

    x = np.arange(N, dtype="i4") * 7 % 45 - 20
    result = run("functions", N, x=x, y=np.zeros((N, 6), "i4"))
    assert_array_equal(result.y, [row(i, value) for i, value in enumerate(x.tolist())])


def loops(n):
    value, steps, a, b, total, k = n + 1, 0, 0, 1, 0, 0
    while value != 1:
        value, steps = 3 * value + 1 if value & 1 else value // 2, steps + 1
    for turn in range(n):
        a, b = b, a + (turn & 1)
    while k == 0 or (k < n and total < 50):
        k += 1
        total += k if k % 3 else 0
    found, total = [steps, a * 100 + b, total, k - 1], 0
    for row in range(4):
        for column in range(1, n + 1):
            total += row * column * (column != row)
            if total > 300:
                return [*found, -total, 0]
    return [*found, total, 1]


def test_loops(run):
    result = run("loops", N, x=np.arange(N, dtype="i4"), y=np.zeros((N, 6), "i4"))
    assert_array_equal(result.y, [loops(n) for n in range(N)])


def search(n):
    total, k = 0, 0
    while k < 9:
        case = (n + k) & 3
        if case == 1 and k > 5:
            return -total
        total += (0, 10 + min(k, 2), 10 + min(k, 2), 10)[case]
        k += 2 if n > 3 and k > 2 else 1
    return total


def test_switches(run):
    x = np.arange(N, dtype="i4") % 13 - 3
    expected = []
    for i, n in enumerate(x.tolist()):
        rest = 0 if i > 31 else 12
        expected.append([{-2: 3 + rest, 7: 2 + rest, 1: 2 + rest, 3: 8, 4: 0, 5: 99}.get(n, 12), search(n)])
    assert_array_equal(run("switches", N, x=x, y=np.zeros((N, 2), "i4")).y, expected)


def test_names(run):
    result = run("names", N, push=10, **{"global": np.arange(N, dtype="i4")})
    assert_array_equal(getattr(result, "global"), np.arange(N) + 30 + 3 + 2 + 7 + 5)


def test_counters_outlive_their_loops(run):
    i = np.arange(32)
    result = run("counters", 32, x=np.arange(N, dtype="u4") % 5, y=np.zeros((32, 4), "u4"))
    assert_array_equal(result.y.T, [-i % 5, (-i - 1) % 5, (-i - 2) % 5, 31 - i])


def test_escape_times_outlive_a_barrier(run):
    kinds = np.arange(64) % 5
    x = np.array([[3, 0], [0, 1], [1, 0], [0.5, 0], [-1, 0]], "f4")[kinds]
    turns = np.array([1, 20, 2, 5, 20])[kinds]
    assert_array_equal(run("escape", 64, x=x, y=np.zeros(64, "f4")).y, 100 * turns[::-1] + turns)


@pytest.mark.parametrize("way", range(5), ids=["if", "continue", "return", "switch", "else"])
def test_barriers_that_a_group_may_skip(run, way):
    x, lanes = np.array([1, 1, 0, 1, 0], "u4"), np.arange(64)
    expected = sum(lanes * (lanes - 1) // 2 + lanes * turn for turn in np.flatnonzero(x))
    assert_array_equal(run("skipped_barriers", 64, {"WAY": way}, x=x, y=np.zeros(64, "u4")).y, expected)


def early_exit(way, i, n, turns):
    """What invocation `i` of early_exits.comp writes, or 0 if it returns before that."""
    other, stays = i ^ 15, i < n
    if way == "return":
        return (other * 10 + 1) * stays if turns else 0
    if way == "continue":
        taken = [turn for turn in range(turns) if turn != 1]
        return sum(other + turn for turn in taken) * stays * 10 + len(taken)
    if way == "switch":
        return (other + 100 * stays) * 10 + 1 if turns == 3 else 0
    if way == "function":
        return other * turns * stays * 10 + turns
    if way == "break":
        taken = [(outer, turn) for outer in range(turns) for turn in range(outer + 1)]
        return sum(other + turn for outer, turn in taken if turn < outer or stays or i % 2 == 0) * 10 + len(taken)
    return (sum(i * (other + turn) for turn in range(turns)) * 10 + turns) * stays


EXITS = ["return", "continue", "switch", "function", "break", "after a loop"]


@pytest.mark.parametrize("way", EXITS)
def test_only_some_leave_a_stretch_with_barriers(run, way):
    for n, turns in [(20, 3), (16, 3), (5, 1), (20, 0)]:
        result = run("early_exits", 32, {"WAY": EXITS.index(way)}, y=np.zeros(32, "u4"), n=n, turns=turns)
        assert_array_equal(result.y, [early_exit(way, i, n, turns) for i in range(32)])
