"""The device's queue. Commands gather in a batch, since a submission costs as much as several launches.

A launch on an idle device is submitted at once. Otherwise a batch is submitted when it is full, when it is waited for,
when it gets a large launch, or a moment after it was begun, by a thread that does nothing else: so work always starts,
whatever the caller does next.

A wait first polls the fence, and then sleeps. A sleeping thread wakes 30 to 250 µs after the work has ended.

A batch is listed from before its first command until it has run, and keeps account of how far it has got. So a
submission that is interrupted is taken up by the next one, and no command is lost or run twice.
"""

import math
import threading
import time
from collections import deque
from queue import SimpleQueue
from typing import Any

from vkcompute.base.interrupts import call_once, locked
from vkcompute.errors import DeviceLostError, Error
from vkcompute.runtime.backend import POLLING_SECONDS, Barrier, Copy, Fill, Launch, Region, TextureCopy
from vkcompute.runtime.backends.vulkan.api import Handle, check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.recorder import Call, Recorder, submit_info

_COMMANDS_A_BATCH = 256
_LARGE_LAUNCH = 1 << 22  # invocations
_LINGER_SECONDS = 0.001
_MOST_IN_FLIGHT = 32
_SPARE_FENCES = 16
_IDLE_TICKS = 100  # after which that thread sleeps until it is woken, which costs a launch's time
_SLEEP_NS = 50_000_000  # a wait returns to Python this often, where Ctrl-C is noticed

Query = tuple[Handle, int]  # a pool of timestamps, and a place in it


class _Batch:
    """One submission: commands, or a finished command buffer, or the first followed by the second."""

    __slots__ = ("count", "fence", "is_open", "recorder", "semaphores", "serial", "submitted", "then")

    def __init__(
        self, serial: int, fence: Handle, recorder: Recorder | None, then: Recorder | None, semaphores: Any
    ) -> None:
        self.serial, self.fence, self.recorder = serial, fence, recorder
        self.then = then
        self.semaphores = semaphores  # if it has no commands: a VkSubmitInfo, and what to keep until it has run
        self.count = 0
        self.is_open = recorder is not None  # to more commands
        self.submitted: list[int] = []  # for `call_once`


