"""Textures as objects and as arguments. What shaders compute from them is tested with the translator's corpus."""

import copy
import pickle

import numpy as np
import pytest
from support import glsl

import vkcompute as vkc
from vkcompute.toolchain.texels import FORMATS

GROUP = "local_size_x = 8, local_size_y = 8"
HERE = "ivec2 p = ivec2(gl_GlobalInvocationID.xy); "
TARGET = "layout(binding = 1, rgba32f) uniform writeonly image2D target;"
SHAPES = {"1d": (5,), "2d": (3, 5), "3d": (2, 3, 5), "cube": (6, 3, 3), "buffer": (7,)}
SHAPES |= {"1d_array": (2, 5), "2d_array": (2, 3, 5), "cube_array": (2, 6, 3, 3)}


def shifted():
    """Reads half a texel to the right."""
    body = HERE + "imageStore(target, p, texture(source, (p + vec2(1, 0.5)) / textureSize(source, 0)));"
    return glsl(f"layout(binding = 0) uniform sampler2D source; {TARGET}", body, GROUP)


def pixels(shape, dtype="f4", seed=0):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_comes_back_as_it_went(device, name):
    format_ = FORMATS[name]
    given = pixels((3, 5, format_.channels), format_.dtype) / (128 if name == "depth32f" else 1)
    try:
        texture = device.texture(given := given.astype(format_.dtype), name)
    except vkc.UnsupportedError as error:
        assert (device.api, format_.bits, f"no 2d textures of {name}" in str(error)) == ("vulkan", (64,), True)
        return
    assert (texture.shape, texture.dtype, texture.format, texture.kind) == (given.shape, given.dtype, name, "2d")
    np.testing.assert_array_equal(texture.numpy(), given)


@pytest.mark.parametrize("kind", SHAPES)
def test_each_kind_is_copied_on_the_device(device, kind):
    given = pixels((*SHAPES[kind], 2), "u1")
    unaligned = device.array(np.append(np.uint8(0), given))[1:].reshape(given.shape)
    target, back = device.empty_texture(SHAPES[kind], "rg8", kind=kind), device.empty(given.shape, "u1")
    with device.record() as steps:  # where nothing can be read back
        target.write(copy.deepcopy(device.texture(unaligned, "rg8", kind=kind)))
        back[...] = target
    steps.run()
    np.testing.assert_array_equal(back.numpy(), given)
    np.testing.assert_array_equal(np.asarray(target), given)


def test_one_channel_needs_no_axis(one_device):
    kinds = [
        one_device.texture(pixels(shape), "r32f").kind for shape in [(4,), (4, 1), (4, 2, 1), (4, 2, 3), (4, 2, 3, 1)]
    ]
    assert kinds == ["1d", "2d", "2d", "3d", "3d"]
    assert one_device.empty_texture((4, 2), "r32f").shape == (4, 2)
    assert one_device.empty_texture((4, 2), "rgba8").shape == (4, 2, 4)


def test_mip_levels_are_means_of_the_area_that_they_cover(device):
    given = pixels((3, 10))
    texture = device.texture(given, "r32f", levels="all").copy()
    assert [texture.level(n).shape for n in range(texture.levels)] == [(3, 10), (1, 5), (1, 2), (1, 1)]
    np.testing.assert_allclose(texture.level(1).numpy()[0], given.reshape(3, 5, 2).mean((0, 2)), rtol=1e-6)
    np.testing.assert_allclose(
        texture.level(2).numpy()[0, 0], texture.level(1).numpy()[0, :3] @ [0.4, 0.4, 0.2], rtol=1e-6
    )
    np.testing.assert_allclose(texture.level(3).numpy(), [[given.mean()]], rtol=1e-6)
    texture.level(1).write(np.zeros((1, 5), "f4"))
    assert (texture.level(1).numpy().any(), texture.level(2).numpy().all()) == (False, True)


@pytest.mark.parametrize(
    ("name", "pair", "mean"),
    [
        ("srgb8_alpha8", [[0, 0, 255, 0], [255, 0, 255, 254]], [188, 0, 255, 127]),
        ("rgb10_a2", [0, 1000 | 2 << 30], 500 | 1 << 30),
        ("r11f_g11f_b10f", [0, 16 << 6 | 17 << 27], 15 << 6 | 16 << 27),
        ("r8_snorm", [-128, 127], 0),
    ],
)
def test_mip_levels_average_what_the_bits_mean(one_device, name, pair, mean):
    texture = one_device.texture(np.array(pair, FORMATS[name].dtype), name, levels=2)
    assert texture.level(1).numpy().tolist() == [mean]


