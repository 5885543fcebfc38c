"""The statements of one function as they are written, and the ways to take values apart and put them together."""

import itertools
from collections.abc import Callable, Sequence

from vkcompute.errors import ShaderError
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import Value, count_of, part_of
from vkcompute.toolchain.types import Scalar, Struct, Type, Vector

_LONGEST_EXPRESSION = 100


class Builder:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.declarations: list[str] = []  # at the top of the function
        self.lines: list[str] = []  # of the block being written
        self.precise = False  # whether the instruction being written forbids contraction
        self._numbers = itertools.count(1)

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._numbers)}"

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def variable(self, type_: Type, name: str = "") -> Value:
        """A variable that every block of the function can see."""
        name = name or self.fresh()
        self.declarations.append(f"{self.unit.type(type_)} {name};")
        return Value(type_, name)

    def keep(self, value: Value, everywhere: bool = False) -> Value:
        """Evaluate a value now, into a variable of this block or of the whole function."""
        if value.constant is not None:
            return value
        if everywhere:
            kept = self.variable(value.type)
            self.emit(f"{kept.text} = {value.bare};")
            return kept
        name = self.fresh()
        self.emit(f"{self.unit.type(value.type)} {name} = {value.bare};")
        return Value(value.type, name)

    def share(self, value: Value) -> Value:
        """A value that may be written many times before the next side effect."""
        return value if value.is_plain or (value.parts and all(p.is_plain for p in value.parts)) else self.keep(value)

    def shorten(self, value: Value) -> Value:
        return self.keep(value) if len(value.text) > _LONGEST_EXPRESSION else value

    def part(self, value: Value, index: int) -> Value:
        if index >= count_of(value.type):
            raise ShaderError(f"takes element {index} of an array of {count_of(value.type)}")
        if value.parts:
            return value.parts[index]
        type_ = part_of(value.type, index)
        if value.constant is not None:
            return self.unit.constant(type_, value.constant[index])
        return Value(type_, value.text + self.unit.selector(value.type, index))

    def parts(self, value: Value) -> Sequence[Value]:
        """All the parts of a value, each to be written once. A scalar is its own only part."""
        if isinstance(value.type, Scalar):
            return (value,)
        if value.parts:
            return value.parts
        value = self.share(value)
        return [self.part(value, index) for index in range(count_of(value.type))]

    def shared_parts(self, value: Value) -> Sequence[Value]:
        """All the parts of a value, each of which may be written many times."""
        return [self.share(part) for part in self.parts(value)]

    def compose(self, type_: Type, parts: Sequence[Value]) -> Value:
        if isinstance(type_, Scalar | Vector):
            return self.unit.vector(parts)
        if len(parts) != count_of(type_):
            raise ShaderError(f"gives {len(parts)} values to an array of {count_of(type_)}")
        name, inner = self.fresh(), ", ".join(part.bare for part in parts)
        self.emit(f"{self.unit.type(type_)} {name} = {{{inner if isinstance(type_, Struct) else f'{{{inner}}}'}}};")
        return Value(type_, name)

    def each(self, count: int, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function of scalars to each of `count` components. A scalar operand serves for all."""
        if count == 1:
            return function(*operands)
        columns = [[self.share(v)] * count if isinstance(v.type, Scalar) else self.parts(v) for v in operands]
        return self.unit.vector([function(*row) for row in zip(*columns, strict=True)])
