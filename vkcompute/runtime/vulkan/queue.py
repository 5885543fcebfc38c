"""The device's queue. Commands gather in a batch, since a submission costs as much as several launches.

A batch is submitted when it is full, when it is waited for, when it gets a large launch, and otherwise a moment after
it was begun, by a thread that does nothing else: so work always starts, whatever the caller does next.
"""

import threading
import time
from collections import deque

from vkcompute.errors import DeviceLostError, Error
from vkcompute.runtime.backend import Copy, Fill, Launch
from vkcompute.runtime.vulkan.api import NULL, Handle, check, create, ffi, lib, vk
from vkcompute.runtime.vulkan.recorder import Recorder

_COMMANDS_A_BATCH = 256
_LARGE_LAUNCH = 1 << 22  # invocations
_LINGER_SECONDS = 0.001
_MOST_IN_FLIGHT = 32
_POLL_NS = 50_000_000  # a wait returns to Python this often, where Ctrl-C is noticed


class Queue:
    """Batches are numbered from 1."""

    def __init__(self, device: Handle, family: int) -> None:
        self._device, self._family = device, family
        made = ffi.new("VkQueue*")
        lib.vkGetDeviceQueue(device, family, 0, made)
        self._handle = made[0]
        self._submit = vk.VkSubmitInfo()
        self._serial = 1  # of the batch that the next command joins
        self._open: Recorder | None = None
        self._count = 0
        self._in_flight: deque[tuple[int, Handle, Recorder | None]] = deque()
        self._recorders: list[Recorder] = []  # idle, as are the fences
        self._fences: list[Handle] = []
        self._failure: Error | None = None
        self._lock = threading.RLock()  # against the thread below; callers are serialised already
        self._begun = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._submit_lingering, name="vkcompute-submit", daemon=True)
        self._thread.start()

    def add(self, command: Launch | Copy | Fill) -> int:
        """Queue a command, and give the number of its batch."""
        with self._lock:
            serial = self._serial
            (self._open or self._begin()).add(command)
            self._count += 1
            large = False
            if isinstance(command, Launch):
                x, y, z = command.groups
                large = x * y * z * command.program.invocations >= _LARGE_LAUNCH
            if large or self._count >= _COMMANDS_A_BATCH:
                self.flush()
            return serial

    def update(self, buffer: Handle, offset: int, data: bytes) -> None:
        with self._lock:
            (self._open or self._begin()).update(buffer, offset, data)

    def timestamp(self, pool: Handle, query: int) -> int:
        """Write a timestamp, and give the number of its batch."""
        with self._lock:
            (self._open or self._begin()).timestamp(pool, query)
            return self._serial

    def _begin(self) -> Recorder:
        recorder = self._recorders.pop() if self._recorders else Recorder(self._device, self._family)
        recorder.begin(once=True)
        self._open, self._count = recorder, 0
        if not self._begun.is_set():
            self._begun.set()
        return recorder

    def flush(self, then: Recorder | None = None) -> None:
        """Submit the open batch, if there is one, followed by a finished command buffer, if one is given."""
        with self._lock:
            if self._failure:
                raise self._failure
            if self._open is None and then is None:
                return
            self._retire(self._serial - _MOST_IN_FLIGHT)
            fence = self._fences.pop() if self._fences else create("Fence", self._device, vk.VkFenceCreateInfo())
            recorder, self._open = self._open, None
            try:
                if recorder:
                    recorder.end()
                handles = ffi.new("VkCommandBuffer[]", [part.handle for part in (recorder, then) if part])
                self._submit.commandBufferCount, self._submit.pCommandBuffers = len(handles), handles
                check(lib.vkQueueSubmit(self._handle, 1, ffi.addressof(self._submit), fence), "vkQueueSubmit")
            except Error as error:
                self._fences.append(fence)
                self._recorders += [recorder] if recorder else []
                self._failure = DeviceLostError(f"queued commands could not run, and their results are gone: {error}")
                raise self._failure from None
            self._in_flight.append((self._serial, fence, recorder))
            self._serial += 1

    def wait(self, serial: int | None = None) -> None:
        """Wait for one batch and those before it, or for all."""
        with self._lock:
            if serial is None or serial >= self._serial or self._failure:
                self.flush()
            self._retire(self._serial if serial is None else serial, others=False)

    def idle(self) -> bool:
        with self._lock:
            self._retire(0)
            return self._open is None and not self._in_flight

    def _retire(self, through: int, others: bool = True) -> None:
        """Take back the batches up to a number, waiting for them, and any others that have ended."""
        while self._in_flight:
            serial, fence, recorder = self._in_flight[0]
            if serial > through and not others:
                return
            result = lib.vkWaitForFences(self._device, 1, [fence], 1, _POLL_NS if serial <= through else 0)
            check(result, "waiting for the device")
            if result == vk.VK_SUCCESS:
                self._in_flight.popleft()
                check(lib.vkResetFences(self._device, 1, [fence]), "vkResetFences")
                self._fences.append(fence)
                self._recorders += [recorder] if recorder else []
            elif serial > through:
                return

    def _submit_lingering(self) -> None:
        while self._begun.wait() and not self._closing:
            time.sleep(_LINGER_SECONDS)
            with self._lock:
                if self._closing:
                    return
                self._begun.clear()
                try:
                    self.flush()
                except Error as error:
                    self._failure = error

    def destroy(self) -> None:
        with self._lock:
            self._closing = True
            self._begun.set()
        self._thread.join()
        lib.vkQueueWaitIdle(self._handle)
        for fence in self._fences + [fence for _, fence, _ in self._in_flight]:
            lib.vkDestroyFence(self._device, fence, NULL)
        for recorder in [*self._recorders, self._open, *(recorder for _, _, recorder in self._in_flight)]:
            if recorder:
                recorder.destroy()