def test_launches_are_ordered_in_calls_sequences_and_recorded_functions(device):
    kernel = device.kernel(shifted())

    def twice(source, address):
        between, target = (device.empty_texture((6, 16), "rgba32f") for _ in range(2))
        kernel((16, 6), source.sampled(address=address), between)
        kernel((16, 6), target=target, source=between.sampled(vkc.Sampler(address=address)))
        return target

    def expected(given):
        return (given + 2 * np.roll(given, -1, 1) + np.roll(given, -2, 1)) / 4

    source = device.texture(given := pixels((6, 16, 4)), "rgba32f")
    np.testing.assert_allclose(twice(source, "repeat").numpy(), expected(given), atol=1e-4)
    with device.record() as steps:
        target = twice(source, "repeat")
    recorded, results = vkc.recorded(twice), []
    for seed in range(1, 7):
        source.write(given := pixels((6, 16, 4), seed=seed))
        steps.run()
        np.testing.assert_allclose(target.numpy(), expected(given), atol=1e-4)
        np.testing.assert_allclose(recorded(source, "repeat").numpy(), expected(given), atol=1e-4)
        results.append((recorded(source, "repeat"), given))
    for result, given in results[:2]:
        np.testing.assert_allclose(result.numpy(), expected(given), atol=1e-4)


def test_a_recorded_function_may_capture_a_texture_and_a_launch_may_be_cut_into_parts(device, reopened):
    own = reopened(device, group_count=(1, 1, 1))
    kernel, source = own.kernel(shifted()), own.texture(given := pixels((9, 16, 4)), "rgba32f")

    @vkc.recorded
    def shift(target):
        kernel((16, 9), source.sampled(address="repeat"), target)

    for _ in range(2):
        shift(target := own.empty_texture((9, 16), "rgba32f"))
        np.testing.assert_allclose(target.numpy(), (given + np.roll(given, -1, 1)) / 2, atol=1e-4)


def test_arguments_that_passed_once_are_refused_once_they_differ(device):
    kernel = device.kernel(shifted())
    source, target = (device.empty_texture((2, 2), "rgba32f") for _ in range(2))
    for _ in range(2):
        kernel((2, 2), source.sampled(), target)
    with pytest.raises(vkc.ArgumentError, match="only a shadow sampler"):
        kernel((2, 2), source.sampled(compare="less"), target)
    target.free()
    with pytest.raises(vkc.StateError, match="target: expected a live texture"):
        kernel((2, 2), source.sampled(), target)


def test_a_pyramid_is_built_level_by_level(device):
    body = HERE + "imageStore(target, p, texelFetch(source, 2 * p + 1, 0) + 1);"
    kernel = device.kernel(glsl(f"layout(binding = 0) uniform sampler2D source; {TARGET}", body, GROUP))

    @vkc.recorded
    def build(pyramid):
        for level in range(1, pyramid.levels):
            kernel((8, 8), pyramid.level(level - 1), pyramid.level(level))  # what falls outside is not written

    for seed in range(5):
        build(pyramid := device.texture(given := pixels((8, 8, 4), seed=seed), "rgba32f", levels=4))
        np.testing.assert_array_equal(pyramid.level(3).numpy()[0, 0], given[7, 7] + 3)


def test_a_texture_made_in_a_recording_is_uploaded_once(device):
    body = HERE + "imageAtomicAdd(counts, p, 1);"
    kernel = device.kernel(glsl("layout(binding = 0, r32i) uniform iimage2D counts;", body, GROUP))
    with device.record() as steps:
        kernel((2, 1), counts := device.texture(np.array([[5, 7]], "i4"), "r32i"))
    steps.run()
    steps.run()
    assert counts.numpy().tolist() == [[7, 9]]


def test_arrays_as_texel_buffers_and_a_sampler_apart(device):
    declared = """layout(binding = 0) uniform samplerBuffer colours; layout(binding = 1) uniform texture1D ramps[2];
    layout(binding = 2) uniform sampler how; layout(binding = 3, r32f) uniform imageBuffer sums;"""
    body = """float ramp = texture(sampler1D(ramps[0], how), 0.5).x + texture(sampler1D(ramps[1], how), 0.5).x;
    if (i < imageSize(sums)) imageStore(sums, int(i), vec4(ramp + texelFetch(colours, int(i)).z));"""
    kernel, sums = device.kernel(glsl(declared, body)), device.zeros(3)
    ramps = [device.texture(np.array(pair, "f4"), "r32f") for pair in ([0, 20], [100, 300])]
    kernel(2, device.array(np.array([[0, 0, 255, 0], [0, 0, 51, 0]], "u1")), ramps, vkc.Sampler(), sums[1:])
    np.testing.assert_allclose(sums.numpy(), [0, 211, 210.2], rtol=1e-6)
    assert [(each.name, each.kind, each.usage, each.access, each.count) for each in kernel.shader.textures] == [
        ("colours", "buffer", "texture", "read", None),
        ("ramps", "1d", "texture", "read", 2),
        ("sums", "buffer", "storage", "write", None),
    ]
    assert [each.name for each in kernel.shader.samplers] == ["how"]


