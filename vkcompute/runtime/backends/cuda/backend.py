"""An open CUDA device behind the engine's seam.

All work goes to CUDA's legacy default stream, which is where CuPy and PyTorch put theirs unless told otherwise.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from vkcompute.base.interrupts import call_once
from vkcompute.errors import Error
from vkcompute.runtime.backend import (
    ON_DEVICE,
    Backend,
    Command,
    Copy,
    Fill,
    Foreign,
    Launch,
    MemoryOptions,
    Options,
    Pause,
    PendingDownload,
    Region,
    Template,
    TextureCopy,
    placed,
)
from vkcompute.runtime.backends import dlpack, translated
from vkcompute.runtime.backends.cuda import api, pitched, sharing, textures
from vkcompute.runtime.backends.cuda.compiler import Variant, compile_variant
from vkcompute.runtime.backends.pinned import PinnedRing
from vkcompute.runtime.backends.texture_units import Refresh, Step, TextureLaunch, Upkeep
from vkcompute.runtime.backends.translated import Program
from vkcompute.runtime.info import DeviceInfo
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate import CUDA, TextureState, texture_table

_STREAM = dlpack.LEGACY_STREAM
_ALIGNMENT = 16
_NOT_READY = 600
_TO_DEVICE, _TO_HOST, _ON_DEVICE = 1, 2, 3
_NON_BLOCKING = 1  # a stream's flag
_STATISTICS = {"Registers": 4, "Local memory": 3, "Shared memory": 1, "Largest group": 0}  # CUfunction_attribute

P = ParamSpec("P")
R = TypeVar("R")


def _on_device(method: Callable[Concatenate[CudaBackend, P], R]) -> Callable[Concatenate[CudaBackend, P], R]:
    """Run a method with its device current, put the caller's back, and give CUDA's errors our types."""

    def guarded(self: CudaBackend, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            callers = api.driver.ctxGetCurrent()
            if callers == self.context:
                return method(self, *arguments, **keywords)
            api.driver.ctxSetCurrent(self.context)
            try:
                return method(self, *arguments, **keywords)
            finally:
                api.driver.ctxSetCurrent(callers)
        except (api.runtime.CUDARuntimeError, api.driver.CUDADriverError) as error:
            raise api.failure(error.status, error) from None

    return guarded


class _Memory:
    __slots__ = ("allocated", "foreign", "freed", "levels", "pointer")

    def __init__(self, pointer: int, foreign: object = None) -> None:
        self.pointer, self.foreign = pointer, foreign
        self.levels: dict[int, pitched.Level] | None = None  # of a texture
        self.allocated: list[int] = []  # these two are for `call_once`
        self.freed: list[None] = []


class _HostMemory:
    levels = None

    def __init__(self, nbytes: int) -> None:
        self.pointer = api.runtime.hostAlloc(nbytes, 0)
        self.host = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(self.pointer))


class _Event:
    """A point in the stream: where that ends now or, if it is `deferred`, when `record` is called."""

    def __init__(self, timed: bool, deferred: bool = False) -> None:
        self._event = api.cupy.cuda.Event(disable_timing=not timed)
        self.handle = self._event.ptr
        if not deferred:
            self.record()

    def record(self) -> None:
        api.runtime.eventRecord(self.handle, _STREAM)

    def wait(self) -> None:
        translated.wait_while(lambda: api.runtime.eventQuery(self.handle) == _NOT_READY)
        api.runtime.eventSynchronize(self.handle)


class _Pinned(PinnedRing):
    def start(self, memory: _Memory, offset: int, host: np.ndarray, upload: bool) -> _Event:
        if upload:
            api.runtime.memcpyAsync(memory.pointer + offset, host.ctypes.data, host.nbytes, _TO_DEVICE, _STREAM)
        else:
            api.runtime.memcpyAsync(host.ctypes.data, memory.pointer + offset, host.nbytes, _TO_HOST, _STREAM)
        return _Event(timed=False)

    def _wait(self, transfer: _Event) -> None:
        transfer.wait()

    def _wait_for_all(self) -> None:
        api.runtime.streamSynchronize(_STREAM)


class _Replay(NamedTuple):
    graphs: list[int]  # one for each run of commands between pauses
    upkeep: Upkeep


def _launch(
    variant: Variant,
    launch: Launch,
    regions: tuple[Region, ...],
    addresses: list[int],
    push: bytes,
    stream: int,
    units: Sequence[int] = (),
) -> None:
    for slot in variant.measured:
        addresses.append(regions[slot].size)
    table = texture_table(launch.bindings.layouts, launch.bindings.samplers) if launch.program.has_textures else b""
    variant.pack(*addresses, *units, table, push)
    group_size = launch.program.group_size
    api.driver.launchKernel(variant.function, *launch.groups, *group_size, 0, stream, variant.parameters, 0)


def _overlap(a: Region, b: Region) -> bool:
    """By addresses, since arrays of another library may overlap without sharing a handle."""
    return -a.size < a.memory.pointer + a.offset - b.memory.pointer - b.offset < b.size


class CudaBackend(Backend):
    alignment = _ALIGNMENT
    can_register = True

    def __init__(self, info: DeviceInfo, index: int, context: int) -> None:
        self.info = info
        self.context = context
        self._index = index
        self._pinned = _Pinned(self)
        self._on_host: list[_HostMemory] = []
        self._registered: set[_Memory] = set()
        self.slabs: set[_Memory] = set()
        self._textures: set[_Memory] = set()
        self._units = textures.CudaUnits(info, self._enqueue)
        self._programs: set[Program[Variant]] = set()
        self._graphs: set[int] = set()

    @_on_device
    def allocate(self, nbytes: int, options: MemoryOptions = ON_DEVICE) -> _Memory | _HostMemory:
        if options.on_host:
            self._on_host.append(_HostMemory(nbytes))
            return self._on_host[-1]
        self.slabs.add(memory := _Memory(0))
        try:
            memory.pointer = call_once(memory.allocated, api.runtime.malloc, nbytes)
        except api.runtime.CUDARuntimeError:
            self.slabs.remove(memory)
            raise
        return memory

    @_on_device
    def release(self, memory: _Memory) -> None:
        if memory.allocated:
            call_once(memory.freed, api.runtime.free, memory.allocated[0])
        self.slabs.remove(memory)

    @_on_device
    def allocate_texture(self, layout: TextureLayout) -> _Memory:
        self._textures.add(memory := _Memory(0))
        memory.levels = pitched.levels_of(layout)
        memory.pointer = call_once(memory.allocated, api.runtime.malloc, pitched.stored_bytes(layout))
        return memory

    @_on_device
    def release_texture(self, memory: _Memory) -> None:
        self._units.forget(memory)
        if memory.allocated:
            call_once(memory.freed, api.runtime.free, memory.allocated[0])
        self._textures.discard(memory)

    @_on_device
    def write(self, region: Region, data: np.ndarray) -> None:
        self._pinned.write(region, data)

    @_on_device
    def read(self, region: Region, data: np.ndarray) -> None:
        self._pinned.read(region, data)

    @_on_device
    def start_read(self, region: Region) -> PendingDownload:
        return functools.partial(self._finish_read, self._pinned.start_read(region))

    @_on_device
    def _finish_read(self, pending: PendingDownload, data: np.ndarray) -> None:
        pending(data)

    @_on_device
    def register(self, host: np.ndarray) -> _Memory | None:
        self._registered.add(memory := _Memory(host.ctypes.data, host))
        try:
            call_once(memory.allocated, api.runtime.hostRegister, memory.pointer, host.size, 0)
        except api.runtime.CUDARuntimeError:
            self._registered.remove(memory)
            return None
        return memory

    @_on_device
    def unregister(self, memory: _Memory) -> None:
        if memory.allocated:
            call_once(memory.freed, api.runtime.hostUnregister, memory.pointer)
        self._registered.discard(memory)

    @_on_device
    def start_transfer(self, region: Region, registered: Region, upload: bool) -> Callable[[], None]:
        host = registered.memory.foreign[registered.offset : registered.offset + registered.size]
        return functools.partial(self._wait_for, self._pinned.start(region.memory, region.offset, host, upload))

    @_on_device
    def _wait_for(self, event: _Event) -> None:
        event.wait()

    @_on_device
    def compile(self, shader: Shader) -> Program[Variant]:
        program = Program(shader, CUDA, functools.partial(compile_variant, self._index))
        self._programs.add(program)
        return program

    @_on_device
    def statistics(self, shader: Shader) -> dict[str, int | float]:
        """Registers and local bytes are an invocation's. Local memory holds both its spills and its indexed arrays."""
        function = self.compile(shader).first.function
        return {name: api.driver.funcGetAttribute(attribute, function) for name, attribute in _STATISTICS.items()}

    @_on_device
    def discard_program(self, program: Program[Variant]) -> None:
        self._programs.discard(program)
        for variant in program.take_variants():
            api.driver.moduleUnload(variant.module)

    def _kernel_for(self, launch: Launch, state: TextureState | None = None) -> tuple[Variant, Launch]:
        """With the launch, made direct if it was not."""
        if launch.bindings.counts:
            launch = launch.program.made_direct(launch, self._invocations_at_once)
        return launch.program.variant_for(launch.bindings, state, _overlap), launch

    def _load_kernel(self, step: Step) -> None:
        if type(step) is Launch:
            self._kernel_for(step)
        elif type(step) is TextureLaunch:
            self._kernel_for(step.launch, step.state)

    @functools.cached_property
    def _invocations_at_once(self) -> int:
        found = api.runtime.getDeviceProperties(self._index)
        return found["multiProcessorCount"] * found["maxThreadsPerMultiProcessor"]

    def _enqueue(self, command: Step, stream: int = _STREAM) -> None:
        if type(command) is Launch:
            variant, launch = self._kernel_for(command)
            regions = launch.bindings.by_slot()
            addresses = [memory.pointer + offset for memory, offset, _ in regions]
            _launch(variant, launch, regions, addresses, launch.push, stream)
        elif type(command) is TextureLaunch:
            variant, launch = self._kernel_for(command.launch, command.state)
            regions = launch.bindings.by_slot()
            addresses = list(map(textures.address_of, regions))
            _launch(variant, launch, regions, addresses, launch.push, stream, command.units)
        elif type(command) is TextureCopy:
            textures.copy(command, stream)
        elif type(command) is Refresh:
            textures.refresh(command.view, stream)
        elif type(command) is Copy:
            (source, start, nbytes), (target, offset, _) = command.source, command.target
            api.runtime.memcpyAsync(target.pointer + offset, source.pointer + start, nbytes, _ON_DEVICE, stream)
        elif type(command) is Fill:
            memory, offset, nbytes = command.target
            pointer, words = ctypes.c_uint64(memory.pointer + offset), ctypes.c_size_t(nbytes // 4)
            word = ctypes.c_uint(command.word)
            if status := api.library().cuMemsetD32Async(pointer, word, words, ctypes.c_void_p(stream)):
                raise api.failure(status, f"filling memory failed with status {status}")

    @_on_device
    def submit(self, command: Command) -> None:
        self._enqueue(self._units.admit(command))

    @_on_device
    def submit_template(self, template: Template, places: Sequence[Region], pushes: Mapping[int, bytes], /) -> None:
        """As the default, but with no command made anew for a launch."""
        pointers = [memory.pointer + offset for memory, offset, _ in places]
        for at, command in enumerate(template):
            if type(command) is Launch and command.bindings.are_plain():
                regions = command.bindings.by_slot()
                variant = command.program.variant_for(command.bindings)  # places do not overlap, so these regions tell
                addresses = [pointers[place] + offset for place, offset, _ in regions]
                _launch(variant, command, regions, addresses, pushes.get(at, command.push), _STREAM)
            else:
                (real,) = placed([command], places, {0: pushes[at]} if at in pushes else {})
                self._enqueue(self._units.admit(real))

    @_on_device
    def prepare(self, commands: Sequence[Command]) -> _Replay:
        steps, upkeep = self._units.schedule(commands)
        for step in steps:  # no module may be loaded during a capture
            self._load_kernel(step)
        runs = itertools.groupby(steps, lambda step: isinstance(step, Pause))
        graphs: list[int] = []
        try:
            graphs.extend(self._capture(list(run)) for is_pause, run in runs if not is_pause)
        except BaseException:
            self._discard_graphs(graphs)
            raise
        return _Replay(graphs, upkeep)

    def _capture(self, commands: Sequence[Step]) -> int:
        stream = api.runtime.streamCreateWithFlags(_NON_BLOCKING)
        try:
            api.runtime.streamBeginCapture(stream)
            for command in commands:
                self._enqueue(command, stream)
            graph = api.runtime.streamEndCapture(stream)
        except BaseException:  # while a capture is open, CUDA refuses every library's wait for the whole device
            with contextlib.suppress(api.runtime.CUDARuntimeError):
                api.runtime.graphDestroy(api.runtime.streamEndCapture(stream))
            raise
        finally:
            api.runtime.streamDestroy(stream)
        try:
            self._graphs.add(runnable := api.runtime.graphInstantiate(graph))
        finally:
            api.runtime.graphDestroy(graph)
        return runnable

    @_on_device
    def replay(self, prepared: _Replay) -> None:
        self._units.before_replay(prepared.upkeep)
        for graph in prepared.graphs:
            api.runtime.graphLaunch(graph, _STREAM)
        self._units.after_replay(prepared.upkeep)

    def discard_replay(self, prepared: _Replay) -> None:
        self._discard_graphs(prepared.graphs)

    @_on_device
    def _discard_graphs(self, graphs: list[int]) -> None:
        for graph in graphs:
            self._graphs.remove(graph)
            api.runtime.graphExecDestroy(graph)

    @_on_device
    def mark(self) -> _Event:
        return _Event(timed=True)

    @_on_device
    def submit_timed(self, command: Launch | Copy | TextureCopy | Fill) -> tuple[_Event, _Event]:
        """An idle card counts all that the host does between the events, so what can be is done before."""
        self._load_kernel(step := self._units.admit(command))
        start, end = _Event(timed=True, deferred=True), _Event(timed=True, deferred=True)
        start.record()
        self._enqueue(step)
        end.record()
        return start, end

    @_on_device
    def elapsed_ms(self, start: _Event, end: _Event) -> float:
        start.wait()
        end.wait()
        return api.runtime.eventElapsedTime(start.handle, end.handle)

    @_on_device
    def synchronize(self) -> None:
        translated.wait_while(lambda: api.runtime.streamQuery(_STREAM) == _NOT_READY)
        api.runtime.streamSynchronize(_STREAM)

    def close(self) -> None:
        steps: list[Callable[[], None]] = [self.synchronize, functools.partial(self._discard_graphs, [*self._graphs])]
        steps += [functools.partial(self.discard_program, program) for program in self._programs]
        steps += [functools.partial(self.release, memory) for memory in self.slabs]
        steps += [functools.partial(self.release_texture, memory) for memory in self._textures]
        steps += [functools.partial(self.unregister, memory) for memory in self._registered]
        for step in [*steps, self._unpin]:
            with contextlib.suppress(Error):
                step()

    @_on_device
    def _unpin(self) -> None:
        self._pinned = _Pinned(self)
        while self._on_host:
            api.runtime.freeHost(self._on_host.pop().pointer)

    def cuda_number(self) -> int:
        return self._index

    def address(self, region: Region) -> int:
        return region.memory.pointer + region.offset

    @_on_device
    def to_dlpack(
        self, region: Region, shape: tuple[int, ...], dtype: np.dtype, owner: object, options: Options
    ) -> Any:
        return sharing.export(self.address(region) if region.size else 0, shape, dtype, owner, self._index, options)

    @_on_device
    def adopt(self, foreign: Any) -> Foreign | None:
        array = sharing.view(foreign, self._index)
        if array is None:
            return None
        skew = array.data.ptr % _ALIGNMENT  # so that the engine sees from the offset whether it can bind the array
        memory = _Memory(array.data.ptr - skew, (array, foreign))
        return Foreign(array.shape, array.dtype, memory, Region(memory, skew, array.nbytes))
