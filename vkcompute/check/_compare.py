"""Comparing two states of a buffer scalar by scalar, as its block declares them, so that padding never counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.toolchain import layout
from vkcompute.toolchain.interface import Buffer
from vkcompute.toolchain.reflection import blocks_of
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.types import ArrayType, Member, Struct, Type, scalars_of

# Devices may fuse, reorder and approximate. These leave room for a chain of such steps, and none for a wrong formula.
_USUAL_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of a float


class Difference(NamedTuple):
    """The worst of one comparison."""

    excess: float  # the error over the tolerance there, so that up to 1 passes
    error: float
    tolerance: float
    where: str = ""
    got: str = ""
    wanted: str = ""


class Contents:
    """Where the scalars of a buffer lie within an array that is bound to it."""

    def __init__(self, shader: Shader, buffer: Buffer, array: np.ndarray) -> None:
        self._shape, self._dtype = array.shape, array.dtype
        blocks = blocks_of(module_of(shader), buffer)
        block = next((block for block in blocks if layout.sole_scalar(block) == array.dtype), blocks[0])
        self._members = [
            (dtype, offsets[offsets + dtype.itemsize <= array.nbytes] // dtype.itemsize)
            for dtype, offsets in _members(block, block.members[0], np.zeros(1, np.intp), array.nbytes)
        ]

    def _place(self, offset: int) -> str:
        """A byte's place as an index into the caller's array."""
        element, within = divmod(offset, self._dtype.itemsize)
        fields = [(part[1], name) for name, part in (self._dtype.fields or {}).items() if part[1] <= within]
        index = [int(at) for at in np.unravel_index(element, self._shape)]
        return f"{index}" + (f".{max(fields)[1]}" if fields else "")

    def missed(self, unwritten: np.ndarray) -> str | None:
        """Which scalars were never written, given that for each byte."""
        written = ~unwritten
        offsets = [at[_flat(written, f"u{dtype.itemsize}")[at] == 0] * dtype.itemsize for dtype, at in self._members]
        found, total = np.concatenate(offsets), sum(at.size for _, at in self._members)
        if not found.size:
            return None
        return f"{found.size:,} of {total:,} values were never written, the first at {self._place(found.min())}"

    def compare(self, got: np.ndarray, wanted: np.ndarray, rtol: float | None, atol: float | None) -> Difference:
        worst = Difference(0.0, 0.0, 0.0)
        for dtype, at in self._members:
            ours, theirs = _flat(got, dtype)[at], _flat(wanted, dtype)[at]
            errors = _errors(ours, theirs)
            if errors.any():
                allowed = _allowed(theirs, rtol, atol)
                with np.errstate(all="ignore"):
                    excess = np.where(errors > 0, errors / allowed, 0)
                i = int(np.where(excess == excess.max(), errors, -1).argmax())
                told = self._place(at[i] * dtype.itemsize), str(ours[i]), str(theirs[i])
                worst = max(worst, Difference(float(excess[i]), float(errors[i]), float(allowed[i]), *told))
        return worst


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


def _errors(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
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
