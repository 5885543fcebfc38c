"""What a module's code does with the memory behind each address that is given in a block of constants.

An address is followed through whatever is computed from it, with no regard to order. A value that holds several
addresses, such as a struct, counts as each of them.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vkcompute.toolchain import layout
from vkcompute.toolchain.ids import result_types
from vkcompute.toolchain.interface import Access
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import ATOMICS, CHAINS, DERIVING, SIGNATURES, WITH_RESULT, value_positions
from vkcompute.toolchain.types import ArrayType, Pointer, Reference, Struct, Type


class Place(NamedTuple):
    """Of an address in a block."""

    variable: int
    offset: int


class _Part(NamedTuple):
    """The bytes of a block that a pointer may lead to."""

    variable: int
    start: int
    end: int
    type: Type | None  # None once further indices narrow it no more


class MemoryUse(NamedTuple):
    position: int  # of the pointer among an instruction's words
    reads: bool
    writes: bool


def memory_uses(op: int) -> list[MemoryUse]:
    """The pointers through which an instruction reads or writes."""
    if op in (Op.Load, Op.AtomicLoad, Op.CooperativeMatrixLoadKHR):
        return [MemoryUse(2, True, False)]
    if op in (Op.Store, Op.AtomicStore, Op.CooperativeMatrixStoreKHR):
        return [MemoryUse(0, False, True)]
    if op == Op.CopyMemory:
        return [MemoryUse(0, False, True), MemoryUse(1, True, False)]
    return [MemoryUse(2, True, True)] if op in ATOMICS else []


def accesses(module: Module, places: Sequence[Place]) -> list[Access]:
    """For each address. It is "write" only if its memory is surely written, and never read."""
    tracer = _Tracer(module, places)
    return [tracer.access_of(number) for number in range(len(places))]


class _Tracer:
    def __init__(self, module: Module, places: Sequence[Place]) -> None:
        self._module, self._places, self._types = module, places, result_types(module)
        self._flows: defaultdict[int, set[int]] = defaultdict(set)  # from a value or a variable, to those made of it
        self._holds: defaultdict[int, set[int]] = defaultdict(set)  # the numbers of the addresses in each
        self._roots: dict[int, int] = {}  # the variable or parameter that a pointer is derived from
        self._read, self._written, self._lost = set[int](), set[int](), set[int]()  # values, as addresses
        self._parts = {id_: _Part(id_, 0, sys.maxsize, module.variables[id_].type) for id_, _ in places}
        for function in module.functions.values():
            for op, words in function.body:
                self._note(function.id, op, words)
        self._spread()

    def access_of(self, number: int) -> Access:
        def among(values: set[int]) -> Iterator[set[int]]:
            return (self._holds[value] for value in values if number in self._holds[value])

        if any(among(self._lost)):
            return "read-write"
        if not any(among(self._written)):
            return "read" if any(among(self._read)) else "none"
        return "write" if {number} in among(self._written) and not any(among(self._read)) else "read-write"

    def _type_of(self, value: int) -> Type | None:
        return self._module.types.get(self._types.get(value, 0))

    def _is_reference(self, value: int) -> bool:
        return isinstance(self._type_of(value), Reference)

    def _note(self, function: int, op: int, words: tuple[int, ...]) -> None:
        if uses := memory_uses(op):
            self._note_access(op, words, uses)
        elif op in DERIVING:
            self._derive(op, words)
        elif op == Op.FunctionCall:
            self._flows[words[2]].add(words[1])
            for argument, (parameter, _) in zip(words[3:], self._module.functions[words[2]].parameters, strict=True):
                self._flows[argument].add(parameter)
                self._take_from_block(argument, parameter)
                if isinstance(self._type_of(argument), Pointer):  # through which the function may store
                    self._flows[parameter].add(self._roots.get(argument, argument))
        elif op == Op.ReturnValue:
            self._flows[words[0]].add(function)
        elif op in WITH_RESULT:
            for at in value_positions(op, len(words)):
                self._flows[words[at]].add(words[1])
        elif op not in SIGNATURES and op != Op.Label:
            self._lost.update(words)

    def _note_access(self, op: int, words: tuple[int, ...], uses: list[MemoryUse]) -> None:
        pointer = words[uses[0].position]
        for position, reads, writes in uses:
            if self._is_reference(words[position]):
                self._read.update([words[position]] * reads)
                self._written.update([words[position]] * writes)
        if op == Op.Load and not self._is_reference(pointer):
            self._flows[pointer].add(words[1])
            self._take_from_block(pointer, words[1])
        elif op == Op.Store and self._is_reference(pointer):
            self._lost.add(words[1])
        elif op in (Op.Store, Op.CopyMemory):
            self._flows[words[1]].add(self._roots.get(pointer, pointer))
            self._take_from_block(words[1], self._roots.get(pointer, pointer))

    def _derive(self, op: int, words: tuple[int, ...]) -> None:
        result, base = words[1:3]
        self._flows[base].add(result)
        self._roots[result] = self._roots.get(base, base)
        if base in self._parts:
            self._parts[result] = self._narrowed(self._parts[base], words[3:] if op in CHAINS else ())

    def _narrowed(self, part: _Part, indices: Sequence[int]) -> _Part:
        """What the indices lead to, as far as they are constant and choose among members or elements."""
        for index in indices:
            at = self._module.constants[index][1] if index in self._module.constants else None
            if isinstance(part.type, Struct):
                member = part.type.members[at or 0]
                start = part.start + (member.offset or 0)
                part = _Part(part.variable, start, start + layout.extent(member.type, member), member.type)
            elif isinstance(part.type, ArrayType) and not part.type.stride:  # of blocks, which are not told apart
                part = part._replace(type=part.type.element)
            elif isinstance(part.type, ArrayType) and at is not None:
                start = part.start + at * (stride := part.type.stride or 0)
                part = _Part(part.variable, start, start + stride, part.type.element)
            else:
                return part._replace(type=None)
        return part

    def _take_from_block(self, pointer: int, target: int) -> None:
        if part := self._parts.get(pointer):
            for number, (variable, offset) in enumerate(self._places):
                if variable == part.variable and part.start <= offset < part.end:
                    self._holds[target].add(number)

    def _spread(self) -> None:
        changed = list(self._holds)
        while changed:
            source = changed.pop()
            for target in self._flows[source]:
                if not self._holds[source] <= self._holds[target]:
                    self._holds[target] |= self._holds[source]
                    changed.append(target)
