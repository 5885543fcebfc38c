"""A module as one graph of blocks and values, with every call inlined and every pointer traced to its variable."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from vkcompute.toolchain import blocks as basic_blocks
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.module import Function, Module
from vkcompute.toolchain.opcodes import Decoration, ImageOperand, Op, Storage
from vkcompute.toolchain.pruning.folding import certain_values
from vkcompute.toolchain.signatures import ATOMICS, CHAINS, SIGNATURES, WITH_RESULT, value_positions
from vkcompute.toolchain.types import ArrayType, Pointer, Reference, Scalar, Struct, Type, innermost

MOST_INSTRUCTIONS = 1_000_000  # once inlined
BOOL = Scalar("bool", 32)
_VOLATILE_OR_VISIBLE = 0x1 | 0x10  # among the memory operands of a load
_LATEST_TEXEL = ImageOperand.VolatileTexel | ImageOperand.MakeTexelVisible


class Pseudo(IntEnum):
    """What a node can be, besides an instruction."""

    Constant = -1  # `detail` is the value
    Input = -2  # a whole built-in variable, whose number is `detail`
    Incoming = -3  # what the local variable `detail` holds when the block starts
    Part = -4  # of a composite and indices
    WithPart = -5  # of a composite, its new part and indices
    Unknown = -6  # a constant that only the device knows


@dataclass(eq=False, slots=True)
class Local:
    """A variable that each invocation has to itself. Each inlined call has its own."""

    type: Type
    initial: Node
    stored_in: set[Block] = field(default_factory=set)


class Place(NamedTuple):
    """Where a pointer leads."""

    storage: int
    variable: int  # its id, or for a pointer that is a value, that of the pointer's type
    type: Type  # of the whole variable
    indices: tuple[Node, ...] = ()
    address: tuple[Node, ...] = ()  # the other values that say where: such a pointer, or a texel's coordinates
    local: Local | None = None

    @property
    def member(self) -> int | None:
        """Which member of its block it is in."""
        at = int(isinstance(self.type, ArrayType))
        is_known = isinstance(innermost(self.type), Struct) and len(self.indices) > at
        return self.indices[at].detail if is_known and self.indices[at].op == Pseudo.Constant else None


@dataclass(eq=False, slots=True)
class Node:
    """A value or an effect. An access to memory has its `place`, whose values come first among its operands."""

    op: int
    type: Type | None
    block: Block
    position: int  # rises within a block
    operands: tuple[Node, ...] = ()
    detail: Any = None  # an instruction's words, unless it is a phi, which has the block that each operand comes from
    line: Line | None = None
    place: Place | None = None

    @property
    def arguments(self) -> slice:
        """Which of the operands are not part of the place."""
        return slice(len(self.place.address) + len(self.place.indices) if self.place else 0, None)


@dataclass(eq=False, slots=True)
class Block:
    targets: tuple[Block, ...] = ()  # for true and false, or a switch's default and then its cases
    cases: tuple[int, ...] = ()
    branch: Node | None = None  # where there is a choice; its operand is the condition
    stores: dict[Local, Node] = field(default_factory=dict)  # the last value that it gives each


def inlined_size(module: Module) -> int:
    @functools.cache
    def size(id_: int) -> int:
        body = module.functions[id_].body
        return len(body) + sum(size(words[2]) for op, words in body if op == Op.FunctionCall)

    return size(module.entry.id)


class Graph:
    def __init__(self, module: Module) -> None:
        self.module, self.entry = module, Block()
        self.barriers: list[Node] = []
        self.accesses: list[Node] = []  # to all memory but local variables and inputs
        self.indexings: list[Node] = []  # the access chains that choose from an array of bindings
        self._positions = itertools.count()
        self._block, self._line = self.entry, None  # type: tuple[Block, Line | None]
        self._split = functools.cache(lambda id_: basic_blocks.split(module, module.functions[id_]))
        self._certain = certain_values(module)
        self._globals: dict[int, Node | Place] = {}
        self._type_ids = {id(type_): id_ for id_, type_ in module.types.items()}
        self.false, self.true = (self._outside(Pseudo.Constant, BOOL, value) for value in (False, True))
        self._inline(module.entry, [])

    def name_of(self, place: Place) -> str:
        """What the source calls the memory there."""
        block = innermost(place.type)
        is_block = place.storage != Storage.Workgroup and isinstance(block, Struct) and place.member is not None
        member = block.members[place.member].name if is_block else ""  # type: ignore[union-attr, index]
        variable = self.module.names.get(place.variable, "") if place.variable in self.module.variables else ""
        # HLSL's and Slang's compilers wrap a buffer's elements in a member of their own making.
        member = "" if member.startswith(("@", "__")) else member
        return ".".join(filter(None, (variable, member))) or "memory"

    def is_coherent(self, access: Node) -> bool:
        """Whether a read asks for the latest value, as an atomic one does and one of coherent or volatile memory."""
        assert access.place
        place, block = access.place, innermost(access.place.type)
        decorations = set(self.module.decorations[place.variable])
        if isinstance(block, Struct) and place.member is not None:
            decorations |= set(self.module.member_decorations[block.id, place.member])
        mask_at, bits = (4, _LATEST_TEXEL) if access.op == Op.ImageRead else (3, _VOLATILE_OR_VISIBLE)
        is_asked = any(mask & bits for mask in access.detail[mask_at : mask_at + 1])
        return access.op in ATOMICS or is_asked or bool(decorations & {Decoration.Coherent, Decoration.Volatile})

    def _outside(self, op: int, type_: Type | None, detail: Any = None) -> Node:
        """A value that is there before any code runs."""
        return Node(op, type_, self.entry, -2, detail=detail)

    def _emit(
        self, op: int, type_: Type | None, operands: Iterable[Node], detail: Any = None, place: Place | None = None
    ) -> Node:
        return Node(op, type_, self._block, next(self._positions), tuple(operands), detail, self._line, place)

    def _global(self, id_: int) -> Node | Place:
        if id_ not in self._globals:
            if variable := self.module.variables.get(id_):
                is_private = variable.storage == Storage.Private
                local = self._local(variable.type, variable.initializer) if is_private else None
                self._globals[id_] = Place(variable.storage, id_, variable.type, local=local)
            elif known := self._certain.get(id_):
                self._globals[id_] = self._outside(Pseudo.Constant, *known)
            else:
                op = Op.Undef if id_ in self._undefined else Pseudo.Unknown
                self._globals[id_] = self._outside(op, self.module.constants.get(id_, (None,))[0])
        return self._globals[id_]

    @functools.cached_property
    def _undefined(self) -> set[int]:
        return {words[1] for op, words in self.module.instructions if op == Op.Undef}

    def _local(self, type_: Type, initializer: int | None) -> Local:
        return Local(type_, self._value(self._global(initializer)) if initializer else self._outside(Op.Undef, type_))

    def _value(self, item: Node | Place) -> Node:
        if isinstance(item, Node):
            return item
        return self._load(item, None) if item.local else self._emit(Op.AccessChain, None, item.address + item.indices)

    def _place(self, item: Node | Place) -> Place:
        if isinstance(item, Place):
            return item
        storage = item.type.storage if isinstance(item.type, Pointer) else Storage.PhysicalStorageBuffer
        target = item.type.target if isinstance(item.type, Pointer | Reference) else BOOL
        return Place(storage, self._type_ids.get(id(item.type), 0), target, address=(item,))

    def _access(
        self, op: int, type_: Type | None, place: Place, arguments: Iterable[Node], words: tuple[int, ...] = ()
    ) -> Node:
        self.accesses.append(self._emit(op, type_, (*place.address, *place.indices, *arguments), words, place))
        return self.accesses[-1]

    def _load(self, place: Place, type_: Type | None, words: tuple[int, ...] = ()) -> Node:
        if place.local:
            whole = self._block.stores.get(place.local) or self._emit(Pseudo.Incoming, place.type, (), place.local)
        elif place.storage == Storage.Input:
            whole = self._outside(Pseudo.Input, place.type, self.module.builtin(place.variable))
        else:
            return self._access(Op.Load, type_, place, (), words)
        return self._emit(Pseudo.Part, type_, (whole, *place.indices)) if place.indices else whole

    def _store(self, place: Place, value: Node) -> None:
        if not place.local:
            self._access(Op.Store, None, place, [value])
            return
        if place.indices:
            whole = self._load(place._replace(indices=()), place.type)
            value = self._emit(Pseudo.WithPart, place.type, (whole, value, *place.indices))
        self._block.stores[place.local] = value
        place.local.stored_in.add(self._block)

    def _inline(self, function: Function, arguments: list[Node | Place]) -> Node:
        """Continue the current block with a function's code, and then start a block for what follows the call."""
        source: dict[int, BasicBlock] = self._split(function.id)
        labels, call_line = basic_blocks.reachable(source), self._line
        scope = _Scope(self, zip((id_ for id_, _ in function.parameters), arguments, strict=True))
        starts, after = {label: Block() for label in labels}, Block()
        starts[labels[0]] = self._block
        ends: dict[int, Block] = {}  # a call splits a block
        phis: list[Node] = []
        returned: dict[Block, Node] = {}
        reached = {starts[labels[0]]}
        for label in labels:
            self._block, block = starts[label], source[label]
            if self._block not in reached:
                continue
            for (op, words), self._line in zip(block.code, block.lines, strict=False):
                if op == Op.Phi:
                    phis.append(phi := self._emit(op, self.module.types[words[0]], (), words[2:]))
                    scope[words[1]] = phi
                else:
                    self._add(op, words, scope)
            (op, words), self._line, ends[label] = block.end, block.lines[-1], self._block
            self._block.targets, self._block.cases = tuple(starts[target] for target in block.targets), block.cases
            if op in (Op.BranchConditional, Op.Switch):
                self._branch(op, self._value(scope[words[0]]))
            elif op in (Op.Return, Op.ReturnValue):
                self._block.targets = (after,)
                if op == Op.ReturnValue:
                    returned[self._block] = self._value(scope[words[0]])
            reached.update(self._block.targets)
        for phi in phis:
            pairs = [
                (id_, label) for id_, label in zip(phi.detail[::2], phi.detail[1::2], strict=True) if label in ends
            ]
            operands = []
            for id_, label in pairs:
                self._block = ends[label]
                operands.append(self._value(scope[id_]))
            phi.operands, phi.detail = tuple(operands), tuple(ends[label] for _, label in pairs)
        self._block, self._line = after, call_line
        if len(returned) == 1:
            return next(iter(returned.values()))
        return self._emit(Op.Phi, function.result, returned.values(), tuple(returned))

    def _branch(self, op: int, condition: Node) -> None:
        """What a constant switches off is never inlined."""
        block = self._block
        if condition.op != Pseudo.Constant or not isinstance(condition.type, Scalar):
            block.branch = self._emit(op, None, [condition])
        elif op == Op.BranchConditional:
            block.targets = (block.targets[not condition.detail],)
        else:
            cases = dict(zip(block.cases, block.targets[1:], strict=True))
            block.targets = (cases.get(condition.detail % (1 << max(condition.type.bits, 32)), block.targets[0]),)

    def _add(self, op: int, words: tuple[int, ...], scope: _Scope) -> None:
        has_result = op in WITH_RESULT or (op not in SIGNATURES and len(words) > 1 and words[0] in self.module.types)
        type_ = self.module.types[words[0]] if has_result else None
        if op == Op.Load:
            scope[words[1]] = self._load(self._place(scope[words[2]]), type_, words)
        elif op == Op.Store:
            self._store(self._place(scope[words[0]]), self._value(scope[words[1]]))
        elif op in CHAINS:
            place, indices = self._place(scope[words[2]]), tuple(self._value(scope[id_]) for id_ in words[3:])
            scope[words[1]] = place._replace(indices=place.indices + indices)
            if indices and not place.indices and Decoration.Binding in self.module.decorations.get(place.variable, ()):
                self.indexings += [self._emit(op, None, indices[:1], words, place)] * isinstance(place.type, ArrayType)
        elif op == Op.Variable and isinstance(type_, Pointer):
            local = self._local(type_.target, (*words, None)[3])
            scope[words[1]] = Place(Storage.Function, words[1], type_.target, local=local)
            self._store(self._place(scope[words[1]]), local.initial)
        elif op == Op.FunctionCall:
            scope[words[1]] = self._inline(self.module.functions[words[2]], [scope[id_] for id_ in words[3:]])
        elif op in (Op.CopyObject, Op.CopyLogical, Op.ExpectKHR):
            scope[words[1]] = scope[words[2]]
        elif op == Op.CopyMemory:
            self._store(self._place(scope[words[0]]), self._load(self._place(scope[words[1]]), None))
        elif op in (Op.PtrAccessChain, Op.ImageTexelPointer):
            place, further = self._place(scope[words[2]]), tuple(self._value(scope[id_]) for id_ in words[3:])
            storage = Storage.Image if op == Op.ImageTexelPointer else place.storage
            scope[words[1]] = place._replace(storage=storage, address=place.address + further)
        else:
            positions = value_positions(op, len(words)) if op in SIGNATURES else range(2 * has_result, len(words))
            node = self._other(op, type_, words, [scope[words[at]] for at in positions])
            if has_result:
                scope[words[1]] = node

    def _other(self, op: int, type_: Type | None, words: tuple[int, ...], items: list[Node | Place]) -> Node:
        if op in ATOMICS:
            arguments = items[4 if op == Op.AtomicCompareExchange else 3 :]  # after the scope and the semantics
            return self._access(op, type_, self._place(items[0]), map(self._value, arguments), words)
        operands = [self._value(item) for item in items]
        if op in (Op.ImageRead, Op.ImageWrite):
            image = operands[0].place or Place(Storage.Image, 0, BOOL)
            place = image._replace(storage=Storage.Image, address=tuple(operands[:2]))
            return self._access(op, type_, place, operands[2:], words)
        node = self._emit(op, type_, operands, words)
        if op == Op.ControlBarrier:
            self.barriers.append(node)
        for item in items:
            if isinstance(item, Place) and item.local:  # which it may write to, as modf and ray queries do
                self._store(item, node)
        return node


class _Scope(dict[int, Node | Place]):
    """What the ids stand for in one inlined call."""

    def __init__(self, graph: Graph, parameters: Iterable[tuple[int, Node | Place]]) -> None:
        super().__init__(parameters)
        self._graph = graph

    def __missing__(self, id_: int) -> Node | Place:
        return self._graph._global(id_)
