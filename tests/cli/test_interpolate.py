import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import vkcompute as vkc

RNG = np.random.default_rng(0)
POINTS = RNG.random((250, 3)) * (1000, 600, 50) + (665_000, 5_648_000, 0)
VALUES = np.sin(POINTS[:, :2] / 90).sum(axis=1) + RNG.normal(size=250) / 3
MODEL = vkc.geo.Variogram("spherical", 0.59, 874, 0.04)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", np.column_stack([POINTS, VALUES]), delimiter=",", header="x,y,depth,v", comments="")
    MODEL.save("model.json")


@pytest.fixture
def run(command, tmp_path):
    """Gives the JSON report, the output and the errors."""

    def interpolate(*arguments):
        status, *printed = command("interpolate", *arguments, "--json", "a.json")
        assert status == 0, printed
        return json.loads((tmp_path / "a.json").read_text()), *printed

    return interpolate


def table(path="out.csv"):
    return np.genfromtxt(path, delimiter=",", names=True)


def test_meuse_with_nothing_but_a_cell(run, data):
    report, output, errors = run(data / "geo/meuse/meuse.csv", "out.tif", "--value", "zinc", "--cell", 40)
    estimate, variance = tifffile.imread("out.tif")
    assert estimate.shape == (99, 70) and 50 < estimate.min() < estimate.max() < 1900 and variance.min() >= 0
    assert "model: " in output and "neighbourhood: all samples" in output and "warning" not in errors
    assert (report["format"], report["samples"], report["grid"]["cell"]) == (1, 155, [40, 40])


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("ok", ()),
        ("ok_r400_min4_max16", ("--radius", 400, "--min-neighbors", 4, "--neighbors", 16)),
        ("uk_lin_n24", ("--drift", "linear", "--neighbors", 24)),
        ("sk", ("--mean", 5.9)),
    ],
)
def test_meuse_gives_gstats_answers(run, data, column, options):
    folder = data / "geo/meuse"
    given = ("--value", "zinc", "--log", "--model", "model.json", "--targets", folder / "meuse_grid.csv")
    report, *_ = run(folder / "meuse.csv", "out.csv", *given, *options, "--cross-validate")
    expected = table(folder / "gstat_kriging_a.csv")
    assert_allclose(table()["ln_zinc"], expected[f"{column}_pred"], atol=1e-4)
    assert_allclose(table()["ln_zinc_variance"], expected[f"{column}_var"], atol=1e-4)
    assert report["empty"] == 205 * ("r400" in column) and not any("semivariance" in x for x in report["warnings"])
    assert (report["cross_validation"]["rmse"] == pytest.approx(0.389171, abs=1e-4)) == (column == "ok")


def test_an_external_drift_gives_gstats_answer(run, data):
    folder = data / "geo/meuse"
    for name, kept in (("meuse.csv", ("x", "y", "zinc")), ("meuse_grid.csv", ("x", "y"))):
        rows = table(folder / name)
        columns = np.column_stack([*(rows[each] for each in kept), np.sqrt(rows["dist"])])
        np.savetxt(name, columns, header=" ".join([*kept, "root"]), comments="")
    given = ("--value", "zinc", "--log", "--model", "model.json", "--targets", "meuse_grid.csv")
    report, *_ = run("meuse.csv", "out.csv", *given, "--external", "root")
    expected = table(folder / "gstat_kriging_a.csv")
    assert_allclose(table()["ln_zinc"], expected["ked_pred"], atol=1e-4)
    assert_allclose(table()["ln_zinc_variance"], expected["ked_var"], atol=1e-4)
    assert (report["external"], report["warnings"]) == ("root", [])


@pytest.mark.parametrize("fitted", ["zinc", "zinc --log", "copper"])
def test_a_saved_model_of_another_scale_gets_a_warning(run, command, data, fitted):
    meuse = data / "geo/meuse/meuse.csv"
    assert command("variogram", meuse, "--value", *fitted.split(), "--save", "saved.json")[0] == 0
    for used in ("zinc", "zinc --log", "copper"):
        report, _, errors = run(meuse, "out.csv", "--value", *used.split(), "--model", "saved.json", "--cell", 1000)
        assert len(report["warnings"]) == errors.count("saved.json: its semivariance") == (used != fitted)


