"""`filter` and what a photo says of itself: its EXIF and its colour profile."""

import io
import struct
from pathlib import Path

import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from vkcompute.formats.images import io as image_files
from vkcompute.formats.images.picture import Picture

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
NOTE, THUMBNAIL = b"a maker's note with offsets", b"\xff\xd8 the unfiltered thumbnail"
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def copy(command):
    """Filters with a box of one pixel, and gives the warnings."""

    def succeed(source, target):
        status, _, errors = command("filter", source, target, "--box", 1)
        assert status == 0, errors
        return errors

    return succeed


def camera_exif(note=NOTE):
    """Big-endian, with a thumbnail in a second directory."""
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Orientation: 6, Base.Artist: "Jose."})
    exif[IFD.Exif] = {Base.ExposureTime: IFDRational(1, 250), Base.MakerNote: note, Base.SubjectLocation: (3, 4)}
    exif[IFD.Exif] |= {Base.ExifImageWidth: 30, Base.ExifImageHeight: 20}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (50.0, 7.0, 12.5)}
    data = bytearray(exif.tobytes()[6:].replace(b"Jose.", "José".encode()))
    struct.pack_into(">I", data, 10 + 12 * len(exif), len(data))
    data += struct.pack(">H" + 2 * "HHII" + "I", 2, 513, 4, 1, len(data) + 30, 514, 4, 1, len(THUMBNAIL), 0)
    return b"Exif\0\0" + data + THUMBNAIL


@pytest.mark.parametrize("target", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("source", ["jpg", "png", "webp", "tif"])
def test_exif_is_kept_and_true_of_the_new_pixels(copy, source, target):
    Image.fromarray(PIXELS).save("camera.png" if source == "tif" else f"in.{source}", exif=camera_exif())
    if source == "tif":
        copy("camera.png", "in.tif")
    assert copy(f"in.{source}", f"out.{target}") == ""
    with Image.open(f"out.{target}") as result:
        exif = result.getexif()
        assert (result.size, exif[Base.Make], exif.get(Base.Orientation)) == ((20, 30), "Acme", None)
        assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (50, 7, 12.5)
        assert exif.get_ifd(IFD.Exif) == {
            Base.ExposureTime: IFDRational(1, 250),
            Base.MakerNote: NOTE,
            Base.ExifImageWidth: 20,
            Base.ExifImageHeight: 30,
        }
        if "tif" not in (source, target):
            assert result.info["exif"].removeprefix(b"Exif\0\0").index(NOTE) == camera_exif().index(NOTE) - 6
    data = Path(f"out.{target}").read_bytes()
    assert "José".encode() in data and THUMBNAIL not in data


def test_a_turned_tiff_keeps_its_tags(copy):
    tifffile.imwrite("in.tif", PIXELS, resolution=(100, 200), extratags=[(274, "H", 1, 8), (271, "s", 0, "Acme")])
    copy("in.tif", "out.png")
    with Image.open("out.png") as result:
        assert dict(result.getexif()) == {Base.Make: "Acme", Base.Software: "tifffile.py"}
        assert result.info["dpi"] == pytest.approx((200, 100), abs=0.1)
        assert_array_equal(result, np.rot90(PIXELS))


def test_exif_that_out_cannot_hold_is_said(copy):
    Image.fromarray(PIXELS).save("in.png", exif=camera_exif(note=bytes(70_000)))
    assert "cannot hold EXIF" in copy("in.png", "out.bmp")
    assert "left out tag 37500" in copy("in.png", "out.jpg")
    assert Image.open("out.jpg").getexif()[Base.Make] == "Acme"


@pytest.mark.parametrize("name", ["in.jpg", "in.png"])
@pytest.mark.parametrize("length", [9, 12, 30, 150])
def test_damaged_exif_costs_no_pixels(copy, name, length):
    Image.fromarray(PIXELS).save(name, exif=camera_exif()[:length])
    assert "damaged" in copy(name, "out.png")
    assert Image.open("out.png").size == ((20, 30) if length == 150 else (30, 20))


def fixed(*numbers):
    return np.rint(np.array(numbers) * 65536).astype(">i4").tobytes()


def profile_of(space, tags, connection=b"XYZ "):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(0.9642, 1, 0.8249), **tags}
    table, data, start = b"", b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI4s4s4s", start + len(data), 0x02100000, b"mntr", space, connection) + SRGB[24:128]
    return header + struct.pack(">I", len(tags)) + table + data


CURVES = {
    "linear": b"curv" + bytes(8),
    "gamma": b"curv" + struct.pack(">4xIH", 1, 461),
    "table": b"curv" + struct.pack(">4xI", 256) + (np.linspace(0, 1, 256) ** 1.5 * 65535).astype(">u2").tobytes(),
    "parametric": b"para" + struct.pack(">4xH2x", 3) + fixed(1 / 0.45, 1 / 1.099, 0.099 / 1.099, 1 / 4.5, 0.081),
}
SRGB_PRIMARIES = [getattr(ImageCms.createProfile("sRGB"), f"{name}_colorant")[0] for name in ("red", "green", "blue")]
WIDE_PRIMARIES = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7445)]


def rgb_profile(curve="gamma", primaries=WIDE_PRIMARIES):
    tags = {
        name + b"XYZ": b"XYZ \0\0\0\0" + fixed(*xyz) for name, xyz in zip((b"r", b"g", b"b"), primaries, strict=True)
    }
    return profile_of(b"RGB ", tags | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), CURVES[curve]))


