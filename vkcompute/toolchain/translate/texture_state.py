"""What a translated kernel is told of its textures: some of it when it is translated, and the rest at each launch."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from vkcompute.toolchain.sampler import ADDRESSES, BORDERS, COMPARISONS, FILTERS, Sampler
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.texture_layout import TextureLayout

TABLE_FIELDS = ("width", "height", "depth", "levels", "format")  # of each texture
PITCHED_KINDS = ("1d", "2d")
PITCHED_ROW_ALIGNMENT, PITCHED_LEVEL_ALIGNMENT = 32, 512  # bytes, as NVIDIA's hardware needs them
_ENCODINGS = ("float", "unorm", "snorm", "srgb", "int", "uint")


class HardwareUnit(NamedTuple):
    """A texture and a sampler that the device's own hardware samples with. Each is a parameter of the kernel."""

    texture: int  # its place in `Interface.texture_elements`
    sampler: Sampler | None  # None for fetching texels by their indices


class TextureState(NamedTuple):
    """What a translation may take for granted, so that the compiler leaves out the code for all else."""

    formats: tuple[str, ...]  # for each of `Interface.texture_elements`, as is the next
    have_mips: tuple[bool, ...]
    samplers: tuple[Sampler, ...]  # for each of `Interface.sampler_elements`
    units: tuple[HardwareUnit, ...] = ()
    is_pitched: bool = False  # textures of the PITCHED_KINDS are not packed, but have each row and level aligned
    is_inlined: bool = True  # see texture_calls.py


def format_word(name: str) -> int:
    """As textures.h takes it apart."""
    format_ = FORMATS[name]
    return _ENCODINGS.index(format_.encoding) | len(format_.bits) << 3 | format_.bits[0] << 6 | format_.nbytes << 13


def sampler_word(sampler: Sampler) -> int:
    """As textures.h takes it apart."""
    word = FILTERS.index(sampler.filter) | FILTERS.index(sampler.mip_filter) << 1
    for axis, address in enumerate(sampler.address):
        word |= ADDRESSES.index(address) << (2 + 2 * axis)
    return word | BORDERS.index(sampler.border) << 8 | COMPARISONS.index(sampler.compare or "never") << 10


def texture_table(layouts: Sequence[TextureLayout], samplers: Sequence[Sampler]) -> bytes:
    """The kernel's parameter with the TABLE_FIELDS of each texture, and then a word for each sampler."""
    words = [
        n for each in layouts for n in (each.width, each.height, each.depth, each.levels, format_word(each.format))
    ]
    words += map(sampler_word, samplers)
    return struct.pack(f"<{len(words)}I", *words)
