"""Values that change from call to call without needing another plan."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from vkcompute.errors import ArgumentTypeError
from vkcompute.runtime.array_methods import Computing

_FORGOTTEN = object()


def _arithmetic(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Varying], Callable[..., Varying]]:
    """The methods for a Varying on the left, and on the right. An array on a device does its own arithmetic."""

    def on_the_left(self: Varying, other: Any) -> Varying:
        return NotImplemented if isinstance(other, Computing) else derived(operation, self, other)

    return on_the_left, lambda self, other: derived(operation, other, self)


class Varying:
    """Wraps an argument of a recorded function, so that a new value does not make it record again.

    Within the function it can only be given to a kernel as a constant, to `Device.array`, or to arithmetic on arrays.
    Other arithmetic and `then` make other values of it. A NumPy array in it may change its content, but another shape
    or dtype is recorded apart.
    """

    __slots__ = ("_function", "_sources", "_value")
    __array_ufunc__ = None  # so that NumPy's numbers leave arithmetic to it

    def __init__(self, value: Any) -> None:
        self._value = current(value)
        self._function: Callable[..., Any] | None = None
        self._sources: tuple[Any, ...] = ()

    def then(self, function: Callable[[Any], Any]) -> Varying:
        """`function(value)`, worked out anew in each call. It must depend on nothing else that changes."""
        return derived(function, self)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(operator.pow)

    def __neg__(self) -> Varying:
        return derived(operator.neg, self)

    def __repr__(self) -> str:
        return f"Varying({self._value!r})"

    def _refuse(self, *_: object) -> NoReturn:
        raise ArgumentTypeError(
            "a recorded function cannot look at a Varying, since later calls would not; "
            "give it to a kernel or to device.array, or derive another with .then(function)"
        )

    def _compare(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Computing) else self._refuse()

    __bool__ = __float__ = __index__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __eq__(self, other: object) -> bool:
        return self is other if type(other) is Varying else self._refuse()

    __hash__ = object.__hash__


# One call's values, by the placeholders with which its plan was made. Those that are derived from them join it.
Given = dict[Varying, Any]


def derived(function: Callable[..., Any], *sources: Any) -> Varying:
    """`function` of several values, of which some vary."""
    result = Varying(function(*map(current, sources)))
    result._function, result._sources = function, sources
    return result


def current(value: Any) -> Any:
    """What it is in the call that made it, if it varies, and else the value itself."""
    if type(value) is not Varying:
        return value
    return resolved(value, {}) if value._value is _FORGOTTEN else value._value


def resolved(value: Any, given: Given) -> Any:
    """What it is in a later call."""
    if type(value) is not Varying:
        return value
    if value._function is None:
        return given.get(value, value._value)
    if value not in given:
        given[value] = value._function(*[resolved(source, given) for source in value._sources])
    return given[value]


def forget_sources(value: Varying) -> None:
    """Let go of the derived values that it was made from, which may be large."""
    for source in value._sources:
        if type(source) is Varying and source._function and source._value is not _FORGOTTEN:
            source._value = _FORGOTTEN
            forget_sources(source)
