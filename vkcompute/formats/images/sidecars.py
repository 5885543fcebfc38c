"""The files beside an image in which a GIS keeps its georeferencing and no-data.

Those of a TIFF become GeoTIFF tags, so that OUT needs no such files. GDAL reads them, and writes the tags.
"""

import io
import os
from pathlib import Path
from typing import Any

from vkcompute.base import files
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import FormatError, UnavailableError
from vkcompute.formats.images import geotiff, ifd
from vkcompute.formats.images.ifd import Directory

_PLACE = ("crs", "transform", "gcps")
_BAND_MEANINGS = ("scales", "offsets", "units", "descriptions")


def mask_file(path: Path) -> Path | None:
    return next(iter(_beside(path, path.name, [".msk"])), None)


def unread_notes(path: Path) -> tuple[str, ...]:
    """For an image that is not a TIFF."""
    found = _describing(path) + _beside(path, path.name, [".msk"])
    return (_unread(path, found),) if found else ()


def stale_notes(path: Path) -> tuple[str, ...]:
    """Of the statistics, overviews and mask of an older file that is written over."""
    found = _names(_beside(path, path.name, [".aux.xml", ".ovr", ".msk"]))
    return (f"{path}: a GIS will still use {found}, left by an older file; delete or rebuild that",) if found else ()


def merged(path: Path, tags: Directory) -> tuple[Directory, tuple[str, ...]]:
    """A TIFF's raster tags, with what the files beside it add or override, and notes of what is lost."""
    if not (found := _describing(path)):
        return tags, ()
    try:
        return _merged_by_gdal(path, found, tags)
    except (FormatError, UnavailableError) as error:
        return tags, (f"{_unread(path, found)}; {error}",)


def _merged_by_gdal(path: Path, found: list[Path], tags: Directory) -> tuple[Directory, tuple[str, ...]]:
    rasterio = require("rasterio", _names(found))
    with decoding(_names(found), "what GDAL reads"), rasterio.Env():
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):  # which hides those files
            own = _description(rasterio, path)
        whole = _description(rasterio, path)
        if whole["transform"] and not whole["crs"] and (projection := _beside(path, path.stem, [".prj"])):
            whole["crs"] = rasterio.CRS.from_wkt(files.read_text(projection[0]).strip())
        if whole == own:
            return tags, ()
        made, holds_crs = _as_tags(rasterio, whole)
    if any(whole[name] != own[name] for name in _PLACE):
        tags = {tag: field for tag, field in tags.items() if tag not in geotiff.PLACING}
        tags |= {tag: field for tag, field in made.items() if tag in geotiff.PLACING}
    if geotiff.NODATA in made:
        tags = tags | {geotiff.NODATA: made[geotiff.NODATA]}
    lost = f"{path}: GeoTIFF's keys cannot hold the CRS in {_names(found)}; copy that beside the output, under its name"
    return geotiff.with_metadata_of(made, tags), () if holds_crs or whole["crs"] == own["crs"] else (lost,)


def _description(rasterio: Any, path: Path) -> dict[str, Any]:
    with rasterio.open(path.absolute(), driver="GTiff") as dataset:
        if len(set(map(repr, dataset.nodatavals))) > 1:
            raise FormatError("the bands have different no-data values, and a GeoTIFF holds one")
        points, points_crs = dataset.gcps
        return {
            "crs": dataset.crs or points_crs,
            "transform": None if dataset.transform.is_identity else dataset.transform,
            "gcps": [(point.row, point.col, point.x, point.y, point.z) for point in points],
            "nodata": None if dataset.nodata is None else repr(dataset.nodata),  # as text, since NaN equals nothing
            **{name: getattr(dataset, name) for name in _BAND_MEANINGS},
        }


def _as_tags(rasterio: Any, description: dict[str, Any]) -> tuple[Directory, bool]:
    """The tags of a GeoTIFF of one pixel that is so described, and whether they hold its CRS."""
    place = {name: description[name] for name in _PLACE}
    place["gcps"] = [rasterio.control.GroundControlPoint(*point) for point in place["gcps"]]
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, len(description["scales"]), dtype="float64", **place) as dataset:
            dataset.nodata = description["nodata"] and float(description["nodata"])
            for name in _BAND_MEANINGS:
                setattr(dataset, name, description[name])
        with memory.open() as dataset:
            holds_crs = bool(dataset.crs or dataset.gcps[1])
        return ifd.Reader(io.BytesIO(memory.read())).first(geotiff.TAGS), holds_crs


def _describing(path: Path) -> list[Path]:
    """World files, a CRS, and GDAL's own notes."""
    ending = path.suffix.lower()
    endings = [ending[:2] + ending[-1:] + "w", ending + "w", ".wld", ".prj"]
    return _beside(path, path.stem, endings) + _beside(path, path.name, [".aux.xml"])


def _beside(path: Path, stem: str, endings: list[str]) -> list[Path]:
    spellings = ([path.parent / (stem + each) for each in (ending, ending.upper())] for ending in endings)
    return [found for each in spellings if (found := next(filter(os.path.isfile, each), None))]


def _names(found: list[Path]) -> str:
    return ", ".join(file.name for file in found)


def _unread(path: Path, found: list[Path]) -> str:
    return f"{path}: any georeferencing or no-data in {_names(found)} is neither used nor copied"
