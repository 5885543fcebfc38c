"""`filter` on GeoTIFFs. GDAL writes the inputs and judges the outputs."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags
from scipy import ndimage

import vkcompute as vkc
from vkcompute.cli import _filter
from vkcompute.formats.images import tiff
from vkcompute.image.launch import MODES

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PLACE = {"crs": "EPSG:25832", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_600_000)}
HOLES = np.random.default_rng(0).random((40, 37)) < 0.1
HOLES[10:22, :14] = True
BOX, HIGHPASS = np.full((3, 3), 1 / 9), np.outer([0.5, -2, 0.5], [0.5, -2, 0.5]) - np.pad([[1]], 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(command):
    """Gives OUT's bands, masked as GDAL masks them."""

    def succeed(options, source="in.tif"):
        status, _, errors = command("filter", source, "out.tif", *options.split())
        assert (status, errors) == (0, "")
        with rasterio.open("out.tif") as raster:
            return raster.read(masked=True)

    return succeed


def hills(dtype="float32", bands=1):
    return (np.random.default_rng(1).random((bands, *HOLES.shape)) * 100 + 20).astype(dtype)


def save(bands, mask=None, **options):
    count, height, width = bands.shape
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open("in.tif", "w", "GTiff", width, height, count, dtype=bands.dtype, **PLACE | options) as raster,
    ):
        raster.write(bands)
        if mask is not None:
            raster.write_mask(mask)


def holed(bands, value, holes=HOLES):
    return np.where(holes, np.array(value, bands.dtype), bands)


def mean_of_valid(bands, holes=HOLES, mode="reflect"):
    valid = np.broadcast_to(~holes, bands.shape)
    sums = ndimage.correlate(np.where(valid, bands, 0).astype(float), BOX[None], mode=mode)
    weights = ndimage.correlate(valid.astype(float), BOX[None], mode=mode, cval=1)
    return np.ma.array(sums / np.where(valid, weights, 1), mask=~valid)


def assert_same(result, expected, atol=None):
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    usual = {"float32": 5e-5, "float64": 1e-12}.get(result.dtype.name, 0.501)
    assert_allclose(result.compressed(), expected.compressed(), rtol=0, atol=usual if atol is None else atol)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("float32", -9999),
        ("float32", np.nan),
        ("float32", float(np.finfo("f4").min)),
        ("float32", -np.inf),
        ("float64", np.nan),
        ("float64", float(np.finfo("f8").min)),
        ("int16", -32768),
        ("int8", -128),
        ("int32", -9999),
        ("uint8", 255),
        ("uint16", 0),
        ("uint32", 2**32 - 1),
    ],
)
def test_no_data_is_left_out_and_kept(run, dtype, nodata):
    save(holed(hills(dtype), nodata), nodata=nodata)
    assert_same(run("--box 3"), mean_of_valid(hills(dtype)))
    with rasterio.open("out.tif") as raster:
        assert (raster.crs, raster.transform, raster.dtypes) == (PLACE["crs"], PLACE["transform"], (dtype,))
        assert_array_equal(raster.nodata, nodata)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize(
    ("options", "level"),
    [
        ("--gaussian 1", 400),
        ("--sharpen --amount 9", 400),
        ("--highpass", 0),
        ("--box 3 --sharpen --gaussian 1 --mode wrap", 400),
        ("--taps sobel.txt", 0),
        ("--taps shift.txt", -800),
    ],
)
def test_flat_ground_stays_flat_up_to_a_hole(run, dtype, options, level):
    Path("sobel.txt").write_text("-1 0 1\n-2 0 2\n-1 0 1\n")
    Path("shift.txt").write_text("0 0 0\n0 0 -2\n0 0 0\n")
    save(holed(np.full((1, *HOLES.shape), 400, dtype), -9999), nodata=-9999)
    assert_same(run(options), np.ma.array(np.full((1, *HOLES.shape), level), mask=HOLES), atol=0)


@pytest.mark.parametrize("mode", MODES)
def test_each_border_with_taps_of_one_sign_and_of_both(run, mode):
    save(holed(hills(), -9999), nodata=-9999)
    assert_same(run(f"--box 3 --mode {mode}"), mean_of_valid(hills(), mode=mode))

    def with_holes_level(window):
        return np.where(np.isnan(window), window[4], window) @ HIGHPASS.ravel()

    expected = ndimage.generic_filter(holed(hills().astype(float), np.nan), with_holes_level, (1, 3, 3), mode=mode)
    assert_same(run(f"--highpass --mode {mode}"), np.ma.masked_invalid(expected), atol=2e-4)


