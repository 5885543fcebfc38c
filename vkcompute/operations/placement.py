"""The rule that every algorithm keeps: NumPy in gives NumPy out, and what is on a device stays there.

A public function takes an `ArrayInput`, and says so to type checkers with an overload for `Array` and one for the rest.
"""

from typing import Any

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import ArgumentError
from vkcompute.runtime import Array, Device, DeviceLike, as_numpy, registry
from vkcompute.runtime.array import DLPACK_CUDA
from vkcompute.runtime.internals import check_alive, cuda_number_of, handed_over
from vkcompute.scaling.team import team_of

_ADDRESSED = 1 << 32  # bytes, past which an index of a byte no longer fits a uint


def adopted(data: Any, device: DeviceLike = None) -> Any:
    """Another library's array in CUDA's memory as an Array, and anything else as it is.

    It is shared through CUDA, unless the device that was asked for is Vulkan's, or CuPy is missing.
    """
    if isinstance(data, Array | np.ndarray) or not hasattr(data, "__dlpack_device__"):
        return data
    kind, number = data.__dlpack_device__()
    if kind != DLPACK_CUDA:
        return data
    asked = [] if device is None else list(team_of(device))
    if not any(each.api == "cuda" for each in asked) and (asked or not registry.devices_of("cuda")):
        vulkan = [each for each in asked or registry.devices_of("vulkan") if each.api == "vulkan"]
        if same_card := next((each for each in vulkan if cuda_number_of(each) == number), None):
            return same_card.array(data)
    return registry.device(f"cuda:{number}").array(data)


def device_among(device: DeviceLike, *inputs: Any) -> DeviceLike:
    """The device that was asked for, or else that of the first input which is on one."""
    homes = (each.device for each in map(adopted, inputs) if isinstance(each, Array))
    return next(homes, None) if device is None else device


def home_among(device: DeviceLike, *inputs: Any) -> DeviceLike:
    """As `device_among`, or else `vkc.device()`: for an object that may later be given arrays on that one."""
    chosen = device_among(device, *inputs)
    return registry.device() if chosen is None else chosen


def place(data: Any, device: DeviceLike, what: str) -> tuple[np.ndarray | Array, Device]:
    """An algorithm's input, as a host array in this machine's byte order or an Array, and the device to run on:
    the best one, if several are named."""
    if type(data) is Array and device is None:  # the usual call, kept quick
        check_alive(data)
        return data, data.device
    if isinstance(data := adopted(data, device), Array):
        check_alive(data)
        if device is not None and device is not data.device and data.device not in (team := team_of(device)):
            named = ", ".join(each.id for each in team)
            raise ArgumentError(f"{what}: expected an array on {named} or on the host, got one on {data.device.id}")
        return data, data.device
    host, chosen = as_numpy(data, what), device if isinstance(device, Device) else team_of(device)[0]
    return host.astype(host.dtype.newbyteorder("="), copy=False), chosen


def as_given(result: Array, like: np.ndarray | Array) -> Any:
    """A result on the host or the device, wherever the input was. The caller must not use it again."""
    return result if isinstance(like, Array) else handed_over(result)


def beside(data: Any, first: np.ndarray | Array, device: Device, what: str) -> np.ndarray | Array:
    """A further input. The results go where the first one is, so it cannot be on a device unless that one is."""
    placed, _ = place(data, device if isinstance(first, Array) or not isinstance(data, Array) else None, what)
    if isinstance(placed, Array) and not isinstance(first, Array):
        raise ArgumentError(f"{what}: is on {placed.device.id}, and the first input on the host; upload that one too")
    return placed


def largest_binding(device: Device) -> int:
    """The bytes of the largest array that one launch can work on."""
    return min(device.limits.binding_bytes, device.limits.allocation_bytes, _ADDRESSED - 4096)


def check_binding(device: Device, nbytes: int, what: str) -> None:
    if nbytes > (most := largest_binding(device)):
        raise ArgumentError(
            f"{what}: needs {wording.size(nbytes)} in one piece, and {device.id} binds at most {wording.size(most)}"
        )
