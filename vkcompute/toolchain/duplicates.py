"""Merging the types that a rewrite has made alike, since a module may declare most types only once."""

from vkcompute.toolchain.ids import ABOUT_AN_ID, result_of, type_operand_positions
from vkcompute.toolchain.module import CONSTANTS, TYPES, Module
from vkcompute.toolchain.opcodes import Op

_DECLARING = {*CONSTANTS, Op.Variable, Op.FunctionParameter}
_MAY_REPEAT = (Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray, Op.TypePointer)


def without_duplicate_types(module: Module) -> bytes:
    first_of: dict[tuple[int, ...], int] = {}  # by a declaration's instruction and operands
    merged: dict[int, int] = {}
    code = []
    for op, given in module.instructions:
        words = list(given)
        for at in _type_positions(module, op, given) if merged else ():
            words[at] = merged.get(words[at], words[at])
        is_unique = op in TYPES and op not in _MAY_REPEAT
        if is_unique and (first := first_of.setdefault((op, *words[1:]), words[0])) != words[0]:
            merged[words[0]] = first
        else:
            code.append((op, tuple(words)))
    return module.encode([(op, words) for op, words in code if op not in ABOUT_AN_ID or words[0] not in merged])


def _type_positions(module: Module, op: int, words: tuple[int, ...]) -> tuple[int, ...]:
    """Which of an instruction's words may be the ids of types that it uses."""
    if op in TYPES:
        return tuple(type_operand_positions(op, len(words)))
    if op == Op.Function or (op == Op.SpecConstantOp and words[2] == Op.CooperativeMatrixLengthKHR):
        return 0, 3
    if op == Op.CooperativeMatrixLengthKHR:
        return 0, 2
    return (0,) if op in _DECLARING or result_of(module, op, words) else ()
