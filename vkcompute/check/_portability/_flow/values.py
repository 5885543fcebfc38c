"""Uniformity analysis: which blocks can run, and how the values that decide it vary within a group.

Only the values that are asked for are worked out, with those that they depend on through data or control. Passes over
them start from the hope that each loop runs once, and widen what goes round a loop until nothing changes.
"""

import functools
import math
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from vkcompute.check._portability._flow.control import Edge, Flow
from vkcompute.check._portability._flow.graph import BOOL, Block, Node, Pseudo
from vkcompute.check._portability._flow.lanes import (
    Arithmetic,
    Leaf,
    Linear,
    Operation,
    Value,
    Varying,
    constant,
    is_sure,
    varying_part,
    wrapped,
)
from vkcompute.toolchain import constants
from vkcompute.toolchain.opcodes import BuiltIn, Op, Storage
from vkcompute.toolchain.signatures import ATOMICS, SIGNATURES, SUBGROUP_OPS
from vkcompute.toolchain.types import CooperativeMatrix, Scalar, Type, Vector, count_of, part_of

_MOST_PARTS = 32  # of a composite whose parts are told apart
_REDUCE = 0  # a group operation
_ACROSS_SUBGROUP = {*SUBGROUP_OPS, Op.SubgroupBallotKHR, Op.SubgroupFirstInvocationKHR}
_ACROSS_SUBGROUP |= {*range(Op.SubgroupAllKHR, Op.SubgroupReadInvocationKHR + 1)}
_OF_OWN_OPERANDS = {
    Op.GroupNonUniformBallotBitExtract,
    Op.GroupNonUniformBallotFindLSB,
    Op.GroupNonUniformBallotFindMSB,
}
_FROM_NEIGHBOUR = {*range(Op.GroupNonUniformShuffleXor, Op.GroupNonUniformShuffleDown + 1), Op.GroupNonUniformRotateKHR}
_FROM_NEIGHBOUR |= {Op.GroupNonUniformQuadBroadcast, Op.GroupNonUniformQuadSwap}
_SUBGROUP_INPUTS = {BuiltIn.SubgroupSize, BuiltIn.NumSubgroups, BuiltIn.SubgroupId, BuiltIn.SubgroupLocalInvocationId}
_ZERO_LEAVES_ALONE = {Op.AtomicIAdd, Op.AtomicISub, Op.AtomicOr, Op.AtomicXor, Op.AtomicUMax, Op.AtomicFAddEXT}
_FLOAT_TESTS = dict(  # each ordered, and then unordered
    enumerate(
        (getattr(operator, name) for name in ("eq", "ne", "lt", "gt", "le", "ge") for _ in range(2)), Op.FOrdEqual
    )
)


def settled(flow: Flow, wanted: Sequence[Node], subgroup_size: int | None = None) -> "Values":
    """The values, on a flow without the edges that they show to be dead.

    Without a size of subgroups, what is the same within a subgroup counts as uniform.
    """
    dead = {(block, each) for block in flow.order for each in block.targets if each not in flow.targets[block]}
    concern_subgroups = False  # even if only the branches that were pruned did
    while True:
        values = Values(flow, [node for node in wanted if node.block in flow.number], subgroup_size)
        values.concern_subgroups = concern_subgroups = concern_subgroups or values.concern_subgroups
        if not (found := values.dead_edges()):
            return values
        dead |= found
        flow = Flow(flow.graph, dead)


def only_reads(flow: Flow, atomic: Node) -> bool:
    """Whether an atomic leaves the memory as it is, as atomicAdd(x, 0) does."""
    arguments = flow.operands(atomic)[atomic.arguments]
    known = [each.detail for each in arguments if each.op == Pseudo.Constant]
    if atomic.op == Op.AtomicCompareExchange:
        return len(known) == 2 and known[0] == known[1]
    return atomic.op == Op.AtomicLoad or (atomic.op in _ZERO_LEAVES_ALONE and known == [0])


