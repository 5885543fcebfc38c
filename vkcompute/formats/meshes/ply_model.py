"""PLY meshes, with colours and texture coordinates on their vertices or on their faces."""

import bisect
import functools
import itertools
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.errors import FormatError
from vkcompute.formats.meshes import geometry, last_face, polygons
from vkcompute.formats.meshes.cloud import cloud_of
from vkcompute.formats.meshes.geometry import ModelData
from vkcompute.formats.meshes.materials import material
from vkcompute.formats.meshes.ply import Element, check_last_line, check_nothing_left, even, opened, vertex_of
from vkcompute.formats.meshes.textures import Companions
from vkcompute.formats.tables import rows, words

_Table = dict[str, Any]  # by property: a column, or the lengths of a list and all its items

_RGB = ("red", "green", "blue")
_COLORS = (_RGB, tuple(f"diffuse_{name}" for name in _RGB), tuple("rgb"))
_UVS = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))


def read(path: Path, companions: Companions, room: geometry.Room) -> ModelData:
    header, order, elements, body = opened(path)
    vertex, wanted = vertex_of(elements, path)
    if not any(each.name.lower() in ("face", "tristrips") and each.count for each in elements):
        raise geometry.NoFacesError(vertex.count)
    # A count that the file cannot hold is reported as damage.
    room.check(sum(each.count for each in elements if each.name.lower() == "face" and each.count <= len(body)))
    found = _binary(body, order, elements, path) if order else _text(body, len(header) + 1, elements, path)
    tables = {each.name.lower(): table for each, table in zip(elements, found, strict=True)}
    numbers = [tables["vertex"][vertex.scalars[at].name.lower()] for at in wanted]
    points = np.column_stack(numbers[:3])
    face = tables.get("face", {})
    sizes, corners = _polygons(face, tables.get("tristrips", {}), path)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(points):
        raise FormatError(f"{path}: a face refers to a vertex that is not among the {len(points):,}")
    ends_in_index = not order and bytes(body[-1:]).isdigit() and elements[-1].name.lower() == "face" and len(face) == 1
    if ends_in_index and last_face.is_cut(corners, sizes, 0, may_lack_corners=False):
        raise FormatError(
            f"{path}: cut short: its last face leaves a hole that more digits would close. "
            "If the file is whole, end it with a newline"
        )
    triangles, owners = polygons.triangulate(points, corners, sizes)
    point = corners[triangles].reshape(-1)

    values = {}
    if numbers[3:] and (normals := cloud_of(points, np.column_stack(numbers[3:])).normals) is not None:
        values["normals"] = normals, point
    if (colors := _columns(tables["vertex"], _COLORS)) is not None:
        values["colors"] = _bytes(colors), point
    elif (colors := _columns(face, _COLORS)) is not None:
        palette, chosen = geometry.welded(_bytes(colors).astype(np.uint32))
        values["colors"] = palette.astype(np.uint8), chosen[owners].repeat(3)
    if isinstance(listed := face.get("texcoord"), tuple) and listed[1].size:
        values["uvs"] = _corner_uvs(listed[0], listed[1], sizes, triangles, path)
    elif (uvs := _columns(tables["vertex"], _UVS)) is not None:
        values["uvs"] = uvs, point

    lines = (line.encode("latin-1").decode(errors="surrogateescape").split(maxsplit=2) for line in header)
    names = [line[2].strip() for line in lines if len(line) == 3 and line[1].lower() == "texturefile"]
    textures = [companions.texture(name) for name in names if "uvs" in values]
    materials = [material(0.8 if each is None else 1, each) for each in textures]
    number = _columns(face, [("texnumber",)]) if materials else None
    chosen_materials = None if number is None else number[owners, 0].astype(np.int64).clip(0)
    return geometry.assembled(points, point.reshape(-1, 3), values, materials, chosen_materials)


def _columns(table: _Table, choices: Any) -> np.ndarray | None:
    names = next((each for each in choices if all(isinstance(table.get(name), np.ndarray) for name in each)), None)
    return names and np.column_stack([table[name] for name in names])


def _bytes(colors: np.ndarray) -> np.ndarray:
    return colors if colors.dtype == np.uint8 else geometry.color_bytes(colors)


