"""The answers of gstat, KT3D and KT3D_H2O."""

import functools

import numpy as np
import pytest
from geo.textbook import kriged

from vkcompute import geo
from vkcompute.geo import Variogram

pytestmark = pytest.mark.filterwarnings("error")
MODEL = Variogram("spherical", partial_sill=0.59, range=874, nugget=0.04)


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True, deletechars="")


@pytest.fixture(scope="module")
def meuse(data):
    samples, grid = (table(data / f"geo/meuse/{name}.csv") for name in ("meuse", "meuse_grid"))
    return np.c_[samples["x"], samples["y"]], np.log(samples["zinc"]), np.c_[grid["x"], grid["y"]], samples, grid


def assert_answer(found, estimate, variance, values, share=1e-4):
    np.testing.assert_allclose(found.estimate, estimate, atol=share * values.std(), rtol=0)
    if variance is not None:
        np.testing.assert_allclose(found.variance, variance, atol=share * values.var(), rtol=0)


KRIGINGS = {
    "a/ok": (MODEL, {}),
    "a/ok_n12": (MODEL, {"neighbors": 12}),
    "a/ok_r400_min4_max16": (MODEL, {"neighbors": 16, "radius": 400, "min_neighbors": 4}),
    "a/uk_lin": (MODEL, {"drift": "linear"}),
    "a/uk_lin_n24": (MODEL, {"drift": "linear", "neighbors": 24}),
    "a/ked": (MODEL, {}),
    "a/sk": (MODEL, {"mean": 5.9}),
    "b/exp": (Variogram.from_gstat(0.59, "Exp", 300, 0.04), {}),
    "b/gau": (Variogram.from_gstat(0.59, "Gau", 400, 0.04), {}),
    "b/aniso": (Variogram.from_gstat(0.59, "Sph", 1200, 0.04, anis=(30, 0.5)), {}),
    "b/pow": (Variogram.from_gstat(0.02, "Pow", 0.5, 0.04), {}),
    "b/nested": (Variogram("spherical", 0.2, 300, 0.04) + Variogram("spherical", 0.39, 1000), {}),
    "b/block": (MODEL, {"block": 40}),
}


def assert_as_gstat(krige, share, data, meuse, name):
    """On Meuse in UTM, but for the few targets whose last neighbour is a tie."""
    (model, options), (points, values, targets, samples, grid) = KRIGINGS[name], meuse
    if name == "a/ked":
        options = {"external": (np.sqrt(samples["dist"]), np.sqrt(grid["dist"]))}
    answers, far = table(data / f"geo/meuse/gstat_kriging_{name[0]}.csv"), np.array([400_000.25, 5_000_000.5])
    estimate, variance = answers[f"{name[2:]}_pred"], answers[f"{name[2:]}_var"]
    found = np.array(krige(points + far, values, targets + far, model, **options))
    distances = np.sort(np.linalg.norm(targets[:, None] - points, axis=2))
    untied = distances[:, options.get("neighbors", 1) - 1] < distances[:, options.get("neighbors", 1)] + (
        "neighbors" not in options
    )
    assert (~untied).sum() <= 3
    assert_answer(geo.Estimates(*found[:, untied]), estimate[untied], variance[untied], values, share)


@pytest.mark.parametrize("name", KRIGINGS)
def test_meuse_in_utm(either_precision, data, meuse, name):
    assert_as_gstat(functools.partial(geo.krige, device=either_precision), 1e-4, data, meuse, name)


@pytest.mark.parametrize("name", KRIGINGS)
def test_the_reference_on_meuse(data, meuse, name):
    assert_as_gstat(kriged, 1e-7, data, meuse, name)


def test_the_reference_with_three_angles(data):
    samples = np.loadtxt(data / "geo/pykrige/test3d_data.txt", skiprows=1)
    answer = np.loadtxt(data / "geo/pykrige/gstat_3d_aniso.csv", delimiter=",", skiprows=1)
    model = Variogram("spherical", 20, 15, 1, angles=(30, 20, 10), ratios=(0.6, 0.3))
    found = geo.Estimates(*kriged(samples[:, :3], samples[:, 3], answer[:, :3], model))
    assert_answer(found, answer[:, 3], answer[:, 4], samples[:, 3], 1e-7)


