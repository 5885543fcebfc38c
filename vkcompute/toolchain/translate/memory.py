"""Pointers, loads and stores.

A pointer is a place, known while translating. Only a buffer reference is a C value too: its address.
Memory with an explicit layout is addressed by bytes, so that any layout and any aliasing of blocks work, and the known
alignment decides how wide an access can be. All other memory is plain C variables.
"""

import itertools
import math
from typing import NamedTuple

from vkcompute.errors import UnsupportedError
from vkcompute.toolchain import layout
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration
from vkcompute.toolchain.translate import values
from vkcompute.toolchain.translate.builder import Builder
from vkcompute.toolchain.translate.dialect import Space
from vkcompute.toolchain.translate.scalars import cast, select, signed, unsigned
from vkcompute.toolchain.translate.tree import Assign, Repeat
from vkcompute.toolchain.translate.values import ADDRESS, BOOL, U64, UINT, Part, Value, Variable
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Matrix,
    Member,
    Reference,
    Scalar,
    Struct,
    Type,
    Vector,
    count_of,
    part_of,
    scalar_of,
)

WIDEST = 16  # bytes in the widest access, and the least alignment of a binding


class Named(NamedTuple):
    """A C variable, or a part of one."""

    value: Value
    space: Space
    volatile: bool = False
    pointer: Value | None = None  # its address, if it was reached through one
    component: "tuple[Named, Value] | None" = None  # the vector and the index, since `&` cannot take a component

    @property
    def type(self) -> Type:
        return self.value.type


class Bytes(NamedTuple):
    """A position in a buffer, a uniform block or the push constants."""

    type: Type
    space: Space
    base: Value  # a pointer to bytes, plus the indices that are not constant
    writable: bool
    alignment: int  # of the base, without the offset
    volatile: bool = False
    size: Value | None = None  # of the buffer, if the shader asks for it
    offset: int = 0
    member: Member | None = None  # the nearest around it, which lays out any matrix
    step: int = 0  # between a vector's components, if it is the column of a row-major matrix
    exists: Value | None = None  # for a texel, whether it is inside its texture


class Blocks(NamedTuple):
    """An array of blocks, each in a buffer of its own. It is no place itself."""

    elements: tuple[Bytes, ...]


Place = Named | Bytes


def is_coherent(decorations: dict[int, tuple[int, ...]]) -> bool:
    """Whether every access must reach memory, because other invocations may be watching or writing."""
    return Decoration.Volatile in decorations or Decoration.Coherent in decorations


def _is_in_whole_pieces(place: Bytes, matrix: Matrix) -> bool:
    """Whether a matrix in a buffer has narrow columns that fill accesses of the widest kind without a gap."""
    size, member = layout.extent(matrix.column), place.member
    is_packed = member is not None and not member.row_major and member.matrix_stride == size and size in (4, 8)
    is_aligned = math.gcd(place.alignment, place.offset, size * matrix.count) % WIDEST == 0
    return is_packed and is_aligned and place.space == "global" and not place.volatile


