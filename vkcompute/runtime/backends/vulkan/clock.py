"""Timestamps on the device."""

import time

from vkcompute.base.interrupts import Loans
from vkcompute.runtime.backend import Copy, Fill, Launch, TextureCopy
from vkcompute.runtime.backends.vulkan.api import check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.physical import PhysicalDevice
from vkcompute.runtime.backends.vulkan.queue import Query, Queue

_QUERIES_A_POOL = 64


class Timestamp:
    def __init__(self, query: Query, serial: int) -> None:
        self.query, self.serial = query, serial


class Clock:
    """A queue that has no timestamps is waited for instead, and the host's clock is read."""

    def __init__(self, device: LogicalDevice, physical: PhysicalDevice, queue: Queue) -> None:
        self._device, self._physical, self._queue = device, physical, queue
        self._unused: list[Query] = []
        self._lent: Loans[Query] = Loans()

    def mark(self) -> Timestamp | float:
        if not self._physical.timestamp_bits:
            self._queue.wait()
            return time.perf_counter()
        query = self._lent.take_back() or self._new_query()
        timestamp = Timestamp(query, self._queue.timestamp(*query))
        self._lent.lend(query, timestamp)
        return timestamp

    def add_timed(self, command: Launch | Copy | TextureCopy | Fill) -> tuple[Timestamp, Timestamp]:
        """Queue a command between two timestamps, on a queue that has those."""
        start, end = (Timestamp(self._lent.take_back() or self._new_query(), 0) for _ in range(2))
        start.serial = end.serial = self._queue.add_timed(command, start.query, end.query)
        self._lent.lend(start.query, start)
        self._lent.lend(end.query, end)
        return start, end

    def _new_query(self) -> Query:
        if not self._unused:
            info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_QUERIES_A_POOL)
            pool = self._device.create(self, "QueryPool", info)
            self._unused = [(pool, index) for index in range(_QUERIES_A_POOL)]
        return self._unused.pop()

    def elapsed_ms(self, start: Timestamp | float, end: Timestamp | float) -> float:
        if not isinstance(start, Timestamp) or not isinstance(end, Timestamp):
            return (end - start) * 1e3  # type: ignore[operator]
        self._queue.wait(end.serial)
        ticks = (self._ticks(end) - self._ticks(start)) % (1 << self._physical.timestamp_bits)
        return ticks * self._physical.tick_ns / 1e6

    def _ticks(self, timestamp: Timestamp) -> int:
        ticks = ffi.new("uint64_t*")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        result = lib.vkGetQueryPoolResults(self._device.handle, *timestamp.query, 1, 8, ticks, 8, flags)
        check(result, "vkGetQueryPoolResults")
        return ticks[0]
