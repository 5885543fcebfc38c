"""What Pillow leaves out of PNG: 16-bit colour, and the chunks that say what the levels mean."""

import io
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import png
from PIL import Image

from vkcompute.formats.images import exif
from vkcompute.formats.images.picture import Picture

COLOUR_CHUNKS = (b"cICP", b"cHRM", b"gAMA", b"sRGB")

# Pillow keeps one byte of each sample, so it is asked for each in turn: pypng would take a minute for a photograph.
# By colour type, the unpackings whose results, interleaved, are the file's bytes.
_UNPACKINGS = {0: ("I;16",), 2: ("RGB;16B", "RGB;16L"), 4: ("RGBA",), 6: ("RGBA;16B", "RGBA;16L")}
_INCHES_A_METRE = 1 / 0.0254
_SRGB_CODES = bytes([1, 13])  # of its primaries and its curve
_SRGB_NUMBERS = {b"gAMA": [45455], b"cHRM": [31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000]}


def leading_chunks(file: BinaryIO) -> dict[bytes, bytes]:
    file.seek(0)
    chunks = {}
    for kind, data in png.Reader(file=file).chunks():
        if kind == b"IDAT":
            break
        chunks[kind] = data
    return chunks


def depth(chunks: dict[bytes, bytes]) -> int:
    return chunks[b"IHDR"][8]


def is_srgb(chunks: dict[bytes, bytes]) -> bool:
    """Whether these colour chunks say that, or nothing. They are tried in the order in which they override others."""
    if b"cICP" in chunks:
        return chunks[b"cICP"][:2] == _SRGB_CODES
    if b"sRGB" in chunks:
        return True
    stated = [(np.frombuffer(chunks[kind], ">u4"), usual) for kind, usual in _SRGB_NUMBERS.items() if kind in chunks]
    return all(len(got) == len(usual) and np.allclose(got, usual, atol=500) for got, usual in stated)


def transparent_colour(chunks: dict[bytes, bytes]) -> np.ndarray:
    """Levels of under 8 bits are stretched, as the pixels' are."""
    return np.frombuffer(chunks[b"tRNS"], ">u2") * (255 // (2 ** depth(chunks) - 1) or 1)


def read_deep(file: BinaryIO, chunks: dict[bytes, bytes]) -> np.ndarray:
    parts = []
    for unpacking in _UNPACKINGS[chunks[b"IHDR"][9]]:
        image: Any = Image.open(file, formats=["PNG"])
        image.tile = [tile._replace(args=unpacking) for tile in image.tile]
        parts.append(np.atleast_3d(np.asarray(image)))
    return np.stack(parts, axis=3).reshape(*parts[0].shape[:2], -1).view(">u2").astype(np.uint16)


def write(picture: Picture, path: Path) -> None:
    height, width, channels = picture.pixels.shape
    plain = io.BytesIO()
    if picture.pixels.dtype == np.uint8:
        Image.fromarray(picture.pixels[..., 0] if channels == 1 else picture.pixels).save(plain, "PNG")
    else:
        writer = png.Writer(width, height, greyscale=channels < 3, alpha=channels in (2, 4), bitdepth=16)
        writer.write_packed(plain, (row.astype(">u2").tobytes() for row in picture.pixels))
    described = dict(picture.png_chunks)
    if picture.profile:
        described[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(picture.profile)
    if picture.exif:
        described[b"eXIf"] = exif.to_bytes(picture.exif)
    if picture.dpi:
        described[b"pHYs"] = np.rint(np.multiply(picture.dpi, _INCHES_A_METRE)).astype(">u4").tobytes() + b"\1"
    header, *rest = png.Reader(bytes=plain.getvalue()).chunks()
    with path.open("wb") as file:
        png.write_chunks(file, [header, *described.items(), *rest])
