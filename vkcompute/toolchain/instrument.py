"""A rewrite for the portability check: shared memory that starts as zeros."""

import math

from vkcompute.toolchain.editor import Writer
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.types import ArrayType, Scalar

_WORKGROUP, _SHARED_ACQUIRE_RELEASE = 2, 0x108


def with_shared_cleared(module: Module) -> bytes:
    """The module in which each group fills its shared memory with zeros, and waits, before anything else."""
    return _Clearer(module).spirv()


class _Clearer(Writer):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._bool = self._editor.type(Scalar("bool", 32), Op.TypeBool)
        self._operands = {w[0]: w[1:] for op, w in module.instructions if op in (Op.TypePointer, Op.TypeArray)}

    def spirv(self) -> bytes:
        module, editor = self._module, self._editor
        index = next((id_ for id_ in module.variables if module.builtin(id_) == BuiltIn.LocalInvocationIndex), 0)
        if not index:
            pointer = editor.declare(Op.TypePointer, Storage.Input, self._uint)
            index = editor.declare(Op.Variable, Storage.Input, of=pointer)
            editor.decorate(index, Decoration.BuiltIn, BuiltIn.LocalInvocationIndex)
        shared = [w for op, w in module.instructions if op == Op.Variable and w[2] == Storage.Workgroup]
        listed = [index, *(words[1] for words in shared if module.version >= (1, 4))]
        # A new entry point clears the memory and then calls the old one.
        label = self._begin_new_entry(listed)
        first = self._value(Op.Load, self._uint, index)
        for pointer, variable, *_ in shared:
            label = self._clear(variable, self._operands[pointer][1], first, label)
        self._emit(Op.ControlBarrier, *map(self._constant, (_WORKGROUP, _WORKGROUP, _SHARED_ACQUIRE_RELEASE)))
        self._call_old_entry()
        return self._end_new_entry()

    def _clear(self, variable: int, type_: int, first: int, before: int) -> int:
        """A loop in which the invocations share out the elements. It gives the label that follows it."""
        editor, uint, counts = self._editor, self._uint, list[int]()
        while isinstance(array := self._module.types[type_], ArrayType):
            counts, type_ = [*counts, array.count or 1], self._operands[type_][0]
        head, test, body, again, end, following = (editor.new_id() for _ in range(6))
        self._emit(Op.Branch, head)
        self._emit(Op.Label, head)
        at = self._value(Op.Phi, uint, first, before, following, again)
        self._emit(Op.LoopMerge, end, again, 0)
        self._emit(Op.Branch, test)
        self._emit(Op.Label, test)
        is_inside = self._value(Op.ULessThan, self._bool, at, self._constant(math.prod(counts)))
        self._emit(Op.BranchConditional, is_inside, body, end)
        self._emit(Op.Label, body)
        rows = [self._value(Op.UDiv, uint, at, self._constant(math.prod(counts[n + 1 :]))) for n in range(len(counts))]
        indices = [self._value(Op.UMod, uint, row, self._constant(n)) for row, n in zip(rows, counts, strict=True)]
        if indices:
            variable = self._value(
                Op.AccessChain, editor.declare(Op.TypePointer, Storage.Workgroup, type_), variable, *indices
            )
        self._emit(Op.Store, variable, editor.declare(Op.ConstantNull, of=type_))
        self._emit(Op.Branch, again)
        self._emit(Op.Label, again)
        self._emit(Op.IAdd, uint, following, at, self._constant(math.prod(self._module.group_size)))
        self._emit(Op.Branch, head)
        self._emit(Op.Label, end)
        return end
