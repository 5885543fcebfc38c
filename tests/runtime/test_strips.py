"""Work from NumPy to NumPy in strips, with its transfers aside from its kernels."""

from types import SimpleNamespace

import numpy as np
import pytest
from copying import with_copy_queues
from numpy.testing import assert_array_equal

from vkcompute.base import hostcopy
from vkcompute.runtime import strips
from vkcompute.runtime.backends.vulkan import physical
from vkcompute.runtime.strips import Strip, run_strips

HOST = np.arange(6 << 16, dtype="u4").reshape(6, -1)


def swapped(first, second):
    return second.copy(), first.copy()


def swap_rows(device, sources, results):
    run_strips(device, (Strip(rows[:2], swapped, rows[2:]) for rows in zip(*sources, *results, strict=True)))
    assert_array_equal(results[::-1], sources)


def note_transfers(device, monkeypatch):
    """A letter for each transfer aside, up or down."""
    letters, backend = [], device._stream._backend
    start = backend.start_aside
    monkeypatch.setattr(backend, "start_aside", lambda *given: letters.append("du"[given[2]]) or start(*given))
    return letters


@pytest.mark.parametrize("queues", [0, 1, 2])
def test_each_strip_is_under_way_before_the_next_goes_up(with_a_bus, monkeypatch, queues):
    monkeypatch.setattr(hostcopy, "_PIECE_BYTES", 1 << 16)
    with_copy_queues(with_a_bus, queues, monkeypatch)
    letters = note_transfers(with_a_bus, monkeypatch)
    for turn in range(3):
        with_a_bus.zeros(HOST.shape).copy()  # pending, on memory that the strips may get
        swap_rows(with_a_bus, [HOST + turn, ~HOST], [with_a_bus.host_array(HOST.shape, "u4") for _ in range(2)])
    assert "".join(letters) == "uudd" * 18
    assert with_a_bus.memory_used == 0


def test_arrays_of_any_layout_and_in_any_memory(with_a_bus, monkeypatch):
    with_copy_queues(with_a_bus, 2, monkeypatch)
    pooled = with_a_bus.host_array(HOST.shape, "u4")
    pooled[...] = ~HOST
    strided = with_a_bus.host_array(HOST.shape[::-1], "u4").T
    swap_rows(with_a_bus, [HOST[:, ::-1], pooled], [np.empty_like(HOST), strided])


def test_a_full_pool_leaves_the_strips_to_staging(with_a_bus, monkeypatch):
    with_a_bus._stream.host_pool.most_bytes = 0
    letters = note_transfers(with_a_bus, monkeypatch)
    swap_rows(with_a_bus, [HOST, ~HOST], [np.empty_like(HOST), np.empty_like(HOST)])
    assert not letters


@pytest.mark.parametrize("together", [0.5, 1, 2, 4])
def test_only_so_many_strips_are_under_way_together(with_a_bus, monkeypatch, together):
    strip_bytes = 4 * HOST[0].nbytes
    monkeypatch.setattr(strips, "_MOST_BYTES", together * strip_bytes)
    swap_rows(with_a_bus, [HOST, ~HOST], [with_a_bus.host_array(HOST.shape, "u4") for _ in range(2)])
    assert with_a_bus._stream.pool.peak == max(together, 1) * strip_bytes


def test_a_device_without_a_bus_takes_them_in_turn(device):
    swap_rows(device, [HOST, ~HOST], [np.empty_like(HOST), np.empty_like(HOST)])


@pytest.mark.parametrize(
    ("families", "expected"),
    [
        ([(15, 16), (12, 2), (14, 8)], [(1, 0), (1, 1)]),
        ([(7, 1), (6, 4), (44, 3), (4, 1)], [(3, 0)]),  # the third decodes video
        ([(15, 1), (14, 4)], []),
    ],
)
def test_copy_queues_are_those_that_do_nothing_else(families, expected):
    listed = [SimpleNamespace(queueFlags=flags, queueCount=count) for flags, count in families]
    assert physical._copy_queues(listed) == expected
