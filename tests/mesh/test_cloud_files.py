import struct

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal
from support import python

import vkcompute as vkc
from vkcompute.formats.tables import rows
from vkcompute.mesh.io import read_points

POINTS = [[1.5, -2.25, 3], [4, 5.125, 6.5], [-7.75, 8, 0.5]]
NORMALS = [[0, 0, 1], [0, -1, 0], [1, 0, 0]]
XYZ = "property float x\nproperty float y\nproperty float z\n"
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.fixture
def read(tmp_path):
    def run(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_points(tmp_path / name)

    return run


@pytest.fixture(params=[1 << 20, 8], ids=["one-block", "many-blocks"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", request.param)


def table(line, head="", comma=False):
    body = "".join(
        line.format(*point, *normal, i=i) for i, (point, normal) in enumerate(zip(POINTS, NORMALS, strict=True))
    )
    return head + (body.replace(".", ",") if comma else body)


@pytest.mark.parametrize("name", ["bunny_points_normals.ply", "bunny_res2_ascii.ply", "fuze.ply"])
def test_real_ply_files_read_as_trimesh_reads_them(data, name):
    cloud = read_points(data / "clouds" / name)
    with open(data / "clouds" / name, "rb") as file:
        expected = trimesh.exchange.ply.load_ply(file, fix_texture=False, skip_materials=True)
    assert cloud.points.dtype == np.float64
    assert_array_equal(cloud.points.astype("f4"), expected["vertices"].astype("f4"))
    assert_array_equal(cloud.normals, expected.get("vertex_normals"))


def test_the_other_real_clouds(data):
    lists = read_points(data / "clouds/points_ascii_with_lists.ply")
    assert lists.points.shape == (5, 3) and lists.points[4].tolist() == [-0.0635, 0.0367289, 0.0424662]
    for name in ("points_agisoft_utm.xyz", "spot_noisy_20k.xyz"):
        cloud, lines = read_points(data / "clouds" / name), (data / "clouds" / name).read_text().splitlines()
        assert cloud.points.tolist() == [list(map(float, line.split()[:3])) for line in lines]
        assert cloud.normals is None


def test_real_obj_files(data):
    paths = sorted((data / "models").glob("*.obj"))
    assert len(paths) >= 4
    for path in paths:
        lines = [line.split() for line in path.read_text().splitlines()]
        assert read_points(path).points.tolist() == [list(map(float, x[1:4])) for x in lines if x[:1] == ["v"]]
    assert read_points(data / "models/maya_pivots.obj").normals is None  # a box, with three at each corner


@pytest.mark.parametrize(
    "text",
    [
        table("{0} {1} {2}\n"),
        table("{0} {1} {2}\r"),
        table("  {0}   {1}\t{2}  \r\n\r\n", "\ufeff"),
        table("{0}\t\t{1}\t\t{2}\n"),
        table("{0} {1} {2}\t255\t0\t0\n"),
        table("{0}, {1}, {2},\n \n"),
        table("{0}|{1}|{2}\n"),
        table("{0};{1};{2}\n;;\n", ";;\nx;y;z\n;;\n"),
        table('{0},{1},{2}\n"","",""\n'),
        table("Zone 1\t{0}\t{1}\t{2}\n"),
        table("1 by 2 m\t{0}\t{1}\t{2}\n", "plot\tx\ty\tz\n"),
        table("{0};{1};{2}\n", "sep=;\n", comma=True),
        table("{0} {1} {2}\n", comma=True),
        'x,y,z\n"1,5","-2,25",3\n4,"5,125","6,5"\n"-7,75",8,"0,5"\n',
        table('"a, b", "{2}", "{1}", "{0}"\n', '"name","Z","Y","X"\n'),
        table("{i},{1},{0},{2}\n", "2024 survey\n\nPoint,Northing (m),Easting (m),Elevation (m)\n,m,m,m\n"),
        table("{2} {1} {0}\n", "Z [mm] Y [mm] X [mm]\n"),
        table("{2} {1} {0} # a note\n// another\n% and another\n", "# columns: z, y, x\n"),
        table("7,{0},{1},{2}\n", '"T","Points:0","Points:1","Points:2"\n'),
        table("{i},{0},{1},{2}\n", ",0,1,2\n"),
        table("P{i} {0} {1} {2}\n", "A scan of the north wall\n"),
        table("{0} {1} {2} -1024 10 20 30\n", "3\n"),
        "2\n1.5 -2.25 3\n4 5.125 6.5\n1\n−7.75 8 .5",
        table("{0} {1} {2} 0.5 0.5 0.5\n"),
        table("{0},{1},{2},0,0,0\n", "x,y,z,nx,ny,nz\n"),
    ],
)
def test_tables(read, blocks, text):
    cloud = read(text)
    assert cloud.points.tolist() == POINTS and cloud.normals is None and not cloud.notes


def test_the_column_numbers_of_pandas_may_be_a_point(read):
    with pytest.warns(UserWarning, match="line 1: left out 1 line"):
        assert read("0,1,2\n1.5,-2.25,3.0\n4.0,5.125,6.5\n-7.75,8.0,0.5\n").points.tolist() == POINTS


@pytest.mark.parametrize(
    "text",
    [
        table("{0} {1} {2} {3} {4} {5}\n"),
        table("{5};{4};{3};{0};{1};{2}\n", "normal_z;normal_y;normal_x;x;y;z\n"),
        table("{0} {1} {2} 9 9 9 {3} {4} {5}\n", "//X Y Z R G B Nx Ny Nz\n3\n"),
    ],
)
def test_tables_with_normals(read, text):
    cloud = read(text)
    assert cloud.points.tolist() == POINTS
    assert_array_equal(cloud.normals, np.float32(NORMALS), strict=True)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("missing", ["", "nan", "NaN", "NA", "n/a", "#N/A", "#DIV/0!", '""', "-nan(ind)", "-1.#IND00"])
def test_missing_values_make_nan_points(read, blocks, delimiter, missing):
    text = "?,2.5,3\n1,2,3\n1,?,?\n?,?,nan\n4,5,-inf\n".replace("?", missing).replace(",", delimiter)
    assert_array_equal(
        read(text).points, [[np.nan, 2.5, 3], [1, 2, 3], [1, np.nan, np.nan], [np.nan] * 3, [4, 5, -np.inf]]
    )


def test_a_long_table_keeps_every_digit_and_names_a_late_bad_line(read):
    points = np.random.default_rng(0).random((40_000, 3)) + 5_648_349
    text = "".join(f"{x!r} {y!r} {z!r}\n" for x, y, z in points.tolist())
    assert_array_equal(read(text).points, points)
    with pytest.raises(vkc.FormatError, match=r"line 40001: expected 3 columns.*cut short"):
        read(text + "5648349.1 56")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "has no points"),
        ("x,y,z\n", "has no points"),
        ("1 2\n3 4\n", "line 1: expected x, y and z"),
        ("1.O 2 3\n4 5 6\n", "line 1: expected numbers"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1: expected 3 columns"),
        ("1 2 3\n4 five 6\n", "line 2: expected numbers in columns 1, 2, 3"),
        ("1 2 3\n4 5 6\n7 8 9 10\n", "line 3: expected 3 columns, got 4"),
        ("9000000000\n1 2 3\n", "says that it has 9,000,000,000 points, and has 1"),
        ("1,5,2,5,3,5\n4,5,5,5,6,5\n", "may part columns or decimals"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, and the lines below have 6"),
        ("1,234;2,345;12\n", "may mark decimals or thousands"),
        ("1.234,5;2,5;3\n", "no separators of thousands"),
        ("182 910,89;333 539,57;1\n", "no separators of thousands"),
        ("182 910,89\t333 539,57\t1\n", "no separators of thousands"),
        ("x;y;z\n182\u202f910;333\u202f539;1\n", "no separators of thousands"),
        ("x,y,z\nabout 1,?,3\n4,5,6\n", "line 2: expected numbers"),
        (table("{i} {0} {1} {2}\n"), "may be x or the points' numbers"),
        (table("{0},{1},{2}\n", "lon,lat,height\n"), "longitude and latitude"),
        (table("{0},{1},{2}\n", "y,x,value\n"), "expected columns named x, y and z"),
        (table("9,{0},{1},{2}\n", "time,a,b,c\n"), "expected columns named x, y and z"),
        (table("{i},{0},{1},{2}\n", "id,x,y,z\n") + "Total,1,2,3\n", "last line is a 'Total'"),
        ("1 2 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables(read, blocks, content, cause):
    with pytest.raises(vkc.FormatError, match=rf"a\.csv.*{cause}"):
        read(content)


def ply(form, lengths):
    """Lists of these lengths lie in an element before the vertices, among their properties, and after them."""
    header = (
        f"ply\nformat {form} 1.0\ncomment caf\xe9 end_header\nelement before 3\nproperty list uchar short a\n"
        "element vertex 3\nproperty uchar red\nproperty double z\nproperty list ushort float views\n"
        "property float y\nproperty double x\nproperty char nx\nproperty char ny\nproperty char nz\n"
        "element face 3\nproperty list int int vertex_indices\nelement edge 0\nproperty list uchar int b\nend_header\n"
    )
    records = [(f"B{n}h", n, *range(n)) for n in lengths]
    for (x, y, z), normal, n in zip(POINTS, NORMALS, lengths, strict=True):
        records.append((f"BdH{n}ffd3b", 9, z, n, *range(n), y, x, *normal))
    records += [(f"i{n}i", n, *range(n)) for n in lengths]
    if form == "ascii":
        return (header + "".join(" ".join(map(str, values)) + "\n" for _, *values in records)).encode("latin-1")
    order = "<" if "little" in form else ">"
    return header.encode("latin-1") + b"".join(struct.pack(order + codes, *values) for codes, *values in records)


@pytest.mark.parametrize("lengths", [(3, 3, 3), (4, 0, 3), (1, 2, 9)])
@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_with_lists_everywhere(read, blocks, form, lengths):
    cloud = read(ply(form, lengths), "a.PLY")
    assert (cloud.points.tolist(), cloud.normals.tolist()) == (POINTS, NORMALS)


@pytest.mark.parametrize("lengths", [(3, 3, 3), (4, 0, 3)])
@pytest.mark.parametrize("form", ["ascii", "binary_big_endian"])
def test_a_ply_that_is_cut_anywhere_is_refused(read, form, lengths):
    whole = ply(form, lengths)
    for size in range(3, len(whole) - len("3 0 1 2\n") * (form == "ascii")):
        with pytest.raises(vkc.FormatError, match=r"a\.ply"):
            read(whole[:size], "a.ply")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("solid a", "not a PLY file"),
        (f"ply\nformat ascii 1.0\nelement vertex 0\n{XYZ}end_header\n", "has no points"),
        (f"ply\nformat ascii 1.0\nelement vertex {10**25}\n{XYZ}end_header\n1 2 3\n", "cut short"),
        (f"ply\nformat binary_big_endian 1.0\nelement vertex 9000000000\n{XYZ}end_header\n", "9,000,000,000"),
        (f"ply\nformat ascii 1.0\nelement vertex 1\n{XYZ}end_header\n1 2 3\n4 5 6\n", "1 more lines"),
        (f"ply\nformat ascii 1.0\nelement vertex 1\n{XYZ}end_header\n1,5 2 3\n", "line 8: .* decimal point"),
        (f"ply\nformat ascii 1.0\nelement vertex -1\n{XYZ}end_header\n", "line 3"),
        (f"ply\nformat ascii 1.0\nelement\xa0vertex 1\n{XYZ}end_header\n", "line 3: not a valid line"),
        (f"ply\nelement vertex 1\n{XYZ}end_header\n", "no 'format'"),
        ("ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n1\n", "x, y and z"),
    ],
)
def test_bad_ply_files(read, text, cause):
    with pytest.raises(vkc.FormatError, match=cause):
        read(text, "a.ply")


def test_obj_vertices(read, blocks):
    text = "\ufeffv 1.5 -2.25 3 1 0 0\r\nvt 0 0\r\n\tv\t4 5.125 \\\r\n6.5 # a note\r\n#v 9 9 9\r\nv -7.75 8 .5\r\n"
    cloud = read(text.encode() + b"g caf\xe9\n", "a.obj")
    assert cloud.points.tolist() == POINTS and cloud.normals is None


@pytest.mark.parametrize(
    ("rest", "order"),
    [
        ("", [0, 1, 2]),
        ("f 1 2 3", [0, 1, 2]),
        ("f 1//3 2//1 3//2", [2, 0, 1]),
        ("f 1/1/2 2/1/2 3/1/1", [1, 1, 0]),
        ("f -3//-1 -2//-2 -1//-3\nvn 0 1 0", [2, 1, 0]),
        ("f 1//1 2//1 3//1\nf 1//2 3//2 2//2", None),
        ("vn 0 1 0", None),
        ("f 1//1 2//1 3//1\nv 5 5 5", None),
    ],
)
def test_obj_normals_are_kept_only_where_each_vertex_has_its_own(read, blocks, rest, order):
    normals = read(TRIANGLE + table("vn {3} {4} {5}\n") + rest, "a.obj").normals
    assert normals is None if order is None else normals.tolist() == [NORMALS[at] for at in order]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "has no points"),
        (TRIANGLE + "v 1 2", "line 4: .*cut short"),
        (TRIANGLE + "v 1,5 2,5 3,5", "line 4: .*decimal point"),
        (TRIANGLE + "vn 0 0 1\nf 1//1 2//1 4//1", "does not have"),
        (TRIANGLE + "vn 0 0 1\nf 1//1 2//1 3//x", "corner"),
    ],
)
def test_bad_obj_files(read, text, cause):
    with pytest.raises(vkc.FormatError, match=cause):
        read(text, "a.obj")


