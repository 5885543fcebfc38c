"""Settling how many elements of each cooperative matrix an invocation holds."""

import functools
from collections.abc import Callable

from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.lowering.matrix_shapes import Matrices
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import CooperativeMatrix, part_of

_COMPOSITE_AT: dict[int, int] = {Op.CompositeExtract: 2, Op.CompositeInsert: 3}  # the word before the indices


def depends_on_lengths(matrices: Matrices, length_of: Callable[[CooperativeMatrix], int]) -> bool:
    """Whether `with_lengths` would change the module."""
    for op, words in matrices.module.instructions:
        if (words[2] if op == Op.SpecConstantOp else op) == Op.CooperativeMatrixLengthKHR:
            return True
        if op in _COMPOSITE_AT and _with_index_inside(matrices, op, words, length_of) != words:
            return True
    return False


def with_lengths(matrices: Matrices, length_of: Callable[[CooperativeMatrix], int]) -> bytes:
    """The module in which each `length()` is a constant, and no literal index lies beyond it."""
    module = matrices.module
    editor = Editor(module)
    for op, words in module.instructions:
        if op == Op.SpecConstantOp and words[2] == Op.CooperativeMatrixLengthKHR:
            op, words = Op.Constant, (*words[:2], length_of(matrices.types[words[3]]))
        elif op == Op.CooperativeMatrixLengthKHR:
            length = editor.declare(Op.Constant, length_of(matrices.types[words[2]]), of=words[0])
            op, words = Op.CopyObject, (*words[:2], length)
        elif op in _COMPOSITE_AT:
            words = _with_index_inside(matrices, op, words, length_of)
        editor.emit(op, *words)
    return editor.finish()


def _with_index_inside(
    matrices: Matrices, op: int, words: tuple[int, ...], length_of: Callable[[CooperativeMatrix], int]
) -> tuple[int, ...]:
    """A shader may name an element that only some devices have, under a test of the length."""
    composite, *path = words[_COMPOSITE_AT[op] :]
    type_ = functools.reduce(part_of, path[:-1], matrices.module.types[matrices.type_ids[composite]])
    if isinstance(type_, CooperativeMatrix) and path:
        return (*words[:-1], min(words[-1], length_of(type_) - 1))
    return words
