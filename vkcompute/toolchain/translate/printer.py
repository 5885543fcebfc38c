"""Prints a program as C, and tells for each row which line of the shader it came from."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.translate import tree


class Row(NamedTuple):
    """A line of C."""

    text: str
    line: Line | None = None


def print_program(program: tree.Program) -> list[Row]:
    unit, (x, y, z) = program.unit, program.group_size
    title = f"// {unit.dialect.name}, translated from SPIR-V by vkcompute. Launch it in groups of {program.group_size}."
    printer = _Printer()
    printer.paragraphs([title, *unit.preamble()])
    printer.functions(unit.helpers.values())
    printer.paragraphs(program.types)
    printer.functions(program.functions)
    head = unit.dialect.kernel.format(x=x, y=y, z=z, invocations=math.prod(program.group_size))
    parameters = ",".join(f"\n    {_parameters(group)}" for group in program.parameters)
    printer.definition(f"{head}\n{program.name}({parameters or 'void'})", program.body)
    return printer.rows


def _parameters(parameters: list[tree.Declare]) -> str:
    return ", ".join(map(_simple, parameters))


def _simple(statement: tree.Statement) -> str:
    """A statement that has none inside it, without its semicolon."""
    match statement:
        case tree.Assign():
            return f"{statement.target.bare} = {statement.value.bare}"
        case tree.Declare():
            c_type, name, value = statement.c_type, statement.name, statement.value
            declarator = c_type + name if c_type.endswith("*") else f"{c_type} {name}"
            return f"{declarator} = {value.bare}" if value else declarator
        case tree.Evaluate(value):
            return value.bare
        case tree.Call(function, arguments, result):
            call = f"{function}({arguments.text})"
            return f"{_simple(result)} = {call}" if result else call
        case tree.Return(value):
            return f"return {value.bare}" if value else "return"
        case tree.Jump(target):
            return target if target in ("break", "continue") else f"goto {target}"
        case tree.Label(name):
            return f"{name}:"
    raise NotImplementedError(type(statement).__name__)


class _Printer:
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def paragraphs(self, texts: Iterable[str]) -> None:
        for text in filter(None, texts):
            self._statement(tree.Verbatim(f"{text}\n"), "")

    def functions(self, functions: Iterable[tree.Function]) -> None:
        for each in functions:
            self.definition(f"{each.head} {each.name}({_parameters(each.parameters) or 'void'})", each.body)
            self.rows.append(Row(""))

    def definition(self, signature: str, body: list[tree.Statement]) -> None:
        self._statement(tree.Verbatim(f"{signature} {{"), "")
        for statement in body:
            self._statement(statement, "    ")
        self.rows.append(Row("}"))

    def _statement(self, statement: tree.Statement, indent: str) -> None:
        if not isinstance(statement, (tree.Compound, tree.Verbatim)):
            self.rows.append(Row(f"{indent}{_simple(statement)};", statement.line))
            return

        def row(text: str) -> None:
            self.rows.append(Row(indent + text, statement.line))

        def block(opening: str, body: list[tree.Statement], is_closed: bool = True) -> None:
            row(opening)
            for inner in body:
                self._statement(inner, indent + "    ")
            if is_closed:
                row("}")

        match statement:
            case tree.Construct(body):
                for inner in body:
                    self._statement(inner, indent)
            case tree.If(test, [tree.Jump() | tree.Return() as jump], []):
                row(f"if ({test.bare}) {_simple(jump)};")
            case tree.If(test, then, otherwise):
                block(f"if ({test.bare}) {{", then, is_closed=not otherwise)
                if otherwise:
                    block("} else {", otherwise)
            case tree.Loop(test, body, step, unroll):
                if unroll is not None:
                    row(f"#pragma unroll {unroll}" if unroll else "#pragma unroll")
                condition = f" {test.bare}" if test else ""
                steps = " " + ", ".join(map(_simple, step)) if step else ""
                block(f"for (;{condition};{steps}) {{", body)
            case tree.Repeat(counter, count, body):
                block(f"for (uint {counter} = 0; {counter} < {count}; {counter}++) {{", body)
            case tree.Switch(selector, cases):
                row(f"switch ({selector.bare}) {{")
                for case in cases:
                    labels = [f"case {value.text}:" if value else "default:" for value in case.values]
                    labels += [f"{case.label}:;"] if case.label else []
                    block(f"{' '.join(labels)} {{", case.body)
                row("}")
            case tree.Block(body):
                block("{", body)
            case tree.Verbatim(text):
                for part in text.split("\n"):
                    row(part)
            case _:
                raise NotImplementedError(type(statement).__name__)
