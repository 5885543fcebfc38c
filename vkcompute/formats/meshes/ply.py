"""PLY, as text or as binary of either byte order. Meshes are written as binary.

trimesh reads a truncated text file as a smaller cloud, rounds text that is declared `float` to float32, and refuses a
binary file that mixes triangles and quads.
"""

import array
import itertools
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.meshes import geometry, polygons, truncation
from vkcompute.formats.meshes.cloud import Cloud, cloud_of, real_normals
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.meshes.textures import Companions, material
from vkcompute.formats.tables import columns, endings, rows

Table = dict[str, Any]  # by property: a column, or for a list its lengths and all its items

_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_NAMES = "char uchar short ushort int uint float double int8 uint8 int16 uint16 int32 uint32 float32 float64"
_TYPES = dict(zip(_NAMES.split(), "bBhHiIfd" * 2, strict=True)) | {"int64": "q", "uint64": "Q", "float16": "e"}
_RGB = ("red", "green", "blue")
_COLORS = (_RGB, tuple(f"diffuse_{name}" for name in _RGB), tuple("rgb"))
_UVS = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))


class Property(NamedTuple):
    name: str
    type: str  # a code of `struct`
    length: str = ""  # the type of a list's length


@dataclass(eq=False)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def stated_rows(self) -> str:
        return f"{self.count:,} {self.name!r} rows of its header"

    def spare_numbers(self, line: str) -> int | None:
        """How many more numbers the line has than one row takes. None if a list's length is not a count."""
        numbers, taken = line.split(), 0
        for each in self.properties:
            length = numbers[taken] if each.length and taken < len(numbers) else "0"
            if not re.fullmatch("[0-9]{1,9}", length):
                return None
            taken += 1 + int(length)
        return len(numbers) - taken


def read_points(path: Path) -> Cloud:
    file = _File(path)
    vertex = file.tables(points_only=True)["vertex"]
    table = np.column_stack([vertex[name] for name in file.vectors])
    return cloud_of(table[:, :3], table[:, 3:])


def read_model(path: Path, companions: Companions, room: geometry.Room) -> geometry.ModelData:
    file = _File(path)
    if not any(each.name in ("face", "tristrips") for each in file.filled):
        raise geometry.NoFacesError(file.vertex.count)
    # A count that the file cannot hold is reported as damage.
    room.check(sum(each.count for each in file.filled if each.name == "face" and each.count <= len(file.body)))
    tables = file.tables(points_only=False)
    vertex, face = tables["vertex"], tables.get("face", {})
    points = np.column_stack([vertex[name] for name in file.vectors[:3]])
    sizes, corners = _polygons(face, tables.get("tristrips", {}), path)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(points):
        raise FormatError(f"{path}: a face refers to a vertex that is not among the {len(points):,}")
    ends_in_face = not file.order and file.elements[-1].name == "face" and len(face) == 1
    if ends_in_face and bytes(file.body[-1:]).isdigit() and truncation.is_last_face_cut(corners, sizes, 0):
        raise FormatError(
            f"{path}: cut short: its last face leaves a hole that more digits would close. "
            "If the file is whole, end it with a newline"
        )
    triangles, owners = polygons.triangulate(points, corners, sizes)
    point = corners[triangles].reshape(-1)

    values = {}
    if (normals := real_normals(_columns(vertex, [file.vectors[3:]]))) is not None:
        values["normals"] = normals, point
    if (colors := _columns(vertex, _COLORS)) is not None:
        values["colors"] = _bytes(colors), point
    elif (colors := _columns(face, _COLORS)) is not None:
        palette, chosen = geometry.welded(_bytes(colors).astype(np.uint32))
        values["colors"] = palette.astype(np.uint8), chosen[owners].repeat(3)
    if isinstance(listed := face.get("texcoord"), tuple) and listed[1].size:
        values["uvs"] = _corner_uvs(listed[0], listed[1], sizes, triangles, path)
    elif (uvs := _columns(vertex, _UVS)) is not None:
        values["uvs"] = uvs, point

    lines = (line.encode("latin-1").decode(errors="surrogateescape").split(maxsplit=2) for line in file.header)
    names = [line[2].strip() for line in lines if len(line) == 3 and line[1].lower() == "texturefile"]
    textures = [companions.texture(name) for name in names if "uvs" in values]
    materials = [material(0.8 if each is None else 1, each) for each in textures]
    number = _columns(face, [("texnumber",)]) if materials else None
    chosen_materials = None if number is None else number[owners, 0].astype(np.int64).clip(0)
    return geometry.assembled(points, point.reshape(-1, 3), values, materials, chosen_materials)


