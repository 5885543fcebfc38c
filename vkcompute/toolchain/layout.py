"""Where a type's scalars lie in memory: sizes, NumPy dtypes, and which layout rules are kept."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import ShaderError
from vkcompute.toolchain.types import (
    ArrayType,
    CooperativeMatrix,
    Image,
    Matrix,
    Member,
    Pointer,
    SampledImage,
    SamplerType,
    Scalar,
    Struct,
    Type,
    Vector,
    scalars_of,
)

_TEXTURE_BYTES = 40  # of the translator's struct for one
_LANES = 32  # over which the translator spreads a cooperative matrix
_OUTSIDE = Member("", Scalar("uint", 32), 0, None, False)  # stands in for the member round a type that is in none


def _given(number: int | None) -> int:
    if number is None:
        raise ShaderError("damaged SPIR-V: a block's member has no offset or stride")
    return number


def _as_array(matrix: Matrix, member: Member) -> ArrayType:
    """A matrix as memory holds it: an array of columns, or of rows."""
    if member.row_major:
        return ArrayType(Vector(matrix.column.element, matrix.count), matrix.column.count, member.matrix_stride)
    return ArrayType(matrix.column, matrix.count, member.matrix_stride)


def extent(type_: Type, member: Member = _OUTSIDE) -> int:
    """Bytes from the start of a value with an explicit layout to the end of its last scalar."""
    match type_:
        case Scalar():
            return type_.bits // 8
        case Vector():
            return type_.count * extent(type_.element)
        case Matrix():
            return extent(_as_array(type_, member))
        case ArrayType():
            return (type_.count - 1) * _given(type_.stride) + extent(type_.element, member) if type_.count else 0
        case Struct():
            return max((_given(m.offset) + extent(m.type, m) for m in type_.members), default=0)
    raise ShaderError("damaged SPIR-V: a block holds something that has no size")


def dtype_of(type_: Type, member: Member = _OUTSIDE, room: int = 0) -> np.dtype:
    """The dtype of a value, padded to `room` bytes. Padding in a vector or array shows as further components."""
    match type_:
        case Scalar() | Vector():
            scalar = type_ if isinstance(type_, Scalar) else type_.element
            count = max(room, extent(type_)) // extent(scalar)
            return scalar.dtype if count == 1 else np.dtype((scalar.dtype, (count,)))
        case Matrix():
            return dtype_of(_as_array(type_, member))
        case ArrayType():
            element = dtype_of(type_.element, member, _given(type_.stride))
            return np.dtype((element.base, (type_.count or 0, *element.shape)))
        case Struct():
            formats = [dtype_of(m.type, m) for m in type_.members]
            offsets = [_given(m.offset) for m in type_.members]
            names = [m.name or f"f{index}" for index, m in enumerate(type_.members)]
            size = max([room, *(offset + part.itemsize for offset, part in zip(offsets, formats, strict=True))])
            return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    raise ShaderError("damaged SPIR-V: a block holds something that has no size")


def offsets_of(type_: Type, member: Member = _OUTSIDE) -> np.ndarray:
    """The byte offset of each scalar of a value that holds no struct, in its shape: (rows, columns) for a matrix."""
    match type_:
        case Vector():
            return np.arange(type_.count) * extent(type_.element)
        case Matrix():
            stored = offsets_of(_as_array(type_, member))
            return stored if member.row_major else stored.T
        case ArrayType():
            return np.add.outer(np.arange(type_.count or 0) * _given(type_.stride), offsets_of(type_.element, member))
    return np.array(0)


def _alignment(type_: Type, member: Member = _OUTSIDE, std140: bool = False) -> int:
    match type_:
        case Vector():
            return extent(type_.element) * (2 if type_.count == 2 else 4)
        case Matrix():
            return _alignment(_as_array(type_, member), member, std140)
        case ArrayType():
            return max(_alignment(type_.element, member, std140), 16 * std140)
        case Struct():
            return max([1, 16 * std140, *(_alignment(m.type, m, std140) for m in type_.members)])
        case Image() | SamplerType() | SampledImage() | Pointer():
            return 8
        case CooperativeMatrix():
            return extent(type_.element)
    return extent(type_)


def _misplaced(type_: Type, member: Member, std140: bool) -> Iterator[bool]:
    match type_:
        case Matrix():
            yield from _misplaced(_as_array(type_, member), member, std140)
        case ArrayType():
            yield _given(type_.stride) % _alignment(type_, member, std140) != 0
            yield from _misplaced(type_.element, member, std140)
        case Struct():
            free = 0
            for m in sorted(type_.members, key=lambda m: _given(m.offset)):
                start, size, alignment = _given(m.offset), extent(m.type, m), _alignment(m.type, m, std140)
                if isinstance(m.type, Scalar | Vector):  # Vulkan 1.1 asks only that a vector not straddle 16 bytes
                    yield start < free or (start % 16 + size > 16 if size <= 16 else start % 16 != 0)
                    free = start + size
                else:
                    yield start < free or start % alignment != 0 or any(_misplaced(m.type, m, std140))
                    free = round_up(start + size, alignment)


def keeps_standard_layout(block: Struct, std140: bool) -> bool:
    """Whether a block keeps the std140 or std430 rules, and so needs no scalar layout feature."""
    return not any(_misplaced(block, _OUTSIDE, std140))


def overruns(struct: Struct) -> Iterator[Member]:
    """The members that run into the next, or whose elements run into each other."""
    members = sorted(struct.members, key=lambda member: member.offset or 0)
    for member, following in itertools.pairwise(members):
        if (member.offset or 0) + extent(member.type, member) > (following.offset or 0):
            yield member
    for member in members:
        type_ = member.type
        while isinstance(type_, ArrayType):
            if extent(type_.element, member) > (type_.stride or 0):
                yield member
            type_ = type_.element
        if isinstance(type_, Struct):
            yield from overruns(type_)


def natural_size(type_: Type) -> int:
    """The size under std430 rules of a type without an explicit layout: what Vulkan may charge for shared memory."""
    match type_:
        case Matrix():
            return natural_size(ArrayType(type_.column, type_.count, None))
        case ArrayType():
            return (type_.count or 0) * round_up(natural_size(type_.element), _alignment(type_.element))
        case Struct():
            return round_up(packed_size(member.type for member in type_.members), _alignment(type_))
        case Image() | SamplerType() | SampledImage():
            return _TEXTURE_BYTES
        case Pointer():
            return 8
        case CooperativeMatrix():
            return type_.rows * type_.columns * extent(type_.element) // _LANES
    return extent(type_)


def packed_size(types: Iterable[Type]) -> int:
    """The bytes that such values take one after another, each at its alignment."""
    size = 0
    for type_ in types:
        size = round_up(size, _alignment(type_)) + natural_size(type_)
    return size


def sole_scalar(type_: Type) -> np.dtype | None:
    """The dtype of a type's scalars, where they all have the same."""
    scalars = scalars_of(type_)
    return scalars.pop().dtype if len(scalars) == 1 else None
