"""The work of a search among points that repeat, and searches that pause."""

import numpy as np
import pytest

from vkcompute import primitives
from vkcompute.primitives import tree

TURNS = 4  # a launch, so that the launches count the turns of the longest walk


@pytest.fixture
def launches(monkeypatch, only_form):
    """Makes every device pause its searches, and lists the launches."""
    made, until_ended = [], tree.Tree._until_ended
    only_form("primitives/knn", "pausing")
    monkeypatch.setattr(tree, "_TURNS", TURNS)
    monkeypatch.setattr(tree, "_HEAP_TURNS", TURNS)
    monkeypatch.setattr(
        tree.Tree, "_until_ended", lambda *arguments: (made.append(1) or each for each in until_ended(*arguments))
    )
    return made


def by_brute_force(points, targets, k):
    squares = ((targets[:, None].astype("f8") - points) ** 2).sum(axis=2)
    return np.argsort(squares, kind="stable")[:, :k]


REPEATS = {
    "one place": lambda rng, count: np.full((count, 3), 0.1),
    "corners": lambda rng, count: rng.integers(2, size=(count, 3)) * 1.0,
    "a few places": lambda rng, count: rng.random((5, 3))[rng.integers(5, size=count)] + [5e5, 4e6, 0],
    "in blocks": lambda rng, count: np.repeat(rng.random((4, 2)), count // 4, axis=0),
    "a lattice": lambda rng, count: rng.integers(12, size=(count, 2)) * 1.0,
    "among others": lambda rng, count: np.where(rng.random((count, 1)) < 0.5, 0.3, rng.random((count, 3))),
    "nearer than float32 tells": lambda rng, count: (
        rng.integers(3, size=(count, 1)) * 0.7 + rng.integers(3, size=(count, 3)) * 2.0**-32
    ),
}


@pytest.mark.parametrize(("dtype", "k"), [("f4", 12), ("f8", 12), ("f4", 70)])
@pytest.mark.parametrize("kind", REPEATS)
def test_repeats_cost_few_turns_and_the_first_win(device, launches, kind, dtype, k):
    """There are 5,000 leaves, and a turn opens at most one."""
    rng = np.random.default_rng(0)
    points = REPEATS[kind](rng, 40_000).astype(dtype)
    on, steps = points[::4000], rng.normal(size=(10, points.shape[1]))
    targets = np.vstack([on, on + 0.5, on + steps * 1e-9, on + steps, on + steps * 1e9]).astype(dtype)
    distance, index = primitives.knn(points, targets, k, device=device)
    assert len(launches) * TURNS < 100 + 3 * k
    nearest = by_brute_force(points, targets, k)
    np.testing.assert_allclose(distance, np.linalg.norm(points[nearest] - targets[:, None], axis=2), 1e-6, 1e-14)
    assert np.array_equal(index[:10], nearest[:10])
    for found in index:  # of each place that it takes, a target has the first points
        for place in np.unique(points[found], axis=0):
            taken = found[(points[found] == place).all(axis=1)]
            assert np.array_equal(taken, np.flatnonzero((points == place).all(axis=1))[: len(taken)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_clusters_within_clusters_cost_few_turns(device, launches, dtype):
    """Seven scales are more than three rounds of the sort can order, and only a CPU driver takes more."""
    rng = np.random.default_rng(0)
    points = (rng.random((40_000, 3)) * 1e-4 ** rng.integers(-3, 4, size=(40_000, 1))).astype(dtype)
    index = primitives.knn(points, points[:50], 12, device=device).index
    assert device.is_gpu or len(launches) * TURNS < 400
    assert np.array_equal(index, by_brute_force(points, points[:50], 12))


def test_launches_do_not_grow_with_the_points(device, launched):
    points = REPEATS["corners"](np.random.default_rng(0), 100_000)
    primitives.knn(points, points[:100], 12, device=device)
    assert sum("knn" in name for name in launched) == 1


@pytest.mark.parametrize("k", [12, 70])
@pytest.mark.parametrize("size", [1, 1e-24])
def test_a_recording_has_launches_for_the_longest_walk(device, launches, k, size):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 900)
    ring = (np.c_[np.cos(angles), np.sin(angles)] * np.linspace(1, 0.999, 900)[:, None] * size).astype("f4")
    with device.record() as steps:
        found = primitives.knn(device.array(ring), device.zeros((1, 2)), k)
    steps.run()
    assert found.index.numpy()[0].tolist() == list(range(899, 899 - k, -1))
