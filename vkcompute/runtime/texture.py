"""Textures in a device's memory."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.base.arguments import whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from vkcompute.runtime import mip_levels, texture_shapes
from vkcompute.runtime.array import DLPACK_CUDA, Array, ArrayInput, Shape, Store, as_numpy, shape_of
from vkcompute.runtime.backend import Copy, TextureCopy
from vkcompute.runtime.planner import Slot
from vkcompute.runtime.varying import Varying
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS, Format
from vkcompute.toolchain.texture_layout import LEVEL_ALIGNMENT, TextureLayout

if TYPE_CHECKING:
    from vkcompute.runtime.device import Device

_BYTE = np.dtype(np.uint8)
_known_sampler = functools.cache(Sampler)


class Texture:
    """An image on a device, made by `Device.texture` or `empty_texture`, which shaders read, write and sample.

    Its memory returns to the device when it and its views are gone.
    """

    __slots__ = ("__weakref__", "_bytes", "_layout", "_shape")

    def __init__(self, bytes_: Array, layout: TextureLayout, shape: tuple[int, ...]) -> None:
        # An array stands for the memory, so that plans and recordings keep it as any other. Only the backend knows
        # how the texels lie in it, unless this is a texel buffer.
        self._bytes, self._layout, self._shape = bytes_, layout, shape

    @property
    def device(self) -> Device:
        return self._bytes.device

    @property
    def format(self) -> str:
        """GLSL's name for it, such as "rgba8"."""
        return self._layout.format

    @property
    def kind(self) -> str:
        """One of "1d", "2d", "3d", "cube", "1d_array", "2d_array", "cube_array" and "buffer"."""
        return self._layout.kind

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `numpy()`."""
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return FORMATS[self.format].dtype

    @property
    def levels(self) -> int:
        """How many mip levels it has, the first included."""
        return self._layout.levels

    @property
    def nbytes(self) -> int:
        return self._bytes.nbytes

    def __repr__(self) -> str:
        state = "freed" if self._bytes._store.owner is None else f"on {self.device.id}"
        levels = f" in {self.levels} levels" * (self.levels > 1)
        return f"<Texture {self.kind} {self._layout.shape} {self.format}{levels} {state}>"

    def sampled(
        self,
        sampler: Sampler | None = None,
        /,
        *,
        filter: str | None = None,
        address: str | tuple[str, ...] | None = None,
        mip_filter: str | None = None,
        border: str | None = None,
        compare: str | None = None,
    ) -> SampledTexture:
        """This texture together with a `Sampler`, or with one of these options, for GLSL's `sampler2D` and its like.

        Integers cannot be blended, so their filter is "nearest".
        """
        given = {"filter": filter, "address": address, "mip_filter": mip_filter, "border": border, "compare": compare}
        options = {name: value for name, value in given.items() if value is not None}
        if sampler is None:
            options.setdefault("filter", "linear" if FORMATS[self.format].reads_as == "float" else "nearest")
            is_plain = {str}.issuperset(map(type, options.values()))
            sampler = (_known_sampler if is_plain else Sampler)(**options)  # type: ignore[arg-type]
        elif options or not isinstance(sampler, Sampler):
            raise ArgumentTypeError(f"sampled: expected a Sampler, or else its options by name; got {sampler!r:.80}")
        return SampledTexture(self, sampler)

    def level(self, number: int) -> Texture:
        """A view of one mip level, as a texture of one level."""
        layout = self._layout.level(number := whole_number(number, 0, self.levels - 1, "level"))
        part = self._bytes._part(self._layout.offset_of(number), (layout.nbytes,), _BYTE)
        return Texture(part, layout, layout.shape + self._shape[len(layout.shape) :])

    def numpy(self) -> np.ndarray:
        """A copy of its first level on the host, made when all earlier calls on the device have ended."""
        self.device._stream.refuse_if_recording("read a texture")
        return self._as_array().numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ArgumentError("a texture on a device cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def write(self, pixels: ArrayInput | Texture | Varying) -> None:
        """Replace its first level, from the host or, without leaving the device, from an array or a texture."""
        source = _pixels(self.device, pixels, FORMATS[self.format], "write")
        size = texture_shapes.size_of_pixels(source.shape, source.dtype, FORMATS[self.format], self.kind, "write")
        if size != self._layout.shape:
            raise ArgumentError(f"write: expected shape {self._shape}, got {source.shape}")
        self.level(0)._copy(self.device.array(source), is_upload=True)

    def copy(self) -> Texture:
        """A new texture on the same device with the same content, in all its levels."""
        twin, packed = _empty(self.device, self._layout, self._shape, "copy"), self.device._empty((self.nbytes,), _BYTE)
        self._copy(packed, is_upload=False)
        twin._copy(packed, is_upload=True)
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Texture:
        return self.copy()

    def __reduce__(self) -> str:
        raise ArgumentTypeError("a texture on a device cannot be pickled; pickle its .numpy()")

    def free(self) -> None:
        """Give up the memory now, for the texture and its views. Pending calls and sequences still get their data."""
        self._bytes.free()

    def _as_array(self) -> Array:
        array = self.device._empty(self._shape, self.dtype)
        self.level(0)._copy(array, is_upload=False)
        return array

    def _copy(self, packed: Array, is_upload: bool, at_once: bool = False) -> None:
        """Copy all its levels from or to an array. `at_once` does that even in a recording, as an upload is."""
        if is_upload and packed._region.offset % LEVEL_ALIGNMENT:
            packed = packed.copy()
        stream, owners = self.device._stream, (self._bytes._owner(), packed._owner())
        regions = (packed._region, self._bytes._region) if is_upload else (self._bytes._region, packed._region)
        command = Copy(*regions) if self.kind == "buffer" else TextureCopy(*regions, self._layout, is_upload)
        if at_once and not stream.planner():
            self._bytes._touch()
            stream.use(lambda backend: backend.submit(command))
        else:
            stream.submit(command, owners)


@dataclass(frozen=True)
class SampledTexture:
    """What `Texture.sampled` gives."""

    texture: Texture
    sampler: Sampler


def storage_of(texture: Texture) -> tuple[Array, TextureLayout]:
    """For the exporting and checking tools: the array that stands for its memory, and its layout."""
    return texture._bytes, texture._layout


def empty_texture(device: Device, shape: Shape, format_name: str, kind: str | None, levels: int | str) -> Texture:
    format_ = texture_shapes.format_named(format_name, "empty_texture")
    layout = texture_shapes.layout_of(shape_of(shape, "empty_texture"), format_, kind, levels, "empty_texture")
    return _empty(device, layout, layout.shape + (format_.channels,) * (format_.channels > 1), "empty_texture")


def texture_from(
    device: Device, pixels: ArrayInput | Texture | Varying, format_name: str, kind: str | None, levels: int | str
) -> Texture:
    format_ = texture_shapes.format_named(format_name, "texture")
    kind = pixels.kind if kind is None and isinstance(pixels, Texture) else kind
    source = _pixels(device, pixels, format_, "texture")
    size = texture_shapes.size_of_pixels(source.shape, source.dtype, format_, kind, "texture")
    layout = texture_shapes.layout_of(size, format_, kind, levels, "texture")
    if isinstance(source, Array) and layout.levels > 1:
        raise ArgumentError(
            "texture: levels: are made only of pixels on the host; on the device, take an empty_texture with "
            "levels, and write each level(n)"
        )
    texture = _empty(device, layout, source.shape, "texture")
    if isinstance(source, Array):
        texture._copy(source, is_upload=True)
        return texture
    smaller = mip_levels.smaller_levels(source, layout) if layout.levels > 1 else ()
    for number, level in enumerate(itertools.chain([source], smaller)):
        texture.level(number)._copy(device.array(level), is_upload=True, at_once=True)
    return texture


def _pixels(device: Device, pixels: ArrayInput | Texture | Varying, format_: Format, what: str) -> Array | np.ndarray:
    """An array on this device, or one on the host for data that is there."""
    is_on_a_card = (
        hasattr(pixels, "__dlpack_device__")
        and not isinstance(pixels, Array)
        and pixels.__dlpack_device__()[0] == DLPACK_CUDA
    )
    if isinstance(pixels, Array | Texture | Varying) or is_on_a_card:
        return device.array(pixels)
    host = as_numpy(pixels, what)
    if format_.is_depth and host.dtype.kind == "f" and not np.all((host >= 0) & (host <= 1)):
        raise ArgumentError(f"{what}: {format_.name} holds depths from 0 to 1, got {host.min()} to {host.max()}")
    return host


def _empty(device: Device, layout: TextureLayout, shape: tuple[int, ...], what: str) -> Texture:
    stream = device._stream
    texture_shapes.check_limits(layout, device._info, what)
    if not stream.texture_uses(layout.format, layout.kind):
        raise UnsupportedError(f"{what}: {device.id} ({device.name}) has no {layout.kind} textures of {layout.format}")
    if layout.kind == "buffer":
        return Texture(device._empty((layout.nbytes,), _BYTE), layout, shape)
    owner, region = stream.reserve_texture(layout)
    store = Store(owner)
    if type(owner) is Slot and (planner := stream.planner()):
        planner.stores.append(store)
    return Texture(Array(device, store, region, (layout.nbytes,), _BYTE), layout, shape)
