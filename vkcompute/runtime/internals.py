"""What operations and the checking and exporting tools need of the runtime, beyond its public interface."""

import dataclasses
from collections.abc import Mapping

from vkcompute.runtime.array import Array
from vkcompute.runtime.backend import Backend, Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.fault_watch import OnFault
from vkcompute.runtime.info import DeviceInfo
from vkcompute.runtime.kernel import Kernel
from vkcompute.runtime.sequence import Sequence
from vkcompute.runtime.stream import Recording, Stream
from vkcompute.toolchain.shader import Shader


def info_of(device: Device) -> DeviceInfo:
    return device._info


def stream_of(owner: Device | Sequence) -> Stream:
    """It opens the device."""
    return owner._stream


def recording_of(sequence: Sequence) -> Recording | None:
    return sequence._recording


def kernels_of(device: Device) -> list[Kernel]:
    """Those that the device keeps compiled."""
    return list(device._kernels.values())


def open_backend(device: Device) -> Backend:
    """A second opening of the device, which shares nothing with its own."""
    return device._open_backend()


def region_of(array: Array) -> Region:
    return array._region


def check_alive(array: Array) -> None:
    """Refuse an array that was freed."""
    array._owner()


def refuse_if_recording(device: Device, what: str) -> None:
    device._stream.refuse_if_recording(what)


def watched_kernel(device: Device, shader: Shader, constants: Mapping[str, float], on_fault: OnFault) -> Kernel:
    """As `Device.kernel`. `on_fault` is what a wait does if a fault of the driver has spoiled the kernel's results."""
    return device._kernel(shader, constants, on_fault)


def forget_plans(device: Device) -> None:
    device._plans = {}


def stand_in_for_a_gpu(device: Device) -> None:
    """From now on, operations take a GPU's forms on this device."""
    device._info = dataclasses.replace(device._info, stands_in_for_gpu=True)
    forget_plans(device)
