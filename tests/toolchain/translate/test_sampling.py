"""Sampling, gathering and comparing, against the model of Vulkan's image operations."""

import itertools

import numpy as np
import pytest
from toolchain.translate.image_model import channels_of
from toolchain.translate.texture_tools import (
    COUNT,
    LEVEL_PRECISION,
    assert_gathered,
    assert_sampled,
    random_requests,
    random_texture,
)

import vkcompute as vkc
from vkcompute import Sampler
from vkcompute.toolchain.sampler import ADDRESSES, BORDERS, COMPARISONS, FILTERS
from vkcompute.toolchain.texels import FORMATS

slow, plain_only = pytest.mark.slow, pytest.mark.slow(optimized=True)
GRADIENT_PRECISION = 2 * LEVEL_PRECISION  # the logarithm is an estimate too
BLENDED = [name for name in FORMATS if "i" not in channels_of(name).meaning]


@pytest.fixture
def requests(rng):
    return random_requests(rng)


@pytest.fixture
def answers(device, kernel, requests):
    """Runs a corpus shader on the requests, and gives each of its answers to them."""

    def run(name, count, **arguments):
        y = device.zeros((COUNT, count, 4))
        try:
            kernel(name)(COUNT, device.array(requests), y, **arguments)
        except vkc.UnsupportedError as error:
            assert (device.api, "cannot filter depth" in str(error)) == ("vulkan", True)
            pytest.skip(str(error))
        return y.numpy().swapaxes(0, 1)

    return run


def case(name, levels, *marks, **options):
    label = "-".join([name, str(levels), *("+".join(np.atleast_1d(value)) for value in options.values())])
    return pytest.param(name, levels, Sampler(**options), marks=marks, id=label)


@pytest.mark.parametrize(
    ("name", "levels", "sampler"),
    [
        case("rgba8", 1),
        case("rgba32f", 4, plain_only, address=("mirror", "repeat")),
        case("rg16f", 3, slow, address=("repeat", "border"), border="white", mip_filter="nearest"),
        case("srgb8_alpha8", 1, slow, address="border", border="black"),
        case("rgba8_snorm", 4, slow, address=("border", "mirror"), filter="nearest", mip_filter="linear"),
        case("srgb8_alpha8", 1, slow, address="repeat"),
        case("r16", 2, slow, filter="nearest"),
        *(case(name, 1, slow, address="border", border="white") for name in BLENDED),
        *(
            case(name, 1, slow, filter=filter_, address=address)
            for name, filter_ in (("rgba16f", "linear"), ("rg8", "nearest"))
            for address in ADDRESSES
        ),
    ],
)
def test_a_plane(device, answers, requests, rng, name, levels, sampler):
    check_plane(device, answers, requests, rng, name, levels, sampler)


@plain_only
def test_one_translation_takes_every_sampler(any_textures, device, answers, requests, rng):
    names, borders = itertools.cycle(BLENDED), itertools.cycle(BORDERS)
    for across, down, filter_ in itertools.product(ADDRESSES, ADDRESSES, FILTERS):
        sampler = Sampler(
            filter=filter_, address=(across, down), mip_filter=rng.choice(FILTERS).item(), border=next(borders)
        )
        check_plane(device, answers, requests, rng, next(names), int(rng.integers(1, 4)), sampler)


def check_plane(device, answers, requests, rng, name, levels, sampler):
    texture, image = random_texture(device, rng, (6, 11), name, "2d", levels)
    plain, at_level, shifted, projected, by_gradients = answers("sampling_plane", 5, plane=texture.sampled(sampler))
    at, lod = requests["at"], requests["lod"]
    assert_sampled(plain, image, sampler, at)
    assert_sampled(at_level, image, sampler, at, lod)
    assert_sampled(shifted, image, sampler, at, lod, np.array([-3, 2]))
    assert_sampled(projected, image, sampler, at / requests["divisor"][:, None], lod)
    lod = image.lod_of(at, requests["along_x"], requests["along_y"])
    assert_sampled(by_gradients, image, sampler, at, lod, lod_precision=GRADIENT_PRECISION)