def table_profile(space, inputs):
    """Grey in Lab, which darkens with the first channel."""
    ramp, corners = bytes(range(256)), 2 ** (inputs - 1)
    table = b"mft1" + struct.pack(">4x4B", inputs, 3, 2, 0) + fixed(*np.eye(3).flat) + ramp * inputs
    table += bytes([255, 128, 128] * corners + [0, 128, 128] * corners) + ramp * 3
    return profile_of(space, {b"A2B0": table}, b"Lab ")


def by_lcms(image, profile):
    source, target = (ImageCms.ImageCmsProfile(io.BytesIO(each)) for each in (profile, SRGB))
    return np.asarray(
        ImageCms.profileToProfile(image, source, target, outputMode="RGB", flags=ImageCms.Flags.NOOPTIMIZE)
    )


def encoded(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def pixels_of(name):
    return np.atleast_3d(np.load(name) if name.endswith("npy") else Image.open(name)).astype(float)


@pytest.mark.parametrize("name", ["out.bmp", "out.ppm", "out.npy"])
def test_colours_are_converted_where_the_profile_cannot_go(copy, name):
    Image.fromarray(PIXELS).convert("RGBA").save("in.png", icc_profile=rgb_profile())
    assert copy("in.png", name) == ""
    assert_allclose(pixels_of(name)[..., :3], by_lcms(Image.fromarray(PIXELS), rgb_profile()), atol=1)


@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.webp", "out.jpg"])
def test_colours_stay_where_the_profile_goes(copy, name):
    Image.new("RGB", (30, 20), (40, 200, 90)).save("in.png", icc_profile=rgb_profile())
    assert copy("in.png", name) == "" and Image.open(name).info["icc_profile"] == rgb_profile()
    assert_allclose(pixels_of(name)[0, 0], (40, 200, 90), atol=1)


@pytest.mark.parametrize("name", ["out.bmp", "out.pgm", "out.webp", "out.npy"])
def test_grey_is_converted(copy, name):
    Image.fromarray(PIXELS[..., 0]).save("in.png", icc_profile=profile_of(b"GRAY", {b"kTRC": CURVES["linear"]}))
    assert copy("in.png", name) == ""
    assert_allclose(pixels_of(name)[..., 0], 255 * encoded(PIXELS[..., 0] / 255), atol=0.6)
    assert name != "out.webp" or "icc_profile" not in Image.open(name).info


def test_grey_with_the_profile_of_its_colour_original(copy):
    Image.fromarray(PIXELS[..., 0]).save("in.png", icc_profile=rgb_profile("linear"))
    assert copy("in.png", "out.pgm") == ""
    assert_allclose(pixels_of("out.pgm")[..., 0], 255 * encoded(PIXELS[..., 0] / 255), atol=1)


@pytest.mark.parametrize("curve", CURVES)
def test_sixteen_bits_are_converted_as_eight_are(copy, curve):
    image_files.write(Picture(PIXELS * np.uint16(257), "rgb", rgb_profile(curve)), Path("in.png"))
    assert copy("in.png", "out.npy") == ""
    assert_allclose(np.load("out.npy") / 257, by_lcms(Image.fromarray(PIXELS), rgb_profile(curve)), atol=0.8)


@pytest.mark.parametrize("channels", [2, 4])
def test_conversion_keeps_depth_and_alpha(copy, channels):
    pixels = np.random.default_rng(0).integers(1, 65536, size=(20, 30, channels), dtype=np.uint16)
    grey, turned = profile_of(b"GRAY", {b"kTRC": CURVES["linear"]}), rgb_profile("linear", SRGB_PRIMARIES[::-1])
    image_files.write(Picture(pixels, *(("grey", grey) if channels == 2 else ("rgb", turned))), Path("in.tif"))
    assert copy("in.tif", "out.npy") == ""
    assert_array_equal(np.load("out.npy")[..., -1], pixels[..., -1])
    assert_allclose(np.load("out.npy")[..., :-1], 65535 * encoded(pixels[..., -2::-1] / 65535), atol=0.51)


def test_srgb_is_left_as_it_is(copy):
    pixels = PIXELS * np.uint16(201)
    image_files.write(Picture(pixels, "rgb", SRGB), Path("in.png"))
    assert copy("in.png", "out.npy") == ""
    assert_array_equal(np.load("out.npy"), pixels)


@pytest.mark.parametrize("name", ["out.png", "out.bmp", "out.webp", "out.ppm"])
def test_cmyk_is_converted(copy, name):
    image, profile = Image.fromarray(PIXELS).convert("CMYK"), table_profile(b"CMYK", 4)
    image.save("in.tif", icc_profile=profile)
    assert copy("in.tif", name) == "" and "icc_profile" not in Image.open(name).info
    assert_allclose(pixels_of(name), by_lcms(image, profile), atol=2)


def test_what_is_not_converted_in_full_is_said(copy):
    Image.fromarray(PIXELS).convert("CMYK").save("cmyk.tif", icc_profile=table_profile(b"CMYK", 4))
    assert "unconverted" in copy("cmyk.tif", "out.npy") and np.load("out.npy").shape[2] == 4
    Image.fromarray(PIXELS).save("damaged.png", icc_profile=rgb_profile()[:200])
    assert "unconverted" in copy("damaged.png", "out.bmp")
    image_files.write(Picture(PIXELS * np.uint16(257), "rgb", table_profile(b"RGB ", 3)), Path("tables.png"))
    assert "only 8 bits" in copy("tables.png", "out.npy")
    assert_allclose(np.load("out.npy") / 257, by_lcms(Image.fromarray(PIXELS), table_profile(b"RGB ", 3)), atol=2)
    with open("linear.png", "wb") as file:
        png.Writer(30, 20, greyscale=False, gamma=1).write(file, PIXELS.reshape(20, -1))
    assert "gamma" in copy("linear.png", "out.bmp")
