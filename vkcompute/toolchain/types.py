"""SPIR-V's types, with the memory layout that their decorations give them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vkcompute.errors import ShaderError


class Scalar(NamedTuple):  # a tuple, for the translator compares and hashes these all the time
    kind: Literal["bool", "int", "uint", "float"]
    bits: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("bool" if self.kind == "bool" else f"{self.kind}{self.bits}")


@dataclass(frozen=True)
class Vector:
    element: Scalar
    count: int


@dataclass(frozen=True)
class Matrix:
    column: Vector
    count: int


@dataclass(frozen=True)
class ArrayType:
    element: Type
    count: int | None  # None: as many as the buffer holds
    stride: int | None  # None: in memory that has no explicit layout


@dataclass(frozen=True)
class Member:
    name: str
    type: Type
    offset: int | None
    matrix_stride: int | None
    row_major: bool


@dataclass(frozen=True)
class Struct:
    id: int
    name: str
    members: tuple[Member, ...]


@dataclass(frozen=True)
class Pointer:
    storage: int
    target: Type


@dataclass(frozen=True)
class Opaque:
    """A type without a value in memory: void, a function's, an image's."""

    name: str


Type = Scalar | Vector | Matrix | ArrayType | Struct | Pointer | Opaque


def scalar_of(type_: Type) -> Scalar:
    """The type of the components of a scalar, vector or matrix."""
    match type_:
        case Scalar():
            return type_
        case Vector():
            return type_.element
        case Matrix():
            return type_.column.element
    raise ShaderError("damaged SPIR-V: arithmetic on something that is no number")


def count_of(type_: Type) -> int:
    """How many parts a type has. A scalar is its own only part."""
    if isinstance(type_, Struct):
        return len(type_.members)
    return (type_.count or 0) if isinstance(type_, Vector | Matrix | ArrayType) else 1


def part_of(type_: Type, index: int) -> Type:
    match type_:
        case Struct():
            return type_.members[index].type
        case Vector() | ArrayType():
            return type_.element
        case Matrix():
            return type_.column
    return type_


def parts_of(type_: Type) -> list[Type]:
    """The types of the parts, one for each. An array's length must be checked first."""
    return [part_of(type_, index) for index in range(count_of(type_))]


def nested(type_: Type) -> Iterator[Type]:
    """A type, and all that it is made of at any depth."""
    yield type_
    if isinstance(type_, Struct):
        for member in type_.members:
            yield from nested(member.type)
    elif isinstance(type_, Vector | Matrix | ArrayType):
        yield from nested(part_of(type_, 0))


def scalars_of(type_: Type) -> set[Scalar]:
    """The scalar types that a type is made of."""
    return {part for part in nested(type_) if isinstance(part, Scalar)}


def innermost(type_: Type) -> Type:
    """The type of the elements of an array of any depth, or the type itself if it is no array."""
    return innermost(type_.element) if isinstance(type_, ArrayType) else type_