def test_a_saved_model_may_be_that_of_the_residuals(run):
    np.savetxt("in.csv", np.c_[POINTS[:, :2], VALUES + POINTS[:, 0]], header="x y v", comments="")
    given = ("in.csv", "out.csv", "--model", "model.json", "--cell", 500)
    assert run(*given, "--drift", "linear")[0]["warnings"] == []
    assert "wrong unit" in run(*given)[2]


def test_a_crs_is_kept_only_if_it_can_be_true(run, data):
    quick = ("out.tif", "--method", "idw", "--neighbors", 4)
    report, _, errors = run(data / "geo/shapefile/baltimore.geojson", *quick, "--value", "PRICE")
    with tifffile.TiffFile("out.tif") as file:
        assert report["crs"] is None and "GeographicTypeGeoKey" not in (file.geotiff_metadata or {})
    assert "claims EPSG:4326" in errors
    run(data / "geo/shapefile/vautm17n_points.shp", *quick)
    with tifffile.TiffFile("out.tif") as file:
        assert file.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32617


def test_the_cell_and_the_neighbourhood_are_chosen(run):
    report, output, _ = run("in.csv", "out.png", "--value", "v", "--crs", 32632, "--method", "idw")
    assert (report["grid"]["cell"], report["neighbors"], report["crs"]) == ([2, 2], 24, "EPSG:32632")
    assert "the nearest 24" in output


@pytest.mark.parametrize(("method", "options"), [("idw", {"power": 3}), ("adaptive-idw", {})])
def test_inverse_distance_within_bounds(run, method, options):
    flags = ("--method", method, "--neighbors", 8, *(("--power", 3) if options else ()))
    run("in.csv", "out.csv", "--value", "v", *flags, "--cell", "100,50", "--bounds", "665010,5648000,665400,5648100")
    found = table()
    assert found["x"].tolist() == [665_060, 665_160, 665_260, 665_360] * 2 and found.dtype.names == ("x", "y", "v")
    function = getattr(vkc.geo, method.replace("-", "_"))
    expected = function(POINTS[:, :2], VALUES, np.column_stack([found["x"], found["y"]]), neighbors=8, **options)
    assert_allclose(found["v"], expected, atol=1e-5)


def test_a_block_model(run):
    options = ("--z", "depth", "--cell", "200,200,25", "--block", "cell", "--model", "model.json")
    report, *_ = run("in.csv", "out.gslib", *options)
    found = np.loadtxt("out.gslib", skiprows=7)
    expected = vkc.geo.krige(POINTS, VALUES, found[:, :3], MODEL, 24, block=(200, 200, 25))
    assert_allclose(found[:, 3:].T, [expected.estimate, expected.variance], atol=1e-4)
    assert report["grid"]["shape"] == [5, 3, 2]


def test_an_external_drift_is_taken_out_before_the_fit(run):
    rows = np.column_stack([POINTS, VALUES + 10 * POINTS[:, 2]])
    np.savetxt("in.csv", rows, delimiter=",", header="x,y,depth,v", comments="")
    np.savetxt("at.csv", [[30, 5_648_300, 665_500], [np.nan, 5_648_300, 665_400]], header="depth y x", comments="")
    options = ["--external", "depth", "--model", "spherical", "--neighbors", 8]  # more take seconds to compile
    run("in.csv", "out.csv", "--value", "v", "--targets", "at.csv", *options)
    assert_allclose(table()["v"], [300, np.nan], atol=3)
    assert table()["v_variance"][0] < 1


def test_thinning_keeps_the_ground(run):
    ground = np.mgrid[500.5:510, 500.5:510].reshape(2, -1).T
    np.savetxt("scan.xyz", np.vstack([np.c_[ground + 0.25, np.full(100, 9)], np.c_[ground, np.full(100, 2)]]))
    report, *_ = run("scan.xyz", "out.csv", "--thin", 1, "--method", "idw", "--cell", 2)
    assert report["thinned_samples"] == 100
    assert_allclose(table()["value"], 2, rtol=1e-6)


