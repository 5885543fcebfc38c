"""A grid of estimates as a GeoTIFF, north up, with a band for each layer."""

import warnings
from pathlib import Path

import numpy as np

from vkcompute._formats import require
from vkcompute.geo._formats import crs
from vkcompute.geo._formats.layers import Layers, one_line


def write(layers: Layers, path: Path) -> None:
    rasterio = require("rasterio", path)
    (width, height), (across, up), (west, south) = layers.grid.shape, layers.grid.cell, layers.corner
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
    }
    # GDAL only logs some failures to write, such as a full disk, so the file is made in memory.
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as raster:
            for band, (name, array) in enumerate(layers.arrays.items(), 1):
                raster.write(array.T[::-1], band)
                raster.set_band_description(band, one_line(name))
        path.write_bytes(memory.getbuffer())
