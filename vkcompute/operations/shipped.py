"""What every family needs to launch the package's own shaders."""

from vkcompute.base import wording
from vkcompute.errors import ArgumentError
from vkcompute.operations.forms import CPU, traits_of
from vkcompute.runtime.device import Device
from vkcompute.runtime.internals import watched_kernel
from vkcompute.runtime.kernel import Kernel
from vkcompute.toolchain.shader import shipped

_ADDRESSED = 1 << 32  # bytes, past which an index of a byte no longer fits a uint


def kernel(device: Device, name: str, **constants: bool | int | float) -> Kernel:
    """If the driver ends its loops early, the next wait raises."""
    return watched_kernel(device, shipped(name), constants, on_fault="raise")


def unwatched_kernel(device: Device, name: str, **constants: bool | int | float) -> Kernel:
    """For a shader that marks the results whose loops were ended early, so that its caller can make them again."""
    return watched_kernel(device, shipped(name), constants, on_fault="ignore")


def largest_binding(device: Device) -> int:
    """The bytes of the largest array that one launch can work on."""
    return min(device.limits.binding_bytes, device.limits.allocation_bytes, _ADDRESSED - 4096)


def check_binding(device: Device, nbytes: int, what: str) -> None:
    if nbytes > (most := largest_binding(device)):
        raise ArgumentError(
            f"{what}: needs {wording.size(nbytes)} in one piece, and {device.id} binds at most {wording.size(most)}"
        )


def takes_cpu_forms(device: Device) -> bool:
    """Whether it gets the shaders of cpu/."""
    return CPU in traits_of(device)


def has_lanes(device: Device) -> bool:
    """Whether a CPU driver spreads invocations over a vector's lanes, as lavapipe does. PoCL vectorizes their loops."""
    return device.subgroup_size != 1


def cuts_loops(device: Device) -> bool:
    """Whether it may be lavapipe 22.3, which ends an invocation's loops after 65,535 turns."""
    return device.api == "vulkan" and not device.is_gpu
