"""Samples in a Shapefile or in GeoJSON, through pyogrio.

GDAL passes over some faults of both, and refuses others without a cause, so each file is checked first.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import FileError, FormatError, MissingFileError
from vkcompute.formats.gis.source import Source
from vkcompute.formats.tables.syntax import MISSING

_NOTHING = re.compile(rf"\s*(?:{MISSING})?\s*")
# Well-known binary of a point, and of a multipoint with one member: its length -> where its coordinates start.
_STARTS = {21: 5, 29: 5, 30: 14, 38: 14}
_JSON_COPIES = 8  # of the file's size, as Python's objects
_SHAPES = ("multipoint", "linestring", "multilinestring", "polygon", "multipolygon", "geometrycollection")


def read(path: Path) -> Source:
    raw = require("pyogrio.raw", path)
    if re.search("[!\ud800-\udfff]", str(path.resolve())):  # pyogrio takes a ! for the end of an archive's name
        raise FileError(f"{path}: GDAL cannot open a path that has a ! in it, or is not UTF-8; rename or move the file")
    if is_shapefile := path.suffix.lower() == ".shp":
        _check_shapefile(path)
    else:
        _check_geojson(path)
    with decoding(path, "a Shapefile" if is_shapefile else "GeoJSON"):
        about, _, shapes, fields = raw.read(path.resolve())
    if shapes is None or not len(shapes):
        raise FormatError(f"{path}: has no points")
    coordinates = _coordinates(shapes, path)
    names = [*map(str, about["fields"]), *(f"geometry.{axis}" for axis in "xyz"[: len(coordinates)])]
    every = [*fields, *coordinates]
    return Source(
        path,
        names,
        [at for at, column in enumerate(every) if column.dtype.kind in "iuf"],
        lambda wanted: np.column_stack([_numbers(every[at], f"{path}: {names[at]}") for at in wanted]),
        lambda _: range(len(fields), len(every)),
        has_geometry=True,
        crs=about["crs"],
    )


def _check_shapefile(path: Path) -> None:
    """GDAL takes a lost table for one with no fields, and lost shapes for features with no geometry."""
    for ending in (".shx", ".dbf"):
        if not (path.with_suffix(ending).exists() or path.with_suffix(ending.upper()).exists()):
            raise MissingFileError(f"{path}: needs {path.with_suffix(ending).name} beside it, and there is none")
    with files.reading(path) as file:
        stated = 2 * int.from_bytes(file.read(28)[24:], "big")
    if path.stat().st_size < stated:
        raise FormatError(f"{path}: not a Shapefile, or cut short: it states a length of {stated:,} bytes")


def _check_geojson(path: Path) -> None:
    """Of a sequence of features, one on each line, only the first is parsed."""
    files.check_size(path, copies=_JSON_COPIES)
    text = files.read_text(path).replace("\x1e", " ", 1)
    with decoding(path, "GeoJSON"):
        top, _ = json.JSONDecoder(strict=False).raw_decode(text, len(text) - len(text.lstrip()))
    if _type(top) != "featurecollection" or not isinstance(top.get("features"), list):
        return
    for number, feature in enumerate(top["features"], 1):
        if (kind := feature.get("type") if isinstance(feature, dict) else None) != "Feature":
            raise FormatError(f"{path}: feature {number}: expected the type 'Feature', got {kind!r:.80}")
        if (shape := feature.get("geometry")) is not None and not _is_geometry(shape):
            raise FormatError(
                f"{path}: feature {number}: expected a 'Point' whose coordinates are numbers, got {shape!r:.120}"
            )


def _type(member: Any) -> str:
    return str(member.get("type")).lower() if isinstance(member, dict) else ""


def _is_geometry(shape: Any) -> bool:
    if _type(shape) != "point":
        return _type(shape) in _SHAPES
    numbers = shape.get("coordinates")
    return isinstance(numbers, list) and len(numbers) != 1 and all(type(each) in (int, float) for each in numbers)


def _coordinates(shapes: np.ndarray, path: Path) -> np.ndarray:
    """A row for each axis. A feature with no geometry gives NaN."""
    lengths = np.fromiter((len(shape or b"") for shape in shapes), int, len(shapes))
    found = np.full((3, len(shapes)), np.nan)
    for length in map(int, np.unique(lengths[lengths > 0])):
        chosen = np.flatnonzero(lengths == length)
        data = np.frombuffer(b"".join(shapes[chosen]), np.uint8).reshape(-1, length)
        if length not in _STARTS:
            raise FormatError(f"{path}: feature {chosen[0] + 1} is not one point; take the shapes' centroids first")
        numbers = data[:, _STARTS[length] :].copy().view("<f8")
        found[: numbers.shape[1], chosen] = numbers.T
    return found[:2] if np.isnan(found[2]).all() else found


def _numbers(column: np.ndarray, what: str) -> np.ndarray:
    """A field of text may hold numbers too."""
    if column.dtype.kind in "biuf":
        return column.astype(np.float64)
    numbers = np.full(len(column), np.nan)
    for at, text in enumerate(map(str, column)):
        try:
            numbers[at] = float(text)
        except ValueError:
            if not _NOTHING.fullmatch(text):
                raise FormatError(f"{what}: expected a number in feature {at + 1}, got {text!r:.80}") from None
    return numbers
