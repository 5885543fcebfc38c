"""Where the parts of a type lie in a buffer or in shared memory."""

import functools
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.simulator.values import for_members
from vkcompute.toolchain.types import ArrayType, Matrix, Member, Scalar, Struct, Type, Vector, innermost, part_of

_WIDEST_SCALAR = 8
_WRAPPERS = ("@data", "__member0")  # the members in which compilers of HLSL and Slang keep a buffer's array


class Numbers(NamedTuple):
    """Those of a value that holds no struct."""

    dtype: np.dtype
    offsets: np.ndarray  # in the shape of the value's data


class Layout:
    """A type without an explicit layout is packed. `member` is the one that it lies in, which lays out matrices."""

    def __init__(self, type_: Type, member: Member | None = None, stride: int | None = None) -> None:
        self.type = type_
        self.members: list[tuple[int, Layout]] = []  # of a struct, with their offsets
        self.element: Layout | None = None  # of an array, a matrix or a vector
        self.count: int | None = None
        self.stride = self.extent = 0
        if isinstance(type_, Scalar):
            self.extent = type_.dtype.itemsize
        elif isinstance(type_, Struct):
            for each in type_.members:
                offset = round_up(self.extent, _WIDEST_SCALAR) if each.offset is None else each.offset
                self.members.append((offset, part := Layout(each.type, each)))
                self.extent = max(self.extent, offset + part.extent)
        elif isinstance(type_, Vector | Matrix | ArrayType):
            inner_stride = None
            if isinstance(type_, ArrayType):
                stride = type_.stride
            elif isinstance(type_, Matrix) and member and member.row_major:
                stride, inner_stride = type_.column.element.dtype.itemsize, member.matrix_stride
            elif isinstance(type_, Matrix) and member:
                stride = member.matrix_stride
            self.element, self.count = Layout(part_of(type_, 0), member, inner_stride), type_.count
            self.stride = stride or round_up(
                self.element.extent, _WIDEST_SCALAR if isinstance(innermost(type_), Struct) else 1
            )
            self.extent = (self.count - 1) * self.stride + self.element.extent if self.count else 0
        else:
            raise UnsupportedError("the simulator cannot keep a matrix or a handle in shared memory")

    @functools.cached_property
    def numbers(self) -> Any:
        """`Numbers`, or for a struct a tuple with that of each member, as a value has them."""
        if isinstance(self.type, Scalar):
            return Numbers(self.type.dtype, np.zeros(1, np.int64))
        if self.element:
            starts = np.arange(self.count or 0) * self.stride
            return _placed(self.element.numbers, starts)
        return tuple(_placed(part.numbers, np.array(offset)) for offset, part in self.members)

    def path(self, name: str, offset: int) -> str:
        """How the source would write the place at an offset, given the variable's name. Components are left out."""
        if isinstance(self.type, Struct) and self.members:
            at = max(range(len(self.members)), key=lambda at: (self.members[at][0] <= offset, self.members[at][0]))
            start, part = self.members[at]
            member = self.type.members[at].name
            return part.path(name if member in _WRAPPERS else ".".join(filter(None, (name, member))), offset - start)
        if isinstance(self.type, ArrayType) and self.element:
            index, rest = divmod(offset, self.stride or 1)
            return self.element.path(f"{name}[{index}]", rest)
        return name

    def last_array(self) -> "tuple[int, Layout] | None":
        """The offset and the layout of the array of unstated length that ends a block."""
        return next(((offset, part) for offset, part in self.members[-1:] if part.element and part.count is None), None)


def _placed(numbers: Any, starts: np.ndarray) -> Any:
    return for_members(lambda each: Numbers(each.dtype, np.add.outer(starts, each.offsets)), numbers)
