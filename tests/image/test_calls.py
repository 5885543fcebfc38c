"""What a call remembers, and how NumPy arrays travel."""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import vkcompute as vkc
from vkcompute.image import _reference, _run
from vkcompute.image.launch import MODES
from vkcompute.runtime import host_pool, strips
from vkcompute.runtime.array import Array
from vkcompute.runtime.backends.vulkan import physical, transfer
from vkcompute.runtime.plan import Plan

TAPS = np.array([[0.3, -0.1], [0.2, 0.4], [0.15, 0.05]])


def noise(shape, dtype="uint8"):
    return (np.random.default_rng(shape).random(shape) * (65536 if dtype == "uint16" else 256)).astype(dtype)


def assert_correlates(device, image, taps, mode="reflect", cval=0):
    result = vkc.image.correlate(image, taps, mode, cval, device=device)
    exact = _reference.stored(_reference.correlate(image, taps, mode, cval), image.dtype)
    assert_allclose(result, exact, **{"rtol": 1e-4} if image.dtype.kind == "f" else {"rtol": 0, "atol": 1})


@pytest.fixture
def plans(monkeypatch):
    made, make = [], Plan.of
    monkeypatch.setattr(Plan, "of", lambda *arguments: made.append(1) or make(*arguments))
    return made


@pytest.fixture
def card(reopened, monkeypatch):
    """With memory apart from the host's, and thin strips."""
    monkeypatch.setattr(physical.PhysicalDevice, "shares_memory", lambda self, type_: False)
    monkeypatch.setattr(host_pool, "SMALLEST", 1000)
    monkeypatch.setattr(host_pool, "_SLOWEST_WINDOW", 1)
    for name in ("_THROUGH_WINDOW", "_THROUGH_STAGING", "_FEWEST_BYTES"):
        monkeypatch.setattr(strips, name, 5000)
    device = reopened(vkc.device("vulkan"), "discrete")
    if not device._stream.host_pool.is_possible:
        pytest.skip("its driver cannot register the host's memory")
    return device


@pytest.mark.parametrize(
    ("dtype", "taps"),
    [
        ("uint8", TAPS),
        ("float32", np.abs(TAPS)),
        ("float32", np.abs(TAPS) * 2.0**40),
        ("uint8", np.outer([0.7, 0.3], [-0.2, 0.9, 0.3])),
        ("uint8", np.outer(np.full(300, 1 / 400), [0.2, 0.5, 0.3])),
        ("uint8", np.random.default_rng(0).random((60, 60)) / 2000),
        ("uint16", (TAPS - TAPS.mean()) * 1000),
    ],
    ids=["direct", "reviewed", "softfloat", "separable", "two passes", "fourier", "exact"],
)
def test_other_numbers_reuse_the_plan(one_device, plans, dtype, taps):
    image = noise((21, 31, 3), dtype)
    for call, (scale, cval) in enumerate([(1, 9), (0.9, 9), (0.9, 200), (0.7, 0)]):
        assert_correlates(
            one_device, image[::-1] if call % 2 else image, taps[:: (-1) ** call] * scale, "constant", cval
        )
    assert len(plans) == 1


def test_another_sigma_or_amount_reuses_the_plan(device, either_form, plans):
    image = noise((30, 41))
    for sigma in (0.51, 0.55, 0.6):
        expected = ndimage.gaussian_filter(image.astype(float), sigma)
        assert_allclose(vkc.image.gaussian(image, sigma, device=device), expected, atol=0.51)
    assert len(plans) == 1
    image = noise((30, 41), "uint16")
    detail = ndimage.correlate(image.astype(float), [[0.25, -1, 0.25], [-1, 3, -1], [0.25, -1, 0.25]])
    for amount in (0.31, 2.5, 3.5):
        expected = (image + amount * detail).clip(0, 65535)
        assert_allclose(vkc.image.sharpen(image, amount, device=device), expected, atol=1)
    assert len(plans) == 2


def test_the_method_follows_each_calls_numbers(one_device):
    deep, floats = noise((21, 31, 3), "uint16") // 4096 + 60000, noise((21, 31, 3), "float32") + 1
    for taps in (TAPS, (TAPS - TAPS.mean()) * 3000 + 0.1, TAPS / 2):
        assert_correlates(one_device, deep, taps)
    for taps in (np.full((2, 3), 1 / 6), np.full((2, 3), 1 / 7)):
        assert_correlates(one_device, deep, taps)
    for scale, cval in ((1, 1), (2.0**-130, 1), (1, 1), (2.0**20, 1e-42)):
        assert_correlates(
            one_device, floats * np.float32(1e10 if cval == 1 else 0), np.abs(TAPS) * scale, "constant", cval
        )
    floats[10, 10, 0] = np.nan
    for taps in (TAPS, np.where(TAPS < 0, 0, TAPS), TAPS):
        assert np.isnan(vkc.image.correlate(floats, taps, device=one_device)).sum() == np.count_nonzero(taps)


