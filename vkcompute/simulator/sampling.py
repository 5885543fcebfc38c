"""Sampling a texture exactly, as Vulkan's chapter on image operations describes it."""

import itertools
from collections.abc import Callable

import numpy as np

from vkcompute.simulator.textures import Texture
from vkcompute.simulator.values import stack

_FAR = 1 << 40  # texels; a coordinate beyond that has no fraction left
_ON_AN_EDGE = 1e-4  # of a texel
_BORDERS = {"transparent": (0, 0, 0, 0), "black": (0, 0, 0, 1), "white": (1, 1, 1, 1)}
_COMPARISONS: dict[str | None, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in ("less", "equal", "less_equal", "greater", "not_equal", "greater_equal")},
    "never": lambda _, depth: np.zeros(depth.shape, bool),
    "always": lambda _, depth: np.ones(depth.shape, bool),
}
# For each face of a cube, the components of a direction that become s and t, and their signs.
_ACROSS, _ACROSS_SIGN = np.array([2, 2, 0, 0, 0, 0]), np.array([-1, 1, 1, 1, 1, -1])
_DOWN, _DOWN_SIGN = np.array([1, 1, 2, 2, 1, 1]), np.array([-1, -1, 1, -1, -1, -1])
_GATHER_ORDER = ((0, 1), (1, 1), (1, 0), (0, 0))


def _face_of(direction: np.ndarray) -> np.ndarray:
    axis = 2 - np.abs(direction[::-1]).argmax(axis=0)  # in a tie, z goes before y, and y before x
    return 2 * axis + (direction[axis, np.arange(len(axis))] < 0)


