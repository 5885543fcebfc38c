"""Turning each `debugPrintfEXT` into a line of the log, which `printf_formats` makes text of."""

import dataclasses

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.debugging import layout
from vkcompute.toolchain.debugging.log_editor import LogEditor
from vkcompute.toolchain.debugging.printf_formats import Argument, Format
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.rewriter import UINT, Rewriter
from vkcompute.toolchain.types import ArrayType, Matrix, Reference, Scalar, Struct, Vector, count_of, scalar_of

_SET = "NonSemantic.DebugPrintf"


def is_printf(module: Module, op: int, words: tuple[int, ...]) -> bool:
    return op == Op.ExtInst and module.imports.get(words[2]) == _SET


def has_printf(module: Module) -> bool:
    return _SET in module.imports.values()


def drop_printf_set(rewriter: Rewriter) -> None:
    """For a module whose other non-semantic instructions are gone."""
    rewriter.drop((), _SET, "SPV_KHR_non_semantic_info")


def without_printf(module: Module) -> bytes:
    drop_printf_set(rewriter := Rewriter(module))
    return rewriter.replacing(lambda op, words: is_printf(module, op, words))


class Printer:
    def __init__(self, editor: LogEditor) -> None:
        self._editor, self._module = editor, editor.module

    def emit(self, operands: tuple[int, ...]) -> None:
        """Given the ids of a call's format and arguments."""
        editor, strings = self._editor, self._module.strings
        arguments, words = list[Argument](), list[int]()
        for operand in operands[1:]:
            if operand in strings:  # as Slang gives them
                arguments.append(strings[operand])
            else:
                arguments.append(tuple(self._add_value(operand, editor.type_of[operand], words)))
        if 2 + len(words) > layout.LONGEST_LINE:
            raise UnsupportedError(
                f"prints {len(words):,} words in one call, and the limit is {layout.LONGEST_LINE - 2}"
            )
        site = editor.site(Format(strings[operands[0]], arguments))
        editor.call(self._write_line, editor.void, editor.constant(editor.tag), site, *words)

    def _add_value(self, value: int, type_id: int, words: list[int]) -> list[Scalar]:
        """Add its words to a list, and give the type that each of its scalars has there."""
        editor, type_ = self._editor, self._module.types[type_id]
        if isinstance(type_, Struct | ArrayType | Matrix):
            scalars, operands = [], self._module.type_operands[type_id]
            for at in range(min(count_of(type_), layout.LONGEST_LINE)):
                part = operands[at if isinstance(type_, Struct) else 0]
                scalars += self._add_value(editor.value(Op.CompositeExtract, part, value, at), part, words)
            return scalars
        if isinstance(type_, Reference):
            editor.type_of[value] = type_id
            words += editor.words_of(editor.address_of(value))
            return [Scalar("uint", 64)]
        if not isinstance(type_, Scalar | Vector):
            raise UnsupportedError("prints something that is neither a number nor made of numbers")
        value, type_ = self._widened(value, type_)
        scalar = scalar_of(type_)
        for at in range(count_of(type_)):
            each = value if type_ == scalar else editor.value(Op.CompositeExtract, editor.type_id(scalar), value, at)
            if scalar.bits == 64:
                words += editor.words_of(editor.value(Op.Bitcast, editor.uvec2, each))
            else:
                words.append(each if scalar == UINT else editor.value(Op.Bitcast, editor.uint, each))
        return [scalar] * count_of(type_)

    def _widened(self, value: int, type_: Scalar | Vector) -> tuple[int, Scalar | Vector]:
        """A bool as a uint, and a narrow number as one of 32 bits."""
        editor, old = self._editor, scalar_of(type_)
        if old.bits >= 32 and old.kind != "bool":
            return value, type_
        new = Scalar("float" if old.is_float else "int" if old.kind == "int" else "uint", 32)
        wide = dataclasses.replace(type_, element=new) if isinstance(type_, Vector) else new
        if old.kind == "bool":
            choices = editor.number(wide, 1), editor.number(wide, 0)
            return editor.value(Op.Select, editor.type_id(wide), value, *choices), wide
        op = Op.FConvert if old.is_float else Op.SConvert if old.kind == "int" else Op.UConvert
        return editor.value(op, editor.type_id(wide), value), wide

    def _write_line(self, *words: int) -> None:
        """Once the log is full no more room is asked for, or its count could wrap round."""
        editor = self._editor
        room, count, none = map(editor.constant, (layout.TEXT_WORDS, len(words), 0))

        def is_within(start: int) -> int:
            return editor.value(Op.ULessThan, editor.bool_, start, room)

        has_room = is_within(editor.atomic(Op.AtomicLoad, layout.TEXT_WORDS_TAKEN))
        wanted = editor.value(Op.Select, editor.uint, has_room, count, none)
        fits = is_within(start := editor.atomic(Op.AtomicIAdd, layout.TEXT_WORDS_TAKEN, wanted))
        with editor.if_(fits):
            for at, word in enumerate(words):
                editor.emit(Op.Store, editor.word(layout.TEXT + at, start), word)
        with editor.if_(editor.value(Op.LogicalNot, editor.bool_, fits)):
            editor.atomic(Op.AtomicIAdd, layout.DROPPED_LINES, editor.constant(1))
