"""The tree of statements that a module is translated to, and that `printer` turns into C.

To add a statement, give it a class here and a case in the printer. Passes find its expressions and the statements
inside it by the types of its fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, dataclass_transform

from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.translate.values import Value, Variable
from vkcompute.toolchain.types import Type

if TYPE_CHECKING:
    from vkcompute.toolchain.translate.unit import Unit


@dataclass_transform(eq_default=False)
@dataclass(eq=False, kw_only=True)
class Statement:
    """Each subclass is a dataclass too. Statements are compared by identity."""

    line: Line | None = None  # in the shader's source, if the module has debug information

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)

    def expressions(self) -> list[Value]:
        """Its own expressions, without those of the statements inside it."""
        return [value for value in vars(self).values() if isinstance(value, Value)]

    def bodies(self) -> list[list[Statement]]:
        return []

    def substitute(self, leaves: dict[str, Value]) -> None:
        """Replace variables, or other leaves, in its own expressions."""
        for name, value in vars(self).items():
            if isinstance(value, Value):
                setattr(self, name, value.substituted(leaves))


class Compound(Statement):
    """A statement with others inside it."""

    def bodies(self) -> list[list[Statement]]:
        return [value for value in vars(self).values() if isinstance(value, list)]


class Declare(Statement):
    """A variable, or a function's parameter."""

    c_type: str  # with its qualifiers
    name: str
    type: Type
    value: Value | None = None
    is_shared: bool = False

    @property
    def variable(self) -> Variable:
        return Variable(self.type, self.name)


class Assign(Statement):
    target: Value
    value: Value


class Evaluate(Statement):
    """An expression that is evaluated for its effect, such as a fence."""

    value: Value


class Barrier(Evaluate):
    """A wait for the whole group."""


class Call(Statement):
    """A call of one of the shader's functions."""

    function: str
    arguments: Value  # a list of them, as `values.listed` makes it
    result: Declare | None = None


class Return(Statement):
    value: Value | None = None


class Jump(Statement):
    target: str  # "break", "continue", or the name of a label


class Label(Statement):
    name: str


class Block(Compound):
    """A scope."""

    body: list[Statement]


class If(Compound):
    test: Value
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


class Loop(Compound):
    test: Value | None
    body: list[Statement]
    step: list[Statement]  # assignments, which run after each turn and after `continue`
    unroll: int | None = None  # how many turns to unroll, or 0 for all


class Repeat(Compound):
    """A loop with a fixed count, whose body has no jump or barrier."""

    counter: str
    count: int
    body: list[Statement]


class Case(Compound):
    """One case of a switch. It falls through into the next unless it jumps."""

    values: tuple[Value | None, ...]  # None is the default
    label: str | None
    body: list[Statement]


class Switch(Compound):
    selector: Value
    cases: list[Case]


class Construct(Compound):
    """The statements that one branch, switch or loop of SPIR-V became. Only they are printed."""

    body: list[Statement]
    reconverges: bool  # all who enter it leave by its end
    uses_subgroup: bool


class Verbatim(Statement):
    """Lines of C that passes do not look into."""

    text: str


@dataclass
class Function:
    head: str  # the qualifiers and the result's C type
    name: str
    result: Type
    parameters: list[Declare]
    body: list[Statement]


@dataclass
class Program:
    """A module's functions, and the kernel that its entry point became."""

    unit: Unit
    group_size: tuple[int, int, int]
    name: str  # of the kernel
    types: list[str] = field(default_factory=list)  # declared after those of the unit
    functions: list[Function] = field(default_factory=list)  # callees before their callers
    parameters: list[list[Declare]] = field(default_factory=list)  # the kernel's, grouped by what they bind
    body: list[Statement] = field(default_factory=list)
    setup: list[Statement] = field(default_factory=list)  # the statements of the body that make the parameters ready
    resources: list[Declare] = field(default_factory=list)  # the buffers, sizes and push constants that the rest uses


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from walk(inner)


def rewrite(body: list[Statement], replacement: Callable[[Statement], list[Statement]]) -> None:
    """Replace every statement in place, each after those inside it."""
    rewritten = []
    for statement in body:
        for inner in statement.bodies():
            rewrite(inner, replacement)
        rewritten += replacement(statement)
    body[:] = rewritten
