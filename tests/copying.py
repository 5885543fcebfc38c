"""Queues for copying, on a Vulkan driver that has none."""

from vkcompute.runtime.backends.vulkan import instance


def with_copy_queues(device, count, monkeypatch):
    """Before the device is opened. Its one queue stands in for those that it lacks."""
    if device.api == "vulkan":
        physical = next(each for each in instance.physical_devices() if each.info.id == device.id)
        monkeypatch.setattr(physical, "copy_queues", (physical.copy_queues or [(physical.family, 0)] * 2)[:count])
