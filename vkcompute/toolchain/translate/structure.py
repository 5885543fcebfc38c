"""From SPIR-V's structured control flow back to C's loops, switches and ifs.

A goto appears only for what C cannot say otherwise: leaving several constructs at once, or reaching a loop's last part
when that is no expression. Each jumps forwards and out of scopes, so it passes no declaration.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.blocks import BasicBlock, dominators
from vkcompute.toolchain.opcodes import LoopControl, Op
from vkcompute.toolchain.translate import tree
from vkcompute.toolchain.translate.tree import Statement
from vkcompute.toolchain.translate.values import BOOL, Part, Value, Variable, applied
from vkcompute.toolchain.types import Struct, Vector

_WITH_OPERANDS = 0x1F8  # the loop controls that each take a literal, of which the partial count's is last
_DEEPEST = 100  # C compilers refuse more than 127 to 256 levels of braces


class Code(NamedTuple):
    """A translated block."""

    statements: list[Statement]
    operand: Value | None  # what its end tests or returns
    cases: list[Value]  # the literals of its switch
    uses_subgroup: bool


@dataclass
class _Exit:
    """A block that code may jump to from inside a construct."""

    label: int
    depth: int  # of the construct that it belongs to
    keyword: str = ""  # the statement that reaches it, if no nearer construct has taken the word
    has_goto: bool = False

    @property
    def name(self) -> str:
        return f"at{self.label}_{self.depth}"


def _negated(condition: Value) -> Value:
    if condition.form.startswith("(!"):
        return applied(BOOL, condition.form[2:-1], *condition.operands)
    return Value(BOOL, "(!$a)", (condition,))


def _loop_test(exit_test: Value) -> Value:
    """The condition for staying in a loop, given that for leaving it."""
    test = _negated(exit_test)
    if exit_test.form.startswith("(!") and (test.is_plain or test.bare != test.text):
        return test
    return Value(BOOL, "!($*)", (exit_test,))


def _is_step(statement: Statement) -> bool:
    """Whether a statement may go in a loop's header: it assigns to a variable, or to a member or component of one."""
    target = statement.target if isinstance(statement, tree.Assign) else None
    while isinstance(target, Part) and isinstance(target.operands[0].type, Struct | Vector):
        target = target.operands[0]
    return isinstance(target, Variable)


def _unroll_count(control: int, literals: tuple[int, ...]) -> int | None:
    if control & LoopControl.DontUnroll:
        return 1
    count = literals[(control & _WITH_OPERANDS).bit_count() - 1 :][:1] if control & LoopControl.PartialCount else ()
    if count and 0 < count[0] < 1 << 16:
        return count[0]
    return 0 if control & LoopControl.Unroll else None


def _find_joins(blocks: Mapping[int, BasicBlock], reachable: Container[int]) -> dict[int, list[int]]:
    """The blocks in which the ways from a branch meet before its construct ends, in order, by that branch's block.

    No compiler of GLSL writes these, but SPIR-V allows them.
    """
    named: set[int] = set()
    for block in blocks.values():
        named.update(block.targets if block.end.op == Op.Switch else ())
        if block.merge:
            named.update(
                (block.label, *block.merge.words[:2]) if block.merge.op == Op.LoopMerge else block.merge.words[:1]
            )
    joins = {label for label, block in blocks.items() if len(block.sources) > 1 and label in reachable} - named
    if not joins:
        return {}
    bits, above = dominators(dict(blocks))
    labels, found = list(bits), dict[int, list[int]]()
    for label in labels:
        if label in joins and sum(source in reachable for source in blocks[label].sources) > 1:
            nearest = (above[label] & ~bits[label]).bit_length() - 1
            found.setdefault(labels[nearest], []).append(label)
    return found


