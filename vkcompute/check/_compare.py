"""Comparing two states of an output by what its bits mean, so that padding and encodings never count."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.toolchain import layout, texel_values
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.types import ArrayType, Member, Struct, Type, scalars_of

# Devices may fuse, reorder and approximate. These leave room for a chain of such steps, and none for a wrong formula.
_USUAL_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of a float
_DECODING_ERROR = 1.01  # a step of 16 bits, measured between two float32, can seem so much longer


class Difference(NamedTuple):
    """The worst of one comparison."""

    excess: float  # the error over the tolerance there, so that up to 1 passes
    error: float
    tolerance: float
    where: str = ""
    got: str = ""
    wanted: str = ""


class Output(NamedTuple):
    """The content of a buffer or an image, from a device or as the answer."""

    data: np.ndarray
    leeway: Sequence[np.ndarray | float] = ()  # for each of its `parts`: what it may be off by beyond the usual

    def without(self, ignored: np.ndarray) -> "Output":
        """With zeros in some of its bytes."""
        data = self.data.copy()
        data.reshape(-1).view(np.uint8)[ignored] = 0
        return self._replace(data=data)


class Contents(ABC):
    """How to read the numbers in one output."""

    @abstractmethod
    def parts(self, data: np.ndarray) -> list[np.ndarray]:
        """Its numbers, in flat arrays of one dtype each."""

    @abstractmethod
    def missed(self, unwritten: np.ndarray) -> str | None:
        """What was never written, given that for each byte."""

    @abstractmethod
    def _where(self, part: int, at: int) -> str:
        """A number's place as an index into the caller's array."""

    def _shown(self, value: np.generic, at: int) -> str:
        return str(value)

    def _allowed(self, theirs: np.ndarray, rtol: float | None, atol: float | None) -> np.ndarray:
        return _allowed(theirs, rtol, atol)

    def compare(self, got: Output, wanted: Output, rtol: float | None, atol: float | None) -> Difference:
        """An `atol` that is given stands alone, without any leeway."""
        worst = Difference(0.0, 0.0, 0.0)
        for part, (ours, theirs) in enumerate(zip(self.parts(got.data), self.parts(wanted.data), strict=True)):
            errors = errors_of(ours, theirs)
            if errors.any():
                allowed = self._allowed(theirs, rtol, atol)
                if atol is None:
                    allowed = allowed + sum(each.leeway[part] for each in (got, wanted) if each.leeway)
                with np.errstate(all="ignore"):
                    excess = np.where(errors > 0, errors / allowed, 0)
                i = int(np.where(excess == excess.max(), errors, -1).argmax())
                told = self._where(part, i), self._shown(ours[i], i), self._shown(theirs[i], i)
                worst = max(worst, Difference(float(excess[i]), float(errors[i]), float(allowed[i]), *told))
        return worst


class BufferContents(Contents):
    """Where the scalars of a block lie within an array. Without a block, the array's own dtype tells."""

    def __init__(self, array: np.ndarray, block: Type | None) -> None:
        self._shape, self._dtype = array.shape, array.dtype
        if block is None:
            members = _fields(array.dtype, np.arange(array.size) * array.itemsize)
        else:
            members = _members(block, Member("", block, 0, None, False), np.zeros(1, np.intp), array.nbytes)
        self._members = [
            (dtype, offsets[offsets + dtype.itemsize <= array.nbytes] // dtype.itemsize) for dtype, offsets in members
        ]

    def parts(self, data: np.ndarray) -> list[np.ndarray]:
        return [_flat(data, dtype)[at] for dtype, at in self._members]

    def missed(self, unwritten: np.ndarray) -> str | None:
        written = ~unwritten
        offsets = [at[_flat(written, f"u{dtype.itemsize}")[at] == 0] * dtype.itemsize for dtype, at in self._members]
        found, total = np.concatenate(offsets), sum(at.size for _, at in self._members)
        if not found.size:
            return None
        return f"{found.size:,} of {total:,} values were never written, the first at {self._place(found.min())}"

    def _where(self, part: int, at: int) -> str:
        dtype, indices = self._members[part]
        return self._place(indices[at] * dtype.itemsize)

    def _place(self, offset: int) -> str:
        element, within = divmod(offset, self._dtype.itemsize)
        fields = [(part[1], name) for name, part in (self._dtype.fields or {}).items() if part[1] <= within]
        return _index(element, self._shape) + (f".{max(fields)[1]}" if fields else "")


class ImageContents(Contents):
    """Texels, as the numbers that a shader would read from them."""

    def __init__(self, layout: TextureLayout, computes_in_halves: bool) -> None:
        self._size, self._format = layout.shape, FORMATS[layout.format]
        self._channels, self._usual_rtol = len(self._format.bits), _USUAL_RTOL[2 if computes_in_halves else 4]

    def parts(self, data: np.ndarray) -> list[np.ndarray]:
        return [texel_values.decoded(data.reshape(-1, self._format.channels), self._format).ravel()]

    def missed(self, unwritten: np.ndarray) -> str | None:
        found = np.flatnonzero(unwritten.reshape(-1, self._format.nbytes).all(axis=1))
        if not found.size:
            return None
        total = math.prod(self._size)
        return f"{found.size:,} of {total:,} texels were never written, the first at {_index(found[0], self._size)}"

    def _where(self, part: int, at: int) -> str:
        return _index(at, (*self._size, self._channels) if self._channels > 1 else self._size)

    def _shown(self, value: np.generic, at: int) -> str:
        if self._format.encoding not in ("unorm", "snorm"):
            return str(value)
        most = int(texel_values.largest_codes(self._format)[at % self._channels])
        return f"{round(value.item() * most)}/{most}"

    def _allowed(self, theirs: np.ndarray, rtol: float | None, atol: float | None) -> np.ndarray:
        """Vulkan lets a store round either way, so two right results can lie one step of the format apart."""
        allowed = _allowed(theirs, self._usual_rtol if rtol is None else rtol, atol)
        if atol is not None:
            return allowed
        steps = texel_values.steps(theirs.reshape(-1, self._channels), self._format).ravel()
        return allowed + _DECODING_ERROR * steps


def _index(number: int, shape: tuple[int, ...]) -> str:
    return str([int(at) for at in np.unravel_index(number, shape)])


def _fields(dtype: np.dtype, starts: np.ndarray) -> Iterator[tuple[np.dtype, np.ndarray]]:
    """As `_members`, for values of a NumPy dtype."""
    if dtype.fields:
        for inner, offset, *_ in dtype.fields.values():
            yield from _fields(inner, starts + offset)
    elif dtype.shape:
        yield from _fields(dtype.base, np.add.outer(starts, np.arange(0, dtype.itemsize, dtype.base.itemsize)).ravel())
    else:
        yield dtype, starts


def _flat(array: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
    raw = array.reshape(-1).view(np.uint8)
    return raw[: raw.size - raw.size % np.dtype(dtype).itemsize].view(dtype)


def _members(type_: Type, member: Member, starts: np.ndarray, nbytes: int) -> Iterator[tuple[np.dtype, np.ndarray]]:
    """The dtype and byte offsets of the scalars of each innermost member of values that lie at `starts`."""
    if isinstance(type_, Struct):
        for inner in type_.members:
            yield from _members(inner.type, inner, starts + (inner.offset or 0), nbytes)
    elif isinstance(type_, ArrayType):
        stride = type_.stride or 1
        steps = np.arange(type_.count or ceil_div(nbytes, stride)) * stride
        yield from _members(type_.element, member, np.add.outer(starts, steps).ravel(), nbytes)
    else:
        yield scalars_of(type_).pop().dtype, np.add.outer(starts, layout.offsets_of(type_, member)).ravel()


def errors_of(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.dtype.kind != "f":  # the unsigned difference is exact even at 64 bits
        return (np.maximum(ours, theirs) - np.minimum(ours, theirs)).view(f"u{ours.itemsize}").astype(np.float64)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(ours.astype(np.float64) - theirs), nan=np.inf, posinf=np.inf)
    return np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, errors)


def _allowed(theirs: np.ndarray, rtol: float | None, atol: float | None) -> np.ndarray:
    """Integers must be equal unless `atol` says otherwise.

    A float near zero is usually what is left of larger ones, so it is allowed the error of a value of median size.
    """
    if theirs.dtype.kind != "f":
        return np.full(theirs.shape, atol or 0.0)
    rtol = _USUAL_RTOL[theirs.itemsize] if rtol is None else rtol
    sizes = np.abs(np.where(np.isfinite(theirs), theirs, 0).astype(np.float64))
    if atol is None:
        typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
        atol = rtol * float(typical) + (float(np.finfo(theirs.dtype).tiny) if rtol else 0)  # denormals may flush
    return atol + rtol * sizes
