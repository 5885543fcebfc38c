"""How far a device's way of filtering textures may move a shader's results.

Texture hardware keeps 8 bits of a coordinate's fraction, so a sample can be off by 1/256 of the difference between
neighbouring texels along each axis. It may also blend in the texture's own precision, and it only approximates sRGB.
What becomes of those errors depends on the shader, which may average, amplify or threshold its samples. So it is run
again on textures that are nudged by so much, and each result is allowed what that did to it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vkcompute.check._arguments import HostTexture
from vkcompute.check._compare import errors_of
from vkcompute.toolchain import texel_values
from vkcompute.toolchain.texels import FORMATS, KINDS

_FRACTION_ERROR = 2.0**-8  # of a texel, and of a mip level
_RANDOM_RUNS = 6
_NEIGHBOURS = 16  # numbers on either side, over which the random runs are averaged
_DEVIATIONS = 4.5  # of the noise that they show
_MARGIN = 1.5  # a nudge is rounded to the texture's format, which may take a third off it

Nudged = dict[HostTexture, list[np.ndarray]]  # the levels of each


def is_inexact(texture: HostTexture) -> bool:
    return texture.is_filtered or FORMATS[texture.layout.format].encoding == "srgb"


def of_comparisons(textures: Sequence[HostTexture]) -> float:
    """A shadow sampler blends zeros and ones, whatever the depths are, so no nudge shows the error of its weights."""
    shadows = [each for each in textures if any(sampler.compare for sampler in each.samplers)]
    return max((_FRACTION_ERROR * (KINDS[each.layout.kind].axes + 1) for each in shadows), default=0.0)


def nudged(textures: Sequence[HostTexture]) -> Iterator[Nudged]:
    """With every texel up, then with every texel down, and then a few times with each up or down at random."""
    rng = np.random.default_rng(0)
    extremes = {each: [_extremes(each, level) for level in each.levels] for each in textures}

    def mixed(up: np.ndarray, down: np.ndarray) -> np.ndarray:
        return np.where(rng.integers(0, 2, up.shape, np.bool_), up, down)

    for choose in (lambda up, _: up, lambda _, down: down, *[mixed] * _RANDOM_RUNS):
        yield {each: [choose(*pair) for pair in extremes[each]] for each in textures}


def _extremes(texture: HostTexture, texels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One level with every texel up, and with every texel down. No blend leaves the range of what is blended."""
    format_ = FORMATS[texture.layout.format]
    given = texel_values.decoded(texels, format_)
    values, all_texels = np.nan_to_num(given, posinf=0, neginf=0), tuple(range(given.ndim - 1))
    low, high = values.min(axis=all_texels), values.max(axis=all_texels)
    if any("border" in sampler.address for sampler in texture.samplers):
        low, high = np.minimum(low, 0), np.maximum(high, 1)
    error = texel_values.steps(values, format_) + (
        _blending_error(texture, values, low, high) if texture.is_filtered else 0
    )
    if format_.encoding == "srgb":  # whose decoding is off even where all texels are alike
        low, high = np.zeros_like(low), np.ones_like(high)
    with np.errstate(over="ignore"):
        up, down = (np.where(np.isfinite(given), (values + each).clip(low, high), given) for each in (error, -error))
    return texel_values.encoded(up, format_), texel_values.encoded(down, format_)


def _blending_error(texture: HostTexture, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The most that coarse weights may move a sample near each texel, given the range of each channel."""
    kind, addresses = KINDS[texture.layout.kind], {each for sampler in texture.samplers for each in sampler.address}
    error = np.zeros_like(values)
    scaled = values * _FRACTION_ERROR  # first, so that no difference overflows
    to_any_texel = np.maximum(scaled - low * _FRACTION_ERROR, high * _FRACTION_ERROR - scaled)
    for axis in range(-kind.axes - 1, -1):
        rows = np.moveaxis(scaled, axis, 0)
        gaps = np.abs(np.diff(rows, axis=0, prepend=rows[:1], append=rows[-1:]))
        if kind.is_cube or addresses & {"repeat", "border"}:  # what lies beyond an edge may be anything
            gaps[[0, -1]] = np.moveaxis(to_any_texel, axis, 0)[[0, -1]]
        error += np.moveaxis(np.maximum(gaps[:-1], gaps[1:]), 0, axis)
    return error + to_any_texel if texture.layout.levels > 1 else error


class Leeway:
    """Of one flat array of results. `add` it the results of each of the nudged runs, in their order."""

    def __init__(self, plain: np.ndarray) -> None:
        self._plain, self._runs = plain, 0
        self._together, self._most, self._variance = (np.zeros(plain.shape) for _ in range(3))

    def add(self, results: np.ndarray) -> None:
        moved = np.nan_to_num(errors_of(results, self._plain), posinf=0)
        self._most = np.maximum(self._most, moved)
        self._runs += 1
        if self._runs <= 2:
            self._together = self._most
        else:
            self._variance += np.maximum(moved - self._together, 0) ** 2 / _RANDOM_RUNS

    def total(self) -> np.ndarray:
        """Where weights are positive, as in a blur, nothing moves a result more than nudging all texels one way.

        Where samples are subtracted, errors add up as noise does. A few runs tell its size only together with the
        neighbouring results.
        """
        if not self._variance.any():
            return _MARGIN * self._most
        width = 2 * _NEIGHBOURS + 1
        variance = np.convolve(np.pad(self._variance, _NEIGHBOURS, "symmetric"), np.full(width, 1 / width), "valid")
        return _MARGIN * np.maximum(self._most, self._together + _DEVIATIONS * np.sqrt(variance))
