"""Samples, from the columns of a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkcompute.errors import ArgumentError, FormatError
from vkcompute.formats.gis import crs
from vkcompute.formats.gis.source import Column, Source
from vkcompute.formats.tables import columns

_HUGE = 1e30  # GSLIB marks what is missing with 1E31
_USUAL_CODES = (-999.0, -999.25, -9999.0, -99999.0)


@dataclass(frozen=True, eq=False)
class Samples:
    """`points` is (N, 2) or (N, 3) and `values` is (N,), both float64 with NaN for what is missing."""

    points: np.ndarray
    values: np.ndarray
    name: str
    crs: str | None = None  # as "EPSG:28992" or WKT
    axes: tuple[str, ...] = ("x", "y")  # the names of the coordinates' columns
    in_degrees: bool = False  # whether they are longitude and latitude, by the CRS, those names or the numbers
    external: np.ndarray | None = None
    notes: tuple[str, ...] = ()  # what is doubtful about the file


def samples_of(source: Source, value: Column, axes: Sequence[Column], external: Column, code: float | None) -> Samples:
    x, y, z = axes
    places = source.plane(x, y) + ([] if z is None else [source.place(z, "z")])
    chosen = _only_value(source, places) if value is None else source.place(value, "value")
    return _read(source, places, chosen, external, code)


def targets_of(source: Source, like: Samples, external: Column, code: float | None) -> Samples:
    """The coordinates are the columns named as the samples' are, or else the usual ones."""
    found = [source.matches(name) for name in like.axes]
    if source.is_named and all(len(each) == 1 for each in found):
        return _read(source, [at for (at,) in found], None, external, code)
    places = source.plane(None, None, len(like.axes))
    if len(like.axes) == 3:
        rest = [at for at in source.numeric if at not in places]
        heights = [at for at in rest if not source.is_named or columns.names_an_axis(source.names[at].split(".")[-1])]
        places.append(heights[0] if heights else source.place(like.axes[2], "z"))
    return _read(source, places, None, external, code)


def _only_value(source: Source, axes: list[int]) -> int:
    rest = [at for at in source.numeric if at not in axes and source.names[at]]
    if not rest:
        raise FormatError(f"{source.path}: has no column of numbers beside the coordinates, only {source.listed()}")
    if len(rest) > 1 and source.is_named and not (".xyz" in source.path.name.lower() and rest[0] == len(axes)):
        raise ArgumentError(f"{source.path}: value: name one of the columns {source.listed(rest)}")
    if len(rest) > 1 and rest[0] < min(axes):  # such as the points' numbers
        raise ArgumentError(f"{source.path}: value: give the number of one of the columns {source.listed(rest)}")
    return rest[0]


def _read(source: Source, axes: list[int], value: int | None, external: Column, code: float | None) -> Samples:
    path, names = source.path, tuple(source.names[at] for at in axes)
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{path}: expected another column for each coordinate, got {', '.join(names)}")
    drift = None if external is None else source.place(external, "external")
    wanted = sorted({at for at in (*axes, value, drift) if at is not None})
    table = source.read(wanted)
    if not len(table):
        raise FormatError(f"{path}: has no points")
    notes = list(source.notes())
    table[~(np.abs(table) < _HUGE)] = np.nan
    if value is not None and (blank := np.isnan(table).all(axis=1)).any() and not blank.all():
        empty = ", ".join(source.names[at] for at in wanted)
        notes.append(f"{path}: left out {blank.sum():,} of {len(table):,} rows for having no number in any of {empty}")
        table = table[~blank]
    read = dict(zip(wanted, table.T, strict=True))

    def measured(at: int) -> np.ndarray:
        values = np.where(read[at] == code, np.nan, read[at])
        if (least := np.fmin.reduce(values)) in _USUAL_CODES:
            count = f"{least:g} in {np.count_nonzero(values == least):,} of its rows"
            notes.append(f"{path}: {source.names[at]} is {count}; if that marks no data, give it as the missing code")
        return values

    points = np.column_stack([measured(at) for at in axes])
    for at, kept in zip(axes, points.T, strict=True):
        low, high = np.fmin.reduce(kept), np.fmax.reduce(kept)
        if code is not None and 2 * low - high <= code <= 2 * high - low and (marked := np.sum(read[at] == code)):
            notes.append(
                f"{path}: {source.names[at]} is {code:g} in {marked:,} of its rows; that is the missing code, "
                "so they have no place, though it could be a true coordinate"
            )
    system, in_degrees, doubt = crs.judge(points, names, source.crs, path)
    if doubt:
        notes.append(f"{path}: {doubt}")
    values = np.full(len(points), np.nan) if value is None else measured(value)
    name = "" if value is None else source.names[value] if source.is_named else "value"
    beside = None if drift is None else measured(drift)
    shown = names if source.is_named else tuple("xyz"[: len(axes)])
    return Samples(points, values, name, system, shown, in_degrees, beside, tuple(notes))
