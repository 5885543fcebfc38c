"""The types, variables and functions of a random GLSL program."""

from typing import NamedTuple

# For each scalar: the prefix of its vectors, its bits, and the features that a device needs for it.
SCALARS = {
    "int": ("i", 32, set()),
    "uint": ("u", 32, set()),
    "float": ("", 32, set()),
    "bool": ("b", 1, set()),
    "double": ("d", 64, {"float64"}),
    "int64_t": ("i64", 64, {"int64"}),
    "uint64_t": ("u64", 64, {"int64"}),
    "int16_t": ("i16", 16, {"int16"}),
    "uint16_t": ("u16", 16, {"int16"}),
    "int8_t": ("i8", 8, {"int8"}),
    "uint8_t": ("u8", 8, {"int8"}),
}


class Number(NamedTuple):
    """A scalar or a vector."""

    scalar: str
    count: int = 1

    def __str__(self):
        return self.scalar if self.count == 1 else f"{SCALARS[self.scalar][0]}vec{self.count}"

    def of(self, scalar):
        return Number(scalar, self.count)

    @property
    def is_float(self):
        return self.scalar in ("float", "double")

    @property
    def is_integer(self):
        return "int" in self.scalar


class Array(NamedTuple):
    """An array, or the matrix of these columns if it has a name."""

    element: object
    count: int
    name: str = ""

    def __str__(self):
        return self.name or f"{self.element}[{self.count}]"


class Struct(NamedTuple):
    name: str
    members: tuple

    def __str__(self):
        return self.name


class Variable(NamedTuple):
    text: str
    type: object
    writable: bool = True


class Function(NamedTuple):
    name: str
    result: object
    parameters: list  # of a qualifier and a type


INT, UINT, BOOL = Number("int"), Number("uint"), Number("bool")


def matrix_of(columns, rows):
    return Array(Number("float", rows), columns, f"mat{columns}x{rows}")


def parts(type_):
    """The selector and type of each part of a composite."""
    if isinstance(type_, Struct):
        return [(f".m{at}", member) for at, member in enumerate(type_.members)]
    return [(f"[{at}]", type_.element) for at in range(type_.count)]


def holds(type_, wanted):
    if isinstance(type_, Number):
        return isinstance(wanted, Number) and type_.scalar == wanted.scalar and type_.count >= wanted.count
    return type_ == wanted or any(holds(part, wanted) for _, part in parts(type_))
