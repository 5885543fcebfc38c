"""The OpenCL backend, on pyopencl."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from vkcompute.errors import DeviceError, DeviceLostError, Error, OutOfMemoryError, UnavailableError
from vkcompute.runtime.backend import (
    ON_DEVICE,
    Backend,
    Command,
    Copy,
    Fill,
    Launch,
    MemoryOptions,
    PendingDownload,
    Region,
)
from vkcompute.runtime.backends import cache, translated
from vkcompute.runtime.backends.opencl import nvidia
from vkcompute.runtime.backends.pinned import PinnedRing
from vkcompute.runtime.info import VENDORS, DeviceInfo, Limits
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.translate import OPENCL, OPENCL_NVIDIA, OPENCL_POCL, Dialect, Translation, pocl_dialect

_CPU_HINT = 'for one on the CPU, `sudo apt-get install pocl-opencl-icd` or `pip install "pyopencl[pocl]"`'
_POCL = "Portable Computing Language"
_DIALECTS = {"NVIDIA CUDA": OPENCL_NVIDIA, _POCL: OPENCL_POCL}  # by platform
_PIP_POCL = "3.0-rc2"  # it brings no linker, and ends the process if it finds none
_OPTIONS = ["-cl-std=CL1.2", "-w"]
_OUT_OF_MEMORY = {-4, -6, -61}  # MEM_OBJECT_ALLOCATION_FAILURE, OUT_OF_HOST_MEMORY, INVALID_BUFFER_SIZE
_LOST = {-2, -5, -14, -36, -9999}  # what drivers answer once a kernel has faulted; the last is NVIDIA's own
_SLOT_BYTES = 24  # of a kernel's parameters: a pointer, an offset and perhaps a size

P = ParamSpec("P")
R = TypeVar("R")
Call = Callable[[], object]

cl: Any = None  # pyopencl, once `_find` has imported it


def _pocl_cache() -> Path:
    return Path(os.environ.get("POCL_CACHE_DIR") or cache.user_folder("pocl") / "kcache")


def _find_room_for_caches() -> None:
    """Where the home folder cannot be written, PoCL would offer no device, and pyopencl fail at the first kernel."""
    if not cache.is_writable(cache.user_folder("pytools")):
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    cache.make_room_for("pocl", "POCL_CACHE_DIR", _pocl_cache())


def _find() -> list[Any]:
    """Every device that compiles OpenCL C 1.2, once each."""
    global cl
    _find_room_for_caches()
    try:
        import pyopencl
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"pyopencl cannot be imported ({error}). `pip install pyopencl` uses your GPU's driver, and "
            '`pip install "pyopencl[pocl]"` brings a device on the CPU too'
        ) from None
    cl = pyopencl
    try:
        platforms = {(platform.name, platform.version): platform for platform in cl.get_platforms()}
    except cl.Error as error:
        raise UnavailableError(f"no OpenCL driver is installed ({error}). Install your GPU's; {_CPU_HINT}") from None
    devices = []
    for platform in platforms.values():
        with contextlib.suppress(cl.Error):  # a driver whose hardware is absent
            devices += [device for device in platform.get_devices() if _is_usable(device)]
    if not devices and _POCL in (name for name, _ in platforms):
        folder = _pocl_cache()
        unwritable = f"it cannot write its cache in {folder}; set POCL_CACHE_DIR to a folder that it can write"
        cause = "POCL_DEBUG=err shows why" if cache.is_writable(folder) else unwritable
        raise UnavailableError(f"PoCL is installed, and offers no device: {cause}")
    if not devices:
        names = ", ".join(name for name, _ in platforms) or "none"
        raise UnavailableError(f"no OpenCL driver ({names}) has a device with OpenCL 1.2; {_CPU_HINT}")
    devices = [device for device in devices if device.driver_version != _PIP_POCL or shutil.which("ld")]
    if not devices:
        raise UnavailableError("pip's PoCL needs the linker `ld`, which is not on the PATH: install binutils")
    return devices


def _is_usable(device: Any) -> bool:
    is_old = device.version.split()[1] in ("1.0", "1.1")
    has_int64 = device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions
    return device.available and device.compiler_available and device.endian_little and has_int64 and not is_old


def _dialect(device: Any) -> Dialect:
    dialect = _DIALECTS.get(device.platform.name, OPENCL)
    if dialect is not OPENCL_POCL:
        return dialect
    return pocl_dialect(device.driver_version) if _kind(device) == "cpu" else OPENCL


def _kind(device: Any) -> Literal["discrete", "integrated", "cpu", "other"]:
    if device.type & cl.device_type.CPU:
        return "cpu"
    if device.type & cl.device_type.GPU:
        return "integrated" if device.host_unified_memory else "discrete"
    return "other"


def _describe(index: int, device: Any) -> DeviceInfo:
    extensions, dialect = set(device.extensions.split()), _dialect(device)
    x, y, z = device.max_work_item_sizes[:3]
    slots = (device.max_parameter_size - translated.PUSH_CONSTANT_BYTES) // _SLOT_BYTES
    limits = Limits(
        group_invocations=device.max_work_group_size,
        group_size=(x, y, z),
        group_count=translated.GROUP_COUNT if device.address_bits == 64 else (65535, 65535, 65535),
        shared_bytes=device.local_mem_size,
        buffers=min(64, slots - translated.UNIFORM_BLOCKS),
        binding_bytes=min(device.max_mem_alloc_size, translated.BINDING_BYTES),
        uniform_blocks=translated.UNIFORM_BLOCKS,
        uniform_bytes=min(device.max_mem_alloc_size, translated.BINDING_BYTES),
        push_constant_bytes=translated.PUSH_CONSTANT_BYTES,
        allocation_bytes=device.max_mem_alloc_size,
        memory_bytes=device.global_mem_size,
    )
    atomics64 = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions
    return DeviceInfo(
        id=f"opencl:{index}",
        name=device.name.strip(),
        vendor=device.vendor.strip()
        if _kind(device) == "cpu"
        else VENDORS.get(device.vendor_id, device.vendor.strip()),
        kind=_kind(device),
        driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
        subgroup_size=dialect.subgroup_size,
        limits=limits,
        features=translated.features(dialect, float64="cl_khr_fp64" in extensions, atomics64=atomics64),
    )


def _converted(code: int | None, error: object) -> Error:
    kind = OutOfMemoryError if code in _OUT_OF_MEMORY else DeviceLostError if code in _LOST else DeviceError
    return kind(f"OpenCL: {error}")


def _typed_errors(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if cl is not None and isinstance(error, cl.Error):
                raise _converted(getattr(error, "code", None), error) from None
            raise

    return guarded


@_typed_errors
def list_devices() -> list[DeviceInfo]:
    return [_describe(index, device) for index, device in enumerate(_find())]


@_typed_errors
def open_device(index: int) -> Backend:
    return OpenclBackend(index, _find()[index])


class _Slab:
    """A buffer that equals only itself. pyopencl compares handles, which a driver uses again."""

    def __init__(self, buffer: Any, host: np.ndarray | None = None) -> None:
        self.buffer, self.host = buffer, host


class _Variant:
    """A compiled kernel. pyopencl is told its arguments' types: guessing one costs more than the whole launch."""

    def __init__(self, kernel: Any, translation: Translation, slots: int) -> None:
        self.kernel, self._translation, self._slots = kernel, translation, slots
        self._measured, self._push_bytes = translation.measured, translation.push_bytes
        push = [np.dtype((np.void, self._push_bytes))] if self._push_bytes else []
        kernel.set_scalar_arg_dtypes([None, np.uint64] * slots + [np.uint64] * len(self._measured) + push)

    def twin(self) -> _Variant:
        """The same code, with arguments of its own."""
        return _Variant(cl.Kernel(self.kernel.program, self._translation.entry), self._translation, self._slots)

    def bind(self, regions: tuple[Region, ...], push: bytes) -> None:
        arguments: list[Any] = []
        for slab, offset, _ in regions:
            arguments += slab.buffer, offset
        for slot in self._measured:
            arguments.append(regions[slot].size)
        if push:
            arguments.append(push.ljust(self._push_bytes, b"\0"))
        self.kernel.set_args(*arguments)


