"""Texture objects, over a texture's own memory or over a mirror, which is a mipmapped CUDA array.

They are made by the driver's own functions, since CuPy has no mip levels and no seamless cubes.
"""

import ctypes
import struct

from vkcompute.runtime.backend import Region, TextureCopy
from vkcompute.runtime.backends.cuda import api, pitched
from vkcompute.runtime.backends.texture_units import FETCHING, TextureUnits, View
from vkcompute.toolchain.sampler import FILTERS, Sampler
from vkcompute.toolchain.texels import FORMATS, KINDS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate.texture_state import PITCHED_KINDS

# The driver's structs, with zeros for the members that are not named here.
_ARRAY = struct.Struct("=3Q3I4x")  # CUDA_ARRAY3D_DESCRIPTOR: size, format, channels, flags
_PITCHED_RESOURCE = struct.Struct("=I4xQ2I3Q96x")  # CUDA_RESOURCE_DESC: type, pointer, format, channels, size, pitch
_MIPMAPPED_RESOURCE = struct.Struct("=I4xQ128x")  # likewise: type, array
# CUDA_TEXTURE_DESC: address modes, filter, flags, mip filter, last level, border
_READING = struct.Struct("=3I2I4xI8xf4f48x")
# CUDA_MEMCPY3D: the source's type, pointer, pitch and height; the target's type and array; the size
_COPY = struct.Struct("=32xI12xQ16x2Q32xI20xQ24x3Q")

_CHANNELS = {"uint8": 1, "uint16": 2, "int8": 8, "int16": 9, "float16": 0x10, "float32": 0x20}  # CUarray_format
_ADDRESSES = ("repeat", "clamp", "mirror", "border")  # CUaddress_mode
_BORDERS = {"transparent": (0, 0, 0, 0), "black": (0, 0, 0, 1), "white": (1, 1, 1, 1)}
_MIPMAPPED, _PITCHED = 1, 3  # CUresourcetype
_IN_MEMORY, _IN_ARRAY = 2, 3  # CUmemorytype
_LAYERED, _CUBE = 1, 4  # an array's flags
_NORMALIZED, _SRGB, _FULL_TRILINEAR, _SEAMLESS = 0x2, 0x10, 0x20, 0x40  # a texture object's flags
_REFUSALS = (1, 2, 801)  # an invalid value, such as too large a size; out of memory; not supported
_DEVICE_TO_DEVICE = 3


def _call(name: str, *arguments: object) -> None:
    if status := getattr(api.library(), name)(*arguments):
        raise api.failure(status, f"{name} failed with status {status}")


def _made(name: str, *arguments: object) -> ctypes.c_uint64 | None:
    """The handle that a function makes, or None if the driver refuses."""
    handle = ctypes.c_uint64()
    status = getattr(api.library(), name)(ctypes.byref(handle), *arguments)
    if status and status not in _REFUSALS:
        raise api.failure(status, f"{name} failed with status {status}")
    return None if status else handle


def _channels(layout: TextureLayout) -> tuple[int, int]:
    format_ = FORMATS[layout.format]
    return _CHANNELS[format_.dtype.name], format_.channels


def _levels(region: Region, layout: TextureLayout) -> list[pitched.Level]:
    """Those that a region of a texture's memory stands for."""
    return [region.memory.levels[region.offset + layout.offset_of(number)] for number in range(layout.levels)]


def address_of(region: Region) -> int:
    """Of a region that a launch binds, which may be mip levels of a texture."""
    memory, offset, _ = region
    return memory.pointer + (memory.levels[offset].offset if memory.levels else offset)


def copy(command: TextureCopy, stream: int) -> None:
    texture, packed = (command.target, command.source) if command.is_upload else (command.source, command.target)
    for number, level in enumerate(_levels(texture, command.layout)):
        stored = texture.memory.pointer + level.offset, level.pitch
        plain = address_of(packed) + command.layout.offset_of(number), level.row_bytes
        target, source = (stored, plain) if command.is_upload else (plain, stored)
        if level.pitch == level.row_bytes or level.rows == 1:
            api.runtime.memcpyAsync(target[0], source[0], level.row_bytes * level.rows, _DEVICE_TO_DEVICE, stream)
        else:
            api.runtime.memcpy2DAsync(*target, *source, level.row_bytes, level.rows, _DEVICE_TO_DEVICE, stream)


def refresh(view: View, stream: int) -> None:
    for number, level in enumerate(_levels(view.region, view.layout)):
        size, array = view.layout.level(number), ctypes.c_uint64()
        _call("cuMipmappedArrayGetLevel", ctypes.byref(array), view.mirror, number)
        source = _IN_MEMORY, view.region.memory.pointer + level.offset, level.pitch, size.height
        described = _COPY.pack(*source, _IN_ARRAY, array.value, level.row_bytes, size.height, size.depth)
        _call("cuMemcpy3DAsync_v2", described, ctypes.c_void_p(stream))


class CudaUnits(TextureUnits):
    """A 1D texture is given to the hardware as a 2D one of one row."""

    is_pitched = True

    def reads_in_place(self, layout: TextureLayout) -> bool:
        return layout.kind in PITCHED_KINDS and layout.levels == 1

    def can_mirror(self, layout: TextureLayout, sampler: Sampler) -> bool:
        return layout.kind != "buffer"

    def make_mirror(self, layout: TextureLayout) -> ctypes.c_uint64 | None:
        kind = KINDS[layout.kind]
        size = layout.width, layout.height, 0 if layout.kind in PITCHED_KINDS else layout.depth
        described = _ARRAY.pack(*size, *_channels(layout), _LAYERED * kind.is_array | _CUBE * kind.is_cube)
        return _made("cuMipmappedArrayCreate", described, layout.levels)

    def make_unit(self, view: View, sampler: Sampler | None) -> int | None:
        layout, how = view.layout, sampler or FETCHING
        if view.mirror:
            resource = _MIPMAPPED_RESOURCE.pack(_MIPMAPPED, view.mirror.value)
        else:
            size = layout.width, layout.height, view.region.memory.levels[view.region.offset].pitch
            resource = _PITCHED_RESOURCE.pack(_PITCHED, address_of(view.region), *_channels(layout), *size)
        flags = _FULL_TRILINEAR | _NORMALIZED * (sampler is not None) | _SEAMLESS * KINDS[layout.kind].is_cube
        flags |= _SRGB * (FORMATS[layout.format].encoding == "srgb")
        reading = _READING.pack(
            *map(_ADDRESSES.index, how.address),
            FILTERS.index(how.filter),
            flags,
            FILTERS.index(how.mip_filter),
            layout.levels - 1,
            *_BORDERS[how.border],
        )
        made = _made("cuTexObjectCreate", resource, reading, None)
        return None if made is None else made.value

    def destroy(self, view: View) -> None:
        for unit in view.units.values():
            if unit is not None:
                _call("cuTexObjectDestroy", ctypes.c_uint64(unit))
        if view.mirror:
            _call("cuMipmappedArrayDestroy", view.mirror)
