import os

import numpy as np
from scipy import signal

import vkcompute as vkc


def test_wide_taps_down_a_tall_strip_stay_within_lavapipes_turns(device, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # for the tallest strips
    rng = np.random.default_rng(0)
    image, taps = rng.integers(256, size=(512, 1024), dtype=np.uint8), rng.random((2, 500)) / 500
    expected = signal.fftconvolve(np.pad(image, ((1, 0), (250, 249)), "symmetric") * 1.0, taps[::-1, ::-1], "valid")
    assert np.abs(vkc.image.correlate(image, taps, device=device) - expected).max() <= 1
