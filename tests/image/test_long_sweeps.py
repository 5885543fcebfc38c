import os

import numpy as np
import pytest
from scipy import signal

import vkcompute as vkc
from vkcompute.image import _reference


def test_wide_taps_down_a_tall_strip_stay_within_lavapipes_turns(device, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # for the tallest strips
    rng = np.random.default_rng(0)
    image, taps = rng.integers(256, size=(512, 1024), dtype=np.uint8), rng.random((2, 500)) / 500
    expected = signal.fftconvolve(np.pad(image, ((1, 0), (250, 249)), "symmetric") * 1.0, taps[::-1, ::-1], "valid")
    assert np.abs(vkc.image.correlate(image, taps, device=device) - expected).max() <= 1


@pytest.mark.slow(api="opencl")
@pytest.mark.parametrize("shape", [(16384, 1), (2048, 8)])
def test_tall_taps_on_a_few_rows_stay_within_lavapipes_turns(device, as_a_gpu, shape):
    rng = np.random.default_rng(0)
    image, taps = rng.random((3, 9, 4), np.float32), rng.random(shape) / np.prod(shape)
    result = vkc.image.correlate(image, taps, device=device)
    np.testing.assert_allclose(result, _reference.correlate(image, taps), rtol=1e-5)


@pytest.mark.parametrize("shape", [(128, 128), (27, 28)])
def test_results_that_are_made_again_stay_within_lavapipes_turns(one_device, shape):
    rng = np.random.default_rng(0)
    image, taps = rng.random((12, 19), np.float32) * np.float32(1e-39), rng.random(shape)
    result = vkc.image.correlate(image, taps, device=f"{one_device.id}@portable")
    np.testing.assert_allclose(result, _reference.correlate(image, taps), rtol=1e-6)
