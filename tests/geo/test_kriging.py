"""What kriging makes of hard and untidy input."""

import functools
import warnings

import numpy as np
import pytest
from geo.textbook import kriged
from scipy.spatial import KDTree

import vkcompute as vkc
from vkcompute import geo
from vkcompute.geo import DataWarning, Variogram, _global
from vkcompute.geo._system import System

pytestmark = pytest.mark.filterwarnings("error::vkcompute.geo.DataWarning")
MODEL = Variogram("spherical", 1, 300, 0.1)
UTM = np.array([512_000.0, 4_180_000.0, 300.0])


def survey(count=200, targets=100, axes=2, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.random((count, axes)) * 1000
    values = np.sin(points[:, 0] / 90) + np.cos(points[:, 1] / 70) + rng.normal(0, 0.3, count)
    return points + UTM[:axes], values, rng.random((targets, axes)) * 1000 + UTM[:axes]


def assert_within(found, expected, values, share=1e-4):
    np.testing.assert_allclose(found[0], expected[0], atol=share * values.std(), rtol=0)
    np.testing.assert_allclose(found[1], expected[1], atol=share * values.var(), rtol=2e-3)


@pytest.mark.parametrize("kind", Variogram.KINDS)
@pytest.mark.parametrize("neighbors", [12, None])
def test_each_model(either_precision, either_form, kind, neighbors):
    given, model = (
        survey(40),
        Variogram(kind, 1, 300, 0.1, exponent=1.3 if kind == "power" else None, angles=20, ratios=0.6),
    )
    assert_within(
        geo.krige(*given, model, neighbors, device=either_precision), kriged(*given, model, neighbors), given[1]
    )


@pytest.mark.parametrize(
    ("k", "axes", "options"),
    [
        (1, 2, {}),
        (1, 2, {"mean": 0.3}),
        (12, 2, {"mean": 0.3, "block": 50}),
        (18, 2, {"drift": "quadratic"}),
        (64, 3, {"drift": "quadratic", "block": 80}),
    ],
)
def test_neighbourhoods_and_all_samples_agree_with_the_textbook(device, either_form, k, axes, options):
    points, values, targets = survey(axes=axes)
    assert_within(
        geo.krige(points, values, targets, MODEL, k, block_points=2, device=device, **options),
        kriged(points, values, targets, MODEL, k, block_points=2, **options),
        values,
    )
    found = geo.krige(points[:k], values[:k], targets, MODEL, block_points=2, device=device, **options)
    assert_within(found, kriged(points[:k], values[:k], targets, MODEL, k, block_points=2, **options), values)


@pytest.mark.parametrize("kind", ["exponential", "power", "hole"])
@pytest.mark.parametrize("neighbors", [12, None])
def test_the_most_structures_over_the_finest_block(either_precision, either_form, kind, neighbors):
    points, values, targets = survey(12, 5, axes=3)
    parts = [Variogram(kind, 0.1, 300 + 50 * i, 0.02, exponent=1.3 if kind == "power" else None) for i in range(8)]
    model = sum(parts[1:], parts[0])
    found = geo.krige(points, values, targets, model, neighbors, block=80, block_points=8, device=either_precision)
    assert_within(found, kriged(points, values, targets, model, 12, block=80, block_points=8), values)


@pytest.mark.parametrize(("sizes", "count"), [(None, 2), ((80, 30), 2), ((80, 30), 7), ((80, 30, 5), 5)])
def test_the_mean_within_a_block_is_that_of_all_its_pairs(sizes, count):
    model = Variogram("exponential", 1, 60, 0.1, angles=20, ratios=0.6) + Variogram("spherical", 0.5, 40)
    system = System.of(model, None, None, 0, sizes, count, len(sizes) if sizes else 2, "test")
    assert system.within_block == pytest.approx(system.to_target(system.offsets).mean(), rel=1e-12)


@functools.cache
def doubtful(seed):
    """Close pairs, a smooth model and little nugget, with the answers from 12 neighbours and from all."""
    rng, (points, values, targets) = np.random.default_rng(seed), survey(60, 200, seed=seed)
    points[:20] = points[20:40] + rng.normal(size=(20, 2)) * 10.0 ** rng.uniform(-4, 1)
    kind, nugget = ["spherical", "gaussian", "power", "exponential"][seed % 4], [0, 1e-5, 1e-3][seed % 3]
    model, drift = (
        Variogram(kind, 1, 10 ** rng.uniform(2, 3.5), nugget, exponent=1.8 if kind == "power" else None),
        rng.choice([None, "linear"]),
    )
    distances = KDTree(points).query(targets, [12, 13])[0]
    targets = targets[distances[:, 1] > distances[:, 0] * 1.000001]  # or float32 takes them for a tie
    answers = {neighbors: kriged(points, values, targets, model, neighbors, drift) for neighbors in (12, None)}
    return points, values, targets, model, drift, answers


@pytest.mark.parametrize("seed", range(12))
def test_nothing_doubtful_passes(either_precision, either_form, seed):
    """Each estimate is right or, with a warning, left empty."""
    points, values, targets, model, drift, answers = doubtful(seed)
    for neighbors, expected in answers.items():
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = geo.krige(points, values, targets, model, neighbors, drift, device=either_precision)
        solved = np.isfinite(found.estimate) & np.isfinite(expected[0])
        assert_within(
            [each[solved] for each in found],
            [each[solved] for each in expected],
            values,
            1e-4 if model.nugget else 1e-3,
        )
        assert not (found.variance < 0).any() and (
            solved.all() or any("left empty" in str(each.message) for each in caught)
        )


def test_a_variance_of_several_sills_is_doubted_by_the_tolerance(device, either_form):
    """The samples lie nearly on a line. Their values are equal, so rounding cannot move the estimate."""
    points = np.array([[6.89, -0.44], [-0.19, 7.19], [-0.29, 7.27], [-1.2, 7.25], [7.38, -1.42], [-0.97, 7.55]])
    given = points, np.ones(6), np.zeros((1, 2)), Variogram("spherical", 0.9, 1500, 0.1), 6, "linear"
    with pytest.warns(DataWarning, match="1 were solved again"):
        found = geo.krige(*given, device=device)
    assert found.variance == pytest.approx(kriged(*given)[1], abs=1e-9) and found.variance > 5


def test_a_huge_variance_far_outside_is_not_doubted(device, either_form):
    points, _, targets = survey(12)
    given = points, np.ones(12), targets + 50_000, MODEL, 12, "linear"
    found = geo.krige(*given, device=device)
    assert found.variance == pytest.approx(kriged(*given)[1], rel=1e-5) and found.variance.min() > 1000


def test_a_large_global_job_goes_through_float32(device, either_form, monkeypatch):
    given = survey(300)
    expected = geo.krige(*given, MODEL, drift="linear", device=device)
    monkeypatch.setattr(_global, "_LARGE_JOB", 0)
    found = geo.krige(*given, MODEL, drift="linear", device=device)
    assert_within(found, expected, given[1])
    assert not np.array_equal(found.estimate, expected.estimate)
    for nugget in (1e-3, 1e-5):  # too hard for float32's estimates, and then for its variances too
        smooth = Variogram("gaussian", 1, 200) + Variogram("spherical", nugget, 1)
        assert_within(geo.krige(*given, smooth, device=device), kriged(*given, smooth), given[1], 3e-5)


def test_many_targets_at_once(either_precision, either_form):
    given = survey(130, 9000)
    found = geo.krige(*given, MODEL, device=either_precision)
    assert_within(found, kriged(*given, MODEL), given[1])


def test_small_devices(device, reopened):
    given, small = survey(300, 3000), reopened(device, binding_bytes=1 << 16)
    for neighbors in (12, None):
        assert_within(
            geo.krige(*given, MODEL, neighbors, device=small),
            geo.krige(*given, MODEL, neighbors, device=device),
            given[1],
        )


@pytest.mark.parametrize("neighbors", [12, None])
def test_exact_at_the_samples_and_empty_at_nan(device, either_form, neighbors):
    points, values, _ = survey()
    estimate, variance = geo.krige(points, values, np.vstack([points, [np.nan, 0]]), MODEL, neighbors, device=device)
    assert np.array_equal(estimate, [*values, np.nan], equal_nan=True) and np.array_equal(
        variance, [0] * 200 + [np.nan], equal_nan=True
    )


@pytest.mark.parametrize("options", [{}, {"neighbors": 8, "chunks": 1}, {"neighbors": 8}], ids=str)
def test_twins_are_merged_in_the_first_call_though_another_sample_is_missing(device, reopened, options):
    rng = np.random.default_rng(0)
    points, values = rng.random((50, 2)) * 100, rng.random(50)
    points[1], values[:2], values[5] = points[0], (10, 20), np.nan
    with pytest.warns(DataWarning, match="1 of 50 samples had a missing value"):
        estimate, _ = geo.krige(
            points, values, points[:1], geo.Variogram("exponential", 1, 30), device=reopened(device), **options
        )
        assert np.asarray(estimate)[0] == pytest.approx(15, abs=1e-3)


def test_missing_values_and_repeats_are_counted_in_one_warning(device):
    points, values, targets = survey()
    untidy = (
        np.vstack([points, points[:2], targets[:4], [np.nan, 0]]),
        np.array([*values, *values[:2] + 2, np.nan, 1e31, -999, None, 5]),
    )
    with pytest.warns(DataWarning, match="5 of 207 samples had a missing value.*2 samples lay on others") as caught:
        found = geo.krige(*untidy, targets, MODEL, 12, missing=-999, device=device)
    assert len(caught) == 1 and caught[0].filename == __file__
    values[:2] += 1
    assert_within(found, geo.krige(points, values, targets, MODEL, 12, device=device), values, 1e-6)
    with pytest.warns(DataWarning):
        left_out = geo.cross_validate(*untidy, MODEL, 12, missing=-999, device=device)
    assert np.isnan(left_out.estimate[202:]).all() and np.array_equal(left_out.estimate[200:202], left_out.estimate[:2])


@pytest.mark.parametrize("neighbors", [12, None])
def test_samples_on_a_line_cannot_bear_a_drift(either_precision, neighbors):
    line = UTM[:2] + np.linspace(0, 1000, 30)[:, None] * [0.6, 0.8]
    with pytest.warns(DataWarning, match="100 are singular and were left empty"):
        found = geo.krige(line, np.arange(30), survey()[2], MODEL, neighbors, "linear", device=either_precision)
    assert np.isnan(found).all()


@pytest.mark.parametrize("neighbors", [39, None])
@pytest.mark.parametrize("options", [{}, {"mean": 0.2}, {"drift": "linear", "external": np.cos(np.arange(40))}])
def test_cross_validation_leaves_each_out(either_precision, neighbors, options):
    points, values, _ = survey(40)
    found = geo.cross_validate(points, values, MODEL, neighbors, device=either_precision, **options)
    if "external" in options:
        options = options | {"external": (options["external"][1:], options["external"][:1])}
    assert_within(
        (found.estimate[:1], found.variance[:1]),
        geo.krige(points[1:], values[1:], points[:1], MODEL, **options),
        values,
    )


def test_units_change_nothing(device):
    points, values, targets = survey()
    expected = geo.krige(points, values, targets, MODEL, 12, "linear", device=device)
    for length, size in ((1e-12, 1e-20), (1e9, 1e20)):
        model = Variogram("spherical", size**2, 300 * length, 0.1 * size**2)
        found = geo.krige(points * length, (values + 1e4) * size, targets * length, model, 12, "linear", device=device)
        assert_within((found.estimate / size - 1e4, found.variance / size**2), expected, values)


@pytest.mark.parametrize("neighbors", [12, None])
def test_results_stay_on_the_device(device, neighbors):
    points, values, targets = survey()
    found = geo.krige(points, values, device.array(targets.reshape(10, 10, 2)), MODEL, neighbors)
    assert all(isinstance(each, vkc.Array) and (each.shape, each.dtype) == ((10, 10), "f4") for each in found)
    expected = kriged(points, values, targets, MODEL, neighbors)
    assert_within([each.numpy().ravel() for each in found], expected, values)


@pytest.mark.parametrize("neighbors", [32, None])
def test_a_drift_in_a_thin_seam(neighbors):
    points, _, targets = survey(60, 20, 3)
    points, targets = ((each - UTM) * [5, 5, 0.005] for each in (points, targets))
    with warnings.catch_warnings(action="ignore"):
        found = geo.krige(points, points[:, 2] ** 2 + points[:, 0] / 1000, targets, MODEL, neighbors, "quadratic")
    np.testing.assert_allclose(found.estimate, targets[:, 2] ** 2 + targets[:, 0] / 1000, atol=1e-3)


def test_a_drift_from_one_inclined_hole_is_called_out():
    hole = (UTM + np.arange(40)[:, None] * np.array([0.3141, 0.2718, -0.9])).round(2)
    with pytest.warns(DataWarning) as caught:
        geo.krige(hole, survey(40)[1], hole[:5] + np.array([30, -20, 0]), MODEL, 24, "linear")
    assert "far outside the samples" in str(caught[-1].message) and "drill hole" in str(caught[-1].message)


def test_a_code_that_float32_rounded():
    points, values, targets = survey()
    coded, drift = (
        np.r_[-999.9, values[1:]].astype("f4"),
        (np.cos(points[:, 0]), np.r_[-999.9, np.zeros(99)].astype("f4")),
    )
    with pytest.warns(DataWarning, match="1 of 200 samples had a missing value"):
        estimate, _ = geo.krige(
            points, coded, np.r_[targets[:99], [[1e31, 0]]], MODEL, 12, external=drift, missing=[np.nan, -999.9]
        )
    assert np.flatnonzero(np.isnan(estimate)).tolist() == [0, 99] and np.nanmin(estimate) > -4


def test_values_that_are_nearly_all_alike():
    points, _, targets = survey(9000)
    values = np.full(9000, 0.1)
    assert np.isfinite(geo.krige(points[:50], values[:50], targets, MODEL, mean=0)).all()
    values[1] = 800
    found = geo.empirical_variogram(points, values, 1, 2000)
    assert found.gamma == pytest.approx([values.var(ddof=1)], rel=1e-5)


@pytest.mark.parametrize(("low", "high"), [((-10, 35), (30, 65)), ((37, -123), (38, -122)), ((240, 37), (241, 38))])
def test_degrees(low, high):
    with pytest.warns(DataWarning, match="longitude and latitude.*project them"):
        geo.idw(np.random.default_rng(0).uniform(low, high, (20, 2)), np.arange(20), low)


def test_a_gaussian_model_without_a_nugget():
    points, values, targets = survey(20)
    with pytest.warns(DataWarning, match="Gaussian model without a nugget .* add a nugget"):
        geo.krige(points, values, targets, Variogram("gaussian", 1, 100), 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"points": np.ones(200)}, r"shape \(N, 2\) or \(N, 3\)"),
        ({"values": np.ones(3)}, "one for each of 200"),
        ({"values": ["a"] * 200}, "expected real numbers"),
        ({"values": np.full(200, np.nan)}, "none of the 200 samples"),
        ({"targets": np.ones((5, 3))}, "expected 2 coordinates each"),
        ({"model": "spherical"}, "expected a Variogram"),
        ({"model": Variogram("linear", 1), "mean": 0}, "a model with a sill"),
        ({"neighbors": 65}, "neighbors: expected 1 to 64"),
        ({"neighbors": 2, "drift": "linear"}, "3 terms"),
        ({"neighbors": 4, "min_neighbors": 5}, "min_neighbors: expected 1 to 4"),
        ({"radius": 100}, "a radius needs neighbors"),
        ({"drift": "cubic"}, "linear, quadratic"),
        ({"external": np.ones(200)}, "expected a pair"),
        ({"external": (np.ones(200), np.ones(7))}, r"expected shape \(100,\)"),
        ({"block": (1, -1)}, "sizes above 0"),
        (dict(zip(("points", "values"), survey(20_001), strict=False)), "at most 20,000.*give neighbors"),
    ],
)
def test_bad_calls(arguments, words):
    with pytest.raises(vkc.Error, match=words):
        geo.krige(**dict(zip(("points", "values", "targets"), survey(), strict=True)) | {"model": MODEL} | arguments)
