"""Emitting a function's instructions, of which some are skipped on a condition. That splits their basic blocks."""

import itertools
from collections.abc import Callable

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.debugging.log_editor import LogEditor, renamed_predecessors
from vkcompute.toolchain.ids import result_of
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import CooperativeMatrix, Reference, Scalar, Vector

_OPENING = (Op.Phi, Op.Line, Op.NoLine)


class Blocks:
    """Call `enter` with each label that is emitted, and `finish` at the end."""

    def __init__(self, editor: LogEditor) -> None:
        self._editor = editor
        self._label = self._first_label = 0
        self._last_labels: dict[int, int] = {}  # of the blocks that were split

    def enter(self, label: int) -> None:
        self._label = self._first_label = label

    def emit_unless(self, condition: int, op: int, words: tuple[int, ...]) -> None:
        """If it is skipped, a number that it gives is zero."""
        editor, module = self._editor, self._editor.module
        before, then, after = self._label, editor.new_id(), editor.new_id()
        has_value = result_of(module, op, words) and words[0] != editor.void
        given = (words[0], editor.new_id(), *words[2:]) if has_value else words
        editor.emit(Op.SelectionMerge, after, 0)
        editor.emit(Op.BranchConditional, condition, after, then)
        editor.emit(Op.Label, then)
        editor.emit(op, *given)
        editor.emit(Op.Branch, after)
        editor.emit(Op.Label, after)
        if has_value:
            type_ = module.types[words[0]]
            has_zero = isinstance(type_, Scalar | Vector | CooperativeMatrix) and not isinstance(type_, Reference)
            otherwise = editor.once(Op.ConstantNull if has_zero else Op.Undef, of=words[0])
            editor.emit(Op.Phi, *words[:2], given[1], then, otherwise, before)
        self._label = self._last_labels[self._first_label] = after

    def finish(self) -> None:
        self._editor.rename_predecessors(self._last_labels)


def with_bare_loop_headers(
    code: list[Instruction], may_be_skipped: Callable[[int], bool], new_id: Callable[[], int]
) -> list[Instruction] | None:
    """The instructions with the code of loops' headers in blocks of its own, since a header cannot be split.

    None if no header has an instruction that may be skipped, as in all that glslang writes.
    """
    result: list[Instruction] = []
    moved: dict[int, int] = {}  # by a header's label, that of the block which now has its branch
    start = 0  # of the current block in the result
    for instruction in code:
        start = len(result) if instruction.op == Op.Label else start
        if instruction.op != Op.LoopMerge or not any(may_be_skipped(op) for op, _ in result[start:]):
            result.append(instruction)
            continue
        (header,), (merge, again, *control) = result[start].words, instruction.words
        opening = list(itertools.takewhile(lambda each: each.op in _OPENING, result[start + 1 :]))
        lines = [each for each in opening if each.op != Op.Phi]
        work, body = result[start + 1 + len(opening) :], new_id()
        is_alone = again == header  # the loop is this one block, and so needs another to continue from
        moved[header] = new_id() if is_alone else body
        result[start + 1 + len(opening) :] = [
            Instruction(Op.LoopMerge, (merge, moved[header] if is_alone else again, *control)),
            *_going_on_in(body),
            *lines[-1:],
            *work,
            *(_going_on_in(moved[header]) if is_alone else ()),
        ]
    return [renamed_predecessors(each, moved) for each in result] if moved else None


def _going_on_in(label: int) -> list[Instruction]:
    return [Instruction(Op.Branch, (label,)), Instruction(Op.Label, (label,))]
