"""The seam between the engine and an API.

A backend is a package in backends/, named for its API and imported only when asked for, with two functions:

    list_devices() -> list[DeviceInfo]     raises UnavailableError, saying why and what to install, if there is none
    open_device(index: int) -> Backend

Arguments are checked, memory is pooled and calls are serialised above the seam: a backend's methods are never called
by two threads at once, though not always by the same one. Commands run in the order given, and each sees all that the
earlier ones wrote. A backend turns its API's failures into OutOfMemoryError, DeviceLostError or DeviceError.

Any method may be interrupted at any point (see interrupts.py). Its own work may then be done, partly done or not done,
but earlier commands still run, and later calls work.
"""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base import host_memory
from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.runtime.info import DeviceInfo
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.shader import Shader, interface_of
from vkcompute.toolchain.texture_layout import TextureLayout

POLLING_SECONDS = 0.002  # that a wait polls for before it sleeps; past this, waking late adds little

# A backend's own handles. Memory must be hashable.
Memory = Any
Program = Any
Replay = Any
Template = Any
Mark = Any


class Region(NamedTuple):
    memory: Memory
    offset: int  # in bytes, as is the size
    size: int

    def overlaps(self, other: "Region") -> bool:
        is_apart = self.offset >= other.offset + other.size or other.offset >= self.offset + self.size
        return self.memory == other.memory and not is_apart

    def moved(self, moves: "Moves") -> "Region":
        memory, shift = moves.get(self.memory) or (self.memory, 0)
        return Region(memory, self.offset + shift, self.size)


Moves = Mapping[Memory, tuple[Memory, int]]  # for a memory, another to take its place, and what to add to offsets


class MemoryOptions(NamedTuple):
    # Memory of the host's that the device reaches at the speed of the bus. Its handle's `host` is its bytes, as a NumPy
    # array. It is not one of the backend's `slabs`, and lasts until the backend is closed.
    on_host: bool = False


ON_DEVICE, ON_HOST = MemoryOptions(), MemoryOptions(on_host=True)


class Bindings(NamedTuple):
    """What a launch binds, with an entry for each element of an array of bindings. Offsets are aligned."""

    buffers: tuple[Region, ...]  # for `Shader.buffers`; a size may be 0
    uniforms: tuple[Region, ...] = ()  # for `Shader.uniforms`
    textures: tuple[Region, ...] = ()  # for `Shader.textures`: mip levels of a texture's memory, or a texel buffer
    layouts: tuple[TextureLayout, ...] = ()  # of those regions
    samplers: tuple[Sampler, ...] = ()  # for `Interface.sampler_elements`
    reachable: tuple[Region, ...] = ()  # what buffer references may lead to
    counts: tuple[Region, ...] = ()  # of an indirect launch, the one with its groups, which it does not write

    def by_slot(self) -> tuple[Region, ...]:
        """In the order of a pipeline's descriptors, and of a translated kernel's parameters."""
        return self.buffers + self.uniforms + self.textures

    def are_plain(self) -> bool:
        """Whether they are only buffers and uniform blocks, for a direct launch."""
        return not (self.textures or self.samplers or self.reachable or self.counts)

    def moved(self, moves: Moves) -> "Bindings":
        regions = self.buffers, self.uniforms, self.textures, self.reachable, self.counts
        buffers, uniforms, textures, reachable, counts = [
            tuple([each.moved(moves) for each in kind]) for kind in regions
        ]
        return Bindings(buffers, uniforms, textures, self.layouts, self.samplers, reachable, counts)

    def accesses(self, shader: Shader) -> list[tuple[Region, bool]]:
        """Each region, and whether the shader may write it."""
        interface = interface_of(shader)
        found = [
            (region, "write" in each.access)
            for region, each in zip(self.buffers, interface.buffer_elements, strict=True)
        ]
        found += [
            (region, "write" in each.access)
            for region, each in zip(self.textures, interface.texture_elements, strict=True)
        ]
        return (
            found + [(each, False) for each in self.uniforms + self.counts] + [(each, True) for each in self.reachable]
        )


class Launch(NamedTuple):
    label: str  # what to call it in messages
    shader: Shader
    program: Program  # compiled from the shader
    groups: tuple[int, int, int]  # each at least 1, and within the device's limits; unused if it is indirect
    bindings: Bindings
    push: bytes  # the push constants


class Copy(NamedTuple):
    source: Region
    target: Region  # of the same size, at least 1, and not overlapping the source


