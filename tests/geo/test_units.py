"""Coordinates, values, sills and ranges past the range of float32."""

import numpy as np
import pytest
from geo.textbook import kriged
from scipy.spatial.distance import cdist

import vkcompute as vkc
from vkcompute import geo
from vkcompute.geo import DataWarning, Variogram

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
POINTS, TARGETS = (RNG.integers(-500, 500, (count, 2)) * 1.0 for count in (60, 20))
POINTS[0], TARGETS = 0, TARGETS + np.array([0.25, 0.5])
VALUES = np.round(100 * np.sin(POINTS[:, 0] / 200) + RNG.normal(0, 30, 60))
MODEL = Variogram("spherical", 5000, 300, 900)
# Powers of two, which change no digit. 2**-140 is a denormal of float32, and 2**-700 has no square in float64.
UNITS = [("f4", -140, -140), ("f8", -80, -140), ("f8", -700, -400), ("f8", 85, 85)]


def in_units(dtype, length, size):
    return tuple(np.ldexp(each, to).astype(dtype) for each, to in ((POINTS, length), (VALUES, size), (TARGETS, length)))


def assert_kriged(found, expected, size=0):
    np.testing.assert_allclose(np.ldexp(found[0], -size), expected[0], atol=1e-4 * VALUES.std(), rtol=0)
    np.testing.assert_allclose(np.ldexp(found[1], -2 * size), expected[1], atol=1e-4 * VALUES.var(), rtol=1e-4)


@pytest.mark.parametrize(("dtype", "length", "size"), UNITS)
@pytest.mark.parametrize(("neighbors", "drift"), [(12, None), (18, "quadratic"), (None, "quadratic")])
@pytest.mark.filterwarnings("ignore:.*(solved again|far outside)")
def test_kriging(either_precision, dtype, length, size, neighbors, drift):
    model = Variogram("spherical", 5000 * 4.0**size, 300 * 2.0**length, 900 * 4.0**size)
    options = {"block": 40 * 2.0**length, "device": either_precision}
    found = geo.krige(*in_units(dtype, length, size), model, neighbors, drift, **options)
    assert_kriged(found, kriged(POINTS, VALUES, TARGETS, MODEL, neighbors, drift, block=40), size)


@pytest.mark.parametrize("neighbors", [12, None])
@pytest.mark.parametrize(("exponent", "length"), [(None, -80), (None, -700), (None, 85), (1.25, -80), (1.25, 80)])
def test_a_slope_per_unit_of_length(either_precision, neighbors, exponent, length):
    kind, slope = "power" if exponent else "linear", 10 * 2.0 ** (-length * (exponent or 1))
    model, usual = (Variogram(kind, each, nugget=900, exponent=exponent) for each in (slope, 10))
    found = geo.krige(*in_units("f8", length, 0), model, neighbors, device=either_precision)
    assert_kriged(found, kriged(POINTS, VALUES, TARGETS, usual, neighbors))


@pytest.mark.parametrize("neighbors", [12, None])
@pytest.mark.parametrize(
    "model",
    [
        MODEL + Variogram("exponential", 900, 1e-60, angles=30),
        MODEL + Variogram("gaussian", 900, 1e60),
        Variogram("spherical", 5000, 1e25, ratios=3e-23) + Variogram("exponential", 900, 500),
    ],
)
def test_ranges_out_of_proportion(either_precision, neighbors, model):
    found = geo.krige(POINTS, VALUES, TARGETS, model, neighbors, device=either_precision)
    assert_kriged(found, kriged(POINTS, VALUES, TARGETS, model, neighbors))


@pytest.mark.parametrize(("dtype", "length", "size"), [*UNITS, ("f8", 0, -700)])
@pytest.mark.parametrize("method", [geo.idw, geo.adaptive_idw])
@pytest.mark.parametrize("neighbors", [12, None])
def test_weighting(device, method, neighbors, dtype, length, size):
    found = method(*in_units(dtype, length, size), neighbors=neighbors, radius=400 * 2.0**length, device=device)
    expected = method(POINTS, VALUES, TARGETS, neighbors=neighbors, radius=400, device=device)
    np.testing.assert_allclose(np.ldexp(found, -size), expected, atol=1e-3)


