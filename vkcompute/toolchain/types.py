"""SPIR-V's types, with the memory layout that their decorations give them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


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


def scalars_of(type_: Type) -> set[Scalar]:
    """The scalar types that a type is made of."""
    match type_:
        case Scalar():
            return {type_}
        case Vector(element=inner) | Matrix(column=inner) | ArrayType(element=inner):
            return scalars_of(inner)
        case Struct():
            return set().union(*(scalars_of(member.type) for member in type_.members))
    return set()


def innermost(type_: Type) -> Type:
    """The type of the elements of an array of any depth, or the type itself if it is no array."""
    return innermost(type_.element) if isinstance(type_, ArrayType) else type_


def holds_matrix(type_: Type) -> bool:
    """Whether a type has a matrix anywhere in it."""
    element = innermost(type_)
    if isinstance(element, Struct):
        return any(holds_matrix(member.type) for member in element.members)
    return isinstance(element, Matrix)
