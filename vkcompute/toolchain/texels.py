"""The kinds of texture, and the formats of their texels by GLSL's names."""

from typing import Literal, NamedTuple

import numpy as np

Encoding = Literal["float", "unorm", "snorm", "srgb", "int", "uint"]


class Kind(NamedTuple):
    axes: int  # of one layer or face
    is_array: bool = False
    is_cube: bool = False
    glsl: str = ""  # what follows "sampler" or "image" in the name of its type

    @property
    def numpy_axes(self) -> int:
        """With those of layers and faces, and without that of channels."""
        return self.axes + self.is_array + self.is_cube


KINDS = {
    "1d": Kind(1, glsl="1D"),
    "2d": Kind(2, glsl="2D"),
    "3d": Kind(3, glsl="3D"),
    "cube": Kind(2, is_cube=True, glsl="Cube"),
    "1d_array": Kind(1, is_array=True, glsl="1DArray"),
    "2d_array": Kind(2, is_array=True, glsl="2DArray"),
    "cube_array": Kind(2, is_array=True, is_cube=True, glsl="CubeArray"),
    "buffer": Kind(1, glsl="Buffer"),
}


def size_limit(kind: str) -> str:
    """The field of `vkc.Limits` that bounds the texels along an axis."""
    if KINDS[kind].is_cube:
        return "texture_size_cube"
    return {"3d": "texture_size_3d", "buffer": "texel_buffer_size"}.get(kind, "texture_size")


class Format(NamedTuple):
    name: str
    bits: tuple[int, ...]  # of each channel, from the lowest bits up
    encoding: Encoding
    spirv: int  # its number there, or 0 if a storage image cannot have it
    vulkan: int  # its VkFormat

    @property
    def nbytes(self) -> int:
        return sum(self.bits) // 8

    @property
    def is_packed(self) -> bool:
        """Whether its channels share one 32-bit word."""
        return self.bits[0] % 8 != 0

    @property
    def shifts(self) -> np.ndarray:
        """The lowest bit of each channel in a packed texel."""
        return np.cumsum((0, *self.bits[:-1]), dtype=np.uint32)

    @property
    def is_depth(self) -> bool:
        return self.name.startswith("depth")

    @property
    def dtype(self) -> np.dtype:
        """Of a channel as NumPy holds it, or of the word of a packed texel."""
        if self.is_packed:
            return np.dtype(np.uint32)
        kind = {"float": "float", "snorm": "int", "int": "int"}.get(self.encoding, "uint")
        return np.dtype(f"{kind}{self.bits[0]}")

    @property
    def channels(self) -> int:
        """In NumPy, where a packed texel has one."""
        return 1 if self.is_packed else len(self.bits)

    @property
    def reads_as(self) -> str:
        """The kind of number that a shader sees: "float", "int" or "uint"."""
        return self.encoding if self.encoding in ("int", "uint") else "float"


def _family(
    suffix: str, bits: int, encoding: Encoding, spirv: tuple[int, ...], vulkan: tuple[int, ...]
) -> list[Format]:
    """The formats of one, two and four channels."""
    channels = zip(("r", "rg", "rgba"), spirv, vulkan, strict=True)
    return [Format(f"{name}{bits}{suffix}", (bits,) * len(name), encoding, *numbers) for name, *numbers in channels]


_ALL = [
    *_family("", 8, "unorm", (15, 13, 4), (9, 16, 37)),
    *_family("", 16, "unorm", (14, 12, 10), (70, 77, 91)),
    *_family("_snorm", 8, "snorm", (20, 18, 5), (10, 17, 38)),
    *_family("_snorm", 16, "snorm", (19, 17, 16), (71, 78, 92)),
    *_family("f", 16, "float", (9, 7, 2), (76, 83, 97)),
    *_family("f", 32, "float", (3, 6, 1), (100, 103, 109)),
    *_family("i", 8, "int", (29, 27, 23), (14, 21, 42)),
    *_family("i", 16, "int", (28, 26, 22), (75, 82, 96)),
    *_family("i", 32, "int", (24, 25, 21), (99, 102, 108)),
    *_family("ui", 8, "uint", (39, 37, 32), (13, 20, 41)),
    *_family("ui", 16, "uint", (38, 36, 31), (74, 81, 95)),
    *_family("ui", 32, "uint", (33, 35, 30), (98, 101, 107)),
    Format("r64i", (64,), "int", 41, 111),
    Format("r64ui", (64,), "uint", 40, 110),
    Format("rgb10_a2", (10, 10, 10, 2), "unorm", 11, 64),
    Format("rgb10_a2ui", (10, 10, 10, 2), "uint", 34, 68),
    Format("r11f_g11f_b10f", (11, 11, 10), "float", 8, 122),
    Format("srgb8_alpha8", (8, 8, 8, 8), "srgb", 0, 43),
    Format("depth16", (16,), "unorm", 0, 124),
    Format("depth32f", (32,), "float", 0, 126),
]
FORMATS = {each.name: each for each in _ALL}
BY_SPIRV = {each.spirv: each for each in _ALL if each.spirv}
