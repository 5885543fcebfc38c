"""Plans: the scratch memory and the commands of a function, worked out once and then run on any arrays of one shape.

To make a plan, the function is called with placeholder arrays, whose memory is a `Slot`. Whatever it allocates is a
slot too, and its launches, copies and fills are noted as steps. A run gives each slot real memory just before its first
step, and lets go of it after its last.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.interrupts import WithBlock, holding
from vkcompute.errors import ArgumentError, StateError
from vkcompute.runtime.array import Array, Store
from vkcompute.runtime.backend import Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.planner import Planner, Slot, Step
from vkcompute.runtime.pool import ALIGNMENT

_KEPT_PLANS = 512  # on each device
_KEPT_HOST_BYTES = 256 << 10  # of tables and NumPy options; a plan with more is made for one run alone
_SCALARS = (int, str, bool, type(None), bytes, range, np.dtype, enum.Enum)


def run_planned(name: object, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The result of `function(device, *arguments)`, from the plan for this name and these shapes, dtypes and options.

    The device is that of the arrays among the arguments, or an argument itself.
    """
    found = _Arguments()
    key = name, found.signature(arguments)
    device = found.device(name)
    if device._stream.planner():  # its steps become part of the plan that is being made
        return function(device, *arguments)
    plan = device._plans.get(key)
    if plan is None:
        plan = Plan(device, function, arguments)
        if found.host_bytes + plan.table_bytes <= _KEPT_HOST_BYTES:
            holding(device._lock, _keep, device._plans, key, plan)
    return plan.run(found.arrays)


def _keep(plans: dict[object, Plan], key: object, plan: Plan) -> None:
    while len(plans) >= _KEPT_PLANS:
        del plans[next(iter(plans))]
    plans[key] = plan


class _Arguments:
    """What a walk through a call's arguments has found."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.devices: set[Device] = set()
        self.host_bytes = 0

    def signature(self, value: Any) -> object:
        """A key that is equal for two values only if one plan serves both."""
        kind = type(value)
        if kind is Array:
            self.arrays.append(value)
            self.devices.add(value._device)
            return value._shape, value._dtype, value._region.offset % ALIGNMENT
        if isinstance(value, tuple | list):
            return kind, *map(self.signature, value)
        if isinstance(value, _SCALARS):
            return kind, value
        if kind is float:
            return value.hex()  # which tells -0 from 0, and finds NaN again
        if kind is dict:
            return kind, *value, *map(self.signature, value.values())
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):  # whose bytes do not tell their values
                raise TypeError("a plan cannot depend on a masked array or an array of objects")
            self.host_bytes += value.nbytes
            return kind, value.shape, value.dtype, value.tobytes()
        if kind is Device:
            self.devices.add(value)
            return kind
        if dataclasses.is_dataclass(value):
            arrays_before = len(self.arrays)
            fields = self.signature(_field_values(value))
            if len(self.arrays) > arrays_before:
                raise TypeError(f"a plan cannot take arrays in a dataclass; make {kind.__name__} a NamedTuple")
            return kind, fields
        raise TypeError(f"a plan cannot depend on a {kind.__name__}; give arrays, numbers and tuples of them")

    def device(self, name: object) -> Device:
        if len(self.devices) != 1:
            named = ", ".join(sorted(each.id for each in self.devices)) or "none"
            raise ArgumentError(f"{name}: expected arrays on one device, got {named}")
        return next(iter(self.devices))


def _field_values(value: Any) -> tuple[Any, ...]:
    return tuple(getattr(value, field.name) for field in dataclasses.fields(value))


def _is_immutable(value: Any) -> bool:
    if dataclasses.is_dataclass(value):
        return value.__dataclass_params__.frozen and _is_immutable(_field_values(value))  # type: ignore[union-attr]
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, (*_SCALARS, float, np.number, np.bool_))


def _check_result(value: Any) -> None:
    """Each run makes the arrays and their containers anew. All runs share the rest, so that must be immutable."""
    if type(value) is dict or isinstance(value, tuple | list):
        for each in value.values() if type(value) is dict else value:
            _check_result(each)
    elif type(value) is not Array and not _is_immutable(value):
        raise TypeError(
            f"a plan cannot return a {type(value).__name__}; "
            "return device arrays and immutable values, alone or in tuples, lists and dicts"
        )


def _with_arrays_replaced(value: Any, replace: Callable[[Array], Any]) -> Any:
    if type(value) is Array:
        return replace(value)
    if type(value) is dict:
        return {name: _with_arrays_replaced(each, replace) for name, each in value.items()}
    if isinstance(value, tuple | list):
        items = [_with_arrays_replaced(each, replace) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


class _Planning(WithBlock):
    """Within this block, this thread's calls on the device go to `planner`."""

    def __init__(self, device: Device) -> None:
        self._stream = device._stream

    def __enter__(self) -> Planner:
        return self._stream.start_planning(self._watch_block())

    def _leave(self, error: BaseException | None) -> None:
        self._stream.end_planning()


