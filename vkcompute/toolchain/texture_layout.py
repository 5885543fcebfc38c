"""The size of a texture, and where its texels lie when they are packed as a buffer holds them."""

from typing import NamedTuple

from vkcompute.base.integers import round_up
from vkcompute.toolchain.texels import FORMATS, KINDS

LEVEL_ALIGNMENT = 16  # bytes; translate/textures.h states it too


class TextureLayout(NamedTuple):
    """Packed, the mip levels follow one another, each aligned. A level is C-contiguous: (depth, height, width)."""

    format: str
    kind: str
    width: int
    height: int = 1
    depth: int = 1  # of a 3D texture; of any other, its layers, of which a cube has six
    levels: int = 1

    @property
    def most_levels(self) -> int:
        """Those that there are down to one texel."""
        longest = max(self.width, self.height, self.depth if self.kind == "3d" else 1)
        return 1 if self.kind == "buffer" else longest.bit_length()

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its first level in NumPy, without the channels."""
        kind = KINDS[self.kind]
        plane = (self.depth, self.height, self.width)[3 - kind.axes :]
        if kind.is_cube:
            return (self.depth // 6, 6, *plane) if kind.is_array else (6, *plane)
        return (self.depth, *plane) if kind.is_array else plane

    @property
    def level_bytes(self) -> int:
        """Of its first level."""
        return self.width * self.height * self.depth * FORMATS[self.format].nbytes

    @property
    def nbytes(self) -> int:
        return self.offset_of(self.levels - 1) + self.level(self.levels - 1).level_bytes

    def level(self, number: int) -> "TextureLayout":
        """That of one level alone."""
        width, height, depth = (max(1, size >> number) for size in (self.width, self.height, self.depth))
        return TextureLayout(self.format, self.kind, width, height, depth if self.kind == "3d" else self.depth)

    def offset_of(self, level: int) -> int:
        return sum(round_up(self.level(each).level_bytes, LEVEL_ALIGNMENT) for each in range(level))

    def level_at(self, offset: int) -> int:
        """The one that starts there."""
        return next(level for level in range(self.levels) if self.offset_of(level) == offset)
