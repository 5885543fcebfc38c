"""A rewrite that tests each address before a buffer reference reads or writes there.

No driver guards such an access: a wrong one ends the process, or loses the device.
"""

import functools
from collections.abc import Sequence

import numpy as np

from vkcompute.toolchain.binary import Instruction, decode_string, encode_string
from vkcompute.toolchain.bounds import function_type
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.ids import result_types
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Decoration, Op
from vkcompute.toolchain.reference_usage import memory_uses
from vkcompute.toolchain.signatures import CHAINS
from vkcompute.toolchain.types import Reference, Scalar, Vector

# Where each entry starts in the table of uints. An address takes two, and an array's size follows its address.
_HAS_STRAYED, _STRAY, _SCRATCH, _ARRAYS = 0, 1, 3, 5
_WORDS_AN_ARRAY = 3
_LARGEST_UINT = 0xFFFFFFFF
_DEVICE, _QUEUE_FAMILY = 1, 5  # scopes
# By whether a narrow type is a float, and its bits: what lets a module compute with it.
_ARITHMETIC = {(False, 8): Capability.Int8, (False, 16): Capability.Int16, (True, 16): Capability.Float16}

_Address = tuple[int, int]  # the ids of its low and its high word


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


class _Rewriter(Editor):
    def __init__(self, module: Module, array_count: int) -> None:
        super().__init__(module)
        self._array_count, self._types, self._function = array_count, result_types(module), self.new_id()
        self._uvec2 = self.type(Vector(Scalar("uint", 32), 2), Op.TypeVector, self.uint, 2)
        # Validators refuse a bitcast of a pointer to narrow numbers that a module only stores, so that takes a uint64.
        narrow = (each for each in module.types.values() if isinstance(each, Scalar) and each.bits < 32)
        only_stores = any(
            _ARITHMETIC.get((each.kind == "float", each.bits)) not in module.capabilities for each in narrow
        )
        self._uint64 = self.type(Scalar("uint", 64), Op.TypeInt, 64, 0) if only_stores else 0
        self._chains: dict[int, Instruction] = {}  # by their results
        self.decorate(array := self.declare(Op.TypeRuntimeArray, self.uint), Decoration.ArrayStride, 4)
        self._table, self._to_uint = self.buffer([("vkc addresses", array, 0)], binding=2)

    def spirv(self) -> bytes:
        if self._uint64 and Capability.Int64 not in self.module.capabilities:
            self.emit(Op.Capability, Capability.Int64)
        for instruction in self.module.instructions:
            op, words = instruction.op, list(instruction.words)
            if op == Op.Extension and decode_string(words) == "SPV_EXT_physical_storage_buffer":
                words = list(encode_string("SPV_KHR_physical_storage_buffer"))  # which adds bitcasts to a uvec2
            if op in CHAINS or op == Op.PtrAccessChain:
                self._chains[words[1]] = instruction
            for use in memory_uses(op):
                if isinstance(self.module.types.get(self._types.get(words[use.position], 0)), Reference):
                    words[use.position] = self._tested(words[use.position])
            self.emit(op, *words)
        self._define_test()
        return self.finish()

    def _tested(self, pointer: int) -> int:
        """Its chain is built again on a root that may have moved, since the chain carries layouts and qualifiers."""
        root, links = pointer, []
        while root in self._chains:
            links.append(self._chains[root])
            root = links[-1].words[2]
        addresses = map(self._address_of, (root, pointer))
        moved = self.value(Op.FunctionCall, self._uvec2, self._function, *addresses)
        pointer = self._pointer_to(moved, self._types[root])
        for op, words in reversed(links):
            pointer = self.value(op, words[0], pointer, *words[3:])
        return pointer

    def _address_of(self, pointer: int) -> int:
        source = self.value(Op.ConvertPtrToU, self._uint64, pointer) if self._uint64 else pointer
        return self.value(Op.Bitcast, self._uvec2, source)

    def _pointer_to(self, address: int, type_: int) -> int:
        if self._uint64:
            return self.value(Op.ConvertUToPtr, type_, self.value(Op.Bitcast, self._uint64, address))
        return self.value(Op.Bitcast, type_, address)

    def _define_test(self) -> None:
        """A function of (root, address) that gives the root to use."""
        uint, bool_, uvec2 = self.uint, self.bool_, self._uvec2
        self.emit(Op.Function, uvec2, self._function, 0, function_type(self, uvec2, uvec2, uvec2))
        parameters = [self.value(Op.FunctionParameter, uvec2) for _ in range(2)]
        self.emit(Op.Label, self.new_id())
        root, address = map(self._words_of, parameters)
        is_outside = self.declare(Op.ConstantTrue, of=bool_)
        for at in range(_ARRAYS, _ARRAYS + _WORDS_AN_ARRAY * self._array_count, _WORDS_AN_ARRAY):
            low, high = self._minus(address, (self._load(at), self._load(at + 1)))
            is_far = self.value(Op.INotEqual, bool_, high, self.constant(0))
            is_past = self.value(Op.UGreaterThanEqual, bool_, low, self._load(at + 2))
            is_outside = self.value(Op.LogicalAnd, bool_, is_outside, self.value(Op.LogicalOr, bool_, is_far, is_past))
        with self.if_(is_outside):  # only the first writes, so that the two words are of one address
            scope, relaxed, one = self.constant(self._widest_scope), self.constant(0), self.constant(1)
            before = self.value(Op.AtomicExchange, uint, self._entry(_HAS_STRAYED), scope, relaxed, one)
            with self.if_(self.value(Op.INotEqual, bool_, before, one)):
                self.emit(Op.Store, self._entry(_STRAY), address[0])
                self.emit(Op.Store, self._entry(_STRAY + 1), address[1])
        moved = self._minus((self._load(_SCRATCH), self._load(_SCRATCH + 1)), self._minus(address, root))
        words = [self.value(Op.Select, uint, is_outside, *pair) for pair in zip(moved, root, strict=True)]
        self.emit(Op.ReturnValue, self.value(Op.CompositeConstruct, uvec2, *words))
        self.emit(Op.FunctionEnd)

    @property
    def _widest_scope(self) -> int:
        """Under the Vulkan memory model, the device's scope would need a capability of its own."""
        return _QUEUE_FAMILY if Capability.VulkanMemoryModel in self.module.capabilities else _DEVICE

    def _words_of(self, vector: int) -> _Address:
        low, high = (self.value(Op.CompositeExtract, self.uint, vector, at) for at in range(2))
        return low, high

    def _entry(self, at: int) -> int:
        return self.value(Op.AccessChain, self._to_uint, self._table, self.constant(0), self.constant(at))

    def _load(self, at: int) -> int:
        return self.value(Op.Load, self.uint, self._entry(at))

    def _minus(self, a: _Address, b: _Address) -> _Address:
        """In two words, since a module with references need not have 64-bit integers."""
        subtract = functools.partial(self.value, Op.ISub, self.uint)
        borrows = self.value(Op.ULessThan, self.bool_, a[0], b[0])
        borrow = self.value(Op.Select, self.uint, borrows, self.constant(1), self.constant(0))
        return subtract(a[0], b[0]), subtract(subtract(a[1], b[1]), borrow)