@pytest.mark.parametrize("by_strips", [False, True])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("int16", {"compress": "lzw", "predictor": 2}),
        ("int16", {"endianness": "big"}),
        ("float32", {"compress": "deflate", "predictor": 3, "interleave": "band"}),
        ("float32", {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, "interleave": "band"}),
        ("float64", {"compress": "zstd", "bigtiff": "yes"}),
    ],
)
def test_many_bands_however_they_are_stored(run, monkeypatch, dtype, options, by_strips):
    holes = np.stack([np.roll(HOLES, band, axis=1) for band in range(6)])
    holes[:, 16:32, 16:32] = True
    save(holed(hills(dtype, 6), -9999, holes), nodata=-9999, **options)
    if by_strips:
        monkeypatch.setattr(tiff, "_LARGE", 0)
        monkeypatch.setattr(_filter, "_SAMPLES_A_DEVICE", 9000)
    assert_same(run("--box 3 --mode wrap"), mean_of_valid(hills(dtype, 6), holes, "wrap"))


@pytest.mark.parametrize("is_big", [False, True])
def test_an_internal_mask_by_strips_on_every_device(run, command, monkeypatch, is_big):
    save(holed(hills("uint8", 3), 255), mask=~HOLES, photometric="rgb", tiled=True, blockxsize=16, blockysize=16)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open("in.tif", "r+") as raster:
        raster.build_overviews([2])
    for name, value in {"_LARGE": 0, "_MASK_STRIP_PIXELS": 300, "_MOST_CLASSIC": 0 if is_big else 2**32}.items():
        monkeypatch.setattr(tiff, name, value)
    monkeypatch.setattr(_filter, "_SAMPLES_A_DEVICE", 4000)
    assert_same(
        run(f"--box 3 --device {','.join(each.id for each in vkc.Team(vkc.devices()))}"),
        mean_of_valid(hills("uint8", 3)),
    )
    with rasterio.open("out.tif") as raster:
        assert raster.mask_flag_enums[0] == [MaskFlags.per_dataset] and not raster.overviews(1)
    assert_array_equal(run("--box 1", source="out.tif").mask[0], HOLES)


def test_a_jpeg_orthophoto_with_a_mask(run):
    save(hills("uint8", 3), mask=~HOLES, compress="jpeg", photometric="ycbcr")
    with rasterio.open("in.tif") as raster:
        assert_same(run("--box 3"), mean_of_valid(raster.read()))
    with rasterio.open("out.tif") as raster:
        assert raster.colorinterp == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def test_an_alpha_band_is_a_mask(run):
    alpha = np.where(HOLES, 0, 255).astype(np.uint8)
    save(np.concatenate([hills("uint8", 3), alpha[None]]), photometric="rgb", alpha="yes")
    result = run("--box 3")
    assert_same(result[:3], mean_of_valid(hills("uint8", 3)))
    assert_array_equal(result[3], alpha)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
def test_a_fourth_band_that_gdal_calls_alpha_is_filtered(run):
    save(holed(hills("uint8", 4), 0), nodata=0)
    assert_same(run("--box 3"), mean_of_valid(hills("uint8", 4)))


def test_no_data_of_whole_pixels(run):
    bands = holed(hills("uint8", 3), 0)
    bands[0, 30:] = 0
    save(bands, photometric="rgb")
    with rasterio.open("in.tif", "r+") as raster:
        raster.update_tags(NODATA_VALUES="0 0 0")
    assert_same(run("--box 3"), mean_of_valid(bands))


def test_a_palettes_no_data_becomes_a_mask(run):
    save(holed(hills("uint8"), 255), nodata=255, photometric="palette")
    with rasterio.open("in.tif", "r+") as raster:
        raster.write_colormap(1, {level: (level, level, level, 255) for level in range(256)})
    assert_same(run("--box 3"), mean_of_valid(hills("uint8").repeat(3, axis=0)))


def test_nan_is_no_data_even_if_it_is_not_declared(run):
    save(holed(hills(), np.nan))
    assert_same(np.ma.masked_invalid(run("--box 3")), mean_of_valid(hills()))


@pytest.mark.parametrize(
    ("dtype", "nodata", "options", "exact"),
    [
        ("int16", 0, "--highpass", 0),
        ("uint8", 0, "--highpass", 0),
        ("uint8", 255, "--taps gain.txt", 255),
        ("float32", 0, "--highpass", 0),
        ("float32", -9999, "--taps loss.txt", -9999),
        ("float64", -9999, "--taps loss.txt", -9999),
    ],
)
def test_a_result_is_never_taken_for_no_data(run, dtype, nodata, options, exact):
    Path("gain.txt").write_text("3")
    Path("loss.txt").write_text("-101")
    save(holed(np.full((1, *HOLES.shape), 99, dtype), nodata), nodata=nodata)
    expected = np.ma.array(np.full((1, *HOLES.shape), exact), mask=HOLES)
    assert_same(run(options), expected, atol=0.01 if "float" in dtype else 1)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"), [("f8", 5e9, 1), ("f8", 0, 1e-42), ("f8", 0, 1e300), ("f4", 0, 1e-42), ("i4", 2e9, 1)]
)
def test_relief_survives_any_offset_and_scale(run, dtype, offset, scale):
    bands = (hills("f8") * scale + offset).astype(dtype)
    bands[0, 30:] = 0  # a sea, so that no one offset would do
    save(holed(bands, -9999), nodata=-9999)
    atol = {"f8": 2e-15 * bands.max(), "f4": 1e-44, "i4": 0.501}[dtype]
    assert_same(run("--box 3"), mean_of_valid(bands), atol)