def test_taps_that_are_too_steep_are_refused_by_a_plan_that_served_others(one_device):
    image, taps = noise((21, 31, 3), "uint16"), TAPS - TAPS.mean()
    assert_correlates(one_device, image, taps * 1000)
    with pytest.raises(vkc.ArgumentError, match="correlate: taps: for a uint16 image their magnitudes may sum to"):
        vkc.image.correlate(image, taps * 1e20, device=one_device)
    assert_correlates(one_device, image, taps * 900)


def test_taps_that_change_in_place_are_seen(one_device):
    image, taps = noise((21, 31, 3)), TAPS.copy()
    for _ in range(2 * _run._SHARED_CALLS):
        assert_correlates(one_device, image, taps)
    taps[0, 0] = 0
    assert_correlates(one_device, image, taps)
    assert_correlates(one_device, image, TAPS)


def test_taps_that_recur_stay_on_the_device(card, monkeypatch):
    image = card.array(noise((21, 31, 3)))
    results = [vkc.image.correlate(image, TAPS) for _ in range(_run._SHARED_CALLS + 1)]
    monkeypatch.setattr(transfer.Transfers, "write", None)
    assert_array_equal(vkc.image.correlate(image, TAPS).numpy(), results[0].numpy())


def test_equal_arguments_of_another_type_are_still_refused(one_device):
    image = noise((9, 9))
    vkc.image.box(image, 1, device=one_device)
    for size in (1.0, True):
        with pytest.raises(vkc.ArgumentTypeError, match="size: expected an int"):
            vkc.image.box(image, size, device=one_device)


def test_strips_share_plans_and_come_back_behind_the_host(card, plans, monkeypatch):
    started, start = [], card._stream._backend.start_transfer
    monkeypatch.setattr(card._stream._backend, "start_transfer", lambda *given: started.append(1) or start(*given))
    image = noise((400, 50, 3))
    assert_correlates(card, image, TAPS)
    assert len(started) > 10 and len(plans) <= 4
    for mode in MODES:
        assert_correlates(card, image[::-1], TAPS, mode, 7)
    signal = noise((30_000,))
    expected = ndimage.correlate1d(signal.astype(float), [0.2, 0.5, 0.3], mode="wrap")
    assert_allclose(vkc.image.correlate(signal, [0.2, 0.5, 0.3], "wrap", device=card), expected, atol=0.51)


def test_a_host_array_is_not_staged(card, monkeypatch):
    image = card.host_array((400, 50, 3), "uint8")
    image[...] = noise(image.shape)
    monkeypatch.setattr(transfer.Transfers, "_reserve", None)
    assert_correlates(card, image, TAPS)


def test_results_are_their_own_when_the_pool_is_full_too(card):
    image = noise((400, 50, 3))
    card._stream.host_pool.most_bytes = 2 << 16
    results = [vkc.image.correlate(image, TAPS * scale, device=card) for scale in (1, 0.5, 0.25)]
    assert [card._stream.host_pool.holds(each) for each in results] == [True, True, False]
    for result, scale in zip(results, (1, 0.5, 0.25), strict=True):
        assert_allclose(result, _reference.correlate(image, TAPS * scale).clip(0, 255), atol=0.51)


def test_a_cpu_driver_copies_neither_the_image_nor_the_result(one_device, monkeypatch):
    if one_device.is_gpu or one_device.api != "vulkan" or not one_device._stream._backend.can_register:
        pytest.skip("it does not work in the host's memory")
    image = noise((700, 600, 3))
    monkeypatch.setattr(Array, "numpy", None)
    monkeypatch.setattr(
        Array, "_upload", lambda array, host, upload=Array._upload, **_: host.size < 10_000 and upload(array, host)
    )
    aligned = np.frombuffer(mmap.mmap(-1, image.size), np.uint8).reshape(image.shape)
    aligned[...] = image
    first, second = (vkc.image.correlate(aligned, taps, device=one_device) for taps in (TAPS, TAPS / 2))
    assert first.flags.writeable and not np.shares_memory(first, second)
    assert_allclose(first, _reference.correlate(image, TAPS).clip(0, 255), atol=0.51)
