import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkcompute as vkc


@pytest.fixture
def samples(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.random((300, 2)) * 1000
    values = np.sin(points / 90).sum(axis=1) + rng.normal(size=300) / 3
    np.savetxt(tmp_path / "in.csv", np.column_stack([points, values]), delimiter=",", header="x,y,$\\v$", comments="")
    return tmp_path / "in.csv"


@pytest.fixture
def fit(command, tmp_path):
    def run(*arguments):
        status, *printed = command("variogram", *arguments, "--json", tmp_path / "a.json")
        assert status == 0, printed
        return json.loads((tmp_path / "a.json").read_text()), *printed

    return run


def test_meuse_gives_gstats_bins_and_fit(fit, data, tmp_path):
    folder, saved = data / "geo/meuse", tmp_path / "model.json"
    options = ("--value", "zinc", "--log", "--model", "spherical", "--save", saved)
    report, output, errors = fit(folder / "meuse.csv", *options)
    expected = np.genfromtxt(folder / "gstat_variogram_logzinc.csv", delimiter=",", names=True)
    for ours, theirs in (("pairs", "np"), ("distance", "dist"), ("gamma", "gamma")):
        assert_allclose([each[ours] for each in report["bins"]], expected[theirs], rtol=1e-4)
    model, distances = vkc.geo.Variogram.load(saved), np.array([50.0, 400, 1200])
    assert_allclose(model(distances), vkc.geo.Variogram("spherical", 0.5906078, 897.0209, 0.0506624)(distances), 2e-3)
    assert f"model: {model}" in output and "155 samples of ln_zinc" in output and "warning" not in errors


def test_directions_a_held_nugget_and_a_plot(fit, samples, tmp_path):
    options = ("--azimuth", 0, "--azimuth", 90, "--tolerance", 45, "--bins", 6, "--cutoff", 300, "--nugget", 0.125)
    report, output, _ = fit(samples, *options, "--plot", tmp_path / "a.svg", "--save", tmp_path / "m.json")
    north, east, whole = ([each["pairs"] for each in part["bins"]] for part in (*report["directions"], report))
    assert np.add(north, east).tolist() == whole and len(whole) == 6 and 250 < report["bins"][-1]["distance"] < 300
    assert vkc.geo.Variogram.load(tmp_path / "m.json")(1e-6) == pytest.approx(0.125, abs=1e-4)
    assert report["format"] == 1 and "azimuth 90, within 45 degrees" in output
    assert "azimuth 90" in (tmp_path / "a.svg").read_text()


def test_a_direction_without_pairs_leaves_the_rest(fit, tmp_path):
    np.savetxt(tmp_path / "in.csv", [(0, y, 2 * y) for y in range(6)], header="x y v", comments="")
    report, output, errors = fit(tmp_path / "in.csv", "--azimuth", 90, "--azimuth", 0, "--plot", tmp_path / "a.png")
    east, north = (each["bins"] for each in report["directions"])
    assert east == [] and north == report["bins"] and "widened to 3.333" in output
    assert_allclose([each["gamma"] for each in north], [2, 8, 18], rtol=1e-5)
    assert "no pair of samples lies along azimuth 90" in errors and len(report["warnings"]) == 1


def test_dips_follow_the_holes(fit, tmp_path):
    rows = [(0, 0, -at, at) for at in range(9)] + [(100 + at, 0, -at, 3 * at) for at in range(9)]
    np.savetxt(tmp_path / "in.csv", rows, header="x y z v", comments="")
    given = (tmp_path / "in.csv", "--z", "z", "--cutoff", 3.5)
    report, output, _ = fit(*given, "--dip", -90)
    (down,) = report["directions"]
    assert_allclose([each["gamma"] for each in down["bins"]], [0.5, 2, 4.5], rtol=1e-5)
    assert down["dip"] == -90 and "azimuth 0, dip -90, within 22.5" in output
    along, across = fit(*given, "--azimuth", 90, "--dip", -45, "--dip", 45)[0]["directions"]
    assert_allclose([each["gamma"] for each in along["bins"]], [4.5, 18], rtol=1e-5)
    assert across["bins"] == []


def test_a_subset_is_seeded_and_announced(fit, samples):
    (first, output, _), (second, *_) = (fit(samples, "--subset", 100) for _ in range(2))
    assert first["bins"] == second["bins"] and sum(each["pairs"] for each in first["bins"]) < 5000
    assert "a random 100 of the samples" in output and first["variogram_samples"] == 100


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--value", "zinc"), "expected one of x, y, $\\v$"),
        (("--model", "sperical"), "nearest: spherical"),
        (("--log",), "--log needs values above 0"),
        (("--cutoff", "0"), "--cutoff"),
        (("--cutoff", "0.001"), "within --cutoff 0.001 fill 0"),
        (("--tolerance", "10"), "goes with --azimuth or --dip"),
        (("--azimuth", "nan"), "--azimuth: expected a finite"),
        (("--dip", "-90"), "needs --z"),
        (("--z", "3", "--dip", "-91"), "expected -90 to 90"),
        (("--z", "3", "--dip", "-60"), "needs --azimuth"),
        (("--z", "3", *("--dip", "5") * 3, *("--azimuth", "0") * 2), "each of the 2 azimuths"),
        (("--plot", "a.doc"), "expected one of .png"),
        (("--save", "no/a.json"), "does not exist"),
        (("--save", "in.csv"), "named twice"),
    ],
)
def test_bad_usage_gets_one_line(command, samples, monkeypatch, options, cause):
    monkeypatch.chdir(samples.parent)
    status, output, errors = command("variogram", samples, *options)
    assert (status, output) == (2, "") and cause in errors.splitlines()[-1]
