"""The variables that each invocation has to itself."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.simulator.values import Index, Lanes, Mask, blended, element, has_any, put, with_element
from vkcompute.toolchain.types import Type

_SMALL = 16  # numbers, as in a mat4


class Variable:
    """One that holds no struct, or one member of those that do.

    Most values are read by the very lanes that wrote them. So a write is only noted with its mask, and is blended with
    what the other lanes hold when one of those needs it. That also keeps a loop's counter a single number.
    """

    __slots__ = ("_every", "_latest", "_mask", "_older", "_table")

    def __init__(self, initial: Lanes, every: Mask) -> None:
        self._latest = self._older = initial
        self._mask = self._every = every
        self._table: _Table | None = None

    def read(self, indices: tuple[Index, ...], mask: Mask) -> Lanes:
        if self._table:
            return self._table.read(indices)
        if not self._mask.covers(mask):
            self._latest, self._mask = self._blended(), self._every
        return element(self._latest, indices) if indices else self._latest

    def write(self, indices: tuple[Index, ...], value: Lanes, mask: Mask) -> None:
        if indices and not self._table and self._latest.data[..., 0].size > _SMALL:
            self._table = _Table(self._blended(), len(mask.bits))
        if self._table:
            self._table.write(indices, value, mask)
            return
        if indices:
            value = with_element(self.read((), mask), indices, value, mask)
        if mask.covers(self._mask):
            pass
        elif value is self._latest:  # as with a table of constants, which glslang copies before each look-up
            mask = Mask(mask.bits | self._mask.bits)
        else:
            self._older = self._blended()
        self._latest, self._mask = value, mask

    def _blended(self) -> Lanes:
        return self._latest if self._mask.covers(self._every) else blended(self._mask.bits, self._latest, self._older)


class _Table:
    """A large array, whose elements are written in place."""

    def __init__(self, initial: Lanes, width: int) -> None:
        shape = (*initial.data.shape[:-1], width)
        self._data = np.broadcast_to(initial.data, shape).copy()
        self._doubt = np.broadcast_to(initial.doubt_or_zeros(), shape).copy()

    def read(self, indices: tuple[Index, ...]) -> Lanes:
        found = element(Lanes(self._data, self._doubt), indices)
        doubt = found.doubt_or_zeros()
        return Lanes(found.data.copy(), doubt.copy() if has_any(doubt) else None)

    def write(self, indices: tuple[Index, ...], value: Lanes, mask: Mask) -> None:
        put(self._data, indices, value.data, mask)
        put(self._doubt, indices, value.doubt_or_zeros(), mask)


class LocalPointer(NamedTuple):
    variables: Any  # a Variable, or a tuple with those of a struct's members
    type: Type  # of what it points to
    name: str
    indices: tuple[Index, ...] = ()
    stray: np.ndarray | None = None  # the lanes in which an index was out of range

    def blended(self, bits: np.ndarray, other: Any) -> "LocalPointer":
        if not isinstance(other, LocalPointer) or (other.name, len(other.indices)) != (self.name, len(self.indices)):
            raise UnsupportedError("the simulator cannot choose between pointers to different local variables")
        return self._replace(
            indices=tuple(np.where(bits, *pair) for pair in zip(self.indices, other.indices, strict=True))
        )


def flattened(variables: Any) -> Iterator[Any]:
    if type(variables) is tuple:
        for member in variables:
            yield from flattened(member)
    else:
        yield variables
