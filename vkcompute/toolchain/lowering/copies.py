"""OpCopyLogical, which copies a struct or an array into another layout, spelled out part by part.

Slang and glslang use it from SPIR-V 1.4 on, and lavapipe 22.3 fails to compile it.
"""

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.types import ArrayType, Struct, Type, count_of

_SINCE = (1, 4)
_MOST_PARTS = 512  # of a copy that is spelled out


def _parts(type_: Type) -> int:
    if isinstance(type_, Struct):
        return sum(_parts(member.type) for member in type_.members)
    return count_of(type_) * _parts(type_.element) if isinstance(type_, ArrayType) else 1


def _is_small_copy(module: Module, op: int, words: tuple[int, ...]) -> bool:
    return op == Op.CopyLogical and 0 < _parts(module.types[words[0]]) <= _MOST_PARTS


def has_logical_copies(module: Module) -> bool:
    return module.version >= _SINCE and any(_is_small_copy(module, *each) for each in module.instructions)


def without_logical_copies(module: Module) -> bytes:
    rewriter = Rewriter(module)

    def part_types(type_: int) -> tuple[int, ...]:
        operands, whole = module.type_operands[type_], module.types[type_]
        return operands[:1] * count_of(whole) if isinstance(whole, ArrayType) else operands

    def copied(value: int, old: int, new: int) -> int:
        if old == new:
            return value
        parts = [
            copied(rewriter.value(Op.CompositeExtract, old_part, value, at), old_part, new_part)
            for at, (old_part, new_part) in enumerate(zip(part_types(old), part_types(new), strict=True))
        ]
        return rewriter.value(Op.CompositeConstruct, new, *parts)

    def replace(op: int, words: tuple[int, ...]) -> bool:
        if is_replaced := _is_small_copy(module, op, words):
            rewriter.emit(Op.CopyObject, *words[:2], copied(words[2], rewriter.type_of[words[2]], words[0]))
        return is_replaced

    return rewriter.replacing(replace)