def test_each_warning_is_one_line_once(run):
    with open("in.csv", "a") as file:
        file.write(f"{POINTS[0, 0]},{POINTS[0, 1]},0,1\n665001,5648001,0,-1\n665002,5648002,0,\n")
    report, _, errors = run("in.csv", "out.csv", "--value", "v", "--cell", 100, "--missing", -1, "--cross-validate")
    lines = [line for line in errors.splitlines() if "warning" in line]
    assert_array_equal(lines, [f"vkcompute: warning: {note}" for note in report["warnings"]])
    assert len(lines) == 2 and "dropped 2 of 253" in lines[0] and "merged" in lines[1]


def save(path, rows, header="x y v"):
    np.savetxt(path, rows, header=header, comments="")


@pytest.mark.parametrize(
    "points",
    [*(np.mgrid[:n, :n].reshape(2, -1).T * 10 for n in (3, 4, 5)), [[0, 0], [90, 10], [20, 70], [100, 100], [55, 40]]],
)
def test_a_small_survey_needs_no_options(run, points):
    values = np.dot(points, (1, 0.3))
    save("in.csv", np.c_[points, values])
    assert "widened" in run("in.csv", "out.csv", "--targets", "in.csv")[1]
    assert_allclose(table()["v"], values, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([[0, 0, 1]], ("--cell", 1), "only one place"),
        ([[0, 0, 1], [100, 0, 2], [0, 100, 3]], (), "fill 2. `interpolate --method idw` needs none; or make one"),
        (np.c_[POINTS[:, :2], np.full(250, 0.1)], (), "all the same"),
        (np.c_[POINTS[:, :2], POINTS[:, 0] - 665_000], ("--drift", "linear"), "fits the values exactly"),
    ],
)
def test_where_there_is_no_variogram_idw_is_named(run, command, rows, options, cause):
    save("in.csv", rows)
    status, _, errors = command("interpolate", "in.csv", "out.csv", *options)
    assert status == 2 and cause in errors and "--method idw" in errors
    assert run("in.csv", "out.csv", "--method", "idw", "--cell", 50)[0]["empty"] == 0


def test_targets_are_in_the_samples_unit(run, command):
    save("degrees.csv", [[5.5, 51, 1], [6, 52, 3]], "lon lat v")
    save("unnamed.csv", [[5.5, 51, 1], [6, 52, 3]])
    given = ("out.csv", "--value", "v", "--method", "idw", "--targets")
    for samples, targets, cause in (
        ("in.csv", "degrees.csv", "degrees.csv: has longitude and latitude"),
        ("in.csv", "degrees.csv --planar", "degrees.csv: has longitude and latitude"),
        ("unnamed.csv", "degrees.csv", "or give --planar"),
        ("degrees.csv", "in.csv --planar", "in.csv: is not in degrees"),
    ):
        status, _, errors = command("interpolate", samples, *given, *targets.split())
        assert status == 2 and cause in errors
    run("unnamed.csv", *given, "degrees.csv", "--planar")
    assert_allclose(table()["v"], [1, 3])


GERMANY = POINTS[:, :2] % 100 / 12 + (6, 47)


def save_features(name, places, system):
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": place}, "properties": {"v": value}}
        for place, value in zip(places.tolist(), VALUES.tolist(), strict=True)
    ]
    stated = {"crs": {"type": "name", "properties": {"name": system}}} if system else {}
    with open(name, "w") as file:
        json.dump({"type": "FeatureCollection", **stated, "features": features}, file)


