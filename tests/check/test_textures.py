"""Checking shaders with textures: what arrays and files become, and which differences pass."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import glsl

import vkcompute as vkc
from vkcompute.check import Pixels, cross_check
from vkcompute.check._arguments import Arguments
from vkcompute.toolchain import texel_values
from vkcompute.toolchain.texels import FORMATS

H, W = 40, 56
GROUP = "local_size_x = 8, local_size_y = 8"
SOURCE = "layout(binding = 0) uniform sampler2D source;"
HERE = "ivec2 p = ivec2(gl_GlobalInvocationID.xy);"
TAPS = "layout(push_constant) uniform P { vec3 taps[3]; float bias; };"
# Three samples at offsets, with weights: a blur, a difference or a threshold, by its constants.
FILTER = f"""{HERE} vec4 sum = vec4(0);
for (int k = 0; k < 3; k++) sum += taps[k].z * texture(source, (p + 0.5 + taps[k].xy) / textureSize(source, 0));
imageStore(target, p, bias > 0 ? step(bias, sum) : sum);"""
BLUR = [(-1.3, 0.37, 0.25), (0.11, -0.59, 0.5), (1.3, 0.83, 0.25)]
EDGES = [(-0.7, 0.37, -8), (0.7, 0.37, 8), (0, 0, 0)]


def target(format_, qualifier="writeonly", kind="image2D"):
    return f"layout(binding = 1, {format_}) uniform {qualifier} {kind} target;"


def photo():
    """Smooth regions, sharp edges and noise."""
    rng, (y, x) = np.random.default_rng(0), np.indices((H, W))
    smooth = np.dstack([x / W, y / H, np.sin(x / 5) ** 2]) * 0.7 + 0.25 * ((x // 9 + y // 7) % 2)[..., None]
    return np.rint(255 * (smooth + 0.05 * rng.random((H, W, 3)))).astype(np.uint8)


def filtered(values, taps):
    opaque = np.dstack([values, np.ones((H, W))])
    return sum(weight * ndimage.shift(opaque, (-y, -x, 0), order=1, mode="nearest") for x, y, weight in taps)


def check_filter(format_, source, taps, answer, bias=0.0, **options):
    arguments = {"source": source, "target": np.zeros((H, W, 4)), "taps": taps, "bias": bias}
    shader = glsl(SOURCE + target(format_) + TAPS, FILTER, GROUP)
    return cross_check(shader, (W, H), arguments, expected=None if answer is None else {"target": answer}, **options)


@pytest.mark.parametrize(("format_", "source"), [("rgba8", photo()), ("rgba32f", photo()), ("rgba32f", photo() / 255)])
def test_a_right_blur_passes_and_a_wrong_one_fails(format_, source):
    answer = filtered(photo() / 255, BLUR)
    for expected in (answer, None):
        assert (report := check_filter(format_, source, BLUR, expected)), report
    shifted = [(x + 0.25, y, weight) for x, y, weight in BLUR]
    for wrong in (shifted, [(x, y, 0.98 * weight) for x, y, weight in BLUR]):
        report = check_filter(format_, source, wrong, answer)
        assert {result.status for result in report.results} == {"failed"}


@pytest.mark.parametrize(("taps", "bias"), [(BLUR, 0.0), (EDGES, 0.0), (BLUR, 0.5)])
def test_eight_bits_of_a_coordinates_fraction_are_enough(one_device, taps, bias):
    def answer(bits):
        coarse = [(np.floor(x * 2**bits) / 2**bits, np.floor(y * 2**bits) / 2**bits, w) for x, y, w in taps]
        exact = filtered(photo() / 255, coarse)
        return 1.0 * (exact >= bias) if bias else exact

    options = {"bias": bias, "devices": one_device}
    assert (report := check_filter("rgba32f", photo() / 255, taps, answer(8), **options)), report
    assert not check_filter("rgba32f", photo() / 255, taps, answer(2), **options)
    if not bias:
        assert not check_filter("rgba32f", photo() / 255, taps, answer(8), atol=1e-5, **options)


def test_errors_that_a_shader_amplifies_are_allowed_for():
    assert (report := check_filter("rgba32f", photo(), EDGES, filtered(photo() / 255, EDGES))), report


def test_a_texture_that_is_not_filtered_gets_no_leeway(one_device):
    nearest, halved = Pixels(photo(), sampler=vkc.Sampler(filter="nearest")), [(0, 0, 0.5), (0, 0, 0), (0, 0, 0)]
    answer = np.dstack([photo() // 2, np.full((H, W), 127, np.uint8)])
    assert check_filter("rgba8", nearest, halved, answer, devices=one_device)  # a store may round either way
    answer[3, 5, 1] += 3
    report = check_filter("rgba8", nearest, halved, answer, devices=one_device)
    assert re.search(rf"at \[3, 5, 1\]: got \d+/255, expected {answer[3, 5, 1]}/255", repr(report))


def test_nudged_texels_raise_no_false_alarm(one_device):
    declared = SOURCE + "layout(binding = 1) buffer Y { uint y[]; }; uint bins[2] = uint[](5, 7);"
    body = "y[0] = bins[int(1000 * (textureLod(source, vec2(0), 0).r - 0.5) + 0.5)];"
    arguments = {"source": np.float32([[0.5, 1]]), "y": np.zeros(1, "u4")}
    report = cross_check(
        glsl(declared, body, "local_size_x = 1"), 1, arguments, expected={"y": [5]}, devices=one_device
    )
    assert report, report


def test_an_image_must_be_written_whole(device):
    shader = glsl(target("rgba16f"), f"{HERE} if (p != ivec2(5, 3)) imageStore(target, p, vec4(p, 0, 1));", GROUP)
    arguments = {"target": np.zeros((8, 8), np.uint8)}
    report = cross_check(shader, 8 * np.ones(2, int), arguments, devices=device)
    assert "1 of 64 texels were never written, the first at [3, 5]" in repr(report)
    assert cross_check(shader, None, arguments, groups=(1, 1), partial="target", devices=device)


def test_arrays_of_textures_mip_levels_samplers_apart_and_texel_buffers():
    declared = """layout(binding = 0) uniform texture2D maps[2]; layout(binding = 1) uniform sampler how;
    layout(binding = 2, r32ui) uniform uimageBuffer counts; layout(binding = 3) writeonly buffer Y { float y[]; };"""
    body = """y[i] = textureLod(sampler2D(maps[0], how), vec2(1.25), 0).r
    + textureLod(sampler2D(maps[1], how), vec2(0), 1).r;
    imageAtomicAdd(counts, 1, 2u);"""
    shader, square = glsl(declared, body, "local_size_x = 1"), np.array([[1, 2], [3, 6]], np.float32)
    arguments = {"maps": [100 * square, Pixels(square, levels="all")], "counts": [5, 5], "y": np.zeros(1, "f4")}
    assert (report := cross_check(shader, 1, arguments, expected={"y": [603], "counts": [5, 7]})), report
    arguments["how"] = vkc.Sampler(filter="nearest", address="repeat")
    assert (report := cross_check(shader, 1, arguments, expected={"y": [103]})), report


def made(declared, given, body="y[0] = 1;"):
    shader = glsl(f"layout(binding = 0) buffer Y {{ float y[]; }}; {declared}", body)
    (texture,) = Arguments(shader, {"y": np.zeros(1, "f4"), shader.textures[0].name: given}).textures
    return texture


def pixel(*channels, dtype):
    return np.array([[channels]], dtype)


SAMPLED = "layout(binding = 1) uniform sampler2D source;"


@pytest.mark.parametrize(
    ("declared", "given", "format_", "texel"),
    [
        (SAMPLED, pixel(1, 2, 3, dtype="u1"), "rgba8", [1, 2, 3, 255]),
        (SAMPLED, np.array([[7]], "u2"), "r16", [7]),
        (SAMPLED, pixel(1, 2, dtype="f8"), "rg32f", [1, 2]),
        (SAMPLED, Pixels(pixel(9, dtype="u1"), format="srgb8_alpha8"), "srgb8_alpha8", [9, 9, 9, 255]),
        (SAMPLED.replace("sampler", "isampler"), pixel(-4, dtype="i8"), "r32i", [-4]),
        (target("rgba32f"), pixel(255, 0, 51, dtype="u1"), "rgba32f", [1, 0, np.float32(0.2), 1]),
        (target("rgba32f"), pixel(0, dtype="u1"), "rgba32f", [0, 0, 0, 0]),
        (target("r8"), pixel(0.2, 0.2, 0.2, 1, dtype="f4"), "r8", [51]),
        (target("r16"), pixel(255, dtype="u1"), "r16", [65535]),
        (target("rgb10_a2"), pixel(1, 0, 0, dtype="f4"), "rgb10_a2", [0xC00003FF]),
        (target("rg8ui", kind="uimage2D"), pixel(3, 200, dtype="f4"), "rg8ui", [3, 200]),
    ],
)
def test_the_texture_that_an_array_becomes(declared, given, format_, texel):
    texture = made(declared, given)
    assert (texture.layout.format, texture.levels[0].ravel().tolist()) == (format_, texel)


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        (SAMPLED, 3, "is a texture; expected an array or an image file"),
        (SAMPLED, np.ones((2, 2, 5)), "a 2d texture takes an array of 2 axes"),
        (SAMPLED, np.ones((0, 2)), "none of them 0"),
        (SAMPLED, Pixels(np.ones((2, 2)), levels=3), "levels: expected 1 to 2"),
        (SAMPLED, Pixels(np.ones((2, 2)), format="r32ui"), "takes a format that is read as float32"),
        (SAMPLED, Pixels(np.ones((2, 2)), format="srgb8_alpha8"), "srgb8_alpha8 takes dtype uint8; got float64"),
        (SAMPLED, Pixels(np.ones((2, 2)), sampler="linear"), "expected a vkc.Sampler"),
        (target("rgba8"), pixel(0, 1, 255, dtype="f4"), "rgba8 holds 0 to 1, got 0 to 255"),
        (target("rgba8"), pixel(1, dtype="i4"), "rgba8 takes dtype uint8, or floats"),
        (target("rgba8"), Pixels(pixel(1, dtype="u1"), format="r8"), "expected the format rgba8"),
        (target("rgba8"), Pixels(pixel(1, dtype="u1"), sampler=vkc.Sampler()), "takes no sampler"),
        (target("rgba8"), Pixels(np.ones((2, 2)), levels=2), "has one level"),
        (target("r8"), pixel(1, 2, 3, dtype="u1"), "r8 has 1 channel, and these pixels have 3"),
        (target("r16f"), pixel(1e6, dtype="f4"), "r16f holds -65504 to 65504"),
        (target("r8ui", kind="uimage2D"), pixel(300, dtype="i4"), "r8ui holds 0 to 255, got 300"),
        (target("r8ui", kind="uimage2D"), pixel(0.5, dtype="f4"), "not whole"),
    ],
)
def test_pixels_that_have_no_one_meaning(declared, given, words):
    with pytest.raises((vkc.ArgumentError, vkc.ArgumentTypeError), match=words):
        made(declared, given)


def test_a_shadow_map_needs_a_comparison():
    declared, body = "layout(binding = 1) uniform sampler2DShadow depths;", "y[0] = texture(depths, vec3(0.5));"
    with pytest.raises(vkc.ArgumentError, match="its sampler needs a compare"):
        made(declared, np.ones((2, 2)), body)
    assert (
        made(declared, Pixels(np.ones((2, 2)), sampler=vkc.Sampler(compare="less")), body).layout.format == "depth32f"
    )


def test_a_devices_texture_keeps_its_format_levels_and_sampler(one_device):
    texture = one_device.texture(np.ones((2, 2, 4), "u1"), "srgb8_alpha8", levels=2)
    texture.level(1).write(np.full((1, 1, 4), 7, "u1"))
    found = made(SAMPLED, texture.sampled(address="repeat"))
    assert (found.layout.format, found.levels[1].max(), found.sampler.address[0]) == ("srgb8_alpha8", 7, "repeat")


@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if each.reads_as == "float"])
def test_each_format_is_decoded_as_a_device_does(one_device, name):
    format_ = FORMATS[name]
    values = np.random.default_rng(0).random((1, 64, len(format_.bits)), np.float32)
    texels = texel_values.encoded(values, format_)
    decoded = texel_values.decoded(texels, format_)
    assert np.all(np.abs(decoded - values) <= 1.01 * texel_values.steps(decoded, format_))
    shader = glsl(SAMPLED + "layout(binding = 0) buffer Y { vec4 y[]; };", "y[i] = texelFetch(source, ivec2(i, 0), 0);")
    one_device.kernel(shader)(64, y=(y := one_device.empty((64, 4))), source=one_device.texture(texels, name))
    assert np.allclose(y.numpy()[:, : len(format_.bits)], decoded[0], atol=4e-3 if "srgb" in name else 1e-6)


def test_files_and_options_on_the_command_line(command, tmp_path):
    source = f"#version 450\nlayout({GROUP}) in; {SOURCE} {target('rgba8')} void main() {{ {HERE}"
    source += "imageStore(target, p, texture(source, (p + vec2(3.5, 0.5)) / imageSize(target))); }"
    (tmp_path / "roll.comp").write_text(source)
    Image.fromarray(photo()).save(tmp_path / "a,b=c.png")
    Image.fromarray(np.roll(photo(), -3, axis=1)).save(tmp_path / "rolled.png")
    given = ["check", tmp_path / "roll.comp", "--groups=7x5", f"--expect=target={tmp_path}/rolled.png"]
    given += [f"--arg=target=zeros:float32:{H}x{W}x4", f"--arg=source={tmp_path}/a,b=c.png"]
    assert command(*given)[0] == 1
    assert command(*given[:-1], given[-1] + ",address=repeat/clamp,filter=nearest,levels=all")[0] == 0
    for ending, words in [
        (",adress=repeat", "no option 'adress'"),
        (",filter=cubic", "--arg source: filter"),
        (",levels=many", "levels"),
        (",levels=1,levels=2", "two values for 'levels'"),
    ]:
        status, _, errors = command(*given[:-1], given[-1] + ending)
        assert (status, words in errors) == (2, True), errors
    assert "not both" in command(*given, "--threads=8")[2]


def test_image_files_of_other_kinds(tmp_path):
    Image.fromarray(np.array([[[10, 200]]], np.uint8)).save(tmp_path / "alpha.png")
    Image.new("CMYK", (1, 1), (255, 0, 0, 0)).save(tmp_path / "cyan.tif")
    assert made(SAMPLED, tmp_path / "alpha.png").levels[0].ravel().tolist() == [10, 10, 10, 200]
    assert made(SAMPLED, str(tmp_path / "cyan.tif")).levels[0].ravel().tolist() == [0, 255, 255, 255]
    assert made(SAMPLED.replace("2D", "3D"), tmp_path / "cyan.tif").layout.shape == (1, 1, 1)
    with pytest.raises(vkc.ArgumentError, match="make no cube texture"):
        made(SAMPLED.replace("2D", "Cube"), tmp_path / "cyan.tif")
