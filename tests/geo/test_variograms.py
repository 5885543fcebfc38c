import json

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute import geo
from vkcompute.geo import Variogram

FORMAT_1 = """{"format": 1, "nugget": 0.5, "structures": [
 {"kind": "spherical", "partial_sill": 2.0, "range": 10.0, "exponent": null, "angles": [30, 0, 0], "ratios": [0.5, 1]},
 {"kind": "power", "partial_sill": 1.0, "range": 1.0, "exponent": 1.5, "angles": [0, 0, 0], "ratios": [1, 1]}]}"""
NESTED = Variogram("spherical", 2, 10, 0.5, angles=30, ratios=0.5) + Variogram("power", 1, exponent=1.5)


@pytest.mark.parametrize(
    ("model", "at_2"),
    [
        (Variogram("spherical", 2, 4, 1), 1 + 2 * (0.75 - 0.0625)),
        (Variogram("hole", 1, 4), 1 - 2 / np.pi),
        (Variogram.from_gstat(1, "Exp", 4), 1 - np.exp(-0.5)),
        (Variogram.from_gstat(1, "Gau", 4), 1 - np.exp(-0.25)),
        (Variogram.from_gstat(1, "Hol", 4), 1 - np.sin(0.5) / 0.5),
        (Variogram.from_gstat(3, "Lin"), 6),
        (Variogram.from_gstat(3, "Nug"), 3),
        (Variogram.from_pykrige("gaussian", [3, 4, 1]), 1 + 2 * (1 - np.exp(-49 / 16 * 0.25))),
        (Variogram.from_pykrige("exponential", {"psill": 3, "range": 4, "nugget": 1}), 1 + 3 * (1 - np.exp(-1.5))),
        (Variogram.from_pykrige("power", {"scale": 3, "exponent": 0.5, "nugget": 0}), 3 * 2**0.5),
    ],
)
def test_values(model, at_2):
    assert model([0, 2]) == pytest.approx([0, at_2])


def test_anisotropy():
    model = Variogram.from_pykrige("linear", [1, 0], anisotropy_scaling=4, anisotropy_angle=30)
    assert (model(1), model(1, azimuth=60), model(1, azimuth=150)) == pytest.approx((1, 1, 4))


def test_a_stored_model(tmp_path):
    (path := tmp_path / "model.json").write_text(FORMAT_1, "utf-8-sig")
    assert Variogram.load(path) == NESTED
    NESTED.save(path)
    assert json.loads(path.read_text()) == json.loads(FORMAT_1)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("]}]}", "", "not JSON"),
        ('"format": 1', '"format": 2', "of format 2"),
        ('"nugget": 0.5,', "", "expected the fields"),
        ('"nugget": 0.5,', '"nugget": 0.5, "nugget": 1,', "given twice"),
        ('"range": 10.0', '"rnge": 10.0', "rnge"),
        ("2.0", "-2.0", "no negative"),
    ],
)
def test_a_damaged_model(tmp_path, old, new, words):
    (path := tmp_path / "model.json").write_text(FORMAT_1.replace(old, new))
    with pytest.raises(vkc.FormatError, match=f"model.json.*{words}"):
        Variogram.load(path)


@pytest.mark.parametrize("kind", Variogram.KINDS)
@pytest.mark.parametrize("nugget", [None, 0.3])
def test_a_fit_finds_its_own_model(kind, nugget):
    model, h = Variogram(kind, 2, 40, 0.3, exponent=0.7 if kind == "power" else None), np.arange(2.0, 90, 4)
    empirical = geo.EmpiricalVariogram(h, model(h), np.full(len(h), 100))
    fitted = geo.fit_variogram(empirical, None if kind in Variogram.KINDS[:3] else kind, nugget=nugget)
    assert fitted.kind == kind and fitted(h) == pytest.approx(model(h), rel=1e-5)


def test_a_trend_is_not_taken_for_a_gaussian_model():
    h = np.arange(1.0, 16)
    assert geo.fit_variogram(geo.EmpiricalVariogram(h, h * h, np.full(15, 100))).kind != "gaussian"


def test_noise_is_all_nugget():
    rng = np.random.default_rng(0)
    with pytest.warns(geo.DataWarning, match="all nugget.*Try"):
        model = geo.fit_variogram(geo.empirical_variogram(rng.random((4000, 2)), rng.normal(size=4000)))
    assert model.nugget == pytest.approx(1, rel=0.1)


def test_a_direction_in_3d(device, either_form):
    points = np.indices((4, 5, 6)).reshape(3, -1).T
    down = geo.empirical_variogram(points, points @ [1, 10, 100], 2, 2, azimuth=0, dip=-90, device=device)
    assert (
        down.pairs.tolist() == [100, 80]
        and down.gamma == pytest.approx([5000, 20000])
        and down.distance == pytest.approx([1, 2])
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Variogram("sferical", 1, 1), "nearest: spherical"),
        (lambda: Variogram("spherical", 1), "needs a range"),
        (lambda: Variogram("power", 1, exponent=2), "below 2"),
        (lambda: Variogram("linear", 1, ratios=0), "above 0"),
        (lambda: Variogram("linear", 1, angles=(1, 2, 3, 4)), "3 finite numbers"),
        (lambda: Variogram.from_gstat(1, "Mat", 1), "Sph, Exp"),
        (lambda: Variogram.from_pykrige("hole-effect", [1, 1, 0]), "no counterpart"),
        (lambda: Variogram.from_pykrige("spherical", {"sill": 1}), "sill, range, nugget"),
        (lambda: geo.empirical_variogram([[0, 0], [9, 9]], [1, 2]), "no pair of samples"),
        (lambda: geo.fit_variogram(geo.empirical_variogram([[0, 0], [9, 9]], [1, 2], cutoff=20)), "at least 3 bins"),
        (lambda: geo.fit_variogram(geo.EmpiricalVariogram([1, 2, 3], [0, 0, 0], [1, 1, 1])), "all the same"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(vkc.Error, match=words):
        call()
