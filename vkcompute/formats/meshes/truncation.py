"""The signs that a mesh's file is cut short, or longer than it states.

OBJ has no mark for its end, so a file that is cut between two lines can be told only by a count in a comment.
"""

import re
from pathlib import Path

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import FormatError
from vkcompute.formats.tables import endings

_FEWEST_FACES = 4
_OTHER_ELEMENTS = re.compile(r"\n[ \t]*(?:l|p|curv|surf)[ \t]")  # which use vertices too
_FEWEST_UNUSED, _USUAL_UNUSED_SHARE = 8, 0.05
_NEED_AN_ARGUMENT = ("v", "vt", "vn", "f", "l", "p", "s")
_FEWEST_LINES = 5  # that show how a writer writes them all
_LONG_KEYWORDS = ("usemtl", "mtllib")
_ELEMENTS = {"vert": "vertices", "face": "faces", "poly": "faces", "tria": "triangles"}
_NOUN = r"vertices|verts|vertex positions|vertex(?= count)|faces|face(?= count)|polygons|triangles"
# As "8 vertices", "Vertices: 8", "vertex count = 8" and "number of vertices: 8".
_COUNT = re.compile(
    rf"(?i)([0-9]{{1,18}}) ({_NOUN})|(?:(?:number of|total) )?({_NOUN})(?: count)? ?[:= ] ?([0-9]{{1,18}})"
)
# Houdini's points are OBJ's vertices, and its vertices are the corners of its primitives.
_HOUDINI_COUNTS = re.compile(r"# ([0-9]{1,18}) points\s+# [0-9]+ vertices\s+# ([0-9]{1,18}) primitives")


def surplus_rows(rest: bytes | memoryview, row_size: int) -> int:
    """How many whole rows, other than of padding, follow the stated ones in a binary file."""
    return len(rest) // row_size if len(rest) % row_size == 0 and bytes(rest).strip(b"\0\x1a \r\n") else 0


def is_last_face_cut(corners: np.ndarray, sizes: np.ndarray, first_index: int, may_lack_corners: bool = False) -> bool:
    """Whether the last face leaves a hole that more digits in its last index, or one more corner, would close.

    `corners` lists the vertices of each face in turn, from 0, and the file counts them from `first_index`.
    """
    if len(sizes) < _FEWEST_FACES or sizes[-1] < 3:
        return False
    start = len(corners) - sizes[-1]
    others, face = corners[:start], corners[start:].tolist()
    ends = np.cumsum(sizes[:-1])[sizes[:-1] > 0]
    following = np.roll(others, -1)
    following[ends - 1] = others[ends - sizes[:-1][sizes[:-1] > 0]]

    def open_edges(vertex: int) -> tuple[set[int], set[int]]:
        """The far ends of the edges that have one face: of those that leave the vertex, and of those that reach it."""
        leaving, reaching = set(following[others == vertex].tolist()), set(others[following == vertex].tolist())
        return leaving - reaching, reaching - leaving

    def extends_last_index(vertex: int) -> bool:
        return vertex != face[-1] and str(vertex + first_index).startswith(str(face[-1] + first_index))

    after_first, before_previous = open_edges(face[0])[0], open_edges(face[-2])[1]
    if face[-1] in after_first:
        return False  # it closes against a neighbour
    if face[-1] in before_previous:  # the last index is whole
        is_smallest = sizes[-1] < sizes[:-1].min()
        return bool(may_lack_corners and is_smallest and after_first & open_edges(face[-1])[1])
    return any(map(extends_last_index, after_first | before_previous))


def check_obj_faces(text: str, vertices: int, corners: np.ndarray, sizes: np.ndarray, path: Path) -> None:
    """Refuses a last face that is cut. Vertices without a face get only a warning, since sound files have them too."""
    last = "".join(endings.last_lines(text)[-1:]).strip()
    if last.startswith("f") and not {"#", "-"} & {*last} and is_last_face_cut(corners, sizes, 1, may_lack_corners=True):
        raise _cut_short(text, path, f"its last face, {last!r:.80}, leaves a hole that a longer one would close")
    unused = vertices - np.count_nonzero(np.bincount(corners))
    final_line = text[-1000:].rstrip().rpartition("\n")[2]
    ends_in_small_face = bool(last) and len(sizes) > 1 and sizes[-1] < sizes[:-1].min()
    ends_abruptly = (final_line.lstrip().startswith("v") or ends_in_small_face) and corners.max() < vertices - 1
    are_many = unused >= _FEWEST_UNUSED and (bool(last) or unused > _USUAL_UNUSED_SHARE * vertices)
    if (ends_abruptly or are_many) and not _OTHER_ELEMENTS.search(text):
        wording.warn(f"{path}: {unused:,} of its {vertices:,} vertices are in no face; is it cut short?", UserWarning)


