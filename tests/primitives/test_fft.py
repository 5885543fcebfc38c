import numpy as np
import pytest

import vkcompute as vkc
from vkcompute import primitives
from vkcompute.primitives import fourier


def error(result, expected):
    assert (result.dtype, result.shape) == (np.complex64, expected.shape)
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1,), None),
        ((8192,), None),
        ((32, 48, 5), None),
        ((7, 256, 3), 1),
        ((3, 37, 2), (-2, 0)),
        ((4, 1), 1),
        ((4093,), 0),
    ],
)
def test_against_numpy(device, shape, axes):
    rng = np.random.default_rng(0)
    grid, listed = rng.normal(size=shape) + 1j * rng.normal(size=shape), None if axes is None else np.ravel(axes)
    assert error(primitives.fft(grid, axes, device=device), np.fft.fftn(grid, axes=listed)) < 1e-6
    assert error(primitives.ifft(grid, axes, device=device), np.fft.ifftn(grid, axes=listed)) < 1e-6
    assert error(primitives.fft(grid.real, axes, device=device), np.fft.fftn(grid.real, axes=listed)) < 1e-6


@pytest.mark.parametrize(
    ("shape", "axis"), [((17, 256), 1), ((256, 19), 0), ((2, 8192), 1), ((3, 240, 2), 1), ((1280, 5), 0)]
)
def test_two_factors_in_a_pass(device, as_a_gpu, shape, axis):
    rng = np.random.default_rng(0)
    grid = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    assert error(primitives.fft(grid, axis, device=device), np.fft.fft(grid, axis=axis)) < 1e-6
    assert error(primitives.ifft(grid, axis, device=device), np.fft.ifft(grid, axis=axis)) < 1e-6


def test_there_and_back_on_the_device(device):
    grid = np.random.default_rng(0).random((48, 32), "f4")
    with device.record() as steps:
        back = primitives.ifft(primitives.fft(device.array(grid)))
    steps.run()
    assert error(back.numpy(), grid) < 1e-6


@pytest.mark.parametrize(
    ("axes", "words"), [(2, "expected -2 to 1, got 2"), ((0, -2), "at most once"), ("x", "an int")]
)
def test_bad_axes(axes, words):
    with pytest.raises(vkc.Error, match=words):
        primitives.fft(np.ones((2, 2)), axes)


@pytest.mark.parametrize("shape", [(32, 8), (23,)], ids=["by radices", "by a chirp"])
def test_only_a_grid_that_may_need_scaling_is_searched_for_its_peak(device, either_form, monkeypatch, shape):
    searches, search = [], fourier.largest_magnitude
    monkeypatch.setattr(fourier, "largest_magnitude", lambda floats: searches.append(1) or search(floats))
    ordinary = np.random.default_rng(0).random(shape, "f4") + 1
    lone = np.zeros(shape, "f4")
    lone.flat[-2] = 1
    for grid, expected in ((ordinary, 0), (ordinary * 2**-100, 1), (ordinary + lone * 2**100, 1), (0 * lone, 1)):
        searches.clear()
        exact = np.fft.fftn(grid.astype("f8"))
        assert np.abs(primitives.fft(device.array(grid)).numpy() - exact).max() <= 1e-5 * np.abs(exact).max()
        assert len(searches) == expected