@pytest.mark.parametrize(
    "place",
    [
        {"transform": rasterio.Affine(8, 6, 500_000, 6, -8, 5_600_000)},
        {"crs": "+proj=laea +lat_0=12.5 +lon_0=-7.25 +a=3396190 +b=3376200"},
        {
            "transform": None,
            "gcps": [GroundControlPoint(*at, 7 + at[1], 50 - at[0]) for at in [(0, 0), (0, 9), (9, 0)]],
        },
    ],
    ids=["rotated", "own CRS", "control points"],
)
def test_georeferencing_and_metadata_are_kept_but_not_statistics(run, place):
    def described(path):
        with rasterio.open(path) as raster:
            points = [(each.row, each.col, each.x, each.y) for each in raster.gcps[0]], raster.gcps[1]
            bands = raster.scales, raster.offsets, raster.units, raster.descriptions, raster.colorinterp
            return raster.crs, raster.transform, points, bands, raster.tags()["SOURCE"], raster.tags()["AREA_OR_POINT"]

    save(hills("int16", 2), **place)
    with rasterio.open("in.tif", "r+") as raster:
        raster.scales, raster.offsets, raster.units = (0.1, 2), (250, 0), ("m", "°C")
        raster.descriptions = ("Höhe <über> NN", "温度")
        raster.update_tags(SOURCE="Bund & Länder", AREA_OR_POINT="Point")
        raster.update_tags(1, STATISTICS_MAXIMUM=119, SENSOR="lidar")
    run("--gaussian 1")
    assert described("out.tif") == described("in.tif")
    with rasterio.open("out.tif") as raster:
        assert raster.tags(1) == {"SENSOR": "lidar"}
    run("--highpass")
    with rasterio.open("out.tif") as raster:
        assert (raster.scales, raster.offsets) == ((0.1, 2), (0, 0))


def test_what_interpolate_writes(run, command):
    samples = np.random.default_rng(0).random((60, 3)) * (1000, 600, 1) + (5000, 5000, 1e6)
    np.savetxt("in.csv", samples, delimiter=",", header="x,y,v", comments="")
    vkc.geo.Variogram("spherical", partial_sill=0.1, range=400, nugget=0.02).save("model.json")
    line = "interpolate in.csv in.tif --value v --neighbors 8 --model model.json --radius 100 --cell 20 --crs 32632"
    assert command(*line.split())[0] == 0
    result = run("--box 3")
    with rasterio.open("in.tif") as source, rasterio.open("out.tif") as raster:
        bands = source.read()
        assert np.isnan(bands).any()
        assert_same(result, mean_of_valid(bands, np.isnan(bands)), atol=1e-9)
        assert (raster.crs, raster.transform, raster.descriptions) == (
            source.crs,
            source.transform,
            source.descriptions,
        )


@pytest.mark.parametrize("name", ["out.png", "out.npy"])
def test_what_out_cannot_hold_is_said(command, name):
    save(holed(hills("uint16"), 9999), nodata=9999)
    status, _, errors = command("filter", "in.tif", name, "--box", 3, "--json", "a.json")
    assert status == 0 and all(words in errors for words in ("the CRS", "no-data, and they hold 9999"))
    assert len(json.loads(Path("a.json").read_text())["warnings"]) == 2


def test_a_world_file_and_its_prj_go_inside_out(run):
    tifffile.imwrite("in.tif", hills()[0])
    Path("in.TFW").write_text("10\n0\n0\n-10\n500005\n5599995\n")
    Path("in.prj").write_text(rasterio.CRS.from_epsg(25832).to_wkt(version="WKT1_ESRI"))
    run("--box 3")
    with rasterio.open("out.tif") as raster:
        assert (raster.crs.to_epsg(), raster.transform, raster.files) == (25832, PLACE["transform"], ["out.tif"])


