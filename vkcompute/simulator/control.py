"""Running functions: branches, loops and calls, under masks.

Lanes wait at blocks, and the earliest block always goes next. So those that part at a branch meet again at its merge,
and all lanes of a batch run each turn of a loop together.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from vkcompute.simulator.instructions import cost_of, handler_of
from vkcompute.simulator.program import Block, Site
from vkcompute.simulator.state import Handler, State, by_value
from vkcompute.simulator.values import Lanes, Mask, Value, blended
from vkcompute.simulator.variables import LocalPointer, flattened
from vkcompute.toolchain.opcodes import Op

_LANES_OF_A_STEP = 2048  # with so many, NumPy's work on an instruction takes as long as Python's
_FIRST_WATCHED_TURN = 512


class OutOfStepsError(Exception):
    def __init__(self, loop: Site) -> None:
        self.loop = loop


class StuckError(Exception):
    """A turn of a loop changed nothing, so that no later one will."""

    def __init__(self, loop: Site, lane: int) -> None:
        self.loop, self.lane = loop, lane


class Runner:
    """`steps` measures its work, in a way that is the same on every machine."""

    def __init__(self, state: State, most_steps: float) -> None:
        self._state, self._most_steps, self.steps = state, most_steps, 0.0
        self._prepared: dict[Block, tuple[list[tuple[Handler, Site, int]], int]] = {}

    def call(self, function: int) -> Value:
        """Run it in the lanes of the state's mask."""
        state, blocks = self._state, self._state.program.blocks_of(function)
        entering, returned = state.mask, None
        waiting = {0: entering}  # by the position of a block
        incoming: dict[int, Value] = {}  # for the phis of those blocks
        loops: dict[int, _Loop] = {}  # by the position of a header
        while waiting:
            position = min(waiting)
            block, mask = blocks[position], waiting.pop(position)
            self._run(block, mask, incoming)
            if block.end.op == Op.ReturnValue:
                value = state.values[block.end.operands[0]]
                returned = value if returned is None else blended(mask.bits, value, returned)
            for target, taken in self._successors(block, mask):
                for phi in blocks[target].phis:
                    value = state.values[phi.operands[2 * phi.operands[1::2].index(block.label)]]
                    incoming[phi.result] = (
                        blended(taken.bits, value, incoming[phi.result]) if target in waiting else value
                    )
                waiting[target] = Mask(taken.bits | waiting[target].bits) if target in waiting else taken
                if target > position:
                    loops.pop(target, None)
                    continue
                if self.steps > self._most_steps:
                    raise OutOfStepsError(blocks[target].end)
                loop = loops.get(target) or loops.setdefault(target, _Loop())
                if loop.is_stuck(state, taken, [incoming[phi.result] for phi in blocks[target].phis]):
                    raise StuckError(blocks[target].end, int(taken.lanes[0]))
        state.mask = entering
        return returned

    def _run(self, block: Block, mask: Mask, incoming: dict[int, Value]) -> None:
        state, values = self._state, self._state.values
        if block not in self._prepared:
            code = [(self._handler(site), site, site.result) for site in block.code]
            self._prepared[block] = code, 1 + sum(cost_of(state, site) for site in block.code)
        code, cost = self._prepared[block]
        self.steps += cost * (1 + len(mask.bits) / _LANES_OF_A_STEP)
        state.mask = mask
        before = [values[id_] for id_ in block.escaping]
        for phi in block.phis:
            values[phi.result] = incoming[phi.result]
        for handler, site, result in code:
            values[result] = handler(state, site)
        if before and not mask.is_full:
            for id_, old in zip(block.escaping, before, strict=True):
                if old is not None:
                    values[id_] = blended(mask.bits, values[id_], old)

    def _handler(self, site: Site) -> Handler:
        return self._call if site.op == Op.FunctionCall else handler_of(self._state, site)

    def _call(self, state: State, site: Site) -> Value:
        parameters = state.module.functions[site.operands[0]].parameters
        for (id_, _), argument in zip(parameters, state.operands(site, 1), strict=True):
            state.values[id_] = argument
        return self.call(site.operands[0])

    def _successors(self, block: Block, mask: Mask) -> Iterator[tuple[int, Mask]]:
        state, end = self._state, block.end
        if end.op == Op.Branch:
            yield block.targets[0], mask
        elif end.op == Op.Unreachable:
            cause = f"{state.batch.name(int(mask.lanes[0]))} reaches code that is marked as unreachable"
            state.report(
                "failure", "undefined", cause, "return a value on every path, and give a switch a default", end
            )
        elif block.targets:
            condition = state.values[end.operands[0]]
            state.reach(condition, "decides a branch", end)
            yield from (_switched if end.op == Op.Switch else _branched)(block, condition.data, mask)


def _branched(block: Block, condition: np.ndarray, mask: Mask) -> Iterator[tuple[int, Mask]]:
    if_true, if_false = block.targets
    if len(condition) == 1:
        yield if_true if condition[0] else if_false, mask
    elif (count := np.count_nonzero(taken := mask.bits & condition)) in (0, mask.count):
        yield if_true if count else if_false, mask
    else:
        yield if_true, Mask(taken)
        yield if_false, Mask(mask.bits ^ taken)


def _switched(block: Block, selector: np.ndarray, mask: Mask) -> Iterator[tuple[int, Mask]]:
    selector = selector.view(f"u{selector.itemsize}")
    chosen = np.full(selector.shape, block.targets[0])
    for case, target in zip(block.cases, block.targets[1:], strict=True):
        chosen[selector == case % (1 << 8 * selector.itemsize)] = target
    return by_value(chosen, mask)


class _Loop:
    """Now and then, what the lanes hold after one turn is compared with what they hold after the next."""

    def __init__(self) -> None:
        self._turns, self._watched, self._digest = 0, _FIRST_WATCHED_TURN, b""

    def is_stuck(self, state: State, mask: Mask, phis: list[Value]) -> bool:
        self._turns += 1
        if self._turns < self._watched:
            return False
        digest = hashlib.blake2b(f"{mask.key:x} {state.changes}".encode())
        variables = [each.variables for each in state.values if type(each) is LocalPointer and not each.indices]
        held = [variable.read((), mask) for variable in dict.fromkeys(flattened(tuple(variables)))]
        for value in (*held, *flattened(tuple(phis))):
            if type(value) is Lanes:
                digest.update(mask.pick(value.data).tobytes())
        before, self._digest = self._digest, digest.digest()
        if self._turns == self._watched:
            return False
        self._watched *= 2
        return before == self._digest
