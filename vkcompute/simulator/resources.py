"""The memories of one simulation, and the windows through which a shader's variables see them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.simulator.grid import Batch
from vkcompute.simulator.launch import HostLaunch
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.memory import ADDRESS_BITS, WORD, BlockArray, Memory, MemoryPointer, Window
from vkcompute.simulator.ordering import Ordering, Space
from vkcompute.simulator.races import History
from vkcompute.simulator.values import Lanes, Value
from vkcompute.simulator.variables import LocalPointer, Variable
from vkcompute.toolchain.interface import Binding, Block, Buffer, TextureBinding, elements
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Decoration, Storage
from vkcompute.toolchain.shader import interface_of, module_of
from vkcompute.toolchain.types import Struct, innermost, nested

_WIDEST_SCALAR = 8
_COHERENT = {Decoration.Coherent, Decoration.Volatile}


class Resources:
    """The first windows are those of the buffer references, so that an address holds a number from 1 up."""

    def __init__(self, launch: HostLaunch, ordering: Ordering) -> None:
        if launch.addresses is None:
            raise UnsupportedError("the addresses in its buffer references belong to the device that it was taken from")
        self._module, self._ordering = module_of(launch.shader), ordering
        self._interface = interface = interface_of(launch.shader)
        self.samplers, self._addresses = launch.samplers, launch.addresses
        self._pointers: dict[int, Value] = {}  # by variable
        blocks: list[Buffer | Block] = [*interface.buffers, *interface.uniforms]
        self.memories = self._memories(launch, [*elements(blocks), *interface.texture_elements])
        self.windows = [Window("buffer", "", _memory(b""), np.zeros(1, np.int64), 0)]  # of a null reference
        for address in self._addresses:
            (number, start, size), coherent = address.target, self._is_any_reference_coherent()
            self.windows.append(
                Window("buffer", address.name, self.memories[number], _at(start), size, is_coherent=coherent)
            )
        self.referenced = len(self.windows)
        self._bind_push_constants(launch.push)
        slots = iter(launch.slots)
        for block in blocks:
            self._bind_block(block, list(itertools.islice(slots, block.count or 1)))
        self._first_texture = len(self.windows)
        for binding, layout, (number, start, size) in zip(
            interface.texture_elements, launch.layouts, slots, strict=True
        ):
            memory, coherent = self.memories[number], self._is_coherent(binding)
            self.windows.append(Window("image", binding.name, memory, _at(start), size, None, layout, coherent))
        self._lasting = len(self.windows)

    def _memories(self, launch: HostLaunch, bindings: Sequence[Buffer | Block | TextureBinding]) -> list[Memory]:
        written = {
            each.target[0]: self._is_any_reference_coherent() for each in self._addresses
        }  # and whether coherent
        for binding, (number, _, _) in zip(bindings, launch.slots, strict=True):
            if not isinstance(binding, Block) and "write" in binding.access:
                written[number] = written.get(number, False) or self._is_coherent(binding)
        images = {
            number
            for binding, (number, _, _) in zip(bindings, launch.slots, strict=True)
            if isinstance(binding, TextureBinding)
        }
        memories = []
        for number, data in enumerate(launch.memories):
            memory = _memory(self._with_addresses(data, number))
            if number in written:
                memory.data = memory.data.copy()
                space = Space.IMAGE if number in images else Space.BUFFER
                memory.history = History(len(memory.data) // WORD, self._ordering, space, written[number])
            memories.append(memory)
        return memories

    def _with_addresses(self, data: bytes, block: int | None) -> bytes:
        for window, address in enumerate(self._addresses, 1):
            if address.block == block:
                data = (
                    data[: address.offset] + (window << ADDRESS_BITS).to_bytes(8, "little") + data[address.offset + 8 :]
                )
        return data

    def _is_coherent(self, binding: Buffer | TextureBinding) -> bool:
        """Under Vulkan's memory model that is said of each access, and is taken on trust."""
        module = self._module
        found = [module.decorations[id_] for id_ in binding.variables]
        for struct in (part for id_ in binding.variables for part in nested(module.variables[id_].type)):
            if isinstance(struct, Struct):
                found += [module.member_decorations[struct.id, at] for at in range(len(struct.members))]
        return Capability.VulkanMemoryModel in module.capabilities or any(_COHERENT & each.keys() for each in found)

    def _is_any_reference_coherent(self) -> bool:
        decorated = any(_COHERENT & each.keys() for each in self._module.member_decorations.values())
        return decorated or Capability.VulkanMemoryModel in self._module.capabilities

    def _bind_push_constants(self, push: bytes) -> None:
        memory = _memory(self._with_addresses(push, None))
        for id_, variable in self._module.variables.items():
            if variable.storage == Storage.PushConstant:
                layout = Layout(variable.type)
                self._pointers[id_] = MemoryPointer(len(self.windows), 0, layout)
                self.windows.append(Window("block of constants", self._name(id_), memory, _at(0), len(push), layout))

    def _bind_block(self, block: Buffer | Block, slots: list[tuple[int, int, int]]) -> None:
        coherent = isinstance(block, Buffer) and self._is_coherent(block)
        for id_ in block.variables:
            first, name, layout = (
                len(self.windows),
                self._name(id_),
                Layout(innermost(self._module.variables[id_].type)),
            )
            is_array = not isinstance(self._module.variables[id_].type, Struct)
            self._pointers[id_] = (
                BlockArray(first, len(slots), layout, name) if is_array else MemoryPointer(first, 0, layout)
            )
            for at, (number, start, size) in enumerate(slots):
                title, memory = f"{name}[{at}]" if is_array else name, self.memories[number]
                window = Window("buffer", title, memory, _at(start), size, layout, is_coherent=coherent)
                if isinstance(block, Block):
                    window.kind = "block of constants"
                self.windows.append(window)

    def _name(self, id_: int) -> str:
        return self._module.names.get(id_, "")

    def start(self, batch: Batch) -> dict[int, Value]:
        """A pointer for each variable that is bound or shared. The batch's groups get fresh shared memory."""
        del self.windows[self._lasting :]
        return self._pointers | dict(self._handles(batch)) | dict(self._shared(batch))

    def _handles(self, batch: Batch) -> Iterator[tuple[int, Value]]:
        textures, samplers = itertools.count(self._first_texture), itertools.count()
        bindings: list[TextureBinding | Binding] = [*self._interface.textures, *self._interface.samplers]
        for binding in bindings:
            has_texture = isinstance(binding, TextureBinding)
            has_sampler = not isinstance(binding, TextureBinding) or binding.usage == "sampled"
            handles = [
                [[next(textures) if has_texture else 0], [next(samplers) if has_sampler else 0]]
                for _ in range(binding.count or 1)
            ]
            value = Lanes(np.array(handles[0] if binding.count is None else handles, np.int64))
            for id_ in binding.variables:
                yield id_, LocalPointer(Variable(value, batch.real), self._module.variables[id_].type, binding.name)

    def _shared(self, batch: Batch) -> Iterator[tuple[int, Value]]:
        for variables in _sharing_memory(self._module):
            layouts = {id_: Layout(self._module.variables[id_].type) for id_ in variables}
            size = round_up(max(1, *(layout.extent for layout in layouts.values())), _WIDEST_SCALAR)
            history = History(batch.count * size // WORD, self._ordering, Space.SHARED, False)
            is_unset = all(self._module.variables[id_].initializer is None for id_ in variables)
            memory = Memory(np.zeros(batch.count * size, np.uint8), history, is_unset)
            start = batch.group_of * size if batch.count > 1 else _at(0)
            for id_, layout in layouts.items():
                yield id_, MemoryPointer(len(self.windows), 0, layout)
                self.windows.append(Window("shared memory", self._name(id_), memory, start, layout.extent, layout))


def _sharing_memory(module: Module) -> list[list[int]]:
    """Each shared variable has memory of its own, except that all shared blocks have the same."""
    shared = {id_: each.type for id_, each in module.variables.items() if each.storage == Storage.Workgroup}
    blocks = [
        id_ for id_, of in shared.items() if isinstance(of, Struct) and Decoration.Block in module.decorations[of.id]
    ]
    return [[id_] for id_ in shared if id_ not in blocks] + [blocks] * bool(blocks)


def _memory(data: bytes) -> Memory:
    return Memory(np.frombuffer(data.ljust(round_up(len(data), _WIDEST_SCALAR), b"\0"), np.uint8), None)


def _at(offset: int) -> np.ndarray:
    return np.array([offset], np.int64)
