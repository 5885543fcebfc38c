"""Pointers, loads and stores.

A pointer is never a C value: it is a place, known while translating. Memory with an explicit layout is addressed by
bytes, so that any layout and any aliasing of blocks work, and the known alignment decides how wide an access can be.
All other memory is plain C variables.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.dialect import Space
from vkcompute.toolchain.translate.scalars import cast, unsigned
from vkcompute.toolchain.translate.values import U64, UINT, Value, count_of, part_of, scalar_of
from vkcompute.toolchain.types import ArrayType, Matrix, Member, Scalar, Struct, Type, Vector

WIDEST = 16  # bytes in the widest access, and the least alignment of a binding


@dataclass(frozen=True)
class Named:
    """A C variable, or a part of one."""

    type: Type
    space: Space
    text: str
    volatile: bool = False
    pointer: str = ""  # its address, where `&` cannot take it


@dataclass(frozen=True)
class Bytes:
    """A position in a buffer, a uniform block or the push constants."""

    type: Type
    space: Space
    base: str  # a pointer to bytes
    writable: bool
    alignment: int  # of the base and the terms, without the offset
    volatile: bool = False
    terms: str = ""
    offset: int = 0
    member: Member | None = None  # the nearest around it, which lays out any matrix
    step: int = 0  # between a vector's components, if it is the column of a row-major matrix


Place = Named | Bytes


def is_coherent(decorations: dict[int, tuple[int, ...]]) -> bool:
    """Whether every access must reach memory, because other invocations may be watching or writing."""
    return Decoration.Volatile in decorations or Decoration.Coherent in decorations


class Memory:
    def __init__(self, builder: Builder, module: Module) -> None:
        self._builder = builder
        self._unit = builder.unit
        self._module = module

    def part(self, place: Place, index: Value | int) -> Place:
        """The place of a member, element, column or component."""
        if isinstance(index, int):
            index = self._unit.constant(UINT, index)
        type_ = part_of(place.type, index.constant or 0)
        if isinstance(place, Bytes):
            return self._part_of_bytes(place, index, type_)
        if not isinstance(place.type, Vector):
            is_member = isinstance(place.type, Struct)
            selector = self._unit.selector(place.type, index.constant) if is_member else f".at[{index.bare}]"
            return replace(place, type=type_, text=place.text + selector, pointer="")
        components = f"({self.pointer_type(replace(place, type=type_))}){self.address(place)}"
        text = f"({components})[{index.bare}]"
        if index.constant in range(place.type.count):
            text = place.text + self._unit.selector(place.type, index.constant)
        return replace(place, type=type_, text=text, pointer=f"({components} + {index.text})")

    def _part_of_bytes(self, place: Bytes, index: Value, type_: Type) -> Bytes:
        whole, step = place.type, 0
        if isinstance(whole, Struct):
            member = whole.members[index.constant]
            volatile = place.volatile or is_coherent(self._module.member_decorations[whole.id, index.constant])
            return replace(
                place, type=type_, offset=place.offset + (member.offset or 0), member=member, volatile=volatile
            )
        if isinstance(whole, ArrayType):
            stride = whole.stride or 0
        elif isinstance(whole, Matrix) and place.member:
            stride = place.member.matrix_stride or 0
            if place.member.row_major:
                stride, step = scalar_of(whole).bits // 8, stride
        else:
            stride = place.step or scalar_of(whole).bits // 8
        if index.constant is not None:
            return replace(place, type=type_, step=step, offset=place.offset + index.constant % (1 << 32) * stride)
        term = cast(self._unit, unsigned(self._unit, index), U64).text + (f" * {stride}" if stride > 1 else "")
        alignment = math.gcd(place.alignment, stride)
        return replace(place, type=type_, step=step, terms=f"{place.terms} + {term}", alignment=alignment)

    def pointer_type(self, place: Place) -> str:
        qualifiers = self._unit.dialect.spaces[place.space] + "volatile " * place.volatile
        if isinstance(place, Named):
            return f"{qualifiers}{self._unit.type(place.type)} *"
        return f"{qualifiers}{'const ' * (not place.writable)}{self._unit.stored_type(place.type)} *"

    def address(self, place: Place) -> str:
        """A pointer to a place: of its own type if it is named, else to bytes."""
        if isinstance(place, Named):
            return place.pointer or f"&{place.text}"
        text = place.base + place.terms + (f" + {place.offset}" if place.offset else "")
        return text if text == place.base else f"({text})"

    def _access(self, place: Place) -> str:
        """The C lvalue of a place that one access covers."""
        if isinstance(place, Named) and not place.volatile:
            return place.text
        return f"(*({self.pointer_type(place)}){self.address(place)})"

    def _pieces(self, place: Place) -> list[Place]:
        """The fewest accesses that cover a scalar or a vector."""
        vector = place.type
        if not isinstance(vector, Vector):
            return [place]
        if isinstance(place, Named) or place.volatile or place.step:
            return [self.part(place, at) for at in range(vector.count)]
        pieces: list[Place] = []
        size, at = vector.element.bits // 8, 0
        while at < vector.count:
            offset = place.offset + at * size
            room = min(vector.count - at, math.gcd(place.alignment, offset) // size)
            count = 4 if room >= 4 else 2 if room >= 2 and place.space == "global" else 1
            pieces.append(
                replace(place, type=Vector(vector.element, count) if count > 1 else vector.element, offset=offset)
            )
            at += count
        return pieces

    def load(self, place: Place) -> Value:
        if isinstance(place, Named) and not place.volatile:
            return Value(place.type, place.text)
        if not isinstance(place.type, Scalar | Vector):
            return self._copied(place, place.type)
        values = [Value(piece.type, self._access(piece)) for piece in self._pieces(place)]
        if place.volatile:
            values = [self._builder.keep(value) for value in values]
        return values[0] if len(values) == 1 else self._unit.vector([p for v in values for p in self._builder.parts(v)])

    def store(self, place: Place, value: Value) -> None:
        if isinstance(place, Named) and not place.volatile:
            self._builder.emit(f"{Value(place.type, place.text).bare} = {value.bare};")
        elif not isinstance(place.type, Scalar | Vector):
            self.copy(place, self.holding(value))
        else:
            pieces = self._pieces(place)
            # All is read before any is written, for the value may come from the same memory.
            parts = iter(self._builder.parts(self._builder.keep(value)) if len(pieces) > 1 else ())
            for piece in pieces:
                part = (
                    self._unit.vector([next(parts) for _ in range(count_of(piece.type))]) if len(pieces) > 1 else value
                )
                self._builder.emit(f"{self._access(piece)[1:-1]} = {part.bare};")

    def holding(self, value: Value) -> Named:
        """A place that holds a composite value and aliases nothing."""
        return Named(value.type, "private" if value.constant is None else "constant", self._builder.keep(value).text)

    def converted(self, value: Value, type_: Type) -> Value:
        """A composite value as a type that differs from its own only in layout."""
        return self._copied(self.holding(value), type_)

    def _copied(self, source: Place, type_: Type) -> Value:
        name = self._builder.fresh()
        self._builder.emit(f"{self._unit.type(type_)} {name};")
        self.copy(Named(type_, "private", name), source)
        return Value(type_, name)

    def copy(self, target: Place, source: Place) -> None:
        """Copy part by part between places that do not overlap."""
        if isinstance(target.type, Scalar | Vector):
            self.store(target, self.load(source))
        elif isinstance(target.type, ArrayType):
            self._loop(target.type, lambda index: self.copy(self.part(target, index), self.part(source, index)))
        else:
            for at in range(count_of(target.type)):
                self.copy(self.part(target, at), self.part(source, at))

    def _loop(self, array: ArrayType, body: Callable[[Value], None]) -> None:
        if array.count is None:
            raise UnsupportedError("loads or stores the whole of an array of unstated length")
        lines, index = self._builder.lines, self._builder.fresh("k")
        lines.append(f"for (uint {index} = 0; {index} < {array.count}; {index}++) {{")
        start = len(lines)
        body(Value(UINT, index))
        lines[start:] = [*(f"    {line}" for line in lines[start:]), "}"]
