"""A grid of estimates as a tiled GeoTIFF, north up, with a band for each layer.

GDAL only logs some failures to write, such as a full disk. So it gives the tags, and the tiles are written here.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute import _files
from vkcompute._formats import require
from vkcompute.geo._formats import crs
from vkcompute.geo._formats.layers import Box, Layers, Put, one_line, runs

_TILE, _TILE_STEP = 256, 16
_MOST_CLASSIC = 2**32 - 2**25  # bytes of tiles, past which it is a BigTIFF
_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113)  # the place, the CRS, the bands' names, no-data


def boxes(shape: tuple[int, ...], most: int) -> list[Box]:
    """Of whole tiles, from the north."""
    (height, width), (down, across) = shape, _tile(shape)
    return [
        (
            range(max(height - rows.stop * down, 0), height - rows.start * down),
            range(columns.start * across, min(columns.stop * across, width)),
        )
        for rows, columns in runs(_tiles(shape), most // (down * across))
    ]


def size(layers: Layers) -> int:
    return 8 * len(layers.arrays) * int(np.prod([*_tiles(layers.shape), *_tile(layers.shape)]))


@contextlib.contextmanager
def writing(layers: Layers, path: Path) -> Iterator[Put]:
    import tifffile

    bands, (down, across), counts = len(layers.arrays), _tile(layers.shape), _tiles(layers.shape)

    def put(box: Box, arrays: Sequence[np.ndarray]) -> None:
        row, column = (layers.shape[0] - box[0].stop) // down, box[1].start // across
        for places, array in zip(offsets, arrays, strict=True):
            for down_by, across_by in np.ndindex(-(-len(box[0]) // down), -(-len(box[1]) // across)):
                part = array[::-1][down_by * down :, across_by * across :][:down, :across]
                if part.shape != tile.shape:
                    tile.fill(np.nan)
                tile[: len(part), : part.shape[1]] = part
                file.seek(places[row + down_by, column + across_by])
                file.write(tile.data)

    with _files.in_any_order(path) as file:
        tifffile.imwrite(
            tifffile.FileHandle(file, "wb", name=path.name),
            shape=(bands, *layers.shape)[bands == 1 :],
            dtype="<f8",
            byteorder="<",
            bigtiff=size(layers) > _MOST_CLASSIC,
            tile=(down, across),
            photometric="minisblack",
            planarconfig="separate" if bands > 1 else None,
            extratags=_tags(layers, path),
            metadata=None,
            software=False,
        )
        file.seek(0)
        with tifffile.TiffFile(file, name=path.name) as empty:
            offsets, tile = np.reshape(empty.pages.first.dataoffsets, (bands, *counts)), np.empty((down, across), "<f8")
        yield put


def _tile(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(-(-count // _TILE_STEP) * _TILE_STEP, _TILE) for count in shape)


def _tiles(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-count // side) for count, side in zip(shape, _tile(shape), strict=True))


def _tags(layers: Layers, path: Path) -> list[Any]:
    """Those that GDAL gives the north-west cell alone."""
    import tifffile

    rasterio = require("rasterio", path)
    (across, up), (west, south) = layers.grid.cell, layers.corner
    profile = {
        "driver": "GTiff",
        "width": 1,
        "height": 1,
        "count": len(layers.arrays),
        "dtype": "float64",
        "nodata": np.nan,
        "crs": crs.parse(layers.crs, "CRS") if layers.crs else None,
        "transform": rasterio.Affine(across, 0, west, 0, -up, south + layers.shape[0] * up),
    }
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as raster:
            for band, name in enumerate(layers.arrays, 1):
                raster.set_band_description(band, one_line(name))
        with tifffile.TiffFile(io.BytesIO(memory.getbuffer())) as cell:
            return [tag.astuple() for tag in cell.pages.first.tags if tag.code in _TAGS]
