"""A rewrite by which a shader tells whether lavapipe ended its loops early.

lavapipe 22.3 has one counter of 65,535 turns for all the loops of a subgroup. Once that is spent, every loop ends after
its first turn. Testing a loop's own condition afterwards shows nothing, since the compiler knows that it is false
there. So the shader ends with a loop of two turns, counted from a zero that the compiler cannot know.
"""

from vkcompute.toolchain.editor import Writer
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import Scalar

FLAG_BYTES = 8
_TURNS = 2
_LAST_BINDING = 0xFFFF  # after the blocks that other rewrites add


def has_loops(module: Module) -> bool:
    return any(op == Op.LoopMerge for op, _ in module.instructions)


def with_probe(module: Module) -> bytes:
    """The module with a last buffer of two words, both zero. It sets the first if its loops were cut."""
    return _Prober(module).spirv()


class _Prober(Writer):
    def spirv(self) -> bytes:
        editor, uint = self._editor, self._uint
        boolean = editor.type(Scalar("bool", 32), Op.TypeBool)
        block, pointer = self._buffer([("vkc cut", uint, 0), ("vkc zero", uint, 4)], binding=_LAST_BINDING)
        zero, one, two = map(self._constant, (0, 1, _TURNS))

        before = self._begin_new_entry()
        self._call_old_entry()
        first = self._value(Op.Load, uint, self._value(Op.AccessChain, pointer, block, one))

        # for (index = first, turns = 0; index < 2; index++) turns++;
        head, test, again, after, next_index, next_turns = (editor.new_id() for _ in range(6))
        self._emit(Op.Branch, head)
        self._emit(Op.Label, head)
        index = self._value(Op.Phi, uint, first, before, next_index, again)
        turns = self._value(Op.Phi, uint, zero, before, next_turns, again)
        self._emit(Op.LoopMerge, after, again, 0)
        self._emit(Op.Branch, test)
        self._emit(Op.Label, test)
        self._emit(Op.BranchConditional, self._value(Op.ULessThan, boolean, index, two), again, after)
        self._emit(Op.Label, again)
        self._emit(Op.IAdd, uint, next_index, index, one)
        self._emit(Op.IAdd, uint, next_turns, turns, one)
        self._emit(Op.Branch, head)
        self._emit(Op.Label, after)

        # if (turns < 2) cut = 1;
        cut, end = editor.new_id(), editor.new_id()
        is_cut = self._value(Op.ULessThan, boolean, turns, two)
        self._emit(Op.SelectionMerge, end, 0)
        self._emit(Op.BranchConditional, is_cut, cut, end)
        self._emit(Op.Label, cut)
        self._emit(Op.Store, self._value(Op.AccessChain, pointer, block, zero), one)
        self._emit(Op.Branch, end)
        self._emit(Op.Label, end)
        return self._end_new_entry()