class Memory:
    def __init__(self, builder: Builder, module: Module) -> None:
        self._builder = builder
        self._unit = builder.unit
        self._module = module

    def referenced(self, reference: Reference, address: Value) -> Bytes:
        """What a buffer reference points to. Each access states its own alignment."""
        pointer = Value(ADDRESS, f"({self._unit.dialect.spaces['global']}u8 *)$a", (address,))
        return Bytes(reference.target, "global", pointer, True, 1)

    def realigned(self, place: Bytes, alignment: int) -> Bytes:
        return place._replace(base=self.address(place), offset=0, alignment=alignment)

    def shifted(self, place: Bytes, index: Value, stride: int) -> Bytes:
        """The place so many strides further on, or back."""
        step = cast(self._unit, signed(self._unit, index), Scalar("int", 64))
        return place._replace(base=Part(ADDRESS, f"$a + $b * {stride}", (place.base, step)))

    def block_of(self, blocks: Blocks, index: Value) -> Bytes:
        """An index that is out of range gives the last."""
        *others, chosen = blocks.elements
        if index.constant is not None:
            return others[index.constant] if index.constant in range(len(others)) else chosen
        for at, other in enumerate(others):
            test = Value(BOOL, f"($a == {at})", (index,))
            size = other.size and chosen.size and select(test, other.size, chosen.size)
            chosen = chosen._replace(base=select(test, other.base, chosen.base), size=size)
        return chosen

    def part(self, place: Place, index: Value | int) -> Place:
        """The place of a member, element, column or component."""
        if isinstance(index, int):
            index = self._unit.constant(UINT, index)
        type_ = part_of(place.type, index.constant or 0)
        if isinstance(place, Bytes):
            return self._part_of_bytes(place, index, type_)
        if isinstance(place.type, Struct):
            return Named(self._unit.part(place.value, index.constant), place.space, place.volatile)
        if not isinstance(place.type, Vector):
            return Named(Part(type_, "$a.at[$b]", (place.value, index)), place.space, place.volatile)
        if index.constant in range(place.type.count):
            value = self._unit.part(place.value, index.constant)
        else:
            value = Part(type_, "($a)[$b]", (self._components(place), index))
        return Named(value, place.space, place.volatile, component=(place, index))

    def _components(self, vector: Named) -> Value:
        """A pointer to a vector's first component."""
        c_type = self._qualifiers(vector) + self._unit.type(scalar_of(vector.type))
        return Value(ADDRESS, f"({c_type} *)$a", (self.address(vector),))

    def _part_of_bytes(self, place: Bytes, index: Value, type_: Type) -> Bytes:
        whole, step = place.type, 0
        if isinstance(whole, Struct):
            member = whole.members[index.constant]
            volatile = place.volatile or is_coherent(self._module.member_decorations[whole.id, index.constant])
            offset = place.offset + (member.offset or 0)
            return place._replace(type=type_, offset=offset, member=member, volatile=volatile)
        if isinstance(whole, ArrayType):
            stride = whole.stride or 0
        elif isinstance(whole, Matrix) and place.member:
            stride = place.member.matrix_stride or 0
            if place.member.row_major:
                stride, step = scalar_of(whole).bits // 8, stride
        else:
            stride = place.step or scalar_of(whole).bits // 8
        if index.constant is not None:
            return place._replace(type=type_, step=step, offset=place.offset + index.constant % (1 << 32) * stride)
        form = f"$a + $b * {stride}" if stride > 1 else "$a + $b"
        base = Part(ADDRESS, form, (place.base, cast(self._unit, unsigned(self._unit, index), U64)))
        return place._replace(type=type_, step=step, base=base, alignment=math.gcd(place.alignment, stride))

    def _qualifiers(self, place: Place) -> str:
        return self._unit.dialect.spaces[place.space] + "volatile " * place.volatile

    def pointer_type(self, place: Place) -> str:
        if isinstance(place, Named):
            return f"{self._qualifiers(place)}{self._unit.type(place.type)} *"
        return f"{self._qualifiers(place)}{'const ' * (not place.writable)}{self._unit.stored_type(place.type)} *"

    def address(self, place: Place) -> Value:
        """A pointer to a place: of its own type if it is named, else to bytes."""
        if isinstance(place, Named) and place.component:
            vector, index = place.component
            return Part(ADDRESS, "($a + $b)", (self._components(vector), index))
        if isinstance(place, Named):
            return place.pointer or values.address_of(place.value)
        if isinstance(place.base, Variable) and not place.offset:
            return place.base
        return Value(ADDRESS, f"($a + {place.offset})" if place.offset else "($a)", (place.base,))

    def _access(self, place: Place) -> Value:
        """The lvalue of a place that one access covers."""
        if isinstance(place, Named) and not place.volatile:
            return place.value
        return Value(place.type, f"(*({self.pointer_type(place)})$a)", (self.address(place),))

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
            type_ = Vector(vector.element, count) if count > 1 else vector.element
            pieces.append(place._replace(type=type_, offset=offset))
            at += count
        return pieces

    def load(self, place: Place) -> Value:
        if isinstance(place, Named) and not place.volatile:
            return place.value
        if isinstance(place, Bytes) and isinstance(place.type, Matrix) and _is_in_whole_pieces(place, place.type):
            return self._load_narrow_columns(place, place.type)
        if not isinstance(place.type, Scalar | Vector):
            return self.load_as(place, place.type)
        loaded = [self._access(piece) for piece in self._pieces(place)]
        if place.volatile:
            loaded = [self._builder.temporary(value.type, value) for value in loaded]
        return loaded[0] if len(loaded) == 1 else self._unit.vector([p for v in loaded for p in self._builder.parts(v)])

    def _load_narrow_columns(self, place: Bytes, matrix: Matrix) -> Value:
        """The compiler reads several in each access, once it is told the alignment of the whole."""
        unit, space = self._unit, self._unit.dialect.spaces[place.space]
        whole = f"typedef struct ALIGNED({WIDEST}) {{ {unit.type(matrix)} matrix; }} {unit.dialect.may_alias} Whole;"
        body = f"{whole}\nWhole whole = *({space}const Whole *)a;\nreturn whole.matrix;"
        pointer = self.address(place).retyped(U64)
        return self._builder.keep(unit.helper("load_whole", body, matrix, pointer, types=[f"{space}const u8 *"]))

    def store(self, place: Place, value: Value) -> None:
        if isinstance(place, Named) and not place.volatile:
            self._builder.emit(Assign(place.value, value))
        elif not isinstance(place.type, Scalar | Vector):
            self.copy(place, self.holding(value))
        else:
            pieces = self._pieces(place)
            # All is read before any is written, for the value may come from the same memory.
            parts = iter(self._builder.parts(self._builder.keep(value)) if len(pieces) > 1 else [value])
            for piece in pieces:
                part = self._unit.vector(list(itertools.islice(parts, count_of(piece.type))))
                self._builder.emit(Assign(self._access(piece), part))

    def holding(self, value: Value) -> Named:
        """A place that holds a composite value and aliases nothing."""
        if value.constant is None:
            return Named(self._builder.keep(value), "private")
        return Named(value.retyped(value.type), "constant")

    def load_as(self, source: Place, type_: Type) -> Value:
        """A copy of a composite, as a type that differs from its own at most in layout."""
        target = self._builder.temporary(type_)
        self.copy(Named(target, "private"), source)
        return target

    def copy(self, target: Place, source: Place) -> None:
        """Copy part by part between places that do not overlap."""
        if isinstance(target.type, Scalar | Vector | CooperativeMatrix):
            self.store(target, self.load(source))
        elif isinstance(target.type, ArrayType):
            self._copy_elements(target, source, target.type.count)
        else:
            for at in range(count_of(target.type)):
                self.copy(self.part(target, at), self.part(source, at))

    def _copy_elements(self, target: Place, source: Place, count: int | None) -> None:
        if count is None:
            raise UnsupportedError("loads or stores the whole of an array of unstated length")
        builder = self._builder
        start, index = len(builder.statements), Variable(UINT, builder.fresh("k"))
        self.copy(self.part(target, index), self.part(source, index))
        builder.statements[start:] = [Repeat(index.form, count, builder.statements[start:], line=builder.line)]
