"""Values as C expressions, and the names that C code gives them."""

import re
from typing import Any, NamedTuple

from vkcompute.errors import ShaderError
from vkcompute.toolchain.types import ArrayType, Matrix, Opaque, Scalar, Struct, Type, Vector

VOID = Opaque("void")
BOOL = Scalar("bool", 32)
INT, UINT, U64 = Scalar("int", 32), Scalar("uint", 32), Scalar("uint", 64)
HALF, FLOAT, DOUBLE = Scalar("float", 16), Scalar("float", 32), Scalar("float", 64)

_PLAIN = re.compile(r"(\w+->)?[\w.]+(\[\w+\][\w.]*)*")
_LONGEST_NAME = 40


class Value(NamedTuple):
    """An expression without side effects, in brackets unless it binds as tightly as a cast."""

    type: Type
    text: str
    parts: tuple["Value", ...] = ()  # a vector's components, where they are known apart
    constant: Any = None

    @property
    def scalar(self) -> Scalar:
        return scalar_of(self.type)

    @property
    def is_plain(self) -> bool:
        """Whether the expression is a name or a literal, and so costs nothing to repeat."""
        return self.constant is not None or _PLAIN.fullmatch(self.text) is not None

    @property
    def bare(self) -> str:
        """The text without its outer brackets, for where it stands alone."""
        text, depth = self.text, 0
        if text[0] != "(" or text[-1] != ")":
            return text
        for character in text[:-1]:
            depth += (character == "(") - (character == ")")
            if depth == 0:
                return text
        return text[1:-1]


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


def stem(name: str, otherwise: str) -> str:
    """What is left of a name from the shader once it is only ASCII letters, digits and single underscores."""
    kept = "_".join(re.findall(r"[A-Za-z0-9]+", name.partition("(")[0]))[:_LONGEST_NAME].rstrip("_")
    return kept if kept[:1].isalpha() else otherwise


class Names:
    """The identifiers of one scope. Each ends in an underscore, as no keyword, macro or name of our own does."""

    def __init__(self, outer: "Names | None" = None) -> None:
        self._taken: set[str] = set(outer._taken) if outer else set()
        self._counts: dict[str, int] = {}

    def add(self, name: str, otherwise: str) -> str:
        base = stem(name, otherwise)
        candidate = f"{base}_"
        while candidate in self._taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            candidate = f"{base}_{self._counts[base]}_"
        self._taken.add(candidate)
        return candidate
