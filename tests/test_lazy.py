"""Dask's arrays, on its own threads."""

import pickle

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.geo import interpolator
from vkcompute.mesh import _shapes

da = pytest.importorskip("dask.array")
MODEL = vkc.geo.Variogram("spherical", partial_sill=1, range=40, nugget=0.1)
POINTS, VALUES = np.random.default_rng(0).random((60, 2)) * 100, np.random.default_rng(1).random(60)
GRID = vkc.geo.Grid((0.1, 0.2), 3.3, (31, 23))


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
@pytest.mark.parametrize("shape, chunks", [((41, 30, 3), (16, 11, 1)), ((23, 3), (2, 1)), ((100,), 33)])
def test_filters(mode, shape, chunks):
    rng = np.random.default_rng(0)
    image, taps = rng.random(shape, np.float32), rng.random((9, 8)[: len(shape)])
    lazy = vkc.image.convolve(da.from_array(image, chunks), taps, mode, 0.5, origin=1, device=vkc.device())
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, shape, np.float32)
    expected = vkc.image.convolve(image, taps, mode, 0.5, origin=1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(lazy)).compute(), expected, rtol=2e-6)


def test_two_filters_of_one_array_stay_apart():
    image = np.random.default_rng(0).integers(256, size=(30, 2), dtype=np.uint8)
    lazy = da.from_array(image, 12)
    calls = (
        lambda x: vkc.image.fir(x, [0.5, 0.5]),
        lambda x: vkc.image.fir(x, [0.25, 0.75]),
        lambda x: vkc.image.box(x, 1),
    )
    np.testing.assert_array_equal(da.compute(*(call(lazy) for call in calls)), [call(image) for call in calls])


def test_mistakes_are_found_before_anything_is_computed():
    lazy = da.zeros((9, 9), dtype=np.float64)
    with pytest.raises(vkc.ArgumentTypeError, match="got float64"):
        vkc.image.box(lazy, 3)
    with pytest.raises(vkc.ArgumentError, match="compute_chunk_sizes"):
        vkc.image.box(lazy[lazy[:, 0] > 0].astype("f4"), 3)
    with pytest.raises(vkc.ArgumentError, match=r"chunks: \(1, 2, 3\) does not suit"):
        vkc.geo.idw(POINTS, VALUES, GRID, chunks=(1, 2, 3))


@pytest.mark.parametrize("options", [{}, {"closed": True}, {"closed": True, "inside": "below", "origin": 5e6}])
@pytest.mark.parametrize("chunks", [1, (7, 5, 4), ((9, 0, 8), 6, 5)])
def test_marching_cubes(options, chunks):
    volume = _shapes.terraces((17, 6, 5), 0)
    one, lazy = (vkc.mesh.marching_cubes(each, 0.5, **options) for each in (volume, da.from_array(volume, chunks)))
    for name in ("vertices", "faces", "normals"):
        np.testing.assert_array_equal(getattr(lazy, name), getattr(one, name), strict=True)


@pytest.mark.parametrize("neighbors", [8, None])
def test_a_lazy_grid_prepares_its_samples_once(neighbors, monkeypatch):
    external = POINTS[:, 0], GRID.points()[..., 0]
    expected, made, real = (
        vkc.geo.krige(POINTS, VALUES, GRID, MODEL, neighbors, external=external),
        [],
        interpolator.SampleSet,
    )
    monkeypatch.setattr(interpolator, "SampleSet", lambda *arguments: made.append(1) or real(*arguments))
    lazy = vkc.geo.krige(POINTS, VALUES, GRID, MODEL, neighbors, external=external, chunks=10)
    assert (lazy.estimate.numblocks, made) == ((4, 3), [])
    np.testing.assert_allclose(da.compute(*lazy), expected, atol=1e-9)
    assert made == [1]


@pytest.mark.parametrize("targets, chunks", [(da.from_array(GRID.points(), (9, 9, 1)), None), (GRID.points(), "auto")])
def test_lazy_targets(targets, chunks):
    for interpolate in (vkc.geo.idw, vkc.geo.adaptive_idw):
        lazy = pickle.loads(pickle.dumps(interpolate(POINTS, VALUES, targets, chunks=chunks)))
        np.testing.assert_allclose(lazy.compute(), interpolate(POINTS, VALUES, GRID), atol=1e-9)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((POINTS.T, VALUES, GRID), "points: expected shape"),
        ((POINTS, VALUES[:5], GRID), "one for each of 60 points"),
        ((POINTS, VALUES, da.zeros((9, 3))), "expected 2 coordinates each"),
        ((POINTS, VALUES, 1.0), "expected 2 coordinates each"),
    ],
)
def test_wrong_shapes_are_found_before_anything_is_interpolated(given, cause):
    with pytest.raises(vkc.ArgumentError, match=cause):
        vkc.geo.idw(*given, chunks=9)


def test_a_lazy_grid_keeps_the_samples_as_they_were():
    reused = VALUES.copy()
    lazy = (
        vkc.geo.idw(POINTS, reused, GRID, chunks=20),
        vkc.geo.idw(vkc.device().array(POINTS), reused, GRID, chunks=20),
    )
    reused[:] = 0
    np.testing.assert_allclose(da.compute(*lazy), [vkc.geo.idw(POINTS, VALUES, GRID)] * 2, atol=1e-9)


def test_what_is_masked_stays_empty():
    targets = np.ma.masked_greater(GRID.points(), 90)
    external = POINTS[:, 0], np.ma.masked_less(GRID.points()[..., 0], 10)
    one, lazy = (vkc.geo.krige(POINTS, VALUES, targets, MODEL, 8, external=external, chunks=c) for c in (None, 20))
    assert np.isnan(one.estimate[[0, -1]]).all()
    np.testing.assert_allclose(da.compute(*lazy), one, atol=1e-9)
