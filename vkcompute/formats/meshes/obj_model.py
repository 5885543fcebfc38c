"""Wavefront OBJ, read a block of lines at a time, so that no Python code runs for each vertex or face."""

import re
import warnings
from pathlib import Path

import numpy as np

from vkcompute.errors import FileError, FormatError
from vkcompute.formats.meshes import geometry, last_face, mtl, obj_text, polygons
from vkcompute.formats.meshes.geometry import ModelData
from vkcompute.formats.meshes.obj_text import starting
from vkcompute.formats.meshes.textures import Companions, find
from vkcompute.formats.tables import endings, rows

_VECTORS = {"v": "vertex", "vt": "texture coordinate", "vn": "normal"}
_NO_MATERIAL = (None, "", "(null)", "None", "default")
_OTHER_ELEMENTS = re.compile(r"\n[ \t]*(?:l|p|curv|surf)[ \t]")  # which use vertices too
_FEWEST_UNUSED, _USUAL_UNUSED_SHARE = 8, 0.05


def read(path: Path, companions: Companions, room: geometry.Room) -> ModelData:
    text, contents = obj_text.read(path, errors="surrogateescape"), _Contents(path)  # names come in any encoding
    obj_text.check_last_line(text, path)
    for numbers, block in rows.blocks(text):
        contents.add(numbers, np.array(list(map(str.lstrip, block)), object))
        room.check(contents.triangles)
    vertices, uvs, normals = map(np.vstack, contents.vectors.values())
    if not len(vertices) and not contents.sizes:
        raise FormatError(f"{path}: has no faces; expected lines such as 'v 1.0 2.0 3.0' and 'f 1 2 3'")
    faces = sum(map(len, contents.sizes))
    obj_text.check_stated_counts(text, obj_text.Counts(len(vertices), faces, contents.triangles), path)
    if not faces:
        raise geometry.NoFacesError(len(vertices))
    corners, sizes, lines = map(np.concatenate, (contents.corners, contents.sizes, contents.face_lines))
    for column, table, name in zip(corners.T, (vertices, uvs, normals), _VECTORS.values(), strict=True):
        if (is_bad := (column >= len(table)) | (column < (0 if name == "vertex" else -1))).any():
            line = lines.repeat(sizes)[is_bad.argmax()]
            raise FormatError(f"{path}, line {line}: the face refers to a {name} that is not among the {len(table):,}")
    _check_faces_are_all_there(text, len(vertices), corners[:, 0], sizes, path)
    triangles, owners = polygons.triangulate(vertices[:, :3], corners[:, 0], sizes)
    point, uv, normal = (column[triangles.reshape(-1)] for column in corners.T)

    names, chosen = contents.materials(lines[owners])
    definitions = _definitions(names, contents.libraries, path, companions)
    values = {}
    if (normal >= 0).any() and normals.any():
        values["normals"] = normals, normal
    if (uv >= 0).any():
        values["uvs"] = _mapped(np.vstack([uvs, (0, 0)]), uv % (len(uvs) + 1), chosen.repeat(3), definitions)
    if (has_color := ~np.isnan(vertices[:, 3:4])).any():
        values["colors"] = np.where(has_color, geometry.color_bytes(vertices[:, 3:]), np.uint8(255)), point
    materials = [mtl.converted(each, companions, 1 if "colors" in values else 0.8) for each in definitions]
    return geometry.assembled(vertices[:, :3], point.reshape(-1, 3), values, materials, chosen if materials else None)


