import csv
import gzip
import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import python

import vkcompute as vkc
from vkcompute.geo.io import read_samples, read_targets

ROWS = [[1.5, -2.25, 3], [4, 5.125, 6.5], [-7.75, 8, 0.5]]


@pytest.fixture
def read(tmp_path):
    def run(content, *value, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_samples(tmp_path / name, *value, **options)

    return run


def table(line, head="", comma=False):
    body = "".join(line.format(*row, i=i) for i, row in enumerate(ROWS))
    return head + (body.replace(".", ",") if comma else body)


def rows_of(samples):
    return np.column_stack([samples.points, samples.values]).tolist()


def geojson(*features):
    members = [{"type": "Feature", "geometry": shape, "properties": {"v": value}} for shape, value in features]
    return json.dumps({"type": "FeatureCollection", "features": members})


def point(*coordinates):
    return {"type": "Point", "coordinates": coordinates}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (table("{0} {1} {2}\n"), None),
        (table("{0} {1} {2} 255 0 0\n"), None),
        (table("{0} {1} 9 {2}\n"), 4),
        (table("P{i},{0},{1},{2}\n"), None),
        (table("{0},{1},{2}\n", "a,b,c\n"), None),
        (table("{i},{2},{1},{0}\r\n", "\ufeff,zinc,Y,X\r\n") + ",,,\r\n", None),
        (table("{0};{1};{2};n.a.\n", "sep=;\nx;y;Zinc (ppm);note\n", comma=True), "zinc"),
        (table('"a, b",{1},{0},7,{2}\n', "Survey of 2024\n\nSite,Northing [m],Easting [m],N,Zn\n,m,m,%,ppm\n"), "Zn"),
        (table("Well #{i},{0},{1},{2},1\n", "Sample #,x_coord,y_coord,v,V\n"), "v"),
        (table("S{i},{0},{1},1,{2},3\n", "site,x,y,2019,2020,2021\n"), "2020"),
        (table("{2} {1} {0}\n", "# v y x\n"), "v"),
        (table("{i} {0}\t{1}  {2}\r\n", "Title\r\n4 1 1\r\nId\r\nXlocation\r\nYlocation\r\nAu grade, g/t\r\n"), "au"),
        (table("{0} {1} {2}\n", "\nTwo lines\nof title\n3\nx\ny\nv\n"), "v"),
        (table("Site {i}\t{0}\t{1}\t{2}\n", "site\tx\ty\tTempe\u0301rature\n"), "temp\xe9rature"),
        (table("{0} {1} {2}\n", "A title over a count of points\n3\n"), None),
    ],
)
def test_tables(read, text, value):
    samples = read(text, value)
    assert rows_of(samples) == ROWS and samples.points.dtype == samples.values.dtype == np.float64
    assert (samples.crs, samples.in_degrees, samples.notes) == (None, False, ())


def test_data_is_3d_only_when_z_is_named(read):
    text = table("{0},{1},{2},{i}\n", "x,y,z,au\n")
    assert read(text, "au").points.shape == (3, 2)
    assert rows_of(read(text, name="a.xyz")) == ROWS
    deep = read(text, z="z", external="x")
    assert (deep.points.tolist(), deep.values.tolist(), deep.name) == (ROWS, [0, 1, 2], "au")
    assert deep.external.tolist() == [1.5, 4, -7.75]
    assert read(text, "z", x="y", y=1).points[0].tolist() == [-2.25, 1.5]


def test_what_is_missing_is_nan_and_never_zero(read):
    marks = ["", "NA", "NaN", "#N/A", "1E31", "-1e+30", "inf", "-999", "0"]
    text = "x,y,v\n" + "".join(f"-998,{at},{mark}\n" for at, mark in enumerate(marks))
    samples = read(text, missing=-999)
    assert_array_equal(samples.values, [np.nan] * 8 + [0])
    assert (samples.points[:, 0] == -998).all() and not samples.notes
    assert "v is -999 in 1 of its rows" in read(text).notes[0]


def test_the_missing_code_holds_for_coordinates(read, tmp_path):
    text = "lon,lat,z,v\n5,51,1,1\n-9999,-9999,2,2\n6,52,-9999,3\n"
    samples = read(text, z="z", missing=-9999)
    expected = [[5, 51, 1], [np.nan, np.nan, 2], [6, 52, np.nan]]
    assert_array_equal(samples.points, expected)
    assert_array_equal(read_targets(tmp_path / "a.csv", samples, missing=-9999).points, expected)
    assert samples.in_degrees and not samples.notes
    assert "lon is -9999 in 1 of its rows" in read(text, "v").notes[0]
    (note,) = read("x,y,v\n0,5,1\n1,6,2\n2,7,0\n", missing=0).notes
    assert "x is 0 in 1 of its rows" in note and "could be a true coordinate" in note


