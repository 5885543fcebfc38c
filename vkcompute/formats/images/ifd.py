"""TIFF's directories of tags, which are also the form of EXIF. Values are kept as they are stored.

tifffile cannot write the directories of EXIF and GPS, nor a compressed mask. Pillow guesses the types of tags anew, and
turns text that is not ASCII into question marks.
"""

import io
import struct
from collections.abc import Container
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

ASCII, SHORT, LONG, LONG8 = 2, 3, 4, 16
EXIF, GPS, INTEROPERABILITY = 34665, 34853, 40965

# By type, the dtype and how many of it make a value: a rational is two.
_TYPES = {1: ("u1", 1), 2: ("u1", 1), 3: ("u2", 1), 4: ("u4", 1), 5: ("u4", 2), 6: ("i1", 1), 7: ("u1", 1)}
_TYPES |= {8: ("i2", 1), 9: ("i4", 1), 10: ("i4", 2), 11: ("f4", 1), 12: ("f8", 1), 13: ("u4", 1)}
_TYPES |= {16: ("u8", 1), 17: ("i8", 1), 18: ("u8", 1), 129: ("u1", 1)}
_CHILDREN = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}  # the tags that point to directories, by their parent


class Field(NamedTuple):
    type: int
    values: np.ndarray
    offset: int | None = None  # where its values were, if outside the directory

    @staticmethod
    def of(type_: int, values: ArrayLike) -> "Field":
        return Field(type_, np.array(values, _TYPES[type_][0], ndmin=1))

    @staticmethod
    def of_text(text: bytes) -> "Field":
        return Field(ASCII, np.frombuffer(text + b"\0", np.uint8))

    @property
    def text(self) -> bytes:
        return self.values.tobytes().partition(b"\0")[0]


Directory = dict[int, "Field | Directory"]


class Layout(NamedTuple):
    order: str  # < or >
    is_big: bool = False

    @property
    def pointer(self) -> struct.Struct:
        """A file's header ends with one, at an offset of its own size."""
        return struct.Struct(self.order + ("Q" if self.is_big else "I"))

    @property
    def length(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.is_big else "H"))

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.is_big else "HHI4s"))


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, io.SEEK_END)
        start = self._bytes(0, 4)
        if start[:2] not in (b"II", b"MM"):
            raise ValueError("it has no TIFF header")
        self.layout = Layout("<" if start[:2] == b"II" else ">", b"+" in start[2:])
        self.damaged: list[int] = []  # the tags that could not be read

    def first(self, tags: Container[int] | None = None) -> Directory:
        """The first directory, or only these tags of it, with the directories that they point to."""
        pointer = self.layout.pointer
        return self._directory(pointer.unpack(self._bytes(pointer.size, pointer.size))[0], None, tags)

    def _bytes(self, offset: int, count: int) -> bytes:
        if not 0 <= offset <= self._size - count:
            raise ValueError("a tag lies past its end")
        self._file.seek(offset)
        return self._file.read(count)

    def _directory(self, offset: int, parent: int | None, tags: Container[int] | None = None) -> Directory:
        length, entry = self.layout.length, self.layout.entry
        (count,) = length.unpack(self._bytes(offset, length.size))
        found: Directory = {}
        for tag, *rest in entry.iter_unpack(self._bytes(offset + length.size, count * entry.size)):
            if tags is None or tag in tags:
                try:
                    field = self._field(*rest)
                    is_child = tag in _CHILDREN.get(parent, ())
                    found[tag] = self._directory(int(field.values[0]), tag) if is_child else field
                except (ValueError, LookupError):
                    self.damaged.append(tag)
        return found

    def _field(self, type_: int, count: int, inline: bytes) -> Field:
        name, parts = _TYPES[type_]
        dtype = np.dtype(self.layout.order + name)
        nbytes = count * parts * dtype.itemsize
        offset = self.layout.pointer.unpack(inline)[0] if nbytes > len(inline) else None
        data = inline[:nbytes] if offset is None else self._bytes(offset, nbytes)
        return Field(type_, np.frombuffer(data, dtype), offset)


def append(
    file: BinaryIO, layout: Layout, directory: Directory, following: int = 0, placed: Container[int] = ()
) -> int:
    """Write a directory at the end of a file, and give its offset. `following` is that of the next one.

    The values of the tags in `placed` are in the file already, at their own offsets.
    """
    entries = []
    for tag, field in sorted(directory.items()):
        if isinstance(field, dict):
            field = offsets(layout, append(file, layout, field, placed=placed))
        name, parts = _TYPES[field.type]
        data = field.values.astype(layout.order + name).tobytes()
        if len(data) > layout.pointer.size:
            data = layout.pointer.pack(field.offset if tag in placed else append_bytes(file, data))
        entries.append(layout.entry.pack(tag, field.type, len(field.values) // parts, data))
    return append_bytes(file, layout.length.pack(len(entries)) + b"".join(entries) + layout.pointer.pack(following))


def append_bytes(file: BinaryIO, data: bytes) -> int:
    """At the next even offset, which it gives."""
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    offset = file.tell()
    file.write(data)
    return offset


def offsets(layout: Layout, values: ArrayLike) -> Field:
    return Field.of(LONG8 if layout.is_big else LONG, values)


def set_first(file: BinaryIO, layout: Layout, offset: int) -> None:
    file.seek(layout.pointer.size)
    file.write(layout.pointer.pack(offset))
