"""A table's delimiter and width, from its first lines."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from vkcompute.formats.tables import notes, records
from vkcompute.formats.tables.options import Options
from vkcompute.formats.tables.syntax import DELIMITERS, DITTO, VALUE, Row, Shape

FindAxes = Callable[[Sequence[str]], list[int]]  # the places of the coordinates among names, or none

_HEADER_LINES = 50


def shape_of(text: str, options: Options, axes: int, find_axes: FindAxes) -> Shape:
    marks = [None if options.delimiter == " " else options.delimiter] if options.delimiter else DELIMITERS
    splits = {mark: _split(text, mark, find_axes) for mark in marks}
    shape, sample = splits[_delimiter({mark: sample for mark, (_, sample) in splits.items()}, axes, find_axes)]

    # Ditto marks and labels such as #5 make rows seem short, so the count of names is tried before the usual width.
    headers = (names for row in sample[:_HEADER_LINES] if find_axes(names := shape.names(row)))
    named_width = max((at for at, name in enumerate(next(headers, ()), 1) if name), default=0)
    lines = [row.text for row in sample if row.numbers]
    for width in (len(options.names) or named_width, _usual_width(sample)[0]):
        shape = dataclasses.replace(shape, width=width)
        full = [cells for cells in map(shape.cells, lines) if len(cells) == width]
        if 2 * len(full) > len(lines):
            break
    numeric = [at for at, column in enumerate(zip(*full, strict=True)) if _holds_numbers(column, shape)]
    return dataclasses.replace(shape, numeric=numeric)


def _split(text: str, delimiter: str | None, find_axes: FindAxes) -> tuple[Shape, list[Row]]:
    """If no row is left without them, comment marks are the start of the rows' labels."""
    shape = Shape(delimiter)
    joined = records.one_on_each_line(text, shape, notes.Notes(Path()))
    sample = shape.sample(joined)
    if any(row.numbers >= 2 and not find_axes(shape.names(row)) for row in sample):
        return shape, sample
    shape = Shape(delimiter, has_marked_labels=True)
    return shape, shape.sample(joined)


def _delimiter(samples: dict[str | None, list[Row]], axes: int, find_axes: FindAxes) -> str | None:
    """The mark that parts both the names and the rows, or else the one that finds the most numbers."""
    for mark in filter(None, samples):
        width, _ = _usual_width(samples[mark])
        if any(
            len(row.cells) == width > 1 and find_axes(Shape(mark).names(row)) for row in samples[mark][:_HEADER_LINES]
        ):
            return mark
    best = max(samples, key=lambda mark: _usual_width(samples[mark])[1])
    return "\t" if best is None and _spaces_are_text(samples.get("\t", []), samples[None], axes) else best


def _spaces_are_text(by_tabs: list[Row], by_spaces: list[Row], axes: int) -> bool:
    """Whether tabs alone give all the points, and spaces would only cut up a label such as "Zone 1", or a number."""
    width, spaced = _usual_width(by_tabs)[0], _usual_width(by_spaces)[0]
    points = [row for row in by_tabs if len(row.cells) == width and row.numbers >= axes]
    texts = (cell for row in points for cell, is_value in zip(row.cells, row.values, strict=True) if not is_value)
    return len(points) >= sum(len(row.cells) == spaced and row.numbers >= axes for row in by_spaces) > 0 and all(
        sum(bool(VALUE.fullmatch(word)) for word in text.split()) < 2 for text in texts
    )


def _usual_width(sample: list[Row]) -> tuple[int, int]:
    """The width whose rows hold the most numbers, and how many they hold."""
    numbers = collections.Counter({0: 0})
    for row in sample:
        numbers[len(row.cells)] += row.numbers
    return numbers.most_common(1)[0]


def _holds_numbers(column: Sequence[str], shape: Shape) -> bool:
    filled = [cell for cell in column if cell not in ("", DITTO)]
    return 4 * sum(shape.values(filled)) > 3 * len(filled)