def test_a_long_packed_table_keeps_every_digit(read):
    numbers = np.random.default_rng(0).random((30_000, 3)) + 5_648_349
    packed = gzip.compress("".join(f"{x!r},{y!r},{v!r}\n" for x, y, v in numbers.tolist()).encode(), 1)
    assert rows_of(read(packed, name="a.csv.gz")) == numbers.tolist()
    with pytest.raises(vkc.FormatError, match=r"a\.csv\.gz: .*cut short"):
        read(packed[:-100], name="a.csv.gz")


def test_degrees_are_known_by_their_names(read):
    samples = read(table("{1},{0},{2}\n", "Latitude,Longitude,rain\n"))
    assert rows_of(samples) == ROWS and samples.in_degrees


@pytest.mark.parametrize(
    ("text", "value", "cause"),
    [
        ("", None, "is empty"),
        ("x,y,v\n", None, "has no points"),
        ("x,y\n1,2\n", None, "no column of numbers beside"),
        ("x,y,zinc,lead\n1,2,3,4\n", "znc", r"no column 'znc'; expected one of x, y, zinc, lead \(nearest: zinc\)"),
        ("x,y,zinc,lead,use\n1,2,3,4,a\n", None, "name one of the columns zinc, lead$"),
        ("x,y,v,v\n1,2,3,4\n", "v", "columns 3 and 4"),
        ("a,b,c,d\n1,2,3,4\n", "d", "name x and y among a, b, c, d"),
        ("y,b,c\n1,2,3\n", "c", "name x and y"),
        ("x,y,v\n1,2,3\n4,5,<0.5\n", None, "line 3: expected numbers"),
        ("x,y,v\n1,5,2,5,3,5\n", None, "names 3 columns"),
        ("x;y;v;w\n181.072;333.611;1.022;7,9\n", "v", "may mark decimals or thousands"),
        (table("{i} {0} {1} {2}\n"), None, "may be x or the points' numbers"),
        ("Title\n3\nx\ny\nv\n1 2 3\n4 5\n", None, "line 7: expected 3 columns"),
        ("Title\n3\nx\ny\nv\n1 2 3 4\n", None, "states 3 columns"),
        ("x,y,v\n1,2,3".encode("utf-16"), None, "not UTF-8"),
    ],
)
def test_bad_tables(read, text, value, cause):
    with pytest.raises(vkc.Error, match=rf"a\.csv.*{cause}"):
        read(text, value)


def test_geojson(read):
    single = {"type": "MultiPoint", "coordinates": [[5, 6, 7]]}
    text = geojson((point(1, 2, 3), "4.5"), (None, "1"), (single, "NA"), (point(8, 9, 10), None))
    samples = read(text, "v", z="geometry.z", name="a.geojson")
    assert_array_equal(rows_of(samples), [[1, 2, 3, 4.5], [np.nan] * 3 + [1], [5, 6, 7, np.nan], [8, 9, 10, np.nan]])
    assert samples.in_degrees
    assert_array_equal(read(geojson((point(1, 2), 3), (point(4, 5), None)), name="a.json").values, [3, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (geojson(({"type": "LineString", "coordinates": [[0, 0], [1, 1]]}, 1)), "feature 1 is not one point"),
        (geojson((point(1, 2), "high")), "v: expected a number in feature 1, got 'high'"),
        (geojson(), "has no points"),
        (geojson(*[(point(1, 2), 3)] * 2).replace('"Feature"', '"feature"', 1), "feature 1: expected the type"),
        (geojson((point(1, 2), 3), (point("1", "2"), 3)), "feature 2: expected a 'Point' whose coordinates are"),
        (geojson(({"type": "Piont", "coordinates": [1, 2]}, 3)), "feature 1: expected a 'Point'.*Piont"),
        ("\n// a title\n" + geojson((point(1, 2), 3)), "not GeoJSON.*line 2"),
        (geojson((point(1, 2), 3)).encode("utf-16"), "not UTF-8"),
        (geojson((point(1, 2), 3))[:-9], "not GeoJSON"),
    ],
)
def test_bad_geojson(read, text, cause):
    with pytest.raises(vkc.FormatError, match=rf"a\.geojson.*{cause}"):
        read(text, "v", name="a.geojson")


def test_targets_follow_the_samples_names_or_the_usual_ones(read, tmp_path):
    samples = read("p,q,r,v\n1,2,3,4\n", x="p", y="q", z="r")
    for text in ("r,q,p\n3,2,1\n", "elevation,y,x\n3,2,1\n", "1 2 3\n"):
        (tmp_path / "t.csv").write_text(text)
        assert read_targets(tmp_path / "t.csv", samples).points.tolist() == [[1, 2, 3]]


