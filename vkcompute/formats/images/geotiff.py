"""What makes a TIFF a raster of measurements: its georeferencing, its no-data, and GDAL's metadata.

The tags are copied as they are, so every CRS, transform and set of control points is kept without being understood.
"""

import dataclasses
from typing import Any
from xml.etree import ElementTree

from vkcompute.formats.images.ifd import Directory, Field

METADATA, NODATA = 42112, 42113
# The pixel scale, tiepoints, Intergraph's matrix, the transformation, and the keys with their numbers and text.
PLACING = {33550, 33922, 33920, 34264, 34735, 34736, 34737}
_RPCS = 50844
_GEOREFERENCING = {*PLACING, _RPCS}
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
    is_stated = b"None" not in nodata  # as a script prints the lack of a value
    return Raster(tags, tuple(map(_number, nodata)) if is_stated else (), mask)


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


def with_metadata_of(newer: Directory, tags: Directory) -> Directory:
    """The tags, with each item of the newer ones' metadata added, or in place of their own."""
    if (added := _metadata(newer)) is None:
        return tags
    own = _metadata(tags)
    items = {frozenset(item.items()): item for item in (*(() if own is None else own), *added)}
    added[:] = items.values()
    return tags | {METADATA: _field(added)}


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
