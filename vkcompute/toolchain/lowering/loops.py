"""Estimating how many turns a loop takes, where that follows from constants and the counters of other loops."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vkcompute.base.integers import ceil_div
from vkcompute.toolchain import blocks as flow
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.signatures import CHAINS, WITH_RESULT, Glsl, value_positions

Range = tuple[int, int]  # the least and the greatest value

ENDLESS = 1 << 32  # the turns of a loop whose counter stands still
_DEEPEST = 40  # of the expressions that are followed
_SAME_NUMBER = (Op.CopyObject, Op.Bitcast, Op.UConvert, Op.SConvert)
_COMPARISONS = range(Op.IEqual, Op.SLessThanEqual + 1)
_ARITHMETIC: dict[int, Callable[[int, int], int]] = {
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    **dict.fromkeys((Op.UDiv, Op.SDiv), lambda a, b: a // (b or 1)),
    Op.ShiftLeftLogical: lambda a, b: a << b % 64,
    **dict.fromkeys((Op.ShiftRightLogical, Op.ShiftRightArithmetic), lambda a, b: a >> b % 64),
}
_EXTREMES: dict[int, Callable[[int, int], int]] = {Glsl.UMin: min, Glsl.SMin: min, Glsl.UMax: max, Glsl.SMax: max}


@dataclass
class Loop:
    header: int
    control: int  # its hints
    blocks: set[int]  # with those of the loops inside it
    counter: int = 0  # a phi or a variable
    start: int = 0  # the ids of the counter's first value, of its limit, and of what changes it
    limit: int = 0
    step: Instruction | None = None
    includes_limit: bool = False


class Loops:
    """The loops of all of a module's functions, by their headers."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.functions = {id_: flow.split(module, function) for id_, function in module.functions.items()}
        self.loops: dict[int, Loop] = {}
        self._made_by: dict[int, Instruction] = {}
        # What each variable or parameter is given, and in which block. A pointer stands for what it points to.
        self._given: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._ranges: dict[int, Range | None] = {}
        for blocks in self.functions.values():
            for block in blocks.values():
                self._read(block)
        for blocks in self.functions.values():
            self.loops |= {loop.header: loop for loop in self._find_loops(blocks)}
        self._by_counter = {loop.counter: loop for loop in self.loops.values() if loop.counter}

    def _read(self, block: BasicBlock) -> None:
        for op, words in block.code:
            if op in WITH_RESULT:
                self._made_by[words[1]] = Instruction(op, words)
            if op == Op.Store:
                self._given[words[0]].append((words[1], block.label))
            elif op == Op.Phi:
                self._given[words[1]] += zip(words[2::2], words[3::2], strict=True)
            elif op == Op.FunctionCall:
                for (parameter, _), value in zip(self._module.functions[words[2]].parameters, words[3:], strict=True):
                    self._given[parameter].append((value, block.label))

    def _find_loops(self, blocks: dict[int, BasicBlock]) -> Iterator[Loop]:
        for block in blocks.values():
            if block.merge and block.merge.op == Op.LoopMerge:
                end, _, control = block.merge.words[:3]
                loop, waiting = Loop(block.label, control, {block.label}), [block.label]
                while waiting:
                    found = set(blocks[waiting.pop()].targets) - loop.blocks - {end}
                    loop.blocks |= found
                    waiting += found
                test = block
                while test.end.op == Op.Branch and len(blocks[test.targets[0]].sources) == 1:
                    test = blocks[test.targets[0]]
                if test.end.op == Op.BranchConditional and end in test.targets:
                    self._find_counter(loop, test.end.words[0])
                yield loop

    def _find_counter(self, loop: Loop, condition: int) -> None:
        op, words = self._made_by.get(condition, (Op.Nop, ()))
        if op == Op.LogicalAnd:  # either side ends the loop
            for side in words[2:]:
                self._find_counter(loop, side)
        for tested, limit in itertools.permutations(words[2:]) if op in _COMPARISONS and not loop.counter else ():
            counter = self._origin(tested)
            starts = [value for value, label in self._given[counter] if label not in loop.blocks]
            steps = [self._made_by.get(value) for value, label in self._given[counter] if label in loop.blocks]
            if starts and len(steps) == 1 and (step := steps[0]) and step.op in _ARITHMETIC:
                loop.counter, loop.start, loop.limit, loop.step = counter, starts[-1], limit, step
                loop.includes_limit = Op(op).name.endswith("ThanEqual")
                return

    def _origin(self, value: int) -> int:
        """The variable that a value was loaded from, or else the value, before any conversion."""
        op, words = self._made_by.get(value, (Op.Nop, ()))
        return self._origin(words[2]) if op == Op.Load or op in _SAME_NUMBER else value

    def turns(self, loop: Loop) -> int | None:
        """At most, or None if that is only known as the shader runs."""
        if not loop.step or not (span := self._range(loop.counter)):
            return None
        op, (_, _, left, right) = loop.step
        if not (step := self._range(right if self._origin(left) == loop.counter else left)):
            return None
        if op not in (Op.IAdd, Op.ISub):  # it doubles or halves
            return max(map(abs, span)).bit_length()
        stride = min(map(abs, step))
        return ceil_div(span[1] - span[0] + loop.includes_limit, stride) if stride else ENDLESS

    def _range(self, value: int, depth: int = 0) -> Range | None:
        if value not in self._ranges and depth < _DEEPEST:
            self._ranges[value] = None  # for one that depends on itself
            self._ranges[value] = self._find_range(value, depth + 1)
        return self._ranges.get(value)

    def _find_range(self, value: int, depth: int) -> Range | None:
        if value in self._module.constants:
            number = self._module.constants[value][1]
            return (number, number) if type(number) is int else None
        op, words = self._made_by.get(value, (Op.Nop, ()))
        if loop := self._by_counter.get(value):
            return _spanning([self._range(loop.start, depth), self._range(loop.limit, depth)])
        if self._given[value]:
            known = [each for given, _ in self._given[value] if (each := self._range(given, depth))]
            is_parameter = op == Op.Nop and value not in self._module.variables  # which is inlined for each call
            return _spanning([*known]) if is_parameter or len(known) == len(self._given[value]) else None
        if op == Op.Load or op in _SAME_NUMBER:
            return self._range(words[2], depth)
        if op == Op.CompositeExtract and words[2] in self._module.constants and len(words) == 4:
            parts = [part for part in self._module.constants[words[2]][1][words[3] :][:1] if type(part) is int]
            return (parts[0], parts[0]) if parts else None
        if compute := _EXTREMES.get(words[3]) if op == Op.ExtInst else _ARITHMETIC.get(op):
            left, right = (self._range(each, depth) for each in words[-2:])
            results = [compute(a, b) for a in left or () for b in right or ()]
            return (min(results), max(results)) if results else None
        return None

    def indexing_own_arrays(self) -> set[int]:
        """The headers of the loops whose counters index an invocation's own arrays, which may then be registers."""
        seen: set[int] = set()
        waiting = [
            index
            for op, words in self._made_by.values()
            if op in CHAINS
            and getattr(self._module.types[words[0]], "storage", None) in (Storage.Function, Storage.Private)
            for index in words[3:]
        ]
        while waiting:
            if (value := waiting.pop()) not in seen:
                seen.add(value)
                op, words = self._made_by.get(value, (Op.Nop, ()))
                waiting += [given for given, _ in self._given[value]]
                waiting += [words[at] for at in value_positions(op, len(words))]
        return {loop.header for counter, loop in self._by_counter.items() if counter in seen}


def _spanning(ranges: list[Range | None]) -> Range | None:
    ends = [end for each in ranges for end in each or ()]
    return (min(ends), max(ends)) if ends and all(ranges) else None
