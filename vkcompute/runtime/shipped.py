"""What every family needs to launch the package's own shaders."""

from vkcompute import _text
from vkcompute.errors import ArgumentError
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel
from vkcompute.toolchain.shader import shipped

_ADDRESSED = 1 << 32  # bytes, past which an index of a byte no longer fits a uint


def kernel(device: Device, name: str, **constants: bool | int | float) -> Kernel:
    return device.kernel(shipped(name), **constants)


def largest_binding(device: Device) -> int:
    """The bytes of the largest array that one launch can work on."""
    return min(device.limits.binding_bytes, device.limits.allocation_bytes, _ADDRESSED - 4096)


def check_binding(device: Device, nbytes: int, what: str) -> None:
    if nbytes > (most := largest_binding(device)):
        raise ArgumentError(
            f"{what}: needs {_text.size(nbytes)} in one piece, and {device.id} binds at most {_text.size(most)}"
        )
