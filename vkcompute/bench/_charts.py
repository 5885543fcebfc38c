"""The page's plots of time against size, as inline SVG."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator

from vkcompute.bench.expressions import spelled
from vkcompute.bench.results import Result
from vkcompute.bench.stored import Report

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")  # apart for the colour-blind too

_LETTERS_ACROSS = 40  # of the sizes below a plot
_SCANS = r"mesh/scan-(\d+)"  # a report does not hold the smaller grid of a small run
_SERIES = (  # a title, what the size is, and the cases' names; the size is their group, or else the input's length
    ("Any taps", "taps a side", r"image/general-(\d+)"),
    ("Box filter", "pixels a side", r"image/box-(\d+)"),
    ("Gaussian of 2", "rows", r"image/gaussian-(?:2|\d+x\d+)"),
    ("Marching cubes", "samples a side", r"mesh/marching-cubes-\d+"),
    ("Points to a surface", "cells a side", _SCANS),
    ("Ordinary kriging, 12 neighbours", "samples", r"geo/ordinary-\w+-12"),
    ("Universal kriging, 12 neighbours", "samples", r"geo/universal-\w+-12"),
)
_Points = list[tuple[float, Result]]  # each result with its size


def by_size(report: Report) -> Iterator[tuple[str, str]]:
    """The title and the plot of each series of which the report has two sizes. No text of the report is in a plot."""
    for title, unit, points in _sweeps(report) if report.shader else _series(report):
        lines: dict[tuple[int, str], list[tuple[float, float]]] = defaultdict(list)  # by device's number, and style
        for size, result in points:
            for style, ms in (("o-", result.call_ms), (".--", result.replayed_ms)):
                if size and ms:
                    lines[report.device_ids.index(result.device), style].append((size, ms))
        if len(sizes := sorted({size for line in lines.values() for size, _ in line})) > 1:
            yield title, _plot(lines, sizes, unit)


def _series(report: Report) -> Iterator[tuple[str, str, _Points]]:
    for title, unit, pattern in _SERIES:
        points: _Points = []
        for result in report.results:
            if (named := re.fullmatch(pattern, result.case)) and not (
                pattern == _SCANS and report.is_small(result.device)
            ):
                points.append((float(named[1]) if named.groups() else (*result.shape, 0)[0], result))
        yield title, unit, points


def _sweeps(report: Report) -> Iterator[tuple[str, str, _Points]]:
    """Along the first of a sweep's sizes, for each combination of the others."""
    by_title: dict[str, _Points] = defaultdict(list)
    for result in report.results:
        if result.sweep:
            (name, size), *others = result.sweep.items()
            by_title[f"By {name}" + (f", with {spelled(dict(others))}" if others else "")].append((size, result))
    return ((title, "size", points) for title, points in by_title.items())


def _plot(lines: dict[tuple[int, str], list[tuple[float, float]]], sizes: list[float], unit: str) -> str:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

    axes = (figure := Figure(figsize=(3.9, 2.6), layout="constrained")).subplots()
    for (number, style), line in lines.items():
        axes.loglog(*zip(*sorted(line), strict=True), style, color=COLORS[number % len(COLORS)], markersize=4)
    axes.set(xlabel=unit, ylabel="ms")
    labels = [f"{size:,.0f}" if size >= 100 else f"{size:g}" for size in sizes]
    axes.set_xticks(sizes, labels, fontsize=8)
    if sum(map(len, labels)) > _LETTERS_ACROSS:
        axes.set_xticklabels(labels, fontsize=8, rotation=40, ha="right")
    axes.xaxis.set_minor_locator(NullLocator())
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if high < 100 * low else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e4e4")
    text, no_metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
