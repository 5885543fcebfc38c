"""Coordinate reference systems, which are kept as text such as "EPSG:28992" or WKT."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.libraries import decoding, require
from vkcompute.errors import ArgumentError, FormatError

_ANGLE = re.compile(r"(?i)(?<![a-z])(?:lon|long|lng|lat|deg|degrees?)(?![a-z])|longitude|latitude|°")
_AREA_MARGIN_DEGREES = 5  # a country often uses one zone a little past its edges
_AREA_MARGIN_SHARE = 0.5  # of the area's width and height
_FAR_FALSE_ORIGIN = 10_000


class Verdict(NamedTuple):
    """What some coordinates are taken to be."""

    crs: str | None
    in_degrees: bool
    doubt: str = ""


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


def judge(points: np.ndarray, names: tuple[str, ...], system: str | None, what: Path) -> Verdict:
    """Holds a stated CRS, and the names of the columns of x and y, against the numbers."""
    plane = points[np.isfinite(points[:, :2]).all(axis=1), :2]
    if system and is_geographic(system, what):
        if could_be_degrees(plane):
            return Verdict(system, True)
        ignored = f"claims {system:.40}, but its coordinates are not degrees; that CRS is ignored"
        return Verdict(None, _are_named_degrees(plane, names), ignored)
    if not system or not len(plane) or not parse(system, what).is_projected:
        return Verdict(system, _are_named_degrees(plane, names))
    area = _area_of_use(system, what)
    if _are_named_degrees(plane, names) or _are_degrees_in_place_of(system, area, plane, what):
        doubt = f"its coordinates look like longitude and latitude, and {system:.40} is in lengths"
        return Verdict(system, True, doubt)
    if area is None or (bounds := _projected(area, system, what)) is None:
        return Verdict(system, False)
    margin = _AREA_MARGIN_SHARE * (bounds[1] - bounds[0])
    if _mostly_within(plane, bounds[0] - margin, bounds[1] + margin):
        doubt = f"its coordinates are taken for lengths near the origin of {system:.40}, though they could be degrees"
        return Verdict(system, False, doubt if could_be_degrees(plane) or could_be_degrees(plane[:, ::-1]) else "")
    box = ",".join(f"{number:.0f}" for number in bounds.flat)
    doubt = f"its coordinates lie far outside the area of use of {system:.40}, which is about {box}"
    advice = "check the CRS, the unit and the order of the axes, and that they are not degrees"
    return Verdict(system, False, f"{doubt}; {advice}")


def _are_named_degrees(plane: np.ndarray, names: tuple[str, ...]) -> bool:
    return all(_ANGLE.search(name) for name in names[:2]) and _mostly_degrees(plane)


def _mostly_degrees(plane: np.ndarray) -> bool:
    """In either order, and in spite of a few mistyped rows."""
    return any(_mostly_within(each, (-360, -90), (360, 90)) for each in (plane, plane[:, ::-1]))


def _mostly_within(plane: np.ndarray, low: ArrayLike, high: ArrayLike) -> bool:
    return 2 * int(((plane >= low) & (plane <= high)).all(axis=1).sum()) > len(plane)


def _are_degrees_in_place_of(system: str, area: np.ndarray | None, plane: np.ndarray, what: Path) -> bool:
    """Whether numbers that are said to be in a projected CRS are more likely longitudes and latitudes.

    They are if they then lie where that CRS is used, or if they are far from 0 for their spread, unlike a local plot.
    """
    low, high = np.quantile(plane, (0.02, 0.98), axis=0, method="nearest")
    if not _mostly_degrees(np.array([low, high])):
        return False
    if (np.minimum(np.abs(low), np.abs(high)) > np.maximum(high - low, 1)).any():
        return True
    if area is None:  # no true place lies near 0, 0 if the CRS has moved that far away
        terms = parse(system, what).to_dict()
        return terms.get("proj") == "utm" or any(abs(terms.get(x, 0)) > _FAR_FALSE_ORIGIN for x in ("x_0", "y_0"))
    (west, south), (east, north) = area[0] - _AREA_MARGIN_DEGREES, area[1] + _AREA_MARGIN_DEGREES
    width = east - west + (360 if area[0, 0] > area[1, 0] else 0)  # it may cross the date line
    return any(
        _mostly_within(np.column_stack([(longitude - west) % 360, latitude]), (0, south), (width, north))
        for longitude, latitude in (plane.T, plane.T[::-1])
    )


def _area_of_use(system: str, what: Path) -> np.ndarray | None:
    """Its south-west and north-east corners in degrees. WKT that states none has that of the EPSG code it matches."""
    stated = parse(system, what)
    with require("rasterio", what).Env():
        code = stated.to_epsg()
        text = (parse(str(code), what) if code else stated).to_wkt(version="WKT2_2019")
    boxes = re.findall(r"BBOX\[([^\]]*)\]", text)
    if not boxes:
        return None
    south, west, north, east = map(float, boxes[0].split(","))
    return np.array([(west, south), (east, north)])


def _projected(area: np.ndarray, system: str, what: Path) -> np.ndarray | None:
    """The lowest and the highest corner of an area in a CRS, or None if PROJ cannot tell."""
    warp, target = require("rasterio.warp", what), parse(system, what)
    try:
        with decoding(what, "in a CRS that PROJ knows"), require("rasterio", what).Env():
            bounds = np.reshape(warp.transform_bounds("EPSG:4326", target, *area.flat), (2, 2))
    except FormatError:
        return None
    return bounds if np.isfinite(bounds).all() and (bounds[0] < bounds[1]).all() else None


def same(first: str, second: str) -> bool:
    return bool(parse(first, "CRS") == parse(second, "CRS"))
