"""The ways that only many samples or targets take."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from vkcompute import geo
from vkcompute.geo import _tall


@pytest.mark.parametrize("axes", [2, 3])
def test_skipping_far_tiles_loses_no_pair(device, either_form, axes):
    rng = np.random.default_rng(axes)
    points = rng.integers(300, size=(4400, axes)) + 400 * rng.integers(2, size=(4400, 1))
    points = np.unique(np.vstack([points, np.full(axes, 90_000)]), axis=0)
    points, values = rng.permutation(points), rng.normal(size=len(points))
    bins = np.ceil(pdist(points) / 5 - 1e-9).astype(int)
    pairs, squares = (np.bincount(bins, each)[1:41] for each in (None, pdist(values[:, None]) ** 2))
    found = geo.empirical_variogram(points + 4e6, values, 40, 200, device=device)
    assert np.array_equal(found.pairs, pairs)
    np.testing.assert_allclose(found.gamma, squares / pairs / 2, rtol=1e-5)


def test_panels_that_gather_together(device, either_form, monkeypatch):
    rng = np.random.default_rng(0)
    points, values, targets = 100 * rng.random((400, 2)), rng.normal(size=400), 100 * rng.random((130, 2))
    model = geo.Variogram("spherical", partial_sill=1, range=30, nugget=0.1)
    expected = geo.krige(points, values, targets, model, device=device)
    monkeypatch.setattr(_tall.solve, "constants", _tall.solve.constants | {"MANY_ROWS": 256})
    found = geo.krige(points, values, targets, model, device=device)
    np.testing.assert_allclose([found.estimate, found.variance], [expected.estimate, expected.variance], atol=1e-5)
