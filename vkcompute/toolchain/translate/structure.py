"""From SPIR-V's structured control flow back to C's loops, switches and ifs.

A goto appears only for what C cannot say otherwise: leaving several constructs at once, or reaching a loop's last part
when that is no expression. Each jumps forwards and out of scopes, so it passes no declaration.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.translate.values import BOOL, Value

_UNROLL, _DONT_UNROLL, _PARTIAL_COUNT = 0x1, 0x2, 0x100
_WITH_OPERANDS = 0x1F8  # the loop controls that each take a literal, of which the partial count's is last
_ASSIGNMENT = re.compile(r"[\w.]+ = .*;")
_BREAK = re.compile(r"if \((.*)\) break;")
_DEEPEST = 100  # C compilers refuse more than 127 to 256 levels of braces


class Code(NamedTuple):
    """A translated block."""

    lines: list[str]
    operand: Value | None  # what its end tests or returns
    cases: list[str]  # the literals of its switch
    uses_subgroup: bool


@dataclass
class _Exit:
    """A block that code may jump to from inside a construct."""

    label: int
    depth: int  # of the construct that it belongs to
    keyword: str = ""  # the statement that reaches it, if no nearer construct has taken the word
    has_goto: bool = False

    def landing(self) -> list[str]:
        return [f"at{self.label}_{self.depth}:;"] if self.has_goto else []


@dataclass
class _Rejoining:
    """A construct that all who enter leave by its merge block, so that lanes that it parts can meet again there."""

    lines: list["Line"]
    uses_subgroup: bool


@dataclass
class _Construct:
    """A branch, a switch or a loop."""

    lines: list["Line"]


@dataclass
class _Indented:
    lines: list["Line"]


Line = str | _Rejoining | _Construct | _Indented
Rejoin = Callable[[list[str]], list[str]]


def _negated(condition: Value) -> str:
    return Value(BOOL, condition.text[2:-1]).bare if condition.text.startswith("(!") else f"!{condition.text}"


def _opposite(test: str) -> str:
    """The negation of what `_negated` or `Value.bare` gave."""
    inner = Value(BOOL, test[1:])
    return inner.bare if test[0] == "!" and (inner.is_plain or inner.bare != inner.text) else f"!({test})"


def _guarded(test: str, lines: list[Line]) -> list[Line]:
    if len(lines) == 1 and isinstance(lines[0], str) and lines[0].startswith(("break", "continue", "goto ", "return")):
        return [f"if ({test}) {lines[0]}"]
    return [f"if ({test}) {{", _Indented(lines), "}"] if lines else []


def _unroll_hint(control: int, literals: tuple[int, ...]) -> list[Line]:
    if control & _DONT_UNROLL:
        return ["#pragma unroll 1"]
    count = literals[(control & _WITH_OPERANDS).bit_count() - 1 :][:1] if control & _PARTIAL_COUNT else ()
    if count and 0 < count[0] < 1 << 16:
        return [f"#pragma unroll {count[0]}"]
    return ["#pragma unroll"] if control & _UNROLL else []


class Structure:
    """The body of one function. `code` holds its reachable blocks."""

    def __init__(self, blocks: Mapping[int, BasicBlock], code: Mapping[int, Code]) -> None:
        self._blocks = blocks
        self._code = code
        self._exits: list[_Exit] = []
        self._written: set[int] = set()
        self._depth = 0
        self._shallowest = 0  # the least depth of an exit that the current construct has jumped to
        self._subgroup_blocks = 0

    def lines(self, rejoin: Rejoin | None, guard: str | None) -> list[str]:
        """`rejoin` wraps a construct so that a subgroup leaves it together.

        `guard` is a test to put round each outermost construct.
        """
        return list(_render(self._walk(next(iter(self._blocks)), None), rejoin, guard))

    def _exit_to(self, label: int) -> _Exit | None:
        return next((exit_ for exit_ in reversed(self._exits) if exit_.label == label), None)

    def _jump(self, exit_: _Exit) -> str:
        self._shallowest = min(self._shallowest, exit_.depth)
        if exit_.keyword and exit_ is next(e for e in reversed(self._exits) if e.keyword == exit_.keyword):
            return f"{exit_.keyword};"
        exit_.has_goto = True
        return f"goto at{exit_.label}_{exit_.depth};"

    def _walk(self, label: int | None, natural: int | None, entering: bool = False) -> list[Line]:
        """The code from a block on. Running off its end leads to `natural`. `entering` starts even at an exit."""
        lines: list[Line] = []
        while label is not None and (entering or label != natural):
            if not entering and (exit_ := self._exit_to(label)):
                lines.append(self._jump(exit_))
                break
            if label not in self._code:
                break
            entering, block = False, self._blocks[label]
            if block.merge:
                lines += self._construct(block, block.merge.op, block.merge.words)
                label = block.merge.words[0]
            else:
                lines += self._statements(block)
                label = self._leave(block, natural, lines)
        return lines

    def _statements(self, block: BasicBlock) -> list[Line]:
        if block.label in self._written:
            raise UnsupportedError(f"has control flow that is not structured, at block %{block.label}")
        self._written.add(block.label)
        self._subgroup_blocks += self._code[block.label].uses_subgroup
        return [*self._code[block.label].lines]

    def _leave(self, block: BasicBlock, natural: int | None, lines: list[Line]) -> int | None:
        """Write the end of a block that starts no selection, and give the block with which the code goes on."""
        operand = self._code[block.label].operand
        if not block.targets:
            if block.end.op != Op.Unreachable:
                self._shallowest = 0
            lines.append(f"return {operand.bare};" if operand else "return;")
            return None
        if operand is None or len(set(block.targets)) == 1:
            return block.targets[0]
        if block.end.op == Op.Switch:
            raise UnsupportedError(f"has a switch without a merge block, at block %{block.label}")
        yes, no = block.targets
        for test, target, other in ((operand.bare, yes, no), (_negated(operand), no, yes)):
            if target != natural and self._exit_to(target):
                lines += _guarded(test, self._walk(target, None))
                return other
        lines += self._branches(operand, yes, no, natural)
        return None

    def _branches(self, condition: Value, yes: int, no: int, natural: int | None) -> list[Line]:
        first, second = self._walk(yes, natural), self._walk(no, natural)
        if first and second:
            return [f"if ({condition.bare}) {{", _Indented(first), "} else {", _Indented(second), "}"]
        return _guarded(condition.bare, first) + _guarded(_negated(condition), second)

    def _construct(self, block: BasicBlock, op: int, words: tuple[int, ...]) -> list[Line]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnsupportedError(f"nests loops and branches more than {_DEEPEST} deep")
        outer_shallowest, self._shallowest, outer_exits = self._shallowest, self._depth, len(self._exits)
        before = [] if op == Op.LoopMerge else self._statements(block)
        subgroup_blocks, operand = self._subgroup_blocks, self._code[block.label].operand
        merge = _Exit(words[0], self._depth, "break" if op == Op.LoopMerge or block.end.op == Op.Switch else "")
        self._exits.append(merge)
        if op == Op.LoopMerge:
            lines = _unroll_hint(words[2], words[3:]) + self._loop(block, words[1])
        elif operand and block.end.op == Op.Switch:
            lines = self._switch(block, operand, merge.label)
        elif operand and len(set(block.targets)) == 2:
            lines = self._branches(operand, block.targets[0], block.targets[1], merge.label)
        else:
            lines = ["{", _Indented(self._walk(block.targets[0], merge.label)), "}"]
        lines += merge.landing()
        if self._shallowest == self._depth:
            lines = [_Rejoining(lines, self._subgroup_blocks > subgroup_blocks)]
        del self._exits[outer_exits:]
        self._shallowest = min(self._shallowest, outer_shallowest)
        self._depth -= 1
        return [*before, _Construct(lines)]

    def _loop(self, header: BasicBlock, last_part: int) -> list[Line]:
        step = self._walk(last_part, header.label)
        expressions = [line[:-1] for line in step if isinstance(line, str) and _ASSIGNMENT.fullmatch(line)]
        if len(expressions) == len(step):
            step, keyword = [], "continue"
        else:
            expressions, keyword = [], ""
        onward = _Exit(last_part, self._depth, keyword)
        self._exits.append(onward)
        if not keyword:  # a plain `continue` in here would belong to this loop, not to an outer one
            self._exits.append(_Exit(0, self._depth, "continue"))
        body = self._statements(header)
        following = self._leave(header, last_part, body)
        body += self._walk(following, last_part)
        test = ""
        if body and isinstance(body[0], str) and (guard := _BREAK.fullmatch(body[0])):
            test, body = f" {_opposite(guard[1])}", body[1:]
        if onward.has_goto:
            body = ["{", _Indented(body), "}", *onward.landing()]
        return [f"for (;{test}; {', '.join(expressions)}".rstrip() + ") {", _Indented(body + step), "}"]

    def _switch(self, block: BasicBlock, selector: Value, merge: int) -> list[Line]:
        labels: dict[int, list[str]] = {}
        for literal, target in zip(self._code[block.label].cases, block.targets[1:], strict=True):
            labels.setdefault(target, []).append(f"case {literal}:")
        labels.setdefault(block.targets[0], []).append("default:")
        starts = {target: _Exit(target, self._depth) for target in labels if not self._exit_to(target)}
        self._exits += starts.values()
        falls = {target: self._falls_into(target, starts) for target in starts}
        order: list[int] = []
        for first in [target for target in labels if target not in falls.values()]:
            following: int | None = first
            while following is not None and following not in order:
                order.append(following)
                following = falls.get(following)
        if len(order) < len(labels):
            raise UnsupportedError(f"has a switch whose cases fall into each other, at block %{block.label}")
        lines: list[Line] = [f"switch ({selector.bare}) {{"]
        for target, after in zip(order, [*order[1:], None], strict=True):
            body = self._walk(target, after if after == falls.get(target) else None, target in starts)
            landing = starts[target].landing() if target in starts else []
            lines += [" ".join([*labels[target], *landing, "{"]), _Indented(body), "}"]
        return [*lines, "}"]

    def _falls_into(self, start: int, starts: Mapping[int, _Exit]) -> int | None:
        """The other case that a case's code runs on into."""
        seen, waiting = {start}, [start]
        while waiting:
            for target in self._blocks[waiting.pop()].targets:
                if target in starts and target != start:
                    return target
                if target not in seen and not self._exit_to(target):
                    seen.add(target)
                    waiting.append(target)
        return None


def _render(lines: list[Line], rejoin: Rejoin | None, guard: str | None) -> Iterator[str]:
    for line in lines:
        if isinstance(line, str):
            yield line
        elif isinstance(line, _Indented):
            yield from (f"    {text}" for text in _render(line.lines, rejoin, guard))
        elif isinstance(line, _Construct):
            yield from _render([f"if ({guard}) {{", _Indented(line.lines), "}"] if guard else line.lines, rejoin, None)
        else:
            inner = list(_render(line.lines, rejoin if line.uses_subgroup else None, guard))
            yield from rejoin(inner) if rejoin and inner else inner