@pytest.mark.parametrize(
    ("name", "levels", "sampler"),
    [
        case("rgba16f", 3, plain_only, address=("repeat", "border", "mirror"), border="white"),
        case("r8", 1, filter="nearest", address="border"),
        case("rg32f", 3, slow, filter="nearest", address=("mirror", "clamp", "border")),
        case("rgba8", 1, slow, address="repeat"),
        case("rg16_snorm", 1, slow, address="border"),
        case("srgb8_alpha8", 2, slow, mip_filter="nearest"),
    ],
)
def test_lines_layers_and_volumes(device, answers, requests, rng, name, levels, sampler):
    kinds = {"line": ("1d", 9), "lines": ("1d_array", 3, 7), "planes": ("2d_array", 3, 5, 4), "volume": ("3d", 5, 3, 6)}
    made = {key: random_texture(device, rng, shape, name, kind, levels) for key, (kind, *shape) in kinds.items()}
    y = answers("sampling_kinds", 6, **{key: texture.sampled(sampler) for key, (texture, _) in made.items()})
    (line, lines, planes, volume), at, lod = (image for _, image in made.values()), requests["at"], requests["lod"]
    assert_sampled(y[0], line, sampler, at / requests["divisor"][:, None], lod)
    assert_sampled(y[1], lines, sampler, at[:, [0, 3]], lod, 2)
    assert_sampled(y[2], planes, sampler, at[:, [0, 1, 3]], lod)
    assert_sampled(y[3], volume, sampler, at, lod, np.array([1, 0, -2]))
    assert_sampled(y[4], lines, sampler, at[:, [0, 3]], lod)
    lod = volume.lod_of(at, requests["along_x"], requests["along_y"])
    assert_sampled(y[5], volume, sampler, at, lod, lod_precision=GRADIENT_PRECISION)


@pytest.mark.parametrize(
    ("name", "levels", "sampler"),
    [case("rgba32f", 3, plain_only, address="repeat"), case("rg8", 1, filter="nearest"), case("rgba16f", 1, slow)],
)
def test_cubes(device, answers, requests, rng, name, levels, sampler):
    requests["at"][:, :3] = rng.normal(size=(COUNT, 3))
    at = requests["at"]
    for step, key in enumerate(("along_x", "along_y"), 1):  # in the plane of the face, along its two axes
        other_axis = (np.abs(at[:, :3]).argmax(axis=1) + step) % 3
        requests[key] = 4 * requests[key].sum(axis=1, keepdims=True) * np.eye(4)[other_axis]
    cube, image = random_texture(device, rng, (6, 5, 5), name, "cube", levels)
    cubes, images = random_texture(device, rng, (3, 6, 4, 4), name, "cube_array", levels)
    y = answers("sampling_cubes", 3, cube=cube.sampled(sampler), cubes=cubes.sampled(sampler))
    assert_sampled(y[0], images, sampler, at, requests["lod"])
    lod = image.lod_of(at, requests["along_x"], requests["along_y"])
    assert_sampled(y[1], image, sampler, at, lod, lod_precision=GRADIENT_PRECISION)
    assert_gathered(y[2], image, sampler, at, 1)


@pytest.mark.parametrize(
    ("name", "levels", "sampler"),
    [
        case("rgba8", 2, plain_only, filter="nearest", address=("border", "mirror"), border="white"),
        case("rg32f", 1, filter="nearest", address=("repeat", "clamp")),
    ],
)
def test_gathers(device, answers, requests, rng, name, levels, sampler):
    plane, image = random_texture(device, rng, (6, 11), name, "2d", levels)
    integers, layers = random_texture(device, rng, (3, 4, 5), "rg16i", "2d_array")
    y = answers("gathers", 7, plane=plane.sampled(sampler), integers=integers.sampled(sampler))
    at, i = requests["at"], np.arange(COUNT)
    assert_gathered(y[0], image, sampler, at)
    assert_gathered(y[1], image, sampler, at, 1, np.array([2, -1]))
    assert_gathered(y[2], image, sampler, at, 2, np.column_stack([i % 5, -(i % 3)]))
    for k, offset in enumerate(np.array([(0, 1), (-2, 3), (7, -8), (1, 0)])):  # each takes its footprint's first texel
        assert_gathered(y[3][:, k], image, sampler, at, 1, offset, only=3)
    assert_gathered(y[4], image, sampler, at, 3)
    assert_gathered(y[5], layers, sampler, at[:, [0, 1, 3]], 1)
    assert_sampled(y[6], layers, sampler, at[:, [0, 1, 3]])