def _on_face(vector: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its components along a face, and the one towards it."""
    lanes = np.arange(len(face))
    along = stack(vector[_ACROSS[face], lanes] * _ACROSS_SIGN[face], vector[_DOWN[face], lanes] * _DOWN_SIGN[face])
    return along, vector[face // 2, lanes] * (1 - face % 2 * 2)


def _projected(direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The face that it meets, and where, from 0 to 1."""
    face = _face_of(direction)
    along, towards = _on_face(direction, face)
    return face, np.nan_to_num(along / towards) / 2 + 0.5


def _direction_of(face: np.ndarray, place: np.ndarray) -> np.ndarray:
    direction, lanes = np.zeros((3, len(face))), np.arange(len(face))
    direction[_ACROSS[face], lanes] = (2 * place[0] - 1) * _ACROSS_SIGN[face]
    direction[_DOWN[face], lanes] = (2 * place[1] - 1) * _DOWN_SIGN[face]
    direction[face // 2, lanes] = 1 - face % 2 * 2
    return direction


def _wrapped(index: np.ndarray, size: np.ndarray, address: str) -> np.ndarray:
    if address == "repeat":
        return index % size
    if address == "mirror":
        return np.minimum(index % (2 * size), (-1 - index) % (2 * size))
    return np.clip(index, 0, size - 1) if address == "clamp" else index


class Request:
    """One instruction's coordinates, which have all lanes, and the depth that it compares with."""

    def __init__(self, texture: Texture, at: np.ndarray, reference: np.ndarray | None) -> None:
        self._texture, self._sampler, kind = texture, texture.sampler, texture.kind
        is_clamped = reference is not None and texture.format.encoding == "unorm"
        self._reference = np.clip(reference, 0, 1) if is_clamped and reference is not None else reference
        self._direction, self._place, self._layer = at[:3], at[: kind.axes], np.zeros(at.shape[1], np.int64)
        if kind.is_array:
            layers = texture.layout.depth // (6 if kind.is_cube else 1)
            self._layer = np.rint(at[kind.axes + kind.is_cube]).clip(0, layers - 1).astype(np.int64)
        if kind.is_cube:
            face, self._place = _projected(self._direction)
            self._layer = 6 * self._layer + face
        self.is_between_texels = np.zeros(1, bool)  # for a nearest filter, so near that rounding decides

    def level_of(self, along_x: np.ndarray, along_y: np.ndarray) -> np.ndarray:
        """From the gradients of the coordinates."""
        lengths = []
        for gradient in (along_x, along_y):
            if self._texture.kind.is_cube:
                face = self._layer % 6
                along, towards = _on_face(self._direction, face)
                step_along, step_towards = _on_face(np.broadcast_to(gradient, self._direction.shape), face)
                gradient = (step_along * towards - along * step_towards) / (2 * towards**2)
            lengths.append(np.linalg.norm(gradient * self._size(np.zeros(1, np.int64)), axis=0))
        return np.log2(np.maximum(*lengths))

    def filtered(self, level: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        level = np.nan_to_num(level).clip(0, self._texture.layout.levels - 1)
        if self._sampler.mip_filter == "nearest":
            return self._within(np.ceil(level - 0.5).astype(np.int64), offset)
        finer, fraction = self._within(np.floor(level).astype(np.int64), offset), level % 1
        if not fraction.any():
            return finer
        return (1 - fraction) * finer + fraction * self._within(np.ceil(level).astype(np.int64), offset)

    def gathered(self, component: int, offset: np.ndarray | None) -> np.ndarray:
        level = np.zeros(1, np.int64)
        texels = self._footprint(np.floor(self._position(level, offset) - 0.5).astype(np.int64), level)
        return stack(*(texels[step][component] for step in _GATHER_ORDER))

    def gathered_apart(self, component: int, offsets: np.ndarray) -> np.ndarray:
        """With an offset for each of the four."""
        return stack(*(self.gathered(component, offset)[3] for offset in offsets))

    def _size(self, level: np.ndarray) -> np.ndarray:
        return self._texture.sizes(level)[: self._texture.kind.axes]

    def _position(self, level: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """In texels."""
        return (self._place * self._size(level)).clip(-_FAR, _FAR) + (0 if offset is None else offset)

    def _within(self, level: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        position, size = self._position(level, offset), self._size(level)
        if self._sampler.filter == "nearest":
            is_inexact = (size & size - 1 != 0) & (position > 0.5) & (position < size - 0.5)
            is_on_edge = is_inexact & (np.abs(position - np.rint(position)) < _ON_AN_EDGE)
            self.is_between_texels = self.is_between_texels | is_on_edge.any(axis=0)
            index = np.floor(position).astype(np.int64)
            return self._texel(index.clip(0, size - 1) if self._texture.kind.is_cube else index, level)
        first = np.floor(position - 0.5)
        fraction, total = position - 0.5 - first, np.zeros(1)
        for step, texel in self._footprint(first.astype(np.int64), level).items():
            weight = np.where(np.array(step)[:, None], fraction, 1 - fraction).prod(axis=0)
            total = total + np.where(weight > 0, weight * texel, 0)
        return total

    def _footprint(self, first: np.ndarray, level: np.ndarray) -> dict[tuple[int, ...], np.ndarray]:
        """The texels that a linear filter blends, by their steps from the first."""
        indices = {step: first + np.array(step)[:, None] for step in itertools.product((0, 1), repeat=len(first))}
        texels = {step: self._texel(index, level) for step, index in indices.items()}
        if self._texture.kind.is_cube:  # only three faces meet at a corner, and their mean stands for a fourth
            total = sum(texel.astype(float) for texel in texels.values())
            for step, index in indices.items():
                is_corner = ((index < 0) | (index >= self._size(level))).all(axis=0)
                texels[step] = np.where(is_corner, (total - texels[step]) / 3, texels[step])
        return texels

    def _texel(self, index: np.ndarray, level: np.ndarray) -> np.ndarray:
        texture, size, layer = self._texture, self._size(level), self._layer
        if texture.kind.is_cube:  # beyond an edge lies a texel of the next face
            face, place = _projected(_direction_of(layer % 6, (index + 0.5) / size))
            index, layer = np.minimum(place * size, size - 1).astype(np.int64), layer - layer % 6 + face
        else:
            index = stack(*map(_wrapped, index, size, self._sampler.address))
        offset, is_inside = texture.locate(stack(*index, layer) if texture.has_layers else index, level)
        texel = texture.read(offset, is_inside).data
        if "border" in self._sampler.address:
            channels = len(texture.format.bits)
            border = np.array(_BORDERS[self._sampler.border], texel.dtype)[:channels, None]
            texel[:channels] = np.where(is_inside, texel[:channels], border)
        if self._reference is None:
            return texel
        return _COMPARISONS[self._sampler.compare](self._reference, texel[:1]).astype(float)