def _columns(table: Table, choices: Sequence[Sequence[str]]) -> np.ndarray | None:
    """The first set of names that the table has, side by side."""
    names = next((each for each in choices if all(isinstance(table.get(name), np.ndarray) for name in each)), None)
    return np.column_stack([table[name] for name in names]) if names else None


def _bytes(colors: np.ndarray) -> np.ndarray:
    return colors if colors.dtype == np.uint8 else geometry.color_bytes(colors)


def _polygons(face: Table, strips: Table, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The count of each one's corners, and all the corners."""
    for table, name in itertools.product((face, strips), ("vertex_indices", "vertex_index")):
        if isinstance(table.get(name), tuple) and len(table[name][0]):
            sizes, corners = table[name][0], table[name][1].astype(np.int64)
            if table is face:
                return sizes, corners
            corners = np.insert(corners, np.cumsum(sizes), -1)
            triangles = polygons.strip(corners).reshape(-1)
            return np.full(len(triangles) // 3, 3), triangles
    raise FormatError(f"{path}: its faces have no list named 'vertex_indices'")


def _corner_uvs(
    lengths: np.ndarray, numbers: np.ndarray, sizes: np.ndarray, triangles: np.ndarray, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    if len(lengths) != len(sizes) or ((lengths != 2 * sizes) & (lengths != 0)).any():
        raise FormatError(f"{path}: expected two numbers in 'texcoord' for each of a face's corners")
    uvs = np.zeros((sizes.sum(), 2), np.float32)
    uvs[(lengths > 0).repeat(sizes)] = numbers.reshape(-1, 2)
    return geometry.welded(uvs[triangles.reshape(-1)])


class _File:
    """A file whose header has been parsed. Names are in lower case, and `order` is empty for text."""

    def __init__(self, path: Path) -> None:
        data = files.read_bytes(path).removeprefix(b"\xef\xbb\xbf")
        if data[:3].lower() != b"ply":
            raise FormatError(f"{path}: not a PLY file, which starts with 'ply' in ASCII or UTF-8")
        if not (end := re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|$)", data)):
            raise FormatError(f"{path}: cut short: its header has no 'end_header'")
        self.path, self.body = path, memoryview(data)[end.end() :]
        self.header = [line.decode("latin-1") for line in data[: end.end()].splitlines()]
        self.order, self.elements = _parse_header(self.header, path)
        self.filled = [each for each in self.elements if each.count]
        self.vertex = next((each for each in self.elements if each.name == "vertex"), Element("vertex", 0))
        scalars = [each.name for each in self.vertex.properties if not each.length]
        self.vectors = [scalars[at] for at in columns.find(scalars)]  # x, y and z, then any normal
        if not self.vectors:
            raise FormatError(f"{path}: has no 'vertex' element with the properties x, y and z")

    def tables(self, points_only: bool) -> dict[str, Table]:
        """By element. With `points_only`, the other elements are only counted."""
        return self._binary(points_only) if self.order else self._text(points_only)

    def _cut_short(self, element: Element) -> FormatError:
        return FormatError(f"{self.path}: cut short: it ends before the {element.stated_rows}")

    def _binary(self, points_only: bool) -> dict[str, Table]:
        tables, body, row_size = {}, self.body, 0
        for element in self.elements:
            least = sum(struct.calcsize(self.order + (each.length or each.type)) for each in element.properties)
            if element.count * least > len(body):
                raise self._cut_short(element)
            try:
                size, decode = _even_rows(body, self.order, element) or _ragged_rows(body, self.order, element)
                if element is self.vertex or not points_only:
                    tables[element.name] = decode()
            except (struct.error, ValueError, IndexError, OverflowError):
                raise self._cut_short(element) from None
            body = body[size:]
            row_size = size // element.count if element.count else row_size
        if row_size > 2 and self.filled[-1].name in tables and (extra := truncation.surplus_rows(body, row_size)):
            raise FormatError(f"{self.path}: has {extra:,} more rows than the {self.filled[-1].stated_rows}")
        return tables

    def _text(self, points_only: bool) -> dict[str, Table]:
        text = str(self.body, "latin-1").rstrip("\0\x1a")
        self._check_last_line(text)
        parse = self._parse_points if points_only else self._parse_rows
        wanted = [self.vertex] if points_only else self.elements
        parts = {element: [parse(element, np.empty(0, int), [])] for element in wanted}
        ends = dict(zip(self.elements, itertools.accumulate(each.count for each in self.elements), strict=True))
        seen, after_vertices = 0, ""
        for numbers, block in rows.blocks(text, len(self.header) + 1):
            filled = np.flatnonzero(np.array(list(map(str.strip, block)), "U1") != "")
            for element, found in parts.items():
                ours = filled[max(0, ends[element] - element.count - seen) : max(0, ends[element] - seen)]
                if len(ours):
                    found.append(parse(element, numbers[ours], np.array(block, object)[ours].tolist()))
            if seen <= ends[self.vertex] < seen + len(filled):
                after_vertices = block[filled[ends[self.vertex] - seen]]
            seen += len(filled)
        for element, end in ends.items():
            if end > seen:
                raise self._cut_short(element)
        last = self.vertex if points_only else self.elements[-1]
        extra = seen - ends[self.elements[-1]]
        if extra and (last is self.elements[-1] or self._is_surplus_vertex(after_vertices)):
            raise FormatError(f"{self.path}: has {extra:,} more lines than the {last.stated_rows}")
        return {element.name: _joined(found) for element, found in parts.items()}

    def _check_last_line(self, text: str) -> None:
        """Refuse text that stops inside its last row, which the header's counts do not show."""
        if not self.filled or not (lines := endings.last_lines(text)[-self.filled[-1].count :]):
            return
        if (self.filled[-1].spare_numbers(lines[-1]) or 0) < 0 or endings.stops_inside_number(lines[:-1], lines[-1]):
            where = f"{self.path}, line {len(self.header) + len(text.splitlines())}"
            raise FormatError(f"{where}: cut short: its last line, {lines[-1].strip()!r:.80}, is unfinished")

    def _is_surplus_vertex(self, line: str) -> bool:
        """Whether the line after the stated vertices is a vertex too, and not a row of the next element."""
        later = [each for each in self.elements[self.elements.index(self.vertex) + 1 :] if each.count]
        return self.vertex.spare_numbers(line) == 0 and not (later and later[0].spare_numbers(line) == 0)

    def _parse_points(self, vertex: Element, numbers: np.ndarray, lines: list[str]) -> Table:
        """Parses only the coordinates and the normal, unless a list before them shifts their columns."""
        places = [[each.name for each in vertex.properties].index(name) for name in self.vectors]
        lists = [at for at, each in enumerate(vertex.properties) if each.length]
        if lists and lists[0] < max(places):
            return self._parse_rows(vertex, numbers, lines)
        layout = rows.Layout(places, None if lists else len(vertex.properties))
        return dict(zip(self.vectors, layout.read(numbers, lines, self.path).T, strict=True))

    def _parse_rows(self, element: Element, numbers: np.ndarray, lines: list[str]) -> Table:
        text = "\n".join([*lines, ""]).encode("latin-1")
        try:
            flat = rows.all_numbers(text)
        except ValueError:
            at = next(at for at, line in enumerate(lines) if not _is_numbers(line))
            raise FormatError(
                f"{self.path}, line {numbers[at]}: expected numbers with a decimal point, got {lines[at]!r:.80}"
            ) from None

        def take(kind: str, at: np.ndarray) -> np.ndarray:
            return flat[at].astype(np.uint8) if kind == "B" and flat[at].max(initial=0) < 256 else flat[at]

        ends = np.searchsorted(rows.word_starts(text), np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        try:
            return _walk(element, np.append(0, ends)[:-1], ends, lambda _: 1, take)
        except IndexError:
            fault = f"a {element.name!r} row has fewer numbers than its header says"
            raise FormatError(f"{self.path}: {fault}; is the file cut short?") from None


def _parse_header(lines: list[str], path: Path) -> tuple[str, list[Element]]:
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


def _is_numbers(line: str) -> bool:
    try:
        rows.all_numbers(line.encode("latin-1"))
    except ValueError:
        return False
    return True


def _joined(tables: list[Table]) -> Table:
    def join(parts: Sequence[Any]) -> Any:
        return tuple(map(join, zip(*parts, strict=True))) if isinstance(parts[0], tuple) else np.concatenate(parts)

    return {name: join([table[name] for table in tables]) for name in tables[0]}


def _walk(
    element: Element,
    at: np.ndarray,
    ends: np.ndarray | int,
    size: Callable[[str], int],
    take: Callable[[str, np.ndarray], Any],
) -> Table:
    """Reads all the rows at once, property by property, from their starts `at`. IndexError if one passes its end."""
    table: Table = {}
    for name, kind, length in element.properties:
        if length:
            lengths, at = take(length, at).astype(np.int64), at + size(length)
            if ((lengths < 0) | (lengths > (ends - at) // size(kind))).any():
                raise IndexError
            table[name] = lengths, take(kind, polygons.spans(at, lengths, size(kind)))
            at = at + lengths * size(kind)
        else:
            table[name], at = take(kind, at), at + size(kind)
    if (at > ends).any():
        raise IndexError
    return table


def _even_rows(body: memoryview, order: str, element: Element) -> tuple[int, Callable[[], Table]] | None:
    """The bytes that the rows take, and their decoder. None unless each list is as long as in the first row."""
    fields: list[tuple[Any, ...]] = []
    lengths, size = {}, 0
    for at, each in enumerate(element.properties):
        if each.length:
            lengths[at] = _length_format(order, each).unpack_from(body, size)[0] if element.count else 0
            fields.append((f"length{at}", order + each.length))
        fields.append((f"value{at}", order + each.type, (lengths[at],) if each.length else ()))
        size += struct.calcsize(f"{order}{each.length}{lengths.get(at, 1)}{each.type}")
    if size * element.count > len(body):
        return None
    records = np.frombuffer(body, fields, element.count)
    if any((records[f"length{at}"] != length).any() for at, length in lengths.items()):
        return None

    def column(at: int) -> Any:
        values = records[f"value{at}"]
        return (np.full(element.count, lengths[at]), values.reshape(-1)) if at in lengths else values

    return records.nbytes, lambda: {each.name: column(at) for at, each in enumerate(element.properties)}


def _ragged_rows(body: memoryview, order: str, element: Element) -> tuple[int, Callable[[], Table]]:
    """The same where lists differ in length, so that each row is found only from the one before."""

    def size(kind: str) -> int:
        return struct.calcsize(order + kind)

    def take(kind: str, at: np.ndarray) -> np.ndarray:
        return np.ndarray(max(len(body) - size(kind) + 1, 0), order + kind, body, strides=1)[at]

    steps = [(_length_format(order, each), size(each.type)) for each in element.properties]
    starts, end = array.array("q"), 0
    for _ in range(element.count):
        starts.append(end)
        for length, item in steps:
            end += length.size + item * length.unpack_from(body, end)[0] if length.size else item
    if end > len(body):
        raise IndexError
    return end, lambda: _walk(element, np.asarray(starts), len(body), size, take)


def _length_format(order: str, each: Property) -> struct.Struct:
    """Unsigned, so that a damaged length leads past the end, and never backwards."""
    return struct.Struct(order + each.length.upper())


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
    records = np.rec.fromarrays([array.view(f"V{array[0].nbytes}")[:, 0] for array in little])
    return records.view(np.uint8, np.ndarray).data
