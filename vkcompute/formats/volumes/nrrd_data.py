"""The voxels of an NRRD volume, in any encoding, from one file, a numbered series or a list.

pynrrd reads only one data file and no hex, and skips the bytes of compressed data twice.
"""

import bz2
import contextlib
import gzip
import io
import math
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import decoding
from vkcompute.errors import FileError, FormatError, MissingFileError
from vkcompute.formats.tables import rows
from vkcompute.formats.volumes.volume import check_fits

ENCODINGS = {"raw": "raw", "hex": "hex", "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2"}
ENCODINGS |= dict.fromkeys(("ascii", "text", "txt"), "text")
LIST = re.compile(r"(LIST|SKIPLIST)(?:\s+([0-9]{1,9}))?")  # whose names are the rest of the header

_INTEGER = r"\s+([-+]?[0-9]{1,18})"
_SERIES = re.compile(rf"(.*%.*?){_INTEGER}{_INTEGER}{_INTEGER}(?:{_INTEGER})?")
_NUMBERED_NAME = re.compile(r"(?:[^%]|%%)*%[-+0 ]*[0-9]{0,2}(?:\.[0-9]{1,2})?l?[diu](?:[^%]|%%)*")
_CHUNK_BYTES = 1 << 22
_MOST_JOINED_IN_MEMORY = 256 << 20


class DataFile(NamedTuple):
    path: Path
    byte_skip: int


@dataclass(frozen=True)
class Data:
    """How a header says that its voxels are stored."""

    header: Path
    files: Sequence[DataFile]
    start: int  # in each file: 0, or where an attached header ends
    line_skip: int
    encoding: str  # a value of ENCODINGS
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def file_bytes(self) -> int:
        """Of the voxels in each file, once decoded."""
        return self.nbytes // len(self.files)


def files_of(field: str, listed: Sequence[str], sizes: Sequence[int], byte_skip: int, header: Path) -> list[DataFile]:
    """Those of a `data file` field, in order. Each holds an equal part. `listed` is the lines that follow a LIST."""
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


