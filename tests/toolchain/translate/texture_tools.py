"""Random textures with their models, requests to sample them, and the precision that Vulkan states."""

import itertools

import numpy as np
from toolchain.translate.image_model import Image, channels_of

COUNT = 256  # of requests
REQUEST = np.dtype(
    {
        "names": ["at", "along_x", "along_y", "lod", "divisor", "reference"],
        "formats": ["4f4", "4f4", "4f4", "f4", "f4", "f4"],
        "itemsize": 64,
    }
)
# Hardware snaps a coordinate to `subTexelPrecisionBits` of a texel, and a level to `mipmapPrecisionBits`. Vulkan asks
# for four of each. We ask for the eight of a texel that desktop drivers have, and allow a second step for rounding.
TEXEL_PRECISION, LEVEL_PRECISION = 2.0**-7, 2.0**-4
# Vulkan lets a filter work in the precision of the format, of which the coarsest here has eight bits. Each axis and
# the mip levels may round once.
FILTER_PRECISION = 2.0**-7


def random_pixels(rng, shape, name):
    """Floats lie from 0 to 1. Any other format takes all its values."""
    format_ = channels_of(name)
    if format_.is_packed:
        words = rng.integers(0, 2**32, (*shape, 1), "u4")
        below_one = np.uint32(sum(bits << shift for bits, shift in ((0x3BF, 0), (0x3BF, 11), (0x1DF, 22))))
        return words & below_one if format_.meaning == "f" else words
    shape = (*shape, len(format_.widths))
    if format_.meaning == "f":
        return rng.random(shape).astype(format_.dtype)
    return rng.integers(np.iinfo(format_.dtype).min, np.iinfo(format_.dtype).max, shape, format_.dtype, endpoint=True)


def random_texture(device, rng, shape, name, kind, levels=1):
    """The texture, each of whose levels is unlike the others, and its model."""
    texture, pixels = device.empty_texture(shape, name, kind=kind, levels=levels), []
    for level in map(texture.level, range(levels)):
        pixels.append(random_pixels(rng, level.shape[: len(shape)], name))
        level.write(pixels[-1])
    return texture, Image(pixels, name, kind)


def random_requests(rng):
    """Half lie inside the texture, and the others up to two sizes beyond it. The fourth coordinate is for a layer."""
    requests, rows = np.zeros(COUNT, REQUEST), np.arange(COUNT)
    requests["at"] = np.where(rows[:, None] % 2, rng.random((COUNT, 4)), rng.uniform(-2, 3, (COUNT, 4)))
    requests["at"][:, 3] = rng.uniform(-1, 4, COUNT)
    # Each gradient lies along an axis of its own, since Vulkan lets a driver estimate any others coarsely.
    first_axis = rng.integers(0, 2, COUNT)
    for name, axis in (("along_x", first_axis), ("along_y", 1 - first_axis)):
        requests[name][rows, axis] = rng.choice([-1, 1], COUNT) * 2 ** rng.uniform(-5, 0, COUNT)
    requests["lod"], requests["divisor"] = rng.uniform(-1, 4, COUNT), rng.choice([-2, 0.7, 1.5], COUNT)
    requests["reference"] = rng.uniform(-0.2, 1.2, COUNT)
    return requests


def _assert_among(actual, answers, tolerance):
    """Between the least and the greatest of the answers."""
    low, high = np.min(answers, axis=0), np.max(answers, axis=0)
    excess = np.maximum(low - actual, actual - high).reshape(len(actual), -1).max(axis=1)
    wrong = np.flatnonzero(~(excess <= tolerance))
    first = wrong[:1]
    assert not wrong.size, f"{wrong.size} are wrong; {first} is {actual[first]}, not {low[first]} to {high[first]}"


def _nudges(image):
    return [TEXEL_PRECISION * np.array(signs) for signs in itertools.product((-1, 1), repeat=image.axes)]


def assert_sampled(actual, image, sampler, at, lod=0.0, offset=0, reference=None, lod_precision=LEVEL_PRECISION):
    """The answers are those of the model, for some coordinates within the precision."""
    least, most = lod - lod_precision, lod + lod_precision  # a whole level between them may give the extreme
    lods = (least, np.clip(np.rint(lod), least, most), most) if len(image.levels) > 1 else (lod,)
    nudged = itertools.product(lods, [0, *_nudges(image)])
    answers = [image.sample(sampler, at.astype("f8"), each, offset + nudge, reference) for each, nudge in nudged]
    _assert_among(actual, np.array(answers)[..., : actual.shape[1]], FILTER_PRECISION)


def assert_gathered(actual, image, sampler, at, component=0, offset=0, reference=None, only=slice(None)):
    """`only` picks among the four texels."""
    answers = [image.gather(sampler, at.astype("f8"), component, offset + nudge, reference) for nudge in _nudges(image)]
    _assert_among(actual, np.array(answers)[..., only], FILTER_PRECISION)
