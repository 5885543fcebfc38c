"""Turning Python values into the bytes of a block of constants, refusing any that would change on the way."""

import struct
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.toolchain import layout
from vkcompute.toolchain.interface import Block
from vkcompute.toolchain.language import unwrapped
from vkcompute.toolchain.types import ArrayType, Matrix, Member, Struct, Type, innermost, nested, scalar_of

_CODES = {"i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I", "i8": "q", "u8": "Q"}
_CODES |= {"f2": "e", "f4": "f", "f8": "d"}
_PLAIN = {int, float, bool}


def convert(value: object, dtype: np.dtype, shape: tuple[int, ...], what: str) -> np.ndarray:
    """`value` as an array of this dtype and shape. Floats may round; nothing else may change."""
    if type(value) is np.ndarray and (value.dtype, value.shape) == (dtype, shape):
        return value
    expected = f"{dtype}" + (f" of shape {shape}" if shape else "")
    if not isinstance(value, int | float | Sequence | np.ndarray | np.generic):
        raise ArgumentTypeError(f"{what}: expected {expected}, got {type(value).__name__}")
    try:
        given = np.array(value, dtype=object)
    except ValueError:
        raise ArgumentTypeError(f"{what}: expected {expected}, got arrays of different shapes") from None
    items = [item.item() if isinstance(item, np.generic) else item for item in given.flat]
    if not all(isinstance(item, int | float if dtype.kind == "f" else int) for item in items):
        raise ArgumentTypeError(f"{what}: expected {expected}, got {value!r:.80}")
    if given.shape != shape:
        raise ArgumentError(f"{what}: expected {expected}, got shape {given.shape}")
    if dtype.kind == "f":
        low, high = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for item in items:
        if (item < low or item > high) and abs(item) != float("inf"):
            raise ArgumentError(f"{what}: expected {expected} from {low} to {high}, got {item}")
    return np.array(items, dtype).reshape(shape)


class _Bytes:
    """A block that is being filled. `transposes` says that the source's matrices are the transposes of SPIR-V's."""

    def __init__(self, size: int, transposes: bool) -> None:
        self.data = np.zeros(size, np.uint8)
        self._transposes = transposes

    def store(self, at: int, type_: Type, member: Member, value: Any, what: str) -> None:
        if not isinstance(innermost(type_), Struct):
            self._store_numbers(at, type_, member, value, what)
            return
        if isinstance(type_, Struct) and (inner := unwrapped(type_)) and not isinstance(value, Mapping):
            try:
                self.store(at + (inner.offset or 0), inner.type, inner, value, what)
                return
            except (ArgumentError, ArgumentTypeError):
                if not isinstance(value, list | tuple) or len(value) != 1:  # else it is given as the wrapper
                    raise
        self._store_parts(at, type_, member, value, what)

    def _store_numbers(self, at: int, type_: Type, member: Member, value: Any, what: str) -> None:
        dtype, offsets = scalar_of(innermost(type_)).dtype, layout.offsets_of(type_, member)
        if self._transposes and isinstance(innermost(type_), Matrix):
            offsets = offsets.swapaxes(-1, -2)
        places = np.add.outer(at + offsets.ravel(), np.arange(dtype.itemsize))
        self.data[places.ravel()] = convert(value, dtype, offsets.shape, what).ravel().view(np.uint8)

    def _store_parts(self, at: int, type_: Type, member: Member, value: Any, what: str) -> None:
        if isinstance(type_, Struct):
            names = [m.name for m in type_.members]
            if isinstance(value, Mapping):
                for name in sorted(set(names) ^ set(value), key=str):
                    problem = "is missing" if name in names else f"is unknown; {wording.choices(str(name), names)}"
                    raise ArgumentTypeError(f"{what}: the member {name!r} {problem}")
                value = [value[name] for name in names]
            parts = [(m.offset or 0, m.type, m, f"{what}.{m.name}") for m in type_.members]
        else:
            assert isinstance(type_, ArrayType)
            parts = [(i * (type_.stride or 0), type_.element, member, f"{what}[{i}]") for i in range(type_.count or 0)]
        items = value.tolist() if isinstance(value, np.ndarray | np.void) else value
        if not isinstance(items, list | tuple) or len(items) != len(parts):
            raise ArgumentTypeError(f"{what}: expected {len(parts)} items, got {value!r:.80}")
        for (offset, inner, owner, label), item in zip(parts, items, strict=True):
            self.store(at + offset, inner, owner, item, label)


class Packer:
    """Packs one block from a value for each of its fields."""

    def __init__(self, block: Block, owner: str) -> None:
        self.block = block
        self._owner = owner
        self._quick = _flat_struct(block)
        self._lengths = [field.dtype.shape for field in block.fields]
        self._has_vectors = any(self._lengths)
        types = (part for field in block.fields for part in nested(field.member.type))
        if block.language.is_guess and any(isinstance(part, Matrix) for part in types):
            warnings.warn(
                f"{owner}: the module does not say whether it comes from GLSL or HLSL, whose matrices are each other's "
                f"transposes, and it is taken for {'HLSL' if block.language.transposes else 'GLSL'}. Compile it "
                'without stripping it, or load it with language="glsl" or "hlsl"',
                stacklevel=2,
            )

    def __call__(self, values: Sequence[Any]) -> bytes:
        numbers = self._flattened(values) if self._quick and self._has_vectors else values
        if self._quick and _PLAIN.issuperset(map(type, numbers)):
            try:
                return self._quick.pack(*numbers)
            except (struct.error, OverflowError):
                pass  # the slow way names the value at fault
        packed = _Bytes(self.block.size, self.block.language.transposes)
        for index, (field, value) in enumerate(zip(self.block.fields, values, strict=True)):
            what = f"{self._owner}: {field.name or f'constant {index}'}"
            packed.store(field.offset, field.member.type, field.member, value, what)
        return packed.data.tobytes()

    def _flattened(self, values: Sequence[Any]) -> list[Any]:
        """The components of vectors in their places, or nothing if a value has the wrong length."""
        numbers: list[Any] = []
        for value, shape in zip(values, self._lengths, strict=True):
            plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            if shape != ((len(plain),) if isinstance(plain, list | tuple) else ()):
                return []
            numbers += plain if shape else [plain]
        return numbers


def _flat_struct(block: Block) -> struct.Struct | None:
    """What packs a block of nothing but scalars and vectors in one call."""
    codes, end = "<", 0
    for field in block.fields:
        code = _CODES.get(field.dtype.base.str[1:])
        if not code or isinstance(field.member.type, Matrix | ArrayType | Struct) or field.offset < end:
            return None
        codes += f"{field.offset - end}x{field.dtype.itemsize // field.dtype.base.itemsize}{code}"
        end = field.offset + field.dtype.itemsize
    return struct.Struct(f"{codes}{block.size - end}x")