def read(data: Data, mapped: bool) -> np.ndarray:
    """With `mapped`, one raw file is mapped, and many large ones are joined in a nameless file that is."""
    if data.encoding == "raw":
        offsets = [_raw_offset(data, each) for each in data.files]  # a lost part is told before any work
        if mapped and len(data.files) == 1:
            return np.memmap(data.files[0].path, data.dtype, "r", offsets[0], data.shape, "F")
    chunks = (chunk for each in data.files for chunk in _checked_chunks(data, each))
    if mapped and len(data.files) > 1 and data.nbytes > _MOST_JOINED_IN_MEMORY:
        place = Path(tempfile.gettempdir(), f"a copy of {data.header.name}")
        files.check_room(place, data.nbytes)
        with files.writing(place), files.spool_for(place) as joined:
            joined.writelines(chunks)
            joined.flush()
            return np.memmap(joined, data.dtype, "r", 0, data.shape, "F")
    check_fits(data.nbytes, data.header)
    values, filled = np.empty(data.nbytes, np.uint8), 0
    for chunk in chunks:
        values[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
    return values.view(data.dtype).reshape(data.shape, order="F")


def _subject(data: Data, source: DataFile) -> str:
    return str(data.header) if source.path == data.header else f"{data.header}: its data file {source.path}"


def _wrong_length(data: Data, source: DataFile, nbytes: int) -> FormatError:
    found, needed = nbytes // data.dtype.itemsize, data.file_bytes // data.dtype.itemsize
    if found < needed:
        cause = f"cut short: it ends after {max(found, 0):,} of the {needed:,} voxels that the header gives it"
    else:
        cause = f"has more than the {needed:,} voxels that the header gives it; check the type, sizes and byte skip"
    return FormatError(f"{_subject(data, source)}: {cause}")


@contextlib.contextmanager
def _after_skipped_lines(data: Data, source: DataFile) -> Iterator[BinaryIO]:
    with files.reading(source.path) as file:
        file.seek(data.start)
        for _ in range(data.line_skip):
            if not file.readline():
                raise FormatError(f"{_subject(data, source)}: ends within the {data.line_skip:,} lines to skip")
        yield file


def _is_surplus(rest: bytes, data: Data) -> bool:
    """Whether what follows the voxels is more than a line end, and so shows that the header is wrong."""
    is_line_end = data.encoding not in ("text", "hex") and rest in (b"\n", b"\r\n")
    return len(rest) >= data.dtype.itemsize and not is_line_end


def _raw_offset(data: Data, source: DataFile) -> int:
    """Where the voxels start. A byte skip of -1 means that they end the file."""
    with _after_skipped_lines(data, source) as file:
        start, size = file.tell(), file.seek(0, os.SEEK_END)
        offset = max(start, size - data.file_bytes) if source.byte_skip < 0 else start + source.byte_skip
        file.seek(min(offset + data.file_bytes, size))
        if offset + data.file_bytes > size or _is_surplus(file.read(16), data):
            raise _wrong_length(data, source, size - offset)
    return offset


def _checked_chunks(data: Data, source: DataFile) -> Iterator[bytes]:
    """The bytes of one file's voxels, which are as many as the header says."""
    decode = {"raw": _raw_chunks, "text": _text_chunks, "hex": _text_chunks}.get(data.encoding, _unpacked_chunks)
    left, rest = data.file_bytes, b""
    for chunk in decode(data, source):
        rest += chunk[left : left + 16]
        if _is_surplus(rest, data):
            raise _wrong_length(data, source, data.file_bytes + len(rest))
        yield chunk[:left]
        left = max(left - len(chunk), 0)
    if left:
        raise _wrong_length(data, source, data.file_bytes - left)


def _raw_chunks(data: Data, source: DataFile) -> Iterator[bytes]:
    with files.reading(source.path) as file:
        file.seek(_raw_offset(data, source))
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def _unpacked_chunks(data: Data, source: DataFile) -> Iterator[bytes]:
    """Lines are skipped before unpacking, and bytes after."""
    skip = source.byte_skip
    if skip < 0:
        skip = max(sum(map(len, _unpacked_chunks(data, source._replace(byte_skip=0)))) - data.file_bytes, 0)
    with _after_skipped_lines(data, source) as packed:
        file = gzip.GzipFile(fileobj=packed) if data.encoding == "gzip" else bz2.BZ2File(packed)
        has_begun = False
        while chunk := _unpacked(file, has_begun, _subject(data, source), data.encoding):
            yield chunk[skip:]
            skip, has_begun = max(skip - len(chunk), 0), True


def _unpacked(file: io.BufferedIOBase, has_begun: bool, subject: str, encoding: str) -> bytes:
    """The next part. Something other than gzip's data after a whole stream, such as a line end, is passed over."""
    with decoding(subject, f"packed by {encoding}"):
        try:
            return file.read1(_CHUNK_BYTES)
        except gzip.BadGzipFile as error:
            if not (has_begun and str(error).startswith("Not a gzipped file")):
                raise
    return b""


def _text_chunks(data: Data, source: DataFile) -> Iterator[bytes]:
    """Of numbers in text, or of bytes in hex."""
    if source.byte_skip < 0:
        raise FormatError(f"{data.header}: a byte skip of -1 cannot go with the encoding {data.encoding}")
    with _after_skipped_lines(data, source) as file:
        file.seek(source.byte_skip, os.SEEK_CUR)
        digit = b""  # the first of a pair that a line end parts
        while text := b"".join(file.readlines(_CHUNK_BYTES)):
            try:
                if data.encoding == "hex":
                    digits = digit + b"".join(text.split())
                    paired = len(digits) - len(digits) % 2
                    chunk, digit = bytes.fromhex(digits[:paired].decode()), digits[paired:]
                else:
                    chunk = rows.all_numbers(text, data.dtype.newbyteorder("=")).astype(data.dtype).tobytes()
            except ValueError as error:
                expected = "hex digits" if data.encoding == "hex" else f"numbers of the type {data.dtype.name}"
                cause = str(error).partition(" at row")[0]
                raise FormatError(f"{_subject(data, source)}: expected {expected}: {cause:.120}") from None
            yield chunk
