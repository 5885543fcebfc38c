"""Where a texture's texels lie on a CUDA device.

A 1D or 2D texture has each row and each mip level aligned, so that the texture hardware can read any level in place.
Any other is packed.
"""

import functools
from typing import NamedTuple

from vkcompute.base.integers import round_up
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.texture_layout import TextureLayout
from vkcompute.toolchain.translate.texture_state import PITCHED_KINDS, PITCHED_LEVEL_ALIGNMENT, PITCHED_ROW_ALIGNMENT


class Level(NamedTuple):
    """All in bytes, but for the rows."""

    offset: int
    row_bytes: int
    pitch: int  # from the start of a row to that of the next
    rows: int  # of all slices or layers

    @property
    def end(self) -> int:
        return self.offset + self.pitch * self.rows


@functools.lru_cache(maxsize=256)
def levels_of(layout: TextureLayout) -> dict[int, Level]:
    """By where each would start if the texture were packed, which is how a region names it."""
    is_pitched, levels, offset = layout.kind in PITCHED_KINDS, {}, 0
    for number in range(layout.levels):
        level, packed = layout.level(number), layout.offset_of(number)
        row_bytes = level.width * FORMATS[layout.format].nbytes
        pitch = round_up(row_bytes, PITCHED_ROW_ALIGNMENT) if is_pitched else row_bytes
        levels[packed] = Level(offset if is_pitched else packed, row_bytes, pitch, level.height * level.depth)
        offset = round_up(levels[packed].end, PITCHED_LEVEL_ALIGNMENT)
    return levels


def stored_bytes(layout: TextureLayout) -> int:
    return max(level.end for level in levels_of(layout).values())