@pytest.mark.parametrize("start", ["interpolate in.csv out.tif --method idw", "variogram in.csv"])
@pytest.mark.parametrize(
    ("places", "names", "system"),
    [
        (GERMANY, "lon lat v", "EPSG:25832"),
        (GERMANY, "x y v", "EPSG:25832"),
        (GERMANY[:, ::-1], "", "EPSG:25832"),
        (np.add(GERMANY, (130, -15)), "y x v", "EPSG:32654"),
        ((GERMANY - (10, 51)) * (40, 15), "x y v", "EPSG:3857"),
        (GERMANY - (10, 51), "x y v", "+proj=utm +zone=31 +datum=WGS84"),
        (np.vstack([GERMANY[1:], (1050, 4900)]), "lon lat v", "EPSG:25832"),
    ],
)
def test_degrees_are_refused_under_a_projected_crs(command, tmp_path, start, places, names, system):
    np.savetxt("in.csv", np.column_stack([places, VALUES]), header=names, comments="")
    status, _, errors = command(*start.split(), "--crs", system)
    assert status == 2 and "in degrees" in errors and "--planar" in errors and not (tmp_path / "out.tif").exists()


def test_a_files_own_crs_is_held_against_its_numbers(run, command):
    quick = ("out.csv", "--method", "idw", "--neighbors", 4, "--cell", 2)
    save_features("projected.geojson", GERMANY, "EPSG:25832")
    samples = vkc.geo.read_samples("projected.geojson")
    assert samples.in_degrees and "look like longitude and latitude" in samples.notes[0]
    save_features("plain.geojson", GERMANY - (6, 47), None)
    for arguments in (("projected.geojson", *quick), ("plain.geojson", *quick, "--crs", 25832)):
        status, _, errors = command("interpolate", *arguments)
        assert status == 2 and "in degrees" in errors
        assert run(*arguments, "--planar")[0]["crs"] == "EPSG:25832"
    assert run("projected.geojson", *quick, "--crs", 4326, "--planar")[0]["warnings"] == []


@pytest.mark.parametrize(
    ("places", "system", "is_far"),
    [
        (POINTS[:, :2], "EPSG:25832", False),
        (POINTS[:, :2] + (250_000, 0), "EPSG:25832", False),
        (POINTS[:, :2] + (1e6, 0), "EPSG:2193", False),
        (POINTS[:, :2] - (0, 7e6), "EPSG:3413", False),
        (POINTS[:, :2] + (2e6, -5e6), "EPSG:3832", False),
        (POINTS[:, :2] % 80, "+proj=tmerc +lat_0=50 +lon_0=9", False),
        (POINTS[:, :2] % 80, "EPSG:25832", True),
        (POINTS[:, 1::-1], "EPSG:25832", True),
        (POINTS[:, :2], "EPSG:28992", True),
    ],
)
def test_coordinates_outside_the_area_of_use_get_a_note(places, system, is_far):
    save("in.csv", np.column_stack([places, VALUES]))
    samples = vkc.geo.read_samples("in.csv", crs=system)
    assert not samples.in_degrees and ["area of use" in note for note in samples.notes] == [True] * is_far


def test_targets_in_degrees_beside_projected_samples(run, command):
    save("degrees.csv", [[9.5, 51, 1], [10, 52, 3]])
    given = ("in.csv", "out.csv", "--value", "v", "--method", "idw", "--crs", 25832, "--targets", "degrees.csv")
    status, _, errors = command("interpolate", *given)
    assert status == 2 and "degrees.csv: seems to have longitude and latitude" in errors
    assert "check the CRS" in run(*given, "--planar")[0]["warnings"][0]


def test_far_targets_get_a_warning(run):
    save("in.csv", [[0, 0, 1], [30, 40, 2]])
    save("far.csv", [[130, 20, 0], [np.nan, 0, 0], [-500, 0, 0]])
    save("mixed.csv", [[130, 20, 0], [70, 0, 0]])
    given = ("in.csv", "out.csv", "--method", "idw")
    assert "far.csv: every target is 100 or more" in run(*given, "--targets", "far.csv")[2]
    assert "--bounds: every target is 60 or more" in run(*given, "--bounds", "0,100,50,200", "--cell", 50)[2]
    assert run(*given, "--targets", "mixed.csv")[0]["warnings"] == []
    assert run(*given, "--cell", 1000)[0]["warnings"] == []


