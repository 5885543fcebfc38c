"""Timestamps on the device."""

import time
from collections import deque

from vkcompute.runtime.vulkan.api import NULL, Handle, check, create, ffi, lib, vk
from vkcompute.runtime.vulkan.physical import PhysicalDevice
from vkcompute.runtime.vulkan.queue import Queue

_QUERIES_A_POOL = 64
Query = tuple[Handle, int]


class Timestamp:
    def __init__(self, query: Query, serial: int, spare: deque[Query]) -> None:
        self.query, self.serial, self._spare = query, serial, spare

    def __del__(self) -> None:
        self._spare.append(self.query)


class Clock:
    """A queue that has no timestamps is waited for instead, and the host's clock is read."""

    def __init__(self, device: Handle, physical: PhysicalDevice, queue: Queue) -> None:
        self._device, self._physical, self._queue = device, physical, queue
        self._pools: list[Handle] = []
        self._spare: deque[Query] = deque()

    def mark(self) -> Timestamp | float:
        if not self._physical.timestamp_bits:
            self._queue.wait()
            return time.perf_counter()
        if not self._spare:
            info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_QUERIES_A_POOL)
            self._pools.append(create("QueryPool", self._device, info))
            self._spare.extend((self._pools[-1], index) for index in range(_QUERIES_A_POOL))
        query = self._spare.popleft()
        return Timestamp(query, self._queue.timestamp(*query), self._spare)

    def elapsed_ms(self, start: Timestamp | float, end: Timestamp | float) -> float:
        if not isinstance(start, Timestamp) or not isinstance(end, Timestamp):
            return (end - start) * 1e3  # type: ignore[operator]
        self._queue.wait(end.serial)
        ticks = (self._ticks(end) - self._ticks(start)) % (1 << self._physical.timestamp_bits)
        return ticks * self._physical.tick_ns / 1e6

    def _ticks(self, timestamp: Timestamp) -> int:
        ticks = ffi.new("uint64_t*")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        check(lib.vkGetQueryPoolResults(self._device, *timestamp.query, 1, 8, ticks, 8, flags), "vkGetQueryPoolResults")
        return ticks[0]

    def destroy(self) -> None:
        for pool in self._pools:
            lib.vkDestroyQueryPool(self._device, pool, NULL)