class Values:
    def __init__(self, flow: Flow, wanted: Iterable[Node], subgroup_size: int | None) -> None:
        self.flow, self._subgroup_size = flow, subgroup_size
        self._group_size = flow.graph.module.group_size
        self._arithmetic = Arithmetic(math.prod(self._group_size))
        self._values: dict[Node, Value] = {}
        self._computed_from: dict[Node, list[Value]] = {}
        self._floats: dict[Value, float] = {}  # the constants among the unknowns
        self._live: set[Edge] = set()
        self._reached = {flow.graph.entry}
        self._after_loops: set[Node] = set()  # those that use a value from a loop that has ended
        needed = self._needed(wanted)
        self.concern_subgroups = any(
            node.op in _ACROSS_SUBGROUP or (node.op == Pseudo.Input and node.detail in _SUBGROUP_INPUTS)
            for node in needed
        )
        nodes: dict[Block, list[Node]] = {}
        for node in sorted(needed, key=lambda node: node.position):
            nodes.setdefault(node.block, []).append(node)
        while self._pass(nodes):
            pass

    def of(self, node: Node) -> Value:
        """A wanted node's value. That of a branch is its condition, and that of an access chain its first index."""
        return self._values[node]

    def operands_of(self, node: Node) -> list[Value]:
        if node not in self._after_loops:
            return [self._values[operand] for operand in self.flow.operands(node)]
        return [self._seen_from(node.block, operand) for operand in self.flow.operands(node)]

    def divergence(self, block: Block) -> Leaf | None:
        """The condition of a block's branch, if it may send the invocations of a group different ways."""
        if block.branch not in self._values or len(self._taken(block)) < 2:
            return None
        return varying_part(self._values[block.branch])

    def dead_edges(self) -> set[Edge]:
        return {(block, target) for block in self._reached for target in self.flow.targets[block]} - self._live

    def _needed(self, wanted: Iterable[Node]) -> set[Node]:
        flow, nodes, blocks = self.flow, set[Node](), set[Block]()
        waiting: list[Node | Block] = [each for node in wanted for each in (node, node.block)]

        def branches(among: Iterable[Block]) -> list[Node]:
            return [block.branch for block in among if block.branch]

        while waiting:
            item = waiting.pop()
            if isinstance(item, Block) and item not in blocks:
                blocks.add(item)
                deciding = [branch for branch, _ in flow.controls[item]]
                waiting += [*deciding, *branches(deciding)]
            elif isinstance(item, Node) and item not in nodes:
                nodes.add(item)
                leaving = [block for operand in flow.operands(item) for block in flow.left_by(operand, item.block)]
                waiting += [*flow.operands(item), *branches(leaving)]
                if leaving:
                    self._after_loops.add(item)
                if item.op == Op.Phi:
                    sources = flow.sources[item.block]
                    waiting += [*sources, *branches(sources), *branches(flow.joins[item.block])]
        return nodes

    def _pass(self, nodes: dict[Block, list[Node]]) -> bool:
        """Whether anything changed."""
        is_changed, edges = False, len(self._live)
        for block in self.flow.order:
            if block not in self._reached:
                continue
            for node in nodes.get(block, ()):
                value = self._phi(node) if node.op == Op.Phi else self._updated(node)
                if (old := self._values.get(node)) is not value and old != value:
                    self._values[node], is_changed = value, True
            for target in self._taken(block):
                self._live.add((block, target))
                self._reached.add(target)
        return is_changed or len(self._live) > edges

    def _taken(self, block: Block) -> Sequence[Block]:
        condition = self._values.get(block.branch) if block.branch else None
        if not block.branch or not isinstance(condition, Linear) or condition.terms:
            return self.flow.targets[block]
        numbers = [condition.offset] if condition.is_uniform else np.unique(condition.offset).tolist()
        if block.branch.op == Op.BranchConditional:
            taken = {block.targets[not number] for number in numbers}
        else:
            bits = _bits(block.branch.operands[0].type) or 32
            cases = {wrapped(case, bits): target for case, target in zip(block.cases, block.targets[1:], strict=True)}
            taken = {cases.get(number, block.targets[0]) for number in numbers}
        return [target for target in self.flow.targets[block] if target in taken] or self.flow.targets[block]

    def _diverging(self, branches: Iterable[Block]) -> Leaf | None:
        return max(filter(None, map(self.divergence, branches)), key=is_sure, default=None)

    def _seen_from(self, block: Block, node: Node) -> Value:
        """After a loop that the invocations leave on different trips, each has the value of its own last trip."""
        value = self._values[node]
        if not (branches := self.flow.left_by(node, block)) or not (condition := self._diverging(branches)):
            return value

        def left(part: Value) -> Value:
            if isinstance(part, tuple):
                return tuple(map(left, part))
            if isinstance(part, Varying) or not part.terms:
                return part
            return Varying(is_sure(condition) and part.is_uniform and node.op == Op.Phi, condition.origin)

        return left(value)

    def _phi(self, node: Node) -> Value:
        flow, block = self.flow, node.block
        entering, returning = list[Value](), list[Value]()
        for source, operand in zip(flow.sources[block], flow.operands(node), strict=True):
            if (source, block) in self._live and operand in self._values and operand.op != Op.Undef:
                (returning if flow.is_back_edge(source, block) else entering).append(self._seen_from(block, operand))
        if block in flow.loops:
            if self._computed_from.get(node) == entering:
                entering = [self._values[node], *entering, *returning]
            else:  # what went round the loop came from an earlier start
                self._computed_from[node] = entering
            return self._arithmetic.either(node, entering) if entering else self._arithmetic.unknown(node)
        if not entering:
            return self._arithmetic.unknown(node)
        if chooser := self._diverging(flow.joins[block]):
            return self._arithmetic.chosen_by(chooser, entering, node.type == BOOL)
        return self._arithmetic.either(node, entering)

    def _updated(self, node: Node) -> Value:
        operands = self.operands_of(node)
        if self._computed_from.get(node) == operands:
            return self._values[node]
        self._computed_from[node] = operands
        return self._computed(node, operands)

    def _computed(self, node: Node, operands: list[Value]) -> Value:
        op, arithmetic = node.op, self._arithmetic
        if op == Pseudo.Constant:
            return self._constant(node.type, node.detail)
        if op == Pseudo.Input:
            return self._input(node.detail)
        if op in (Op.BranchConditional, Op.Switch) or (node.place and op in (Op.AccessChain, Op.InBoundsAccessChain)):
            return operands[0]
        if node.place:
            return self._read(node, operands)
        if op in (Pseudo.Part, Op.VectorExtractDynamic, Op.CompositeExtract):
            indices = map(constant, node.detail[3:]) if op == Op.CompositeExtract else operands[1:]
            return functools.reduce(functools.partial(self._part, node), indices, operands[0])
        if op in (Pseudo.WithPart, Op.VectorInsertDynamic):
            return self._with_part(node, node.type, operands[0], operands[1], operands[2:])
        if op == Op.CompositeInsert:
            return self._with_part(node, node.type, operands[1], operands[0], list(map(constant, node.detail[4:])))
        if isinstance(node.type, CooperativeMatrix):
            return Varying(False, "an element of a cooperative matrix")
        if op == Op.ReadClockKHR:
            return Varying(False, "the clock")
        if op in _ACROSS_SUBGROUP and op not in _OF_OWN_OPERANDS:
            return self._across_subgroup(node, operands)
        types = [each.type for each in self.flow.operands(node)]
        if op == Op.CompositeConstruct and not isinstance(node.type, Vector):
            return tuple(operands) or arithmetic.unknown(node)
        if op in (Op.CompositeConstruct, Op.VectorShuffle, Op.Any, Op.All):
            parts = [part for value, type_ in zip(operands, types, strict=True) for part in self._split(value, type_)]
            if op in (Op.Any, Op.All):
                joining = Op.LogicalOr if op == Op.Any else Op.LogicalAnd
                return functools.reduce(lambda a, b: arithmetic.apply(joining, [a, b], 32, 32), parts)
            return tuple(parts[at % len(parts)] for at in node.detail[4:]) if op == Op.VectorShuffle else tuple(parts)
        return self._by_component(node, operands, types)

    def _by_component(self, node: Node, operands: list[Value], types: list[Type | None]) -> Value:
        op: Operation = node.op
        if op == Op.ExtInst:
            op = (
                Op.ExtInst if self.flow.graph.module.imports.get(node.detail[2]) == "GLSL.std.450" else 0,
                node.detail[3],
            )
        count = node.type.count if isinstance(node.type, Vector) else 1
        is_plain = all(
            isinstance(each, Scalar | Vector) and count_of(each) in (1, count) for each in (node.type, *types)
        )
        if not operands or not is_plain or node.op not in SIGNATURES:
            if op == Op.Select:
                return self._selected(node, operands[0], operands[1:])
            return self._arithmetic.opaque(node, operands)
        columns = [self._split(value, type_) for value, type_ in zip(operands, types, strict=True)]
        result_bits = _bits(node.type)
        bits = _bits(types[0]) if result_bits else 0
        if op == Op.Bitcast and bits != result_bits:
            bits = 0
        results: list[Value] = []
        for at in range(count):
            scalars = [column[at % len(column)] for column in columns]
            if op == Op.Select:
                results.append(self._selected((node, at), scalars[0], scalars[1:], node.type == BOOL))
            elif node.op in _FLOAT_TESTS and all(each in self._floats for each in scalars):
                results.append(constant(_FLOAT_TESTS[node.op](*map(self._floats.get, scalars))))
            else:
                results.append(self._arithmetic.apply(op, scalars, bits, result_bits))
        return tuple(results) if count > 1 else results[0]

    def _selected(self, key: object, condition: Value, choices: Sequence[Value], is_bool: bool = False) -> Value:
        if isinstance(condition, Linear) and not condition.terms:
            a, b = choices
            if condition.is_uniform:
                return a if condition.offset else b
            if isinstance(a, Linear) and isinstance(b, Linear) and a.terms == b.terms:
                return Linear(a.terms, np.where(condition.offset, a.offset, b.offset), condition.origin)
        if chooser := varying_part(condition):
            return self._arithmetic.chosen_by(chooser, choices, is_bool)
        return self._arithmetic.either(key, choices)

    def _split(self, value: Value, type_: Type | None) -> list[Leaf]:
        """The components of a vector, or a scalar alone."""
        parts = (
            [self._arithmetic.part(value, at) for at in range(type_.count)] if isinstance(type_, Vector) else [value]
        )
        return [self._arithmetic.opaque("whole", part) if isinstance(part, tuple) else part for part in parts]

    def _constant(self, type_: Type | None, value: constants.Value) -> Value:
        if isinstance(value, tuple) and type_ and 0 < len(value) <= _MOST_PARTS:
            return tuple(self._constant(part_of(type_, at), part) for at, part in enumerate(value))
        if isinstance(value, int):
            return constant(wrapped(int(value), _bits(type_) or 64))
        unknown = self._arithmetic.unknown(("constant", value if isinstance(value, float) else id(value)))
        if isinstance(value, float) and not math.isnan(value):
            self._floats[unknown] = value
        return unknown

    def _input(self, builtin: int | None) -> Value:
        unknown, sizes, lanes = self._arithmetic.unknown, self._group_size, self._subgroup_size
        index = np.arange(math.prod(sizes))
        if builtin in (BuiltIn.LocalInvocationId, BuiltIn.GlobalInvocationId):
            is_global = builtin == BuiltIn.GlobalInvocationId
            name = "gl_GlobalInvocationID" if is_global else "gl_LocalInvocationID"
            offsets = np.unravel_index(index, sizes, order="F")
            return tuple(
                Linear(unknown(("group", axis), sizes[axis] * is_global).terms, offsets[axis], f"{name}.{'xyz'[axis]}")
                for axis in range(3)
            )
        if builtin == BuiltIn.WorkgroupId:
            return tuple(unknown(("group", axis)) for axis in range(3))
        if builtin == BuiltIn.LocalInvocationIndex:
            return Linear({}, index, "gl_LocalInvocationIndex")
        if builtin == BuiltIn.SubgroupLocalInvocationId:
            return Linear({}, index % (lanes or len(index)), "gl_SubgroupInvocationID")
        if builtin == BuiltIn.SubgroupId and lanes:
            return Linear({}, index // lanes, "gl_SubgroupID")
        if builtin in (BuiltIn.SubgroupSize, BuiltIn.NumSubgroups) and lanes:
            return constant(lanes if builtin == BuiltIn.SubgroupSize else math.ceil(len(index) / lanes))
        if builtin and BuiltIn.SubgroupEqMask <= builtin <= BuiltIn.SubgroupLtMask:
            return Varying(False, "a mask of the subgroup")
        return unknown(("input", builtin))

    def _read(self, node: Node, operands: list[Value]) -> Value:
        """Memory gives the same to all who read it at one address."""
        assert node.place
        name = self.flow.graph.name_of(node.place)
        if node.op in ATOMICS and not only_reads(self.flow, node):
            is_counting = node.op in (Op.AtomicIAdd, Op.AtomicISub, Op.AtomicIIncrement, Op.AtomicIDecrement)
            is_by_constant = all(isinstance(each, Linear) and each.is_constant for each in operands[node.arguments])
            is_ticket = is_counting and is_by_constant and not varying_part(*operands)
            return Varying(is_ticket, f"the result of an atomic on {name}")
        if varying_part(*operands[: node.arguments.start]):
            return Varying(False, f"{name}, which each invocation reads at a place of its own")
        if node.place.storage in (Storage.PushConstant, Storage.Uniform) and not self.flow.graph.is_coherent(node):
            whole: Value = self._arithmetic.unknown(("variable", node.place.variable))
            return functools.reduce(functools.partial(self._part, node), operands, whole)
        return self._arithmetic.unknown(node)

    def _part(self, node: Node, whole: Value, index: Value) -> Value:
        if isinstance(index, Linear) and index.is_constant:
            return self._arithmetic.part(whole, index.offset)
        if isinstance(whole, tuple) and not varying_part(index):
            return self._arithmetic.either(node, whole)
        return self._arithmetic.opaque("element", [whole, index])

    def _with_part(self, node: Node, type_: Type | None, whole: Value, part: Value, indices: Sequence[Value]) -> Value:
        if not indices:
            return part
        index = indices[0]
        if type_ and isinstance(index, Linear) and index.is_constant and index.offset < count_of(type_) <= _MOST_PARTS:
            parts = [self._arithmetic.part(whole, at) for at in range(count_of(type_))]
            at = max(index.offset, 0)
            parts[at] = self._with_part(node, part_of(type_, at), parts[at], part, indices[1:])
            return tuple(parts) if not isinstance(type_, CooperativeMatrix) else whole
        return self._arithmetic.opaque(node, [whole, part, *indices])

    def _across_subgroup(self, node: Node, operands: list[Value]) -> Value:
        op, size = node.op, math.prod(self._group_size)
        if op == Op.GroupNonUniformElect:
            return Linear({}, np.arange(size) % (self._subgroup_size or size) == 0, "subgroupElect()")
        has_operation = SIGNATURES.get(op, "").startswith("c#", 2)
        if op == Op.GroupNonUniformInverseBallot or (has_operation and node.detail[3] != _REDUCE):
            return Varying(False, "a scan of the subgroup")
        if op in _FROM_NEIGHBOUR or op == Op.GroupNonUniformBallotBitCount:
            return self._arithmetic.opaque(node, operands)
        if op == Op.GroupNonUniformShuffle and varying_part(operands[1]) and varying_part(operands[2]):
            return self._arithmetic.opaque(node, operands)
        if (self._subgroup_size or size) < size and (varying := varying_part(*operands)):
            return Varying(False, f"what each subgroup makes of {varying.origin}")
        return self._arithmetic.unknown(node)


def _bits(type_: Type | None) -> int:
    """The width of an integer or a bool, or of a vector's. Anything else has none."""
    scalar = type_.element if isinstance(type_, Vector) else type_
    return scalar.bits if isinstance(scalar, Scalar) and scalar.kind != "float" else 0
