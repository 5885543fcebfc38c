"""NaN, infinity, and scales near the ends of float32's range. The sizes of taps are those of test_filters.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from support import GPU_FORM

import vkcompute as vkc
from vkcompute.image import _reference, _run
from vkcompute.image.launch import MODES, Border
from vkcompute.image.taps import Taps

GPU_FORM_ON_LAVAPIPE = pytest.mark.slow(api="opencl", form=GPU_FORM)
LARGEST, DENORMAL = float(np.finfo(np.float32).max), 2.0**-149
ROUGH = np.random.default_rng(0).normal(size=(4, 6))
SOBEL = np.outer([1, 2, 1], [-1, 0, 1.0])


def noise(shape=(40, 60)):
    return np.random.default_rng(1).random(shape, np.float32)


def spotted(shape=(40, 60)):
    image, rng = noise(shape), np.random.default_rng(2)
    for value in (np.nan, np.inf, -np.inf):
        image.flat[rng.integers(image.size, size=image.size // 200 + 1)] = value
    return image


def assert_same(result, expected):
    """It also compares where NaN, +inf and -inf are."""
    assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


def assert_within_rounding(result, image, taps, mode="reflect", cval=0):
    """Of each result's own sum, however small that is beside the rest of the image."""
    exact = _reference.correlate(image, taps, mode, cval)
    allowed = 1e-6 * _reference.correlate(np.abs(image), np.abs(taps), mode, abs(cval)) + DENORMAL
    overflows = np.abs(exact) > LARGEST * (1 + 1e-9)
    assert_array_equal(result[overflows], np.copysign(np.inf, exact[overflows]))
    assert np.all((np.abs(result - exact) <= allowed)[~overflows])


@GPU_FORM_ON_LAVAPIPE
@pytest.mark.parametrize(
    "taps",
    [
        np.where(ROUGH > 0.3, 0, ROUGH),
        np.where(ROUGH > 0.3, 1e-17, ROUGH),
        np.where(ROUGH > 0.3, 1e-15, ROUGH),
        np.zeros((4, 6)),
        SOBEL,
        np.outer([0, 0, 1], [1, 0, 0.0]),
        np.outer([1, -2, 1], [-1, 3, 1.0]),
    ],
    ids=["zeros", "negligible", "small", "all zero", "sobel", "shift", "both signs"],
)
def test_what_is_not_finite_spreads_as_in_scipy(device, either_form, taps):
    borders = [(mode, 0) for mode in MODES] + [("constant", cval) for cval in (np.nan, np.inf, -np.inf)]
    for image in (spotted(), noise()):
        for mode, cval in borders:
            for name in ("correlate", "convolve"):
                expected = getattr(ndimage, name)(image, taps, mode=mode, cval=cval, origin=(1, -1))
                assert_same(getattr(vkc.image, name)(image, taps, mode, cval, (1, -1), device=device), expected)


@pytest.mark.parametrize("middle", [0, -0.5])
def test_an_infinite_constant_in_two_passes(one_device, middle):
    column, image = np.full(300, 0.01), noise((320, 9))
    column[150] = middle
    taps = np.outer(column, [1, 2])
    result = vkc.image.correlate(image, taps, "constant", np.inf, device=f"{one_device.id}@portable")
    assert_same(result, ndimage.correlate(image, taps, mode="constant", cval=np.inf))


@pytest.mark.parametrize(("sigma", "truncate"), [(1, 4), (0.2, 20), (0.05, 80), (1e-42, 4e42), ((0.2, 0), 20)])
def test_a_gaussians_faintest_taps_spread_as_in_scipy(device, sigma, truncate):
    for cval in (0, np.inf):
        expected = ndimage.gaussian_filter(spotted(), sigma, mode="constant", cval=cval, truncate=truncate)
        assert_same(vkc.image.gaussian(spotted(), sigma, "constant", cval, truncate=truncate, device=device), expected)


def test_sharpening_by_nothing_changes_nothing(one_device):
    assert_array_equal(vkc.image.sharpen(spotted(), 0), spotted())


