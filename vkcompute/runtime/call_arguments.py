"""The arguments and results of a planned function: the key under which its plan is kept, and the arrays in them.

Both are trees. Tuples, lists, dicts, dataclasses and plain objects branch, and all else is a leaf.
"""

import copy
import dataclasses
import enum
import functools
import logging
import os
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from vkcompute.errors import ArgumentTypeError
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel
from vkcompute.runtime.sequence import Sequence
from vkcompute.runtime.texture import Texture
from vkcompute.runtime.varying import Varying
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.shader import Shader

_COMMON = frozenset({int, str, bool, type(None), bytes})
_IMMUTABLE: tuple[Any, ...] = (*_COMMON, range, np.dtype, enum.Enum, frozenset, os.PathLike, Sampler)
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_NO_BEARING = (logging.Logger, type(threading.Lock()), type(threading.RLock()))  # on what is recorded
_BY_IDENTITY: tuple[Any, ...] = (Kernel, Sequence, Shader, *_CODE, *_NO_BEARING)


class Arguments:
    """What a walk through a call's arguments has found."""

    __slots__ = ("arrays", "devices", "host_bytes", "varying")

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.varying: list[Any] = []  # the values
        self.devices: set[Device] = set()
        self.host_bytes = 0

    def key(self, value: Any) -> object:
        """Equal for two values only if one plan serves both. An object may give its own as `plan_key`."""
        kind = type(value)
        if kind in _COMMON:
            return kind, value
        if kind is Array:
            self.arrays.append(value)
            self.devices.add(device := value._device)
            return value._shape, value._dtype, value._region.offset % device._stream.alignment
        if kind is tuple or kind is list:
            return kind, *map(self.key, value)
        if kind is dict:
            return (kind, *value, *map(self.key, value.values())) if value else kind
        if kind is float:
            return value.hex()  # which tells -0 from 0, and finds NaN again
        return (kind, value.plan_key) if hasattr(kind, "plan_key") else self._rarer_key(value)

    def _rarer_key(self, value: Any) -> object:
        kind = type(value)
        if kind is Varying:
            self.varying.append(held := value._value)
            return (kind, held.shape, held.dtype) if isinstance(held, np.ndarray) else kind
        if kind is Texture:
            return kind, value._layout, value._shape, self.key(value._bytes)
        if isinstance(value, (tuple, list)):
            return kind, *map(self.key, value)
        if isinstance(value, _IMMUTABLE):
            return kind, value
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):  # whose bytes do not tell their values
                raise ArgumentTypeError("a plan cannot depend on a masked array or an array of objects")
            self.host_bytes += value.nbytes
            return kind, value.shape, value.dtype, value.tobytes()
        if kind is Device:
            self.devices.add(value)
            return kind
        if isinstance(value, _BY_IDENTITY):  # weakly, since a closure or a sequence may hold arrays
            self.devices.update([value.device] if kind is Kernel else [])
            return weakref.ref(value)
        if isinstance(value, complex | slice):
            return kind, repr(value)
        if isinstance(value, set):
            return kind, frozenset(value)
        if isinstance(value, dict):
            return kind, self.key(dict(value))
        if kind is types.MethodType:
            return kind, self.key((value.__func__, value.__self__))
        if kind is functools.partial:
            return kind, self.key((value.func, value.args, value.keywords))
        if (members := _members(value)) is None:
            raise ArgumentTypeError(
                f"a plan cannot depend on a {kind.__name__}; give arrays from device.array, kernels and plain "
                "values, alone or in tuples, lists, dicts and the attributes of objects"
            )
        keys = []
        for name, member in members.items():
            try:
                keys.append(self.key(member))
            except ArgumentTypeError as error:
                raise ArgumentTypeError(f"{kind.__name__}.{name}: {error}") from None
        return kind, *members, *keys


def _members(value: Any) -> dict[str, Any] | None:
    """The attributes of an object that has no other state."""
    kind: Any = type(value)
    if kind.__new__ is not object.__new__ and kind is not types.SimpleNamespace:
        return None
    state: Any = vars(value) if kind is types.SimpleNamespace else object.__getstate__(value)
    members = {**(state[0] or {}), **state[1]} if type(state) is tuple else state or {}
    return (
        {name: each for name, each in members.items() if name not in cached} if (cached := _cached(kind)) else members
    )


@functools.lru_cache(maxsize=256)
def _cached(kind: Any) -> frozenset[str]:
    """The cached properties of a frozen dataclass, which follow from its fields."""
    if not dataclasses.is_dataclass(kind) or not kind.__dataclass_params__.frozen:  # type: ignore[union-attr]
        return frozenset()
    return frozenset(name for name in dir(kind) if isinstance(getattr(kind, name), functools.cached_property))


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """The tree with each array and `Varying` replaced, in the order of `Arguments.key`. Its containers are new."""
    kind = type(value)
    if kind is Array or kind is Varying:
        return replace(value)
    if kind is Texture:
        return Texture(replace(value._bytes), value._layout, value._shape)
    if kind is dict:
        return {name: replaced(each, replace) for name, each in value.items()}
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update(replaced(dict(value), replace))
        return twin
    if kind is types.MethodType:
        return kind(value.__func__, replaced(value.__self__, replace))
    if kind is functools.partial:
        function, arguments, options = replaced((value.func, value.args, value.keywords), replace)
        return kind(function, *arguments, **options)
    if isinstance(value, tuple | list):
        items = [replaced(each, replace) for each in value]
        return kind(*items) if hasattr(value, "_fields") else kind(items)
    is_leaf = kind is Device or hasattr(kind, "plan_key") or isinstance(value, _IMMUTABLE + _BY_IDENTITY)
    if is_leaf or not (members := _members(value)):
        return value
    twin = copy.copy(value)
    for name, each in members.items():
        object.__setattr__(twin, name, replaced(each, replace))
    return twin


def check_result(value: Any) -> None:
    """Each run makes the arrays and their containers anew. All runs share the rest, so that must be immutable."""
    if isinstance(value, dict | tuple | list):
        for each in value.values() if isinstance(value, dict) else value:
            check_result(each)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        check_result(_members(value))
    elif not isinstance(
        value, (Array, Texture, Device, float, complex, np.number, np.bool_, *_IMMUTABLE, *_BY_IDENTITY)
    ):
        raise ArgumentTypeError(
            f"a plan cannot return a {type(value).__name__}; "
            "return device arrays and plain values, alone or in tuples, lists, dicts and dataclasses"
        )
