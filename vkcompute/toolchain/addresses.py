"""An editor for rewrites that compute with the addresses behind buffer references.

An address is two uints, since a module with references need not have 64-bit integers.
"""

import functools
from collections.abc import Sequence

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Capability, Op
from vkcompute.toolchain.rewriter import UINT, Rewriter
from vkcompute.toolchain.signatures import CHAINS
from vkcompute.toolchain.types import Reference, Scalar, Vector

_DEVICE, _QUEUE_FAMILY = 1, 5  # scopes
# By whether a narrow type is a float, and its bits: what lets a module compute with it.
_ARITHMETIC = {(False, 8): Capability.Int8, (False, 16): Capability.Int16, (True, 16): Capability.Float16}
_OLD_EXTENSION, _EXTENSION = "SPV_EXT_physical_storage_buffer", "SPV_KHR_physical_storage_buffer"

Wide = tuple[int, int]  # the ids of the low and the high word of a 64-bit number


def is_only_stored(module: Module, scalar: Scalar) -> bool:
    """Whether it is a narrow type that the module may load, store and convert, but not compute with."""
    return scalar.bits < 32 and _ARITHMETIC.get((scalar.kind == "float", scalar.bits)) not in module.capabilities


class AddressEditor(Rewriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._chains: dict[int, Instruction] = {}  # by their results

    @functools.cached_property
    def uvec2(self) -> int:
        return self.type_id(Vector(UINT, 2))

    @property
    def widest_scope(self) -> int:
        """A constant. Under the Vulkan memory model, the device's scope would need a capability of its own."""
        return self.constant(_QUEUE_FAMILY if Capability.VulkanMemoryModel in self.module.capabilities else _DEVICE)

    def is_reference(self, value: int) -> bool:
        return isinstance(self.module.types.get(self.type_of.get(value, 0)), Reference)

    def note_if_chain(self, op: int, words: Sequence[int]) -> None:
        if op in CHAINS or op == Op.PtrAccessChain:
            self._chains[words[1]] = Instruction(op, tuple(words))

    def root_of(self, pointer: int) -> int:
        """The pointer from which noted chains lead to this one."""
        while pointer in self._chains:
            pointer = self._chains[pointer].words[2]
        return pointer

    def on_another_root(self, pointer: int, address: int) -> int:
        """Its chain built again from a root at this address, since the chain carries layouts and qualifiers."""
        if pointer not in self._chains:
            return self._pointer_to(address, self.type_of[pointer])
        op, words = self._chains[pointer]
        return self.value(op, words[0], self.on_another_root(words[2], address), *words[3:])

    @functools.cached_property
    def _uint64(self) -> int:
        """0, unless addresses must go through that type: validators refuse a bitcast of a pointer to narrow numbers
        that a module only stores."""
        scalars = (each for each in self.module.types.values() if isinstance(each, Scalar))
        if not any(is_only_stored(self.module, each) for each in scalars):
            return 0
        self.require(Capability.Int64)
        return self.type_id(Scalar("uint", 64))

    def address_of(self, pointer: int) -> int:
        """As a uvec2."""
        if _OLD_EXTENSION in self.module.extensions:  # which has no bitcasts to a uvec2
            self.drop((), _OLD_EXTENSION)
            self.require(extension=_EXTENSION)
        source = self.value(Op.ConvertPtrToU, self._uint64, pointer) if self._uint64 else pointer
        return self.value(Op.Bitcast, self.uvec2, source)

    def _pointer_to(self, address: int, type_: int) -> int:
        if self._uint64:
            return self.value(Op.ConvertUToPtr, type_, self.value(Op.Bitcast, self._uint64, address))
        return self.value(Op.Bitcast, type_, address)

    def words_of(self, vector: int) -> Wide:
        low, high = (self.value(Op.CompositeExtract, self.uint, vector, at) for at in range(2))
        return low, high

    def minus(self, a: Wide, b: Wide) -> Wide:
        subtract = functools.partial(self.value, Op.ISub, self.uint)
        borrows = self.value(Op.ULessThan, self.bool_, a[0], b[0])
        borrow = self.value(Op.Select, self.uint, borrows, self.constant(1), self.constant(0))
        return subtract(a[0], b[0]), subtract(subtract(a[1], b[1]), borrow)

    def is_less(self, a: Wide, b: Wide) -> int:
        low, high = (self.value(Op.ULessThan, self.bool_, *pair) for pair in zip(a, b, strict=True))
        return self.value(Op.Select, self.bool_, self.value(Op.IEqual, self.bool_, a[1], b[1]), low, high)

    def diverted_root(self, is_outside: int, root: Wide, address: Wide, scratch: Wide) -> int:
        """A uvec2: the root itself or, if `is_outside`, one from which the same chain leads to `scratch`."""
        moved = self.minus(scratch, self.minus(address, root))
        words = [self.value(Op.Select, self.uint, is_outside, *pair) for pair in zip(moved, root, strict=True)]
        return self.value(Op.CompositeConstruct, self.uvec2, *words)
