"""The options that say how a table is written, and the messages that offer them."""

import json

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.geo.io import read_targets

pytestmark = pytest.mark.filterwarnings("error")


def cloud_rows(path, **options):
    return vkc.mesh.read_points(path, **options).points.tolist()


def sample_rows(path, **options):
    samples = vkc.geo.read_samples(path, "z" if "names" in options else 3, **options)
    assert not samples.notes
    return np.column_stack([samples.points, samples.values]).tolist()


READERS = pytest.mark.parametrize("read", [cloud_rows, sample_rows])


@pytest.fixture
def write(tmp_path):
    def run(text, name="a.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return run


@READERS
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,234;2,345;12\n", {"decimal": ","}, [[1.234, 2.345, 12]]),
        ("1,234;2,345;12\n", {"decimal": "."}, [[1234, 2345, 12]]),
        ("181.072;333.611;7\n", {"decimal": ","}, [[181072, 333611, 7]]),
        ("181.072;333.611;7\n", {"decimal": "."}, [[181.072, 333.611, 7]]),
        ("1.234.567,5;-2,125;3\n", {"decimal": ","}, [[1234567.5, -2.125, 3]]),
        ("182 910,89;333\u202f539,57;1'000\n", {"decimal": ","}, [[182910.89, 333539.57, 1000]]),
        ('x,y,z\n"1,234.5",2,"3,000"\n', {"decimal": "."}, [[1234.5, 2, 3000]]),
        ("1,5,200,255,300,5\n1,5,2,5,3,5\n", {"decimal": "."}, [[1, 5, 200], [1, 5, 2]]),
        ("7 2.5 1.5 3\n9 5.5 4.5 6\n", {"names": "id,y,x,z"}, [[1.5, 2.5, 3], [4.5, 5.5, 6]]),
        ("7 2.5 1.5 3\n9 5.5 4.5 6\n", {"names": ["x", "y", "z", "i"]}, [[7, 2.5, 1.5], [9, 5.5, 4.5]]),
        ("\r\n2024 survey\r\n1 2 3\r\n4 5 6\r\n", {"skip_rows": 2}, [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(write, read, text, options, expected):
    (name,) = options
    with pytest.raises(vkc.FormatError, match=rf"line \d: .*{name}=.* \(--{name.replace('_', '-')} "):
        read(write(text))
    assert read(write(text), **options) == expected


@READERS
@pytest.mark.parametrize(("mark", "name"), [(":", ":"), ("\t", "tab"), ("  ", "space"), (";", ";")])
def test_a_stated_delimiter_is_the_only_one(write, read, mark, name):
    assert read(write("x y z\n1,5 2 3\n".replace(" ", mark)), delimiter=name) == [[1.5, 2, 3]]
    with pytest.raises(vkc.FormatError):
        read(write("1|2|3\n"), delimiter=name)


@READERS
@pytest.mark.parametrize(("cell", "decimal"), [("1.5", ","), ("1.2345", ","), ("0,123.456", ","), ("1,5", ".")])
def test_a_number_with_the_other_decimal_mark_is_refused(write, read, cell, decimal):
    with pytest.raises(vkc.FormatError, match=f"line 4: expected numbers with the decimal mark '{decimal}'.*{cell}"):
        read(write(f"skipped\nx;y;z\n1;2;3\n{cell};2;3\n"), decimal=decimal, skip_rows=1)


def test_a_header_that_names_replace_is_noted_unless_it_is_skipped(write):
    path = write("t,a,b,c\n9,1,2,3\n")
    with pytest.raises(vkc.FormatError, match="--names"):
        cloud_rows(path)
    with pytest.warns(UserWarning, match="line 1: left out 1 line"):
        assert cloud_rows(path, names="t,x,y,z") == [[1, 2, 3]]
    assert cloud_rows(path, names="t,x,y,z", skip_rows=1) == [[1, 2, 3]]


@READERS
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delimiter": "."}, "delimiter: expected"),
        ({"decimal": ";"}, "decimal: expected"),
        ({"skip_rows": -1}, "skip_rows: expected"),
        ({"skip_rows": 9}, "has no points"),
        ({"names": 3}, "names: expected"),
        ({"names": "x,y,z,v"}, "states 4 columns, and the rows have 3"),
        ({"names": "a,b,c"}, "expected x, y and z among|no column 'z'"),
    ],
)
def test_bad_options(write, read, options, cause):
    with pytest.raises(vkc.Error, match=cause):
        read(write("1 2 3\n4 5 6"), **options)


@pytest.mark.parametrize(("read", "name"), [(cloud_rows, "a.obj"), (sample_rows, "a.geojson")])
def test_other_formats_refuse_the_options(write, read, name):
    with pytest.raises(vkc.ArgumentError, match="not a table of text, so decimal and skip_rows cannot"):
        read(write("v 1 2 3\n", name), decimal=",", skip_rows=1)


def test_targets_have_no_options_and_are_offered_none(write):
    with pytest.raises(vkc.FormatError, match=r"use a point or none$"):
        read_targets(write("1,234;12\n"), vkc.geo.Samples(np.zeros((1, 2)), np.zeros(1), "v"))


@pytest.mark.parametrize(
    ("name", "rest", "count"),
    [
        ("variogram", ["--value", "z"], "samples"),
        ("interpolate", ["out.csv", "--value", "z", "--method", "idw", "--cell", "500"], "samples"),
        ("reconstruct", ["out.ply", "--resolution", "16", "--method", "distance"], "points"),
    ],
)
def test_the_commands_take_the_options(write, command, tmp_path, monkeypatch, name, rest, count):
    monkeypatch.chdir(tmp_path)
    directions = np.random.default_rng(0).normal(size=(200, 3))
    points = 5000 + 1000 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    lines = (f"{at}:{x:_.2f}:{y:_.2f}:{z:_.2f}\n" for at, (x, y, z) in enumerate(points))
    path = write("1 survey\n" + "".join(lines).replace(".", ",").replace("_", "."))
    options = ["--delimiter", ":", "--decimal", ",", "--skip-rows", "1", "--names", "id,x,y,z"]
    status, _, errors = command(name, path, *rest, *options, "--json", "report.json")
    assert status == 0 and "left out" not in errors, errors
    assert json.loads((tmp_path / "report.json").read_text())[count] == 200
