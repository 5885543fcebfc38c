"""Finding, reading and writing the texels of a texture."""

import functools

import numpy as np

from vkcompute.simulator.access import Access
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import State
from vkcompute.simulator.values import Lanes, Mask, over_components
from vkcompute.toolchain import texel_values
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS, KINDS
from vkcompute.toolchain.texture_layout import TextureLayout


class Texture:
    """As one instruction uses it, in the lanes that are running."""

    def __init__(self, state: State, site: Site, number: int, sampler: int) -> None:
        self._state, self._site, self.number, self._sampler = state, site, number, sampler
        self._window = state.resources.windows[number]
        assert self._window.texture
        self.layout, self.name = self._window.texture, self._window.name or "a texture"
        self.format, self.kind = FORMATS[self.layout.format], KINDS[self.layout.kind]
        self.has_layers = self.kind.is_array or self.kind.is_cube
        self.coordinates = self.kind.axes + self.has_layers  # of a texel, with its layer or face

    @property
    def sampler(self) -> Sampler:
        return self._state.resources.samplers[self._sampler]

    def sizes(self, level: np.ndarray) -> np.ndarray:
        """The width, the height, and the depth or the layers."""
        return _levels(self.layout)[:3, level]

    def locate(self, index: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offset of a texel, and whether there is one."""
        has_level = (level >= 0) & (level < self.layout.levels)
        width, height, depth, start = _levels(self.layout)[:, level * has_level]
        x, y, z = (*index[: self.kind.axes], 0, 0)[:3]
        z = index[-1] if self.has_layers else z
        is_inside = has_level & (x >= 0) & (x < width) & (y >= 0) & (y < height) & (z >= 0) & (z < depth)
        return start + ((z * height + y) * width + x) * self.format.nbytes, is_inside

    def _access(self, offset: np.ndarray, is_inside: np.ndarray) -> Access:
        mask = Mask(self._state.mask.bits & is_inside)
        return Access(self._state, self._site, self._window, mask, mask.pick(offset))

    @property
    def _channel_offsets(self) -> np.ndarray:
        return np.arange(self.format.channels)[:, None] * self.format.dtype.itemsize

    def read(self, offset: np.ndarray, is_inside: np.ndarray) -> Lanes:
        """Four channels. A texel that is not there is zeros, and a format without alpha has 1 for it."""
        access, stored = self._access(offset, is_inside), Lanes(np.zeros((self.format.channels, 1), self.format.dtype))
        if access.mask.count:
            stored = access.read(self.format.dtype, self._channel_offsets)
        values = texel_values.decoded(
            np.where(access.mask.bits, stored.data, stored.data.dtype.type(0)).T, self.format
        ).T
        texel = np.zeros((4, values.shape[1]), values.dtype)
        texel[3], texel[: len(values)] = 1, values
        return Lanes(texel, over_components(stored))

    def write(self, offset: np.ndarray, is_inside: np.ndarray, value: Lanes) -> None:
        """One that is not there is left out, as Vulkan says."""
        access = self._access(offset, is_inside)
        if access.mask.count:
            is_narrowed = self.format.reads_as == "float" and self.format.encoding != "float"
            data = np.nan_to_num(value.data.astype(np.float32)) if is_narrowed else value.data
            stored = texel_values.encoded(data.T, self.format).T
            access.write(
                self._channel_offsets, Lanes(stored, over_components(value) if self.format.is_packed else value.doubt)
            )


@functools.lru_cache(maxsize=64)
def _levels(layout: TextureLayout) -> np.ndarray:
    """The width, height, depth and offset of each mip level, as rows."""
    levels = [(layout.level(number), layout.offset_of(number)) for number in range(layout.levels)]
    return np.array([(each.width, each.height, each.depth, offset) for each, offset in levels], np.int64).T