@pytest.mark.parametrize(
    ("name", "levels", "sampler"),
    [
        case("depth32f", 2, plain_only, compare="less", address="border", border="white"),
        case("depth16", 1, compare="greater_equal", filter="nearest", address="repeat"),
        *(case("depth32f", 1, slow, compare=compare, filter="nearest") for compare in COMPARISONS),
    ],
)
def test_comparisons(device, answers, requests, rng, name, levels, sampler):
    kinds = {"plane": ("2d", 6, 11), "planes": ("2d_array", 3, 5, 4), "cube": ("cube", 6, 4, 4)}
    made = {key: random_texture(device, rng, shape, name, kind, levels) for key, (kind, *shape) in kinds.items()}
    (plane, planes, cube), at, reference = (image for _, image in made.values()), requests["at"], requests["reference"]
    if name == "depth32f":  # where a reference can equal a depth exactly
        reference[::3] = plane.gather(Sampler(), at.astype("f8"))[::3, 0]
        requests["divisor"][::3] = 1
    y, gathered = answers("shadows", 2, **{key: texture.sampled(sampler) for key, (texture, _) in made.items()})
    divisor = requests["divisor"]
    assert_sampled(y[:, :1], plane, sampler, at, requests["lod"], np.array([1, -1]), reference)
    assert_sampled(y[:, 1:2], plane, sampler, at / divisor[:, None], reference=reference / divisor)
    assert_sampled(y[:, 2:3], planes, sampler, at[:, [0, 1, 3]], reference=reference)
    assert_sampled(y[:, 3:], cube, sampler, at - 0.5, reference=reference)
    assert_gathered(gathered, plane, sampler, at, reference=reference)


def test_textures_pass_through_functions_and_barriers(device, answers, requests, rng):
    first, first_image = random_texture(device, rng, (6, 11), "rgba8", "2d")
    second, second_image = random_texture(device, rng, (4, 3), "rg16f", "2d")
    one, other, own = Sampler(address="mirror"), Sampler(filter="nearest"), Sampler(address="repeat")
    mailbox = device.empty_texture((COUNT // 64, 64), "rgba32f")
    y = answers(
        "texture_passing", 4, first=first, second=second.sampled(own), one=one, other=other, mailbox=mailbox, turns=2
    )
    at = requests["at"][np.arange(COUNT) ^ 33]
    assert_sampled(y[0], first_image, one, at)
    assert_sampled(y[1], second_image, own, at)
    assert_sampled(y[2], first_image, other, at)
    assert_sampled(y[3], second_image, own, at + 1)


def test_arrays_of_textures(device, answers, requests, rng):
    formats = ["rgba8", "r32f", "rgba8", "r32f", "rgba8"]
    textures, images = zip(
        *(random_texture(device, rng, (3 + k, 9 - k), f, "2d") for k, f in enumerate(formats)), strict=True
    )
    samplers = [Sampler(address="repeat"), Sampler(filter="nearest"), Sampler(address="border")]
    combined = [texture.sampled(sampler) for texture, sampler in zip(textures, samplers, strict=False)]
    counts = [device.texture(np.zeros((1, COUNT // 64), "u4"), "r32ui") for _ in range(2)]
    y = answers("texture_arrays", 3, combined=combined, apart=textures[3:], samplers=samplers[:2], counts=counts)
    at, i = requests["at"], np.arange(COUNT).reshape(-1, 64)
    for k in range(3):
        assert_sampled(y[0][k::3], images[k], samplers[k], at[k::3])
    for group, rows in enumerate(i):
        assert_sampled(y[1][rows], images[3 + group % 2], samplers[group // 2], at[rows])
        last = images[group % 3].fetch(images[group % 3].size()[None] - 1)
        np.testing.assert_allclose(y[2][rows], np.repeat(last, 64, axis=0), atol=1e-6)
    assert [each.numpy()[0].tolist() for each in counts] == [i[:, k::2].sum(axis=1).tolist() for k in range(2)]
