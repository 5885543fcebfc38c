import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy import ndimage

import vkcompute as vkc
from vkcompute.formats.images import io as image_files


@pytest.fixture
def filtered(command, tmp_path):
    def run(pixels, *options):
        Image.fromarray(pixels).save(tmp_path / "in.png")
        assert command("filter", tmp_path / "in.png", tmp_path / "out.png", *options)[:2] == (0, "")
        return np.asarray(Image.open(tmp_path / "out.png"))

    return run


def noise(channels):
    return np.random.default_rng(0).integers(256, size=(20, 30, channels), dtype=np.uint8)


def test_every_test_image(command, data, tmp_path, one_device):
    paths = sorted(path for path in (data / "images").iterdir() if path.suffix in (".png", ".jpg"))
    assert len(paths) >= 15
    for path in paths:
        assert command("filter", path, tmp_path / "out.png", "--box", 3, "--device", one_device.id)[0] == 0
        source, result = image_files.read(path), image_files.read(tmp_path / "out.png")
        if path.suffix == ".jpg":
            pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        else:
            pixels = source.pixels
            assert (result.profile, result.png_chunks) == (source.profile, source.png_chunks)
        weights = pixels[..., -1:].astype(float) if source.has_alpha else np.ones((*pixels.shape[:2], 1))
        mean = ndimage.correlate(weights, np.full((3, 3, 1), 1 / 9))
        expected = ndimage.correlate(pixels * weights, np.full((3, 3, 1), 1 / 9)) / np.maximum(mean, 1e-9)
        if source.has_alpha:
            expected[..., -1:] = mean
        assert result.pixels.dtype == pixels.dtype
        assert_allclose(result.pixels, expected, rtol=0, atol=0.55, err_msg=path.name)


def test_jpeg_keeps_cmyk_and_drops_the_rotation_that_it_applied(command, data, tmp_path):
    for name in ("pil_sample_cmyk.jpg", "Landscape_6.jpg"):
        assert command("filter", data / "images" / name, tmp_path / name, "--box", 1)[0] == 0
        source, result = ImageOps.exif_transpose(Image.open(data / "images" / name)), Image.open(tmp_path / name)
        assert (result.mode, result.size, result.getexif().get(274)) == (source.mode, source.size, None)
        assert np.abs(np.asarray(result, float) - np.asarray(source)).mean() < 2


def test_filters_go_in_the_order_given(filtered, tmp_path):
    (tmp_path / "taps.txt").write_text("1 0 0\n0 0 0\n0 0 3\n")
    image = vkc.image
    expected = image.sharpen(
        image.box(image.highpass(image.sharpen(noise(3), 0.5, "wrap"), "wrap"), 3, "wrap"), 0.5, "wrap"
    )
    expected = image.gaussian(image.correlate(expected, np.diag([0.25, 0, 0.75]), "wrap"), 0.25, "wrap")
    options = ["--sharpen", "--highpass", "--box=3", "--sharpen", "--taps", tmp_path / "taps.txt", "--gaussian", 0.25]
    assert_array_equal(filtered(noise(3), *options, "--amount", 0.5, "--normalize", "--mode", "wrap"), expected)


def test_each_sharpen_has_its_amount(filtered):
    expected = vkc.image.sharpen(vkc.image.sharpen(noise(3), 0.25), 2)
    assert_array_equal(filtered(noise(3), "--sharpen", "--amount", 0.25, "--sharpen", "--amount", 2), expected)


@pytest.mark.parametrize("option", ["--box=3", "--sharpen"])
def test_a_transparent_pixels_colour_never_shows(filtered, option):
    pixels = np.full((20, 30, 4), (0, 255, 0, 0), np.uint8)
    pixels[5:15, 5:15] = 200, 0, 50, 255
    result = filtered(pixels, option)
    assert np.unique(result[result[..., 3] > 0][:, :3], axis=0).tolist() == [[200, 0, 50]]


@pytest.mark.parametrize("taps", ["1 0 0\n0 -1 0\n0 0 0", "0.1 0 0\n0 0.3 0\n0 0 0", "0 -1 0\n-1 5 -1\n0 -1 0"])
def test_an_opaque_image_stays_opaque_with_the_colours_of_rgb(filtered, tmp_path, taps):
    (tmp_path / "taps.txt").write_text(taps)
    result = filtered(np.dstack([noise(3), np.full((20, 30), 255, np.uint8)]), "--taps", tmp_path / "taps.txt")
    assert_array_equal(result[..., 3], 255)
    assert_allclose(result[..., :3].astype(int), filtered(noise(3), "--taps", tmp_path / "taps.txt"), rtol=0, atol=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.png out.png", "at least one filter"),
        ("in.png out.png --box 0", "--box: expected 1 to 4095"),
        ("in.png out.png --box three", "--box"),
        ("in.png out.png --gaussian -1", "--gaussian"),
        ("in.png out.png --box 3 --amount 2", "--sharpen"),
        ("in.png out.png --sharpen --amount 1 --amount 2", "one for each --sharpen"),
        ("in.png out.pgm --box 3", "colour"),
        ("in.png out.png --box 3 --mode edge", "expected one of reflect"),
        ("in.png out.png --box 3 --device vulkan:9", "no device 'vulkan:9'"),
        ("in.png out.png --taps none.txt", "none.txt: no such file"),
        ("none.png out.png --box 3", "none.png: no such file"),
        ("out.png in.png --box 3", "not an image"),
        ("in.png none/out.png --box 3", "does not exist"),
    ],
)
def test_bad_usage_changes_no_file(command, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noise(3)).save("in.png")
    (tmp_path / "out.png").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = command("filter", *arguments.split())
    assert status == 2
    assert words in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left"), 2)])
def test_a_write_that_stops_leaves_the_old_file(command, tmp_path, monkeypatch, failure, status):
    def stop(file, chunks):
        file.write(b"half")
        raise failure

    Image.fromarray(noise(3)).save(tmp_path / "a.png")
    monkeypatch.setattr("png.write_chunks", stop)
    assert command("filter", tmp_path / "a.png", tmp_path / "a.png", "--box", 3)[0] == status
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
    assert_array_equal(Image.open(tmp_path / "a.png"), noise(3))