def test_what_aux_xml_says_is_used_and_goes_inside_out(run):
    tifffile.imwrite("in.tif", holed(hills("int16"), -9999)[0])
    Path("in.tif.aux.xml").write_text(
        "<PAMDataset><SRS>EPSG:25832</SRS><GeoTransform>500000, 10, 0, 5600000, 0, -10</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>-9999</NoDataValue><Scale>0.5</Scale></PAMRasterBand></PAMDataset>'
    )
    assert_same(run("--box 3"), mean_of_valid(hills("int16")))
    with rasterio.open("out.tif") as raster:
        assert (raster.crs, raster.transform) == (PLACE["crs"], PLACE["transform"])
        assert (raster.nodata, raster.scales, raster.files) == (-9999, (0.5,), ["out.tif"])


def test_statistics_beside_in_get_no_warning(run):
    save(holed(hills(), np.nan), nodata=np.nan)
    with rasterio.open("in.tif") as source:
        source.stats()
    assert Path("in.tif.aux.xml").exists()
    assert_same(run("--box 3"), mean_of_valid(hills()))


def test_a_mask_beside_in_is_used(run):
    save(hills())
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open("in.tif", "r+") as source:
        source.write_mask(~HOLES)
    assert Path("in.tif.msk").exists()
    assert_same(run("--box 3"), mean_of_valid(hills()))


def test_a_damaged_mask_beside_in_is_named(command):
    save(hills())
    Path("in.tif.msk").write_text("not a mask")
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 2 and "its mask, in.tif.msk: not a TIFF" in errors


def test_what_is_lost_of_the_files_beside_in_is_said(command):
    save(hills("uint8"), crs="+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39 +lon_0=18 +ellps=WGS84")
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 0 and "cannot hold the CRS in in.tif.aux.xml" in errors
    command("filter", "in.tif", "map.png", "--box", 3)
    Path("map.pgw").write_text("10\n0\n0\n-10\n5\n5\n")
    status, _, errors = command("filter", "map.png", "out.png", "--box", 3)
    assert status == 0 and "map.pgw is neither used nor copied" in errors


def test_a_prj_that_cannot_be_read_only_gets_a_warning(command):
    tifffile.imwrite("in.tif", hills()[0])
    Path("in.tfw").write_text("10\n0\n0\n-10\n5\n5\n")
    Path("in.prj").write_text("Projection UTM\nZone 32\n")
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 0 and "in.tfw, in.prj is neither used nor copied" in errors


def test_no_data_that_differs_by_band_gets_a_warning(command):
    save(hills(bands=2))
    bands = "".join(f'<PAMRasterBand band="{at}"><NoDataValue>{at}</NoDataValue></PAMRasterBand>' for at in (1, 2))
    Path("in.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 0 and "different no-data values" in errors


def test_the_lowest_float_as_no_data_logs_nothing(run, caplog):
    lowest = float(np.finfo(np.float32).min)
    save(holed(hills(), lowest), nodata=lowest)
    assert_same(run("--box 3"), mean_of_valid(hills()))
    assert not [record for record in caplog.records if record.name == "tifffile"]


def test_overviews_of_an_older_out_are_named(command):
    save(hills())
    Path("out.tif.ovr").write_bytes(Path("in.tif").read_bytes())
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 0 and "out.tif.ovr" in errors


@pytest.mark.parametrize("compress", [None, "deflate", "lzw"])
def test_a_raster_cut_short_is_refused(command, compress):
    save(hills("float64"), compress=compress, nodata=0)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-800])
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 2 and "cut short" in errors and not Path("out.tif").exists()


def test_without_gdal(command, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    save(holed(hills(), -9999), nodata=-9999, compress="lzw")
    assert command("filter", "in.tif", "out.tif", "--box", 3)[0] == 0
    assert_same(np.ma.masked_equal(tifffile.imread("out.tif")[None], -9999), mean_of_valid(hills()))
    save(hills("float64"), compress="lzw")
    status, _, errors = command("filter", "in.tif", "out.tif", "--box", 3)
    assert status == 2 and "LZW" in errors and "pip install imagecodecs" in errors


@pytest.mark.parametrize("dtype", [">i2", "<f8"])
def test_an_array_has_no_no_data(command, dtype):
    array = hills(dtype)[0] - np.array(70, dtype)
    if array.dtype.kind == "f":
        array[5, 5] = np.nan
    np.save("in.npy", array.astype(dtype))
    assert command("filter", "in.npy", "out.npy", "--highpass")[0] == 0
    assert np.load("out.npy").dtype.name == np.dtype(dtype).name
    assert_allclose(
        np.load("out.npy"), ndimage.correlate(array.astype(float), HIGHPASS), atol=1e-12 if "f" in dtype else 0.5
    )


def test_a_nodata_tag_that_says_none_marks_no_cell(command):
    heights = np.where(HOLES, 0, hills()[0])
    tifffile.imwrite("in.tif", heights, extratags=[(42113, "s", 0, "None")])
    assert command("filter", "in.tif", "out.tif", "--box", 3)[0] == 0
    assert_allclose(tifffile.imread("out.tif"), ndimage.correlate(heights, BOX), atol=1e-4)
