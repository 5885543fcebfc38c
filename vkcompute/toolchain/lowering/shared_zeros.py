"""Shared variables that start as zeros, which is the only initializer that Vulkan allows them."""

import contextlib
import math
from collections.abc import Iterator

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Op, Storage
from vkcompute.toolchain.rewriter import Rewriter
from vkcompute.toolchain.types import ArrayType, Struct


def without_initializers(module: Module) -> bytes:
    """A new entry point has the group store the zeros together, and wait, before it calls the old one."""
    shared = [id_ for id_, each in module.variables.items() if each.storage == Storage.Workgroup and each.initializer]
    code = [(op, words[:3] if op == Op.Variable and words[1] in shared else words) for op, words in module.instructions]
    zeroer = _Zeroer(Module(module.encode(code)))
    with zeroer.new_entry() as call:
        own = zeroer.load_builtin(BuiltIn.LocalInvocationIndex)
        for id_ in shared:
            zeroer.zero(id_, module.type_operands[zeroer.type_of[id_]][1], own)
        zeroer.barrier()
        zeroer.value(Op.FunctionCall, *call)
    return zeroer.finish()


class _Zeroer(Rewriter):
    def zero(self, pointer: int, type_: int, own: int | None) -> None:
        """`own` is the invocation's index in its group, or None if it alone is given this pointer."""
        whole, parts = self.module.types[type_], self.module.type_operands[type_]
        if isinstance(whole, Struct):
            for at, member in enumerate(parts):
                self.zero(self._part(pointer, member, self.constant(at)), member, own)
        elif isinstance(whole, ArrayType):
            start, step = (own, math.prod(self.module.group_size)) if own else (self.constant(0), 1)
            with self._loop(start, whole.count or 0, step) as index:
                self.zero(self._part(pointer, parts[0], index), parts[0], None)
        else:
            is_first = own and self.value(Op.IEqual, self.bool_, own, self.constant(0))
            with self.if_(is_first) if is_first else contextlib.nullcontext():
                self.emit(Op.Store, pointer, self.once(Op.ConstantNull, of=type_))

    def _part(self, pointer: int, type_: int, index: int) -> int:
        return self.value(Op.AccessChain, self.once(Op.TypePointer, Storage.Workgroup, type_), pointer, index)

    @contextlib.contextmanager
    def _loop(self, start: int, stop: int, step: int) -> Iterator[int]:
        before, body, onward, end, following = self.begin_block(), *(self.new_id() for _ in range(4))
        header = self.begin_block()
        index = self.value(Op.Phi, self.uint, start, before, following, onward)
        goes_on = self.value(Op.ULessThan, self.bool_, index, self.constant(stop))
        self.emit(Op.LoopMerge, end, onward, 0)
        self.emit(Op.BranchConditional, goes_on, body, end)
        self.emit(Op.Label, body)
        yield index
        self.emit(Op.Branch, onward)
        self.emit(Op.Label, onward)
        self.emit(Op.IAdd, self.uint, following, index, self.constant(step))
        self.emit(Op.Branch, header)
        self.emit(Op.Label, end)
