"""Which values and variables of a function must outlast a pause."""

from collections.abc import Callable

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import WITH_RESULT, value_positions
from vkcompute.toolchain.translate.analysis import CHAINS, Facts
from vkcompute.toolchain.types import Pointer


def live_across(module: Module, facts: Facts, pauses: Callable[[Instruction], bool]) -> set[int]:
    """The ids that may be set before an instruction that pauses, and read after it.

    A call that pauses is made again to resume it, so its arguments count too.
    """
    flow = _Dataflow(module, facts, pauses)
    set_before, read_after = flow.set_before_pauses(), flow.read_after_pauses()
    return set().union(*(set_before[pause] & read_after[pause] for pause in set_before))


Position = tuple[int, int]  # the label of a block, and the index of an instruction in it


class _Dataflow:
    """Two analyses, each repeated over the blocks until nothing changes."""

    def __init__(self, module: Module, facts: Facts, pauses: Callable[[Instruction], bool]) -> None:
        self._blocks = facts.blocks
        self._order = facts.order
        self._pauses = pauses
        # A pointer is written out anew at each use, which therefore uses its variable and its indices.
        self._made_from: dict[int, set[int]] = {}
        for label in facts.order:
            for op, words in facts.blocks[label].code:
                if (op in CHAINS or op == Op.CopyObject) and isinstance(module.types[words[0]], Pointer):
                    self._made_from[words[1]] = set().union(*map(self._expanded, words[2:]))

    def _expanded(self, id_: int) -> set[int]:
        return self._made_from.get(id_, {id_})

    def _operands(self, instruction: Instruction) -> set[int]:
        op, words = instruction
        return set().union(*(self._expanded(words[at]) for at in value_positions(op, len(words))))

    def set_before_pauses(self) -> dict[Position, set[int]]:
        """What may have been set by then. A variable counts from its first use, unless it has an initializer."""
        found: dict[Position, set[int]] = {}
        at_end: dict[int, set[int]] = {}
        changed = True
        while changed:
            changed = False
            for label in self._order:
                block = self._blocks[label]
                known: set[int] = set().union(*(at_end.get(source, ()) for source in block.sources))
                for index, instruction in enumerate(block.code):
                    op, words = instruction
                    known |= self._operands(instruction)
                    if op in WITH_RESULT and (op != Op.Variable or words[3:]):
                        known.add(words[1])
                    if self._pauses(instruction):
                        found[label, index] = set(known)
                changed |= known != at_end.get(label)
                at_end[label] = known
        return found

    def read_after_pauses(self) -> dict[Position, set[int]]:
        """What may be read from then on, before all of it is set again."""
        found: dict[Position, set[int]] = {}
        at_start: dict[int, set[int]] = {}
        changed = True
        while changed:
            changed = False
            for label in reversed(self._order):
                block = self._blocks[label]
                live = self._operands(block.end) | self._handed_to_phis(label)
                live = live.union(*(at_start.get(target, ()) for target in block.targets))
                for index, instruction in reversed(list(enumerate(block.code))):
                    op, words = instruction
                    if op in WITH_RESULT:
                        live.discard(words[1])
                    if op == Op.Store and words[0] not in self._made_from:  # to the whole of a variable
                        live.discard(words[0])
                        live.add(words[1])
                    elif op != Op.Phi:
                        live |= self._operands(instruction)
                    if self._pauses(instruction):
                        found[label, index] = set(live)
                changed |= live != at_start.get(label)
                at_start[label] = live
        return found

    def _handed_to_phis(self, label: int) -> set[int]:
        phis = [words for to in self._blocks[label].targets for op, words in self._blocks[to].code if op == Op.Phi]
        return {
            value for words in phis for value, source in zip(words[2::2], words[3::2], strict=True) if source == label
        }
