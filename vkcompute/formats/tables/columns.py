"""Finding the coordinates and the normals among named columns."""

import re
from collections.abc import Sequence

_UNIT = re.compile(r"[ _]?[(\[][^()\[\],;\t]*[)\]]")
_NOISE = {"point", "points", "pos", "position", "coord", "coordinate", "vertex", "utm", "m", "cm", "mm", "um", "ft"}
_AXES = (  # the better name first, where a file has several
    ("x", "points0", "px", "easting", "east", "e"),
    ("y", "points1", "py", "northing", "north", "n"),
    ("z", "points2", "pz", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_NORMALS = tuple(
    (f"n{axis}", f"normal{axis}", f"normals{axis}", f"norm{axis}", f"{axis}normal", f"normals{number}")
    for number, axis in enumerate("xyz")
)


def without_units(header: str) -> str:
    return _UNIT.sub("", header)


def find(names: Sequence[str]) -> list[int]:
    """The places of x, y and z, then of the normal's if it has all three. Empty if a coordinate is not named."""
    keys = [key_of(name) for name in names]
    found = [[keys.index(name) for name in known if name in keys][:1] for known in (*_AXES, *_NORMALS)]
    return [at for (at,) in found[: 6 if all(found) else 3]] if all(found[:3]) else []


def names_an_axis(name: str) -> bool:
    return any(key_of(name) in known for known in _AXES)


def is_angle(name: str) -> bool:
    return key_of(name) in ("lat", "latitude", "lon", "long", "lng", "longitude")


def key_of(name: str) -> str:
    """ "Point_X", "x_coord" and "X" are the same, and so are ParaView's "Points:0" and "points0"."""
    words = re.findall(r"[^\W_]+", name.lower())
    return "".join(words if name[-1:].isdigit() else (word for word in words if word not in _NOISE))
