"""Plans: the scratch memory and the commands of a function, worked out once and then run on any arrays of one shape.

To make a plan, the function is called with placeholder arrays, whose memory is a `Slot`. Whatever it allocates is a
slot too, and its launches, copies and fills are noted as steps. A run is usually that of a `Script`. But a recording
and a memory checker must see each array apart, so for them the steps are taken one by one, with each slot given real
memory just before its first step and losing it after its last. That also needs the least memory.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from vkcompute.base.interrupts import WithBlock, holding
from vkcompute.errors import ArgumentError, ArgumentTypeError, OutOfMemoryError, StateError
from vkcompute.runtime.array import Array, Store
from vkcompute.runtime.backend import Backend, Launch, Region, moved
from vkcompute.runtime.call_arguments import Arguments, check_result, replaced
from vkcompute.runtime.device import Device
from vkcompute.runtime.planner import KernelCall, Planner, Slot, Step, accesses
from vkcompute.runtime.pool import ANYONE, Lease
from vkcompute.runtime.script import Script
from vkcompute.runtime.stream import Recording
from vkcompute.runtime.varying import Given, Varying, current, forget_sources, resolved

_KEPT_PLANS = 512  # on each device
_KEPT_HOST_BYTES = 64 << 20  # of their tables and NumPy arguments
_MOST_HOST_BYTES = 2 << 20  # of one; a plan with more is made for one run alone

Function = Callable[..., Any]  # of the device, and then the arguments


def run_planned(name: object, function: Function, arguments: tuple[Any, ...]) -> Any:
    """The result of `function(device, *arguments)`, from the plan for this name and these shapes, dtypes and options.

    The device is that of the arrays among the arguments, or an argument itself.
    """
    found = Arguments()
    return run_with_key((name, (*map(found.key, arguments),)), found, function, arguments, may_capture=False)


def run_with_key(
    key: tuple[object, object], found: Arguments, function: Function, arguments: tuple[Any, ...], may_capture: bool
) -> Any:
    """As `run_planned`, once the arguments have been walked. With `may_capture` it may use other arrays than those."""
    if len(found.devices) != 1:
        named = ", ".join(sorted(each.id for each in found.devices)) or "none"
        raise ArgumentError(f"{key[0]}: expected arrays on one device, got {named}")
    (device,) = found.devices
    if device._stream.planners and device._stream.planner():  # its steps become part of the plan that is being made
        return function(device, *arguments)
    plan = device._plans.get(key)
    captured = plan.captured() if plan else None
    if plan is None or captured is None:
        plan, captured = Plan.of(device, function, arguments, may_capture)
        plan.host_bytes += found.host_bytes
        if plan.host_bytes <= _MOST_HOST_BYTES:
            holding(device._lock, _keep, device._plans, key, plan)
    plan.last_run = next(_clock)
    if plan.hazards and plan.is_aliased(found.arrays):  # the plan takes its arrays to be distinct
        return function(device, *arguments)
    return plan.run(found.arrays, found.varying, captured)


_clock = itertools.count()


def _keep(plans: dict[object, Plan], key: object, plan: Plan) -> None:
    """When there is no room, the half that ran longest ago goes."""
    held = plan.host_bytes and sum(each.host_bytes for each in plans.values())
    if len(plans) >= _KEPT_PLANS or held + plan.host_bytes > _KEPT_HOST_BYTES:
        by_age = sorted(plans, key=lambda each: plans[each].last_run)
        for old in by_age[: (len(by_age) + 1) // 2]:
            del plans[old]
        _keep(plans, key, plan)
    else:
        plans[key] = plan


class _Planning(WithBlock):
    """Within this block, this thread's calls on the device go to `planner`."""

    def __init__(self, device: Device) -> None:
        self._stream = device._stream

    def __enter__(self) -> Planner:
        self._planner = self._stream.start_planning(self._watch_block())
        return self._planner

    def _leave(self, error: BaseException | None) -> None:
        self._stream.end_planning()
        for store in self._planner.stores:
            store.owner = None