def test_a_mean_outside_the_values_gets_a_warning(run):
    save("in.csv", np.c_[POINTS[:, :2], np.exp(6 + VALUES)])
    given = ("in.csv", "out.csv", "--log", "--cell", 500, "--mean")
    (note,) = run(*given, 470)[0]["warnings"]
    assert "470 is outside the range of ln_v" in note and f"{6 + VALUES.mean():g}" in note
    assert run(*given, 6)[0]["warnings"] == []


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--drift linear", "determine the drift; take more --neighbors, or all, or leave out --drift"),
        ("--drift linear --radius 1", "in reach; check --radius"),
        ("--min-neighbors 64", "in reach; check --min-neighbors"),
        ("--missing 10", "no target has all its coordinates"),
    ],
)
def test_an_empty_result_names_its_cause(run, options, advice):
    holes = [(x, y, z / 4 + 0.1) for x, y in ((0, 0), (100, 0), (0, 100)) for z in range(20)]
    save("in.csv", np.c_[holes, VALUES[:60]], "x y z v")
    save("at.csv", [[10, 10, 2]], "x y z")
    near = () if "min-" in options else ("--neighbors", 8)
    report, *_ = run("in.csv", "out.csv", "--z", "z", "--targets", "at.csv", *near, *options.split())
    (note,) = (each for each in report["warnings"] if each.startswith("every estimate is empty"))
    assert note.endswith(advice)


def test_degrees_need_consent(run, command):
    np.savetxt("in.csv", np.c_[POINTS[:, :2] % 1000 / 500 + (5.5, 51), VALUES], header="lon lat v", comments="")
    status, _, errors = command("interpolate", "in.csv", "out.csv")
    assert status == 2 and "project the samples" in errors and "--planar" in errors
    vkc.geo.Variogram("spherical", 1, 0.5, 0.1).save("degrees.json")
    assert run("in.csv", "out.csv", "--planar", "--cell", 0.5, "--model", "degrees.json")[0]["warnings"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out.asc", "expected one of .tif"),
        ("no/out.csv", "does not exist"),
        ("in.csv", "named twice"),
        ("out.tif --z depth", "two axes"),
        ("out.csv --cell 0.0001", "has room for"),
        ("out.csv --cell 1e-300", "has room for"),
        ("out.csv --cell 1,2,3", "each of the 2 axes"),
        ("out.csv --bounds 0,9,5,1", "XMIN,YMIN,XMAX,YMAX"),
        ("out.csv --neighbors 65", "1 to 64, or all"),
        ("out.csv --model sperical", "nearest: spherical"),
        ("out.csv --model none.json", "no such file"),
        ("out.csv --model model.json --subset 50", "--subset: is for fitting"),
        ("out.csv --power 3", "goes with --method idw"),
        ("out.csv --method idw --mean 0", "goes with --method kriging"),
        ("out.csv --mean 1 --drift linear", "cannot go with --mean"),
        ("out.csv --external depth", "needs --targets"),
        ("out.csv --targets in.csv --cell 5", "is for a grid"),
        ("out.csv --crs Amersfoort", "no known CRS"),
        ("out.csv --crs 4326", "coordinates of in.csv are not"),
        ("out.csv --model model.json --drift quadratic --neighbors 3", "in.csv: the drift has 6 terms"),
        ("out.csv --radius nan", "--radius"),
    ],
)
def test_bad_usage_gets_one_line_and_no_file(command, tmp_path, arguments, cause):
    status, output, errors = command("interpolate", "in.csv", *arguments.split(), "--value", "v")
    assert (status, output) == (2, "") and cause in errors.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model.json"]


def test_too_many_samples_for_all_are_refused_before_the_fit(command, tmp_path, monkeypatch):
    monkeypatch.delattr("vkcompute.cli._kriging.fitted")
    np.savetxt(tmp_path / "many.xyz", np.random.default_rng(0).random((20_001, 3)))
    status, _, errors = command("interpolate", tmp_path / "many.xyz", tmp_path / "out.csv", "--neighbors", "all")
    assert status == 2 and "at most 20,000, got 20,001" in errors
