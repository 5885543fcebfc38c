"""Coordinate reference systems, which are kept as text such as "EPSG:28992" or WKT."""

from pathlib import Path
from typing import Any

import numpy as np

from vkcompute._formats import require
from vkcompute.errors import ArgumentError


def parse(text: str, what: Path | str) -> Any:
    """rasterio's CRS. A bare number is an EPSG code."""
    rasterio = require("rasterio", what)
    try:
        with rasterio.Env():  # which keeps GDAL's remarks off the terminal
            if text.lstrip().startswith("+") or "[" in text:
                return rasterio.CRS.from_string(text)
            authority, _, code = text.strip().rpartition(":")
            if (authority or "EPSG").isalpha() and code.isalnum():
                return rasterio.CRS.from_string(f"{authority or 'EPSG'}:{code}")
    except ValueError:
        pass
    raise ArgumentError(f"{what}: no known CRS {text!r:.80}; expected a code such as EPSG:28992, WKT or a PROJ string")


def is_geographic(text: str, what: Path | str) -> bool:
    return bool(parse(text, what).is_geographic)


def could_be_degrees(points: np.ndarray) -> bool:
    return not (np.abs(points[:, :2]) > (360, 90)).any()


def same(first: str, second: str) -> bool:
    return bool(parse(first, "CRS") == parse(second, "CRS"))
