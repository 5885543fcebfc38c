"""PLY. Points are read from text or from binary of either byte order, and meshes are written as binary."""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.meshes.cloud import Cloud, cloud_of
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.tables import columns, endings, rows

_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_NAMES = "char uchar short ushort int uint float double int8 uint8 int16 uint16 int32 uint32 float32 float64"
_TYPES = dict(zip(_NAMES.split(), "bBhHiIfd" * 2, strict=True)) | {"int64": "q", "uint64": "Q", "float16": "e"}


class Property(NamedTuple):
    name: str
    type: str  # a code of `struct`
    length: str = ""  # the type of a list's length


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def scalars(self) -> list[Property]:
        return [each for each in self.properties if not each.length]

    def cut_short(self, path: Path) -> FormatError:
        return FormatError(f"{path}: cut short: it ends before the {self.count:,} {self.name!r} rows of its header")

    def overrun(self, extra: int, path: Path) -> FormatError:
        return FormatError(f"{path}: has {extra:,} more rows than the {self.count:,} {self.name!r} rows of its header")


def opened(path: Path) -> tuple[list[str], str, list[Element], memoryview]:
    """The header's lines, the byte order (empty for text), the elements, and what follows the header."""
    data = files.read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    if data[:3].lower() != b"ply":
        raise FormatError(f"{path}: not a PLY file, which starts with 'ply' in ASCII or UTF-8")
    if not (end := re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|$)", data)):
        raise FormatError(f"{path}: cut short: its header has no 'end_header'")
    header = [line.decode("latin-1") for line in data[: end.end()].splitlines()]
    return header, *_header(header, path), memoryview(data)[end.end() :]


def vertex_of(elements: list[Element], path: Path) -> tuple[Element, list[int]]:
    """Also the places, among its scalars, of the coordinates and of any normal."""
    vertex = next((each for each in elements if each.name.lower() == "vertex"), None)
    if vertex is None or not (wanted := columns.find([each.name for each in vertex.scalars])):
        raise FormatError(f"{path}: has no 'vertex' element with the properties x, y and z")
    return vertex, wanted


def read(path: Path) -> Cloud:
    header, order, elements, body = opened(path)
    vertex, wanted = vertex_of(elements, path)
    if order:
        table = _binary(body, order, elements, vertex, wanted, path)
    else:
        table = _text(str(body, "latin-1"), len(header) + 1, elements, vertex, wanted, path)
    return cloud_of(table[:, :3], table[:, 3:])


def _header(lines: list[str], path: Path) -> tuple[str, list[Element]]:
    order, elements = None, []
    for at, line in enumerate(lines[1:-1], 2):
        match line.lower().split():
            case ["format", name, *_] if name in _ORDERS:
                order = _ORDERS[name]
            case ["element", name, count] if re.fullmatch("[0-9]{1,30}", count):
                elements.append(Element(name, int(count)))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, _TYPES[kind]))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f") in "bBhHiIqQ"
            ):
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[length]))
            case [word, *_] if word == "format" or re.search("element|property", word):  # as with a no-break space
                raise FormatError(f"{path}, line {at}: not a valid line of a PLY header: {line!r:.80}")
    if order is None:
        raise FormatError(f"{path}: its header has no 'format' line")
    return order, [each for each in elements if each.properties]


def _text(text: str, line: int, elements: list[Element], vertex: Element, wanted: list[int], path: Path) -> np.ndarray:
    text, following = text.rstrip("\0\x1a"), ""  # the line after the vertices
    first = sum(each.count for each in elements[: elements.index(vertex)])
    is_plain = not any(each.length for each in vertex.properties[: max(wanted) + 1])
    layout = rows.Layout(wanted, len(vertex.scalars) if vertex.scalars == vertex.properties else None)
    parts, seen = [np.empty((0, len(wanted)))], 0
    check_last_line(text, line, elements, path)
    for numbers, block in rows.blocks(text, line):
        filled = np.flatnonzero(np.array(list(map(str.strip, block)), "U1") != "")
        ours = filled[max(0, first - seen) : max(0, first + vertex.count - seen)]
        lines = np.array(block, object)[ours].tolist()
        parts.append(layout.read(numbers[ours], lines if is_plain else [_unlisted(x, vertex) for x in lines], path))
        if seen <= first + vertex.count < seen + len(filled):
            following = block[filled[first + vertex.count - seen]]
        seen += len(filled)
    for element in elements:
        if (seen := seen - element.count) < 0:
            raise element.cut_short(path)
    later = [each for each in elements[elements.index(vertex) + 1 :] if each.count]
    if seen and (elements[-1] is vertex or _is_vertex(following, vertex, later)):
        raise FormatError(f"{path}: has {seen:,} more lines than the {vertex.count:,} vertices of its header")
    return np.vstack(parts)


def _is_vertex(line: str, vertex: Element, later: list[Element]) -> bool:
    return _spare_numbers(line, vertex) == 0 and not (later and _spare_numbers(line, later[0]) == 0)


