import numpy as np

from vkcompute import mesh
from vkcompute.mesh import _fields


def test_the_order_of_marking_changes_nothing(device, as_a_gpu, monkeypatch):
    points = np.vstack([np.random.default_rng(0).random((900, 3)), [np.nan] * 3])
    expected = mesh.distance_field(points, 24, 0.1, device=device)
    monkeypatch.setattr(_fields, "_CACHED_BYTES", 0)
    assert np.array_equal(mesh.distance_field(points, 24, 0.1, device=device), expected)
