"""What makes a TIFF a raster of measurements: its georeferencing, its no-data, and GDAL's metadata.

The tags are copied as they are, so every CRS, transform and set of control points is kept without being understood.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from vkcompute.image._formats.ifd import Directory, Field

METADATA, NODATA = 42112, 42113
# The pixel scale, tiepoints, Intergraph's matrix, the transformation, the keys with their numbers and text, and RPCs.
_GEOREFERENCING = {33550, 33922, 33920, 34264, 34735, 34736, 34737, 50844}
TAGS = {*_GEOREFERENCING, METADATA, NODATA}


@dataclasses.dataclass(frozen=True)
class Raster:
    tags: Directory  # for a TIFF to be written with
    nodata: tuple[float, ...] = ()  # one value that marks a sample, or else one for each band that mark a pixel
    mask: Any = None  # rows of (H, W, 1), false for no-data
    alpha_band: int | None = None  # it is 0 for no-data

    @property
    def is_georeferenced(self) -> bool:
        return not _GEOREFERENCING.isdisjoint(self.tags)


def raster_of(tags: Directory, mask: Any, bands: int) -> Raster:
    """Without the statistics and the notes on compression, which would be stale."""
    tags = dict(tags)
    nodata = _text(tags, NODATA).replace(b",", b".").split()[:1]
    if (metadata := _metadata(tags)) is not None:
        for item in list(metadata):
            name = item.get("name", "")
            if name.upper().startswith("STATISTICS_") or item.get("domain") == "IMAGE_STRUCTURE":
                metadata.remove(item)
            elif name == "NODATA_VALUES" and len(values := (item.text or "").encode().split()) == bands:
                nodata = values
        tags[METADATA] = _field(metadata)
    return Raster(tags, tuple(map(_number, nodata)), mask)


def after_gain(raster: Raster, gain: float) -> Raster:
    """For samples filtered by taps that sum to `gain`. A value is sample × scale + offset, so the offset gains too."""
    if gain == 1 or (metadata := _metadata(raster.tags)) is None:
        return raster
    for item in metadata.iterfind("Item[@role='offset']"):
        item.text = repr(_number((item.text or "0").encode()) * gain)
    return dataclasses.replace(raster, tags=raster.tags | {METADATA: _field(metadata)})


def is_scaled(raster: Raster) -> bool:
    metadata = _metadata(raster.tags)
    return metadata is not None and any(item.get("role") in ("scale", "offset") for item in metadata)


def sidecar_notes(path: Path) -> tuple[str, ...]:
    """Of the files in which a GIS keeps what the image's own format does not."""
    ending = path.suffix.lower()
    worlds = (ending[:2] + ending[-1:] + "w", ending + "w", ".wld", ".prj")
    found = _beside(path, [*(path.stem + each for each in worlds), f"{path.name}.aux.xml", f"{path.name}.msk"])
    return (f"{path}: any georeferencing or no-data in {found} is neither used nor copied",) if found else ()


def stale_sidecar_notes(path: Path) -> tuple[str, ...]:
    """Of the statistics, overviews and mask of an older file that is written over."""
    found = _beside(path, [path.name + each for each in (".aux.xml", ".ovr", ".msk")])
    return (f"{path}: a GIS will still use {found}, left by an older file; delete or rebuild that",) if found else ()


def _beside(path: Path, names: list[str]) -> str:
    return ", ".join(name for name in names if os.path.isfile(path.parent / name))


def _text(tags: Directory, tag: int) -> bytes:
    return field.text.strip() if isinstance(field := tags.get(tag), Field) else b""


def _number(text: bytes) -> float:
    """Old Windows programs print NaN as 1.#QNAN or -1.#IND, and infinity as 1.#INF."""
    if b"#" in text:
        return float(text.replace(b"1.#", b"") if b"INF" in text else "nan")
    return float(text)


def _metadata(tags: Directory) -> ElementTree.Element | None:
    """As Latin-1, so that text in any encoding is written back byte for byte. What is not XML says nothing to GDAL."""
    try:
        return ElementTree.fromstring(_text(tags, METADATA).decode("latin-1"))
    except ElementTree.ParseError:
        return None


def _field(metadata: ElementTree.Element) -> Field:
    return Field.of_text(ElementTree.tostring(metadata, "unicode").encode("latin-1", "xmlcharrefreplace"))
