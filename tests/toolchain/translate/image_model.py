"""Vulkan's image operations in float64 NumPy, after the chapter of that name in its specification.

It shares no code and no table with the package. Each function takes a batch of requests along the first axis.
"""

import itertools
import operator
import re
from typing import NamedTuple

import numpy as np

# Formats


class Channels(NamedTuple):
    widths: tuple  # in bits
    meaning: str  # "unorm", "snorm", "srgb", "f", "i" or "ui"

    @property
    def is_packed(self):
        return len(set(self.widths)) > 1

    @property
    def dtype(self):
        letter = {"snorm": "i", "i": "i", "f": "f"}.get(self.meaning, "u")
        return np.dtype("u4" if self.is_packed else f"{letter}{self.widths[0] // 8}")


_IRREGULAR = {
    "rgb10_a2": Channels((10, 10, 10, 2), "unorm"),
    "rgb10_a2ui": Channels((10, 10, 10, 2), "ui"),
    "r11f_g11f_b10f": Channels((11, 11, 10), "f"),
    "srgb8_alpha8": Channels((8,) * 4, "srgb"),
    "depth16": Channels((16,), "unorm"),
    "depth32f": Channels((32,), "f"),
}


def channels_of(name):
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    letters, width, suffix = re.fullmatch(r"([rgba]+)(\d+)_?(\w*)", name).groups()
    return Channels((int(width),) * len(letters), suffix or "unorm")


def _unsigned_float(bits, width):
    """Five bits of exponent, and the rest of mantissa."""
    exponent, fraction = bits >> (width - 5), (bits % (1 << (width - 5))) / (1 << (width - 5))
    finite = np.where(exponent == 0, 2.0**-14 * fraction, 2.0 ** (exponent - 15) * (1 + fraction))
    return np.where(exponent < 31, finite, np.where(fraction == 0, np.inf, np.nan))


def decode(pixels, name):
    """The numbers in stored pixels, whose last axis has the channels or the one packed word."""
    format_ = channels_of(name)
    widths = np.array(format_.widths)
    if format_.is_packed:
        pixels = (pixels.astype("i8") >> (np.cumsum(widths) - widths)) % (1 << widths)
        if format_.meaning == "f":
            return _unsigned_float(pixels, widths)
    values = pixels.astype("f8")
    if format_.meaning == "snorm":
        return np.maximum(values / (2.0 ** (widths - 1) - 1), -1)
    if format_.meaning in ("unorm", "srgb"):
        values /= 2.0**widths - 1
    if format_.meaning == "srgb":
        colour = values[..., :3]
        values[..., :3] = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
    return values


def as_rgba(values):
    """A format's missing colours are 0, and its missing alpha is 1."""
    missing = np.array([0, 0, 0, 1])[values.shape[-1] :]
    return np.concatenate([values, np.broadcast_to(missing, (*values.shape[:-1], len(missing)))], axis=-1)


# Cubes. For each face: the direction's components that are s, t and the major axis, as rows.

_X, _Y, _Z = np.eye(3)
_FACES = np.array([[-_Z, -_Y, _X], [_Z, -_Y, -_X], [_X, _Z, _Y], [_X, -_Z, -_Y], [_X, -_Y, _Z], [-_X, -_Y, -_Z]])


def _select_face(direction):
    """The face, and the coordinates on it from 0 to 1."""
    face = np.argmax(direction @ _FACES[:, 2].T, axis=1)
    s, t, major = np.einsum("nij,nj->in", _FACES[face], direction)
    return face, 0.5 * np.stack([s, t], axis=1) / major[:, None] + 0.5


# Sampling

_BORDERS = {"transparent": (0, 0, 0, 0), "black": (0, 0, 0, 1), "white": (1, 1, 1, 1)}
_COMPARISONS = {
    "never": lambda a, b: np.zeros_like(b),
    "less": operator.lt,
    "equal": operator.eq,
    "less_equal": operator.le,
    "greater": operator.gt,
    "not_equal": operator.ne,
    "greater_equal": operator.ge,
    "always": lambda a, b: np.ones_like(b),
}


def _wrap(i, size, address):
    if address == "repeat":
        return i % size
    if address == "mirror":
        n = i % (2 * size) - size
        return size - 1 - np.where(n >= 0, n, -(1 + n))
    return np.clip(i, 0, size - 1) if address == "clamp" else np.clip(i, -1, size)


