"""What both readers of OBJ share: its text, the corners of its faces, and the signs that a file is cut short.

OBJ has no mark for its end, so a file that is cut between two lines can be told only by a count in a comment.
"""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.tables import endings, records, words

_CONTINUED = re.compile(r"^[ \t]*[vf](?:[^#\n]*\\\n)++.*", re.MULTILINE)
_NEED_AN_ARGUMENT = ("v", "vt", "vn", "f", "l", "p", "s")
_FEWEST_LINES = 5  # that show how a writer writes them all
_LONG_KEYWORDS = ("usemtl", "mtllib")
_ELEMENTS = {"vert": "vertices", "face": "faces", "poly": "faces", "tria": "triangles"}
_NOUN = r"vertices|verts|vertex positions|vertex(?= count)|faces|face(?= count)|polygons|triangles"
# As "8 vertices", "Vertices: 8", "vertex count = 8" and "number of vertices: 8".
_COUNT = re.compile(
    rf"(?i)([0-9]{{1,18}}) ({_NOUN})|(?:(?:number of|total) )?({_NOUN})(?: count)? ?[:= ] ?([0-9]{{1,18}})"
)


class Counts(NamedTuple):
    vertices: int
    faces: int
    triangles: int


def read(path: Path, errors: str) -> str:
    """With each statement on one line. Empty lines follow a continued one, so that later lines keep their numbers."""
    text = records.with_plain_newlines(files.read_text(path, errors=errors))
    if "\\\n" not in text:
        return text
    return _CONTINUED.sub(
        lambda found: " ".join(found[0].replace("\\", " ").split()) + "\n" * found[0].count("\n"), text
    )


def starting(lines: np.ndarray, keyword: str) -> np.ndarray:
    return np.isin(lines.astype(f"U{len(keyword) + 1}"), [keyword, f"{keyword} ", f"{keyword}\t"])


def read_corners(numbers: np.ndarray, lines: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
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
    indices, sizes = zip(*(read_corners(numbers[half], lines[half], path) for half in halves), strict=True)
    return np.concatenate(indices), np.concatenate(sizes)


def _corners(faces: str) -> tuple[np.ndarray, np.ndarray]:
    data = (re.sub("#.*", "", faces) + "\n").encode("ascii").replace(b"\nf", b"\n ")[1:].replace(b"//", b"/0/")
    text = np.frombuffer(data, np.uint8)
    spaced = data.replace(b"/", b" ")
    firsts = words.starts(spaced)
    opens = text[firsts - 1] != ord("/")
    starts, corner = np.flatnonzero(opens), np.cumsum(opens) - 1
    if not len(starts) or not opens[0] or (fields := np.arange(len(firsts)) - starts[corner]).max() > 2:
        raise ValueError
    numbers = np.zeros((len(starts), 3), np.int64)
    numbers[corner, fields] = words.numbers(spaced, np.int64)
    return numbers, np.diff(np.searchsorted(firsts[starts], np.flatnonzero(text == ord("\n"))), prepend=0)


def check_last_line(text: str, path: Path) -> None:
    """Refuse one that has no line end and is unfinished, or is filled with the zeros of a broken download.

    One that opens an object, a group or a material gets a warning, since what is there may be whole.
    """
    if text.endswith("\0" * 16) and not text.rstrip("\0").endswith("\n"):
        raise cut_short(text, path, "its text stops inside a line, and zero bytes follow")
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
        raise cut_short(text, path, f"its last line, {last.strip()!r:.80}, is unfinished")
    if keyword in ("o", "usemtl") or (keyword == "g" and arguments):
        warnings.warn(f"{path}: nothing follows its last line, {last.strip()!r:.80}; is it cut short?", stacklevel=5)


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


def check_stated_counts(text: str, found: Counts, path: Path) -> None:
    """Refuse a file that has less than an exporter's comment says. A comment may count one object of several."""
    stated: dict[str, tuple[int, int]] = {}  # the greatest count of each element, and where it stands
    for comment in re.finditer(r"#(.{6,80})$", text, re.MULTILINE):
        for phrase in re.split(r",\s|;| - ", comment[1]):
            if not (match := _COUNT.fullmatch(" ".join(phrase.strip(" #.").split()))):
                break  # what follows other words may be about another mesh
            element = _ELEMENTS[(match[2] or match[3])[:4].lower()]
            stated[element] = max(stated.get(element, (0, 0)), (int(match[1] or match[4]), comment.start()))
    if found.faces and {count for name, (count, _) in stated.items() if name != "vertices"} & {*found[1:]}:
        return  # all the faces are there, and they come last
    for element, (count, position) in stated.items():
        if count > (present := getattr(found, element)):
            line = text.count("\n", 0, position) + 1
            raise FormatError(
                f"{path}, line {line}: states {count:,} {element}, and the file has {present:,}: it is cut short. "
                "If it was edited and is whole, delete that comment"
            )


def cut_short(text: str, path: Path, sign: str) -> FormatError:
    line = text.count("\n") + 1
    return FormatError(f"{path}, line {line}: cut short: {sign}. If the file is whole, end it with a newline")
