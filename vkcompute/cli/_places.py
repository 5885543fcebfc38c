"""For `interpolate`: where to estimate."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from vkcompute.cli import _values
from vkcompute.cli._survey import Survey
from vkcompute.errors import ArgumentError
from vkcompute.formats.gis.crs import could_be_degrees, is_geographic, judge
from vkcompute.geo import Grid, Samples
from vkcompute.geo.types import MOST_CELLS

_SEPARATOR = "[,x×]"


def sizes_of(text: str | None, axes: int, what: str) -> tuple[float, ...] | None:
    if text is None:
        return None
    sizes = _values.numbers(text, _SEPARATOR)
    if len(sizes) not in (1, axes) or min(sizes) <= 0:
        raise ArgumentError(f"{what}: expected a size above 0, or one for each of the {axes} axes, got {text!r}")
    return tuple(sizes * (axes // len(sizes)))


def box_of(text: str | None, axes: int) -> np.ndarray | None:
    """The lowest and the highest corner."""
    if text is None:
        return None
    numbers = _values.numbers(text, _SEPARATOR)
    if len(numbers) != 2 * axes or any(low >= high for low, high in zip(numbers, numbers[axes:], strict=False)):
        form = ",".join(f"{axis}{end}" for end in ("MIN", "MAX") for axis in "XYZ"[:axes])
        raise ArgumentError(f"--bounds: expected {form}, each minimum below its maximum, got {text!r}")
    return np.reshape(numbers, (2, axes))


def grid_of(points: np.ndarray, sizes: tuple[float, ...] | None, box: np.ndarray | None) -> Grid:
    low, high = (points.min(axis=0), points.max(axis=0)) if box is None else box
    cell = np.array(sizes or (_round_cell(high - low, len(points)),) * len(low))
    with np.errstate(over="ignore"):
        counts = np.maximum(1, np.ceil((high - low) / cell - 1e-9))
        cells = counts.prod()
    if cells > MOST_CELLS:
        raise ArgumentError(
            f"--cell: {by(cell)} makes {by(counts)} cells, and a grid has room for {MOST_CELLS:,}; "
            "give a larger --cell or smaller --bounds"
        )
    if box is None:
        return Grid.covering(points, tuple(cell.tolist()))
    return Grid(tuple((low + cell / 2).tolist()), tuple(cell.tolist()), tuple(map(int, counts)))


def _round_cell(spans: np.ndarray, samples: int) -> float:
    """1, 2 or 5 times a power of ten: fine enough for a picture, and for dense samples near their spacing."""
    longest = float(spans.max())
    if not longest:
        raise ArgumentError("--cell: is needed, since all the samples lie at one place")
    spacing = math.sqrt(spans[0] * spans[1] / samples) or longest
    size = longest / 50 if len(spans) == 3 else min(longest / 200, max(spacing, longest / 2000))
    digits, _, exponent = f"{size:e}".partition("e")
    return float(f"{max(step for step in (1, 2, 5) if step <= float(digits))}e{exponent}")


def check_units(path: Path, places: Samples, survey: Survey) -> None:
    """With --planar, samples that could be degrees are taken to match targets that are."""
    samples = survey.samples
    is_projected = bool(samples.crs and not is_geographic(samples.crs, path))
    if places.in_degrees and not samples.in_degrees:
        could_match = could_be_degrees(samples.points) or (is_projected and bool(places.crs))
        if not (could_match and survey.planar):
            raise ArgumentError(
                f"{path}: has longitude and latitude, and {survey.source} does not; project the targets as the "
                "samples are" + (", or give --planar if both are in one unit" if could_match else "")
            )
    are_far = any(doubts_of(places.points, samples.points, ""))
    is_suspect = is_projected and are_far and not survey.planar
    if is_suspect and judge(places.points, places.axes, samples.crs, path).in_degrees:
        raise ArgumentError(
            f"{path}: seems to have longitude and latitude in degrees, and {survey.source} is in {samples.crs:.40}; "
            "project the targets as the samples are, or give --planar if they are in that CRS"
        )
    if samples.in_degrees and not is_projected and not could_be_degrees(places.points):
        raise ArgumentError(
            f"{path}: is not in degrees, and {survey.source} is; project the samples as the targets are"
        )


def doubts_of(where: Grid | np.ndarray, points: np.ndarray, what: str) -> Iterator[str]:
    """Of targets that are all further from the samples' bounding box than its diagonal."""
    if isinstance(where, np.ndarray):
        starts = ends = where[np.isfinite(where).all(axis=1)]
    else:
        starts = np.array([where.origin]) - np.divide(where.cell, 2)
        ends = starts + np.multiply(where.shape, where.cell)
    low, high = points.min(axis=0), points.max(axis=0)
    gaps = np.linalg.norm(np.maximum(0, np.maximum(low - ends, starts - high)), axis=1)
    if len(gaps) and gaps.min() > np.linalg.norm(high - low) > 0:
        box = ",".join(f"{number:.10g}" for number in (*low, *high))
        yield (
            f"{what}: every target is {gaps.min():.6g} or more from the samples, whose bounds are {box}, "
            "so the estimates say little; check the CRS, the unit and the order of the axes"
        )


def by(numbers: Iterable[float]) -> str:
    return " x ".join(f"{number:.10g}" for number in numbers)
