import numpy as np

from vkcompute import mesh


def test_the_order_of_marking_changes_nothing(device, as_a_gpu, only_form, launched):
    points = np.vstack([np.random.default_rng(0).random((900, 3)), [np.nan] * 3])
    expected = mesh.distance_field(points, 24, 0.1, device=device)
    assert "primitives/gather" not in launched
    only_form("mesh/distance_band", "sorting", CACHED_BYTES=0)
    assert np.array_equal(mesh.distance_field(points, 24, 0.1, device=device), expected)
    assert "primitives/gather" in launched
