"""Results and inputs resize in place as ordinary NumPy arrays do, in whatever memory a device has used them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc
from vkcompute.base import owning
from vkcompute.operations import handed_over
from vkcompute.runtime import shared_memory

HOST = np.arange(1 << 19, dtype="u4")  # 2 MiB


def test_a_pooled_result_grows_and_shrinks(with_a_bus):
    array, pool = with_a_bus.array(HOST), with_a_bus._stream.host_pool
    result = array.numpy()
    assert pool.holds(result) and result.flags.owndata and result.base is None
    result.resize(HOST.size // 2)
    assert pool.holds(result)
    assert_array_equal(array[1 : result.size + 1].numpy(out=result), HOST[1 : result.size + 1])
    result.resize(2 * HOST.size)
    assert not pool.holds(result)
    array.fill(7).numpy()
    assert_array_equal(result[: HOST.size // 2], HOST[1 : HOST.size // 2 + 1])
    assert not result[HOST.size // 2 :].any()
    assert_array_equal(with_a_bus.array(result).numpy(), result)
    del result
    with_a_bus.trim()
    assert pool.nbytes() == 0


def test_a_dropped_download_does_not_write_into_an_array_that_has_grown(with_a_bus):
    array, out = with_a_bus.array(HOST), with_a_bus.host_array(HOST.size, "u4")
    for _ in range(20):
        array = array.copy()
    array.download(out)
    out.resize(2 * HOST.size)
    out.fill(7)
    with_a_bus.synchronize()
    assert (out == 7).all()


def test_a_result_that_was_handed_over_grows_after_its_device_was_closed(device, reopened):
    device = reopened(device)
    result = handed_over(device.array(HOST))
    device.close()
    assert result.flags.owndata and result.base is None
    result.resize((2, HOST.size))
    assert_array_equal(result, [HOST, 0 * HOST])


def test_results_are_ordinary_arrays_with_an_unknown_numpy(device, reopened, monkeypatch):
    monkeypatch.setattr(owning, "_functions", lambda: None)
    device = reopened(device)
    for result in device.array(HOST).numpy(), handed_over(device.array(HOST)):
        assert result.flags.owndata and not device._stream.host_pool.holds(result)
        assert_array_equal(result, HOST)


TRIANGLE = np.eye(3, dtype="f4"), np.array([[0, 1, 2]], "i4")
CALLS = {  # of (N, 3) float32; each gives a result that has always owned its data
    "sort": lambda rows, on: vkc.primitives.sort(rows.ravel(), rows.ravel(), device=on)[1],
    "scan": lambda rows, on: vkc.primitives.scan(rows.ravel(), device=on),
    "knn": lambda rows, on: vkc.primitives.knn(rows, rows, 1, device=on).index,
    "transform": lambda rows, on: vkc.mesh.transform(rows, np.diag([2, 2, 2, 1]), device=on),
    "vertex_normals": lambda rows, on: vkc.mesh.vertex_normals(rows, TRIANGLE[1], device=on),
    "voxelize": lambda rows, on: vkc.mesh.voxelize(rows, 16, device=on).values,
    "distance_field": lambda rows, on: vkc.mesh.distance_field(rows, 16, device=on).values,
    "marching_cubes": lambda rows, on: vkc.mesh.marching_cubes(rows.reshape(16, 16, -1), 0, device=on).faces,
    "intersect": lambda rows, on: vkc.render.intersect(*TRIANGLE, rows, rows, device=on).distance.copy(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_calls_input_and_result_can_be_resized(one_device, monkeypatch, name):
    monkeypatch.setattr(shared_memory, "SMALLEST", 1024)
    rows = np.random.default_rng(0).uniform(-1, 1, (1024, 3)).astype("f4")
    result = CALLS[name](rows, one_device)
    expected = np.append(result, 0)
    rows.resize(5)
    result.resize(expected.size)
    assert_array_equal(result, expected)
