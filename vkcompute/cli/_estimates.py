"""For `interpolate`: making the estimates block by block on their way to a file, and saying what came of them."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base.overlap import behind
from vkcompute.cli._places import by
from vkcompute.cli._survey import Survey
from vkcompute.formats.gis.layers import Box, Layers, runs
from vkcompute.geo import Grid, Samples, io
from vkcompute.geo.diagnostics import Diagnostics
from vkcompute.geo.interpolator import Interpolator, Method
from vkcompute.geo.inverse_distance import Weighting
from vkcompute.geo.targets import Neighborhood

_CELLS_A_DEVICE, _CELLS_A_WORKER = 1 << 22, 1 << 20  # in a block
_BLOCKS_A_WORKER, _FEWEST_CELLS = 8, 256


@dataclasses.dataclass
class Tally:
    count: int = 0
    empty: int = 0
    low: float = math.nan
    high: float = math.nan

    def add(self, estimates: np.ndarray) -> None:
        self.count += estimates.size
        self.empty += int(np.count_nonzero(np.isnan(estimates)))
        self.low = float(np.fmin.reduce(estimates, axis=None, initial=self.low))
        self.high = float(np.fmax.reduce(estimates, axis=None, initial=self.high))


def write(survey: Survey, method: Method, layers: Layers, external: np.ndarray | None, target: Path) -> Tally:
    """`external` is the drift at the targets. One block is written while the next is made."""

    def keep(box: Box, arrays: list[np.ndarray]) -> None:
        tally.add(arrays[0])
        put(box, arrays)

    tally, diagnostics = Tally(), Diagnostics()
    boxes = io.boxes(target, layers, _most_cells(survey, layers))
    with io.writing(target, layers) as put, behind(keep) as hand_over:
        for box, (arrays, own) in zip(boxes, _made(survey, method, layers, boxes, external), strict=True):
            hand_over(box, arrays)
            diagnostics += own
        survey.step(f"writing {target.name}", 0, 1)
    diagnostics.warn(method.has_drift)
    return tally


def _most_cells(survey: Survey, layers: Layers) -> int:
    if not survey.team.scheduler:
        return _CELLS_A_DEVICE * len(survey.team)
    return min(survey.team.piece_size(math.prod(layers.shape), _BLOCKS_A_WORKER, _FEWEST_CELLS), _CELLS_A_WORKER)


def _made(
    survey: Survey, method: Method, layers: Layers, boxes: list[Box], external: np.ndarray | None
) -> Iterator[tuple[list[np.ndarray], Diagnostics]]:
    def arguments(box: Box) -> tuple[Any, Any]:
        if not isinstance(where, np.ndarray):
            return box, None
        part = slice(box[0].start, box[0].stop)
        return where[part], None if external is None else external[part]

    samples, team, where = survey.samples, survey.team, layers.where
    at_samples = None if external is None else samples.external
    interpolator = Interpolator(method, samples.points, samples.values, at_samples, None, team.device)
    tasks = ((math.prod(map(len, box)), arguments(box)) for box in boxes)
    work = functools.partial(interpolator.in_block, None if isinstance(where, np.ndarray) else where)
    total = math.prod(layers.shape)
    return team.map(work, tasks, lambda done: survey.step(f"{method.name} on {team.name}", done, total))


def why_empty(
    survey: Survey, layers: Layers, places: Samples | None, drift: str | None, radius: float | None, least: int
) -> str:
    """The cause where no target has an estimate, and the options that bear on it."""
    if places and not np.isfinite(places.points).all(axis=1).any():
        return "no target has all its coordinates"
    if places and places.external is not None and np.isnan(places.external).all():
        return "no target has a value of the --external drift"
    if radius or least > 1:
        search = Weighting(Neighborhood(least, least, radius or math.inf), 2)
        blocks = _made(survey, search, layers, runs(layers.shape, _most_cells(survey, layers)), None)
        if all(np.isnan(arrays[0]).all() for arrays, _ in blocks):
            given = {"--radius": radius, "--min-neighbors": least > 1}
            flags = " and ".join(flag for flag, value in given.items() if value)
            return f"no target has enough samples in reach; check {flags}"
    if drift or survey.samples.external is not None:
        more = "more --neighbors within a larger --radius" if radius else "more --neighbors, or all"
        flag = "--drift" if drift else "--external"
        return f"the neighbours do not determine the drift; take {more}, or leave out {flag}"
    return "the kriging systems are singular; give a --model with a nugget"


def report(survey: Survey, target: Path, where: Grid | np.ndarray, tally: Tally) -> None:
    if isinstance(where, np.ndarray):
        words, grid = f"{len(where):,} points", None
    else:
        words = f"{by(where.shape)} cells of {by(where.cell)}"
        grid = {name: np.asarray(getattr(where, name)).tolist() for name in ("origin", "cell", "shape")}
    if tally.empty < tally.count:
        words += f", {tally.low:g} to {tally.high:g}"
    survey.lines.append(f"{target}: {words}" + (f", {tally.empty:,} empty" if tally.empty else ""))
    survey.fields |= {"grid": grid, "targets": tally.count, "empty": tally.empty}
