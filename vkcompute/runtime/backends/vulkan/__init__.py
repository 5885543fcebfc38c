"""The Vulkan backend."""

from vkcompute.runtime.backend import Backend
from vkcompute.runtime.backends.vulkan.backend import VulkanBackend
from vkcompute.runtime.backends.vulkan.instance import physical_devices
from vkcompute.runtime.info import DeviceInfo


def list_devices() -> list[DeviceInfo]:
    return [physical.info for physical in physical_devices()]


def open_device(index: int) -> Backend:
    return VulkanBackend(physical_devices()[index])
