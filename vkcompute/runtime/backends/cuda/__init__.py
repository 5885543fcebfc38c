"""The CUDA backend, on CuPy.

All work goes to CUDA's legacy default stream, which is where CuPy and PyTorch put theirs unless told otherwise.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import struct
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from vkcompute.base.interrupts import call_once
from vkcompute.errors import DeviceError, DeviceLostError, Error, OutOfMemoryError, UnavailableError
from vkcompute.runtime.backend import (
    ON_DEVICE,
    Backend,
    Command,
    Copy,
    Fill,
    Launch,
    MemoryOptions,
    Pause,
    PendingDownload,
    Region,
)
from vkcompute.runtime.backends import cache, translated
from vkcompute.runtime.backends.cuda import sharing
from vkcompute.runtime.backends.pinned import PinnedRing
from vkcompute.runtime.info import DeviceInfo, Limits
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.translate import CUDA, Translation

# Division and square roots as accurate as GLSL asks, and so as quick as through Vulkan.
NVRTC_OPTIONS = ("--prec-div=false", "--prec-sqrt=false", "-w")

_INSTALL = '`pip install ".[cuda13]"` in a clone, or `pip install "cupy-cuda13x[ctk]"` (cuda12 for a driver before 580)'
_STREAM = sharing.LEGACY_STREAM
_ALIGNMENT = 16
_NOT_READY, _OUT_OF_MEMORY = 600, 2
_LOST = {46, 214, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 999}  # statuses that a context never recovers from
_TO_DEVICE, _TO_HOST, _ON_DEVICE = 1, 2, 3
_NON_BLOCKING = 1  # a stream's flag

P = ParamSpec("P")
R = TypeVar("R")

cupy: Any = None  # these three are set by `_load`
driver: Any = None
runtime: Any = None


def _load() -> int:
    """Import CuPy, and count the devices."""
    global cupy, driver, runtime
    try:
        _library()
    except OSError:
        raise UnavailableError(f"NVIDIA's driver is not installed. With it, CUDA needs CuPy: {_INSTALL}") from None
    cache.make_room_for("cupy", "CUPY_CACHE_DIR", Path(os.path.expanduser("~/.cupy/kernel_cache")))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import cupy as imported
    except (ImportError, OSError) as error:
        is_cache = isinstance(error, OSError) and error.filename and not cache.is_writable(Path(error.filename))
        remedy = "Set CUPY_CACHE_DIR to a folder that it can write" if is_cache else f"Install it: {_INSTALL}"
        raise UnavailableError(f"CuPy cannot be imported ({str(error).strip():.200}). {remedy}") from None
    cupy, driver, runtime = imported, imported.cuda.driver, imported.cuda.runtime
    try:
        count = runtime.getDeviceCount()
        cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        raise UnavailableError(f"CuPy cannot use CUDA ({error}). It needs a GPU and NVRTC: {_INSTALL}") from None
    if not count:
        raise UnavailableError("NVIDIA's driver shows no GPU; is CUDA_VISIBLE_DEVICES empty?")
    return count


@functools.cache
def _library() -> ctypes.CDLL:
    """The driver itself, for the one call that CuPy does not wrap: filling memory with a word."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _describe(index: int) -> DeviceInfo:
    found, version = runtime.getDeviceProperties(index), runtime.driverGetVersion()
    limits = Limits(
        group_invocations=found["maxThreadsPerBlock"],
        group_size=tuple(found["maxThreadsDim"]),
        group_count=tuple(found["maxGridSize"]),
        shared_bytes=found["sharedMemPerBlock"],
        buffers=64,
        binding_bytes=translated.BINDING_BYTES,
        uniform_blocks=translated.UNIFORM_BLOCKS,
        uniform_bytes=translated.BINDING_BYTES,
        push_constant_bytes=translated.PUSH_CONSTANT_BYTES,
        allocation_bytes=found["totalGlobalMem"],
        memory_bytes=found["totalGlobalMem"],
    )
    return DeviceInfo(
        id=f"cuda:{index}",
        name=found["name"].decode(errors="replace"),
        vendor="NVIDIA",
        kind="integrated" if found["integrated"] else "discrete",
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}, CuPy {cupy.__version__}",
        subgroup_size=CUDA.subgroup_size,
        limits=limits,
        features=translated.features(CUDA, float64=True, atomics64=found["major"] >= 6),
    )


