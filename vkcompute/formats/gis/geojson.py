"""The faults of a GeoJSON file that GDAL would pass over, or refuse without a cause."""

import json
from pathlib import Path
from typing import Any

from vkcompute.base import files
from vkcompute.base.libraries import decoding
from vkcompute.errors import FormatError

_COPIES = 8  # of the file's size, as Python's objects
_SHAPES = ("multipoint", "linestring", "multilinestring", "polygon", "multipolygon", "geometrycollection")


def check(path: Path) -> None:
    """Of a sequence of features, one on each line, only the first is parsed."""
    files.check_size(path, copies=_COPIES)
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