def test_weighting_at_a_far_target_and_within_a_tiny_cluster(device):
    points, values = np.vstack([POINTS, -POINTS[1:], [3e-16, 0]]), np.r_[VALUES, VALUES[1:], 500] + 1000
    targets = np.array([[1e16, 0], [1e-16, 0]])
    weights = cdist(targets, points) ** -2.0
    found = geo.idw(points, values + points[:, 0] ** 2 / 1e3, targets, device=device)
    np.testing.assert_allclose(found, weights @ (values + points[:, 0] ** 2 / 1e3) / weights.sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "length", "size"), UNITS)
def test_variograms_and_their_fits(device, dtype, length, size):
    found = geo.empirical_variogram(*in_units(dtype, length, size)[:2], device=device)
    expected = geo.empirical_variogram(POINTS, VALUES, device=device)
    assert found.pairs.tolist() == expected.pairs.tolist()
    np.testing.assert_allclose(np.ldexp(found.distance, -length), expected.distance, rtol=1e-6)
    np.testing.assert_allclose(np.ldexp(found.gamma, -2 * size), expected.gamma, rtol=1e-6)
    for kind in ("exponential", "power", "linear"):
        fitted, usual = geo.fit_variogram(found, kind), geo.fit_variogram(expected, kind)
        np.testing.assert_allclose(np.ldexp(fitted(found.distance), -2 * size), usual(expected.distance), rtol=1e-4)


def test_the_error_of_tiny_values():
    found, usual = (geo.cross_validate(POINTS, np.ldexp(VALUES, size), MODEL, 12).rmse for size in (-700, 0))
    assert np.ldexp(found, 700) == pytest.approx(usual)


@pytest.mark.parametrize("heights", [[3e-200, 1e-200, 2e-200, 5], [100.002, 100.001, 100.003, -1e9], [-1, -3, -2, 0]])
def test_thinning_tells_all_heights_apart(device, heights):
    assert geo.thin(np.c_[[0, 0, 0, 9], np.zeros(4), heights], 1, device=device).tolist() == [1, 3]


def test_samples_too_near_to_tell_apart():
    with pytest.warns(DataWarning, match="9 of those lay only too near to tell apart"):
        geo.idw(np.vstack([POINTS[:10] * 1e-30, POINTS[10:]]), VALUES, TARGETS)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda device: geo.idw(POINTS * 1e-24, VALUES, TARGETS), "too far from samples"),
        (lambda device: geo.krige(POINTS, VALUES, TARGETS * 1e20, MODEL, 12), "too far from samples"),
        (lambda device: geo.idw(POINTS * 1e-310, VALUES, TARGETS), "too little to work with"),
        (lambda device: geo.idw(POINTS, VALUES * 0 + 1e200, TARGETS), r"1e\+30 or more in size"),
        (lambda device: geo.idw(POINTS, VALUES * 1e-42, device.array(TARGETS)), "values of about .* float32"),
        (lambda device: geo.krige(POINTS, VALUES, device.array(TARGETS), Variogram("linear", 1e40)), "variances of"),
        (lambda device: geo.krige(POINTS, VALUES, TARGETS, Variogram("spherical", 1e24, 1e26, 1)), "of its sill"),
        (lambda device: geo.krige(POINTS, VALUES, TARGETS, Variogram("spherical", 1e-320, 300)), "change the units"),
        (lambda device: geo.empirical_variogram(POINTS, VALUES * 1e-200), "too little to square"),
        (lambda device: geo.empirical_variogram(POINTS, VALUES, cutoff=1e60), "out of all proportion"),
    ],
)
def test_what_is_refused(one_device, call, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        call(one_device)
