"""Wavefront OBJ, read a block of lines at a time, so that no Python code runs for each vertex or face.

trimesh counts negative indices from the file's last vertex, not from the face, and cuts a concave face into triangles
that lie outside it.
"""

import contextlib
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FileError, FormatError
from vkcompute.formats.meshes import geometry, mtl, polygons, truncation
from vkcompute.formats.meshes.cloud import Cloud, cloud_of
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.meshes.textures import Companions, find
from vkcompute.formats.tables import records, rows

_CONTINUED = re.compile(r"^[ \t]*[vf](?:[^#\n]*\\\n)++.*", re.MULTILINE)
_NO_MATERIAL = (None, "", "(null)", "None", "default")
_NAMES = ("vertex", "texture coordinate", "normal")
_NONE, _INVALID = -1, -2  # as a corner's index


def read_points(path: Path) -> Cloud:
    file = _File(path, geometry.ANY_ROOM, points_only=True)
    points, normals = file.vectors["v"], file.vectors["vn"]
    if not len(points):
        raise FormatError(f"{path}: has no points; expected lines such as 'v 1.0 2.0 3.0'")
    vertex, _, normal = file.corners.T
    if vertex.max(initial=0) >= len(points):
        raise FormatError(
            f"{file.line_of(vertex.argmax())}: the face refers to vertex {vertex.max() + 1:,}, which the file does not "
            "have; is it cut short?"
        )
    vertex, normal = vertex[normal != _NONE], normal[normal != _NONE]
    if ((vertex < 0) | (normal < 0) | (normal >= len(normals))).any():
        raise FormatError(f"{path}: a face refers to a vertex or a normal that the file does not have")
    return cloud_of(points, _vertex_normals(normals, len(points), vertex, normal))


def _vertex_normals(normals: np.ndarray, count: int, vertex: np.ndarray, normal: np.ndarray) -> np.ndarray | None:
    """The normal of each vertex: the one that all its corners agree on, or without faces the one in its place."""
    if len(normals) == count and (vertex == normal).all():
        return normals
    chosen = np.full(count, -1)
    chosen[vertex] = normal
    other = chosen[vertex] != normal
    agree = np.allclose(normals[chosen[vertex[other]]], normals[normal[other]], atol=1e-3)
    return normals[chosen] if agree and chosen.min() >= 0 else None


def read_model(path: Path, companions: Companions, room: geometry.Room) -> geometry.ModelData:
    file = _File(path, room, points_only=False)
    vertices, uvs, normals = file.vectors.values()
    if not len(vertices) and not len(file.sizes):
        raise FormatError(f"{path}: has no faces; expected lines such as 'v 1.0 2.0 3.0' and 'f 1 2 3'")
    if not len(file.sizes):
        raise geometry.NoFacesError(len(vertices))
    for index, table, name in zip(file.corners.T, (vertices, uvs, normals), _NAMES, strict=True):
        if (is_bad := (index >= len(table)) | (index < (0 if name == "vertex" else _NONE))).any():
            where = file.line_of(is_bad.argmax())
            raise FormatError(f"{where}: the face refers to a {name} that is not among the {len(table):,}")
    truncation.check_obj_faces(file.text, len(vertices), file.corners[:, 0], file.sizes, path)
    triangles, owners = polygons.triangulate(vertices[:, :3], file.corners[:, 0], file.sizes)
    point, uv, normal = (column[triangles.reshape(-1)] for column in file.corners.T)

    names, chosen = file.materials(file.face_lines[owners])
    definitions = _definitions(names, file.libraries, path, companions)
    values = {}
    if (normal >= 0).any() and normals.any():
        values["normals"] = normals, normal
    if (uv >= 0).any():
        values["uvs"] = _mapped(np.vstack([uvs, (0, 0)]), uv % (len(uvs) + 1), chosen.repeat(3), definitions)
    if (has_color := ~np.isnan(vertices[:, 3:4])).any():
        values["colors"] = np.where(has_color, geometry.color_bytes(vertices[:, 3:]), np.uint8(255)), point
    materials = [mtl.converted(each, companions, 1 if "colors" in values else 0.8) for each in definitions]
    return geometry.assembled(vertices[:, :3], point.reshape(-1, 3), values, materials, chosen if materials else None)


