"""Reading NRRD, with its header attached or detached. pynrrd parses the fields, and `nrrd_data` reads the voxels."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vkcompute.base import files, wording
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import FormatError
from vkcompute.formats.volumes import nrrd_data
from vkcompute.formats.volumes.volume import Stored, check_shape

_SPATIAL = ("domain", "space", "none", "???")
_WORDS = ("type", "encoding", "endian")  # fields whose values come in any case too
_PER_AXIS = ("sizes", "kinds", "spacings", "space directions", "axis mins", "axis maxs", "centerings")
_LONGEST_LINE = 1 << 20


def read(path: Path, mapped: bool) -> Stored:
    nrrd = require("nrrd", path)
    with decoding(path, "an NRRD file"):
        with files.reading(path) as file:
            header = nrrd.read_header(_header_lines(file, path))
            is_listed = nrrd_data.LIST.fullmatch(_field(header, "data file", ""))
            listed = list(filter(None, iter(lambda: _next_line(file), None))) if is_listed else []
            start = file.tell()
        _check_fields(header, path)
        _check_vectors(header, path)
        sizes = header["sizes"].tolist()
        for kind, size in zip(header.get("kinds", ["domain"] * len(sizes)), sizes, strict=True):
            if size > 1 and kind.lower() not in _SPATIAL and (len(sizes) > 3 or kind.lower() not in ("list", "time")):
                raise FormatError(f"{path}: has an axis of {size} {kind!r} values; expected one number for each voxel")
        axes = [axis for axis, size in enumerate(sizes) if size != 1 or len(sizes) <= 3]
        check_shape(tuple(sizes[axis] for axis in axes), path)
        values = nrrd_data.read(_data(header, _dtype(nrrd, header, path), listed, start, path), mapped)
        affine = np.eye(4)
        spacings, first = _along_axes(header, axes)
        affine[:3, :3] = np.diag(spacings)
        if "space directions" in header:
            affine[:3, :3] = np.transpose([_direction(header, axis, path) for axis in axes])
        origin = header.get("space origin", first)[:3]
        affine[:3, 3] = first if np.isnan(origin).all() else origin
        return Stored(values.reshape([values.shape[axis] for axis in axes]), affine)


def _header_lines(file: BinaryIO, path: Path) -> Iterator[str]:
    """In the one spelling that pynrrd knows, which passes over any other.

    The file is left where the data starts, or the list of data files.
    """
    magic = files.text_of(file.readline(_LONGEST_LINE), path, "replace").strip()
    if "\r" in magic and magic.startswith("NRRD"):
        raise FormatError(f"{path}: its lines end in CR alone; save it with LF or CRLF")
    yield "NRRD0005" if magic in ("NRRD00.01", "NRRD0006") else magic  # the first and the latest, unknown to pynrrd
    while line := _next_line(file):
        name, colon, value = line.partition(":")
        if line.startswith("#") or value.startswith("="):  # a comment, or a key of the writer's own
            continue
        if not colon:
            raise FormatError(f"{path}: expected 'field: value' in its header, got {line!r:.80}")
        name = re.sub(r"^space(?=\w)", "space ", " ".join(name.lower().split()))
        if name in ("space directions", "space origin"):  # pynrrd parts vectors at every space
            value = re.sub(r"\([^()]*\)", lambda vector: "".join(vector[0].split()), value)
        yield f"{name}:{value.lower() if name in _WORDS else value}"
        if name in ("data file", "datafile") and nrrd_data.LIST.fullmatch(value.strip()):
            return


def _next_line(file: BinaryIO) -> str | None:
    line = file.readline(_LONGEST_LINE)
    return line.decode(errors="surrogateescape").strip() if line else None


def _field(header: dict[str, Any], name: str, default: Any) -> Any:
    """A name of two words may also be written as one."""
    return header.get(name, header.get(name.replace(" ", ""), default))


def _check_fields(header: dict[str, Any], path: Path) -> None:
    for name in ("dimension", "sizes", "type", "encoding"):
        if name not in header:
            raise FormatError(f"{path}: its header has no {name!r} field, or is cut short")
    for name in _PER_AXIS:
        if (found := _field(header, name, None)) is not None and len(found) != header["dimension"]:
            raise FormatError(f"{path}: {name}: expected one for each of {header['dimension']} axes, got {len(found)}")
    if header["encoding"] not in nrrd_data.ENCODINGS:
        raise FormatError(
            f"{path}: encoding {header['encoding']!r:.40}: {wording.choices(header['encoding'], nrrd_data.ENCODINGS)}"
        )
    for name, least in (("line skip", 0), ("byte skip", -1)):
        if _field(header, name, 0) < least:
            raise FormatError(f"{path}: {name}: expected {least} or more, got {_field(header, name, 0)}")


def _dtype(nrrd: Any, header: dict[str, Any], path: Path) -> np.dtype:
    try:
        dtype = nrrd.reader._determine_datatype({"type": header["type"], "encoding": "ascii"})
    except KeyError:
        dtype = np.dtype("V")
    if dtype.kind == "V":
        raise FormatError(f"{path}: type: expected one of NRRD's, such as short or float, got {header['type']!r:.40}")
    if dtype.itemsize == 1 or nrrd_data.ENCODINGS[header["encoding"]] == "text":
        return dtype
    if header.get("endian") not in ("little", "big"):
        raise FormatError(f"{path}: its type {header['type']!r} needs 'endian: little' or 'endian: big' in the header")
    return dtype.newbyteorder("<" if header["endian"] == "little" else ">")


def _data(header: dict[str, Any], dtype: np.dtype, listed: list[str], start: int, path: Path) -> nrrd_data.Data:
    """`start` is where the header ends."""
    sizes, byte_skip = tuple(header["sizes"].tolist()), _field(header, "byte skip", 0)
    if field := _field(header, "data file", ""):
        sources, start = nrrd_data.files_of(field, listed, sizes, byte_skip, path), 0
    elif path.suffix.lower() == ".nhdr" and start == path.stat().st_size:
        raise FormatError(f"{path}: has no 'data file' field, and no data follows its header")
    else:
        sources = [nrrd_data.DataFile(path, byte_skip)]
    encoding = nrrd_data.ENCODINGS[header["encoding"]]
    return nrrd_data.Data(path, sources, start, _field(header, "line skip", 0), encoding, dtype, sizes)


def _check_vectors(header: dict[str, Any], path: Path) -> None:
    space = header.get("space", "").lower()
    axes = header.get("space dimension", 4 if space.endswith(("time", "rast", "last", "lpst")) else 3)
    for name in ("space directions", "space origin"):
        if name in header and (count := np.shape(header[name])[-1]) > axes:
            raise FormatError(f"{path}: {name}: expected {axes} numbers with a decimal point in a vector, got {count}")
        if name in header and 0 < count < 3:
            raise FormatError(f"{path}: {name}: lies in a space of {count} dimensions; expected 3")


def _direction(header: dict[str, Any], axis: int, path: Path) -> np.ndarray:
    vector = header["space directions"][axis]
    if vector is None or np.isnan(vector).all():
        raise FormatError(f"{path}: axis {axis + 1} has no direction in space; expected three axes that have one")
    return vector[:3]


def _along_axes(header: dict[str, Any], axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The spacings and the first sample's place. An axis ends at a node's sample, and half a step past a cell's."""
    unknown = np.full(header["dimension"], np.nan)
    spacings, low, high = (_field(header, name, unknown)[axes] for name in ("spacings", "axis mins", "axis maxs"))
    centers = header.get("centerings") or header.get("centers", "").split() or ["cell"] * len(unknown)
    margin = np.array([0 if centers[axis].lower() == "node" else 0.5 for axis in axes])
    steps = header["sizes"][axes] - 1 + 2 * margin
    spacings = np.where(np.isnan(spacings), (high - low) / steps, spacings)
    spacings[np.isnan(spacings)] = 1
    first = np.where(np.isnan(low), high - steps * spacings, low) + margin * spacings
    return spacings, np.where(np.isnan(first), 0, first)