class _Program:
    def __init__(self, shader: Shader) -> None:
        self.shader = shader
        self.hazards = translated.hazards(shader)
        self.variants: dict[bool, _Variant] = {}  # by whether its buffers are distinct


def _wait(event: Any) -> None:
    translated.wait_while(lambda: event.command_execution_status > 0)
    event.wait()


class _Pinned(PinnedRing):
    def __init__(self, backend: Backend, queue: Any) -> None:
        super().__init__(backend)
        self._queue = queue

    def _start(self, memory: _Slab, offset: int, host: np.ndarray, upload: bool) -> Any:
        if upload:
            event = cl.enqueue_copy(self._queue, memory.buffer, host, dst_offset=offset, is_blocking=False)
        else:
            event = cl.enqueue_copy(self._queue, host, memory.buffer, src_offset=offset, is_blocking=False)
        self._queue.flush()
        return event

    def _wait(self, transfer: Any) -> None:
        _wait(transfer)

    def _wait_for_all(self) -> None:
        self._queue.finish()


class OpenclBackend(Backend):
    alignment = 16

    def __init__(self, index: int, device: Any) -> None:
        self.info = _describe(index, device)
        self._device = device
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        # A queue that profiles stamps every command, at a cost of microseconds each. So only marks go to one.
        self._clock = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._scratch = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 4)
        self._pinned = _Pinned(self, self._queue) if self.info.kind == "discrete" else None
        self.slabs: set[_Slab] = set()
        # PoCL has a cache of its own, and asking it for a binary compiles the kernel a second time.
        self._keeps_binaries = device.platform.name != _POCL
        self._skips_events = _dialect(device) is OPENCL_NVIDIA and "cl_khr_icd" in device.platform.extensions

    @_typed_errors
    def allocate(self, nbytes: int, options: MemoryOptions = ON_DEVICE) -> _Slab:
        if options.on_host:
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            flags = cl.map_flags.READ | cl.map_flags.WRITE
            return _Slab(buffer, cl.enqueue_map_buffer(self._queue, buffer, flags, 0, (nbytes,), np.uint8)[0])
        # Without this flag, PoCL looks for the memory at the first use, and aborts the process if there is none.
        at_once = cl.mem_flags.ALLOC_HOST_PTR if self._device.type & cl.device_type.CPU else 0
        buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE | at_once, nbytes)
        cl.enqueue_fill_buffer(self._queue, buffer, np.uint8(0), 0, 1)  # drivers find the memory at its first use
        self.slabs.add(slab := _Slab(buffer))
        return slab

    @_typed_errors
    def release(self, memory: _Slab) -> None:
        self.slabs.remove(memory)
        memory.buffer.release()

    @_typed_errors
    def write(self, region: Region, data: np.ndarray) -> None:
        if self._pinned:
            self._pinned.write(region, data)
        else:
            self.synchronize()
            cl.enqueue_copy(self._queue, region.memory.buffer, data, dst_offset=region.offset)

    @_typed_errors
    def read(self, region: Region, data: np.ndarray) -> None:
        if self._pinned:
            self._pinned.read(region, data)
        else:
            self.synchronize()
            cl.enqueue_copy(self._queue, data, region.memory.buffer, src_offset=region.offset)

    @_typed_errors
    def start_read(self, region: Region) -> PendingDownload | None:
        if not self._pinned:
            return None
        return _typed_errors(self._pinned.start_read(region))

    @_typed_errors
    def compile(self, shader: Shader) -> _Program:
        program = _Program(shader)
        self._variant(program, True)
        return program

    def _variant(self, program: _Program, distinct: bool) -> _Variant:
        if distinct not in program.variants:
            shader = program.shader
            translation = translated.translation(shader, _dialect(self._device), distinct)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                built = self._build(translation.source, shader.name, self._options(shader))
            slots = len(shader.buffers) + len(shader.uniforms)
            program.variants[distinct] = _Variant(cl.Kernel(built, translation.entry), translation, slots)
        return program.variants[distinct]

    def _options(self, shader: Shader) -> list[str]:
        if _dialect(self._device) is not OPENCL_NVIDIA:
            return _OPTIONS
        return [*_OPTIONS, f"-cl-nv-maxrregcount={nvidia.most_registers(shader)}"]

    def _build(self, source: str, name: str, options: list[str]) -> Any:
        key = "\0".join([self.info.name, self.info.driver, self._device.platform.version, *options, source]).encode()
        if self._keeps_binaries and (binary := cache.load("opencl", key)):
            with contextlib.suppress(cl.Error):
                return cl.Program(self._context, [self._device], [binary]).build(options)
        try:
            built = cl.Program(self._context, source).build(options, cache_dir=False)
        except cl.RuntimeError as error:
            raise DeviceError(f"{name}: {self.info.id} cannot compile the translated shader: {error}") from None
        if self._keeps_binaries:
            cache.store("opencl", key, bytes(built.binaries[0]))
        return built

    def discard_program(self, program: _Program) -> None:
        program.variants.clear()

    def _variant_for(self, launch: Launch) -> _Variant:
        for read, written in launch.program.hazards:
            if launch.bindings.buffers[read].overlaps(launch.bindings.buffers[written]):
                return self._variant(launch.program, False)
        return launch.program.variants[True]

    def _bound(self, variant: _Variant, launch: Launch) -> tuple[Any, Any, tuple[int, ...], tuple[int, ...]]:
        """The queue, the kernel with its arguments set, the launch's size and a group's."""
        variant.bind(launch.bindings.by_slot(), launch.push)
        (x, y, z), size = launch.groups, launch.program.shader.group_size
        return self._queue, variant.kernel, (x * size[0], y * size[1], z * size[2]), size

    def _enqueue(self, command: Command) -> None:
        if type(command) is Launch:
            cl.enqueue_nd_range_kernel(*self._bound(self._variant_for(command), command))
        elif type(command) is Copy:
            (source, start, nbytes), (target, offset, _) = command
            cl.enqueue_copy(
                self._queue, target.buffer, source.buffer, byte_count=nbytes, src_offset=start, dst_offset=offset
            )
        elif type(command) is Fill:
            slab, offset, nbytes = command.target
            if nbytes:
                cl.enqueue_fill_buffer(self._queue, slab.buffer, np.uint32(command.word), offset, nbytes)
        else:
            self._queue.flush()

    @_typed_errors
    def submit(self, command: Command) -> None:
        self._enqueue(command)
        self._queue.flush()

    @_typed_errors
    def prepare(self, commands: Sequence[Command]) -> list[Call]:
        """OpenCL 1.2 has no command buffers, but a launch can have a kernel of its own, with its arguments set."""

        @functools.cache
        def ready(launch: Launch) -> Call:
            bound = self._bound(self._variant_for(launch).twin(), launch)
            if self._skips_events:
                return nvidia.launcher(*bound)
            return functools.partial(cl.enqueue_nd_range_kernel, *bound)

        return [ready(each) if type(each) is Launch else functools.partial(self._enqueue, each) for each in commands]

    @_typed_errors
    def replay(self, prepared: list[Call]) -> None:
        for call in prepared:
            if type(status := call()) is int and status:
                raise _converted(status, f"clEnqueueNDRangeKernel failed with status {status}")
        self._queue.flush()

    def discard_replay(self, prepared: list[Call]) -> None:
        prepared.clear()

    def _reached(self) -> Any:
        event = cl.enqueue_marker(self._queue)
        self._queue.flush()
        return event

    @_typed_errors
    def mark(self) -> Any:
        # A fill, for NVIDIA gives a marker the time of the last real command of its queue.
        stamp = cl.enqueue_fill_buffer(self._clock, self._scratch, np.uint32(0), 0, 4, wait_for=[self._reached()])
        self._clock.flush()
        cl.enqueue_barrier(self._queue, wait_for=[stamp])
        return stamp

    @_typed_errors
    def elapsed_ms(self, start: Any, end: Any) -> float:
        _wait(start)
        _wait(end)
        return (end.profile.end - start.profile.end) / 1e6

    @_typed_errors
    def synchronize(self) -> None:
        _wait(self._reached())

    def close(self) -> None:
        self._pinned = None
        if self._queue is not None:
            with contextlib.suppress(cl.Error):
                self._queue.finish()
        while self.slabs:
            with contextlib.suppress(cl.Error):
                self.slabs.pop().buffer.release()
        self._queue = self._clock = self._scratch = self._context = None
