import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "u4", "f4", "i8", "f8", "?", "c8", "u1,f4"])
def test_arrays_come_back_as_they_went(device, dtype):
    for shape in [(), (0,), (3, 0), (1,), (7, 3), (1025,)]:
        host = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        back = device.array(host).numpy()
        assert (back.dtype, back.shape) == (host.dtype, shape)
        assert_array_equal(back, host)


@pytest.mark.parametrize("nbytes", [4096, 4097, (16 << 20) - 1, (80 << 20) + 3])
def test_transfers_of_every_size(device, nbytes):
    host = np.random.default_rng(0).integers(256, size=nbytes, dtype=np.uint8)
    assert np.array_equal(device.array(host).numpy(), host)


def test_strided_host_arrays(device):
    host = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    for view in (host.T, host[::-1, ::2], np.broadcast_to(host[0, 0], (3, 6))):
        assert_array_equal(device.array(view).numpy(), view)


def test_the_host_array_may_change_after_upload(device):
    host = np.ones(100_000, np.float32)
    array = device.array(host)
    host[:] = 2
    assert (array.numpy() == 1).all()


@pytest.mark.parametrize("size", [1, 3, 4, 1021])
def test_zeros_in_used_memory(device, size):
    device.array(np.full(size, 255, np.uint8)).free()
    assert not device.zeros(size, "uint8").numpy().any()


def test_views_share_memory(device):
    host = np.arange(60, dtype=np.int32).reshape(5, 4, 3)
    array = device.array(host)
    for index in (1, -1, slice(1, 3), (2, slice(1, None)), (4, 3, 2), slice(3, 3)):
        assert_array_equal(array[index].numpy(), host[index])
    array[1:3].reshape(-1)[2:5] = host[1:3].reshape(-1)[2:5] = [-1, -2, -3]
    assert_array_equal(array.view("uint8").numpy(), host.view("uint8"))


def test_overlapping_assignment(device):
    array = device.array(np.arange(1000, dtype=np.uint8))
    array[3:] = array[:-3]
    assert_array_equal(array.numpy()[3:], np.arange(997, dtype=np.uint8))


def test_copies_are_apart(device):
    array = device.array(np.ones(4, np.float32))
    twin = copy.deepcopy(array)
    array[...] = 0
    assert_array_equal(twin.numpy(), 1)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda d, a: a[:, 1.0:], IndexError, "slice indices must be integers"),
        (lambda d, a: a[4], IndexError, "out of bounds"),
        (lambda d, a: a[[0, 1]], IndexError, "ints and slices"),
        (lambda d, a: a.reshape(5), ValueError, "reshape"),
        (lambda d, a: a.__setitem__(0, 256), ValueError, "uint8 cannot hold 256"),
        (lambda d, a: a.__setitem__(0, np.zeros(3)), TypeError, "expected dtype uint8, got float64"),
        (lambda d, a: pickle.dumps(a), TypeError, "pickle its .numpy"),
        (lambda d, a: bool(a), TypeError, "neither true nor false"),
        (lambda d, a: d.empty(-1), ValueError, "negative"),
        (lambda d, a: d.empty(2.5), TypeError, "shape"),
        (lambda d, a: d.zeros(2, "float33"), TypeError, "dtype"),
        (lambda d, a: d.array(["a"]), TypeError, "expected numbers"),
        (lambda d, a: d.array(np.ma.masked_equal([1, 2], 1)), TypeError, "masked"),
        (lambda d, a: (a.free(), a.numpy()), RuntimeError, "free"),
    ],
)
def test_refusals(one_device, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(one_device, one_device.zeros((4, 3), "uint8"))
    assert isinstance(caught.value, vkc.Error)


def test_views_from_a_byte_offset_and_as_words(device):
    host = np.arange(70, dtype="u1")
    array = device.array(host)
    assert np.array_equal(array.view_at(6, (2, 3), "u2"), host[6:18].view("u2").reshape(2, 3))
    for start in (0, 3):
        assert np.array_equal(array[start:].words().view("u1")[: 70 - start], host[start:])
    for offset, shape in [(-4, 1), (68, 2), (0.5, 1), (71, 0)]:
        with pytest.raises((vkc.ArgumentError, vkc.ArgumentTypeError), match="view_at"):
            array.view_at(offset, shape, "u4")


def test_fill_sets_just_its_elements(device):
    array = device.zeros(9, "i4")
    assert array[2:5].fill(-7).shape == (3,) and array.numpy().tolist() == [0, 0, -7, -7, -7, 0, 0, 0, 0]
    assert np.isinf(device.empty(3).fill(np.inf)).all()
    for target, value in [(array, 0.5), (array, 2**31), (array, "1"), (device.zeros(4, "u1"), 1)]:
        with pytest.raises((vkc.ArgumentError, vkc.ArgumentTypeError), match="fill"):
            target.fill(value)


def test_a_download_into_the_callers_array(one_device):
    array, out = one_device.array(np.arange(4, dtype="f4")), np.zeros((2, 4), "f4")
    array.numpy(out=out[1])
    assert out.tolist() == [[0, 0, 0, 0], [0, 1, 2, 3]]
    for wrong in (out, out.reshape(-1)[::2], np.zeros(4), [0] * 4):
        with pytest.raises(vkc.ArgumentError, match="out: expected"):
            array.numpy(out=wrong)