class Image:
    """`levels` are stored pixels, each with an axis of channels."""

    def __init__(self, levels, name, kind):
        self.name, self.is_cube, self.is_array = name, "cube" in kind, "array" in kind
        self.axes = 2 if self.is_cube else 1 if kind == "buffer" else int(kind[0])
        decoded = [decode(level, name) for level in levels]
        self.levels = [level.reshape(-1, *level.shape[-1 - self.axes :]) for level in decoded]  # each with layers
        self.layers = len(self.levels[0]) // (6 if self.is_cube else 1)

    def size(self, level=0):
        """Along x, y and z."""
        return np.array(self.levels[level].shape[-2:0:-1])

    def _texels(self, level, index, layer, outside):
        texels, size = self.levels[level], self.size(level)
        is_inside = ((index >= 0) & (index < size)).all(axis=1) & (layer >= 0) & (layer < len(texels))
        found = texels[(layer % len(texels), *(index % size).T[::-1])]
        return np.where(is_inside[:, None], found, np.array(outside)[: found.shape[1]])

    def fetch(self, index, level=0):
        """`index` has any layer or face after the axes. Outside it gives zeros, as with robustImageAccess."""
        layer = index[:, self.axes] if self.is_array or self.is_cube else np.zeros(len(index), int)
        each = [self._texels(n, index[:, : self.axes], layer, (0, 0, 0, 0)) for n in range(len(self.levels))]
        return as_rgba(np.array(each)[level, np.arange(len(index))])

    def _place(self, at):
        """The coordinates within a layer, and the layer."""
        given = at[:, self.axes + self.is_cube] if self.is_array else np.zeros(len(at))
        layer = np.clip(np.rint(given), 0, self.layers - 1).astype(int)
        if not self.is_cube:
            return at[:, : self.axes], layer
        face, on_face = _select_face(at[:, :3])
        return on_face, 6 * layer + face

    def _wrapped_texels(self, level, index, layer, sampler):
        size = self.size(level)
        if not self.is_cube:
            index = np.stack([_wrap(*each) for each in zip(index.T, size, sampler.address, strict=False)], axis=1)
            return self._texels(level, index, layer, _BORDERS[sampler.border])
        # The direction of a texel beyond an edge meets the neighbouring face, in the texel that takes its place.
        centre = np.column_stack([2 * (index + 0.5) / size - 1, np.ones(len(index))])
        face, on_face = _select_face(np.einsum("nij,ni->nj", _FACES[layer % 6], centre))
        return self._texels(level, np.minimum(on_face * size, size - 1).astype(int), layer // 6 * 6 + face, (0,) * 4)

    def _compared(self, texels, sampler, reference):
        if reference is None:
            return texels
        reference = np.clip(reference, 0, 1) if channels_of(self.name).meaning == "unorm" else reference
        return _COMPARISONS[sampler.compare](reference[:, None], texels).astype("f8")

    def _footprint(self, level, first, layer, sampler, reference):
        """The texels from `first` on that a linear filter blends, by their steps from it."""
        steps = list(itertools.product((0, 1), repeat=self.axes))
        texels = [self._wrapped_texels(level, first + step, layer, sampler) for step in steps]
        texels = np.array([self._compared(each, sampler, reference) for each in texels])
        if self.is_cube:  # beyond a corner there is no texel, and the mean of the other three stands in
            is_missing = np.array([((first + s < 0) | (first + s >= self.size(level))).all(axis=1) for s in steps])
            texels = np.where(is_missing[..., None], (texels.sum(axis=0) - texels) / 3, texels)
        return dict(zip(steps, texels, strict=True))

    def _filtered(self, level, place, layer, sampler, offset, reference):
        size = self.size(level)
        position = place * size + offset
        if sampler.filter == "nearest":
            index = np.floor(position).astype(int)
            index = np.clip(index, 0, size - 1) if self.is_cube else index
            return self._compared(self._wrapped_texels(level, index, layer, sampler), sampler, reference)
        first = np.floor(position - 0.5).astype(int)
        fraction = position - 0.5 - first
        footprint = self._footprint(level, first, layer, sampler, reference).items()
        return sum(np.where(step, fraction, 1 - fraction).prod(axis=1)[:, None] * texels for step, texels in footprint)

    def sample(self, sampler, at, lod=0.0, offset=0, reference=None):
        """`offset` is in texels, and need not be whole."""
        place, layer = self._place(at)
        last, rows = len(self.levels) - 1, np.arange(len(at))
        each = np.array([self._filtered(n, place, layer, sampler, offset, reference) for n in range(last + 1)])
        depth = np.clip(np.broadcast_to(lod, len(at)), 0, last)
        if sampler.mip_filter == "nearest":
            return as_rgba(each[np.ceil(depth + 0.5).astype(int) - 1, rows])
        high, fraction = np.floor(depth).astype(int), (depth % 1)[:, None]
        return as_rgba((1 - fraction) * each[high, rows] + fraction * each[np.minimum(high + 1, last), rows])

    def gather(self, sampler, at, component=0, offset=0, reference=None):
        place, layer = self._place(at)
        first = np.floor(place * self.size() + offset - 0.5).astype(int)
        footprint = self._footprint(0, first, layer, sampler, reference)
        return np.stack([as_rgba(footprint[step])[:, component] for step in ((0, 1), (1, 1), (1, 0), (0, 0))], axis=1)

    def lod_of(self, at, along_x, along_y):
        """From the gradients of the coordinates."""
        lengths = []
        for gradient in (along_x, along_y):
            if self.is_cube:  # the derivative of the coordinates on the face
                rows = _FACES[_select_face(at[:, :3])[0]]
                on, step = (np.einsum("nij,nj->ni", rows, each[:, :3]) for each in (at, gradient))
                gradient = 0.5 * (on[:, 2:] * step[:, :2] - on[:, :2] * step[:, 2:]) / on[:, 2:] ** 2
            lengths.append(np.linalg.norm(gradient[:, : self.axes] * self.size(), axis=1))
        return np.log2(np.maximum(*lengths))
