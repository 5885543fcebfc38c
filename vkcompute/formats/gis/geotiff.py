"""A grid of estimates as a tiled GeoTIFF, north up, with a band for each layer.

GDAL only logs some failures to write, such as a full disk. So it only makes the header, in memory.
"""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vkcompute.base import files
from vkcompute.base.integers import ceil_div, round_up
from vkcompute.base.libraries import require
from vkcompute.formats.gis import crs
from vkcompute.formats.gis.layers import Box, Layers, Put, one_line, runs

_TILE, _TILE_STEP = 256, 16
_ALIGNMENT = 4096  # of the tiles in the file
_MOST_CLASSIC = 2**32 - 2**25  # bytes of tiles, past which it is a BigTIFF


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

    down, across = _tile(layers.shape)
    offsets, tile = np.zeros((len(layers.arrays), *_tiles(layers.shape)), np.int64), np.empty((down, across), "<f8")

    def put(box: Box, arrays: Sequence[np.ndarray]) -> None:
        row, column = (layers.shape[0] - box[0].stop) // down, box[1].start // across
        for places, array in zip(offsets, arrays, strict=True):
            for down_by, across_by in np.ndindex(ceil_div(len(box[0]), down), ceil_div(len(box[1]), across)):
                part = array[::-1][down_by * down :, across_by * across :][:down, :across]
                if part.shape != tile.shape:
                    tile.fill(np.nan)
                tile[: len(part), : part.shape[1]] = part
                places[row + down_by, column + across_by] = file.tell()
                file.write(tile.data)

    with files.in_any_order(path) as file:
        file.write(_header(layers, path))
        file.write(bytes(-file.tell() % _ALIGNMENT))
        yield put
        file.seek(0)
        with tifffile.TiffFile(file, name=path.name) as tiff:
            tags, kind = tiff.pages.first.tags, "Q" if tiff.is_bigtiff else "I"
            tags["TileOffsets"].overwrite(offsets.ravel().tolist(), dtype=kind)
            tags["TileByteCounts"].overwrite([tile.nbytes] * offsets.size, dtype=kind)


def _tile(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(round_up(count, _TILE_STEP), _TILE) for count in shape)


def _tiles(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(ceil_div(count, side) for count, side in zip(shape, _tile(shape), strict=True))


def _header(layers: Layers, path: Path) -> bytes:
    """The whole file, if no tile were ever written."""
    rasterio = require("rasterio", path)
    (height, width), (across, up), (west, south) = layers.shape, layers.grid.cell, layers.corner
    profile = {
        "driver": "GTiff",
        "width": width,
        "height": height,
        "count": len(layers.arrays),
        "dtype": "float64",
        "nodata": np.nan,
        "crs": crs.parse(layers.crs, "CRS") if layers.crs else None,
        "transform": rasterio.Affine(across, 0, west, 0, -up, south + height * up),
        "interleave": "band",
        "endianness": "little",
        "bigtiff": "yes" if size(layers) > _MOST_CLASSIC else "no",
        "tiled": True,
        "sparse_ok": True,
        **dict(zip(("blockysize", "blockxsize"), _tile(layers.shape), strict=True)),
    }
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as raster:
            for band, name in enumerate(layers.arrays, 1):
                raster.set_band_description(band, one_line(name))
        return bytes(memory.getbuffer())
