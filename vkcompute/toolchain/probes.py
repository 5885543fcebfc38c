"""Rewrites by which a shader tells whether one of lavapipe's faults has spoiled its results.

Cut loops. lavapipe 22.3 has one counter of 65,535 turns for all the loops of a subgroup. Once that is spent, every loop
ends after its first turn. Testing a loop's own condition afterwards shows nothing, since the compiler knows that it is
false there. So the shader ends with a loop of two turns, counted from a zero that the compiler cannot know.

Barriers out of step. lavapipe runs a group's subgroups in turn, each up to its next barrier, whether or not any of its
invocations takes that path. A subgroup that leaves a loop by `break` thus meets fewer barriers than one that goes back
to the loop's test, and gets ahead. If the last subgroup ends early, the others are never finished. So the shader ends
by waiting for all its invocations, which mends that, and notes if one reached a barrier that another had passed.

False barriers. lavapipe 22.3 also pauses a subgroup at each memory barrier, and so at each access that Vulkan's memory
model makes available or visible. lavapipe 26.2 pauses it at a subgroup's barrier. In a loop, subgroups then get out of
step as above. So those accesses become volatile ones, and a subgroup's barrier only orders memory, which is enough
where its lanes run together. Any other memory barrier in a loop is watched as a true one is.

Spare lanes. Where a group's rows do not fill its subgroups, lavapipe runs the lanes that are left over too. They write
nothing and read zeros, so a loop that waits for other data never ends for them, and spends the counter. So only a lane
that can read a one runs the shader. Its id would not tell: in a group one wide, that is 0 in every lane.
"""

import contextlib
import math

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.editor import Editor
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import MEMORY_OPERANDS_AT, ImageOperand, MemoryAccess, Op, Scope, Storage
from vkcompute.toolchain.signatures import ATOMICS, image_operands

CUT_LOOPS, BARRIERS_OUT_OF_STEP, _ZERO, _ONE = range(4)  # the words of the buffer of flags
FAULTS = 2  # the first words, which the shader sets
CLEAR_FLAGS = (0, 0, 0, 1)
FLAG_BYTES = 4 * len(CLEAR_FLAGS)
SHARED_BYTES = 32  # the most that watching barriers adds, with padding

_LAST_BINDING = 0xFFFF  # after the blocks that other rewrites add
_RELAXED, _ORDERING = 0, 0x1E  # memory semantics


def has_loops(module: Module) -> bool:
    return any(op == Op.LoopMerge for op, _ in module.instructions)


def may_wait_in_a_loop(module: Module) -> bool:
    """Whether a loop holds a barrier or, where a function other than the entry point has one, a call."""
    called = [function for function in module.functions.values() if function is not module.entry]
    calls_may_wait = any(_may_pause(module, each) for function in called for each in function.body)
    open_loops: set[int] = set()  # by the labels that follow them
    for instruction in module.instructions:
        op, words = instruction
        if op == Op.LoopMerge:
            open_loops.add(words[0])
        elif op == Op.Label:
            open_loops.discard(words[0])
        elif open_loops and (_may_pause(module, instruction) or (op == Op.FunctionCall and calls_may_wait)):
            return True
    return False


def _is_group_barrier(module: Module, instruction: Instruction) -> bool:
    return instruction.op == Op.ControlBarrier and module.constants[instruction.words[0]][1] == Scope.Workgroup


def _may_pause(module: Module, instruction: Instruction) -> bool:
    """Whether lavapipe may turn to the next subgroup here, even once the false barriers are gone that can go."""
    op, words = _without_false_barrier(module, instruction)
    if op == Op.MemoryBarrier:
        return module.constants[words[0]][1] not in (Scope.Subgroup, Scope.Invocation)
    if op in ATOMICS:
        return bool(module.constants[words[2 if op == Op.AtomicStore else 4]][1] & _ORDERING)
    if op in (Op.ImageRead, Op.ImageWrite):
        publishing = ImageOperand.MakeTexelAvailable, ImageOperand.MakeTexelVisible
        return any(operand in publishing for operand in image_operands(op, words) or ())
    return op == Op.ControlBarrier


def _without_false_barrier(module: Module, instruction: Instruction) -> Instruction:
    op, words = instruction
    if op == Op.ControlBarrier and module.constants[words[0]][1] == Scope.Subgroup:
        is_ordering = module.constants[words[2]][1] & _ORDERING
        return Instruction(Op.MemoryBarrier, words[1:]) if is_ordering else Instruction(Op.Nop, ())
    at = MEMORY_OPERANDS_AT[op] if op in (Op.Load, Op.Store, Op.CopyMemory) else len(words)
    if at < len(words) and words[at] & MemoryAccess.WITH_A_SCOPE:
        alignment = words[at + 1 : at + 2] if words[at] & MemoryAccess.Aligned else ()
        return Instruction(
            op, (*words[:at], words[at] & ~MemoryAccess.WITH_A_SCOPE | MemoryAccess.Volatile, *alignment)
        )
    return instruction


def with_probes(module: Module, watch_barriers: bool, stop_spare_lanes: bool) -> bytes:
    """The module with a last buffer of flags, which must start as CLEAR_FLAGS."""
    return (_BarrierProbe if watch_barriers else _LoopProbe)(module, stop_spare_lanes).spirv()