def test_arrays(tmp_path):
    np.save(tmp_path / "a.npy", np.hstack([POINTS, NORMALS])[:2].astype(">f4"))
    cloud = read_points(str(tmp_path / "a.npy"))
    assert (cloud.points.tolist(), cloud.normals.tolist()) == (POINTS[:2], NORMALS[:2])
    for shape, cause in (((3, 9), "transpose"), ((9, 2), r"expected \(N, 3\)"), ((0, 3), "no points")):
        np.save(tmp_path / "a.npy", np.zeros(shape))
        with pytest.raises(vkc.FormatError, match=cause):
            read_points(tmp_path / "a.npy")


def test_paths_that_are_not_clouds(read, tmp_path):
    with pytest.raises(vkc.MissingFileError):
        read_points(tmp_path / "none.ply")
    with pytest.raises(vkc.FileError, match="directory"):
        read_points(tmp_path)
    with pytest.raises(vkc.ArgumentError, match=r"'\.las'; expected one of \.ply"):
        read("LASF", "a.las")


def test_importing_loads_no_library_of_a_format():
    code = "import sys, vkcompute.mesh.io; print({'trimesh', 'nibabel', 'nrrd', 'tifffile', 'PIL'} & {*sys.modules})"
    assert python(code).strip() == "set()"


