"""A shader's interface, read from its SPIR-V: what a caller must pass, and what a device must offer."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import ShaderError, UnsupportedError
from vkcompute.toolchain import layout
from vkcompute.toolchain.features import required_features
from vkcompute.toolchain.language import Language, language_of
from vkcompute.toolchain.module import Module, Variable
from vkcompute.toolchain.opcodes import Decoration, Storage
from vkcompute.toolchain.types import ArrayType, Member, Scalar, Struct, Type, Vector, nested, scalars_of
from vkcompute.toolchain.usage import Usage, find_usage

IN_BLOCKS = (Storage.Uniform, Storage.StorageBuffer, Storage.PushConstant)


@dataclass(frozen=True)
class BufferView:
    """One block's reading of a buffer. Several blocks may share a binding."""

    dtype: np.dtype  # of an element of the block's only array, or else of the block's fixed part
    scalar: np.dtype | None  # of all its scalars, where they are of one type
    fixed_bytes: int  # the least that the buffer must hold
    stride: int  # of the array of unstated length that ends the block; 0 without one
    padded_vec3: bool


@dataclass(frozen=True)
class Buffer:
    """A storage buffer. `access` is what the code does with it, whatever its qualifiers allow."""

    name: str  # empty in a module without names
    set: int
    binding: int
    dtype: np.dtype
    access: Literal["none", "read", "write", "read-write"]
    aliases: tuple[str, ...] = field(repr=False)  # this and what follows are not public
    views: tuple[BufferView, ...] = field(repr=False)
    is_measured: bool = field(repr=False)  # the code asks for its length


@dataclass(frozen=True)
class Field:
    """A member of a uniform or push-constant block."""

    name: str
    offset: int
    dtype: np.dtype  # as it lies in memory: a column-major matrix has its columns along the first axis
    member: Member = field(repr=False)  # not public


@dataclass(frozen=True)
class Block:
    """A uniform block, or the push constants (which have no set or binding)."""

    name: str
    set: int | None
    binding: int | None
    size: int
    fields: tuple[Field, ...]
    language: Language = field(default=Language(transposes=False), repr=False)  # not public


@dataclass(frozen=True)
class Constant:
    """A specialization constant."""

    name: str
    id: int
    dtype: np.dtype
    default: bool | int | float


@dataclass(frozen=True)
class Interface:
    buffers: tuple[Buffer, ...]  # in order of set and binding, as are the uniforms
    uniforms: tuple[Block, ...]
    push_constants: Block | None
    constants: tuple[Constant, ...]
    group_size: tuple[int, int, int]
    shared_bytes: int
    features: frozenset[str]

    def slots(self) -> dict[tuple[int | None, int | None], int]:
        """The position among a launch's bindings of each (set, binding): buffers first, then uniform blocks."""
        bound: tuple[Buffer | Block, ...] = (*self.buffers, *self.uniforms)
        return {(item.set, item.binding): slot for slot, item in enumerate(bound)}


def place_of(module: Module, variable: int) -> tuple[int, int]:
    """The set and binding of a buffer or uniform block."""
    decorations = module.decorations[variable]
    return decorations.get(Decoration.DescriptorSet, (0,))[0], decorations[Decoration.Binding][0]


def blocks_of(module: Module, buffer: Buffer) -> list[Struct]:
    """The blocks that share a buffer's binding, in the order of its views."""
    bound = (each for each in module.variables.values() if each.storage in (Storage.Uniform, Storage.StorageBuffer))
    types = (each.type for each in bound if place_of(module, each.id) == (buffer.set, buffer.binding))
    return sorted((type_ for type_ in types if isinstance(type_, Struct)), key=lambda block: block.id)


