"""Reading and writing texels by their indices, against the model of Vulkan's image operations."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import glsl
from toolchain.translate.image_model import as_rgba, channels_of, decode
from toolchain.translate.texture_tools import COUNT, random_pixels, random_texture

from vkcompute.toolchain.texels import FORMATS

NARROW = [name for name in FORMATS if "64" not in name]
STORED = [name for name in NARROW if FORMATS[name].spirv]
USUAL = {"rgba8", "r16f", "rgba8i"}
NUMBERS = {"i": (1, "ints", "i4"), "ui": (2, "uints", "u4")}  # the constant, the binding and the dtype
SHAPE = (16, 24)


def marks_of(name):
    return () if name == "rgba8" else pytest.mark.slow(optimized=True) if name in USUAL else pytest.mark.slow


def tolerance_of(name):
    """A quotient is good to a few units in the last place. For sRGB's curve Vulkan states no precision, and Direct3D
    half a step of the stored value, which is up to 0.9% of the whole range."""
    return {"rtol": 0.0, "atol": 4.5e-3} if name == "srgb8_alpha8" else {"rtol": 3e-7}


def any_pixels(rng, name):
    """Every bit is random, so that floats are also huge, subnormal and no numbers."""
    like = random_pixels(rng, SHAPE, name)
    if name == "depth32f":
        return like
    pixels = rng.integers(0, 256, like.nbytes, "u1").view(like.dtype).reshape(like.shape)
    pixels.view("u1")[0, :3] = np.array([0, 0x80, 0xFF], "u1")[:, None]
    return pixels


def numbers_of(pixels, name):
    """Vulkan lets a subnormal float32 become zero."""
    with np.errstate(invalid="ignore"):
        values = as_rgba(decode(pixels, name))
    return np.where(np.isnan(values), np.nan, np.where(np.abs(values) < np.finfo("f4").tiny, 0, values))


@pytest.fixture
def transfer(device, kernel):
    """Reads one texture and writes some numbers into another. It gives the numbers read and the pixels written."""

    def run(pixels, name, numbers, written_name):
        constant, binding, dtype = NUMBERS.get(channels_of(name).meaning, (0, "floats", "f4"))
        idle = {"floats": "r32f", "ints": "r32i", "uints": "r32ui"}
        textures = {new + key: device.empty_texture((1, 1), idle[key]) for key in idle for new in ("", "new_")}
        target = device.empty_texture(SHAPE, written_name)
        textures |= {binding: device.texture(pixels, name), f"new_{binding}": target}
        x, y = device.array(numbers.astype(dtype).view("u4")), device.zeros((*SHAPE, 4), "u4")
        kernel("texel_formats", NUMBERS=constant)(SHAPE[::-1], x, y, **textures)
        return y.numpy().view(dtype), target.numpy().reshape(*SHAPE, -1)

    return run


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks_of(name)) for name in NARROW])
def test_each_format_is_read_and_written(transfer, rng, name):
    check_format(transfer, rng, name)


@pytest.mark.slow(optimized=True)
def test_one_translation_takes_every_format(any_textures, transfer, rng):
    for name in NARROW:
        check_format(transfer, rng, name)


def check_format(transfer, rng, name):
    pixels, format_ = any_pixels(rng, name), channels_of(name)
    expected, written_name = numbers_of(pixels, name), name if name in STORED else "rgba32f"
    read, written = transfer(pixels, name, expected, written_name)
    assert_allclose(numbers_of(read, "rgba32f") if read.dtype.kind == "f" else read, expected, **tolerance_of(name))
    assert_allclose(numbers_of(written, written_name), expected, rtol=0 if name in STORED else 1e-7)
    if "i" in format_.meaning or name not in STORED:
        return
    # Any other number is clamped to the format's range, and becomes one of the two nearest that it has.
    numbers, widths = rng.uniform(-1.5, 1.5, (*SHAPE, 4)).astype("f4"), np.array(format_.widths)
    wanted = numbers[..., : len(widths)].astype("f8")
    if format_.meaning == "f":
        wanted = np.maximum(wanted, 0) if format_.is_packed else wanted
        mantissa = np.array([{10: 5, 11: 6, 16: 10, 32: 23}[width] for width in widths])
        step = 2.0 ** (np.floor(np.log2(np.maximum(np.abs(wanted), 2.0**-14))) - mantissa)
    else:
        is_signed = format_.meaning == "snorm"
        wanted, step = np.clip(wanted, -1 * is_signed, 1), 1 / (2.0 ** (widths - is_signed) - 1)
    assert (np.abs(decode(transfer(pixels, name, numbers, name)[1], name) - wanted) < step).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", STORED)
def test_each_stated_format_is_loaded_and_stored(device, rng, name):
    prefix = {"i": "i", "ui": "u"}.get(channels_of(name).meaning, "")
    declared = "".join(f"layout(binding = {at}, {name}) uniform {prefix}image2D {key};" for at, key in enumerate("ab"))
    body = "ivec2 p = ivec2(gl_GlobalInvocationID.xy); imageStore(b, p, imageLoad(a, p));"
    source, target = device.texture(pixels := any_pixels(rng, name), name), device.empty_texture(SHAPE, name)
    device.kernel(glsl(declared, body))(SHAPE[::-1], source, target)
    assert_array_equal(numbers_of(target.numpy().reshape(pixels.shape), name), numbers_of(pixels, name))


def assert_fetched(actual, image, index, level=0):
    """Outside an image, Vulkan leaves it open whether alpha is 0 or 1."""
    expected = image.fetch(index, level)
    is_open = ~expected[:, :3].any(axis=1) & np.isin(expected[:, 3], (0, 1)) & np.isin(actual[:, 3], (0, 1))
    expected[is_open, 3] = actual[is_open, 3]
    assert_allclose(actual, expected, **tolerance_of(image.name))


def size_of(image, level=0):
    return [*image.size(level), *[image.layers] * image.is_array, 0, 0][:3]


@pytest.mark.parametrize("levels", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_fetches_and_sizes(device, kernel, rng, levels):
    kinds = {
        "line": ("r8_snorm", "1d", 9),
        "lines": ("rg16i", "1d_array", 3, 7),
        "plane": ("rgba8", "2d", 6, 11),
        "planes": ("r8ui", "2d_array", 3, 5, 4),
        "volume": ("rgba16f", "3d", 5, 3, 6),
        "row": ("rg32f", "buffer", 37),
        "cubes": ("r8", "cube_array", 2, 6, 5, 5),
    }
    made = {
        key: random_texture(device, rng, shape, name, kind, 1 if kind == "buffer" else levels)
        for key, (name, kind, *shape) in kinds.items()
    }
    indices = np.column_stack([rng.integers(-1, [8, 5, 4], (COUNT, 3)), rng.integers(0, levels, COUNT)]).astype("i4")
    indices[:6, :3] += np.vstack([np.eye(3, dtype="i4") << 16, np.eye(3, dtype="i4") << 30])
    y, sizes = device.zeros((COUNT, 7, 4)), device.zeros((COUNT, 7, 4), "i4")
    kernel("fetches")(COUNT, device.array(indices), y, sizes, **{key: texture for key, (texture, _) in made.items()})
    images, y, level = [image for _, image in made.values()], y.numpy().swapaxes(0, 1), indices[:, 3]
    for actual, image in zip(y, images[:5], strict=False):
        assert_fetched(actual, image, indices, level)
    assert_fetched(y[5], images[5], np.arange(COUNT)[:, None] % 37)
    assert_fetched(y[6], images[2], indices[:, :2] + [2, -1], level)
    expected = [
        [[*size_of(image, n % len(image.levels)), len(image.levels)] for image in images] for n in range(levels)
    ]
    assert_array_equal(sizes.numpy(), np.array(expected)[level])


def test_storage_images(device, kernel, rng):
    kinds = {
        "line": ("rg16f", "1d", 4),
        "lines": ("r8i", "1d_array", 2, 3),
        "plane": ("rgba8", "2d", 3, 9),
        "planes": ("rgba16ui", "2d_array", 3, 2, 4),
        "volume": ("rgba32f", "3d", 5, 3, 2),
        "cube": ("rg8_snorm", "cube", 6, 3, 3),
        "cubes": ("rgb10_a2", "cube_array", 2, 6, 2, 2),
        "row": ("r16", "buffer", 3),
        "fixed_plane": ("rg16f", "2d", 2, 3),
    }
    made = {key: random_texture(device, rng, shape, name, kind) for key, (name, kind, *shape) in kinds.items()}
    indices = np.array(list(itertools.product([-1, 0, 2, 4], [-1, 0, 1, 3], range(-1, 15), [0])), "i4")
    y, sizes = device.zeros((COUNT, 9, 4)), device.zeros((8, 4), "i4")
    kernel("images")(COUNT, device.array(indices), y, sizes, **{key: texture for key, (texture, _) in made.items()})
    for actual, (key, (texture, image)) in zip(y.numpy().swapaxes(0, 1), made.items(), strict=True):
        axes, expected = image.axes + (image.is_array or image.is_cube), image.levels[0].copy()
        extent = expected.shape[-2::-1][:axes]
        is_used = ~indices[:, axes:].any(axis=1) | (key == "fixed_plane")
        is_inside = ((indices[:, :axes] >= 0) & (indices[:, :axes] < extent)).all(axis=1)
        is_used &= is_inside | (key != "row")
        assert_fetched(actual[is_used], image, indices[is_used])
        expected = expected.reshape(*extent[::-1], -1)
        if key != "fixed_plane":
            expected[tuple(indices[is_used & is_inside, :axes].T[::-1])] = 1
        assert_array_equal(decode(texture.numpy().reshape(*extent[::-1], -1), image.name), expected, key)
    assert sizes.numpy()[:, :3].tolist() == [size_of(image) for _, image in made.values()][:8]


def test_atomics(device, kernel, rng):
    x = rng.integers(-(2**20), 2**20, COUNT, "i4")
    rows, slices = rng.integers(-9, 9, (3, 3), "i4"), rng.integers(0, 2**32, (5, 1, 3), "u4")
    textures = device.texture(rows, "r32i"), device.texture(slices, "r32ui"), device.zeros(3, "i4")
    sums, before = device.texture(np.ones((2, 3), "f4"), "r32f", kind="1d_array"), device.zeros((COUNT, 4), "i4")
    kernel("image_atomics")(COUNT, device.array(x), before, *textures, sums)
    signed = x.reshape(-1, 4)[:, :3]
    unsigned, bits = signed.view("u4"), np.uint32(1) << (signed & 15).astype("u4")

    def folded(functions, starts, operands):
        return [f.reduce(np.vstack([*pair])) for f, *pair in zip(functions, starts, operands, strict=True)]

    assert_array_equal(textures[0].numpy(), folded([np.add, np.minimum, np.maximum], rows, [signed] * 3))
    functions = [np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
    assert_array_equal(
        textures[1].numpy()[:, 0], folded(functions, slices, [unsigned, unsigned, ~bits, bits, unsigned])
    )
    assert_array_equal(sums.numpy(), [[1] * 3, 1 + (signed & 255).sum(axis=0)])
    (counted, exchanged, swapped, _), (count, last, winner) = before.numpy().T, textures[2].numpy()
    assert sorted([*counted, count]) == sorted([*exchanged, last]) == list(range(COUNT + 1))
    assert_array_equal(swapped, np.where(np.arange(COUNT) == winner - 1, 0, winner))


def test_images_of_64_bits(device, kernel, rng):
    made, x = kernel("image_wide"), rng.integers(-(2**62), 2**62, (8, 8))
    values, totals = device.texture(x, "r64i"), device.texture(np.zeros((2, 8), "u8"), "r64ui")
    made((8, 8), values, totals)
    assert_array_equal(values.numpy(), -x)
    assert_array_equal(totals.numpy(), [x.view("u8").sum(axis=0), x.view("u8").max(axis=0)])


def test_as_many_textures_and_uniform_blocks_as_bindless_shaders_have(device):
    count, blocks = (256, 63) if device.is_gpu else (48, 21)  # more would take a CPU driver long to compile
    count = min(count, device.limits.textures, device.limits.samplers)
    blocks = min(blocks, device.limits.uniform_blocks - 1)
    declared = f"""layout(binding = 0) uniform sampler2D all[{count}]; layout(binding = 1) buffer Y {{ float y[]; }};
    layout(binding = 2) uniform U {{ float value; }} blocks[{blocks}];"""
    body = f"y[i] = texelFetch(all[gl_WorkGroupID.x], ivec2(0, 1), 0).x + blocks[{blocks - 1}].value;"
    textures = [device.texture(np.array([[-1], [k]], "f4"), "r32f") for k in range(count)]
    kernel, y = device.kernel(glsl(declared, body, "local_size_x = 1")), device.zeros(count)
    kernel(count, all=textures, y=y, blocks=[{"value": k} for k in range(blocks)])
    assert_array_equal(y.numpy(), np.arange(count) + blocks - 1)