@pytest.mark.parametrize("ids", ["101 102 105", "105 7 102", "9 5 1", "101.0 102.0 105.0", "101 NA 105"])
def test_point_numbers_need_a_header(read, ids):
    text = "".join(f"{number},{y},{x},{z},TREE\n" for number, (x, y, z) in zip(ids.split(), POINTS, strict=True))
    with pytest.raises(vkc.FormatError, match=r"points' numbers; name the columns.*id,northing,easting,z,note"):
        read(text)
    assert read("id,northing,easting,z,note\n" + text).points.tolist() == POINTS


def test_point_numbers_beside_whole_coordinates(read):
    with pytest.raises(vkc.FormatError, match="points' numbers"):
        read("101 50 20 3\n102 40 25 3\n110 45 22 4\n")


@pytest.mark.parametrize("points", [[[5, 1, 2], [9, 4, 4], [2, 8, 1]], [[0, 0.5, 1], [0, 1.5, 2], [10, 0.5, 3]]])
def test_whole_coordinates_are_not_point_numbers(read, points):
    assert read("".join(f"{x} {y} {z} 77\n" for x, y, z in points)).points.tolist() == points


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ("ncols 3\nnrows 9\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value -9999\n", "ESRI"),
        (" NROWS\t9\r\n NCOLS\t3\r\nXLLCENTER 0\r\nYLLCENTER 0\r\nCELLSIZE 1\r\n", "ESRI"),
        ("north: 9\nsouth: 0\neast: 3\nwest: 0\nrows: 9\ncols: 3\n", "GRASS"),
        ("DSAA\n3 9\n0 2\n0 8\n1 4\n", "Surfer"),
    ],
)
@pytest.mark.parametrize("reader", [read_points, vkc.geo.read_samples])
@pytest.mark.parametrize("name", ["a.asc", "a.txt"])
def test_a_raster_is_refused_by_name(tmp_path, head, kind, reader, name):
    (tmp_path / name).write_text(head + "1.5 2.5 3.5\n" * 9)
    with pytest.raises(vkc.FormatError, match=f"{kind} ASCII grid.*gdal_translate"):
        reader(tmp_path / name)


def test_ply_in_capitals(read):
    header = f"ply\nformat ascii 1.0\nelement vertex 3\n{XYZ}end_header\n".upper()
    assert read(table("{0} {1} {2}\n", header), "A.PLY").points.tolist() == POINTS
