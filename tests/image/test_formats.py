import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

import vkcompute as vkc
from vkcompute.formats.images import io as image_files
from vkcompute.formats.images.picture import Picture

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(channels, dtype="uint8"):
    return np.random.default_rng(0).integers(65536, size=(5, 7, channels)).astype(dtype)


def pypng_pixels(path):
    width, height, rows, info = png.Reader(bytes=path.read_bytes()).asDirect()
    pixels = np.array(list(rows)).reshape(height, width, -1)
    return pixels * (255 // (2 ** info["bitdepth"] - 1) or 1)


def test_every_png_is_read_as_pypng_reads_it(data):
    paths = sorted((data / "images").glob("*.png"))
    assert len(paths) > 10
    for path in paths:
        assert_array_equal(image_files.read(path).pixels, pypng_pixels(path), path.name)


@pytest.mark.parametrize(("depth", "channels"), [(1, 1), (2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_becomes_alpha(tmp_path, depth, channels):
    pixels = noise(channels, "int64") % 2**depth
    writer = png.Writer(
        7, 5, greyscale=channels == 1, bitdepth=depth, transparent=tuple(pixels[0, 0].tolist()), interlace=True
    )
    with open(tmp_path / "a.png", "wb") as file:
        writer.write(file, pixels.reshape(5, -1).tolist())
    assert_array_equal(image_files.read(tmp_path / "a.png").pixels, pypng_pixels(tmp_path / "a.png"))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["uint8.png", "uint16.PNG", "uint8.tif", "uint16.tif", "float32.tiff"])
def test_round_trips(tmp_path, name, channels):
    path = tmp_path / name
    picture = Picture(noise(channels, path.stem), "grey" if channels < 3 else "rgb", PROFILE, (300, 300))
    image_files.write(picture, path)
    back = image_files.read(path)
    assert_array_equal(back.pixels, picture.pixels, strict=True)
    assert (back.colours, back.profile, back.dpi) == (picture.colours, PROFILE, pytest.approx((300, 300), abs=0.01))
    assert_array_equal(
        pypng_pixels(path) if "png" in name.lower() else np.atleast_3d(tifffile.imread(path)), picture.pixels
    )


@pytest.mark.parametrize("channels", [2, 4])
def test_channels_of_data_are_not_alpha(tmp_path, channels):
    np.save(tmp_path / "a.npy", noise(channels))
    image_files.write(image_files.read(tmp_path / "a.npy"), tmp_path / "a.tif")
    back = image_files.read(tmp_path / "a.tif")
    assert not back.has_alpha
    assert_array_equal(back.pixels, noise(channels))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "lzw.tif", "deep.tif"])
def test_orientation_is_applied_once(tmp_path, name, orientation):
    image = Image.fromarray(noise(3))
    image.getexif()[274] = orientation
    if name == "deep.tif":
        planes = noise(3).astype(np.uint16).transpose(2, 0, 1)
        tifffile.imwrite(
            tmp_path / name, planes, photometric="rgb", planarconfig="separate", extratags=[(274, "H", 1, orientation)]
        )
    else:
        image.save(
            tmp_path / name, exif=image.getexif(), lossless=True, compression="tiff_lzw" if "lzw" in name else None
        )
    image_files.write(image_files.read(tmp_path / name), tmp_path / "again.png")
    assert_array_equal(image_files.read(tmp_path / "again.png").pixels, ImageOps.exif_transpose(image))


def test_a_premultiplied_tiff(tmp_path):
    pixels = np.full((2, 2, 4), (0.25, 0.5, 0, 0.5), np.float32)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert image_files.read(tmp_path / "a.tif").pixels[0, 0].tolist() == [0.5, 1, 0, 0.5]


def test_a_file_is_known_by_its_content(tmp_path):
    Image.fromarray(noise(3)).save(tmp_path / "misnamed.jpg", "PNG")
    assert_array_equal(image_files.read(tmp_path / "misnamed.jpg").pixels, noise(3))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp", ".ppm", ".npy"])
def test_files_cut_short(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    image_files.write(Picture(np.tile(noise(3), (9, 9, 1)), "rgb"), path)
    whole = path.read_bytes()
    for size in (0, 3, 20, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(vkc.FormatError, match=path.name):
            image_files.read(path)


def test_what_would_be_lost_in_reading_is_refused(tmp_path):
    frames = [Image.fromarray(noise(3) // k) for k in (1, 2)]
    for name in ("a.gif", "a.tif"):
        frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
    (tmp_path / "deep.ppm").write_bytes(b"P6 1 1 65535 123456")
    (tmp_path / "huge.ppm").write_bytes(b"P6 99999 99999 255 ")
    for name, words in {"a.gif": "2 frames", "a.tif": "2 pages", "deep.ppm": "depth", "huge.ppm": "limit"}.items():
        with pytest.raises(vkc.UnsupportedError, match=f"{name}: .*{words}"):
            image_files.read(tmp_path / name)


@pytest.mark.parametrize(
    ("picture", "name", "words"),
    [
        (Picture(noise(3, "uint16"), "rgb"), "a.jpg", "uint16 samples; write .png or .tif or .npy"),
        (Picture(noise(3, "float32"), "rgb"), "a.png", "float32 samples; write .tif or .npy"),
        (Picture(noise(4), "rgb"), "a.jpg", "transparency"),
        (Picture(np.zeros((1, 16384, 3), np.uint8), "rgb"), "a.webp", "16,383 pixels"),
        (Picture(noise(3), "rgb"), "a.pgn", "nearest: .p"),
    ],
)
def test_what_would_be_lost_in_writing_is_refused(tmp_path, picture, name, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        image_files.fitted(picture, tmp_path / name)
