"""The statements of one function as they are written, and the ways to take values apart and put them together."""

import itertools
from collections.abc import Callable, Container, Sequence

from vkcompute.errors import ShaderError
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.translate.tree import Assign, Declare, Evaluate, Statement
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import UINT, VOID, Components, Value, Variable
from vkcompute.toolchain.types import CooperativeMatrix, Scalar, Struct, Type, Vector, count_of, part_of

_LONGEST_EXPRESSION = 100


class Builder:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.declarations: list[Statement] = []  # at the top of the function
        self.statements: list[Statement] = []  # of the block being written
        self.line: Line | None = None  # of the instruction being written
        self.precise = False  # whether the instruction being written forbids contraction
        self.rounds_to_zero: Container[int] = ()  # the widths of float that it rounds so
        self._numbers = itertools.count(1)

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._numbers)}"

    def emit(self, statement: Statement) -> None:
        statement.line = self.line
        self.statements.append(statement)

    def variable(self, type_: Type, name: str = "") -> Variable:
        """A variable that every block of the function can see."""
        name = name or self.fresh()
        self.declarations.append(Declare(self.unit.type(type_), name, type_))
        return Variable(type_, name)

    def temporary(self, type_: Type, value: Value | None = None) -> Variable:
        """A variable of this block."""
        name = self.fresh()
        self.emit(Declare(self.unit.type(type_), name, type_, value))
        return Variable(type_, name)

    def keep(self, value: Value, everywhere: bool = False) -> Value:
        """Evaluate a value now, into a variable of this block or of the whole function."""
        if value.constant is not None:
            return value
        if not everywhere:
            return self.temporary(value.type, value)
        kept = self.variable(value.type)
        self.emit(Assign(kept, value))
        return kept

    def reconverged(self, body: list[Statement]) -> list[Statement]:
        """Code after which the lanes that entered it together are together again, as they are in Vulkan."""
        lanes = self.variable(UINT, self.fresh("lanes"))
        before = Assign(lanes, self.unit.form("active_lanes", UINT))
        return [before, *body, Evaluate(self.unit.form("join_lanes", VOID, lanes))]

    def share(self, value: Value) -> Value:
        """A value that may be written many times before the next side effect."""
        is_cheap = value.is_plain or (isinstance(value, Components) and all(part.is_plain for part in value.operands))
        return value if is_cheap else self.keep(value)

    def shorten(self, value: Value) -> Value:
        return self.keep(value) if len(value.text) > _LONGEST_EXPRESSION else value

    def part(self, value: Value, index: int) -> Value:
        if isinstance(value.type, CooperativeMatrix):
            return self.unit.part(value, index)
        if index >= count_of(value.type):
            raise ShaderError(f"takes element {index} of an array of {count_of(value.type)}")
        if isinstance(value, Components):
            return value.operands[index]
        if value.constant is not None:
            return self.unit.constant(part_of(value.type, index), value.constant[index])
        return self.unit.part(value, index)

    def parts(self, value: Value) -> Sequence[Value]:
        """All the parts of a value, each to be written once. A scalar is its own only part."""
        if isinstance(value.type, Scalar):
            return (value,)
        if isinstance(value, Components):
            return value.operands
        value = self.share(value)
        return [self.part(value, index) for index in range(count_of(value.type))]

    def compose(self, type_: Type, parts: Sequence[Value]) -> Value:
        if isinstance(type_, Scalar | Vector):
            return self.unit.vector(parts)
        if len(parts) != count_of(type_):
            raise ShaderError(f"gives {len(parts)} values to an array of {count_of(type_)}")
        return self.temporary(type_, Value(type_, "{$*}" if isinstance(type_, Struct) else "{{$*}}", parts))

    def each(self, count: int, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars to each of `count` components. A scalar operand serves for all."""
        if count == 1:
            return function(*operands)
        columns = [[self.share(v)] * count if isinstance(v.type, Scalar) else self.parts(v) for v in operands]
        return self.unit.vector([function(*row) for row in zip(*columns, strict=True)])