def test_real_tables(data):
    with open(data / "geo/meuse/meuse.csv") as file:
        expected = [
            [float(row[name].replace("NA", "nan")) for name in ("x", "y", "om")] for row in csv.DictReader(file)
        ]
    assert_array_equal(rows_of(read_samples(data / "geo/meuse/meuse.csv", "om")), expected)
    for name, options, layout in (
        ("meuse/meuse_grid.csv", {"value": "dist"}, {"delimiter": ",", "skiprows": 1, "usecols": (0, 1, 4)}),
        ("pykrige/test_data.txt", {}, {}),
        ("pykrige/test3d_data.txt", {"z": "Z"}, {"skiprows": 1}),
        ("walker/walker.dat", {"value": "V"}, {"skiprows": 8, "usecols": (1, 2, 3)}),
        ("walker/walker_exhaustive_V.csv.gz", {}, {"delimiter": ",", "skiprows": 1}),
    ):
        path = data / "geo" / name
        assert_array_equal(rows_of(read_samples(path, **options)), np.loadtxt(path, **layout))
    assert np.isnan(read_samples(data / "geo/walker/walker.dat", "U").values).sum() == 195


def test_real_shapefiles_and_geojson(data, tmp_path):
    folder = data / "geo/shapefile"
    features = json.loads((folder / "baltimore.geojson").read_text())["features"]
    expected = [[*each["geometry"]["coordinates"], each["properties"]["PRICE"]] for each in features]
    for name in ("baltim.shp", "baltimore.geojson"):
        samples = read_samples(folder / name, "PRICE")
        assert (rows_of(samples), samples.crs, samples.in_degrees) == (expected, None, False)
    assert "claims EPSG:4326" in samples.notes[0]
    utm = read_samples(folder / "vautm17n_points.shp")
    assert (utm.crs, utm.points.shape) == ("EPSG:32617", (200, 2))
    (tmp_path / "t.geojson").write_text(geojson((point(1, 2), 3)))
    with pytest.raises(vkc.FormatError, match="EPSG:4326, is not the samples', EPSG:32617"):
        read_targets(tmp_path / "t.geojson", utm)


def test_a_shapefile_with_a_part_lost_or_cut_short(data, tmp_path):
    for ending, length, cause in (
        (".shp", 3000, "baltim.shx"),
        (".shx", None, "baltim.dbf"),
        (".dbf", None, "cut short"),
    ):
        whole = (data / "geo/shapefile/baltim").with_suffix(ending)
        (tmp_path / whole.name).write_bytes(whole.read_bytes()[:length])
        with pytest.raises(vkc.Error, match=cause):
            read_samples(tmp_path / "baltim.shp", "PRICE")


def test_a_missing_extra_gives_the_install_line(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyogrio.raw", None)
    with pytest.raises(vkc.UnavailableError, match=r"a\.geojson.*pip install \"vkcompute\[geo\]\""):
        read(geojson(), name="a.geojson")


def test_importing_loads_no_library_of_a_format():
    code = "import sys, vkcompute.geo.io; print({'matplotlib', 'rasterio', 'pyogrio'} & {*sys.modules})"
    assert python(code).strip() == "set()"


def test_point_numbers_are_no_coordinate_and_no_value(read, tmp_path):
    text = "".join(f"{number},{y},{x},{z},TREE\n" for number, (x, y, z) in zip((101, 102, 110), ROWS, strict=True))
    with pytest.raises(vkc.FormatError, match="points' numbers"):
        read(text)
    with pytest.raises(vkc.ArgumentError, match="one of the columns 1, 4"):
        read(text, x=3, y=2)
    samples = read("P,N,E,Z,D\n" + text, "Z")
    assert rows_of(read(text, 4, x=3, y=2)) == rows_of(samples) == ROWS
    (tmp_path / "t.csv").write_text("101,1.5,2.5\n105,3.5,4.5\n")
    with pytest.raises(vkc.FormatError, match="points' numbers"):
        read_targets(tmp_path / "t.csv", samples)


def test_targets_lose_no_row_and_gain_none(read, tmp_path):
    samples, path = read("x,y,v\n1,2,3\n"), tmp_path / "t.csv"
    path.write_text("x,y\n,2.5\n,\n3.5,4\n,\n")
    assert_array_equal(read_targets(path, samples).points, [[np.nan, 2.5], [3.5, 4]])
    for text, cause in (("x,y\nabout 1,2\n3,4\n", "expected numbers"), ("x;y\n182 910,89;333 539,57\n", "thousands")):
        path.write_text(text)
        with pytest.raises(vkc.FormatError, match=f"line 2: .*{cause}"):
            read_targets(path, samples)


def test_a_path_that_gdal_cannot_open(read):
    assert rows_of(read(geojson((point(1, 2), 3)), name="été #1 (2).GEOJSON")) == [[1, 2, 3]]
    with pytest.raises(vkc.FileError, match="has a ! in it"):
        read(geojson((point(1, 2), 3)), name="new!.geojson")


def test_numbers_that_could_be_degrees_near_the_origin_of_a_crs_are_noted(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,v\n-120.5,40.1,1\n10.2,50.3,2\n140.7,-30.9,3\n-60.4,-10.6,4\n")
    samples = vkc.geo.read_samples(tmp_path / "a.csv", crs="EPSG:5070")
    assert not samples.in_degrees and "could be degrees" in samples.notes[0]
