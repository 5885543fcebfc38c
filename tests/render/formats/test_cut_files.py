"""Text models that stop too soon, as both the reader of models and the reader of points see them."""

import warnings

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import Model

pytestmark = pytest.mark.filterwarnings("error")
READERS = pytest.mark.parametrize("read", [Model.load, vkc.mesh.read_points])

# A torus of 12 by 10 quads, whose last face has no index of one digit.
ANGLES = np.stack(np.meshgrid(np.arange(12) * np.pi / 6, np.arange(10) * np.pi / 5, indexing="ij"), -1).reshape(-1, 2)
POINTS = [((3 + np.cos(v)) * np.cos(u), (3 + np.cos(v)) * np.sin(u), np.sin(v)) for u, v in ANGLES]
QUADS = [
    [(i + di) % 12 * 10 + (j + dj) % 10 for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1))]
    for i in range(-1, 11)
    for j in range(10)
]
TRIANGLES = [[quad[at] for at in half] for quad in QUADS for half in ((0, 1, 2), (0, 2, 3))]
COORDINATES = "".join("{:.6f} {:.6f} {:.6f}\n".format(*point) for point in POINTS)
VERTICES = "".join(f"v {line}\n" for line in COORDINATES.splitlines())


def obj(faces, corner="{0}"):
    normals = VERTICES.replace("v ", "vn ") if "/" in corner else ""
    return VERTICES + normals + "".join(f"f {' '.join(corner.format(at + 1) for at in face)}\n" for face in faces)


def ply(faces):
    header = "ply\nformat ascii 1.0\nelement vertex 120\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n" if faces else ""
    return f"{header}end_header\n{COORDINATES}" + "".join(f"3 {a} {b} {c}\n" for a, b, c in faces)


def cuts_in_last_line(text):
    return [text[:end] for end in range(text.rindex("\n", 0, -1) + 2, len(text) - 1)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", obj(TRIANGLES)),
        ("a.obj", obj(QUADS)),
        ("a.obj", obj(QUADS, "{0}//{0}")),
        ("a.ply", ply(TRIANGLES)),
    ],
    ids=["triangles", "quads", "normals", "ply"],
)
def test_a_model_that_is_cut_anywhere_in_its_last_face(load, name, text):
    assert len(load(name, text[:-1]).faces) == 240
    for cut in cuts_in_last_line(text):
        with pytest.raises(vkc.FormatError, match="cut short"):
            load(name, cut)


@pytest.mark.parametrize(("name", "text"), [("a.obj", VERTICES), ("a.ply", ply([]))], ids=["obj", "ply"])
def test_points_that_are_cut_anywhere_in_their_last_line(write, name, text):
    assert len(vkc.mesh.read_points(write(name, text[:-1])).points) == 120
    for cut in cuts_in_last_line(text):
        with pytest.raises(vkc.FormatError, match="cut short"):
            vkc.mesh.read_points(write(name, cut))


