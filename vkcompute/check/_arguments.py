"""The arguments of one call, checked and kept on the host, so that any device can be given a copy of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.check import _names, _pixels
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime import Array, as_numpy, texture_fit
from vkcompute.runtime.binder import elements_of
from vkcompute.runtime.parameters import Signature, WholeBlock, check_fit, check_target_fit, members_of
from vkcompute.toolchain import layout, reference_usage, references
from vkcompute.toolchain.interface import Access, Binding, Block, Bound, Buffer, TextureBinding
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.packing import Packer
from vkcompute.toolchain.reflection import blocks_of, view_of
from vkcompute.toolchain.sampler import NEAREST, Sampler
from vkcompute.toolchain.shader import Shader, interface_of, module_of, with_lengths
from vkcompute.toolchain.signatures import SAMPLING
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.types import ArrayType, Reference, Struct, Type, Vector, innermost

_EVERY_USE = frozenset({"sampled", "linear", "storage", "atomic"})
_BLENDING = SAMPLING - {Op.ImageGather, Op.ImageDrefGather}


@dataclass(eq=False)
class HostArray:
    """For a buffer, a uniform block or a buffer reference."""

    name: str
    data: np.ndarray
    access: Access
    block: Type | None  # as the shader sees it, if that is known


@dataclass(eq=False)
class HostTexture:
    name: str
    binding: TextureBinding
    layout: TextureLayout
    levels: list[np.ndarray]
    sampler: Sampler | None  # its own, if it is bound with one
    samplers: list[Sampler] = field(default_factory=list)  # all that it is sampled with
    is_filtered: bool = False

    @property
    def access(self) -> Access:
        return self.binding.access


Host = HostArray | HostTexture


class Packed(NamedTuple):
    """The bytes of a block of constants, with a null for each address."""

    data: bytes
    addresses: list[tuple[int, HostArray]]  # the offset of each, and what it leads to


@dataclass(eq=False)
class _Candidate:
    """An array at one place among the constants, where it may stand for an address."""

    array: np.ndarray | Array


class Arguments:
    """The lists are in the order in which a launch binds, with an entry for each element of an array of bindings."""

    def __init__(self, shader: Shader, given: Mapping[str, Any]) -> None:
        self.shader, self.signature = shader, Signature(shader)
        self.buffers: list[HostArray] = []
        self.textures: list[HostTexture] = []
        self.samplers: list[Sampler] = []
        self.referenced: list[HostArray] = []
        self.blocks: list[Packed] = []  # the push constants first
        self._places: list[reference_usage.Place] = []  # of the addresses of `referenced`
        self._lengths: dict[int, int] = {}  # of the arrays of bindings that state none, by slot
        signature, interface = self.signature, interface_of(shader)
        named = _names.gathered(given, {*signature.positions, *signature.whole_blocks}, shader.name)
        self._values = signature.bind((), self._default_samplers(named) | named)
        for buffer in shader.buffers:
            self._take(buffer, signature.position_of(buffer), self._buffer)
        for texture in shader.textures:
            self._take(texture, signature.position_of(texture), self._texture)
        for sampler in shader.samplers:
            self._take(sampler, signature.position_of(sampler), self._sampler)
        for block, members in zip(signature.blocks, signature.members, strict=True):
            self._take_block(block, members)
        self._check_samplings()
        if self.referenced:
            accesses = reference_usage.accesses(module_of(shader), self._places)
            for host, access in zip(self.referenced, accesses, strict=True):
                host.access = access
        if any(each.count == 0 for each in interface.bound):
            self.shader = with_lengths(shader, self._lengths)

    @property
    def hosts(self) -> list[Host]:
        """All that the shader might write."""
        return [*self.buffers, *self.textures, *self.referenced]

    def on_device(self, upload: Callable[[Host], Any]) -> tuple[list[Any], list[Any]]:
        """The resources and the constants as a kernel takes them."""
        values = _mapped(self._values, lambda value: upload(value) if isinstance(value, Host) else value)
        count = len(self.signature.resources)
        return values[:count], values[count:]

    def _what(self, name: str) -> str:
        return f"{self.shader.name}: {name}"

    def _default_samplers(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """For those that are bound apart, and were not given."""
        signature, samplings = self.signature, interface_of(self.shader).samplings
        given, defaults = {signature.positions.get(name) for name in named}, dict[str, Any]()
        for binding in self.shader.samplers:
            if (at := signature.position_of(binding)) not in given and binding.count != 0:
                blends = all(each.texture.dtype.kind == "f" for each in samplings if each.sampler is binding)
                sampler = Sampler() if blends else NEAREST
                defaults[signature.names[at]] = [sampler] * binding.count if binding.count else sampler
        return defaults

    def _take(self, binding: Bound, at: int, take: Callable[[Any, Any, str], Any]) -> None:
        """Replace the value at a position, or each in its list, with what `take` makes of it."""
        value = self._values[at].value if isinstance(self._values[at], WholeBlock) else self._values[at]
        elements = elements_of(binding, value, self._what(self.signature.names[at]))
        taken = [take(binding, each, what.removeprefix(self._what(""))) for each, what in elements]
        self._values[at] = taken[0] if binding.count is None else taken
        if binding.count == 0:
            self._lengths[interface_of(self.shader).slot_of[binding.variables[0]]] = len(taken)

    def _array(self, value: Any, name: str, wanted: str) -> np.ndarray:
        if np.isscalar(value) or isinstance(value, os.PathLike | _pixels.Pixels | _pixels.Fitted | Sampler):
            got = "an image file" if isinstance(value, os.PathLike) else f"{value!r:.80}"
            got = "a texture" if isinstance(value, _pixels.Pixels | _pixels.Fitted) else got
            raise ArgumentTypeError(f"{self._what(name)}: is {wanted}; expected an array, got {got}")
        return np.ascontiguousarray(as_numpy(value, self._what(name)))

    def _buffer(self, buffer: Buffer, value: Any, name: str) -> HostArray:
        data = self._array(value, name, "a buffer")
        check_fit(buffer.views, data.shape, data.dtype, data.nbytes, self._what(name))
        blocks = blocks_of(module_of(self.shader), buffer)
        block = next((block for block in blocks if layout.sole_scalar(block) == data.dtype), blocks[0])
        self.buffers.append(HostArray(name, data, buffer.access, block))
        return self.buffers[-1]

    def _texture(self, binding: TextureBinding, value: Any, name: str) -> HostTexture:
        own = [each for each in interface_of(self.shader).samplings if each.texture is binding]
        found = _pixels.fitted(binding, value, any(each.compares for each in own), self._what(name))
        sampler = None
        if binding.usage == "sampled":
            sampler = found.sampler or (Sampler() if own and binding.dtype.kind == "f" else NEAREST)
            self.samplers.append(sampler)
        self.textures.append(HostTexture(name, binding, found.layout, found.levels, sampler))
        return self.textures[-1]

    def _sampler(self, binding: Binding, value: Any, name: str) -> Sampler:
        if not isinstance(value, Sampler):
            raise ArgumentTypeError(
                f"{self._what(name)}: is a sampler; expected a vkc.Sampler, or on the command line the word "
                f"`sampler`; got {type(value).__name__}"
            )
        self.samplers.append(value)
        return value

    def _check_samplings(self) -> None:
        interface = interface_of(self.shader)
        blends = any(op in _BLENDING for op, _ in module_of(self.shader).instructions)
        for binding, paired, compares in interface.samplings:
            states = zip(self.samplers, interface.sampler_elements, strict=True)
            apart = [state for state, each in states if each is paired]
            for texture in (each for each in self.textures if each.binding is binding):
                for sampler in [texture.sampler] if texture.sampler and paired is binding else apart:
                    what = self._what(texture.name)
                    texture_fit.check_sampling(texture.layout, sampler, compares, _EVERY_USE, "", what)
                    blends_levels = sampler.mip_filter == "linear" and texture.layout.levels > 1
                    texture.is_filtered |= blends and (sampler.filter == "linear" or blends_levels)
                    texture.samplers.append(sampler)

    def _take_block(self, block: Block, members: slice) -> None:
        values = self._values[members]
        if block.count is not None:
            self._take(block, members.start, self._whole_block)
        elif values and isinstance(values[0], WholeBlock):
            whole = WholeBlock(self._whole_block(block, values[0].value, block.name))
            self._values[members] = [whole] * len(values)
        elif self._is_bytes_of(block, values):
            self._values[members] = [
                WholeBlock(self._whole_block(block, values[0], self.signature.names[members.start]))
            ]
        else:
            self._values[members] = self._members(block, values, "")

    def _is_bytes_of(self, block: Block, values: list[Any]) -> bool:
        """Whether an array for a uniform block's only member is no value of that, but the block, padding and all."""
        if block.binding is None or len(values) != 1 or not isinstance(values[0], np.ndarray | Array):
            return False
        is_whole = values[0].nbytes in (block.size, round_up(block.size, 16))
        if not is_whole or references.can_be_address(block.fields[0].member.type):
            return False
        try:
            Packer(block, self.shader.name)(values)
        except (ArgumentError, ArgumentTypeError):
            return True
        return False

    def _whole_block(self, block: Block, value: Any, name: str) -> HostArray | dict[str, Any]:
        if isinstance(value, Mapping):
            members = self._members(
                block, members_of(block, value, self._what(name)), f"{name}." * (block.count is not None)
            )
            return {each.name: member for each, member in zip(block.fields, members, strict=True)}
        data = self._array(value, name, "a uniform block")
        struct = innermost(module_of(self.shader).variables[block.variables[0]].type)
        assert isinstance(struct, Struct)
        check_fit([view_of(struct)], data.shape, data.dtype, data.nbytes, self._what(name))
        self.blocks.append(Packed(data.tobytes()[: block.size], []))
        return HostArray(name, data, "read", struct)

    def _members(self, block: Block, values: list[Any], prefix: str) -> list[Any]:
        """The values of a block's fields, with a HostArray for each array that stands for an address."""
        pack = Packer(block, self.shader.name)
        if "buffer_reference" not in self.shader.features:
            self.blocks.append(Packed(pack(values), []))
            return values
        marked = _mapped(values, lambda value: _Candidate(value) if isinstance(value, np.ndarray | Array) else value)
        found = references.take_arrays(block, marked, lambda value: isinstance(value, _Candidate))[1]
        hosts = {each.array: self._referenced(block, each, prefix + each.name) for each in found if _is_memory(each)}
        values = _mapped(
            marked, lambda value: hosts.get(value, value.array) if isinstance(value, _Candidate) else value
        )
        plain, found = references.take_arrays(block, values, lambda value: isinstance(value, HostArray))
        self.blocks.append(Packed(pack(plain), [(each.offset, each.array) for each in found]))
        return values

    def _referenced(self, block: Block, found: references.Found, name: str) -> HostArray:
        data, what = self._array(found.array.array, name, "a buffer reference"), self._what(name)
        target = found.type.target if isinstance(found.type, Reference) else None
        check_target_fit(target, data, what)
        if isinstance(found.type, Reference) and target and not (isinstance(target, Struct) and view_of(target).stride):
            # The shader may step from one such target to the next.
            alignment = references.alignments(module_of(self.shader)).get(found.type.target_id, 1)
            stride = found.type.stride or (data.itemsize if data.dtype.names else 0)
            target = ArrayType(target, None, stride or round_up(layout.extent(target), alignment))
        self.referenced.append(HostArray(name, data, "read-write", target))
        self._places.append(reference_usage.Place(block.variables[0], found.offset))
        return self.referenced[-1]


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested lists and dicts, with all that they hold changed."""
    if isinstance(value, WholeBlock):
        return WholeBlock(_mapped(value.value, change))
    if isinstance(value, Mapping):
        return {name: _mapped(each, change) for name, each in value.items()}
    return [_mapped(each, change) for each in value] if isinstance(value, list | tuple) else change(value)


def _is_memory(found: references.Found) -> bool:
    """An array for a uint64 or a uvec2 is that value itself if it has its shape and holds integers."""
    given = found.array.array
    own_shape = (2,) if isinstance(found.type, Vector) else ()
    is_value = isinstance(given, np.ndarray) and given.shape == own_shape and given.dtype.kind in "iu"
    return isinstance(found.type, Reference) or not is_value
