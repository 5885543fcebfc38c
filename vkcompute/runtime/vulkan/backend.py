"""An open Vulkan device behind the engine's seam."""

import itertools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from vkcompute.runtime.backend import Arrival, Backend, Command, Mark, Pause, Region
from vkcompute.runtime.vulkan.api import NULL, lib
from vkcompute.runtime.vulkan.clock import Clock
from vkcompute.runtime.vulkan.memory import Buffer
from vkcompute.runtime.vulkan.physical import PhysicalDevice
from vkcompute.runtime.vulkan.pipeline import Pipeline
from vkcompute.runtime.vulkan.queue import Queue
from vkcompute.runtime.vulkan.recorder import Recorder
from vkcompute.runtime.vulkan.transfer import Transfers
from vkcompute.toolchain.shader import Shader

_Owned = TypeVar("_Owned", Buffer, Pipeline, Recorder)


class VulkanBackend(Backend):
    def __init__(self, physical: PhysicalDevice) -> None:
        self.info = physical.info
        self.alignment = physical.alignment
        self._physical = physical
        device = self._device = physical.open(physical.features.chain, physical.features.extensions)
        self._queue = Queue(device, physical.family)
        self._transfers = Transfers(self._queue, lambda nbytes: Buffer(device, physical, nbytes, staging=True))
        self._clock = Clock(device, physical, self._queue)
        self._live: set[Buffer | Pipeline | Recorder] = set()

    def _own(self, made: _Owned) -> _Owned:
        self._live.add(made)
        return made

    def _destroy(self, made: Buffer | Pipeline | Recorder) -> None:
        self._live.remove(made)
        made.destroy()

    def allocate(self, nbytes: int) -> Buffer:
        return self._own(Buffer(self._device, self._physical, nbytes))

    def release(self, memory: Buffer) -> None:
        self._destroy(memory)

    def write(self, region: Region, data: np.ndarray) -> None:
        self._transfers.write(region, data)

    def read(self, region: Region, data: np.ndarray) -> None:
        self._transfers.read(region, data)

    def start_read(self, region: Region) -> Arrival | None:
        return self._transfers.start_read(region)

    def compile(self, shader: Shader) -> Pipeline:
        return self._own(Pipeline(self._device, self._physical, shader))

    def discard_program(self, program: Pipeline) -> None:
        self._destroy(program)

    def submit(self, command: Command) -> None:
        if isinstance(command, Pause):
            self._queue.flush()
        else:
            self._queue.add(command)

    def prepare(self, commands: Sequence[Command]) -> list[Recorder]:
        """A command buffer for each run of commands between pauses."""
        recorders = []
        for is_pause, run in itertools.groupby(commands, lambda command: isinstance(command, Pause)):
            if not is_pause:
                recorders.append(recorder := self._own(Recorder(self._device, self._physical.family)))
                recorder.begin(once=False)
                for command in run:
                    assert not isinstance(command, Pause)
                    recorder.add(command)
                recorder.end()
        return recorders

    def replay(self, prepared: list[Recorder]) -> None:
        for recorder in prepared:
            self._queue.flush(then=recorder)

    def discard_replay(self, prepared: list[Recorder]) -> None:
        for recorder in prepared:
            self._destroy(recorder)

    def mark(self) -> Mark:
        return self._clock.mark()

    def elapsed_ms(self, start: Mark, end: Mark) -> float:
        return self._clock.elapsed_ms(start, end)

    def synchronize(self) -> None:
        self._queue.wait()

    def close(self) -> None:
        for part in (self._queue, self._transfers, self._clock, *self._live):
            part.destroy()
        lib.vkDestroyDevice(self._device, NULL)