def test_an_open_model_that_only_lacks_its_last_newline(write):
    rng = np.random.default_rng(0)
    for faces in (TRIANGLES, QUADS) * 15:
        kept = [faces[at] for at in rng.permutation(len(faces))[: len(faces) * 9 // 10]]
        assert len(Model.load(write("a.obj", obj(kept)[:-1])).faces) == 216
    assert len(vkc.mesh.read_points(write("a.obj", VERTICES + "v 0 0 1")).points) == 121


@READERS
@pytest.mark.parametrize(
    "comment",
    [
        "# 120 vertices, 240 triangles",
        "# Vertices: 120\n# Faces: 240",
        "# vertex count = 120\n# face count = 240",
        "# number of vertices: 120\n# number of triangles: 240",
        "#Vertex Count 120\n#Face Count 240",
    ],
)
def test_counts_in_a_comment_are_checked(write, read, comment):
    lines = f"{comment}\n{obj(TRIANGLES)}".splitlines(keepends=True)
    read(write("a.obj", "".join(lines)))
    for count in (60, 130, len(lines) - 1):
        with pytest.raises(vkc.FormatError, match=r"line [12]: states (120 vertices|240 \w+), .* cut short"):
            read(write("a.obj", "".join(lines[:count])))


@READERS
@pytest.mark.parametrize(
    "comment", ["# decimated from 9000 vertices", "# before, 9000 faces", "# 240 faces", "# 60 vertices", "# Faces: 0"]
)
def test_other_numbers_in_comments(write, read, comment):
    found = read(write("a.obj", f"{comment}\n{obj(QUADS)}"))
    assert len(found.points if isinstance(found, vkc.mesh.Cloud) else found.vertices) == 120


@READERS
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_houdini_counts_corners_as_vertices(write, read, newline):
    def saved(primitives, body):
        header = f"# File exported by Houdini\n# 120 points\n# 480 vertices\n# {primitives} primitives\ng\n"
        return write("a.obj", (header + body).replace("\n", newline).encode())

    for whole in ((120, obj(QUADS)), (121, obj(QUADS) + "l 1 2\n")):
        found = read(saved(*whole))
        assert len(found.points if isinstance(found, vkc.mesh.Cloud) else found.vertices) == 120
    with pytest.warns(UserWarning, match="states 120 primitives, and has 119 faces; is it cut short"):
        read(saved(120, obj(QUADS[:-1])))
    with pytest.raises(vkc.FormatError, match="line 2: states 120 points, and the file has 60: it is cut short"):
        read(saved(120, "".join(VERTICES.splitlines(keepends=True)[:60])))


@READERS
@pytest.mark.parametrize(
    ("rest", "cause"),
    [("f 1 2 121\n", "line 361: the face refers to"), ("usem", "line 361: cut short"), ("f 1 2 3" + "\0" * 99, "zero")],
)
def test_other_signs(write, read, rest, cause):
    with pytest.raises(vkc.FormatError, match=cause):
        read(write("a.obj", obj(TRIANGLES) + rest))


@pytest.mark.parametrize("text", [obj(QUADS[:60]), obj(QUADS) + "o next\nv 0 0 0\n"], ids=["faces", "vertices"])
def test_vertices_that_have_lost_their_faces_get_a_warning(load, text):
    with pytest.warns(UserWarning, match="vertices are in no face; is it cut short"):
        load("a.obj", text)
    with warnings.catch_warnings(action="error"):
        load("a.obj", text + "l 1 2\n")


@READERS
def test_a_ply_with_more_or_fewer_rows_than_it_states(write, read):
    with pytest.raises(vkc.FormatError, match=r"a\.ply"):
        read(write("a.ply", ply(TRIANGLES).replace("vertex 120", "vertex 119")))
    with pytest.raises(vkc.FormatError, match="line 10: expected"):
        read(write("a.ply", ply(TRIANGLES).replace("end_header\n", "end_header\n#")))


@pytest.mark.parametrize("name", ["a.ply", "a.stl"])
def test_binary_faces_beyond_the_stated_count(tmp_path, load, name):
    vkc.mesh.write_mesh(tmp_path / name, vkc.mesh.Mesh(np.float32(POINTS), np.int32(TRIANGLES), None))
    whole = (tmp_path / name).read_bytes()
    assert len(load(name, whole + bytes(650)).faces) == 240
    fewer = whole.replace(b"face 240", b"face 200") if name == "a.ply" else whole[:80] + b"\xc8" + whole[81:]
    with pytest.raises(vkc.FormatError, match="has 40 more"):
        load(name, fewer)


def test_an_stl_that_is_cut_in_its_second_solid(load):
    solid = (
        "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\nendsolid"
    )
    assert len(load("a.stl", f"{solid}\n{solid}").faces) == 2
    for end in range(1, len(solid)):
        with pytest.raises(vkc.FormatError, match="cut short"):
            load("a.stl", f"{solid}\n{solid[:end]}")


@READERS
@pytest.mark.parametrize("last", ["o lid", "g li", "usemtl re"])
def test_an_obj_that_stops_as_it_opens_a_part_gets_a_warning(tmp_path, read, last):
    (tmp_path / "a.obj").write_text(obj(TRIANGLES) + last)
    with pytest.warns(UserWarning, match="nothing follows its last line"):
        read(tmp_path / "a.obj")