def test_signals_follow_ndimage_and_fir_follows_lfilter(one_device):
    samples, taps = spotted((900,)), [0.5, 0, -0.25]
    assert_same(vkc.image.correlate(samples, taps), ndimage.correlate(samples, taps))
    assert_same(vkc.image.fir(samples, taps), signal.lfilter(taps, 1, samples))


@GPU_FORM_ON_LAVAPIPE
@pytest.mark.parametrize("taps", [ROUGH, SOBEL], ids=["direct", "separable"])
def test_any_scale_of_pixels_taps_and_constant(device, either_form, taps):
    for pixels, gain, cval in [
        (1e-42, 1, 0),
        (1e-37, 1e-3, 0),
        (1e-42, 1e8, 0),
        (1e-42, 1e37, 1e-50),
        (1e30, 1e-42, 0),
        (1e38, 1e-60, 1e38),
        (1e-19, 1e-17, 0),
        (3e38, 1, 0),
        (0, 1, 1e-42),
        (1, 1, 3e38),
    ]:
        image = (noise().astype(float) * pixels).astype(np.float32)
        result = vkc.image.correlate(image, taps * gain, "constant", cval, device=device)
        assert_within_rounding(result, image, taps * gain, "constant", cval)


def test_each_part_of_an_image_keeps_its_own_scale(device):
    image = (noise().astype(float) * np.repeat([1, 1e-42, 0, 3e38], 15)).astype(np.float32)
    bell = np.exp(-0.5 * np.arange(-4, 5) ** 2)
    assert_within_rounding(vkc.image.gaussian(image, 1, device=device), image, np.outer(bell, bell) / bell.sum() ** 2)
    assert_within_rounding(vkc.image.correlate(image, ROUGH, device=device), image, ROUGH)


def test_the_largest_float_does_not_overflow_on_the_way(device):
    image = np.full((40, 60), -LARGEST, np.float32)
    assert_allclose(vkc.image.gaussian(image, 1, device=device), image, rtol=1e-6)
    assert_array_equal(vkc.image.sharpen(image, 2, device=device), image)


def test_a_recording_suits_whatever_data_it_is_run_on(device):
    resident = device.zeros((40, 60))
    with device.record() as steps:
        result = vkc.image.correlate(resident, SOBEL)
    for image, scale in ((spotted(), 1), (noise() * np.float32(1e-39), 1e-39), (noise(), 1)):
        resident[...] = image
        steps.run()
        assert_same(result.numpy() / np.float64(scale), ndimage.correlate(image.astype(float), SOBEL) / scale)


def test_in_pieces_and_in_several_launches(one_device, reopened, monkeypatch):
    monkeypatch.setitem(_run.filter_piece.constants, "SOFTFLOAT_PRODUCTS", 1000)
    small = reopened(one_device, binding_bytes=3000)
    for mode in ("wrap", "mirror"):
        assert_same(
            vkc.image.correlate(spotted(), SOBEL, mode, device=small), ndimage.correlate(spotted(), SOBEL, mode=mode)
        )


@pytest.mark.parametrize("scale", [1, 1e-42, 1e-300, 1e300, 1e-315])
def test_float64_keeps_its_precision_and_range(device, scale):
    image = np.random.default_rng(0).normal(size=(20, 30, 2)) * scale
    image[3, 4], image[10, 20] = (np.nan, np.inf), (-np.inf, 0)
    taps = np.where(ROUGH > 0.3, 0, ROUGH)
    result = _run.filtered("", Taps.of(taps, (2, 3)), Border("constant", scale), image, device)
    expected = ndimage.correlate(image, taps[..., None], mode="constant", cval=scale)
    assert_allclose(result, expected, rtol=0, atol=max(4e-15 * scale, 1e-322))


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("sharpen", (1e42,), "amount: .* less than 1e30"),
        ("gaussian", (10**400,), "sigma: .* float64 can hold"),
        ("correlate", ([[1e42]],), "taps: .* float32 can hold"),
        ("box", (3, "constant", 1e42), "cval: .* float32 can hold"),
    ],
)
def test_what_is_too_large_is_refused(name, arguments, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        getattr(vkc.image, name)(noise(), *arguments)