def test_memory_is_counted_used_again_and_given_back(device, reopened):
    own = reopened(device)
    texture = own.empty_texture((64, 64), "rgba8")
    memory = texture._bytes._region.memory
    assert own.memory_used == texture.nbytes == 64 * 64 * 4
    texture.free()
    assert (own.memory_used, repr(texture)) == (0, "<Texture 2d (64, 64) rgba8 freed>")
    assert own.empty_texture((64, 64), "rgba8")._bytes._region.memory is memory
    own.trim()
    assert own.empty_texture((64, 64), "rgba8")._bytes._region.memory is not memory
    with pytest.raises(vkc.OutOfMemoryError, match="cannot allocate a texture of 4"):
        reopened(device, memory_bytes=1 << 20).empty_texture((1024, 1024), "rgba8")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda d: d.texture(pixels((2, 2, 4)), "rgba8"),
            vkc.ArgumentTypeError,
            "rgba8 takes dtype uint8, got float32",
        ),
        (lambda d: d.texture(pixels((2, 2, 3), "u1"), "rgba8"), vkc.ArgumentError, "add a fourth channel"),
        (lambda d: d.texture(pixels((2, 2, 4)), "rgba32"), vkc.ArgumentError, "got 'rgba32'; expected .*rgba32f"),
        (lambda d: d.texture(pixels((2, 2, 2, 2)), "r32f"), vkc.ArgumentError, "one to three axes"),
        (lambda d: d.texture(pixels((2, 2)), "depth32f"), vkc.ArgumentError, "depths from 0 to 1"),
        (lambda d: d.texture(d.zeros((2, 2)), "r32f", levels=2), vkc.ArgumentError, "only of pixels on the host"),
        (lambda d: d.empty_texture((0, 2), "r8"), vkc.ArgumentError, "none of them 0"),
        (lambda d: d.empty_texture((6, 2, 3), "r8", kind="cube"), vkc.ArgumentError, "H equal to W"),
        (lambda d: d.empty_texture((2, 2), "r8", kind="array"), vkc.ArgumentError, "kind: got 'array'"),
        (lambda d: d.empty_texture((4, 4), "r8", levels=4), vkc.ArgumentError, "levels: .*3"),
        (lambda d: d.empty_texture((1, 1 << 20), "r8"), vkc.UnsupportedError, "along an axis, got 1,048,576"),
        (lambda d: d.empty_texture((2, 2), "r8").write(pixels((2, 3), "u1")), vkc.ArgumentError, r"shape \(2, 2\)"),
        (lambda d: d.empty_texture((2, 2), "r8").sampled(address="wrap"), vkc.ArgumentError, "address: got 'wrap'"),
        (lambda d: pickle.dumps(d.empty_texture((2, 2), "r8")), vkc.ArgumentTypeError, "cannot be pickled"),
    ],
)
def test_what_is_no_texture(one_device, make, error, message):
    with pytest.raises(error, match=message):
        make(one_device)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("source", lambda d: d.zeros((2, 2, 4)), r"expected a texture on .*device\.texture\(\)"),
        ("source", lambda d: d.empty_texture((2, 2), "r8"), r"give it as texture\.sampled"),
        (
            "source",
            lambda d: d.empty_texture((2, 2, 2), "r8").sampled(),
            "the shader's sampler2D takes a 2d texture, got a 3d one",
        ),
        ("source", lambda d: d.empty_texture((2, 2), "r8ui").sampled(), "a format that is read as float32"),
        ("source", lambda d: d.empty_texture((2, 2), "depth16").sampled(compare="less"), "only a shadow sampler"),
        ("target", lambda d: d.empty_texture((2, 2), "rgba8"), "expected the format rgba32f, as the shader states"),
        ("target", lambda d: d.empty_texture((2, 2), "rgba32f").sampled(), "takes no sampler"),
    ],
)
def test_a_texture_that_does_not_fit_its_binding(device, name, make, message):
    texture = device.empty_texture((2, 2), "rgba32f")
    with pytest.raises((vkc.ArgumentError, vkc.ArgumentTypeError), match=f"tested: {name}: .*{message}"):
        device.kernel(shifted())((2, 2), **{"source": texture.sampled(), "target": texture.copy(), name: make(device)})
