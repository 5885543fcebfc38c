"""Textures: decoded, generated, and looked for where a model's file says that they are."""

import io
import os
import unicodedata
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from vkcompute.base import files
from vkcompute.base.libraries import decoding
from vkcompute.errors import Error, FormatError, MissingFileError
from vkcompute.render._fields import Triple
from vkcompute.render._model import _LARGEST_TEXTURE, Material

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA")


def srgb(linear: np.ndarray) -> np.ndarray:
    """The bytes of linear colours."""
    linear = np.nan_to_num(linear).clip(0, 1)
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


def checker(first: Triple, second: Triple, across: int, up: int) -> np.ndarray:
    """The first colour is at u = v = 0. A square has enough pixels for its edges to stay sharp when filtered."""
    squares = srgb(np.array([first, second]))[np.add.outer(np.arange(up)[::-1], np.arange(across)) % 2]
    height, width = np.clip([2048 // up, 2048 // across], 16, 128)
    return Material(texture=squares.repeat(height, axis=0).repeat(width, axis=1)).texture


class Decoded(NamedTuple):
    color: np.ndarray
    alpha: np.ndarray | None  # None if no pixel is transparent

    def mask(self) -> np.ndarray:
        """As a map of opacity: its alpha or, without any, its grey."""
        return Material(alpha_texture=self.color).alpha_texture if self.alpha is None else self.alpha


def decoded(data: bytes, name: Path, upright: bool = False) -> Decoded:
    """A model's coordinates refer to the pixels as they are stored, whatever orientation EXIF gives."""
    Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own
    with decoding(name, "an image"):
        try:
            image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            raise FormatError(f"{name}: not an image in {', '.join(_FORMATS)}, or a damaged one") from None
        if max(image.size) > _LARGEST_TEXTURE:
            raise FormatError(f"{name}: has {image.width:,}×{image.height:,} pixels, over {_LARGEST_TEXTURE:,} a side")
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            pixels = np.asarray(image).astype(np.uint16)
            alpha = np.where(pixels == image.info.get("transparency", -1), np.uint8(0), np.uint8(255))
        elif image.mode.endswith(("A", "a")) or image.mode == "P" or "transparency" in image.info:
            pixels = np.asarray(image.convert("RGBA"))
            alpha = pixels[..., 3]
        else:
            pixels, alpha = np.asarray(image.convert("RGB")), None
    both = Material(texture=pixels, alpha_texture=None if alpha is None or alpha.min() == 255 else alpha)
    return Decoded(both.texture, both.alpha_texture)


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

    def texture(self, name: str, embedded: bytes | None = None, folder: Path | None = None) -> np.ndarray | None:
        image = self.image(name, embedded, folder)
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
            pixels = image.color[..., "rgb".index(channel)] if channel in ("r", "g", "b") else image.color
            self._masks[key] = Material(alpha_texture=pixels).alpha_texture if channel else image.mask()
        return self._masks[key]

    def warn(self) -> None:
        if faults := list(self.faults):
            more = f"; and {len(faults) - 5:,} more" if len(faults) > 5 else ""
            warnings.warn(f"{self.model}: opened with parts missing: {'; '.join(faults[:5])}{more}", stacklevel=4)
