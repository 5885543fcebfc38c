"""A rewrite for the portability check: shared memory that starts as zeros."""

import math

from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.types import ArrayType


def with_shared_cleared(module: Module) -> bytes:
    """The module in which each group fills its shared memory with zeros, and waits, before anything else."""
    editor = Editor(module)
    index = next((id_ for id_ in module.variables if module.builtin(id_) == BuiltIn.LocalInvocationIndex), 0)
    if not index:
        index = editor.variable(Storage.Input, editor.uint)
        editor.decorate(index, Decoration.BuiltIn, BuiltIn.LocalInvocationIndex)
    editor.variables[index] = Storage.Input
    with editor.new_entry() as old_entry:
        first = editor.value(Op.Load, editor.uint, index)
        for op, words in module.instructions:
            if op == Op.Variable and words[2] == Storage.Workgroup:
                _clear(editor, words[0], words[1], first)
        editor.barrier()
        editor.value(Op.FunctionCall, *old_entry)
    return editor.finish()


def _clear(editor: Editor, pointer_type: int, variable: int, first: int) -> None:
    """A loop in which the invocations share out the elements."""
    module, uint, counts = editor.module, editor.uint, list[int]()
    editor.variables[variable] = Storage.Workgroup
    type_ = module.type_operands[pointer_type][1]
    while isinstance(array := module.types[type_], ArrayType):
        counts.append(array.count or 1)
        type_ = module.type_operands[type_][0]
    test, body, again, end, following = (editor.new_id() for _ in range(5))
    before, head = editor.begin_block(), editor.begin_block()
    at = editor.value(Op.Phi, uint, first, before, following, again)
    editor.emit(Op.LoopMerge, end, again, 0)
    editor.emit(Op.Branch, test)
    editor.emit(Op.Label, test)
    is_inside = editor.value(Op.ULessThan, editor.bool_, at, editor.constant(math.prod(counts)))
    editor.emit(Op.BranchConditional, is_inside, body, end)
    editor.emit(Op.Label, body)
    rows = [editor.value(Op.UDiv, uint, at, editor.constant(math.prod(counts[n + 1 :]))) for n in range(len(counts))]
    indices = [editor.value(Op.UMod, uint, row, editor.constant(n)) for row, n in zip(rows, counts, strict=True)]
    if indices:
        to_element = editor.declare(Op.TypePointer, Storage.Workgroup, type_)
        variable = editor.value(Op.AccessChain, to_element, variable, *indices)
    editor.emit(Op.Store, variable, editor.declare(Op.ConstantNull, of=type_))
    editor.emit(Op.Branch, again)
    editor.emit(Op.Label, again)
    editor.emit(Op.IAdd, uint, following, at, editor.constant(math.prod(module.group_size)))
    editor.emit(Op.Branch, head)
    editor.emit(Op.Label, end)