def _failure(status: int, message: object) -> Error:
    kind = OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceLostError if status in _LOST else DeviceError
    return kind(f"CUDA: {message}" + "; CUDA stays unusable until the process ends" * (kind is DeviceLostError))


def list_devices() -> list[DeviceInfo]:
    count = _load()
    try:
        return [_describe(index) for index in range(count)]
    except runtime.CUDARuntimeError as error:
        raise _failure(error.status, error) from None


def open_device(index: int) -> Backend:
    _load()
    try:
        with cupy.cuda.Device(index):
            runtime.free(0)  # makes the device's primary context, which every other library shares
            return CudaBackend(index, driver.ctxGetCurrent())
    except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
        raise _failure(error.status, error) from None


def _on_device(method: Callable[Concatenate[CudaBackend, P], R]) -> Callable[Concatenate[CudaBackend, P], R]:
    """Run a method with its device current, put the caller's back, and give CUDA's errors our types."""

    def guarded(self: CudaBackend, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            callers = driver.ctxGetCurrent()
            if callers == self.context:
                return method(self, *arguments, **keywords)
            driver.ctxSetCurrent(self.context)
            try:
                return method(self, *arguments, **keywords)
            finally:
                driver.ctxSetCurrent(callers)
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            raise _failure(error.status, error) from None

    return guarded


class _Memory:
    __slots__ = ("allocated", "foreign", "freed", "pointer")

    def __init__(self, pointer: int, foreign: object = None) -> None:
        self.pointer, self.foreign = pointer, foreign
        self.allocated: list[int] = []  # these two are for `call_once`
        self.freed: list[None] = []


class _HostMemory:
    def __init__(self, nbytes: int) -> None:
        self.pointer = runtime.hostAlloc(nbytes, 0)
        self.host = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(self.pointer))


class _Variant:
    """A loaded kernel, with the block of memory from which a launch takes its parameters."""

    def __init__(self, image: bytes, translation: Translation, slots: int) -> None:
        self.module = driver.moduleLoadData(image)
        self.function = driver.moduleGetFunction(self.module, translation.entry)
        self.measured = translation.measured
        count = slots + len(self.measured)
        self._block = ctypes.create_string_buffer(8 * count + translation.push_bytes + 1)
        self._starts = (ctypes.c_void_p * (count + 1))(
            *(ctypes.addressof(self._block) + 8 * n for n in range(count + 1))
        )
        self.parameters = ctypes.addressof(self._starts)
        self.pack = functools.partial(struct.Struct(f"={count}Q{translation.push_bytes}s").pack_into, self._block, 0)


class _Program:
    def __init__(self, shader: Shader) -> None:
        self.shader = shader
        self.group_size = shader.group_size
        self.hazards = translated.hazards(shader)
        self.variants: dict[bool, _Variant] = {}  # by whether its buffers are distinct


class _Event:
    """A point in the stream."""

    def __init__(self, timed: bool) -> None:
        self._event = cupy.cuda.Event(disable_timing=not timed)
        self.handle = self._event.ptr
        runtime.eventRecord(self.handle, _STREAM)

    def wait(self) -> None:
        translated.wait_while(lambda: runtime.eventQuery(self.handle) == _NOT_READY)
        runtime.eventSynchronize(self.handle)


class _Pinned(PinnedRing):
    def _start(self, memory: _Memory, offset: int, host: np.ndarray, upload: bool) -> _Event:
        if upload:
            runtime.memcpyAsync(memory.pointer + offset, host.ctypes.data, host.nbytes, _TO_DEVICE, _STREAM)
        else:
            runtime.memcpyAsync(host.ctypes.data, memory.pointer + offset, host.nbytes, _TO_HOST, _STREAM)
        return _Event(timed=False)

    def _wait(self, transfer: _Event) -> None:
        transfer.wait()

    def _wait_for_all(self) -> None:
        runtime.streamSynchronize(_STREAM)


