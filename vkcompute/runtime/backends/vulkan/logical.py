"""An open Vulkan device, and the list of every object that was made on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from vkcompute.base.interrupts import call_once
from vkcompute.runtime.backends.vulkan.api import NULL, Handle, check, ffi, lib


class _Object(NamedTuple):
    place: Any  # a pointer to its handle, which is null until it has been made
    destroy: Callable[..., None]
    destroyed: list[None]  # for `call_once`


class LogicalDevice:
    """An object is listed before it is made, and until it has been destroyed: no interrupt leaves one unaccounted."""

    def __init__(self, handle: Handle, extensions: list[str]) -> None:
        self.handle, self.extensions = handle, extensions
        can_push = "VK_KHR_push_descriptor" in extensions
        self.push_descriptors: Any = self.function("vkCmdPushDescriptorSetWithTemplateKHR") if can_push else None
        self.samplers: dict[object, int] = {}  # see images.py
        self._objects: dict[object, list[_Object]] = {}  # by owner, in the order of their making
        self._destroyed: list[None] = []  # for `call_once`

    def function(self, name: str) -> Any:
        """One of an extension that is enabled."""
        return ffi.cast(f"PFN_{name}", lib.vkGetDeviceProcAddr(self.handle, name.encode()))

    def make(self, owner: object, kind: str, make: Callable[[Any], int], doing: str) -> Handle:
        """A Vk<kind> that lasts until `destroy(owner)`. `make` is given where to put it, and returns a VkResult."""
        place = ffi.new(f"Vk{kind}*")
        destroy = lib.vkFreeMemory if kind == "DeviceMemory" else getattr(lib, f"vkDestroy{kind}")
        self._objects.setdefault(owner, []).append(_Object(place, destroy, []))
        if (result := make(place)) < 0:
            place[0] = NULL  # a call that fails may leave anything there
        check(result, doing)
        return place[0]

    def create(self, owner: object, kind: str, info: Any) -> Handle:
        """As `make`, through vkCreate<kind>."""
        function = getattr(lib, name := f"vkCreate{kind}")
        return self.make(owner, kind, lambda place: function(self.handle, ffi.addressof(info), NULL, place), name)

    def destroy(self, owner: object) -> None:
        """Destroy what is left of an owner's objects. No pending command may use them."""
        for made in reversed(self._objects.get(owner, [])):
            call_once(made.destroyed, made.destroy, self.handle, made.place[0], NULL)
        self._objects.pop(owner, None)

    def close(self) -> None:
        """Wait, and destroy every object and the device."""
        if not self._destroyed:
            lib.vkDeviceWaitIdle(self.handle)
            for owner in reversed(list(self._objects)):
                self.destroy(owner)
            call_once(self._destroyed, lib.vkDestroyDevice, self.handle, NULL)
