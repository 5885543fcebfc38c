import csv
import sys

import meshio
import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import vkcompute as vkc
from vkcompute.formats.gis import plots
from vkcompute.formats.gis.layers import Layers
from vkcompute.formats.tables import rows
from vkcompute.geo.io import read_samples, writing


def write_layers(path, layers):
    with writing(path, layers) as put:
        put(tuple(map(range, layers.shape)), [array.T for array in layers.arrays.values()])


def layers_of(shape=(4, 3), name="zinc", **more):
    """Each value says where it lies. The second cell along x is empty."""
    grid = vkc.geo.Grid((665_020, 5_648_012.5, -5)[: len(shape)], (40, 25, 2)[: len(shape)], shape)
    values = height(grid.points())
    values.flat[values[0].size] = np.nan
    return Layers(grid, {name: values, f"{name}_variance": 2 * values}, title=name, **more)


def height(points):
    return (points - (665_000, 5_648_000, 0)[: points.shape[-1]]) @ (1, 1000, 0.125)[: points.shape[-1]]


def assert_in_place(points, values):
    expected = height(points)
    expected[1] = np.nan
    assert_allclose(values, expected, rtol=1e-9)


def test_geotiff_is_north_up_with_its_crs_and_no_data(tmp_path):
    layers = layers_of(crs="EPSG:32632")
    write_layers(tmp_path / "a.tif", layers)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        bands, about, tags = file.asarray(), file.geotiff_metadata, file.pages[0].tags
        assert tags["GDAL_NODATA"].value == "nan" and "zinc_variance" in tags["GDAL_METADATA"].value
    assert about["ModelPixelScale"][:2] == [40, 25] and about["ModelTiepoint"][3:5] == [665_000, 5_648_075]
    assert about["ProjectedCSTypeGeoKey"] == 32632
    assert bands[0, 0, 0] == 20 + 62_500
    assert_array_equal(bands, [np.rot90(array) for array in layers.arrays.values()])
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2)])
def test_csv_and_gslib_have_x_fastest(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(rows, "_BLOCK_ROWS", 5)
    axes = len(shape)
    for name in ("a.csv", "a.gslib"):
        write_layers(tmp_path / name, layers_of(shape))
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", skip_header=1)
    assert len(table) == np.prod(shape) and table[:2, 0].tolist() == [665_020, 665_060]
    assert_in_place(table[:, :axes], table[:, axes])
    assert_array_equal(np.loadtxt(tmp_path / "a.gslib", skiprows=axes + 4), np.nan_to_num(table, nan=1e31))
    assert "nx=4 xmn=665020 xsiz=40" in (tmp_path / "a.gslib").read_text()
    assert_array_equal(read_samples(tmp_path / "a.gslib", "zinc_variance").values, table[:, -1])


def test_vtk_has_a_cell_for_each_block(tmp_path):
    write_layers(tmp_path / "a.vtk", layers_of((4, 3, 2)))
    mesh = meshio.read(tmp_path / "a.vtk")
    centres = mesh.points[mesh.cells_dict["hexahedron"]].mean(axis=1)
    assert_in_place(centres, mesh.cell_data["zinc"][0].ravel())
    assert_in_place(centres, mesh.cell_data["zinc_variance"][0].ravel() / 2)


def test_a_map_is_north_up_and_takes_no_name_for_mathematics(tmp_path):
    grid = vkc.geo.Grid((0, 0), (1, 1), (2, 2))
    write_layers(tmp_path / "a.png", Layers(grid, {r"$\nope{$ 亜鉛": np.array([[0, 0.5], [0.5, 1]])}, title=r"$\x$"))
    pixels = np.asarray(PIL.Image.open(tmp_path / "a.png").convert("RGB"), int)
    low, high = (np.median(np.argwhere(abs(pixels - rgb).sum(2) < 4), 0) for rgb in ((68, 1, 84), (253, 231, 37)))
    assert high[0] < low[0] - 100 and high[1] > low[1] + 100


@pytest.mark.parametrize("where", [vkc.geo.Grid((0, 0), 1, (2, 2)), np.eye(4, 2)])
@pytest.mark.parametrize(("value", "labels"), [(0, ["0"]), (-2.5, ["-2.5"]), (np.nan, [])])
def test_a_colour_bar_makes_up_no_range(tmp_path, monkeypatch, where, value, labels):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: figures.append(figure))
    array = np.full(4 if isinstance(where, np.ndarray) else (2, 2), value, float)
    plots.write_map(Layers(where, {"v": array}), tmp_path / "a.png")
    assert [label.get_text() for label in figures[0].axes[-1].get_yticklabels()] == labels


def test_names_stay_text(tmp_path):
    for ending in ("csv", "gslib", "vtk"):
        write_layers(tmp_path / f"a.{ending}", layers_of((4, 3, 2), name='=SUM(1,"2")\nµg'))
    with open(tmp_path / "a.csv", encoding="utf-8") as file:
        assert next(csv.reader(file))[3] == '\'=SUM(1,"2") µg'
    assert (tmp_path / "a.gslib").read_text("utf-8").splitlines()[5] == '=SUM(1,"2") µg'
    assert len(meshio.read(tmp_path / "a.vtk").cell_data) == 2


def test_what_a_format_cannot_hold_is_refused(tmp_path, monkeypatch):
    points = Layers(np.zeros((1, 2)), {"v": np.ones(1)})
    for name, layers, cause in (
        ("a.tif", layers_of((2, 2, 2)), "two axes"),
        ("a.png", layers_of((2, 2, 2)), "two axes"),
        ("a.vtk", points, "holds a grid"),
        ("a.asc", points, "expected one of .tif"),
        ("no/a.csv", points, "does not exist"),
        ("a.tif", layers_of(crs="EPSG:0"), "no known CRS"),
    ):
        with pytest.raises(vkc.Error, match=cause):
            write_layers(tmp_path / name, layers)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(vkc.UnavailableError, match=r"vkcompute\[geo\]"):
        write_layers(tmp_path / "a.tif", layers_of())
    assert not list(tmp_path.iterdir())
