"""What the backends that run translated shaders have in common."""

import dataclasses
import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from vkcompute.base.integers import ceil_div
from vkcompute.runtime.backend import POLLING_SECONDS, Bindings, Launch, Region
from vkcompute.runtime.backends import cache
from vkcompute.runtime.texture_fit import usual_format
from vkcompute.toolchain import translate
from vkcompute.toolchain.indirect import looping_over_groups
from vkcompute.toolchain.interface import Interface, elements
from vkcompute.toolchain.sampler import NEAREST
from vkcompute.toolchain.shader import Shader, interface_of, module_of, rewritten
from vkcompute.toolchain.translate import Dialect, TextureState, Translation

PUSH_CONSTANT_BYTES = 256
UNIFORM_BLOCKS = 8
BINDING_BYTES = (1 << 32) - 4  # as under Vulkan, since indices and lengths have 32 bits
GROUP_COUNT = ((1 << 31) - 1, 65535, 65535)
_SMALLEST_GROUP = 64  # a multiprocessor runs no more groups at once for their being smaller

V = TypeVar("V")


def features(dialect: Dialect, *, float64: bool, atomics64: bool, addresses: bool = True) -> frozenset[str]:
    """What shaders may use. The translator supplies halves, float atomics and subgroups where a device lacks them."""
    lacking = ["float64"] * (not float64) + ["64_atomic"] * (not atomics64) + ["buffer_reference"] * (not addresses)
    return frozenset(name for name in translate.translatable(dialect) if not any(part in name for part in lacking))


def texture_limits(count: int) -> dict[str, int]:
    """For so many textures in all. They lie in plain memory, so only the 32 bits of an index limit their sizes."""
    counts = {"textures": count * 2 // 3, "images": count // 3, "samplers": count * 2 // 3}
    sizes = {"texture_size": 1 << 16, "texture_size_3d": 1 << 14, "texture_size_cube": 1 << 15}
    return counts | sizes | {"texture_layers": 2048, "texel_buffer_size": (1 << 31) - 1}


def translation(shader: Shader, dialect: Dialect, distinct: bool, state: TextureState | None = None) -> Translation:
    """A shader's translation, from memory or from disk if it was ever made before."""
    return _translation(_Keyed(shader.spirv, shader.name, shader), dialect, distinct, state)


@dataclasses.dataclass(frozen=True)
class _Keyed:
    spirv: bytes
    name: str
    shader: Shader = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=128)
def _translation(keyed: _Keyed, dialect: Dialect, distinct: bool, state: TextureState | None) -> Translation:
    key = translate.fingerprint() + json.dumps([dialect.name, distinct, keyed.name, repr(state)]).encode() + keyed.spirv
    if stored := cache.load("translations", key):
        source, entry, measured, push_bytes, parameters, table_bytes = json.loads(stored)
        return Translation(source, entry, tuple(measured), push_bytes, tuple(parameters), table_bytes)
    made = translate.translate(keyed.shader, dialect, distinct=distinct, textures=state)
    cache.store("translations", key, json.dumps(dataclasses.astuple(made)).encode())
    return made


class Program(Generic[V]):
    """A shader's kernels, of which all but one are compiled when they are first needed.

    They differ in whether they take the buffers to be distinct, and in the state of the textures.
    """

    def __init__(self, shader: Shader, compile_variant: Callable[[Shader, bool, TextureState | None], V]) -> None:
        self.shader, self.group_size, self._compile = shader, shader.group_size, compile_variant
        interface = interface_of(shader)
        uniforms = ["none"] * len(elements(shader.uniforms))
        accesses = [
            *(each.access for each in interface.buffer_elements),
            *uniforms,
            *(each.access for each in interface.texture_elements),
        ]
        read = [at for at, access in enumerate(accesses) if access == "read"]
        written = [at for at, access in enumerate(accesses) if "write" in access]
        self.hazards = list(itertools.product(read, written))  # if any pair overlaps, the regions are not distinct
        self.has_textures = bool(shader.textures or shader.samplers)
        self.variants: dict[tuple[bool, TextureState | None], V] = {}
        self.looping: Program[V] | None = None  # for indirect launches, from the first on
        self.first = self.variant(True, _usual_state(interface) if self.has_textures else None)

    def variant(self, distinct: bool, state: TextureState | None) -> V:
        if (distinct, state) not in self.variants:
            self.variants[distinct, state] = self._compile(self.shader, distinct, state)
        return self.variants[distinct, state]

    def variant_for(self, bindings: Bindings, overlap: Callable[[Region, Region], bool] = Region.overlaps) -> V:
        distinct, regions = True, bindings.by_slot()
        for read, written in self.hazards:
            if overlap(regions[read], regions[written]):
                distinct = False
        if not self.has_textures:
            return self.first if distinct else self.variant(False, None)
        layouts = bindings.layouts
        formats, have_mips = tuple(each.format for each in layouts), tuple(each.levels > 1 for each in layouts)
        return self.variant(distinct, TextureState(formats, have_mips, bindings.samplers))

    def made_direct(self, launch: Launch, invocations: int) -> Launch:
        """For an indirect launch, one of about so many invocations, whose groups take the wanted ones in turn."""
        if self.looping is None:
            self.looping = Program(rewritten(self.shader, looping_over_groups(module_of(self.shader))), self._compile)
        bindings = launch.bindings._replace(buffers=launch.bindings.buffers + launch.bindings.counts, counts=())
        groups = ceil_div(invocations, max(math.prod(self.group_size), _SMALLEST_GROUP))
        return launch._replace(program=self.looping, groups=(groups, 1, 1), bindings=bindings)

    def take_variants(self) -> Iterator[V]:
        """Each once, for freeing it."""
        while self.variants:
            yield self.variants.popitem()[1]
        if self.looping:
            yield from self.looping.take_variants()


def _usual_state(interface: Interface) -> TextureState:
    formats = tuple(map(usual_format, interface.texture_elements))
    return TextureState(formats, (False,) * len(formats), (NEAREST,) * len(interface.sampler_elements))


def pointer_count(shader: Shader) -> int:
    """Among a translated kernel's parameters."""
    return len(elements(shader.buffers)) + len(elements(shader.uniforms)) + len(elements(shader.textures))


def wait_while(is_pending: Callable[[], bool]) -> None:
    """Wait in Python, where Ctrl-C is heard, and never sleep for more than a small part of the time waited."""
    start = time.perf_counter()
    while is_pending():
        waited = time.perf_counter() - start
        if waited > POLLING_SECONDS:
            time.sleep(min(waited / 50, POLLING_SECONDS))