def _spare_numbers(line: str, element: Element) -> int | None:
    """How many more it has than a row of the element takes. None if a list's length is no count."""
    words, taken = line.split(), 0
    for each in element.properties:
        length = words[taken] if each.length and taken < len(words) else "0"
        if not re.fullmatch("[0-9]{1,9}", length):
            return None
        taken += 1 + int(length)
    return len(words) - taken


def check_last_line(text: str, first_line: int, elements: list[Element], path: Path) -> None:
    """Refuse text that stops inside its last row, which the header's counts do not show."""
    filled = [each for each in elements if each.count]
    if not filled or not (lines := endings.last_lines(text)[-filled[-1].count :]):
        return
    if (_spare_numbers(lines[-1], filled[-1]) or 0) < 0 or endings.stops_inside_number(lines[:-1], lines[-1]):
        line = first_line + len(text.splitlines()) - 1
        raise FormatError(f"{path}, line {line}: cut short: its last line, {lines[-1].strip()!r:.80}, is unfinished")


def check_nothing_left(rest: memoryview, elements: list[Element], last_size: int, path: Path) -> None:
    """Refuse binary data that goes on for whole rows, other than of padding, after those that the header counts."""
    filled = [each for each in elements if each.count]
    row_size = last_size // filled[-1].count if filled else 0
    if row_size > 2 and len(rest) % row_size == 0 and bytes(rest).strip(b"\0\x1a \r\n"):
        raise filled[-1].overrun(len(rest) // row_size, path)


def _unlisted(line: str, element: Element) -> str:
    words, at = line.split(), 0
    for each in element.properties:
        if not each.length:
            at += 1
        elif re.fullmatch("[0-9]{1,9}", "".join(words[at : at + 1])):
            del words[at : at + 1 + int(words[at])]
        else:
            return " ".join(words[:at]) or line[:1]
    return " ".join(words)


def _binary(
    body: memoryview, order: str, elements: list[Element], vertex: Element, wanted: list[int], path: Path
) -> np.ndarray:
    last_size = 0
    for element in elements:
        if element.count * sum(struct.calcsize(order + (x.length or x.type)) for x in element.properties) > len(body):
            raise element.cut_short(path)
        try:
            records, size = even(body, order, element) or _ragged(body, order, element)
        except (struct.error, ValueError):
            raise element.cut_short(path) from None
        if element is vertex:
            table = np.column_stack([records[f"f{at}"] for at in wanted])
        body, last_size = body[size:], size or last_size
    if not any(each.count for each in elements[elements.index(vertex) + 1 :]):
        check_nothing_left(body, elements, last_size, path)
    return table


def _length(body: memoryview, at: int, order: str, each: Property) -> int:
    """Read as unsigned, so that a damaged length leads past the end, and never backwards."""
    return struct.unpack_from(order + each.length.upper(), body, at)[0]


def even(body: memoryview, order: str, element: Element) -> tuple[np.ndarray, int] | None:
    """The scalars of all rows and the bytes that they take, if each list is as long as in the first row."""
    fields: dict[str, tuple[str, int]] = {}
    lengths: dict[str, int] = {}
    size = 0
    for each in element.properties:
        name = f"list{len(lengths)}" if each.length else f"f{len(fields) - len(lengths)}"
        fields[name] = (order + (each.length or each.type), size)
        if each.length:
            lengths[name] = _length(body, size, order, each) if element.count else 0
        size += struct.calcsize(f"{order}{each.length}{lengths.get(name, 1)}{each.type}")
    if size * element.count > len(body):
        return None
    formats, offsets = zip(*fields.values(), strict=True)
    dtype = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})
    records = np.frombuffer(body, dtype, element.count)
    return (records, records.nbytes) if all((records[name] == n).all() for name, n in lengths.items()) else None


def _ragged(body: memoryview, order: str, element: Element) -> tuple[np.ndarray, int]:
    """The same where lists differ in length, so that each row is found only from the one before."""
    steps = [(x, struct.calcsize(order + x.type), struct.calcsize(order + x.length)) for x in element.properties]
    scalars, at = bytearray(), 0
    for _ in range(element.count):
        for each, item, length in steps:
            if length:
                at += length + item * _length(body, at, order, each)
            else:
                scalars += body[at : at + item]
                at += item
    if at > len(body):
        raise ValueError
    dtype = [("", order + each.type) for each in element.scalars]
    return np.frombuffer(scalars, dtype or "u1"), at


def write(surface: Surface, file: BinaryIO) -> None:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {surface.vertices}",
        *(f"property {'double' if surface.dtype == np.float64 else 'float'} {axis}" for axis in "xyz"),
        *(f"property float n{axis}" for axis in "xyz" if surface.has_normals),
        f"element face {surface.triangles}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    for vertices, normals in surface.points():
        file.write(_records(vertices, normals) if surface.has_normals else _records(vertices))
    for faces in surface.faces():
        file.write(_records(np.full((len(faces), 1), 3, np.uint8), faces))


def _records(*arrays: np.ndarray) -> memoryview:
    """Their rows side by side. NumPy copies a row that is one item several times faster than one of three."""
    little = (np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for array in arrays)
    return (
        np.rec.fromarrays([array.view(f"V{array[0].nbytes}")[:, 0] for array in little]).view(np.uint8, np.ndarray).data
    )
