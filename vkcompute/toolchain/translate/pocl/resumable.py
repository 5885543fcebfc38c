"""Functions that pause at each barrier, and go on from there when they are called again.

The pauses of a function are numbered from 1, those inside its callees included. It takes four more parameters:

- `resume`: the pause to go on from, or 0 to start;
- `paused`: where it writes the pause at which it stops. If it runs to its end, it leaves that 0;
- `saved` and `me`: `saved->NAME[me]` is this invocation's copy of whatever outlasts a pause.

SPIR-V has no recursion, so one copy of a variable is enough for an invocation.
"""

from collections.abc import Mapping

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import constants, layout
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.module import Function
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import WITH_RESULT
from vkcompute.toolchain.translate.analysis import is_group_barrier, waits_for_group
from vkcompute.toolchain.translate.function import Context, FunctionWriter
from vkcompute.toolchain.translate.pocl.invariants import hoist
from vkcompute.toolchain.translate.pocl.liveness import live_across
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import VOID, Names, Value
from vkcompute.toolchain.types import Type

_MOST_SAVED_BYTES = 7 << 20  # they lie on the stack of one of PoCL's threads, which has 8 MiB


class Saved:
    """The struct `Saved`, which holds for each invocation of a group what outlasts a pause."""

    def __init__(self, unit: Unit, invocations: int) -> None:
        self._unit = unit
        self._invocations = invocations
        self._names = Names()
        self._members: list[str] = []
        self._bytes = 0

    def add(self, type_: Type, name: str) -> Value:
        member = self._names.add(name, "value")
        self._members.append(f"    {self._unit.type(type_)} {member}[{self._invocations}];")
        self._bytes += layout.natural_size(type_) * self._invocations
        return Value(type_, f"saved->{member}[me]")

    def declaration(self) -> str:
        if self._bytes > _MOST_SAVED_BYTES:
            raise UnsupportedError(
                f"the variables that outlast a barrier take {self._bytes:,} bytes for a group, and on PoCL the limit "
                f"is {_MOST_SAVED_BYTES:,}; use a smaller group or smaller arrays"
            )
        return "\n".join(["typedef struct {", *(self._members or ["    u8 none;"]), "} Saved;"])


class ResumableWriter(FunctionWriter):
    """Writes a function that can pause. `pause_counts` has the number of pauses of each of its callees that can."""

    def __init__(self, context: Context, function: Function, saved: Saved, pause_counts: Mapping[int, int]) -> None:
        super().__init__(context, function, is_kernel=False)
        self.parameters += ["uint resume", "uint *paused", "Saved *restrict saved", "uint me"]
        self.pause_count = 0
        self._saved = saved
        self._pause_counts = pause_counts
        self._invariants, self._facts = hoist(context.module, self._facts)
        self._lasting = live_across(
            context.module, self._facts, lambda instruction: waits_for_group(context.module, context.facts, instruction)
        )
        self._recomputed = {words[1] for op, words in self._invariants if op in WITH_RESULT}
        self._jumps: list[str] = []  # to each place that can pause, the one with the highest numbers first

    def body(self) -> list[str]:
        invariants = self._block(BasicBlock(0, self._invariants, None, Instruction(Op.Return, ()))).lines
        statements = self._statements()
        return [*self._builder.declarations, *invariants, *self._jumps, *statements]

    def _variable(self, id_: int, type_: Type, name: str) -> Value:
        if id_ in self._lasting and id_ not in self._recomputed:
            return self._saved.add(type_, name)
        return super()._variable(id_, type_, name)

    def _settle(self, op: int, id_: int, value: Value, words: tuple[int, ...]) -> Value:
        if id_ not in self._lasting or value.constant is not None:
            return super()._settle(op, id_, value, words)
        if id_ in self._recomputed:
            return self._builder.keep(value)
        kept = self._saved.add(value.type, "value")
        self._builder.emit(f"{kept.text} = {value.bare};")
        return kept

    def _add_pauses(self, count: int) -> tuple[int, str]:
        """Number the pauses of one barrier or call. Gives how many precede them, and the label at which to resume."""
        before, label = self.pause_count, f"resume{self.pause_count + 1}"
        self.pause_count += count
        self._jumps.insert(0, f"if (resume > {before}) {{ resume -= {before}; goto {label}; }}")
        return before, label

    def _return_unfinished(self) -> str:
        result = self._function.result
        return "return;" if result == VOID else f"return {self._unit.constant(result, constants.zero(result)).bare};"

    def _statement(self, op: int, words: tuple[int, ...]) -> None:
        super()._statement(op, words)
        if is_group_barrier(self._module, op, words):
            before, label = self._add_pauses(1)
            # The pause takes the place of the barrier's last line, which is the wait. A fence before that stays.
            self._builder.lines[-1:] = [f"*paused = {before + 1};", self._return_unfinished(), f"{label}: resume = 0;"]

    def _call(self, result: Type, id_: int, callee: int, words: tuple[int, ...]) -> Value:
        if callee not in self._pause_counts:
            return super()._call(result, id_, callee, words)
        before, label = self._add_pauses(self._pause_counts[callee])
        self._builder.emit(f"{label}:;")
        value = super()._call(result, id_, callee, words)
        self._builder.emit(f"if (*paused) {{ *paused += {before}; {self._return_unfinished()} }}")
        self._builder.emit("resume = 0;")
        return value

    def _arguments(self, callee: int, words: tuple[int, ...]) -> list[str]:
        resuming = ["resume", "paused", "saved", "me"] if callee in self._pause_counts else []
        return super()._arguments(callee, words) + resuming
