"""The counters that outlive their loops.

PoCL takes a counter that starts at 0 and rises by 1 to be the same in all invocations, even if they leave its loop at
different times, and keeps one copy of it across a barrier. It does not if it cannot see the step. A hidden step stops
unrolling, so it is hidden only if the count may be read after the loop, and may differ between invocations.
"""

from collections import defaultdict
from collections.abc import Iterator

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.signatures import WITH_RESULT, value_positions
from vkcompute.toolchain.translate.analysis import CHAINS, Facts, has_effect

Edges = defaultdict[int, set[int]]


def lasting_steps(module: Module, function: int, facts: Facts) -> set[int]:
    """The sums in a function's loops whose step must be hidden."""
    flow, loops, found = _Flow(module, function, facts), sorted(_loops(facts), key=len), set()
    for id_, (label, counter) in flow.steps.items():
        if loop := next((loop for loop in loops if label in loop), None):
            fed = _reached(flow.feeds, id_)
            lasts = id_ in fed and any(other in flow.outer or not flow.used_in[other] <= loop for other in fed)
            exits = [facts.blocks[at].end for at in loop if not loop.issuperset(facts.blocks[at].targets)]
            if lasts and not all(flow.tests_only(end.words[0], {id_, counter}) for end in exits):
                found.add(id_)
    return found


class _Flow:
    """Where a function's values go. A private variable counts as one value, whichever part of it is used and when."""

    def __init__(self, module: Module, function: int, facts: Facts) -> None:
        storage = {id_: module.variables[id_].storage for id_ in facts.variables}
        self.outer = {id_ for id_ in storage if storage[id_] == Storage.Private}  # what a caller may read
        self.outer |= {id_ for id_, _ in module.functions[function].parameters}
        self.feeds: Edges = defaultdict(set)
        self.used_in: Edges = defaultdict(set)
        self.steps: dict[int, tuple[int, int]] = {}  # of each sum with a constant: its block and its other operand
        self._roots = {id_: id_ for id_ in self.outer}  # the private variable that a pointer or a load stands for
        self._alike = {*module.constants, *(id_ for id_ in storage if storage[id_] == Storage.PushConstant)}
        self._operands: dict[int, set[int]] = {}  # of each pure instruction, but for those alike in all invocations
        for label in facts.order:
            for op, words in (*facts.blocks[label].code, facts.blocks[label].end):
                self._note(label, op, words)

    def _note(self, label: int, op: int, words: tuple[int, ...]) -> None:
        given = words[2::2] if op == Op.Phi else [words[at] for at in value_positions(op, len(words))]
        made = words[1:2] if op in WITH_RESULT else ()
        if op == Op.Variable:
            self._roots[words[1]] = words[1]
        elif (op in CHAINS or op == Op.Load) and words[2] in self._roots:
            self._roots[words[1]] = self._roots[words[2]]
        elif op == Op.Store:
            made, given = (self._roots[words[0]],) if words[0] in self._roots else (), given[1:]
        elif made and op != Op.Phi and not has_effect(op, words):
            varying = self._operands[words[1]] = {self._roots.get(id_, id_) for id_ in given} - self._alike
            if not varying:
                self._alike.add(words[1])
            elif op in (Op.IAdd, Op.ISub) and self._alike.intersection(given):
                self.steps[words[1]] = label, min(varying)
        for id_ in (self._roots.get(id_, id_) for id_ in (given if op not in CHAINS else ())):
            self.feeds[id_].update(made)
            self.used_in[id_].add(label)

    def tests_only(self, condition: int, counter: set[int]) -> bool:
        """Whether a condition compares a counter with what is alike in all invocations."""
        return condition in self._operands and self._operands[condition] <= counter


def _loops(facts: Facts) -> Iterator[set[int]]:
    """The blocks of each loop from which it can go round again."""
    position = {label: at for at, label in enumerate(facts.order)}
    sources = defaultdict(set, {label: position.keys() & facts.blocks[label].sources for label in position})
    for header in facts.order:
        if back := {source for source in sources[header] if position[source] >= position[header]}:
            yield _reached(sources | {header: back}, header)


def _reached(edges: Edges, start: int) -> set[int]:
    seen: set[int] = set()
    waiting = [start]
    while waiting:
        new = edges[waiting.pop()] - seen
        seen |= new
        waiting += new
    return seen
