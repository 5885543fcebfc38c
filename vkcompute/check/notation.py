"""Buffers, textures, constants, macros and sizes as they are written on a command line, or in a project file."""

import ast
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files, wording
from vkcompute.check._pixels import Pixels
from vkcompute.errors import ArgumentError
from vkcompute.runtime.array import dtype_of
from vkcompute.toolchain.sampler import Sampler

_KINDS = ("zeros", "ones", "arange", "random")
_WORDS = {"true": True, "false": False}
_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".ppm", ".pgm")
_SAMPLER_OPTIONS = ("filter", "address", "mip_filter", "border", "compare")
_TEXTURE_OPTIONS = ("format", "levels", *_SAMPLER_OPTIONS)
_LAST_OPTION = re.compile(r"(.+),\s*(\w+)=([\w/]+)", re.DOTALL)
_MOST_BYTES, _AT_ONCE = 4 << 30, 1 << 20
_HERE = Path()


def named(texts: list[str] | None, option: str, parse: Callable[[str, str], Any] | None = None) -> dict[str, Any]:
    """`parse` takes the text of a value, and what to call it. The default reads a buffer or a constant."""
    values: dict[str, Any] = {}
    for text in texts or []:
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals and value):
            raise ArgumentError(f"{option}: expected NAME=VALUE, got {text!r}")
        if name in values:
            raise ArgumentError(f"{option}: got two values for {name!r}")
        values[name] = (parse or _value)(value, f"{option} {name}")
    return values


def files_named(texts: list[str] | None, folder: Path = _HERE) -> list[Path]:
    """The arrays and image files among texts of the form NAME=VALUE."""
    paths = []
    for text in texts or []:
        value = text.partition("=")[2].strip()
        while found := _LAST_OPTION.fullmatch(value):
            value = found[1]
        if value.lower().endswith((".npy", *_IMAGE_ENDINGS)):
            paths.append(folder / files.path_of(value, text.partition("=")[0]))
    return paths


def data(text: str, what: str, folder: Path = _HERE) -> Any:
    """A buffer, a constant, or the path of an image file. Files are looked for from `folder`."""
    return folder / text if text.lower().endswith(_IMAGE_ENDINGS) else _value(text, what, folder)


def resource(text: str, what: str, folder: Path = _HERE) -> Any:
    """As `data`, or a texture or a sampler with its options, as in `photo.png,levels=all,address=repeat/clamp`."""
    options: dict[str, Any] = {}
    while found := _LAST_OPTION.fullmatch(text):
        text, name, value = found.groups()
        if name in options:
            raise ArgumentError(f"{what}: got two values for {name!r}")
        options[name] = value
    known = _SAMPLER_OPTIONS if text == "sampler" else _TEXTURE_OPTIONS
    for name in options.keys() - known:
        raise ArgumentError(f"{what}: no option {name!r}; {wording.choices(name, known)}")
    if text == "sampler":
        return _sampler(options, what)
    if not options:
        return data(text, what, folder)
    format_, levels = options.pop("format", None), options.pop("levels", "1")
    sampler = _sampler(options, what) if options else None
    levels = int(levels) if re.fullmatch("[0-9]{1,9}", levels) else levels
    return Pixels(data(text, what, folder), format=format_, levels=levels, sampler=sampler)


def _sampler(options: dict[str, Any], what: str) -> Sampler:
    try:
        return Sampler(address=tuple(options.pop("address", "clamp").split("/")), **options)
    except ArgumentError as error:
        raise ArgumentError(f"{what}: {str(error).removeprefix('Sampler: ')}") from None


def macros(defines: list[str] | None) -> dict[str, str | int]:
    return {name: value or 1 for name, _, value in (text.partition("=") for text in defines or [])}


def shape(text: str, what: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in re.split("[x×]", text)]
    if not all(re.fullmatch("0|[1-9][0-9]{0,18}", size) for size in sizes):
        raise ArgumentError(
            f"{what}: expected sizes such as 1024 or 640x480, without separators of thousands; got {text!r}"
        )
    return tuple(map(int, sizes))


def _value(text: str, what: str, folder: Path = _HERE) -> Any:
    if text.lower().endswith(".npy"):
        return files.read_array(folder / text)
    if text.count(":") == 2:
        return _made(text, what)
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return float(text) if text.lower().lstrip("+-") in ("inf", "nan") else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise ArgumentError(
            f"{what}: expected a .npy file, a buffer such as zeros:float32:1024, a number or a list; got {text!r:.80}"
        ) from None


def _made(text: str, what: str) -> np.ndarray:
    kind, dtype_name, sizes = text.split(":")
    if kind not in _KINDS:
        raise ArgumentError(f"{what}: no kind of buffer {kind!r}; {wording.choices(kind, _KINDS)}")
    dtype, dimensions = dtype_of(dtype_name, what), shape(sizes, what)
    if dtype.kind not in "iuf":
        raise ArgumentError(f"{what}: expected a dtype of integers or floats, got {dtype}; save others as .npy")
    if math.prod(filter(None, dimensions)) * dtype.itemsize > _MOST_BYTES or len(dimensions) > 8:
        raise ArgumentError(f"{what}: expected at most {wording.size(_MOST_BYTES)} and 8 axes, got {sizes} of {dtype}")
    if kind in ("zeros", "ones"):
        return np.full(dimensions, kind == "ones", dtype)
    rng = np.random.default_rng(zlib.crc32(what.encode()))  # the same on every run, and another for each name
    if kind == "random" and dtype.kind != "f":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dimensions, dtype, endpoint=True)
    values = np.empty(math.prod(dimensions), dtype)
    for start in range(0, len(values), _AT_ONCE):  # since they are made in 64 bits
        part = values[start : start + _AT_ONCE]
        part[:] = rng.random(len(part)) if kind == "random" else np.arange(start, start + len(part))
    return values.reshape(dimensions)
