"""A file of any format as named columns, and finding among them the ones that are meant."""

import numbers
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.formats.tables import columns

Column = str | int | None

_PLANES = (  # the better pair first, where a file has several
    ("x", "y"),
    ("easting", "northing"),
    ("east", "north"),
    *((f"x{word}", f"y{word}") for word in ("location", "loc", "coord", "coordinate", "utm")),
    *((f"{word}x", f"{word}y") for word in ("coord", "utm", "mid")),
    ("points0", "points1"),
    *((east, north) for east in ("longitude", "long", "lon", "lng") for north in ("latitude", "lat")),
    ("e", "n"),
)


@dataclass(frozen=True)
class Source:
    """`read` gives the columns at some distinct places as float64. It is called once."""

    path: Path
    names: Sequence[str]
    numeric: Sequence[int]
    read: Callable[[list[int]], np.ndarray]
    implied: Callable[[int], Sequence[int]] | None = None  # x, y and what follows, by place, if so many are needed
    is_named: bool = True
    has_geometry: bool = False
    crs: str | None = None
    notes: Callable[[], tuple[str, ...]] = tuple  # what `read` has left out or doubted

    def matches(self, column: str) -> list[int]:
        """The places of a name: as it is, else in any case, else without units, else as the first word."""
        for form in (str.strip, _folded, _bare):
            if found := [at for at, name in enumerate(self.names) if form(name) == form(column)]:
                return found
        return [at for at, name in enumerate(self.names) if _first_word(name) == _folded(column)]

    def place(self, column: Column, role: str) -> int:
        if not isinstance(column, str | numbers.Integral):
            raise ArgumentTypeError(f"{self.path}: {role}: expected a column's name or number, got {column!r:.80}")
        found = self.matches(column) if isinstance(column, str) else []
        if len(found) > 1:
            places = " and ".join(str(at + 1) for at in found)
            raise ArgumentError(f"{self.path}: {role}: columns {places} are all named {column!r}; give one's number")
        found = found or [at for at in range(len(self.names)) if str(at + 1) == str(column)]
        if not found:
            known = wording.choices(str(column), self.names)
            raise ArgumentError(f"{self.path}: {role}: no column {column!r}; {known}")
        return found[0]

    def plane(self, x: Column, y: Column, needed: int = 3) -> list[int]:
        """The places of x and y. One that is not given is found by its name, or as one of `needed` by its place."""
        usual: Sequence[int] = ()
        if x is None or y is None:
            usual = () if self.has_geometry else find_plane(self.names)
            usual = usual or (self.implied(needed) if self.implied else ())
            if not usual:
                raise ArgumentError(f"{self.path}: cannot tell the coordinates; name x and y among {self.listed()}")
        return [usual[at] if given is None else self.place(given, "xy"[at]) for at, given in enumerate((x, y))]

    def listed(self, places: Sequence[int] | None = None) -> str:
        return ", ".join(self.names if places is None else (self.names[at] for at in places))


def find_plane(names: Sequence[str]) -> list[int]:
    """The places of the columns that are named as x and y, or none."""
    for form in (_bare, _first_word):
        keys = [columns.key_of(form(name)) for name in names]
        for pair in _PLANES:
            if all(keys.count(name) == 1 for name in pair):
                return [keys.index(name) for name in pair]
    return []


def is_angle(name: str) -> bool:
    return columns.is_angle(_first_word(name))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _bare(name: str) -> str:
    return _folded(columns.without_units(name))


def _first_word(name: str) -> str:
    return _bare(name).partition(" ")[0].rstrip(",:")