class TextureCopy(NamedTuple):
    """Between mip levels of a texture and their packed bytes in a slab, which start at a multiple of 16."""

    source: Region
    target: Region
    layout: TextureLayout  # of those levels
    is_upload: bool  # the target is the texture


class Fill(NamedTuple):
    target: Region  # offset and size are multiples of 4
    word: int


class Pause(NamedTuple):
    """A point where a submission should end, so that none runs long enough to wake a display driver's watchdog."""


class Barrier(NamedTuple):
    """Later commands start when earlier ones have ended, even if they are independent. It changes only their timing."""


Command = Launch | Copy | TextureCopy | Fill | Pause | Barrier


def regions_of(command: Command) -> tuple[Region, ...]:
    if type(command) is Launch:
        return command.bindings.by_slot() + command.bindings.reachable + command.bindings.counts
    if isinstance(command, Copy | TextureCopy):
        return command.source, command.target
    return (command.target,) if type(command) is Fill else ()


def moved(command: Command, moves: Moves) -> Command:
    if type(command) is Launch:
        return command._replace(bindings=command.bindings.moved(moves))
    if isinstance(command, Copy | TextureCopy):
        return command._replace(source=command.source.moved(moves), target=command.target.moved(moves))
    return Fill(command.target.moved(moves), command.word) if type(command) is Fill else command


def placed(commands: Sequence[Command], places: Sequence[Region], pushes: Mapping[int, bytes]) -> list[Command]:
    """The real commands of a template: see `Backend.make_template`."""
    moves = {number: (memory, offset) for number, (memory, offset, _) in enumerate(places)}
    result = [moved(command, moves) for command in commands]
    for at, push in pushes.items():
        result[at] = result[at]._replace(push=push)  # type: ignore[call-arg]
    return result


# Calling it waits for this download alone, and copies the data into flat uint8. Its staging memory is
# used again once it has been garbage collected.
PendingDownload = Callable[[np.ndarray], None]


class Foreign(NamedTuple):
    """Another library's array on the same card. It is used in place or, if it has no `region`, copied there."""

    shape: tuple[int, ...]
    dtype: np.dtype
    owner: object = None  # keeps the region alive, whose memory is dropped and never released
    region: Region | None = None
    copy_to: Callable[[Region], None] | None = None


Options = Mapping[str, Any]  # the keywords of `__dlpack__`
CANNOT_SHARE = (
    "only arrays on a CUDA device, or on an NVIDIA card through Vulkan on Linux, can be shared without a copy"
)


class NotSharedError(UnsupportedError, BufferError):
    """DLPack's consumers expect a BufferError."""