def test_cross_validation(either_precision, data, meuse):
    answers, found = (
        table(data / "geo/meuse/gstat_loo_cv.csv"),
        geo.cross_validate(*meuse[:2], MODEL, device=either_precision),
    )
    assert_answer(found, answers["var1.pred"], answers["var1.var"], meuse[1])
    np.testing.assert_allclose(found.residual, answers["residual"], atol=1e-4)
    assert found.rmse == pytest.approx(0.389171, abs=1e-6)


def test_idw(device, data, meuse):
    answers, zinc = table(data / "geo/meuse/gstat_idw_zinc.csv"), meuse[3]["zinc"]
    np.testing.assert_allclose(geo.idw(meuse[0], zinc, meuse[2], device=device), answers["idw2"], rtol=1e-5)
    assert (
        np.abs(geo.idw(meuse[0], zinc, meuse[2], neighbors=12, device=device) / answers["idw2_n12"] - 1) > 1e-5
    ).sum() <= 1  # a tie


@pytest.mark.parametrize("azimuth", [None, 0, 45, 90, 135])
def test_empirical_variograms(device, data, meuse, azimuth):
    answers = table(data / f"geo/meuse/gstat_variogram_logzinc{'' if azimuth is None else '_dir'}.csv")
    answers = answers if azimuth is None else answers[answers["dir.hor"] == azimuth]
    found = geo.empirical_variogram(*meuse[:2], azimuth=azimuth, device=device)
    assert found.pairs.tolist() == answers["np"].tolist()
    np.testing.assert_allclose([found.distance, found.gamma], [answers["dist"], answers["gamma"]], rtol=2e-6)


def test_the_fit(meuse):
    model = geo.fit_variogram(geo.empirical_variogram(*meuse[:2]))
    assert model.kind == "spherical"
    assert (model.nugget, model.partial_sill, model.range) == pytest.approx(
        (0.05066243, 0.59060780, 897.0209), rel=1e-4
    )


@pytest.mark.parametrize("neighbors", [None, 64])
@pytest.mark.parametrize(("number", "drift"), [(1, None), (2, "linear")])
def test_kt3d_h2o(either_precision, data, number, drift, neighbors):
    samples = np.loadtxt(data / "geo/pykrige/test_data.txt")
    answer = np.array(
        " ".join((data / f"geo/pykrige/test{number}_answer.asc").read_text().splitlines()[7:-2]).split(), float
    )
    model, grid = (
        Variogram.from_pykrige("exponential", [500, 3000, 0]),
        geo.Grid((1067275, 241459), (50, 25), (100, 100)),
    )
    found = geo.krige(samples[:, :2], samples[:, 2], grid, model, neighbors, drift, device=either_precision)
    assert_answer(found, answer.reshape(100, 100)[::-1].T, None, samples[:, 2], 1e-3)


@pytest.mark.parametrize("neighbors", [None, 64])
def test_three_dimensions(either_precision, data, neighbors):
    samples, answer = (
        np.loadtxt(data / "geo/pykrige/test3d_data.txt", skiprows=1),
        np.loadtxt(data / "geo/pykrige/test3d_answer.txt"),
    )
    given, options = (samples[:, :3], samples[:, 3]), {"neighbors": neighbors, "device": either_precision}
    found = geo.krige(*given, geo.Grid(0, 1, (10, 10, 10)), Variogram.from_pykrige("linear", [1, 0.1]), **options)
    np.testing.assert_allclose([each.T.ravel() for each in found], answer.T, atol=1e-3)
    answer = np.loadtxt(data / "geo/pykrige/gstat_3d_aniso.csv", delimiter=",", skiprows=1)
    found = geo.krige(
        *given, answer[:, :3], Variogram("spherical", 20, 15, 1, angles=(30, 20, 10), ratios=(0.6, 0.3)), **options
    )
    assert_answer(found, answer[:, 3], answer[:, 4], samples[:, 3])


def test_walker_lake(device, data):
    samples = np.loadtxt(data / "geo/walker/walker.dat", skiprows=8)
    truth = np.loadtxt(data / "geo/walker/walker_exhaustive_V.csv.gz", delimiter=",", skiprows=1)
    found = geo.krige(
        samples[:, 1:3],
        samples[:, 3],
        truth[:, :2],
        Variogram("spherical", 70209.79, 35.081, 22140.38),
        24,
        device=device,
    )
    assert np.sqrt(np.mean((found.estimate - truth[:, 2]) ** 2)) == pytest.approx(
        146.29, abs=0.02
    )  # the lattice has ties
