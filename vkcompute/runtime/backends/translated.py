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
from vkcompute.toolchain.lowering.matrix_shapes import TENSOR_CORES, Shape
from vkcompute.toolchain.sampler import NEAREST
from vkcompute.toolchain.shader import Shader, interface_of, module_of, rewritten
from vkcompute.toolchain.translate import Dialect, TextureState, Translation
from vkcompute.toolchain.translate.texture_uses import texture_uses

PUSH_CONSTANT_BYTES = 256
UNIFORM_BLOCKS = 8
AMPLE_PARAMETER_BYTES = 32764  # a kernel's room for parameters on NVIDIA's newer drivers
_TEXTURE_BYTES = 40  # of those: a pointer, an offset, and its words in the table
BINDING_BYTES = (1 << 32) - 4  # as under Vulkan, since indices and lengths have 32 bits
GROUP_COUNT = ((1 << 31) - 1, 65535, 65535)
_DOT_PRODUCTS_SINCE, _TENSOR_CORES_SINCE = 61, 75  # compute capabilities
_SMALLEST_GROUP = 64  # a multiprocessor runs no more groups at once for their being smaller

V = TypeVar("V")


def features(
    dialect: Dialect, *, float64: bool, atomics64: bool, addresses: bool = True, capability: int = _TENSOR_CORES_SINCE
) -> frozenset[str]:
    """What shaders may use. The translator supplies halves, float atomics and subgroups where a device lacks them.

    `capability` is the compute capability of a GPU from NVIDIA, such as 75.
    """
    lacking = ["float64"] * (not float64) + ["64_atomic"] * (not atomics64) + ["buffer_reference"] * (not addresses)
    lacking += ["cooperative_matrix"] * (capability < _TENSOR_CORES_SINCE)
    lacking += ["integer_dot_product"] * (capability < _DOT_PRODUCTS_SINCE)
    return frozenset(name for name in translate.translatable(dialect) if not any(part in name for part in lacking))


def matrix_shapes(features: frozenset[str]) -> frozenset[Shape]:
    return TENSOR_CORES if "cooperative_matrix" in features else frozenset()


def emulated(features: frozenset[str]) -> frozenset[str]:
    """The translator computes halves as floats, but for a GPU with tensor cores."""
    return frozenset() if "cooperative_matrix" in features else frozenset({"float16"})


def binding_limits(parameter_bytes: int) -> dict[str, int]:
    """Of uniform blocks and textures, given a kernel's room for parameters, which the buffers need too.

    Textures lie in plain memory, so only the 32 bits of an index limit their sizes.
    """
    is_ample = parameter_bytes >= AMPLE_PARAMETER_BYTES
    count = 384 if is_ample else min(60, (parameter_bytes - PUSH_CONSTANT_BYTES) // _TEXTURE_BYTES)
    counts = {"textures": count * 2 // 3, "images": count // 3, "samplers": count * 2 // 3}
    counts["uniform_blocks"] = 64 if is_ample else UNIFORM_BLOCKS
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
    """A shader's kernels, which differ in whether they take the buffers to be distinct, and in the textures' state.

    Each is compiled when it is first needed, and the usual one at once. With textures none is usual, so the shader is
    only translated at once, which brings any refusal.
    """

    def __init__(
        self, shader: Shader, dialect: Dialect, compile_variant: Callable[[Shader, bool, TextureState | None], V]
    ) -> None:
        self.shader, self.group_size = shader, shader.group_size
        self._dialect, self._compile = dialect, compile_variant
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
        if self.has_textures:
            self.texture_uses = texture_uses(module_of(shader), interface)
            translation(shader, dialect, True, _usual_state(interface))
        else:
            self.variant(True, None)

    @functools.cached_property
    def first(self) -> V:
        """For distinct buffers, and for any textures in the formats that are usual for their bindings."""
        return self.variant(True, _usual_state(interface_of(self.shader)) if self.has_textures else None)

    def variant(self, distinct: bool, state: TextureState | None) -> V:
        if (found := self.variants.get((distinct, state))) is None:
            found = self.variants[distinct, state] = self._compile(self.shader, distinct, state)
        return found

    def variant_for(
        self,
        bindings: Bindings,
        state: TextureState | None = None,
        overlap: Callable[[Region, Region], bool] = Region.overlaps,
    ) -> V:
        distinct, regions = True, bindings.by_slot()
        for read, written in self.hazards:
            if overlap(regions[read], regions[written]):
                distinct = False
        return self.first if distinct and state is None else self.variant(distinct, state)

    def made_direct(self, launch: Launch, invocations: int) -> Launch:
        """For an indirect launch, one of about so many invocations, whose groups take the wanted ones in turn."""
        if self.looping is None:
            looping = rewritten(self.shader, looping_over_groups(module_of(self.shader)))
            self.looping = Program(looping, self._dialect, self._compile)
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
    return TextureState(
        formats, (False,) * len(formats), (NEAREST,) * len(interface.sampler_elements), is_inlined=False
    )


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
