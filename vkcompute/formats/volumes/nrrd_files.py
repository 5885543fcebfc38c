"""The files that a detached NRRD header names in its `data file` field: one, a numbered series, or a list."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vkcompute.errors import FileError, FormatError, MissingFileError

LIST = re.compile(r"(LIST|SKIPLIST)(?:\s+([0-9]{1,9}))?")  # whose names are the rest of the header

_INTEGER = r"\s+([-+]?[0-9]{1,18})"
_SERIES = re.compile(rf"(.*%.*?){_INTEGER}{_INTEGER}{_INTEGER}(?:{_INTEGER})?")
_NUMBERED_NAME = re.compile(r"(?:[^%]|%%)*%[-+0 ]*[0-9]{0,2}(?:\.[0-9]{1,2})?l?[diu](?:[^%]|%%)*")


class DataFile(NamedTuple):
    path: Path
    byte_skip: int


def named(field: str, listed: Sequence[str], sizes: Sequence[int], byte_skip: int, header: Path) -> list[DataFile]:
    """In the order of the data, of which each holds an equal part. `listed` is the lines that follow a LIST."""
    if form := LIST.fullmatch(field):
        _check_count(len(listed), form[2], sizes, header)
        entries = [_skip_and_name(line, header) if form[1] == "SKIPLIST" else (byte_skip, line) for line in listed]
        return [DataFile(_existing(name, header), skip) for skip, name in entries]
    if not (series := _SERIES.fullmatch(field)):
        if "%" in field and _NUMBERED_NAME.fullmatch(field) and not (header.parent / field).exists():
            raise FormatError(f"{header}: data file: expected a first and last number and a step, got {field!r:.80}")
        return [DataFile(_existing(field, header), byte_skip)]
    pattern, (first, last, step) = series[1], map(int, series.group(2, 3, 4))
    if not _NUMBERED_NAME.fullmatch(pattern):
        raise FormatError(f"{header}: data file: expected a name with one %d or the like, got {pattern!r:.80}")
    if step == 0 or (last - first) * step < 0:
        raise FormatError(f"{header}: data file: steps of {step} do not lead from {first} to {last}")
    numbers = range(first, last + (1 if step > 0 else -1), step)
    _check_count(len(numbers), series[5], sizes, header)
    return [DataFile(_existing(pattern % number, header), byte_skip) for number in numbers]


def _skip_and_name(line: str, header: Path) -> tuple[int, str]:
    if not (entry := re.fullmatch(r"(-1|[0-9]{1,18})\s+(.+)", line)):
        raise FormatError(f"{header}: data file: expected a count of bytes to skip and a name, got {line!r:.80}")
    return int(entry[1]), entry[2]


def _check_count(count: int, subdim: str | None, sizes: Sequence[int], header: Path) -> None:
    """`subdim` is the count of axes in each file: by default all but the last. With all, a file is a slab."""
    axes = len(sizes) - 1 if subdim is None else int(subdim)
    where = f"{header}: data file: names {count:,} files"
    if not 1 <= axes <= len(sizes):
        raise FormatError(f"{header}: data file: expected 1 to {len(sizes)} axes in each file, got {axes}")
    if axes == len(sizes):
        if not count or sizes[-1] % count:
            raise FormatError(f"{where}, which cannot share the {sizes[-1]:,} slices equally")
    elif count != (needed := math.prod(sizes[axes:])):
        hint = f"; if each holds several slices, end the field with {len(sizes)}" if 0 < count < sizes[-1] else ""
        raise FormatError(f"{where}, and its sizes need {needed:,} of {axes} axes each{hint}")


def _existing(name: str, header: Path) -> Path:
    path = header.parent / name
    try:
        is_file, exists = path.is_file(), path.exists()
    except OSError as error:
        raise FileError(f"{header}: its data file {path} cannot be read: {error.strerror}") from None
    if not exists:
        raise MissingFileError(f"{header}: needs {path}, and there is no such file")
    if not is_file:
        raise FileError(f"{header}: its data file {path} is a folder or a device")
    return path