def _check_faces_are_all_there(text: str, vertices: int, corners: np.ndarray, sizes: np.ndarray, path: Path) -> None:
    """Refuses a last face that is cut. Vertices without a face get only a warning, since sound files have them too."""
    last = "".join(endings.last_lines(text)[-1:]).strip()
    if last.startswith("f") and not {"#", "-"} & {*last} and last_face.is_cut(corners, sizes, 1, may_lack_corners=True):
        raise obj_text.cut_short(
            text, path, f"its last face, {last!r:.80}, leaves a hole that a longer one would close"
        )
    unused = vertices - np.count_nonzero(np.bincount(corners))
    final_line = text[-1000:].rstrip().rpartition("\n")[2]
    ends_in_small_face = bool(last) and len(sizes) > 1 and sizes[-1] < sizes[:-1].min()
    ends_abruptly = (final_line.lstrip().startswith("v") or ends_in_small_face) and corners.max() < vertices - 1
    are_many = unused >= _FEWEST_UNUSED and (bool(last) or unused > _USUAL_UNUSED_SHARE * vertices)
    if (ends_abruptly or are_many) and not _OTHER_ELEMENTS.search(text):
        warnings.warn(f"{path}: {unused:,} of its {vertices:,} vertices are in no face; is it cut short?", stacklevel=6)


class _Contents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.vectors = {"v": [np.empty((0, 6))], "vt": [np.empty((0, 2))], "vn": [np.empty((0, 3))]}
        self.corners: list[np.ndarray] = []  # indices from 0 of a vertex, a uv and a normal, with -1 for none
        self.sizes: list[np.ndarray] = []
        self.triangles = 0
        self.face_lines: list[np.ndarray] = []
        self.uses: dict[int, str | None] = {0: None}  # the material's name from a line on
        self.libraries: list[str] = []

    def add(self, numbers: np.ndarray, lines: np.ndarray) -> None:
        starts, counts = lines.astype("U7"), []
        for keyword, parts in self.vectors.items():
            found = starting(starts, keyword)
            counts.append(sum(map(len, parts)) + np.cumsum(found))
            if found.any():
                parts.append(self._vectors(numbers[found], lines[found], keyword))
        if (found := starting(starts, "f")).any():
            self._faces(numbers[found], lines[found], np.column_stack(counts)[found])
        self.libraries += [mtl.statement(line)[1] for line in lines[starting(starts, "mtllib")]]
        found = starting(starts, "usemtl")
        self.uses |= {at: mtl.statement(line)[1] for at, line in zip(numbers[found], lines[found], strict=True)}

    def _vectors(self, numbers: np.ndarray, lines: np.ndarray, keyword: str) -> np.ndarray:
        """A vertex may be followed by its colour, which is otherwise NaN, and a uv may lack its v."""
        width, usual = self.vectors[keyword][0].shape[1], 2 if keyword == "vt" else 3
        table = np.full((len(lines), width), np.nan if keyword == "v" else 0.0)
        try:
            table[:, :usual] = rows.Layout(range(1, usual + 1), usual + 1).parse(lines.tolist())
        except ValueError:
            given = np.array([len(line.partition("#")[0].split()) - 1 for line in lines])
            counts = np.where(given >= width, width, 1 if keyword == "vt" else 3)
            for count in np.unique(counts):
                ours = counts == count
                layout = rows.Layout(range(1, count + 1))
                table[ours, :count] = layout.read(numbers[ours], lines[ours].tolist(), self.path)
        return table

    def _faces(self, numbers: np.ndarray, lines: np.ndarray, counts: np.ndarray) -> None:
        """`counts` of each kind of vector come before each face."""
        corners, sizes = obj_text.read_corners(numbers, lines, self.path)
        if (is_relative := corners < 0).any():
            counted = corners + counts.repeat(sizes, axis=0) + 1
            corners = np.where(is_relative, np.where(counted > 0, counted, -1), corners)
        self.corners.append(corners - 1)
        self.sizes.append(sizes)
        self.triangles += int(np.maximum(sizes - 2, 0).sum())
        self.face_lines.append(numbers)

    def materials(self, lines: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """The names in use on these lines, and each line's."""
        names = {name: at for at, name in enumerate(dict.fromkeys(self.uses.values()))}
        chosen = np.array([names[name] for name in self.uses.values()])[np.searchsorted(list(self.uses), lines) - 1]
        is_used = np.bincount(chosen, minlength=len(names)) > 0
        return [name for name, at in names.items() if is_used[at]], (np.cumsum(is_used) - 1)[chosen]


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