def check_obj_last_line(text: str, path: Path) -> None:
    """Refuse one that has no line end and is unfinished, or is filled with the zeros of a broken download.

    One that opens an object, a group or a material gets a warning, since what is there may be whole.
    """
    if text.endswith("\0" * 16) and not text.rstrip("\0").endswith("\n"):
        raise _cut_short(text, path, "its text stops inside a line, and zero bytes follow")
    if not (lines := endings.last_lines(text)) or "#" in (last := lines[-1]):
        return
    keyword, *arguments = last.split()
    above = [line for line in lines[:-1] if line.split()[:1] == [keyword] and "#" not in line]
    if not arguments:
        is_unfinished = keyword in _NEED_AN_ARGUMENT or any(word.startswith(keyword) for word in _LONG_KEYWORDS)
    elif keyword == "f":
        is_unfinished = _is_unfinished_face(last, above)
    elif keyword in ("v", "vt", "vn"):
        lacks_numbers = len(above) >= _FEWEST_LINES and all(len(line.split()) > 1 + len(arguments) for line in above)
        is_unfinished = lacks_numbers or endings.stops_inside_number(above, last)
    else:
        is_unfinished = False
    if is_unfinished:
        raise _cut_short(text, path, f"its last line, {last.strip()!r:.80}, is unfinished")
    if keyword in ("o", "usemtl") or (keyword == "g" and arguments):
        wording.warn(f"{path}: nothing follows its last line, {last.strip()!r:.80}; is it cut short?", UserWarning)


def _is_unfinished_face(last: str, above: list[str]) -> bool:
    """It has too few corners, or its last one is not written as its others and those above are."""
    listed = last.split()[1:]
    if len(listed) < 3 or listed[-1] in ("-", "\\"):
        return True
    first, final = listed[0].split("/"), listed[-1].split("/")
    if len(first) > len(final) or (len(first) == len(final) and first[-1] and not final[-1].strip("-")):
        return True
    if above and last[-1].isspace() and not above[-1][-1].isspace() and len(listed) < len(above[-1].split()) - 1:
        return True
    if len(above) < _FEWEST_LINES:
        return False
    others = [corner.split("/") for line in above for corner in line.split()[1:]]
    shares_indices = all(corner[0] == corner[-1] for corner in others)  # as 7//7
    return shares_indices and final[0] != final[-1] and final[0].startswith(final[-1]) and first[0] == first[-1]


def check_obj_counts(text: str, vertices: int, faces: int, triangles: int, path: Path) -> None:
    """Refuse a file that has less than an exporter's comment says. A comment may count one object of several."""
    if houdini := _HOUDINI_COUNTS.search(text):
        points, primitives = map(int, houdini.groups())
        if points > vertices:
            raise _fewer_than_stated(text, houdini.start(), f"{points:,} points", vertices, path)
        if primitives > faces and not _OTHER_ELEMENTS.search(text):  # only a warning, since not all are polygons
            counts = f"states {primitives:,} primitives, and has {faces:,} faces"
            wording.warn(f"{path}: {counts}; is it cut short?", UserWarning)
        return
    stated: dict[str, tuple[int, int]] = {}  # the greatest count of each element, and where it stands
    for comment in re.finditer(r"#(.{6,80})$", text, re.MULTILINE):
        for phrase in re.split(r",\s|;| - ", comment[1]):
            if not (match := _COUNT.fullmatch(" ".join(phrase.strip(" #.").split()))):
                break  # what follows other words may be about another mesh
            element = _ELEMENTS[(match[2] or match[3])[:4].lower()]
            stated[element] = max(stated.get(element, (0, 0)), (int(match[1] or match[4]), comment.start()))
    if faces and {count for name, (count, _) in stated.items() if name != "vertices"} & {faces, triangles}:
        return  # all the faces are there, and they come last
    found = {"vertices": vertices, "faces": faces, "triangles": triangles}
    for element, (count, position) in stated.items():
        if count > found[element]:
            raise _fewer_than_stated(text, position, f"{count:,} {element}", found[element], path)


def _fewer_than_stated(text: str, position: int, stated: str, present: int, path: Path) -> FormatError:
    line = text.count("\n", 0, position) + 1
    return FormatError(
        f"{path}, line {line}: states {stated}, and the file has {present:,}: it is cut short. "
        "If it was edited and is whole, delete that comment"
    )


def _cut_short(text: str, path: Path, sign: str) -> FormatError:
    line = text.count("\n") + 1
    return FormatError(f"{path}, line {line}: cut short: {sign}. If the file is whole, end it with a newline")
