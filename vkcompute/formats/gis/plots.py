"""Pictures: a map of estimates, and a variogram with its model."""

import contextlib
import dataclasses
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.base.arguments import check_memory
from vkcompute.base.integers import ceil_div
from vkcompute.base.libraries import by_ending
from vkcompute.formats.gis.layers import Box, Layers, Put, one_line, slices

_KINDS = {".png": "png", ".svg": "svg", ".pdf": "pdf"}
_MOST_MARKS = 1000
_MOST_PIXELS = 2000
_EMPTY = "0.88"  # a grey


@contextlib.contextmanager
def writing_map(layers: Layers, path: Path) -> Iterator[Put]:
    """A map is drawn whole, so its layers are gathered."""

    def put(box: Box, arrays: Sequence[np.ndarray]) -> None:
        for whole, array in zip(wholes.values(), arrays, strict=True):
            whole.T[slices(box)] = array

    cells = math.prod(layers.shape)
    check_memory(8 * len(layers.arrays) * cells, f"a map of {cells:,} estimates", "write .tif, or fewer of them")
    wholes = {name: np.empty(layers.shape).T for name in layers.arrays}
    yield put
    write_map(dataclasses.replace(layers, arrays=wholes), path)


def write_map(layers: Layers, path: Path) -> None:
    """A panel with a colour bar for each layer. What is empty is grey."""
    where, count = layers.where, len(layers.arrays)
    if isinstance(where, np.ndarray):
        spans = np.nan_to_num(np.fmax.reduce(where) - np.fmin.reduce(where))
    else:
        spans = np.multiply(where.shape, where.cell)
    aspect = float(np.clip(spans[1] / spans[0], 0.25, 2)) if spans.all() else 1.0
    width, height = min(8, 5.5 / aspect), min(5.5, 8 * aspect)
    down, across = (count, 1) if aspect < 0.6 else (1, count)
    with _figure(path, "png", ((width + 2) * across, (height + 0.6) * down + 0.6), layers.title) as figure:
        panels = figure.subplots(down, across, squeeze=False).flat
        for panel, (name, array), colours in zip(panels, layers.arrays.items(), ("viridis", "magma"), strict=False):
            _colour_bar(panel, _paint(panel, layers, array, colours), one_line(name))
            panel.set(xlabel="x", ylabel="y", aspect="equal", facecolor=_EMPTY)
            panel.ticklabel_format(style="plain", useOffset=False)
            panel.locator_params(axis="x", nbins=4)
            if layers.samples is not None and len(layers.samples) <= _MOST_MARKS:
                panel.autoscale_view()
                panel.autoscale(False)
                panel.scatter(*layers.samples.T, s=8, c="white", edgecolors="black", linewidths=0.4)


def kind_of(path: Path) -> str:
    return by_ending(path, _KINDS, "draw a plot in")


def write_variogram(path: Path, bins: Sequence[Any], model: Callable[[np.ndarray], np.ndarray], name: str) -> None:
    """`bins` are empirical variograms: first the one that the model was fitted to, then those by direction."""
    kind = kind_of(path)
    with files.replacing(path) as scratch, _figure(scratch, kind, (7.5, 5), f"{name}: {model}") as figure:
        panel = figure.subplots()
        distances = np.linspace(0, 1.05 * max(each.distance.max(initial=0) for each in bins), 400)[1:]
        panel.plot(distances, model(distances), color="black", label="model")
        whole, *directions = bins
        sizes = 12 + 60 * whole.pairs / whole.pairs.max()
        panel.scatter(whole.distance, whole.gamma, sizes, "0.35", label="all directions (area by pairs)", zorder=3)
        for each in directions:
            panel.plot(each.distance, each.gamma, ".--", linewidth=0.8, label=direction_of(each))
        panel.set(xlabel="distance", ylabel="semivariance", xlim=(0, None), ylim=(0, None))
        panel.grid(color="0.92")
        panel.legend()


def direction_of(bins: Any) -> str:
    if bins.azimuth is None:
        return "all directions"
    return f"azimuth {bins.azimuth:g}" + (f", dip {bins.dip:g}" if bins.dip else "")


def _colour_bar(panel: Any, painted: Any, label: str) -> None:
    """A layer of one value has only that on its bar, and an empty one nothing: any range would be made up."""
    from matplotlib.colors import ListedColormap

    values = np.ma.masked_invalid(painted.get_array()).compressed()
    if len(values) and np.ptp(values):
        panel.figure.colorbar(painted, ax=panel, label=label)
        return
    only = float(values[0]) if len(values) else 0.0
    painted.set_clim(only, only + (abs(only) or 1))
    painted.set_cmap(ListedColormap([painted.cmap(0.5) if len(values) else _EMPTY]))
    bar = panel.figure.colorbar(painted, ax=panel, label=label)
    bar.set_ticks([only] if len(values) else [], labels=[f"{only:g}"] if len(values) else [])


def _paint(panel: Any, layers: Layers, array: np.ndarray, colours: str) -> Any:
    if isinstance(layers.where, np.ndarray):
        size = np.clip(60_000 / len(array), 1, 40)
        return panel.scatter(*layers.where.T, c=array, s=size, cmap=colours, linewidths=0)
    (west, south), (across, up) = layers.corner, np.multiply(layers.grid.shape, layers.grid.cell)
    shown = array[tuple(slice(None, None, ceil_div(count, _MOST_PIXELS)) for count in array.shape)]
    return panel.imshow(shown.T, colours, origin="lower", extent=(west, west + across, south, south + up))


@contextlib.contextmanager
def _figure(path: Path, kind: str, inches: tuple[float, float], title: str) -> Iterator[Any]:
    """Needs no display, and takes no text for mathematics."""
    import matplotlib.figure
    import matplotlib.style

    with (
        matplotlib.style.context(["default", {"text.parse_math": False}]),
        warnings.catch_warnings(action="ignore"),  # of letters that the font lacks
    ):
        figure = matplotlib.figure.Figure(inches, dpi=130, layout="compressed")
        figure.suptitle(textwrap.fill(one_line(title), int(11 * inches[0])), fontsize=10)
        yield figure
        figure.savefig(path, format=kind, bbox_inches="tight")
