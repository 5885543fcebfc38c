"""What the simulator is given: a launch with the content of all that it binds, and a size of subgroups."""

from typing import NamedTuple

from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.texture_layout import TextureLayout


class Address(NamedTuple):
    """A buffer reference in a block of constants."""

    block: int | None  # the memory of a uniform block, or None for the push constants
    offset: int
    target: tuple[int, int, int]  # as a slot
    name: str


class HostLaunch(NamedTuple):
    shader: Shader
    groups: tuple[int, int, int]
    memories: tuple[bytes, ...]  # as they are before the launch
    # For each buffer, uniform block and texture: its memory, offset and size. Slots that overlap share a memory.
    slots: tuple[tuple[int, int, int], ...]
    push: bytes
    layouts: tuple[TextureLayout, ...] = ()  # of the textures, which are the last slots
    samplers: tuple[Sampler, ...] = ()
    addresses: tuple[Address, ...] | None = ()  # None if it has some, and nothing tells where they lie


class Subgroups(NamedTuple):
    lanes: int  # that really run together
    reported: int  # by gl_SubgroupSize, which on Intel's GPUs may be more

    @property
    def is_full(self) -> bool:
        return self.lanes == self.reported
