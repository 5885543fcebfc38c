"""Work from NumPy to NumPy in strips."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkcompute.base import hostcopy
from vkcompute.runtime import host_pool, strips
from vkcompute.runtime.stream import Stream
from vkcompute.runtime.strips import Strip, run_strips

HOST = np.arange(6 << 16, dtype="u4").reshape(6, -1)


def swapped(first, second):
    return second.copy(), first.copy()


def swap_rows(device, sources, results):
    run_strips(device, (Strip(rows[:2], swapped, rows[2:]) for rows in zip(*sources, *results, strict=True)))
    assert_array_equal(results[::-1], sources)


@pytest.fixture(params=["through a window", "through staging"])
def card(request, with_a_bus, monkeypatch):
    monkeypatch.setattr(host_pool, "_SLOWEST_WINDOW", 1)
    if request.param == "through staging":
        with_a_bus._stream.host_pool.window = None
    elif with_a_bus.api != "vulkan":
        pytest.skip("only Vulkan maps a card's memory")
    return with_a_bus


def pooled(device):
    return [device.host_array(HOST.shape, "u4") for _ in range(2)]


def test_the_host_waits_for_no_strip_before_it_starts_the_next(card, monkeypatch):
    monkeypatch.setattr(hostcopy, "_BYTES_A_THREAD", 1 << 16)
    monkeypatch.setattr(Stream, "read", None)
    if card._stream.host_pool.window:
        monkeypatch.setattr(Stream, "write", None)
    for turn in range(3):
        swap_rows(card, [HOST + turn, ~HOST], pooled(card))
    assert card.memory_used == 0


def test_arrays_of_any_layout_and_in_any_memory(card):
    strided, source = card.host_array(HOST.shape[::-1], "u4").T, pooled(card)[0]
    source[...] = ~HOST
    swap_rows(card, [HOST[:, ::-1], ~HOST], [np.empty_like(HOST), strided])
    swap_rows(card, [HOST[:, ::-1], source], pooled(card))


@pytest.mark.parametrize("together", [0.5, 1, 2, 4])
def test_strips_that_do_not_all_fit_the_window(card, monkeypatch, together):
    monkeypatch.setattr(host_pool, "WINDOW_BYTES", int(together * 2 * HOST[0].nbytes))
    swap_rows(card, [HOST, ~HOST], pooled(card))


def test_threads_take_turns_at_the_window(card):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda turn: swap_rows(card, [HOST + turn, ~HOST], pooled(card)), range(12)))


def test_a_window_that_is_slow_to_write_is_not_used(with_a_bus, monkeypatch):
    monkeypatch.setattr(host_pool, "_SLOWEST_WINDOW", math.inf)
    assert strips.strip_bytes(with_a_bus, [HOST] * 2) == strips._THROUGH_STAGING


def test_a_device_without_a_bus_takes_them_in_turn(device):
    swap_rows(device, [HOST, ~HOST], [np.empty_like(HOST), np.empty_like(HOST)])