class _LoopProbe(Editor):
    def __init__(self, module: Module, stop_spare_lanes: bool) -> None:
        super().__init__(module)
        self._stop_spare_lanes = stop_spare_lanes
        members = [(f"vkc flag {word}", self.uint, 4 * word) for word in range(FLAG_BYTES // 4)]
        self._flags, self._flag_pointer = self.buffer(members, _LAST_BINDING)
        self._zero, self._one = self.constant(0), self.constant(1)
        self._scope, self._relaxed = self.constant(Scope.Workgroup), self.constant(_RELAXED)

    def spirv(self) -> bytes:
        with self.new_entry() as old_entry:
            self._run_shader(old_entry)
        return self.finish()

    def copy(self, instruction: Instruction) -> None:
        super().copy(_without_false_barrier(self.module, instruction))

    def _run_shader(self, old_entry: tuple[int, int]) -> None:
        with self.if_(self._is_real_lane()) if self._stop_spare_lanes else contextlib.nullcontext():
            self.value(Op.FunctionCall, *old_entry)
        self._probe_loops()

    def _is_real_lane(self) -> int:
        return self.value(Op.INotEqual, self.bool_, self._read_in_each_lane(self._flag(_ONE)), self._zero)

    def _read_in_each_lane(self, pointer: int) -> int:
        """A plain load may be made once for a whole subgroup, or not be made again after a barrier."""
        return self._atomic(Op.AtomicUMax, pointer, self._zero)

    def _atomic(self, op: Op, pointer: int, value: int) -> int:
        return self.value(op, self.uint, pointer, self._scope, self._relaxed, value)

    def _probe_loops(self) -> None:
        """for (index = zero, turns = 0; index < 2; index++) turns++; and the flag if turns < 2."""
        uint, two, before = self.uint, self.constant(2), self.begin_block()
        first = self.value(Op.Load, uint, self._flag(_ZERO))
        test, again, after, next_index, next_turns = (self.new_id() for _ in range(5))
        head = self.begin_block()
        index = self.value(Op.Phi, uint, first, before, next_index, again)
        turns = self.value(Op.Phi, uint, self._zero, before, next_turns, again)
        self.emit(Op.LoopMerge, after, again, 0)
        self.emit(Op.Branch, test)
        self.emit(Op.Label, test)
        self.emit(Op.BranchConditional, self.value(Op.ULessThan, self.bool_, index, two), again, after)
        self.emit(Op.Label, again)
        self.emit(Op.IAdd, uint, next_index, index, self._one)
        self.emit(Op.IAdd, uint, next_turns, turns, self._one)
        self.emit(Op.Branch, head)
        self.emit(Op.Label, after)
        self._set_flag_if(self.value(Op.ULessThan, self.bool_, turns, two), CUT_LOOPS)

    def _flag(self, word: int) -> int:
        return self.value(Op.AccessChain, self._flag_pointer, self._flags, self.constant(word))

    def _set_flag_if(self, condition: int, word: int) -> None:
        with self.if_(condition):
            self.emit(Op.Store, self._flag(word), self._one)


class _BarrierProbe(_LoopProbe):
    def __init__(self, module: Module, stop_spare_lanes: bool) -> None:
        super().__init__(module, stop_spare_lanes)
        self._passed = self.variable(Storage.Workgroup, self.uint)  # the most barriers that any invocation has passed
        self._ended = self.variable(Storage.Workgroup, self.uint)  # how many invocations have ended
        self._reached = self.variable(Storage.Private, self.uint)  # how many barriers this invocation has reached
        self._was_late = self.variable(Storage.Private, self.uint)

    def _run_shader(self, old_entry: tuple[int, int]) -> None:
        for variable in self._passed, self._ended, self._reached, self._was_late:
            self.emit(Op.Store, variable, self._zero)
        self.barrier()
        super()._run_shader(old_entry)
        was_late = self.value(Op.Load, self.uint, self._was_late)
        self._set_flag_if(self.value(Op.INotEqual, self.bool_, was_late, self._zero), BARRIERS_OUT_OF_STEP)
        self._wait_for_all()

    def copy(self, instruction: Instruction) -> None:
        if not _is_group_barrier(self.module, instruction):
            super().copy(instruction)
            return
        uint = self.uint
        number = self.value(Op.IAdd, uint, self.value(Op.Load, uint, self._reached), self._one)
        self.emit(Op.Store, self._reached, number)
        passed = self._read_in_each_lane(self._passed)
        is_in_time = self.value(Op.ULessThan, self.bool_, passed, number)
        was_late = self.value(Op.Select, uint, is_in_time, self.value(Op.Load, uint, self._was_late), self._one)
        self.emit(Op.Store, self._was_late, was_late)
        super().copy(instruction)
        self._atomic(Op.AtomicUMax, self._passed, number)

    def _wait_for_all(self) -> None:
        """ended++; do barrier(); while (others are running); and the flag if that loop itself was cut."""
        self._atomic(Op.AtomicIAdd, self._ended, self._one)
        test, after = self.new_id(), self.new_id()
        head = self.begin_block()
        self.emit(Op.LoopMerge, after, test, 0)
        self.emit(Op.Branch, test)
        self.emit(Op.Label, test)
        self.barrier()
        self.emit(Op.BranchConditional, self._others_are_running(), head, after)
        self.emit(Op.Label, after)
        self._set_flag_if(self._others_are_running(), CUT_LOOPS)

    def _others_are_running(self) -> int:
        """0 < ended && ended < size, where the 0 is what a spare lane reads."""
        others_ended = self.value(Op.ISub, self.uint, self._read_in_each_lane(self._ended), self._one)
        return self.value(Op.ULessThan, self.bool_, others_ended, self.constant(math.prod(self.module.group_size) - 1))
