"""A rewrite that tests each address before a buffer reference reads or writes there.

No driver guards such an access: a wrong one ends the process, or loses the device.
"""

from collections.abc import Sequence

import numpy as np

from vkcompute.toolchain.addresses import AddressEditor
from vkcompute.toolchain.bounds import function_type
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op
from vkcompute.toolchain.reference_usage import memory_uses

# Where each entry starts in the table of uints. An address takes two, and an array's size follows its address.
_HAS_STRAYED, _STRAY, _SCRATCH, _ARRAYS = 0, 1, 3, 5
_WORDS_AN_ARRAY = 3
_LARGEST_UINT = 0xFFFFFFFF


def with_addresses_tested(module: Module, array_count: int) -> bytes:
    """The module with a last buffer, which takes `address_table`. An access outside its arrays goes to the scratch."""
    return _Rewriter(module, array_count).spirv()


def address_table(scratch: int, arrays: Sequence[tuple[int, int]]) -> np.ndarray:
    """Given the address of some zeros, and the address and bytes of each array."""
    words = [0, 0, 0, scratch & _LARGEST_UINT, scratch >> 32]
    for address, nbytes in arrays:
        words += address & _LARGEST_UINT, address >> 32, min(nbytes, _LARGEST_UINT)
    return np.array(words, np.uint32)


def stray_address(table: np.ndarray) -> int | None:
    """One that lay outside the arrays, given the table as a launch left it."""
    return int(table[_STRAY]) | int(table[_STRAY + 1]) << 32 if table[_HAS_STRAYED] else None


class _Rewriter(AddressEditor):
    def __init__(self, module: Module, array_count: int) -> None:
        super().__init__(module)
        self._array_count, self._function = array_count, self.new_id()
        self.decorate(array := self.declare(Op.TypeRuntimeArray, self.uint), Decoration.ArrayStride, 4)
        self._table, self._to_uint = self.buffer([("vkc addresses", array, 0)], binding=2)

    def spirv(self) -> bytes:
        for instruction in self.module.instructions:
            op, words = instruction.op, list(instruction.words)
            self.note_if_chain(op, words)
            for use in memory_uses(op):
                if self.is_reference(words[use.position]):
                    words[use.position] = self._tested(words[use.position])
            self.emit(op, *words)
        self._define_test()
        return self.finish()

    def _tested(self, pointer: int) -> int:
        addresses = map(self.address_of, (self.root_of(pointer), pointer))
        return self.on_another_root(pointer, self.value(Op.FunctionCall, self.uvec2, self._function, *addresses))

    def _define_test(self) -> None:
        """A function of (root, address) that gives the root to use."""
        uint, bool_, uvec2 = self.uint, self.bool_, self.uvec2
        self.emit(Op.Function, uvec2, self._function, 0, function_type(self, uvec2, uvec2, uvec2))
        parameters = [self.value(Op.FunctionParameter, uvec2) for _ in range(2)]
        self.emit(Op.Label, self.new_id())
        root, address = map(self.words_of, parameters)
        is_outside = self.declare(Op.ConstantTrue, of=bool_)
        for at in range(_ARRAYS, _ARRAYS + _WORDS_AN_ARRAY * self._array_count, _WORDS_AN_ARRAY):
            low, high = self.minus(address, (self._load(at), self._load(at + 1)))
            is_far = self.value(Op.INotEqual, bool_, high, self.constant(0))
            is_past = self.value(Op.UGreaterThanEqual, bool_, low, self._load(at + 2))
            is_outside = self.value(Op.LogicalAnd, bool_, is_outside, self.value(Op.LogicalOr, bool_, is_far, is_past))
        with self.if_(is_outside):  # only the first writes, so that the two words are of one address
            scope, relaxed, one = self.widest_scope, self.constant(0), self.constant(1)
            before = self.value(Op.AtomicExchange, uint, self._entry(_HAS_STRAYED), scope, relaxed, one)
            with self.if_(self.value(Op.INotEqual, bool_, before, one)):
                self.emit(Op.Store, self._entry(_STRAY), address[0])
                self.emit(Op.Store, self._entry(_STRAY + 1), address[1])
        scratch = self._load(_SCRATCH), self._load(_SCRATCH + 1)
        self.emit(Op.ReturnValue, self.diverted_root(is_outside, root, address, scratch))
        self.emit(Op.FunctionEnd)

    def _entry(self, at: int) -> int:
        return self.value(Op.AccessChain, self._to_uint, self._table, self.constant(0), self.constant(at))

    def _load(self, at: int) -> int:
        return self.value(Op.Load, self.uint, self._entry(at))