class _File:
    """The statements of a file. `corners` has each corner's indices, from 0, of a vertex, a uv and a normal."""

    def __init__(self, path: Path, room: geometry.Room, points_only: bool) -> None:
        self.path, self.text = path, _read_text(path)
        self.uses: dict[int, str | None] = {0: None}  # the material's name from a line on
        self.libraries: list[str] = []
        truncation.check_obj_last_line(self.text, path)
        widths = {"v": 3, "vt": 0, "vn": 3} if points_only else {"v": 6, "vt": 2, "vn": 3}
        vectors = {keyword: [np.empty((0, width))] for keyword, width in widths.items()}
        faces = [(np.empty((0, 3), np.int32), np.empty(0, int), np.empty(0, int))]
        face_count = triangles = 0
        for numbers, block in rows.blocks(self.text):
            lines = np.array(list(map(str.lstrip, block)), object)
            starts, counts = lines.astype("U7"), []
            for keyword, parts in vectors.items():
                found = _starting(starts, keyword)
                counts.append(sum(map(len, parts)) + np.cumsum(found))
                if widths[keyword] and found.any():
                    parts.append(_vectors(numbers[found], lines[found], widths[keyword], path))
            if (found := _starting(starts, "f")).any():
                face_count += int(found.sum())
                try:
                    corners, sizes = _read_corners(numbers[found], lines[found], path)
                except FormatError:
                    if not points_only or "vn" in self.text:
                        raise
                    continue  # faces that give the points no normals need not be well written
                counts_above = np.column_stack(counts)[found].repeat(sizes, axis=0)
                faces.append((_from_zero(corners, counts_above), sizes, numbers[found]))
                triangles += int(np.maximum(sizes - 2, 0).sum())
            if not points_only:
                room.check(triangles)
                self.libraries += [mtl.statement(line)[1] for line in lines[_starting(starts, "mtllib")]]
                found = _starting(starts, "usemtl")
                self.uses |= {at: mtl.statement(line)[1] for at, line in zip(numbers[found], lines[found], strict=True)}
        self.vectors = {keyword: np.vstack(parts) for keyword, parts in vectors.items()}
        self.corners, self.sizes, self.face_lines = map(np.concatenate, zip(*faces, strict=True))
        if vertices := len(self.vectors["v"]):
            truncation.check_obj_counts(self.text, vertices, face_count, triangles, path)

    def line_of(self, corner: np.integer) -> str:
        return f"{self.path}, line {self.face_lines.repeat(self.sizes)[corner]}"

    def materials(self, lines: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """The names in use on these lines, and each line's."""
        names = {name: at for at, name in enumerate(dict.fromkeys(self.uses.values()))}
        chosen = np.array([names[name] for name in self.uses.values()])[np.searchsorted(list(self.uses), lines) - 1]
        is_used = np.bincount(chosen, minlength=len(names)) > 0
        return [name for name, at in names.items() if is_used[at]], (np.cumsum(is_used) - 1)[chosen]


def _read_text(path: Path) -> str:
    """With each statement on one line. Empty lines follow a continued one, so that later lines keep their numbers."""
    text = records.with_plain_newlines(files.read_text(path, errors="surrogateescape"))  # names come in any encoding
    if "\\\n" not in text:
        return text
    return _CONTINUED.sub(
        lambda found: " ".join(found[0].replace("\\", " ").split()) + "\n" * found[0].count("\n"), text
    )


def _starting(lines: np.ndarray, keyword: str) -> np.ndarray:
    return np.isin(lines.astype(f"U{len(keyword) + 1}"), [keyword, f"{keyword} ", f"{keyword}\t"])


def _vectors(numbers: np.ndarray, lines: np.ndarray, width: int, path: Path) -> np.ndarray:
    """The first `width` numbers of each line. A vertex may lack its colour, which is then NaN, and a uv its v."""
    with contextlib.suppress(ValueError):
        return rows.Layout(range(1, width + 1)).parse(lines.tolist())
    fewest, filling = (1, 0.0) if width == 2 else (3, np.nan)
    table = np.full((len(lines), width), filling)
    with contextlib.suppress(ValueError):
        table[:, :fewest] = rows.Layout(range(1, fewest + 1), fewest + 1).parse(lines.tolist())
        return table
    is_full = np.array([len(line.partition("#")[0].split()) > width for line in lines])
    for count, ours in ((fewest, ~is_full), (width, is_full)):
        table[ours, :count] = rows.Layout(range(1, count + 1)).read(numbers[ours], lines[ours].tolist(), path)
    return table


def _from_zero(corners: np.ndarray, counts_above: np.ndarray) -> np.ndarray:
    """The file counts from 1, or with negative indices backwards from the face."""
    indices = corners - 1
    if (is_relative := corners < 0).any():
        counted = (corners + counts_above)[is_relative]
        indices[is_relative] = np.where(counted < 0, _INVALID, counted)
    return indices.clip(max=np.iinfo(np.int32).max).astype(np.int32)


def _read_corners(numbers: np.ndarray, lines: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The three indices of each corner of some faces, with 0 for none, and the count of corners on each line."""
    try:
        return _corners("\n".join(lines))
    except ValueError:
        if len(lines) == 1:
            raise FormatError(
                f"{path}, line {numbers[0]}: expected a face's corners, such as 1, 1/2, 1/2/3 or 1//3, "
                f"got {lines[0]!r:.80}"
            ) from None
    halves = (slice(len(lines) // 2), slice(len(lines) // 2, None))
    indices, sizes = zip(*(_read_corners(numbers[half], lines[half], path) for half in halves), strict=True)
    return np.concatenate(indices), np.concatenate(sizes)


def _corners(faces: str) -> tuple[np.ndarray, np.ndarray]:
    data = (re.sub("#.*", "", faces) + "\n").encode("ascii").replace(b"\nf", b"\n ")[1:].replace(b"//", b"/0/")
    text = np.frombuffer(data, np.uint8)
    spaced = data.replace(b"/", b" ")
    firsts = rows.word_starts(spaced)
    opens = text[firsts - 1] != ord("/")
    starts, corner = np.flatnonzero(opens), np.cumsum(opens) - 1
    if not len(starts) or not opens[0] or (fields := np.arange(len(firsts)) - starts[corner]).max() > 2:
        raise ValueError
    numbers = np.zeros((len(starts), 3), np.int64)
    numbers[corner, fields] = rows.all_numbers(spaced, np.int64)
    return numbers, np.diff(np.searchsorted(firsts[starts], np.flatnonzero(text == ord("\n"))), prepend=0)


def _definitions(
    names: list[str | None], libraries: list[str], path: Path, companions: Companions
) -> list[mtl.Definition]:
    if names == [None] or not libraries:
        return []
    known: dict[str, mtl.Definition] = {}
    for library in dict.fromkeys(re.split(r"(?i)(?<=\.mtl)\s+|\n", "\n".join(libraries))):  # a name may hold spaces
        try:
            known = mtl.read(find(path.parent, library)) | known
        except FileError as error:
            companions.note(error)
    if not companions.faults:
        for name in (name for name in names if name not in known and name not in _NO_MATERIAL):
            companions.note(f"no material {name!r:.80} in {', '.join(libraries):.200}")
    return [known.get(name or "", {}) for name in names]


def _mapped(
    uvs: np.ndarray, index: np.ndarray, owners: np.ndarray, definitions: list[mtl.Definition]
) -> tuple[np.ndarray, np.ndarray]:
    """Corners whose material scales or shifts its texture get coordinates of their own."""
    for at, definition in enumerate(definitions):
        _, scale, offset = definition.get("map_kd", ("", 1, 0))
        if np.any(scale != 1) or np.any(offset):
            used, places = np.unique(index[owners == at], return_inverse=True)
            index[owners == at] = len(uvs) + places
            uvs = np.vstack([uvs, uvs[used] * scale + offset])
    return uvs, index


def write(surface: Surface, file: BinaryIO) -> None:
    file.write(b"# %d vertices, %d triangles\n" % (surface.vertices, surface.triangles))
    digits = b" %r" if surface.dtype == np.float64 else b" %.9g"  # enough to read back the same number
    for vertices, _ in surface.points():
        file.write(rows.filled(b"v" + digits * 3 + b"\n", vertices))
    for _, normals in surface.points() if surface.has_normals else ():
        file.write(rows.filled(b"vn %.6f %.6f %.6f\n", normals))
    corner, times = (b" %d//%d", 2) if surface.has_normals else (b" %d", 1)
    for faces in surface.faces():
        file.write(rows.filled(b"f" + corner * 3 + b"\n", np.repeat(faces + 1, times, axis=1)))
