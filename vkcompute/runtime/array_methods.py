"""The operators and methods of an array that compute, and those of a device that fill a new array.

The work is done by `vkcompute.arrays`, which is written with the runtime and so lies above it. `glue` is the package's
one import that points up, and it happens at the first use.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from vkcompute.runtime.array import Array, Shape
    from vkcompute.runtime.varying import Varying

Axes = SupportsIndex | Sequence[SupportsIndex] | None
Operator = Callable[[Any, "Array | float | Varying"], "Array"]
Member = TypeVar("Member")


@functools.cache
def glue() -> Any:
    from vkcompute.arrays import methods

    return methods


def is_numpy(frame: FrameType | None) -> bool:
    """Whether the code that runs in a frame is NumPy's."""
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("numpy.")


class _HiddenFromNumPy:
    """A method that NumPy's own code does not find.

    `np.sum(a)` and the like call a method of their name if there is one, and give whatever that gives. They are to give
    NumPy arrays. No argument tells `np.transpose(a, axes)` from `a.transpose(axes)`, so only the caller can.
    """

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, array: object, kind: type | None = None) -> Any:
        if array is not None and is_numpy(sys._getframe().f_back):
            raise AttributeError(f"{self._method.__name__} is not for NumPy, which works on a copy on the host")
        return self._method.__get__(array, kind)


def _hidden_from_numpy(method: Member) -> Member:
    return cast(Member, _HiddenFromNumPy(method))


def _comparison(name: str) -> Operator:
    return lambda self, other: glue().binary(name, self, other)


def _arithmetic(name: str) -> tuple[Operator, Operator, Operator]:
    """The methods for an array on the left, on the right, and in place."""
    return (
        lambda self, other: glue().binary(name, self, other),
        lambda self, other: glue().binary(name, other, self),
        lambda self, other: glue().in_place(name, self, other),
    )


def _unary(name: str) -> Callable[[Any], Array]:
    return lambda self: glue().unary(name, self)


class Computing:
    """The part of `Array` that computes. Each result is a new array on the same device, with NumPy's dtype.

    There is no `__eq__`: lists, dicts and dataclasses that hold arrays rely on `==` meaning the same array.
    """

    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")

    def __matmul__(self, other: Array) -> Array:
        return glue().product(self, other)

    def __imatmul__(self, other: Array) -> Array:
        return glue().product_in_place(self, other)

    @_hidden_from_numpy
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """The elements in another dtype. Without `copy`, an array that has that dtype is returned itself."""
        return glue().astype(self, dtype, copy)

    @property
    def T(self) -> Array:
        """A copy with the axes in reverse order."""
        return glue().transpose(self, ())

    @_hidden_from_numpy
    def transpose(self, *axes: Axes) -> Array:
        """A copy with the axes in this order, or else in reverse: `image.transpose(2, 0, 1)`."""
        return glue().transpose(self, axes)

    @_hidden_from_numpy
    def sum(self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The sums along one axis, several or all. By default, those of bools and integers have 64 bits."""
        return glue().reduction("sum", self, axis, keepdims, dtype)

    @_hidden_from_numpy
    def mean(self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The means along one axis, several or all. By default, those of bools and integers are float64."""
        return glue().mean(self, axis, keepdims, dtype)

    @_hidden_from_numpy
    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """The least elements along one axis, several or all, or NaN where there is one."""
        return glue().reduction("min", self, axis, keepdims)

    @_hidden_from_numpy
    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """The greatest elements along one axis, several or all, or NaN where there is one."""
        return glue().reduction("max", self, axis, keepdims)

    @_hidden_from_numpy
    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """Whether any element is not zero, along one axis, several or all."""
        return glue().reduction("any", self, axis, keepdims)

    @_hidden_from_numpy
    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """Whether no element is zero, along one axis, several or all."""
        return glue().reduction("all", self, axis, keepdims)


class Constructors:
    """The part of `Device` that fills new arrays with a kernel. In a recording, that happens in every run."""

    def ones(self, shape: Shape, dtype: DTypeLike = "float32") -> Array:
        """An array of ones."""
        return glue().full(self, shape, 1, dtype, "ones")

    def full(self, shape: Shape, value: ArrayLike | Array | Varying, dtype: DTypeLike | None = None) -> Array:
        """An array with `value` in every element, or broadcast to the shape. The dtype is by default the value's."""
        return glue().full(self, shape, value, dtype, "full")

    def arange(self, start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None) -> Array:
        """The numbers from `start` to just before `stop`, or from 0 to just before the only argument.

        As in NumPy, the dtype is by default int64, or float64 if an argument is a float.
        """
        return glue().arange(self, start, stop, step, dtype)