def _polygons(face: _Table, strips: _Table, path: Path) -> tuple[np.ndarray, np.ndarray]:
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


def _table(
    element: Element, at: np.ndarray, ends: Any, size: Callable[[str], int], take: Callable[[str, np.ndarray], Any]
) -> _Table:
    """Walks along all the rows at once, from their starts. An IndexError says that one passes its end."""
    table: _Table = {}
    for name, kind, length in element.properties:
        if length:
            lengths, at = take(length, at).astype(np.int64), at + size(length)
            if ((lengths < 0) | (lengths > (ends - at) // size(kind))).any():
                raise IndexError
            table[name.lower()] = lengths, take(kind, polygons.spans(at, lengths, size(kind)))
            at = at + lengths * size(kind)
        else:
            table[name.lower()], at = take(kind, at), at + size(kind)
    if (at > ends).any():
        raise IndexError
    return table


def _binary(body: memoryview, order: str, elements: list[Element], path: Path) -> Iterator[_Table]:
    def size(kind: str) -> int:
        return struct.calcsize(order + kind)

    def take(kind: str, at: np.ndarray) -> np.ndarray:
        return np.ndarray(max(len(body) - size(kind) + 1, 0), order + kind, body, strides=1)[at].astype(kind)

    last_size = 0
    for element in elements:
        if element.count * sum(size(each.length or each.type) for each in element.properties) > len(body):
            raise element.cut_short(path)
        try:
            same = even(body, order, element)
            starts = np.arange(element.count + 1) * same[0].itemsize if same else _starts(body, order, element)
            yield _table(element, starts[:-1], len(body), size, take)
        except (struct.error, ValueError, IndexError, OverflowError):
            raise element.cut_short(path) from None
        body, last_size = body[starts[-1] :], int(starts[-1]) or last_size
    check_nothing_left(body, elements, last_size, path)


def _starts(body: memoryview, order: str, element: Element) -> np.ndarray:
    """Of rows whose lists differ in length, and of what follows the last."""
    steps = [(struct.Struct(order + x.length.upper()), struct.calcsize(order + x.type)) for x in element.properties]
    starts = [at := 0]
    for _ in range(element.count):
        for length, item in steps:
            at += length.size + item * length.unpack_from(body, at)[0] if length.size else item
        starts.append(at)
    return np.array(starts, np.int64)


def _is_bad(lines: list[str], last: int) -> bool:
    try:
        words.numbers(" ".join(lines[: last + 1]).encode("latin-1"))
    except ValueError:
        return True
    return False


def _text(body: memoryview, line: int, elements: list[Element], path: Path) -> Iterator[_Table]:
    parts, widths = [np.empty(0)], [np.empty(0, np.int64)]
    whole = str(body, "latin-1").rstrip("\0\x1a")
    check_last_line(whole, line, elements, path)
    for numbers, block in rows.blocks(whole, line):
        text = "\n".join([*block, ""]).encode("latin-1")
        try:
            parts.append(words.numbers(text))
        except ValueError:
            at = bisect.bisect(range(len(block)), False, key=functools.partial(_is_bad, block))
            raise FormatError(
                f"{path}, line {numbers[at]}: expected numbers with a decimal point, got {block[at]!r:.80}"
            ) from None
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        widths.append(np.diff(np.searchsorted(words.starts(text), ends), prepend=0))
    flat, counts = np.concatenate(parts), np.concatenate(widths)
    ends = np.cumsum(counts := counts[counts > 0])
    starts = ends - counts

    def take(kind: str, at: np.ndarray) -> np.ndarray:
        return flat[at].astype(np.uint8) if kind == "B" and flat[at].max(initial=0) < 256 else flat[at]

    for element in elements:
        if element.count > len(ends):
            raise element.cut_short(path)
        try:
            yield _table(element, starts[: element.count], ends[: element.count], lambda _: 1, take)
        except IndexError:
            raise FormatError(f"{path}: a {element.name!r} row has fewer numbers than its header says") from None
        starts, ends = starts[element.count :], ends[element.count :]
    if len(ends):
        raise elements[-1].overrun(len(ends), path)