def reflect(module: Module) -> Interface:
    usage = find_usage(module)
    features = required_features(module, usage.atomics)
    buffers = defaultdict(list)
    uniforms, pushes, shared = [], [], []
    for variable in module.variables.values():
        if variable.storage == Storage.Workgroup:
            _check_lengths(module, variable.id, variable.type)
            shared.append(variable.type)
        elif variable.storage in IN_BLOCKS:
            block = variable.type
            if not isinstance(block, Struct):
                raise UnsupportedError(f"binds an array of blocks, {module.names.get(variable.id)!r}; bind each apart")
            _check_lengths(module, variable.id, block)
            is_buffer = (
                variable.storage == Storage.StorageBuffer or Decoration.BufferBlock in module.decorations[block.id]
            )
            if not layout.keeps_standard_layout(block, std140=variable.storage == Storage.Uniform and not is_buffer):
                features.add("scalar_layout")
            if is_buffer:
                buffers[place_of(module, variable.id)].append((variable, block))
            elif variable.storage == Storage.Uniform:
                uniforms.append(_block(module, variable, block, *place_of(module, variable.id)))
            else:
                pushes.append(_block(module, variable, block, None, None))
    interface = Interface(
        buffers=tuple(_buffer(module, usage, place, buffers[place]) for place in sorted(buffers)),
        uniforms=tuple(sorted(uniforms, key=lambda block: (block.set, block.binding))),
        push_constants=pushes[0] if pushes else None,
        constants=_constants(module),
        group_size=module.group_size,
        shared_bytes=layout.packed_size(shared),
        features=frozenset(features),
    )
    if len(interface.slots()) < len(buffers) + len(uniforms) or len(pushes) > 1:
        raise ShaderError("a uniform or push-constant block shares its binding with another block")
    if min(module.group_size) < 1:
        raise ShaderError(f"the group size is {module.group_size}, expected at least 1 on each axis")
    return interface


def check_room(module: Module) -> None:
    """SPIR-V's offsets and strides are those of the constants' first defaults, so a longer array may not fit."""
    for variable in module.variables.values():
        if variable.storage in IN_BLOCKS and isinstance(variable.type, Struct):
            for member in layout.overruns(variable.type):
                raise UnsupportedError(
                    f"with these constants {member.name or 'an array'} outgrows its room in its block; "
                    "size it by one constant, and give that its largest value in the source"
                )


def _check_lengths(module: Module, variable: int, type_: Type) -> None:
    for part in nested(type_):
        if isinstance(part, ArrayType) and part.count is not None and part.count < 1:
            raise ShaderError(f"an array in {module.names.get(variable) or 'a block'} has {part.count} elements")


def _view(block: Struct) -> BufferView:
    last = block.members[-1]
    array = last.type if isinstance(last.type, ArrayType) else None
    stride = array.stride or 0 if array and array.count is None else 0
    if array and len(block.members) == 1:
        dtype = layout.dtype_of(array.element, last, array.stride or 0)
    else:
        dtype = layout.dtype_of(last.type, last) if len(block.members) == 1 else layout.dtype_of(block)
    element = array.element if array else None
    padded = isinstance(element, Vector) and element.count == 3 and dtype.shape == (4,)
    return BufferView(dtype, layout.sole_scalar(block), layout.extent(block), stride, padded)


def _buffer(module: Module, usage: Usage, place: tuple[int, int], blocks: list[tuple[Variable, Struct]]) -> Buffer:
    blocks.sort(key=lambda pair: pair[1].id)
    names = []
    for variable, block in blocks:
        sole = block.members[0].name if len(block.members) == 1 else ""
        names += [name for name in (module.names.get(variable.id), sole, block.name) if name]
    ids = {variable.id for variable, _ in blocks}
    access: Literal["none", "read", "write", "read-write"]
    if ids & usage.written:
        access = "read-write" if ids & usage.read else "write"
    else:
        access = "read" if ids & usage.read else "none"
    views = tuple(_view(block) for _, block in blocks)
    name = names[0] if names else ""
    return Buffer(name, *place, views[0].dtype, access, tuple(names[1:]), views, bool(ids & usage.measured))


def _block(module: Module, variable: Variable, block: Struct, set_: int | None, binding: int | None) -> Block:
    if not scalars_of(block):
        raise ShaderError("damaged SPIR-V: a block of constants is empty")
    fields = tuple(Field(m.name, m.offset or 0, layout.dtype_of(m.type, m), m) for m in block.members)
    size = layout.extent(block)
    name = module.names.get(variable.id) or block.name
    return Block(name, set_, binding, round_up(size, 4), fields, language_of(module))


def _constants(module: Module) -> tuple[Constant, ...]:
    """One entry for each constant_id. glslang gives `local_size_x_id` a nameless twin, which a named one overrules."""
    axes = {id_: f"local_size_{axis}" for id_, axis in zip(module.group_size_ids(), "xyz", strict=False)}
    found: dict[int, Constant] = {}
    for id_, (type_, value) in module.constants.items():
        if Decoration.SpecId in module.decorations[id_] and isinstance(type_, Scalar):
            (number,) = module.decorations[id_][Decoration.SpecId]
            if number not in found or module.names.get(id_):
                name = module.names.get(id_) or axes.get(id_, f"constant_{number}")
                found[number] = Constant(name, number, type_.dtype, value)
    return tuple(found[number] for number in sorted(found))
