"""A recording's textures as a bundle's. A texel buffer is none of them: it lies in a buffer."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vkcompute.export.describe import Json
from vkcompute.runtime.backend import Backend, Memory, Region, TextureCopy
from vkcompute.runtime.stream import Stream
from vkcompute.toolchain.texels import FORMATS, KINDS, size_limit
from vkcompute.toolchain.texture_layout import TextureLayout


class Levels(NamedTuple):
    """Some mip levels of a texture on the device."""

    region: Region
    layout: TextureLayout

    def each(self) -> list["Levels"]:
        (memory, start, _), layout = self
        levels = [(start + layout.offset_of(at), layout.level(at)) for at in range(layout.levels)]
        return [Levels(Region(memory, offset, level.nbytes), level) for offset, level in levels]


class Textures:
    """They are numbered in the order of first use. A mip level that is only ever used alone becomes a texture."""

    def __init__(self, used: Iterable[Levels]) -> None:
        used = list(dict.fromkeys(used))
        by_memory: defaultdict[Memory, list[Levels]] = defaultdict(list)
        for each in used:
            by_memory[each.region.memory].append(each)
        numbers: dict[Levels, int] = {}
        self._places: dict[Levels, tuple[int, int]] = {}  # a texture's number, and the first of the levels in it
        for each in used:
            around = (other for other in by_memory[each.region.memory] if other.region.overlaps(each.region))
            whole = max(around, key=lambda other: other.layout.levels)
            level = whole.layout.level_at(each.region.offset - whole.region.offset)
            self._places[each] = numbers.setdefault(whole, len(numbers)), level
        self.layouts = [whole.layout for whole in numbers]
        self.data: dict[int, np.ndarray] = {}  # packed
        self._uses: list[set[str]] = [set() for _ in numbers]
        self._settled: set[Levels] = set()  # the single levels that need no more thought

    def view(self, levels: Levels) -> Json:
        number, level = self._places[levels]
        return {"texture": number, "level": level, "levels": levels.layout.levels}

    def add_uses(self, levels: Levels, uses: Iterable[str]) -> None:
        """By the names that `Backend.texture_uses` gives."""
        self._uses[self._places[levels][0]].update(uses)

    def define(self, levels: Levels) -> None:
        """Note that every texel is written here, so that what they held before no longer matters."""
        self._settled.update(levels.each())

    def keep(self, levels: Levels, backend: Backend, stream: Stream) -> None:
        """Fetch what the device holds in those of the levels that were not defined."""
        number, first = self._places[levels]
        for at, level in enumerate(levels.each(), first):
            if level not in self._settled:
                self._settled.add(level)
                whole, packed = self.layouts[number], stream.allocate(level.layout.nbytes)
                if number not in self.data:
                    self.data[number] = np.zeros(whole.nbytes, np.uint8)
                backend.submit(TextureCopy(level.region, packed.region, level.layout, is_upload=False))
                backend.read(packed.region, self.data[number][whole.offset_of(at) :][: level.layout.nbytes])

    def described(self, number: int) -> Json:
        layout = self.layouts[number]
        sizes = {"width": layout.width, "height": layout.height, "depth": layout.depth, "levels": layout.levels}
        uses = sorted(self._uses[number])
        return {"kind": layout.kind} | described_format(layout.format) | sizes | {"bytes": layout.nbytes, "uses": uses}

    def needs(self) -> Json:
        """By the names of `vkc.Limits`."""
        most = dict.fromkeys(("texture_size", "texture_size_3d", "texture_size_cube", "texture_layers"), 0)
        for layout in self.layouts:
            kind = KINDS[layout.kind]
            name = size_limit(layout.kind)
            most[name] = max(most[name], *layout.shape[-kind.axes :])
            most["texture_layers"] = max(most["texture_layers"], 1 if kind.axes == 3 else layout.depth)
        return most


def described_format(name: str) -> Json:
    return {"format": name, "vulkan_format": FORMATS[name].vulkan, "texel_bytes": FORMATS[name].nbytes}