class _Scheduled(NamedTuple):
    step: Step
    first_used: list[Slot]
    last_used: list[Slot]


class Plan:
    def __init__(self, device: Device, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._device = device
        self._inputs: list[Slot] = []
        with _Planning(device) as planner:
            self._result = function(device, *_with_arrays_replaced(arguments, self._placeholder))
        _check_result(self._result)
        results: list[Region] = []
        _with_arrays_replaced(self._result, lambda array: results.append(array._region))
        # The results are the regions of one last step, which does nothing.
        steps = [*planner.steps, Step(tuple(results), lambda regions, owners: None)]
        self._schedule = self._scheduled(steps, planner.allocated)
        tables = (slot.content for each in self._schedule for slot in each.first_used)
        self.table_bytes = sum(table.nbytes for table in tables if table is not None)

    def _placeholder(self, array: Array) -> Array:
        """It starts as far from an aligned address as the array, so that it needs the same copies to be bound."""
        self._inputs.append(slot := Slot(array.nbytes, start=array._region.offset % ALIGNMENT))
        return Array(self._device, Store(slot), Region(slot, slot.start, slot.nbytes), array.shape, array.dtype)

    def _scheduled(self, steps: list[Step], allocated: set[Slot]) -> list[_Scheduled]:
        schedule = [_Scheduled(step, [], []) for step in steps]
        last_use: dict[Slot, _Scheduled] = {}
        for each in schedule:
            for slot, _, _ in each.step.regions:
                if slot not in allocated and slot not in self._inputs:
                    raise StateError("a plan may use only its arguments, and the arrays that it makes itself")
                if slot in allocated and slot not in last_use:
                    # Tables go up before the first step, since an upload may wait for all that is queued.
                    (each if slot.content is None else schedule[0]).first_used.append(slot)
                last_use[slot] = each
        for slot, each in last_use.items():
            if each is not schedule[-1]:
                each.last_used.append(slot)
        return schedule

    def run(self, inputs: list[Array]) -> Any:
        """Queue the steps, on the arrays of a call in the order of its arguments, and give new arrays as results."""
        device, arrays = self._device, dict(zip(self._inputs, inputs, strict=True))
        for step, first_used, last_used in self._schedule:
            for slot in first_used:
                arrays[slot] = device._empty((slot.nbytes,), np.dtype(np.uint8))
                if slot.content is not None:
                    arrays[slot]._upload(slot.content)
            regions, owners = [], []
            for slot, offset, size in step.regions:
                memory, start, _ = arrays[slot]._region
                regions.append(Region(memory, start + offset - slot.start, size))
                owners.append(arrays[slot]._owner())
            step.submit(tuple(regions), owners)
            del owners
            for slot in last_used:
                del arrays[slot]

        def real(placeholder: Array) -> Array:
            slot, offset, _ = placeholder._region
            return arrays[slot]._part(offset - slot.start, placeholder.shape, placeholder.dtype)

        return _with_arrays_replaced(self._result, real)