class Plan:
    @staticmethod
    def of(
        device: Device, function: Function, arguments: tuple[Any, ...], may_capture: bool
    ) -> tuple[Plan, list[object]]:
        """The plan, and what owns the memory that it captured."""
        plan = Plan(device)
        with _Planning(device) as planner:
            placeholders = replaced(arguments, functools.partial(plan._placeholder, planner))
            before = _state(placeholders) if may_capture else None
            result = function(device, *placeholders)
        if may_capture and _state(placeholders) != before:
            raise StateError(
                "a recorded function changed a list, dict or object among its arguments, which later calls would "
                "not do; return the new value instead, or write into an array"
            )
        check_result(result)
        plan._result = replaced(result, plan._noted_result)
        for owner in planner.captured.values():
            for lease in owner.owners() if type(owner) is Recording else [owner]:
                if type(lease) is Lease:
                    lease.user = ANYONE
        plan._take_steps(planner, may_capture)
        plan._check_varying(planner)
        return plan, list(planner.captured.values())

    def __init__(self, device: Device) -> None:
        self._device, self._stream = device, device._stream
        self._inputs: list[Slot] = []
        self._varying: list[Varying] = []
        self._outputs: list[Slot] = []  # those of the results that it allocates
        self._result: Any = None
        self._script: Script | None = None
        self.hazards: list[tuple[int, int | Region]] = []  # an input, and another or a captured region
        self.host_bytes = self.last_run = 0

    def _placeholder(self, planner: Planner, argument: Array | Varying) -> Array | Varying:
        """An array's starts as far from an aligned address as it does, and so needs the same copies to be bound."""
        if isinstance(argument, Varying):
            self._varying.append(Varying(argument))
            return self._varying[-1]
        self._inputs.append(slot := Slot(argument.nbytes, start=argument._region.offset % self._stream.alignment))
        planner.stores.append(store := Store(slot))
        return Array(self._device, store, Region(slot, slot.start, slot.nbytes), argument.shape, argument.dtype)

    def _noted_result(self, array: Array) -> Array:
        if array.device is not self._device:
            raise ArgumentError(f"a plan on {self._device.id} cannot return an array on {array.device.id}")
        slot = array._region.memory
        if type(slot) is not Slot:
            raise ArgumentTypeError("a plan cannot return an array that it neither made nor was given; return a copy")
        if slot not in self._inputs and slot not in self._outputs:
            self._outputs.append(slot)
        return Array(self._device, Store(None), array._region, array.shape, array.dtype)

    def _take_steps(self, planner: Planner, may_capture: bool) -> None:
        self._steps = planner.steps
        is_written: dict[Slot | Region, bool] = dict.fromkeys(self._outputs, True)  # by slot, or by captured region
        for step in self._steps:
            for region, writes in accesses(step):
                target = region.memory if type(region.memory) is Slot else region
                is_written[target] = writes or is_written.get(target, False)
        slots = {each for each in is_written if type(each) is Slot}
        regions = [each for each in is_written if isinstance(each, Region)]
        if slots - planner.allocated - set(self._inputs) or (regions and not may_capture):
            raise StateError("a plan may use only its arguments, and the arrays that it makes itself")
        self.host_bytes = sum(slot.nbytes for slot in slots if slot.content is not None)
        # A plan keeps no array alive. Once one that it captured is gone, it is made again.
        self._owners = [weakref.ref(each) for each in planner.captured.values() if isinstance(each, Lease | Recording)]
        self._kept = [each for each in planner.captured.values() if not isinstance(each, Lease | Recording)]
        calls = (step for step in self._steps if type(step) is KernelCall)
        self._can_script = all(call.kernel._can_be_scripted(call.groups) for call in calls)
        if log := self._stream.debug_log:  # the launches of a sequence that it runs may write there
            self._can_script &= not any(type(step) is Launch and log.is_written_by(step) for step in self._steps)

        used = [(at, is_written[slot]) for at, slot in enumerate(self._inputs) if slot in is_written]
        self.hazards = [(a, b) for (a, writes), (b, also) in itertools.combinations(used, 2) if writes or also]
        self.hazards += [(at, region) for at, writes in used for region in regions if writes or is_written[region]]

    def _check_varying(self, planner: Planner) -> None:
        """Each block and table that varies must come out again as it was recorded. Then the values are let go."""
        packed = [each for step in self._steps if type(step) is KernelCall for each in (step.push, *step.blocks)]
        given: Given = {}
        varying = [each for each in packed + [slot.content for slot in planner.allocated] if type(each) is Varying]
        if any(resolved(each, given) != current(each) for each in varying):
            raise StateError(
                "a function in Varying.then gave another value when it was called again; "
                "bind a loop's variable with a default, as in `lambda value, w=w: value * w`"
            )
        for each in varying:
            forget_sources(each)
        for placeholder in self._varying:
            placeholder._value = None

    def captured(self) -> list[object] | None:
        """What owns the memory that it captured, or None if some of that is gone."""
        if not self._owners:
            return self._kept
        owners = [owner() for owner in self._owners]
        return None if None in owners else [*owners, *self._kept]

    def is_aliased(self, inputs: list[Array]) -> bool:
        """Whether memory that it writes is also reached by another name."""
        for at, other in self.hazards:
            if inputs[at]._region.overlaps(other if isinstance(other, Region) else inputs[other]._region):
                return True
        return False

    def forget_runs(self) -> None:
        if self._script:
            self._script.forget_runs()

    def run(self, inputs: list[Array], varying: list[Any], captured: list[object]) -> Any:
        """Queue the steps, on the arrays of a call in the order of its arguments, and give new arrays as results."""
        stream = self._stream
        given = dict(zip(self._varying, varying, strict=True)) if varying else {}
        memory = None
        if self._can_script and not stream.checker and not (stream.recordings and stream.recording()):
            memory = stream.use(self._run_script, inputs, given)
        if memory is None:
            memory = self._run_steps(inputs, given, captured)

        def real(placeholder: Array) -> Array:
            slot, offset, size = placeholder._region
            store, (handle, start, _) = memory[slot]
            region = Region(handle, start + offset - slot.start, size)
            return Array(self._device, store, region, placeholder._shape, placeholder._dtype)

        return real(self._result) if type(self._result) is Array else replaced(self._result, real)

    def _run_script(
        self, backend: Backend, inputs: list[Array], given: Given
    ) -> dict[Slot, tuple[Store, Region]] | None:
        """Where the inputs and results lie, or None if there is no room for all the scratch at once."""
        memory, regions, is_pooled = {}, [], True
        for slot, array in zip(self._inputs, inputs, strict=True):
            if type(owner := array._owner()) is Lease:
                owner.user = ANYONE
            else:
                is_pooled = False
            memory[slot] = array._store, array._region
            regions.append(array._region)
        if self._script is None:
            self._script = Script(self._stream, self._steps, self._inputs, self._outputs)
        try:
            leases = self._script.reserve(given)
        except OutOfMemoryError:
            return None
        self._script.run(backend, regions, leases, given, is_pooled)
        for slot, lease in zip(self._outputs, leases, strict=False):
            memory[slot] = Store(lease), lease.region
        return memory

    def _run_steps(self, inputs: list[Array], given: Given, captured: list[object]) -> dict[Slot, tuple[Store, Region]]:
        arrays = dict(zip(self._inputs, inputs, strict=True))
        slots = [[memory for (memory, _, _), _ in accesses(step) if type(memory) is Slot] for step in self._steps]
        # A shader may store the address of an array that it was given as a reference, for any later step to follow.
        bindings = [step.bindings for step in self._steps if type(step) is KernelCall]
        lasting = self._inputs + self._outputs + [region.memory for each in bindings for region in each.reachable]
        last_step = {slot: at for at, used in enumerate([*slots, lasting]) for slot in used if type(slot) is Slot}

        def array_of(slot: Slot) -> Array:
            if slot not in arrays:
                arrays[slot] = self._allocate(slot)
                if slot.content is not None:
                    arrays[slot]._upload(np.frombuffer(resolved(slot.content, given), np.uint8))
            return arrays[slot]

        for table in [slot for slot in last_step if slot.content is not None]:
            array_of(table)  # before the first step, since an upload may wait for all that is queued
        for at, step in enumerate(self._steps):
            self._submit(step, {slot: array_of(slot) for slot in slots[at]}, given, captured)
            for slot in {slot for slot in slots[at] if last_step[slot] == at}:
                del arrays[slot]
        return {slot: (array_of(slot)._store, arrays[slot]._region) for slot in self._inputs + self._outputs}

    def _allocate(self, slot: Slot) -> Array:
        owner, region = (
            self._stream.reserve_texture(slot.texture) if slot.texture else self._stream.reserve(slot.nbytes)
        )
        return Array(self._device, Store(owner), region, (slot.nbytes,), np.dtype(np.uint8))

    def _submit(self, step: Step, arrays: dict[Slot, Array], given: Given, captured: list[object]) -> None:
        owners = [*(array._owner() for array in arrays.values()), *captured]
        moves = {slot: (array._region.memory, array._region.offset - slot.start) for slot, array in arrays.items()}
        if isinstance(step, KernelCall):
            blocks = [each.moved(moves) if isinstance(each, Region) else resolved(each, given) for each in step.blocks]
            push, bindings = resolved(step.push, given), step.bindings.moved(moves)
            step.kernel._launch(step.groups, push, blocks, bindings, owners, step.addresses)
        else:
            self._stream.submit(moved(step, moves) if moves else step, owners)


def _state(arguments: tuple[Any, ...]) -> object:
    """What differs once a container among placeholder arguments has been changed."""
    found = Arguments()
    return found.key(arguments), [array._region for array in found.arrays]
