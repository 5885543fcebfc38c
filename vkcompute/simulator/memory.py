"""Memory that invocations share: buffers, blocks of constants, textures and shared variables."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.simulator.doubts import APPROXIMATE
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.races import History
from vkcompute.simulator.values import UNSET, Index, Value
from vkcompute.toolchain.texels import FORMATS
from vkcompute.toolchain.texture_layout import TextureLayout

WORD = 4
ADDRESS_BITS = 36  # a buffer reference holds the number of its window above so many bits of offset


class Memory:
    """Bytes. Doubts and accesses are kept for each *cell*: a word, until a narrower type is used."""

    def __init__(self, data: np.ndarray, history: History | None, is_unset: bool = False) -> None:
        """The size is a multiple of 8. Memory without a history is never written."""
        self.data, self.history, self.cell_bytes = data, history, WORD
        self.doubt = np.full(len(data) // WORD, UNSET) if is_unset else None
        self.constants: dict[object, Value] = {}  # what has been loaded for all lanes at once, if it is never written

    def cells(self, offsets: np.ndarray, nbytes: int) -> np.ndarray:
        """Those of numbers of so many bytes, along a new first axis if each has several."""
        if nbytes < self.cell_bytes:
            parts, self.cell_bytes = self.cell_bytes // nbytes, nbytes
            self.doubt = None if self.doubt is None else np.repeat(self.doubt, parts)
            if self.history:
                self.history.split_cells(parts)
        first = offsets >> self.cell_bytes.bit_length() - 1
        return first if nbytes == self.cell_bytes else np.add.outer(np.arange(nbytes // self.cell_bytes), first)

    def doubts(self) -> np.ndarray:
        if self.doubt is None:
            self.doubt = np.zeros(len(self.data) // self.cell_bytes, np.uint64)
        return self.doubt

    def doubted_bytes(self) -> np.ndarray | None:
        return None if self.doubt is None else np.repeat(self.doubt & ~APPROXIMATE != 0, self.cell_bytes)

    def written_bytes(self) -> np.ndarray:
        assert self.history
        return np.repeat(self.history.written_cells(), self.cell_bytes)


@dataclass(eq=False)
class Window:
    """The part of a memory that one variable, or one element of an array of bindings, sees."""

    kind: Literal["buffer", "shared memory", "image", "block of constants"]
    name: str
    memory: Memory
    start: np.ndarray  # one for all lanes, or in shared memory one for each
    size: int
    layout: Layout | None = None
    texture: TextureLayout | None = None
    is_coherent: bool = False

    def place(self, offset: int) -> str:
        if self.texture:
            texel = np.unravel_index(offset // FORMATS[self.texture.format].nbytes, self.texture.shape)
            return f"texel {tuple(map(int, texel[::-1]))} of the image {self.name}".rstrip().replace(",)", ")")
        path = self.layout.path(self.name, offset) if self.layout else ""
        if not path or path.startswith("["):
            return f"byte {offset:,} of {self.name or self.title}"
        return path

    @property
    def is_bound(self) -> bool:
        """Whether it is a buffer behind a descriptor, which is all that robust access protects."""
        return self.kind == "buffer" and self.layout is not None

    @property
    def subject(self) -> str:
        """What tells it from the others in a fault. A block may have no name but its members'."""
        return self.name or self.place(0)

    @property
    def title(self) -> str:
        return self.kind if self.kind == "shared memory" else f"{'an' if self.kind == 'image' else 'a'} {self.kind}"


class MemoryPointer(NamedTuple):
    window: Index  # by its number
    offset: Index
    layout: Layout  # of what it points to
    stray: np.ndarray | None = None  # the lanes in which it leads nowhere

    def blended(self, bits: np.ndarray, other: Any) -> "MemoryPointer":
        if not isinstance(other, MemoryPointer):
            raise UnsupportedError("the simulator cannot choose between a pointer to memory and a null pointer")
        window = self.window if self.window is other.window else np.where(bits, self.window, other.window)
        return MemoryPointer(window, np.where(bits, self.offset, other.offset), self.layout)


class BlockArray(NamedTuple):
    """A pointer to an array of bindings, whose windows follow one another."""

    first: int
    length: int
    layout: Layout
    name: str