class CudaBackend(Backend):
    alignment = _ALIGNMENT

    def __init__(self, index: int, context: int) -> None:
        self.info = _describe(index)
        self.context = context
        self._index = index
        self._pinned = _Pinned(self)
        self._on_host: list[_HostMemory] = []
        self.slabs: set[_Memory] = set()
        self._programs: set[_Program] = set()
        self._graphs: set[int] = set()

    @_on_device
    def allocate(self, nbytes: int, options: MemoryOptions = ON_DEVICE) -> _Memory | _HostMemory:
        if options.on_host:
            self._on_host.append(_HostMemory(nbytes))
            return self._on_host[-1]
        self.slabs.add(memory := _Memory(0))
        try:
            memory.pointer = call_once(memory.allocated, runtime.malloc, nbytes)
        except runtime.CUDARuntimeError:
            self.slabs.remove(memory)
            raise
        return memory

    @_on_device
    def release(self, memory: _Memory) -> None:
        if memory.allocated:
            call_once(memory.freed, runtime.free, memory.allocated[0])
        self.slabs.remove(memory)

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
    def compile(self, shader: Shader) -> _Program:
        program = _Program(shader)
        self._variant(program, True)
        self._programs.add(program)
        return program

    def _variant(self, program: _Program, distinct: bool) -> _Variant:
        if distinct not in program.variants:
            shader = program.shader
            translation = translated.translation(shader, CUDA, distinct)
            image = _compiled(translation.source, shader.name, int(cupy.cuda.Device(self._index).compute_capability))
            program.variants[distinct] = _Variant(image, translation, len(shader.buffers) + len(shader.uniforms))
        return program.variants[distinct]

    @_on_device
    def discard_program(self, program: _Program) -> None:
        self._programs.discard(program)
        while program.variants:
            driver.moduleUnload(program.variants.popitem()[1].module)

    def _variant_for(self, launch: Launch) -> _Variant:
        """By addresses, since arrays of another library may overlap without sharing a handle."""
        for slots in launch.program.hazards:
            read, written = launch.bindings.buffers[slots[0]], launch.bindings.buffers[slots[1]]
            if -read.size < read.memory.pointer + read.offset - written.memory.pointer - written.offset < written.size:
                return self._variant(launch.program, False)
        return launch.program.variants[True]

    def _enqueue(self, command: Command, stream: int = _STREAM) -> None:
        if type(command) is Launch:
            variant, regions = self._variant_for(command), command.bindings.by_slot()
            numbers = [memory.pointer + offset for memory, offset, _ in regions]
            for slot in variant.measured:
                numbers.append(regions[slot].size)
            variant.pack(*numbers, command.push)
            group_size = command.program.group_size
            driver.launchKernel(variant.function, *command.groups, *group_size, 0, stream, variant.parameters, 0)
        elif type(command) is Copy:
            (source, start, nbytes), (target, offset, _) = command
            runtime.memcpyAsync(target.pointer + offset, source.pointer + start, nbytes, _ON_DEVICE, stream)
        elif type(command) is Fill:
            memory, offset, nbytes = command.target
            pointer, words = ctypes.c_uint64(memory.pointer + offset), ctypes.c_size_t(nbytes // 4)
            if status := _library().cuMemsetD32Async(
                pointer, ctypes.c_uint(command.word), words, ctypes.c_void_p(stream)
            ):
                raise _failure(status, f"filling memory failed with status {status}")

    @_on_device
    def submit(self, command: Command) -> None:
        self._enqueue(command)

    @_on_device
    def prepare(self, commands: Sequence[Command]) -> list[int]:
        """A graph for each run of commands between pauses."""
        for command in commands:
            if isinstance(command, Launch):  # no module may be loaded during a capture
                self._variant_for(command)
        runs = itertools.groupby(commands, lambda command: isinstance(command, Pause))
        graphs: list[int] = []
        try:
            graphs.extend(self._capture(list(run)) for is_pause, run in runs if not is_pause)
        except BaseException:
            self.discard_replay(graphs)
            raise
        return graphs

    def _capture(self, commands: Sequence[Command]) -> int:
        stream = runtime.streamCreateWithFlags(_NON_BLOCKING)
        try:
            runtime.streamBeginCapture(stream)
            for command in commands:
                self._enqueue(command, stream)
            graph = runtime.streamEndCapture(stream)
        except BaseException:  # while a capture is open, CUDA refuses every library's wait for the whole device
            with contextlib.suppress(runtime.CUDARuntimeError):
                runtime.graphDestroy(runtime.streamEndCapture(stream))
            raise
        finally:
            runtime.streamDestroy(stream)
        try:
            self._graphs.add(runnable := runtime.graphInstantiate(graph))
        finally:
            runtime.graphDestroy(graph)
        return runnable

    @_on_device
    def replay(self, prepared: list[int]) -> None:
        for graph in prepared:
            runtime.graphLaunch(graph, _STREAM)

    @_on_device
    def discard_replay(self, prepared: list[int]) -> None:
        for graph in prepared:
            self._graphs.remove(graph)
            runtime.graphExecDestroy(graph)

    @_on_device
    def mark(self) -> _Event:
        return _Event(timed=True)

    @_on_device
    def elapsed_ms(self, start: _Event, end: _Event) -> float:
        start.wait()
        end.wait()
        return runtime.eventElapsedTime(start.handle, end.handle)

    @_on_device
    def synchronize(self) -> None:
        translated.wait_while(lambda: runtime.streamQuery(_STREAM) == _NOT_READY)
        runtime.streamSynchronize(_STREAM)

    def close(self) -> None:
        steps: list[Callable[[], None]] = [self.synchronize, functools.partial(self.discard_replay, [*self._graphs])]
        steps += [functools.partial(self.discard_program, program) for program in self._programs]
        steps += [functools.partial(self.release, memory) for memory in self.slabs]
        for step in [*steps, self._unpin]:
            with contextlib.suppress(Error):
                step()

    @_on_device
    def _unpin(self) -> None:
        self._pinned = _Pinned(self)
        while self._on_host:
            runtime.freeHost(self._on_host.pop().pointer)

    def address(self, region: Region) -> tuple[int, int]:
        return self._index, region.memory.pointer + region.offset

    def to_dlpack(self, owner: Any, **options: Any) -> Any:
        return self._export(owner, options)

    @_on_device
    def _export(self, owner: Any, options: dict[str, Any]) -> Any:
        return sharing.export(owner, self._index, options)

    @_on_device
    def adopt(self, foreign: Any) -> tuple[Region, tuple[int, ...], np.dtype] | None:
        array = sharing.view(foreign, self._index)
        if array is None:
            return None
        skew = array.data.ptr % _ALIGNMENT  # so that the engine sees from the offset whether it can bind the array
        return Region(_Memory(array.data.ptr - skew, (array, foreign)), skew, array.nbytes), array.shape, array.dtype


def _compiled(source: str, name: str, capability: int) -> bytes:
    """Machine code for a GPU, or PTX for the driver to finish if the GPU is newer than NVRTC."""
    nvrtc = cupy.cuda.nvrtc
    known = max((arch for arch in nvrtc.getSupportedArchs() if arch <= capability), default=capability)
    options = (*NVRTC_OPTIONS, f"-arch={'sm' if known == capability else 'compute'}_{known}")
    key = "\0".join([str(nvrtc.getVersion()), *options, source]).encode()
    if image := cache.load("cuda", key):
        return image
    program = nvrtc.createProgram(source, "shader.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        image = nvrtc.getCUBIN(program) if known == capability else nvrtc.getPTX(program)
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program).strip()
        raise DeviceError(f"{name}: NVRTC cannot compile the translated shader: {log or error}") from None
    finally:
        nvrtc.destroyProgram(program)
    cache.store("cuda", key, image)
    return image