class Structure:
    """The body of one function. `code` holds its reachable blocks."""

    def __init__(self, blocks: Mapping[int, BasicBlock], code: Mapping[int, Code]) -> None:
        self._blocks = blocks
        self._code = code
        self._joins = _find_joins(blocks, code)
        self._exits: list[_Exit] = []
        self._written: set[int] = set()
        self._depth = 0
        self._shallowest = 0  # the least depth of an exit that the current construct has jumped to
        self._subgroup_blocks = 0

    def body(self) -> list[Statement]:
        return self._walk(next(iter(self._blocks)), None)

    def _exit_to(self, label: int) -> _Exit | None:
        return next((exit_ for exit_ in reversed(self._exits) if exit_.label == label), None)

    def _jump(self, exit_: _Exit) -> tree.Jump:
        self._shallowest = min(self._shallowest, exit_.depth)
        if exit_.keyword and exit_ is next(e for e in reversed(self._exits) if e.keyword == exit_.keyword):
            return tree.Jump(exit_.keyword)
        exit_.has_goto = True
        return tree.Jump(exit_.name)

    def _walk(self, label: int | None, natural: int | None, entering: bool = False) -> list[Statement]:
        """The code from a block on. Running off its end leads to `natural`. `entering` starts even at an exit."""
        body: list[Statement] = []
        while label is not None and (entering or label != natural):
            if not entering and (exit_ := self._exit_to(label)):
                body.append(self._jump(exit_))
                break
            if label not in self._code:
                break
            entering, block = False, self._blocks[label]
            if block.merge:
                body += self._construct(block, block.merge.op, block.merge.words)
                label = block.merge.words[0]
            else:
                body += self._statements(block)
                label = self._leave(block, natural, body)
        return body

    def _statements(self, block: BasicBlock) -> list[Statement]:
        if block.label in self._written:
            raise UnsupportedError(f"has control flow that is not structured, at block %{block.label}")
        self._written.add(block.label)
        self._subgroup_blocks += self._code[block.label].uses_subgroup
        return [*self._code[block.label].statements]

    def _leave(self, block: BasicBlock, natural: int | None, body: list[Statement]) -> int | None:
        """Write the end of a block that starts no selection, and give the block with which the code goes on."""
        operand = self._code[block.label].operand
        if not block.targets:
            if block.end.op != Op.Unreachable:
                self._shallowest = 0
            body.append(tree.Return(operand, line=block.lines[-1]))
            return None
        if operand is None or len(set(block.targets)) == 1:
            return block.targets[0]
        if block.end.op == Op.Switch:
            raise UnsupportedError(f"has a switch without a merge block, at block %{block.label}")
        yes, no = block.targets
        for test, target, other in ((operand, yes, no), (_negated(operand), no, yes)):
            if target != natural and self._exit_to(target):
                body.append(tree.If(test, self._walk(target, None), line=block.lines[-1]))
                return other
        body += self._branches(block, operand, natural)
        return None

    def _branches(self, block: BasicBlock, condition: Value, natural: int | None) -> list[Statement]:
        joins = [_Exit(label, self._depth) for label in self._joins.get(block.label, ())]
        self._exits += joins
        ends = [*(join.label for join in joins), natural]
        then, otherwise = (self._walk(target, ends[0]) for target in block.targets)
        if not then:
            condition, then, otherwise = _negated(condition), otherwise, then
        body: list[Statement] = [tree.If(condition, then, otherwise, line=block.lines[-1])] if then else []
        for join, end in zip(joins, ends[1:], strict=True):
            self._exits.remove(join)
            body += [tree.Label(join.name)] * join.has_goto
            body.append(tree.Block(self._walk(join.label, end)))
        return body

    def _construct(self, block: BasicBlock, op: int, words: tuple[int, ...]) -> list[Statement]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnsupportedError(f"nests loops and branches more than {_DEEPEST} deep")
        outer_shallowest, self._shallowest, outer_exits = self._shallowest, self._depth, len(self._exits)
        before = [] if op == Op.LoopMerge else self._statements(block)
        subgroup_blocks, operand = self._subgroup_blocks, self._code[block.label].operand
        merge = _Exit(words[0], self._depth, "break" if op == Op.LoopMerge or block.end.op == Op.Switch else "")
        self._exits.append(merge)
        if op == Op.LoopMerge:
            body = self._loop(block, words[1], _unroll_count(words[2], words[3:]))
        elif operand and block.end.op == Op.Switch:
            body = self._switch(block, operand)
        elif operand and len(set(block.targets)) == 2:
            body = self._branches(block, operand, merge.label)
        else:
            body = [tree.Block(self._walk(block.targets[0], merge.label))]
        if merge.has_goto:
            body.append(tree.Label(merge.name))
        construct = tree.Construct(body, self._shallowest == self._depth, self._subgroup_blocks > subgroup_blocks)
        del self._exits[outer_exits:]
        self._shallowest = min(self._shallowest, outer_shallowest)
        self._depth -= 1
        return [*before, construct]

    def _loop(self, header: BasicBlock, last_part: int, unroll: int | None) -> list[Statement]:
        last = self._walk(last_part, header.label)
        step, last, keyword = (last, [], "continue") if all(map(_is_step, last)) else ([], last, "")
        onward = _Exit(last_part, self._depth, keyword)
        self._exits.append(onward)
        if not keyword:  # a plain `continue` in here would belong to this loop, not to an outer one
            self._exits.append(_Exit(0, self._depth, "continue"))
        body = self._statements(header)
        following = self._leave(header, last_part, body)
        body += self._walk(following, last_part)
        test, line = None, header.lines[-1]
        match body:
            case [tree.If(exit_test, [tree.Jump("break")], []) as first, *rest]:
                test, line, body = _loop_test(exit_test), first.line, rest
        if onward.has_goto:
            body = [tree.Block(body), tree.Label(onward.name)]
        return [tree.Loop(test, body + last, step, unroll, line=line)]

    def _switch(self, block: BasicBlock, selector: Value) -> list[Statement]:
        labels: dict[int, list[Value | None]] = {}
        for literal, target in zip(self._code[block.label].cases, block.targets[1:], strict=True):
            labels.setdefault(target, []).append(literal)
        labels.setdefault(block.targets[0], []).append(None)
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
        cases = []
        for target, after in zip(order, [*order[1:], None], strict=True):
            body = self._walk(target, after if after == falls.get(target) else None, target in starts)
            label = starts[target].name if target in starts and starts[target].has_goto else None
            cases.append(tree.Case(tuple(labels[target]), label, body))
        return [tree.Switch(selector, cases, line=block.lines[-1])]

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
