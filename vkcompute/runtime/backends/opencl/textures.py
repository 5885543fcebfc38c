"""OpenCL's images, as mirrors of textures."""

from collections.abc import Callable
from typing import Any

from vkcompute.runtime.backends.opencl import api
from vkcompute.runtime.backends.texture_units import Step, TextureUnits, View
from vkcompute.runtime.info import DeviceInfo
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS, KINDS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate.texture_library import hardware_kind

_KINDS = ("1d", "2d", "3d", "1d_array", "2d_array")
_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_SRGBA = 0x10C1  # the order that OpenCL 2.0 added, which a driver may refuse
_CHANNELS = {"uint8": "UNORM_INT8", "uint16": "UNORM_INT16", "int8": "SNORM_INT8", "int16": "SNORM_INT16"}
_CHANNELS |= {"float16": "HALF_FLOAT", "float32": "FLOAT"}


def refresh(queue: Any, view: View) -> None:
    (slab, offset, _), layout = view.region, view.layout
    size = layout.width, layout.height, layout.depth
    api.cl.enqueue_copy(queue, view.mirror, slab.buffer, offset=offset, origin=(0, 0, 0), region=size)


class OpenclUnits(TextureUnits):
    def __init__(self, info: DeviceInfo, enqueue: Callable[[Step], None], queue: Any, has_hardware: bool) -> None:
        super().__init__(info, enqueue)
        self._queue, self.has_hardware = queue, has_hardware

    def reads_in_place(self, layout: TextureLayout) -> bool:
        return False

    def can_mirror(self, layout: TextureLayout, sampler: Sampler) -> bool:
        """OpenCL 1.2 has no cubes or mip levels, one mode of addressing for all axes, and a border of zeros."""
        if not self.has_hardware or layout.kind not in _KINDS or layout.levels > 1:
            return False
        format_, addresses = FORMATS[layout.format], set(sampler.address[: KINDS[layout.kind].axes])
        is_zeros = sampler.border == "transparent" or (sampler.border == "black" and format_.channels < 4)
        return len(addresses) == 1 and (is_zeros or "border" not in addresses)

    def make_mirror(self, layout: TextureLayout) -> Any:
        cl, format_, kind = api.cl, FORMATS[layout.format], hardware_kind(layout.kind)
        order = _SRGBA if format_.encoding == "srgb" else getattr(cl.channel_order, _ORDERS[format_.channels])
        image_format = cl.ImageFormat(order, getattr(cl.channel_type, _CHANNELS[format_.dtype.name]))
        size = (layout.width, layout.height, layout.depth)[: 2 if kind == "2d" else 3]
        create = getattr(cl, "create_image", cl.Image)  # as pyopencl called it before 2024.3
        try:
            image = create(self._queue.context, cl.mem_flags.READ_ONLY, image_format, size, is_array=kind == "2d_array")
            cl.enqueue_migrate_mem_objects(self._queue, [image])  # drivers find the memory at its first use
        except cl.Error:
            return None
        return image

    def make_unit(self, view: View, sampler: Sampler | None) -> Any:
        """The sampler is part of the kernel's code."""
        return view.mirror

    def destroy(self, view: View) -> None:
        if view.mirror:
            view.mirror.release()