class Queue:
    """Batches are numbered from 1."""

    def __init__(self, device: LogicalDevice, family: int, polls: bool) -> None:
        """A driver on the CPU is not polled, since it needs the core."""
        self._device, self._family, self._polls = device, family, polls
        made = ffi.new("VkQueue*")
        lib.vkGetDeviceQueue(device.handle, family, 0, made)
        self._handle = made[0]
        self._pair = ffi.new("VkCommandBuffer[2]")
        self._pair_info = submit_info(self._pair)
        self._last_serial = self._submitted_serial = 0
        self._batches: deque[_Batch] = deque()  # in order; all but the last have been submitted
        self._recorders: list[Recorder] = []  # idle, as are the fences
        self._fences: list[Handle] = []  # each as a pointer to it
        self._signalled_fences: list[Handle] = []  # which are reset during a wait, when that costs nothing
        self._begun_recorder: Recorder | None = None  # which is made ready then too
        self._lone_launch: Launch | None = None  # the last that found the device idle
        self._lone_recorder = Recorder(device, family)
        self._is_lone_recorded = False
        self._failure: Error | None = None
        self._lock = threading.RLock()  # against the thread below; callers are serialised already
        self._wakeups: SimpleQueue[None] = SimpleQueue()  # of that thread
        self._is_ticking = False  # whether it will soon look for an open batch by itself
        self._is_closed = False
        threading.Thread(target=self._submit_lingering, name="vkcompute-submit", daemon=True).start()

    @locked
    def add(self, command: Launch | Copy | TextureCopy | Fill | Barrier) -> int:
        """Queue a command, and give the number of its batch."""
        if not self._batches and type(command) is Launch:
            return self._launch_at_once(command)
        batch, recorder = self._open()
        large = False
        if type(command) is Launch:
            recorder.launch(command)
            x, y, z = command.groups
            large = x * y * z * command.program.invocations >= _LARGE_LAUNCH
        else:
            recorder.add(command)
        batch.count += 1
        if large or batch.count >= _COMMANDS_A_BATCH:
            self._submit_last()
        return batch.serial

    def _launch_at_once(self, launch: Launch) -> int:
        """A loop that launches and waits often repeats its launch, whose command buffer is then used again."""
        if launch != self._lone_launch:
            self._is_lone_recorded = False
            self._lone_launch = launch
            self._open()[1].launch(launch)
        else:
            if not self._is_lone_recorded:
                self._lone_recorder.begin(once=False)
                self._lone_recorder.launch(launch)
                self._lone_recorder.end()
                self._is_lone_recorded = True
            self._begin(None, self._lone_recorder)
        self._submit_last()
        return self._last_serial

    @locked
    def submit_calls(self, parts: list[list[Call]]) -> None:
        for calls in parts:
            self._open()[1].add_calls(calls)
            self._submit_last()

    @locked
    def update(self, region: Region, data: bytes) -> None:
        self._open()[1].update(region, data)

    @locked
    def timestamp(self, pool: Handle, query: int) -> int:
        """Write a timestamp, and give the number of its batch."""
        batch, recorder = self._open()
        recorder.timestamp(pool, query)
        return batch.serial

    @locked
    def add_timed(self, command: Launch | Copy | TextureCopy | Fill, start: Query, end: Query) -> int:
        """Queue a command between two timestamps, all in one batch, and give the number of that."""
        batch, recorder = self._open()
        recorder.timestamp(*start)
        recorder.add(command)
        recorder.timestamp(*end)
        batch.count += 1
        is_large = type(command) is Launch and math.prod(command.groups) * command.program.invocations >= _LARGE_LAUNCH
        if is_large or batch.count >= _COMMANDS_A_BATCH or len(self._batches) == batch.count == 1:
            self._submit_last()
        return batch.serial

    @locked
    def flush(self) -> None:
        """Submit the open batch, if there is one."""
        self._submit_last()

    @locked
    def submit_finished(self, recorders: list[Recorder]) -> None:
        """Each command buffer is a submission, the first together with the open batch."""
        for recorder in recorders:
            if self._batches and (batch := self._batches[-1]).is_open:
                batch.is_open = False
                batch.then = recorder
            else:
                self._begin(None, recorder)
            self._submit_last()

    def signal(self, semaphore: Handle, value: int) -> None:
        """Set a timeline semaphore once all earlier commands have ended."""
        timeline = vk.VkTimelineSemaphoreSubmitInfo(pSignalSemaphoreValues=[value])
        self._submit_alone(vk.VkSubmitInfo(pNext=timeline, pSignalSemaphores=[semaphore]), timeline)

    def wait_on_device(self, semaphore: Handle, value: int, kept: object) -> None:
        """Hold all later commands back until a timeline semaphore has this value."""
        timeline = vk.VkTimelineSemaphoreSubmitInfo(pWaitSemaphoreValues=[value])
        stages = [vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT]
        info = vk.VkSubmitInfo(pNext=timeline, pWaitSemaphores=[semaphore], pWaitDstStageMask=stages)
        self._submit_alone(info, (timeline, kept))

    @locked
    def _submit_alone(self, info: Any, kept: object) -> None:
        self._retire(0)
        self._begin(None, None, (info, kept))
        self._submit_last()

    @locked
    def wait(self, serial: int | None = None) -> None:
        """Wait for one batch and those before it, or for all."""
        if serial is None or self._failure or (self._batches and serial >= self._batches[-1].serial):
            self._submit_last()
        if self._batches:
            self._reset_fences()
            self._begun_recorder = self._begun_recorder or self._new_recorder()
            self._retire(self._last_serial if serial is None else serial, others=False, polls=self._polls)

    def has_nothing_pending(self) -> bool:
        """As `idle`, but only by what earlier waits have found."""
        return not self._batches

    @locked
    def idle(self) -> bool:
        self._retire(0)
        return not self._batches

    @locked
    def close(self) -> None:
        """Submit nothing more."""
        self._is_closed = True
        self._wakeups.put(None)

    def _open(self) -> tuple[_Batch, Recorder]:
        """The batch that takes the next command."""
        if self._batches and (batch := self._batches[-1]).is_open and batch.recorder:
            return batch, batch.recorder
        recorder = self._begun_recorder or self._new_recorder()
        self._begun_recorder = None
        if not self._is_ticking and self._wakeups.empty():
            self._wakeups.put(None)
        return self._begin(recorder), recorder

    def _new_recorder(self) -> Recorder:
        recorder = self._recorders.pop() if self._recorders else Recorder(self._device, self._family)
        recorder.begin(once=True)
        return recorder

    def _reset_fences(self) -> None:
        while self._signalled_fences:
            fence = self._signalled_fences.pop()
            check(lib.vkResetFences(self._device.handle, 1, fence), "vkResetFences")
            self._fences.append(fence)

    def _new_fence(self) -> Handle:
        """A few are made rather than reset, so that a loop of calls and waits resets them all while it waits."""
        if len(self._signalled_fences) >= _SPARE_FENCES:
            self._reset_fences()
        if self._fences:
            return self._fences.pop()
        return ffi.new("VkFence*", self._device.create(self, "Fence", vk.VkFenceCreateInfo()))

    def _begin(self, recorder: Recorder | None, then: Recorder | None = None, semaphores: Any = None) -> _Batch:
        if self._batches or self._failure:
            self._submit_last()
            self._retire(self._last_serial - _MOST_IN_FLIGHT, others=not self._recorders and recorder is not None)
        fence = self._fences.pop() if self._fences else self._new_fence()
        self._last_serial += 1
        self._batches.append(batch := _Batch(self._last_serial, fence, recorder, then, semaphores))
        return batch

    def _submit_last(self) -> None:
        if self._failure:
            raise self._failure
        if self._submitted_serial == self._last_serial or not self._batches:
            return
        batch = self._batches[-1]
        batch.is_open = False
        try:
            if first := batch.recorder:
                first.end()
            if first and batch.then:
                self._pair[0], self._pair[1] = first.handle, batch.then.handle
                info = self._pair_info
            elif only := first or batch.then:
                info = only.submit_info
            else:
                info = ffi.addressof(batch.semaphores[0])
            if result := call_once(batch.submitted, lib.vkQueueSubmit, self._handle, 1, info, batch.fence[0]):
                check(result, "vkQueueSubmit")
            self._submitted_serial = batch.serial
        except Error as error:
            self._failure = DeviceLostError(f"queued commands could not run, and their results are gone: {error}")
            raise self._failure from None

    def _retire(self, through: int, others: bool = True, polls: bool = False) -> None:
        """Take back the batches up to a number, waiting for them, and any others that have ended."""
        device = self._device.handle
        polling_ends = time.perf_counter() + POLLING_SECONDS if polls else 0.0
        while self._batches and (batch := self._batches[0]).submitted:
            is_due = batch.serial <= through
            if not is_due and not others:
                return
            fence = batch.fence[0]
            while (result := lib.vkGetFenceStatus(device, fence)) > 0 and is_due and time.perf_counter() < polling_ends:
                pass
            if result > 0 and is_due:
                result = lib.vkWaitForFences(device, 1, batch.fence, 1, _SLEEP_NS)
            if result:
                check(result, "waiting for the device")
                if not is_due:
                    return
            else:
                self._batches.popleft()
                self._signalled_fences.append(batch.fence)
                if batch.recorder:
                    self._recorders.append(batch.recorder)

    def _submit_lingering(self) -> None:
        while not self._is_closed:
            self._wakeups.get()
            self._is_ticking = True
            idle_ticks, seen = 0, self._last_serial
            while idle_ticks < _IDLE_TICKS and not self._is_closed:
                time.sleep(_LINGER_SECONDS)
                serial = self._last_serial
                idle_ticks, seen = idle_ticks + 1 if serial == seen else 0, serial
                # Only a batch that has stayed the last is looked at, to keep out of the way of a quick loop of calls.
                if idle_ticks == 1 and self._has_unsubmitted():
                    self._submit_for_caller()
            self._is_ticking = False
            self._submit_for_caller()  # a batch may have been begun just now

    def _has_unsubmitted(self) -> bool:
        """It needs no lock, which a waiting caller holds."""
        return self._submitted_serial != self._last_serial

    @locked
    def _submit_for_caller(self) -> None:
        if not self._is_closed and not self._failure:
            try:
                self._submit_last()
            except Error as error:
                self._failure = error
