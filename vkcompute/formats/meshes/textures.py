"""Materials, and their textures: decoded, generated, and looked for where a model's file says that they are."""

import io
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base import files, wording
from vkcompute.base.libraries import decoding
from vkcompute.base.srgb import from_light
from vkcompute.errors import Error, FormatError, MissingFileError

Material = dict[str, Any]  # the keyword arguments of `vkc.render.Material`

LARGEST_TEXTURE = 16384  # pixels a side
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA")
_RANGES = {"specular": (0, 1), "shininess": (1, 10_000), "emission": (0, 1e6), "ior": (1, 10)}


def material(
    color: ArrayLike, texture: np.ndarray | None = None, alpha_texture: np.ndarray | None = None, **numbers: Any
) -> Material:
    """Its numbers are clipped to our ranges. Black under a texture or in clear glass means that no colour is used."""
    if not np.any(color) and (texture is not None or numbers.get("transparency", 0) >= 1):
        color = 1
    clipped = {name: np.clip(value, *_RANGES.get(name, (0, 1))) for name, value in (numbers | {"color": color}).items()}
    return clipped | {"texture": texture, "alpha_texture": alpha_texture}


def srgb(linear: np.ndarray) -> np.ndarray:
    """The bytes of linear colours."""
    encoded = from_light(np.nan_to_num(linear).clip(0, 1))
    return np.rint(255 * encoded).astype(np.uint8)


def grey(pixels: np.ndarray) -> np.ndarray:
    """The luminance of RGB bytes."""
    return _shared(np.rint(pixels @ np.array([0.2126, 0.7152, 0.0722], np.float32)))


def _shared(pixels: np.ndarray) -> np.ndarray:
    """As read-only bytes, which any number of materials can hold without a copy."""
    copy = np.array(pixels, np.uint8, order="C")
    copy.flags.writeable = False
    return copy


def checker(first: Sequence[float], second: Sequence[float], across: int, up: int) -> np.ndarray:
    """The first colour is at u = v = 0. A square has enough pixels for its edges to stay sharp when filtered."""
    squares = srgb(np.array([first, second]))[np.add.outer(np.arange(up)[::-1], np.arange(across)) % 2]
    height, width = np.clip([2048 // up, 2048 // across], 16, 128)
    return _shared(squares.repeat(height, axis=0).repeat(width, axis=1))


class Decoded(NamedTuple):
    color: np.ndarray
    alpha: np.ndarray | None  # None if no pixel is transparent

    def mask(self) -> np.ndarray:
        """As a map of opacity: its alpha or, without any, its grey."""
        return grey(self.color) if self.alpha is None else self.alpha


def decoded(data: bytes, name: Path, upright: bool = False) -> Decoded:
    """A model's coordinates refer to the pixels as they are stored, whatever orientation EXIF gives."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own
    with decoding(name, "an image"):
        try:
            image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            raise FormatError(f"{name}: not an image in {', '.join(_FORMATS)}, or a damaged one") from None
        if max(image.size) > LARGEST_TEXTURE:
            raise FormatError(f"{name}: has {image.width:,}×{image.height:,} pixels, over {LARGEST_TEXTURE:,} a side")
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            levels = np.asarray(image).astype(np.uint16)
            pixels = np.dstack([np.rint(levels * np.float32(255 / 65535)).astype(np.uint8)] * 3)
            alpha = np.where(levels == image.info.get("transparency", -1), np.uint8(0), np.uint8(255))
        elif image.mode.endswith(("A", "a")) or image.mode == "P" or "transparency" in image.info:
            pixels = np.asarray(image.convert("RGBA"))
            alpha = pixels[..., 3]
        else:
            pixels, alpha = np.asarray(image.convert("RGB")), None
    return Decoded(_shared(pixels[..., :3]), None if alpha is None or alpha.min() == 255 else _shared(alpha))


def photo(path: Path) -> np.ndarray:
    return decoded(files.read_bytes(path), path, upright=True).color


def photo_alpha(path: Path) -> np.ndarray:
    return decoded(files.read_bytes(path), path, upright=True).mask()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def find(folder: Path, name: str) -> Path:
    """A file that a model names, as Windows would find it, or else in the folder under its last name alone."""
    given = Path(name.replace("\\", "/"))
    for candidate in (given, Path(given.name)):
        path = folder
        for part in candidate.parts:
            if not os.path.exists(path / part) and os.path.isdir(path) and os.access(path, os.R_OK):
                part = min((each for each in os.listdir(path) if _folded(each) == _folded(part)), default=part)
            path /= part
        if os.path.isfile(path):
            return path
    raise MissingFileError(f"{folder / given}: no such file")


class Companions:
    """The files that a model names and can do without. What cannot be read is told in one warning."""

    def __init__(self, model: Path) -> None:
        self.model = model
        self.faults: dict[str, None] = {}
        self._images: dict[Path, Decoded | None] = {}
        self._masks: dict[tuple[int, str], np.ndarray] = {}

    def note(self, fault: object) -> None:
        self.faults[str(fault)] = None

    def texture(self, name: str, folder: Path | None = None) -> np.ndarray | None:
        image = self.image(name, folder=folder)
        return None if image is None else image.color

    def image(self, name: str, embedded: bytes | None = None, folder: Path | None = None) -> Decoded | None:
        folder = folder or self.model.parent
        if (key := folder / name) not in self._images:
            self._images[key] = None
            try:
                path = find(folder, name) if embedded is None else Path(name)
                self._images[key] = decoded(files.read_bytes(path) if embedded is None else embedded, path)
            except Error as error:
                self.note(error)
        return self._images[key]

    def opacity(self, image: Decoded | None, texture: np.ndarray | None, channel: str = "") -> np.ndarray | None:
        """An image as the map of opacity beside a material's texture, or else its `channel`: r, g, b, l or m.

        Where it is the texture itself, only its alpha can be meant.
        """
        if image is None:
            return None
        if channel == "m" or (not channel and image.color is texture):
            return image.alpha
        if (key := (id(image), channel)) not in self._masks:
            if channel in ("r", "g", "b"):
                self._masks[key] = _shared(image.color[..., "rgb".index(channel)])
            else:
                self._masks[key] = grey(image.color) if channel else image.mask()
        return self._masks[key]

    def warn(self) -> None:
        if faults := list(self.faults):
            more = f"; and {len(faults) - 5:,} more" if len(faults) > 5 else ""
            wording.warn(f"{self.model}: opened with parts missing: {'; '.join(faults[:5])}{more}", UserWarning)
