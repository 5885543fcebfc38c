"""Arrays that are given for buffer references in a block of constants, and what their targets ask of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from vkcompute.toolchain.interface import Block
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import MemoryAccess, Op
from vkcompute.toolchain.signatures import DERIVING, WITH_RESULT
from vkcompute.toolchain.types import ArrayType, Reference, Scalar, Struct, Type, Vector

_AS_TWO_WORDS = Vector(Scalar("uint", 32), 2)


class Found(NamedTuple):
    offset: int  # in its block
    array: Any
    type: Type  # a Reference, or the uint64 or uvec2 that the shader makes one of
    name: str


def can_be_address(type_: Type) -> bool:
    return type_ in (Scalar("uint", 64), Scalar("int", 64), _AS_TWO_WORDS)


def take_arrays(block: Block, values: Sequence[Any], is_array: Callable[[Any], bool]) -> tuple[list[Any], list[Found]]:
    """The values of a block's fields with a null address for each array, at any depth, and those arrays."""
    found: list[Found] = []

    def visit(type_: Type, offset: int, value: Any, name: str) -> Any:
        if is_array(value) and can_be_address(type_):
            found.append(Found(offset, value, type_, name))
            return (0, 0) if type_ == _AS_TWO_WORDS else 0
        if isinstance(type_, Struct) and isinstance(value, Mapping):
            members = [each for each in type_.members if each.name in value]
            return {**value} | {
                m.name: visit(m.type, offset + (m.offset or 0), value[m.name], f"{name}.{m.name}") for m in members
            }
        if isinstance(type_, Struct) and isinstance(value, list | tuple) and len(value) == len(type_.members):
            pairs = zip(type_.members, value, strict=True)
            return [visit(m.type, offset + (m.offset or 0), each, f"{name}.{m.name}") for m, each in pairs]
        if isinstance(type_, ArrayType) and isinstance(value, list | tuple):
            stride = type_.stride or 0
            return [visit(type_.element, offset + at * stride, each, f"{name}[{at}]") for at, each in enumerate(value)]
        return value

    pairs = zip(block.fields, values, strict=True)
    return [visit(field.member.type, field.offset, value, field.name) for field, value in pairs], found


@functools.lru_cache(maxsize=64)
def alignments(module: Module) -> dict[int, int]:
    """By the id of a type that references point to: the most that the code takes their addresses to be aligned to."""
    targets: dict[int, int] = {}  # for each reference: the target of the one that it was derived from
    most: dict[int, int] = {}
    for op, words in module.instructions:
        if (op in WITH_RESULT or op == Op.FunctionParameter) and isinstance(type_ := module.types[words[0]], Reference):
            targets[words[1]] = targets.get(words[2], type_.target_id) if op in DERIVING else type_.target_id
        if op in (Op.Load, Op.Store):
            pointer, operands = (words[2], words[3:]) if op == Op.Load else (words[0], words[2:])
            if pointer in targets and operands[1:] and operands[0] & MemoryAccess.Aligned:
                most[targets[pointer]] = max(most.get(targets[pointer], 1), operands[1])
    return most
