"""Reading NRRD, with its header attached or detached, through pynrrd."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vkcompute import _files
from vkcompute._formats import decoding, require
from vkcompute.errors import FormatError
from vkcompute.mesh._formats.volume import Stored, check_fits, check_shape

_SPATIAL = ("domain", "space", "none", "???")
_WORDS = ("type", "encoding", "endian")  # fields whose values come in any case too
_LONGEST_LINE = 1 << 20


def read(path: Path, mapped: bool) -> Stored:
    nrrd = require("nrrd", path)
    with decoding(path, "an NRRD file"):
        with path.open("rb") as file:
            header = nrrd.read_header(_header_lines(file, path))
            _check_vectors(header, path)
            if (values := _map(nrrd, header, path, file.tell()) if mapped else None) is None:
                if "sizes" in header and "type" in header:
                    check_fits(
                        math.prod(header["sizes"].tolist()) * nrrd.reader._determine_datatype(header).itemsize, path
                    )
                values = nrrd.read_data(header, file, str(path))
        kinds = header.get("kinds", ["domain"] * values.ndim)
        for kind, size in zip(kinds, values.shape, strict=True):
            if size > 1 and kind.lower() not in _SPATIAL and (values.ndim > 3 or kind.lower() not in ("list", "time")):
                raise FormatError(f"{path}: has an axis of {size} {kind!r} values; expected one number for each voxel")
        axes = [axis for axis, size in enumerate(values.shape) if size > 1 or values.ndim <= 3]
        check_shape(tuple(values.shape[axis] for axis in axes), path)
        affine = np.eye(4)
        spacings, first = _along_axes(header, axes)
        affine[:3, :3] = np.diag(spacings)
        if "space directions" in header:
            affine[:3, :3] = np.transpose([header["space directions"][axis][:3] for axis in axes])
        affine[:3, 3] = header.get("space origin", first)[:3]
        return Stored(values.reshape([values.shape[axis] for axis in axes]), affine)


def _header_lines(file: BinaryIO, path: Path) -> Iterator[str]:
    """In the one spelling that pynrrd knows, which passes over any other. The file is left where the data starts."""
    magic = _files.text_of(file.readline(_LONGEST_LINE), path, "replace").strip()
    if "\r" in magic and magic.startswith("NRRD"):
        raise FormatError(f"{path}: its lines end in CR alone; save it with LF or CRLF")
    yield magic
    while line := file.readline(_LONGEST_LINE).decode(errors="surrogateescape").strip():
        name, colon, value = line.partition(":")
        if line.startswith("#") or value.startswith("="):  # a comment, or a key of the writer's own
            continue
        if not colon:
            raise FormatError(f"{path}: expected 'field: value' in its header, got {line!r:.80}")
        name = re.sub(r"^space(?=\w)", "space ", " ".join(name.lower().split()))
        yield f"{name}:{value.lower() if name in _WORDS else value}"


def _check_vectors(header: dict[str, Any], path: Path) -> None:
    space = header.get("space", "").lower()
    axes = header.get("space dimension", 4 if space.endswith(("time", "rast", "last", "lpst")) else 3)
    for name in ("space directions", "space origin"):
        if name in header and (count := np.shape(header[name])[-1]) > axes:
            raise FormatError(f"{path}: {name}: expected {axes} numbers with a decimal point in a vector, got {count}")


def _map(nrrd: Any, header: dict[str, Any], path: Path, start: int) -> np.ndarray | None:
    """None unless the data is raw, and as long as the header says."""
    fields = {name.replace(" ", ""): value for name, value in header.items()}
    if fields.get("encoding") != "raw" or fields.get("lineskip") or not {"sizes", "type"} <= fields.keys():
        return None
    if "datafile" in fields:
        path, start = path.parent / fields["datafile"], 0
    dtype, shape, skip = nrrd.reader._determine_datatype(header), fields["sizes"].tolist(), fields.get("byteskip", 0)
    offset = path.stat().st_size - math.prod(shape) * dtype.itemsize
    is_whole = offset >= start if skip == -1 else offset == start + skip
    return np.memmap(path, dtype, "r", offset, tuple(shape), "F") if is_whole and min(shape) > 0 else None


def _along_axes(header: dict[str, Any], axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The spacings and the first sample's place. An axis ends at a node's sample, and half a step past a cell's."""
    unknown = np.full(header["dimension"], np.nan)
    spacings, low, high = (
        header.get(name, header.get(name.replace(" ", ""), unknown))[axes]
        for name in ("spacings", "axis mins", "axis maxs")
    )
    centers = header.get("centerings") or header.get("centers", "").split() or ["cell"] * len(unknown)
    margin = np.array([0 if centers[axis].lower() == "node" else 0.5 for axis in axes])
    steps = header["sizes"][axes] - 1 + 2 * margin
    spacings = np.where(np.isnan(spacings), (high - low) / steps, spacings)
    spacings[np.isnan(spacings)] = 1
    first = np.where(np.isnan(low), high - steps * spacings, low) + margin * spacings
    return spacings, np.where(np.isnan(first), 0, first)