class Backend(ABC):
    """One open device."""

    info: DeviceInfo
    alignment: int  # of a region in a launch: a power of two from 16 to 256
    uniform_alignment = texel_alignment = 16  # likewise, for a uniform block and for a texel buffer
    slabs: set[Memory]  # each from the moment that `allocate` begins, until `release` has ended
    has_probes = False  # whether the driver has known faults, which `fault_flags` tells of
    shares_memory = False  # whether the device works in the host's memory, so that no bus lies between them
    can_register = False  # whether `register` may succeed

    @abstractmethod
    def allocate(self, nbytes: int, options: MemoryOptions = ON_DEVICE) -> Memory: ...

    @abstractmethod
    def release(self, memory: Memory) -> None:
        """Free one of `slabs` that no pending command uses, however far its allocation or release had got."""

    @abstractmethod
    def allocate_texture(self, layout: TextureLayout) -> Memory:
        """Memory that only launches and `TextureCopy` use. Its regions are given as if the texture were packed."""

    @abstractmethod
    def release_texture(self, memory: Memory) -> None:
        """No pending command may use it."""

    @abstractmethod
    def address(self, region: Region) -> int:
        """Where a region of a slab lies for a buffer reference, if the device has those. On CUDA it is a pointer."""

    @abstractmethod
    def write(self, region: Region, data: np.ndarray) -> None:
        """Upload flat, contiguous uint8 data, in order with the commands. The caller may change it afterwards."""

    @abstractmethod
    def read(self, region: Region, data: np.ndarray) -> None:
        """Download into flat, contiguous uint8 data, after all earlier commands."""

    @abstractmethod
    def compile(self, shader: Shader) -> Program:
        """Make runnable a shader that is within the device's limits, with its constants at their defaults."""

    @abstractmethod
    def discard_program(self, program: Program) -> None:
        """Free a program that no pending command uses."""

    @abstractmethod
    def submit(self, command: Command) -> None:
        """Queue a command without waiting for it."""

    @abstractmethod
    def prepare(self, commands: Sequence[Command]) -> Replay:
        """Make commands ready to be queued cheaply, any number of times. Nothing runs."""

    @abstractmethod
    def replay(self, prepared: Replay) -> None: ...

    @abstractmethod
    def discard_replay(self, prepared: Replay) -> None:
        """Free prepared commands that are not pending."""

    @abstractmethod
    def mark(self) -> Mark:
        """Note the device's clock when all earlier commands have ended. A mark that is dropped frees itself."""

    @abstractmethod
    def elapsed_ms(self, start: Mark, end: Mark) -> float:
        """Wait for both marks, and give the device's time between them."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all commands, in a way that Ctrl-C can interrupt where the API allows."""

    @abstractmethod
    def close(self) -> None:
        """Wait, then free all that was made through this backend. It must succeed on a lost device, and again."""

    def submit_timed(self, command: Launch | Copy | TextureCopy | Fill) -> tuple[Mark, Mark]:
        """Queue a command between two marks, with as little of the host's time between them as the API allows."""
        start = self.mark()
        self.submit(command)
        return start, self.mark()

    def texture_uses(self, format_name: str, kind: str) -> frozenset[str]:
        """What such a texture can be: "sampled", sampled with a "linear" filter, "storage", and "atomic"."""
        return frozenset({"sampled", "linear", "storage", "atomic"})

    def make_template(self, commands: Sequence[Command]) -> Template:
        """Make commands ready to be queued on any memory. In their regions, the number of a *place* stands for it.

        Two places overlap only if neither is written. A template is freed by garbage collection.
        """
        return commands

    def submit_template(self, template: Template, places: Sequence[Region], pushes: Mapping[int, bytes], /) -> None:
        """Queue its commands, given where each place starts, and other push constants for those at some indices."""
        for command in placed(template, places, pushes):
            self.submit(command)

    def allocate_window(self, nbytes: int) -> Memory | None:
        """Memory on a discrete card that the host writes across the bus, through its handle's `host`. None if there is
        none. The host must not read it, which is very slow. It lasts until the backend is closed."""
        return None

    def register(self, host: np.ndarray) -> Memory | None:
        """Let the device reach whole pages of the host's own memory, which it keeps alive. None if the driver refuses.

        It serves `start_transfer`, or any command if the device `shares_memory`.
        """
        return None

    def unregister(self, memory: Memory) -> None:
        """No pending command may use it."""
        raise NotImplementedError

    def start_transfer(self, region: Region, registered: Region, upload: bool) -> Callable[[], None]:
        """Queue a copy to or from registered memory, and give a function that waits for it and for nothing later."""
        raise NotImplementedError

    def own_pages(self, nbytes: int) -> np.ndarray | None:
        """For a slab, if the device can work in the process's own memory. That outlives it, so NumPy can keep it."""
        is_gpu = self.info.kind != "cpu"
        if not self.shares_memory or (is_gpu and not host_memory.keeps_pinned_pages_at_fork()):
            return None
        return host_memory.new_pages(round_up(nbytes, mmap.PAGESIZE), huge=is_gpu)

    def host_view(self, region: Region) -> np.ndarray | None:
        """Wait, and give the bytes of a region of a slab, if that is the process's own memory and outlives `close`."""
        return None

    def fault_flags(self, program: Program) -> np.ndarray | None:
        """The words that launches of the program set, as in toolchain/probes.py, or None if it has no probes."""
        return None

    def start_read(self, region: Region) -> PendingDownload | None:
        """Queue a download into memory of the backend's own, or give None if the host reads the device's directly."""
        return None

    def cuda_number(self) -> int:
        """CUDA's number for this card, if its arrays can be shared."""
        raise NotSharedError(f"{self.info.id}: {CANNOT_SHARE}")

    def to_dlpack(
        self, region: Region, shape: tuple[int, ...], dtype: np.dtype, owner: object, options: Options
    ) -> Any:
        """A capsule that keeps `owner` alive. Work on CUDA's legacy default stream is ordered with ours."""
        raise NotSharedError(f"{self.info.id}: {CANNOT_SHARE}")

    def adopt(self, foreign: Any) -> Foreign | None:
        """Another library's array, or None if it is not in CUDA's memory or this device cannot reach that."""
        return None
