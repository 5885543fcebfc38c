"""A photo's orientation, and its EXIF made true of the upright pixels. `ifd` says why Pillow does not copy it."""

import io
from typing import NamedTuple

import numpy as np

from vkcompute.formats.images import ifd
from vkcompute.formats.images.ifd import Directory, Field

PREFIX = b"Exif\0\0"
MOST_IN_JPEG = 65533 - len(PREFIX)  # bytes

DESCRIPTION, SOFTWARE, ORIENTATION = 270, 305, 274
TRANSPOSED = (5, 6, 7, 8)  # orientations, of which any but 2 to 8 means none
_MAKER_NOTE, _COLOUR_SPACE, _WIDTH, _HEIGHT = 37500, 40961, 40962, 40963
# The tags of a first directory that describe the photo: names, camera, dates, authors, ratings and Windows' comments.
DESCRIPTIVE = {269, DESCRIPTION, 271, 272, 285, SOFTWARE, 306, 315, 316, 18246, 18249, 33432, *range(40091, 40096)}
DESCRIPTIVE |= {ifd.EXIF, ifd.GPS}
# Those that say how the old pixels or their thumbnail were stored, or point into the old file.
_STORAGE = {*range(254, 267), *range(273, 282), 284, 317, *range(320, 348), *range(512, 533), 700, 34675, 37724}
_STORAGE_IN_EXIF = {37121, 37122, 59932, 59933}  # the order and compression of components; padding
_RELATED_SIZE = {4097, 4098}
_SUBJECT_PLACES = {37396, 41492}
_RESOLUTIONS = {282: 283, 283: 282, 41486: 41487, 41487: 41486}  # each with that of the other axis


class Exif(NamedTuple):
    tags: Directory
    order: str = "<"  # of the bytes, which a maker's note may rely on

    @property
    def is_of_a_camera(self) -> bool:
        return ifd.EXIF in self.tags or ifd.GPS in self.tags


def upright(pixels: np.ndarray, orientation: object, rows: int = 0) -> np.ndarray:
    """A view. `rows` is the axis of the rows, and that of the columns follows it."""
    if orientation in TRANSPOSED:
        pixels = pixels.swapaxes(rows, rows + 1)
    flipped_by = {rows: (3, 4, 7, 8), rows + 1: (2, 3, 6, 7)}
    return np.flip(pixels, tuple(axis for axis, codes in flipped_by.items() if orientation in codes))


def read(reader: ifd.Reader, tags: Directory, orientation: object, shape: tuple[int, ...]) -> Exif | None:
    """Without the orientation and the thumbnail, and with the size of the upright pixels, which have this `shape`."""

    def kept(directory: Directory, stale: set[int]) -> Directory:
        swapped = _RESOLUTIONS if orientation in TRANSPOSED else {}
        return {swapped.get(tag, tag): field for tag, field in directory.items() if tag not in stale}

    tags = kept(tags, _STORAGE)
    if isinstance(details := tags.get(ifd.EXIF), dict):
        moved = _SUBJECT_PLACES if orientation in range(2, 9) else set()
        tags[ifd.EXIF] = details = kept(details, _STORAGE_IN_EXIF | moved)
        sizes = {_HEIGHT: shape[0], _WIDTH: shape[1]}
        details |= {tag: Field.of(ifd.LONG, size) for tag, size in sizes.items() if tag in details}
        if isinstance(related := details.get(ifd.INTEROPERABILITY), dict):
            details[ifd.INTEROPERABILITY] = kept(related, _RELATED_SIZE)
    return Exif(tags, reader.layout.order) if tags else None


def from_bytes(data: bytes, orientation: object, shape: tuple[int, ...]) -> tuple[Exif | None, tuple[str, ...]]:
    """With a note of what was damaged."""
    try:
        reader = ifd.Reader(io.BytesIO(data.removeprefix(PREFIX)))
        return read(reader, reader.first(), orientation, shape), damage_notes(reader)
    except ValueError as error:
        return None, (f"the image's EXIF is damaged, and is left out: {error}",)


def damage_notes(reader: ifd.Reader) -> tuple[str, ...]:
    tags = ", ".join(map(str, reader.damaged[:10]))
    return (f"some of the image's tags are damaged, and are left out: {tags}",) if tags else ()


def in_srgb(exif: Exif) -> Exif:
    """For pixels that have been converted."""
    if not isinstance(details := exif.tags.get(ifd.EXIF), dict):
        return exif
    details = {tag: field for tag, field in details.items() if tag != ifd.INTEROPERABILITY}  # which may name Adobe RGB
    return exif._replace(tags=exif.tags | {ifd.EXIF: details | {_COLOUR_SPACE: Field.of(ifd.SHORT, 1)}})


def to_bytes(exif: Exif) -> bytes:
    """A maker's note stays at its offset if that leaves room for the rest, since many hold offsets of their own."""
    details = exif.tags.get(ifd.EXIF)
    note = details.get(_MAKER_NOTE) if isinstance(details, dict) else None
    if isinstance(note, Field) and note.offset and 8 <= note.offset < MOST_IN_JPEG and note.values.itemsize == 1:
        data = _encoded(exif, bytes(note.offset - 8) + note.values.tobytes(), (_MAKER_NOTE,))
        if len(data) <= MOST_IN_JPEG:
            return data
    return _encoded(exif, b"", ())


def _encoded(exif: Exif, leading: bytes, placed: tuple[int, ...]) -> bytes:
    layout, file = ifd.Layout(exif.order), io.BytesIO()
    file.write((b"II*\0" if exif.order == "<" else b"MM\0*") + bytes(4) + leading)
    ifd.set_first(file, layout, ifd.append(file, layout, exif.tags, placed=placed))
    return file.getvalue()


def shortened(exif: Exif, most: int) -> tuple[Exif, list[int]]:
    """Without as many of its longest tags as it takes to fit `most` bytes, which are listed."""
    fields: list[tuple[int, int, Directory]] = []

    def copied(directory: Directory) -> Directory:
        copy = {tag: copied(each) if isinstance(each, dict) else each for tag, each in directory.items()}
        fields.extend((each.values.nbytes, tag, copy) for tag, each in copy.items() if isinstance(each, Field))
        return copy

    exif, dropped = exif._replace(tags=copied(exif.tags)), []
    excess = len(to_bytes(exif)) - most
    for nbytes, tag, directory in sorted(fields, key=lambda field: -field[0]):
        if excess <= 0:
            break
        del directory[tag]
        dropped.append(tag)
        excess -= nbytes
    return exif, dropped
