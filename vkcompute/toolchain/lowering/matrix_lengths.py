"""Settling how many elements of each cooperative matrix an invocation holds."""

from collections.abc import Callable

from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.lowering.matrix_shapes import Matrices
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import CooperativeMatrix, Type, part_of


def with_lengths(matrices: Matrices, length_of: Callable[[CooperativeMatrix], int]) -> bytes:
    """The module in which each `length()` is a constant, and no literal index lies beyond it."""
    module = matrices.module
    editor = Editor(module)

    def inside(composite: int, path: tuple[int, ...]) -> tuple[int, ...]:
        """A shader may name an element that only some devices have, under a test of the length."""
        type_: Type = module.types[matrices.type_ids[composite]]
        for index in path[:-1]:
            type_ = part_of(type_, index)
        if isinstance(type_, CooperativeMatrix) and path:
            return (*path[:-1], min(path[-1], length_of(type_) - 1))
        return path

    for op, words in module.instructions:
        if op == Op.SpecConstantOp and words[2] == Op.CooperativeMatrixLengthKHR:
            op, words = Op.Constant, (*words[:2], length_of(matrices.types[words[3]]))
        elif op == Op.CooperativeMatrixLengthKHR:
            length = editor.declare(Op.Constant, length_of(matrices.types[words[2]]), of=words[0])
            op, words = Op.CopyObject, (*words[:2], length)
        elif op == Op.CompositeExtract:
            words = (*words[:3], *inside(words[2], words[3:]))
        elif op == Op.CompositeInsert:
            words = (*words[:4], *inside(words[3], words[4:]))
        editor.emit(op, *words)
    return editor.finish()
