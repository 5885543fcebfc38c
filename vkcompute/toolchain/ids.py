"""Which words of an instruction inside a function are ids."""

from collections.abc import Sequence

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import SIGNATURES, WITH_RESULT, letters

_NAMING_FIRST = {Op.FunctionCall, Op.ExtInst, Op.CooperativeMatrixLengthKHR, Op.Line}  # a function, set, type or file
_ALIGNED, _AVAILABLE, _VISIBLE = 0x2, 0x8, 0x10  # the memory operands that a word follows: a literal, then scopes
_MEMORY_OPERANDS: dict[int, int] = {  # where they start
    Op.Load: 3,
    Op.Store: 2,
    Op.CopyMemory: 2,
    Op.CooperativeMatrixLoadKHR: 5,
    Op.CooperativeMatrixStoreKHR: 4,
}


def is_known(op: int) -> bool:
    return op in SIGNATURES or op == Op.Label


def result_of(module: Module, op: int, words: Sequence[int]) -> int:
    """The id of an instruction's value, or 0. One that is unknown here has a value if it starts with a type."""
    if is_known(op):
        return words[1] if op in WITH_RESULT else 0
    return words[1] if len(words) > 1 and words[0] in module.types else 0


def operand_positions(module: Module, op: int, words: Sequence[int]) -> Sequence[int]:
    """The positions of the ids after the result, without a switch's cases. Of an unknown instruction, all may be."""
    first = 2 if result_of(module, op, words) else 0
    if op not in SIGNATURES or op == Op.Phi:
        return range(first, len(words))
    kinds = letters(SIGNATURES[op], len(words) - first) or "x" * (len(words) - first)
    found = [first + at for at, letter in enumerate(kinds) if letter != "#"]
    if op in _NAMING_FIRST:
        found.append(first)
    at = _MEMORY_OPERANDS.get(op, len(words))
    while at < len(words):
        scopes = at + 1 + bool(words[at] & _ALIGNED)
        at = scopes + (words[at] & (_AVAILABLE | _VISIBLE)).bit_count()
        found += range(scopes, at)
    return found


def operands_of(module: Module, op: int, words: Sequence[int]) -> list[int]:
    return [words[at] for at in operand_positions(module, op, words)]
