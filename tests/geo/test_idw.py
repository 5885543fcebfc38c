import numpy as np
import pytest
from scipy.spatial.distance import cdist

import vkcompute as vkc
from vkcompute import geo

RNG = np.random.default_rng(0)
POINTS, VALUES, TARGETS = (
    RNG.random((300, 2)) * 100 + [5e5, 4e6],
    RNG.normal(1000, 1, 300),
    RNG.random((90, 2)) * 140 + [5e5, 4e6],
)


@pytest.mark.parametrize("power", [0, 0.5, 2, 30])
@pytest.mark.parametrize(("neighbors", "radius", "fewest"), [(None, None, 1), (None, 20, 3), (12, None, 1), (12, 9, 3)])
def test_against_numpy(device, power, neighbors, radius, fewest):
    distances = cdist(TARGETS, POINTS)
    used = (distances <= (radius or np.inf)) & (distances <= np.sort(distances)[:, (neighbors or 300) - 1, None])
    weights = used * distances**-power
    expected = np.where(used.sum(1) >= fewest, weights @ VALUES / (weights.sum(1) + 1e-300), np.nan)
    found = geo.idw(POINTS, VALUES, TARGETS, power, neighbors, radius=radius, min_neighbors=fewest, device=device)
    np.testing.assert_allclose(found, expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("method", [geo.idw, geo.adaptive_idw])
@pytest.mark.parametrize("neighbors", [None, 12])
def test_exact_at_a_sample(device, method, neighbors):
    assert np.array_equal(method(POINTS, VALUES, POINTS, neighbors=neighbors, device=device), VALUES)


@pytest.mark.parametrize("method", [geo.idw, geo.adaptive_idw])
@pytest.mark.parametrize("which", range(3))
def test_any_input_on_a_device_chooses_it(device, method, which):
    given = [POINTS, VALUES, TARGETS]
    given[which] = device.array(given[which])
    found = method(*given)
    assert isinstance(found, np.ndarray) if which == 1 else found.device is device
    np.testing.assert_allclose(found, method(POINTS, VALUES, TARGETS), rtol=2e-7)


def test_more_samples_than_one_launch_takes(device):
    points = np.random.default_rng(1).random((40_000, 3))
    weights = cdist(targets := points[:5] + 0.01, points) ** -2.0
    np.testing.assert_allclose(
        geo.idw(points, points[:, 0], targets, device=device), weights @ points[:, 0] / weights.sum(1), atol=1e-6
    )


@pytest.mark.parametrize(("ratio", "power"), [(0.2, 1), (1, 3), (2 / 3, 1.75), (2.5, 5)])
def test_the_adaptive_power(device, ratio, power):
    """The nearest sample is 1 away, so R is 1 over the expected distance. R = 2/3 gives a membership of 1/4."""
    found = geo.adaptive_idw([[1, 0], [-2, 0]], [0, 1], [0, 0], (1, 2, 3, 4, 5), k=1, area=8 / ratio**2, device=device)
    assert found == pytest.approx(1 / (1 + 2**power), rel=1e-5)


def test_a_grid_is_indexed_by_x_and_then_y():
    grid = geo.Grid.covering([[12, 3], [38, 20], [np.nan, 0], [1e31, 0]], 10)
    assert grid == geo.Grid((15, 5), 10, (3, 2)) and grid.points()[2, 1].tolist() == [35, 15]
    assert geo.idw([[15, 5], [35, 15]], [1, 2], grid, neighbors=1).tolist() == [[1, 1], [1, 2], [2, 2]]
    assert geo.idw(POINTS, VALUES, np.zeros((0, 2))).shape == (0,)


def test_thinning_in_pieces(device, reopened):
    points = np.random.default_rng(0).integers(0, 50, (20_000, 3)) * [1, 1, 0.5] * (np.arange(20_000) % 2)[:, None] + [
        5e5,
        4e6,
        0,
    ]
    points[1] = np.nan
    kept = geo.thin(points, 10, device=device)
    assert len(kept) == 25 and kept[0] == 0 and (points[kept, 2] == 0).all()
    assert np.array_equal(geo.thin(points, 10, device=reopened(device, binding_bytes=1 << 14)), kept)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: geo.idw(POINTS, VALUES, TARGETS, -1), "power: expected 0 to 100"),
        (lambda: geo.adaptive_idw(POINTS, VALUES, TARGETS, (1, 2)), "5 finite numbers"),
        (lambda: geo.adaptive_idw([[0, 0], [1, 0]], [1, 2], TARGETS), "give area"),
        (lambda: geo.Grid.covering(POINTS, 1e-4), "take larger ones"),
        (lambda: geo.Grid((0, 0), 0, (2, 2)), "sizes above 0"),
        (lambda: geo.thin(POINTS, 1), r"shape \(N, 3\)"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(vkc.Error, match=words):
        call()
